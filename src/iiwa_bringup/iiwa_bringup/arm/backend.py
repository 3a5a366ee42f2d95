"""The back end for arms behind a trajectory controller, which cannot jump: rehearsals, and a real arm."""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from arl_common.errors import Aborted
from arl_common.liveness import IDLE
from iiwa_bringup.arm.motion import ARRIVED, DISPLACED, Motion
from iiwa_bringup.arm.operator import MOVING, PAUSED
from iiwa_bringup.arm.preflight import Preflight
from rade_sim.backends.base import Backend
from rade_sim.collision.geometry import CLEAR, CLEARANCE_ACCURACY
from rade_sim.planning.free_space import FreeSpace, Planner, PlanningError
from rade_sim.scene.schema import Scene
from rade_sim.task.margins import Margins
from rade_sim.task.messages import MoveResults
from rade_sim.task.state import WorldState

UNREACHABLE = "the start cannot be reached"  # begins the cause of a stop that the same travel would meet again
SETTLE_SECONDS = 0.2  # a driver filters the torque, so a contact at the end of a move is heard this much later


class Arm(Backend):
    """Carries out `Moves` in one world. A stop raises `Aborted`; then only a new turn, confirmed, moves it.

    Its planned paths keep `margins`. If it is `learning`, a move that the external torque has stopped has a result,
    a collision, so that the policy can learn from it.
    """

    def __init__(
        self,
        scene: Scene,
        motion: Motion,
        planner: Planner,
        margins: Margins,
        learning: bool = False,
        remarks: Sequence[str] = (),
        bias_file: Path | None = None,
    ) -> None:
        """Add `remarks` on further limits to the question. `bias_file` is the preflight's."""
        self._space, self._motion, self._planner = FreeSpace(scene), motion, planner
        self._margins, self._learning, self._remarks = margins, learning, remarks
        self._guards, self._operator = motion.guards, motion.operator
        self._preflight = Preflight(motion, bias_file)
        self._trail: list[np.ndarray] = []  # the poses that it was sent to since the last start; none after a stop
        self._retreat: list[np.ndarray] = []  # after a contact: where it rests, then the poses by which it came there
        self._paths: dict[tuple[bytes, bytes], np.ndarray] = {}
        self.home = self._measured = np.empty(0)

    def reset(self, worlds: np.ndarray, states: WorldState) -> MoveResults:
        """Travel to where a turn begins. Return when the measured joints are there."""
        if states.true_offset.any() or states.believed_offset.any() or states.grasp_offset.any():
            raise ValueError("an arm can be reset only to a state whose objects are where the scene has them")
        with self._guarded():
            way = self._begin(states.joints[0])
        self._guards.touched = None
        clearances = self._space.geometry.swept_check(way[:-1], way[1:], accuracy=CLEARANCE_ACCURACY).clearances
        return self._measure(CLEAR, clearances.min(keepdims=True))

    def move(self, worlds: np.ndarray, targets: np.ndarray, refused: np.ndarray) -> MoveResults:
        """Make a move, unless it is refused. Return when the measured joints are there, or at a contact."""
        contact = self._move(self._motion.pose if refused[0] else targets[0])
        swept = self._space.geometry.swept_check(self._measured[None], self._guards.joints[None])
        return self._measure(contact, swept.clearances)

    def _measure(self, contact: int, clearances: np.ndarray) -> MoveResults:
        guards = self._guards
        self._measured = guards.joints
        if not self._retreat:
            self._operator.show(IDLE)
        results = MoveResults(guards.joints[None], np.array([contact]), clearances, guards.stamp)
        if guards.profile.torque and guards.bias is not None:
            return results._replace(torques=(guards.torques - guards.bias)[None])
        return results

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
            at_contact = in_control and bool(self._retreat)
            if at_contact:
                self._retreat[0] = self._motion.pose
            self._operator.note_stop(str(error) or type(error).__name__)
            self._motion.wait_for_rest(SETTLE_SECONDS if at_contact else 0)
            if at_contact:
                self._guards.allow_present_torque(True)
            if isinstance(error, PlanningError):
                raise Aborted(f"{UNREACHABLE}: {error}") from None
            raise

    def _move(self, target: np.ndarray) -> int:
        """Make an agent's move. Return the pair of bodies that touched, or CLEAR."""
        guards, geometry = self._guards, self._space.geometry
        if not self._trail:
            raise Aborted(self._operator.cause or "no turn has begun")
        try:
            with self._guarded():
                self._go(target, came_by=self._trail, settle=SETTLE_SECONDS if self._learning else 0)
        except Aborted:
            if not (self._learning and self._retreat) or guards.ending():
                raise
            return int(geometry.nearest(guards.joints[None]).pairs[0])  # a torque does not tell; this is the likeliest
        self._trail.append(self._motion.pose)
        if not guards.touched:
            return CLEAR
        self._trail = []
        return geometry.pair_named(*guards.touched)

    def _go(self, target: np.ndarray, came_by: list[np.ndarray], settle: float = 0) -> None:
        """Follow one line from the last of the poses `came_by`, then rest for `settle` seconds.

        If the torque stops the moving arm, those poses are the way back. A torque on a paused arm has another cause.
        """
        guards = self._guards
        guards.felt_contact = False
        try:
            self._motion.go(target)
            settled = guards.stamp + settle
            while guards.stamp < settled and not guards.touched:
                self._motion.watch_at_rest()
        except Aborted:
            if guards.felt_contact and self._operator.state == MOVING:
                self._retreat = [self._motion.pose, *reversed(came_by)]
            raise

    def _begin(self, start: np.ndarray) -> np.ndarray:
        """Retrace the episode, then take a planned path if `start` is another one. Return the whole way (n, 7)."""
        if self._trail and np.abs(start - self._trail[-1]).max() <= 2 * ARRIVED:
            return np.array([start, start])  # it is the hand-over, or the same start again
        if self._trail:
            back = np.array(self._trail[::-1])
            self._travel(back)
            path = self._path(back[-1], start)
        else:
            path = self._confirmed_path(start)
            self.home = self.home if len(self.home) else path[0]
            retreat = len(self._retreat) if self._at_contact() else 1
            back, path = path[:retreat], path[retreat - 1 :]
            self._trail, self._retreat = [back[-1]], []
            self._operator.show(MOVING)
            self._travel(back)
            self._guards.allow_present_torque(False)
        self._trail = [path[-1]]
        self._operator.show(MOVING)
        try:
            self._travel(path)
        except Aborted as cause:
            if self._retreat:
                raise Aborted(f"{UNREACHABLE}: {cause}") from None
            raise
        return np.vstack([back, path])

    def _confirmed_path(self, start: np.ndarray) -> np.ndarray:
        """Run the preflight. An arm that still rests at a contact first backs away from it by the way that it came."""

        def plan(pose: np.ndarray) -> tuple[np.ndarray, str]:
            goal = f"to {start.round(2).tolist()}"
            if self._at_contact():
                path = np.vstack([pose, *self._retreat[1:], self._path(self._retreat[-1], start)[1:]])
                return path, f"back from the contact as it came, and then {goal}"
            return self._path(pose, start), goal

        limits = (
            f"at {self._motion.speed * 100:g}% speed, with a margin of {self._margins.nominal * 1000:g} mm"
            f" and a pose error of {self._margins.pose_error:g} mm allowed for"
        )
        return self._preflight(plan, ", ".join([limits, *self._remarks]), self._at_contact)

    def _at_contact(self) -> bool:
        return bool(self._retreat) and np.abs(self._guards.joints - self._retreat[0]).max() <= DISPLACED

    def _travel(self, path: np.ndarray) -> None:
        for before, pose in itertools.pairwise(path):
            self._go(pose, came_by=[before])
            if touched := self._guards.touched:
                raise Aborted("the {} touched the {} on a path that the scene says is clear".format(*touched))

    def _path(self, start: np.ndarray, goal: np.ndarray) -> np.ndarray:
        if (key := (start.tobytes(), goal.tobytes())) not in self._paths:
            path = self._paths[key] = self._space.travel_path(self._planner, start, goal, self._margins)
            if len(self._space.back_off(start, self._margins)) == 1:  # an arm is not sent back to where it is too near
                self._paths[path[-1].tobytes(), start.tobytes()] = path[::-1]
        return self._paths[key]
