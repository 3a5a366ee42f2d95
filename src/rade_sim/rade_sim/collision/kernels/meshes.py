"""The distance between two trees of triangles, by branch and bound. A capsule is a grown triangle with no area."""

import math

import numpy as np

from arl_common.jit import kernel, routine
from rade_sim.collision.kernels.trees import CENTRE, CHILD, GROWTH, HALF, LENGTH, LONG, MIDDLE, RADIUS, triple
from rade_sim.collision.kernels.vectors import (
    Vector,
    along,
    column,
    cross,
    dot,
    minus,
    nearest_on_segments,
    to_local,
    unit,
)

# The answer is never more than the true gap, and less by at most EXACT, plus ROUGH of what it has beyond NEAR.
EXACT, NEAR, ROUGH = 2e-5, 0.005, 0.05
_ZERO = (0.0, 0.0, 0.0)

Triangle = tuple[Vector, Vector, Vector]
Placement = tuple[Vector, Vector, Vector, Vector]  # one frame's axes and origin, in another
Closest = tuple[float, Vector, Vector]  # a squared distance, and the two points


@kernel
def _transformed(placement: Placement, v: Vector, origin: Vector) -> Vector:
    return along(along(along(origin, placement[0], v[0]), placement[1], v[1]), placement[2], v[2])


@kernel
def _reach(axes: Triangle, half: Vector, direction: Vector) -> float:
    """Return how far a box reaches from its centre, in a direction."""
    along_first, along_second = abs(dot(axes[0], direction)), abs(dot(axes[1], direction))
    return along_first * half[0] + along_second * half[1] + abs(dot(axes[2], direction)) * half[2]


@kernel
def _beyond(axes: Triangle, half: Vector, offset: Vector, other_axes: Triangle, other_half: Vector) -> float:
    """Return the squared distance from a box to the smallest one with its axes around another."""
    squared = 0.0
    for k in range(3):
        squared += max(0.0, abs(dot(offset, axes[k])) - half[k] - _reach(other_axes, other_half, axes[k])) ** 2
    return squared


@kernel
def _apart(mine: np.ndarray, theirs: np.ndarray, placement: Placement) -> float:
    """Bound the distance of two nodes from below: by their capsules, and by their boxes, as seen in several ways."""
    centre, other = _transformed(placement, triple(mine, CENTRE), placement[3]), triple(theirs, CENTRE)
    first, second = (
        _transformed(placement, triple(mine, LONG), _ZERO),
        _transformed(placement, triple(mine, MIDDLE), _ZERO),
    )
    own = first, second, cross(first, second)
    axes = triple(theirs, LONG), triple(theirs, MIDDLE), cross(triple(theirs, LONG), triple(theirs, MIDDLE))
    u, v = along(_ZERO, own[0], 2 * mine[LENGTH]), along(_ZERO, axes[0], 2 * theirs[LENGTH])
    p, q = nearest_on_segments(along(centre, u, -0.5), u, along(other, v, -0.5), v)
    distance = math.sqrt(dot(minus(p, q), minus(p, q)))
    offset = minus(centre, other)
    way = along(_ZERO, minus(p, q), 1 / max(distance, 1e-12))
    own_half, half = triple(mine, HALF), triple(theirs, HALF)
    across = dot(offset, way) - _reach(own, own_half, way) - _reach(axes, half, way)
    squared = max(_beyond(own, own_half, offset, axes, half), _beyond(axes, half, offset, own, own_half))
    return max(distance - mine[RADIUS] - theirs[RADIUS], across, math.sqrt(squared) if squared else -np.inf)


@kernel
def within(face: Triangle, normal: Vector, p: Vector) -> bool:
    """Tell whether a point is straight above or below a triangle."""
    a, b, c = face
    first, second = dot(cross(minus(b, a), minus(p, a)), normal), dot(cross(minus(c, b), minus(p, b)), normal)
    return first >= 0 and second >= 0 and dot(cross(minus(a, c), minus(p, c)), normal) >= 0


@kernel
def _to_face(corners: Triangle, face: Triangle, least: float) -> Closest:
    """Find a corner that is nearer than `least` to the inside of a face, or where an edge pierces it."""
    normal = cross(minus(face[1], face[0]), minus(face[2], face[0]))
    here = there = _ZERO
    area = dot(normal, normal)
    if not area > 1e-30:  # a capsule has no inside of a face
        return least, here, there
    for k in range(3):
        a, b = corners[k], corners[(k + 1) % 3]
        height, next_height = dot(minus(a, face[0]), normal), dot(minus(b, face[0]), normal)
        if height * height < least * area and within(face, normal, a):
            least, here, there = height * height / area, a, along(a, normal, -height / area)
        if height * next_height < 0:
            crossing = along(a, minus(b, a), height / (height - next_height))
            if within(face, normal, crossing):
                return 0.0, crossing, crossing
    return least, here, there


@kernel
def _between_triangles(mine: Triangle, theirs: Triangle) -> Closest:
    least, here, there = np.inf, _ZERO, _ZERO
    for i in range(1 if mine[1] == mine[2] else 3):
        for j in range(1 if theirs[1] == theirs[2] else 3):
            u, v = minus(mine[(i + 1) % 3], mine[i]), minus(theirs[(j + 1) % 3], theirs[j])
            p, q = nearest_on_segments(mine[i], u, theirs[j], v)
            if dot(minus(p, q), minus(p, q)) < least:
                least, here, there = dot(minus(p, q), minus(p, q)), p, q
    squared, p, q = _to_face(mine, theirs, least)
    if squared < least:
        least, here, there = squared, p, q
    squared, q, p = _to_face(theirs, mine, least)
    return (squared, p, q) if squared < least else (least, here, there)


@kernel
def _furthest(corners: Triangle, direction: Vector) -> float:
    return max(dot(corners[0], direction), dot(corners[1], direction), dot(corners[2], direction))


@routine
def tree_distance(
    nodes: np.ndarray,
    triangles: np.ndarray,
    todo: np.ndarray,
    roots: tuple[int, int],
    firsts: tuple[int, int],
    own: np.ndarray,
    other: np.ndarray,
    radii: float,
    enough: float,
) -> Closest:
    """Return the gap of two trees less `radii`, and their closest points in the second one's frame, `other`.

    A tree's nodes count from its root, and its triangles from its first. If the gap is `enough` or more, the
    answer is only some lower bound that is as large, and the points mean nothing.
    """
    origin = column(other, 3)
    placement = (
        to_local(other, along(origin, column(own, 0), 1.0)),
        to_local(other, along(origin, column(own, 1), 1.0)),
        to_local(other, along(origin, column(own, 2), 1.0)),
        to_local(other, column(own, 3)),
    )
    found = np.inf  # the least gap of the triangles examined
    here = there = way = _ZERO  # their closest points, and the direction between those
    passed_over = np.inf  # the least bound of the nodes left out
    worth = enough  # nodes are examined only if their bound is less
    a, b = roots
    pending = 0  # pairs of nodes on the stack `todo`
    bound = _apart(nodes[a], nodes[b], placement) - radii
    while True:
        mine, theirs = nodes[a], nodes[b]
        if bound >= worth:
            passed_over = min(passed_over, bound)
        elif mine[CHILD] < 0 and theirs[CHILD] < 0:
            p, q = triangles[firsts[0] - 1 - int(mine[CHILD])], triangles[firsts[1] - 1 - int(theirs[CHILD])]
            placed = (
                _transformed(placement, triple(p, 0), placement[3]),
                _transformed(placement, triple(p, 3), placement[3]),
                _transformed(placement, triple(p, 6), placement[3]),
            )
            face = (triple(q, 0), triple(q, 3), triple(q, 6))
            growth = p[GROWTH] + q[GROWTH] + radii
            # Neighbours of the closest triangles are mostly as far apart in the same direction, which is quick to see.
            bound = -_furthest(placed, along(_ZERO, way, -1.0)) - _furthest(face, way) - growth
            if bound >= worth and found < np.inf:
                passed_over = min(passed_over, bound)
            else:
                squared, on_p, on_q = _between_triangles(placed, face)
                if math.sqrt(squared) - growth < found:
                    found = math.sqrt(squared) - growth
                    way = unit(minus(on_p, on_q))
                    here, there = along(on_p, way, -p[GROWTH]), along(on_q, way, q[GROWTH])
                    if found <= 0:  # it is a contact, however deep
                        return found, here, there
                    worth = min(enough, found - EXACT - ROUGH * max(0.0, found - NEAR))
        else:  # halve the larger, go on with the nearer half, and keep the other for later
            if theirs[CHILD] < 0 or (mine[CHILD] > 0 and mine[HALF] > theirs[HALF]):
                a = roots[0] + int(mine[CHILD])
                c, d = a + 1, b
            else:
                b = roots[1] + int(theirs[CHILD])
                c, d = a, b + 1
            near, far = _apart(nodes[a], nodes[b], placement) - radii, _apart(nodes[c], nodes[d], placement) - radii
            if far < near:
                a, b, c, d, near, far = c, d, a, b, far, near
            todo[pending, 0], todo[pending, 1], todo[pending, 2] = c, d, max(far, bound)
            pending += 1
            bound = max(near, bound)
            continue
        if not pending:
            return min(found, passed_over), here, there
        pending -= 1
        a, b, bound = int(todo[pending, 0]), int(todo[pending, 1]), todo[pending, 2]
