"""Jacobians, damped least squares, and the inverse kinematics that is made of them."""

import math

import numpy as np

from arl_common.jit import kernel
from rade_sim.collision.kernels.kinematics import FLANGE, axis, forward, velocity
from rade_sim.collision.kernels.vectors import Vector, along, clamp, column, cross, dot, minus, norm, store, vector

DAMPING = 1e-4
MAX_DELTA = 0.4  # radians of one joint in one iteration
ITERATIONS = 40
REACHED = 1e-5  # the largest error of a solution, in metres and in radians


@kernel
def _jacobian(frames: np.ndarray, point: Vector, matrix: np.ndarray) -> None:
    for joint in range(7):
        linear, angular = velocity(frames, joint, point), axis(frames, joint)
        for row in range(3):
            matrix[row, joint], matrix[3 + row, joint] = linear[row], angular[row]


@kernel
def _least_delta(matrix: np.ndarray, twist: np.ndarray, scratch: np.ndarray, delta: np.ndarray) -> None:
    """Fill in `delta` (7,) by Gaussian elimination of the normal equations, in `scratch` (6, 7)."""
    for i in range(6):
        for j in range(6):
            scratch[i, j] = DAMPING if i == j else 0.0
            for joint in range(7):
                scratch[i, j] += matrix[i, joint] * matrix[j, joint]
        scratch[i, 6] = twist[i]
    for pivot in range(6):  # the system is positive definite, so any order of pivots will do
        for i in range(6):
            factor = 0.0 if i == pivot else scratch[i, pivot] / scratch[pivot, pivot]
            for j in range(pivot, 7):
                scratch[i, j] -= factor * scratch[pivot, j]
    for joint in range(7):
        delta[joint] = 0.0
        for i in range(6):
            delta[joint] += matrix[i, joint] * scratch[i, 6] / scratch[i, i]


@kernel
def _pose_error(flange: np.ndarray, wanted: np.ndarray, error: np.ndarray) -> float:
    """Fill in the shift and the rotation vector (6,) from `flange` to `wanted`, and return the larger one's length."""
    sine, trace = (0.0, 0.0, 0.0), 0.0
    for index in range(3):
        sine = along(sine, cross(column(flange, index), column(wanted, index)), 0.5)
        trace += dot(column(flange, index), column(wanted, index))
    shift, angle = minus(column(wanted, 3), column(flange, 3)), math.atan2(norm(sine), (trace - 1) / 2)
    store(error, 0, shift, 1.0)
    store(error, 3, sine, angle / max(norm(sine), 1e-300))
    return max(norm(shift), angle)


@kernel
def jacobians(frames: np.ndarray, points: np.ndarray, matrices: np.ndarray) -> None:
    """Fill in the `matrices` (n, 6, 7) of `points` (n, 3) that the flange carries."""
    for k in range(len(points)):
        _jacobian(frames[k], vector(points[k]), matrices[k])


@kernel
def least_deltas(matrices: np.ndarray, twists: np.ndarray, scratch: np.ndarray, deltas: np.ndarray) -> None:
    """Fill in the shortest `deltas` (n, 7) that give the `twists` (n, 6)."""
    for k in range(len(twists)):
        _least_delta(matrices[k], twists[k], scratch, deltas[k])


@kernel
def solve(
    offsets: np.ndarray,
    flanges: np.ndarray,
    limits: np.ndarray,
    frames: np.ndarray,
    scratch: np.ndarray,
    joints: np.ndarray,
    reached: np.ndarray,
) -> None:
    """Take `joints` (n, 7) towards the poses `flanges`, and mark which have `reached` them. `scratch` is (3, 6, 7)."""
    matrix, error, delta = scratch[0], scratch[1, 0], scratch[1, 1]
    for k in range(len(joints)):
        for _ in range(ITERATIONS):
            forward(offsets, joints[k], joints[k], 0.0, frames)
            reached[k] = _pose_error(frames[FLANGE], flanges[k], error) < REACHED
            _jacobian(frames, column(frames[FLANGE], 3), matrix)
            _least_delta(matrix, error, scratch[2], delta)
            excess = 1.0
            for joint in range(7):
                excess = max(excess, abs(delta[joint]) / MAX_DELTA)
            for joint in range(7):
                joints[k, joint] = clamp(joints[k, joint] + delta[joint] / excess, -limits[joint], limits[joint])
            if reached[k]:
                break
