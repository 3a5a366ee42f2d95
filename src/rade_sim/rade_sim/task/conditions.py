"""What a simulator draws anew for each episode: the fixed object's placement, and the errors that nobody knows."""

import numpy as np

from rade_sim.collision.geometry import Geometry
from rade_sim.task.placements import Placer
from rade_sim.task.pose_error import bounds, combined, draw_errors
from rade_sim.task.settings import GRASP_ROTATION, TaskSettings
from rade_sim.task.state import WorldState


class Conditions:
    """Draws what the settings ask for, as far as the back end can bring it about."""

    def __init__(self, geometry: Geometry, settings: TaskSettings, limits: np.ndarray) -> None:
        self._geometry = geometry
        backend = settings.capabilities
        self.placer = Placer(geometry, limits)
        self._places = settings.placements and backend.can_displace
        self._pose_bounds = bounds(settings.pose_error if backend.can_displace else 0, settings.pose_error_turn)
        self._grasp_bounds = bounds(settings.grasp_error if backend.can_regrasp else 0, GRASP_ROTATION)

    def placed(self, states: WorldState, rng: np.random.Generator) -> WorldState:
        """Return `states`, which have the fixed object where the scene does, with it and the arm moved elsewhere."""
        joints, offsets = self.placer.draw(states.joints, rng)
        return states._replace(joints=joints, true_offset=offsets, believed_offset=offsets)

    def draw(self, states: WorldState, rng: np.random.Generator) -> WorldState:
        """Return `states` in new conditions. Those that have a placement, or errors, already keep them."""
        if (states.true_offset != states.believed_offset).any() or states.grasp_offset.any():
            return states
        if self._places and not states.believed_offset.any():
            states = self.placed(states, rng)
        if not (self._pose_bounds.any() or self._grasp_bounds.any()):
            return states
        believed = states.believed_offset
        errors, grasps = draw_errors(
            self._geometry, states.joints, self._pose_bounds, rng, believed, self._grasp_bounds
        )
        return states._replace(true_offset=combined(believed, errors), grasp_offset=grasps)
