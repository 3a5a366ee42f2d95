"""The monitor node: the only way from a policy to the arm."""

import math

from arl_common.errors import Aborted
from arl_common.protocol import ROLES, EpisodeRequest, Observations
from arl_common.rollout import Policy
from arl_common.ros.graph_node import IDLE_PATIENCE, GraphNode, Inbox, Outbox, caller, run_node
from rade_sim.nodes.display import Display
from rade_sim.nodes.world import read_world
from rade_sim.task.belief_file import BeliefFile
from rade_sim.task.messages import JointDeltas, MoveResults, Moves, Transitions, field_widths
from rade_sim.task.monitor import Monitor
from rade_sim.task.turns import Turns


def _policy(graph_node: GraphNode, role: str, node: str) -> Policy:
    """Return a call of the policy of `role`, which `node` holds."""
    observations = Outbox(graph_node, Observations, f"{role}/observations", node)
    call = caller(observations, Inbox(graph_node, JointDeltas, f"{role}/joint_deltas", node))
    return lambda asked: call(asked).deltas


def _serve(graph_node: GraphNode) -> None:
    rules, settings = read_world(graph_node.run)
    graph_node.widths = field_widths(rules.observer.size)
    # When a bag is replayed, one node plays all the others' parts.
    player = graph_node.node.declare_parameter("player", "").value
    can_teleport = settings.capabilities.can_teleport
    backend_node = player or ("simulator" if can_teleport else "arm")
    requester = player or graph_node.node.declare_parameter("requester", "trainer").value
    moves = Outbox(graph_node, Moves, "moves", backend_node)
    results = Inbox(graph_node, MoveResults, "move_results", backend_node)
    policies = [_policy(graph_node, role, player or role) for role in ROLES]

    def halt(cause: str) -> None:
        moves.fail(cause)
        results.receive()

    monitor = Monitor(rules, caller(moves, results), settings.worlds, None if can_teleport else halt)
    memory = BeliefFile(graph_node.run, monitor)
    turns = Turns(monitor, policies, settings.seed)
    # The monitor gives up on the trainer before the other nodes give up on the monitor, so the right one is named.
    # In a deployment, a goal or a pose may be awaited for any time.
    patience = math.inf if settings.kind == "trials" else IDLE_PATIENCE / 2
    requests = Inbox(graph_node, EpisodeRequest, "episode_requests", requester, patience)
    replies = Outbox(graph_node, Transitions, "transitions", requester)
    display = Display(graph_node.node, rules)
    graph_node.follow_trainer()
    graph_node.hold_lock()
    while True:
        request = requests.receive()
        try:
            transitions = turns(request)
        except Aborted as cause:
            memory.save()
            replies.fail(cause)
        else:
            if not transitions.running.any():
                memory.save()
            replies.send(transitions)
            display.note(request, transitions)


def main() -> int:
    """Run the monitor node until the run is over, and return its exit status."""
    return run_node("monitor", _serve)
