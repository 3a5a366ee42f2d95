"""The shield: which moves keep their margins, or else come no nearer than the arm already is."""

import numpy as np

from rade_sim.collision.geometry import CLEAR, TOUCH, Geometry
from rade_sim.task import pose_error
from rade_sim.task.margins import DISPLACED_MARGIN, Margins

# How `correct` changes a move.
_ROUNDS = 6
_SAMPLES = np.arange(1, 9) / 8  # the shares of the way at which gaps are measured
_SURPLUS = 0.001  # metres beyond the margin that it aims for, from half of the way on
_RELEVANT = 0.003  # metres beyond that, within which a gap is a constraint
_DIFFERENCE = 1e-5  # radians, of the finite differences


def at_most(margin: float, present: np.ndarray) -> np.ndarray:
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
        self._nominal_margins = at_most(margins.nominal, geometry.nearest(joints, self._believed).clearances)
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
        kept[near] = at_most(DISPLACED_MARGIN, geometry.fixed_gaps(standing[near], placed[near]))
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

    def correct(self, row: int, target: np.ndarray, max_delta: float, limits: np.ndarray) -> np.ndarray | None:
        """Return an allowed target (7,) near the given one, within `max_delta` and `limits` (rad), or None.

        A policy sees only the believed scene, so it cannot itself tell how to avoid a displaced object. Each round
        takes the gaps as linear in the joints, and makes the least change that opens them all. If none does, it halves
        the move.
        """
        start = self._joints[row]
        lowest, highest = np.maximum(start - max_delta, -limits), np.minimum(start + max_delta, limits)
        for _ in range(_ROUNDS):
            gradients, shortfalls = self._linearised_gaps(row, target)
            change = least_change(
                np.vstack([gradients, np.eye(7), -np.eye(7)]),
                np.concatenate([shortfalls, lowest - target, target - highest]),
            )
            if change is None:
                target = (start + target) / 2
                continue
            target = np.clip(target + change, lowest, highest)
            if self.allows(np.array([row]), target[None])[0]:
                return target
        return None

    def _linearised_gaps(self, row: int, target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Measure the gaps to the extreme poses along a move, and return those that matter.

        Return their gradients (k, 7) by the target in m/rad, and by how much (k,) each must grow, in metres.
        """
        start, count = self._joints[row], self._placed.shape[1]
        shares = _SAMPLES.repeat(count)
        joints = start + shares[:, None] * (target - start)
        placed = np.tile(self._placed[row], (len(_SAMPLES), 1, 1))
        wanted = np.tile(self._displaced_margins[row], len(_SAMPLES)) + _SURPLUS * np.minimum(1, 2 * shares)
        gaps = self._geometry.fixed_gaps(joints, placed)
        near = gaps < wanted + _RELEVANT
        nudged = (joints[near, None] + _DIFFERENCE * np.eye(7)).reshape(-1, 7)
        differences = self._geometry.fixed_gaps(nudged, placed[near].repeat(7, 0)).reshape(-1, 7) - gaps[near, None]
        return differences / _DIFFERENCE * shares[near, None], wanted[near] - gaps[near]


def least_change(matrix: np.ndarray, lower: np.ndarray) -> np.ndarray | None:
    """Return the shortest x with `matrix @ x >= lower`, or None if there is none.

    This least-distance program is solved through its dual, a non-negative least squares (Lawson and Hanson's method).
    """
    from scipy.optimize import nnls  # slow to import, and only a shield under pose error needs it

    dual, unit = np.vstack([matrix.T, lower]), np.eye(matrix.shape[1] + 1)[-1]
    try:
        residual = dual @ nnls(dual, unit, maxiter=1000)[0] - unit
    except (RuntimeError, np.linalg.LinAlgError):  # it has not converged
        return None
    return -residual[:-1] / residual[-1] if abs(residual[-1]) > 1e-9 else None
