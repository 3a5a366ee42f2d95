"""Networks on flat parameter vectors, written once for torch (to learn) and numpy (to act)."""

import functools
import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from arl_common.jit import kernel

Array = Any  # a numpy array or a torch tensor
Layers = list[tuple[Array, Array]]

LOG_STD_RANGE = (-20.0, 2.0)


class Ops(NamedTuple):
    """The few functions that numpy and torch spell differently."""

    dense: Callable[[Array, Array, Array, bool], Array]  # inputs, weights, biases, and whether a ReLU follows
    join: Callable[[list[Array], int], Array]
    minimum: Callable[[Array, Array], Array]
    exp: Callable[[Array], Array]
    log: Callable[[Array], Array]
    tanh: Callable[[Array], Array]


@kernel
def _dense_rows(inputs: np.ndarray, weights: np.ndarray, biases: np.ndarray, relu: bool, out: np.ndarray) -> None:
    members, size, width = weights.shape
    for member in range(members):
        for row in range(inputs.shape[1]):
            given, result = inputs[member % len(inputs), row], out[member, row]
            for j in range(width):
                result[j] = biases[member, 0, j]
            for i in range(size):
                value, line = given[i], weights[member, i]
                for j in range(width):
                    result[j] += value * line[j]
            if relu:
                for j in range(width):
                    result[j] = 0 if result[j] < 0 else result[j]


def _dense(inputs: np.ndarray, weights: np.ndarray, biases: np.ndarray, relu: bool) -> np.ndarray:
    """Unlike BLAS, give a row the same bits whatever the batch, the threads or the arrays' alignment."""
    out = np.empty((len(weights), inputs.shape[1], weights.shape[2]), np.float32)
    _dense_rows(inputs, weights, biases, relu, out)
    return out


NUMPY = Ops(_dense, np.concatenate, np.minimum, np.exp, np.log, np.tanh)


@dataclass(frozen=True)
class Mlp:
    """`members` ReLU networks of one shape, evaluated in one batched product."""

    sizes: tuple[int, ...]
    members: int = 1

    @property
    def shapes(self) -> list[tuple[int, int, int]]:
        """The shapes of each layer's weights and biases, in the order of the flat vector."""
        return [(self.members, rows, out) for size, out in itertools.pairwise(self.sizes) for rows in (size, 1)]

    @property
    def size(self) -> int:
        """The length of the flat vector."""
        return sum(map(math.prod, self.shapes))

    def initial(self, rng: np.random.Generator) -> np.ndarray:
        """Draw flat parameters as `torch.nn.Linear` does."""
        bounds = np.repeat(self.sizes[:-1], 2) ** -0.5
        parts = [rng.uniform(-bound, bound, math.prod(shape)) for bound, shape in zip(bounds, self.shapes, strict=True)]
        return np.concatenate(parts, dtype=np.float32)

    def layers(self, flat: Array) -> Layers:
        """Return views of `flat`: weights (members, in, out) and biases (members, 1, out)."""
        parts = [flat[begin:end].reshape(shape) for begin, end, shape in _places(self)]
        return list(zip(parts[::2], parts[1::2], strict=True))


@functools.cache
def _places(network: Mlp) -> list[tuple[int, int, tuple[int, int, int]]]:
    ends = itertools.pairwise([0, *itertools.accumulate(map(math.prod, network.shapes))])
    return [(begin, end, shape) for (begin, end), shape in zip(ends, network.shapes, strict=True)]


def forward(ops: Ops, layers: Layers, inputs: Array) -> Array:
    """Return each member's outputs (members, n, out) for inputs (n, in)."""
    values = inputs[None]
    for depth, (weights, biases) in enumerate(layers, 1):
        values = ops.dense(values, weights, biases, depth < len(layers))
    return values


def actor_network(observation_size: int, action_size: int, hidden: tuple[int, ...]) -> Mlp:
    """Return the network that gives a Gaussian's mean and log standard deviation."""
    return Mlp((observation_size, *hidden, 2 * action_size))


def with_spread(means: Layers, log_stds: np.ndarray) -> Layers:
    """Return the layers of an `actor_network` that has these means, and the same standard deviations everywhere."""
    *hidden, (weights, biases) = means
    return [*hidden, (np.concatenate([weights, 0 * weights], 2), np.concatenate([biases, log_stds[None, None]], 2))]


def act(ops: Ops, actor: Layers, observations: Array, noise: Array) -> tuple[Array, Array]:
    """Return tanh-squashed Gaussian actions for standard normal `noise`, and the log standard deviations."""
    outputs = forward(ops, actor, observations)[0]
    size = noise.shape[-1]
    log_std = outputs[:, size:].clip(*LOG_STD_RANGE)
    return ops.tanh(outputs[:, :size] + ops.exp(log_std) * noise), log_std


def sample(ops: Ops, actor: Layers, observations: Array, noise: Array) -> tuple[Array, Array]:
    """Return actions (n, action size) in [-1, 1], and their log probability densities (n,)."""
    actions, log_std = act(ops, actor, observations, noise)
    gaussian = -0.5 * noise * noise - log_std - 0.5 * math.log(2 * math.pi)
    return actions, (gaussian - ops.log(1 - actions * actions + 1e-6)).sum(-1)
