"""MoveIt as a planner. It runs in a `PlannerProcess`, and every path is checked before it is used."""

import copy
import itertools
import json
import os
import secrets
import tempfile
import time
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import trimesh
from ament_index_python import get_package_share_path
from geometry_msgs.msg import Point, Pose, Quaternion
from moveit.planning import MoveItPy
from moveit_msgs.msg import AttachedCollisionObject, CollisionObject
from scipy.spatial.transform import Rotation
from shape_msgs.msg import Mesh, MeshTriangle, SolidPrimitive

from arl_common.inputs import read_yaml
from arl_common.process import LOOPBACK
from rade_sim.planning.free_space import FreeSpace
from rade_sim.robot.model import JOINT_NAMES
from rade_sim.scene.description import robot_description
from rade_sim.scene.parts import FIXED_OBJECT, FLOOR, HELD_OBJECT, robot_parts, world_parts
from rade_sim.scene.schema import Scene
from rade_sim.scene.shapes import UNROTATED, Box, Solid, Wire
from rade_sim.scene.surfaces import triangles
from rade_sim.task.margins import DISPLACED_MARGIN, Margins, slack

GROUP = "arm"
SURPLUS = 0.002  # metres more than is asked for, as MoveIt looks only at some configurations of a move


def _pose(centre: Sequence[float] | np.ndarray, rotation: Rotation | None = None) -> Pose:
    quaternion = (0, 0, 0, 1) if rotation is None else rotation.as_quat()
    return Pose(
        position=Point(**dict(zip("xyz", map(float, centre), strict=True))),
        orientation=Quaternion(**dict(zip("xyzw", map(float, quaternion), strict=True))),
    )


def _placed(transform: np.ndarray) -> Pose:
    return _pose(transform[:, 3], Rotation.from_matrix(transform[:, :3]))


def _primitives(shape: Wire | Box, margin: float) -> Iterator[tuple[SolidPrimitive, Pose]]:
    if isinstance(shape, Box):
        yield (
            SolidPrimitive(type=SolidPrimitive.BOX, dimensions=np.add(shape.size, 2 * margin).tolist()),
            _pose(shape.centre),
        )
        return
    for point in set(shape.points):
        yield SolidPrimitive(type=SolidPrimitive.SPHERE, dimensions=[shape.radius + margin]), _pose(point)
    for a, b in itertools.pairwise(np.array(shape.points)):
        if length := float(np.linalg.norm(b - a)):
            sizes = [length, shape.radius + margin]
            along = Rotation.align_vectors(b - a, (0, 0, 1))[0]
            yield SolidPrimitive(type=SolidPrimitive.CYLINDER, dimensions=sizes), _pose((a + b) / 2, along)


def _mesh(shape: Solid, margin: float) -> Mesh:
    mesh = trimesh.Trimesh(**trimesh.triangles.to_kwargs(triangles(shape)))
    return Mesh(
        vertices=[_pose(vertex).position for vertex in mesh.vertices + margin * mesh.vertex_normals],
        triangles=[MeshTriangle(vertex_indices=face) for face in mesh.faces.tolist()],
    )


def _object(name: str, frame: str, shapes: Sequence[Solid], margin: float) -> CollisionObject:
    solid = CollisionObject(id=name, operation=CollisionObject.ADD)
    solid.header.frame_id = frame
    for shape in shapes:
        if isinstance(shape, Wire) or (isinstance(shape, Box) and shape.rpy == UNROTATED):
            for primitive, pose in _primitives(shape, margin):
                solid.primitives.append(primitive)
                solid.primitive_poses.append(pose)
        else:
            solid.meshes.append(_mesh(shape, margin))
            solid.mesh_poses.append(Pose())
    return solid


class MoveItPlanner:
    """Plans with the held object attached, among surroundings that are grown by the margins."""

    def __init__(self, scene: Scene, seconds: float) -> None:
        self._scene = scene
        self._space = FreeSpace(scene)
        self._seconds = seconds
        os.environ |= LOOPBACK
        folder = get_package_share_path("iiwa_bringup") / "config"
        parameters = read_yaml(folder / "moveit.yaml")
        parameters["plan_request_params"]["planning_time"] = float(seconds)
        limits = {
            name: {
                "has_position_limits": True,
                "min_position": -limit,
                "max_position": limit,
                "has_acceleration_limits": True,
                "max_acceleration": scene.robot.arm.acceleration,
            }
            for name, limit in zip(JOINT_NAMES, self._space.limits.tolist(), strict=True)
        }
        parameters |= {
            "robot_description": robot_description(scene, held="false"),
            "robot_description_semantic": (folder / "iiwa.srdf").read_text("utf-8"),
            "robot_description_planning": {"joint_limits": limits},
        }
        with tempfile.NamedTemporaryFile("w", suffix=".yaml", encoding="utf-8") as file:
            file.write(json.dumps({"/**": {"ros__parameters": parameters}}))  # `config_dict` is missed in a namespace
            file.flush()
            # A namespace of its own keeps a driver's joint states, and other planners' scenes, out of this one.
            self._moveit = MoveItPy("planner", f"/arl_planner_{secrets.token_hex(4)}", [file.name])
        self._component = self._moveit.get_planning_component(GROUP)

    def plan(self, start: np.ndarray, goal: np.ndarray, margins: Margins) -> np.ndarray | None:
        """Return the first of MoveIt's paths that passes the swept check, or None if the time runs out."""
        states = self._set_scene(margins, np.array([start, goal]))
        deadline = time.monotonic() + self._seconds
        while time.monotonic() < deadline:
            self._component.set_start_state(robot_state=states[0])
            self._component.set_goal_state(robot_state=states[1])
            if not (result := self._component.plan()):
                return None
            trajectory = result.trajectory.get_robot_trajectory_msg().joint_trajectory
            order = [trajectory.joint_names.index(name) for name in JOINT_NAMES]
            waypoints = np.array([point.positions for point in trajectory.points])[:, order]
            path = self._space.shortcut(np.vstack([start, waypoints, goal]), margins)
            if path is not None:
                return path
        return None

    def _surroundings(self, margins: Margins, ends: np.ndarray) -> Iterator[CollisionObject]:
        """Yield the surroundings, and the fixed object at each extreme pose, grown so as to leave `ends` clear."""
        geometry = self._space.geometry
        parts = world_parts(self._scene) | {"floor": [FLOOR]}
        surplus = min(SURPLUS, float(slack(geometry, ends, margins).min()) / 2)
        for name, shapes in parts.items():
            solid = _object(name, "world", shapes, margins.nominal + surplus)
            if name == FIXED_OBJECT:
                solid.pose = _placed(margins.believed_pose(geometry.fixed_centre)[0])
            yield solid
        fixed = _object(FIXED_OBJECT, "world", parts[FIXED_OBJECT], DISPLACED_MARGIN + surplus)
        for index, transform in enumerate(margins.extreme_poses(geometry.fixed_centre)):
            displaced = copy.copy(fixed)
            displaced.id = f"{FIXED_OBJECT} {index}"
            displaced.pose = _placed(transform)
            yield displaced

    def _set_scene(self, margins: Margins, ends: np.ndarray) -> list[Any]:
        """Return the joints `ends` (2, 7) as states that carry the held object. A state made afresh would not."""
        held = _object("held", "gripper", robot_parts(self._scene)[HELD_OBJECT][1], 0)
        with self._moveit.get_planning_scene_monitor().read_write() as world:
            world.remove_all_collision_objects()
            for solid in self._surroundings(margins, ends):
                world.apply_collision_object(solid)
                world.allowed_collision_matrix.set_entry(solid.id, "link_0", True)
            touching = ["gripper", "link_6"]
            world.process_attached_collision_object(
                AttachedCollisionObject(link_name="gripper", object=held, touch_links=touching)
            )
            world.current_state.update()
            states = [copy.copy(world.current_state) for _ in ends]
        for state, joints in zip(states, ends.tolist(), strict=True):
            # No arrays: Jazzy's moveit_py is built with a pybind11 that crashes on those of NumPy 2.
            state.joint_positions = dict(zip(JOINT_NAMES, joints, strict=True))
            state.update()
        return states
