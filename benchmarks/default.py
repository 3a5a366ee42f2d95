"""`./run train` with no arguments but the seed: its time, its success on the validation starts, and as deployed."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from arl_policy.evaluation.episodes import evaluate, summarise
from arl_policy.runs.folder import Run
from benchmarks.harness import scratch, show, timed, training_command
from rade_sim.planning.free_space import FreeSpace
from rade_sim.planning.starts import StartMaker
from rade_sim.scene.schema import load_scene

FRESH_STARTS = 3000
AS_DEPLOYED: dict[str, Any] = {"pose_error": 5, "shield": True}


def fresh_starts() -> np.ndarray:
    """Return starts (FRESH_STARTS, 7) that walks reach from the training and test starts."""
    scene = load_scene()
    origins = np.vstack([scene.find_starts("train"), scene.find_starts("test")])
    maker = StartMaker(FreeSpace(scene), np.random.default_rng(5))
    return maker.like(origins, FRESH_STARTS, scene.find_starts("validation"))


def main() -> None:
    """Print a row for each of five seeds. The runs are kept if ARL_BENCHMARK_RUNS names a folder."""
    rows: list[list[object]] = []
    folder, fresh, rates = Path(os.environ.get("ARL_BENCHMARK_RUNS") or scratch()), fresh_starts(), []
    for seed in range(5):
        seconds = timed(training_command(True, folder / f"seed-{seed}", seed=seed))
        run = Run(folder / f"seed-{seed}")
        validation = run.scene.find_starts("validation")
        summaries = [
            summarise(evaluate(run, validation)),
            summarise(evaluate(run, validation, pose_error=5)),
            summarise(evaluate(run, fresh, pose_error=5)),
            summarise(evaluate(run, fresh, **AS_DEPLOYED)),
        ]
        rates.append([summary["success"] for summary in summaries])
        collisions = [summary["failures"].get("collision", 0) for summary in summaries[2:]]
        rows.append([seed, f"{seconds:.0f} s", *(f"{rate:.1%}" for rate in rates[-1]), *collisions])
    rows.append(["Mean", "", *(f"{rate:.1%}" for rate in np.mean(rates, 0)), "", ""])
    header = ["Validation", "With pose error", "Fresh, with pose error", "Fresh, as deployed"]
    show(["Seed", "Command", *header, "Collisions unshielded", "Collisions as deployed"], rows)
