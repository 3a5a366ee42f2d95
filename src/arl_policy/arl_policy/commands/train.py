"""`arl train`."""

import argparse
import shlex
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from arl_policy.arguments import training_arguments
from rade_sim.process import INTERRUPTED, StopRequest, printable

if TYPE_CHECKING:
    from arl_policy.training import Trainer


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add a flag for each argument of training."""
    for argument in training_arguments():
        bare = {"nargs": "?", "const": "true"} if argument.switch else {}
        parser.add_argument(argument.flag, help=argument.description, metavar="X", **bare)  # type: ignore[arg-type]


def main(given: dict[str, Any]) -> int:
    """Train in this process."""
    from arl_policy.run import Run

    run = Run.prepare(given)
    print(f"Run folder: {run.path}\nLoading the learner.", flush=True)

    from arl_policy.training import Trainer

    return 0 if train_aloud(Trainer(run), StopRequest(), "arl train --resume ") else INTERRUPTED


def train_aloud(trainer: "Trainer", stopped: Callable[[], bool], resume_with: str) -> bool:
    """Train with a progress bar, say how it ended, and return whether the run is complete."""
    from arl_policy.terminal import progress_bar

    with progress_bar("Training") as show:
        result = trainer.train(stopped, lambda share, row: show(share, _remark(row)))
    if result is None:
        print(f"Stopped and saved. To go on: {resume_with}{shlex.quote(str(trainer.run.path))}", flush=True)
        return False
    if trainer.run.settings.backend != "kinematic":
        print("The policy was evaluated on the kinematic simulator.")
    for name, summary in result["starts"].items():
        print(summary_line(name, summary))
    print(f"Policy: {trainer.run.policy}", flush=True)
    return True


def summary_line(name: str, summary: dict[str, Any]) -> str:
    """Say how a set of starts went: by success, or by return where the task knows no success."""
    if "success" in summary:
        return printable(
            f"Success on {name} starts: {summary['success']:.1%} ({summary['successes']} of {summary['count']})"
        )
    return (
        f"Return of {summary['count']} episodes: {summary['mean_return']:.4g} ± {summary['return_deviation']:.3g} (sd)"
    )


def _remark(row: dict[str, float]) -> str:
    recent = f"; recent episodes: {row['success']:.0%} succeed, return {row['protagonist_return']:.3g}"
    return f"{row['updates']:,} updates" + (recent if row["episodes"] else "")
