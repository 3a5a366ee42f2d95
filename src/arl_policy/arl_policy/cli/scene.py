"""`arl scene`. `arl_policy.cli.scenes` has a module for each action."""

import argparse
import importlib
from typing import Any

from arl_common.optional import require
from rade_sim.robot.model import arms


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the actions and their flags."""
    actions = parser.add_subparsers(required=True, dest="action", metavar="ACTION")

    def action(name: str, text: str) -> argparse.ArgumentParser:
        own = actions.add_parser(
            name, help=text, description=text, argument_default=argparse.SUPPRESS, allow_abbrev=False
        )
        if name not in ("new", "puzzle", "learned"):
            own.add_argument("scene", metavar="SCENE", help="a scene file, or a packaged scene's name")
        return own

    add = action("new", "write a first scene from two mesh files").add_argument
    add("name", metavar="NAME", help="NAME.yaml is written")
    add(
        "--held",
        required=True,
        metavar="FILE",
        help="the object in the gripper; its z axis points away from the flange",
    )
    add("--fixed", required=True, metavar="FILE", help="the object on the table; its z axis points up")
    add("--units", choices=("m", "cm", "mm", "in"), help="of both files (default m)")
    add("--model", choices=list(arms()), default="iiwa14", help="the arm (default iiwa14)")

    add = action(
        "puzzle", "write the alpha puzzle: two bent nails, 10 mm thick, with a gap of your choice"
    ).add_argument
    add("name", metavar="NAME", help="NAME.yaml is written")
    add("--gap", type=float, required=True, metavar="MM", help="between the two legs of each nail, where they cross")

    add = action("starts", "add entangled starts, like the training ones or else from the geometry").add_argument
    for name, number in (("train", 4), ("test", 4), ("validation", 100)):
        add(
            f"--{name}", type=int, default=number, metavar="N", help=f"how many that set should have (default {number})"
        )
    add("--seed", type=int, default=0, metavar="N", help="the same seed gives the same starts (default 0)")

    add = action("check", "judge each start, and draw it").add_argument
    add("--starts", metavar="NAME|FILE", help="only these (default: all the scene's)")
    add("--out", metavar="FILE", help="the page of pictures (default: SCENE-starts.html)")
    add("--json", action="store_true", help="print each start's verdict as JSON")

    teach = action("teach", "save the live arm's pose as a start, or for calibration")
    add = teach.add_mutually_exclusive_group().add_argument
    add("--set", metavar="NAME", help="the scene's set of starts to add to (default train)")
    add("--touch", metavar="POSES", help="add to this file a pose at which the objects just touch")
    add("--again", metavar="POSES", help="add to this file the scene's next training start, taught again")
    teach.add_argument("--topic", metavar="NAME", help="of the arm's joint states (default: the only arm's)")
    teach.add_argument("--joints", nargs=7, metavar="J", help="the joints' names, if they are not like A1 or joint_1")

    add = action("calibrate", "fit the fixed object's pose and the grasp to poses of the real arm").add_argument
    add("poses", metavar="POSES", help="a file that teach --touch or --again has written")
    add("--out", metavar="FILE", help="the scene to write (default: SCENE-calibrated.yaml)")

    add = action("learned", "write the scene with the fixed object where touch has found it").add_argument
    add("source", metavar="TRIALS|BAG", help="a folder of trials or goals that went by touch, or its bag")
    add("--out", metavar="FILE", help="the scene to write (default: NAME-calibrated.yaml, by the scene's name)")


def main(given: dict[str, Any]) -> int | None:
    """Carry out the action."""
    if given["action"] == "check":
        require("view")
    from arl_common.terminal import working

    with working("Loading"):
        module = importlib.import_module(f"arl_policy.cli.scenes.{given['action']}")
    return module.main(given)
