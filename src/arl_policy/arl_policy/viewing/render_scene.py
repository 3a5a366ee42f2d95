"""What every view draws: the scene's solids, where the joints put them, the paths and the closest points."""

from typing import NamedTuple

import numpy as np
import trimesh

from arl_policy.viewing.animations import Animation
from rade_sim.collision.geometry import Geometry
from rade_sim.collision.kernels.kinematics import BASE, FIXED
from rade_sim.scene import shapes
from rade_sim.scene.parts import FIXED_OBJECT, HELD_OBJECT, robot_parts, world_parts
from rade_sim.scene.schema import Scene
from rade_sim.scene.surfaces import triangles
from rade_sim.task.pose_error import cloud

Colour = tuple[int, int, int]
COLOURS: dict[str, Colour] = {FIXED_OBJECT: (50, 170, 80), HELD_OBJECT: (40, 80, 200), "gripper": (60, 60, 66)}
SILVER, ORANGE, OBSTACLE = (200, 202, 207), (255, 110, 15), (165, 145, 120)
PROTAGONIST_COLOUR, ADVERSARY_COLOUR, NEAREST_COLOUR = (20, 150, 255), (240, 40, 40), (240, 190, 0)
GUESS_COLOUR = (170, 70, 230)
TUBE = 0.062  # the arm is drawn as thick as it is, not as the capsules that enclose its housings


class Solid(NamedTuple):
    """A mesh in one of the kinematics' frames."""

    frame: int
    mesh: trimesh.Trimesh
    colour: Colour


class Frame(NamedTuple):
    """One picture of an animation, before it is drawn. Lengths are in metres, in the robot's base frame."""

    poses: np.ndarray  # (9, 3, 4): the rotation and the origin of each of the kinematics' frames
    closest: np.ndarray  # (2, 3): the nearest points of the two bodies that are closest
    caption: str
    guesses: np.ndarray  # (n, 3): dots on the poses of the fixed object that touch has left open


def _surface(solid: shapes.Solid) -> trimesh.Trimesh:
    return trimesh.Trimesh(**trimesh.triangles.to_kwargs(triangles(solid)), process=False)


class RenderScene:
    """A scene, ready to be drawn."""

    def __init__(self, scene: Scene) -> None:
        self.scene = scene
        self._geometry = Geometry(scene)
        self.solids: list[Solid] = []
        for part, (frame, solids) in robot_parts(scene).items():
            if part in COLOURS:
                self.solids += [Solid(frame, _surface(shape), COLOURS[part]) for shape in solids]
            elif isinstance(solids[0], shapes.Wire):
                thin = 0.75 if part == "wrist" else 1
                tube = shapes.Wire(radius=thin * TUBE, points=solids[0].points)
                joint = shapes.Wire(radius=1.15 * TUBE, points=[(0, -0.02, 0), (0, 0.02, 0)])
                self.solids += [Solid(frame, _surface(tube), SILVER), Solid(frame, _surface(joint), ORANGE)]
        for part, solids in world_parts(scene).items():
            frame = FIXED if part == FIXED_OBJECT else BASE
            self.solids += [Solid(frame, _surface(shape), COLOURS.get(part, OBSTACLE)) for shape in solids]

    def paths(self, animation: Animation) -> list[tuple[np.ndarray, Colour]]:
        """Return the held centre's path (n, 3) under the adversary, then under the protagonist."""
        centres = self._geometry.held_centres(animation.joints)
        return [
            (centres[: animation.hand_over + 1], ADVERSARY_COLOUR),
            (centres[animation.hand_over :], PROTAGONIST_COLOUR),
        ]

    def frame_at(self, animation: Animation, index: int) -> Frame:
        """Return the poses, the closest points and the caption at an index of `animation.joints`."""
        [clearance], [pair], [points] = self._geometry.nearest(animation.joints[index][None], animation.displacement)
        mover = "The adversary moves. " if index < animation.hand_over else ""
        caption = f"{mover}{max(0, clearance) * 1000:.1f} mm from " + " to ".join(self._geometry.pair_names(pair))
        dots = np.empty((0, 3))
        if animation.guesses is not None:
            dots = cloud(self._geometry, animation.guesses[index])
            caption += f". Touches so far: {sum(touch <= index for touch in animation.touches)}"
        poses = self._geometry.frames(animation.joints[index][None], animation.displacement)[0]
        return Frame(poses, points, caption, dots)
