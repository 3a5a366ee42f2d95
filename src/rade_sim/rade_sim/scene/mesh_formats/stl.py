"""STL, binary or ASCII."""

import io
import re
from pathlib import Path

import numpy as np
import trimesh

from arl_common.errors import InputError
from rade_sim.scene.mesh_formats.common import CUT_SHORT, plain_text

HEADER_BYTES, FACE_BYTES = 84, 50


def read(data: bytes, path: Path) -> np.ndarray:
    """Return the triangles of all its bodies."""
    stated = int.from_bytes(data[HEADER_BYTES - 4 : HEADER_BYTES], "little")
    held = (len(data) - HEADER_BYTES) // FACE_BYTES
    # A binary file may begin with "solid" too, but the last byte of its count is 0.
    if data[HEADER_BYTES - 1 : HEADER_BYTES] != b"\0" or data.startswith(b"\xff\xfes\0"):
        return _ascii(plain_text(data).lower())
    if held < stated:
        raise InputError(f"has {held:,} of its {stated:,} triangles, so it {CUT_SHORT}")
    end = HEADER_BYTES + stated * FACE_BYTES
    if held > stated and data[end:].strip(b"\0"):
        raise InputError(f"has a header that counts {stated:,} triangles, but data for {held:,}; export it again")
    return _load(data[:end])


def _ascii(text: bytes) -> np.ndarray:
    if not re.match(rb"\s*solid", text):
        raise InputError(f"is not STL, or {CUT_SHORT}")
    # A body's name can hold any bytes, and the format's own words.
    text = re.sub(rb"solid[^\n]*", b"solid", text).replace(b"end solid", b"endsolid")
    if not text.rstrip().endswith(b"endsolid"):
        raise InputError(f"does not end with 'endsolid', so it {CUT_SHORT}")
    triangles = _load(text.replace(b"normal", b""))
    facets = text.count(b"outer")
    if len(triangles) != facets or text.count(b"vertex") != 3 * facets:
        raise InputError("has a facet that is outside every solid, or does not have three corners")
    return triangles


def _load(data: bytes) -> np.ndarray:
    bodies = trimesh.exchange.stl.load_stl(io.BytesIO(data))
    vertices = [body["vertices"] for body in bodies.get("geometry", {"": bodies}).values()]
    return np.concatenate([np.empty((0, 3), np.float32), *vertices]).reshape(-1, 3, 3)
