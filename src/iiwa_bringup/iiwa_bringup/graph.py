"""The graph, described once as plain data. The launch files and `./run train` both start this list."""

import secrets
from typing import Any, NamedTuple

from pydantic import Field

from arl_policy.arguments import Argument, training_arguments
from arl_policy.run import Run
from rade_sim.inputs import Checked
from rade_sim.messages import ROLES
from rade_sim.process import ONE_THREAD

# ROS 2's own set-up files choose SUBNET, so a simulation has to ask for loopback.
LOOPBACK = {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST", "ROS_STATIC_PEERS": "", "GZ_IP": "127.0.0.1"}


class GraphOptions(Checked):
    """The launch arguments that concern the graph, not the run."""

    namespace: str | None = Field(
        None,
        pattern=r"^(/?[A-Za-z][A-Za-z0-9_]*(/[A-Za-z][A-Za-z0-9_]*)*|/)$",
        description="the nodes' namespace (default: a new one, so that runs do not meet)",
    )
    deadline: float = Field(30.0, gt=0, description="seconds that a node may take to answer (default 30)")


class NodeSpec(NamedTuple):
    """One process. The graph ends when its `leader` exits, or when any node fails."""

    package: str
    executable: str
    name: str
    parameters: dict[str, Any]
    leader: bool = False


class Graph(NamedTuple):
    """What to start, and a line for the user."""

    namespace: str
    environment: dict[str, str]
    nodes: list[NodeSpec]
    announcement: str


def arguments() -> list[Argument]:
    """Return the launch arguments of training."""
    own = [Argument(name, str(field.description)) for name, field in GraphOptions.model_fields.items()]
    return [*training_arguments(), *own]


def training_graph(given: dict[str, str]) -> Graph:
    """Check the launch arguments, make or reopen the run folder, and describe the nodes that train it."""
    own = {name: value for name, value in given.items() if name in GraphOptions.model_fields}
    options = GraphOptions.parse(own, "")
    run = Run.prepare({name: value for name, value in given.items() if name not in own})
    namespace = "/" + (options.namespace or f"arl_{secrets.token_hex(4)}").lstrip("/")
    parameters = {"run": str(run.path), "deadline": options.deadline}
    nodes = [
        NodeSpec("arl_policy", "trainer", "trainer", parameters, leader=True),
        NodeSpec("rade_sim", "monitor", "monitor", parameters),
        NodeSpec("rade_sim", "simulator", "simulator", parameters),
        *(NodeSpec("arl_policy", "policy", role, parameters) for role in ROLES),
    ]
    return Graph(namespace, LOOPBACK | ONE_THREAD, nodes, f"Run folder: {run.path}\nNamespace: {namespace}")


def failure(name: str, status: int) -> str:
    """Say how a node failed."""
    return f"the {name} node " + (f"was killed by signal {-status}" if status < 0 else f"exited with status {status}")
