"""The trainer node: the schedule, the buffers and the updates, with the graph as its worlds."""

import numpy as np

from arl_policy.learning.worlds import Experience
from arl_policy.narration import train_aloud
from arl_policy.run import Run
from arl_policy.wiring import experience_of
from rade_sim.messages import Transitions
from rade_sim.nodes.link import Inbox, Link, Outbox, run_node
from rade_sim.process import StopRequest
from rade_sim.protocol import ROLES, EpisodeRequest, Weights
from rade_sim.task import Rules


class GraphWorlds:
    """`Worlds` on the other side of the graph's topics."""

    def __init__(self, link: Link) -> None:
        self._weights = [Outbox(link, Weights, f"{role}/weights", role) for role in ROLES]
        self._requests = Outbox(link, EpisodeRequest, "episode_requests", "monitor")
        # The monitor may itself be waiting for another node, and should be the first to name it.
        self._transitions = Inbox(link, Transitions, "transitions", "monitor", patience=2)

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


def _serve(link: Link) -> None:
    run, worlds = Run(link.run), GraphWorlds(link)
    link.observation_size = Rules(run.scene, run.settings).observer.size
    with link.leading():
        print("Loading the learner.", flush=True)
        from arl_policy.training import Trainer

        trainer = Trainer(run, worlds)
        print("Waiting for the monitor, the protagonist and the adversary.", flush=True)
        worlds.connect()
        link.stop = StopRequest()
        link.announce()
        if not train_aloud(trainer, link.stop, "resume:="):
            raise KeyboardInterrupt


def main() -> int:
    """Run the node."""
    return run_node("trainer", _serve)
