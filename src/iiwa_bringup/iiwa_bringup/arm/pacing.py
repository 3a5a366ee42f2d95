"""Timing a move that may touch, so that the force stays under its limit however late the touch is sensed.

Two things raise the force beyond the one that is sensed as a touch, and both grow with the speed. The arm's mass
runs into the parts. And until the hold takes effect, the command runs on and stretches the joints' springs.
"""

import numpy as np

from iiwa_bringup.arm.motion import BRAKING, LATENCY
from iiwa_bringup.arm.profile import Compliance
from iiwa_bringup.arm.reach import Reach
from rade_sim.robot.model import RobotModel
from rade_sim.robot.trajectory import Trajectory

SPACING = 0.004  # radians between the points of a line at which its speed is set
CELLS = 8  # into which the way between two of them is cut for speeding up and slowing down
RAMP_SECONDS = 0.2  # the least time in which a speed is reached, so that the arm's inertia is not taken for a touch
ACCELERATION_SHARE = 0.5  # of the limit; the controller's splines overshoot where the acceleration changes


def reaction_seconds(compliance: Compliance) -> float:
    """Return by how long the command ends up ahead of the place at which the force was that of a touch."""
    return compliance.torque_filter + LATENCY + compliance.driver_delay + compliance.arm_delay


def force_gains(levers: np.ndarray, velocity: np.ndarray, compliance: Compliance) -> np.ndarray:
    """Return the most newtons (...,) that a touch adds at points with Jacobians `levers` (..., 3, 7).

    The joints move at `velocity` (7,) in rad/s. If the command runs on by d, a contact that gives no energy holds a
    force f with f.(d - C f) >= 0, where C is the compliance there. That is an ellipsoid, whatever the friction.
    """
    compliances = levers @ np.swapaxes(levers, -1, -2) / compliance.stiffness + np.eye(3) / compliance.contact_stiffness
    velocities = levers @ velocity
    overruns = velocities * reaction_seconds(compliance)
    sticking = np.linalg.solve(compliances, overruns[..., None])[..., 0]
    longest_axis = np.sqrt((overruns * sticking).sum(-1) / np.linalg.eigvalsh(compliances)[..., 0])
    springs = (np.linalg.norm(sticking, axis=-1) + longest_axis) / 2
    impact = np.linalg.norm(velocities, axis=-1) * np.sqrt(compliance.contact_stiffness * compliance.mass)
    return springs + impact


def line_points(start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """Return the joints (n, 7) along a line at which its speed is set, both ends included."""
    return np.linspace(start, end, 3 + int(np.abs(end - start).max() / SPACING))


def touch_rates(reach: Reach, points: np.ndarray, headroom: float, compliance: Compliance) -> np.ndarray:
    """Return the share of the line (n,) that the arm may cover in a second at each of its `points` (n, 7).

    A touch there adds at most `headroom` newtons. With room around it the arm goes faster, but only so that it needs
    the reaction time to use that room up, as its joints trail their commands by different delays and leave the line.
    """
    delta = points[-1] - points[0]
    levers = reach.levers(points, reach.held_points)
    gains = force_gains(levers, delta, compliance).max(axis=1)
    exposed = reach.reaches_robot(points)  # as the held object turns, the gripper may be the faster of the two
    if exposed.any():
        on_gripper = force_gains(reach.levers(points[exposed], reach.gripper_points), delta, compliance)
        gains[exposed] = np.maximum(gains[exposed], on_gripper.max(axis=1))
    touching = headroom / np.maximum(gains, 1e-12)
    room = np.minimum(reach.room(points), reach.room_elsewhere(points))
    # A joint's delay bends the path by that joint's own part of the motion, which the others may cancel.
    lengths = (np.linalg.norm(levers, axis=2) * np.abs(delta)).max(axis=(1, 2))
    lengths = np.maximum(lengths, np.linalg.norm(levers @ delta, axis=2).max(axis=1))
    return np.maximum(touching, room / reaction_seconds(compliance) / np.maximum(lengths, 1e-12))


class PacedTrajectory(Trajectory):
    """The quickest motion along a line that keeps to `rates` (n,), shares of it a second at evenly spread points.

    It also keeps to `speed` times the arm's limits, and can always brake within BRAKING seconds.
    """

    def __init__(self, arm: RobotModel, start: np.ndarray, end: np.ndarray, speed: float, rates: np.ndarray) -> None:
        super().__init__(arm, start, end, speed)
        distances = np.maximum(np.abs(end - start), 1e-12)
        fastest = (np.minimum(speed * np.radians(arm.speeds_deg), BRAKING * arm.acceleration) / distances).min()
        in_cells = np.minimum(np.minimum(rates[:-1], rates[1:]), fastest).repeat(CELLS)
        accelerations = np.minimum(
            in_cells / RAMP_SECONDS, ACCELERATION_SHARE * speed * arm.acceleration / distances.max()
        )
        self._shares = np.linspace(0, 1, len(in_cells) + 1)
        # The square of the rate changes by at most twice the acceleration times the way, forwards and backwards.
        squares = np.concatenate([[0], np.minimum(in_cells[:-1], in_cells[1:]) ** 2, [0]])
        gains = np.append(0, np.cumsum(2 * accelerations * self._shares[1]))
        forwards = gains + np.minimum.accumulate(squares - gains)
        backwards = np.minimum.accumulate((squares + gains)[::-1])[::-1] - gains
        self._rates = np.sqrt(np.maximum(np.minimum(forwards, backwards), 0))
        self._times = np.append(0, np.cumsum(2 * self._shares[1] / (self._rates[:-1] + self._rates[1:])))
        self.duration = float(self._times[-1])
        self.peak_speed = float(self._rates.max() * distances.max())  # of any joint, rad/s

    def sample(self, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return positions (rad) and velocities (rad/s), each (n, 7). Before and after the motion, the arm rests."""
        times = np.clip(times, 0, self.duration)
        cells = np.searchsorted(self._times, times, side="right") - 1
        rates = np.interp(times, self._times, self._rates)
        shares = (self._shares[cells] + (self._rates[cells] + rates) / 2 * (times - self._times[cells]))[:, None]
        return (1 - shares) * self.start + shares * self.end, rates[:, None] * (self.end - self.start)
