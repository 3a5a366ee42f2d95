"""Any Gymnasium environment with continuous actions, as the worlds of the schedule. docs/extending.md has the rules."""

import math
from collections.abc import Sequence

import numpy as np

from arl_policy.actor import Actor
from arl_policy.gym_environment import Environment
from arl_policy.settings import Settings
from rade_sim.inputs import InputError
from rade_sim.messages import (
    ADVERSARY,
    BLOCKED,
    PROTAGONIST,
    RIVALS,
    RUNNING,
    SCOUT,
    TIMEOUT,
    EpisodeRequest,
    Observations,
    Transitions,
)
from rade_sim.seeding import generator


def suitable_environment(settings: Settings) -> Environment:
    """Return the settings' environment, if it offers what they need. It makes no step."""
    env = Environment(str(settings.env))
    if not (settings.horizon or env.time_limit):
        raise InputError(f"horizon: is required, as {settings.env} has no time limit")
    knows_starts = env.starts.size and math.isfinite(env.value_range[0])
    if not knows_starts and (settings.archive or settings.adversary == "frontier"):
        name = "archive" if settings.archive else "adversary"
        raise InputError(f"{name}: needs an environment that has starts and value_range, which {settings.env} lacks")
    return env


def checked_environment(settings: Settings) -> Environment:
    """Return the settings' environment, if it is suitable and a trial step works."""
    env = suitable_environment(settings)
    env.try_out()
    return env


class GymWorlds:
    """`Worlds` of several copies of an environment. `push` is the adversary's share of the actions' range."""

    def __init__(self, name: str, count: int, actors: Sequence[Actor], horizon: int, push: float, seed: int) -> None:
        self.copies = [Environment(name) for _ in range(count)]
        self._actors, self._horizon, self._push, self._seed = actors, horizon, push, seed
        self._observations = np.zeros((count, self.copies[0].observation_size), np.float32)
        self._states = np.zeros((count, self.copies[0].starts.shape[1]))
        self._all = self._active = np.arange(0)

    def set_weights(self, role: int, version: int, weights: np.ndarray) -> None:
        """Give an actor new weights."""
        self._actors[role].set_weights(weights)

    def _reset(self, world: int, start: np.ndarray) -> None:
        self._observations[world] = self.copies[world].reset(start, int(self._rng.integers(2**31)))
        self._states[world] = self.copies[world].state

    def request(self, request: EpisodeRequest) -> None:
        """Make one step."""
        if len(request.starts):
            self._all, self._rng = np.arange(len(request.starts)), generator(self._seed, "resets", request.episode)
            for world, start in enumerate(request.starts):
                self._reset(world, start)
        worlds = self._active = self._all if request.move == 1 else self._active
        before, adversary = self._observations.take(worlds, 0), request.role in (ADVERSARY, SCOUT)
        asked = Observations(request.episode, request.weights_version, 0, before)
        actions = self._actors[adversary](asked).deltas
        moves = actions * self._push if adversary else actions
        if request.role == RIVALS:
            pushes = self._actors[ADVERSARY](asked._replace(weights_version=request.rival_version)).deltas
            moves, actions = (actions + self._push * pushes).clip(-1, 1), np.vstack([actions, pushes])
        rewards, outcomes = np.zeros(len(worlds)), np.zeros(len(worlds), np.int64)
        for k, world in enumerate(worlds.tolist()):
            copy = self.copies[world]
            self._observations[world], rewards[k], outcomes[k] = copy.step(moves[k])
            if adversary and outcomes[k] != RUNNING:  # it may not end the episode: back to where it was, or to a start
                outcomes[k] = BLOCKED
                self._reset(world, self._states[world])
            elif self._states.size:
                self._states[world] = copy.state
        if request.role in (PROTAGONIST, RIVALS) and request.move >= self._horizon:
            outcomes[outcomes == RUNNING] = TIMEOUT
        self._active = worlds if request.role == SCOUT else worlds[outcomes == RUNNING]
        after, states, nothing = self._observations.take(worlds, 0), self._states.take(worlds, 0), rewards[:0]
        # These stand for the distances from success.
        unsolved = np.array([not self.copies[world].succeeded for world in worlds.tolist()])
        self._step = Transitions(worlds, before, actions, rewards, after, outcomes, states, nothing, nothing, unsolved)

    def collect(self) -> Transitions:
        """Return that step's transitions."""
        return self._step

    def close(self) -> None:
        """Close the copies."""
        for copy in self.copies:
            copy.close()
