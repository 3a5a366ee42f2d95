"""What the schedule needs of a task, whether that is in this process or a graph of nodes. It knows nothing of arms."""

from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple, Protocol

import numpy as np

from arl_common.protocol import EpisodeRequest

if TYPE_CHECKING:
    from gymnasium.spaces import Box

Conversion = Callable[[np.ndarray, np.ndarray], np.ndarray]  # from observations and actions, to other actions


class CaseSource(Protocol):
    """A case is a state to begin at, with all that is drawn for an episode and hidden from the protagonist."""

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Return random cases (count, state size), from each of which success is possible."""

    def describe(self, states: np.ndarray) -> np.ndarray:
        """Return features (n, width) of cases, as float32 of about -2 to 2. They tell what is hidden, too."""

    def coordinates(self, states: np.ndarray) -> np.ndarray:
        """Return where cases are, in the terms of the training starts' coordinates."""


class Problem(NamedTuple):
    """All that training is told of the task. A state is a row of numbers to which a world can be reset."""

    observation_space: "Box"
    action_space: "Box"
    starts: np.ndarray  # (n, state size), the training starts
    start_observations: np.ndarray
    coordinates: int  # how many of a state's first numbers say where it is; the archive measures distances in these
    value_range: tuple[float, float]  # the least and most that the protagonist's return can be
    failure_value: float  # the return of an episode that fails at once
    shaping_left: Callable[[np.ndarray], np.ndarray]  # what shaping pays on any way from these states to success
    # The rest is for tasks that have it.
    detour_left: Callable[[np.ndarray], np.ndarray] | None = None  # the part of that which the worlds do not pay
    cases: CaseSource | None = None  # where episodes begin, in place of the training starts
    own_actions: Conversion | None = None  # from the actions that the worlds report, to the protagonist's own


class Experience(NamedTuple):
    """One step in each of `worlds`, in Gymnasium's terms. Each array has a row for each; actions are in [-1, 1]."""

    worlds: np.ndarray
    observations: np.ndarray
    actions: np.ndarray
    rival_actions: np.ndarray  # the adversary's, when both act at once
    rewards: np.ndarray
    next_observations: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    refused: np.ndarray  # whether the step was not made, or was taken back; that terminates the turn too
    succeeded: np.ndarray
    states: np.ndarray  # afterwards

    @property
    def running(self) -> np.ndarray:
        """Where the turn goes on."""
        return ~(self.terminated | self.truncated)


class Worlds(Protocol):
    """A batch of worlds, and the two actors that move in them."""

    def set_weights(self, role: int, version: int, weights: np.ndarray) -> None:
        """Give an actor new weights."""

    def request(self, request: EpisodeRequest) -> None:
        """Set one step going."""

    def collect(self) -> Experience:
        """Wait for that step's experience."""
