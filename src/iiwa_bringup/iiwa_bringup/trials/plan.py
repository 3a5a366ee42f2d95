"""Which trials to run: the launch arguments, their checks, and the folder of new or resumed trials."""

import shutil
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field

from arl_common.errors import InputError
from arl_common.files import write_atomically
from arl_common.inputs import read_yaml, user_path, yaml_text
from arl_common.optional import require
from arl_common.rollout import Policy
from arl_policy.evaluation.acceptance import refusal
from arl_policy.runs.arm_limits import MoveLimits, TouchLimits, accepted_error, check_resumed
from arl_policy.runs.folder import Run, new_folder
from arl_policy.runs.policy_file import POLICY_FILE, load_actor, scene_differences
from iiwa_bringup.trials.goals import GOALS
from iiwa_bringup.trials.runner import Progress, schedule
from iiwa_bringup.trials.tracker import POSE_FILE, PoseOptions
from rade_sim.backends.registry import BACKENDS, REAL, BackendName
from rade_sim.planning.free_space import FreeSpace, PlanningError
from rade_sim.scene.schema import Scene, load_scene
from rade_sim.task.rules import Rules
from rade_sim.task.settings import USUAL_GRASP_ERROR, FolderSettings, refuse_metres, stored_kind

WORLD_FRAME = "world"  # a rehearsal's base frame, as rviz has it


class TrialOptions(PoseOptions, TouchLimits):
    """The launch arguments that say which trials to run."""

    policy: str = Field(description="the run folder of a trained policy (required, unless resume is given)")
    backend: BackendName = Field(
        REAL.name, description=f"what moves: {', '.join(BACKENDS)}; all but {REAL.name}, the default, are rehearsals"
    )
    scene: str | None = Field(None, description="a scene with the same arm and objects, in place of the run's own")
    grasp_error: float = Field(
        USUAL_GRASP_ERROR,
        ge=0,
        le=20,
        description="error of the grasp in the simulated attempts (default: the policy's, at least 3 mm)",
    )
    serve: bool = Field(False, description="run no trials, but serve the action disentangle (default false)")
    starts: str | None = Field(
        None, description="sets of the scene's starts, with commas between, or a starts file (default train,test)"
    )
    trials: int = Field(3, ge=1, le=1000, description="trials from each start (default 3)")
    seed: int = Field(0, ge=0, description="seeds the shield's further tries (default 0)")
    out: str | None = Field(None, description="the folder to make (default: a new one under ./trials)")
    resume: str | None = Field(None, description="a folder of trials to go on with, as they were set up")


def _chosen_starts(scene: Scene, given: str | None) -> dict[str, np.ndarray]:
    """Return the sets of starts (n, 7) that the argument `starts` names, by their labels."""
    given = given or ",".join(name for name in ("train", "test") if name in scene.starts)
    is_one_name = given in scene.starts or user_path(given).is_file()  # even if it holds a comma
    names = [given] if is_one_name else [name.strip() for name in given.split(",")]
    return {name if name in scene.starts else f"file {Path(name).stem}": scene.find_starts(name) for name in names}


def _pose_options(options: TrialOptions, is_hardware: bool) -> PoseOptions:
    """Return the options of the live pose. In a lab, `world` need not be the robot's base, so it is not assumed."""
    values = options.model_dump(include=set(PoseOptions.model_fields))
    given = [name for name in values if name in options.model_fields_set]
    if given and not (options.is_live or options.serve):
        raise InputError(f"{given[0]}: has no use without pose_topic, pose_frame or serve")
    if options.pose_frame:
        require("tf")
    if not is_hardware:
        values["base_frame"] = options.base_frame or WORLD_FRAME
    elif options.is_live and not options.base_frame:
        raise InputError("base_frame: is required with a live pose on a real arm; give the name of its base's frame")
    frames = {name: values[name].removeprefix("/") for name in ("base_frame", "pose_frame") if values[name]}
    if len(set(frames.values())) < len(frames):
        raise InputError("pose_frame: is the robot's base frame; give the fixed object's")
    return PoseOptions(**values | frames)


def _require_accepted(rules: Rules, actor: Policy, chosen: dict[str, np.ndarray]) -> None:
    """Raise an `InputError` if the policy would be refused at every one of the `chosen` starts."""
    reasons = []
    for name, starts in chosen.items():
        for number, start in enumerate(starts):
            reason = refusal(rules, actor, start, np.zeros(6))
            if not reason:
                return
            reasons.append(f"at {name} {number}, {reason}")
    raise InputError(f"policy: is refused at every start; {reasons[0]}; train it on this scene, with --init")


class NewTrials:
    """Trials that have been checked, but for which nothing has been made yet. `remarks` are for the user."""

    def __init__(self, options: TrialOptions) -> None:
        self._options = options
        self.serve = options.serve
        if options.serve and "trials" in options.model_fields_set:
            raise InputError("trials: cannot be given with serve, as each goal is one attempt")
        self._run = Run(options.policy)
        unfinished = self._run.unfinished()
        self.remarks = [unfinished] if unfinished else []
        self.earlier_home: list[float] = []
        scene = load_scene(options.scene) if options.scene else self._run.scene
        chosen = _chosen_starts(scene, options.starts)
        self._names = list(chosen)
        own = options.as_settings() | {"backend": options.backend}
        if "pose_error" not in options.model_fields_set:
            own["pose_error"] = accepted_error(self._run.settings.pose_error)
        own["grasp_error"] = options.grasp_error
        if "grasp_error" not in options.model_fields_set:
            own["grasp_error"] = max(USUAL_GRASP_ERROR, self._run.settings.grasp_error)
        own |= {"policy": str(self._run.path), "starts": self._names, "trials": options.trials, "seed": options.seed}
        self.settings = FolderSettings(kind="trials", **self._run.settings.task_values() | own)
        rules = Rules(scene, self.settings)
        actor = load_actor(self._run.policy, rules)
        if differences := scene_differences(self._run.policy, scene):
            self.remarks.append(differences)
        self._pose = _pose_options(options, self.settings.capabilities.is_hardware)
        for name, starts in chosen.items():
            rules.check_starts(starts, f"starts.{name}")
            chosen[name] = self._backed_off(rules, name, starts)
        if not (options.serve or options.is_live):
            _require_accepted(rules, actor, chosen)
        others = {name: scene.find_starts(name) for name in scene.starts if name not in chosen}
        self.scene = scene.with_starts(chosen | others)

    def _backed_off(self, rules: Rules, name: str, starts: np.ndarray) -> np.ndarray:
        """Return the starts (n, 7), each moved as little as it takes for an arm to be sent there."""
        space = FreeSpace(rules.scene)
        moved = starts.copy()
        for number, start in enumerate(starts):
            try:
                moved[number] = space.back_off(start, rules.margins)[-1]
            except PlanningError as error:
                advice = "choose other starts, or give a smaller pose_error or shield_margin if your calibration allows"
                raise InputError(f"starts.{name}[{number}]: {error}; {advice}") from None
        changes = np.abs(moved - starts).max(axis=1)
        if changes.any():
            self.remarks.append(
                f"{np.count_nonzero(changes)} of the {len(starts)} starts of {name} are too near for the margin and"
                f" the pose error, so their trials begin up to {changes.max():.3f} rad away."
            )
        return moved

    def home(self) -> np.ndarray:
        """Return joints (7,), clear of the fixed object, at which a rehearsal's arm can begin."""
        start = self.scene.find_starts(self._names[0])[0]
        try:
            return FreeSpace(self.scene).free_configuration(start)
        except PlanningError:
            return start

    def make_folder(self) -> Path:
        """Make the folder from which the nodes read, and to which the results go."""
        options = self._options
        folder = new_folder(options.out, "trials")
        self.scene.save(folder / "scene.yaml")
        shutil.copyfile(self._run.policy, folder / POLICY_FILE)
        write_atomically(folder / "settings.yaml", self.settings.as_yaml())
        write_atomically(folder / POSE_FILE, yaml_text(self._pose.model_dump(mode="json")))
        return folder.absolute()


class ResumedTrials:
    """The rest of the trials in a folder. They use its copies of the settings, the scene, the policy and pose.yaml."""

    def __init__(self, folder: Path, backend: str | None, given_limits: dict[str, Any]) -> None:
        self.folder = folder
        self.serve = False
        file = folder / "settings.yaml"
        stored = read_yaml(file) if file.is_file() else None
        if not isinstance(stored, dict) or stored_kind(stored) != "trials":
            raise InputError(f"resume: {folder} is not a folder of trials")
        required = ("backend", "starts", "trials", "seed", *MoveLimits.model_fields)
        missing = [name for name in required if name not in stored]
        if missing:
            raise InputError(f"{file}: is cut short or was edited, as it lacks {missing[0]}; restore it")
        self.settings = FolderSettings.read(stored, file)
        if backend and backend != self.settings.backend:
            raise InputError(f"backend: these trials ran on {self.settings.backend}, so they cannot go on on {backend}")
        stored_limits = TouchLimits.stored_in(self.settings, file)
        # A rehearsal needs no limit to be given again, but none may be changed.
        again = given_limits if self.settings.capabilities.is_hardware else dict(stored_limits) | given_limits
        check_resumed(stored_limits, again)
        self.scene = load_scene(folder / "scene.yaml")
        load_actor(folder / POLICY_FILE, Rules(self.scene, self.settings))  # to refuse a policy that does not fit
        self._todo = schedule(self.scene, self.settings.starts, self.settings.trials)
        done, _, self.earlier_home = Progress.read(folder)
        if any(episode.notes.get("start") == GOALS for episode in done):
            raise InputError(f"resume: {folder} holds a server's goals, not trials; launch a new server")
        if PoseOptions.read(folder).pose_frame:
            require("tf")
        if [episode.notes.get("start") for episode in done] != [label for label, _ in self._todo[: len(done)]]:
            raise InputError(f"{file}: does not fit the trials that the folder holds; undo the edit")
        if len(done) == len(self._todo):
            raise InputError(f"resume: all {len(done)} trials of {folder} are done")
        self.remarks = [f"Going on with trial {len(done) + 1} of {len(self._todo)}."]

    def home(self) -> np.ndarray:
        """Return joints (7,) at which a rehearsal's arm can begin."""
        return np.array(self.earlier_home or self._todo[0][1])

    def make_folder(self) -> Path:
        """Return the folder, which exists."""
        return self.folder


def plan_trials(given: dict[str, Any]) -> NewTrials | ResumedTrials:
    """Return the trials that the launch arguments ask for."""
    refuse_metres(given)
    if "resume" not in given:
        return NewTrials(TrialOptions.parse(given, ""))
    limits = {name: value for name, value in given.items() if name in TouchLimits.model_fields}
    if others := [name for name in given if name not in ("resume", "backend", *limits)]:
        TrialOptions.parse({"policy": ""} | given, "")  # a misspelt name gets its own message
        raise InputError(f"{others[0]}: cannot be given with resume, as the trials go on as they were set up")
    return ResumedTrials(user_path(given["resume"]).absolute(), given.get("backend"), limits)
