"""Three-vectors as tuples, which stay in registers. A frame is a (3, 4) array: a rotation, then an origin."""

import math

import numpy as np

from arl_common.jit import kernel

Vector = tuple[float, float, float]


@kernel
def vector(values: np.ndarray) -> Vector:
    """Return the first three values."""
    return values[0], values[1], values[2]


@kernel
def store(target: np.ndarray, at: int, v: Vector, scale: float) -> None:
    """Write `scale * v` to `target[at : at + 3]`."""
    target[at], target[at + 1], target[at + 2] = scale * v[0], scale * v[1], scale * v[2]


@kernel
def minus(a: Vector, b: Vector) -> Vector:
    """Return a - b."""
    return a[0] - b[0], a[1] - b[1], a[2] - b[2]


@kernel
def along(a: Vector, direction: Vector, t: float) -> Vector:
    """Return a + t * direction."""
    return a[0] + t * direction[0], a[1] + t * direction[1], a[2] + t * direction[2]


@kernel
def dot(a: Vector, b: Vector) -> float:
    """Return the scalar product."""
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@kernel
def cross(a: Vector, b: Vector) -> Vector:
    """Return the vector product."""
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@kernel
def norm(a: Vector) -> float:
    """Return the length."""
    return math.sqrt(dot(a, a))


@kernel
def unit(a: Vector) -> Vector:
    """Return the direction of `a`, or zero if it has none."""
    return along((0.0, 0.0, 0.0), a, 1 / max(norm(a), 1e-12))


@kernel
def column(frame: np.ndarray, index: int) -> Vector:
    """Return a frame's x, y or z axis (0 to 2) or its origin (3)."""
    return frame[0, index], frame[1, index], frame[2, index]


@kernel
def to_world(frame: np.ndarray, p: Vector) -> Vector:
    """Return the point `p` of `frame` in the base frame."""
    return along(along(along(column(frame, 3), column(frame, 0), p[0]), column(frame, 1), p[1]), column(frame, 2), p[2])


@kernel
def to_local(frame: np.ndarray, p: Vector) -> Vector:
    """Return the point `p` of the base frame in `frame`."""
    offset = minus(p, column(frame, 3))
    return dot(offset, column(frame, 0)), dot(offset, column(frame, 1)), dot(offset, column(frame, 2))


@kernel
def clamp(x: float, low: float, high: float) -> float:
    """Return the nearest value from `low` to `high`."""
    x = x if x > low else low  # unlike min and max, these become single instructions
    return x if x < high else high


@kernel
def nearest_on_segments(a: Vector, u: Vector, b: Vector, v: Vector) -> tuple[Vector, Vector]:
    """Return the closest points of the segments a + s u and b + t v, for s and t in [0, 1]."""
    w = minus(a, b)
    uu, vv, uv, uw, vw = dot(u, u), dot(v, v), dot(u, v), dot(u, w), dot(v, w)
    s = clamp((uv * vw - uw * vv) / max(uu * vv - uv * uv, 1e-30), 0.0, 1.0)
    t = clamp((uv * s + vw) * (1 / max(vv, 1e-30)), 0.0, 1.0)
    s = clamp((uv * t - uw) * (1 / max(uu, 1e-30)), 0.0, 1.0)
    return along(a, u, s), along(b, v, t)
