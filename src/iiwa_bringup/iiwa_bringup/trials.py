"""The thesis's protocol for the real arm: some trials from each chosen start, and their table."""

import dataclasses
import json
import shutil
from collections.abc import Callable
from pathlib import Path

import numpy as np
from pydantic import Field

from arl_policy.evaluation import ABORTED, Episode, episodes_of, results
from arl_policy.policy import POLICY_FILE, load_actor
from arl_policy.run import Run, new_folder
from arl_policy.storage import FORMAT
from arl_policy.tables import csv_text
from arl_policy.trial_table import trial_table
from rade_sim.files import write_atomically
from rade_sim.inputs import Checked, user_path, yaml_text
from rade_sim.messages import PROTAGONIST, RUNNING, Aborted, EpisodeRequest, Transitions
from rade_sim.planning import FreeSpace, PlanningError
from rade_sim.scene import load_scene
from rade_sim.settings import Backend, TrialSettings
from rade_sim.task import Rules

UNFINISHED = "the trials node has died"


class TrialOptions(Checked):
    """The launch arguments that say which trials to run."""

    policy: str = Field(description="the run folder of a trained policy (required)")
    backend: Backend = Field(
        "real", description="what moves: real, or a rehearsal on kinematic, gazebo, mock or gazebo_control"
    )
    scene: str | None = Field(None, description="a calibrated scene to use in place of the run's own")
    starts: str | None = Field(
        None, description="sets of the scene's starts, with commas between, or a starts file (default train,test)"
    )
    trials: int = Field(3, ge=1, le=1000, description="trials from each start (default 3)")
    speed: float = Field(0.1, gt=0, le=1, description="share of the arm's speed and acceleration limits (default 0.1)")
    shield: bool = Field(True, description="give the policy more tries when a move is refused (default true)")
    shield_margin: float = Field(3.0, ge=0.5, le=100, description="clearance that every move must keep (default 3 mm)")
    seed: int = Field(0, ge=0, description="seeds the shield's further tries (default 0)")
    out: str | None = Field(None, description="the folder to make (default: a new one under ./trials)")


class Protocol:
    """Trials that have been checked, but for which nothing has been made yet."""

    def __init__(self, options: TrialOptions) -> None:
        self._options, self._run = options, Run(options.policy)
        scene = load_scene(options.scene) if options.scene else self._run.scene
        given = options.starts or ",".join(name for name in ("train", "test") if name in scene.starts)
        names = (
            [given] if given in scene.starts or user_path(given).is_file() else [n.strip() for n in given.split(",")]
        )
        chosen = {
            name if name in scene.starts else f"file {Path(name).stem}": scene.find_starts(name) for name in names
        }
        self._names = list(chosen)
        self.scene = scene.with_starts(chosen | {name: scene.find_starts(name) for name in scene.starts})
        own = options.model_dump(include={"backend", "speed", "shield", "shield_margin"}) | {"pose_error": 0}
        self.settings = TrialSettings(**self._run.settings.task_values() | own)
        load_actor(self._run.policy, rules := Rules(self.scene, self.settings))
        for name, starts in chosen.items():
            rules.check_starts(starts, f"starts.{name}")

    def home(self) -> np.ndarray:
        """Return a pose outside the fixed object at which a rehearsal's arm can begin."""
        start = self.scene.find_starts(self._names[0])[0]
        try:
            return FreeSpace(self.scene).free_pose(start)
        except PlanningError:
            return start

    def make_folder(self) -> Path:
        """Make the folder from which the nodes read, and to which the results go."""
        options = self._options
        folder = new_folder(options.out, "trials")
        self.scene.save(folder / "scene.yaml")
        shutil.copyfile(self._run.policy, folder / POLICY_FILE)
        own = {"policy": str(self._run.path), "starts": self._names, "trials": options.trials, "seed": options.seed}
        write_atomically(folder / "settings.yaml", yaml_text(own | {"worlds": 1} | self.settings.model_dump()))
        return folder.absolute()


class Trials:
    """`ask` has the monitor carry out a request, and raises `Aborted` if the arm was stopped."""

    def __init__(self, folder: Path, rules: Rules, ask: Callable[[EpisodeRequest], Transitions]) -> None:
        self._folder, self._rules, self._ask = folder, rules, ask
        self.episodes: list[Episode] = []
        self._stops: list[str] = []  # those between trials

    def go_to(self, pose: np.ndarray) -> None:
        """Take the arm to a pose. After a stop on the way, that begins anew, once the operator has confirmed."""
        while True:
            try:
                self._ask(EpisodeRequest(len(self.episodes), PROTAGONIST, 0, 1, pose[None]))
                return
            except Aborted as cause:
                self._stops.append(str(cause))
                self._save(self.episodes)

    def run(self, label: str, start: np.ndarray, explain: Callable[[BaseException], str] = str) -> Episode:
        """Thread the object, and let the policy try once. `explain` gives the cause of whatever else ends the trial."""
        self.go_to(start)
        steps: list[Transitions] = []
        try:
            while not steps or RUNNING in steps[-1].outcomes:
                if not steps:  # what stands if this process is killed
                    self._save([*self.episodes, self._episode(label, start, steps, UNFINISHED)])
                request = EpisodeRequest(len(self.episodes), PROTAGONIST, len(steps) + 1, 1, start[None][: not steps])
                steps.append(self._ask(request))
            self.episodes.append(self._episode(label, start, steps))
        except Aborted as cause:
            self.episodes.append(self._episode(label, start, steps, str(cause)))
        except BaseException as error:
            self.episodes.append(self._episode(label, start, steps, explain(error)))
            raise
        finally:
            self._save(self.episodes)
        return self.episodes[-1]

    def _episode(self, label: str, start: np.ndarray, steps: list[Transitions], cause: str | None = None) -> Episode:
        if steps:
            [episode] = episodes_of(self._rules, start[None], np.zeros((1, 6)), steps)
        else:
            episode = Episode(ABORTED, start[None], 0.0, float(self._rules.geometry.nearest(start[None]).clearances[0]))
        notes = {"start": label} | ({"cause": cause} if cause else {})
        return dataclasses.replace(episode, outcome=ABORTED if cause else episode.outcome, notes=notes)

    def _save(self, episodes: list[Episode]) -> None:
        values = {"format": FORMAT, **(results(episodes) if episodes else {}), "stops_between_trials": self._stops}
        rows = [
            (k, e.notes["start"], e.outcome, len(e.path) - 1, e.total_reward, e.clearance, e.notes.get("cause", ""))
            for k, e in enumerate(episodes)
        ]
        header = ("trial", "start", "outcome", "moves", "return", "clearance", "cause")
        write_atomically(self._folder / "trials.json", json.dumps(values))
        write_atomically(self._folder / "trials.csv", csv_text([header, *rows]))
        write_atomically(self._folder / "table.md", trial_table(episodes).markdown())
