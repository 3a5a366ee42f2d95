"""The alpha puzzle: two linked nails, each bent into a loop whose legs cross with a gap between them."""

import numpy as np
from scipy.spatial.transform import Rotation

from arl_common.errors import InputError
from rade_sim.collision import ik
from rade_sim.collision.geometry import Geometry
from rade_sim.scene.schema import Scene, load_scene

# Metres. A leg is measured from where it leaves the loop, and crosses the other at LOOP_RADIUS from there.
NAIL_RADIUS, LOOP_RADIUS, FREE_LEG, HELD_LEG = 0.005, 0.04, 0.09, 0.15
LOOP_POINTS = 13
NARROWEST, WIDEST = 0.001, 0.05
IN_THE_FINGERS, FIXED_LOOP = np.array([0, 0, 0.17]), np.array([0.55, 0, 0.28])
_POINTING_DOWN = np.diag([-1.0, 1, -1])


def _nail(gap: float) -> np.ndarray:
    """Return a nail's centre line (n, 3), from the end by which it is held. Its loop is about z, and peaks on x."""
    angles = np.radians(np.linspace(-135, 135, LOOP_POINTS))
    heights = (NAIL_RADIUS + gap / 2) * np.linspace(-1, 1, LOOP_POINTS)
    loop = np.column_stack([LOOP_RADIUS * np.cos(angles), LOOP_RADIUS * np.sin(angles), heights])
    legs = np.array([[-HELD_LEG, HELD_LEG, 0], [-FREE_LEG, -FREE_LEG, 0]]) / np.sqrt(2)
    return np.vstack([loop[0] + legs[0], loop, loop[-1] + legs[1]])


def _wire(centre: np.ndarray, points: np.ndarray) -> dict[str, object]:
    shape = {"wire": {"radius": NAIL_RADIUS, "points": points.round(5).tolist()}}
    return {"centre": centre.round(5).tolist(), "shapes": [shape]}


def alpha_puzzle(gap: float) -> Scene:
    """Return the scene whose nails have a `gap` (m) between their legs. At its one start they hang like a chain."""
    if not NARROWEST <= gap <= WIDEST:
        raise InputError(f"gap: should be from {NARROWEST * 1000:g} to {WIDEST * 1000:g} mm, but is {gap * 1000:g}")
    nail = _nail(gap)
    in_flange = Rotation.from_euler("zy", [45, -90], degrees=True)  # the held leg lies along the flange's axis
    held_loop = IN_THE_FINGERS - in_flange.apply(nail[0])
    held = Rotation.from_matrix(_POINTING_DOWN) * in_flange
    facing = held * Rotation.from_euler("zx", [180, -90], degrees=True)
    fixed = FIXED_LOOP + facing.apply(nail)
    reference = load_scene()
    values = {
        "format": 1,
        "name": "alpha_puzzle",
        "robot": reference.robot,
        "held": _wire(held_loop, held_loop + in_flange.apply(nail)),
        "fixed": _wire(FIXED_LOOP, np.vstack([fixed[0] * [1, 1, 0], fixed])),  # its long leg goes on to the floor
        "task": dict(reference.task) | {"success_distance": 0.4, "max_moves": 60},
    }
    scene = Scene.parse(values, "alpha_puzzle")
    origin = FIXED_LOOP - held.apply([LOOP_RADIUS, 0, 0]) - _POINTING_DOWN @ held_loop
    flange, guess = np.column_stack([_POINTING_DOWN, origin]), np.array([0, 0.4, 0, -1.3, 0, 1.4, 0])
    start, _ = ik.solve(Geometry(scene), flange[None], guess[None], scene.robot.arm.driven_limits)
    return scene.with_starts({"train": start.round(4)})
