"""Growing the archive by random walks of clear moves, outwards from the starts."""

from collections.abc import Callable

import numpy as np

from arl_policy.curriculum.archive import Archive
from arl_policy.learning.choosers import Chooser
from arl_policy.learning.settings import LearningSettings
from arl_policy.learning.worlds import Experience

Walk = Callable[[np.ndarray], Experience]  # from states, to the last step of a random walk from each


class Exploration:
    """Adds to `archive` the states at which walks end."""

    def __init__(
        self, archive: Archive, chooser: Chooser, settings: LearningSettings, walk: Walk, rng: np.random.Generator
    ) -> None:
        self._archive, self._chooser, self._settings, self._walk, self._rng = archive, chooser, settings, walk, rng

    def before_round(self) -> None:
        """Walk from seldom visited states, and keep the ends that are no easier than a training start.

        Were the archive grown by a learned adversary, that policy's bias would add up over the generations.
        """
        end = self._walk(self._archive.for_exploration(self._settings.worlds, self._rng))
        hard = self._chooser.prospects(end.states, end.next_observations) < 1
        self._archive.add(end.states[_usable(end) & hard], failed=False)

    def after_round(self, starts: np.ndarray, succeeded: np.ndarray) -> None:
        """Note where the protagonist has failed."""
        self._archive.add(starts[~succeeded], failed=True)


def _usable(end: Experience) -> np.ndarray:
    """Tell where an episode may begin at the end of a walk."""
    return end.running | end.refused
