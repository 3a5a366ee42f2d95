"""What a move must keep clear of: the believed scene, and the fixed object wherever its pose error may put it.

The error is a box of six dimensions. Near any one point of contact a gap changes almost linearly across that box, so
it is least at a corner. The 64 corners therefore stand for the box, with DISPLACED_MARGIN for what is not linear.
"""

import functools
import itertools
from typing import NamedTuple, Self

import numpy as np

from rade_sim.collision.geometry import CLEAR, Geometry
from rade_sim.task import pose_error
from rade_sim.task.settings import USUAL_ROTATION

DISPLACED_MARGIN = 0.001  # metres, from the fixed object at each extreme pose
_CORNERS = np.array(list(itertools.product((-1.0, 1.0), repeat=6)))


class Margins(NamedTuple):
    """Keep `nominal` (m) from everything as it is believed to be, and allow for a `pose_error` (mm)."""

    nominal: float
    pose_error: float = 0.0
    rotation_per_mm: float = USUAL_ROTATION  # degrees for each mm of that error
    placement: tuple[float, ...] = (0.0,) * 6  # the offset at which the fixed object is believed to be

    def at(self, offset: np.ndarray) -> Self:
        """Return the same margins about a fixed object that is believed to be at `offset` (6,)."""
        return self._replace(placement=tuple(offset.tolist()))

    @property
    def believed(self) -> np.ndarray:
        """The `placement` as offsets (1, 6)."""
        return np.array([self.placement])

    def believed_pose(self, centre: np.ndarray) -> np.ndarray:
        """Return the `placement` as a transform (1, 3, 4) of a fixed object with this `centre` (3,)."""
        return _believed_pose(self.placement, *centre)

    @property
    def error_bounds(self) -> np.ndarray:
        """The largest offset (6,) of the fixed object on each axis."""
        return pose_error.bounds(self.pose_error, self.rotation_per_mm)

    @property
    def extreme_errors(self) -> np.ndarray:
        """The offsets (64, 6) at the corners of the pose error; none (0, 6) if there is no error."""
        if not self.pose_error:
            return np.empty((0, 6))
        return _CORNERS * self.error_bounds

    def extreme_poses(self, centre: np.ndarray) -> np.ndarray:
        """Return the transforms (k, 3, 4) of a fixed object with this `centre` (3,), at the `extreme_errors`."""
        return _extreme_poses(self, *centre) if self.pose_error else np.empty((0, 3, 4))

    def error_reach(self, geometry: Geometry) -> float:
        """Return the gap (m) to the believed fixed object beyond which the pose error does not matter."""
        return float(pose_error.travel(geometry, self.error_bounds[None])[0]) + DISPLACED_MARGIN


@functools.lru_cache(8)  # a planner asks at every motion
def _extreme_poses(margins: Margins, *centre: float) -> np.ndarray:
    errors = margins.extreme_errors
    return pose_error.displacements(
        pose_error.combined(margins.believed.repeat(len(errors), 0), errors), np.array(centre)
    )


@functools.lru_cache(8)
def _believed_pose(placement: tuple[float, ...], *centre: float) -> np.ndarray:
    return pose_error.displacements(np.array([placement]), np.array(centre))


def slack(geometry: Geometry, joints: np.ndarray, margins: Margins) -> np.ndarray:
    """Return by how much (m) the arm keeps the margins at each of `joints` (n, 7). It is negative where it does not."""
    least = geometry.nearest(joints, margins.believed_pose(geometry.fixed_centre)).clearances - margins.nominal
    if not margins.pose_error:
        return least
    standing = joints.repeat(len(_CORNERS), 0)
    gaps = geometry.fixed_gaps(standing, margins.extreme_poses(geometry.fixed_centre)) - DISPLACED_MARGIN
    # A gap does not tell how deep two meshes overlap, or that one has passed through the other. Sliding there does.
    errors = np.tile(margins.extreme_errors, (len(joints), 1))
    believed = margins.believed.repeat(len(errors), 0)
    shares = pose_error.clear_shares(geometry, standing, errors, DISPLACED_MARGIN / 2, believed)
    blocked_way = (1 - shares) * pose_error.travel(geometry, errors)
    gaps = np.where(blocked_way > 0, -DISPLACED_MARGIN - blocked_way, gaps)
    return np.minimum(least, gaps.reshape(len(joints), -1).min(1))


def displaced_contact(geometry: Geometry, starts: np.ndarray, ends: np.ndarray, margins: Margins) -> int:
    """Return a pair that comes within DISPLACED_MARGIN on any of the moves (n, 7) at an extreme pose, or CLEAR."""
    if not margins.pose_error:
        return CLEAR
    reach = np.array([margins.error_reach(geometry)])
    believed = margins.believed_pose(geometry.fixed_centre)
    near = geometry.swept_check(starts, ends, believed, reach, fixed_only=True).contacts != CLEAR
    if not near.any():
        return CLEAR
    placed = margins.extreme_poses(geometry.fixed_centre)
    margin = np.array([DISPLACED_MARGIN])
    starts, ends = starts[near].repeat(len(placed), 0), ends[near].repeat(len(placed), 0)
    return int(geometry.swept_check(starts, ends, placed, margin, fixed_only=True).contacts.max())
