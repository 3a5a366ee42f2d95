"""Choosing a move from what a policy proposes. It knows only the joints, and where the fixed object is believed to be.

The monitor and the Python controller both choose by this.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from arl_common.jit import kernel
from rade_sim.task.rules import Rules
from rade_sim.task.shield import Shield

Propose = Callable[[np.ndarray, int], np.ndarray]  # from worlds and the attempt, to their deltas (n, 7) in radians


@kernel
def _clip(deltas: np.ndarray, max_delta: float, joints: np.ndarray, limits: np.ndarray, targets: np.ndarray) -> bool:
    """Clip `deltas` (n, 7) in place and fill in `targets` (n, 7), in radians. Return whether all deltas were finite."""
    for k in range(len(deltas)):
        for j in range(7):
            if not np.isfinite(deltas[k, j]):
                return False
            deltas[k, j] = min(max(deltas[k, j], -max_delta), max_delta)
            targets[k, j] = min(max(joints[k, j] + deltas[k, j], -limits[j]), limits[j])
    return True


class Choice(NamedTuple):
    """One move for each of n worlds, in radians."""

    deltas: np.ndarray  # (n, 7) as they were asked for, where a joint's limit cuts the move short
    targets: np.ndarray  # (n, 7)
    refused: np.ndarray | None  # (n,) where no move was allowed; None if moves are not checked


class Chooser:
    """Clips and shields moves. `halt` stops an arm whose policy has asked for what is no move, and raises `Aborted`."""

    def __init__(self, rules: Rules, halt: Callable[[str], object] | None = None) -> None:
        self._rules, self._halt = rules, halt
        settings = rules.settings
        if settings.shield:
            self._tries = settings.shield_tries
        elif settings.capabilities.can_teleport:
            self._tries = ()
        else:  # an arm's moves are always checked, though only the shield gives the policy more tries
            self._tries = settings.shield_tries[:1]

    def choose(self, worlds: np.ndarray, joints: np.ndarray, believed: np.ndarray, propose: Propose) -> Choice:
        """Choose the protagonist's moves from `joints` (n, 7), with the fixed object at the offsets `believed`."""
        rules = self._rules
        deltas, targets = self.clip(propose(worlds, 0), joints, rules.max_delta)
        if not self._tries:
            return Choice(deltas, targets, None)
        refused = np.ones(len(joints), bool)
        shield = Shield(rules.geometry, rules.margins, joints, believed)
        for attempt, length in enumerate(self._tries):
            rows = np.flatnonzero(refused)
            if attempt > 0:  # the first try is already in `deltas` and `targets`
                proposed = length * propose(worlds[rows], attempt)
                deltas[rows], targets[rows] = self.clip(proposed, joints[rows], rules.max_delta)
            rows = rows[shield.keeps_margin(rows, targets[rows])]
            allowed = shield.allows_for_error(rows, targets[rows])
            refused[rows[allowed]] = False
            if rules.settings.shield:
                for row in rows[~allowed]:  # those that only the pose error stands in the way of
                    corrected = shield.correct(row, targets[row], rules.max_delta, rules.limits)
                    if corrected is not None:
                        targets[row] = corrected
                        deltas[row] = corrected - joints[row]
                        refused[row] = False
            if not refused.any():
                break
        return Choice(deltas, targets, refused)

    def clip(self, proposed: np.ndarray, joints: np.ndarray, max_delta: float) -> tuple[np.ndarray, np.ndarray]:
        """Return the deltas, clipped to `max_delta`, and the targets, clipped to the joint limits."""
        deltas = np.array(proposed, np.float64, order="C")
        targets = np.empty_like(joints)
        error: Exception
        if deltas.shape != joints.shape:
            error = ValueError(f"joint deltas must have the shape {joints.shape}, but have {deltas.shape}")
        elif not _clip(deltas, max_delta, joints, self._rules.limits, targets):
            error = FloatingPointError("the policy asked for a non-finite joint delta; no move was made")
        else:
            return deltas, targets
        if self._halt:
            self._halt(str(error))
        raise error
