"""Collision along a whole move, by conservative advancement.

A pair of bodies that is a gap apart cannot touch before the two have travelled that gap. So each
pair is examined, then left alone for as long as a bound on its travel allows.
"""

import math

import numpy as np

from rade_sim.jit import kernel
from rade_sim.kernels.distance import Body, Forest, closest_pair, gap, gap_at_least
from rade_sim.kernels.kinematics import BASE, FIXED, axis, forward, place_fixed, velocity
from rade_sim.kernels.vectors import along, norm, to_world, vector

TOUCH = 1e-4  # metres; a smaller gap counts as contact, which is what makes every advance finite
CLEAR = -1
MOTION = np.dtype(
    [("acceleration", "f8"), ("speed", "f8"), ("time", "f8")]
)  # a body's bounds, and when speed was found
_NEAR, _LOOK_AHEAD = 0.005, 5.0


@kernel
def _speed(body: Body, frames: np.ndarray, start: np.ndarray, end: np.ndarray) -> float:
    """Bound the present speed of every point of a body, in metres per whole move."""
    if body.frame in (BASE, FIXED):
        return 0.0
    centre = to_world(frames[body.frame], vector(body.centre))
    linear = angular = (0.0, 0.0, 0.0)
    for joint in range(body.frame):
        linear = along(linear, velocity(frames, joint, centre), end[joint] - start[joint])
        angular = along(angular, axis(frames, joint), end[joint] - start[joint])
    return norm(linear) + norm(angular) * body.extent


@kernel
def _acceleration(body: Body, start: np.ndarray, end: np.ndarray) -> float:
    """Bound the acceleration of every point of a body over the whole move.

    A point's second derivative by joints i <= j is at most its distance from joint j.
    """
    bound = earlier = 0.0
    for joint in range(7):
        turn = abs(end[joint] - start[joint])
        bound += turn * (turn + 2 * earlier) * body.reach[joint]
        earlier += turn
    return bound


@kernel
def _sweep(
    lengths: np.ndarray,
    bodies: np.ndarray,
    points: np.ndarray,
    forest: Forest,
    pairs: np.ndarray,
    start: np.ndarray,
    end: np.ndarray,
    margin: float,
    accuracy: float,
    frames: np.ndarray,
    due: np.ndarray,
    motion: np.ndarray,
) -> tuple[int, float]:
    moving = False
    for joint in range(7):
        if not math.isfinite(end[joint] - start[joint]):
            return 0, 0.0
        moving |= end[joint] != start[joint]
    if not moving:
        forward(lengths, start, end, 0.0, frames)
        least, pair, _, _ = closest_pair(bodies, points, forest, pairs, frames, np.inf)
        return pair if least < margin + TOUCH else CLEAR, least
    due[:] = 0.0
    for body in range(len(bodies)):
        motion[body].acceleration, motion[body].time = _acceleration(bodies[body], start, end), -1.0
    t, least = 0.0, np.inf
    while True:
        forward(lengths, start, end, t, frames)
        following, suspect = np.inf, -1
        for pair in range(len(pairs)):
            if due[pair] <= t:
                wire, other = bodies[pairs[pair, 0]], bodies[pairs[pair, 1]]
                speed = acceleration = 0.0
                for body in (pairs[pair, 0], pairs[pair, 1]):
                    if motion[body].time != t:
                        motion[body].speed, motion[body].time = _speed(bodies[body], frames, start, end), t
                    speed, acceleration = speed + motion[body].speed, acceleration + motion[body].acceleration
                distance = gap_at_least(wire, other, frames)
                remaining_travel = (speed + acceleration * (1 - t) / 2) * (1 - t)
                if distance - remaining_travel > max(margin + TOUCH, least - accuracy) and distance > least:
                    due[pair] = np.inf
                    continue
                enough = max(least, margin + TOUCH + min(remaining_travel, 2 * least))
                distance = gap(wire, other, points, forest, frames, enough)[0]
                least = min(least, distance)
                if distance < margin + TOUCH:
                    return pair, least
                room = distance - max(margin, least - accuracy)
                due[pair] = t + 2 * room / (speed + math.sqrt(speed * speed + 2 * acceleration * room))
                if distance - remaining_travel < margin + TOUCH:  # a clear move never ends in contact
                    due[pair] = min(due[pair], 1.0)
                    if distance < margin + _NEAR:
                        suspect = pair
            following = min(following, due[pair])
        if t == 1.0 or following > 1.0:
            if t < 1.0:
                forward(lengths, start, end, 1.0, frames)
                least = closest_pair(bodies, points, forest, pairs, frames, least)[0]
            return CLEAR, least
        if suspect >= 0:  # advancing creeps up on a contact in ever smaller steps; a look ahead finds most at once
            forward(lengths, start, end, min(t + _LOOK_AHEAD * (due[suspect] - t), 1.0), frames)
            distance = gap(
                bodies[pairs[suspect, 0]], bodies[pairs[suspect, 1]], points, forest, frames, margin + TOUCH
            )[0]
            if distance < margin + TOUCH:
                return suspect, min(least, distance)
        t = following


@kernel
def sweep_all(
    lengths: np.ndarray,
    bodies: np.ndarray,
    points: np.ndarray,
    forest: Forest,
    pairs: np.ndarray,
    starts: np.ndarray,
    ends: np.ndarray,
    displacements: np.ndarray,
    margins: np.ndarray,
    accuracy: float,
    frames: np.ndarray,
    due: np.ndarray,
    motion: np.ndarray,
    contacts: np.ndarray,
    clearances: np.ndarray,
) -> None:
    """Fill in, for each move, a pair that comes within its margin (or CLEAR) and the least gap seen."""
    for move in range(len(starts)):
        place_fixed(frames, displacements[move % len(displacements)])
        margin = margins[move % len(margins)]
        contacts[move], clearances[move] = _sweep(
            lengths, bodies, points, forest, pairs, starts[move], ends[move], margin, accuracy, frames, due, motion
        )
