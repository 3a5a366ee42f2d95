"""Mesh files as programs export them: each is read whole, or refused with its cause."""

import base64
import json
import struct

import numpy as np
import pytest
import trimesh
from scipy.spatial.transform import Rotation

from arl_common.errors import InputError
from rade_sim.scene import mesh_files

CUBE = np.array(list(np.ndindex(2, 2, 2)), float)
QUADS = np.array([[0, 1, 3, 2], [4, 6, 7, 5], [0, 4, 5, 1], [2, 3, 7, 6], [0, 2, 6, 4], [1, 5, 7, 3]])
FACES = QUADS[:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3)
APART = np.array([3, 0.5, 0])
TWO_CUBES = np.concatenate([CUBE[FACES], CUBE[FACES] + APART])
C_SHAPE = [(0, 0), (3, 0), (3, 1), (1, 1), (1, 2), (3, 2), (3, 3), (0, 3)]
WITH_HOLE = [(0, 0), (3, 0), (3, 3), (0, 3), (0, 0), (1, 1), (1, 2), (2, 2), (2, 1), (1, 1)]
DART = [(0, 0), (2, 1), (4, 0), (2, 3)]


def rows(start, values):
    return "".join(f"{start}{' '.join(f'{value:.9g}' for value in row)}\n" for row in values)


def stl(*names):
    text = ""
    for name, body in zip(names, TWO_CUBES.reshape(2, -1, 3, 3), strict=True):
        facets = "".join(f"facet normal 0 0 0\nouter loop\n{rows('vertex ', t)}endloop\nendfacet\n" for t in body)
        text += f"solid {name}\n{facets}endsolid {name}\n"
    return text.encode("latin-1")


def obj(faces=QUADS, relative=False):
    text = ""
    for k in range(2):
        indices = faces - 8 if relative else faces + 1 + 8 * k
        text += f"o cube{k}\n{rows('v ', CUBE + k * APART)}usemtl Material #{k}\n{rows('f ', indices)}"
    return text.encode()


def ply(encoding, vertices=None, faces=None):
    vertices = np.vstack([CUBE, CUBE + APART]) if vertices is None else vertices
    faces = [*QUADS, *(FACES + 8)] if faces is None else faces
    header = (
        f"ply\nformat {encoding} 1.0\ncomment Träger\nelement vertex {len(vertices)}\n"
        + "".join(f"property float {name}\n" for name in "xyzst")
        + f"element face {len(faces)}\nproperty list uchar uint vertex_indices\nend_header\n"
    ).encode("latin-1")
    vertices, faces = np.pad(vertices, [(0, 0), (0, 2)]), [[len(face), *face] for face in faces]
    if encoding == "ascii":
        return header + (rows("", vertices) + rows("", faces)).encode()
    order = ">" if "big" in encoding else "<"
    packed = (struct.pack(f"{order}B{face[0]}I", *face) for face in faces)
    return header + vertices.astype(f"{order}f4").tobytes() + b"".join(packed)


class Gltf:
    """A document with a cube at the origin, and a second that each test makes in its own way."""

    def __init__(self):
        self.data, self.json = b"", {"asset": {"version": "2.0"}, "bufferViews": [], "accessors": []}
        self.cube = {"attributes": {"POSITION": self.accessor(CUBE)}, "indices": self.accessor(FACES.ravel(), "<u2")}
        self.json |= {"meshes": [{"primitives": [self.cube]}], "nodes": [{"mesh": 0}], "scenes": [{"nodes": [0]}]}

    def view(self, values, dtype="<f4"):
        data = np.array(values, dtype).tobytes()
        self.json["bufferViews"].append({"buffer": 0, "byteOffset": len(self.data), "byteLength": len(data)})
        self.data += data + bytes(-len(data) % 4)
        return {"bufferView": len(self.json["bufferViews"]) - 1}

    def accessor(self, values, dtype="<f4", **more):
        kind = {(): "SCALAR", (3,): "VEC3", (4,): "VEC4", (16,): "MAT4"}[np.shape(values)[1:]]
        component = {"<f4": 5126, "<u2": 5123}[dtype]
        accessor = {"componentType": component, "count": len(values), "type": kind}
        self.json["accessors"].append(self.view(values, dtype) | accessor | more)
        return len(self.json["accessors"]) - 1

    def add(self, primitives=None, **node):
        if primitives:
            self.json["meshes"].append({"primitives": primitives})
            node["mesh"] = len(self.json["meshes"]) - 1
        self.json["scenes"][0]["nodes"].append(len(self.json["nodes"]))
        self.json["nodes"].append(node)
        return self

    def text(self, **buffer):
        return json.dumps(self.json | {"buffers": [{"byteLength": len(self.data), **buffer}]}).encode()

    def glb(self):
        text = self.text()
        text += b" " * (-len(text) % 4)
        chunks = struct.pack("<I4s", len(text), b"JSON") + text + struct.pack("<I4s", len(self.data), b"BIN")
        return struct.pack("<4sII", b"glTF", 2, 12 + len(chunks) + len(self.data)) + chunks + self.data


def second_cube(how):
    file, apart = Gltf(), APART.tolist()
    if how in ("fans", "strips"):
        mode, quads = (6, QUADS) if how == "fans" else (5, QUADS[:, [0, 1, 3, 2]])
        sides = [{"attributes": {"POSITION": file.accessor(CUBE[quad])}, "mode": mode} for quad in quads]
        return file.add(sides, translation=apart)
    if how == "sparse":
        indices = file.view(range(8), "<u2") | {"componentType": 5123}
        at = file.accessor(CUBE, sparse={"count": 8, "indices": indices, "values": file.view(CUBE + APART)})
        return file.add([file.cube | {"attributes": {"POSITION": at}}])
    if how == "normalised":
        at = file.accessor(CUBE * 65535, "<u2", normalized=True)
        return file.add([file.cube | {"attributes": {"POSITION": at}}], translation=apart)
    if how == "morphed":
        return file.add([file.cube | {"targets": [{"POSITION": file.accessor([2 * APART] * 8)}]}], weights=[0.5])
    if how == "instances":
        attributes = {"TRANSLATION": file.accessor([(0, 0, 0), APART])}
        file.json["nodes"][0]["extensions"] = {"EXT_mesh_gpu_instancing": {"attributes": attributes}}
        return file
    if how == "bent":
        file.json["skins"] = [{"joints": [0, 1]}]
        return file.add(mesh=0, translation=apart, skin=0)
    if how == "at rest":
        file.json["skins"] = [
            {"joints": [0], "inverseBindMatrices": file.accessor([[*np.eye(4).flat[:12], *apart, 1]])}
        ]
        return file.add(mesh=0, translation=[9, 9, 9], skin=0)
    if how == "below a camera":
        file.json["cameras"] = [{"type": "perspective", "perspective": {"yfov": 1, "znear": 1, "aspectRatio": 1}}]
        file.add(camera=0, children=[2], translation=apart)
    if how == "below lines":
        file.add([file.cube | {"mode": 3}], children=[2], translation=apart)
    file.json["nodes"].append({"mesh": 0, "rotation": [0, 0, 1, 0], "translation": [1, 1, 0]})
    return file


@pytest.fixture
def read(tmp_path):
    def triangles(name, data):
        return mesh_files._parse(tmp_path / name, data, mesh_files.FORMATS[name.rpartition(".")[2]])

    return triangles


def summary(triangles):
    """The count, the area and the area's moment, which do not depend on how the faces are split or ordered."""
    areas = trimesh.triangles.area(triangles.astype(float))
    return [len(triangles), areas.sum(), *(areas @ triangles.mean(1))]


def windows(text):
    return b"\xef\xbb\xbf" + text.replace(b"\n", b"\r\n")


WAYS = ["fans", "strips", "sparse", "normalised", "morphed", "instances", "at rest", "below a camera", "below lines"]
FANS = second_cube("fans")
WHOLE = {
    "binary.stl": mesh_files.stl_bytes(TWO_CUBES),
    "solid header.stl": b"solid a" + mesh_files.stl_bytes(TWO_CUBES)[7:] + b"\r\n",
    "same names.stl": stl("a", "a"),
    "odd names.stl": windows(stl("Träger", "endsolid vertex 1")),
    "end solid.stl": stl("", "").replace(b"endsolid", b"end solid").upper().strip(),
    "old mac.stl": stl("a", "b").replace(b"\n", b"\r"),
    "relative.obj": obj(relative=True),
    "windows.obj": windows(obj().removeprefix(b"o cube0\n").replace(b"cube", b"W\xfcrfel")),
    "typed.obj": obj().replace(b"\nf ", b" # f 1\n\n  f\t").replace(b"\nv 1", b"\nv \\\n1").strip(),
    "mixed.obj": obj(FACES).replace(b"f 1 2 4\nf 1 4 3", b"vt 0 0\nvn 0 0 1\nl 1 2\nf 1/1/1 2//1 4/1 3"),
    "ascii.ply": ply("ascii"),
    "windows.ply": windows(ply("ascii") + b"\n"),
    "little.ply": ply("binary_little_endian"),
    "big.ply": ply("binary_big_endian"),
    "quads.ply": ply("binary_little_endian", faces=[*QUADS, *(QUADS + 8)]),
    "embedded.gltf": windows(FANS.text(uri=f"data:;base64,{base64.b64encode(FANS.data).decode()}")),
} | {f"{how}.glb": second_cube(how).glb() for how in WAYS}


@pytest.mark.parametrize("name", WHOLE)
def test_both_bodies_are_read_and_in_their_places(read, name):
    np.testing.assert_allclose(summary(read(name, WHOLE[name])), summary(TWO_CUBES), rtol=1e-6)


@pytest.mark.parametrize(("outline", "area"), [(C_SHAPE, 7), (WITH_HOLE, 8), (DART, 4)])
@pytest.mark.parametrize("encoding", ["obj", "ascii", "binary_little_endian"])
def test_a_concave_polygon_is_not_filled_in_from_whichever_corner_it_begins(read, outline, area, encoding):
    for first, turn in enumerate(Rotation.random(len(outline), 0)):
        vertices = turn.apply(np.pad(np.roll(outline, first, axis=0), [(0, 0), (0, 1)])) + 5
        face = np.arange(len(outline))
        if encoding == "obj":
            triangles = read("a.obj", (rows("v ", vertices) + rows("f ", [face + 1])).encode())
        else:
            triangles = read("a.ply", ply(encoding, vertices, [face]))
        assert summary(triangles)[1] == pytest.approx(area, rel=1e-5)
        assert trimesh.triangles.cross(triangles).sum(0) @ turn.apply([0, 0, 1]) == pytest.approx(2 * area, rel=1e-5)


@pytest.mark.parametrize("name", ["binary.stl", "same names.stl", "ascii.ply", "little.ply", "quads.ply", "sparse.glb"])
def test_a_file_cut_at_any_byte_is_refused_as_cut_short(read, name):
    data = WHOLE[name]
    for length in range(1, len(data.removesuffix(b" a\n").removesuffix(b"\n"))):
        if not data[:length].rstrip(b" a\n").endswith(b"endsolid"):  # a whole file of one body
            with pytest.raises(InputError, match="cut short"):
                read(name, data[:length])


@pytest.mark.parametrize("relative", [False, True])
def test_an_obj_file_cut_at_any_byte_is_refused_unless_it_is_a_whole_file_of_fewer_faces(read, relative):
    data = obj(relative=relative)
    for length in range(1, len(data) - 1):
        faces = data[:length].count(b"\nf ")
        between_faces = b"\n" in data[length - 1 : length + 1] and data[:length].splitlines()[-1].startswith(b"f")
        if not (between_faces and faces not in (1, 7)):  # after two faces, every vertex has been used
            with pytest.raises(InputError, match="cut short"):
                read("a.obj", data[:length])


def requiring(extension):
    file = Gltf()
    file.json["extensionsRequired"] = [extension]
    return file.glb()


def only_lines():
    file = Gltf()
    file.cube["mode"] = 1
    return file.glb()


REFUSED = {
    "draco.glb": (requiring("KHR_draco_mesh_compression"), "KHR_draco_mesh_compression.* without compression"),
    "meshopt.glb": (requiring("EXT_meshopt_compression"), "EXT_meshopt_compression.* without compression"),
    "alone.gltf": (FANS.text(uri="my%20part.bin"), r"needs the file my part\.bin, which is missing"),
    "posed.glb": (second_cube("bent").glb(), "armature"),
    "loop.glb": (Gltf().add(children=[1]).glb(), "more than one place"),
    "lines.glb": (only_lines(), "only points or lines"),
    "lines.obj": (b"v 0 0 0\nv 1 0 0\nl 1 2\n", "only points or lines"),
    "points.ply": (ply("ascii", faces=[]), "only points or lines"),
    "nurbs.obj": (obj() + b"surf 0 1 0 1 1 2 3 4\n", "NURBS"),
    "beyond.obj": (obj().replace(b"f 1 2", b"f 17 2"), "not among its 16 vertices"),
    "zero.obj": (obj().replace(b"f 1 2", b"f 0 2"), "other than 0"),
    "fewer faces.obj": (b"# Faces: 12\n" + obj().rpartition(b"f ")[0], "cut short"),
    "comma.ply": (ply("ascii").replace(b"0.5", b"0,5"), "decimal comma"),
    "nan.obj": (obj().replace(b"v 1 1 1", b"v 1 nan 1"), "not finite"),
    "utf16.stl": (stl("a", "b").decode().encode("utf-16"), "UTF-16"),
    "stray facets.stl": (stl("a", "b").replace(b"\nsolid b", b""), "outside every solid|not readable"),
    "miscounted.stl": (bytes(80) + b"\x0c\0\0\0" + WHOLE["binary.stl"][84:], "counts 12 triangles, but data for 24"),
    "empty.stl": (b"", "is empty"),
}


@pytest.mark.parametrize("name", REFUSED)
def test_what_cannot_be_read_whole_is_refused_with_its_cause(read, name):
    data, words = REFUSED[name]
    with pytest.raises(InputError, match=words):
        read(name, data)


def test_a_buffer_in_another_file_is_read_and_its_cut_is_named(read, tmp_path):
    (tmp_path / "my part.bin").write_bytes(FANS.data)
    assert len(read("a.gltf", FANS.text(uri="my%20part.bin"))) == 24
    (tmp_path / "my part.bin").write_bytes(FANS.data[:-1])
    with pytest.raises(InputError, match=r"my part\.bin is cut short"):
        read("a.gltf", FANS.text(uri="my%20part.bin"))


STORED = {
    "a.stl": (stl("b", "a"), "99b616651f99552c0c2baa74"),
    "quads.obj": (obj(), "f64382b6a98ad3fd97c4ad47"),
    "mixed.obj": (obj().replace(b"f 1 2 4 3", b"f 1 2 4\nf 1 4 3"), "65a1b15db86045301ba2eb93"),
    "mixed.ply": (ply("ascii").replace(b"\xe4", b"a"), "96a7c54aae5f4d5337a79ee6"),
    "quads.ply": (
        WHOLE["quads.ply"].replace(b"\xe4", b"a").replace(b"float s", b"float q"),
        "0050f9d0b7a925d6abbd2bde",
    ),
    "strips.glb": (WHOLE["strips.glb"], "136861c43c330ec689181fe8"),
}


@pytest.mark.parametrize("name", STORED)
def test_a_file_has_the_digest_that_stored_policies_know_it_by(tmp_path, name):
    data, digest = STORED[name]
    (tmp_path / name).write_bytes(data)
    assert mesh_files.read_mesh(tmp_path / name).digest == digest


def test_another_version_of_the_reader_does_not_get_the_cached_triangles(tmp_path, monkeypatch):
    data = f"# {tmp_path}\n".encode() + obj()
    for name in ("a.obj", "b.obj", "c.obj"):
        (tmp_path / name).write_bytes(data)
    mesh_files.read_mesh(tmp_path / "a.obj")
    monkeypatch.setattr(mesh_files, "_parse", lambda *_: TWO_CUBES[:1])
    assert len(mesh_files.read_mesh(tmp_path / "b.obj").triangles) == 24
    assert trimesh.__version__ in mesh_files._reader_version()
    monkeypatch.setattr(mesh_files, "_reader_version", lambda: str(tmp_path))
    assert len(mesh_files.read_mesh(tmp_path / "c.obj").triangles) == 1
