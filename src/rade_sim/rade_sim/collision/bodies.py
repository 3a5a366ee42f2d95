"""A scene as the arrays for the kernels: its bodies, their points and trees, and the pairs that must not touch."""

import hashlib
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from arl_common.cache import cached
from arl_common.fingerprint import fingerprint
from rade_sim.collision.bvh import Interior, Tree, build_tree
from rade_sim.collision.kernels import trees
from rade_sim.collision.kernels.distance import BODY, BOX, FLOOR, TRIANGLES, WIRE
from rade_sim.collision.kernels.kinematics import BASE, FIXED, FLANGE, HELD
from rade_sim.scene.parts import FIXED_OBJECT, HELD_OBJECT, KEPT_APART, SURROUNDINGS, robot_parts, world_parts
from rade_sim.scene.schema import Scene
from rade_sim.scene.shapes import UNROTATED, Box, Solid, Wire
from rade_sim.scene.surfaces import solid_key, triangles

_PIECE_LENGTH = 0.15  # metres
_FEW = 100  # triangles, among which no capsules are looked for
_TREES_DIGEST = fingerprint(build_tree, Interior, Interior.count_within)
_CAPSULES_DIGEST = hashlib.sha256(Path(__file__).with_name("capsule_fit.py").read_bytes()).hexdigest()
_GROUND = 50.0 * np.array([[[-1, -1, 0], [3, -1, 0], [-1, 3, 0]]])


class Bodies(NamedTuple):
    """A scene's bodies. Nothing changes these arrays, so all the `Geometry` of one scene share them."""

    names: list[str]  # of the part that each body belongs to
    records: np.ndarray  # a BODY for each
    points: np.ndarray  # (n, 3), of all the wires, each in its body's frame
    nodes: np.ndarray  # of all the trees; empty in a scene without meshes
    triangles: np.ndarray  # of all the trees
    pairs: np.ndarray  # (n, 2): a moving body, and one that it must not touch
    object_pairs: int  # how many of the first pairs are the held object against the fixed one


def _pieces(solids: Sequence[Solid]) -> Iterator[Solid]:
    """Cut wires into short runs of segments, most of which a bounding volume can then rule out."""
    for solid in solids:
        if not isinstance(solid, Wire):
            yield solid
            continue
        lengths = np.linalg.norm(np.diff(solid.points, axis=0), axis=1)
        firsts = np.unique((np.cumsum(lengths) - lengths) // _PIECE_LENGTH, return_index=True)[1]
        for first, last in itertools.pairwise([*firsts, len(lengths)]):
            yield Wire(radius=solid.radius, points=solid.points[first : last + 1])


def _kind(solid: Solid | None, frame: int) -> int:
    """Return how the kernels measure a solid. None stands for the floor, here and below."""
    if isinstance(solid, Box) and solid.rpy == UNROTATED and frame in (BASE, FIXED):
        return BOX
    if isinstance(solid, Wire):
        return WIRE
    return FLOOR if solid is None else TRIANGLES


def _tree(solid: Solid | None) -> Tree:
    """Return the bounding volume hierarchy of a solid, in its own frame."""
    if isinstance(solid, Wire):
        return build_tree(np.array([(a, b, b) for a, b in itertools.pairwise(solid.points)]))
    if not solid:
        return build_tree(_GROUND)

    def build() -> Tree:
        from rade_sim.collision import capsule_fit

        tree = build_tree(triangles(solid))
        return capsule_fit.with_capsules(tree) if len(tree.triangles) > _FEW else tree

    return Tree(*cached(f"tree {_TREES_DIGEST} {_CAPSULES_DIGEST} {solid_key(solid)}", build))


def _record(solid: Solid | None, frame: int, offsets: np.ndarray, tree: Tree) -> np.void:
    """Return a solid's BODY, without the indices of its points, nodes and triangles."""
    body = np.zeros(1, BODY)[0]
    corners = np.zeros((1, 3))
    growth = 0.0
    body["kind"], body["frame"] = _kind(solid, frame), frame
    if isinstance(solid, Wire):
        body["radius"] = solid.radius
        corners = np.array(solid.points)
    elif isinstance(solid, Box) and body["kind"] == BOX:
        corners = np.array(solid.centre) + np.outer([-0.5, 0.5], solid.size)
    elif solid:
        corners = tree.triangles[:, :9].reshape(-1, 3)
        growth = float(tree.triangles[:, trees.GROWTH].max())
    low, high = np.array([(corners[:, axis].min(), corners[:, axis].max()) for axis in range(3)], float).T
    body["centre"], body["half_size"] = (high + low) / 2, (high - low) / 2 + growth
    if frame not in (BASE, FIXED):
        joints = FLANGE if frame == HELD else frame
        body["joints"] = joints
        body["extent"] = np.linalg.norm(corners - body["centre"], axis=1).max() + growth
        from_origin = np.linalg.norm(corners.astype(float), axis=1).max() + growth
        for joint in range(joints):
            body["reach"][joint] = offsets[joint + 1 : joints].sum() + from_origin
    return body


def _first_rows(arrays: Sequence[np.ndarray]) -> np.ndarray:
    """Return the row at which each array begins once they are concatenated."""
    return np.cumsum([0, *map(len, arrays)])[:-1]


def assemble(scene: Scene, offsets: np.ndarray) -> Bodies:
    """Return the bodies of a scene, given its arm's `RobotModel.joint_offsets`."""
    robot = robot_parts(scene)
    pieces: list[tuple[str, int, Solid | None]] = []
    for part, (link, solids) in robot.items():
        frame = HELD if part == HELD_OBJECT else link
        pieces += [(part, frame, piece) for piece in _pieces(solids)]
    for part, solids in world_parts(scene).items():
        frame = FIXED if part == FIXED_OBJECT else BASE
        pieces += [(part, frame, piece) for piece in _pieces(solids)]
    pieces.append(("floor", BASE, None))
    # A mesh is measured against the other body's tree, so with one mesh in the scene every body needs one.
    meshed = any(_kind(solid, frame) == TRIANGLES for _, frame, solid in pieces)
    empty = Tree(np.zeros((0, trees.COLUMNS), np.float32), np.zeros((0, 10), np.float32))
    body_trees = [_tree(solid) if meshed else empty for *_, solid in pieces]
    records = np.array(
        [_record(solid, frame, offsets, tree) for (_, frame, solid), tree in zip(pieces, body_trees, strict=True)]
    )
    points = [np.array(solid.points if isinstance(solid, Wire) else []).reshape(-1, 3) for *_, solid in pieces]
    records["first"] = _first_rows(points)
    records["root"] = _first_rows([tree.nodes for tree in body_trees])
    records["first_triangle"] = _first_rows([tree.triangles for tree in body_trees])
    records["last"] = records["first"] + list(map(len, points)) - 1

    names = [part for part, *_ in pieces]
    groups = [part if part in robot else SURROUNDINGS for part in names]
    pairs = [
        (a, b)
        for mover, others in KEPT_APART.items()
        for a in np.flatnonzero(np.equal(groups, mover))
        for other in others
        for b in np.flatnonzero(np.equal(groups, other))
    ]
    # The held object against the fixed one comes first: observations need just those, and they are mostly nearest.
    pairs.sort(key=lambda pair: (names[pair[0]], names[pair[1]]) != (HELD_OBJECT, FIXED_OBJECT))
    nodes = np.concatenate([tree.nodes for tree in body_trees])
    faces = np.concatenate([tree.triangles for tree in body_trees])
    count = names.count(HELD_OBJECT) * names.count(FIXED_OBJECT)
    return Bodies(names, records, np.concatenate(points), nodes, faces, np.array(pairs), count)
