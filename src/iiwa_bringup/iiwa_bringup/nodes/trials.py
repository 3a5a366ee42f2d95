"""The trials node. In a deployment it takes the trainer's place."""

import time

import numpy as np

from arl_common.errors import InputError
from arl_common.process import printable
from arl_common.ros.graph_node import POLL_SECONDS, GraphNode, run_node
from arl_common.terminal import print_over_bar, progress_bar
from arl_policy.evaluation.trial_table import trial_table
from iiwa_bringup.nodes.requester import Requester
from iiwa_bringup.trials.placing import Placing, RefusedError
from iiwa_bringup.trials.runner import Trials, schedule

REMARK_SECONDS = (2.0, 10.0)  # until the first line that says what pose is awaited, and between further ones


def _await_pose(graph_node: GraphNode, requester: Requester, attended: bool) -> np.ndarray:
    """Latch the fixed object's offset (6,) as soon as it is fit for use. Only an unattended run gives up."""
    began = time.monotonic()
    remark_at = began + REMARK_SECONDS[0]
    while not requester.stop():
        try:
            return requester.latch()
        except InputError as problem:
            now = time.monotonic()
            if not attended and now > began + graph_node.deadline:
                raise
            if now > remark_at:
                remark_at = now + REMARK_SECONDS[1]
                print_over_bar(f"Waiting for the fixed object's pose; {problem}")
        graph_node.spin(POLL_SECONDS)
    raise KeyboardInterrupt


def _rest(graph_node: GraphNode, requester: Requester, seconds: float) -> None:
    """Leave the arm where it is for a while, in which the fixed object may be moved."""
    requester.unlatch()
    until = time.monotonic() + seconds
    while time.monotonic() < until and not requester.stop():
        graph_node.spin(POLL_SECONDS)


def _go_home(graph_node: GraphNode, trials: Trials) -> None:
    """Return to where the arm began, if it has moved, and if the fixed object has left room there."""
    if not trials.has_moved:
        return
    graph_node.wait(lambda: len(graph_node.arm.home), graph_node.deadline, "the arm node has been silent")
    try:
        trials.go_to(np.array(graph_node.arm.home))
    except RefusedError:
        print("The arm stays where it is, as the fixed object now stands too near to where it began.", flush=True)


def _serve(graph_node: GraphNode) -> None:
    requester = Requester(graph_node)
    rules, settings = requester.rules, requester.settings
    attended = graph_node.node.declare_parameter("attended", True).value
    interval = graph_node.node.declare_parameter("interval", 0.0).value
    placing = Placing(rules, requester.actor, lambda: _await_pose(graph_node, requester, attended), requester.announce)
    trials = Trials(graph_node.run, rules, requester.ask, lambda: list(graph_node.arm.home), placing)
    todo = schedule(rules.scene, settings.starts, settings.trials)
    done = len(trials.episodes)
    graph_node.hold_lock()
    with graph_node.ending_run():
        try:
            with progress_bar("Trials", brief=True) as show:
                for number, (label, start) in enumerate(todo[done:], done + 1):
                    episode = trials.run(label, start, requester.explain)
                    cause = episode.notes.get("cause")
                    outcome = f"{episode.outcome}: {cause}" if cause else episode.outcome
                    print(printable(f"Trial {number} of {len(todo)}, from {label}: {outcome}"), flush=True)
                    show(number / len(todo))
                    _rest(graph_node, requester, interval if number < len(todo) else 0)
                _go_home(graph_node, trials)
        finally:
            if trials.episodes:
                print(f"{trial_table(trials.episodes).text()}\nTable: {graph_node.run / 'table.md'}", flush=True)


def main() -> int:
    """Run the node."""
    return run_node("trials", _serve)
