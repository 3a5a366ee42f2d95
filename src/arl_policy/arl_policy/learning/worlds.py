"""What the schedule needs of an environment, whether that is in this process or a graph of nodes."""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np
from gymnasium.spaces import Box

from rade_sim.messages import SUCCESS, EpisodeRequest, Transitions


class Problem(NamedTuple):
    """All that training is told of the task."""

    observation_space: Box
    action_space: Box
    starts: np.ndarray  # the training starts: states to which a world can be reset
    start_observations: np.ndarray
    value_range: tuple[float, float]  # the least and most that the protagonist's return can be
    failure_value: float  # the return of an episode that fails at once
    shaping_left: Callable[[np.ndarray], np.ndarray]  # what shaping pays on any way from these states to success
    succeeded: Callable[[Transitions], np.ndarray] = lambda step: step.outcomes == SUCCESS  # for curves and archive


class Worlds(Protocol):
    """A batch of worlds, and the two actors that move in them."""

    def set_weights(self, role: int, version: int, weights: np.ndarray) -> None:
        """Give an actor new weights. Version 0 is never sent: it stands for uniformly random moves."""

    def request(self, request: EpisodeRequest) -> None:
        """Set one step going."""

    def collect(self) -> Transitions:
        """Wait for that step's transitions."""
