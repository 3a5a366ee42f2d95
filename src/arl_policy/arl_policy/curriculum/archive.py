"""An archive of states that clear moves have reached from the training starts, and from which episodes set out."""

import numpy as np

from arl_policy.learning.settings import ArchiveSettings
from arl_policy.learning.state import Stored

_SLOT_BITS, _MIXER = 16, np.uint64(0x9E3779B97F4A7C15)
_EMPTY = -1  # the shell of a slot that holds no state


class Archive:
    """One state for each cell of a grid, so that a place which is reached often still counts once.

    Cells are grouped in shells around the nearest training start, and shells are drawn evenly. So the
    archive spreads outward at a steady pace, and every training start's neighbourhood stays well covered.

    States are rows (n, state size). Cells and distances are in their first `coordinates` numbers; all are kept.
    """

    def __init__(self, starts: np.ndarray, coordinates: int, settings: ArchiveSettings) -> None:
        self._starts, self._coordinates, self._settings = starts, coordinates, settings
        self._states = np.zeros((1 << _SLOT_BITS, starts.shape[1]))
        self._shells = np.full(1 << _SLOT_BITS, _EMPTY)  # numbered through all the training starts
        self._visits = np.zeros(1 << _SLOT_BITS, np.int64)
        self._failed = np.zeros(1 << _SLOT_BITS, bool)

    def _distances(self, states: np.ndarray) -> np.ndarray:
        """Return how far (n, training starts) each state is from each training start."""
        return np.linalg.norm(states[:, None, : self._coordinates] - self._starts[:, : self._coordinates], axis=2)

    def add(self, states: np.ndarray, failed: bool) -> None:
        """File `states`, except those beyond the last shell."""
        settings = self._settings
        distances = self._distances(states)
        shells = (distances.min(1) / settings.archive_shell).astype(np.int64)
        near = shells < settings.archive_shells
        slots = _slots(states[near, : self._coordinates] / settings.archive_cell)
        self._states[slots] = states[near]
        self._shells[slots] = (distances.argmin(1) * settings.archive_shells + shells)[near]
        self._failed[slots] = failed
        self._visits[slots] += 1

    def for_episodes(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Draw states, above all those where the protagonist has failed and not tried again."""
        filled = np.flatnonzero(self._shells != _EMPTY)
        states, slots = self._draw(filled, 1 + self._settings.archive_retry_weight * self._failed[filled], count, rng)
        self._failed[slots] = False
        return states

    def for_exploration(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Draw states, above all those in cells that have seldom been visited."""
        filled = np.flatnonzero(self._shells != _EMPTY)
        states, slots = self._draw(filled, 1 / self._visits[filled], count, rng)
        self._visits[slots] += 1
        return states

    def _draw(
        self, filled: np.ndarray, weights: np.ndarray, count: int, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return `count` states, and the slots of those that are not training starts. `weights` hold within a shell."""
        states = self._starts[rng.integers(len(self._starts), size=count)]
        if not len(filled):
            return states, filled
        shells = self._shells[filled]
        youth = 1 + self._settings.archive_young_shell / np.bincount(shells)[shells]
        probabilities = weights / (np.bincount(shells, weights)[shells] * youth)
        archived = rng.random(count) > self._settings.archive_start_share
        slots = rng.choice(filled, archived.sum(), p=probabilities / probabilities.sum())
        states[archived] = self._states[slots]
        return states, slots

    def state(self) -> Stored:
        """Return everything that `restore` needs."""
        return {"states": self._states, "shells": self._shells, "visits": self._visits, "failed": self._failed}

    def restore(self, state: Stored) -> None:
        """Go on from a `state`. Format 1 kept only the joints, so its objects are where the scene has them."""
        self._states[:, : state["states"].shape[1]] = state["states"]
        self._shells[:], self._visits[:], self._failed[:] = state["shells"], state["visits"], state["failed"]


def _slots(places: np.ndarray) -> np.ndarray:
    """Hash the cell of each place, given in cells. Cells with one slot displace each other, so the size is fixed."""
    hashes = np.zeros(len(places), np.uint64)
    for coordinate in np.floor(places).astype(np.int64).view(np.uint64).T:
        hashes = (hashes ^ (hashes >> np.uint64(32)) ^ coordinate) * _MIXER
    return (hashes >> np.uint64(64 - _SLOT_BITS)).astype(np.int64)
