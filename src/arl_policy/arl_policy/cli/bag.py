"""`arl bag`."""

import argparse
import json
from typing import TYPE_CHECKING, Any

from arl_common.process import printable

if TYPE_CHECKING:
    from arl_policy.bags.scoring import Scored

DIFFERENCES_SHOWN = 10
READING = ("scene", "topic", "joints")  # the flags that `read_and_score` takes, in its order


def add_reading_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the flags of READING."""
    add = parser.add_argument
    add("--scene", metavar="FILE", help="the scene to use; a bag that does not hold its own needs one")
    add("--topic", metavar="NAME", help="a bag's topic of joint states, if it has several")
    add("--joints", nargs=7, metavar="J", help="the names of a bag's seven joints, if they are not like A1 or joint_1")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the subcommand and its flags."""
    text = "score a bag's episodes again from its measured joint states"
    actions = parser.add_subparsers(required=True, metavar="ACTION")
    scoring = actions.add_parser("eval", help=text, description=text, argument_default=argparse.SUPPRESS)
    scoring.add_argument("bag", metavar="BAG", help="a rosbag2 folder or file, or a folder of trials")
    add_reading_arguments(scoring)
    scoring.add_argument("--policy", metavar="RUN", help="say where this run's policy would have moved otherwise")
    scoring.add_argument("--json", action="store_true", help="print every episode and the summary as JSON")


def main(given: dict[str, Any]) -> None:
    """Score the bag, and print the result."""
    from arl_policy.bags.opening import read_and_score
    from arl_policy.evaluation.episodes import results
    from arl_policy.runs.folder import Run

    run = Run(given["policy"]) if "policy" in given else None
    scored = read_and_score(given["bag"], *map(given.get, READING))
    info = scored.recording.info
    result = {"bag": str(scored.recording.path), "policy": info.policy if info else None, "flags": scored.flags}
    if run:
        from arl_policy.bags.scoring import compare_policy

        result["other_policy"] = compare_policy(scored, run)
    print(json.dumps(result | results(scored.episodes)) if given.get("json") else _text(scored, result))


def _text(scored: "Scored", result: dict[str, Any]) -> str:
    from arl_policy.evaluation.episodes import CUT
    from arl_policy.evaluation.trial_table import trial_table

    lines = [f"Bag: {result['bag']}", f"Scene: {scored.rules.scene.name}"]
    if policy := result["policy"]:
        lines.append(f"Policy: {policy.get('run')}, sha256 {str(policy.get('sha256'))[:12]}")
    lines += ["", *trial_table(scored.episodes).text().splitlines(), ""]
    errors = [
        episode.notes["tracking_error"] for episode in scored.episodes if episode.notes["tracking_error"] is not None
    ]
    if errors:
        lines.append(f"Largest tracking error: {max(errors) * 1000:.2f} mrad from the line")
    for number, episode in enumerate(scored.episodes):
        where = f"Episode {number} ({episode.notes['start']}, at {episode.notes['seconds']:.1f} s)"
        lines += [f"{where} disagrees: {text}" for text in episode.notes["disagreements"]]
        if "cause" in episode.notes:
            lines.append(f"{where} was aborted: {episode.notes['cause']}")
        if episode.outcome == CUT:
            lines.append(f"{where} is cut, and not counted")
    if errors and not any(episode.notes["disagreements"] for episode in scored.episodes):
        lines.append("The recording agrees with its joint states.")
    lines += [f"Note: {flag}" for flag in scored.flags]
    if other := result.get("other_policy"):
        moves = sorted(other["differing"], key=lambda move: (not move["contact"], -move["difference"]))
        touching = sum(bool(move["contact"]) for move in moves)
        lines += ["", f"The other policy differs in {len(moves)} of {other['moves']} moves; {touching} would collide."]
        for move in moves[:DIFFERENCES_SHOWN]:
            verdict = " on ".join(move["contact"]) if move["contact"] else f"{move['clearance'] * 1000:.1f} mm clear"
            lines.append(
                f"  episode {move['episode']}, move {move['move']}: by {move['difference']:.3f} rad; {verdict}"
            )
    return "\n".join(map(printable, lines))
