"""Whether training can begin with some settings. This is asked before any folder is made."""

import logging
from pathlib import Path

from arl_common.declaration import SHAPES_NETWORKS, tagged
from arl_common.errors import InputError
from arl_policy.runs.policy_file import POLICY_FILE, load_actor, scene_differences
from arl_policy.runs.settings import Settings, as_typed, stored_settings
from arl_policy.worlds.gym import checked_environment
from rade_sim.scene.schema import Scene, load_scene
from rade_sim.task.rules import Rules


def check_device(settings: Settings) -> None:
    """Raise an `InputError` unless the updates can run where the settings say."""
    if settings.device == "cuda":
        import torch

        if not torch.cuda.is_available():
            raise InputError("device: this torch finds no CUDA device; allowed here: cpu")


def check_task(settings: Settings) -> Scene | None:
    """Make sure that the plug-ins, the `init` run and the scene or `env` fit. Return the scene, if there is one."""
    if any(":" in name for name in (settings.learner, settings.adversary, settings.replay)):
        from arl_policy.curriculum.schedule import check_plugins

        check_plugins(settings)
    if settings.init:
        earlier = stored_settings(Path(settings.init))
        for name in tagged(Settings, SHAPES_NETWORKS):
            value = getattr(earlier, name)
            if value != getattr(settings, name):
                raise InputError(f"{name}: should be {as_typed(value)}, as in the init run")
    if settings.env:
        checked_environment(settings).close()
        return None
    scene = load_scene(settings.scene)
    rules = Rules(scene, settings)
    for name in dict.fromkeys(["train", *scene.starts]):
        rules.check_starts(scene.find_starts(name), f"{settings.scene}: starts.{name}")
    if settings.init:
        load_actor(Path(settings.init) / POLICY_FILE, rules)
        if differences := scene_differences(Path(settings.init) / POLICY_FILE, scene):
            logging.getLogger(__name__).warning("%s", differences)
    return scene
