"""Moving an arm that may touch: slowly where it could, and in joint impedance control, where it trails and sags.

A load that the cabinet does not know of holds the joints a little off their commands. That sag is measured whenever the
arm rests without pressing, and taken off what is sent, so `commanded` is where the arm is while nothing touches it.
A rehearsal's arm, which has no torques, is stiff.
"""

import numpy as np

from arl_common.errors import Aborted
from iiwa_bringup.arm.guards import Guards, worst_joint
from iiwa_bringup.arm.motion import DISPLACED, Controller, Line, Motion, Piece
from iiwa_bringup.arm.operator import Operator
from iiwa_bringup.arm.pacing import PacedTrajectory, line_points, touch_rates
from iiwa_bringup.arm.reach import Reach
from iiwa_bringup.arm.touch_sensor import BEYOND_REACH, SHORTEST_LEVER, TouchSensor
from rade_sim.robot.trajectory import Trajectory
from rade_sim.task.rules import Rules

STILL, STILL_SECONDS = 0.0002, 0.1  # an arm rests once no joint has moved by so many radians in that time
SETTLING_DELAYS = 4  # times its delays, after which an arm has caught up with its command
FRICTION = 2.0  # Nm that may hold a joint off its command without showing in the external torque
SOFTNESS = 2  # times as far as the profile's stiffness lets it, a joint may give way to the torque
TARE_AFTER = 0.2  # radians of travel towards the fixed object's reach, after which the bias is taken again
TARE_ROOM = 2 * BEYOND_REACH  # metres from that reach at which the arm stops for it


class TouchMotion(Motion):
    """A touch of the held object ends `move_to` with the arm at rest, unless it is `retreating`."""

    def __init__(self, rules: Rules, controller: Controller, guards: Guards, operator: Operator, limit: float) -> None:
        """Give the `guards` a touch sensor, whose force `limit` is in newtons."""
        super().__init__(rules.scene, controller, guards, operator, rules.settings.speed)
        self.sensor = guards.touch_sensor = TouchSensor(Reach(rules), guards.profile.touch, limit)
        self.retreating = False
        self.trace: dict[float, np.ndarray] = {}  # the measured joints (7,) of the last move, by their stamps
        self._compliance = guards.profile.touch
        self._is_compliant = bool(guards.profile.torque)
        delay = self._compliance.driver_delay + self._compliance.arm_delay
        self._settling_seconds = SETTLING_DELAYS * delay if self._is_compliant else 0.0
        self._sag = np.zeros(7)
        self._trailing = 0.0  # radians by which a joint may be behind in the present move

    @property
    def rest_tolerance(self) -> float:
        """How far (rad) a joint may rest from its command: as far as the measured torque and friction can push it."""
        guards = self.guards
        if not self._is_compliant:
            return guards.profile.limits.tracking  # a simulator's contact may push it
        load = 0.0 if guards.bias is None else np.abs(guards.torques - guards.bias).max()
        return DISPLACED + (FRICTION + SOFTNESS * load) / self._compliance.stiffness

    def rests_where_sent(self) -> bool:
        """Tell whether the last command still holds the arm. A driver that has started again has dropped it."""
        return super().rests_where_sent() and not self.guards.driver_was_lost

    def set_out_from(self, joints: np.ndarray) -> None:
        """Begin at measured joints. If the last command still holds the arm, go on from that, so that none jumps."""
        if not self._is_compliant:
            super().set_out_from(joints)
        elif self.rests_where_sent():
            self._take_up_sag()
        else:
            self.commanded, self._sag = joints, np.zeros(7)
        self.guards.driver_was_lost = False

    def move_to(self, target: np.ndarray) -> None:
        """Check the line to `target` and follow it. Return when the arm rests there, or after a contact."""
        guards, sensor = self.guards, self.sensor
        self._check_line(target)
        self.leaving_contact = False  # the sensor itself allows for a contact at the start
        self.trace = {guards.stamp: guards.joints}
        try:
            for waypoint in self._stops_on_the_way(target):
                sensor.tare()
                if not self.retreating:
                    sensor.listen(guards.stamp)
                super().move_to(waypoint)
                if guards.touched:
                    break
                self._take_up_sag()
        finally:
            sensor.stop_listening()

    def wait_for_rest(self, extra_seconds: float = 0) -> None:
        """Take messages, without acting on faults, until the arm has caught up with the end of what has been sent."""
        super().wait_for_rest(extra_seconds + self._settling_seconds)

    def _take_up_sag(self) -> None:
        """Take the arm to be where it is measured to rest, unless a contact holds it there."""
        guards = self.guards
        if not self._is_compliant or self.sensor.is_pressing:
            return
        sag = self._sag + guards.joints - self.commanded
        if np.abs(sag).max() * self._compliance.stiffness > SOFTNESS * (FRICTION + guards.profile.limits.torque):
            guards.suspect_frozen = guards.driver_was_lost = True  # it does not follow, so its command is given up
            raise Aborted(f"tracking error: {worst_joint(np.abs(sag))} sags by {np.abs(sag).max():.4f} rad")
        self.commanded, self._sag = guards.joints, sag

    def _stops_on_the_way(self, target: np.ndarray) -> list[np.ndarray]:
        """Return the joints (7,) at which the arm is to rest on the line to `target`, which is the last of them."""
        reach = self.sensor.reach
        points = line_points(self.commanded, target)
        room = reach.room(points)
        if not self._is_compliant or (room > 0).all():
            return [target]
        levers = reach.levers(points[room <= 0], reach.held_points.mean(0, keepdims=True))
        if np.linalg.svd(levers, compute_uv=False).min() < SHORTEST_LEVER:
            raise Aborted("refused a move in which the arm is too nearly stretched or folded to feel a touch")
        last_outside = points[max(0, int(np.argmax(room < TARE_ROOM)) - 1)]
        if np.abs(last_outside - self.commanded).max() > TARE_AFTER:
            return [last_outside, target]
        return [target]

    def _contact_on(self, target: np.ndarray) -> int:
        geometry, line = self._geometry, (self.commanded[None], target[None])
        return int(geometry.swept_check(*line, self.believed_pose, among=geometry.beside_objects).contacts[0])

    def _trajectory_along(self, line: Line) -> Trajectory:
        sensor, compliance = self.sensor, self._compliance
        headroom = sensor.limit - (compliance.threshold if self.retreating else sensor.trigger)
        if headroom < compliance.threshold / 4:
            raise Aborted(f"the held object presses with {sensor.force:.1f} N, too near the force limit to go on")
        rates = touch_rates(sensor.reach, line_points(self.commanded, line.end), headroom, compliance)
        trajectory = PacedTrajectory(self._arm, self.commanded, line.end, self.speed, rates)
        self._trailing = compliance.arm_delay * trajectory.peak_speed if self._is_compliant else 0.0
        return trajectory

    def _line_tolerance(self) -> float:
        """Return how far (rad) a joint may stray from the line. Each trails by a delay of its own."""
        return max(super()._line_tolerance(), self.rest_tolerance + self._trailing)

    def _watch_on_line(self, line: Line) -> None:
        super()._watch_on_line(line)
        self.trace[self.guards.stamp] = self.guards.joints

    def _await_arrival(self, line: Line) -> None:
        """Wait until the arm has come to rest, and its torques have passed the driver's filter."""
        if not self._is_compliant:
            super()._await_arrival(line)
            return
        guards = self.guards
        earliest = self._rest_time + self._compliance.driver_delay + self._compliance.torque_filter
        latest = earliest + self._settling_seconds  # an object that slides on another may never be quite still
        anchor, since = guards.joints, guards.stamp
        while (
            guards.stamp < np.clip(since + STILL_SECONDS, earliest, latest) or self._error().max() > self.rest_tolerance
        ):
            if guards.stamp > latest:
                self._check_not_late()
            self._watch_on_line(line)
            if np.abs(guards.joints - anchor).max() > STILL:
                anchor, since = guards.joints, guards.stamp

    def _deliver(self, piece: Piece) -> None:
        super()._deliver(piece._replace(positions=piece.positions - self._sag))
