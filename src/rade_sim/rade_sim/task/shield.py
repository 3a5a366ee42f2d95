"""The shield: which moves keep their margins, or else come no nearer than the arm already is."""

import numpy as np

from rade_sim.collision.geometry import CLEAR, TOUCH, Geometry
from rade_sim.task import pose_error
from rade_sim.task.margins import DISPLACED_MARGIN, Margins

# What `sidestep` adds to a move, as shares of the largest delta: rounds of ever larger changes, in both directions.
_SIZES = (0.1, 0.2, 0.35, 0.5)
_PER_ROUND = 8
_DIRECTIONS = np.random.default_rng(0).uniform(-1, 1, (len(_SIZES), _PER_ROUND // 2, 7))
_SIDESTEPS = [size * np.vstack([directions, -directions]) for size, directions in zip(_SIZES, _DIRECTIONS, strict=True)]


def _at_most(margin: float, present: np.ndarray) -> np.ndarray:
    """Return margins (m) that a move can keep if it sets out with the `present` gaps."""
    return np.clip(present - TOUCH - 1e-9, 0.0, margin)


def _for_each(transforms: np.ndarray, count: int) -> np.ndarray:
    """Return `count` transforms (count, 3, 4), given as many or one for all."""
    return transforms if len(transforms) == count else transforms.repeat(count, 0)


class Shield:
    """Judges moves that set out from `joints` (n, 7). Its methods take the `rows` of these, and a target for each.

    The fixed object cannot be where the arm stands now. So an extreme pose that is in the way is taken back towards
    the believed one until it is not.
    """

    def __init__(
        self, geometry: Geometry, margins: Margins, joints: np.ndarray, believed: np.ndarray | None = None
    ) -> None:
        """`believed` (n, 6) are the offsets at which the fixed object is taken to be; by default, none."""
        believed = np.zeros((len(joints), 6)) if believed is None else believed
        self._geometry, self._joints = geometry, joints
        self._error = margins.pose_error
        self._believed = _for_each(pose_error.displacements(believed, geometry.fixed_centre), len(joints))
        self._nominal_margins = _at_most(margins.nominal, geometry.nearest(joints, self._believed).clearances)
        if not margins.pose_error:
            return
        self._reach = margins.error_reach(geometry)
        # From here on, arrays have a row for each extreme pose of each of `joints`.
        count = len(margins.extreme_errors)
        errors = np.tile(margins.extreme_errors, (len(joints), 1))
        standing = joints.repeat(count, 0)
        believed = believed.repeat(count, 0)
        near = (geometry.fixed_gaps(joints, self._believed) < self._reach + TOUCH).repeat(count)
        shares = pose_error.clear_shares(geometry, standing[near], errors[near], DISPLACED_MARGIN, believed[near])
        errors[near] *= shares[:, None]
        placed = _for_each(pose_error.in_error(geometry, believed, errors), len(errors))
        kept = np.full(len(errors), DISPLACED_MARGIN)
        kept[near] = _at_most(DISPLACED_MARGIN, geometry.fixed_gaps(standing[near], placed[near]))
        self._placed = placed.reshape(-1, count, 3, 4)  # the extreme poses that remain possible
        self._displaced_margins = kept.reshape(-1, count)  # the margin (m) to keep from each

    def keeps_margin(self, rows: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Tell which moves keep the margin in the scene as it is believed to be."""
        swept = self._geometry.swept_check(
            self._joints[rows], targets, self._believed[rows], self._nominal_margins[rows]
        )
        return swept.contacts == CLEAR

    def allows_for_error(self, rows: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Tell which moves stay clear of the fixed object wherever it may be."""
        allowed = np.ones(len(rows), bool)
        if not self._error:
            return allowed
        geometry = self._geometry
        starts = self._joints[rows]
        count = self._placed.shape[1]
        reach = np.array([self._reach])
        near = geometry.swept_check(starts, targets, self._believed[rows], reach, fixed_only=True).contacts != CLEAR
        if near.any():
            starts, targets = starts[near].repeat(count, 0), targets[near].repeat(count, 0)
            placed = self._placed[rows[near]].reshape(-1, 3, 4)
            margins = self._displaced_margins[rows[near]].ravel()
            contacts = geometry.swept_check(starts, targets, placed, margins, fixed_only=True).contacts
            allowed[near] = (contacts == CLEAR).reshape(-1, count).all(1)
        return allowed

    def allows(self, rows: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Tell which moves pass both `keeps_margin` and `allows_for_error`."""
        allowed = self.keeps_margin(rows, targets)
        allowed[allowed] = self.allows_for_error(rows[allowed], targets[allowed])
        return allowed

    def sidestep(self, rows: np.ndarray, targets: np.ndarray, max_delta: float, limits: np.ndarray) -> np.ndarray:
        """Return for each target (n, 7) an allowed one nearby, within `max_delta` and `limits` (rad); else NaN.

        A policy sees only the scene as written, so it cannot itself tell how to avoid a displaced object.
        """
        found = np.full_like(targets, np.nan)
        pending = np.arange(len(rows))
        for changes in _SIDESTEPS:
            starts = self._joints[rows[pending], None]
            others = np.clip(targets[pending, None] + max_delta * changes, starts - max_delta, starts + max_delta)
            others = others.clip(-limits, limits)
            allowed = self.allows(rows[pending].repeat(_PER_ROUND), others.reshape(-1, 7)).reshape(-1, _PER_ROUND)
            done = allowed.any(1)
            found[pending[done]] = others[done, allowed[done].argmax(1)]
            pending = pending[~done]
            if not len(pending):
                break
        return found
