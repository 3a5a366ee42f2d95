"""glTF 2, as JSON or GLB. trimesh gets a document of plain indexed triangles, and places them by the node tree."""

import base64
import collections
import io
import json
import re
import struct
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import trimesh

from arl_common.errors import InputError
from rade_sim.scene.mesh_files import MAX_BYTES, check_count
from rade_sim.scene.mesh_formats.common import CUT_SHORT, NO_SURFACE

Json = dict[str, Any]
TRIANGLES, STRIP, FAN = 4, 5, 6
FLOAT, INDEX = 5126, 5125
SAME_POSE = 1e-5  # by which the entries of two matrices may differ
INSTANCING = "EXT_mesh_gpu_instancing"
_DTYPES = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", INDEX: "<u4", FLOAT: "<f4"}
_WIDTHS = {"SCALAR": 1, "VEC3": 3, "VEC4": 4, "MAT4": 16}
_POSE = ("matrix", "translation", "rotation", "scale")
_UNDERSTOOD = re.compile(f"material|texture|technique|light|animation|visibility|KHR_mesh_quantization|{INSTANCING}")


def read(data: bytes, path: Path) -> np.ndarray:
    """Return the triangles of its default scene, as the nodes place them before any animation."""
    text, chunk = _chunks(data) if data.startswith(b"glTF") else (data, b"")
    try:
        document = json.loads(text.decode("utf-8-sig", errors="replace"))
    except json.JSONDecodeError as error:
        raise InputError(f"is not glTF (line {error.lineno}: {error.msg}), or {CUT_SHORT}") from None
    if not str(document["asset"].get("version", 2)).startswith("2"):
        raise InputError("is glTF 1; export it as glTF 2")
    for extension in document.get("extensionsRequired", []):
        if not _UNDERSTOOD.search(extension):
            remedy = "without compression" if "compression" in extension else "as STL"
            raise InputError(f"needs the extension {extension}, which is not read; export it {remedy}")
    if sum(buffer["byteLength"] for buffer in document.get("buffers", [])) > MAX_BYTES:
        raise InputError(f"has buffers larger than the limit of {MAX_BYTES // 10**6} MB; export it more coarsely")
    buffers = [_buffer(buffer, chunk, path) for buffer in document.get("buffers", [])]
    return _PlainDocument(document, buffers).triangles()


def _chunks(data: bytes) -> tuple[bytes, bytes]:
    """Return the JSON and the binary chunk of a GLB file."""
    if len(data) < max(20, int.from_bytes(data[8:12], "little")):
        raise InputError(CUT_SHORT)
    version, _, length = struct.unpack_from("<3I", data, 4)
    if version != 2:
        raise InputError(f"is glTF {version}; export it as glTF 2")
    return data[20 : 20 + length].rstrip(b"\0"), data[28 + length :]


def _buffer(buffer: Json, chunk: bytes, path: Path) -> bytes:
    name, data = "its binary data", chunk
    if buffer.get("uri", "").startswith("data:"):
        data = base64.b64decode(buffer["uri"].partition(",")[2])
    elif "uri" in buffer:
        name = unquote(buffer["uri"]).replace("\\", "/")
        places = [place for place in (path.parent / name, path.parent / Path(name).name) if place.is_file()]
        if not places:
            raise InputError(f"needs the file {name}, which is missing; put it beside this one")
        with places[0].open("rb") as file:
            data = file.read(max(0, buffer["byteLength"]))
    if len(data) < buffer["byteLength"]:
        raise InputError(f"{name} {CUT_SHORT}")
    return data


class _PlainDocument:
    """A document without what trimesh would skip: fans, sparse or normalised accessors, morphs, instances, cameras."""

    def __init__(self, document: Json, buffers: list[bytes]) -> None:
        self._source, self._buffers = document, buffers
        self._plain: dict[str, list[Json]] = collections.defaultdict(list)
        self._files: dict[str, bytes] = {}
        self._meshes: dict[tuple[float, ...], tuple[int, int]] = {}
        self._count = 0

    def triangles(self) -> np.ndarray:
        """Return the triangles of the default scene."""
        nodes = self._source.get("nodes", [])
        children = [child for node in nodes for child in node.get("children", [])]
        scenes = self._source.get("scenes") or [{"nodes": sorted(set(range(len(nodes))) - set(children))}]
        roots = scenes[self._source.get("scene", 0)].get("nodes", [])
        self._plain["scenes"] = [{"nodes": roots}]
        self._plain["nodes"] = [{key: node[key] for key in (*_POSE, "children") if key in node} for node in nodes]
        waiting = list(roots)
        seen = set()
        while waiting:
            index = waiting.pop()
            if index in seen:
                raise InputError(f"has node {index} in more than one place of its tree; export it again")
            seen.add(index)
            waiting += nodes[index].get("children", [])
            if "mesh" in nodes[index]:
                self._attach(nodes[index], self._plain["nodes"][index])
        if not self._count:
            raise InputError(NO_SURFACE if self._meshes else "has no mesh in its default scene")
        if skinned := [index for index in sorted(seen) if "skin" in nodes[index]]:
            graph = self._load().graph
            for index in skinned:
                self._follow_skin(index, graph)
        return self._load().to_mesh().triangles

    def _load(self) -> Any:
        file = io.BytesIO(json.dumps(self._plain).encode())
        resolver = trimesh.resolvers.ZipResolver(self._files)
        return trimesh.load_scene(file, "gltf", resolver=resolver, process=False)

    def _follow_skin(self, index: int, graph: Any) -> None:
        """Put a node's mesh where its skin's joints have it, if they agree, as they do in an armature's rest pose."""
        skin, plain = self._source["skins"][self._source["nodes"][index]["skin"]], self._plain["nodes"][index]
        poses = np.array([graph[str(joint)][0] for joint in skin["joints"]])
        if "inverseBindMatrices" in skin:
            poses = poses @ self._values(skin["inverseBindMatrices"]).reshape(-1, 4, 4).transpose(0, 2, 1)
        if not np.allclose(poses, poses[0], atol=SAME_POSE):
            raise InputError("has a mesh that an armature bends; apply the armature, or export its rest position")
        if "mesh" in plain and not np.allclose(poses[0], graph[str(index)][0], atol=SAME_POSE):
            root = self._add("nodes", {"mesh": plain.pop("mesh"), "matrix": poses[0].T.ravel().tolist()})
            self._plain["scenes"][0]["nodes"].append(root)

    def _add(self, kind: str, item: Json) -> int:
        self._plain[kind].append(item)
        return len(self._plain[kind]) - 1

    def _attach(self, node: Json, plain: Json) -> None:
        """Give a plain node the node's mesh, or a child with it for each instance."""
        mesh = self._source["meshes"][node["mesh"]]
        weights = node.get("weights", mesh.get("weights", []))
        key = (node["mesh"], *weights)
        if key not in self._meshes:
            self._meshes[key] = self._mesh(mesh, weights)
        index, count = self._meshes[key]
        if not count:
            return
        attributes = node.get("extensions", {}).get(INSTANCING, {}).get("attributes", {})
        poses = {name.lower(): self._values(at) for name, at in attributes.items() if name.lower() in _POSE}
        self._count += count * max(map(len, poses.values()), default=1)
        check_count(self._count)
        if not poses:
            plain["mesh"] = index
        for pose in zip(*(values.tolist() for values in poses.values()), strict=True):
            instance = self._add("nodes", {"mesh": index, **dict(zip(poses, pose, strict=True))})
            plain.setdefault("children", []).append(instance)

    def _mesh(self, mesh: Json, weights: list[float]) -> tuple[int, int]:
        """Add the mesh's surfaces. Return its index, and the number of its triangles."""
        primitives, count = [], 0
        for primitive in mesh["primitives"]:
            mode, at = primitive.get("mode", TRIANGLES), primitive["attributes"].get("POSITION")
            if mode < TRIANGLES or at is None:
                continue
            if not {"bufferView", "sparse"} & set(self._source["accessors"][at]):
                how = ", ".join(primitive.get("extensions", ["an extension"]))
                raise InputError(f"holds its vertices in {how}, which is not read; export it without compression")
            vertices = self._values(at)
            for weight, target in zip(weights, primitive.get("targets", []), strict=False):
                if weight and "POSITION" in target:
                    vertices = vertices + weight * self._values(target["POSITION"])
            indices = self._values(primitive["indices"]) if "indices" in primitive else np.arange(len(vertices))
            faces = _faces(indices.ravel(), mode)
            if len(faces):
                positions = {"POSITION": self._store(vertices, FLOAT, "VEC3")}
                primitives.append({"attributes": positions, "indices": self._store(faces.ravel(), INDEX, "SCALAR")})
                count += len(faces)
        return self._add("meshes", {"primitives": primitives}), count

    def _view(self, place: Json, component: int, shape: tuple[int, int]) -> np.ndarray:
        view, dtype = self._source["bufferViews"][place["bufferView"]], np.dtype(_DTYPES[component])
        data = memoryview(self._buffers[view["buffer"]])[view.get("byteOffset", 0) :][: view["byteLength"]]
        strides = view.get("byteStride") or shape[1] * dtype.itemsize, dtype.itemsize
        return np.ndarray(shape, dtype, data, place.get("byteOffset", 0), strides).copy()

    def _values(self, index: int) -> np.ndarray:
        """Return an accessor's values, a row for each."""
        accessor = self._source["accessors"][index]
        component, shape = accessor["componentType"], (accessor["count"], _WIDTHS[accessor["type"]])
        check_count(shape[0] // 3)
        stored = "bufferView" in accessor
        values = self._view(accessor, component, shape) if stored else np.zeros(shape, _DTYPES[component])
        if sparse := accessor.get("sparse"):
            rows = self._view(sparse["indices"], sparse["indices"]["componentType"], (sparse["count"], 1))
            values[rows[:, 0]] = self._view(sparse["values"], component, (sparse["count"], shape[1]))
        return np.maximum(values / np.iinfo(values.dtype).max, -1) if accessor.get("normalized") else values

    def _store(self, values: np.ndarray, component: int, kind: str) -> int:
        """Add an accessor with a buffer of its own, and return its index."""
        name = f"{len(self._files)}.bin"
        self._files[name] = values.astype(_DTYPES[component]).tobytes()
        size = {"byteLength": len(self._files[name])}
        view = self._add("bufferViews", {"buffer": self._add("buffers", {"uri": name, **size}), **size})
        return self._add(
            "accessors", {"bufferView": view, "componentType": component, "count": len(values), "type": kind}
        )


def _faces(indices: np.ndarray, mode: int) -> np.ndarray:
    """Return the triangles (n, 3) of a list, a strip or a fan."""
    if mode == STRIP:
        return trimesh.util.triangle_strips_to_faces([indices])
    if mode == FAN:
        return trimesh.util.triangle_fans_to_faces([indices])
    return indices.reshape(-1, 3)
