"""A trajectory controller in the arm node's own process, by which the simulators rehearse without ros2_control."""

import numpy as np
from scipy.interpolate import CubicHermiteSpline

from iiwa_bringup.arm.motion import Piece
from rade_sim.backends.gazebo.sdf import STEP_SECONDS
from rade_sim.scene.schema import Scene
from rade_sim.task.state import WorldState

PERIOD = 0.01  # seconds of a control cycle without Gazebo
GAZEBO_TICKS = 3  # of Gazebo's physics in a control cycle


class EmbeddedArm:
    """Follows pieces by cubic interpolation, as joint_trajectory_controller does: exactly, or with Gazebo's physics."""

    def __init__(self, scene: Scene, home: np.ndarray, time: float, gazebo: bool, shown: bool) -> None:
        """Begin at rest at the joints `home` (7,), with the clock at `time` seconds. `shown` is for Gazebo's window."""
        self.joints = self._command = home
        self.time = self._begin = self._end = time
        self.period = PERIOD
        self._gazebo = None
        if gazebo:
            from rade_sim.backends.gazebo.simulator import GazeboSimulator

            self.period = GAZEBO_TICKS * STEP_SECONDS
            self._gazebo = GazeboSimulator(scene, shown=shown)
            self._gazebo.reset(np.arange(1), WorldState.at(home[None]))

    @property
    def moving(self) -> bool:
        """Whether it has some of a piece left to follow."""
        return self.time < self._end

    @property
    def seconds_at_rest(self) -> float:
        """Seconds since its last piece ended."""
        return self.time - self._end

    def send(self, piece: Piece) -> None:
        """Follow `piece` from now on."""
        self._spline = CubicHermiteSpline(piece.times, piece.positions, piece.velocities)
        self._begin = piece.begin
        self._end = piece.begin + piece.times[-1]
        self._command = piece.positions[-1]

    def advance(self) -> tuple[str, str] | None:
        """Let one period pass, and return the two bodies that touched, if any did."""
        count = GAZEBO_TICKS if self._gazebo else 1
        times = self.time + np.arange(1, count + 1) * (self.period / count)
        goals = np.tile(self._command, (count, 1))
        if self.moving:
            in_piece = times < self._end
            goals[in_piece] = self._spline(times[in_piece] - self._begin)
        self.time = float(times[-1])
        self.joints = goals[-1]
        if not self._gazebo:
            return None
        touched = self._gazebo.track(goals)
        self.joints = self._gazebo.joints[0].copy()
        return touched

    def close(self) -> None:
        """Stop Gazebo, if it runs."""
        if self._gazebo:
            self._gazebo.close()
