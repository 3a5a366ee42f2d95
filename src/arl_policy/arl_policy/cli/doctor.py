"""`arl doctor`."""

import argparse
import importlib.metadata
import os
import platform
import sys
from typing import Any

from arl_common.optional import NEEDS, Need, unmet
from arl_common.process import printable
from arl_policy import LIBRARIES, __version__
from rade_sim.backends.registry import BACKENDS

FEATURES = {
    "compiler": "compiled updates",
    "graph": "the graph of nodes, arl scene teach",
    "launch": "ros2 launch",
    "rviz": "rviz:=true",
    "gripper": "the gripper, rehearsals",
    "ompl": "planning with OMPL",
    "moveit": "planning with MoveIt",
    "tf": "pose_frame:=, poses in other frames",
    "sweep": "arl sweep",
    "report": "arl report",
    "bags": "arl bag, record:=true",
    "view": "arl view, arl scene check",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add nothing: there are no flags."""


def main(given: dict[str, Any]) -> None:
    """Print what is installed, what can run, and how to add the rest. Nothing is started, and no arm contacted."""
    from arl_common.cache import CACHE

    print(printable(f"arl {__version__}, on Python {platform.python_version()} ({sys.executable})"))
    print(", ".join(f"{name} {importlib.metadata.version(name)}" for name in LIBRARIES))
    print(printable(f"Cache: {CACHE}"))
    backends: dict[str, tuple[Need, ...]] = {}
    for name, spec in BACKENDS.items():
        with_drivers = {f"{name}, with {driver}": (*spec.needs, *needs) for driver, needs in spec.drivers.items()}
        backends |= with_drivers or {name: spec.needs}
    features = {label: NEEDS[feature] for feature, label in FEATURES.items()}
    for title, group in (("Back ends", backends), ("Features", features)):
        print(f"\n{title}")
        for label, needs in group.items():
            lines = unmet(needs)
            print(f"  {'no ' if lines else 'yes'}  {label}")
            for line in lines:
                print(printable(f"         {line}"))
    if "PIXI_PROJECT_ROOT" in os.environ:
        print("\n./run sees only its own environment. For packages from apt, take the README's colcon route.")
