"""What a finished run is worth on an arm, and the likely cause if that is little."""

from collections import Counter
from typing import Any

from arl_policy.evaluation.acceptance import LEAST_SUCCESS
from arl_policy.evaluation.episodes import Episode, evaluate, summarise
from arl_policy.runs.arm_limits import accepted_error
from arl_policy.runs.folder import Run
from rade_sim.scene.parts import FIXED_OBJECT

MOST_STARTS = 100
MOST_OF_THE_MOVES = 0.8


def as_deployed(run: Run) -> list[Episode]:
    """Play the first unseen starts behind the shield, and under the pose error."""
    starts = run.scene.find_starts(run.scene.unseen)[:MOST_STARTS]
    return evaluate(run, starts, shield=True, pose_error=accepted_error(run.settings.pose_error))


def likely_cause(run: Run, plain: dict[str, dict[str, Any]], deployed: list[Episode]) -> str | None:
    """Say why the policy would be refused on an arm, and what to try; or None, if it would not be.

    `plain` has the summary of each set of starts, with neither shield nor error.
    """
    if summarise(deployed)["success"] >= LEAST_SUCCESS:
        return None
    settings, task, unseen = run.settings, run.scene.task, plain[run.scene.unseen]
    if unseen["success"] >= LEAST_SUCCESS:
        return (
            f"the parts are too tight for {accepted_error(settings.pose_error):g} mm of pose error and a margin of"
            f" {settings.shield_margin:g} mm. Calibrate the scene and give a smaller pose_error and shield_margin, or"
            " deploy with touch."
        )
    failure = Counter(unseen["failures"]).most_common(1)[0][0]
    horizon = settings.horizon_within(task.max_moves)
    if failure == "timeout" and (unseen["mean_moves"] or 0) >= MOST_OF_THE_MOVES * horizon:
        limit = "task.max_moves in the scene" if horizon == task.max_moves else "horizon"
        return f"even the successes need nearly all of the {horizon} moves. Raise {limit}, or train for longer."
    if failure == "workspace":
        return "most failures leave task.workspace. Widen it, or lower task.success_distance."
    if plain["train"]["success"] >= LEAST_SUCCESS:
        remedy = "Add training starts like them" if settings.draws_cases else "Train with explore and an adversary"
        return f"it has learned the training starts, but not the {run.scene.unseen} ones. {remedy}."
    episodes = evaluate(run, run.scene.find_starts(run.scene.unseen)[:MOST_STARTS])
    contacts = Counter(episode.contact for episode in episodes if episode.contact)
    if failure == "collision" and contacts and FIXED_OBJECT not in (pair := contacts.most_common(1)[0][0]):
        return "most often the {} meets the {}. Give them more room, or train for longer.".format(*pair)
    return (
        "it has not learned the way out even from the training starts. Give it more steps and decay_steps; if the"
        " parts are tight, also a smaller pose_error and grasp_error."
    )
