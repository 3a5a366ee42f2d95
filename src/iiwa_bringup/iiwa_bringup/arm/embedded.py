"""A trajectory controller in the arm node's own process, by which the simulators rehearse without ros2_control."""

import numpy as np
from scipy.interpolate import CubicHermiteSpline

from iiwa_bringup.arm.motion import Piece
from rade_sim.backends.gazebo.sdf import STEP_SECONDS
from rade_sim.scene.schema import Scene
from rade_sim.task.state import WorldState

GAZEBO_STEPS = 3


class EmbeddedArm:
    """Follows pieces by cubic interpolation, as joint_trajectory_controller does: exactly, or with Gazebo's physics."""

    def __init__(self, scene: Scene, home: np.ndarray, time: float, gazebo: bool, shown: bool) -> None:
        self.joints = self._command = home
        self.time = self._begin = self._end = time
        self.period, self._gazebo = 0.01, None
        if gazebo:
            from rade_sim.backends.gazebo.simulator import GazeboSimulator

            self.period, self._gazebo = GAZEBO_STEPS * STEP_SECONDS, GazeboSimulator(scene, shown=shown)
            self._gazebo.reset(np.arange(1), WorldState.at(home[None]))

    @property
    def moving(self) -> bool:
        """Whether it has some of a piece left to follow."""
        return self.time < self._end

    @property
    def rested(self) -> float:
        """Seconds since its last piece ended."""
        return self.time - self._end

    def send(self, piece: Piece) -> None:
        """Follow `piece` from now on."""
        self._spline = CubicHermiteSpline(piece.times, piece.positions, piece.velocities)
        self._begin, self._end, self._command = piece.begin, piece.begin + piece.times[-1], piece.positions[-1]

    def step(self) -> tuple[str, str] | None:
        """Let one period pass, and return what touched."""
        count = GAZEBO_STEPS if self._gazebo else 1
        times = self.time + np.arange(1, count + 1) * (self.period / count)
        goals = np.tile(self._command, (count, 1))
        if self.moving:
            goals[times < self._end] = self._spline(times[times < self._end] - self._begin)
        self.time, self.joints = float(times[-1]), goals[-1]
        if not self._gazebo:
            return None
        touched = self._gazebo.track(goals)
        self.joints = self._gazebo.joints[0].copy()
        return touched

    def close(self) -> None:
        """Stop Gazebo, if it runs."""
        if self._gazebo:
            self._gazebo.close()
