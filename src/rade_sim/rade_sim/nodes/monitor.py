"""The monitor node: the only way from a policy to the arm."""

from collections.abc import Callable
from typing import Any

from rade_sim.messages import ROLES, EpisodeRequest, JointDeltas, MoveResults, Moves, Observations, Transitions
from rade_sim.monitor import Monitor
from rade_sim.nodes.conversion import Record
from rade_sim.nodes.display import Display
from rade_sim.nodes.link import IDLE, Inbox, Link, Outbox, run_node
from rade_sim.nodes.world import read_world
from rade_sim.turns import Turns


def _call(outbox: Outbox, inbox: Inbox[Record]) -> Callable[[Any], Record]:
    def call(record: Any) -> Record:
        outbox.send(record)
        return inbox.receive()

    return call


def _serve(link: Link) -> None:
    rules, settings = read_world(link.run)
    link.observation_size = rules.observation_size
    mover = "simulator" if rules.settings.jumps else "arm"
    backend = _call(Outbox(link, Moves, "moves", mover), Inbox(link, MoveResults, "move_results", mover))
    policies = [
        _call(
            Outbox(link, Observations, f"{role}/observations", role),
            Inbox(link, JointDeltas, f"{role}/joint_deltas", role),
        )
        for role in ROLES
    ]
    turns = Turns(Monitor(rules, backend, settings["worlds"]), policies, settings["seed"])
    # The monitor gives up on the trainer before the other nodes give up on the monitor, so the right one is named.
    requests = Inbox(link, EpisodeRequest, "episode_requests", "trainer", IDLE / 2)
    replies, display = Outbox(link, Transitions, "transitions", "trainer"), Display(link.node, rules)
    link.follow_trainer()
    while True:
        request = requests.receive()
        transitions = turns(request)
        replies.send(transitions)
        display.note(request, transitions)


def main() -> int:
    """Run the node."""
    return run_node("monitor", _serve)
