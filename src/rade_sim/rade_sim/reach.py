"""Moving the flange in space: Jacobians, and inverse kinematics for many poses at once."""

import numpy as np
from scipy.spatial.transform import Rotation

from rade_sim.geometry import Geometry
from rade_sim.kernels.kinematics import FLANGE

DAMPING, LONGEST_STEP, ITERATIONS, REACHED = 1e-4, 0.4, 40, 1e-5


def homogeneous(frames: np.ndarray) -> np.ndarray:
    """Return frames (..., 3, 4) as matrices (..., 4, 4)."""
    return np.concatenate([frames, np.broadcast_to([0, 0, 0, 1], (*frames.shape[:-2], 1, 4))], axis=-2)


def jacobians(frames: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return (n, 6, 7): how a carried point moves, then how the flange turns, with each joint."""
    axes = np.stack([frames[:, joint + 1, :, 2 - joint % 2] * (-1 if joint == 3 else 1) for joint in range(7)], axis=1)
    return np.concatenate([np.cross(axes, points[:, None] - frames[:, 1:8, :, 3]), axes], axis=2).transpose(0, 2, 1)


def least_steps(matrices: np.ndarray, twists: np.ndarray) -> np.ndarray:
    """Return the shortest joint steps (n, 7) that give the twists (n, 6), damped near singular poses."""
    squares = matrices @ matrices.transpose(0, 2, 1) + DAMPING * np.eye(6)
    return (matrices.transpose(0, 2, 1) @ np.linalg.solve(squares, twists[..., None]))[..., 0]


def solve(
    geometry: Geometry, flanges: np.ndarray, guesses: np.ndarray, limits: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return poses near `guesses` at which the flange has the frames (n, 3, 4), and which of them do."""
    poses = np.array(guesses)
    for _ in range(ITERATIONS):
        frames = geometry.frames(poses)
        flange = frames[:, FLANGE]
        turns = Rotation.from_matrix(flanges[:, :3, :3] @ flange[:, :, :3].transpose(0, 2, 1)).as_rotvec()
        errors = np.hstack([flanges[:, :3, 3] - flange[:, :, 3], turns])
        steps = least_steps(jacobians(frames, flange[:, :, 3]), errors)
        poses = (poses + steps / np.maximum(1, np.abs(steps).max(1, keepdims=True) / LONGEST_STEP)).clip(
            -limits, limits
        )
    return poses, np.abs(errors).max(1) < REACHED
