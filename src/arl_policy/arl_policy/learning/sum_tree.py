"""A sum tree: draw an index in proportion to its weight, in logarithmic time."""

import numpy as np

from arl_common.jit import kernel


@kernel
def _assign(nodes: np.ndarray, indices: np.ndarray, weights: np.ndarray) -> None:
    for k in range(len(indices)):
        node = len(nodes) // 2 + indices[k]
        nodes[node] = total = weights[k]
        while node > 1:  # sums are made afresh, never adjusted, so rounding cannot build up
            total += nodes[node ^ 1]
            node //= 2
            nodes[node] = total


@kernel
def _find(nodes: np.ndarray, fractions: np.ndarray, indices: np.ndarray) -> None:
    leaves, level = len(nodes) // 2, 1
    for k in range(len(indices)):
        indices[k], fractions[k] = 1, fractions[k] * nodes[1]
    while level < leaves:  # all draws descend together, so that their memory reads overlap
        for k in range(len(indices)):
            left = 2 * indices[k]
            right = (fractions[k] >= nodes[left]) & (nodes[left + 1] > 0)  # rounding must not lead to an empty leaf
            fractions[k] -= right * nodes[left]
            indices[k] = left + right
        level *= 2
    for k in range(len(indices)):
        indices[k] -= leaves


class SumTree:
    """Non-negative weights of `size` indices, all zero at first."""

    def __init__(self, size: int) -> None:
        self.nodes = np.zeros(2 << (size - 1).bit_length())
        self.weights = self.nodes[len(self.nodes) // 2 :]

    def assign(self, indices: np.ndarray, weights: np.ndarray) -> None:
        """Set some weights."""
        _assign(self.nodes, indices, weights)

    def rebuild(self) -> None:
        """Make all the sums again, after `weights` was changed directly."""
        first = len(self.weights)
        while first > 1:
            level = self.nodes[first : 2 * first]
            np.add(level[::2], level[1::2], out=self.nodes[first // 2 : first])
            first //= 2

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Draw `count` indices independently."""
        indices = np.empty(count, np.int64)
        _find(self.nodes, rng.random(count), indices)
        return indices
