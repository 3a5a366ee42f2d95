"""Forward kinematics of the iiwa, whose joints turn about z, y, z, -y, z, y, z.

`frames` is (9, 3, 4): the base, the seven links, and the fixed object's displacement. The origins
of links 1 and 2 are at the shoulder, 3 and 4 at the elbow, 5 and 6 at the wrist, 7 at the flange.
"""

import math

import numpy as np

from rade_sim.jit import kernel
from rade_sim.kernels.vectors import Vector, along, column, cross, minus

BASE, FLANGE, FIXED = 0, 7, 8


@kernel
def forward(lengths: np.ndarray, start: np.ndarray, end: np.ndarray, t: float, frames: np.ndarray) -> None:
    """Set the links' frames for the pose a fraction `t` of the way from `start` to `end`."""
    for joint in range(7):
        angle = start[joint] + t * (end[joint] - start[joint])
        cos, sin = math.cos(angle), math.sin(-angle if joint == 3 else angle)
        for row in range(3):
            x, y, z = frames[joint, row, 0], frames[joint, row, 1], frames[joint, row, 2]
            origin = frames[joint, row, 3]
            if joint % 2 == 0:
                x, y, origin = cos * x + sin * y, cos * y - sin * x, origin + lengths[joint // 2] * z
            else:
                x, z = cos * x - sin * z, cos * z + sin * x
            link = frames[joint + 1, row]
            link[0], link[1], link[2], link[3] = x, y, z, origin


@kernel
def axis(frames: np.ndarray, joint: int) -> Vector:
    """Return the direction about which a joint (0 to 6) turns."""
    return along((0.0, 0.0, 0.0), column(frames[joint + 1], 1 if joint % 2 else 2), -1.0 if joint == 3 else 1.0)


@kernel
def velocity(frames: np.ndarray, joint: int, point: Vector) -> Vector:
    """Return how a point carried by a joint moves per radian of that joint."""
    return cross(axis(frames, joint), minus(point, column(frames[joint + 1], 3)))


@kernel
def place_fixed(frames: np.ndarray, displacement: np.ndarray) -> None:
    """Set the fixed object's frame."""
    for row in range(3):
        for index in range(4):
            frames[FIXED, row, index] = displacement[row, index]
