"""Error in the fixed object's pose. An offset is a shift (m), then a rotation vector about the object's centre."""

import numpy as np

from rade_sim.entanglement import stay_entangled
from rade_sim.geometry import NOMINAL, TOUCH, Geometry

RADIANS_PER_MM = np.radians(0.4)
START_CLEARANCE = 0.001
MAX_DRAWS = 200
LOOSENING_SHIFT = 0.01  # metres; a larger shift can slide the fixed object towards the way out


def bounds(millimetres: float) -> np.ndarray:
    """Return the largest offset (6,) that a pose error of this size allows on each axis."""
    return millimetres * np.repeat([0.001, RADIANS_PER_MM], 3)


def displacements(offsets: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """Return the transforms (n, 3, 4) of offsets (n, 6)."""
    if not offsets.any():
        return NOMINAL
    from scipy.spatial.transform import Rotation  # slow to import, and most commands never need it

    rotations = Rotation.from_rotvec(offsets[:, 3:]).as_matrix()
    origins = centre + offsets[:, :3] - rotations @ centre
    return np.concatenate([rotations, origins[..., None]], axis=2)


def travel(geometry: Geometry, offsets: np.ndarray) -> np.ndarray:
    """Bound how far (m) each of the offsets (n, 6) moves any point of the fixed object."""
    return np.linalg.norm(offsets[:, :3], axis=1) + np.linalg.norm(offsets[:, 3:], axis=1) * geometry.fixed_radius


def clear_shares(geometry: Geometry, joints: np.ndarray, offsets: np.ndarray, gap: float) -> np.ndarray:
    """Slide the fixed object from its nominal pose towards each offset, with the arm standing at `joints` (n, 7).

    Return the share of the way (n,) after which it is first within `gap` (m) of the robot, or 1 if it never is.
    It advances by less than the present gap each time, so it passes through nothing.
    """
    shares, lengths = np.zeros(len(offsets)), travel(geometry, offsets)
    going = np.flatnonzero(lengths)
    while len(going):
        placed = displacements(offsets[going] * shares[going, None], geometry.fixed_centre)
        gaps = geometry.fixed_gaps(joints[going], placed)
        going, gaps = going[gaps > gap], gaps[gaps > gap]
        shares[going] += (gaps - gap / 2) / lengths[going]
        going = going[shares[going] < 1]
    return np.where(lengths > 0, np.minimum(shares, 1), 1)


def draw_offsets(geometry: Geometry, starts: np.ndarray, millimetres: float, rng: np.random.Generator) -> np.ndarray:
    """Draw a uniform offset for each start, again and again until the start is 1 mm clear and as entangled as before.

    The fixed object must be able to slide there without touching, so it is never on the other side of the held one.
    After a large shift, it must also not have slid towards the way out.
    A start for which MAX_DRAWS draws fail keeps the nominal pose.
    """
    offsets, largest = np.zeros((len(starts), 6)), bounds(millimetres)
    open_ = np.arange(len(starts))
    for _ in range(MAX_DRAWS):
        drawn = rng.uniform(-largest, largest, (len(open_), 6))
        placed = displacements(drawn, geometry.fixed_centre)
        good = geometry.nearest(starts[open_], placed).clearances >= START_CLEARANCE
        good[good] = clear_shares(geometry, starts[open_[good]], drawn[good], 2 * TOUCH) == 1
        far = good & (np.linalg.norm(drawn[:, :3], axis=1) > LOOSENING_SHIFT)
        if far.any():
            good[far] = stay_entangled(geometry.scene, starts[open_[far]], placed[far])
        offsets[open_[good]] = drawn[good]
        open_ = open_[~good]
        if not len(open_):
            break
    return offsets
