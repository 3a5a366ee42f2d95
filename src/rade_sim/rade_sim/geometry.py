"""A scene's geometry, ready for batched questions: how clear a pose is, and whether a whole move is clear."""

import itertools
from typing import NamedTuple

import numpy as np

from rade_sim.bodies import Bodies, assemble
from rade_sim.forest import STACK, Interior, grow
from rade_sim.kernels import measure
from rade_sim.kernels.kinematics import FIXED, FLANGE
from rade_sim.kernels.sweep import CLEAR, MOTION, TOUCH, sweep_all
from rade_sim.parts import FIXED_OBJECT, HELD_OBJECT, robot_parts, world_parts
from rade_sim.scene import Scene
from rade_sim.shapes import Wire
from rade_sim.surfaces import corners, triangles

__all__ = ["CLEAR", "CLEARANCE_ACCURACY", "NOMINAL", "TOUCH", "Geometry", "Nearest", "Sweep"]

NOMINAL = np.eye(3, 4)[None]  # the fixed object where the scene puts it
CLEARANCE_ACCURACY = 0.0002  # metres, of the clearances that are reported
_NO_MARGIN = np.zeros(1)
_FEATURE_COUNT = sum(width for _, width in measure.FEATURES)
_assembled: dict[str, Bodies] = {}  # those of the last few scenes, as large meshes take a while
_KEPT = 3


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
        self.fixed_centre = self._centres[1]
        if (identity := scene.identity) not in _assembled:
            if len(_assembled) >= _KEPT:
                del _assembled[next(iter(_assembled))]
            _assembled[identity] = assemble(scene, self._lengths)
        bodies, self.scene = _assembled[identity], scene
        self._names, self._pairs, self._object_pairs = bodies.names, bodies.pairs, bodies.object_pairs
        forest = (bodies.nodes, bodies.triangles, np.empty(STACK)) if len(bodies.nodes) else None
        self._model = (self._lengths, bodies.records, bodies.points, forest, self._pairs)
        fixed = bodies.records["frame"] == FIXED
        self._fixed_pairs = np.flatnonzero(fixed[self._pairs[:, 1]])
        boxes = bodies.records[fixed]
        furthest = np.abs(boxes["centre"] - self._centres[1]) + boxes["half_size"]
        self.fixed_radius = float(np.linalg.norm(furthest, axis=1).max())  # of its core, about its centre
        self._frames = np.tile(NOMINAL, (9, 1, 1))
        self._nominal_frames = self._frames.copy()
        self._scratch = (self._frames, np.empty(len(self._pairs)), np.empty(len(self._names), MOTION))

    def pair_names(self, pair: int) -> tuple[str, str]:
        """Name the two bodies of a pair that `sweep` or `nearest` reported."""
        mover, other = self._pairs[pair]
        return self._names[mover], self._names[other]

    def contact_names(self, contact: int) -> tuple[str, str] | None:
        """Name what touched in a sweep, if anything did."""
        return None if contact == CLEAR else self.pair_names(contact)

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
        fixed_only: bool = False,
    ) -> Sweep:
        """Check the straight lines in joint space from `starts` to `ends`, against everything or the `fixed_only`.

        A move reported CLEAR keeps its margin all the way; one that keeps its margin plus TOUCH is always
        reported CLEAR. Its reported clearance is the least at the poses examined, which include both
        ends. That is at most `accuracy` above the true least one.
        """
        _check_poses(starts, ends)
        result = Sweep(np.empty(len(starts), np.int64), np.empty(len(starts)))
        pairs = self._pairs[self._fixed_pairs] if fixed_only else self._pairs
        sweep_all(*self._model[:-1], pairs, starts, ends, displacements, margins, accuracy, *self._scratch, *result)
        if fixed_only:
            touching = result.contacts != CLEAR
            result.contacts[touching] = self._fixed_pairs[result.contacts[touching]]
        return result

    def nearest(self, joints: np.ndarray, displacements: np.ndarray = NOMINAL) -> Nearest:
        """Find the closest pair of bodies at each pose."""
        return self._nearest(joints, displacements, self._pairs)

    def fixed_gaps(self, joints: np.ndarray, displacements: np.ndarray = NOMINAL) -> np.ndarray:
        """Return at each pose the gap (m) between the fixed object and the robot with all that it carries."""
        return self._nearest(joints, displacements, self._pairs[self._fixed_pairs]).clearances

    def between_objects(
        self, joints: np.ndarray, displacements: np.ndarray = NOMINAL, gripper: bool = False
    ) -> Nearest:
        """Find what of the fixed object is closest to the held one, or to that and the gripper."""
        movers, others = np.array(self._names)[self._pairs].T
        among = np.flatnonzero(((movers == HELD_OBJECT) | (movers == "gripper") & gripper) & (others == FIXED_OBJECT))
        nearest = self._nearest(joints, displacements, self._pairs[among])
        return nearest._replace(pairs=among[nearest.pairs])

    def _nearest(self, joints: np.ndarray, displacements: np.ndarray, pairs: np.ndarray) -> Nearest:
        _check_poses(joints, joints)
        result = Nearest(np.empty(len(joints)), np.empty(len(joints), np.int64), np.empty((len(joints), 2, 3)))
        measure.nearest_all(*self._model[:-1], pairs, joints, displacements, self._frames, *result)
        return result

    def swallowed(self, joints: np.ndarray) -> tuple[int, str, str] | None:
        """Find a pose at which one solid is wholly inside another. Meshes are surfaces, so gaps miss that.

        No clear move leads there, so only starts need the test.
        """
        if self._model[3] is None:
            return None
        flanges, robot = self.frames(joints)[:, FLANGE], robot_parts(self.scene)
        turns, origins = flanges[:, :, :3], flanges[:, None, :, 3]
        carried = [(part, solid) for part in (HELD_OBJECT, "gripper") for solid in robot[part][1]]
        world = [(part, solid) for part, solids in world_parts(self.scene).items() for solid in solids]
        points = {id(solid): corners(solid) for _, solid in carried + world}
        bounds = {key: (np.min(corner, axis=0), np.max(corner, axis=0)) for key, corner in points.items()}
        for (part, inner), (other, outer) in (*itertools.product(carried, world), *itertools.product(world, carried)):
            if not isinstance(outer, Wire):
                some, (low, high) = points[id(inner)][:: 1 + len(points[id(inner)]) // 200], bounds[id(outer)]
                placed = origins + some @ turns.transpose(0, 2, 1) if part in robot else (some - origins) @ turns
                if len(boxed := np.flatnonzero(((placed >= low) & (placed <= high)).all((1, 2)))):
                    interior = Interior(grow(triangles(outer)))
                    for pose in (pose for pose in boxed if interior.count_within(placed[pose, 0])):
                        return int(pose), part, other
        return None

    def frames(self, joints: np.ndarray, displacements: np.ndarray = NOMINAL) -> np.ndarray:
        """Return the frames (n, 9, 3, 4) of the base, the links and the fixed object."""
        _check_poses(joints, joints)
        frames = np.tile(NOMINAL, (len(joints), 9, 1, 1))
        frames[:, FIXED] = displacements
        measure.frames_all(self._lengths, joints, frames)
        return frames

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


def _check_poses(starts: np.ndarray, ends: np.ndarray) -> None:
    if starts.shape[1:] != (7,) or ends.shape != starts.shape:
        raise ValueError(f"poses must be (n, 7) arrays of one shape, but are {starts.shape} and {ends.shape}")
