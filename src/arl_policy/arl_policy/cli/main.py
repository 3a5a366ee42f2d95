"""The `arl` command. A subcommand's module is imported only when it is asked for, and its heavy parts later still."""

import argparse
import importlib
import os
import sys
from typing import NoReturn

from arl_policy import __version__

COMMANDS = {
    "train": "train a policy in one process",
    "eval": "evaluate a run's policy",
    "view": "watch a run's or a bag's episodes in 3D",
    "scene": "make, check, teach and calibrate scenes",
    "bag": "score a recording again",
    "sweep": "train a grid of settings by seeds, on this machine or a cluster",
    "report": "make a page of tables and figures from runs",
    "doctor": "say what is installed, what can run, and how to add the rest",
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message} (see {self.prog} --help)\n")


def main(arguments: list[str] | None = None) -> int:
    """Run `arl` and return its exit status."""
    arguments = sys.argv[1:] if arguments is None else arguments
    parser = _Parser(prog="arl", description="Adversarial reinforcement learning for disentangling objects.")
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    parsers = {
        name: commands.add_parser(
            name, help=text, description=text, argument_default=argparse.SUPPRESS, allow_abbrev=False
        )
        for name, text in COMMANDS.items()
    }
    if not arguments or arguments[0] not in COMMANDS:
        parser.parse_args(arguments)  # prints the help, the version or an error, and exits

    os.environ.setdefault("OMP_NUM_THREADS", "1")  # the arrays are small, so more threads of BLAS would only spin
    from arl_common.process import exit_status

    command = importlib.import_module(f"arl_policy.cli.{arguments[0]}")
    command.add_arguments(parsers[arguments[0]])
    given = vars(parsers[arguments[0]].parse_args(arguments[1:]))
    return exit_status(f"arl {arguments[0]}", lambda: command.main(given))
