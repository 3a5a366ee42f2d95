"""Wavefront OBJ. trimesh is of no use here: it misplaces relative indices, and does not hand out the polygons."""

import re
from pathlib import Path

import numpy as np

from arl_common.errors import InputError
from rade_sim.scene.mesh_formats.common import (
    CUT_SHORT,
    check_last_face,
    ends_within_line,
    is_open,
    plain_text,
)
from rade_sim.scene.mesh_formats.polygons import triangulated


def read(data: bytes, path: Path) -> np.ndarray:
    """Return the triangles of all its objects, by material from the last to the first."""
    whole = plain_text(data)
    text = re.sub(rb"\n(#[^\n]*| +)", b"\n", b"\n" + whole.replace(b"\t", b" ")).replace(b"\\\n", b" ")
    if b"\nsurf " in text:
        raise InputError("has NURBS surfaces; export it as a polygon mesh")
    if b"\nf " not in text:
        raise InputError("has no faces: it holds only points or lines, or is cut short")
    try:
        vertices = np.loadtxt(_statements(b"v", text), usecols=(0, 1, 2), ndmin=2, encoding="latin-1")
        groups = _faces(text)
        triangles = np.concatenate(
            [triangulated(vertices, corners, sizes, by_size=np.ptp(sizes) == 0) for corners, sizes in groups[::-1]]
        )
    except ValueError as error:
        if ends_within_line(whole):
            raise InputError(CUT_SHORT) from error
        raise

    # The format has no count and no end mark, so a cut shows only in what is left over.
    last = max(text.rfind(start) for start in (b"\nf ", b"\nl ", b"\np ", b"\ncurv "))
    if re.search(rb"\n(v |o \S|[vo] ?\Z)", text[last:]):
        raise InputError("seems to be cut short, as its last vertices or object have no faces; if not, delete them")
    if text.startswith(b"\nf ", last):
        faces = sum(len(sizes) for _, sizes in groups)
        unused = 0 if b"\nl " in text else len(vertices) - 1 - max(corners.max() for corners, _ in groups)
        if unused >= 3 or ((unused or _expects_more_faces(whole, text, faces)) and is_open(triangles)):
            raise InputError("seems to be cut short, as it lacks faces; if not, delete its loose vertices")
        if text.endswith(b"\nf"):
            raise InputError(CUT_SHORT)
        if b"\n" not in text[last + 1 :]:
            check_last_face(text, triangles, len(vertices), faces)
    return triangles


def _statements(keyword: bytes, text: bytes) -> list[bytes]:
    return re.findall(rb"\n%s ([^#\n]*)" % keyword, text)


def _faces(text: bytes) -> list[tuple[np.ndarray, np.ndarray]]:
    """Return for each material its faces' corners, as indices from 0, and how many each face has."""
    parts = re.split(rb"\nusemtl ([^\n]*)", text)
    groups: dict[bytes, list[tuple[np.ndarray, np.ndarray]]] = {}
    earlier = 0
    for material, part in zip([b"", *parts[1::2]], parts[::2], strict=True):
        if faces := _statements(b"f", part):
            # No index is 0, so that can mark the end of each face.
            numbers = np.fromstring(re.sub(rb"/\S*", b"", b" 0 ".join([*faces, b""])), np.int64, sep=" ")
            corners, sizes = numbers[numbers != 0], np.diff(np.flatnonzero(numbers == 0), prepend=-1) - 1
            if len(sizes) != len(faces) or not sizes.all():
                raise InputError("has a face whose corners are not whole numbers other than 0")
            if corners.min() < 0:  # counted back from the vertices that stand before the face
                is_vertex = np.array(re.findall(rb"\n([vf]) ", part)) == b"v"
                before = earlier + is_vertex.cumsum()[~is_vertex]
                corners = np.where(corners < 0, corners + 1 + before.repeat(sizes), corners)
            groups.setdefault(material.strip(), []).append((corners - 1, sizes))
        earlier += part.count(b"\nv ")
    return [
        (np.concatenate([corners for corners, _ in runs]), np.concatenate([sizes for _, sizes in runs]))
        for runs in groups.values()
    ]


def _expects_more_faces(whole: bytes, text: bytes, faces: int) -> bool:
    """Tell whether a heading comment counts more faces, or the faces have normals but none has the last."""
    stated = re.search(rb"# *faces: *(\d+)", whole[:1000], re.IGNORECASE)
    if stated and int(stated[1]) > faces:
        return True
    normals, last_face = text.count(b"\nvn "), _statements(b"f", text[text.rfind(b"\nf ") :])[0]
    has_normals = re.search(rb"/\d*/\d", last_face)
    return bool(normals and has_normals and not re.search(rb"/%d\b" % normals, text))
