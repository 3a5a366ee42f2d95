"""What a policy sees: a list of named terms, each of which fills its own columns.

To add a term, write a function under `@term` and name it in `OBSERVATIONS`. The function is a numba kernel, so it
allocates nothing, and uses the vectors of `collision.kernels.vectors`. Scale its values to about -2 to 2. A policy
file stores its terms' names and widths, and runs only with the same ones.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from arl_common.jit import glue, kernel
from rade_sim.collision.geometry import NOMINAL, Geometry
from rade_sim.collision.kernels.distance import Bvh, closest_pair
from rade_sim.collision.kernels.kinematics import FIXED, FLANGE, FRAME_COUNT, forward, place_fixed, place_held, velocity
from rade_sim.collision.kernels.vectors import (
    Vector,
    column,
    cross,
    dot,
    minus,
    store,
    to_local,
    to_world,
    unit,
    vector,
)
from rade_sim.scene.placement import own_axes
from rade_sim.scene.surfaces import corners

LENGTH_SCALE = 8.0  # per metre; no term that grows without limit has a larger scale
GAP_RANGE = 0.04  # metres, beyond which a gap's term levels off
_NOMINAL_GRASP = NOMINAL[0]
_LEFT_OUT = -1  # in place of the first column of a term that an observation does not have


class Belief(NamedTuple):
    """What the terms may know of one world, with the fixed object at its believed pose and the nominal grasp.

    Lengths are in metres, and points are in the base frame unless their name says otherwise. A body's core is a wire's
    centre line, or any other solid itself.
    """

    joints: np.ndarray  # (7,), in radians
    frames: np.ndarray  # as in `collision.kernels.kinematics`
    held_centre: Vector
    held_centre_in_flange_frame: Vector
    fixed_centre: Vector
    fixed_axes: tuple[Vector, Vector, Vector]  # the fixed object's `own_axes`
    on_held: Vector  # the point of the held object's core that is closest to the fixed object
    on_fixed: Vector  # the point of the fixed object's core that is closest to the held object
    gap: float  # between the two objects' surfaces
    clearance: float  # the least gap of all the pairs that must not touch
    away_from_others: Vector  # where another pair is nearer than the two objects, the unit vector that opens it; else 0


Writer = Callable[[Belief, np.ndarray], None]
Bound = Callable[[np.ndarray, float], np.ndarray | float]


class Term(NamedTuple):
    """One part of an observation."""

    name: str
    width: int
    write: Writer  # a kernel that fills the term's columns (width,)
    bound: Bound  # their largest magnitude, given the joint limits (7,) and the longest distance in the scene (m)


def _scaled_length(limits: np.ndarray, longest: float) -> float:
    return LENGTH_SCALE * longest


def _joint_limits(limits: np.ndarray, longest: float) -> np.ndarray:
    return limits


def term(name: str, width: int, bound: Bound = _scaled_length) -> Callable[[Writer], Term]:
    """Make a `Term` of the function that fills its columns."""
    return lambda write: Term(name, width, kernel(write), bound)


@term("joints", 7, _joint_limits)
def joint_angles(belief: Belief, out: np.ndarray) -> None:
    """Write the joint angles, in radians."""
    for joint in range(7):
        out[joint] = belief.joints[joint]


@term("held_centre_from_fixed_centre", 3)
def centre_offset(belief: Belief, out: np.ndarray) -> None:
    """Write the vector from the fixed centre to the held centre, in the base frame, times LENGTH_SCALE."""
    store(out, 0, minus(belief.held_centre, belief.fixed_centre), LENGTH_SCALE)


@term("flange_axes", 9)
def flange_axes(belief: Belief, out: np.ndarray) -> None:
    """Write the flange's x, y and z axes, in the base frame."""
    for axis in range(3):
        store(out, 3 * axis, column(belief.frames[FLANGE], axis), 1.0)


@term("direction_away_from_fixed", 3)
def direction_away(belief: Belief, out: np.ndarray) -> None:
    """Write the unit vector from the fixed object's closest point to the held object's, in the base frame."""
    store(out, 0, unit(minus(belief.on_held, belief.on_fixed)), 1.0)


@term("nearest_fixed_point_in_flange_frame", 3)
def nearest_fixed_point(belief: Belief, out: np.ndarray) -> None:
    """Write the vector from the held centre to the fixed object's closest point, in the flange frame.

    It is scaled by 25 per metre, and its length levels off at 2.5 beyond about 0.1 m.
    """
    offset = minus(to_local(belief.frames[FLANGE], belief.on_fixed), belief.held_centre_in_flange_frame)
    store(out, 0, offset, 25 / math.sqrt(1 + 100 * dot(offset, offset)))


@term("gap_between_objects", 1)
def object_gap(belief: Belief, out: np.ndarray) -> None:
    """Write the gap between the two objects, levelling off at 2."""
    out[0] = 2 * math.tanh(belief.gap / GAP_RANGE)


@term("clearance", 1)
def least_gap(belief: Belief, out: np.ndarray) -> None:
    """Write the clearance, levelling off at 2."""
    out[0] = 2 * math.tanh(belief.clearance / GAP_RANGE)


@term("gap_per_joint", 7)
def gap_gradient(belief: Belief, out: np.ndarray) -> None:
    """Write the derivative of the objects' gap by each joint, in metres per radian, times 3."""
    away = unit(minus(belief.on_held, belief.on_fixed))
    for joint in range(7):
        out[joint] = 3 * dot(away, velocity(belief.frames, joint, belief.on_held))


@term("distance_per_joint", 7)
def distance_gradient(belief: Belief, out: np.ndarray) -> None:
    """Write the derivative of the centres' distance by each joint, in metres per radian, times 2."""
    apart = unit(minus(belief.held_centre, belief.fixed_centre))
    for joint in range(7):
        out[joint] = 2 * dot(apart, velocity(belief.frames, joint, belief.held_centre))


@kernel
def _rotated(frame: np.ndarray, direction: Vector) -> Vector:
    """Return a direction of the base frame in `frame`."""
    return dot(column(frame, 0), direction), dot(column(frame, 1), direction), dot(column(frame, 2), direction)


@kernel
def _turned(frame: np.ndarray, direction: np.ndarray) -> Vector:
    """Return a direction (3,) of `frame` in the base frame."""
    own = vector(direction)
    return dot(vector(frame[0]), own), dot(vector(frame[1]), own), dot(vector(frame[2]), own)


@kernel
def _store_offset(out: np.ndarray, offset: Vector) -> None:
    """Write a vector, scaled by 12 per metre. Its length levels off at 3.8 beyond about 0.3 m."""
    store(out, 0, offset, 12 / math.sqrt(1 + 10 * dot(offset, offset)))


@term("fixed_centre_in_flange_frame", 3)
def fixed_from_held(belief: Belief, out: np.ndarray) -> None:
    """Write the vector from the held centre to the fixed centre, in the flange frame."""
    _store_offset(out, _rotated(belief.frames[FLANGE], minus(belief.fixed_centre, belief.held_centre)))


@term("held_centre_in_fixed_frame", 3)
def held_from_fixed(belief: Belief, out: np.ndarray) -> None:
    """Write the vector from the fixed centre to the held centre, along axes that turn with the fixed object."""
    (x, y, z), apart = belief.fixed_axes, minus(belief.held_centre, belief.fixed_centre)
    _store_offset(out, (dot(x, apart), dot(y, apart), dot(z, apart)))


@term("fixed_axes_in_flange_frame", 9)
def fixed_axes(belief: Belief, out: np.ndarray) -> None:
    """Write the x, y and z axes that turn with the fixed object, in the flange frame."""
    for axis in range(3):
        store(out, 3 * axis, _rotated(belief.frames[FLANGE], belief.fixed_axes[axis]), 1.0)


@term("gap_per_twist", 6)
def gap_per_twist(belief: Belief, out: np.ndarray) -> None:
    """Write the derivative of the objects' gap by a shift and a rotation of the held object, in the flange frame.

    The rotation is about the held centre. Its part is in metres per radian, times 15, and levels off at 3.
    """
    away = unit(minus(belief.on_held, belief.on_fixed))
    moment = cross(minus(belief.on_held, belief.held_centre), away)
    store(out, 0, _rotated(belief.frames[FLANGE], away), 1.0)
    store(out, 3, _rotated(belief.frames[FLANGE], moment), 15 / math.sqrt(1 + 25 * dot(moment, moment)))


@term("direction_away_from_others", 3)
def away_from_others(belief: Belief, out: np.ndarray) -> None:
    """Write `Belief.away_from_others` in the flange frame. It fades as the clearance grows."""
    fading = 2 - 2 * math.tanh(belief.clearance / GAP_RANGE)
    store(out, 0, _rotated(belief.frames[FLANGE], belief.away_from_others), fading)


# The terms of each value of the setting `observation`, in the order of their columns. `settings.py` lists the same
# keys, since it must not import numba.
OBSERVATIONS: dict[str, tuple[Term, ...]] = {
    "relative": (
        joint_angles,
        centre_offset,
        flange_axes,
        direction_away,
        nearest_fixed_point,
        object_gap,
        least_gap,
        gap_gradient,
        distance_gradient,
    ),
    "joints": (joint_angles,),
    "local": (
        joint_angles,
        fixed_from_held,
        held_from_fixed,
        fixed_axes,
        gap_per_twist,
        nearest_fixed_point,
        object_gap,
        least_gap,
        away_from_others,
    ),
}
_TERMS = tuple(dict.fromkeys(term for terms in OBSERVATIONS.values() for term in terms))

RowWriter = Callable[[Belief, np.ndarray, np.ndarray], None]


def _fused(indices: range) -> RowWriter:
    """Return one compiled function that calls those of `_TERMS`, since numba cannot loop over functions.

    A call from Python for each term would take longer than the terms do. The function takes a belief, the first column
    of each of `_TERMS`, and the row to fill. It is cached as a part of `_observe`.
    """
    if len(indices) == 1:
        index = indices[0]
        write, width = _TERMS[index].write, _TERMS[index].width

        def write_one(belief: Belief, first_columns: np.ndarray, row: np.ndarray) -> None:
            first = first_columns[index]
            if first != _LEFT_OUT:
                write(belief, row[first : first + width])

        return glue(write_one)

    middle = len(indices) // 2
    write_first_half, write_second_half = _fused(indices[:middle]), _fused(indices[middle:])

    def write_both(belief: Belief, first_columns: np.ndarray, row: np.ndarray) -> None:
        write_first_half(belief, first_columns, row)
        write_second_half(belief, first_columns, row)

    return glue(write_both)


_write_terms = _fused(range(len(_TERMS)))


@kernel
def _observe(
    offsets: np.ndarray,
    bodies: np.ndarray,
    points: np.ndarray,
    bvh: Bvh,
    object_pairs: np.ndarray,
    other_pairs: np.ndarray,
    centres: np.ndarray,
    axes: np.ndarray,
    first_columns: np.ndarray,
    frames: np.ndarray,
    joints: np.ndarray,
    believed: np.ndarray,
    out: np.ndarray,
) -> None:
    """Work out each row's `Belief`, and fill that row of `out`.

    `centres` (2, 3) are the scene's held and fixed one, and `axes` (3, 3) are the fixed object's own.
    """
    for row in range(len(joints)):
        forward(offsets, joints[row], joints[row], 0.0, frames)
        place_held(frames, _NOMINAL_GRASP)
        place_fixed(frames, believed[row % len(believed)])
        gap, _, on_held, on_fixed = closest_pair(bodies, points, bvh, object_pairs, frames, np.inf)
        clearance, _, on_robot, on_other = closest_pair(bodies, points, bvh, other_pairs, frames, gap)
        fixed = frames[FIXED]
        belief = Belief(
            joints=joints[row],
            frames=frames,
            held_centre=to_world(frames[FLANGE], vector(centres[0])),
            held_centre_in_flange_frame=vector(centres[0]),
            fixed_centre=to_world(fixed, vector(centres[1])),
            fixed_axes=(_turned(fixed, axes[0]), _turned(fixed, axes[1]), _turned(fixed, axes[2])),
            on_held=on_held,
            on_fixed=on_fixed,
            gap=gap,
            clearance=clearance,
            away_from_others=unit(minus(on_robot, on_other)),
        )
        _write_terms(belief, first_columns, out[row])


class Observer:
    """Computes one of `OBSERVATIONS` in a scene. It serves the same one thread as its `Geometry`."""

    def __init__(self, geometry: Geometry, kind: str) -> None:
        self._scene = geometry.scene
        self._terms = OBSERVATIONS[kind]
        self.layout = tuple((term.name, term.width) for term in self._terms)
        self.size = 0
        first_columns = np.full(len(_TERMS), _LEFT_OUT)
        for term in self._terms:
            first_columns[_TERMS.index(term)] = self.size
            self.size += term.width
        self._needs_geometry = self._terms != (joint_angles,)
        centres = np.array([geometry.held_centre, geometry.fixed_centre])
        frames = np.tile(NOMINAL, (FRAME_COUNT, 1, 1))
        pairs, axes = (geometry.object_pairs, geometry.other_pairs), own_axes(geometry.scene.fixed)
        self._arguments = (*geometry.model, *pairs, centres, axes, first_columns, frames)

    def columns(self, name: str) -> slice:
        """Return the columns of the term of that name."""
        index = [term.name for term in self._terms].index(name)
        first = sum(term.width for term in self._terms[:index])
        return slice(first, first + self._terms[index].width)

    def bounds(self, limits: np.ndarray) -> np.ndarray:
        """Return the largest magnitude (size,) of each column, as float32, for joints within ±`limits` (7,)."""
        scene = self._scene
        held_points = np.vstack([scene.held.centre, *(corners(shape.solid) for shape in scene.held.shapes)])
        longest = scene.robot.arm.joint_offsets(scene.robot.flange).sum()
        longest += np.linalg.norm(held_points, axis=1).max() + np.linalg.norm(scene.fixed.centre)
        return np.concatenate([np.full(term.width, term.bound(limits, longest), np.float32) for term in self._terms])

    def __call__(self, joints: np.ndarray, believed: np.ndarray = NOMINAL) -> np.ndarray:
        """Return the observations (n, size), as float32, at `joints` (n, 7).

        `believed`, (n, 3, 4) or (1, 3, 4), is the believed displacement of the fixed object, in the base frame.
        """
        if not self._needs_geometry:
            return joints.astype(np.float32)
        observations = np.empty((len(joints), self.size), np.float32)
        _observe(*self._arguments, joints, believed, observations)
        return observations
