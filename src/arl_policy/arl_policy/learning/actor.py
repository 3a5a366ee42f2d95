"""An actor: it answers observations with actions. It needs no torch."""

import numpy as np

from arl_common.protocol import ROLES, Observations
from arl_common.seeding import generator
from arl_policy.learning.networks import NUMPY, Mlp, act


class Actor:
    """A policy network and the step that scales its actions.

    Unless it is asked to act at random, or is `sampled`, it takes its mean action, and samples only when the shield
    asks for another try.
    """

    def __init__(self, role: int, network: Mlp, step: float, seed: int, sampled: bool) -> None:
        self._step, self._sampled, self._size = step, sampled, network.sizes[-1] // 2
        self._seed, self._part = seed, f"{ROLES[role]}'s actions"
        self._weights = np.zeros(network.size, np.float32)
        self._layers = network.layers(self._weights)
        self._episode, self._rng = 0, generator(seed, self._part)

    def set_weights(self, weights: np.ndarray) -> None:
        """Take a copy of flat parameters."""
        self._weights[:] = weights

    def __call__(self, asked: Observations) -> np.ndarray:
        """Return an action (n, size) for each observation, in the units of the step."""
        if asked.episode != self._episode:
            self._episode, self._rng = asked.episode, generator(self._seed, self._part, asked.episode)
        shape = (len(asked.observations), self._size)
        if asked.at_random:
            actions = self._rng.uniform(-1, 1, shape)
        else:
            sampled = self._sampled or asked.attempt
            noise = self._rng.standard_normal(shape, np.float32) if sampled else np.zeros(shape, np.float32)
            actions, _ = act(NUMPY, self._layers, asked.observations, noise)
        return np.multiply(actions, self._step, dtype=np.float64)
