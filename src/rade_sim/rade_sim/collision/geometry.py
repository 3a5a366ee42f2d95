"""A scene's geometry, ready for batched questions: how clear a configuration is, and whether a whole move is clear."""

import itertools
from typing import NamedTuple

import numpy as np

from rade_sim.collision.bodies import Bodies, assemble
from rade_sim.collision.bvh import STACK, Interior, build_tree
from rade_sim.collision.kernels import measure
from rade_sim.collision.kernels.distance import TRIANGLES
from rade_sim.collision.kernels.kinematics import FIXED, FLANGE, FRAME_COUNT, HELD
from rade_sim.collision.kernels.swept_check import CLEAR, MOTION, TOUCH, check_moves
from rade_sim.scene.parts import FIXED_OBJECT, HELD_OBJECT, robot_parts, world_parts
from rade_sim.scene.schema import Scene
from rade_sim.scene.shapes import Wire
from rade_sim.scene.surfaces import corners, triangles

__all__ = ["CLEAR", "CLEARANCE_ACCURACY", "NOMINAL", "TOUCH", "Geometry", "Nearest", "SweptCheck"]

NOMINAL = np.eye(3, 4)[None]  # the displacement, and the grasp, that leave an object where the scene puts it
CLEARANCE_ACCURACY = 0.0002  # metres, of the clearances that are reported
_NO_MARGIN = np.zeros(1)
_assembled: dict[str, Bodies] = {}  # those of the last few scenes, as large meshes take a while
_KEPT = 3


class SweptCheck(NamedTuple):
    """For each move: the pair that touched (or CLEAR), and the least clearance found, in metres."""

    contacts: np.ndarray
    clearances: np.ndarray


class Nearest(NamedTuple):
    """For each configuration: the clearance in metres, the closest pair, and its points (n, 2, 3) in the base frame."""

    clearances: np.ndarray
    pairs: np.ndarray
    points: np.ndarray


class Geometry:
    """The bodies of a scene, and the pairs of them that must not touch.

    `joints`, `starts` and `ends` are (n, 7) float64 arrays, in radians. Lengths are in metres.

    `displacements` and `grasps` are rigid transforms, (n, 3, 4) or (1, 3, 4) for all rows alike, which move an object
    from where the scene puts it: the former the fixed object in the base frame, the latter the held object in the
    flange frame. One instance serves one thread.
    """

    def __init__(self, scene: Scene) -> None:
        self.scene = scene
        self.held_centre = np.array(scene.held.centre, float)  # in the held object's frame
        self.fixed_centre = np.array(scene.fixed.centre, float)  # in the base frame, with no displacement
        self.workspace = np.array([scene.task.workspace.min, scene.task.workspace.max], float)
        self._offsets = scene.robot.arm.joint_offsets(scene.robot.flange)
        bodies = _shared_bodies(scene, self._offsets)
        self._names, self._pairs = bodies.names, bodies.pairs
        self.has_meshes = len(bodies.nodes) > 0
        bvh = (bodies.nodes, bodies.triangles, np.empty(STACK)) if self.has_meshes else None
        # For kernels: their first four arguments, the pairs of the held and the fixed object, and the other pairs.
        self.model = (self._offsets, bodies.records, bodies.points, bvh)
        self.object_pairs, self.other_pairs = np.split(self._pairs, [bodies.object_pairs])
        self.of_objects, self.beside_objects = np.split(np.arange(len(self._pairs)), [bodies.object_pairs])  # indices

        fixed = bodies.records["frame"] == FIXED
        self.fixed_pairs = np.flatnonzero(fixed[self._pairs[:, 1]])
        boxes = bodies.records[fixed]
        furthest = np.abs(boxes["centre"] - self.fixed_centre) + boxes["half_size"]
        self.fixed_radius = float(np.linalg.norm(furthest, axis=1).max())  # of its core, about its centre
        held = bodies.records[bodies.records["frame"] == HELD]
        self.held_radius = float((np.linalg.norm(held["centre"] - self.held_centre, axis=1) + held["extent"]).max())
        is_mesh = bodies.records["kind"] == TRIANGLES
        self.pair_has_mesh = is_mesh[self._pairs].any(1)  # the gap of such a pair does not tell how deep it overlaps
        meshed = bodies.records["frame"][is_mesh]
        self.meshed_objects = int(HELD in meshed) + int(FIXED in meshed)  # how many of the two are measured as meshes
        self._frames = np.tile(NOMINAL, (FRAME_COUNT, 1, 1))
        self._scratch = (self._frames, np.empty(len(self._pairs)), np.empty(len(self._names), MOTION))

    def pair_names(self, pair: int) -> tuple[str, str]:
        """Name the two bodies of a pair that `swept_check` or `nearest` reported."""
        mover, other = self._pairs[pair]
        return self._names[mover], self._names[other]

    def contact_names(self, contact: int) -> tuple[str, str] | None:
        """Name what touched in a swept check, if anything did."""
        return None if contact == CLEAR else self.pair_names(contact)

    def pair_named(self, first: str, second: str) -> int:
        """Return a pair of bodies of the two parts, given in either order."""
        return next(pair for pair in range(len(self._pairs)) if {*self.pair_names(pair)} == {first, second})

    def swept_check(
        self,
        starts: np.ndarray,
        ends: np.ndarray,
        displacements: np.ndarray = NOMINAL,
        margins: np.ndarray = _NO_MARGIN,
        accuracy: float = np.inf,
        fixed_only: bool = False,
        *,
        grasps: np.ndarray = NOMINAL,
        among: np.ndarray | None = None,
        tolerance: float = 0.0,
    ) -> SweptCheck:
        """Check the straight lines in joint space from `starts` to `ends`, against everything or the `fixed_only`.

        A move reported CLEAR keeps its margin all the way; one that keeps its margin plus TOUCH is always
        reported CLEAR. Its reported clearance is the least at the configurations examined, which
        include both ends. That is at most `accuracy` above the true least one.
        If `among` is given, only the pairs with those indices are checked. With a `tolerance`, a move that passes
        up to that much within its margin may be missed; that is far quicker where two bodies slide past each other.
        """
        _check_joints(starts, ends)
        result = SweptCheck(np.empty(len(starts), np.int64), np.empty(len(starts)))
        among = self.fixed_pairs if fixed_only else among
        pairs = self._pairs if among is None else self._pairs[among]
        moves = (starts, ends, displacements, grasps, margins)
        check_moves(*self.model, pairs, *moves, accuracy, tolerance, *self._scratch, *result)
        if among is not None:
            touching = result.contacts != CLEAR
            result.contacts[touching] = among[result.contacts[touching]]
        return result

    def nearest(
        self, joints: np.ndarray, displacements: np.ndarray = NOMINAL, *, grasps: np.ndarray = NOMINAL
    ) -> Nearest:
        """Find the closest pair of bodies at each configuration."""
        return self._nearest(joints, displacements, grasps, self._pairs)

    def fixed_gaps(
        self, joints: np.ndarray, displacements: np.ndarray = NOMINAL, *, grasps: np.ndarray = NOMINAL
    ) -> np.ndarray:
        """Return the gaps (n,) between the fixed object and the robot with all that it carries."""
        return self._nearest(joints, displacements, grasps, self._pairs[self.fixed_pairs]).clearances

    def between_objects(
        self,
        joints: np.ndarray,
        displacements: np.ndarray = NOMINAL,
        gripper: bool = False,
        *,
        grasps: np.ndarray = NOMINAL,
    ) -> Nearest:
        """Find what of the fixed object is closest to the held one, or to that and the `gripper`."""
        among = self.of_objects
        if gripper:
            movers, others = np.array(self._names)[self._pairs].T
            among = np.flatnonzero(np.isin(movers, (HELD_OBJECT, "gripper")) & (others == FIXED_OBJECT))
        nearest = self._nearest(joints, displacements, grasps, self._pairs[among])
        return nearest._replace(pairs=among[nearest.pairs])

    def _nearest(self, joints: np.ndarray, displacements: np.ndarray, grasps: np.ndarray, pairs: np.ndarray) -> Nearest:
        _check_joints(joints, joints)
        result = Nearest(np.empty(len(joints)), np.empty(len(joints), np.int64), np.empty((len(joints), 2, 3)))
        measure.nearest_all(*self.model, pairs, joints, displacements, grasps, self._frames, *result)
        return result

    def swallowed(self, joints: np.ndarray) -> tuple[int, str, str] | None:
        """Find a row of `joints` at which one solid is wholly inside another, and name the inner and the outer part.

        Meshes are surfaces, so gaps miss that. No clear move leads there, so only starts need the test. Both objects
        are where the scene puts them.
        """
        if not self.has_meshes:
            return None
        robot = robot_parts(self.scene)
        flanges = self.frames(joints)[:, FLANGE]
        rotations, origins = flanges[:, :, :3], flanges[:, None, :, 3]
        carried = [(part, solid) for part in (HELD_OBJECT, "gripper") for solid in robot[part][1]]
        world = [(part, solid) for part, solids in world_parts(self.scene).items() for solid in solids]
        points = {id(solid): corners(solid) for _, solid in carried + world}
        bounds = {key: (np.min(corner, axis=0), np.max(corner, axis=0)) for key, corner in points.items()}
        for (part, inner), (other, outer) in (*itertools.product(carried, world), *itertools.product(world, carried)):
            if isinstance(outer, Wire):  # a wire is measured as a solid, so its gap is negative
                continue
            samples = points[id(inner)][:: 1 + len(points[id(inner)]) // 200]
            if part in robot:
                in_outer_frame = origins + samples @ rotations.transpose(0, 2, 1)
            else:
                in_outer_frame = (samples - origins) @ rotations
            low, high = bounds[id(outer)]
            within_bounds = np.flatnonzero(((in_outer_frame >= low) & (in_outer_frame <= high)).all((1, 2)))
            if len(within_bounds) == 0:
                continue
            interior = Interior(build_tree(triangles(outer)))
            for row in within_bounds:
                if interior.count_within(in_outer_frame[row, 0]):
                    return int(row), part, other
        return None

    def frames(
        self, joints: np.ndarray, displacements: np.ndarray = NOMINAL, *, grasps: np.ndarray = NOMINAL
    ) -> np.ndarray:
        """Return the poses (n, 10, 3, 4) in the base frame of links 0 to 7, the fixed object and the held object."""
        _check_joints(joints, joints)
        frames = np.tile(NOMINAL, (len(joints), FRAME_COUNT, 1, 1))
        frames[:, FIXED] = displacements
        measure.frames_all(self._offsets, joints, grasps, frames)
        return frames

    def held_centres(self, joints: np.ndarray, *, grasps: np.ndarray = NOMINAL) -> np.ndarray:
        """Return the held object's centres (n, 3) in the base frame."""
        centres = np.empty((len(joints), 3))
        measure.held_centres(self._offsets, self.held_centre, joints, grasps, self._frames, centres)
        return centres

    def in_workspace(self, centres: np.ndarray) -> np.ndarray:
        """Tell (n,) which of `centres` (n, 3), in the base frame, are in the task's workspace or on its boundary."""
        inside = np.empty(len(centres), bool)
        measure.in_workspace_all(self.workspace, centres, inside)
        return inside


def _shared_bodies(scene: Scene, offsets: np.ndarray) -> Bodies:
    """Return the bodies of a scene, which are assembled only if it is not among the last few."""
    identity = scene.identity
    if identity not in _assembled:
        if len(_assembled) >= _KEPT:
            del _assembled[next(iter(_assembled))]
        _assembled[identity] = assemble(scene, offsets)
    return _assembled[identity]


def _check_joints(starts: np.ndarray, ends: np.ndarray) -> None:
    if starts.shape[1:] != (7,) or ends.shape != starts.shape:
        raise ValueError(f"joints must be (n, 7) arrays of one shape, but are {starts.shape} and {ends.shape}")
