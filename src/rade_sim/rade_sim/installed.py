"""What each optional feature needs, whether it is installed, and the command that adds it. Nothing is loaded."""

import os
import platform
import shutil
from collections.abc import Callable
from importlib.util import find_spec
from typing import NamedTuple

from rade_sim.inputs import InputError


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


def _extra(extra: str, *modules: str) -> Need:
    return Need(modules, has_module, f"in the project's folder, run: pip install '.[{extra}]'")


def _ros(*packages: str) -> Need:
    return Need(packages, has_package, "on a full ROS 2 Jazzy, run: sudo apt install {}")


_COMPILER = os.environ.get("CXX", "clang++" if platform.system() == "Darwin" else "g++")
_GRAPH = Need(("rclpy", "rade_sim.nodes"), has_module, "use ./run, or build and source the workspace")
_BINDINGS = Need(("gz.sim8",), has_module, "use ./run, as Jazzy's Gazebo has no Python bindings, or use gazebo_control")
_LBR = Need(
    ("lbr_bringup", "lbr_fri_idl"),
    has_package,
    "build the branch jazzy of https://github.com/lbr-stack/lbr_fri_ros2_stack in a workspace, and source it",
)
_XACRO, _GRIPPER = _extra("robot", "xacro"), _extra("robot", "dynamixel_sdk")
_CONTROL = ("robot_state_publisher", "controller_manager", "joint_trajectory_controller", "joint_state_broadcaster")

NEEDS: dict[str, tuple[Need, ...]] = {
    "kinematic": (),
    "gazebo": (_BINDINGS, _extra("robot", "xacro", "google.protobuf")),
    "mock": (_GRAPH, _ros(*_CONTROL), _XACRO),
    "gazebo_control": (_GRAPH, _ros(*_CONTROL, "gz_ros2_control", "ros_gz_sim", "ros_gz_bridge"), _XACRO),
    "lbr_fri_ros2_stack": (_GRAPH, _LBR),
    "kuka_drivers": (_GRAPH, _ros("kuka_sunrise_fri_driver")),
    "compiler": (Need((_COMPILER,), shutil.which, "run: sudo apt install g++"),),
    "graph": (_GRAPH,),
    "launch": (_GRAPH, _ros("ros2launch")),
    "rviz": (_GRAPH, _ros("robot_state_publisher", "rviz2"), _XACRO),
    "gripper": (_GRAPH, _GRIPPER),
    "ompl": (_extra("robot", "ompl"),),
    "moveit": (_GRAPH, _ros("moveit_py", "moveit_planners_ompl")),
    "sweep": (_extra("sweep", "cryptography", "dask", "distributed", "dask_jobqueue"),),
    "report": (_extra("report", "jinja2", "matplotlib"),),
    "bags": (_extra("bags", "mcap", "rosbags", "zstandard"),),
    "view": (_extra("view", "jinja2", "PIL", "viser"),),
}


def lacks(feature: str) -> list[str]:
    """Return a line for each need that is not met: what is missing, and how to add it."""
    lines = []
    for need in NEEDS[feature]:
        if missing := [name for name in need.names if not need.found(name)]:
            debian = " ".join(f"ros-jazzy-{name.replace('_', '-')}" for name in missing)
            verb = "is" if len(missing) == 1 else "are"
            lines.append(f"{', '.join(missing)} {verb} not installed; {need.remedy.format(debian)}")
    return lines


def require(*features: str) -> None:
    """Raise an `InputError` for the first need of these features that is not met."""
    for feature in features:
        for line in lacks(feature):
            raise InputError(f"{feature}: {line}")
