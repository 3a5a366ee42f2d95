"""The policy node. Its name, `protagonist` or `adversary`, is its role. It holds only an actor."""

import math

from arl_policy.actor import training_actor
from arl_policy.policy import POLICY_FILE, load_actor
from arl_policy.settings import stored_settings
from rade_sim.messages import JointDeltas
from rade_sim.nodes.link import IDLE_PATIENCE, Inbox, Link, Outbox, run_node
from rade_sim.nodes.world import read_world
from rade_sim.protocol import ROLES, Observations, Weights


def _serve(link: Link) -> None:
    (rules, settings), role = read_world(link.run), link.node.get_name()
    link.observation_size = rules.observer.size
    version: int | None  # of the weights that the actor has
    if settings.kind == "trials":
        actor, version, unused = load_actor(link.run / POLICY_FILE, rules, settings.seed), 0, False
    else:
        training = stored_settings(link.run)
        actor, version = training_actor(ROLES.index(role), rules, training), None
        # An adversary that the run never uses has nothing to wait for but the end.
        unused = role == "adversary" and training.adversary == "none"
    observations = Inbox(link, Observations, f"{role}/observations", "monitor", math.inf if unused else IDLE_PATIENCE)
    weights = Inbox(link, Weights, f"{role}/weights", "trainer")
    deltas = Outbox(link, JointDeltas, f"{role}/joint_deltas", "monitor")
    link.follow_trainer()
    link.announce()
    while True:
        asked = observations.receive()
        while not asked.at_random and version != asked.weights_version:
            version, values = weights.receive()
            actor.set_weights(values)
        deltas.send(JointDeltas(actor(asked)))


def main() -> int:
    """Run the node."""
    return run_node("protagonist", _serve)
