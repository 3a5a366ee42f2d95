"""The launch arguments that concern a graph, not what it runs, and whether this machine can meet them."""

import contextlib
import hashlib
import os
import secrets
import socket

from pydantic import Field

from arl_common.errors import InputError
from arl_common.inputs import Checked
from arl_common.optional import require
from iiwa_bringup.arm.profile import Profile, load_profile
from iiwa_bringup.launch.processes import require_driver
from rade_sim.backends.registry import BACKENDS
from rade_sim.planning.planners import choose_planner
from rade_sim.scene.schema import Scene
from rade_sim.task.settings import FolderSettings, TaskSettings


class SharedOptions(Checked):
    """The arguments of every launch file."""

    namespace: str | None = Field(
        None,
        pattern=r"^(/?[A-Za-z][A-Za-z0-9_]*(/[A-Za-z][A-Za-z0-9_]*)*|/)$",
        description="the nodes' namespace (default: a new one, so that runs do not meet; /arl with serve)",
    )
    deadline: float = Field(30.0, gt=0, description="seconds that a node may take to answer (default 30)")

    def claim_namespace(self, claims: contextlib.ExitStack) -> str:
        """Return the namespace, and keep other launches out of a chosen one."""
        namespace = "/" + (self.namespace or f"arl_{secrets.token_hex(4)}").lstrip("/")
        if self.namespace:
            claim(claims, namespace, f"namespace: another run is using {namespace}")
        return namespace


class GraphOptions(SharedOptions):
    """The arguments of training and of deployment."""

    rviz: bool = Field(False, description="show the first world in rviz (default false)")
    gui: bool = Field(False, description="show Gazebo's window, and run in real time (default false)")
    robot: str | None = Field(None, description="the real arm's profile file; a rehearsal only checks it")
    planner: str = Field("auto", description="ompl, moveit, or auto (the default): OMPL, then any other")
    record: bool | None = Field(None, description="write a bag (default: true on real, else false)")
    attended: bool | None = Field(
        None, description="wait for the operator's confirmation (default: true in deployment; always on real)"
    )

    def records(self, settings: TaskSettings) -> bool:
        """Tell whether a bag is to be written."""
        return settings.capabilities.is_hardware if self.record is None else self.record

    def check(self, settings: TaskSettings, scene: Scene, claims: contextlib.ExitStack) -> Profile:
        """Return the arm's profile. Raise an `InputError` unless the graph can run so on this machine."""
        backend = settings.capabilities
        if self.gui and not backend.has_physics:
            with_window = " or ".join(name for name, spec in BACKENDS.items() if spec.has_physics)
            raise InputError(f"gui: needs the backend {with_window}; rviz shows any")
        if self.attended is False and backend.is_hardware:
            raise InputError(f"attended: cannot be false on {backend.name}")
        for name in ("record", "attended"):
            if backend.can_teleport and getattr(self, name):
                raise InputError(
                    f"{name}: training on {backend.name} jumps between poses; it needs an arm, or deployment"
                )
        backend.require()
        if self.rviz:
            require("rviz")
        if not backend.can_teleport:
            choose_planner(self.planner)
            require("gripper")
        if self.records(settings):
            require("bags")
        is_described = backend.is_hardware or bool(self.robot)
        profile = load_profile(self.robot, scene) if is_described else Profile(model=scene.robot.model)
        if isinstance(settings, FolderSettings) and settings.touch:
            profile.check_touch(settings.force_limit, is_described)
        if not backend.is_hardware:  # a rehearsal only checks the profile, and goes as slowly as that arm would
            return Profile(model=scene.robot.model, touch=profile.touch)
        require_driver(profile)
        claim(claims, profile.topic(profile.controller), "robot: another launch is using this arm")
        return profile


def claim(claims: contextlib.ExitStack, name: str, refusal: str) -> None:
    """Hold an abstract socket's name. Unlike a file's lock, it binds all of the machine's users. Nothing listens."""
    place = hashlib.sha256(f"{os.environ.get('ROS_DOMAIN_ID', '0')} {name}".encode()).hexdigest()
    try:
        claims.enter_context(socket.socket(socket.AF_UNIX)).bind(f"\0arl-{place}")
    except OSError:
        raise InputError(refusal) from None
