"""`arl report`."""

import argparse
from pathlib import Path
from typing import Any

from arl_policy.commands import needs_extra
from rade_sim.inputs import user_path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the flags."""
    parser.add_argument("folders", nargs="+", type=Path, metavar="DIR", help="runs, sweeps, or folders that hold them")
    parser.add_argument(
        "--out", type=Path, default=Path("report"), metavar="DIR", help="where to write (default: report)"
    )


def main(given: dict[str, Any]) -> None:
    """Write the report."""
    from arl_policy.reporting.gather import gather
    from arl_policy.terminal import working

    with working("Making the report"):
        sections, left_out = gather(given["folders"])
        with needs_extra("report"):
            from arl_policy.reporting.page import write_report
        page = write_report(sections, left_out, user_path(given["out"]))
    if left_out:
        print(f"Left out: {len(left_out)} unfinished or repeated runs, which the page lists.")
    print(f"Report: {page.absolute()}")
