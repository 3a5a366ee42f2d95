"""PLY, binary or ASCII."""

import io
import re
import struct
from pathlib import Path
from typing import NamedTuple

import numpy as np
import trimesh

from arl_common.errors import InputError
from rade_sim.scene.mesh_formats.common import (
    CUT_SHORT,
    NO_SURFACE,
    check_last_face,
    ends_within_line,
    plain_text,
)
from rade_sim.scene.mesh_formats.polygons import triangulated

_NAMES = "char uchar short ushort int uint float double int8 uint8 int16 uint16 int32 uint32 float32 float64"
_STRUCT_CODES = dict(zip(_NAMES.split(), "bBhHiIfd" * 2, strict=True)) | {"int64": "q", "uint64": "Q"}
_ROLES = {"x": "x", "y": "y", "z": "z", "vertex_index": "corners", "vertex_indices": "corners"}


class _Element(NamedTuple):
    name: str
    rows: int
    properties: list[list[str]]  # the tokens of each: "float x", or "list uchar int corners"


def read(data: bytes, path: Path) -> np.ndarray:
    """Return the triangles of its faces."""
    end = re.search(rb"[\r\n]end_header[ \t]*(\r\n|\n|\r)", data)
    if not end:
        plain_text(data)  # raises a more exact error for a file in UTF-16
        raise InputError(f"is not PLY, or {CUT_SHORT}")
    header, body = plain_text(data[: end.end()]).decode("latin-1"), data[end.end() :]
    elements = _elements(header)
    encoding = re.findall(r"\n[ \t]*format\s+(\S+)", header)[0]
    if any(element.name == "tristrips" for element in elements):
        raise InputError("has triangle strips, which are not read from PLY; export it with plain faces")
    if not {"vertex", "face"} <= {element.name for element in elements}:
        raise InputError(NO_SURFACE)
    if encoding == "ascii":
        return _ascii(elements, plain_text(body))
    try:
        return _load(elements, encoding, body)
    except ValueError:  # trimesh takes every list of a binary file to be as long as the first
        return _load(elements, "ascii", _as_ascii(elements, ">" if "big" in encoding else "<", body))


def _elements(header: str) -> list[_Element]:
    """Return those that have rows. Properties get new names, so that trimesh makes nothing of colours or textures."""
    elements: list[_Element] = []
    for keyword, *tokens in filter(None, map(str.split, header.split("\n"))):
        if keyword == "element":
            elements.append(_Element(tokens[0], int(tokens[1]), []))
        elif keyword == "property":
            properties = elements[-1].properties
            properties.append([*tokens[:-1], _ROLES.get(tokens[-1], f"other{len(properties)}")])
    return [element for element in elements if element.rows > 0 and element.properties]


def _ascii(elements: list[_Element], body: bytes) -> np.ndarray:
    lines = list(filter(bytes.strip, body.split(b"\n")))
    stated = sum(element.rows for element in elements)
    if len(lines) < stated:
        raise InputError(f"has {len(lines):,} of its {stated:,} rows, so it {CUT_SHORT}")
    if len(lines) > stated:
        raise InputError(f"has a header that counts {stated:,} rows, but has {len(lines):,}; export it again")
    last = lines[-1].split()
    if elements[-1].properties[0][0] == "list" and len(last) <= int(last[0]):
        raise InputError(CUT_SHORT)
    try:
        triangles = _load(elements, "ascii", b"\n".join(lines))
    except (ValueError, IndexError, KeyError) as error:
        if ends_within_line(body):
            raise InputError(CUT_SHORT) from error
        raise
    if elements[-1].name == "face":
        rows = {element.name: element.rows for element in elements}
        check_last_face(body, triangles, rows["vertex"], rows["face"])
    return triangles


def _as_ascii(elements: list[_Element], byte_order: str, body: bytes) -> bytes:
    """Return the rows of a binary file as text."""
    stream, lines = io.BytesIO(body), []

    def take(kind: str, count: int = 1) -> tuple[int | float, ...]:
        layout = f"{byte_order}{count}{_STRUCT_CODES[kind]}"
        return struct.unpack(layout, stream.read(struct.calcsize(layout)))

    try:
        for element in elements:
            for _ in range(element.rows):
                row: list[int | float] = []
                for tokens in element.properties:
                    if tokens[0] == "list":
                        [length] = take(tokens[1])
                        row += [length, *take(tokens[2], int(length))]
                    else:
                        row += take(tokens[0])
                lines.append(" ".join(map(repr, row)))
    except struct.error:
        raise InputError(CUT_SHORT) from None
    if stream.read().strip(b"\0\r\n "):
        raise InputError("has more data than its header counts; export it again")
    return "\n".join(lines).encode()


def _load(elements: list[_Element], encoding: str, body: bytes) -> np.ndarray:
    """Have trimesh read the rows. Under other names than the usual, it hands them out as they are."""
    header = ["ply", f"format {encoding} 1.0"]
    for name, rows, properties in elements:
        header += [f"element raw_{name} {rows}", *(f"property {' '.join(tokens)}" for tokens in properties)]
    file = io.BytesIO("\n".join([*header, "end_header\n"]).encode() + body)
    raw = trimesh.exchange.ply.load_ply(file, skip_materials=True)["metadata"]["_ply_raw"]
    if "raw_face" not in raw or raw["raw_face"]["data"] is None:
        raise ValueError("the faces are missing")
    vertices = np.column_stack([raw["raw_vertex"]["data"][axis] for axis in "xyz"]).astype(float)
    faces = raw["raw_face"]["data"]["corners"]
    if encoding != "ascii":
        if np.ptp(faces["f0"]):
            raise ValueError("the faces differ in size")
        faces = faces["f1"]
    if faces.dtype == object:
        corners, sizes = np.concatenate(list(faces)), np.array(list(map(len, faces)))
    else:
        corners, sizes = faces.ravel(), np.full(raw["raw_face"]["length"], faces.shape[-1])
    return triangulated(vertices, corners.astype(np.int64), sizes, by_size=True)
