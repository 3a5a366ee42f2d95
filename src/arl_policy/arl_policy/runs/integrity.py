"""Whether a run's files are whole and its own. Each check only reads, and its `InputError` names the file."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from arl_common.errors import InputError
from arl_common.files import checksum
from arl_common.inputs import read_yaml
from arl_common.seeding import generator
from arl_policy.learning.state import Stored
from arl_policy.runs.policy_file import POLICY_FILE, scene_contract
from arl_policy.runs.record import CHECKPOINT_FILE, RECORD_FILE, Record
from arl_policy.runs.settings import Settings, as_file, as_stored, as_typed
from arl_policy.runs.storage import read_arrays, reading
from rade_sim.scene.schema import Scene
from rade_sim.task.rules import Rules

# The settings that every stored run has. One that was added later takes its default in an older run.
_FIRST_SETTINGS = (
    *("seed", "steps", "episodes", "worlds", "lag", "adversary", "archive", "scout_moves", "adversary_horizon", "k"),
    *("k_adversary", "learner", "shared_critic", "hidden", "batch", "updates_per_step", "warmup", "gamma"),
    *("learning_rate", "decay_steps", "tau", "temperature", "target_entropy", "adversary_entropy", "noise", "rollout"),
    *("epochs", "gae", "kl", "clip", "device", "compile", "buffer", "replay", "priority_alpha", "priority_beta"),
    *("beta_episodes", "backend", "speed", "step", "horizon", "observation", "reward", "action_cost"),
    *("progress_reward", "clearance_cost", "clearance_mm", "pose_error", "shield", "shield_margin", "adversary_step"),
    *("adversary_margin", "scene", "env", "init", "save_seconds"),
)
_MAX_DRAWS = 10**10  # of starts: more than any run makes, and about a quarter of a minute to repeat
_UNDO = "undo the edit, or begin a new run"


def fingerprint(scene: Scene | None) -> dict[str, str] | None:
    """Return what a run's record keeps of its scene. Comments and the layout of the file do not count."""
    if scene is None:
        return None
    starts = checksum(json.dumps(scene.starts, sort_keys=True).encode())
    return {"geometry or task": scene.identity, "starts": starts, "name": scene.name}


def check_settings_whole(folder: Path, settings: Settings) -> None:
    """Refuse a settings.yaml that has lost keys, for which the defaults would silently stand in."""
    path = folder / "settings.yaml"
    written = read_yaml(path)
    expected = Record.read(folder).settings or _FIRST_SETTINGS
    if missing := [name for name in as_file(settings) if name in expected and name not in written]:
        raise InputError(f"{path}: is cut short or was edited, as it lacks {missing[0]}; restore it")


def check_unchanged(folder: Path, settings: Settings, scene: Scene | None) -> None:
    """Refuse a run whose settings, scene, checkpoint or policy are not those that it wrote."""
    record = Record.read(folder)
    if record.settings is None:
        _check_against_each_other(folder, settings, scene)
    else:
        _check_against_record(folder, record, settings, scene)


def _check_against_record(folder: Path, record: Record, settings: Settings, scene: Scene | None) -> None:
    for name, value in as_stored(record.settings, folder / RECORD_FILE):
        now = getattr(settings, name)
        if now != value:
            raise InputError(
                f"{folder / 'settings.yaml'}: has {name} {as_typed(now)}, but the run has {as_typed(value)}; {_UNDO}"
            )
    for part, value in (fingerprint(scene) or {}).items():
        if (record.scene or {}).get(part) != value:
            raise InputError(f"{folder / 'scene.yaml'}: it or a mesh was edited, in the scene's {part}; {_UNDO}")
    checkpoint, policy = folder / CHECKPOINT_FILE, folder / POLICY_FILE
    if checkpoint.exists() and checksum(checkpoint.read_bytes()) not in {save.checkpoint for save in record.saves}:
        raise InputError(f"{checkpoint}: is damaged, or is not the one that this run saved last; restore that one")
    if policy.exists():
        with reading(policy):
            weights = read_arrays(policy)["weights"]
        if checksum(weights.tobytes()) not in {save.weights for save in record.saves}:
            raise InputError(f"{policy}: is damaged, or is not the one that this run saved last; move it away")


def _check_against_each_other(folder: Path, settings: Settings, scene: Scene | None) -> None:
    """Check a run that has no record, as far as its checkpoint and its policy tell what they were made with."""
    checkpoint, policy = folder / CHECKPOINT_FILE, folder / POLICY_FILE
    if not checkpoint.exists():
        return
    with reading(checkpoint):
        wanted = ("schedule/rng", "schedule/protagonist/weights", "schedule/protagonist/learner", "metrics/recent")
        state = read_arrays(checkpoint, only=wanted)
        weights = state["schedule"]["protagonist"]["weights"]
        unfit = _unfit_settings(state, settings)
    if unfit:
        raise InputError(
            f"{checkpoint}: was made with another {unfit[0]} than settings.yaml has; "
            "it is another run's, or the settings were edited"
        )
    if not policy.exists():
        return
    stored = read_arrays(policy)
    if not np.array_equal(stored.get("weights", []), weights):
        raise InputError(
            f"{policy}: is not the policy in {CHECKPOINT_FILE}; restore the one that is not this run's, "
            "or move the policy away to go on from the checkpoint"
        )
    contract: dict[str, Any] = scene_contract(Rules(scene, settings)) if scene else {"env": settings.env}
    if stored.get("scene_identity") != contract.get("scene_identity"):
        raise InputError(f"{folder / 'scene.yaml'}: it or a mesh was edited since the policy was trained; {_UNDO}")
    contract["hidden"] = list(settings.hidden)
    for name in ("scene_name", "env", "hidden", "step", "observation_layout", "pose_error"):
        if name in contract and stored.get(name) != contract[name]:
            raise InputError(f"{policy}: was trained with another {name} than the run now has; {_UNDO}")


def _unfit_settings(state: Stored, settings: Settings) -> list[str]:
    """Return the names of the settings that a checkpoint's `state` contradicts."""
    schedule, recent = state["schedule"], state["metrics"]["recent"]
    if "replay" not in schedule["protagonist"]:
        learners = {"ppo", "trpo", "npg"}
    else:
        learners = {"sac"} if "log_temperature" in schedule["protagonist"]["learner"] else {"td3", "ddpg"}
    own_learner, own_adversary = ":" in settings.learner, ":" in settings.adversary
    fits = {
        "seed": _grew_from(schedule["rng"], settings.seed),
        "worlds": not recent.size or recent.shape[-1] == settings.worlds,
        "learner": own_learner or settings.learner in learners,
        "adversary": own_adversary or ("adversary" in schedule) == (settings.adversary not in ("none", "random")),
        "archive": settings.archive or schedule["archive"] is None,
    }
    return [name for name, fitting in fits.items() if not fitting]


def _grew_from(stored: Stored, seed: int) -> bool:
    """Tell whether the schedule's stored generator began with `seed`. The last word of SFC64's state counts draws."""
    bits = generator(seed, "starts").bit_generator
    words = stored["state"]["state"]
    draws = int(words[-1]) - int(bits.state["state"]["state"][-1])
    if not 0 <= draws <= _MAX_DRAWS:
        return False
    bits.random_raw(draws, output=False)
    return np.array_equal(bits.state["state"]["state"], words)
