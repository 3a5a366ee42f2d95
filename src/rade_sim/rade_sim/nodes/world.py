"""What the simulator and the monitor need from the run folder."""

from pathlib import Path
from typing import Any

from rade_sim.inputs import read_yaml
from rade_sim.scene import load_scene
from rade_sim.settings import TaskSettings
from rade_sim.task import Rules


def read_world(run: Path) -> tuple[Rules, dict[str, Any]]:
    """Return the run's rules, and all its settings."""
    settings = read_yaml(run / "settings.yaml")
    task = {name: value for name, value in settings.items() if name in TaskSettings.model_fields}
    return Rules(load_scene(run / "scene.yaml"), TaskSettings.parse(task, run / "settings.yaml")), settings
