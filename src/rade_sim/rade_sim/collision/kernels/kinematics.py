"""Forward kinematics of the chain that `rade_sim.robot.model` declares.

`frames` is (FRAME_COUNT, 3, 4), all in the base frame: links 0 (BASE) to 7 (FLANGE), the fixed object's displacement
(FIXED), and the held object (HELD), which coincides with the flange at the nominal grasp. The origins of links 1 and 2
are at the shoulder, those of 3 and 4 at the elbow, and those of 5 and 6 at the wrist.
"""

import math

import numpy as np

from arl_common.jit import kernel
from rade_sim.collision.kernels.vectors import Vector, along, column, cross, dot, minus, vector
from rade_sim.robot.model import FLANGE_LINK, JOINT_AXES

BASE, FLANGE = 0, FLANGE_LINK
FIXED, HELD, FRAME_COUNT = FLANGE + 1, FLANGE + 2, FLANGE + 3
_Y, _Z = 1, 2
# Each joint's axis as a column of its link's frame, and a sign. Numba compiles global tuples in as constants.
AXIS_COLUMNS = tuple(_Z if z else _Y for _, _, z in JOINT_AXES)
AXIS_SIGNS = tuple(float(y + z) for _, y, z in JOINT_AXES)


@kernel
def forward(offsets: np.ndarray, start: np.ndarray, end: np.ndarray, t: float, frames: np.ndarray) -> None:
    """Set the frames of links 1 to 7 for the joints (7,) a fraction `t` of the way from `start` to `end`.

    `offsets` (7,) are `RobotModel.joint_offsets`. Only the joints about z have one.
    """
    for joint in range(7):
        angle = start[joint] + t * (end[joint] - start[joint])
        cos, sin = math.cos(angle), math.sin(-angle if AXIS_SIGNS[joint] < 0 else angle)
        for row in range(3):
            x, y, z = frames[joint, row, 0], frames[joint, row, 1], frames[joint, row, 2]
            origin = frames[joint, row, 3]
            if AXIS_COLUMNS[joint] == _Z:
                x, y, origin = cos * x + sin * y, cos * y - sin * x, origin + offsets[joint] * z
            else:
                x, z = cos * x - sin * z, cos * z + sin * x
            link = frames[joint + 1, row]
            link[0], link[1], link[2], link[3] = x, y, z, origin


@kernel
def axis(frames: np.ndarray, joint: int) -> Vector:
    """Return the unit vector, in the base frame, about which a joint (0 to 6) rotates."""
    return along((0.0, 0.0, 0.0), column(frames[joint + 1], AXIS_COLUMNS[joint]), AXIS_SIGNS[joint])


@kernel
def velocity(frames: np.ndarray, joint: int, point: Vector) -> Vector:
    """Return the velocity, in metres per radian of a joint, of a point that it carries. Both are in the base frame."""
    return cross(axis(frames, joint), minus(point, column(frames[joint + 1], 3)))


@kernel
def place_fixed(frames: np.ndarray, displacement: np.ndarray) -> None:
    """Set the fixed object's frame to its `displacement` (3, 4) from where the scene puts it."""
    for row in range(3):
        for index in range(4):
            frames[FIXED, row, index] = displacement[row, index]


@kernel
def place_held(frames: np.ndarray, grasp: np.ndarray) -> None:
    """Set the held object's frame from the flange's, which `forward` has set, and its `grasp` (3, 4) in that."""
    along_x, along_y, along_z, shift = column(grasp, 0), column(grasp, 1), column(grasp, 2), column(grasp, 3)
    for row in range(3):
        flange, origin = vector(frames[FLANGE, row]), frames[FLANGE, row, 3]
        held = frames[HELD, row]
        held[0], held[1], held[2] = dot(flange, along_x), dot(flange, along_y), dot(flange, along_z)
        held[3] = origin + dot(flange, shift)
