"""The thesis's protocol for the real arm: some trials from each chosen start, and their table."""

import dataclasses
import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from arl_common.errors import Aborted
from arl_common.files import write_atomically
from arl_common.protocol import PROTAGONIST, EpisodeRequest
from arl_common.rollout import rollout
from arl_common.tables import csv_text
from arl_policy.evaluation.episodes import ABORTED, Episode, episodes_of, results
from arl_policy.evaluation.trial_table import trial_table
from arl_policy.runs.storage import FIRST_FORMAT, read_json, reading
from iiwa_bringup.arm.backend import UNREACHABLE
from rade_sim.scene.schema import Scene
from rade_sim.task.messages import Transitions
from rade_sim.task.rules import Rules
from rade_sim.task.state import WorldState

RESULTS_FILE = "trials.json"
UNFINISHED = "the trials node has died"


def schedule(scene: Scene, sets: Sequence[str], repeats: int) -> list[tuple[str, np.ndarray]]:
    """Return the label and the start (7,) of each trial, in order."""
    starts = [(f"{name} {k}", joints) for name in sets for k, joints in enumerate(scene.find_starts(name))]
    return [start for start in starts for _ in range(repeats)]


class Progress(NamedTuple):
    """What a folder of trials holds so far."""

    episodes: list[Episode]
    stops: list[str]  # the causes of those between trials
    home: list[float]  # where the arm began, if it has

    @classmethod
    def read(cls, folder: Path) -> "Progress":
        """Return the progress of a folder, which is none if it has no results yet."""
        path = folder / RESULTS_FILE
        if not path.exists():
            return cls([], [], [])
        with reading(path):
            values = read_json(path)
            episodes = [Episode.from_json(episode) for episode in values.get("episodes", ())]
            return cls(episodes, values["stops_between_trials"], values.get("home", []))


class Trials:
    """Goes on from what `folder` holds.

    `ask` has the monitor carry out a request, and raises `Aborted` if the arm was stopped. `home` tells where the arm
    began, once that is known.
    """

    def __init__(
        self,
        folder: Path,
        rules: Rules,
        ask: Callable[[EpisodeRequest], Transitions],
        home: Callable[[], list[float]] = lambda: [],
    ) -> None:
        self._folder = folder
        self._rules = rules
        self._ask = ask
        self._home = home
        self.episodes, self._stops, self._earlier_home = Progress.read(folder)

    def go_to(self, joints: np.ndarray, give_up: bool = False) -> float:
        """Take the arm to `joints` (7,), and return the least clearance (m) on the way.

        After a stop on the way, that begins anew, once the operator has confirmed. But if it is to `give_up`, a
        stop that the same travel would meet again raises `Aborted`.
        """
        states = WorldState.at(joints[None]).rows()
        request = EpisodeRequest(len(self.episodes), PROTAGONIST, 0, reset=True, starts=states, reset_only=True)
        while True:
            try:
                return float(self._ask(request).clearances[0])
            except Aborted as cause:
                if give_up and str(cause).startswith(UNREACHABLE):
                    raise
                self._stops.append(str(cause))
                self._save(self.episodes)

    def run(self, label: str, start: np.ndarray, explain: Callable[[BaseException], str] = str) -> Episode:
        """Thread the object, and let the policy try once. `explain` gives the cause of whatever else ends the trial."""
        notes: dict[str, object] = {"start": label}
        steps: list[Transitions] = []

        def episode(cause: str | None = None) -> Episode:
            if steps:
                [played] = episodes_of(self._rules, start[None], steps)
            else:
                clearance = float(self._rules.geometry.nearest(start[None]).clearances[0])
                played = Episode(ABORTED, start[None], 0.0, clearance)
            if cause:
                return dataclasses.replace(played, outcome=ABORTED, notes=notes | {"cause": cause})
            return dataclasses.replace(played, notes=notes)

        try:
            self._check_reachable(label)
            notes["travel_clearance"] = self.go_to(start, give_up=True)
        except Aborted as cause:
            self.episodes.append(episode(str(cause)))
            self._save(self.episodes)
            return self.episodes[-1]
        try:
            self._save([*self.episodes, episode(UNFINISHED)])  # what stands if this process is killed
            for step in rollout(self._ask, len(self.episodes), PROTAGONIST, WorldState.at(start[None]).rows()):
                steps.append(step)  # one by one, as a stop may end the rollout
            self.episodes.append(episode())
        except Aborted as cause:
            self.episodes.append(episode(str(cause)))
        except BaseException as error:
            self.episodes.append(episode(explain(error)))
            raise
        finally:
            self._save(self.episodes)
        return self.episodes[-1]

    def _check_reachable(self, label: str) -> None:
        """Raise `Aborted` if the last trial could not reach the same start, so that the arm does not try again."""
        last = self.episodes[-1].notes if self.episodes else {}
        if last.get("start") == label and last.get("cause", "").startswith(UNREACHABLE):
            raise Aborted(last["cause"])

    def _save(self, episodes: list[Episode]) -> None:
        """Write the results as JSON, as CSV and as a table."""
        values: dict[str, object] = {"format": FIRST_FORMAT}
        if episodes:
            values |= results(episodes)
        values["stops_between_trials"] = self._stops
        values["home"] = self._earlier_home or self._home()
        header = ("trial", "start", "outcome", "moves", "return", "clearance", "cause", "travel_clearance")
        rows = [
            (
                number,
                episode.notes["start"],
                episode.outcome,
                len(episode.path) - 1,
                episode.total_reward,
                episode.clearance,
                episode.notes.get("cause", ""),
                episode.notes.get("travel_clearance", ""),
            )
            for number, episode in enumerate(episodes)
        ]
        write_atomically(self._folder / RESULTS_FILE, json.dumps(values))
        write_atomically(self._folder / "trials.csv", csv_text([header, *rows]))
        write_atomically(self._folder / "table.md", trial_table(episodes).markdown())
