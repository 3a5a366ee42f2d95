"""Write the two meshes of the scene clip_on_rail, in millimetres as CAD would, into the folder given."""

import sys
from pathlib import Path

import numpy as np
import trimesh
from trimesh.transformations import translation_matrix

INNER, OUTER, THICKNESS, MOUTH_DEGREES = 44, 54, 8, 46


def clip() -> trimesh.Trimesh:
    """Return a flat C in the y-z plane, whose mouth faces -y."""
    section = np.array([(INNER, 0), (OUTER, 0), (OUTER, THICKNESS), (INNER, THICKNESS)], float)
    angles = np.radians(np.linspace(MOUTH_DEGREES / 2, 360 - MOUTH_DEGREES / 2, 16))
    vertices = [(x, -radius * np.cos(angle), radius * np.sin(angle)) for angle in angles for radius, x in section]
    sides = [
        (4 * k + j, 4 * k + (j + 1) % 4, 4 * k + 4 + (j + 1) % 4, 4 * k + 4 + j) for k in range(15) for j in range(4)
    ]
    return trimesh.Trimesh(vertices, [*sides, (3, 2, 1, 0), (60, 61, 62, 63)])


def rail() -> trimesh.Trimesh:
    """Return a flat bar along y, between two posts."""
    boxes = [((36, 300, 6), (0, 0, 150)), ((40, 16, 170), (0, -158, 85)), ((40, 16, 170), (0, 158, 85))]
    return trimesh.util.concatenate([trimesh.creation.box(size, translation_matrix(centre)) for size, centre in boxes])


if __name__ == "__main__":
    for mesh in (clip, rail):
        mesh().export(Path(sys.argv[1]) / f"{mesh.__name__}.stl")
