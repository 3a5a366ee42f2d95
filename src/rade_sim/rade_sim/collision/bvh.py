"""Building the bounding volume hierarchies (trees) of `kernels.trees`, and testing what is inside a surface."""

from typing import NamedTuple

import numpy as np

from rade_sim.collision.kernels import trees
from rade_sim.collision.kernels.inside import first_outside

STACK = (256, 3)  # room to search the deepest two trees


class Tree(NamedTuple):
    """Nodes, and in their order the triangles (n, 10): three corners, and a radius by which each is grown."""

    nodes: np.ndarray
    triangles: np.ndarray


def build_tree(surface: np.ndarray, radii: np.ndarray | float = 0.0) -> Tree:
    """Return the tree of the triangles `surface` (n, 3, 3), each grown by its radius. Both are in metres."""
    tree = Tree(np.zeros((2 * len(surface) - 1, trees.COLUMNS), np.float32), np.empty((len(surface), 10), np.float32))
    tree.triangles[:, :9] = surface.reshape(-1, 9)
    tree.triangles[:, trees.GROWTH] = radii
    trees.build(tree.triangles, tree.nodes, np.empty((128, 4), np.int64))
    return tree


class Interior:
    """What a surface encloses."""

    def __init__(self, tree: Tree) -> None:
        # `first_outside` needs a spare node and a spare triangle, in which it keeps the point that it tests.
        self._nodes = np.pad(tree.nodes, ((0, 1), (0, 0)))
        self._triangles = np.pad(tree.triangles, ((0, 1), (0, 0)))

    def count_within(self, points: np.ndarray, slack: float = 0.0) -> int:
        """Return how many `points` (..., 3), from the first on, are inside or within `slack` metres of the surface."""
        points = np.ascontiguousarray(points.reshape(-1, 3), float)
        return first_outside(self._nodes, self._triangles, np.empty(STACK), np.eye(3, 4), points, slack)
