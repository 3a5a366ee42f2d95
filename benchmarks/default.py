"""`./run train` with no arguments but the seed: its time, its success on the validation starts, and as deployed."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from arl_policy.evaluation.episodes import evaluate, failures_by_kind, summarise
from arl_policy.runs.folder import Run
from benchmarks.harness import fresh_starts, scratch, show, timed, training_command
from rade_sim.scene.schema import load_scene

FRESH_STARTS = 3000
CONDITIONS: dict[str, dict[str, Any]] = {
    "Placed": {"placements": True},
    "Placed, with errors": {"placements": True, "pose_error": 5, "grasp_error": 3},
    "As deployed": {"pose_error": 5, "shield": True},
}


def main() -> None:
    """Print a row for each of three seeds. The runs are kept if ARL_BENCHMARK_RUNS names a folder."""
    rows: list[list[object]] = []
    folder, rates = Path(os.environ.get("ARL_BENCHMARK_RUNS") or scratch()), []
    fresh = fresh_starts(load_scene(), FRESH_STARTS)
    for seed in range(3):
        seconds = timed(training_command(True, folder / f"seed-{seed}", seed=seed))
        run = Run(folder / f"seed-{seed}")
        summaries = [summarise(evaluate(run, run.scene.find_starts("validation")))]
        summaries += [summarise(evaluate(run, fresh, **conditions)) for conditions in CONDITIONS.values()]
        rates.append([summary["success"] for summary in summaries])
        rows.append([seed, f"{seconds:.0f} s", *(f"{rate:.2%}" for rate in rates[-1]), failures_by_kind(summaries[-1])])
    rows.append(["Mean", "", *(f"{rate:.2%}" for rate in np.mean(rates, 0)), ""])
    show(["Seed", "Command", "Validation", *CONDITIONS, "Its failures"], rows)
