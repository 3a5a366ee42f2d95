"""Success over the pose error, blind and by touch, on each packaged scene.

The runs are those in the folders ARL_BENCHMARK_RUNS/SCENE. One that is missing is trained by the default recipe.
"""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from arl_policy.evaluation.episodes import Episode, evaluate, summarise
from arl_policy.runs.folder import Run
from benchmarks.harness import scratch, show, timed, training_command
from rade_sim.backends.registry import BACKENDS
from rade_sim.scene.schema import PACKAGED

ERRORS = (5, 15, 25, 40)  # mm
REFERENCE = "s_hook"
FEW, USUAL, MANY = 40, 100, 500  # episodes; the other scenes take longer than the reference, and get few
HEADER = ["Scene", "Pose error", "Median shift", "Episodes", "Blind", "By touch", "Touches", "Failures", "Too sure"]
DEVIATIONS = 4  # from the last mean to the true pose, on any axis, beyond which the guesses were too sure


def runs() -> Iterator[Run]:
    """Give the run of each packaged scene, the reference first."""
    folder = Path(os.environ.get("ARL_BENCHMARK_RUNS") or scratch())
    for name in [REFERENCE, *sorted(set(PACKAGED) - {REFERENCE})]:
        if not (folder / name).exists():
            timed(training_command(False, folder / name, scene=name))
        yield Run(folder / name)


def episode_count(run: Run) -> int:
    """Return how many episodes make a point of a run's curve."""
    return USUAL if run.scene.name == REFERENCE else FEW


def _too_sure(episode: Episode) -> bool:
    belief = episode.notes["belief"]
    return bool((np.abs(episode.fixed_offset - belief["offset"]) > DEVIATIONS * np.array(belief["spread"])).any())


def row(run: Run, label: str, count: int, **conditions: Any) -> list[object]:
    """Play `count` episodes from the validation starts in turn, blind and by touch, with the same errors."""
    starts = np.resize(run.scene.find_starts("validation"), (count, 7))
    episodes = evaluate(run, starts, touch=True, **conditions)
    blind, felt = summarise(evaluate(run, starts, **conditions)), summarise(episodes)
    shift = felt.get("pose_error", {}).get("median_shift", 0)
    failures = ", ".join(f"{number} {kind}" for kind, number in felt["failures"].items()) or "none"
    errors = (f"{conditions['pose_error']} mm", f"{shift * 1000:.0f} mm")
    rates = (f"{summary['success']:.1%}" for summary in (blind, felt))
    return [label, *errors, count, *rates, f"{felt['mean_touches']:.2f}", failures, sum(map(_too_sure, episodes))]


def reference_rows(run: Run) -> Iterator[list[object]]:
    """Give the reference scene's rows of many episodes, and one on Gazebo."""
    for label, grasp_error in (("Exact grasp", 0), ("With the grasp error", 3)):
        for error in (25, 40):
            yield row(run, label, MANY, pose_error=error, grasp_error=grasp_error, seed=1)
    if not BACKENDS["gazebo"].lacks():
        yield row(run, "Gazebo, exact grasp", episode_count(run), pose_error=25, backend="gazebo")


def curve(run: Run) -> Iterator[list[object]]:
    """Give a row for each pose error, with the grasp error."""
    for error in ERRORS:
        yield row(run, f"`{run.scene.name}`", episode_count(run), pose_error=error, grasp_error=3)


def main() -> None:
    """Print the reference scene's table, and then the curves."""
    reference, *others = runs()
    show([f"`{REFERENCE}`", *HEADER[1:]], list(reference_rows(reference)))
    print()
    show(HEADER, [point for run in (reference, *others) for point in curve(run)])
