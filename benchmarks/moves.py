"""Random moves a second from the validation starts on one core: the vector environment, and MuJoCo every 2 mm."""

import time
from collections.abc import Callable, Iterator

import gymnasium
import numpy as np

from benchmarks.harness import on_one_core, show
from benchmarks.mujoco_world import MujocoWorld
from rade_sim.scene.schema import load_scene

WORLDS, STEPS, SAMPLED_MOVES = 1024, 300, 3000


def rates(step: float) -> tuple[float, float, float]:
    """Return our rate, and MuJoCo's over whole moves and up to the first contact.

    Ours pays for observations, rewards and resets too, and counts no reset as a move.
    """
    env = gymnasium.make_vec("Rade-v0", WORLDS, starts="validation", step=step)
    actions = np.random.default_rng(0).uniform(-1, 1, (STEPS, WORLDS, 7))
    env.reset(seed=0)
    infos = [env.step(actions[-1])[-1]]
    began = time.perf_counter()
    infos += [env.step(action)[-1] for action in actions]
    seconds = time.perf_counter() - began
    joints, moved = np.array([info["joints"] for info in infos]), np.isfinite([info["clearance"] for info in infos[1:]])
    starts, ends = joints[:-1][moved][-SAMPLED_MOVES:], joints[1:][moved][-SAMPLED_MOVES:]

    world = MujocoWorld(load_scene())
    paths = [world.samples(start, end, 0.002) for start, end in zip(starts, ends, strict=True)]

    def sampled(verdict: Callable[[Iterator[bool]], object]) -> float:
        began = time.perf_counter()
        for path in paths:
            verdict(map(world.touches, path))
        return len(paths) / (time.perf_counter() - began)

    return moved.sum() / seconds, sampled(sum), sampled(any)


def main() -> None:
    """Print the rates at the default step, and at larger ones."""
    rows: list[list[object]] = []
    for step in (0.07, 0.1, 0.4):
        own, *theirs = on_one_core(rates, step)
        rows.append([step, f"{own:,.0f}", *(f"{rate:,.0f} ({own / rate:.1f}x)" for rate in theirs)])
    show(["Step (rad)", "Ours", "MuJoCo, whole move", "MuJoCo, to first contact"], rows)
