"""A scene as SDF. A wire becomes capsules and a mesh stays triangles, so a ring keeps its hole."""

import itertools
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from urllib.parse import unquote
from xml.etree.ElementTree import Element, SubElement, fromstring, tostring
from xml.sax.saxutils import escape

import numpy as np

from arl_common.errors import InputError
from rade_sim.scene.parts import FIXED_OBJECT, FLOOR, KEPT_APART, SURROUNDINGS, robot_parts, world_parts
from rade_sim.scene.schema import Scene
from rade_sim.scene.shapes import Box, Solid, Wire
from rade_sim.scene.surfaces import surface_file

STEP_SECONDS = 0.004
# Factors on the joints' limits, which moves keep anyway. In Gazebo, a joint that reaches its speed limit no longer
# brakes when told to, and one that reaches its stop is left short of it.
HEADROOM = {"velocity": 1.1, "lower": 1.01, "upper": 1.01}
ROBOT, FIXED_MODEL = "iiwa", "fixed"
_COLOURS = {FIXED_OBJECT: "0.2 0.7 0.3 1", "floor": "0.8 0.8 0.8 1"}
_HIDDEN = """<gz-gui><property key="state" type="string">floating</property>
    <property key="width" type="double">1</property><property key="height" type="double">1</property>
    <property key="showTitleBar" type="bool">false</property></gz-gui>"""

# Gazebo lets two shapes collide if their masks share a bit, so each pair of parts gets one.
_PAIRS = [{mover, other} for mover, others in KEPT_APART.items() for other in others]


def _numbers(values: Iterable[float]) -> str:
    return " ".join(f"{value:.12g}" for value in values)


def _primitives(shape: Solid) -> Iterator[str]:
    """Give the pose and geometry of each piece."""
    if isinstance(shape, Box):
        box = f"<box><size>{_numbers(shape.size)}</size></box>"
        yield f"<pose>{_numbers([*shape.centre, *shape.rpy])}</pose><geometry>{box}</geometry>"
        return
    if not isinstance(shape, Wire):
        yield f"<geometry><mesh><uri>file://{escape(str(surface_file(shape)))}</uri></mesh></geometry>"
        return
    for a, b in itertools.pairwise(np.array(shape.points)):
        x, y, z = b - a
        pose = _numbers([*(a + b) / 2, 0, np.arctan2(np.hypot(x, y), z), np.arctan2(y, x)])
        capsule = f"<radius>{shape.radius}</radius><length>{max(np.linalg.norm(b - a), 1e-6)}</length>"
        yield f"<pose>{pose}</pose><geometry><capsule>{capsule}</capsule></geometry>"


def _add_collisions(link: Element, part: str, group: str, shapes: Sequence[Solid]) -> None:
    mask = sum(1 << bit for bit, pair in enumerate(_PAIRS) if group in pair)
    surface = f"<surface><contact><collide_bitmask>{mask}</collide_bitmask></contact></surface>"
    for index, primitive in enumerate(itertools.chain.from_iterable(map(_primitives, shapes))):
        link.append(fromstring(f'<collision name="{part.replace(" ", "_")}-{index}">{primitive}{surface}</collision>'))


def part_of(collision: str) -> str:
    """Return the name of the part to which a collision shape belongs, given its scoped name in a contact."""
    return re.sub(r".*::|-\d+$", "", collision).replace("_", " ")


def robot_sdf(scene: Scene, urdf: str, contacts_topic: str) -> Element:
    """Convert the robot description, with the swept check's collision shapes and a contact sensor on each."""
    if not shutil.which("gz"):
        raise InputError("backend: Gazebo Harmonic's gz command is not installed")
    with tempfile.NamedTemporaryFile("w", suffix=".urdf", encoding="utf-8") as file:
        file.write(urdf)
        file.flush()
        root = fromstring(subprocess.run(["gz", "sdf", "-p", file.name], capture_output=True, check=True).stdout)
    [model] = root.findall("model")
    for uri in model.iter("uri"):  # rviz needs a path's spaces and the like encoded, and Gazebo needs them plain
        uri.text = unquote(uri.text or "")
    for name, headroom in HEADROOM.items():
        for limit in model.iterfind(f"joint/axis/limit/{name}"):
            limit.text = f"{float(limit.text or 0) * headroom:.12g}"
    SubElement(model, "self_collide").text = "true"
    for link in model.findall("link"):
        # The conversion renames shapes, and a sensor with a stale name is silent. So the names here are our own.
        for collision in link.findall("collision"):
            link.remove(collision)
        for part, (frame, solids) in robot_parts(scene).items():
            if link.get("name") == f"link_{frame}":
                _add_collisions(link, part, part, solids)
        names = "".join(f"<collision>{shape.get('name')}</collision>" for shape in link.findall("collision"))
        if names:
            contact = f"<contact>{names}<topic>{contacts_topic}</topic></contact>"
            link.append(fromstring(f'<sensor name="contacts" type="contact">{contact}</sensor>'))
    return root


def world_sdf(scene: Scene, name: str, robot: Element | None, *, shown: bool, real_time: bool) -> str:
    """Return the world, with `robot` in it if one is given. A world that is `shown` can be watched and spawned into."""
    served = {"scene-broadcaster": "SceneBroadcaster", "user-commands": "UserCommands"} if shown else {}
    # Contact looks for new sensors only in the step in which they are spawned, so it must follow UserCommands.
    systems = {"physics": "Physics", **served, "contact": "Contact"}
    plugins = "".join(
        f'<plugin filename="gz-sim-{file}-system" name="gz::sim::systems::{kind}"/>' for file, kind in systems.items()
    )
    root = fromstring(
        f"""<sdf version="1.11"><world name="{name}">{plugins}
        <physics name="steps" type="dart">
          <max_step_size>{STEP_SECONDS}</max_step_size><real_time_factor>{int(real_time)}</real_time_factor>
        </physics>
        <scene><ambient>0.6 0.6 0.6 1</ambient><grid>false</grid></scene>
        <light name="sun" type="directional"><direction>-0.5 -0.4 -0.8</direction></light>
        <gui>
          <plugin filename="MinimalScene" name="View">
            <engine>ogre2</engine><scene>scene</scene><camera_pose>0.8 0.95 0.8 0 0.4 -2.05</camera_pose>
          </plugin>
          <plugin filename="GzSceneManager" name="Scene">{_HIDDEN}</plugin>
          <plugin filename="InteractiveViewControl" name="Mouse">{_HIDDEN}</plugin>
        </gui>
        </world></sdf>"""
    )
    for part, shapes in (world_parts(scene) | {"floor": [FLOOR]}).items():
        model = SubElement(root[0], "model", name=FIXED_MODEL if part == FIXED_OBJECT else part.replace(" ", "_"))
        SubElement(model, "static").text = "true"
        link = SubElement(model, "link", name="link")
        _add_collisions(link, part, SURROUNDINGS, shapes)
        colour = _COLOURS.get(part, "0.55 0.45 0.35 1")
        material = f"<material><ambient>{colour}</ambient><diffuse>{colour}</diffuse></material>"
        for index, primitive in enumerate(itertools.chain.from_iterable(map(_primitives, shapes))):
            link.append(fromstring(f'<visual name="visual-{index}">{primitive}{material}</visual>'))
    if robot is not None:
        root[0].extend(robot.findall("model"))
    return tostring(root, "unicode")


def place_fixed_model(world: str, displacement: np.ndarray) -> None:
    """Move the fixed object by a transform (3, 4) from where the scene has it, in another process's `shown` world."""
    from scipy.spatial.transform import Rotation

    values = (displacement[:, 3], Rotation.from_matrix(displacement[:, :3]).as_quat())
    position, orientation = (" ".join(f"{a}: {x:.12g}" for a, x in zip("xyzw", v, strict=False)) for v in values)
    request = f'name: "{FIXED_MODEL}" position {{{position}}} orientation {{{orientation}}}'
    command = ["gz", "service", "-s", f"/world/{world}/set_pose", "--req", request, "--timeout", "10000"]
    command += ["--reqtype", "gz.msgs.Pose", "--reptype", "gz.msgs.Boolean"]
    done = subprocess.run(command, capture_output=True, text=True)
    if "data: true" not in done.stdout:
        raise OSError(f"Gazebo has not moved the fixed object: {' '.join((done.stdout + done.stderr).split())}")
