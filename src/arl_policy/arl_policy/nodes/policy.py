"""The policy node. Its name, `protagonist` or `adversary`, is its role. It holds only an actor."""

import math

from arl_common.protocol import ROLES, Observations, Weights
from arl_common.ros.graph_node import IDLE_PATIENCE, GraphNode, Inbox, Outbox, run_node
from arl_policy.runs.policy_file import POLICY_FILE, load_actor
from arl_policy.runs.settings import stored_settings
from arl_policy.worlds.scene import training_actor
from rade_sim.nodes.world import read_world
from rade_sim.task.messages import JointDeltas, field_widths


def _serve(graph_node: GraphNode) -> None:
    rules, settings = read_world(graph_node.run)
    role = graph_node.node.get_name()
    graph_node.widths = field_widths(rules.observer.size)
    version: int | None  # of the weights that the actor has
    if settings.kind == "trials":
        actor = load_actor(graph_node.run / POLICY_FILE, rules, settings.seed)
        version = 0
        waits_for_ever = True  # for a goal, or for a pose
    else:
        training = stored_settings(graph_node.run)
        actor = training_actor(ROLES.index(role), rules, training)
        version = None
        # An adversary that the run never uses has nothing to wait for but the end.
        waits_for_ever = role == "adversary" and training.adversary == "none"
    observations = Inbox(
        graph_node, Observations, f"{role}/observations", "monitor", math.inf if waits_for_ever else IDLE_PATIENCE
    )
    weights = Inbox(graph_node, Weights, f"{role}/weights", "trainer")
    deltas = Outbox(graph_node, JointDeltas, f"{role}/joint_deltas", "monitor")
    graph_node.follow_trainer()
    graph_node.hold_lock()
    while True:
        asked = observations.receive()
        while not asked.at_random and version != asked.weights_version:
            version, values = weights.receive()
            actor.set_weights(values)
        deltas.send(JointDeltas(actor(asked)))


def main() -> int:
    """Run the node."""
    return run_node("protagonist", _serve)
