"""The protagonist's rewards. A new term goes into `_reward_moves`, and its weight into `RewardSettings`."""

import math
from typing import NamedTuple

import numpy as np

from arl_common.jit import kernel
from rade_sim.task.messages import SUCCESS
from rade_sim.task.settings import TaskSettings


class _Weights(NamedTuple):
    action_cost: float  # per radian
    progress_reward: float  # per metre
    clearance_cost: float
    wanted_clearance: float  # metres


@kernel
def _reward_moves(
    outcomes: np.ndarray,
    numbers: np.ndarray,
    deltas: np.ndarray,
    gains: np.ndarray,
    clearances: np.ndarray,
    penalties: np.ndarray,
    weights: tuple[float, float, float, float],
    rewards: np.ndarray,
) -> None:
    action_cost, progress_reward, clearance_cost, wanted_clearance = weights
    for k in range(len(outcomes)):
        if outcomes[k] > SUCCESS:
            rewards[k] = penalties[numbers[k] - 1]
            continue
        squared = 0.0
        for delta in deltas[k]:
            squared += delta * delta
        shaping = progress_reward * gains[k] - clearance_cost * max(0.0, 1 - clearances[k] / wanted_clearance)
        rewards[k] = shaping + (1.0 if outcomes[k] == SUCCESS else -action_cost * math.sqrt(squared))


class Rewards:
    """The rewards of a task in which an episode has up to `horizon` moves of up to `step` radians a joint."""

    def __init__(self, settings: TaskSettings, horizon: int, step: float, success_distance: float) -> None:
        self._settings, self._success_distance = settings, success_distance
        progress_reward = settings.progress_reward / success_distance
        wanted = settings.clearance_mm / 1000
        # As a plain tuple, which numba takes in faster.
        self._weights = tuple(_Weights(settings.action_cost, progress_reward, settings.clearance_cost, wanted))

        # The standard penalty of a failure is -1 for each move left, this one included, discounted.
        left = np.arange(horizon, 0, -1) if settings.reward == "standard" else np.ones(horizon)
        self._penalties = -(1 - settings.gamma**left) / (1 - settings.gamma)
        self.failure_value = float(self._penalties[0])  # the return of failing at once
        self.value_range = (self._least_return(step), 1 + settings.progress_reward)

    def _least_return(self, step: float) -> float:
        """Bound the return from below: each move is as costly as can be, until a failure at the worst time or none."""
        settings = self._settings
        discounts = settings.gamma ** np.arange(len(self._penalties) + 1)
        cost = settings.clearance_cost + settings.action_cost * step * math.sqrt(7)
        before = -cost * (1 - discounts) / (1 - settings.gamma)  # of no move, one move, and so on
        # Discounted or not, the rewards for progress cannot lose more than the whole success distance.
        return float((before + discounts * np.append(self._penalties, 0)).min()) - settings.progress_reward

    def __call__(
        self,
        outcomes: np.ndarray,
        numbers: np.ndarray,
        deltas: np.ndarray,
        distances: tuple[np.ndarray, np.ndarray],
        clearances: np.ndarray,
    ) -> np.ndarray:
        """Return the rewards (n,) of moves by `deltas` (n, 7), whose `numbers` in their episodes count from 1.

        `distances` (m) are between the objects' centres, before and after each move.
        """
        rewards = np.empty(len(outcomes))
        gains = np.minimum(distances[1], self._success_distance) - distances[0]
        _reward_moves(outcomes, numbers, deltas, gains, clearances, self._penalties, self._weights, rewards)  # type: ignore[arg-type]
        return rewards

    def progress_left(self, distances: np.ndarray) -> np.ndarray:
        """Return the reward for progress that is still to be had at these distances (m) between the centres."""
        return self._settings.progress_reward * (1 - distances / self._success_distance)
