"""Every shape as triangles, for drawing."""

import itertools

import numpy as np
import trimesh

from rade_sim.scene import Box, Wire


def surface(shape: Wire | Box) -> trimesh.Trimesh:
    """Return a shape's surface in its own frame."""
    if isinstance(shape, Box):
        return trimesh.creation.box(shape.size).apply_translation(shape.centre)
    ball, points = trimesh.creation.icosphere(2 if shape.radius > 0.02 else 1, shape.radius), np.array(shape.points)
    rods = [
        trimesh.creation.cylinder(shape.radius, segment=ends, sections=24 if shape.radius > 0.02 else 12)
        for ends in itertools.pairwise(points)
        if (ends[0] != ends[1]).any()
    ]
    return trimesh.util.concatenate([*rods, *(ball.copy().apply_translation(point) for point in points)])
