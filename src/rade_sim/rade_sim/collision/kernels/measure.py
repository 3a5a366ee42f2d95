"""What is measured at one configuration: frames, the held centre and clearance. Lengths are in metres.

`joints` are (n, 7). `displacements` and `grasps` are (n, 3, 4), or (1, 3, 4) for all rows alike.
"""

import numpy as np

from arl_common.jit import kernel
from rade_sim.collision.kernels.distance import Bvh, closest_pair
from rade_sim.collision.kernels.kinematics import FLANGE, forward, place_fixed, place_held
from rade_sim.collision.kernels.vectors import along, minus, store, to_world, unit, vector


@kernel
def in_workspace(workspace: np.ndarray, centre: np.ndarray) -> bool:
    """Tell whether a point (3,) is in the box whose lowest and highest corners are `workspace` (2, 3), or on it."""
    inside = True
    for axis in range(3):
        inside &= workspace[0, axis] <= centre[axis] <= workspace[1, axis]
    return inside


@kernel
def in_workspace_all(workspace: np.ndarray, centres: np.ndarray, out: np.ndarray) -> None:
    """Fill `out` (n,) with `in_workspace` for each of `centres` (n, 3)."""
    for row in range(len(centres)):
        out[row] = in_workspace(workspace, centres[row])


@kernel
def held_centres(
    offsets: np.ndarray, centre: np.ndarray, joints: np.ndarray, grasps: np.ndarray, frames: np.ndarray, out: np.ndarray
) -> None:
    """Fill `out` (n, 3) with where the point `centre` of the held object's frame is in the base frame."""
    for row in range(len(joints)):
        forward(offsets, joints[row], joints[row], 0.0, frames)
        in_flange_frame = to_world(grasps[row % len(grasps)], vector(centre))
        store(out[row], 0, to_world(frames[FLANGE], in_flange_frame), 1.0)


@kernel
def frames_all(offsets: np.ndarray, joints: np.ndarray, grasps: np.ndarray, frames: np.ndarray) -> None:
    """Fill in the frames of the moving links and of the held object, in `frames` (n, FRAME_COUNT, 3, 4)."""
    for row in range(len(joints)):
        forward(offsets, joints[row], joints[row], 0.0, frames[row])
        place_held(frames[row], grasps[row % len(grasps)])


@kernel
def nearest_all(
    offsets: np.ndarray,
    bodies: np.ndarray,
    points: np.ndarray,
    bvh: Bvh,
    pairs: np.ndarray,
    joints: np.ndarray,
    displacements: np.ndarray,
    grasps: np.ndarray,
    frames: np.ndarray,
    clearances: np.ndarray,
    closest: np.ndarray,
    witnesses: np.ndarray,
) -> None:
    """Fill in each row's clearance, its closest pair, and their surfaces' closest points (2, 3) in the base frame."""
    for row in range(len(joints)):
        place_fixed(frames, displacements[row % len(displacements)])
        forward(offsets, joints[row], joints[row], 0.0, frames)
        place_held(frames, grasps[row % len(grasps)])
        clearances[row], pair, here, there = closest_pair(bodies, points, bvh, pairs, frames, np.inf)
        closest[row] = pair
        towards = unit(minus(there, here))
        store(witnesses[row, 0], 0, along(here, towards, bodies[pairs[pair, 0]].radius), 1.0)
        store(witnesses[row, 1], 0, along(there, towards, -bodies[pairs[pair, 1]].radius), 1.0)
