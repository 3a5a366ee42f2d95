"""The back end for arms behind a trajectory controller, which cannot teleport: rehearsals, and a real arm.

Joints are (7,) arrays in radians. A path is (n, 7): waypoints that are joined by straight lines in joint space.
"""

import contextlib
import itertools
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from arl_common.errors import Aborted
from arl_common.liveness import IDLE
from iiwa_bringup.arm.motion import ARRIVED, Interrupted, Motion
from iiwa_bringup.arm.operator import MOVING, NOT_READY, PAUSED, READY
from iiwa_bringup.arm.preflight import Preflight
from rade_sim.backends.base import Backend
from rade_sim.collision.geometry import CLEAR, CLEARANCE_ACCURACY
from rade_sim.planning.free_space import FreeSpace, Planner, PlanningError
from rade_sim.scene.schema import Scene
from rade_sim.task.margins import Margins
from rade_sim.task.messages import MoveResults
from rade_sim.task.pose_error import error_between
from rade_sim.task.state import WorldState
from rade_sim.task.threading_in import UNREACHABLE

SETTLE_SECONDS = 0.2  # a driver filters the torque, so a contact at the end of a move shows this much later
NEARBY = 0.05  # metres from the arm, within which a fixed object that moves calls for a new confirmation


class Arm(Backend):
    """Carries out `Moves` in one world. A stop raises `Aborted`; then only a reset, confirmed, moves it.

    Its planned paths keep `margins`. If it is `learning`, a move that the external torque has stopped has a result,
    a collision, so that the policy can learn from it. Each reset tells it where the fixed object is believed to be, and
    all its plans, checks and clearances then follow that.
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
        """Add `remarks` on further limits to the operator's question. `bias_file` keeps the torques' bias."""
        self._space = FreeSpace(scene)
        self._motion = motion
        self._guards = motion.guards
        self._operator = motion.operator
        self._planner = planner
        self._margins = margins
        self._learning = learning
        self._remarks = remarks
        self._preflight = Preflight(motion, bias_file)
        # The waypoints that it was sent to since the last start. Empty until a confirmation, and after a stop.
        self._trail: list[np.ndarray] = []
        # After the torque has stopped it: where it rests, then the waypoints by which it came there, last first.
        self._retreat: list[np.ndarray] = []
        self._paths: dict[tuple[bytes, bytes], np.ndarray] = {}  # planned ones, by their start and goal
        self._measured = np.empty(0)  # the joints in the last result
        self.home = np.empty(0)  # the joints at the first confirmation
        self._true_offset = np.zeros(6)  # of the fixed object, in the last reset
        self._simulated_offset = np.zeros(6)  # at which a rehearsal's simulator has it

    def reset(self, worlds: np.ndarray, states: WorldState) -> MoveResults:
        """Travel to where a turn begins. Return when the measured joints are there."""
        if states.grasp_offset.any():
            raise ValueError("an arm can be reset only to a state whose grasp is as the scene has it")
        self._true_offset = states.true_offset[0]
        self._believe(states.believed_offset[0])
        with self._guarded():
            path = self._travel_to_start(states.joints[0])
        self._guards.touched = None
        believed = self._motion.believed_pose
        swept = self._space.geometry.swept_check(path[:-1], path[1:], believed, accuracy=CLEARANCE_ACCURACY)
        return self._measure(CLEAR, swept.clearances.min(keepdims=True))

    def _believe(self, offset: np.ndarray) -> None:
        """Take the fixed object to be at `offset` (6,), and forget the paths that were for another place."""
        before = self._margins.believed[0]
        if (offset == before).all():
            return
        gap_before = self._fixed_gap() if self._in_control else np.inf
        self._margins = self._margins.at(offset)
        self._motion.believed_pose = self._margins.believed_pose(self._space.geometry.fixed_centre)
        self._paths.clear()
        if not self._in_control:
            return
        has_moved = (np.abs(error_between(before[None], offset[None])) > self._margins.error_bounds).any()
        if has_moved or (len(self._trail) > 1 and self._space.violation(np.array(self._trail), self._margins)):
            self._trail = self._trail[-1:]
        if has_moved and min(gap_before, self._fixed_gap()) < NEARBY:
            self._object_moved_nearby()

    def _object_moved_nearby(self) -> None:
        """Ask for a new confirmation: the object may have been knocked loose, or be in someone's hand."""
        self._stop("the fixed object has moved while the arm was near it")

    def _fixed_gap(self) -> float:
        """Return the gap (m) between the arm, as last measured, and the fixed object as it is believed to be."""
        return float(self._space.geometry.fixed_gaps(self._guards.joints[None], self._motion.believed_pose)[0])

    def _place_object(self, offset: np.ndarray) -> None:
        """Have a rehearsal's fixed object be at `offset` (6,)."""
        if (offset != self._simulated_offset).any():
            self._motion.controller.place_object(offset)
            self._simulated_offset = offset

    def move(self, worlds: np.ndarray, targets: np.ndarray, refused: np.ndarray) -> MoveResults:
        """Make a move, unless it is refused. Return when the measured joints are there, or at a contact."""
        target = self._motion.commanded if refused[0] else targets[0]
        contact = self._agent_move(target)
        believed = self._motion.believed_pose
        swept = self._space.geometry.swept_check(self._measured[None], self._guards.joints[None], believed)
        return self._measure(contact, swept.clearances)

    def _measure(self, contact: int, clearances: np.ndarray) -> MoveResults:
        """Return the result of a reset or a move, given its pair of bodies that touched and its clearance (1,) in m."""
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
        if not self._in_control:
            self._motion.controller.spin()
            return
        with self._guarded():
            self._motion.watch_at_rest()
            self._operator.show(PAUSED if self._operator.paused else IDLE)

    def halt(self, cause: str) -> None:
        """Stop for a reason that the guards cannot see, and raise `Aborted`."""
        with self._guarded():
            raise Aborted(cause)

    @property
    def _in_control(self) -> bool:
        """Whether the operator has confirmed, and no stop or contact has come since."""
        return bool(self._trail)

    @contextlib.contextmanager
    def _guarded(self) -> Iterator[None]:
        """Bring the arm to rest if anything at all is raised, and then raise it on."""
        try:
            yield
        except Interrupted as cause:
            if self._in_control:
                self._trail = [self._motion.commanded]
                self._operator.show(IDLE)
            elif self._operator.state != READY:
                self._operator.show(NOT_READY, str(cause))
            raise
        except BaseException as error:
            self._stop(str(error) or type(error).__name__)
            if isinstance(error, PlanningError):
                raise Aborted(f"{UNREACHABLE}: {error}") from None
            raise

    def _stop(self, cause: str) -> None:
        """Brake, give up control until the next confirmation, and wait until the arm rests."""
        was_in_control = self._in_control
        self._trail = []
        if was_in_control:  # otherwise someone may have moved it, and an old command would pull it back
            self._motion.hold()
        stopped_by_contact = was_in_control and bool(self._retreat)
        if stopped_by_contact:
            self._retreat[0] = self._motion.commanded  # the hold has changed where it will rest
        self._operator.note_stop(cause)
        if stopped_by_contact:
            self._motion.wait_for_rest(SETTLE_SECONDS)
            self._guards.begin_contact_allowance()
        else:
            self._motion.wait_for_rest()

    def _give_up_control(self) -> None:
        """Move no more until the next confirmation, after a simulator's contact."""
        self._trail = []

    def _agent_move(self, target: np.ndarray) -> int:
        """Make an agent's move. Return the index of the pair of bodies that touched, or CLEAR."""
        guards, geometry = self._guards, self._space.geometry
        if not self._in_control:
            raise Aborted(self._operator.cause or "no turn has begun")
        try:
            with self._guarded():
                self._follow_line(target, came_by=self._trail, settle=SETTLE_SECONDS if self._learning else 0)
        except Aborted:
            if self._learning and self._retreat and not guards.ending():
                # A torque does not tell what touched. The nearest pair is the likeliest.
                return int(geometry.nearest(guards.joints[None], self._motion.believed_pose).pairs[0])
            raise
        if guards.touched:
            self._give_up_control()
            return geometry.pair_named(*guards.touched)
        self._trail.append(self._motion.commanded)
        return CLEAR

    def _follow_line(self, target: np.ndarray, came_by: list[np.ndarray], settle: float = 0) -> None:
        """Follow one line from the last of the waypoints `came_by`, then rest for `settle` seconds.

        If the torque stops the moving arm, those are the way back. A torque on a paused arm has another cause.
        """
        guards = self._guards
        guards.felt_contact = False
        try:
            self._motion.move_to(target)
            settled = guards.stamp + settle
            while guards.stamp < settled and not guards.touched:
                self._motion.watch_at_rest()
        except Aborted:
            if guards.felt_contact and self._operator.state == MOVING:
                self._retreat = [self._motion.commanded, *reversed(came_by)]
            raise

    def _follow_path(self, path: np.ndarray) -> None:
        """Follow a path that should be clear, so that a contact on it raises `Aborted`."""
        for previous, waypoint in itertools.pairwise(path):
            self._follow_line(waypoint, came_by=[previous])
            if self._guards.touched:
                first, second = self._guards.touched
                raise Aborted(f"the {first} touched the {second} on a path that the scene says is clear")

    def _travel_to_start(self, start: np.ndarray) -> np.ndarray:
        """Go back along the episode or away from a contact, then along a planned path. Return both as one path."""
        if not self._in_control:
            way_back, onward = self._take_control(start)
        else:
            self._place_object(self._true_offset)
            if np.abs(start - self._trail[-1]).max() <= 2 * ARRIVED:
                return np.array([start, start])  # it is the hand-over, or the same start again
            way_back = np.array(self._trail[::-1])
            self._follow_path(way_back)
            onward = self._planned_path(way_back[-1], start)
        self._trail = [onward[-1]]
        self._operator.show(MOVING)
        try:
            self._follow_path(onward)
        except Aborted as cause:
            if self._retreat:
                raise Aborted(f"{UNREACHABLE}: {cause}") from None
            raise
        return np.vstack([way_back, onward])

    def _take_control(self, start: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Have a path to `start` confirmed, and follow as much of it as backs away from a contact.

        Return that part, which is a single waypoint if there is no contact, and the part that is left.
        """
        path = self._confirmed_path(start)
        self._place_object(self._true_offset)
        if len(self.home) == 0:
            self.home = path[0]
        retreat_end = len(self._retreat) - 1 if self._at_contact() else 0
        way_back, onward = path[: retreat_end + 1], path[retreat_end:]
        self._trail = [way_back[-1]]
        self._retreat = []
        self._operator.show(MOVING)
        self._follow_path(way_back)
        self._guards.end_contact_allowance()
        return way_back, onward

    def _confirmed_path(self, start: np.ndarray) -> np.ndarray:
        """Run the preflight. The path of an arm that still rests at a contact begins with its retreat."""

        def plan(joints: np.ndarray) -> tuple[np.ndarray, str]:
            destination = f"to {start.round(2).tolist()}"
            if self._at_contact():
                onward = self._planned_path(self._retreat[-1], start)
                path = np.vstack([joints, *self._retreat[1:], onward[1:]])
                destination = f"back from the contact as it came, and then {destination}"
            else:
                path = self._planned_path(joints, start)
            rotation = np.abs(np.diff(path, axis=0)).max(axis=1).sum()
            way = f"along {len(path) - 1} swept lines ({rotation:.2f} rad)"
            return path, f"move {destination}, {way}, and go on, {self._limits}"

        return self._preflight.run(plan, self._at_contact)

    @property
    def _limits(self) -> str:
        """The limits of its moves, as the operator's question states them."""
        limits = (
            f"at {self._motion.speed * 100:g}% speed, with a margin of {self._margins.nominal * 1000:g} mm"
            f" and a pose error of {self._margins.pose_error:g} mm allowed for"
        )
        return ", ".join([limits, *self._remarks])

    def _at_contact(self) -> bool:
        """Tell whether the arm still rests where the torque stopped it, and presses there.

        One that has only grazed something, and come to rest beyond it, would touch it again on the way back.
        """
        if not (self._retreat and self._guards.is_pressing):
            return False
        return self._motion.rests_where_sent()

    def _planned_path(self, start: np.ndarray, goal: np.ndarray) -> np.ndarray:
        """Return a path that keeps the margins. It is planned once, and serves for the way back too."""
        key = (start.tobytes(), goal.tobytes())
        if key not in self._paths:
            path = self._space.travel_path(self._planner, start, goal, self._margins)
            self._paths[key] = path
            start_keeps_margins = len(self._space.back_off(start, self._margins)) == 1
            if start_keeps_margins:  # an arm is not sent back to where it is too near
                self._paths[path[-1].tobytes(), start.tobytes()] = path[::-1]
        return self._paths[key]
