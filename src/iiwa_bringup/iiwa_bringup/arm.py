"""The back end for arms behind a trajectory controller, which cannot jump: rehearsals, and a real arm."""

import contextlib
import itertools
from collections.abc import Iterator

import numpy as np

from iiwa_bringup.motion import ARRIVED, Motion
from iiwa_bringup.operator import MOVING, PAUSED
from iiwa_bringup.preflight import Preflight
from rade_sim.geometry import CLEAR
from rade_sim.messages import IDLE, Aborted, MoveResults, Moves
from rade_sim.planning import FreeSpace, Planner, PlanningError
from rade_sim.scene import Scene


class Arm:
    """Carries out `Moves` in one world. A stop raises `Aborted`; then only a new turn, confirmed, moves it."""

    def __init__(self, scene: Scene, motion: Motion, planner: Planner) -> None:
        self._space, self._motion, self._planner = FreeSpace(scene), motion, planner
        self._guards, self._operator, self._preflight = motion.guards, motion.operator, Preflight(motion)
        self._trail: list[np.ndarray] = []  # the poses that it was sent to since the last start; none after a stop
        self._paths: dict[tuple[bytes, bytes], np.ndarray] = {}
        self.home = self._measured = np.empty(0)

    def __call__(self, moves: Moves) -> MoveResults:
        """Make a move, or go to where a turn begins. Return when the measured joints are there, or at a contact."""
        [target], guards, geometry = moves.targets, self._guards, self._space.geometry
        if not len(moves.offsets) and not self._trail:
            raise Aborted(self._operator.cause or "no turn has begun")
        with self._guarded():
            if len(moves.offsets):
                self._begin(target)
                self._measured, guards.touched = guards.joints, None
            else:
                self._motion.go(target)
                self._trail.append(self._motion.pose)
        before, self._measured, contact = self._measured, guards.joints, CLEAR
        if guards.touched:
            contact, self._trail = geometry.pair_named(*guards.touched), []
        self._operator.show(IDLE)
        clearances = geometry.sweep(before[None], guards.joints[None]).clearances
        return MoveResults(guards.joints[None], np.array([contact]), clearances, guards.stamp)

    def idle(self) -> None:
        """Keep watch for a moment between moves."""
        if self._trail:
            with self._guarded():
                self._motion.watch_at_rest()
                self._operator.show(PAUSED if self._operator.paused else IDLE)
        else:
            self._motion.controller.spin()

    def halt(self, cause: str) -> None:
        """Stop for a reason that the guards cannot see."""
        with self._guarded():
            raise Aborted(cause)

    @contextlib.contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            in_control, self._trail = bool(self._trail), []
            if in_control:  # else someone may have moved it, and an old command would pull it back
                self._motion.hold()
            self._operator.note_stop(str(error) or type(error).__name__)
            self._motion.wait_for_rest()
            if isinstance(error, PlanningError):
                raise Aborted(str(error)) from None
            raise

    def _begin(self, start: np.ndarray) -> None:
        """Retrace the episode, then take a planned path if `start` is another one."""
        if self._trail and np.abs(start - self._trail[-1]).max() <= 2 * ARRIVED:
            return  # it is the hand-over, or the same start again
        if self._trail:
            self._travel(self._trail[::-1])
            path = self._path(self._trail[0], start)
        else:
            path = self._preflight(lambda pose: self._path(pose, start), f"to {start.round(2).tolist()}")
            self.home = self.home if len(self.home) else path[0]
        self._trail = [start]
        self._operator.show(MOVING)
        self._travel(list(path))

    def _travel(self, path: list[np.ndarray]) -> None:
        for pose in itertools.islice(path, 1, None):
            self._motion.go(pose)
            if touched := self._guards.touched:
                raise Aborted("the {} touched the {} on a path that the scene says is clear".format(*touched))

    def _path(self, start: np.ndarray, goal: np.ndarray) -> np.ndarray:
        if (key := (start.tobytes(), goal.tobytes())) not in self._paths:
            self._paths[key] = self._space.checked_path(self._planner, start, goal)
            self._paths[key[::-1]] = self._paths[key][::-1]
        return self._paths[key]
