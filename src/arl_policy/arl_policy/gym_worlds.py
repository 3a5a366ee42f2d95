"""Any Gymnasium environment with continuous actions, as the worlds of the schedule. docs/extending.md has the rules."""

import math
from collections.abc import Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box
from gymnasium.wrappers import FlattenObservation

import arl_policy.maze  # noqa: F401 (registers Maze-v0)
from arl_policy.actor import Actor
from arl_policy.learning.worlds import Problem
from arl_policy.settings import Settings
from rade_sim.inputs import InputError
from rade_sim.messages import (
    ADVERSARY,
    BLOCKED,
    COLLISION,
    PROTAGONIST,
    RIVALS,
    RUNNING,
    SCOUT,
    SUCCESS,
    TIMEOUT,
    EpisodeRequest,
    Observations,
    Transitions,
)
from rade_sim.seeding import generator


class Environment:
    """One copy of an environment, with flat observations, actions in [-1, 1], and no time limit of its own."""

    def __init__(self, name: str) -> None:
        try:
            self._env: gymnasium.Env[Any, Any] = gymnasium.make(name, max_episode_steps=-1, disable_env_checker=True)
        except (gymnasium.error.Error, ImportError) as error:
            raise InputError(f"env: {error}") from None
        actions, self.offers = self._env.action_space, self._env.unwrapped
        if not isinstance(actions, Box) or not actions.is_bounded() or actions.dtype.kind != "f":
            raise InputError(f"env: {name} has the actions {actions}, but ARL needs a bounded Box of floats")
        if not self._env.observation_space.is_np_flattenable:
            raise InputError(f"env: {name}'s observations cannot be made a vector")
        self.raw_space = self._env.observation_space
        if not isinstance(self.raw_space, Box) or len(self.raw_space.shape) != 1:
            self._env = FlattenObservation(self._env)
        assert self.offers.spec
        self.time_limit = gymnasium.spec(self.offers.spec.id).max_episode_steps
        self._actions = actions
        self.observation_size, self.action_size = (
            gymnasium.spaces.flatdim(self._env.observation_space),
            actions.low.size,
        )
        self._middle, self._half = (actions.high + actions.low) / 2, (actions.high - actions.low) / 2
        self.starts = np.asarray(getattr(self.offers, "starts", [[]]), float)  # of no width, where it chooses its own
        if self.starts.ndim != 2:
            raise InputError(f"env: {name}'s starts should be a list of states, each a list of numbers")

    def scaled(self, action: np.ndarray) -> np.ndarray:
        """Return an action in the environment's own units."""
        return (self._middle + self._half * action.reshape(self._half.shape)).astype(self._actions.dtype, copy=False)

    def reset(self, start: np.ndarray, seed: int) -> np.ndarray:
        """Begin at a state, or where the environment likes if that is empty."""
        observation, self.info = self._env.reset(seed=seed, options={"start": start.copy()} if len(start) else None)
        return observation

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, int]:
        """Return the observation, the reward and the outcome. An end that is no success has a collision's number."""
        observation, reward, terminated, truncated, self.info = self._env.step(self.scaled(action))
        outcome = (SUCCESS if self.info.get("is_success") else COLLISION) if terminated else TIMEOUT * bool(truncated)
        return observation, float(reward), outcome

    @property
    def state(self) -> Any:
        """What `reset` takes to come back here; empty if it takes nothing."""
        if self.starts.size and "state" not in self.info:
            raise InputError("env: it has starts, so the info of reset and of step must have the key 'state'")
        return self.info["state"] if self.starts.size else ()

    def problem(self) -> Problem:
        """Return what training is told of it."""
        observations = np.array([self.reset(start, 0) for start in self.starts], np.float32)
        spaces = Box(-np.inf, np.inf, (self.observation_size,)), Box(-1, 1, (self.action_size,))
        bounds = getattr(self.offers, "value_range", (-math.inf, math.inf))
        return Problem(
            *spaces,
            self.starts,
            observations,
            bounds,
            lambda states: np.zeros(len(states)),
            lambda step: step.distances == 0,
        )

    def close(self) -> None:
        """Release what it holds."""
        self._env.close()


def checked_environment(settings: Settings) -> Environment:
    """Return the settings' environment, if it offers what they need."""
    env = Environment(str(settings.env))
    if not (settings.horizon or env.time_limit):
        raise InputError(f"horizon: is required, as {settings.env} has no time limit")
    knows_starts = env.starts.size and math.isfinite(env.problem().value_range[0])
    for name in ["archive"] * settings.archive + ["adversary"] * (settings.adversary == "frontier"):
        if not knows_starts:
            raise InputError(
                f"{name}: needs an environment that has starts and value_range, which {settings.env} lacks"
            )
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
        unsolved = np.array([not self.copies[world].info.get("is_success") for world in worlds.tolist()])
        self._step = Transitions(worlds, before, actions, rewards, after, outcomes, states, nothing, nothing, unsolved)

    def collect(self) -> Transitions:
        """Return that step's transitions."""
        return self._step

    def close(self) -> None:
        """Close the copies."""
        for copy in self.copies:
            copy.close()
