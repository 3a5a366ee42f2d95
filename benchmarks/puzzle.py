"""How narrow a gap of the alpha puzzle the recipe solves, beside OMPL and random shooting with equal processor time.

All three are tried with exact poses. The baselines share the seconds of exploration and training among a few starts,
and may make any number of moves.
"""

import contextlib
import os
import time

import numpy as np

from arl_common.errors import InputError
from arl_policy.api import train
from arl_policy.evaluation.episodes import evaluate
from benchmarks.harness import scratch, show
from rade_sim.collision.geometry import CLEAR
from rade_sim.planning.alpha_puzzle import alpha_puzzle
from rade_sim.planning.free_space import FreeSpace, PlanningError
from rade_sim.planning.planners import OmplPlanner
from rade_sim.planning.starts import StartMaker
from rade_sim.planning.way_out import straight_left
from rade_sim.task.margins import Margins

GAPS = os.environ.get("ARL_BENCHMARK_GAPS", "20,17")  # mm
UNSEEN, FOR_BASELINES = 100, 10
PLANS, PLAN_MOVES, PATIENCE = 128, 8, 200


def shooting_frees(space: FreeSpace, start: np.ndarray, seconds: float) -> bool:
    """Make the first move of the random plan that gets furthest, over and over. After PATIENCE moves, begin again."""
    geometry, rng = space.geometry, np.random.default_rng(0)
    end, moves, joints = time.process_time() + seconds, 0, start
    while time.process_time() < end:
        sizes = np.exp(rng.uniform(np.log(0.005), np.log(0.2), (PLANS, 1, 1)))
        deltas = sizes * (rng.uniform(-1, 1, (PLANS, 1, 7)) + rng.uniform(-0.5, 0.5, (PLANS, PLAN_MOVES, 7)))
        ends = (joints + deltas.cumsum(1)).clip(-space.limits, space.limits)
        befores = np.concatenate([np.tile(joints, (PLANS, 1, 1)), ends[:, :-1]], 1).reshape(-1, 7)
        flat = ends.reshape(-1, 7)
        clear = (geometry.swept_check(befores, flat).contacts == CLEAR) & space.inside(flat)
        reached = np.logical_and.accumulate(clear.reshape(PLANS, -1), 1)
        left = np.where(reached, straight_left(geometry, flat).reshape(PLANS, -1), np.inf).min(1)
        if left.min() <= 0:
            return True
        moves += 1
        if np.isfinite(left.min()):
            joints = ends[left.argmin(), 0] if moves % PATIENCE else start
    return False


def ompl_frees(space: FreeSpace, start: np.ndarray, seconds: float) -> bool:
    """Plan to a free pose, with no margin."""
    with contextlib.suppress(PlanningError):
        return OmplPlanner(space.scene, seconds).plan(start, space.free_configuration(start), Margins(0)) is not None
    return False


def main() -> None:
    """Print a row for each gap."""
    for gap in map(float, GAPS.split(",")):
        scene = alpha_puzzle(gap / 1000)
        space, root = FreeSpace(scene), scene.find_starts("train")
        starts = StartMaker(space, np.random.default_rng(0)).like(root, 3 + UNSEEN, root)
        scene.with_starts({"train": np.vstack([root, starts[:3]])}).save(file := scratch() / "scene.yaml")
        unseen, began = starts[3:], time.process_time()
        try:
            run = train(out=scratch(), scene=str(file))
            seconds = time.process_time() - began
            freed = [episode.outcome == "success" for episode in evaluate(run, unseen)]
            policy = f"{sum(freed[:FOR_BASELINES])} of {FOR_BASELINES}; {sum(freed)} of {UNSEEN}"
        except InputError:
            seconds, policy = time.process_time() - began, "finds no way out"
        counts = [
            sum(frees(space, start, seconds / FOR_BASELINES) for start in unseen[:FOR_BASELINES])
            for frees in (ompl_frees, shooting_frees)
        ]
        row: list[object] = [f"{gap:g} mm", f"{seconds:.0f} s", policy, *(f"{n} of {FOR_BASELINES}" for n in counts)]
        show(["Gap", "Processor", "The policy", "OMPL", "Shooting"], [row])
