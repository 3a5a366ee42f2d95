"""Gazebo's speed on one core beside real time, and whether resets slow down."""

import contextlib
import time

import numpy as np
import psutil

from benchmarks.harness import on_one_core, show
from rade_sim.backends.base import Simulator
from rade_sim.backends.gazebo.sdf import STEP_SECONDS
from rade_sim.backends.registry import BACKENDS
from rade_sim.scene.schema import Scene, load_scene
from rade_sim.task.messages import MoveResults, Moves
from rade_sim.task.settings import TaskSettings
from rade_sim.task.state import WorldState


def reset(simulator: Simulator, start: np.ndarray, offset: np.ndarray | None = None) -> MoveResults:
    """Begin an episode."""
    state = WorldState.at(start[None])
    return simulator(Moves.reset(np.arange(1), state if offset is None else state._replace(true_offset=offset[None])))


def move(simulator: Simulator, target: np.ndarray) -> MoveResults:
    """Make a move."""
    return simulator(Moves.move(np.arange(1), target[None]))


def random_moves(scene: Scene, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return validation starts, and the ends of small, usual and full-size moves from them."""
    starts = rng.choice(scene.find_starts("validation"), count)
    ends = starts + rng.choice([0.03, 0.1, 0.4], (count, 1)) * rng.uniform(-1, 1, (count, 7))
    return starts, ends.clip(-scene.robot.arm.limits, scene.robot.arm.limits)


def outcomes(seed: int) -> list[tuple[int, list[float]]]:
    """Return the contact and the measured joints of 100 random moves in a new Gazebo."""
    scene, results = load_scene(), []
    with contextlib.closing(BACKENDS["gazebo"].open(scene, 1)) as simulator:
        for start, end in zip(*random_moves(scene, 100, np.random.default_rng(seed)), strict=True):
            reset(simulator, start)
            result = move(simulator, end)
            results.append((int(result.contacts[0]), result.joints[0].tolist()))
    return results


def fifths() -> list[list[object]]:
    """Play 1,000 episodes of a reset and one random move."""
    from rade_sim.backends.gazebo.simulator import GazeboSimulator

    scene, rows = load_scene(), list[list[object]]()
    with contextlib.closing(GazeboSimulator(scene, 1, TaskSettings().speed)) as simulator:
        for fifth in range(5):
            began, steps, resetting = time.perf_counter(), simulator.steps, 0.0
            for start, end in zip(*random_moves(scene, 200, np.random.default_rng(0)), strict=True):
                resetting -= time.perf_counter()
                reset(simulator, start)
                resetting += time.perf_counter()
                move(simulator, end)
            factor = (simulator.steps - steps) * STEP_SECONDS / (time.perf_counter() - began)
            size = psutil.Process().memory_info().rss / 1e6
            rows.append([200 * (fifth + 1), f"{factor:.1f}", f"{resetting * 5:.1f} ms", f"{size:.0f} MB"])
    return rows


def main() -> None:
    """Print a row for each 200 episodes."""
    show(["Episodes", "Times real time", "A reset", "Memory"], on_one_core(fifths))
