"""`arl train`."""

import argparse
import itertools
from typing import Any

from arl_common.process import INTERRUPTED, StopRequest
from arl_policy.runs.arguments import training_arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add a flag for each argument of training."""
    for title, arguments in itertools.groupby(training_arguments(), lambda argument: argument.group):
        add = parser.add_argument_group(title or "Run").add_argument
        for argument in arguments:
            bare = {"nargs": "?", "const": "true"} if argument.switch else {}
            add(argument.flag, help=argument.description, metavar="X", **bare)  # type: ignore[arg-type]


def main(given: dict[str, Any]) -> int:
    """Train in this process."""
    from arl_common.terminal import working
    from arl_policy.runs.folder import Run

    run = Run.prepare(given)
    print(f"Run folder: {run.path}", flush=True)
    with working("Loading the learner"):
        from arl_policy.training.narration import train_aloud
        from arl_policy.training.trainer import Trainer

    return 0 if train_aloud(Trainer(run), StopRequest(), "arl train --resume ") else INTERRUPTED
