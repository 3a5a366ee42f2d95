"""The kinematic back end: arms that go exactly where they are sent, among the true geometry."""

import numpy as np

from rade_sim.geometry import NOMINAL, Geometry
from rade_sim.messages import MoveResults, Moves
from rade_sim.pose_error import displacements
from rade_sim.scene import Scene


class KinematicSimulator:
    """A batch of worlds in which the sweep decides collisions. Call it with `Moves`."""

    def __init__(self, scene: Scene, worlds: int) -> None:
        self.joints = np.tile(scene.starts["train"][0], (worlds, 1))
        self._geometry = Geometry(scene)
        self._centre = np.array(scene.fixed.centre)
        self._displacements = np.tile(NOMINAL, (worlds, 1, 1))

    def __call__(self, moves: Moves) -> MoveResults:
        """Carry out the moves. One that collides ends at its target too, so that a path shows what was tried."""
        worlds, targets, offsets = moves
        if len(offsets):
            self._displacements[worlds] = displacements(offsets, self._centre)
        starts = targets if len(offsets) else self.joints.take(worlds, 0)
        sweep = self._geometry.sweep(starts, targets, self._displacements.take(worlds, 0))
        self.joints[worlds] = targets
        return MoveResults(targets, *sweep)
