"""Splitting polygons into triangles that cover them and nothing else."""

import mapbox_earcut
import numpy as np

from arl_common.errors import InputError

ROUNDING = 1e-4  # the share of a polygon's area that its corners' rounding may account for


def triangulated(vertices: np.ndarray, corners: np.ndarray, sizes: np.ndarray, by_size: bool) -> np.ndarray:
    """Return the triangles (n, 3, 3) of polygons that each take the next of `sizes` of the indices `corners`.

    A polygon becomes a fan from its first corner wherever that is right. The fans are in the polygons' order or,
    `by_size`, in trimesh's: triangles, the quads' first halves, their second halves, and the rest.
    """
    if ((corners < 0) | (corners >= len(vertices))).any():
        raise InputError(f"has a face with a corner that is not among its {len(vertices):,} vertices")
    points = vertices[corners]
    if (sizes == 3).all():
        return points.reshape(-1, 3, 3)

    starts, counts = sizes.cumsum() - sizes, np.maximum(sizes - 2, 0)
    owners = np.repeat(np.arange(len(sizes)), counts)
    ordinals = np.arange(len(owners)) - (counts.cumsum() - counts)[owners]
    fans = starts[owners, None] + np.column_stack([np.zeros_like(ordinals), ordinals + 1, ordinals + 2])
    second_halves = (sizes[owners] == 4) & (ordinals == 1)
    fans[second_halves] = np.roll(fans[second_halves], -1, axis=1)
    triangles = points[fans]

    # A fan that leaves its polygon has triangles that face backwards.
    areas, normals = _area_vectors(triangles), np.zeros((len(sizes), 3))
    np.add.at(normals, owners, areas)
    backwards = np.bincount(owners, np.maximum(0, -(areas * normals[owners]).sum(1)), len(sizes))
    concave = np.flatnonzero(backwards > ROUNDING * (normals**2).sum(1))
    clipped = {k: _ears(points[starts[k] : starts[k] + sizes[k]], normals[k]) for k in concave}
    clipped = {k: ears for k, ears in clipped.items() if len(ears)}

    ranks = np.where(second_halves, 4.5, np.minimum(sizes[owners], 5))
    order = np.argsort(ranks, kind="stable") if by_size else np.arange(len(owners))
    return np.concatenate([triangles[order[~np.isin(owners[order], list(clipped))]], *clipped.values()])


def _area_vectors(triangles: np.ndarray) -> np.ndarray:
    return np.cross(triangles[:, 1] - triangles[:, 0], triangles[:, 2] - triangles[:, 0]) / 2


def _ears(outline: np.ndarray, normal: np.ndarray) -> np.ndarray:
    """Return a polygon's triangles by ear clipping; none if it crosses itself, as only its fan is sure to cover it."""
    axis = np.abs(normal).argmax()
    indices = mapbox_earcut.triangulate_float64(np.delete(outline, axis, 1).copy(), np.array([len(outline)], np.uint32))
    ears = outline[indices.reshape(-1, 3)]
    shares = _area_vectors(ears)[:, axis] / normal[axis] if normal[axis] else np.zeros(len(ears))
    if abs(np.abs(shares).sum() - 1) > ROUNDING:
        return np.empty((0, 3, 3), ears.dtype)
    ears[shares < 0] = ears[shares < 0, ::-1]
    return ears
