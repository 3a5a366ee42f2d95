"""One copy of a user's Gymnasium environment. What it returns is put into one form, or refused with the cause."""

import inspect
import math
import traceback
from collections.abc import Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Space
from gymnasium.wrappers import OrderEnforcing

import arl_policy.maze  # noqa: F401 (registers Maze-v0)
from arl_common.errors import InputError
from arl_policy.learning.worlds import Problem

_BOOLEANS, _SEQUENCES = (bool, np.bool_), (tuple, list)


def flat_observation(space: Space[Any], observation: Any) -> np.ndarray:
    """Return an observation of `space` as a new float32 vector. Of its shape, only the number of values must fit."""
    vector = isinstance(space, Box) and len(space.shape) == 1
    try:
        flat = np.array(observation if vector else gymnasium.spaces.flatten(space, observation), np.float32).ravel()
    except (TypeError, ValueError, LookupError, AssertionError) as error:
        raise InputError(f"the observation does not fit observation_space ({_described(error)})") from None
    if observation is None:
        raise InputError("the observation is None")
    size = space.shape[0] if vector and space.shape else gymnasium.spaces.flatdim(space)
    if flat.size != size:
        raise InputError(f"the observation should have {size} values, but has {flat.size}")
    return flat


def _described(error: Exception) -> str:
    return " ".join(f"{type(error).__name__}: {error}".split())


def _made(name: str) -> gymnasium.Env[Any, Any]:
    """Make the environment without the wrappers that take Gymnasium's present signatures for granted."""
    try:
        env = gymnasium.make(name, max_episode_steps=-1, disable_env_checker=True)
    except (gymnasium.error.Error, ImportError) as error:
        raise InputError(f"env: {error}") from None
    except Exception as error:
        hint = "; give its arguments in gymnasium.register(..., kwargs={...})" if "argument" in str(error) else ""
        raise InputError(f"env: {name} cannot be made: {_described(error)}{hint}") from error
    return env.env if isinstance(env, OrderEnforcing) else env


class Environment:
    """An environment with flat observations, actions in [-1, 1], and no time limit of its own.

    `starts` is (n, width), or (1, 0) where it chooses its own. `test_starts` (m, width), `survey` (rows, columns, 2)
    and `walls` are None unless it offers them.
    """

    def __init__(self, name: str) -> None:
        self._name, self._env = name, _made(name)
        self._inner = self._env.unwrapped
        actions, observations = (getattr(self._env, space, None) for space in ("action_space", "observation_space"))
        if not isinstance(actions, Box) or not actions.is_bounded() or actions.dtype.kind != "f":
            raise InputError(f"env: {name} has the actions {actions}, but ARL needs a bounded Box of floats")
        if not isinstance(observations, Space):
            raise self._fault(f"observation_space should be a gymnasium Space, but is {observations}")
        if not observations.is_np_flattenable:
            raise InputError(f"env: {name}'s observations cannot be made a vector")
        assert self._inner.spec
        self.time_limit = gymnasium.spec(self._inner.spec.id).max_episode_steps
        self.raw_space, self._actions = observations, actions
        self.observation_size, self.action_size = gymnasium.spaces.flatdim(observations), actions.low.size
        self._middle, self._half = (actions.high + actions.low) / 2, (actions.high - actions.low) / 2

        states = "a list of states, each a list of as many numbers"
        starts = self._offered("starts", (None, None), states)
        self.starts = np.empty((1, 0)) if starts is None else starts
        self.test_starts = self._offered("test_starts", (None, self.starts.shape[1] or None), f"{states} as a start")
        self.survey = self._offered("survey", (None, None, 2), "a grid (rows, columns, 2) of states")
        self.walls = None if self.survey is None else self._offered("walls", (None, None, 2), "line segments")
        bounds = self._offered("value_range", (2,), "the least and the most return")
        self.value_range = (-math.inf, math.inf) if bounds is None else (float(bounds[0]), float(bounds[1]))

        parameters = inspect.signature(self._env.reset).parameters
        takes_any = any(parameter.kind == parameter.VAR_KEYWORD for parameter in parameters.values())
        self._reset_takes = [keyword for keyword in ("seed", "options") if takes_any or keyword in parameters]
        if "options" not in self._reset_takes and any(s is not None for s in (starts, self.test_starts, self.survey)):
            raise self._fault("reset takes no options, so it cannot begin at the states that it offers")

    def _fault(self, text: str) -> InputError:
        return InputError(f"env: {self._name}'s {text}")

    def _raised(self, method: str, error: Exception) -> InputError:
        where = traceback.extract_tb(error.__traceback__)[-1]
        return self._fault(f"{method} raised {_described(error)} ({where.filename}, line {where.lineno})")

    def _offered(self, attribute: str, shape: tuple[int | None, ...], wanted: str) -> np.ndarray | None:
        """Return an optional attribute as an array of `shape`, in which None is any length. An empty one is None."""
        value = getattr(self._inner, attribute, None)
        if value is None:
            return None
        try:
            array = np.asarray(value, float)
        except (TypeError, ValueError):
            raise self._fault(f"{attribute} should be {wanted}") from None
        if not array.size:
            return None
        if array.ndim != len(shape) or any(n not in (None, m) for n, m in zip(shape, array.shape, strict=True)):
            raise self._fault(f"{attribute} should be {wanted}, but has the shape {array.shape}")
        return array

    def _observed(self, method: str, observation: Any, info: Any) -> np.ndarray:
        """Keep the info, and return the flat observation."""
        if info is not None and not isinstance(info, (dict, Mapping)):
            raise self._fault(f"{method} should return a dict as its info, but returns {type(info).__name__}")
        self.info = info or {}
        try:
            return flat_observation(self.raw_space, observation)
        except InputError as error:
            raise self._fault(f"{method}: {error}") from None

    def _number(self, what: str, value: Any) -> float:
        """Return a finite number that may have come in an array or a list."""
        try:
            number = float(value if isinstance(value, float) else np.asarray(value).item())
        except (TypeError, ValueError):
            number = math.nan
        if not math.isfinite(number):
            raise self._fault(f"{what} should be one finite number, but is {' '.join(str(value).split()):.60}")
        return number

    def _flag(self, what: str, value: Any) -> bool:
        return bool(value if value is None or isinstance(value, _BOOLEANS) else self._number(what, value))

    def scaled(self, action: np.ndarray) -> np.ndarray:
        """Return an action in the environment's own units."""
        return (self._middle + self._half * action.reshape(self._half.shape)).astype(self._actions.dtype, copy=False)

    def reset(self, start: np.ndarray, seed: int) -> np.ndarray:
        """Begin at a state, or where the environment likes if that is empty."""
        given: dict[str, Any] = {"seed": seed, "options": {"start": start.copy()} if len(start) else None}
        try:
            if "seed" not in self._reset_takes:
                self._inner.np_random = np.random.default_rng(seed)
                old_seed = getattr(self._inner, "seed", None)
                if callable(old_seed):
                    old_seed(seed)
            result: Any = self._env.reset(**{keyword: given[keyword] for keyword in self._reset_takes})
        except Exception as error:
            raise self._raised("reset", error) from error
        if isinstance(result, _SEQUENCES) and len(result) == 2 and isinstance(result[1], Mapping | None):
            return self._observed("reset", *result)
        return self._observed("reset", result, None)  # as in Gym before 0.26

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool]:
        """Return the observation, the reward, and whether the episode is terminated or truncated."""
        try:
            result: Any = self._env.step(self.scaled(action))
        except Exception as error:
            raise self._raised("step", error) from error
        if not isinstance(result, _SEQUENCES) or len(result) not in (4, 5):
            raise self._fault("step should return (observation, reward, terminated, truncated, info)")
        observation = self._observed("step", result[0], result[-1])
        reward = self._number("reward", result[1])
        terminated = self._flag("terminated", result[2])
        if len(result) == 5:
            truncated = self._flag("truncated", result[3])
        else:  # Gym before 0.26 has one flag for both, and tells them apart in the info
            truncated = terminated and bool(self.info.get("TimeLimit.truncated"))
            terminated = terminated and not truncated
        return observation, reward, terminated, truncated

    @property
    def succeeded(self) -> bool | None:
        """Whether the last info tells of success; None if it does not say."""
        success = self.info.get("is_success")
        return None if success is None else self._flag("info['is_success']", success)

    @property
    def state(self) -> Any:
        """What `reset` takes to come back here; empty if it takes nothing."""
        if not self.starts.size:
            return ()
        if "state" not in self.info:
            raise InputError("env: it has starts, so the info of reset and of step must have the key 'state'")
        state = np.asarray(self.info["state"]).ravel()
        width = self.starts.shape[1]
        if state.size != width or state.dtype.kind in "OU":
            raise self._fault(f"info['state'] should be {width} numbers, as a start is")
        return state

    def try_out(self) -> None:
        """Reset it and make one step in the middle of the actions' range, so that a fault shows before training."""
        others = [
            states.reshape(-1, states.shape[-1]) for states in (self.test_starts, self.survey) if states is not None
        ]
        observations = [self.reset(states[0], 0) for states in (*others, self.starts)]
        states = [self.state]
        observations.append(self.step(np.zeros(self.action_size, np.float32))[0])
        if not np.isfinite(np.hstack([*observations, *states, self.state, bool(self.succeeded)])).all():
            raise self._fault("observations and states should be finite")

    def problem(self) -> Problem:
        """Return what training is told of it."""
        observations = np.array([self.reset(start, 0) for start in self.starts], np.float32)
        spaces = Box(-np.inf, np.inf, (self.observation_size,)), Box(-1, 1, (self.action_size,))
        return Problem(
            *spaces,
            starts=self.starts,
            start_observations=observations,
            coordinates=self.starts.shape[1],
            value_range=self.value_range,
            failure_value=self.value_range[0],
            shaping_left=lambda states: np.zeros(len(states)),
        )

    def close(self) -> None:
        """Release what it holds."""
        self._env.close()
