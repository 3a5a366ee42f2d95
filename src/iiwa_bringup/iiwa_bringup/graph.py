"""The graph, described once as plain data. The launch files and `./run train` both start this list."""

import hashlib
import os
import platform
import secrets
from importlib.util import find_spec
from typing import NamedTuple

from ament_index_python import has_resource
from filelock import FileLock, Timeout
from pydantic import Field

from arl_policy.arguments import Argument, training_arguments
from arl_policy.run import Run
from arl_policy.settings import Settings
from iiwa_bringup.backends import NEEDED_PACKAGES, NodeSpec, backend_nodes, gazebo_environment, own_node
from rade_sim.inputs import Checked, InputError
from rade_sim.jit import CACHE
from rade_sim.messages import ROLES
from rade_sim.process import ONE_THREAD
from rade_sim.simulator import require_simulator

# ROS 2's own set-up files choose SUBNET, so a simulation has to ask for loopback.
LOOPBACK = {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST", "ROS_STATIC_PEERS": "", "GZ_IP": "127.0.0.1"}


class GraphOptions(Checked):
    """The launch arguments that concern the graph, not the run."""

    namespace: str | None = Field(
        None,
        pattern=r"^(/?[A-Za-z][A-Za-z0-9_]*(/[A-Za-z][A-Za-z0-9_]*)*|/)$",
        description="the nodes' namespace (default: a new one, so that runs do not meet)",
    )
    deadline: float | None = Field(
        None, gt=0, description="seconds that a node may take to answer (default 30, or 120 where the arm travels)"
    )
    rviz: bool = Field(False, description="show the first world in rviz (default false)")
    gui: bool = Field(False, description="show Gazebo's window, and run in real time (default false)")

    def check(self, settings: Settings) -> None:
        """Raise an `InputError` unless the graph can run with these settings on this machine."""
        if self.gui and not settings.backend.startswith("gazebo"):
            raise InputError("gui: needs the backend gazebo or gazebo_control; rviz shows any")
        if settings.jumps:
            require_simulator(settings)
        for module in ["xacro"] * (self.rviz or not settings.jumps) + ["ompl"] * (not settings.jumps):
            if not find_spec(module):
                raise InputError(f"{module} is not installed; in the project's folder, run: pip install '.[robot]'")
        for feature in (settings.backend, *["rviz"] * self.rviz):
            if missing := [name for name in NEEDED_PACKAGES.get(feature, ()) if not has_resource("packages", name)]:
                raise InputError(
                    f"{feature} needs a full ROS 2 Jazzy; these packages are missing: {', '.join(missing)}"
                )


class Graph(NamedTuple):
    """What to start, and a line for the user."""

    namespace: str
    environment: dict[str, str]
    nodes: list[NodeSpec]
    announcement: str
    claim: object  # keeps other launches out of a chosen namespace for as long as it is held


def arguments() -> list[Argument]:
    """Return the launch arguments of training."""
    own = [Argument(name, str(field.description)) for name, field in GraphOptions.model_fields.items()]
    return [*training_arguments(), *own]


def training_graph(given: dict[str, str]) -> Graph:
    """Check the launch arguments, make or reopen the run folder, and describe the nodes that train it."""
    own = {name: value for name, value in given.items() if name in GraphOptions.model_fields}
    options = GraphOptions.parse(own, "")
    namespace = "/" + (options.namespace or f"arl_{secrets.token_hex(4)}").lstrip("/")
    claim = _claim(namespace) if options.namespace else None
    run = Run.prepare({name: value for name, value in given.items() if name not in own}, options.check)
    parameters = {"run": str(run.path), "deadline": options.deadline or (30.0 if run.settings.jumps else 120.0)}
    nodes = [
        own_node("arl_policy", "trainer", "trainer", parameters, leader=True),
        own_node("rade_sim", "monitor", "monitor", parameters),
        *(own_node("arl_policy", "policy", role, parameters) for role in ROLES),
        *backend_nodes(run, namespace, parameters, rviz=options.rviz, gui=options.gui),
    ]
    environment = LOOPBACK | ONE_THREAD | gazebo_environment(namespace)
    return Graph(namespace, environment, nodes, f"Run folder: {run.path}\nNamespace: {namespace}", claim)


def _claim(namespace: str) -> object:
    place = f"{platform.node()} {os.environ.get('ROS_DOMAIN_ID', '0')} {namespace}"
    try:
        return FileLock(CACHE / "namespaces" / hashlib.sha256(place.encode()).hexdigest()[:16]).acquire(timeout=0)
    except Timeout:
        raise InputError(f"namespace: another run is using {namespace}") from None


def failure(name: str, status: int) -> str:
    """Say how a node failed."""
    return f"the {name} node " + (f"was killed by signal {-status}" if status < 0 else f"exited with status {status}")
