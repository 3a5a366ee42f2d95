"""Placements: where the fixed object may be put, and how starts move with it. A placement is known, unlike an error.

An offset is a shift (m), then a rotation vector (rad) about the object's centre, from where the scene has it.
"""

import functools

import numpy as np

from arl_common.seeding import generator
from rade_sim.collision import ik
from rade_sim.collision.bvh import Interior, build_tree
from rade_sim.collision.geometry import Geometry
from rade_sim.collision.kernels.kinematics import FLANGE
from rade_sim.scene.parts import FLOOR
from rade_sim.scene.shapes import Solid
from rade_sim.scene.surfaces import points_on, triangles
from rade_sim.task.pose_error import START_CLEARANCE, displacements

MAX_DRAWS = 30
POINTS = 400  # on the fixed object's surface, which stand for it among the obstacles
RESTING = 0.001  # metres within which a point rests on an obstacle, and may slide along it


def follow(
    geometry: Geometry, joints: np.ndarray, before: np.ndarray, after: np.ndarray, limits: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Move starts (n, 7) with a fixed object that goes from the offsets `before` to `after` (n, 6).

    Return the nearest joints within ±`limits` (7,) at which the two objects are to each other as they were, and which
    (n,) of those the arm reaches. Whether they are clear of the rest of the scene is not checked.
    """
    old, new = (ik.homogeneous(displacements(offsets, geometry.fixed_centre)) for offsets in (before, after))
    flanges = new @ np.linalg.inv(old) @ ik.homogeneous(geometry.frames(joints)[:, FLANGE])
    return ik.solve(geometry, flanges, joints, limits)


class _Obstacle:
    """A solid that the fixed object must not be put into."""

    def __init__(self, solid: Solid, points: np.ndarray) -> None:
        """`points` (k, 3) are on the fixed object as the scene has it. Those that touch already do not count."""
        surface = triangles(solid)
        self._low, self._high = surface.min((0, 1)), surface.max((0, 1))
        self._interior = Interior(build_tree(surface))
        self._counted = np.array([not self._interior.count_within(point, RESTING) for point in points])

    def is_entered(self, points: np.ndarray) -> np.ndarray:
        """Tell (n,) which of n placements of the points (n, k, 3) put one inside."""
        suspect = self._counted & ((points > self._low) & (points < self._high)).all(2)
        entered = np.zeros(len(points), bool)
        for row in np.flatnonzero(suspect.any(1)):
            entered[row] = any(self._interior.count_within(point) for point in points[row, suspect[row]])
        return entered


class Placer:
    """Draws placements from the scene's range, as far as the obstacles allow and the arm reaches."""

    def __init__(self, geometry: Geometry, limits: np.ndarray) -> None:
        self._geometry, self._limits = geometry, limits
        allowed = geometry.scene.placements
        self._largest = np.array([*allowed.shift, 0, 0, allowed.turn])

    @functools.cached_property
    def _points(self) -> np.ndarray:
        solids = [shape.solid for shape in self._geometry.scene.fixed.shapes]
        return points_on(solids, POINTS, generator(0, "points of the fixed object"))

    @functools.cached_property
    def _obstacles(self) -> list[_Obstacle]:
        solids = [FLOOR, *(shape.solid for shape in self._geometry.scene.obstacles)]
        return [_Obstacle(solid, self._points) for solid in solids]

    def fits(self, offsets: np.ndarray) -> np.ndarray:
        """Tell (n,) at which `offsets` (n, 6) the fixed object is no deeper in an obstacle than the scene has it."""
        placed = np.broadcast_to(displacements(offsets, self._geometry.fixed_centre), (len(offsets), 3, 4))
        points = self._points @ placed[:, :, :3].transpose(0, 2, 1) + placed[:, None, :, 3]
        return ~np.any([obstacle.is_entered(points) for obstacle in self._obstacles], axis=0)

    def draw(self, starts: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Return for each of `starts` (n, 7) the start that has moved with the fixed object, and that one's offset.

        Offsets are uniform. An object that would sink into what it stands on stays at its height. A start for which
        MAX_DRAWS draws fail stays where it is.
        """
        geometry = self._geometry
        joints, offsets = starts.copy(), np.zeros((len(starts), 6))
        wanted = np.minimum(geometry.nearest(starts).clearances / 2, 5 * START_CLEARANCE)
        waiting = np.arange(len(starts))
        for _ in range(MAX_DRAWS):
            drawn = rng.uniform(-self._largest, self._largest, (len(waiting), 6))
            good = self.fits(drawn)
            drawn[~good, 2] = 0
            good[~good] = self.fits(drawn[~good])
            moved, reached = follow(geometry, starts[waiting], offsets[waiting], drawn, self._limits)
            good &= reached & geometry.in_workspace(geometry.held_centres(moved))
            good &= geometry.nearest(moved, displacements(drawn, geometry.fixed_centre)).clearances >= wanted[waiting]
            joints[waiting[good]], offsets[waiting[good]] = moved[good], drawn[good]
            waiting = waiting[~good]
            if not len(waiting):
                break
        return joints, offsets
