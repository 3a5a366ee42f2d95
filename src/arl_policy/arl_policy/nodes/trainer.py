"""The trainer node: the schedule, the buffers and the updates, with the graph as its worlds."""

import numpy as np

from arl_common.process import StopRequest
from arl_common.protocol import ROLES, EpisodeRequest, Weights
from arl_common.ros.graph_node import GraphNode, Inbox, Outbox, run_node
from arl_policy.learning.worlds import Experience
from arl_policy.runs.folder import Run
from arl_policy.training.narration import train_aloud
from arl_policy.worlds.scene import experience_of
from rade_sim.task.messages import Transitions, field_widths
from rade_sim.task.rules import Rules


class GraphWorlds:
    """`Worlds` on the other side of the graph's topics."""

    def __init__(self, graph_node: GraphNode) -> None:
        self._weights = [Outbox(graph_node, Weights, f"{role}/weights", role) for role in ROLES]
        self._requests = Outbox(graph_node, EpisodeRequest, "episode_requests", "monitor")
        # The monitor may itself be waiting for another node, and should be the first to name it.
        self._transitions = Inbox(graph_node, Transitions, "transitions", "monitor", patience=2)

    def connect(self) -> None:
        """Wait until the monitor and both policies are listening."""
        for outbox in (*self._weights, self._requests):
            outbox.connect()

    def set_weights(self, role: int, version: int, weights: np.ndarray) -> None:
        """Send an actor new weights."""
        self._weights[role].send(Weights(version, weights))

    def request(self, request: EpisodeRequest) -> None:
        """Set one step going."""
        self._requests.send(request)

    def collect(self) -> Experience:
        """Wait for that step's experience."""
        return experience_of(self._transitions.receive())


def _serve(graph_node: GraphNode) -> None:
    run = Run(graph_node.run)
    worlds = GraphWorlds(graph_node)
    graph_node.widths = field_widths(Rules(run.scene, run.settings).observer.size)
    with graph_node.ending_run():
        print("Loading the learner.", flush=True)
        from arl_policy.training.trainer import Trainer

        trainer = Trainer(run, worlds)
        print("Waiting for the monitor, the protagonist and the adversary.", flush=True)
        worlds.connect()
        graph_node.stop = StopRequest()
        graph_node.hold_lock()
        if not train_aloud(trainer, graph_node.stop, "resume:="):
            raise KeyboardInterrupt


def main() -> int:
    """Run the node."""
    return run_node("trainer", _serve)
