"""Reading mesh files, through trimesh. Their triangles are kept in the cache, as text formats are slow to parse."""

import functools
import hashlib
import io
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rade_sim.cache import cached
from rade_sim.inputs import DECIMAL_HINT, InputError

FORMATS = ("stl", "obj", "ply", "glb", "gltf")
MAX_BYTES, MAX_TRIANGLES = 256_000_000, 5_000_000
_STL_FACE = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("unused", "<u2")])


class MeshFile(NamedTuple):
    """Triangles (n, 3, 3) in the file's own units. They need not be joined, or close a volume."""

    triangles: np.ndarray
    digest: str  # of the triangles, so it is the same in whatever format they are stored
    size: float  # the longest edge of their bounding box


def stl_bytes(triangles: np.ndarray) -> bytes:
    """Return a binary STL file that holds exactly these triangles, in their order."""
    faces = np.zeros(len(triangles), _STL_FACE)
    normals = np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0])
    faces["normal"], faces["corners"] = normals / np.linalg.norm(normals, axis=1, keepdims=True).clip(1e-30), triangles
    return bytes(80) + len(faces).to_bytes(4, "little") + faces.tobytes()


def read_mesh(path: Path) -> MeshFile:
    """Return a mesh file's content, or raise an `InputError` that says what is wrong with it."""
    if path.suffix.lower()[1:] not in FORMATS:
        raise InputError(f"{path}: should be one of {', '.join(FORMATS)}; export the part from CAD as STL")
    try:
        status = path.stat()
        if status.st_size > MAX_BYTES:
            raise InputError(f"{path}: larger than the limit of {MAX_BYTES // 10**6} MB; export it more coarsely")
        return _read(path, status.st_mtime_ns, status.st_size)
    except OSError as error:
        raise InputError(f"{error.filename or path}: {error.strerror or error}") from None


@functools.lru_cache(64)
def _read(path: Path, *_: int) -> MeshFile:
    data, kind = path.read_bytes(), path.suffix.lower()[1:]
    if kind == "gltf":  # its triangles may be in other files, which its own bytes say nothing of
        triangles = _parse(path, data, kind)
    else:
        [triangles] = cached(f"{kind} {hashlib.sha256(data).hexdigest()}", lambda: [_parse(path, data, kind)])
    corners = triangles.reshape(-1, 3)
    size = max(float(np.ptp(corners[:, axis])) for axis in range(3))
    return MeshFile(triangles, hashlib.sha256(triangles.tobytes()).hexdigest()[:24], size)


def _parse(path: Path, data: bytes, kind: str) -> np.ndarray:
    import trimesh

    if re.search(rb"^\s*(vertex|v)\s+[-+]?\d+,\d", data[:100_000], re.MULTILINE):
        raise InputError(f"{path}: has a decimal comma{DECIMAL_HINT}")
    try:
        options = {"resolver": trimesh.resolvers.FilePathResolver(path), "process": False, "skip_materials": True}
        mesh = trimesh.load_scene(io.BytesIO(data), kind, **options).to_mesh()
        triangles = mesh.vertices.astype(np.float32)[mesh.faces] + np.float32(0)  # the sum makes -0 plain 0
    except Exception as error:  # its readers fail in every way on a damaged file
        raise InputError(f"{path}: not readable as {kind.upper()} ({type(error).__name__}: {error})") from None
    if not len(triangles) or not np.isfinite(triangles).all():
        raise InputError(
            f"{path}: has {'corners that are not finite' if len(triangles) else 'no triangles, or is cut short'}"
        )
    if len(triangles) > MAX_TRIANGLES:
        raise InputError(f"{path}: has {len(triangles):,} triangles; the limit is {MAX_TRIANGLES:,}")
    return np.array(triangles)
