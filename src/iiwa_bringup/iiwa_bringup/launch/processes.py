"""The processes behind each back end, and the viewers."""

import json
import os
import sys
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree.ElementTree import tostring

import numpy as np
from ament_index_python import get_package_share_path

from arl_common import liveness
from arl_common.errors import InputError
from arl_common.files import write_atomically
from arl_common.inputs import yaml_text
from arl_common.optional import has_module, has_package
from iiwa_bringup.arm.profile import PROFILE_FILE, GripperPort, Profile
from rade_sim.backends.gazebo.sdf import robot_sdf, world_sdf
from rade_sim.backends.registry import BackendSpec
from rade_sim.scene.description import robot_description
from rade_sim.scene.schema import Scene
from sake_gripper_driver import simulated

# Activated in this order. The controller drops trajectories until it is active, and joint states then say that it is.
CONTROLLERS = ("joint_trajectory_controller", "joint_state_broadcaster")
GAZEBO_WORLD = "arl"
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


class Place(NamedTuple):
    """What all the nodes of a graph share."""

    folder: Path
    namespace: str
    scene: Scene
    deadline: float

    def node(self, package: str, executable: str, name: str, leader: bool = False, **parameters: Any) -> NodeSpec:
        """Describe one of this project's nodes. Others keep their names, as some hold several nodes in one process."""
        parameters = {"run": str(self.folder), "deadline": self.deadline, **parameters}
        return NodeSpec(package, executable, name, parameters, remappings={"__node": name}, leader=leader)


def require_driver(profile: Profile) -> None:
    """Raise an `InputError` that names what is not installed of the profile's driver."""
    if profile.launch and not has_package(profile.launch.package):
        raise InputError(
            f"robot: the driver's package {profile.launch.package} is not installed; install and source it,"
            " or start the driver yourself and write 'launch: null' in the profile"
        )
    for source in filter(None, (profile.session, profile.torque)):
        if not has_module(source.package):
            raise InputError(f"robot: the driver's package {source.package} is not installed; install and source it")
        kind = source.message_class()
        if not kind or source.field.partition(".")[0] not in kind.get_fields_and_field_types():
            raise InputError(f"robot: this driver has no message {source.type} with the field {source.field}")


def gazebo_environment(namespace: str) -> dict[str, str]:
    """Return what keeps a run's Gazebo to itself, and lets it find ROS's plug-ins."""
    paths = filter(None, map(os.environ.get, ("GZ_SIM_SYSTEM_PLUGIN_PATH", "LD_LIBRARY_PATH")))
    return {"GZ_PARTITION": f"arl{namespace.replace('/', '_')}", "GZ_SIM_SYSTEM_PLUGIN_PATH": os.pathsep.join(paths)}


def simulated_gripper(place: Place) -> tuple[GripperPort, NodeSpec]:
    """Return a gripper that is calibrated and holds the object, and the process of its servo."""
    from sake_gripper_driver.gripper import save_zero  # it needs the SDK, which training does not

    port = place.folder / liveness.FOLDER / "servo"
    calibration = place.folder / liveness.FOLDER / "servo.json"
    save_zero(calibration, simulated.ZERO)
    servo = NodeSpec("sake_gripper_driver", "simulated_servo", "servo", arguments=(str(port), "--holding"))
    return GripperPort(port=str(port), calibration=str(calibration), reply_seconds=30.0), servo


def arm_nodes(place: Place, profile: Profile, watched: list[str], record: bool, **options: Any) -> list[NodeSpec]:
    """Return the arm node, and those beside it that the profile and `record` call for. It watches over `watched`."""
    (place.folder / liveness.FOLDER).mkdir(exist_ok=True)
    (place.folder / liveness.FOLDER / liveness.FAILURE).unlink(missing_ok=True)  # of the launch before
    write_atomically(place.folder / PROFILE_FILE, yaml_text(profile.model_dump(mode="json")))
    options["watched"] = [*watched, "recorder"] if record else watched
    nodes = [place.node("iiwa_bringup", "arm", "arm", options=json.dumps(options))]
    if record:
        nodes.append(place.node("iiwa_bringup", "recorder", "recorder"))
    if profile.gripper:
        parameters = profile.gripper.model_dump()
        nodes.append(
            NodeSpec("sake_gripper_driver", "gripper", "gripper", parameters, remappings={"__node": "gripper"})
        )
    if profile.launch:
        wrapper = ("-m", "iiwa_bringup.launch.driver_supervisor", str(place.folder / liveness.FOLDER / "arm"))
        nodes.append(
            NodeSpec(
                None, sys.executable, "driver", arguments=(*wrapper, "ros2", "launch", *profile.launch_arguments())
            )
        )
    return nodes


def hardware_nodes(place: Place, backend: BackendSpec, home: np.ndarray, *, rviz: bool, gui: bool) -> list[NodeSpec]:
    """Return ros2_control, with an arm that begins at `home`, where the back end has it; and the viewers."""
    share = get_package_share_path("iiwa_bringup")
    controllers = str(share / "config" / "controllers.yaml")
    urdf = robot_description(place.scene) if rviz else ""
    nodes = []
    if backend.ros2_control:
        given = {"controllers": controllers, "namespace": place.namespace, "home": " ".join(map(str, home))}
        urdf = robot_description(
            place.scene, share / "urdf" / "controlled_iiwa.urdf.xacro", hardware=backend.name, **given
        )
        timeouts = ("--controller-manager-timeout", "120", "--switch-timeout", "120")
        nodes.append(NodeSpec("controller_manager", "spawner", "spawner", arguments=(*CONTROLLERS, *timeouts)))
        if backend.has_physics:
            nodes += _gazebo_nodes(place, urdf)
        else:
            nodes.append(
                NodeSpec("controller_manager", "ros2_control_node", "controller_manager", parameter_file=controllers)
            )
    if urdf:
        publisher = "robot_state_publisher"
        remappings = _OWN_TOPICS | ({"joint_states": "shown_joint_states"} if backend.is_hardware else {})
        nodes.append(NodeSpec(publisher, publisher, publisher, {"robot_description": urdf}, remappings=remappings))
    if rviz:
        layout = ("-d", str(share / "config" / "train.rviz"))
        clock = {"use_sim_time": backend.ros2_control and backend.has_physics}
        nodes.append(NodeSpec("rviz2", "rviz2", "rviz", clock, arguments=layout, remappings=_OWN_TOPICS))
    if gui:
        nodes.append(NodeSpec(None, "gz", "gazebo_gui", arguments=("sim", "-g")))
    return nodes


def _gazebo_nodes(place: Place, urdf: str) -> list[NodeSpec]:
    contacts = f"{place.namespace.rstrip('/')}/contacts"
    world, robot = place.folder / "world.sdf", place.folder / "robot.sdf"
    write_atomically(world, world_sdf(place.scene, GAZEBO_WORLD, None, shown=True, real_time=True))
    write_atomically(robot, tostring(robot_sdf(place.scene, urdf, contacts), "unicode"))
    bridged = (
        "/clock@rosgraph_msgs/msg/Clock[gz.msgs.Clock",
        f"{contacts}@ros_gz_interfaces/msg/Contacts[gz.msgs.Contacts",
    )
    return [
        # ros_gz_sim's own launch file starts this through a shell, which leaves it running at shutdown.
        NodeSpec(None, "gz", "gazebo", arguments=("sim", "-s", "-r", str(world))),
        NodeSpec("ros_gz_sim", "create", "create", arguments=("-world", GAZEBO_WORLD, "-file", str(robot))),
        NodeSpec("ros_gz_bridge", "parameter_bridge", "bridge", arguments=bridged, remappings=_OWN_TOPICS),
    ]
