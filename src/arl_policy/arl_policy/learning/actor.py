"""An actor: it answers observations with actions. It needs no torch."""

import numpy as np

from arl_common.protocol import ROLES, Observations
from arl_common.seeding import generator
from arl_policy.learning.networks import NUMPY, Mlp, act
from arl_policy.learning.worlds import Conversion


class Actor:
    """A policy network, and the factor or the function that `scale`s its actions from [-1, 1]: to radians, in a scene.

    Unless it is asked to act at random, or is `sampled`, it takes its mean action, and samples only when the shield
    asks for another try.
    """

    def __init__(self, role: int, network: Mlp, scale: float | Conversion, seed: int, sampled: bool) -> None:
        self._scale = scale
        self._sampled = sampled
        self._size = network.sizes[-1] // 2
        self._seed = seed
        self._part = f"{ROLES[role]}'s actions"
        self._weights = np.zeros(network.size, np.float32)
        self._layers = network.layers(self._weights)
        self._episode = 0
        self._rng = generator(seed, self._part)

    def set_weights(self, weights: np.ndarray) -> None:
        """Take a copy of flat parameters."""
        self._weights[:] = weights

    def __call__(self, asked: Observations) -> np.ndarray:
        """Return an action (n, size) for each observation, scaled."""
        if asked.episode != self._episode:
            self._episode = asked.episode
            self._rng = generator(self._seed, self._part, asked.episode)
        shape = (len(asked.observations), self._size)
        if asked.at_random:
            actions = self._rng.uniform(-1, 1, shape)
        else:
            sampled = self._sampled or asked.attempt
            noise = self._rng.standard_normal(shape, np.float32) if sampled else np.zeros(shape, np.float32)
            actions, _ = act(NUMPY, self._layers, asked.observations, noise)
        if callable(self._scale):
            return self._scale(asked.observations, actions)
        return np.multiply(actions, self._scale, dtype=np.float64)
