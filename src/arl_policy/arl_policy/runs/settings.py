"""All the settings of a run, and how presets, a file and flags combine into them."""

import re
from pathlib import Path
from typing import Any, Self, get_args

from pydantic import model_validator

from arl_common.declaration import (
    ANY_TASK,
    SHAPES_NETWORKS,
    SHAPES_UPDATE,
    Condition,
    Group,
    groups,
    inapplicable,
    setting,
    tagged,
)
from arl_common.errors import InputError
from arl_common.inputs import read_yaml, user_path
from arl_policy.learning.settings import ExecutionSettings, LearningSettings
from arl_policy.runs.arm_limits import TrainingLimits, training_limits
from arl_policy.runs.record import spent
from arl_policy.runs.storage import read_json
from rade_sim.backends.registry import BACKENDS, KINEMATIC
from rade_sim.task.settings import UNSTATED, TaskSettings, refuse_metres, stored_kind

DATA = Path(__file__).parents[1] / "data"
PRESETS = {path.stem: path for path in sorted(DATA.glob("presets/*.yaml"))}
SWEEPS = {path.stem: path for path in sorted(DATA.glob("sweeps/*.yaml"))}

EXECUTION = set(ExecutionSettings.model_fields)
# An environment's defaults that depend on the adversary: one that does not learn needs no phase.
_WITH_ENV: dict[str, dict[str, Any]] = {
    "none": {"k_adversary": 0},
    "random": {"k_adversary": 0, "adversary_step": 1},
    "rarl": {"k_adversary": 4, "adversary_step": 0.25},
    "value": {"k_adversary": 4, "adversary_step": 1},
}


_EXPLORING = Condition("with explore", lambda settings: settings.explore)
_RETIRED = ("backward_after", "backward_below", "backward_states", "backward_walks")  # stored runs may have these


class SourceSettings(Group):
    """What a run trains on, and what it begins from."""

    TITLE = "Task"
    scene: str = setting("s_hook", "a packaged scene's name, or a scene file")
    env: str | None = setting(
        None,
        "a Gymnasium environment's id, such as Maze-v0, in place of a scene",
        tags=(SHAPES_NETWORKS, SHAPES_UPDATE),
    )
    init: str | None = setting(None, "a run to begin from, with its settings, networks and newest transitions")
    explore: bool = setting(
        True, "first find the scene's way out; then pay for progress along it, begin all along it, and fit the recipe"
    )
    explore_moves: int = setting(
        1_500_000, "how long to search for a way out", unit="moves", ge=10_000, le=10**8, only=_EXPLORING
    )


class Settings(SourceSettings, TaskSettings, LearningSettings):  # type: ignore[misc]
    """Each is a flag of `arl train`, a key of its `--config` file, and a launch argument."""

    @model_validator(mode="before")
    @classmethod
    def _as_written(cls, values: Any) -> Any:
        """Take `none` for no value, and check the `kind` that a stored file gives."""
        if not isinstance(values, dict):
            return values
        kind = stored_kind(values)
        if kind != "run" and ("kind" in values or "policy" in values):
            raise ValueError(f"kind: is {kind}, so these are not the settings of a run")
        optional = {name for name, field in cls.model_fields.items() if type(None) in get_args(field.annotation)}
        return {
            key: None if key in optional and str(value).lower() == "none" else value
            for key, value in values.items()
            if key != "kind"
        }

    @model_validator(mode="after")
    def _check_consistent(self) -> Self:
        if self.steps is None and self.episodes is None:
            raise ValueError("steps and episodes are both none; give one of them")
        if self.env and (self.adversary_step > 1 or self.capabilities is not KINEMATIC):
            raise ValueError("with env, adversary_step is a share of the actions' range, and there is no backend")
        if not self.capabilities.is_batched and self.worlds != 1:
            raise ValueError(f"worlds: should be 1 on {self.backend}, but is {self.worlds}")
        if self.capabilities.is_hardware and not self.init:
            raise ValueError(f"init: is required on {self.backend}, where only a trained policy may move the arm")
        if self.buffer < self.worlds:
            raise ValueError(f"buffer: should hold at least one step of the {self.worlds} worlds")
        return self

    @property
    def draws_cases(self) -> bool:
        """Whether episodes set out from cases along the scene's way out."""
        return super().draws_cases and self.explore and not self.env and self.capabilities.can_teleport

    def in_order(self) -> dict[str, Any]:
        """Return the values by name, in the order in which `arl train --help` lists them."""
        return {name: getattr(self, name) for names in groups(type(self)).values() for name in names}

    def check_real_limits(self) -> TrainingLimits:
        """Return the limits that these settings give. Raise an `InputError` unless they may move a real arm."""
        limits = self.model_dump(include=set(TrainingLimits.model_fields)) | {"pose_error": self.allowed_error}
        checked = TrainingLimits.parse(limits, "on real")
        if checked.archive:
            raise InputError("on real: archive: should be false, as its random walks are not for an arm")
        return checked


_SCENE_ONLY = {"scene", "explore", "explore_moves", *TaskSettings.model_fields} - set(tagged(Settings, ANY_TASK))


def stored_settings(run: Path) -> Settings:
    """Return the settings of a run folder, which must have a format that this release reads."""
    if not (run / "run.json").is_file():
        raise InputError(f"{run}: not a run folder, as it has no run.json")
    read_json(run / "run.json")
    return as_stored(read_yaml(run / "settings.yaml"), run / "settings.yaml")


def as_stored(values: Any, source: Path) -> Settings:
    """Return the settings that a run has written. A setting that is newer than the run is as it was then."""
    return Settings.parse(_with_unstated(values) if isinstance(values, dict) else values, source)


def _with_unstated(stored: dict[str, Any]) -> dict[str, Any]:
    kept = {name: value for name, value in stored.items() if name not in _RETIRED}
    return kept if stored.get("env") else UNSTATED | {"explore": False} | kept


def read_config(path: Path) -> dict[str, Any]:
    """Return the settings that a file gives. A scene file that it names is looked for beside it first."""
    values = read_yaml(path) or {}
    if not isinstance(values, dict):
        raise InputError(f"{path}: should hold keys and values, as in 'seed: 1'")
    return beside(values, path.parent)


def beside(values: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Return `values`, with a scene, config or init that lies in `folder` given by its whole path."""
    named = {key: folder.absolute() / str(values[key]) for key in ("scene", "config", "init") if key in values}
    return values | {key: str(path) for key, path in named.items() if path.exists()}


def resolve(given: dict[str, Any], all_must_apply: bool = True) -> Settings:
    """Return the settings for `given`, whose keys are settings, `preset` and `config`.

    A given setting overrides the config file's, which overrides the preset's, then defaults.yaml's, then init's.
    But only a given setting loosens one of the real arm's limits.
    One that has no effect is refused if `all_must_apply`, unless the file is a run's own, which has all the settings.
    """
    given = dict(given)
    config = given.pop("config", None)
    from_file = read_config(user_path(config)) if config else {}
    try:
        refuse_metres(from_file | given)
        is_stored = "kind" in from_file or from_file.keys() >= EXECUTION | {"seed", "init"}
        settings = _layered(over(_with_unstated(from_file) if is_stored else from_file, given))
        idle = inapplicable(settings, given if is_stored else from_file | given)
        if all_must_apply and idle:
            raise InputError(next(iter(idle.values())))
        if not settings.capabilities.is_hardware:
            return settings
        trained_error = stored_settings(Path(str(settings.init))).pose_error
        limits = training_limits(settings.model_dump(), set(given), set(from_file), trained_error)
        TrainingLimits.parse(limits, "on real")
        return settings.model_copy(update=limits)
    except InputError as error:
        blamed = [
            name
            for name in from_file.keys() - given.keys()
            if re.match(rf"(unknown key ')?{re.escape(str(name))}\b", str(error))
        ]
        raise InputError(f"{config}: {error}" if blamed else str(error)) from None


def over(below: dict[str, Any], above: dict[str, Any]) -> dict[str, Any]:
    """Lay settings over others. A budget in steps or in episodes replaces one of either kind."""
    budgets = ("steps", "episodes")
    replaced = any(str(above.get(name)).lower() != "none" for name in budgets)
    if replaced:
        below = below | dict.fromkeys(budgets)
    return below | above


def _layered(given: dict[str, Any]) -> Settings:
    """Lay `given` over its preset, the defaults that its choices imply, and the settings of its `init` run."""
    while (preset := given.pop("preset", "default")) != "default":
        if not isinstance(preset, str) or preset not in PRESETS:
            raise InputError(f"preset: should be one of default, {', '.join(PRESETS)}, but is {preset!r}")
        given = over(read_yaml(PRESETS[preset]), given)
    values = earlier = _inherited(given)
    on_env = str(given.get("env", earlier.get("env"))).lower() != "none"
    changed = {name: str(value) for name, value in given.items() if str(earlier.get(name)) != str(value)}
    changed["env"] = "any" if on_env and not earlier else ""
    if spec := BACKENDS.get(changed.get("backend", "")):
        values = over(values, dict(spec.defaults))
    for name, choices in read_yaml(DATA / "defaults.yaml").items():
        values = over(values, choices.get(changed.get(name), {}))
    if on_env:
        if misplaced := [name for name in given if name in _SCENE_ONLY]:
            raise InputError(f"{misplaced[0]}: concerns scenes, so it cannot be given with env")
        if "adversary" in changed:
            values = values | _WITH_ENV.get(changed["adversary"], _WITH_ENV["value"])
    elif changed.get("adversary") == "none":  # it needs no phase, and has no archive
        values = values | {"k_adversary": 0, "archive": False}
    elif "adversary" in changed and earlier.get("adversary") == "none":
        values = {name: value for name, value in values.items() if name != "k_adversary" or value}
    return Settings.parse(over(values, given), "")


def _inherited(given: dict[str, Any]) -> dict[str, Any]:
    """Return the settings that a run takes from its `init` run. It learns on at the rate at which that one ended."""
    if str(given.get("init")).lower() == "none":
        return {}
    folder = given["init"] = str(user_path(given["init"]).absolute())
    try:
        earlier = stored_settings(Path(folder))
        steps = (spent(Path(folder)) or {}).get("steps", earlier.steps or 0)
    except InputError as error:
        raise InputError(f"init: {error}") from None
    rate = earlier.rate_at(steps)
    values = beside(earlier.model_dump(exclude={"seed", "backend", "device"}), Path(folder))
    return values | {"learning_rate": rate, "decay_steps": None}


def as_typed(value: object) -> str:
    """Spell a setting's value as a flag would."""
    if isinstance(value, tuple | list):  # widths, or shares
        return ("x" if all(isinstance(part, int) for part in value) else ",").join(map(str, value))
    return str(value).lower() if value is None or isinstance(value, bool) else str(value)


def as_file(settings: Settings) -> dict[str, Any]:
    """Return a run's settings.yaml. It also serves as a `--config` file, and names the run's copy of the scene."""
    typed = {name: as_typed(value) for name, value in settings if isinstance(value, tuple)}
    values = {"kind": "run"} | settings.in_order() | settings.model_dump(mode="json") | {"scene": "scene.yaml"} | typed
    return {name: value for name, value in values.items() if not (settings.env and name in _SCENE_ONLY)}
