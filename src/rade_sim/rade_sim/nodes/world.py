"""What the nodes that serve the trainer need from the folder of the run, or of the trials."""

from pathlib import Path
from typing import Any

from rade_sim.inputs import read_yaml
from rade_sim.scene import load_scene
from rade_sim.settings import TaskSettings, TrialSettings
from rade_sim.task import Rules


def read_world(run: Path) -> tuple[Rules, dict[str, Any]]:
    """Return the run's rules, and all its settings."""
    settings = read_yaml(run / "settings.yaml")
    task = {name: value for name, value in settings.items() if name in TaskSettings.model_fields}
    kind = TrialSettings if "trials" in settings else TaskSettings
    rules = Rules(load_scene(run / "scene.yaml"), kind.parse(task, run / "settings.yaml"))
    # This also loads numba now, while the trainer loads torch, rather than in the first step, one node after another.
    rules.check_starts(rules.scene.find_starts("train"), "starts.train")
    return rules, settings
