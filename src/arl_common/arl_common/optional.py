"""What each optional feature needs, whether it is installed, and the command that adds it. Nothing is loaded."""

import os
import platform
import shutil
from collections.abc import Callable, Iterable
from importlib.util import find_spec
from typing import NamedTuple

from arl_common.errors import InputError


def has_module(name: str) -> bool:
    """Tell whether a Python module can be imported."""
    parent = name.rpartition(".")[0]
    return (not parent or has_module(parent)) and bool(find_spec(name))


def has_package(name: str) -> bool:
    """Tell whether a ROS package is installed and sourced."""
    if not (has_module("ament_index_python") and os.environ.get("AMENT_PREFIX_PATH")):
        return False
    from ament_index_python import has_resource

    return bool(has_resource("packages", name))


class Need(NamedTuple):
    """Names that `found` must find, and what to do if it does not. In `remedy`, {} stands for their Debian packages."""

    names: tuple[str, ...]
    found: Callable[[str], object]
    remedy: str


def extra(name: str, *modules: str) -> Need:
    """Return the need for Python modules that an extra of this project installs."""
    return Need(modules, has_module, f"in the project's folder, run: pip install '.[{name}]'")


def ros_packages(*packages: str) -> Need:
    """Return the need for ROS packages from apt."""
    return Need(packages, has_package, "on a full ROS 2 Jazzy, run: sudo apt install {}")


_COMPILER = os.environ.get("CXX", "clang++" if platform.system() == "Darwin" else "g++")
GRAPH = Need(("rclpy", "arl_common.ros"), has_module, "use ./run, or build and source the workspace")
XACRO = extra("robot", "xacro")

NEEDS: dict[str, tuple[Need, ...]] = {
    "compiler": (Need((_COMPILER,), shutil.which, "run: sudo apt install g++"),),
    "graph": (GRAPH,),
    "launch": (GRAPH, ros_packages("ros2launch")),
    "rviz": (GRAPH, ros_packages("robot_state_publisher", "rviz2"), XACRO),
    "gripper": (GRAPH, extra("robot", "dynamixel_sdk")),
    "ompl": (extra("robot", "ompl"),),
    "moveit": (GRAPH, ros_packages("moveit_py", "moveit_planners_ompl")),
    "tf": (GRAPH, ros_packages("tf2_ros_py")),
    "sweep": (extra("sweep", "cryptography", "dask", "distributed", "dask_jobqueue"),),
    "report": (extra("report", "jinja2", "matplotlib"),),
    "bags": (extra("bags", "mcap", "rosbags", "zstandard"),),
    "view": (extra("view", "jinja2", "PIL", "viser"),),
}


def lacks(feature: str) -> list[str]:
    """Return the `unmet` needs of a feature."""
    return unmet(NEEDS[feature])


def unmet(needs: Iterable[Need]) -> list[str]:
    """Return a line for each need that is not met: what is missing, and how to add it."""
    lines = []
    for need in needs:
        if missing := [name for name in need.names if not need.found(name)]:
            debian = " ".join(f"ros-jazzy-{name.replace('_', '-')}" for name in missing)
            verb = "is" if len(missing) == 1 else "are"
            lines.append(f"{', '.join(missing)} {verb} not installed; {need.remedy.format(debian)}")
    return lines


def require(*features: str) -> None:
    """Raise an `InputError` for the first need of these features that is not met."""
    for feature in features:
        if missing := lacks(feature):
            raise InputError(f"{feature}: {missing[0]}")
