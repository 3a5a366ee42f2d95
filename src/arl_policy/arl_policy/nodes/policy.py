"""The policy node. Its name, `protagonist` or `adversary`, is its role. It holds only an actor."""

import math

from arl_policy.actor import training_actor
from arl_policy.policy import POLICY_FILE, load_actor
from arl_policy.settings import Settings
from rade_sim.messages import ROLES, JointDeltas, Observations, Weights
from rade_sim.nodes.link import IDLE_PATIENCE, Inbox, Link, Outbox, run_node
from rade_sim.nodes.world import read_world
from rade_sim.settings import TrialSettings


def _serve(link: Link) -> None:
    (rules, settings), role = read_world(link.run), link.node.get_name()
    link.observation_size = rules.observation_size
    if isinstance(rules.settings, TrialSettings):
        actor, version = load_actor(link.run / POLICY_FILE, rules, settings["seed"]), 1
    else:
        actor, version = training_actor(ROLES.index(role), rules, Settings.parse(settings, link.run)), 0
    # An adversary that the run never uses has nothing to wait for but the end.
    unused = role == "adversary" and settings["adversary"] == "none"
    observations = Inbox(link, Observations, f"{role}/observations", "monitor", math.inf if unused else IDLE_PATIENCE)
    weights = Inbox(link, Weights, f"{role}/weights", "trainer")
    deltas = Outbox(link, JointDeltas, f"{role}/joint_deltas", "monitor")
    link.follow_trainer()
    link.announce()
    while True:
        asked = observations.receive()
        while version < asked.weights_version:
            version, values = weights.receive()
            actor.set_weights(values)
        deltas.send(actor(asked))


def main() -> int:
    """Run the node."""
    return run_node("protagonist", _serve)
