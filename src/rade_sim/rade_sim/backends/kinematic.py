"""The kinematic simulator: exact swept geometry, for many worlds at once."""

import numpy as np

from rade_sim.backends.base import Simulator
from rade_sim.collision.geometry import NOMINAL, Geometry
from rade_sim.scene.schema import Scene
from rade_sim.task.messages import MoveResults
from rade_sim.task.pose_error import displacements
from rade_sim.task.state import WorldState


class KinematicSimulator(Simulator):
    """A batch of arms that go exactly where they are sent, in no time. The swept check decides collisions."""

    control_period = 0.01
    steps_per_cycle = 1

    def __init__(self, scene: Scene, worlds: int, speed: float = 1.0, shown: bool = False) -> None:
        self.joints = np.tile(scene.starts.get("train", [np.zeros(7)])[0], (worlds, 1))
        self._geometry = Geometry(scene)
        self._displacements = np.tile(NOMINAL, (worlds, 1, 1))
        self._grasps = np.tile(NOMINAL, (worlds, 1, 1))

    def reset(self, worlds: np.ndarray, states: WorldState) -> MoveResults:
        """Set the joints and the true poses of both objects."""
        self._displacements[worlds] = displacements(states.true_offset, self._geometry.fixed_centre)
        self._grasps[worlds] = displacements(states.grasp_offset, self._geometry.held_centre)
        return self._check_and_move(worlds, states.joints, states.joints)

    def move(self, worlds: np.ndarray, targets: np.ndarray, refused: np.ndarray) -> MoveResults:
        """Make the moves. One that collides ends at its target too, so that a path shows what was tried."""
        return self._check_and_move(worlds, self.joints.take(worlds, 0), targets)

    def track(self, goals: np.ndarray) -> None:
        """Go to the last goal. Nothing is felt, as on a real arm without a torque stop."""
        self.joints[0] = goals[-1]

    def _check_and_move(self, worlds: np.ndarray, starts: np.ndarray, targets: np.ndarray) -> MoveResults:
        placed, grasps = self._displacements.take(worlds, 0), self._grasps.take(worlds, 0)
        swept = self._geometry.swept_check(starts, targets, placed, grasps=grasps)
        self.joints[worlds] = targets
        return MoveResults(targets, swept.contacts, swept.clearances)
