"""Distances between bodies. Those of chains of capsules, boxes and the floor are exact."""

from typing import Any

import numpy as np

from arl_common.jit import kernel
from rade_sim.collision.kernels.meshes import tree_distance
from rade_sim.collision.kernels.vectors import (
    Vector,
    along,
    clamp,
    dot,
    minus,
    nearest_on_segments,
    norm,
    to_local,
    to_world,
    vector,
)

WIRE, BOX, FLOOR, TRIANGLES = 0, 1, 2, 3

# One shape, in the coordinates of its frame. Its core (a wire's centre line, or the solid) lies within
# `extent` of `centre`. `reach[j]` bounds the core's distance from joint j, and is 0 if j does not move it.
# For the held object, that is at the nominal grasp. Lengths are in metres.
BODY = np.dtype(
    [
        ("kind", "i8"),
        ("frame", "i8"),
        ("joints", "i8"),  # how many joints move it, from the first on
        ("first", "i8"),  # a wire's points are points[first : last + 1]
        ("last", "i8"),
        ("root", "i8"),  # where its tree's nodes and triangles begin, in a scene that has meshes
        ("first_triangle", "i8"),
        ("radius", "f8"),
        ("centre", "f8", 3),
        ("half_size", "f8", 3),
        ("extent", "f8"),
        ("reach", "f8", 7),
    ]
)
Body = Any  # one element of an array of BODY
# The bounding volume hierarchies' nodes and triangles, and room to search them in; None in a scene without meshes.
Bvh = Any


@kernel
def _into_box(p: Vector, centre: Vector, half: Vector) -> Vector:
    return (
        clamp(p[0], centre[0] - half[0], centre[0] + half[0]),
        clamp(p[1], centre[1] - half[1], centre[1] + half[1]),
        clamp(p[2], centre[2] - half[2], centre[2] + half[2]),
    )


@kernel
def _box_slope(a: Vector, u: Vector, s: float, centre: Vector, half: Vector) -> float:
    p = along(a, u, s)
    return dot(minus(p, _into_box(p, centre, half)), u)


@kernel
def _nearest_to_box(a: Vector, u: Vector, centre: Vector, half: Vector) -> tuple[Vector, Vector]:
    """Return the closest points of the segment a + s u and a box.

    The squared distance is convex in s, and its slope is linear between the places where the
    segment crosses the planes of the faces. So bracket the slope's root by those, and interpolate.
    """
    low, high = 0.0, 1.0
    slope_low, slope_high = _box_slope(a, u, low, centre, half), _box_slope(a, u, high, centre, half)
    if slope_low >= 0 or slope_high <= 0:
        s = low if slope_low >= 0 else high
    else:
        for k in range(3):
            for side in (-1.0, 1.0):
                s = (centre[k] + side * half[k] - a[k]) / u[k]
                if low < s < high:
                    slope = _box_slope(a, u, s, centre, half)
                    if slope < 0:
                        low, slope_low = s, slope
                    else:
                        high, slope_high = s, slope
        s = low + (high - low) * slope_low / (slope_low - slope_high)
    p = along(a, u, s)
    return p, _into_box(p, centre, half)


@kernel
def _nearest_to_core(a: Vector, b: Vector, body: Body, points: np.ndarray) -> tuple[float, Vector, Vector]:
    """Return the squared distance and closest points of the segment ab and a body's core, in the body's frame."""
    u = minus(b, a)
    if body.kind == WIRE:
        least, mine, theirs = np.inf, a, a
        for index in range(body.first, body.last):
            begin = vector(points[index])
            p, q = nearest_on_segments(a, u, begin, minus(vector(points[index + 1]), begin))
            squared = dot(minus(p, q), minus(p, q))
            if squared < least:
                least, mine, theirs = squared, p, q
        return least, mine, theirs
    if body.kind == BOX:
        mine, theirs = _nearest_to_box(a, u, vector(body.centre), vector(body.half_size))
    else:
        mine = a if a[2] < b[2] else b
        theirs = (mine[0], mine[1], min(mine[2], 0.0))
    return dot(minus(mine, theirs), minus(mine, theirs)), mine, theirs


@kernel
def gap(
    mover: Body, other: Body, points: np.ndarray, bvh: Bvh, frames: np.ndarray, enough: float
) -> tuple[float, Vector, Vector]:
    """Return the gap between the surfaces of a moving body and another, and the closest points of their cores.

    The gap is in metres, and the points are in the base frame. With a mesh, a gap of `enough` or more is only
    bounded from below, and has no points.
    """
    own, theirs = frames[mover.frame], frames[other.frame]
    if bvh is not None:  # noqa: SIM102 (numba leaves out what follows this test, where it fails)
        if mover.kind == TRIANGLES or other.kind == TRIANGLES:
            roots = (mover.root, other.root)
            firsts = (mover.first_triangle, other.first_triangle)
            apart, p, q = tree_distance(
                bvh[0], bvh[1], bvh[2], roots, firsts, own, theirs, mover.radius + other.radius, enough
            )
            return apart, to_world(theirs, p), to_world(theirs, q)
    a = to_local(theirs, to_world(own, vector(points[mover.first])))
    least, on_mover, on_other = np.inf, a, a
    for index in range(mover.first + 1, mover.last + 1):
        b = to_local(theirs, to_world(own, vector(points[index])))
        squared, p, q = _nearest_to_core(a, b, other, points)
        if squared < least:
            least, on_mover, on_other = squared, p, q
        a = b
    return np.sqrt(least) - mover.radius - other.radius, to_world(theirs, on_mover), to_world(theirs, on_other)


@kernel
def gap_at_least(mover: Body, other: Body, frames: np.ndarray) -> float:
    """Return a cheap lower bound on `gap`, from bounding spheres."""
    p = to_local(frames[other.frame], to_world(frames[mover.frame], vector(mover.centre)))
    nearest = _into_box(p, vector(other.centre), vector(other.half_size))
    apart = p[2] if other.kind == FLOOR else norm(minus(p, nearest))
    return apart - mover.extent - mover.radius - other.radius


@kernel
def closest_pair(
    bodies: np.ndarray, points: np.ndarray, bvh: Bvh, pairs: np.ndarray, frames: np.ndarray, least: float
) -> tuple[float, int, Vector, Vector]:
    """Return the least gap among `pairs` and `least`, that pair's index, and the closest points of its cores."""
    which, here, there = -1, (0.0, 0.0, 0.0), (0.0, 0.0, 0.0)
    for pair in range(len(pairs)):
        mover, other = bodies[pairs[pair, 0]], bodies[pairs[pair, 1]]
        if gap_at_least(mover, other, frames) < least:
            distance, p, q = gap(mover, other, points, bvh, frames, least)
            if distance < least:
                least, which, here, there = distance, pair, p, q
    return least, which, here, there
