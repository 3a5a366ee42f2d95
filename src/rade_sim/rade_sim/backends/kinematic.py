"""The kinematic simulator: exact swept geometry, for many worlds at once."""

import zlib

import numpy as np

from arl_common.seeding import generator
from rade_sim.backends.base import Simulator
from rade_sim.backends.sensing import Sensing, TouchSensor
from rade_sim.collision.geometry import CLEAR, NOMINAL, Geometry
from rade_sim.scene.schema import Scene
from rade_sim.task.messages import MoveResults
from rade_sim.task.pose_error import displacements
from rade_sim.task.state import WorldState


class KinematicSimulator(Simulator):
    """A batch of arms that go exactly where they are sent, in no time. The swept check decides collisions."""

    control_period = 0.01
    steps_per_cycle = 1
    sensing = Sensing()  # how a probe senses a touch

    def __init__(self, scene: Scene, worlds: int, speed: float = 1.0, shown: bool = False) -> None:
        self.joints = np.tile(scene.starts.get("train", [np.zeros(7)])[0], (worlds, 1))
        self._geometry = Geometry(scene)
        self._displacements = np.tile(NOMINAL, (worlds, 1, 1))
        self._grasps = np.tile(NOMINAL, (worlds, 1, 1))
        self._sensors: dict[int, TouchSensor] = {}  # of the worlds that have had a contact in a probe

    def reset(self, worlds: np.ndarray, states: WorldState) -> MoveResults:
        """Set the joints and the true poses of both objects."""
        self._displacements[worlds] = displacements(states.true_offset, self._geometry.fixed_centre)
        self._grasps[worlds] = displacements(states.grasp_offset, self._geometry.held_centre)
        if self._sensors:
            self._sensors = {world: sensor for world, sensor in self._sensors.items() if world not in worlds}
        return self._check_and_move(worlds, states.joints, states.joints)

    def move(self, worlds: np.ndarray, targets: np.ndarray, refused: np.ndarray) -> MoveResults:
        """Make the moves. One that collides ends at its target too, so that a path shows what was tried."""
        return self._check_and_move(worlds, self.joints.take(worlds, 0), targets)

    def probe(self, worlds: np.ndarray, targets: np.ndarray, refused: np.ndarray) -> MoveResults:
        """Make the moves, each until a touch has been sensed and the arm has come to rest."""
        geometry = self._geometry
        starts, ends, felt = self.joints.take(worlds, 0), targets.copy(), targets.copy()
        placed, grasps = self._displacements.take(worlds, 0), self._grasps.take(worlds, 0)
        swept = geometry.swept_check(starts, targets, placed, grasps=grasps, among=geometry.of_objects)
        touches = np.full(len(worlds), CLEAR)
        torques = np.zeros_like(targets)
        for row in np.flatnonzero((swept.contacts != CLEAR) & ~refused):
            if touch := self._sensor(worlds[row], starts[row])(starts[row], targets[row]):
                felt[row], ends[row], torques[row] = touch
                touches[row] = swept.contacts[row]
        moved = self.retreat(worlds, ends)
        contacts = np.where(moved.contacts == CLEAR, touches, moved.contacts)
        return moved._replace(contacts=contacts, torques=torques, felt=felt)

    def retreat(self, worlds: np.ndarray, targets: np.ndarray) -> MoveResults:
        """Make moves in which the two objects may touch."""
        geometry, starts = self._geometry, self.joints.take(worlds, 0)
        placed, grasps = self._displacements.take(worlds, 0), self._grasps.take(worlds, 0)
        others = geometry.swept_check(starts, targets, placed, grasps=grasps, among=geometry.beside_objects)
        return self._check_and_move(worlds, starts, targets)._replace(contacts=others.contacts)

    def _sensor(self, world: int, joints: np.ndarray) -> TouchSensor:
        """Return a world's sensor. Its noise depends on that world alone."""
        if world not in self._sensors:
            placed, grasp = self._displacements[[world]], self._grasps[[world]]
            rng = generator(zlib.crc32(joints.tobytes() + placed.tobytes()), "sensor noise")
            self._sensors[world] = TouchSensor(self._geometry, placed, grasp, self.sensing, rng)
        return self._sensors[world]

    def track(self, goals: np.ndarray) -> None:
        """Go to the last goal. Nothing is felt, as on a real arm without a torque stop."""
        self.joints[0] = goals[-1]

    def _check_and_move(self, worlds: np.ndarray, starts: np.ndarray, targets: np.ndarray) -> MoveResults:
        placed, grasps = self._displacements.take(worlds, 0), self._grasps.take(worlds, 0)
        swept = self._geometry.swept_check(starts, targets, placed, grasps=grasps)
        self.joints[worlds] = targets
        return MoveResults(targets, swept.contacts, swept.clearances)
