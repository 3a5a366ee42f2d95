"""The message by which a bag stands alone: the scene, the settings, the policy's identity and the arm's joints."""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from arl_common.errors import InputError
from arl_common.inputs import read_yaml
from arl_policy.runs.policy_file import POLICY_FILE
from arl_policy.runs.storage import FORMAT, checked_format
from rade_sim.scene.schema import Scene, load_scene
from rade_sim.task.settings import FolderSettings, TaskSettings

INFO_TOPIC = "run_info"


class Info(NamedTuple):
    """What a bag says of itself."""

    scene: Scene
    settings: TaskSettings
    policy: dict[str, Any]
    topic: str
    joints: list[str]


def describe_folder(folder: Path, topic: str, joints: Sequence[str]) -> str:
    """Return, as JSON, the info of the trials or the run in `folder`. The arm's state is on `topic`."""
    settings = read_yaml(folder / "settings.yaml")
    # Training changes the policy as it goes, so there this is the one that it sets out from.
    files = [
        path for path in (folder / POLICY_FILE, Path(settings.get("init") or folder) / POLICY_FILE) if path.exists()
    ]
    digest = hashlib.sha256(files[0].read_bytes()).hexdigest() if files else None
    return json.dumps(
        {
            "format": FORMAT,
            "scene": load_scene(folder / "scene.yaml").packed(),
            "settings": settings,
            "policy": {"run": settings.get("policy") or settings.get("init"), "sha256": digest},
            "topic": topic,
            "joints": list(joints),
        }
    )


def parse_info(text: str, bag: Path) -> Info:
    """Return what `describe_folder` wrote."""
    try:
        values = checked_format(json.loads(text), bag)
        scene, settings = Scene.unpack(values["scene"], bag), FolderSettings.read(values["settings"], bag)
        return Info(scene, settings, dict(values["policy"]), str(values["topic"]), list(map(str, values["joints"])))
    except (json.JSONDecodeError, KeyError, TypeError, AttributeError) as error:
        raise InputError(f"{bag}: its {INFO_TOPIC} is damaged, or not written by arl ({error})") from None
