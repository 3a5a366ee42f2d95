"""Collision along a whole move, by conservative advancement.

A pair of bodies that is a gap apart cannot touch before the two have travelled that gap. So each
pair is examined, then left alone for as long as a bound on its travel allows.
"""

import math

import numpy as np

from arl_common.jit import kernel
from rade_sim.collision.kernels.distance import Body, Bvh, closest_pair, gap, gap_at_least
from rade_sim.collision.kernels.kinematics import HELD, axis, forward, place_fixed, place_held, velocity
from rade_sim.collision.kernels.vectors import along, column, norm, to_world, vector

TOUCH = 1e-4  # metres; a smaller gap counts as contact, which is what makes every advance finite
CLEAR = -1
# The bounds on a body's acceleration and speed, and the time at which the one on its speed was found.
MOTION = np.dtype([("acceleration", "f8"), ("speed", "f8"), ("time", "f8")])
_NEAR = 0.005  # metres beyond its margin, within which a pair is suspected of touching soon
_LOOK_AHEAD = 5.0  # how many safe advances ahead a suspect is tested


@kernel
def _speed(body: Body, frames: np.ndarray, start: np.ndarray, end: np.ndarray) -> float:
    """Bound the present speed of every point of a body, in metres per whole move."""
    if body.joints == 0:
        return 0.0
    centre = to_world(frames[body.frame], vector(body.centre))
    linear = angular = (0.0, 0.0, 0.0)
    for joint in range(body.joints):
        linear = along(linear, velocity(frames, joint, centre), end[joint] - start[joint])
        angular = along(angular, axis(frames, joint), end[joint] - start[joint])
    return norm(linear) + norm(angular) * body.extent


@kernel
def _acceleration(body: Body, start: np.ndarray, end: np.ndarray, grasp_shift: float) -> float:
    """Bound the acceleration of every point of a body over the whole move.

    A point's second derivative by joints i <= j is at most its distance from joint j. A grasp rotates the held object
    about the flange's origin, which `reach` allows for, and shifts it by `grasp_shift` metres, which adds to `reach`.
    """
    shift = grasp_shift if body.frame == HELD else 0.0
    bound = earlier = 0.0
    for joint in range(7):
        rotation = abs(end[joint] - start[joint])
        bound += rotation * (rotation + 2 * earlier) * (body.reach[joint] + shift)
        earlier += rotation
    return bound


@kernel
def _check_move(
    offsets: np.ndarray,
    bodies: np.ndarray,
    points: np.ndarray,
    bvh: Bvh,
    pairs: np.ndarray,
    start: np.ndarray,
    end: np.ndarray,
    grasp: np.ndarray,
    margin: float,
    accuracy: float,
    tolerance: float,
    frames: np.ndarray,
    due: np.ndarray,
    motion: np.ndarray,
) -> tuple[int, float]:
    """Return a pair that comes within `margin` on one move (or CLEAR), and the least gap seen, in metres.

    Time runs from 0 at `start` to 1 at `end`. `due` holds for each pair the time until which it cannot touch, or
    not by more than `tolerance`.
    """
    moving = False
    for joint in range(7):
        if not math.isfinite(end[joint] - start[joint]):
            return 0, 0.0  # a move that is not finite counts as a contact of the first pair
        moving |= end[joint] != start[joint]
    if not moving:
        forward(offsets, start, end, 0.0, frames)
        place_held(frames, grasp)
        least, pair, _, _ = closest_pair(bodies, points, bvh, pairs, frames, np.inf)
        contact = pair if least < margin + TOUCH else CLEAR
        return contact, least
    due[:] = 0.0
    grasp_shift = norm(column(grasp, 3))
    for body in range(len(bodies)):
        motion[body].acceleration = _acceleration(bodies[body], start, end, grasp_shift)
        motion[body].time = -1.0
    t, least = 0.0, np.inf
    while True:
        forward(offsets, start, end, t, frames)
        place_held(frames, grasp)
        following, suspect = np.inf, -1
        for pair in range(len(pairs)):
            if due[pair] <= t:
                mover, other = bodies[pairs[pair, 0]], bodies[pairs[pair, 1]]
                speed = acceleration = 0.0
                for body in (pairs[pair, 0], pairs[pair, 1]):
                    if motion[body].time != t:
                        motion[body].speed = _speed(bodies[body], frames, start, end)
                        motion[body].time = t
                    speed += motion[body].speed
                    acceleration += motion[body].acceleration
                distance = gap_at_least(mover, other, frames)
                remaining_travel = (speed + acceleration * (1 - t) / 2) * (1 - t)
                if distance - remaining_travel > max(margin + TOUCH, least - accuracy) and distance > least:
                    due[pair] = np.inf
                    continue
                enough = max(least, margin + TOUCH + min(remaining_travel, 2 * least))
                distance = gap(mover, other, points, bvh, frames, enough)[0]
                least = min(least, distance)
                if distance < margin + TOUCH:
                    return pair, least
                room = distance - max(margin - tolerance, least - accuracy)
                due[pair] = t + 2 * room / (speed + math.sqrt(speed * speed + 2 * acceleration * room))
                if distance - remaining_travel < margin + TOUCH:  # a clear move never ends in contact
                    due[pair] = min(due[pair], 1.0)
                    if distance < margin + _NEAR:
                        suspect = pair
            following = min(following, due[pair])
        if t == 1.0 or following > 1.0:
            if t < 1.0:
                forward(offsets, start, end, 1.0, frames)
                place_held(frames, grasp)
                least = closest_pair(bodies, points, bvh, pairs, frames, least)[0]
            return CLEAR, least
        if suspect >= 0:  # advancing creeps up on a contact ever more slowly; a look ahead finds most at once
            forward(offsets, start, end, min(t + _LOOK_AHEAD * (due[suspect] - t), 1.0), frames)
            place_held(frames, grasp)
            mover, other = bodies[pairs[suspect, 0]], bodies[pairs[suspect, 1]]
            distance = gap(mover, other, points, bvh, frames, margin + TOUCH)[0]
            if distance < margin + TOUCH:
                return suspect, min(least, distance)
        t = following


@kernel
def check_moves(
    offsets: np.ndarray,
    bodies: np.ndarray,
    points: np.ndarray,
    bvh: Bvh,
    pairs: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    displacements: np.ndarray,
    grasps: np.ndarray,
    margins: np.ndarray,
    accuracy: float,
    tolerance: float,
    frames: np.ndarray,
    due: np.ndarray,
    motion: np.ndarray,
    contacts: np.ndarray,
    clearances: np.ndarray,
) -> None:
    """Fill in, for each move, a pair that comes within its margin (or CLEAR) and the least gap seen."""
    for move in range(len(starts)):
        place_fixed(frames, displacements[move % len(displacements)])
        start, end, grasp = starts[move], ends[move], grasps[move % len(grasps)]
        margin = margins[move % len(margins)]
        contacts[move], clearances[move] = _check_move(
            offsets, bodies, points, bvh, pairs, start, end, grasp, margin, accuracy, tolerance, frames, due, motion
        )
