"""What 500 moves on an arm teach a trained policy, when the ring is 15 mm lower than the scene says.

The arm is the kinematic simulator with the real arm's settings, so a contact is a collision at once.
"""

import contextlib

import numpy as np

from arl_common.protocol import PROTAGONIST
from arl_common.rollout import rollout
from arl_policy.api import train
from arl_policy.runs.folder import Run
from arl_policy.runs.policy_file import load_actor
from arl_policy.training.trainer import Trainer
from arl_policy.worlds.scene import LocalWorlds
from benchmarks.harness import fresh_starts, scratch, show
from rade_sim.backends.kinematic import KinematicSimulator
from rade_sim.task.messages import SUCCESS, MoveResults
from rade_sim.task.monitor import Monitor
from rade_sim.task.pose_error import clear_shares
from rade_sim.task.rules import Rules
from rade_sim.task.settings import EXACT, TaskSettings
from rade_sim.task.state import WorldState
from rade_sim.task.turns import Turns

OFFSET = np.array([[0, 0, -0.015, 0, 0, 0]])
SEEDS, STARTS, START_GAP = 5, 1000, 0.002


class Lab(KinematicSimulator):
    """A simulator whose fixed object is always at OFFSET."""

    def reset(self, worlds: np.ndarray, states: WorldState) -> MoveResults:
        """Set the joints, whatever pose the states give the fixed object."""
        return super().reset(worlds, states._replace(true_offset=OFFSET.repeat(len(worlds), 0)))


def success(run: Run, starts: np.ndarray) -> float:
    """Return the share of the `starts` (n, 7) that are clear in the lab from which the unshielded policy succeeds."""
    exact = TaskSettings(**run.settings.task_values() | EXACT | {"backend": "kinematic", "shield": False})
    rules, offsets = Rules(run.scene, exact), OFFSET.repeat(len(starts), 0)
    starts = starts[clear_shares(rules.geometry, starts, offsets, START_GAP, np.zeros_like(offsets)) == 1]
    turns = Turns(Monitor(rules, Lab(run.scene, len(starts)), len(starts)), [load_actor(run.policy, rules)], 0)
    freed = sum(np.count_nonzero(step.outcomes == SUCCESS) for step in rollout(turns, 0, PROTAGONIST, starts))
    return float(freed / len(starts))


def fine_tuned(first: Run, **given: float) -> Run:
    """Return a run that has gone on from `first` in the lab."""
    values = {"backend": "real", "init": first.path, "out": scratch(), "save_seconds": 3600, **given}
    run = Run.prepare(values, check=lambda settings, scene: None)
    worlds = LocalWorlds(Rules(run.scene, run.settings), run.settings, Lab(run.scene, 1))
    with contextlib.closing(worlds):
        Trainer(run, worlds).train()
    return run


def main() -> None:
    """Print the success before, and after each seed's fine-tuning at two rates of updates."""
    first = train(out=scratch())
    starts = fresh_starts(first.scene, STARTS)
    rows: list[list[object]] = [["None", f"{success(first, starts):.0%}"]]
    for rate in (0.25, 20):
        shares = [success(fine_tuned(first, seed=seed, updates_per_step=rate), starts) for seed in range(SEEDS)]
        rows.append([f"{rate} updates a move", ", ".join(f"{share:.0%}" for share in shares)])
    show(["Fine-tuning", "Success"], rows)
