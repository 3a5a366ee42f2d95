"""The thesis's protocol for the real arm: some trials from each chosen start, and their table."""

import dataclasses
import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from arl_common.errors import Aborted
from arl_common.files import write_atomically
from arl_common.protocol import PROTAGONIST, EpisodeRequest
from arl_common.rollout import rollout
from arl_common.tables import csv_text
from arl_policy.evaluation.episodes import ABORTED, Episode, episodes_of, results
from arl_policy.evaluation.trial_table import trial_table
from arl_policy.runs.storage import FIRST_FORMAT, read_json, reading
from iiwa_bringup.trials.placing import REFUSED, Placing, RefusedError
from rade_sim.scene.schema import Scene
from rade_sim.task.messages import Transitions
from rade_sim.task.pose_error import displacements, error_between
from rade_sim.task.rules import Rules
from rade_sim.task.state import WorldState
from rade_sim.task.threading_in import UNREACHABLE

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
    began, once that is known. `placing` says where each trial begins; by default, where the scene has its start.
    """

    def __init__(
        self,
        folder: Path,
        rules: Rules,
        ask: Callable[[EpisodeRequest], Transitions],
        home: Callable[[], list[float]] = lambda: [],
        placing: Placing | None = None,
    ) -> None:
        self._folder = folder
        self._rules = rules
        self._ask = ask
        self._home = home
        self._placing = placing or Placing(rules)
        self.has_moved = False  # whether the arm has been sent anywhere
        self._unreachable_at = np.zeros((1, 6))  # the fixed object's offset when the arm last failed to reach a start
        self.episodes, self._stops, self._earlier_home = Progress.read(folder)

    def go_to(self, joints: np.ndarray) -> None:
        """Take the arm to `joints` (7,). Raise `RefusedError` if the fixed object has been put there."""
        self._travel(lambda: self._placing.home(joints))

    def run(self, label: str, start: np.ndarray, explain: Callable[[BaseException], str] = str) -> Episode:
        """Thread the object, and let the policy try once. `explain` gives the cause of whatever else ends the trial."""
        try:
            state, arrival = self._travel(lambda: self._start(label, start), give_up=True)
        except Aborted as cause:
            text = f"{REFUSED}: {cause}" if isinstance(cause, RefusedError) else str(cause)
            self.episodes.append(self._episode(WorldState.at(start[None]), [], {"start": label}, text))
            self._save(self.episodes)
            return self.episodes[-1]
        notes: dict[str, Any] = {"start": label, "travel_clearance": float(arrival.clearances[0])}
        if self._rules.settings.feels:  # the start has moved with the belief
            state = state._replace(joints=arrival.joints)
            self._placing.announce(label, state)
            notes["travel_touches"] = len(arrival.touches)
        self._save([*self.episodes, self._episode(state, [], notes, UNFINISHED)])  # it stands if this process is killed
        return self._attempt(state, notes, explain)

    def _reset(self, state: WorldState) -> Transitions:
        """Have the arm go to a state, and no further."""
        self.has_moved = True
        return self._ask(
            EpisodeRequest(len(self.episodes), PROTAGONIST, 0, reset=True, starts=state.rows(), reset_only=True)
        )

    def _travel(self, destination: Callable[[], WorldState], give_up: bool = False) -> tuple[WorldState, Transitions]:
        """Take the arm to a state. Return that, and the monitor's reply.

        After a stop on the way, that begins anew, with the fixed object where it then is. But if it is to `give_up`, a
        stop that the same travel would meet again raises `Aborted`.
        """
        while True:
            state = destination()
            try:
                return state, self._reset(state)
            except Aborted as cause:
                if give_up and str(cause).startswith(UNREACHABLE):
                    self._unreachable_at = state.true_offset
                    raise
                self._stops.append(str(cause))
                self._save(self.episodes)

    def _start(self, label: str, start: np.ndarray) -> WorldState:
        """Return a trial's first state. If the last could not reach the same, raise `Aborted` rather than try again."""
        state = self._placing.start(label, start)
        last = self.episodes[-1].notes if self.episodes else {}
        if last.get("start") == label and last.get("cause", "").startswith(UNREACHABLE):
            moved = np.abs(error_between(self._unreachable_at, state.true_offset))
            if (moved <= self._rules.margins.error_bounds).all():
                raise Aborted(last["cause"])
        return state

    def _attempt(
        self,
        state: WorldState,
        notes: dict[str, Any],
        explain: Callable[[BaseException], str],
        after_move: Callable[[int, Transitions], None] = lambda moves, step: None,
    ) -> Episode:
        """Let the policy try from a `state` that the arm is in, and store the episode however it ends."""
        steps: list[Transitions] = []
        cause = None
        try:
            for step in rollout(self._ask, len(self.episodes), PROTAGONIST, state.rows()):
                steps.append(step)  # one by one, as a stop may end the rollout
                after_move(len(steps), step)
        except Aborted as stop:
            cause = str(stop)
        except BaseException as error:
            cause = explain(error)
            raise
        finally:
            self.episodes.append(self._episode(state, steps, notes, cause))
            self._save(self.episodes)
        return self.episodes[-1]

    def _episode(
        self, state: WorldState, steps: list[Transitions], notes: dict[str, Any], cause: str | None
    ) -> Episode:
        """Return the episode of these `steps` from `state`. With a `cause`, it has been aborted."""
        if steps:
            [played] = episodes_of(self._rules, state.joints, steps)
        else:
            geometry = self._rules.geometry
            placed = displacements(state.true_offset, geometry.fixed_centre)
            clearance = float(geometry.nearest(state.joints, placed).clearances[0])
            [told], [believed] = state.true_offset, state.believed_offset
            played = Episode(ABORTED, state.joints, 0.0, clearance, fixed_offset=told, placement=believed)
        played = dataclasses.replace(played, clearance=max(0.0, played.clearance))  # it may begin in light contact
        if cause:
            return dataclasses.replace(played, outcome=ABORTED, notes=played.notes | notes | {"cause": cause})
        return dataclasses.replace(played, notes=played.notes | notes)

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
