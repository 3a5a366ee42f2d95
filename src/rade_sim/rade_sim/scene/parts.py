"""The named parts of a scene, and which of them must not touch. The swept check and Gazebo follow this."""

from rade_sim.robot.model import FLANGE_LINK, SEGMENT_LINKS
from rade_sim.scene.schema import Scene
from rade_sim.scene.shapes import Box, Solid, Wire

HELD_OBJECT, FIXED_OBJECT = "held object", "fixed object"
SURROUNDINGS = "surroundings"  # the fixed object, the obstacles and the floor
FLOOR = Box(centre=(0, 0, -0.5), size=(20, 20, 1))  # for those who need it as a solid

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
    offsets = arm.joint_offsets(scene.robot.flange)
    parts: dict[str, tuple[int, list[Solid]]] = {}
    for (name, link), radius in zip(SEGMENT_LINKS.items(), arm.radii, strict=True):
        parts[name] = (link, [Wire(radius=radius, points=[(0, 0, 0), (0, 0, float(offsets[link]))])])
    parts["gripper"] = (FLANGE_LINK, [shape.solid for shape in scene.robot.gripper])
    parts[HELD_OBJECT] = (FLANGE_LINK, [shape.solid for shape in scene.held.shapes])
    return parts


def world_parts(scene: Scene) -> dict[str, list[Solid]]:
    """Return the solids of the fixed object, then those of each obstacle, in the base frame."""
    parts = {FIXED_OBJECT: scene.fixed.shapes} | {f"obstacle {k}": [shape] for k, shape in enumerate(scene.obstacles)}
    return {name: [shape.solid for shape in shapes] for name, shapes in parts.items()}
