"""Success over the pose error, blind and by touch, on each packaged scene; and how long a move takes to choose.

The runs are those in the folders ARL_BENCHMARK_RUNS/SCENE. One that is missing is trained by the default recipe.
"""

import os
import time
from pathlib import Path
from typing import Any

import numpy as np

from arl_common.protocol import PROTAGONIST
from arl_common.rollout import rollout
from arl_policy.evaluation.episodes import evaluate, summarise
from arl_policy.runs.folder import Run
from arl_policy.runs.policy_file import load_actor
from benchmarks.harness import scratch, show, timed, training_command
from rade_sim.backends.kinematic import KinematicSimulator
from rade_sim.backends.registry import BACKENDS
from rade_sim.scene.schema import PACKAGED
from rade_sim.task.messages import MoveResults, Moves
from rade_sim.task.monitor import Monitor
from rade_sim.task.rules import Rules
from rade_sim.task.settings import EXACT, AttemptSettings
from rade_sim.task.turns import Turns

ERRORS = (5, 15, 25, 40, 60)  # mm
REFERENCE, REPEATS = "s_hook", 5  # on this scene, each validation start is tried with so many errors; on others, one
TIMED_EPISODES = 30


def _row(run: Run, label: str, repeats: int = 1, **conditions: Any) -> list[object]:
    starts = np.tile(run.scene.find_starts("validation"), (repeats, 1))
    blind, felt = (summarise(evaluate(run, starts, touch=touch, **conditions)) for touch in (False, True))
    failures = ", ".join(f"{count} {kind}" for kind, count in felt["failures"].items()) or "none"
    rates = (f"{summary['success']:.1%}" for summary in (blind, felt))
    return [label, f"{conditions['pose_error']} mm", len(starts), *rates, f"{felt['mean_touches']:.2f}", failures]


def curve(run: Run) -> list[list[object]]:
    """Return a row for each pose error, with the grasp error. The reference has some without it, and one on Gazebo."""
    name = run.scene.name
    repeats = REPEATS if name == REFERENCE else 1
    rows = [_row(run, f"`{name}`", repeats, pose_error=error, grasp_error=3) for error in ERRORS]
    if name == REFERENCE:
        rows += [_row(run, f"`{name}`, exact grasp", repeats, pose_error=error) for error in (25, 40)]
        if not BACKENDS["gazebo"].lacks():
            rows.append(_row(run, f"`{name}` on Gazebo, exact grasp", pose_error=25, backend="gazebo"))
    return rows


def choices(run: Run) -> list[object]:
    """Return the processor time from each result to the next move, in which the belief is updated and a move chosen."""
    own = {"touch": True, "pose_error": 25, "grasp_error": 3}
    rules = Rules(run.scene, AttemptSettings(**run.settings.task_values() | EXACT | own))
    simulator, seconds, answered = KinematicSimulator(run.scene, 1), [], [0.0]

    def backend(moves: Moves) -> MoveResults:
        if moves.kind:  # a reset's time is that of drawing the errors
            seconds.append(time.process_time() - answered[0])
        results = simulator(moves)
        answered[0] = time.process_time()
        return results

    turns = Turns(Monitor(rules, backend, 1), [load_actor(run.policy, rules)], 0)
    for episode, start in enumerate(run.scene.find_starts("validation")[: TIMED_EPISODES + 1]):
        list(rollout(turns, episode, PROTAGONIST, start[None]))
        if episode == 0:  # it has loaded the kernels
            seconds.clear()
    return [
        f"`{run.scene.name}`",
        len(seconds),
        *(f"{ms:.0f} ms" for ms in np.percentile(seconds, [50, 99, 100]) * 1000),
    ]


def main() -> None:
    """Print the curves, and then the times."""
    folder = Path(os.environ.get("ARL_BENCHMARK_RUNS") or scratch())
    names = [REFERENCE, *sorted(set(PACKAGED) - {REFERENCE})]
    for name in names:
        if not (folder / name).exists():
            timed(training_command(False, folder / name, scene=name))
    runs = [Run(folder / name) for name in names]
    header = ["Scene", "Pose error", "Episodes", "Blind", "By touch", "Touches", "Failures by touch"]
    show(header, [row for run in runs for row in curve(run)])
    print()
    show(["Scene", "Moves", "Median", "99th percentile", "Longest"], [choices(run) for run in runs])
