"""What an arm has found out about the fixed object, and how unlikely that makes a guess of its pose.

A cost is the negative logarithm of a likelihood. Joints are (7,), in radians.
"""

from typing import NamedTuple, Self

import numpy as np

from rade_sim.collision.contact import pressing
from rade_sim.collision.geometry import CLEAR, Geometry

BLOCKED_COST = 7.0  # of a guess that is in the way of a line on which nothing was felt
UNFELT = 0.001  # metres of overlap that a line may have had
_GRAZE_SHIFTS = 1.5 * UNFELT * np.vstack([np.zeros(3), np.eye(3), -np.eye(3)])
ROUGHLY = 0.002  # metres: the tolerance of swept checks that only weigh guesses
TOUCH_GAPS = (-0.002, 0.0)  # metres: the gaps at which a touch is felt
GAP_ERROR = 0.0007  # metres: the standard deviation beyond those
FRICTION_ANGLE, ANGLE_ERROR = np.radians(20), np.radians(15)  # the same, of the force from the contact's normal
# Where two points touch at once, the force may be at a right angle to either normal, but it never pulls.
_ASKEW_COST, _PULLING_COST, _PULLING_ANGLE = 4.0, 8.0, np.radians(110)


class Poses(NamedTuple):
    """Guesses as the transforms (n, 3, 4) that `Geometry` takes."""

    placed: np.ndarray
    grasps: np.ndarray

    def take(self, rows: np.ndarray | slice) -> Self:
        """Return some of them."""
        return type(self)(self.placed[rows], self.grasps[rows])

    def repeated(self, joints: np.ndarray) -> np.ndarray:
        """Return the same `joints` (7,) for each of them."""
        return np.tile(joints, (len(self.placed), 1))


class ClearLine(NamedTuple):
    """The arm went along this line, and felt nothing."""

    start: np.ndarray
    end: np.ndarray

    def costs(self, geometry: Geometry, poses: Poses) -> np.ndarray:
        """Return the cost (n,) of each guess."""
        has_mesh = geometry.pair_has_mesh[geometry.fixed_pairs]
        blocked = self._meets(geometry, poses, geometry.fixed_pairs[~has_mesh], -UNFELT)
        if not has_mesh.any():
            return BLOCKED_COST * blocked
        # Meshes have no depth, so theirs is a graze if the line is clear with the fixed object shifted a little.
        rows = np.flatnonzero(~blocked)
        for shift in _GRAZE_SHIFTS:
            shifted = poses.take(rows)
            shifted.placed[:, :, 3] += shift
            rows = rows[self._meets(geometry, shifted, geometry.fixed_pairs[has_mesh], 0.0)]
            if not len(rows):
                break
        blocked[rows] = True
        return BLOCKED_COST * blocked

    def _meets(self, geometry: Geometry, poses: Poses, among: np.ndarray, margin: float) -> np.ndarray:
        """Tell (n,) for which guesses the line brings one of the pairs `among` within `margin` (m)."""
        starts, ends, margins = poses.repeated(self.start), poses.repeated(self.end), np.array([margin])
        swept = geometry.swept_check(
            starts, ends, poses.placed, margins, grasps=poses.grasps, among=among, tolerance=ROUGHLY
        )
        return swept.contacts != CLEAR


class FeltTouch(NamedTuple):
    """The held object touched the fixed one at these joints."""

    joints: np.ndarray
    away: np.ndarray  # (3,) the direction of the force on it if that is `measured`, or else the one it came from
    measured: bool

    def costs(self, geometry: Geometry, poses: Poses) -> np.ndarray:
        """Return the cost (n,) of each guess."""
        contact = pressing(geometry, poses.repeated(self.joints), poses.placed, poses.grasps, self.away)
        misses = np.abs(contact.gaps - np.clip(contact.gaps, *TOUCH_GAPS)) / GAP_ERROR
        # Beyond three deviations it rises only in proportion, so that far guesses are still told apart.
        costs = np.where(misses < 3, misses**2 / 2, 3 * misses - 4.5)
        if self.measured:
            angles = np.arccos(np.clip(contact.normals @ self.away, -1, 1))
            askew = np.minimum((np.maximum(angles - FRICTION_ANGLE, 0) / ANGLE_ERROR) ** 2 / 2, _ASKEW_COST)
            costs += np.where(angles > _PULLING_ANGLE, _PULLING_COST, askew)
        return costs


Evidence = ClearLine | FeltTouch
