"""The protagonist's rewards. A new term goes into `_reward_moves`, and its weight into `RewardSettings`."""

import math

import numpy as np

from arl_common.jit import kernel
from rade_sim.task.messages import SUCCESS
from rade_sim.task.settings import TaskSettings


@kernel
def _reward_moves(
    outcomes: np.ndarray,
    numbers: np.ndarray,
    deltas: np.ndarray,
    gains: np.ndarray,
    clearances: np.ndarray,
    penalties: np.ndarray,
    action_cost: float,
    move_cost: float,
    progress_reward: float,
    clearance_cost: float,
    wanted_clearance: float,
    rewards: np.ndarray,
) -> None:
    """Fill in `rewards` (n,). `gains`, `clearances` and `wanted_clearance` are in metres.

    `action_cost` is per radian and `progress_reward` per metre. `penalties` has a failure's reward by move number.
    """
    for k in range(len(outcomes)):
        if outcomes[k] > SUCCESS:
            rewards[k] = penalties[numbers[k] - 1]
            continue
        squared = 0.0
        for delta in deltas[k]:
            squared += delta * delta
        shaping = progress_reward * gains[k] - clearance_cost * max(0.0, 1 - clearances[k] / wanted_clearance)
        rewards[k] = shaping + (1.0 if outcomes[k] == SUCCESS else -action_cost * math.sqrt(squared) - move_cost)


class Rewards:
    """The rewards of a task in which an episode has up to `horizon` moves of up to `max_delta` radians a joint."""

    def __init__(self, settings: TaskSettings, horizon: int, max_delta: float, success_distance: float) -> None:
        self._settings, self._success_distance = settings, success_distance
        self._weights = (  # in the order in which `_reward_moves` takes them
            settings.action_cost,
            settings.move_cost,
            settings.progress_reward / success_distance,
            settings.clearance_cost,
            settings.clearance_mm / 1000,
        )

        # The standard penalty of a failure is -1 for each move left, this one included, discounted.
        left = np.arange(horizon, 0, -1) if settings.reward == "standard" else np.ones(horizon)
        self._penalties = -(1 - settings.gamma**left) / (1 - settings.gamma)
        self.failure_value = float(self._penalties[0])  # the return of failing at once
        self.value_range = (self._least_return(max_delta), 1 + settings.progress_reward)

    def _least_return(self, max_delta: float) -> float:
        """Bound the return from below: each move is as costly as can be, until a failure at the worst time or none."""
        settings = self._settings
        discounts = settings.gamma ** np.arange(len(self._penalties) + 1)
        cost = settings.clearance_cost + settings.move_cost + settings.action_cost * max_delta * math.sqrt(7)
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
        before, after = distances
        gains = np.minimum(after, self._success_distance) - before
        _reward_moves(outcomes, numbers, deltas, gains, clearances, self._penalties, *self._weights, rewards)
        return rewards

    def progress_left(self, distances: np.ndarray) -> np.ndarray:
        """Return the reward for progress that is still to be had at these distances (m) between the centres."""
        return self._settings.progress_reward * (1 - distances / self._success_distance)
