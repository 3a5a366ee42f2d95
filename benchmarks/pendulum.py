"""Our SAC and Stable-Baselines3's on Pendulum-v1, at equal steps and settings."""

import statistics
from collections.abc import Callable

import gymnasium
import numpy as np
import torch
from gymnasium.spaces import Box

from arl_policy.learning.agent import Agent
from arl_policy.learning.networks import NUMPY, act
from arl_policy.settings import resolve

STEPS, LEARNING_RATE, MAX_TORQUE = 8000, 1e-3, 2


def _score(policy: Callable[[np.ndarray], np.ndarray]) -> float:
    """Return the mean return of the same 20 episodes."""
    env, total = gymnasium.make("Pendulum-v1"), 0.0
    for seed in range(20):
        observation, _ = env.reset(seed=seed)
        for _ in range(200):
            observation, reward, *_ = env.step(policy(observation))
            total += float(reward)
    return total / 20


def ours(seed: int) -> float:
    """Train our learner, and return its score."""
    settings = resolve(
        {"preset": "thesis-sac", "updates_per_step": 1, "learning_rate": LEARNING_RATE, "gamma": 0.99, "seed": seed}
    )
    env, rng = gymnasium.make("Pendulum-v1"), np.random.default_rng(seed)
    agent = Agent("protagonist", Box(-8, 8, (3,)), Box(-1, 1, (1,)), settings)

    def action(observation: np.ndarray, noise: float) -> np.ndarray:
        return act(NUMPY, agent.learner.actor.layers(agent.weights), observation[None], np.full((1, 1), noise, "f"))[0]

    observation, _ = env.reset(seed=seed)
    for _ in range(STEPS):
        chosen = action(observation, rng.normal()) if agent.updates else rng.uniform(-1, 1, (1, 1))
        following, reward, _, truncated, _ = env.step(MAX_TORQUE * chosen[0])
        agent.store(observation[None], chosen, following[None], np.array([reward]), np.zeros(1), earn_updates=True)
        agent.learn()
        observation = env.reset()[0] if truncated else following
    return _score(lambda observation: MAX_TORQUE * action(observation, 0)[0])


def stable_baselines3(seed: int) -> float:
    """Train Stable-Baselines3's learner, and return its score."""
    from stable_baselines3 import SAC

    torch.set_num_threads(1)
    shape = {"net_arch": [64, 64]}
    model = SAC("MlpPolicy", "Pendulum-v1", LEARNING_RATE, batch_size=64, policy_kwargs=shape, seed=seed, device="cpu")
    model.learn(STEPS)
    return _score(lambda observation: model.predict(observation, deterministic=True)[0])


def main() -> None:
    """Print both learners' scores over five seeds."""
    for learner in (ours, stable_baselines3):
        scores = [learner(seed) for seed in range(5)]
        print(f"{learner.__name__}: {statistics.fmean(scores):.0f} ± {statistics.stdev(scores):.0f} (sd of 5 seeds)")
