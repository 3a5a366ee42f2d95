"""The monitor node: the only way from a policy to the arm."""

from rade_sim.messages import ROLES, Aborted, EpisodeRequest, JointDeltas, MoveResults, Moves, Observations, Transitions
from rade_sim.monitor import Monitor
from rade_sim.nodes.display import Display
from rade_sim.nodes.link import IDLE_PATIENCE, Inbox, Link, Outbox, caller, run_node
from rade_sim.nodes.world import read_world
from rade_sim.settings import TrialSettings
from rade_sim.turns import Turns


def _serve(link: Link) -> None:
    rules, settings = read_world(link.run)
    link.observation_size = rules.observation_size
    # When a bag is replayed, one node plays all the others' parts.
    player = link.node.declare_parameter("player", "").value
    mover = player or ("simulator" if rules.settings.jumps else "arm")
    leader = player or ("trials" if isinstance(rules.settings, TrialSettings) else "trainer")
    moves, results = Outbox(link, Moves, "moves", mover), Inbox(link, MoveResults, "move_results", mover)
    policies = [
        caller(
            Outbox(link, Observations, f"{role}/observations", player or role),
            Inbox(link, JointDeltas, f"{role}/joint_deltas", player or role),
        )
        for role in ROLES
    ]

    def halt(cause: str) -> None:
        moves.fail(cause)
        results.receive()

    monitor = Monitor(rules, caller(moves, results), settings["worlds"], None if rules.settings.jumps else halt)
    turns = Turns(monitor, policies, settings["seed"])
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
