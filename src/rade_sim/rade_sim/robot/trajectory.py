"""Timing a move: a smooth rest-to-rest motion along the straight line in joint space."""

import numpy as np

from rade_sim.robot.model import RobotModel

SHORTEST_SECONDS = 0.1
# The peak speed and acceleration of the minimum-jerk polynomial, for a distance and a duration of 1.
_PEAK_SPEED, _PEAK_ACCELERATION = 15 / 8, 10 / 3**0.5


def nearest_on_line(points: np.ndarray, start: np.ndarray, end: np.ndarray) -> np.ndarray:
    """Return for each of `points` (..., d), in joint space or any other, the nearest between `start` and `end` (d,)."""
    along = end - start
    fractions = np.clip((points - start) @ along / max(along @ along, 1e-30), 0, 1)
    return start + fractions[..., None] * along


class Trajectory:
    """The quickest minimum-jerk motion within `speed` times the arm's speed and acceleration limits.

    `start` and `end` are joints (7,), in radians. `duration` and all times are in seconds from the motion's beginning.
    It never goes so fast that braking would take more than `braking` seconds.
    """

    def __init__(
        self, arm: RobotModel, start: np.ndarray, end: np.ndarray, speed: float, braking: float = np.inf
    ) -> None:
        self.start, self.end = start, end
        self._acceleration = arm.acceleration
        distances = np.abs(end - start)
        self.duration: float = max(
            SHORTEST_SECONDS,
            _PEAK_SPEED * (distances / (speed * np.radians(arm.speeds_deg))).max(),
            _PEAK_SPEED * distances.max() / (braking * arm.acceleration),
            np.sqrt(_PEAK_ACCELERATION * distances.max() / (speed * arm.acceleration)),
        )

    def sample(self, times: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return positions (rad) and velocities (rad/s), each (n, 7). Before and after the motion, the arm rests."""
        x = np.clip(times / self.duration, 0, 1)[:, None]
        share = x**3 * (10 - 15 * x + 6 * x * x)
        rate = 30 * (x * (1 - x)) ** 2 / self.duration
        return (1 - share) * self.start + share * self.end, rate * (self.end - self.start)

    def brake(self, time: float) -> tuple[float, np.ndarray]:
        """Return when and where the arm rests if it brakes evenly from `time` on. That is always on the line."""
        [position], [velocity] = self.sample(np.array([time]))
        seconds = np.abs(velocity).max() / self._acceleration
        return time + seconds, position + velocity * seconds / 2
