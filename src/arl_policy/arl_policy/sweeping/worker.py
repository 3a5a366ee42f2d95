"""What a Dask worker does for a sweep."""

import importlib
import time
from pathlib import Path

import numpy as np
from distributed import Event, get_worker

from arl_policy.runs.folder import Run
from arl_policy.training.tasks import task_of

REPORT_SECONDS = 2.0
_TIMED_SECONDS, _TIMED_WORLDS = 0.1, 64
_STEP_SECONDS, _WORLD_SECONDS = 1.5e-4, 2e-5  # rough costs of a step and of each world in it, beside the updates


def load() -> None:
    """Import what training needs."""
    importlib.import_module("arl_policy.training.trainer")


def seconds_per_update(path: Path) -> float:
    """Compile a run's update if nobody has yet, and time what one stored transition costs for each update it earns."""
    from arl_policy.curriculum.schedule import learner_of

    run = Run(path)
    problem = task_of(run).problem
    worlds = np.arange(_TIMED_WORLDS)
    small = {"warmup": 1, "updates_per_step": 1, "rollout": run.settings.batch, "worlds": len(worlds), "buffer": 10_000}
    settings = run.settings.model_copy(update=small | {"learning_rate": 1e-9})  # so that it cannot diverge
    agent = learner_of(problem, settings).agent("timed agent", settings)
    spaces = problem.observation_space, problem.action_space
    observations, actions = (np.zeros((len(worlds), *space.shape), np.float32) for space in spaces)

    def seconds() -> float:
        began = time.monotonic()
        before = agent.updates
        stored = 0
        while time.monotonic() - began < _TIMED_SECONDS or agent.updates == before:
            agent.store(observations, actions, observations, worlds / 100, np.ones(len(worlds)), worlds, learning=True)
            agent.learn(round_over=True)
            stored += len(worlds)
        return (time.monotonic() - began) / stored

    return min(seconds(), seconds())  # the first may include compiling


def longest_seconds(run: Run, horizon: int, update_seconds: float) -> float:
    """Estimate how long a run takes if every turn lasts to its horizon."""
    settings = run.settings
    ratio = settings.adversary_episodes / settings.k
    episodes = min(settings.episodes or np.inf, (settings.steps or np.inf) / horizon / (1 + ratio))
    adversary = 0 if settings.adversary == "none" else settings.adversary_horizon
    steps = episodes * (1 + ratio) * (horizon + adversary)
    updates = episodes * (horizon + ratio * adversary) * settings.updates_per_step
    return float(updates * update_seconds + steps * (_STEP_SECONDS / settings.worlds + _WORLD_SECONDS))


def train(path: Path, topic: str) -> None:
    """Train a run from its last checkpoint. Report progress on `topic`, and stop when the event of that name is set."""
    from arl_policy.training.trainer import Trainer

    reported = time.monotonic()
    stopped = False

    def report(share: float, _: object) -> None:
        nonlocal reported, stopped
        if time.monotonic() - reported >= REPORT_SECONDS:
            get_worker().log_event(topic, [str(path), share])
            reported = time.monotonic()
            stopped = Event(topic).is_set()

    if not Event(topic).is_set():
        Trainer(Run(path)).train(lambda: stopped, report)
