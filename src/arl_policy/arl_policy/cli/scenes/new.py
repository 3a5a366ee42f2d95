"""`arl scene new`: a first scene from two mesh files."""

from typing import Any

import numpy as np

from arl_policy.cli.scenes.editing import new_scene_file, suggest_starts
from rade_sim.scene.schema import Scene, load_scene
from rade_sim.scene.shapes import Mesh
from rade_sim.scene.surfaces import corners
from rade_sim.scene.writing import write_new_scene

IN_THE_FINGERS = (0.0, 0.0, 0.17)
TABLE_TOP, TABLE_MARGIN = (0.55, 0.0, 0.15), 0.1
FREE_MARGIN, LEAST_SUCCESS_DISTANCE = 0.15, 0.3  # metres; they are apart this margin beyond their own reach


def _standing(flag: str, file: str, units: str | None, foot: tuple[float, ...]) -> tuple[dict[str, Any], np.ndarray]:
    """Return an object, as its file orients it, with the middle of its lowest side at `foot`; and its size."""
    mesh = Mesh.parse({"file": file, "units": units}, flag)
    points = corners(mesh)
    low, high = points.min(0), points.max(0)
    shift = np.subtract(foot, [*(low + high)[:2] / 2, low[2]])
    values = mesh.model_dump() | {"units": units or "m", "position": shift.round(5).tolist()}
    return {"shapes": [{"mesh": values}]}, high - low


def main(given: dict[str, Any]) -> None:
    """Write a scene with the held object in the fingers, the fixed one on a table, and no starts."""
    path = new_scene_file(given["name"])
    held, held_size = _standing("--held", given["held"], given.get("units"), IN_THE_FINGERS)
    fixed, size = _standing("--fixed", given["fixed"], given.get("units"), TABLE_TOP)
    reference = load_scene()
    x, y, top = TABLE_TOP
    table = {"centre": [x, y, top / 2], "size": [*(size[:2] + TABLE_MARGIN).round(3).tolist(), top]}
    apart = round(float(np.linalg.norm(size) + np.linalg.norm(held_size)) / 2 + FREE_MARGIN, 2)
    values = {
        "format": 1,
        "name": path.stem,
        "robot": dict(reference.robot) | {"model": given["model"]},
        "held": held,
        "fixed": fixed,
        "obstacles": [{"box": table}],
        "task": dict(reference.task) | {"success_distance": max(apart, LEAST_SUCCESS_DISTANCE), "max_moves": 30},
    }
    heading = "Metres and radians. Set the flange, the gripper, the two poses and the obstacles to your lab's."
    write_new_scene(path, Scene.parse(values, path), heading)
    for name, across in (("held", held_size), ("fixed", size)):
        print(f"The {name} object is {' x '.join(f'{side * 1000:.0f}' for side in across)} mm.")
    suggest_starts(path)
