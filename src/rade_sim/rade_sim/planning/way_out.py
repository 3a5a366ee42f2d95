"""The way out: a roadmap of poses that clear moves reach from the training starts, and how far each is from success.

Distances between poses are in metres: the root mean square of how far the held object's points are apart.
"""

from typing import Any, NamedTuple

import numpy as np

from arl_common.seeding import generator
from rade_sim.collision import ik
from rade_sim.collision.geometry import NOMINAL, Geometry
from rade_sim.collision.kernels.kinematics import FLANGE
from rade_sim.scene.surfaces import points_on

NEIGHBOURS = 6  # among which a pose's detour is interpolated
STRETCH = 0.03  # metres of the way that count as one stretch
THIN_STRETCH = 30  # poses; a stretch with so few is drawn half as often as a full one
WIDE_QUANTILE = 0.9  # of the clearances in a stretch, which stands for its middle
SWING = 0.6  # radians, the spread of the motion that leaves a start's held object where it is
START_CLEARANCE = 0.25  # share of that, which a start must have


class PoseSpace:
    """Coordinates (n, 12) of the held object's pose relative to the fixed one, in which distances are Euclidean."""

    def __init__(self, geometry: Geometry) -> None:
        self._geometry = geometry
        solids = [shape.solid for shape in geometry.scene.held.shapes]
        points = points_on(solids, 500, generator(0, "points of the held object"))
        self._middle = points.mean(0)
        variances, axes = np.linalg.eigh(np.cov(points.T))
        self._spread = axes * np.sqrt(variances.clip(0))
        self.radius = float(np.sqrt(variances.sum()))  # metres, of the points about their middle

    def __call__(self, joints: np.ndarray, displacements: np.ndarray = NOMINAL) -> np.ndarray:
        """Return the coordinates at `joints` (n, 7). The first three are the position of the object's middle."""
        flanges = self._geometry.frames(joints)[:, FLANGE]
        back = displacements[:, :, :3].transpose(0, 2, 1)
        middles = flanges[:, :, :3] @ self._middle + flanges[:, :, 3] - displacements[:, :, 3]
        return np.hstack(
            [(back @ middles[..., None])[..., 0], (back @ flanges[:, :, :3] @ self._spread).reshape(-1, 9)]
        )


def straight_left(geometry: Geometry, joints: np.ndarray) -> np.ndarray:
    """Return by how much (m) the centres' distance falls short of success at each of `joints` (n, 7)."""
    apart = np.linalg.norm(geometry.held_centres(joints) - geometry.fixed_centre, axis=1)
    return geometry.scene.task.success_distance - apart


class Roadmap(NamedTuple):
    """Explored poses. The first are the training starts; of the others, only those with a way out are kept."""

    joints: np.ndarray  # (n, 7)
    to_exit: np.ndarray  # (n,) metres along the shortest way to success, until its exit; 0 at an exit
    to_success: np.ndarray  # (n,) metres along all of that way; infinite at a training start that has none


class WayOut:
    """What training takes from a roadmap: starts along the way, the detour that is left, and the way's sizes."""

    def __init__(self, geometry: Geometry, roadmap: Roadmap) -> None:
        from scipy.spatial import KDTree

        self.roadmap, self._geometry = roadmap, geometry
        joints, to_exit, to_success = (values[np.isfinite(roadmap.to_success)] for values in roadmap)
        self._space = PoseSpace(geometry)
        self._tree: Any = KDTree(self._space(joints))
        self._detours = np.maximum(to_success - straight_left(geometry, joints), 0)
        self.longest_detour = float(self._detours.max())

        of_starts = roadmap.to_exit[: len(geometry.scene.starts["train"])]
        self.length = float(of_starts[np.isfinite(of_starts)].max())  # metres from the furthest start to its exit
        clearances = geometry.nearest(joints).clearances
        entangled = to_exit > 0 if (to_exit > 0).any() else np.ones(len(joints), bool)
        joints, clearances = joints[entangled], clearances[entangled]
        stretches = np.unique(to_success[entangled] // STRETCH, return_inverse=True)[1]
        counts = np.bincount(stretches)
        widths = np.array([np.quantile(clearances[stretches == k], WIDE_QUANTILE) for k in range(len(counts))])
        self.clearance = float(np.quantile(clearances, WIDE_QUANTILE))  # metres that a good path keeps
        weights = (clearances >= START_CLEARANCE * widths[stretches]) / (counts[stretches] + THIN_STRETCH)
        self._starts, self._probabilities = joints, weights / weights.sum()

    def starts(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Draw entangled joints (count, 7), evenly along the way, and with the elbow swung as far as that is clear."""
        geometry = self._geometry
        joints = self._starts[rng.choice(len(self._starts), count, p=self._probabilities)]
        frames = geometry.frames(joints)
        free_directions = np.linalg.svd(ik.jacobians(frames, frames[:, FLANGE, :, 3]))[2][:, -1]
        guesses = joints + SWING * rng.normal(size=(count, 1)) * free_directions
        swung, good = ik.solve(geometry, frames[:, FLANGE], guesses, geometry.scene.robot.arm.driven_limits)
        good &= geometry.nearest(swung).clearances > 0.9 * geometry.nearest(joints).clearances
        return np.where(good[:, None], swung, joints)

    def detours(self, joints: np.ndarray, displacements: np.ndarray = NOMINAL) -> np.ndarray:
        """Return how much longer (m) the way to success is than a straight line, at each of `joints` (n, 7)."""
        distances, nearest = self._tree.query(self._space(joints, displacements), NEIGHBOURS, eps=0.5)
        weights = 1 / (distances + self._space.radius / 12) ** 4
        found = nearest.clip(max=len(self._detours) - 1)  # a neighbour that is lacking has no weight
        return (weights * self._detours[found]).sum(1) / weights.sum(1)
