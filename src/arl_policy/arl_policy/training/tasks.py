"""What a run trains on: a scene, or a Gymnasium environment. Training and sweeps need not know which."""

import contextlib
from typing import Any, Protocol

import numpy as np

from arl_common.seeding import generator
from arl_policy.evaluation.episodes import TEST_EPISODES, evaluate, summarise
from arl_policy.learning.state import Stored
from arl_policy.learning.worlds import Problem, Worlds
from arl_policy.runs.fitting import way_out_of
from arl_policy.runs.folder import Run
from arl_policy.runs.policy_file import scene_contract, write_policy
from arl_policy.runs.storage import read_arrays
from arl_policy.training.gym_task import GymTask
from arl_policy.training.practice import Practice
from arl_policy.worlds.scene import LocalWorlds, problem_of
from rade_sim.planning.way_out import Roadmap, WayOut
from rade_sim.task.rules import Rules


class Task(Protocol):
    """What the trainer needs of a scene or an environment. `horizon` is the most moves in an episode."""

    problem: Problem
    horizon: int

    def worlds(self) -> contextlib.AbstractContextManager[Worlds]:
        """Open the run's worlds in this process."""

    def state(self) -> Stored:
        """Return what the checkpoint keeps of the task."""

    def save_policy(self, weights: np.ndarray) -> None:
        """Write the protagonist's weights, with what they were trained for."""

    def practice(self) -> Practice | None:
        """Return what checks the policy as it learns, if the task has that."""

    def judge(self) -> dict[str, Any]:
        """Evaluate the saved policy. A run makes no other use of the unseen starts."""


class SceneTask:
    """The `Task` of a run that frees the held object in a scene."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._rules = Rules(run.scene, run.settings)
        self._way: WayOut | None = None
        if run.settings.explore and run.checkpoint.exists():
            roadmap = Roadmap(**read_arrays(run.checkpoint, only="task/")["task"])
            self._way = WayOut(self._rules.geometry, roadmap)
        elif run.settings.explore:
            self._way = way_out_of(run.scene, run.settings)
        self.problem = problem_of(self._rules, self._way)
        self.horizon = self._rules.horizon

    def worlds(self) -> contextlib.AbstractContextManager[Worlds]:
        """Open the monitor, the actors and a simulator."""
        return contextlib.closing(LocalWorlds(self._rules, self._run.settings))

    def state(self) -> Stored:
        """Return the roadmap, if there is one. A later release might explore another."""
        return self._way.roadmap._asdict() if self._way else {}

    def save_policy(self, weights: np.ndarray) -> None:
        """Write the protagonist's weights, with what they were trained for."""
        write_policy(self._run.policy, weights, self._run.settings.hidden, scene_contract(self._rules))

    def practice(self) -> Practice:
        """Return what checks the policy as it learns."""
        return Practice(self._run.scene, self._run.settings, self._way)

    def judge(self) -> dict[str, Any]:
        """Evaluate on the kinematic simulator: once from each start, and as the thesis does."""
        run, seed = self._run, self._run.settings.seed
        starts = {name: run.scene.find_starts(name) for name in run.scene.starts}
        result: dict[str, Any] = {"starts": {name: summarise(evaluate(run, joints)) for name, joints in starts.items()}}
        if "test" in starts:
            drawn = generator(seed, "test episodes").choice(starts["test"], TEST_EPISODES)
            result["sampled_test"] = summarise(evaluate(run, drawn, seed=seed, sampled=True))
        return result


def task_of(run: Run) -> Task:
    """Return a run's task."""
    return GymTask(run) if run.settings.env else SceneTask(run)
