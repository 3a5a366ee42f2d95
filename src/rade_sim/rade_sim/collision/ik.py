"""Jacobians, and inverse kinematics by damped least squares for many flange poses at once."""

import numpy as np

from rade_sim.collision.geometry import Geometry
from rade_sim.collision.kernels.kinematics import AXIS_COLUMNS, AXIS_SIGNS, FLANGE

DAMPING = 1e-4
MAX_DELTA = 0.4  # radians of one joint in one iteration
ITERATIONS = 40
REACHED = 1e-5  # the largest error of a solution, in metres and in radians


def homogeneous(frames: np.ndarray) -> np.ndarray:
    """Return frames (..., 3, 4) as matrices (..., 4, 4)."""
    return np.concatenate([frames, np.broadcast_to([0, 0, 0, 1], (*frames.shape[:-2], 1, 4))], axis=-2)


def jacobians(frames: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return the Jacobians (n, 6, 7) of `points` (n, 3) that the flange carries, given `Geometry.frames`.

    Rows 0 to 2 are the point's velocity and rows 3 to 5 the angular velocity, per radian and in the base frame.
    """
    axes = np.stack([AXIS_SIGNS[joint] * frames[:, joint + 1, :, AXIS_COLUMNS[joint]] for joint in range(7)], axis=1)
    origins = frames[:, 1 : FLANGE + 1, :, 3]
    linear = np.cross(axes, points[:, None] - origins)
    return np.concatenate([linear, axes], axis=2).transpose(0, 2, 1)


def least_deltas(matrices: np.ndarray, twists: np.ndarray) -> np.ndarray:
    """Return the shortest joint deltas (n, 7) that give the twists (n, 6), damped near singularities."""
    squares = matrices @ matrices.transpose(0, 2, 1) + DAMPING * np.eye(6)
    return (matrices.transpose(0, 2, 1) @ np.linalg.solve(squares, twists[..., None]))[..., 0]


def solve(
    geometry: Geometry, flanges: np.ndarray, guesses: np.ndarray, limits: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return joints (n, 7) near `guesses` that put the flange at the poses `flanges` (n, 3, 4), and which (n,) do.

    The poses are in the base frame. The joints stay within ±`limits` (7,), in radians.
    """
    from scipy.spatial.transform import Rotation  # slow to import, and most commands never need it

    joints = np.array(guesses)
    going = np.arange(len(joints))
    for _ in range(ITERATIONS):
        if not len(going):
            break
        frames = geometry.frames(joints[going])
        flange, wanted = frames[:, FLANGE], flanges[going]
        rotations = Rotation.from_matrix(wanted[:, :3, :3] @ flange[:, :, :3].transpose(0, 2, 1)).as_rotvec()
        errors = np.hstack([wanted[:, :3, 3] - flange[:, :, 3], rotations])
        deltas = least_deltas(jacobians(frames, flange[:, :, 3]), errors)
        excess = np.maximum(1, np.abs(deltas).max(1, keepdims=True) / MAX_DELTA)
        joints[going] = np.clip(joints[going] + deltas / excess, -limits, limits)
        going = going[np.abs(errors).max(1) >= REACHED]
    return joints, ~np.isin(np.arange(len(joints)), going)
