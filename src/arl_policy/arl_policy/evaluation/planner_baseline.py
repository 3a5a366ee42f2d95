"""The planning baseline: a planner that knows the believed scene, judged in the same worlds as a policy."""

import contextlib
import dataclasses
import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from arl_policy.evaluation.episodes import Episode, summarise
from rade_sim.collision.geometry import CLEARANCE_ACCURACY
from rade_sim.planning.free_space import FreeSpace, PlanningError, subdivided
from rade_sim.planning.planners import PlannerProcess
from rade_sim.task.margins import Margins
from rade_sim.task.messages import Outcome
from rade_sim.task.pose_error import displacements
from rade_sim.task.rules import Rules

SECONDS = 20.0  # for each start
NO_PATH = "no path"


def plan_episodes(
    rules: Rules, name: str, played: Sequence[Episode], progress: Callable[[float], None] = lambda share: None
) -> list[Episode]:
    """Plan from the start of each played episode, and follow the plan blind under that episode's errors.

    A plan is cut into the policy's largest moves, and followed until one ends the episode. No limit counts them.
    """
    space = FreeSpace(rules.scene)
    episodes: list[Episode] = []
    with contextlib.closing(PlannerProcess(name, rules.scene, SECONDS)) as planner:
        planner.start()
        for episode in played:
            progress(len(episodes) / len(played))
            began = time.perf_counter()
            try:
                path = subdivided(
                    space.escape(planner, episode.path[0], Margins(0).at(episode.placement)), rules.max_delta
                )
            except PlanningError:
                path = episode.path[:1]
            episodes.append(_follow(rules, path, episode, time.perf_counter() - began))
    return episodes


def _follow(rules: Rules, path: np.ndarray, played: Episode, seconds: float) -> Episode:
    """Return the episode of following `path` with both objects where they were in the `played` one."""
    offset, notes = played.fixed_offset, {"seconds": seconds}
    unplanned = Episode(NO_PATH, path, 0.0, 0.0, None, offset, notes, played.placement, played.grasp_offset)
    if len(path) == 1:
        return unplanned
    grasps = displacements(played.grasp_offset[None], rules.geometry.held_centre)
    placed = displacements(offset[None], rules.fixed_centre[0])
    contacts, clearances = rules.geometry.swept_check(
        path[:-1], path[1:], placed, accuracy=CLEARANCE_ACCURACY, grasps=grasps
    )
    score = rules.score_path(
        path, contacts, clearances, fixed_centre=rules.fixed_centre + offset[:3], grasps=grasps, limited=False
    )
    outcome = Outcome.TIMEOUT if score.outcome == Outcome.RUNNING else score.outcome
    contact = rules.geometry.contact_names(score.contact)
    clearance = 0.0 if contact else float(clearances[: score.moves].min())
    followed = path[: score.moves + 1]
    return dataclasses.replace(
        unplanned,
        outcome=str(outcome),
        path=followed,
        total_reward=score.total_reward,
        clearance=clearance,
        contact=contact,
    )


def comparison(episodes: list[Episode], seconds: float) -> dict[str, Any]:
    """Return the summary, with the successes' mean path length in joint space, and the seconds taken for a start."""
    solved = [episode.path for episode in episodes if episode.outcome == "success"]
    lengths = [np.linalg.norm(np.diff(path, axis=0), axis=1).sum() for path in solved]
    return summarise(episodes) | {
        "mean_path_length": statistics.fmean(lengths) if lengths else None,
        "mean_seconds": seconds,
    }
