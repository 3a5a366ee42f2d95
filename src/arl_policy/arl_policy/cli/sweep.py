"""`arl sweep`."""

import argparse
import shlex
import sys
from pathlib import Path
from typing import Any

from arl_common.optional import require
from arl_policy.runs.arguments import setting_arguments
from arl_policy.runs.settings import SWEEPS


def _count(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"should be a whole number from 1, but is {text!r}")
    return int(text)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the flags."""
    add = parser.add_argument
    add("sweep", nargs="?", metavar="NAME|FILE", help=f"a sweep file, or one of {', '.join(SWEEPS)}")
    add("--seeds", metavar="N", type=_count, help="run seeds 0 to N - 1 (default: the file's number, or 5)")
    add("--out", metavar="DIR", type=Path, help="where the runs go (default: sweeps/NAME); finished ones are skipped")
    where = parser.add_mutually_exclusive_group().add_argument
    where("--workers", metavar="N", type=_count, help="processes on this machine (default: one a core)")
    where("--scheduler", metavar="ADDRESS", help="a running Dask scheduler, whose workers share this file system")
    where("--slurm", metavar="N", type=_count, help="submit N one-core Slurm jobs through dask-jobqueue")
    settings = parser.add_argument_group(
        "settings", "One value applies to every run. Several make an axis of the grid."
    )
    for argument in setting_arguments():
        if argument.name != "seed":
            settings.add_argument(argument.flag, nargs="+", metavar="X", help=argument.description)


def main(given: dict[str, Any]) -> int:
    """Plan the sweep, and train the runs that are not finished."""
    require("sweep")
    from dask.system import CPU_COUNT

    from arl_common.terminal import working
    from arl_policy.sweeping.cluster import carry_out, connect
    from arl_policy.sweeping.plan import plan

    name, seeds, out, workers, scheduler, slurm = (
        given.pop(key, None) for key in ("sweep", "seeds", "out", "workers", "scheduler", "slurm")
    )
    with working("Preparing the run folders"):
        folder, runs = plan(name, given, seeds, out)
    todo = [run for run in runs if not run.result.exists()]
    print(f"{len(runs)} runs in {folder}: {len(runs) - len(todo)} finished, {len(todo)} to do.", flush=True)
    failures = {}
    if todo:
        with connect(min(workers or CPU_COUNT, len(todo)), scheduler, slurm) as client:
            failures = carry_out(client, todo, queued=bool(slurm))
    for run, error in failures.items():
        print(f"arl sweep: {run.path} failed: {error}", file=sys.stderr)
    print(f"{len(runs) - len(failures)} of {len(runs)} runs are finished. Next: arl report {shlex.quote(str(folder))}")
    return 1 if failures else 0
