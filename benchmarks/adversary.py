"""Whether the learned adversary leaves fewer failures than chance does, with equal steps and on the same cases."""

from typing import Any

import numpy as np
from scipy import stats

from arl_policy.api import train
from arl_policy.evaluation.episodes import evaluate
from benchmarks.harness import fresh_starts, scratch, show
from rade_sim.scene.schema import load_scene

BUDGETS, SEEDS = (("s_hook", 300_000), ("buzz_wire", 300_000), ("buzz_wire", 1_000_000)), 5
STARTS, DRAWS = 2000, 5  # each start is tried with so many placements and errors
# Both adversaries make two moves an episode. The random one needs no phases, so its protagonist gets more updates.
ADVERSARIES: dict[str, dict[str, Any]] = {
    "learned": {},
    "random": {"adversary": "random", "cases": "random", "k_adversary": 0},
}


def failures(name: str, steps: int, starts: np.ndarray, **settings: Any) -> int:
    """Train, and count the unshielded episodes that fail."""
    run = train(out=scratch(), scene=name, steps=steps, decay_steps=steps, **settings)
    episodes = evaluate(run, starts, placements=True, pose_error=5, grasp_error=3)
    return sum(episode.outcome != "success" for episode in episodes)


def main() -> None:
    """Print each seed's failures, and the ratio of the geometric means with Welch's 95% interval over the seeds."""
    for name, steps in BUDGETS:
        starts = fresh_starts(load_scene(name), STARTS).repeat(DRAWS, 0)
        counts = [
            [failures(name, steps, starts, seed=seed, **own) for seed in range(SEEDS)] for own in ADVERSARIES.values()
        ]
        learned, chance = np.log(np.maximum(counts, 0.5))
        low, high = np.exp(stats.ttest_ind(learned, chance, equal_var=False).confidence_interval())
        ratio = f"{np.exp(learned.mean() - chance.mean()):.2f} ({low:.2f} to {high:.2f})"
        listed = [", ".join(map(str, own)) for own in counts]
        header = ["Scene", "Steps", *(f"Failures, {kind}" for kind in ADVERSARIES), "Learned / random"]
        show(header, [[name, steps, *listed, ratio]])
