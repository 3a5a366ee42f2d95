"""A robot profile: how to reach an arm and its gripper, what its user has measured, and when to stop."""

import importlib
import posixpath
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import Field, field_validator

from arl_common.errors import InputError
from arl_common.inputs import Checked, read_yaml, user_path
from arl_common.optional import has_module
from rade_sim.robot.model import JOINT_NAMES
from rade_sim.scene.schema import Scene
from rade_sim.scene.shapes import Length
from rade_sim.scene.surfaces import corners
from sake_gripper_driver.interface import REPLY_SECONDS, SERVO_ID, SLIP, THINNEST

DRIVERS = {path.stem: path for path in sorted((Path(__file__).parents[1] / "data" / "robots").glob("*.yaml"))}
DEFAULT_DRIVER = "lbr_fri_ros2_stack"
PROFILE_FILE = "robot.yaml"
AGREEMENT = 0.0005  # metres by which a measured length may differ from the scene's
LEAST_FORCE_RATIO = 2  # of the force limit to the threshold of a touch

Name = Annotated[str, Field(pattern=r"^(/?[A-Za-z_]\w*(/[A-Za-z_]\w*)*|/)$")]


class Source(Checked):
    """One field of the messages on a topic. A path such as `states.0.session_state` reaches into arrays and parts."""

    topic: Name
    type: str = Field(pattern=r"^\w+/msg/\w+$")
    field: str = Field(pattern=r"^\w+(\.\w+)*$")
    period: float = Field(0.0, ge=0, le=1)  # seconds between messages of a slow topic; its silence counts from then

    @property
    def package(self) -> str:
        """The ROS package that defines the message."""
        return self.type.partition("/")[0]

    def message_class(self) -> Any:
        """Return the message's class, or None if it is not installed."""
        if not has_module(self.package):
            return None
        return getattr(importlib.import_module(f"{self.package}.msg"), self.type.rpartition("/")[2], None)

    def read(self, message: Any) -> Any:
        """Return the field's value, or None if this message has no such field or array element."""
        try:
            for part in self.field.split("."):
                message = message[int(part)] if part.isdecimal() else getattr(message, part)
        except (AttributeError, IndexError, TypeError):
            return None
        return message


class Launch(Checked):
    """The driver's launch file."""

    package: str
    file: str
    arguments: dict[str, str | int | float | bool | None] = {}


class GripperPort(Checked):
    """The gripper node's parameters."""

    port: str
    servo_id: int = Field(SERVO_ID, ge=0, le=252)
    calibration: str = ""
    reply_seconds: float = Field(REPLY_SECONDS, gt=0, le=60)  # for each try of a request
    thinnest: float = Field(THINNEST, gt=0, lt=0.25)  # metres; fingers that close further hold nothing
    slip: float = Field(SLIP, gt=0, lt=0.25)  # metres by which a grip may give before it counts as lost


class Measured(Checked):
    """What the user has measured on the arm, in metres."""

    flange: Length  # from the wrist centre
    gripper_radius: Length  # the furthest that the closed gripper reaches from the flange's axis
    gripper_length: Length  # from the flange to the fingertips


class Limits(Checked):
    """When the arm is stopped."""

    silence: float = Field(0.1, gt=0, le=60)  # seconds without a message from the driver
    tracking: float = Field(0.005, gt=0, le=0.1)  # radians from the swept line
    lag: float = Field(3.0, gt=0, le=60)  # seconds of delay along that line
    torque: float = Field(5.0, gt=0, le=100)  # Nm of external torque on any joint, less its bias
    jitter: bool = True  # whether the angles must jitter at rest, as measured ones do and echoed or frozen ones do not


class Compliance(Checked):
    """How the arm, its driver and the parts answer a touch. The speed of a move that may touch follows from these.

    No driver reports them. Each is an upper bound, so one that is too large only makes the arm slower.
    """

    stiffness: float = Field(200.0, ge=50, le=5000)  # Nm/rad of the stiffest joint in impedance control
    contact_stiffness: float = Field(10_000.0, ge=100, le=1e7)  # N/m of the two objects and the grip together
    mass: float = Field(10.0, ge=1, le=100)  # kg that the arm seems to have at the held object
    torque_filter: float = Field(0.1, ge=0, le=1)  # seconds; the time constant of the driver's filter
    driver_delay: float = Field(0.07, ge=0.01, le=1)  # seconds of the driver's command filter and of FRI's cycles
    arm_delay: float = Field(0.2, ge=0.02, le=1)  # seconds by which damping keeps the slowest joint behind its command
    threshold: float = Field(4.0, ge=0.5, le=50)  # N on the held object that count as a touch
    mode_field: str = Field("control_mode", pattern=r"^\w+$")  # beside the session's state, in the same message


class Profile(Checked):
    """The defaults are those of our own controller on a back end that rehearses, where nothing runs in real time."""

    model: str
    namespace: Name | None = None  # None is the graph's own
    joints: tuple[str, ...] = JOINT_NAMES
    joint_states: Name = "joint_states"
    controller: Name = "joint_trajectory_controller"
    launch: Launch | None = None
    session: Source | None = None
    torque: Source | None = None
    gripper: GripperPort | None = None
    measured: Measured | None = None
    limits: Limits = Field(default_factory=lambda: Limits(silence=30.0, tracking=0.02, jitter=False))
    touch: Compliance = Compliance()

    @field_validator("joints")
    @classmethod
    def _seven_names(cls, joints: tuple[str, ...]) -> tuple[str, ...]:
        if len(joints) != 7 or len(set(joints)) != 7:
            raise ValueError("needs seven different names, from the base to the flange")
        return joints

    def control_mode(self, message: Any) -> Any:
        """Return FRI's control mode from a message of the `session`, or None if it has no such field."""
        assert self.session
        parents = self.session.field.split(".")[:-1]
        return self.session.model_copy(update={"field": ".".join([*parents, self.touch.mode_field])}).read(message)

    def check_touch(self, force_limit: float, is_hardware: bool) -> None:
        """Raise an `InputError` unless this arm can work by touch under a limit of `force_limit` newtons."""
        if is_hardware and not self.torque:
            raise InputError("touch: needs the external torques, but the profile has torque: null")
        if is_hardware and not self.session:
            raise InputError("touch: needs the driver to report its control mode, but the profile has session: null")
        if force_limit < LEAST_FORCE_RATIO * self.touch.threshold:
            raise InputError(
                f"force_limit: is {force_limit:g} N, but must be at least {LEAST_FORCE_RATIO} times the profile's"
                f" touch.threshold of {self.touch.threshold:g} N, so that the arm can stop in time"
            )

    def topic(self, name: str) -> str:
        """Return the name by which the graph reaches one of the driver's topics."""
        return posixpath.join("/", self.namespace, name) if self.namespace else name

    def launch_arguments(self) -> tuple[str, ...]:
        """Return what follows `ros2 launch` to start the driver."""
        assert self.launch
        arguments = []
        for name, value in self.launch.arguments.items():
            text = str(value).lower() if isinstance(value, bool) else str(value)
            text = text.replace("{model}", self.model).replace("{controller}", self.controller)
            arguments.append(f"{name}:={text}")
        return self.launch.package, self.launch.file, *arguments


def _merged(below: Any, above: Any) -> Any:
    """Lay one value over another. Mappings are merged at every depth, and anything else is replaced."""
    if isinstance(below, dict) and isinstance(above, dict):
        return below | {key: _merged(below.get(key), value) for key, value in above.items()}
    return above


def _packaged(driver: str) -> dict[str, Any]:
    """Return a driver's profile. If its versions differ in the session's message, take the first that is installed."""
    values: dict[str, Any] = read_yaml(DRIVERS[driver]) | {"limits": {}}
    versions = values["session"]
    if isinstance(versions, list):
        values["session"] = next((source for source in versions if Source(**source).message_class()), versions[-1])
    return values


def load_profile(file: str | None, scene: Scene) -> Profile:
    """Return a real arm's profile, laid over its driver's, if it agrees with the scene."""
    path = file or "robot"
    values = (read_yaml(user_path(file)) or {}) if file else {}
    driver = str(values.pop("driver", DEFAULT_DRIVER)) if isinstance(values, dict) else DEFAULT_DRIVER
    if driver not in DRIVERS:
        raise InputError(f"{path}: driver: should be one of {', '.join(DRIVERS)}, but is {driver!r}")
    profile = Profile.parse(_merged(_packaged(driver), values), path)
    if violation := _violation(profile, scene):
        raise InputError(f"{path}: {violation}")
    return profile


def _violation(profile: Profile, scene: Scene) -> str | None:
    """Return what a real arm's profile lacks, or where it disagrees with the scene."""
    measured = profile.measured
    if not measured:
        return (
            "measured: is required. Measure the arm, write 'measured: {flange: M, gripper_radius: M, "
            "gripper_length: M}' in a profile file, and give that as robot:=FILE"
        )
    if profile.model != scene.robot.model:
        return f"model: is {profile.model}, but the scene's is {scene.robot.model}"
    if abs(measured.flange - scene.robot.flange) > AGREEMENT:
        return f"measured.flange: is {measured.flange:g} m, but the scene's is {scene.robot.flange:g} m"
    x, y, z = np.vstack([np.zeros(3), *(corners(shape.solid) for shape in scene.robot.gripper)]).T
    for name, enclosed in (("gripper_radius", np.hypot(x, y).max()), ("gripper_length", z.max())):
        value = getattr(measured, name)
        if value > enclosed + AGREEMENT:
            return f"measured.{name}: is {value:g} m, but the scene's robot.gripper encloses only {enclosed:g} m"
    if profile.launch:
        for name, value in profile.launch.arguments.items():
            if value is None:
                return f"launch.arguments.{name}: is required"
    return None
