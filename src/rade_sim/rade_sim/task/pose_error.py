"""Error in the fixed object's pose. An offset is a shift (m), then a rotation vector (rad) about the object's centre.

An error is an offset from the believed pose, along the axes of the base frame.
"""

import numpy as np

from arl_common.seeding import generator
from rade_sim.collision.geometry import NOMINAL, TOUCH, Geometry
from rade_sim.scene.surfaces import points_on
from rade_sim.task.entanglement import stay_entangled
from rade_sim.task.settings import USUAL_ROTATION

START_CLEARANCE = 0.001  # metres
MAX_DRAWS = 200
LOOSENING_SHIFT = 0.01  # metres; a larger shift can slide the fixed object towards the way out


def bounds(millimetres: float, rotation_per_mm: float = USUAL_ROTATION) -> np.ndarray:
    """Return the largest offset (6,) on each axis of a pose error. `rotation_per_mm` is in degrees."""
    return millimetres * np.repeat([0.001, np.radians(rotation_per_mm)], 3)


def displacements(offsets: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """Return the transforms (n, 3, 4) of offsets (n, 6) about a `centre` (3,); or (1, 3, 4), if all are zero."""
    if not offsets.any():
        return NOMINAL
    from scipy.spatial.transform import Rotation  # slow to import, and most commands never need it

    rotations = Rotation.from_rotvec(offsets[:, 3:]).as_matrix()
    origins = centre + offsets[:, :3] - rotations @ centre
    return np.concatenate([rotations, origins[..., None]], axis=2)


def combined(believed: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """Return the offsets (n, 6) of objects that are `errors` (n, 6) away from their `believed` offsets (n, 6)."""
    if not believed.any():
        return errors
    from scipy.spatial.transform import Rotation

    rotations = Rotation.from_rotvec(errors[:, 3:]) * Rotation.from_rotvec(believed[:, 3:])
    return np.hstack([believed[:, :3] + errors[:, :3], rotations.as_rotvec()])


def error_between(believed: np.ndarray, true: np.ndarray) -> np.ndarray:
    """Return the errors (n, 6) that, `combined` with the `believed` offsets (n, 6), give the `true` ones."""
    return combined(-believed, true)


def in_error(geometry: Geometry, believed: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """Return the `displacements` of a fixed object that is `errors` (n, 6) away from its `believed` offsets (n, 6)."""
    return displacements(combined(believed, errors), geometry.fixed_centre)


def travel(geometry: Geometry, offsets: np.ndarray) -> np.ndarray:
    """Bound how far (m) each of the offsets (n, 6) moves any point of the fixed object."""
    return np.linalg.norm(offsets[:, :3], axis=1) + np.linalg.norm(offsets[:, 3:], axis=1) * geometry.fixed_radius


def grasp_travel(geometry: Geometry, offsets: np.ndarray) -> np.ndarray:
    """Bound how far (m) each of the grasp's offsets (n, 6) moves any point of the held object."""
    return np.linalg.norm(offsets[:, :3], axis=1) + np.linalg.norm(offsets[:, 3:], axis=1) * geometry.held_radius


def clear_shares(
    geometry: Geometry,
    joints: np.ndarray,
    errors: np.ndarray,
    gap: float,
    believed: np.ndarray,
    grasp_errors: np.ndarray | None = None,
) -> np.ndarray:
    """Slide the fixed object from its `believed` offsets by `errors` (n, 6), with the arm standing at `joints` (n, 7).

    Return the share of the way (n,) after which it is first within `gap` (m) of the robot, or 1 if it never is.
    It advances by less than the present gap each time, so it passes through nothing. The held object slides by any
    `grasp_errors` (n, 6) meanwhile.
    """
    shares = np.zeros(len(errors))
    lengths = travel(geometry, errors)
    if grasp_errors is not None:
        lengths = lengths + grasp_travel(geometry, grasp_errors)
    grasps = NOMINAL
    going = np.flatnonzero(lengths)
    while len(going):
        placed = in_error(geometry, believed[going], errors[going] * shares[going, None])
        if grasp_errors is not None:
            grasps = displacements(grasp_errors[going] * shares[going, None], geometry.held_centre)
        gaps = geometry.fixed_gaps(joints[going], placed, grasps=grasps)
        going, gaps = going[gaps > gap], gaps[gaps > gap]
        shares[going] += (gaps - gap / 2) / lengths[going]
        going = going[shares[going] < 1]
    return np.where(lengths > 0, np.minimum(shares, 1), 1)


def draw_errors(
    geometry: Geometry,
    starts: np.ndarray,
    largest: np.ndarray,
    rng: np.random.Generator,
    believed: np.ndarray,
    largest_grasp: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Draw uniform errors (n, 6) of the pose and the grasp for each start, until it is 1 mm clear and no looser.

    They are within `largest` and `largest_grasp` (6,). The objects must be able to slide there without touching, so
    neither is ever on the other side of the other. After a large shift, the fixed one must also not have slid towards
    the way out. A start for which MAX_DRAWS draws fail gets no error.
    """
    errors, grasp_errors = np.zeros((2, len(starts), 6))
    waiting = np.arange(len(starts))
    for _ in range(MAX_DRAWS):
        joints, centred = starts[waiting], believed[waiting]
        drawn = rng.uniform(-largest, largest, (len(waiting), 6))
        slipped = np.zeros_like(drawn)
        if largest_grasp.any():
            slipped = rng.uniform(-largest_grasp, largest_grasp, drawn.shape)
        placed = in_error(geometry, centred, drawn)
        grasps = displacements(slipped, geometry.held_centre)
        good = geometry.nearest(joints, placed, grasps=grasps).clearances >= START_CLEARANCE
        good[good] = clear_shares(geometry, joints[good], drawn[good], 2 * TOUCH, centred[good], slipped[good]) == 1
        far = good & (np.linalg.norm(drawn[:, :3], axis=1) > LOOSENING_SHIFT)
        if far.any():
            before = displacements(centred[far], geometry.fixed_centre)
            good[far] = stay_entangled(geometry.scene, joints[far], before, placed[far])
        errors[waiting[good]], grasp_errors[waiting[good]] = drawn[good], slipped[good]
        waiting = waiting[~good]
        if not len(waiting):
            break
    return errors, grasp_errors


def cloud(geometry: Geometry, offsets: np.ndarray, count: int = 100) -> np.ndarray:
    """Return `count` points on the fixed object at each of the `offsets` (n, 6), as (n * count, 3), for drawing."""
    solids = [shape.solid for shape in geometry.scene.fixed.shapes]
    points = points_on(solids, len(offsets) * count, generator(0, "cloud")).reshape(len(offsets), count, 3)
    placed = displacements(offsets.astype(float), geometry.fixed_centre)
    return (points @ placed[:, :, :3].transpose(0, 2, 1) + placed[:, None, :, 3]).reshape(-1, 3)
