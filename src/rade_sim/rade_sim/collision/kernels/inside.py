"""Which side of a tree of triangles a point is on. The surface may leak a little, or pass through itself."""

import numpy as np

from arl_common.jit import kernel, routine
from rade_sim.collision.kernels.meshes import tree_distance, within
from rade_sim.collision.kernels.trees import CENTRE, CHILD, LENGTH, LONG, RADIUS, store_point, triple
from rade_sim.collision.kernels.vectors import Vector, along, cross, dot, minus, nearest_on_segments, vector

# Rays of 50 m to a tetrahedron's corners, askew so that they graze nothing that was drawn along the axes.
_RAYS = ((31.3, 27.1, 28.2), (-29.3, 32.2, -24.7), (26.4, -28.9, -31.1), (-28.4, -30.4, 27.6))


@kernel
def _windings(nodes: np.ndarray, triangles: np.ndarray, todo: np.ndarray, point: Vector, ray: Vector) -> int:
    """Count where a ray leaves the surface, less where it enters."""
    todo[0, 0] = 0  # a stack of nodes, with the root on it
    pending = 1
    count = 0
    while pending:
        pending -= 1
        node = nodes[int(todo[pending, 0])]
        axis = along((0.0, 0.0, 0.0), triple(node, LONG), 2 * node[LENGTH])
        p, q = nearest_on_segments(point, ray, along(triple(node, CENTRE), axis, -0.5), axis)
        if dot(minus(p, q), minus(p, q)) > node[RADIUS] ** 2:
            continue
        if node[CHILD] > 0:
            todo[pending, 0], todo[pending + 1, 0] = node[CHILD], node[CHILD] + 1
            pending += 2
            continue
        row = triangles[-1 - int(node[CHILD])]
        face = triple(row, 0), triple(row, 3), triple(row, 6)
        normal = cross(minus(face[1], face[0]), minus(face[2], face[0]))
        share = dot(minus(face[0], point), normal) / dot(ray, normal)
        if 0 < share < 1 and within(face, normal, along(point, ray, share)):
            count += 1 if dot(ray, normal) > 0 else -1
    return count


@routine
def first_outside(
    nodes: np.ndarray, triangles: np.ndarray, todo: np.ndarray, frame: np.ndarray, points: np.ndarray, slack: float
) -> int:
    """Return the index of the first point that is more than `slack` outside, or their number if none is.

    The last node and the last triangle are no part of the tree, but room for the point. `frame` is the identity.
    """
    places = (len(nodes) - 1, 0), (len(triangles) - 1, 0)
    for index in range(len(points)):
        point = vector(points[index])
        store_point(nodes[-1], triangles[-1], point)
        if tree_distance(nodes, triangles, todo, *places, frame, frame, slack, 0.0)[0] >= 0:
            votes = 0
            for ray in _RAYS:
                if _windings(nodes, triangles, todo, point, ray) != 0:
                    votes += 1
            if votes < len(_RAYS) - 1:
                return index
    return len(points)
