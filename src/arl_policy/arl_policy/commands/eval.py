"""`arl eval`."""

import argparse
import json
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from arl_policy.evaluation import Episode


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the flags."""
    add = parser.add_argument
    add("run", metavar="RUN", help="a run folder")
    add(
        "--starts", metavar="NAME|FILE", help="the scene's starts of that name, or a starts file (default: unseen ones)"
    )
    add("--scene", metavar="FILE", help="take the starts from this scene, which must have the run's geometry and task")
    add("--backend", metavar="B", help="kinematic (default) or gazebo")
    add("--pose-error", metavar="MM", help="displace the fixed object by up to MM per axis and 0.4 degrees per mm")
    add("--shield", action="store_true", help="make no move that comes nearer than the margin")
    add("--shield-margin", metavar="MM", help="the shield's margin (default: the run's setting, 3 unless changed)")
    add("--sampled", action="store_true", help="sample actions, instead of taking the policy's mean")
    add("--seed", metavar="N", help="seeds the pose error and any sampling (default 0)")
    add("--json", action="store_true", help="print every episode's outcome and path, and the summary, as JSON")


def main(given: dict[str, Any]) -> None:
    """Evaluate, and print the result."""
    from arl_policy.evaluation import evaluate, summarise
    from arl_policy.run import Run
    from arl_policy.settings import resolve
    from arl_policy.terminal import working
    from rade_sim.scene import load_scene

    run, as_json = Run(given.pop("run")), given.pop("json", False)
    scene = load_scene(given.pop("scene")) if "scene" in given else run.scene
    name = given.pop("starts", next(name for name in ("validation", "test", "train") if name in scene.starts))
    seed = resolve({"seed": given.pop("seed", 0)}).seed
    with working("Evaluating"):
        episodes = evaluate(run, scene.find_starts(name), scene=scene, seed=seed, **given)
    summary = summarise(episodes)
    if as_json:
        print(json.dumps({"starts": name, "summary": summary, "episodes": [episode.as_json() for episode in episodes]}))
    else:
        print(_text(name, summary, episodes))


def _text(name: str, summary: dict[str, Any], episodes: list["Episode"]) -> str:
    low, high = summary["interval"]
    lines = [
        f"Starts:     {name}",
        f"Success:    {summary['success']:.1%} ({summary['successes']} of {summary['count']};"
        f" 95% interval {low:.1%} to {high:.1%})",
        f"Failures:   {', '.join(f'{count} {kind}' for kind, count in summary['failures'].items()) or 'none'}",
    ]
    if summary["successes"]:
        lines += [
            f"Moves:      {summary['mean_moves']:.1f} on average, when it succeeds",
            f"Clearance:  least {summary['least_clearance'] * 1000:.1f} mm,"
            f" median {summary['median_clearance'] * 1000:.1f} mm, when it succeeds",
        ]
    lines.append("Worst starts, counted from 0:")
    for index in summary["worst_starts"]:
        episode = episodes[index]
        detail = " on ".join(episode.contact) if episode.contact else f"{episode.clearance * 1000:.1f} mm clear"
        lines.append(f"  {index:>5}  {episode.outcome:<10} moves: {len(episode.path) - 1:<3} {detail}")
    return "\n".join(lines)
