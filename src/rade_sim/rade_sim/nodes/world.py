"""What the nodes that serve the trainer need from the folder of the run, or of the trials."""

from pathlib import Path

from arl_common.inputs import read_yaml
from rade_sim.scene.schema import load_scene
from rade_sim.task.rules import Rules
from rade_sim.task.settings import FolderSettings


def read_world(run: Path) -> tuple[Rules, FolderSettings]:
    """Return the folder's rules and settings."""
    settings = FolderSettings.read(read_yaml(run / "settings.yaml"), run / "settings.yaml")
    rules = Rules(load_scene(run / "scene.yaml"), settings)
    # This also loads numba now, while the trainer loads torch, rather than in the first step, one node after another.
    rules.check_starts(rules.scene.find_starts("train"), "starts.train")
    return rules, settings
