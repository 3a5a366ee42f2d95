"""The robot description of a scene, as URDF."""

import tempfile
from pathlib import Path

from rade_sim.arms import DATA
from rade_sim.scene import Scene

XACRO = DATA / "iiwa.urdf.xacro"


def robot_description(scene: Scene, top: Path = XACRO, **arguments: str) -> str:
    """Expand our xacro file, or a file `top` that includes it by the argument `description`."""
    import xacro  # of the extra `robot`

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "scene.yaml"
        path.write_text(scene.as_yaml(), encoding="utf-8")
        mappings = {"scene": str(path), "description": str(XACRO), **arguments}
        return xacro.process_file(str(top), mappings=mappings).toxml()
