"""The processes behind each back end, and the viewers."""

import os
from typing import Any, NamedTuple
from xml.etree.ElementTree import tostring

from ament_index_python import get_package_share_path

from arl_policy.run import Run
from arl_policy.storage import write_atomically
from rade_sim.description import robot_description
from rade_sim.gazebo.sdf import robot_sdf, world_sdf

# Activated in this order. The controller drops trajectories until it is active, and joint states then say that it is.
CONTROLLERS = ("joint_trajectory_controller", "joint_state_broadcaster")
_ROS2_CONTROL = ("robot_state_publisher", "controller_manager", *CONTROLLERS)
NEEDED_PACKAGES = {
    "mock": _ROS2_CONTROL,
    "gazebo_control": (*_ROS2_CONTROL, "gz_ros2_control", "ros_gz_sim", "ros_gz_bridge"),
    "rviz": ("robot_state_publisher", "rviz2"),
}
# These topics are global, so two runs would share them.
_OWN_TOPICS = {"/tf": "tf", "/tf_static": "tf_static", "/clock": "clock"}


class NodeSpec(NamedTuple):
    """One process. The graph ends when its `leader` exits, or when any process fails."""

    package: str | None  # None for a program on PATH that is no ROS node
    executable: str
    name: str
    parameters: dict[str, Any] = {}
    parameter_file: str | None = None
    arguments: tuple[str, ...] = ()
    remappings: dict[str, str] = {}
    leader: bool = False


def own_node(package: str, executable: str, name: str, parameters: dict[str, Any], leader: bool = False) -> NodeSpec:
    """Describe one of this project's nodes. Others keep their names, as some hold several nodes in one process."""
    return NodeSpec(package, executable, name, parameters, remappings={"__node": name}, leader=leader)


def gazebo_environment(namespace: str) -> dict[str, str]:
    """Return what keeps a run's Gazebo to itself, and lets it find ROS's plug-ins."""
    paths = filter(None, map(os.environ.get, ("GZ_SIM_SYSTEM_PLUGIN_PATH", "LD_LIBRARY_PATH")))
    return {"GZ_PARTITION": f"arl{namespace.replace('/', '_')}", "GZ_SIM_SYSTEM_PLUGIN_PATH": os.pathsep.join(paths)}


def backend_nodes(run: Run, namespace: str, parameters: dict[str, Any], *, rviz: bool, gui: bool) -> list[NodeSpec]:
    """Return what carries out the monitor's moves, and what shows them."""
    share, backend = get_package_share_path("iiwa_bringup"), run.settings.backend
    controllers = str(share / "config" / "controllers.yaml")
    if run.settings.jumps:
        nodes = [own_node("rade_sim", "simulator", "simulator", parameters | {"gui": gui})]
        urdf = robot_description(run.scene) if rviz else ""
    else:
        top = share / "urdf" / "controlled_iiwa.urdf.xacro"
        urdf = robot_description(run.scene, top, hardware=backend, controllers=controllers, namespace=namespace)
        patience = ("--controller-manager-timeout", "120", "--switch-timeout", "120")
        nodes = [
            own_node("iiwa_bringup", "arm", "arm", parameters),
            NodeSpec("controller_manager", "spawner", "spawner", arguments=(*CONTROLLERS, *patience)),
        ]
    if backend == "mock":
        nodes.append(
            NodeSpec("controller_manager", "ros2_control_node", "controller_manager", parameter_file=controllers)
        )
    elif backend == "gazebo_control":
        nodes += _gazebo_nodes(run, namespace, urdf)
    if urdf:
        publisher, description = "robot_state_publisher", {"robot_description": urdf}
        nodes.append(NodeSpec(publisher, publisher, publisher, description, remappings=_OWN_TOPICS))
    if rviz:
        layout = ("-d", str(share / "config" / "train.rviz"))
        clock = {"use_sim_time": backend == "gazebo_control"}
        nodes.append(NodeSpec("rviz2", "rviz2", "rviz", clock, arguments=layout, remappings=_OWN_TOPICS))
    if gui:
        nodes.append(NodeSpec(None, "gz", "gazebo_gui", arguments=("sim", "-g")))
    return nodes


def _gazebo_nodes(run: Run, namespace: str, urdf: str) -> list[NodeSpec]:
    contacts, world, robot = f"{namespace.rstrip('/')}/contacts", run.path / "world.sdf", run.path / "robot.sdf"
    write_atomically(world, world_sdf(run.scene, "arl", None, shown=True, real_time=True))
    write_atomically(robot, tostring(robot_sdf(run.scene, urdf, contacts), "unicode"))
    bridged = (
        "/clock@rosgraph_msgs/msg/Clock[gz.msgs.Clock",
        f"{contacts}@ros_gz_interfaces/msg/Contacts[gz.msgs.Contacts",
    )
    return [
        # ros_gz_sim's own launch file starts this through a shell, which leaves it running at shutdown.
        NodeSpec(None, "gz", "gazebo", arguments=("sim", "-s", "-r", str(world))),
        NodeSpec("ros_gz_sim", "create", "create", arguments=("-world", "arl", "-file", str(robot))),
        NodeSpec("ros_gz_bridge", "parameter_bridge", "bridge", arguments=bridged, remappings=_OWN_TOPICS),
    ]
