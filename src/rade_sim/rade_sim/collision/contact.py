"""The held object against the fixed one: how deep it presses, which way it is pushed, and the torques of that."""

from typing import NamedTuple

import numpy as np

from rade_sim.collision.geometry import TOUCH, Geometry, Nearest
from rade_sim.collision.ik import jacobians
from rade_sim.collision.kernels.kinematics import FLANGE

DRAWN_BACK = (0.001, 0.002, 0.004)  # metres by which overlapping meshes are parted; the least that does it counts
_MOMENT_DOUBT = 0.3  # the share of the held object's radius within which a force mostly passes its centre
_TORQUE_DOUBT = 0.03  # metres: the error of a torque, over the force of a touch


class Contact(NamedTuple):
    """For each of n configurations, where the two objects are nearest. Vectors are in the base frame."""

    gaps: np.ndarray  # (n,) metres; negative where they overlap
    normals: np.ndarray  # (n, 3) unit vectors, along which the fixed object would push the held one
    points: np.ndarray  # (n, 3) on the held object


def unit(vectors: np.ndarray) -> np.ndarray:
    """Return the directions of `vectors` (..., 3), and zeros for those that have none."""
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)


def nearest_contact(geometry: Geometry, joints: np.ndarray, placed: np.ndarray, grasps: np.ndarray) -> Contact:
    """Measure the objects at `joints` (n, 7). Where meshes overlap, neither the gap nor the normal means anything."""
    return _contact(geometry.between_objects(joints, placed, grasps=grasps))


def _contact(nearest: Nearest) -> Contact:
    on_held, on_fixed = nearest.points.transpose(1, 0, 2)
    return Contact(nearest.clearances, unit(on_held - on_fixed) * np.sign(nearest.clearances)[:, None], on_held)


def pressing(
    geometry: Geometry, joints: np.ndarray, placed: np.ndarray, grasps: np.ndarray, away: np.ndarray
) -> Contact:
    """Measure the objects at `joints` (n, 7), with the depth of a light overlap.

    Meshes have no depth. So they are measured with the held object drawn back along the unit vectors `away`, (n, 3) or
    (3,). If that does not part them, they are taken to overlap by the last of DRAWN_BACK.
    """
    nearest = geometry.between_objects(joints, placed, grasps=grasps)
    found = _contact(nearest)
    rows = np.flatnonzero((found.gaps < TOUCH / 10) & geometry.pair_has_mesh[nearest.pairs])
    if not len(rows):
        return found
    placed, grasps = (np.broadcast_to(transforms, (len(joints), 3, 4)) for transforms in (placed, grasps))
    away = np.broadcast_to(away, (len(joints), 3))
    found.gaps[rows], found.normals[rows] = -DRAWN_BACK[-1], away[rows]
    for distance in DRAWN_BACK:
        moved = placed[rows]
        moved[:, :, 3] -= distance * away[rows]
        drawn = nearest_contact(geometry, joints[rows], moved, grasps[rows])
        parted = drawn.gaps > 0
        depths = np.maximum(distance * (drawn.normals * away[rows]).sum(1) - drawn.gaps, 0)
        for values, measured in zip(found, drawn._replace(gaps=-depths), strict=True):
            values[rows[parted]] = measured[parted]
        rows = rows[~parted]
    return found


def held_travel(geometry: Geometry, start: np.ndarray, end: np.ndarray) -> float:
    """Return about how far (m) the held object's fastest point goes on the line from `start` to `end` (7,)."""
    joints = np.linspace(start, end, 5)
    axes = geometry.frames(joints)[:, FLANGE, :, :3]
    turned = np.linalg.norm(np.diff(axes, axis=0), axis=(1, 2)).sum() / 2**0.5
    shifted = np.linalg.norm(np.diff(geometry.held_centres(joints), axis=0), axis=1).sum()
    return float(shifted + turned * geometry.held_radius)


def point_jacobian(geometry: Geometry, joints: np.ndarray, point: np.ndarray) -> np.ndarray:
    """Return the Jacobian (6, 7) at `joints` (7,) of a `point` (3,) that the flange carries, in the base frame."""
    return jacobians(geometry.frames(joints[None]), point[None])[0]


def force_of(geometry: Geometry, joints: np.ndarray, torques: np.ndarray) -> np.ndarray:
    """Return the force (3,) on the held object, in newtons and the base frame, that gives external `torques` (7,).

    It is fitted together with a moment about the held centre, which is small where the torques leave it open.
    """
    jacobian = point_jacobian(geometry, joints, geometry.held_centres(joints[None])[0])
    small_moment = np.eye(6)[3:] * _TORQUE_DOUBT / (_MOMENT_DOUBT * geometry.held_radius)
    return np.linalg.lstsq(np.vstack([jacobian.T, small_moment]), np.append(torques, np.zeros(3)), rcond=None)[0][:3]
