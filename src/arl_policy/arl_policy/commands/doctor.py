"""`arl doctor`."""

import argparse
import importlib.metadata
import os
import platform
import sys
from typing import Any

from arl_policy import LIBRARIES, __version__
from rade_sim.installed import lacks
from rade_sim.process import printable

GROUPS = {
    "Back ends": {
        "kinematic": "kinematic",
        "gazebo": "gazebo",
        "mock": "mock",
        "gazebo_control": "gazebo_control",
        "lbr_fri_ros2_stack": "real, with lbr_fri_ros2_stack",
        "kuka_drivers": "real, with kuka_drivers",
    },
    "Features": {
        "compiler": "compiled updates",
        "graph": "the graph of nodes, arl scene teach",
        "launch": "ros2 launch",
        "rviz": "rviz:=true",
        "gripper": "the gripper, rehearsals",
        "ompl": "planning with OMPL",
        "moveit": "planning with MoveIt",
        "sweep": "arl sweep",
        "report": "arl report",
        "bags": "arl bag, record:=true",
        "view": "arl view, arl scene check",
    },
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add nothing: there are no flags."""


def main(given: dict[str, Any]) -> None:
    """Print what is installed, what can run, and how to add the rest. Nothing is started, and no arm contacted."""
    from rade_sim.cache import CACHE

    print(printable(f"arl {__version__}, on Python {platform.python_version()} ({sys.executable})"))
    print(", ".join(f"{name} {importlib.metadata.version(name)}" for name in LIBRARIES))
    print(printable(f"Cache: {CACHE}"))
    for title, features in GROUPS.items():
        print(f"\n{title}")
        for feature, label in features.items():
            lines = lacks(feature)
            print(f"  {'no ' if lines else 'yes'}  {label}", *(printable(f"         {x}") for x in lines), sep="\n")
    if "PIXI_PROJECT_ROOT" in os.environ:
        print("\n./run sees only its own environment. For packages from apt, take the README's colcon route.")
