"""What training tells its user: how it is going, and how it ended."""

import shlex
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from arl_common.process import printable
from arl_common.terminal import progress_bar, working
from arl_policy.evaluation.episodes import failures_by_kind, summarise
from arl_policy.runs.arm_limits import accepted_error
from arl_policy.runs.folder import Run
from arl_policy.training.diagnosis import as_deployed, likely_cause
from rade_sim.backends.registry import KINEMATIC

if TYPE_CHECKING:
    from arl_policy.training.trainer import Trainer


def train_with_bar(
    trainer: "Trainer", stopped: Callable[[], bool] = lambda: False, brief: bool = False
) -> dict[str, Any] | None:
    """Train with a progress bar, and return what `Trainer.train` does."""
    practice = trainer.practice

    def remark(progress: float, row: dict[str, float]) -> str:
        if practice:
            return f"{row['updates']:,} updates; {practice.remark(progress, trainer.schedule.agents[0].weights)}"
        return _recent_episodes(row)

    with progress_bar("Training", brief) as show:
        return trainer.train(stopped, lambda progress, row: show(progress, remark(progress, row)))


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
    if not trainer.run.settings.env:
        _say_as_deployed(trainer.run, result["starts"])
    print(f"Policy: {trainer.run.policy}", flush=True)
    return True


def _say_as_deployed(run: Run, plain: dict[str, dict[str, Any]]) -> None:
    with working("Evaluating as deployed"):
        episodes = as_deployed(run)
        cause = likely_cause(run, plain, episodes)
    error = accepted_error(run.settings.pose_error)
    print(f"As deployed, with the shield and {error:g} mm of pose error: {_rate(summarise(episodes))}")
    if cause:
        print(printable(f"That is too little for an arm. Likely cause: {cause}"))


def _rate(summary: dict[str, Any]) -> str:
    rate = f"{summary['success']:.1%} ({summary['successes']} of {summary['count']})"
    return f"{rate}; failures: {failures_by_kind(summary)}" if summary.get("failures") else rate


def summary_line(name: str, summary: dict[str, Any]) -> str:
    """Say how a set of starts went: by success, or by return where the task knows no success."""
    if "success" in summary:
        return printable(f"Success on {name} starts: {_rate(summary)}")
    return (
        f"Return of {summary['count']} episodes: {summary['mean_return']:.4g} ± {summary['return_deviation']:.3g} (sd)"
    )


def _recent_episodes(row: dict[str, float]) -> str:
    remark = f"{row['updates']:,} updates"
    if row["episodes"]:
        remark += "; recent episodes: "
        if row["success"] > 0:  # an environment need not know success
            remark += f"{row['success']:.0%} succeed, "
        remark += f"return {row['protagonist_return']:.3g}"
    return remark
