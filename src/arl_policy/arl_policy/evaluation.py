"""Evaluating a run's policy: one episode a start, and what they add up to."""

import contextlib
import itertools
import math
import statistics
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from arl_policy.policy import load_actor
from arl_policy.run import Run
from rade_sim.geometry import CLEAR
from rade_sim.messages import PROTAGONIST, RUNNING, EpisodeRequest, Outcome, Transitions
from rade_sim.monitor import Monitor
from rade_sim.pose_error import displacements
from rade_sim.scene import Scene
from rade_sim.settings import TaskSettings
from rade_sim.simulator import open_simulator
from rade_sim.task import Rules
from rade_sim.turns import Turns

CLEARANCE_ACCURACY = 0.0002
WORST_SHOWN = 5


@dataclass(frozen=True)
class Episode:
    """How one start went."""

    outcome: str
    path: np.ndarray  # (moves + 1, 7), from the start; a colliding move is included, a blocked one is not
    total_reward: float
    clearance: float  # the least along the whole path, in metres
    contact: tuple[str, str] | None
    fixed_offset: np.ndarray

    def as_json(self) -> dict[str, Any]:
        """Return the episode as `arl eval --json` prints it."""
        return {
            "outcome": self.outcome,
            "path": self.path.tolist(),
            "return": self.total_reward,
            "clearance": self.clearance,
            "contact": self.contact,
            **({"fixed_offset": self.fixed_offset.tolist()} if self.fixed_offset.any() else {}),
        }


def evaluate(
    run: Run,
    starts: np.ndarray,
    *,
    scene: Scene | None = None,
    seed: int = 0,
    sampled: bool = False,
    **conditions: Any,
) -> list[Episode]:
    """Play one episode from each start. `conditions` may be `backend`, `pose_error`, `shield` and `shield_margin`."""
    trained = run.settings.model_dump(include=set(TaskSettings.model_fields))
    settings = TaskSettings.parse(trained | {"backend": "kinematic", "pose_error": 0, "shield": False} | conditions, "")
    rules = Rules(scene or run.scene, settings)
    actor = load_actor(run.policy, rules, seed, sampled)
    rules.check_starts(starts, "starts")
    worlds, episodes = len(starts) if settings.backend == "kinematic" else 1, []
    with contextlib.closing(open_simulator(rules.scene, settings, worlds)) as simulator:
        turns = Turns(Monitor(rules, simulator, worlds), [actor], seed)
        for episode, batch in enumerate(starts.reshape(-1, worlds, 7)):
            steps = [turns(EpisodeRequest(episode, PROTAGONIST, 1, 1, batch))]
            while RUNNING in steps[-1].outcomes:
                steps.append(turns(EpisodeRequest(episode, PROTAGONIST, len(steps) + 1, 1, batch[:0])))
            moves = Transitions(*map(np.concatenate, zip(*steps, strict=True)))
            episodes += _episodes(rules, batch, turns.monitor.offsets.copy(), moves)
    return episodes


def _episodes(rules: Rules, starts: np.ndarray, offsets: np.ndarray, moves: Transitions) -> list[Episode]:
    moves = Transitions(*(field[moves.worlds.argsort(kind="stable")] for field in moves))
    bounds = moves.worlds.searchsorted(np.arange(len(starts) + 1))
    before = np.roll(moves.states, 1, axis=0)
    before[bounds[:-1]] = starts
    placed = displacements(offsets[moves.worlds], rules.fixed_centre[0])
    clearances = rules.geometry.sweep(before, moves.states, placed, accuracy=CLEARANCE_ACCURACY).clearances
    episodes = []
    for start, offset, (first, end) in zip(starts, offsets, itertools.pairwise(bounds), strict=True):
        outcome, contact = Outcome(moves.outcomes[end - 1]), moves.contacts[end - 1]
        episodes.append(
            Episode(
                outcome=str(outcome),
                path=np.vstack([start, moves.states[first : end - (outcome == Outcome.BLOCKED)]]),
                total_reward=float(moves.rewards[first:end].sum()),
                clearance=float(clearances[first:end].min()) if contact == CLEAR else 0.0,
                contact=None if contact == CLEAR else rules.geometry.pair_names(contact),
                fixed_offset=offset,
            )
        )
    return episodes


def wilson_interval(successes: int, count: int) -> tuple[float, float]:
    """Return the 95% score interval of a success rate. SciPy's takes longer to import than an evaluation runs."""
    z = 1.959963984540054
    spread = z * math.sqrt(successes * (count - successes) / count + z * z / 4)
    centre, scale = successes + z * z / 2, count + z * z
    return max(0.0, (centre - spread) / scale), min(1.0, (centre + spread) / scale)


def summarise(episodes: list[Episode]) -> dict[str, Any]:
    """Return success with its interval, failures by kind, moves, clearance and the worst starts."""
    solved = [episode for episode in episodes if episode.outcome == "success"]
    worst = sorted(range(len(episodes)), key=lambda k: (episodes[k].outcome == "success", episodes[k].clearance))
    return {
        "count": len(episodes),
        "successes": len(solved),
        "success": len(solved) / len(episodes),
        "interval": wilson_interval(len(solved), len(episodes)),
        "failures": dict(Counter(episode.outcome for episode in episodes if episode.outcome != "success")),
        "mean_return": statistics.fmean(episode.total_reward for episode in episodes),
        "mean_moves": statistics.fmean(len(episode.path) - 1 for episode in solved) if solved else None,
        "least_clearance": min(episode.clearance for episode in solved) if solved else None,
        "median_clearance": statistics.median(episode.clearance for episode in solved) if solved else None,
        "worst_starts": worst[:WORST_SHOWN],
    }
