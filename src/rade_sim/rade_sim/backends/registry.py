"""One description for each back end: what it can do, what it needs, and what it changes in the defaults.

Other code asks a description for a capability, and never compares names. Nothing heavy is imported here.
"""

import dataclasses
import pkgutil
from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import AfterValidator

from arl_common.errors import InputError
from arl_common.optional import GRAPH, XACRO, Need, extra, has_module, has_package, ros_packages, unmet

if TYPE_CHECKING:
    from rade_sim.backends.base import Simulator
    from rade_sim.scene.schema import Scene


@dataclasses.dataclass(frozen=True)
class BackendSpec:
    """A back end is a `simulator` of ours, or else an arm behind a trajectory controller."""

    name: str
    simulator: str | None = None  # a `Simulator`, as module:class; trials drive it through an embedded controller
    ros2_control: bool = False  # whether the launch starts ros2_control, with the URDF's hardware of this name
    is_hardware: bool = False  # whether it is a real arm, which a robot profile describes

    can_teleport: bool = False  # whether a reset sets the joints, so that a collision is harmless
    can_displace: bool = False  # whether a reset can put the fixed object elsewhere
    can_regrasp: bool = False  # whether a reset can change the grasp
    is_batched: bool = False  # whether it has many worlds, whose moves take no time; if not, it has one
    has_physics: bool = False  # whether Gazebo moves it, reports its contacts, and can show it in a window

    needs: tuple[Need, ...] = ()
    drivers: Mapping[str, tuple[Need, ...]] = dataclasses.field(default_factory=dict)  # one of these is needed too
    defaults: Mapping[str, Any] = dataclasses.field(default_factory=dict)  # of training

    def behind_controller(self) -> "BackendSpec":
        """Return the back end as trials use it, which is always as they would a real arm."""
        return dataclasses.replace(self, can_teleport=False, can_displace=False, can_regrasp=False, is_batched=False)

    def lacks(self) -> list[str]:
        """Return a line for each need that is not met: what is missing, and how to add it."""
        return unmet(self.needs)

    def require(self) -> None:
        """Raise an `InputError` for the first need that is not met."""
        if missing := self.lacks():
            raise InputError(f"{self.name}: {missing[0]}")

    def require_in_process(self) -> None:
        """Raise an `InputError` unless `open` will work."""
        if not self.can_teleport:
            allowed = ", ".join(name for name, spec in BACKENDS.items() if spec.can_teleport)
            raise InputError(f"backend: {self.name} runs only as a ROS 2 graph; allowed here: {allowed}")
        self.require()

    def open(self, scene: "Scene", worlds: int, speed: float = 1.0, shown: bool = False) -> "Simulator":
        """Return its simulator. `speed` is a share of the arm's limits, and `shown` lets a window follow it."""
        self.require_in_process()
        return pkgutil.resolve_name(str(self.simulator))(scene, worlds, speed, shown)


_ONE_WORLD = {  # in which moves take time
    "worlds": 1,
    "steps": 5000,
    "decay_steps": None,
    "k": 20,
    "k_adversary": 5,
    "warmup": 200,
    "buffer": 100_000,
    "own_share": 0.5,
    "archive": False,
}
_AN_ARM = _ONE_WORLD | {
    "steps": 500,
    "updates_per_step": 20,  # a move takes seconds, and an update a millisecond
    "save_seconds": 0,  # Ctrl-C stops an arm at once, in the middle of an episode
}
_CONTROL = ("robot_state_publisher", "controller_manager", "joint_trajectory_controller", "joint_state_broadcaster")
_BINDINGS = Need(("gz.sim8",), has_module, "use ./run, as Jazzy's Gazebo has no Python bindings, or use gazebo_control")
_LBR = Need(
    ("lbr_bringup", "lbr_fri_idl"),
    has_package,
    "build the branch jazzy of https://github.com/lbr-stack/lbr_fri_ros2_stack in a workspace, and source it",
)

KINEMATIC = BackendSpec(  # the default of training, and what evaluates every policy
    "kinematic",
    simulator="rade_sim.backends.kinematic:KinematicSimulator",
    can_teleport=True,
    can_displace=True,
    can_regrasp=True,
    is_batched=True,
)
REAL = BackendSpec(  # the default of trials
    "real",
    is_hardware=True,
    drivers={"lbr_fri_ros2_stack": (GRAPH, _LBR), "kuka_drivers": (GRAPH, ros_packages("kuka_sunrise_fri_driver"))},
    defaults=_AN_ARM,
)
_ALL = (
    KINEMATIC,
    BackendSpec(
        "gazebo",
        simulator="rade_sim.backends.gazebo.simulator:GazeboSimulator",
        can_teleport=True,
        can_displace=True,
        has_physics=True,
        needs=(_BINDINGS, extra("robot", "xacro", "google.protobuf")),
        defaults=_ONE_WORLD,
    ),
    BackendSpec("mock", ros2_control=True, needs=(GRAPH, ros_packages(*_CONTROL), XACRO), defaults=_AN_ARM),
    BackendSpec(
        "gazebo_control",
        ros2_control=True,
        has_physics=True,
        needs=(GRAPH, ros_packages(*_CONTROL, "gz_ros2_control", "ros_gz_sim", "ros_gz_bridge"), XACRO),
        defaults=_AN_ARM,
    ),
    REAL,
)
BACKENDS = {spec.name: spec for spec in _ALL}


def _known(name: str) -> str:
    if name not in BACKENDS:
        raise ValueError(f"should be one of {', '.join(BACKENDS)}, but is {name!r}")
    return name


BackendName = Annotated[str, AfterValidator(_known)]
