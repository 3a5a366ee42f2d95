"""Training a run to its end, in either wiring: rounds, checkpoints and the final evaluation."""

import contextlib
import functools
import logging
import math
import time
from collections.abc import Callable
from typing import Any

from arl_common.declaration import SHAPES_REWARDS, tagged
from arl_common.errors import InputError
from arl_common.files import write_atomically
from arl_policy.curriculum.schedule import Schedule
from arl_policy.learning.state import Stored
from arl_policy.learning.worlds import Worlds
from arl_policy.runs.folder import Run
from arl_policy.runs.record import Save, saving
from arl_policy.runs.settings import Settings
from arl_policy.runs.storage import packed_arrays, read_arrays, write_json
from arl_policy.training.fallback import Fallback
from arl_policy.training.metrics import Metrics
from arl_policy.training.practice import Practice
from arl_policy.training.tasks import task_of

REPORT_SECONDS = 0.25


class Trainer:
    """Takes a run from its last checkpoint, or its beginning, to the end of its budget."""

    def __init__(self, run: Run, worlds: Worlds | None = None) -> None:
        run.check_resumable()
        self.run = run
        self._task = task_of(run)
        self._resources = contextlib.ExitStack()
        worlds = worlds or self._resources.enter_context(self._task.worlds())
        self.schedule = Schedule(self._task.problem, run.settings, worlds)
        self._metrics = Metrics(
            self.schedule, run.settings.worlds, every_episode=not run.settings.capabilities.is_batched
        )
        self._seconds = 0.0
        best: Stored = {}
        if run.checkpoint.exists():
            state = read_arrays(run.checkpoint)
            try:
                self.schedule.restore(state["schedule"])
            except (KeyError, TypeError, ValueError) as error:
                raise InputError(f"{run.checkpoint}: does not fit the run's settings.yaml ({error})") from None
            self._metrics.restore(state["metrics"])
            self._seconds, best = state["seconds"], state.get("best", {})
        elif run.settings.init:
            earlier = Run(run.settings.init)
            changed = [
                name
                for name in tagged(Settings, SHAPES_REWARDS)
                if getattr(earlier.settings, name) != getattr(run.settings, name)
            ]
            if not run.settings.env and earlier.scene.task != run.scene.task:
                changed.append("the scene's task")
            if changed:
                logging.getLogger(__name__).info("The init run's transitions are left out, as %s differs.", changed[0])
            self.schedule.inherit(read_arrays(earlier.checkpoint)["schedule"], transitions=not changed)
        # What an arm learns is about its own cell, which the simulated practice cannot judge.
        self._fallback: Fallback | None = None
        if run.settings.explore and run.settings.capabilities.is_batched and self.practice:
            self._fallback = Fallback(self.practice, self.schedule.agents[0], best)

    @functools.cached_property
    def practice(self) -> Practice | None:
        """What checks the policy as it learns, if the task has that."""
        return self._task.practice()

    def train(
        self,
        stopped: Callable[[], bool] = lambda: False,
        show: Callable[[float, dict[str, float]], None] = lambda progress, row: None,
    ) -> dict[str, Any] | None:
        """Train and return the result, or save and return None as soon as `stopped()`."""
        schedule, metrics = self.schedule, self._metrics
        with self._resources, self.run.claimed():
            self.run.complete_record()
            board = self._resources.enter_context(metrics.open_board(self.run.path / "tensorboard"))
            if schedule.progress < 1:
                self.run.result.unlink(missing_ok=True)
            began = time.monotonic() - self._seconds
            saved = shown = self._seconds
            while schedule.progress < 1 and not stopped():
                steps_before, played = schedule.steps, schedule.play_round()
                if self._fallback:
                    self._fallback.note(steps_before, schedule.steps)
                    if schedule.progress >= 1:
                        self._fallback.conclude()
                self._seconds = time.monotonic() - began
                metrics.record(played, self._seconds)
                if self._seconds - shown >= REPORT_SECONDS:
                    shown = self._seconds
                    metrics.update_board(board)
                    show(schedule.progress, metrics.latest(self._seconds))
                if self._seconds - saved >= self.run.settings.save_seconds:
                    saved = self._seconds
                    self._save()
            self._save()
            metrics.update_board(board)
            show(schedule.progress, metrics.latest(self._seconds))
            return self._conclude() if schedule.progress >= 1 else None

    def _save(self) -> None:
        state = {"schedule": self.schedule.state(), "metrics": self._metrics.state(), "seconds": self._seconds}
        checkpoint = packed_arrays(
            state | {"task": self._task.state(), "best": self._fallback.best if self._fallback else {}}
        )
        weights = self.schedule.agents[0].weights
        with saving(self.run.path, Save.of(checkpoint, weights, self.schedule.steps, self.schedule.episodes)):
            write_atomically(self.run.checkpoint, checkpoint)
            self._task.save_policy(weights)
        write_atomically(self.run.metrics, self._metrics.as_csv())

    def _conclude(self) -> dict[str, Any]:
        row = {
            name: None if math.isnan(value) else value for name, value in self._metrics.latest(self._seconds).items()
        }
        for agent in self.schedule.agents:
            if not agent.updates:
                logging.getLogger(__name__).info("The %s made no update: the run was too short for it.", agent.name)
        result = {"training": row, **self._task.judge()}
        if "success" not in result["starts"]["train"]:  # an environment need not know success
            row["success"] = None
        write_json(self.run.result, result | {"hand_overs": self._metrics.hand_overs()})
        return result
