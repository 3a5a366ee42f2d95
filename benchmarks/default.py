"""`./run train` with no arguments but the seed: its time, and its success on the validation starts."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from arl_policy.evaluation.episodes import evaluate, summarise
from arl_policy.runs.folder import Run
from benchmarks.harness import scratch, show, timed, training_command

CONDITIONS: tuple[dict[str, Any], ...] = ({}, {"pose_error": 5}, {"pose_error": 5, "shield": True})


def main() -> None:
    """Print a row for each of five seeds. The runs are kept if ARL_BENCHMARK_RUNS names a folder."""
    rows: list[list[object]] = []
    folder, rates = Path(os.environ.get("ARL_BENCHMARK_RUNS") or scratch()), []
    for seed in range(5):
        seconds = timed(training_command(True, folder / f"seed-{seed}", seed=seed))
        run = Run(folder / f"seed-{seed}")
        plain, displaced, shielded = (
            summarise(evaluate(run, run.scene.find_starts("validation"), **c)) for c in CONDITIONS
        )
        rates.append([summary["success"] for summary in (plain, displaced, shielded)])
        collisions, clearance = shielded["failures"].get("collision", 0), plain["median_clearance"] * 1000
        rows.append(
            [seed, f"{seconds:.0f} s", *(f"{rate:.0%}" for rate in rates[-1]), collisions, f"{clearance:.1f} mm"]
        )
    rows.append(["Mean", "", *(f"{rate:.1%}" for rate in np.mean(rates, 0)), "", ""])
    show(["Seed", "Command", "Unshielded", "Pose error 5", "As deployed", "Its collisions", "Median clearance"], rows)
