"""Any Gymnasium environment with continuous actions, as the worlds of the schedule. docs/extending.md has the rules."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from arl_common.errors import InputError
from arl_common.protocol import ADVERSARY, EpisodeRequest
from arl_common.rollout import TurnRunner
from arl_common.seeding import generator
from arl_policy.learning.actor import Actor
from arl_policy.learning.worlds import Experience
from arl_policy.worlds.gym_environment import Environment

if TYPE_CHECKING:
    from arl_policy.runs.settings import Settings


def suitable_environment(settings: "Settings") -> Environment:
    """Return the settings' environment, if it offers what they need. It makes no step."""
    env = Environment(str(settings.env))
    if not (settings.horizon or env.time_limit):
        raise InputError(f"horizon: is required, as {settings.env} has no time limit")
    knows_starts = env.starts.size and math.isfinite(env.value_range[0])
    if not knows_starts and (settings.archive or settings.adversary == "frontier"):
        name = "archive" if settings.archive else "adversary"
        raise InputError(f"{name}: needs an environment that has starts and value_range, which {settings.env} lacks")
    return env


def checked_environment(settings: "Settings") -> Environment:
    """Return the settings' environment, if it is suitable and a trial step works."""
    env = suitable_environment(settings)
    env.try_out()
    return env


class GymWorlds(TurnRunner[Experience]):
    """`Worlds` of several copies of an environment. `push` is the adversary's share of the actions' range."""

    def __init__(self, name: str, count: int, actors: Sequence[Actor], horizon: int, push: float, seed: int) -> None:
        super().__init__(actors)
        self.copies = [Environment(name) for _ in range(count)]
        self._actors, self._horizon, self._push, self._seed = actors, horizon, push, seed
        self._observations = np.zeros((count, self.copies[0].observation_size), np.float32)
        self._states = np.zeros((count, self.copies[0].starts.shape[1]))

    def set_weights(self, role: int, version: int, weights: np.ndarray) -> None:
        """Give an actor new weights."""
        self._actors[role].set_weights(weights)

    def request(self, request: EpisodeRequest) -> None:
        """Make one step."""
        self._experience = self(request)

    def collect(self) -> Experience:
        """Return that step's experience."""
        return self._experience

    def _reset(self, world: int, start: np.ndarray) -> None:
        self._observations[world] = self.copies[world].reset(start, int(self._rng.integers(2**31)))
        self._states[world] = self.copies[world].state

    def _begin_turn(self, request: EpisodeRequest, worlds: np.ndarray) -> None:
        if request.reset:
            self._rng = generator(self._seed, "resets", request.episode)
            for world, start in enumerate(request.starts):
                self._reset(world, start)

    def _make_move(self, request: EpisodeRequest, worlds: np.ndarray) -> Experience:
        before = self._observations.take(worlds, 0)
        by_adversary = request.role == ADVERSARY
        actions, rival = self._ask(request, before)
        if rival is not None:
            made = (actions + self._push * rival).clip(-1, 1)
        else:
            made = actions * self._push if by_adversary else actions
        rewards = np.zeros(len(worlds))
        terminated, truncated, refused, succeeded = np.zeros((4, len(worlds)), bool)
        for k, world in enumerate(worlds.tolist()):
            copy = self.copies[world]
            self._observations[world], rewards[k], ended, cut = copy.step(made[k])
            if by_adversary and (ended or cut):  # it may not end the episode: back to where it was, or to a start
                terminated[k] = refused[k] = True
                self._reset(world, self._states[world])
                continue
            if ended:
                terminated[k] = True
            elif cut or (not by_adversary and request.move >= self._horizon):
                truncated[k] = True
            if copy.succeeded:
                succeeded[k] = True
            if self._states.size:
                self._states[world] = copy.state
        after, states = self._observations.take(worlds, 0), self._states.take(worlds, 0)
        rival = actions[:0] if rival is None else rival
        return Experience(
            worlds, before, actions, rival, rewards, after, terminated, truncated, refused, succeeded, states
        )

    def close(self) -> None:
        """Close the copies."""
        for copy in self.copies:
            copy.close()
