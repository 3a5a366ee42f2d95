"""Actions as motions of the held object, and the joint deltas that bring them about.

An action is seven numbers from -1 to 1: a shift of the held centre and a rotation about it, both in the flange frame,
and a swing of the elbow. Its unit is the stride, which grows with the clearance. So one action means the same wherever
the fixed object is placed, and is fine where the parts are close. Stored policies depend on the constants here.
"""

import numpy as np

from rade_sim.collision import ik
from rade_sim.collision.geometry import Geometry
from rade_sim.collision.kernels.kinematics import FLANGE
from rade_sim.task.observation import GAP_RANGE, Observer

STRIDE_PER_GAP = 0.8
LONGEST_STRIDE = 0.09  # metres
LEVER = 0.2  # metres; a rotation counts as the shift that it causes at this distance
DAMPING = 1e-3  # square metres
ELBOW_JOINT = 2  # the elbow swings by as much of this joint's motion as leaves the held object where it is


def strides(clearances: np.ndarray, shortest: float) -> np.ndarray:
    """Return the stride (m) at each of the `clearances` (m), given the `shortest` one (m), which is that at contact."""
    return np.minimum(shortest + STRIDE_PER_GAP * np.maximum(clearances, 0), LONGEST_STRIDE)


class Twists:
    """Converts between actions (n, 7) and joint deltas (n, 7), given only the observations that a policy has seen."""

    def __init__(self, geometry: Geometry, observer: Observer, shortest_stride: float, max_delta: float) -> None:
        self._geometry, self._shortest, self._max_delta = geometry, shortest_stride, max_delta
        self._joints, self._clearance = observer.columns("joints"), observer.columns("clearance")

    def _matrices(self, observations: np.ndarray) -> np.ndarray:
        """Return the joint deltas (n, 7, 7), in radians, for each unit of an action."""
        joints = observations[:, self._joints].astype(float)
        frames = self._geometry.frames(joints)
        in_base_frame = ik.jacobians(frames, self._geometry.held_centres(joints))
        to_flange = frames[:, FLANGE, :, :3].transpose(0, 2, 1)
        jacobians = np.concatenate([to_flange @ in_base_frame[:, :3], LEVER * to_flange @ in_base_frame[:, 3:]], 1)
        squares = jacobians @ jacobians.transpose(0, 2, 1) + DAMPING * np.eye(6)
        inverses = np.linalg.solve(squares, jacobians).transpose(0, 2, 1)
        swings = np.eye(7)[:, [ELBOW_JOINT]] - inverses @ jacobians[:, :, [ELBOW_JOINT]]
        levelled = observations[:, self._clearance].astype(float) / 2
        clearances = GAP_RANGE * np.arctanh(levelled.clip(0, 0.999))
        return np.concatenate([inverses, swings], 2) * strides(clearances, self._shortest)[..., None]

    def deltas(self, observations: np.ndarray, actions: np.ndarray) -> np.ndarray:
        """Return the joint deltas in radians.

        A move is shortened as a whole as it nears the largest delta. That is smooth, so that `actions` can undo it.
        """
        deltas = (self._matrices(observations) @ actions[..., None])[..., 0]
        return deltas / (1 + (np.abs(deltas).max(1, keepdims=True) / self._max_delta) ** 4) ** 0.25

    def actions(self, observations: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """Return the actions that give these joint deltas, which are `shares` of the largest."""
        shares = shares[..., None].astype(float)
        deltas = self._max_delta * shares / np.maximum(1 - np.abs(shares).max(1, keepdims=True) ** 4, 1e-6) ** 0.25
        matrices = self._matrices(observations)
        squares = matrices.transpose(0, 2, 1) @ matrices + 1e-14 * np.eye(7)  # a stretched arm's matrix is singular
        return np.linalg.solve(squares, matrices.transpose(0, 2, 1) @ deltas)[..., 0].clip(-1, 1).astype(np.float32)
