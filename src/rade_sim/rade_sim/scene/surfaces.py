"""Every solid as triangles: for the swept check of those that are not simple, for other programs, and to draw."""

import itertools
from pathlib import Path

import numpy as np

from arl_common.cache import cached_file
from rade_sim.scene.mesh_files import stl_bytes
from rade_sim.scene.shapes import Box, Cylinder, Mesh, Solid, Wire, rotation

ROUNDNESS = 5e-5  # metres by which a cylinder's corners stand out


def triangles(solid: Solid) -> np.ndarray:
    """Return the surface (n, 3, 3) in the solid's frame. A cylinder's encloses it; a wire's is only good to look at."""
    if isinstance(solid, Mesh):
        return solid.placed(solid.content.triangles)
    from trimesh import creation

    if isinstance(solid, Box):
        return creation.box(solid.size).triangles @ rotation(solid.rpy).T + solid.centre
    if isinstance(solid, Cylinder):
        sides = max(8, int(np.ceil(np.pi / np.arccos(solid.radius / (solid.radius + ROUNDNESS)))))
        return np.array(
            creation.cylinder(solid.radius / np.cos(np.pi / sides), sections=sides, segment=solid.ends).triangles
        )
    points = np.array(solid.points)
    subdivisions, sections = (2, 24) if solid.radius > 0.02 else (1, 12)
    ball = creation.icosphere(subdivisions, solid.radius).triangles
    segments = [ends for ends in itertools.pairwise(points) if (ends[0] != ends[1]).any()]
    cylinders = [creation.cylinder(solid.radius, segment=ends, sections=sections).triangles for ends in segments]
    return np.vstack([*cylinders, *(ball + point for point in points)])


def corners(solid: Solid) -> np.ndarray:
    """Return points (n, 3) whose convex hull holds the solid, or nearly so for a wire."""
    if isinstance(solid, Wire):
        return (np.array(solid.points)[:, None] + solid.radius * np.vstack([np.eye(3), -np.eye(3)])).reshape(-1, 3)
    return triangles(solid).reshape(-1, 3)


def points_on(solids: list[Solid], count: int, rng: np.random.Generator) -> np.ndarray:
    """Return random points (count, 3), spread evenly over the surfaces."""
    surface = np.vstack([triangles(solid) for solid in solids])
    areas = np.linalg.norm(np.cross(surface[:, 1] - surface[:, 0], surface[:, 2] - surface[:, 0]), axis=1)
    return np.einsum(
        "nk,nkx->nx", rng.dirichlet([1] * 3, count), surface[rng.choice(len(areas), count, p=areas / areas.sum())]
    )


def solid_key(solid: Solid) -> str:
    """Return a text that is the same only for the same surface."""
    return type(solid).__name__ + solid.model_dump_json(context={"mesh": lambda content: content.digest})


def surface_file(solid: Solid) -> Path:
    """Return an STL file of the surface, in metres and in the solid's frame."""
    return cached_file(solid_key(solid), ".stl", lambda: stl_bytes(triangles(solid)))
