"""`arl eval`."""

import argparse
import json
import math
import statistics
import sys
import time
from typing import TYPE_CHECKING, Any

from arl_common.errors import InputError
from arl_common.process import printable
from rade_sim.backends.registry import BACKENDS, KINEMATIC

if TYPE_CHECKING:
    from arl_policy.evaluation.episodes import Episode
    from arl_policy.runs.folder import Run


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the flags."""
    add = parser.add_argument
    simulators = ", ".join(name for name, spec in BACKENDS.items() if spec.can_teleport)
    add("run", metavar="RUN", help="a run folder")
    add(
        "--starts", metavar="NAME|FILE", help="the scene's starts of that name, or a starts file (default: unseen ones)"
    )
    add("--scene", metavar="FILE", help="use this scene, which must have the run's arm and objects")
    add("--placements", action="store_true", help="put the fixed object, and each start, anywhere in the scene's range")
    add("--backend", metavar="B", help=f"one of {simulators} (default {KINEMATIC.name})")
    add("--pose-error", metavar="MM", help="displace the fixed object by up to MM per axis and 0.4 degrees per mm")
    add(
        "--grasp-error",
        nargs="?",
        const="3",
        metavar="MM",
        help="displace the held object by up to MM per axis and 1 degree per mm (3, if no MM is given)",
    )
    add(
        "--shield",
        action="store_true",
        help="make no move that comes nearer than the margin, or that the pose error could block",
    )
    add("--shield-margin", metavar="MM", help="the shield's margin (default: the run's setting, 3 unless changed)")
    add("--touch", action="store_true", help="find the fixed object by touch: a touch stops the move and is no failure")
    add("--doubt", metavar="MM", help="with --touch, how far it is looked for (default: the pose error, at least 5)")
    add("--sampled", action="store_true", help="sample actions, instead of taking the policy's mean")
    add("--seed", metavar="N", help="seeds the placements, the errors and any sampling (default 0)")
    add(
        "--planner",
        nargs="?",
        const="auto",
        metavar="P",
        help="add a planning baseline: ompl, moveit or auto (default)",
    )
    add("--json", action="store_true", help="print every episode's outcome and path, and the summary, as JSON")


def main(given: dict[str, Any]) -> None:
    """Evaluate, and print the result."""
    from arl_common.terminal import progress_bar
    from arl_policy.evaluation.episodes import evaluate, results
    from arl_policy.evaluation.planner_baseline import comparison, plan_episodes
    from arl_policy.runs.folder import Run
    from arl_policy.runs.policy_file import scene_differences
    from arl_policy.runs.settings import resolve
    from rade_sim.planning.planners import choose_planner
    from rade_sim.scene.schema import load_scene
    from rade_sim.task.rules import Rules

    run = Run(given.pop("run"))
    as_json = given.pop("json", False)
    if unfinished := run.unfinished():
        print(printable(unfinished), file=sys.stderr)
    if run.settings.env:
        print(_of_environment(run, given, as_json))
        return
    scene = load_scene(given.pop("scene")) if "scene" in given else run.scene
    if differences := scene_differences(run.policy, scene):
        print(differences, file=sys.stderr)
    if given.get("placements") and not run.settings.placements:
        print("The policy was trained for one place of the fixed object, not for placements.", file=sys.stderr)
    name = given.pop("starts", scene.unseen)
    seed = resolve({"seed": given.pop("seed", 0)}).seed
    planner = choose_planner(given.pop("planner")) if "planner" in given else None
    if planner and given.get("backend", KINEMATIC.name) != KINEMATIC.name:
        raise InputError("planner: the baseline is judged on the kinematic simulator only")
    with progress_bar("Evaluating", brief=True) as show:
        starts = scene.find_starts(name)
        episodes = evaluate(run, starts, scene=scene, seed=seed, progress=show, **given)
    result = {"starts": name, **results(episodes)}
    if planner:
        began = time.perf_counter()
        evaluate(run, starts, scene=scene, seed=seed, **given)  # again, now that all is loaded
        result["summary"] = comparison(episodes, (time.perf_counter() - began) / len(starts))
        with progress_bar("Planning") as show:
            plans = plan_episodes(Rules(scene, run.settings), planner, episodes, show)
        summary = comparison(plans, statistics.fmean(plan.notes["seconds"] for plan in plans))
        result["planner"] = {"name": planner, **results(plans), "summary": summary}
    if as_json:
        print(json.dumps(result))
    else:
        print(_text(printable(name), result["summary"], episodes, float(given.get("pose_error", 0)) > 0))
        if planner:
            print(f"\n{_beside(result)}")


def _of_environment(run: "Run", given: dict[str, Any], as_json: bool) -> str:
    from arl_policy.runs.settings import resolve
    from arl_policy.training.gym_task import GymTask
    from arl_policy.training.narration import summary_line

    if misplaced := [name for name in given if name not in ("starts", "seed", "sampled")]:
        flag = "--" + misplaced[0].replace("_", "-")
        raise InputError(f"{flag}: concerns scenes, but this run was trained on {run.settings.env}")
    task = GymTask(run)
    starts = task.starts()
    name = given.get("starts", list(starts)[-1])
    if name not in starts:
        raise InputError(f"starts: should be one of {', '.join(starts)}, but is {name!r}")
    summary = task.summary(starts[name], resolve({"seed": given.get("seed", 0)}).seed, given.get("sampled", False))
    return json.dumps({"starts": name, "summary": summary}) if as_json else summary_line(name, summary)


def _beside(result: dict[str, Any]) -> str:
    from arl_common.tables import Table
    from arl_policy.evaluation.episodes import failures_by_kind

    def row(label: str, summary: dict[str, Any]) -> list[str]:
        length = summary["mean_path_length"]
        return [
            label,
            f"{summary['success']:.1%}",
            failures_by_kind(summary),
            "n/a" if length is None else f"{length:.2f}",
            f"{summary['mean_seconds']:.2g}",
        ]

    rows = [row("policy", result["summary"]), row(result["planner"]["name"], result["planner"]["summary"])]
    return Table("", ["", "Success", "Failures", "Path length (rad)", "Seconds a start"], rows).text()


def _applied_error(applied: dict[str, float] | None) -> str:
    if not applied:
        return "none could be applied, as no start has room for it"
    text = (
        f"shifts of median {applied['median_shift'] * 1000:.1f} mm, at most {applied['largest_shift'] * 1000:.1f};"
        f" turns of median {math.degrees(applied['median_turn']):.1f} degrees,"
        f" at most {math.degrees(applied['largest_turn']):.1f}"
    )
    if applied["undisplaced"]:
        text += f"; {applied['undisplaced']} starts had no room for any"
    return text


def _text(name: str, summary: dict[str, Any], episodes: list["Episode"], displaced: bool) -> str:
    from arl_policy.evaluation.episodes import failures_by_kind

    low, high = summary["interval"]
    lines = [
        f"Starts:     {name}",
        f"Success:    {summary['success']:.1%} ({summary['successes']} of {summary['count']};"
        f" 95% interval {low:.1%} to {high:.1%})",
        f"Failures:   {failures_by_kind(summary)}",
    ]
    if summary["successes"]:
        lines += [
            f"Moves:      {summary['mean_moves']:.1f} on average, when it succeeds",
            f"Clearance:  least {summary['least_clearance'] * 1000:.1f} mm,"
            f" median {summary['median_clearance'] * 1000:.1f} mm, when it succeeds",
        ]
    if "mean_touches" in summary:
        lines.append(
            f"Touches:    {summary['mean_touches']:.2f} an episode on average, at most {summary['most_touches']}"
        )
    if displaced:
        lines.append(f"Pose error: {_applied_error(summary.get('pose_error'))}")
    lines.append("Worst starts, counted from 0:")
    for index in summary["worst_starts"]:
        episode = episodes[index]
        detail = " on ".join(episode.contact) if episode.contact else f"{episode.clearance * 1000:.1f} mm clear"
        lines.append(f"  {index:>5}  {episode.outcome:<10} moves: {len(episode.path) - 1:<3} {detail}")
    return "\n".join(lines)
