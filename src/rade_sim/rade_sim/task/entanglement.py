"""How entangled a configuration is: the share of straight pulls that would free the held object."""

import numpy as np

from rade_sim.collision.geometry import NOMINAL, TOUCH, Geometry
from rade_sim.scene.parts import FLOOR
from rade_sim.scene.schema import Scene
from rade_sim.scene.shapes import Shape

PULLS, ROUGH_PULLS = 400, 60
ENTANGLED = 0.1  # a start is, if a smaller share of straight pulls frees it
SHORTEST_ADVANCE = 0.001  # metres
PLAINLY = 3  # the factor by which a rough share must differ from ENTANGLED to settle the matter


def free_shares(
    scene: Scene, joints: np.ndarray, pulls: int = PULLS, displacements: np.ndarray = NOMINAL
) -> np.ndarray:
    """Return for each of `joints` (n, 7) the share of straight pulls, evenly spread, that go the success distance.

    A pull is a pure translation. It ends where the held object or the gripper meets the fixed object, an obstacle or
    the floor. `displacements` (n, 3, 4) or (1, 3, 4) are those of the fixed object.
    """
    heights = 1 - (2 * np.arange(pulls) + 1) / pulls  # of a Fibonacci lattice on the unit sphere
    azimuths = np.pi * (3 - 5**0.5) * np.arange(pulls)
    across = np.sqrt(1 - heights**2)
    lattice = np.column_stack([across * np.cos(azimuths), across * np.sin(azimuths), heights])
    directions = np.tile(lattice, (len(joints), 1))
    starts = joints.repeat(pulls, 0)
    placed = np.broadcast_to(displacements, (len(joints), 3, 4)).repeat(pulls, 0)
    distance = scene.task.success_distance
    free = _pull(Geometry(scene), starts, directions, placed, distance)

    # Only the fixed object can be moved, so the obstacles and the floor take its place.
    others = scene.fixed.model_copy(update={"shapes": [*scene.obstacles, Shape(box=FLOOR)]})
    surroundings = Geometry(scene.model_copy(update={"fixed": others, "obstacles": []}))
    free[free] = _pull(surroundings, starts[free], directions[free], np.tile(NOMINAL, (free.sum(), 1, 1)), distance)
    return free.reshape(-1, pulls).mean(1)


def stay_entangled(scene: Scene, joints: np.ndarray, before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Tell at which `joints` (n, 7) it loosens nothing to displace the fixed object from `before` to `after` (n, 3, 4).

    The objects must still be entangled, or be freed by no more pulls than before, or have plainly been loose already.
    """
    before = np.broadcast_to(before, after.shape)
    stay = free_shares(scene, joints, ROUGH_PULLS, after) < ENTANGLED / PLAINLY
    if not stay.all():
        stay[~stay] = free_shares(scene, joints[~stay], ROUGH_PULLS, before[~stay]) > ENTANGLED * PLAINLY
    if not stay.all():
        shares = free_shares(scene, joints[~stay], PULLS, after[~stay])
        stay[~stay] = (shares < ENTANGLED) | (shares <= free_shares(scene, joints[~stay], PULLS, before[~stay]))
    return stay


def _pull(
    geometry: Geometry, joints: np.ndarray, directions: np.ndarray, placed: np.ndarray, distance: float
) -> np.ndarray:
    """Tell which pulls along unit `directions` (n, 3) go `distance` (m). The fixed object is moved the other way."""
    gone = np.zeros(len(directions))
    going = np.arange(len(directions))
    least = np.full(len(directions), SHORTEST_ADVANCE)
    while len(going):
        moved = placed[going]
        moved[:, :, 3] -= directions[going] * gone[going, None]
        gaps = geometry.between_objects(joints[going], moved, gripper=True).clearances
        if not gone.any():
            least = np.minimum(least, gaps)
        clear = gaps > np.maximum(least[going], TOUCH) / 2
        gone[going] += np.where(clear, np.maximum(gaps, least[going]), 0.0)
        going = going[clear & (gone[going] < distance)]
    return gone >= distance
