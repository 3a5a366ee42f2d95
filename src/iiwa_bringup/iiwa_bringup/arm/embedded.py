"""A trajectory controller in the arm node's own process, by which the simulators rehearse without ros2_control."""

import numpy as np
from scipy.interpolate import CubicHermiteSpline

from iiwa_bringup.arm.motion import Piece
from rade_sim.backends.base import Simulator
from rade_sim.collision.geometry import NOMINAL, Geometry
from rade_sim.task.pose_error import displacements
from rade_sim.task.state import WorldState


class EmbeddedArm:
    """Has a simulator follow pieces by cubic interpolation, as joint_trajectory_controller does."""

    def __init__(self, simulator: Simulator, home: np.ndarray, time: float, sensed: Geometry | None = None) -> None:
        """Begin at rest at the joints `home` (7,), with the clock at `time` seconds.

        With `sensed`, that geometry serves as the contact sensor which a simulator without physics lacks.
        """
        self._sensed = sensed
        self._placed = NOMINAL
        self.joints = self._command = home
        self.time = self._begin = self._end = time
        self.period = simulator.control_period
        self._simulator = simulator
        simulator.reset(np.arange(1), WorldState.at(home[None]))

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

    def follow_points(self, times: np.ndarray, positions: np.ndarray, velocities: np.ndarray) -> None:
        """Follow another program's trajectory from where the arm is. `times` (n,) count from now."""
        times = np.append(0, np.maximum(times, self.period / 2))
        self.send(Piece(self.time, times, np.vstack([self.joints, positions]), np.vstack([np.zeros(7), velocities])))

    def place_object(self, offset: np.ndarray) -> None:
        """Put the fixed object at `offset` (6,) from where the scene has it."""
        self._simulator.reset(np.arange(1), WorldState.at(self.joints[None])._replace(true_offset=offset[None]))
        if self._sensed:
            self._placed = displacements(offset[None], self._sensed.fixed_centre)

    def advance(self) -> tuple[str, str] | None:
        """Let one period pass, and return the two bodies that touched, if any did."""
        count = self._simulator.steps_per_cycle
        times = self.time + np.arange(1, count + 1) * (self.period / count)
        goals = np.tile(self._command, (count, 1))
        if self.moving:
            in_piece = times < self._end
            goals[in_piece] = self._spline(times[in_piece] - self._begin)
        self.time = float(times[-1])
        touched = self._simulator.track(goals)
        before, self.joints = self.joints, self._simulator.joints[0].copy()
        if self._sensed:
            return self._sensed.contact_names(
                self._sensed.swept_check(before[None], self.joints[None], self._placed).contacts[0]
            )
        return touched
