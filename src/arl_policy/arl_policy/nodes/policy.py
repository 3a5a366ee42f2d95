"""The policy node. Its name, `protagonist` or `adversary`, is its role. It holds only an actor."""

import math

from arl_policy.actor import training_actor
from arl_policy.run import Run
from rade_sim.messages import ROLES, JointDeltas, Observations, Weights
from rade_sim.nodes.link import IDLE, Inbox, Link, Outbox, run_node
from rade_sim.nodes.world import read_world


def _serve(link: Link) -> None:
    run, role = Run(link.run), link.node.get_name()
    rules, _ = read_world(link.run)
    link.observation_size = rules.observation_size
    actor, version = training_actor(ROLES.index(role), rules, run.settings), 0
    # An adversary that the run never uses has nothing to wait for but the end.
    unused = role == "adversary" and run.settings.adversary == "none"
    observations = Inbox(link, Observations, f"{role}/observations", "monitor", math.inf if unused else IDLE)
    weights = Inbox(link, Weights, f"{role}/weights", "trainer")
    deltas = Outbox(link, JointDeltas, f"{role}/joint_deltas", "monitor")
    link.follow_trainer()
    while True:
        asked = observations.receive()
        while version < asked.weights_version:
            version, values = weights.receive()
            actor.set_weights(values)
        deltas.send(actor(asked))


def main() -> int:
    """Run the node."""
    return run_node("protagonist", _serve)
