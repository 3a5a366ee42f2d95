"""How long touch takes to choose a move, and to learn from one, on each packaged scene, with the runs of `touch`."""

import functools
import time
from collections.abc import Callable
from typing import Any
from unittest import mock

import numpy as np

from arl_policy.evaluation.episodes import evaluate
from arl_policy.runs.folder import Run
from benchmarks.harness import show
from benchmarks.touch import episode_count, runs
from rade_sim.task.belief import PoseBelief
from rade_sim.task.feeler import Feeler

SHARE = 0.3  # of the episodes of a point of the curve


def _noting(method: Callable[..., Any], seconds: list[tuple[float, float]]) -> Callable[..., Any]:
    """Return a `method` that adds each call's time by the clock, and that of the processor, to `seconds`."""

    @functools.wraps(method)
    def timed(*arguments: Any) -> Any:
        clock, processor = time.perf_counter(), time.process_time()
        result = method(*arguments)
        seconds.append((time.perf_counter() - clock, time.process_time() - processor))
        return result

    return timed


def times(run: Run) -> list[list[object]]:
    """Return a row for choosing and one for learning, with 25 mm of pose error and the grasp error."""
    starts = run.scene.find_starts("validation")[: round(SHARE * episode_count(run))]
    play = functools.partial(evaluate, run, touch=True, pose_error=25, grasp_error=3)
    play(starts[:1], seed=1)  # loads the kernels
    noted: dict[str, list[tuple[float, float]]] = {"Choosing": [], "Learning": []}
    with (
        mock.patch.object(Feeler, "choose", _noting(Feeler.choose, noted["Choosing"])),
        mock.patch.object(PoseBelief, "learn", _noting(PoseBelief.learn, noted["Learning"])),
    ):
        play(starts)
    rows: list[list[object]] = []
    for part, seconds in noted.items():
        by_clock, of_processor = np.percentile(seconds, [50, 99, 100], axis=0).T * 1000
        cells = [", ".join(f"{ms:.0f}" for ms in values) for values in (by_clock, of_processor)]
        rows.append([f"`{run.scene.name}`", part, len(seconds), *cells])
    return rows


def main() -> None:
    """Print the median, the 99th percentile and the longest time."""
    header = ["Scene", "", "Moves", "Median, 99%, longest (ms)", "The same of processor time"]
    show(header, [row for run in runs() for row in times(run)])
