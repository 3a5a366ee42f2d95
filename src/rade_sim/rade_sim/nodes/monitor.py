"""The monitor node: the only way from a policy to the arm."""

from rade_sim.messages import JointDeltas, MoveResults, Moves, Transitions
from rade_sim.monitor import Monitor
from rade_sim.nodes.display import Display
from rade_sim.nodes.link import IDLE_PATIENCE, Inbox, Link, Outbox, caller, run_node
from rade_sim.nodes.world import read_world
from rade_sim.protocol import ROLES, Aborted, EpisodeRequest, Observations
from rade_sim.rollout import Policy
from rade_sim.turns import Turns


def _policy(link: Link, role: str, node: str) -> Policy:
    """Return a call of the policy of `role`, which `node` holds."""
    observations = Outbox(link, Observations, f"{role}/observations", node)
    call = caller(observations, Inbox(link, JointDeltas, f"{role}/joint_deltas", node))
    return lambda asked: call(asked).deltas


def _serve(link: Link) -> None:
    rules, settings = read_world(link.run)
    link.observation_size = rules.observer.size
    # When a bag is replayed, one node plays all the others' parts.
    player = link.node.declare_parameter("player", "").value
    can_teleport = settings.capabilities.can_teleport
    mover = player or ("simulator" if can_teleport else "arm")
    leader = player or ("trials" if settings.kind == "trials" else "trainer")
    moves, results = Outbox(link, Moves, "moves", mover), Inbox(link, MoveResults, "move_results", mover)
    policies = [_policy(link, role, player or role) for role in ROLES]

    def halt(cause: str) -> None:
        moves.fail(cause)
        results.receive()

    monitor = Monitor(rules, caller(moves, results), settings.worlds, None if can_teleport else halt)
    turns = Turns(monitor, policies, settings.seed)
    # The monitor gives up on the trainer before the other nodes give up on the monitor, so the right one is named.
    requests = Inbox(link, EpisodeRequest, "episode_requests", leader, IDLE_PATIENCE / 2)
    replies, display = Outbox(link, Transitions, "transitions", leader), Display(link.node, rules)
    link.follow_trainer()
    link.announce()
    while True:
        request = requests.receive()
        try:
            transitions = turns(request)
        except Aborted as cause:
            replies.fail(cause)
        else:
            replies.send(transitions)
            display.note(request, transitions)


def main() -> int:
    """Run the node."""
    return run_node("monitor", _serve)
