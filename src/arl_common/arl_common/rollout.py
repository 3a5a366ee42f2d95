"""Playing a turn, from both sides: `rollout` asks for its moves, and a `TurnRunner` has them made.

A turn is the part of an episode in which one role acts.
"""

import abc
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Generic, Protocol, TypeVar

import numpy as np

from arl_common.protocol import ADVERSARY, NO_STARTS, PROTAGONIST, RIVALS, EpisodeRequest, Observations

Policy = Callable[[Observations], np.ndarray]  # to one action for each observation


class StepResult(Protocol):
    """What came of one move in each of some worlds."""

    @property
    def running(self) -> np.ndarray:
        """For each of those worlds, whether its turn goes on."""


Result = TypeVar("Result", bound=StepResult)


def rollout(
    send_request: Callable[[EpisodeRequest], Result],
    episode: int,
    role: int = PROTAGONIST,
    starts: np.ndarray | None = None,
    *,
    moves: int | None = None,
    exploring: bool = False,
    at_random: bool = False,
) -> Iterator[Result]:
    """Give the result of each move of a turn, until it has ended in every world or has had `moves` moves.

    The worlds are first reset to `starts`, if these are given. An `exploring` turn ends only by its number of `moves`.
    """
    for move in itertools.count(1):
        reset = move == 1 and starts is not None
        states = starts if reset and starts is not None else NO_STARTS
        result = send_request(
            EpisodeRequest(episode, role, move, reset, states, exploring=exploring, at_random=at_random)
        )
        yield result
        if move == moves or not (exploring or result.running.any()):
            return


class TurnRunner(abc.ABC, Generic[Result]):
    """Answers each `EpisodeRequest`. It knows in which worlds a turn goes on, and whose policy to ask."""

    def __init__(self, policies: Sequence[Policy]) -> None:
        self._policies = policies
        self._in_use = self._active = np.arange(0)

    def __call__(self, request: EpisodeRequest) -> Result:
        """Make the requested move."""
        if request.reset:
            self._in_use = np.arange(len(request.starts))
        if request.move == 1:
            self._begin_turn(request, self._in_use)
            self._active = self._in_use
        result = self._make_move(request, self._active)
        if not request.exploring:
            self._active = self._active[result.running]
        return result

    @abc.abstractmethod
    def _begin_turn(self, request: EpisodeRequest, worlds: np.ndarray) -> None:
        """Prepare `worlds` for the first move of a turn, and reset them if the request says so."""

    @abc.abstractmethod
    def _make_move(self, request: EpisodeRequest, worlds: np.ndarray) -> Result:
        """Make one move in each of `worlds`."""

    def _ask(
        self, request: EpisodeRequest, observations: np.ndarray, attempt: int = 0
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """Return the actions of the role whose turn it is; for RIVALS, the protagonist's and the adversary's."""
        asked = Observations(observations, request.episode, attempt, request.at_random, request.weights_version)
        if request.role != RIVALS:
            return self._policies[request.role](asked), None
        rival = asked._replace(at_random=request.rival_at_random, weights_version=request.rival_version)
        return self._policies[PROTAGONIST](asked), self._policies[ADVERSARY](rival)
