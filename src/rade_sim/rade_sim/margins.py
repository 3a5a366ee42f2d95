"""What a move must keep clear of: the scene as written, and the fixed object wherever its pose error may put it.

The error is a box of six dimensions. Near any one point of contact a gap changes almost linearly across that box, so
it is least at a corner. The 64 corners therefore stand for the box, with DISPLACED_MARGIN for what is not linear.
"""

import functools
import itertools
from typing import NamedTuple

import numpy as np

from rade_sim import pose_error
from rade_sim.geometry import CLEAR, Geometry

DISPLACED_MARGIN = 0.001  # metres, from the fixed object at each extreme pose
_CORNERS = np.array(list(itertools.product((-1.0, 1.0), repeat=6)))


class Margins(NamedTuple):
    """Keep `nominal` (m) from everything as the scene has it, and allow for a `pose_error` (mm) of the fixed object."""

    nominal: float
    pose_error: float = 0.0


def extreme_offsets(millimetres: float) -> np.ndarray:
    """Return the offsets (64, 6) at the corners of a pose error; none (0, 6) if there is no error."""
    return _CORNERS * pose_error.bounds(millimetres) if millimetres else _CORNERS[:0]


def extreme_poses(millimetres: float, centre: np.ndarray) -> np.ndarray:
    """Return the `extreme_offsets` as transforms (k, 3, 4) of a fixed object with this centre."""
    return _extreme_poses(millimetres, *centre) if millimetres else np.empty((0, 3, 4))


@functools.lru_cache(8)  # a planner asks at every motion
def _extreme_poses(millimetres: float, *centre: float) -> np.ndarray:
    return pose_error.displacements(extreme_offsets(millimetres), np.array(centre))


def error_reach(geometry: Geometry, millimetres: float) -> float:
    """Return the gap (m) to the nominal fixed object beyond which a pose error does not matter."""
    return float(pose_error.travel(geometry, pose_error.bounds(millimetres)[None])[0]) + DISPLACED_MARGIN


def slack(geometry: Geometry, poses: np.ndarray, margins: Margins) -> np.ndarray:
    """Return by how much (m) each of the poses (n, 7) keeps the margins. It is negative for one that does not."""
    least = geometry.nearest(poses).clearances - margins.nominal
    if not margins.pose_error:
        return least
    offsets, placed = extreme_offsets(margins.pose_error), extreme_poses(margins.pose_error, geometry.fixed_centre)
    standing = poses.repeat(len(offsets), 0)
    gaps = geometry.fixed_gaps(standing, placed) - DISPLACED_MARGIN
    # A gap does not tell how deep two meshes overlap, or that one has passed through the other. Sliding there does.
    offsets = np.tile(offsets, (len(poses), 1))
    left = (1 - pose_error.clear_shares(geometry, standing, offsets, DISPLACED_MARGIN / 2)) * pose_error.travel(
        geometry, offsets
    )
    gaps = np.where(left > 0, -DISPLACED_MARGIN - left, gaps)
    return np.minimum(least, gaps.reshape(len(poses), -1).min(1))


def displaced_contact(geometry: Geometry, starts: np.ndarray, ends: np.ndarray, millimetres: float) -> int:
    """Return a pair that comes within DISPLACED_MARGIN on any of the moves (n, 7) at an extreme pose, or CLEAR."""
    if not millimetres:
        return CLEAR
    reach = np.array([error_reach(geometry, millimetres)])
    near = geometry.sweep(starts, ends, margins=reach, fixed_only=True).contacts != CLEAR
    if not near.any():
        return CLEAR
    placed, margin = extreme_poses(millimetres, geometry.fixed_centre), np.array([DISPLACED_MARGIN])
    starts, ends = starts[near].repeat(len(placed), 0), ends[near].repeat(len(placed), 0)
    return int(geometry.sweep(starts, ends, placed, margin, fixed_only=True).contacts.max())
