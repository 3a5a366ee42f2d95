"""The trials node. In a deployment it takes the trainer's place."""

import numpy as np

from arl_common import liveness
from arl_common.process import StopRequest, printable
from arl_common.protocol import EpisodeRequest
from arl_common.ros.graph_node import GraphNode, Inbox, Outbox, caller, run_node
from arl_common.terminal import progress_bar
from arl_policy.evaluation.trial_table import trial_table
from iiwa_bringup.arm.guards import INTERRUPTED
from iiwa_bringup.trials.runner import Trials, schedule
from rade_sim.nodes.world import read_world
from rade_sim.task.messages import Transitions, field_widths


def _serve(graph_node: GraphNode) -> None:
    rules, settings = read_world(graph_node.run)
    graph_node.widths = field_widths(rules.observer.size)
    stops = 0  # how often the arm had been stopped when the present trial began
    stop = graph_node.stop = StopRequest()
    replies = Inbox(graph_node, Transitions, "transitions", "monitor", patience=2)
    call = caller(Outbox(graph_node, EpisodeRequest, "episode_requests", "monitor"), replies)

    def ask(request: EpisodeRequest) -> Transitions:
        nonlocal stops
        if stop() and request.reset_only:  # in a trial, the arm's answer says why it ends
            raise KeyboardInterrupt
        if request.move == 1:
            stops = graph_node.arm.stops
        return call(request)

    def explain(error: BaseException) -> str:
        """Prefer what the arm saw: by now, the end of one node has ended others."""
        if graph_node.arm.stops > stops:
            return str(graph_node.arm.cause)
        if failure := liveness.first_failure(graph_node.run):
            return failure
        if not liveness.is_locked(graph_node.run / liveness.FOLDER / "arm"):
            return "the arm node has died"
        return str(error) or INTERRUPTED

    trials = Trials(graph_node.run, rules, ask, lambda: list(graph_node.arm.home))
    todo = schedule(rules.scene, settings.starts, settings.trials)
    done = len(trials.episodes)
    graph_node.hold_lock()
    with graph_node.ending_run():
        try:
            with progress_bar("Trials", brief=True) as show:
                for number, (label, start) in enumerate(todo[done:], done + 1):
                    episode = trials.run(label, start, explain)
                    cause = episode.notes.get("cause")
                    outcome = f"{episode.outcome}: {cause}" if cause else episode.outcome
                    print(printable(f"Trial {number} of {len(todo)}, from {label}: {outcome}"), flush=True)
                    show(number / len(todo))
                graph_node.wait(lambda: len(graph_node.arm.home), graph_node.deadline, "the arm node has been silent")
                trials.go_to(np.array(graph_node.arm.home))
        finally:
            if trials.episodes:
                print(f"{trial_table(trials.episodes).text()}\nTable: {graph_node.run / 'table.md'}", flush=True)


def main() -> int:
    """Run the node."""
    return run_node("trials", _serve)
