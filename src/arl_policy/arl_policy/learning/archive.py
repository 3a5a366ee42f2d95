"""An archive of states that clear moves have reached from the training starts, and from which episodes set out."""

from collections.abc import Callable

import numpy as np

from arl_policy.learning.state import Stored

CELL, SHELL, SHELLS = 0.2, 0.1, 20  # a cell's edge and a shell's thickness in the state's units, and how many shells
ROOT_SHARE = 0.05  # of draws, which are the training starts themselves
RETRY_WEIGHT = 30  # how much likelier a state is drawn after a failure there
YOUNG_SHELL = 8  # a shell of this many cells is drawn half as often as a full one
STUCK = 0.25  # the success rate that counts as stuck, of episodes that begin no nearer to success than a training start
LEADS = 8  # states that lead out from such a start
_SLOT_BITS, _MIXER = 16, np.uint64(0x9E3779B97F4A7C15)


class Archive:
    """One state for each cell of a grid, so that a place which is reached often still counts once.

    Cells are grouped in shells around the nearest training start, and shells are drawn evenly. So the
    archive spreads outward at a steady pace, and every training start's neighbourhood stays well covered.
    """

    def __init__(self, roots: np.ndarray) -> None:
        self._roots = roots
        self._states = np.zeros((1 << _SLOT_BITS, roots.shape[1]))
        self._shells = np.full(1 << _SLOT_BITS, -1)  # -1 marks an empty slot
        self._visits = np.zeros(1 << _SLOT_BITS, np.int64)
        self._failed = np.zeros(1 << _SLOT_BITS, bool)

    def add(self, states: np.ndarray, failed: bool) -> None:
        """File `states`, except those beyond the last shell."""
        distances = np.linalg.norm(states[:, None] - self._roots, axis=2)
        shells = (distances.min(1) / SHELL).astype(np.int64)
        near = shells < SHELLS
        slots = _slots(states[near])
        self._states[slots], self._shells[slots] = states[near], (distances.argmin(1) * SHELLS + shells)[near]
        self._failed[slots] = failed
        self._visits[slots] += 1

    def leads(self, starts: np.ndarray, won: np.ndarray, way_left: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """Return states that lead out from the training starts at which a round of episodes was stuck.

        A way out with turns is seldom found from its far end, but is soon learned backwards from its exit. So these are
        the failed starts with the least way left; or, where no episode has been won, such states of the archive.
        """
        roots, found = np.linalg.norm(starts[:, None] - self._roots, axis=2).argmin(1), [starts[:0]]
        behind = way_left(starts) >= way_left(self._roots)[roots]
        for root in np.unique(roots[behind]):
            if won[(own := roots == root) & behind].mean() < STUCK:
                states = starts[own & ~won] if won[own].any() else self._states[self._shells // SHELLS == root]
                left = way_left(states)
                found.append(states[left < np.sort(left)[: LEADS + 1].max(initial=-np.inf)])  # none, if all are alike
        return np.vstack(found)

    def for_episodes(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Draw states, above all those where the protagonist has failed and not tried again."""
        filled = np.flatnonzero(self._shells >= 0)
        states, slots = self._draw(filled, 1 + RETRY_WEIGHT * self._failed[filled], count, rng)
        self._failed[slots] = False
        return states

    def for_scouts(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Draw states, above all those in cells that have seldom been visited."""
        filled = np.flatnonzero(self._shells >= 0)
        states, slots = self._draw(filled, 1 / self._visits[filled], count, rng)
        self._visits[slots] += 1
        return states

    def _draw(
        self, filled: np.ndarray, weights: np.ndarray, count: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        states = self._roots[rng.integers(len(self._roots), size=count)]
        if not len(filled):
            return states, filled
        shells = self._shells[filled]
        chances = weights / (np.bincount(shells, weights)[shells] * (1 + YOUNG_SHELL / np.bincount(shells)[shells]))
        archived = rng.random(count) > ROOT_SHARE
        slots = rng.choice(filled, archived.sum(), p=chances / chances.sum())
        states[archived] = self._states[slots]
        return states, slots

    def state(self) -> Stored:
        """Return everything that `restore` needs."""
        return {"states": self._states, "shells": self._shells, "visits": self._visits, "failed": self._failed}

    def restore(self, state: Stored) -> None:
        """Go on from a `state`."""
        for name, values in self.state().items():
            values[:] = state[name]


def _slots(states: np.ndarray) -> np.ndarray:
    """Hash each state's cell. Cells that share a slot take turns in it, so the archive's size is fixed."""
    hashes = np.zeros(len(states), np.uint64)
    for coordinate in np.floor(states / CELL).astype(np.int64).view(np.uint64).T:
        hashes = (hashes ^ (hashes >> np.uint64(32)) ^ coordinate) * _MIXER
    return (hashes >> np.uint64(64 - _SLOT_BITS)).astype(np.int64)
