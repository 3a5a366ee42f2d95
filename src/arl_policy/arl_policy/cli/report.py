"""`arl report`."""

import argparse
from pathlib import Path
from typing import Any

from arl_common.errors import InputError
from arl_common.inputs import user_path
from arl_common.optional import require
from arl_common.process import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the flags."""
    parser.add_argument(
        "folders", nargs="+", type=Path, metavar="DIR", help="runs, sweeps, bags, or folders that hold them"
    )
    parser.add_argument("--scene", metavar="FILE", help="the scene in which to score the bags, if they lack their own")
    parser.add_argument(
        "--out", type=Path, default=Path("report"), metavar="DIR", help="where to write (default: report)"
    )


def main(given: dict[str, Any]) -> None:
    """Write the report."""
    require("report")
    from arl_common.terminal import working

    with working("Reading the runs"):
        from arl_policy.reporting.gather import gather
        from arl_policy.reporting.trials import bag_sections, find_bags

        bags = find_bags(given["folders"])
        sections, left_out = gather(given["folders"], bags)
    trials, remarks = bag_sections(bags, given.get("scene"))
    if not sections and not trials:
        raise InputError(remarks[0])
    with working("Making the report"):
        from arl_policy.reporting.page import write_report

        page = write_report(sections, trials, left_out + remarks, user_path(given["out"]))
    if left_out:
        print(f"Left out: {len(left_out)} unfinished or repeated runs, which the page lists.")
    for remark in remarks:
        print(printable(f"Note: {remark}"))
    print(f"Report: {page.absolute()}")
