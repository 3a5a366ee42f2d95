"""Moving an arm along one line in joint space, and bringing it to rest on that line whatever happens.

The line has passed the swept check, so the arm is safe wherever it stops on it. Joints are (7,) arrays in radians, and
times are seconds on the controller's clock.
"""

import collections
from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from arl_common.errors import Aborted
from iiwa_bringup.arm.guards import FROZEN, FROZEN_SECONDS, Guards, worst_joint
from iiwa_bringup.arm.operator import MOVING, PAUSED, Operator
from rade_sim.collision.geometry import CLEAR, NOMINAL, Geometry
from rade_sim.robot.trajectory import Trajectory, nearest_on_line
from rade_sim.scene.parts import FIXED_OBJECT, HELD_OBJECT
from rade_sim.scene.schema import Scene

# Seconds.
LATENCY = 0.05  # allowed for a message to reach the controller
HORIZON = 0.2  # how much of the move a piece holds before its braking tail
BRAKING = 0.28  # the longest tail; with HORIZON, an arm that gets no more pieces rests within half a second
POINT_SPACING = 0.02  # between a piece's points

# Radians, on any one joint.
ARRIVED = 0.0005  # an arm that is this near to its target has arrived
DISPLACED = 0.002  # an arm that is further than this from where it should rest has been moved
NEGLIGIBLE = 1e-9  # a move shorter than this is not sent

LEFT_CONTACT = 0.005  # metres; at this believed gap, objects that began in light contact have parted


class Interrupted(Aborted):
    """A request has been given up. The arm rests where it was sent, and the operator's confirmation stands."""


class Piece(NamedTuple):
    """A trajectory that replaces the one before and ends at rest."""

    begin: float
    times: np.ndarray  # (n,), counted from `begin`
    positions: np.ndarray  # (n, 7), rad
    velocities: np.ndarray  # (n, 7), rad/s


class Controller(Protocol):
    """A joint trajectory controller, and the gripper beside it."""

    def spin(self) -> None:
        """Wait for messages, and pass them to the guards and the operator.

        The wait is up to 10 ms, or longer for a simulated arm at its idle rate.
        """

    def send(self, piece: Piece) -> None:
        """Have the arm follow `piece`."""

    def wake(self) -> None:
        """Have a simulated arm leave its idle rate, as a move is about to come."""

    def place_object(self, offset: np.ndarray) -> None:
        """Put a simulated fixed object at `offset` (6,) from where the scene has it. The arm is at rest."""

    def work_gripper(self, command: str, idle: Callable[[], None]) -> str | None:
        """Have the gripper calibrate, grip or release. Call `idle` meanwhile, and return what went wrong.

        If `idle` raises, the gripper is stopped.
        """


class _Milestone(NamedTuple):
    """The end of a piece: joints that the arm must reach or pass, and when they are due."""

    time: float
    joints: np.ndarray


class Line:
    """A move, and what the measured joints must do on it."""

    def __init__(self, start: np.ndarray, end: np.ndarray) -> None:
        self.start, self.end = start, end
        self.rest_points = [start]  # where on the line the arm may stand still
        self.milestones: collections.deque[_Milestone] = collections.deque()

    def violation(self, guards: Guards, aside: float, short: float) -> str | None:
        """Return how the arm fails to follow, if it does. It may be late, as long as it stays on the line.

        A joint may be `aside` radians off the line, and `short` of where it has long been due.
        """
        joints, limits = guards.joints, guards.profile.limits
        on_line = nearest_on_line(joints, self.start, self.end)
        error = np.abs(joints - on_line)
        if error.max() > aside:
            return f"tracking error: {worst_joint(error)} strayed {error.max():.4f} rad from the swept line"

        if guards.unchanged_seconds >= FROZEN_SECONDS and not self._at_rest_point(joints):
            guards.suspect_frozen = True
            return FROZEN

        max_delay = limits.lag
        while self.milestones and self.milestones[0].time + max_delay < guards.stamp:
            remaining = self.milestones.popleft().joints - on_line
            still_ahead = remaining @ (self.end - self.start) > 0
            if still_ahead and np.abs(remaining).max() > short:
                guards.suspect_frozen = True
                return f"tracking error: the arm is more than {max_delay:g} s behind its trajectory"
        return None

    def _at_rest_point(self, joints: np.ndarray) -> bool:
        return bool(np.abs(joints - self.rest_points).max(axis=1).min() <= ARRIVED)


class Motion:
    """Streams moves in pieces, each with a braking tail, so that the arm stops by itself if no more come.

    `speed` is a share of the joints' speed limits.
    """

    def __init__(self, scene: Scene, controller: Controller, guards: Guards, operator: Operator, speed: float) -> None:
        self.controller = controller
        self.guards = guards
        self.operator = operator
        self.speed = speed
        self._arm = scene.robot.arm
        self._geometry = Geometry(scene)
        self.commanded = np.full(7, np.nan)  # the joints at which what has been sent leaves the arm
        self._rest_time = -np.inf  # when it comes to rest there
        self.believed_pose = NOMINAL  # the fixed object's displacement (1, 3, 4), against which lines are checked
        self.interruption: str | None = None  # set it, and the arm brakes on its line and raises `Interrupted`
        self.leaving_contact = False  # whether the objects may touch, as they have not parted since the start

    @property
    def rest_tolerance(self) -> float:
        """How far (rad) a joint may rest from its command."""
        return DISPLACED

    def rests_where_sent(self) -> bool:
        """Tell whether nothing has moved the arm since it came to rest."""
        return bool(self._error().max() <= self.rest_tolerance)

    def set_out_from(self, joints: np.ndarray) -> None:
        """Begin at measured joints. An arm that is where it was sent goes on from that command, so that none jumps."""
        is_where_sent = np.abs(joints - self.commanded).max() <= ARRIVED
        if not is_where_sent:
            self.commanded = joints

    def watch(self) -> None:
        """Wait for messages, and raise `Aborted` if the guards or the operator call for a stop."""
        self.controller.spin()
        if cause := self.guards.stop_cause() or self.operator.take_stop():
            raise Aborted(cause)
        if self.leaving_contact:
            self._excuse_contact()

    def _excuse_contact(self) -> None:
        """Drop a contact sensor's report of the objects' first contact, until they have parted."""
        guards = self.guards
        if self._geometry.fixed_gaps(guards.joints[None], self.believed_pose)[0] > LEFT_CONTACT:
            self.leaving_contact = False
        if guards.touched and {*guards.touched} == {HELD_OBJECT, FIXED_OBJECT}:
            guards.touched = None

    def heed_interruption(self) -> None:
        """Raise `Interrupted` if that has been asked for. The arm must be at rest."""
        if cause := self.interruption:
            self.interruption = None
            raise Interrupted(cause)

    def watch_at_rest(self) -> None:
        """Do as `watch`, and also raise `Aborted` if the arm is not at the commanded joints, or is interrupted."""
        self.watch()
        error = self._error()
        if error.max() > self.rest_tolerance:
            raise Aborted(f"tracking error: {worst_joint(error)} is {error.max():.4f} rad from where it should rest")
        self.heed_interruption()

    def move_to(self, target: np.ndarray) -> None:
        """Check the line to `target` and follow it. Return when the measured joints arrive, or after a contact."""
        guards = self.guards
        self._check_line(target)
        guards.touched = None
        old_stamp = guards.stamp
        while guards.stamp == old_stamp:  # a fresh joint state must show the arm at the line's start
            self.watch_at_rest()
        if np.abs(target - self.commanded).max() < NEGLIGIBLE:
            return

        line = Line(self.commanded, target)
        # A pause or a late piece leaves the arm at rest on the line. The next pass sets out from there.
        while (self.commanded != target).any() and not guards.touched:
            self.heed_interruption()
            while self.operator.paused:
                self.operator.show(PAUSED)
                self.watch_at_rest()
            self.operator.show(MOVING)
            self._stream(self._trajectory_along(line), line)
            self._await_arrival(line)

    def hold(self) -> None:
        """Send the earliest stop that can still arrive in time. The topic cannot cancel, so this is one more piece."""
        now = self.guards.now
        if self.guards.stamp >= self._rest_time:
            if self._error().max() > self.rest_tolerance:
                return  # nothing of ours moves it, and if something else has, an old command would pull it back
            self._begin_trajectory(Trajectory(self._arm, self.commanded, self.commanded, self.speed), now)
        earliest = max(0.0, now + LATENCY - self._begin)
        # The controller drops a trajectory that ends in the past, so this one rests on for a while.
        self._send(brake_at=min(self._brake_at, earliest), rest_until=now + HORIZON - self._begin)

    def wait_for_rest(self, extra_seconds: float = 0) -> None:
        """Take messages, without acting on faults, until `extra_seconds` after the end of what has been sent."""
        while self.guards.now < self._rest_time + extra_seconds:
            self.controller.spin()

    def _error(self) -> np.ndarray:
        """Return how far each measured joint is from the commanded one."""
        return np.abs(self.guards.joints - self.commanded)

    def _check_line(self, target: np.ndarray) -> None:
        """Raise `Aborted` unless `target` is within the joint limits and the line to it passes the swept check."""
        if not (np.abs(target) <= self._arm.path_limits).all():  # written so that NaN is refused too
            angles = target.round(3).tolist()
            raise Aborted(f"refused a move to {angles}, which is too near the joint limits, or beyond")
        contact = self._contact_on(target)
        if contact != CLEAR:
            first, second = self._geometry.pair_names(contact)
            raise Aborted(f"refused a move in which the {first} would touch the {second}")

    def _contact_on(self, target: np.ndarray) -> int:
        """Return a pair that must not touch, but would on the line to `target`; or CLEAR."""
        return int(self._geometry.swept_check(self.commanded[None], target[None], self.believed_pose).contacts[0])

    def _trajectory_along(self, line: Line) -> Trajectory:
        """Return the motion over what is left of a line."""
        return Trajectory(self._arm, self.commanded, line.end, self.speed, BRAKING)

    def _line_tolerance(self) -> float:
        """Return how far (rad) a joint may stray from the line."""
        return self.guards.profile.limits.tracking

    def _begin_trajectory(self, trajectory: Trajectory, begin: float) -> None:
        self._trajectory = trajectory
        self._begin = begin
        self._brake_at = 0.0  # seconds into the trajectory at which the last piece begins to brake; 0 before the first

    def _stream(self, trajectory: Trajectory, line: Line) -> None:
        """Return when the arm should rest: at the end, or on the way after a pause, a contact or a late piece."""
        guards = self.guards
        self._begin_trajectory(trajectory, guards.now + LATENCY)
        self._rest_time = self._begin
        line.rest_points.append(self.commanded)
        braking = False
        while guards.stamp < self._rest_time:
            elapsed = guards.now - self._begin
            if not braking and (self.operator.paused or self.interruption or guards.touched):
                braking = True
                self.hold()
            if braking:
                line.milestones.clear()  # the stop replaces the pieces that set them
            elif self._can_extend(elapsed) and self._needs_extending(elapsed):
                self._send(brake_at=min(trajectory.duration, elapsed + HORIZON))
                line.milestones.append(_Milestone(self._rest_time, self.commanded))
            line.rest_points[-1] = self.commanded
            self._watch_on_line(line)

    def _can_extend(self, elapsed: float) -> bool:
        """Tell whether a piece sent now arrives before the last one brakes. A later one would make the arm jump."""
        if self._brake_at == 0:  # the first piece, which has to arrive before the trajectory begins
            return elapsed < -LATENCY / 2
        return elapsed + LATENCY <= self._brake_at

    def _needs_extending(self, elapsed: float) -> bool:
        """Tell whether some of the trajectory is unsent, and what has been sent is running short."""
        return self._brake_at < min(self._trajectory.duration, elapsed + HORIZON - LATENCY)

    def _await_arrival(self, line: Line) -> None:
        """Wait until the measured joints are at the commanded ones, or something has touched."""
        while self._error().max() > ARRIVED and not self.guards.touched:
            self._check_not_late()
            self._watch_on_line(line)

    def _check_not_late(self) -> None:
        """Raise `Aborted` if an arm that has yet to arrive is overdue."""
        guards = self.guards
        max_delay = guards.profile.limits.lag
        if guards.stamp > self._rest_time + max_delay:
            guards.suspect_frozen = True
            error = self._error()
            raise Aborted(
                f"tracking error: {worst_joint(error)} is still {error.max():.4f} rad from its target"
                f" after {max_delay:g} s"
            )

    def _watch_on_line(self, line: Line) -> None:
        """Do as `watch`, and also raise `Aborted` if the arm fails to follow the line."""
        self.watch()
        if self.guards.touched:
            return  # a contact may push it off the line, and is reported as a contact
        if violation := line.violation(self.guards, self._line_tolerance(), self.rest_tolerance):
            raise Aborted(violation)

    def _send(self, brake_at: float, rest_until: float = -np.inf) -> None:
        """Send the trajectory up to `brake_at`, then its braking tail, then rest up to `rest_until`.

        Both times count from the trajectory's beginning. A piece's first point is in the past. Otherwise the controller
        would set out from the measured joints, with a jump.
        """
        measured_at = self.guards.stamp - self._begin
        first_time = np.floor(min(measured_at, brake_at) / POINT_SPACING - 1) * POINT_SPACING
        times = np.append(np.arange(first_time, brake_at - POINT_SPACING / 4, POINT_SPACING), brake_at)
        positions, velocities = self._trajectory.sample(times)
        rest_time, self.commanded = self._trajectory.brake(brake_at)
        for time in (rest_time, rest_until):
            if time > times[-1] + 1e-6:  # the controller wants times that increase
                times = np.append(times, time)
                positions = np.vstack([positions, self.commanded])
                velocities = np.vstack([velocities, np.zeros(7)])
        velocities[-1] = 0
        self._brake_at = brake_at
        self._rest_time = self._begin + rest_time
        self._deliver(Piece(self._begin + first_time, times - first_time, positions, velocities))

    def _deliver(self, piece: Piece) -> None:
        self.controller.send(piece)
