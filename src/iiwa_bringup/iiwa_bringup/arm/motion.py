"""Moving an arm along one swept line, and bringing it to rest on that line whatever happens."""

import collections
from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from arl_common.errors import Aborted
from iiwa_bringup.arm.guards import FROZEN, FROZEN_SECONDS, Guards
from iiwa_bringup.arm.operator import MOVING, PAUSED, Operator
from rade_sim.collision.geometry import CLEAR, Geometry
from rade_sim.robot.trajectory import Trajectory, nearest_on_line
from rade_sim.scene.schema import Scene

# Seconds on the controller's clock.
LEAD = 0.05  # allowed for a message to reach the controller
AHEAD = 0.2  # how much of the move a piece holds before its braking tail
BRAKING = 0.28  # the longest tail; with AHEAD, an arm that gets no more pieces rests within half a second
KNOT = 0.02  # between a piece's points

# Radians.
ARRIVED = 0.0005
DISPLACED = 0.002  # from where the arm should be at rest


class Piece(NamedTuple):
    """A trajectory that replaces the one before and ends at rest. Its `times` count from `begin`."""

    begin: float
    times: np.ndarray
    positions: np.ndarray
    velocities: np.ndarray


class Controller(Protocol):
    """A joint trajectory controller, and the gripper beside it."""

    def spin(self) -> None:
        """Wait for news, up to 10 ms unless a simulated arm dozes, and pass it to the guards and the operator."""

    def send(self, piece: Piece) -> None:
        """Have the arm follow `piece`."""

    def work_gripper(self, command: str, idle: Callable[[], None]) -> str | None:
        """Have the gripper calibrate, grip or release. Call `idle` meanwhile, and return what went wrong.

        If `idle` raises, the gripper is stopped.
        """


class _Line:
    """A move, and what the measured joints must do on it."""

    def __init__(self, start: np.ndarray, end: np.ndarray) -> None:
        self.start, self.end = start, end
        self.rests = [start]
        self.milestones: collections.deque[tuple[float, np.ndarray]] = collections.deque()  # poses, and when sent for

    def objection(self, guards: Guards) -> str | None:
        """Say how the arm fails to follow, if it does. It may lag, as long as it stays on the line."""
        joints, limits = guards.joints, guards.profile.limits
        foot = nearest_on_line(joints, self.start, self.end)
        if (error := np.abs(joints - foot)).max() > limits.tracking:
            return f"tracking error: A{error.argmax() + 1} strayed {error.max():.4f} rad from the swept line"
        if guards.unchanged >= FROZEN_SECONDS and np.abs(joints - self.rests).max(1).min() > ARRIVED:
            guards.doubted = True
            return FROZEN
        while self.milestones and self.milestones[0][0] + limits.lag < guards.stamp:
            short = self.milestones.popleft()[1] - foot
            if short @ (self.end - self.start) > 0 and np.abs(short).max() > DISPLACED:
                guards.doubted = True
                return f"tracking error: the arm is more than {limits.lag:g} s behind its trajectory"
        return None


class Motion:
    """Streams moves in pieces, each with a braking tail, so that the arm stops by itself if no more come."""

    def __init__(self, scene: Scene, controller: Controller, guards: Guards, operator: Operator, speed: float) -> None:
        self.controller, self.guards, self.operator = controller, guards, operator
        self._arm, self._geometry, self.speed = scene.robot.arm, Geometry(scene), speed
        self.pose = np.full(7, np.nan)  # where what has been sent leaves the arm
        self._rest_time = -np.inf

    def watch(self) -> None:
        """Wait for news, and raise `Aborted` if it is bad."""
        self.controller.spin()
        if cause := self.guards.trouble() or self.operator.take_stop():
            raise Aborted(cause)

    def watch_at_rest(self) -> None:
        """Watch an arm that should be at `pose`."""
        self.watch()
        if (error := np.abs(self.guards.joints - self.pose)).max() > DISPLACED:
            raise Aborted(f"tracking error: A{error.argmax() + 1} is {error.max():.4f} rad from where it should rest")

    def go(self, there: np.ndarray) -> None:
        """Sweep the line to `there` and follow it. Return when the measured joints have arrived, or after a contact."""
        guards = self.guards
        if not (np.abs(there) <= self._arm.path_limits).all():
            raise Aborted(f"refused a move to {there.round(3).tolist()}, which is too near the joint limits, or beyond")
        if (contact := self._geometry.swept_check(self.pose[None], there[None]).contacts[0]) != CLEAR:
            raise Aborted(
                "refused a move in which the {} would touch the {}".format(*self._geometry.pair_names(contact))
            )
        stale, guards.touched = guards.stamp, None
        while guards.stamp == stale:
            self.watch_at_rest()
        if np.abs(there - self.pose).max() < 1e-9:
            return
        line = _Line(self.pose, there)
        while (self.pose != there).any() and not guards.touched:
            while self.operator.paused:
                self.operator.show(PAUSED)
                self.watch_at_rest()
            self.operator.show(MOVING)
            self._stream(Trajectory(self._arm, self.pose, there, self.speed, BRAKING), line)
            self._arrive(line)

    def _arrive(self, line: _Line) -> None:
        guards = self.guards
        while (error := np.abs(guards.joints - self.pose)).max() > ARRIVED and not guards.touched:
            if guards.stamp > self._rest_time + (lag := guards.profile.limits.lag):
                name, guards.doubted = f"A{error.argmax() + 1}", True
                raise Aborted(f"tracking error: {name} is still {error.max():.4f} rad from its target after {lag:g} s")
            self._follow(line)

    def _follow(self, line: _Line) -> None:
        self.watch()
        if not self.guards.touched and (objection := line.objection(self.guards)):
            raise Aborted(objection)

    def _stream(self, trajectory: Trajectory, line: _Line) -> None:
        """Return when the arm should rest: at the end, or on the way after a pause, a contact or a late piece."""
        guards, braking = self.guards, False
        self._trajectory, self._begin, self._reach = trajectory, guards.now + LEAD, 0.0
        self._rest_time = self._begin
        line.rests.append(self.pose)
        while guards.stamp < self._rest_time:
            now = guards.now - self._begin
            if not braking and (self.operator.paused or guards.touched):
                braking = True
                self.hold()
            in_time = now + LEAD <= self._reach or (not self._reach and now < -LEAD / 2)
            if in_time and not braking and self._reach < min(trajectory.duration, now + AHEAD - LEAD):
                self._send(min(trajectory.duration, now + AHEAD))
                line.milestones.append((self._rest_time, self.pose))
            if braking:
                line.milestones.clear()
            line.rests[-1] = self.pose
            self._follow(line)

    def hold(self) -> None:
        """Send the earliest stop that can still arrive in time. The topic cannot cancel, so this is one more piece."""
        now = self.guards.now
        if self.guards.stamp >= self._rest_time:
            if np.abs(self.guards.joints - self.pose).max() > DISPLACED:
                return  # nothing of ours moves it, and if something else has, an old command would pull it back
            self._trajectory = Trajectory(self._arm, self.pose, self.pose, self.speed)
            self._begin, self._reach = now, 0.0
        # The controller drops a trajectory that ends in the past, so this one rests on for a while.
        self._send(min(self._reach, max(0.0, now + LEAD - self._begin)), until=now + AHEAD - self._begin)

    def _send(self, reach: float, until: float = -np.inf) -> None:
        """Send the trajectory up to the time `reach`, then its braking tail, then rest up to the time `until`.

        A piece's first point is in the past. Else the controller would set out from the measured pose, with a jump.
        """
        first = np.floor(min(self.guards.stamp - self._begin, reach) / KNOT - 1) * KNOT
        times = np.append(np.arange(first, reach - KNOT / 4, KNOT), reach)
        positions, velocities = self._trajectory.sample(times)
        rest_time, self.pose = self._trajectory.brake(reach)
        for time in (rest_time, until):
            if time > times[-1] + 1e-6:
                times, positions = np.append(times, time), np.vstack([positions, self.pose])
                velocities = np.vstack([velocities, np.zeros(7)])
        velocities[-1] = 0
        self._reach, self._rest_time = reach, self._begin + rest_time
        self.controller.send(Piece(self._begin + first, times - first, positions, velocities))

    def wait_for_rest(self, longer: float = 0) -> None:
        """Listen until what has been sent is over, and for so many seconds `longer`."""
        while self.guards.now < self._rest_time + longer:
            self.controller.spin()
