"""A tree of bounding volumes over triangles. Each node is both a box and a capsule, along its triangles' own axes."""

import math

import numpy as np

from arl_common.jit import kernel, routine
from rade_sim.collision.kernels.vectors import Vector, along, cross, dot, minus, store, unit

# A node's columns: its centre, its longest and its middle axis, its half sizes along the three axes, the capsule's
# radius and half length, and its first child, whose sibling follows it. A leaf has, in place of a child, -1 - its
# triangle's index.
CENTRE, LONG, MIDDLE, HALF, RADIUS, LENGTH, CHILD, COLUMNS = 0, 3, 6, 9, 12, 13, 14, 16
GROWTH = 9  # a triangle's column after its corners: the radius by which it is grown
DEPTH = 80  # from here on nodes are halved by count, so no tree is deeper than this and 23 more
_PADDING = 2e-6  # for the rounding of single precision, relative to a node's size and place
_ZERO = (0.0, 0.0, 0.0)


@kernel
def triple(values: np.ndarray, at: int) -> Vector:
    """Return three values from `at` on, in double precision."""
    return np.float64(values[at]), np.float64(values[at + 1]), np.float64(values[at + 2])


@kernel
def _strongest(rows: tuple[Vector, Vector, Vector], guess: Vector, besides: Vector) -> Vector:
    """Return a direction at right angles to `besides`, rotated from `guess` to where a scatter matrix is largest."""
    direction = unit(along(guess, besides, -dot(guess, besides)))
    for _ in range(8):
        rotated = unit((dot(rows[0], direction), dot(rows[1], direction), dot(rows[2], direction)))
        rotated = along(rotated, besides, -dot(rotated, besides))
        if dot(rotated, rotated) > 1e-6:
            direction = unit(rotated)
    return direction


@kernel
def _axes(triangles: np.ndarray) -> tuple[Vector, Vector, Vector]:
    mean = x = y = z = _ZERO
    for triangle in triangles:
        for corner in range(3):
            mean = along(mean, triple(triangle, 3 * corner), 1 / (3 * len(triangles)))
    farthest = (1e-9, 0.0, 0.0)
    for triangle in triangles:
        for corner in range(3):
            p = minus(triple(triangle, 3 * corner), mean)
            if dot(p, p) > dot(farthest, farthest):
                farthest = p
            p = along(_ZERO, p, 1e3)
            x, y, z = along(x, p, p[0]), along(y, p, p[1]), along(z, p, p[2])
    first = _strongest((x, y, z), farthest, _ZERO)
    aside = (0.8, 0.48, 0.36) if abs(dot(first, (0.8, 0.48, 0.36))) < 0.8 else (-0.6, 0.64, 0.48)
    second = _strongest((x, y, z), aside, first)
    return first, second, cross(first, second)


@kernel
def _middle(triangle: np.ndarray, axis: Vector) -> float:
    return (dot(triple(triangle, 0), axis) + dot(triple(triangle, 3), axis) + dot(triple(triangle, 6), axis)) / 3


@kernel
def _fit(triangles: np.ndarray, node: np.ndarray) -> tuple[Vector, float]:
    """Fill in the node's bounds. Return the axis along which the triangles' centres spread most, and their middle."""
    axes = _axes(triangles)
    centre = _ZERO
    widest, cut = -1.0, (_ZERO, 0.0)
    for k in range(3):
        low = first = np.inf
        high = last = -np.inf
        for triangle in triangles:
            for corner in range(3):
                place = dot(triple(triangle, 3 * corner), axes[k])
                low, high = min(low, place - triangle[GROWTH]), max(high, place + triangle[GROWTH])
            first, last = min(first, _middle(triangle, axes[k])), max(last, _middle(triangle, axes[k]))
        centre = along(centre, axes[k], (low + high) / 2)
        node[HALF + k] = (high - low) / 2
        if last - first > widest:
            widest, cut = last - first, (axes[k], (first + last) / 2)
    radius = length = 0.0
    for triangle in triangles:
        for corner in range(3):
            p = minus(triple(triangle, 3 * corner), centre)
            radius = max(radius, math.sqrt(dot(p, axes[1]) ** 2 + dot(p, axes[2]) ** 2) + triangle[GROWTH])
            length = max(length, abs(dot(p, axes[0])))
    node[RADIUS], node[LENGTH] = radius, length
    padding = _PADDING * (node[HALF] + node[HALF + 1] + math.sqrt(dot(centre, centre)))
    for column in range(HALF, LENGTH + 1):
        node[column] += padding
    for column, values in ((CENTRE, centre), (LONG, axes[0]), (MIDDLE, axes[1])):
        store(node, column, values, 1.0)
    return cut


@kernel
def store_point(node: np.ndarray, triangle: np.ndarray, point: Vector) -> None:
    """Make a tree of one point, in a node and a triangle that are otherwise zero."""
    for at in (0, 3, 6):
        store(triangle, at, point, 1.0)
    store(node, CENTRE, point, 1.0)
    node[CHILD] = -1


@routine
def build(triangles: np.ndarray, nodes: np.ndarray, todo: np.ndarray) -> None:
    """Reorder triangles (n, 10), and fill in their nodes (2 n - 1, COLUMNS). `todo` (128, 4) is room to work in."""
    todo[0, 0], todo[0, 1], todo[0, 2], todo[0, 3] = 0, 0, len(triangles), 0
    pending = 1  # rows of the stack `todo`
    used = 1  # nodes
    while pending:
        pending -= 1
        index, first, end, depth = todo[pending, 0], todo[pending, 1], todo[pending, 2], todo[pending, 3]
        axis, place = _fit(triangles[first:end], nodes[index])
        if end - first == 1:
            nodes[index, CHILD] = -1 - first
            continue
        split = first
        for k in range(first, end):
            if _middle(triangles[k], axis) < place:
                for column in range(GROWTH + 1):
                    triangles[k, column], triangles[split, column] = triangles[split, column], triangles[k, column]
                split += 1
        if split in (first, end) or depth >= DEPTH:
            split = (first + end) // 2
        nodes[index, CHILD] = used
        for low, high in ((first, split), (split, end)):
            todo[pending, 0], todo[pending, 1], todo[pending, 2], todo[pending, 3] = used, low, high, depth + 1
            pending += 1
            used += 1
