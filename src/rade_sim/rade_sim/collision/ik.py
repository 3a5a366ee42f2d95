"""Jacobians, and inverse kinematics by damped least squares for many flange poses at once."""

import numpy as np

from rade_sim.collision.geometry import NOMINAL, Geometry
from rade_sim.collision.kernels import least_squares
from rade_sim.collision.kernels.kinematics import FRAME_COUNT


def _packed(values: np.ndarray) -> np.ndarray:
    """Return an array in the one layout for which the kernels are compiled."""
    return np.array(values, float, order="C")


def homogeneous(frames: np.ndarray) -> np.ndarray:
    """Return frames (..., 3, 4) as matrices (..., 4, 4)."""
    return np.concatenate([frames, np.broadcast_to([0, 0, 0, 1], (*frames.shape[:-2], 1, 4))], axis=-2)


def jacobians(frames: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return the Jacobians (n, 6, 7) of `points` (n, 3) that the flange carries, given `Geometry.frames`.

    Rows 0 to 2 are the point's velocity and rows 3 to 5 the angular velocity, per radian and in the base frame.
    """
    matrices = np.empty((len(frames), 6, 7))
    least_squares.jacobians(frames, _packed(points), matrices)
    return matrices


def least_deltas(matrices: np.ndarray, twists: np.ndarray) -> np.ndarray:
    """Return the shortest joint deltas (n, 7) that give the twists (n, 6), damped near singularities."""
    deltas = np.empty((len(twists), 7))
    least_squares.least_deltas(_packed(matrices), _packed(twists), np.empty((6, 7)), deltas)
    return deltas


def solve(
    geometry: Geometry, flanges: np.ndarray, guesses: np.ndarray, limits: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return joints (n, 7) near `guesses` that put the flange at the poses `flanges` (n, 3, 4), and which (n,) do.

    The poses are in the base frame. The joints stay within ±`limits` (7,), in radians.
    """
    joints, reached = _packed(guesses), np.empty(len(guesses), bool)
    scratch = np.tile(NOMINAL, (FRAME_COUNT, 1, 1)), np.empty((3, 6, 7))
    least_squares.solve(geometry.model[0], _packed(flanges), _packed(limits), *scratch, joints, reached)
    return joints, reached
