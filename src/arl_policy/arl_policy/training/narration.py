"""What training tells its user: how it is going, and how it ended."""

import shlex
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from arl_common.process import printable
from arl_common.terminal import progress_bar
from rade_sim.backends.registry import KINEMATIC

if TYPE_CHECKING:
    from arl_policy.training.trainer import Trainer


def train_with_bar(
    trainer: "Trainer", stopped: Callable[[], bool] = lambda: False, brief: bool = False
) -> dict[str, Any] | None:
    """Train with a progress bar, and return what `Trainer.train` does."""
    with progress_bar("Training", brief) as show:
        return trainer.train(stopped, lambda share, row: show(share, _remark(row, trainer.run.settings.env)))


def train_aloud(trainer: "Trainer", stopped: Callable[[], bool], resume_with: str) -> bool:
    """Train with a progress bar, say how it ended, and return whether the run is complete."""
    result = train_with_bar(trainer, stopped)
    if result is None:
        print(f"Stopped and saved. To go on: {resume_with}{shlex.quote(str(trainer.run.path))}", flush=True)
        return False
    if trainer.run.settings.capabilities is not KINEMATIC:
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


def _remark(row: dict[str, float], env: str | None) -> str:
    remark = f"{row['updates']:,} updates"
    if row["episodes"]:
        remark += "; recent episodes: "
        if not env or row["success"] > 0:  # an environment need not know success
            remark += f"{row['success']:.0%} succeed, "
        remark += f"return {row['protagonist_return']:.3g}"
    return remark
