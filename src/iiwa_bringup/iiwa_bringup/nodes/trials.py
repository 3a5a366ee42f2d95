"""The trials node. In a deployment it takes the trainer's place."""

import numpy as np

from arl_policy.terminal import progress_bar
from arl_policy.trial_table import trial_table
from iiwa_bringup.guards import INTERRUPTED
from iiwa_bringup.trials import Trials, schedule
from rade_sim import presence
from rade_sim.messages import Transitions
from rade_sim.nodes.link import Inbox, Link, Outbox, caller, run_node
from rade_sim.nodes.world import read_world
from rade_sim.process import StopRequest, printable
from rade_sim.protocol import EpisodeRequest


def _serve(link: Link) -> None:
    rules, settings = read_world(link.run)
    link.observation_size, stops = rules.observer.size, 0
    stop = link.stop = StopRequest()
    replies = Inbox(link, Transitions, "transitions", "monitor", patience=2)
    call = caller(Outbox(link, EpisodeRequest, "episode_requests", "monitor"), replies)

    def ask(request: EpisodeRequest) -> Transitions:
        nonlocal stops
        if stop() and request.reset_only:  # in a trial, the arm's answer says why it ends
            raise KeyboardInterrupt
        stops = link.arm.stops if request.move == 1 else stops
        return call(request)

    def explain(error: BaseException) -> str:
        """Prefer what the arm saw: by now, the end of one node has ended others."""
        if link.arm.stops > stops:
            return str(link.arm.cause)
        if failure := presence.first_failure(link.run):
            return failure
        if not presence.present(link.run / presence.FOLDER / "arm"):
            return "the arm node has died"
        return str(error) or INTERRUPTED

    trials = Trials(link.run, rules, ask, lambda: list(link.arm.home))
    todo, done = schedule(rules.scene, settings.starts, settings.trials), len(trials.episodes)
    link.announce()
    with link.leading():
        try:
            with progress_bar("Trials", brief=True) as show:
                for number, (label, pose) in enumerate(todo[done:], done + 1):
                    episode = trials.run(label, pose, explain)
                    outcome = ": ".join(filter(None, (episode.outcome, episode.notes.get("cause"))))
                    print(printable(f"Trial {number} of {len(todo)}, from {label}: {outcome}"), flush=True)
                    show(number / len(todo))
                link.wait(lambda: len(link.arm.home), link.deadline, "the arm node has been silent")
                trials.go_to(np.array(link.arm.home))
        finally:
            if trials.episodes:
                print(f"{trial_table(trials.episodes).text()}\nTable: {link.run / 'table.md'}", flush=True)


def main() -> int:
    """Run the node."""
    return run_node("trials", _serve)
