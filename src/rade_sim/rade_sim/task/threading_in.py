"""Taking an arm to a start by touch. No path can allow for the whole doubt, so the travel has to learn on its way.

The arm plans for the mean of the guesses. A touch ends its travel, and it is sent again with the mean as it then is.
A start belongs to the fixed object, so it moves with that mean. Joints are (7,), in radians.
"""

from collections.abc import Callable

import numpy as np

from rade_sim.collision.ik import homogeneous
from rade_sim.task.belief import PoseBelief
from rade_sim.task.messages import MoveResults, Moves
from rade_sim.task.placements import follow
from rade_sim.task.pose_error import displacements
from rade_sim.task.rules import Rules
from rade_sim.task.state import WorldState

UNREACHABLE = "the start cannot be reached"  # begins the cause of a stop that the same travel would meet again
MOST_TOUCHES = 20  # on the way to one start
TURN_SHARES = (1.0, 0.75, 0.5, 0.25, 0.0)  # of the fixed object's rotation; a start makes the first that it can


class UnexplainedTouchError(Exception):
    """No guess explains a touch."""


class Threader:
    """Resets an arm that works by touch. `halt` stops it, and raises `Aborted`."""

    def __init__(self, rules: Rules, backend: Callable[[Moves], MoveResults], halt: Callable[[str], object]) -> None:
        self._rules, self._backend, self._halt = rules, backend, halt
        self.touches: list[np.ndarray] = []  # the joints at which it touched on the way to the last start

    def thread(self, belief: PoseBelief, state: WorldState, joints: np.ndarray) -> MoveResults:
        """Take the arm from `joints` to where one world's `state` is if the fixed object is at the belief's mean.

        A state at the arm's own joints, or at none that are finite, leaves it where it is.
        """
        [start] = state.joints
        stays = np.array_equal(start, joints) or not np.isfinite(start).all()
        self.touches = []
        clearances = []
        while len(self.touches) < MOST_TOUCHES:
            target = start if stays else self._moved(start, belief)
            sent = state._replace(joints=target[None], true_offset=belief.told[None], believed_offset=belief.mean[None])
            results = self._backend(Moves.reset(np.arange(1), sent))
            clearances.append(results.clearances)
            if not belief.learn(results.joints[0], results):
                raise UnexplainedTouchError
            if results.contacts[0] not in self._rules.geometry.of_objects:
                least = np.zeros(1) if self.touches else np.maximum(np.min(clearances, axis=0), 0)
                return results._replace(clearances=least)
            self.touches.append(results.felt[0])
        self._halt(f"{UNREACHABLE}: the held object has touched {MOST_TOUCHES} times on the way")
        raise AssertionError("halt has not raised")

    def _moved(self, start: np.ndarray, belief: PoseBelief) -> np.ndarray:
        """Return a `start` as it moves with the fixed object to the mean. One beyond its reach is not meant to.

        Where a joint's limit is in the way, the held object's centre still goes there, but it is turned less.
        """
        if not belief.may_touch(start, start):
            return start
        geometry, count = self._rules.geometry, len(TURN_SHARES)
        told = np.tile(belief.told, (count, 1))
        offsets = told + np.array(TURN_SHARES)[:, None] * (belief.mean - told)
        changes = homogeneous(displacements(offsets, geometry.fixed_centre))
        changes = changes @ np.linalg.inv(homogeneous(displacements(told, geometry.fixed_centre)))
        centres = (changes @ np.append(geometry.held_centres(start[None]), 1))[:, :3]
        offsets[:, :3] += centres[0] - centres
        moved, reached = follow(geometry, np.tile(start, (count, 1)), told, offsets, self._rules.limits)
        if not reached.any():
            self._halt(f"{UNREACHABLE}: it is beyond the arm's limits with the fixed object where it is felt to be")
        return np.array(moved[reached.argmax()])
