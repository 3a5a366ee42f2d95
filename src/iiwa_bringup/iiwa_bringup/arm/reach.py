"""Where an arm may touch the fixed object, and by which levers a touch there acts on its joints."""

import numpy as np

from rade_sim.collision.geometry import NOMINAL
from rade_sim.collision.ik import jacobians
from rade_sim.collision.kernels.kinematics import FLANGE
from rade_sim.scene.shapes import Shape
from rade_sim.scene.surfaces import corners
from rade_sim.task.pose_error import displacements, grasp_travel, travel
from rade_sim.task.rules import Rules

POINTS = 32  # that stand for the held object, and for the gripper
_OUT_OF_THE_WAY = np.column_stack([np.eye(3), [0, 0, 100]])[None]  # a displacement, or a grasp


def _spread_points(shapes: list[Shape]) -> np.ndarray:
    """Return POINTS of the shapes' corners (POINTS, 3), each as far from those before it as any."""
    points = np.vstack([corners(shape.solid) for shape in shapes])
    chosen = []
    distances = np.linalg.norm(points - points.mean(0), axis=1)
    for _ in range(POINTS):
        chosen.append(points[distances.argmax()])
        to_chosen = np.linalg.norm(points - chosen[-1], axis=1)
        distances = to_chosen if len(chosen) == 1 else np.minimum(distances, to_chosen)
    return np.array(chosen)


class Reach:
    """The fixed object may be anywhere within the doubt of its stated pose, whatever has been learned of it since.

    So the force limit does not depend on the belief being right. `joints` are (n, 7), in radians.
    """

    def __init__(self, rules: Rules) -> None:
        self.geometry = geometry = rules.geometry
        self.held_points = _spread_points(rules.scene.held.shapes)  # in the flange's frame
        self.gripper_points = _spread_points(rules.scene.robot.gripper or rules.scene.held.shapes)
        self.doubt, grasp = rules.doubt  # the largest errors (6,)
        self._distance = float(travel(geometry, self.doubt[None])[0] + grasp_travel(geometry, grasp[None])[0])
        self._stated = NOMINAL

    def centre_on(self, stated: np.ndarray) -> None:
        """Take the offset `stated` (6,) for the centre of the doubt."""
        self._stated = displacements(stated[None], self.geometry.fixed_centre)

    def room(self, joints: np.ndarray) -> np.ndarray:
        """Return how far (n,) the robot is from where the fixed object may be, in metres; negative if it may touch."""
        return self.geometry.fixed_gaps(joints, self._stated) - self._distance

    def reaches_robot(self, joints: np.ndarray) -> np.ndarray:
        """Tell (n,) where the fixed object may touch the gripper or the arm."""
        return self.geometry.fixed_gaps(joints, self._stated, grasps=_OUT_OF_THE_WAY) < self._distance

    def room_elsewhere(self, joints: np.ndarray) -> np.ndarray:
        """Return the clearance (n,) from all but the fixed object, in metres."""
        return self.geometry.nearest(joints, _OUT_OF_THE_WAY).clearances

    def levers(self, joints: np.ndarray, points: np.ndarray) -> np.ndarray:
        """Return the Jacobians (n, k, 3, 7), in m/rad and the base frame, of `points` (k, 3) in the flange's frame."""
        frames = self.geometry.frames(joints)
        flanges = frames[:, FLANGE]
        placed = flanges[:, None, :, 3] + points @ flanges[:, :, :3].transpose(0, 2, 1)
        matrices = jacobians(frames.repeat(len(points), 0), placed.reshape(-1, 3))[:, :3]
        return matrices.reshape(len(joints), len(points), 3, 7)
