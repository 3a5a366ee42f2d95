"""`arl train`."""

import argparse
import itertools
from typing import Any

from arl_policy.arguments import training_arguments
from rade_sim.process import INTERRUPTED, StopRequest


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add a flag for each argument of training."""
    for title, arguments in itertools.groupby(training_arguments(), lambda argument: argument.group):
        add = parser.add_argument_group(title or "Run").add_argument
        for argument in arguments:
            bare = {"nargs": "?", "const": "true"} if argument.switch else {}
            add(argument.flag, help=argument.description, metavar="X", **bare)  # type: ignore[arg-type]


def main(given: dict[str, Any]) -> int:
    """Train in this process."""
    from arl_policy.run import Run
    from arl_policy.terminal import working

    run = Run.prepare(given)
    print(f"Run folder: {run.path}", flush=True)
    with working("Loading the learner"):
        from arl_policy.narration import train_aloud
        from arl_policy.training import Trainer

    return 0 if train_aloud(Trainer(run), StopRequest(), "arl train --resume ") else INTERRUPTED
