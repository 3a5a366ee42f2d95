"""How entangled a pose is: the share of straight pulls that would free the held object."""

import numpy as np

from rade_sim.collision.geometry import NOMINAL, TOUCH, Geometry
from rade_sim.scene.parts import FLOOR
from rade_sim.scene.schema import Scene
from rade_sim.scene.shapes import Shape

PULLS, ROUGH_PULLS = 400, 60
ENTANGLED = 0.1  # a start is, if a smaller share of straight pulls frees it
SHORTEST_ADVANCE = 0.001
PLAINLY = 3  # the factor by which a rough share must differ from ENTANGLED to settle the matter


def free_shares(scene: Scene, poses: np.ndarray, pulls: int = PULLS, displacements: np.ndarray = NOMINAL) -> np.ndarray:
    """Return for each pose (n, 7) the share of straight pulls, evenly spread, that go the whole success distance.

    A pull turns nothing. It ends where the held object or the gripper meets the fixed object, an obstacle or the floor.
    `displacements` (n, 3, 4) or (1, 3, 4) are those of the fixed object.
    """
    heights, turns = 1 - (2 * np.arange(pulls) + 1) / pulls, np.pi * (3 - 5**0.5) * np.arange(pulls)
    across = np.sqrt(1 - heights**2)
    ways = np.tile(np.column_stack([across * np.cos(turns), across * np.sin(turns), heights]), (len(poses), 1))
    joints, distance = poses.repeat(pulls, 0), scene.task.success_distance
    placed = np.broadcast_to(displacements, (len(poses), 3, 4)).repeat(pulls, 0)
    free = _pull(Geometry(scene), joints, ways, placed, distance)

    # Only the fixed object can be moved, so the obstacles and the floor take its place.
    others = scene.fixed.model_copy(update={"shapes": [*scene.obstacles, Shape(box=FLOOR)]})
    surroundings = Geometry(scene.model_copy(update={"fixed": others, "obstacles": []}))
    free[free] = _pull(surroundings, joints[free], ways[free], np.tile(NOMINAL, (free.sum(), 1, 1)), distance)
    return free.reshape(-1, pulls).mean(1)


def stay_entangled(scene: Scene, poses: np.ndarray, before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """Tell at which poses (n, 7) it loosens nothing to displace the fixed object from `before` to `after` (n, 3, 4).

    The objects must still be entangled, or be freed by no more pulls than before, or have plainly been loose already.
    """
    before = np.broadcast_to(before, after.shape)
    stay = free_shares(scene, poses, ROUGH_PULLS, after) < ENTANGLED / PLAINLY
    if not stay.all():
        stay[~stay] = free_shares(scene, poses[~stay], ROUGH_PULLS, before[~stay]) > ENTANGLED * PLAINLY
    if not stay.all():
        shares = free_shares(scene, poses[~stay], PULLS, after[~stay])
        stay[~stay] = (shares < ENTANGLED) | (shares <= free_shares(scene, poses[~stay], PULLS, before[~stay]))
    return stay


def _pull(geometry: Geometry, joints: np.ndarray, ways: np.ndarray, placed: np.ndarray, distance: float) -> np.ndarray:
    """Tell which pulls along the unit vectors `ways` go `distance` (m). The fixed object is moved the other way."""
    gone, going = np.zeros(len(ways)), np.arange(len(ways))
    least = np.full(len(ways), SHORTEST_ADVANCE)
    while len(going):
        moved = placed[going]
        moved[:, :, 3] -= ways[going] * gone[going, None]
        gaps = geometry.between_objects(joints[going], moved, gripper=True).clearances
        if not gone.any():
            least = np.minimum(least, gaps)
        clear = gaps > np.maximum(least[going], TOUCH) / 2
        gone[going] += np.maximum(gaps, least[going]) * clear
        going = going[clear & (gone[going] < distance)]
    return gone >= distance
