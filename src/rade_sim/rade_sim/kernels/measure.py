"""What is measured at one pose: clearance, the held centre, and the features that a policy sees."""

import math

import numpy as np

from rade_sim.jit import kernel
from rade_sim.kernels.distance import Forest, closest_pair
from rade_sim.kernels.kinematics import FLANGE, forward, place_fixed, velocity
from rade_sim.kernels.vectors import along, column, dot, minus, store, to_local, to_world, unit, vector

# Name and width of each feature, in order. The scales in `features_all` bring each near the range -2 to 2.
FEATURES = (
    ("joints", 7),
    ("held_centre_from_fixed_centre", 3),
    ("flange_axes", 9),
    ("direction_away_from_fixed", 3),
    ("nearest_fixed_point_in_flange_frame", 3),
    ("gap_between_objects", 1),
    ("clearance", 1),
    ("gap_per_joint", 7),
    ("distance_per_joint", 7),
)


@kernel
def held_centres(
    lengths: np.ndarray, centre: np.ndarray, joints: np.ndarray, frames: np.ndarray, out: np.ndarray
) -> None:
    """Fill in where the point `centre` of the flange frame is at each pose."""
    for pose in range(len(joints)):
        forward(lengths, joints[pose], joints[pose], 0.0, frames)
        store(out[pose], 0, to_world(frames[FLANGE], vector(centre)), 1.0)


@kernel
def frames_all(lengths: np.ndarray, joints: np.ndarray, frames: np.ndarray) -> None:
    """Fill in the links' frames for each pose."""
    for pose in range(len(joints)):
        forward(lengths, joints[pose], joints[pose], 0.0, frames[pose])


@kernel
def nearest_all(
    lengths: np.ndarray,
    bodies: np.ndarray,
    points: np.ndarray,
    forest: Forest,
    pairs: np.ndarray,
    joints: np.ndarray,
    displacements: np.ndarray,
    frames: np.ndarray,
    clearances: np.ndarray,
    closest: np.ndarray,
    witnesses: np.ndarray,
) -> None:
    """Fill in each pose's clearance, its closest pair, and the closest points (2, 3) of their surfaces."""
    for pose in range(len(joints)):
        place_fixed(frames, displacements[pose % len(displacements)])
        forward(lengths, joints[pose], joints[pose], 0.0, frames)
        clearances[pose], pair, here, there = closest_pair(bodies, points, forest, pairs, frames, np.inf)
        closest[pose], towards = pair, unit(minus(there, here))
        store(witnesses[pose, 0], 0, along(here, towards, bodies[pairs[pair, 0]].radius), 1.0)
        store(witnesses[pose, 1], 0, along(there, towards, -bodies[pairs[pair, 1]].radius), 1.0)


@kernel
def features_all(
    lengths: np.ndarray,
    bodies: np.ndarray,
    points: np.ndarray,
    forest: Forest,
    pairs: np.ndarray,
    object_pairs: int,
    centres: np.ndarray,
    joints: np.ndarray,
    frames: np.ndarray,
    out: np.ndarray,
) -> None:
    """Fill in FEATURES for each pose. The first `object_pairs` pairs are the held object against the fixed one."""
    for pose in range(len(joints)):
        forward(lengths, joints[pose], joints[pose], 0.0, frames)
        flange, row = frames[FLANGE], out[pose]
        gap, _, here, there = closest_pair(bodies, points, forest, pairs[:object_pairs], frames, np.inf)
        clearance = closest_pair(bodies, points, forest, pairs[object_pairs:], frames, gap)[0]
        held = to_world(flange, vector(centres[0]))
        apart, away = minus(held, vector(centres[1])), unit(minus(here, there))
        store(row, 7, apart, 8.0)
        for k in range(3):
            store(row, 10 + 3 * k, column(flange, k), 1.0)
        store(row, 19, away, 1.0)
        nearest = minus(to_local(flange, there), vector(centres[0]))
        store(row, 22, nearest, 25 / math.sqrt(1 + 100 * dot(nearest, nearest)))
        row[25], row[26] = 2 * math.tanh(gap / 0.04), 2 * math.tanh(clearance / 0.04)
        for joint in range(7):
            row[joint] = joints[pose, joint]
            row[27 + joint] = 3 * dot(away, velocity(frames, joint, here))
            row[34 + joint] = 2 * dot(unit(apart), velocity(frames, joint, held))
