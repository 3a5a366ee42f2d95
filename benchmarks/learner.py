"""SAC updates a second on one core, whole loop: ours, SBX and Stable-Baselines3 on the same task and settings."""

import importlib
import statistics
import time
from collections.abc import Callable
from typing import Any

from arl_policy.runs.settings import Settings, resolve
from benchmarks.harness import on_one_core, show

SHAPES = ((64, 64), (64, 256), (256, 256))  # width and batch
WARM_STEPS, SECONDS, REPEATS = 300, 2.0, 5


def _median_rate(advance: Callable[[], int]) -> float:
    rates = []
    for _ in range(REPEATS):
        began, updates = time.perf_counter(), 0
        while time.perf_counter() - began < SECONDS:
            updates += advance()
        rates.append(updates / (time.perf_counter() - began))
    return statistics.median(rates)


def ours(settings: Settings) -> float:
    """Time the schedule: acting, the monitor, the sweep, storing and updating."""
    from arl_policy.curriculum.schedule import Schedule
    from arl_policy.worlds.scene import LocalWorlds, problem_of
    from rade_sim.scene.schema import load_scene
    from rade_sim.task.rules import Rules

    rules = Rules(load_scene(), settings)
    schedule = Schedule(problem_of(rules), settings, LocalWorlds(rules, settings))

    def advance() -> int:
        before = schedule.agents[0].updates
        schedule.play_round()
        return schedule.agents[0].updates - before

    while schedule.steps < settings.warmup + WARM_STEPS:
        advance()
    return _median_rate(advance)


def peer(library: str, settings: Settings) -> float:
    """Time the `learn` of a library with Stable-Baselines3's interface."""
    import gymnasium
    import torch

    torch.set_num_threads(1)
    model: Any = importlib.import_module(library).SAC(
        "MlpPolicy",
        gymnasium.make("Rade-v0", **settings.task_values()),
        learning_rate=settings.learning_rate,
        buffer_size=settings.buffer,
        learning_starts=settings.warmup,
        batch_size=settings.batch,
        gradient_steps=int(settings.updates_per_step),
        policy_kwargs={"net_arch": list(settings.hidden)},
        seed=0,
        device="cpu",
    )
    model.learn(settings.warmup + 30)

    def advance() -> int:
        model.learn(40, reset_num_timesteps=False)
        return 40 * int(settings.updates_per_step)

    return _median_rate(advance)


def main() -> None:
    """Print the rates and their ratios."""
    rows: list[list[object]] = []
    for width, batch in SHAPES:
        settings = resolve({"preset": "thesis-sac", "hidden": [width, width], "batch": batch})
        own, sbx, sb3 = (
            on_one_core(ours, settings),
            *(on_one_core(peer, name, settings) for name in ("sbx", "stable_baselines3")),
        )
        rows.append(
            [
                f"2x{width}, batch {batch}",
                *(f"{rate:,.0f}" for rate in (own, sbx, sb3)),
                f"{own / sbx:.2f}",
                f"{own / sb3:.1f}",
            ]
        )
    show(["Updates a second", "Ours", "SBX", "SB3", "Ours / SBX", "Ours / SB3"], rows)
