"""`Rade-v0` for Gymnasium, single and vector, on the kinematic simulator.

An action is seven joint deltas as fractions of the largest, the setting `step`.
With `actions="twists"` it is a motion of the held object. Keyword arguments are `TaskSettings`, over `DEFAULTS`.
"""

from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from gymnasium.spaces import Box
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from arl_common.errors import InputError
from rade_sim.backends.registry import KINEMATIC
from rade_sim.collision.geometry import CLEAR
from rade_sim.scene.schema import Scene, load_scene
from rade_sim.task.messages import RUNNING, SUCCESS, TIMEOUT, Outcome, is_terminal
from rade_sim.task.monitor import Monitor
from rade_sim.task.rules import Rules
from rade_sim.task.settings import EXACT, PLAIN, TaskSettings, refuse_metres
from rade_sim.task.state import WorldState

Info = dict[str, Any]
DEFAULTS = EXACT | PLAIN


def spaces(rules: Rules) -> tuple[Box, Box]:
    """Return the observation and action spaces of one world."""
    high = rules.observer.bounds(rules.limits)
    return Box(-high, high), Box(-1, 1, (7,))


class RadeVectorEnv(VectorEnv[np.ndarray, np.ndarray, np.ndarray]):
    """Many worlds stepped in one call. A world whose episode has ended is reset by the next step."""

    def __init__(
        self, num_envs: int = 1, scene: Scene | str | Path = "s_hook", starts: str = "train", **settings: Any
    ) -> None:
        scene = scene if isinstance(scene, Scene) else load_scene(scene)
        refuse_metres(settings)
        self.rules = Rules(scene, TaskSettings.parse(DEFAULTS | settings, "Rade-v0"))
        if not self.rules.settings.capabilities.is_batched:
            raise InputError(f"Rade-v0: backend: should be {KINEMATIC.name}")
        self.metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP}
        self.num_envs = num_envs
        self.single_observation_space, self.single_action_space = spaces(self.rules)
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self.monitor = Monitor(self.rules, self.rules.settings.capabilities.open(scene, num_envs), num_envs)
        self._starts = scene.find_starts(starts)
        self.rules.check_starts(self._starts, f"starts.{starts}")
        self._ended = np.ones(num_envs, bool)

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[np.ndarray, Info]:
        """Begin everywhere: at random starts, or at the angles `options["start"]`, (7,) or (num_envs, 7)."""
        super().reset(seed=seed)
        starts = None
        if options and "start" in options:
            starts = np.array(options["start"], float, ndmin=2)
            self.rules.check_starts(starts, "start")
            starts = np.broadcast_to(starts, (self.num_envs, 7)).copy()
        self._begin(np.arange(self.num_envs), starts)
        self._ended[:] = False
        return self.monitor.observations.copy(), {"joints": self.monitor.joints.copy()}

    def _begin(self, worlds: np.ndarray, starts: np.ndarray | None = None) -> None:
        if starts is None:
            starts = self._starts[self.np_random.integers(len(self._starts), size=len(worlds))]
        self.monitor.begin(worlds, WorldState.at(starts), self.np_random)

    def step(self, actions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, Info]:
        """Make one move in each world, by `actions` (num_envs, 7) from -1 to 1.

        The info has each world's `outcome` (an `Outcome`), `contact`, `clearance` (m) and `joints` (rad).
        """
        if np.shape(actions) != (self.num_envs, 7):
            raise ValueError(f"actions must have the shape {(self.num_envs, 7)}, but have {np.shape(actions)}")
        going = np.flatnonzero(~self._ended)
        deltas = np.asarray(actions, float) * self.rules.max_delta
        if self.rules.twists:
            deltas = self.rules.twists.deltas(self.monitor.observations, np.clip(actions, -1, 1))
        moved = self.monitor.step_protagonist(going, lambda worlds, _: deltas[worlds])
        if len(going) < self.num_envs:
            self._begin(np.flatnonzero(self._ended))
        rewards = np.zeros(self.num_envs)
        clearances = np.full(self.num_envs, np.inf)
        outcomes = np.full(self.num_envs, RUNNING)
        contacts = np.full(self.num_envs, CLEAR)
        rewards[going] = moved.rewards
        clearances[going] = moved.clearances
        outcomes[going] = moved.outcomes
        contacts[going] = moved.contacts
        self._ended = outcomes != RUNNING
        info = {"outcome": outcomes, "contact": contacts, "clearance": clearances, "joints": self.monitor.joints.copy()}
        return self.monitor.observations.copy(), rewards, is_terminal(outcomes), outcomes == TIMEOUT, info


class RadeEnv(gymnasium.Env[np.ndarray, np.ndarray]):
    """One world, with Gymnasium's interface for a single environment."""

    def __init__(
        self, scene: Scene | str | Path = "s_hook", starts: str = "train", render_mode: None = None, **settings: Any
    ) -> None:
        if render_mode is not None:  # libraries that try for pictures go on without them on a TypeError
            raise TypeError("Rade-v0 has no render modes")
        self._world = RadeVectorEnv(1, scene, starts, **settings)
        self.observation_space = self._world.single_observation_space
        self.action_space = self._world.single_action_space

    def reset(self, *, seed: int | None = None, options: Info | None = None) -> tuple[np.ndarray, Info]:
        """Begin at a random start, or at the angles `options["start"]`."""
        super().reset(seed=seed)
        self._world.np_random = self.np_random
        observations, info = self._world.reset(options=options)
        return observations[0], {"joints": info["joints"][0]}

    def step(self, action: np.ndarray) -> tuple[np.ndarray, float, bool, bool, Info]:
        """Make one move, by an `action` (7,) from -1 to 1.

        The info has `outcome`, `is_success`, `contact` (two names, or None), `clearance` (m) and `joints` (rad).
        """
        observations, rewards, terminated, truncated, infos = self._world.step(np.asarray(action)[None])
        outcome, contact = int(infos["outcome"][0]), infos["contact"][0]
        info = {
            "outcome": str(Outcome(outcome)),
            "is_success": outcome == SUCCESS,
            "contact": self._world.rules.geometry.contact_names(contact),
            "clearance": float(infos["clearance"][0]),
            "joints": infos["joints"][0],
        }
        return observations[0], float(rewards[0]), bool(terminated[0]), bool(truncated[0]), info
