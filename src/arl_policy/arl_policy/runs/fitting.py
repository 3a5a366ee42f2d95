"""Fitting the recipe to a scene: the settings that follow from how long and how narrow its way out is."""

import logging
from typing import Any

import numpy as np

from arl_common.terminal import progress_bar
from arl_policy.runs.settings import Settings
from rade_sim.collision.geometry import Geometry
from rade_sim.planning.exploration import explore
from rade_sim.planning.way_out import WayOut
from rade_sim.scene.schema import Scene
from rade_sim.task.twists import STRIDE_PER_GAP

# The defaults suit a way of up to SHORT_WAY strides that keeps at least ROOMY metres clear.
SHORT_WAY, ROOMY = 10, 0.012
FREE_MOVES = 7  # that it takes from an exit to success
SPARE_MOVES = 0.4  # share of an episode's moves that the way should leave over
STEPS_PER_MOVE, MOST_STEPS = 15_000, 2_000_000
LARGEST_DISCOUNT = 0.97


def way_out_of(scene: Scene, settings: Settings) -> WayOut:
    """Return the scene's way out, which is explored unless it is in the cache."""
    with progress_bar("Exploring", brief=True) as show:
        return WayOut(Geometry(scene), explore(scene, settings.explore_moves, show))


def _rounded(value: float) -> float:
    return float(f"{value:.2g}")


def recipe_for(way: WayOut, max_moves: int, defaults: Settings) -> dict[str, Any]:
    """Return the values of the settings that depend on the way out, in episodes of up to `max_moves`."""
    tightness = min(1, way.clearance / ROOMY)
    usual_stride = STRIDE_PER_GAP * way.clearance
    needed_stride = way.length / max(1, (1 - SPARE_MOVES) * max_moves - FREE_MOVES / 2)
    shortest = np.clip(needed_stride - usual_stride, tightness * defaults.shortest_stride / 1000, way.clearance)
    moves = way.length / (shortest + usual_stride)
    brevity = SHORT_WAY / max(moves, SHORT_WAY)  # along a long way, the costs must not add up to more than a collision
    steps = int(np.clip(_rounded(STEPS_PER_MOVE * (moves + FREE_MOVES)), defaults.steps, MOST_STEPS))
    return {
        "shortest_stride": _rounded(1000 * shortest),
        "gamma": round(float(np.clip(1 - 1 / (moves + FREE_MOVES), defaults.gamma, LARGEST_DISCOUNT)), 2),
        "steps": steps,
        "decay_steps": steps,
        "clearance_mm": _rounded(min(defaults.clearance_mm, 1250 * way.clearance)),
        "clearance_cost": _rounded(brevity * defaults.clearance_cost),
        "move_cost": _rounded(brevity * defaults.move_cost),
    }


def fitted(settings: Settings, scene: Scene | None) -> Settings:
    """Return the settings, with those that nobody has given fitted to the scene. Refuse a scene with no way out."""
    if not (scene and settings.explore):
        return settings
    way = way_out_of(scene, settings)
    recipe = recipe_for(way, settings.horizon_within(scene.task.max_moves), Settings())
    chosen = {name: value for name, value in recipe.items() if name not in settings.model_fields_set}
    return settings.model_copy(update=chosen)


def announce(settings: Settings, scene: Scene | None) -> None:
    """Say what exploration has found, and what follows from it."""
    if not (scene and settings.explore):
        return
    way, log = way_out_of(scene, settings), logging.getLogger(__name__)
    for stuck in np.flatnonzero(np.isinf(way.roadmap.to_success)):
        log.warning("starts.train[%d]: no way out of it was found, so training leaves it out.", stuck)
    values = ", ".join(f"{name} {getattr(settings, name)}" for name in ("shortest_stride", "gamma", "steps"))
    log.info("The way out is %.0f cm long and keeps %.1f mm clear: %s.", way.length * 100, way.clearance * 1000, values)
