"""Making starts that are really entangled: a first few from the geometry alone, and many more like those."""

import math
from collections.abc import Callable

import numpy as np
from scipy.spatial.transform import Rotation

from arl_common.errors import InputError
from rade_sim.collision import ik
from rade_sim.collision.geometry import CLEAR, TOUCH
from rade_sim.planning.free_space import FreeSpace, Planner, PlanningError
from rade_sim.scene.parts import FIXED_OBJECT, HELD_OBJECT, robot_parts, world_parts
from rade_sim.scene.surfaces import points_on
from rade_sim.task.entanglement import ENTANGLED, PULLS, ROUGH_PULLS, free_shares

APART = 0.05  # radians in some joint, between any two starts
CLEARANCE = 0.006  # metres, of the starts that are made

# The walk that varies a start: the spreads of a move's shift (m), rotation, and swing of the elbow (rad).
SHIFT, ROTATION, SWING = 0.006, 0.06, 0.12
LEGS, LEG_MOVES = 3, 12  # it must still be entangled after each leg
FURTHEST = 0.8  # radians in any joint from where it set out
WALKS = 100  # at a time
# The search for a first start.
DRAWS, ROUNDS = 2000, 30
STEEPEST = np.radians(100)  # the gripper leans from pointing down by ever more, up to this


class StartMaker:
    """Each start that it makes is within the limits, clear, entangled, and joined by clear moves to a root."""

    def __init__(self, space: FreeSpace, rng: np.random.Generator) -> None:
        self._space, self._rng = space, rng
        self._geometry, self._scene = space.geometry, space.scene
        self._limits = space.scene.robot.arm.driven_limits - APART

    def _entangled(self, joints: np.ndarray, pulls: int, share: float = ENTANGLED) -> np.ndarray:
        return free_shares(self._scene, joints, pulls) < share

    def _usable(self, joints: np.ndarray) -> np.ndarray:
        apart = np.linalg.norm(self._geometry.held_centres(joints) - self._scene.fixed.centre, axis=1)
        within = (np.abs(joints) <= self._limits).all(1) & self._space.inside(joints)
        return (
            within
            & (apart < self._scene.task.success_distance)
            & (self._geometry.nearest(joints).clearances >= CLEARANCE)
        )

    def roots(self, count: int, planner: Planner, progress: Callable[[float], None] = lambda share: None) -> np.ndarray:
        """Find up to `count` starts, well apart, from the geometry alone. A planner has found a way out of each."""
        found = np.empty((0, 7))
        failures = 0
        for number in range(ROUNDS):
            for start in self._candidates(0.3 + (STEEPEST - 0.3) * number / ROUNDS):
                progress(max(number / ROUNDS, len(found) / count))
                if len(found) < count and failures < 2 * count and _distances(start[None], found)[0] > FURTHEST / 2:
                    try:
                        self._space.escape(planner, start)
                        found = np.vstack([found, start])
                    except PlanningError:
                        failures += 1
            if len(found) == count or failures >= 2 * count:
                break
        if not len(found):
            reason = "from which the planner finds a way out" if failures else "that the arm can reach"
            raise InputError(f"found no entangled pose {reason}; check the objects' poses, or teach a start")
        return found

    def _candidates(self, lean: float) -> np.ndarray:
        """Put random points of the two objects near each other. Return the joints that are clear and entangled."""
        rng, scene = self._rng, self._scene
        held = points_on(robot_parts(scene)[HELD_OBJECT][1], DRAWS, rng)
        fixed = points_on(world_parts(scene)[FIXED_OBJECT], DRAWS, rng)
        angles = rng.uniform([-np.pi, np.pi - lean, -np.pi], [np.pi, np.pi, np.pi], (DRAWS, 3))
        rotations = Rotation.from_euler("zyz", angles)
        origins = fixed - rotations.apply(held) + rng.normal(size=(DRAWS, 3)) * 0.2 * np.ptp(held, axis=0).max()
        guesses = np.tile([0, 0.4, 0, -1.3, 0, 1.4, 0], (DRAWS, 1))
        guesses[:, 0] = np.arctan2(origins[:, 1], origins[:, 0])
        guesses[:, 6] = rng.uniform(-2, 2, DRAWS)
        joints, reached = ik.solve(
            self._geometry, np.dstack([rotations.as_matrix(), origins]), guesses, self._limits - 4 * APART
        )
        joints = joints[reached & self._usable(joints)]
        for pulls, share in ((ROUGH_PULLS // 4, ENTANGLED), (PULLS, ENTANGLED / 2)):
            joints = joints[self._entangled(joints, pulls, share)]
        return joints

    def like(
        self, roots: np.ndarray, count: int, taken: np.ndarray, progress: Callable[[float], None] = lambda share: None
    ) -> np.ndarray:
        """Return `count` starts that walks from `roots` end at, APART from each other and from `taken`."""
        made = np.empty((0, 7))
        for _ in range(ROUNDS * math.ceil(count / WALKS)):
            progress(len(made) / count)
            origins = roots[(len(made) + np.arange(min(count - len(made), WALKS) + 4)) % len(roots)]
            joints = origins.copy()
            for _ in range(LEGS):
                further = self._walk(joints, origins)
                joints = np.where(self._entangled(further, ROUGH_PULLS)[:, None], further, joints)
            joints = joints.round(4)
            for start in joints[self._usable(joints) & self._entangled(joints, PULLS)]:
                if _distances(start[None], np.vstack([taken, made]))[0] > APART:
                    made = np.vstack([made, start])
            if len(made) >= count:
                return made[:count]
        raise InputError(
            f"found only {len(made)} of {count} starts that are entangled and {CLEARANCE * 1000:g} mm clear"
        )

    def _walk(self, joints: np.ndarray, origins: np.ndarray) -> np.ndarray:
        """Shift the held object, rotate it about where it is nearest the fixed one, and swing the elbow."""
        geometry, rng = self._geometry, self._rng
        joints = joints.copy()
        for _ in range(LEG_MOVES):
            nearest = geometry.between_objects(joints)
            matrices = ik.jacobians(geometry.frames(joints), nearest.points[:, 0])
            twists = rng.normal(size=(len(joints), 6)) * np.repeat([SHIFT, ROTATION], 3)
            swings = rng.normal(size=joints.shape) * SWING
            deltas = swings + ik.least_deltas(matrices, twists - (matrices @ swings[..., None])[..., 0])
            targets = joints + deltas
            margins = np.clip(geometry.nearest(joints).clearances - 3 * TOUCH, 0, CLEARANCE / 2)
            clear = geometry.swept_check(joints, targets, margins=margins).contacts == CLEAR
            good = clear & self._usable(targets) & (np.abs(targets - origins).max(1) < FURTHEST)
            joints[good] = targets[good]
        return joints


def _distances(joints: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Return for each of `joints` (n, 7) how far (rad) the nearest of `others` is, in the joint that differs most."""
    return np.abs(joints[:, None] - others).max(2).min(1, initial=np.inf)
