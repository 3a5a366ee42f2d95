"""From a pose that a tracker or a caller reports to the fixed object's offset from the scene, and back.

A pose is that of a frame on the object, in the robot's base frame. Its `origin` (6,) is where that frame is when the
object stands as the scene has it: x, y and z in metres, then roll, pitch and yaw in radians.
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from arl_common.errors import InputError

FURTHEST = 3.0  # metres from the base; the arm reaches about one
UNIT_TOLERANCE = 0.01  # of a quaternion's length


def _origin(centre: np.ndarray, origin: ArrayLike | None) -> tuple[np.ndarray, Rotation]:
    if origin is None:
        return centre, Rotation.identity()
    position, angles = np.reshape(origin, (2, 3))
    return position, Rotation.from_euler("xyz", angles)


def checked_pose(position: ArrayLike, quaternion: ArrayLike) -> tuple[np.ndarray, Rotation]:
    """Return a `position` (3,) and a `quaternion` (x, y, z, w) for use. Raise an `InputError` if they are no pose."""
    position, quaternion = np.array(position, float), np.array(quaternion, float)
    if position.shape != (3,) or quaternion.shape != (4,):
        raise InputError("a pose is a position (x, y, z) and a quaternion (x, y, z, w)")
    if not (np.isfinite(position).all() and np.isfinite(quaternion).all()):
        raise InputError(f"the pose is not finite: position {position.tolist()}, quaternion {quaternion.tolist()}")
    length = np.linalg.norm(quaternion)
    if abs(length - 1) > UNIT_TOLERANCE:
        raise InputError(f"the pose's quaternion has the length {length:.3g}, not 1")
    return position, Rotation.from_quat(quaternion)


def offset_of(
    position: ArrayLike, quaternion: ArrayLike, centre: np.ndarray, origin: ArrayLike | None = None
) -> np.ndarray:
    """Return the offset (6,) of an object whose `centre` (3,) the scene gives, from its reported pose.

    Without an `origin`, the reported frame is at the centre, and parallel to the base frame in the scene.
    """
    position, orientation = checked_pose(position, quaternion)
    distance = np.linalg.norm(position)
    if distance > FURTHEST:
        raise InputError(f"the pose is {distance:.4g} m from the robot's base; it must be in metres")
    usual_position, usual_orientation = _origin(centre, origin)
    rotation = orientation * usual_orientation.inv()
    return np.append(position + rotation.apply(centre - usual_position) - centre, rotation.as_rotvec())


def pose_of(offset: np.ndarray, centre: np.ndarray, origin: ArrayLike | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Return the position (3,) and the quaternion (4,) from which `offset_of` gives `offset` (6,)."""
    usual_position, usual_orientation = _origin(centre, origin)
    rotation = Rotation.from_rotvec(offset[3:])
    return centre + offset[:3] + rotation.apply(usual_position - centre), (rotation * usual_orientation).as_quat()


def describe_change(error: np.ndarray) -> str:
    """Return the size of an error (6,) in words."""
    shift, angle = np.linalg.norm(error.reshape(2, 3), axis=1)
    return f"{shift * 1000:.1f} mm and {np.degrees(angle):.1f} degrees"
