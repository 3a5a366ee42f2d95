"""Each learner and its counterpart in Stable-Baselines3 or sb3-contrib, on Pendulum-v1, at equal steps and settings."""

import statistics
import time
from collections.abc import Callable
from typing import Any

import gymnasium
import numpy as np
import torch

from benchmarks.harness import on_one_core, scratch, show

SEEDS = 5
OFF_POLICY: dict[str, Any] = {"steps": 8000, "worlds": 1, "gamma": 0.98, "warmup": 200}
ON_POLICY: dict[str, Any] = {"steps": 80_000, "worlds": 8, "gamma": 0.9, "rollout": 1600}
LEARNERS = dict.fromkeys(("sac", "td3", "ddpg"), OFF_POLICY) | dict.fromkeys(("ppo", "trpo", "npg"), ON_POLICY)


def _score(policy: Callable[[np.ndarray], np.ndarray]) -> float:
    """Return the mean return of the same 20 episodes."""
    env, total = gymnasium.make("Pendulum-v1"), 0.0
    for seed in range(20):
        observation, _ = env.reset(seed=seed)
        for _ in range(200):
            observation, reward, *_ = env.step(policy(observation))
            total += float(reward)
    return total / 20


def ours(name: str, seed: int, **changes: Any) -> tuple[float, float]:
    """Train through the Python API, with its run folder and final evaluation. Return the score and the seconds."""
    from arl_policy.api import load_policy, train

    began = time.perf_counter()
    run = train("Pendulum-v1", out=scratch(), learner=name, adversary="none", seed=seed, **LEARNERS[name] | changes)
    seconds = time.perf_counter() - began
    return _score(load_policy(run)), seconds


def theirs(name: str, seed: int) -> tuple[float, float]:
    """Train the counterpart. Neither library has a natural policy gradient, so for that it is TRPO."""
    import sb3_contrib
    import stable_baselines3
    from stable_baselines3.common.env_util import make_vec_env
    from stable_baselines3.common.logger import Logger
    from stable_baselines3.common.noise import NormalActionNoise

    torch.set_num_threads(1)
    given = LEARNERS[name]
    options = {
        "gamma": given["gamma"],
        "learning_rate": 1e-3,
        "batch_size": 64,
        "policy_kwargs": {"net_arch": [64, 64]},
    }
    if given is ON_POLICY:
        options["n_steps"] = given["rollout"] // given["worlds"]
    else:
        options["learning_starts"] = given["warmup"]
        options |= {"action_noise": NormalActionNoise(np.zeros(1), np.full(1, 0.1))} if name != "sac" else {}
    kind = sb3_contrib.TRPO if name in ("trpo", "npg") else getattr(stable_baselines3, name.upper())
    began = time.perf_counter()
    model = kind("MlpPolicy", make_vec_env("Pendulum-v1", given["worlds"]), seed=seed, device="cpu", **options)
    model.set_logger(Logger(None, []))  # else it leaves a folder behind
    model.learn(given["steps"])
    seconds = time.perf_counter() - began
    return _score(lambda observation: model.predict(observation, deterministic=True)[0]), seconds


def compare(name: str, peer: bool) -> list[tuple[float, float]]:
    """Return the score and seconds of each seed. Ours first makes one run unseen, which fills the caches."""
    if not peer:
        ours(name, 0, steps=LEARNERS[name].get("rollout", 400))
    return [(theirs if peer else ours)(name, seed) for seed in range(SEEDS)]


def main() -> None:
    """Print the scores, with their standard deviation over seeds, and the mean seconds on one core."""
    rows: list[list[object]] = []
    peers: list[tuple[float, float]] = []
    for name in LEARNERS:
        own, peers = on_one_core(compare, name, False), peers if name == "npg" else on_one_core(compare, name, True)
        scores, seconds = ([[run[k] for run in runs] for runs in (own, peers)] for k in (0, 1))
        means = [statistics.fmean(part) for part in seconds]
        spreads = [f"{statistics.fmean(part):.0f} ± {statistics.stdev(part):.0f}" for part in scores]
        rows.append([name, *spreads, *(f"{mean:.1f}" for mean in means), f"{means[1] / means[0]:.1f}"])
        print(*rows[-1], flush=True)
    show(["Learner", "Our return", "Theirs", "Our seconds", "Theirs", "Times as fast"], rows)
