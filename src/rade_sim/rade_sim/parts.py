"""The named parts of a scene, and which of them must not touch. The sweep and Gazebo both follow this."""

from rade_sim.scene import Scene
from rade_sim.shapes import Box, Solid, Wire

HELD_OBJECT, FIXED_OBJECT = "held object", "fixed object"
SURROUNDINGS = "surroundings"  # the fixed object, the obstacles and the floor
FLOOR = Box(centre=(0, 0, -0.5), size=(20, 20, 1))  # for those who need it as a solid
_LINKS = ("base", "upper arm", "forearm", "wrist")

# Parts that meet at a joint overlap by construction, as the gripper and the forearm do at the wrist.
KEPT_APART = {
    HELD_OBJECT: (SURROUNDINGS, "base", "upper arm", "forearm"),
    "gripper": (SURROUNDINGS, "base", "upper arm"),
    "wrist": (SURROUNDINGS, "base", "upper arm"),
    "forearm": (SURROUNDINGS, "base"),
    "upper arm": (SURROUNDINGS,),
}


def robot_parts(scene: Scene) -> dict[str, tuple[int, list[Solid]]]:
    """Return for each part that the robot is or carries: its link's number, and its solids in that link's frame."""
    arm = scene.robot.arm
    parts: dict[str, tuple[int, list[Solid]]] = {
        name: (2 * k, [Wire(radius=arm.radii[k], points=[(0, 0, 0), (0, 0, length)])])
        for k, (name, length) in enumerate(zip(_LINKS, (*arm.lengths, scene.robot.flange), strict=True))
    }
    carried = {"gripper": scene.robot.gripper, HELD_OBJECT: scene.held.shapes}
    return parts | {name: (7, [shape.solid for shape in shapes]) for name, shapes in carried.items()}


def world_parts(scene: Scene) -> dict[str, list[Solid]]:
    """Return the solids of the fixed object, then those of each obstacle."""
    parts = {FIXED_OBJECT: scene.fixed.shapes} | {f"obstacle {k}": [shape] for k, shape in enumerate(scene.obstacles)}
    return {name: [shape.solid for shape in shapes] for name, shapes in parts.items()}
