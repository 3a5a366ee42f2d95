"""Error in the fixed object's pose. An offset is a shift (m), then a rotation vector about the object's centre."""

import numpy as np

from rade_sim.geometry import NOMINAL, Geometry

RADIANS_PER_MM = np.radians(0.4)
START_CLEARANCE = 0.001
MAX_DRAWS = 200


def displacements(offsets: np.ndarray, centre: np.ndarray) -> np.ndarray:
    """Return the transforms (n, 3, 4) of offsets (n, 6)."""
    if not offsets.any():
        return NOMINAL
    from scipy.spatial.transform import Rotation  # slow to import, and most commands never need it

    rotations = Rotation.from_rotvec(offsets[:, 3:]).as_matrix()
    origins = centre + offsets[:, :3] - rotations @ centre
    return np.concatenate([rotations, origins[..., None]], axis=2)


def draw_offsets(
    geometry: Geometry, centre: np.ndarray, starts: np.ndarray, millimetres: float, rng: np.random.Generator
) -> np.ndarray:
    """Draw a uniform offset for each start, again and again while it leaves the start under 1 mm clear.

    A start for which MAX_DRAWS draws fail keeps the nominal pose.
    """
    offsets = np.zeros((len(starts), 6))
    bounds = millimetres * np.repeat([0.001, RADIANS_PER_MM], 3)
    open_ = np.arange(len(starts))
    for _ in range(MAX_DRAWS):
        drawn = rng.uniform(-bounds, bounds, (len(open_), 6))
        clear = geometry.nearest(starts[open_], displacements(drawn, centre)).clearances >= START_CLEARANCE
        offsets[open_[clear]] = drawn[clear]
        open_ = open_[~clear]
        if not len(open_):
            break
    return offsets
