"""Capsule fitting: finding the round parts of a mesh, and putting capsules in place of their many triangles.

A capsule replaces only triangles that are wholly inside it, so the swept check stays conservative. It is kept only if
no probe of it stands more than SLACK outside the solid before it is grown by GROWTH, so holes stay holes.
"""

import numpy as np
from scipy.spatial import KDTree

from rade_sim.collision.bvh import Interior, Tree, build_tree
from rade_sim.robot.trajectory import nearest_on_line

SLACK, GROWTH = 0.00015, 0.00025  # metres
RADII = (0.001, 0.03)  # metres, of the round parts that are looked for
SAMPLES = 40_000  # points on the surface
PATCH = 150  # samples to which the first cylinder is fitted
FEWEST = 4  # triangles that a capsule must replace
MOST = 2000  # capsules
PATIENCE = 40  # failures in a row that end the search
_PROBE_SPACING = 0.001  # metres between probes, so no wider slot is overlooked

Capsule = tuple[np.ndarray, np.ndarray, float]  # the two ends (3,) and the radius, in metres


def _distances(points: np.ndarray, start: np.ndarray, end: np.ndarray) -> np.ndarray:
    return np.linalg.norm(points - nearest_on_line(points, start, end), axis=-1)


class _Finder:
    """Fits capsules to points that are sampled on a surface."""

    def __init__(self, tree: Tree, rng: np.random.Generator) -> None:
        self.surface = tree.triangles[:, :9].reshape(-1, 3, 3)
        self._interior = Interior(tree)
        edges = self.surface[:, 1:] - self.surface[:, :1]
        normals = np.cross(edges[:, 0], edges[:, 1]).astype(float)
        self.areas = np.linalg.norm(normals, axis=1) + 1e-30
        faces = rng.choice(len(normals), SAMPLES, p=self.areas / self.areas.sum())
        self._points = np.einsum("nk,nkx->nx", rng.dirichlet([1] * 3, SAMPLES), self.surface[faces])
        self._normals = normals[faces] / self.areas[faces, None]
        self._near = KDTree(self._points)

    def _fit(self, chosen: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        """Return the centre, the frame (axis first) and the radius of the cylinder through some samples."""
        points, normals = self._points[chosen], self._normals[chosen]
        frame = np.linalg.eigh(normals.T @ normals)[1].T
        flat, outward = (part @ frame[1:].T - (part @ frame[1:].T).mean(0) for part in (points, normals))
        radius = (flat * outward).sum() / max((outward * outward).sum(), 1e-12)
        return points.mean(0) - radius * normals.mean(0) @ frame[1:].T @ frame[1:], frame, abs(radius)

    def capsule(self, seed: np.ndarray) -> Capsule | None:
        """Return the longest capsule that follows the surface at a point, if it is round there."""
        centre, frame, radius = self._fit(self._near.query(seed, PATCH)[1])
        ends = None
        for _ in range(5):
            if not RADII[0] < radius < RADII[1]:
                return None
            centre = centre + frame[0] * ((seed - centre) @ frame[0])
            low, high = ends or (-radius / 2, radius / 2)
            near = np.array(self._near.query_ball_point(centre + frame[0] * (low + high) / 2, high - low + radius), int)
            local = (self._points[near] - centre) @ frame.T
            across = np.linalg.norm(local[:, 1:], axis=1)
            facing = np.abs((local[:, 1:] * (self._normals[near] @ frame[1:].T)).sum(1)) > 0.95 * across
            band = facing & (np.abs(across - radius) < radius / 4) & (local[:, 0] > low) & (local[:, 0] < high)
            if band.sum() < 20:
                return None
            centre, frame, radius = self._fit(near[band])
            centre = centre + frame[0] * ((seed - centre) @ frame[0])
            radius = float(np.median(np.linalg.norm((self._points[near[band]] - centre) @ frame[1:].T, axis=1)))
            back, forth = (self._extent(centre, frame, way * frame[0], radius) for way in (-1, 1))
            ends = (-back, forth) if back + forth > radius else None
        if min(back, forth) < 0:
            return None
        return centre - back * frame[0], centre + forth * frame[0], radius + GROWTH

    def _extent(self, centre: np.ndarray, frame: np.ndarray, way: np.ndarray, radius: float) -> float:
        """Return how far a capsule can reach from its centre, dome and all; negative if it fits nowhere."""
        quarter = max(4, int(np.ceil(np.pi / 2 * radius / _PROBE_SPACING)))
        around = np.arange(4 * quarter) * (np.pi / 2 / quarter)
        rise = np.linspace(np.pi / 2, 0, quarter, endpoint=False)
        ring = radius * (np.outer(np.cos(around), frame[1]) + np.outer(np.sin(around), frame[2]))
        places = np.arange(400)[:, None, None] * _PROBE_SPACING * way + centre
        dome = np.cos(rise)[:, None, None] * ring + np.sin(rise)[:, None, None] * radius * way
        rings = 0
        while rings < len(places) and self._interior.count_within(places[rings] + ring, SLACK) == len(ring):
            rings += 1
        for count in range(rings, 0, -1):
            if self._interior.count_within(places[count - 1] + dome, SLACK) == dome.size // 3:
                return (count - 1) * _PROBE_SPACING
        return -1.0


def with_capsules(tree: Tree) -> Tree:
    """Return a tree in which capsules stand for the round parts. If that saves little, return the exact one."""
    rng = np.random.default_rng(0)
    finder = _Finder(tree, rng)
    surface, areas = finder.surface, finder.areas  # of the triangles that no capsule has replaced
    capsules: list[Capsule] = []
    failures = 0
    while len(surface) and failures < PATIENCE and len(capsules) < MOST:
        failures += 1
        triangle = surface[rng.choice(len(areas), p=areas / areas.sum())]
        if capsule := finder.capsule(triangle.mean(0).astype(float)):
            start, end, radius = capsule
            low, high = np.minimum(start, end) - radius, np.maximum(start, end) + radius
            near = np.flatnonzero(((surface[:, 0] > low) & (surface[:, 0] < high)).all(1))
            covered = near[(_distances(surface[near], start, end) < radius - 1e-6).all(1)]
            if len(covered) >= min(FEWEST, len(surface)):
                surface, areas = np.delete(surface, covered, 0), np.delete(areas, covered)
                failures = 0
                capsules.append(capsule)
    if len(surface) + len(capsules) > len(finder.surface) / 2:
        return tree
    capsule_triangles = np.array([(start, end, end) for start, end, _ in capsules])
    radii = np.append(np.zeros(len(surface)), [radius for *_, radius in capsules])
    return build_tree(np.vstack([surface, capsule_triangles]), radii)
