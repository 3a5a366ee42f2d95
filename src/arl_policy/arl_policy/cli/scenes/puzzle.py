"""`arl scene puzzle`: the alpha puzzle, with a gap of the user's choice."""

from typing import Any

from arl_policy.cli.scenes.editing import new_scene_file, suggest_starts
from rade_sim.planning.alpha_puzzle import NAIL_RADIUS, alpha_puzzle
from rade_sim.scene.writing import write_new_scene


def main(given: dict[str, Any]) -> None:
    """Write the scene, with one training start."""
    path, gap = new_scene_file(given["name"]), given["gap"]
    heading = f"Metres and radians. Two bent nails, {2000 * NAIL_RADIUS:g} mm thick, whose legs cross {gap:g} mm apart."
    write_new_scene(path, alpha_puzzle(gap / 1000).model_copy(update={"name": path.stem}), heading)
    suggest_starts(path)
