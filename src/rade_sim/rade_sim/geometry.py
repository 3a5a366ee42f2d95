"""A scene's geometry, ready for batched questions: how clear a pose is, and whether a whole move is clear."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from rade_sim.kernels import measure
from rade_sim.kernels.distance import BODY, BOX, FLOOR, WIRE
from rade_sim.kernels.kinematics import BASE, FIXED
from rade_sim.kernels.sweep import CLEAR, MOTION, TOUCH, sweep_all
from rade_sim.parts import FIXED_OBJECT, HELD_OBJECT, KEPT_APART, SURROUNDINGS, robot_parts, world_parts
from rade_sim.scene import Box, Scene, Wire

__all__ = ["CLEAR", "NOMINAL", "TOUCH", "Geometry", "Nearest", "Sweep"]

NOMINAL = np.eye(3, 4)[None]  # the fixed object where the scene puts it
_PIECE_LENGTH = 0.15
_NO_MARGIN = np.zeros(1)
_FEATURE_COUNT = sum(width for _, width in measure.FEATURES)


class Sweep(NamedTuple):
    """For each move: the pair that touched (or CLEAR), and the least clearance found, in metres."""

    contacts: np.ndarray
    clearances: np.ndarray


class Nearest(NamedTuple):
    """For each pose: the clearance in metres, the closest pair, and its closest points (n, 2, 3)."""

    clearances: np.ndarray
    pairs: np.ndarray
    points: np.ndarray


class Geometry:
    """The bodies of a scene, and the pairs of them that must not touch.

    Poses are (n, 7) float64 arrays. `displacements` are (n, 3, 4) or (1, 3, 4) transforms of the fixed object.
    One instance serves one thread.
    """

    def __init__(self, scene: Scene) -> None:
        self._lengths = np.array([*scene.robot.arm.lengths, scene.robot.flange])
        self._centres = np.array([scene.held.centre, scene.fixed.centre])
        self._names: list[str] = []
        self._records: list[tuple[object, ...]] = []
        self._wire_points: list[tuple[float, ...]] = []

        bodies = {
            part: [self._add(part, frame, piece) for piece in _pieces(wires)]
            for part, (frame, wires) in robot_parts(scene).items()
        }
        fixed, *obstacles = (
            [self._add(part, FIXED if part == FIXED_OBJECT else BASE, piece) for piece in _pieces(shapes)]
            for part, shapes in world_parts(scene).items()
        )
        bodies[SURROUNDINGS] = [*fixed, *itertools.chain(*obstacles), self._add("floor", BASE, None)]
        pairs = [
            (a, b)
            for mover, others in KEPT_APART.items()
            for a in bodies[mover]
            for part in others
            for b in bodies[part]
        ]
        # The held object against the fixed one comes first: features need just those, and they are mostly nearest.
        self._pairs = np.array(
            sorted(pairs, key=lambda pair: not (pair[0] in bodies[HELD_OBJECT] and pair[1] in fixed))
        )
        self._object_pairs = len(bodies[HELD_OBJECT]) * len(fixed)
        self._model = (self._lengths, np.array(self._records, BODY), np.array(self._wire_points), self._pairs)
        self._frames = np.tile(NOMINAL, (9, 1, 1))
        self._nominal_frames = self._frames.copy()
        self._scratch = (self._frames, np.empty(len(self._pairs)), np.empty(len(self._names), MOTION))

    def _add(self, name: str, frame: int, shape: Wire | Box | None) -> int:
        first, kind, radius, corners = len(self._wire_points), FLOOR, 0.0, np.zeros((1, 3))
        if isinstance(shape, Wire):
            kind, radius, corners = WIRE, shape.radius, np.array(shape.points)
            self._wire_points += shape.points
        elif isinstance(shape, Box):
            kind, corners = BOX, np.array(shape.centre) + np.outer([-0.5, 0.5], shape.size)
        centre, half_size = (corners.max(0) + corners.min(0)) / 2, np.ptp(corners, axis=0) / 2
        extent = np.linalg.norm(corners - centre, axis=1).max()
        reach = np.zeros(7)
        for joint in range(0 if frame == FIXED else frame):
            between = self._lengths[joint // 2 + 1 : (frame + 1) // 2].sum()
            reach[joint] = between + np.linalg.norm(corners, axis=1).max()
        self._names.append(name)
        self._records.append((kind, frame, first, len(self._wire_points) - 1, radius, centre, half_size, extent, reach))
        return len(self._names) - 1

    def pair_names(self, pair: int) -> tuple[str, str]:
        """Name the two bodies of a pair that `sweep` or `nearest` reported."""
        mover, other = self._pairs[pair]
        return self._names[mover], self._names[other]

    def pair_named(self, first: str, second: str) -> int:
        """Return a pair of bodies of the two parts, given in either order."""
        return next(pair for pair in range(len(self._pairs)) if {*self.pair_names(pair)} == {first, second})

    def sweep(
        self,
        starts: np.ndarray,
        ends: np.ndarray,
        displacements: np.ndarray = NOMINAL,
        margins: np.ndarray = _NO_MARGIN,
        accuracy: float = np.inf,
    ) -> Sweep:
        """Check the straight lines in joint space from `starts` to `ends`.

        A move reported CLEAR keeps its margin all the way; one that keeps its margin plus TOUCH is always
        reported CLEAR. Its reported clearance is the least at the poses examined, which include both
        ends. That is at most `accuracy` above the true least one.
        """
        _check_poses(starts, ends)
        result = Sweep(np.empty(len(starts), np.int64), np.empty(len(starts)))
        sweep_all(*self._model, starts, ends, displacements, margins, accuracy, *self._scratch, *result)
        return result

    def nearest(self, joints: np.ndarray, displacements: np.ndarray = NOMINAL) -> Nearest:
        """Find the closest pair of bodies at each pose."""
        _check_poses(joints, joints)
        result = Nearest(np.empty(len(joints)), np.empty(len(joints), np.int64), np.empty((len(joints), 2, 3)))
        measure.nearest_all(*self._model, joints, displacements, self._frames, *result)
        return result

    def frames(self, pose: np.ndarray, displacement: np.ndarray = NOMINAL) -> np.ndarray:
        """Return the frames (9, 3, 4) of the base, the links and the fixed object, at one pose."""
        self.held_centres(np.array([pose]))
        return np.vstack([self._frames[:FIXED], displacement])

    def held_centres(self, joints: np.ndarray) -> np.ndarray:
        """Return the held object's centre (n, 3) at each pose."""
        centres = np.empty((len(joints), 3))
        measure.held_centres(self._lengths, self._centres[0], joints, self._frames, centres)
        return centres

    def features(self, joints: np.ndarray) -> np.ndarray:
        """Return `measure.FEATURES` at each pose, in the nominal scene."""
        features = np.empty((len(joints), _FEATURE_COUNT), np.float32)
        measure.features_all(*self._model, self._object_pairs, self._centres, joints, self._nominal_frames, features)
        return features


def _pieces(shapes: Sequence[Wire | Box]) -> Iterator[Wire | Box]:
    """Cut wires into short runs of segments, most of which a bounding volume can then rule out."""
    for shape in shapes:
        if isinstance(shape, Box):
            yield shape
            continue
        lengths = np.linalg.norm(np.diff(shape.points, axis=0), axis=1)
        firsts = np.unique((np.cumsum(lengths) - lengths) // _PIECE_LENGTH, return_index=True)[1]
        for first, last in itertools.pairwise([*firsts, len(lengths)]):
            yield Wire(radius=shape.radius, points=shape.points[first : last + 1])


def _check_poses(starts: np.ndarray, ends: np.ndarray) -> None:
    if starts.shape[1:] != (7,) or ends.shape != starts.shape:
        raise ValueError(f"poses must be (n, 7) arrays of one shape, but are {starts.shape} and {ends.shape}")
