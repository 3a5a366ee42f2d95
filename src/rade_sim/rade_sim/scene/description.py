"""The robot description of a scene, as URDF."""

import tempfile
from pathlib import Path
from typing import Any

from arl_common.inputs import yaml_text
from rade_sim.robot.model import DATA, JOINT_AXES, SEGMENT_LINKS
from rade_sim.scene.schema import Scene
from rade_sim.scene.shapes import Shape
from rade_sim.scene.surfaces import surface_file

XACRO = DATA / "iiwa.urdf.xacro"


def _drawn(shapes: list[Shape]) -> list[dict[str, Any]]:
    """Return the shapes as the xacro file takes them: a wire as it is, and any other as a mesh that is in place."""
    return [
        {"wire": s.wire.model_dump(mode="json")} if s.wire else {"mesh": surface_file(s.solid).as_uri()} for s in shapes
    ]


def robot_description(scene: Scene, top: Path = XACRO, **arguments: str) -> str:
    """Return the URDF of our xacro file, or of a file `top` that includes it by the argument `description`."""
    import xacro  # of the extra `robot`

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "scene.yaml"
        offsets = scene.robot.arm.joint_offsets(scene.robot.flange).tolist()
        robot = {
            "model": scene.robot.model,
            "axes": [" ".join(map(str, axis)) for axis in JOINT_AXES],
            "offsets": offsets,
            "lengths": [offsets[link] for link in SEGMENT_LINKS.values()],
            "gripper": _drawn(scene.robot.gripper),
        }
        path.write_text(yaml_text({"robot": robot, "held": {"shapes": _drawn(scene.held.shapes)}}), encoding="utf-8")
        mappings = {"scene": str(path), "description": str(XACRO), **arguments}
        return xacro.process_file(str(top), mappings=mappings).toxml()
