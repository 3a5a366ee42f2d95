"""The back ends that run in this process."""

from typing import Protocol

import numpy as np

from rade_sim.geometry import NOMINAL, Geometry
from rade_sim.inputs import InputError
from rade_sim.installed import require
from rade_sim.messages import MoveResults, Moves
from rade_sim.pose_error import displacements
from rade_sim.scene import Scene
from rade_sim.settings import TaskSettings


class Simulator(Protocol):
    """A back end that resets by setting the joints."""

    joints: np.ndarray

    def __call__(self, moves: Moves) -> MoveResults:
        """Carry out the moves."""

    def close(self) -> None:
        """Release what it holds."""


class KinematicSimulator:
    """A batch of arms that go exactly where they are sent. The sweep decides collisions."""

    def __init__(self, scene: Scene, worlds: int) -> None:
        self.joints = np.tile(scene.starts.get("train", [np.zeros(7)])[0], (worlds, 1))
        self._geometry = Geometry(scene)
        self._centre = np.array(scene.fixed.centre)
        self._displacements = np.tile(NOMINAL, (worlds, 1, 1))

    def __call__(self, moves: Moves) -> MoveResults:
        """Carry out the moves. One that collides ends at its target too, so that a path shows what was tried."""
        worlds, targets, offsets, _ = moves
        if len(offsets):
            self._displacements[worlds] = displacements(offsets, self._centre)
        starts = targets if len(offsets) else self.joints.take(worlds, 0)
        sweep = self._geometry.sweep(starts, targets, self._displacements.take(worlds, 0))
        self.joints[worlds] = targets
        return MoveResults(targets, *sweep)

    def close(self) -> None:
        """Do nothing: there is nothing to stop."""


def open_simulator(scene: Scene, settings: TaskSettings, worlds: int, shown: bool = False) -> Simulator:
    """Return the simulator that the settings name."""
    if settings.backend == "kinematic":
        return KinematicSimulator(scene, worlds)
    require_simulator(settings)
    from rade_sim.gazebo.simulator import GazeboSimulator

    return GazeboSimulator(scene, settings.speed, shown)


def require_simulator(settings: TaskSettings) -> None:
    """Raise an `InputError` unless the settings' back end can run in this process."""
    if not settings.jumps:
        raise InputError(f"backend: {settings.backend} runs only as a ROS 2 graph; allowed here: kinematic, gazebo")
    require(settings.backend)
