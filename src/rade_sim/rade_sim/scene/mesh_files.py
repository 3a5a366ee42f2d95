"""Reading mesh files. Their triangles are kept in the cache, as text formats are slow to parse."""

import functools
import hashlib
import importlib.metadata
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np

from arl_common.cache import cached
from arl_common.errors import InputError

FORMATS = {"stl": "stl", "obj": "obj", "ply": "ply", "glb": "gltf", "gltf": "gltf"}  # modules of `mesh_formats`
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


def check_count(triangles: int) -> None:
    """Raise an `InputError` if a mesh has too many triangles."""
    if triangles > MAX_TRIANGLES:
        raise InputError(f"has more than the limit of {MAX_TRIANGLES:,} triangles; export it more coarsely")


@functools.cache
def _reader_version() -> str:
    """Return a text that changes whenever the same file might give other triangles."""
    sources = sorted(Path(__file__).with_name("mesh_formats").glob("*.py"))
    own = hashlib.sha256(b"".join(source.read_bytes() for source in sources)).hexdigest()
    return " ".join([own, *map(importlib.metadata.version, ("trimesh", "mapbox-earcut"))])


@functools.lru_cache(64)
def _read(path: Path, *_: int) -> MeshFile:
    data = path.read_bytes()
    kind = FORMATS[path.suffix.lower()[1:]]
    if kind == "gltf" and b'"uri"' in data:  # its triangles may be in other files, which its own bytes say nothing of
        triangles = _parse(path, data, kind)
    else:
        key = f"{kind} {hashlib.sha256(data).hexdigest()} {_reader_version()}"
        [triangles] = cached(key, lambda: [_parse(path, data, kind)])
    corners = triangles.reshape(-1, 3)
    size = max(float(np.ptp(corners[:, axis])) for axis in range(3))
    return MeshFile(triangles, hashlib.sha256(triangles.tobytes()).hexdigest()[:24], size)


def _parse(path: Path, data: bytes, kind: str) -> np.ndarray:
    reader = importlib.import_module(f"rade_sim.scene.mesh_formats.{kind}")
    try:
        if not data:
            raise InputError("is empty")
        with warnings.catch_warnings(action="ignore"):  # what NumPy warns of is refused below, or by the reader
            triangles = np.array(reader.read(data, path), np.float32) + np.float32(0)  # the sum makes -0 plain 0
        check_count(len(triangles))
        if not len(triangles):
            raise InputError("has no triangles")
        if not np.isfinite(triangles).all():
            raise InputError("has corners that are not finite")
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    except Exception as error:  # a damaged file fails in every way
        raise InputError(f"{path}: not readable as {kind.upper()} ({type(error).__name__}: {error})") from None
    return triangles
