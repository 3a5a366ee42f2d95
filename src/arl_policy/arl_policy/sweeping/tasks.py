"""What a Dask worker does for a sweep."""

import importlib
import time
from pathlib import Path

import numpy as np
from distributed import Event, get_worker

from arl_policy.run import Run
from arl_policy.settings import Settings
from rade_sim.task import Rules

SHAPE = {"hidden", "batch", "observation", "compile", "device"}  # the settings that decide how an update is compiled
NEWS_SECONDS = 2.0
_TIMED_SECONDS = 0.2
_STEP_SECONDS, _WORLD_SECONDS = 1.5e-4, 2e-5  # rough costs of a step and of each world in it, beside the updates


def load() -> None:
    """Import what training needs."""
    importlib.import_module("arl_policy.training")


def seconds_per_update(path: Path) -> float:
    """Compile a run's update if nobody has yet, and time it."""
    from arl_policy.learning.agent import Agent
    from rade_sim.env import spaces

    run = Run(path)
    observation_space, action_space = spaces(Rules(run.scene, run.settings))
    settings = Settings(**run.settings.model_dump(include=SHAPE), warmup=1, updates_per_step=10)
    agent, began = Agent("timed agent", observation_space, action_space, settings), time.monotonic()
    observations, actions = np.zeros((1, *observation_space.shape)), np.zeros((1, *action_space.shape))
    while time.monotonic() - began < _TIMED_SECONDS or not agent.updates:
        agent.store(observations, actions, observations, np.zeros(1), np.ones(1), earn_updates=True)
        agent.learn()
    return (time.monotonic() - began) / agent.updates


def longest_seconds(run: Run, update_seconds: float) -> float:
    """Estimate how long a run takes if every turn lasts to its horizon."""
    settings, horizon = run.settings, Rules(run.scene, run.settings).horizon
    ratio = settings.adversary_episodes / settings.k
    episodes = min(settings.episodes or np.inf, (settings.steps or np.inf) / horizon / (1 + ratio))
    adversary = settings.adversary_horizon * (settings.adversary != "none")
    steps = episodes * (1 + ratio) * (horizon + adversary)
    updates = episodes * (horizon + ratio * adversary) * settings.updates_per_step
    return float(updates * update_seconds + steps * (_STEP_SECONDS / settings.worlds + _WORLD_SECONDS))


def train(path: Path, topic: str) -> None:
    """Train a run from its last checkpoint. Report progress on `topic`, and stop when the event of that name is set."""
    from arl_policy.training import Trainer

    told, stopped = time.monotonic(), False

    def tell(share: float, _: object) -> None:
        nonlocal told, stopped
        if time.monotonic() - told >= NEWS_SECONDS:
            get_worker().log_event(topic, [str(path), share])
            told, stopped = time.monotonic(), Event(topic).is_set()

    Trainer(Run(path)).train(lambda: stopped, tell)
