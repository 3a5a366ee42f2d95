"""Training and acting from Python."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from arl_common.protocol import Observations
from arl_policy.controller import Controller, Step
from arl_policy.evaluation.rade_policy import RadePolicy
from arl_policy.runs.folder import Run
from arl_policy.training.gym_task import GymTask
from arl_policy.training.narration import train_with_bar
from arl_policy.worlds.gym_environment import flat_observation

__all__ = ["Controller", "Run", "Step", "load_policy", "train"]


def train(env: str | None = None, *, out: str | Path | None = None, **settings: str | float | bool | None) -> Run:
    """Train on a Gymnasium environment's id, or else on a scene, and return the finished run.

    The keywords are the flags of `arl train`, with underscores. A bad one raises a `ValueError` that names it.
    """
    from arl_policy.training.trainer import Trainer  # acting needs no torch

    given: dict[str, Any] = dict(settings)
    if env:
        given["env"] = env
    if out:
        given["out"] = out
    run = Run.prepare(given)
    train_with_bar(Trainer(run), brief=True)
    return run


def load_policy(run: Run | str | Path) -> Callable[[Any], np.ndarray]:
    """Return a run's deterministic policy: from its environment's observation, or `Rade-v0`'s, to an action of it."""
    run = run if isinstance(run, Run) else Run(run)
    if not run.settings.env:
        return RadePolicy(run)
    task = GymTask(run)
    actor = task.actor()

    def policy(observation: Any) -> np.ndarray:
        flat = flat_observation(task.env.raw_space, observation)
        return task.env.scaled(actor(Observations(flat[None]))[0])

    return policy
