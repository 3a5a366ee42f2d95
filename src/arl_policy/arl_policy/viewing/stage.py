"""What every view draws: the scene's solids, where they are at a pose, the paths and the closest points."""

from typing import NamedTuple

import numpy as np
import trimesh

from arl_policy.viewing.clips import Clip
from rade_sim.collision.geometry import Geometry
from rade_sim.collision.kernels.kinematics import BASE, FIXED
from rade_sim.scene import shapes
from rade_sim.scene.parts import FIXED_OBJECT, HELD_OBJECT, robot_parts, world_parts
from rade_sim.scene.schema import Scene
from rade_sim.scene.surfaces import triangles

Colour = tuple[int, int, int]
COLOURS: dict[str, Colour] = {FIXED_OBJECT: (50, 170, 80), HELD_OBJECT: (40, 80, 200), "gripper": (60, 60, 66)}
SILVER, ORANGE, OBSTACLE = (200, 202, 207), (255, 110, 15), (165, 145, 120)
PROTAGONIST_COLOUR, ADVERSARY_COLOUR, NEAREST_COLOUR = (20, 150, 255), (240, 40, 40), (240, 190, 0)
TUBE = 0.062  # the arm is drawn as thick as it is, not as the capsules that enclose its housings


class Solid(NamedTuple):
    """A mesh in one of the kinematics' frames."""

    frame: int
    mesh: trimesh.Trimesh
    colour: Colour


class Moment(NamedTuple):
    """One frame of a clip."""

    frames: np.ndarray  # (9, 3, 4)
    closest: np.ndarray  # (2, 3)
    caption: str


def _surface(solid: shapes.Solid) -> trimesh.Trimesh:
    return trimesh.Trimesh(**trimesh.triangles.to_kwargs(triangles(solid)), process=False)


class Stage:
    """A scene, ready to be drawn."""

    def __init__(self, scene: Scene) -> None:
        self.scene, self._geometry, self.solids = scene, Geometry(scene), list[Solid]()
        for part, (frame, solids) in robot_parts(scene).items():
            if part in COLOURS:
                self.solids += [Solid(frame, _surface(shape), COLOURS[part]) for shape in solids]
            elif isinstance(link := solids[0], shapes.Wire):
                thin = 0.75 if part == "wrist" else 1
                tube = shapes.Wire(radius=thin * TUBE, points=link.points)
                joint = shapes.Wire(radius=1.15 * TUBE, points=[(0, -0.02, 0), (0, 0.02, 0)])
                self.solids += [Solid(frame, _surface(tube), SILVER), Solid(frame, _surface(joint), ORANGE)]
        for part, solids in world_parts(scene).items():
            frame = FIXED if part == FIXED_OBJECT else BASE
            self.solids += [Solid(frame, _surface(shape), COLOURS.get(part, OBSTACLE)) for shape in solids]

    def paths(self, clip: Clip) -> list[tuple[np.ndarray, Colour]]:
        """Return the held centre's path under the adversary, then under the protagonist."""
        centres = self._geometry.held_centres(clip.poses)
        return [(centres[: clip.hand_over + 1], ADVERSARY_COLOUR), (centres[clip.hand_over :], PROTAGONIST_COLOUR)]

    def moment(self, clip: Clip, index: int) -> Moment:
        """Return one frame."""
        [clearance], [pair], [points] = self._geometry.nearest(clip.poses[index][None], clip.displacement)
        mover = "The adversary moves. " * (index < clip.hand_over)
        caption = f"{mover}{max(0, clearance) * 1000:.1f} mm from " + " to ".join(self._geometry.pair_names(pair))
        return Moment(self._geometry.frames(clip.poses[index][None], clip.displacement)[0], points, caption)
