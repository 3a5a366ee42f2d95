"""The player node: it plays a bag's episodes through the monitor, in the parts of trainer, policies and arm."""

import time

import numpy as np
from arl_interfaces.msg import Placement
from sensor_msgs.msg import JointState

from arl_common.errors import InputError
from arl_common.process import printable
from arl_common.protocol import ADVERSARY, PROTAGONIST, ROLES, EpisodeRequest, Observations
from arl_common.rollout import rollout
from arl_common.ros.graph_node import LATCHED, GraphNode, Inbox, Outbox, run_node
from arl_policy.bags.opening import read_and_score
from arl_policy.bags.turns import Turn
from arl_policy.evaluation.episodes import Episode
from iiwa_bringup.nodes.controllers import joint_state
from iiwa_bringup.trials.placing import state_at
from rade_sim.collision.geometry import CLEAR
from rade_sim.task.messages import JointDeltas, MoveResults, Moves, Outcome, Transitions, field_widths
from rade_sim.task.pose_error import displacements

FRAME_SECONDS = 0.02
PAUSE_SECONDS = 1.0  # after each episode
JUDGED = (Outcome.SUCCESS, Outcome.COLLISION, Outcome.WORKSPACE, Outcome.TIMEOUT)  # the ends that a replay can reach


class Player:
    """Answers the monitor with what was recorded, at the pace of the joint states' stamps."""

    def __init__(self, graph_node: GraphNode) -> None:
        bag, topic, joints = (graph_node.node.declare_parameter(name, "").value for name in ("bag", "topic", "joints"))
        self._graph_node = graph_node
        self._rate = graph_node.node.declare_parameter("rate", 1.0).value
        self.scored = read_and_score(bag, str(graph_node.run / "scene.yaml"), topic, joints.split())
        graph_node.widths = field_widths(self.scored.rules.observer.size)
        self._states = graph_node.node.create_publisher(JointState, "joint_states", 10)
        self.placements = graph_node.node.create_publisher(Placement, "placement", LATCHED)
        self._requests = Outbox(graph_node, EpisodeRequest, "episode_requests", "monitor")
        self._transitions = Inbox(graph_node, Transitions, "transitions", "monitor")
        self._moves = Inbox(graph_node, Moves, "moves", "monitor")
        self._results = Outbox(graph_node, MoveResults, "move_results", "monitor")
        self._asked = [Inbox(graph_node, Observations, f"{role}/observations", "monitor") for role in ROLES]
        self._deltas = [Outbox(graph_node, JointDeltas, f"{role}/joint_deltas", "monitor") for role in ROLES]

    def show(self, first: int, last: int, seconds: float = 0.0) -> None:
        """Publish the joint states from one index to another, and the last for `seconds` more."""
        times, joints = self.scored.recording.times, self.scored.recording.joints
        began = time.monotonic()
        while True:
            stamp = times[first] + (time.monotonic() - began) * self._rate
            self._states.publish(joint_state(time.time(), joints[min(int(times.searchsorted(stamp)), last)]))
            if stamp >= times[last] + seconds:
                return
            self._graph_node.spin(FRAME_SECONDS)

    def play(
        self, episode: int, turn: Turn, role: int, marks: list[int], contact: int = CLEAR, reset: bool = True
    ) -> Outcome:
        """Play one turn, and return the monitor's verdict on it.

        `marks` are the indices of the joint states at its start and after each move. `contact` is what touched in the
        last move.
        """
        joints, geometry = self.scored.recording.joints, self.scored.rules.geometry
        placed = displacements(turn.believed[None], geometry.fixed_centre)

        def answer(request: EpisodeRequest) -> Transitions:
            first, last = marks[request.move - 1], marks[request.move]
            before, after = joints[[first]], joints[[last]]
            self._requests.send(request)
            if request.move == 1:
                self._moves.receive()
                self._results.send(MoveResults(before, *geometry.swept_check(before, before, placed)))
            self._asked[role].receive()
            self._deltas[role].send(JointDeltas(after - before))
            self._moves.receive()
            self.show(first, last)
            contacts = np.array([contact if last == marks[-1] else CLEAR])
            self._results.send(MoveResults(after, contacts, geometry.swept_check(before, after, placed).clearances))
            return self._transitions.receive()

        if len(marks) < 2:
            return Outcome.RUNNING
        starts = state_at(joints[marks[0]], turn.told, turn.believed).rows() if reset else None
        *_, last_step = rollout(answer, episode, role, starts, moves=len(marks) - 1)
        return Outcome(last_step.outcomes[0])


def report(number: int, episode: Episode, verdict: Outcome) -> str:
    """Return an episode's line, with the monitor's verdict. That must agree with the score from the joint states."""
    name = f"Episode {number}, from {episode.notes['start']}"
    if verdict == Outcome.RUNNING and episode.outcome not in map(str, JUDGED):
        return f"{name}: {episode.outcome}, before the monitor had a verdict"
    if str(verdict) != episode.outcome:
        raise InputError(f"{name}: the monitor says {verdict}, but the joint states are scored as {episode.outcome}")
    return f"{name}: {verdict}, says the monitor"


def _serve(graph_node: GraphNode) -> None:
    player = Player(graph_node)
    again = graph_node.node.declare_parameter("loop", False).value
    scored = player.scored
    with graph_node.ending_run():
        while True:
            for number, (turn, episode) in enumerate(zip(scored.turns, scored.episodes, strict=True)):
                player.placements.publish(Placement(offset=turn.believed))
                adversary_moved = turn.origin < turn.marks[0]
                if adversary_moved:
                    player.play(number, turn, ADVERSARY, [turn.origin, turn.marks[0]])
                contact = scored.rules.geometry.pair_named(*episode.contact) if episode.contact else CLEAR
                made = turn.marks[: len(episode.path)]  # without a move that the shield refused
                verdict = player.play(number, turn, PROTAGONIST, made, contact, reset=not adversary_moved)
                player.show(turn.marks[-1], max(turn.marks[-1], turn.rest), PAUSE_SECONDS)
                print(printable(report(number, episode, verdict)), flush=True)
            if not again:
                return


def main() -> int:
    """Run the node."""
    return run_node("player", _serve)
