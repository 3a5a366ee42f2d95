"""A scene in MuJoCo, which shares no geometry code or arm data with rade_sim."""

import itertools
from collections.abc import Sequence

import mujoco
import numpy as np

from rade_sim.scene.schema import Scene
from rade_sim.scene.shapes import Shape

AXES = ("0 0 1", "0 1 0", "0 0 1", "0 -1 0", "0 0 1", "0 1 0", "0 0 1")
# Shoulder height, upper arm and forearm; then the radii of the base, upper arm, forearm and wrist.
ARMS = {
    "iiwa7": ((0.34, 0.40, 0.40), (0.130, 0.115, 0.115, 0.092)),
    "iiwa14": ((0.36, 0.42, 0.40), (0.150, 0.132, 0.115, 0.092)),
}
# What each part is (a bit), and the parts that it must not touch.
WORLD, BASE, UPPER, FOREARM = 1, 2, 4, 8
LINKS = ((BASE, 0), (UPPER, WORLD), (FOREARM, WORLD | BASE), (0, WORLD | BASE | UPPER))


def _numbers(values: Sequence[float] | np.ndarray) -> str:
    return " ".join(map(str, values))


def _geoms(shapes: Sequence[Shape], kind: int, avoids: int) -> str:
    text, bits = "", f'contype="{kind}" conaffinity="{avoids}"'
    for shape in shapes:
        if shape.wire:
            for a, b in filter(lambda ends: ends[0] != ends[1], itertools.pairwise(shape.wire.points)):
                text += f'<geom type="capsule" size="{shape.wire.radius}" fromto="{_numbers([*a, *b])}" {bits}/>'
        elif shape.box:
            half = np.divide(shape.box.size, 2)
            text += f'<geom type="box" pos="{_numbers(shape.box.centre)}" size="{_numbers(half)}" '
            text += f'euler="{_numbers(shape.box.rpy)}" {bits}/>'
        elif shape.cylinder:
            ends = _numbers(np.ravel(shape.cylinder.ends))
            text += f'<geom type="cylinder" size="{shape.cylinder.radius}" fromto="{ends}" {bits}/>'
        else:
            raise ValueError("MuJoCo would take a mesh for its convex hull")
    return text


class MujocoWorld:
    """Measures gaps of up to `margin` metres by sampling."""

    def __init__(self, scene: Scene, margin: float = 0.0) -> None:
        lengths, radii = ARMS[scene.robot.model]
        heights = (*lengths, scene.robot.flange)
        links = [
            f'<geom type="capsule" size="{radius}" fromto="0 0 0 0 0 {top}" contype="{kind}" conaffinity="{avoids}"/>'
            for top, radius, (kind, avoids) in zip(heights, radii, LINKS, strict=True)
        ]
        chain = _geoms(scene.robot.gripper, 0, WORLD | BASE | UPPER)
        chain += _geoms(scene.held.shapes, 0, WORLD | BASE | UPPER | FOREARM)
        chain += f'<site name="held" pos="{_numbers(scene.held.centre)}"/><site name="flange"/>'
        for joint in reversed(range(7)):
            height, link = (0, links[joint // 2 + 1]) if joint % 2 else (heights[joint // 2], "")
            inertia = '<inertial pos="0 0 0" mass="1" diaginertia="1 1 1"/>'
            chain = f'<body pos="0 0 {height}"><joint axis="{AXES[joint]}"/>{inertia}{link}{chain}</body>'
        self._model = mujoco.MjModel.from_xml_string(
            f"""<mujoco><compiler angle="radian" eulerseq="XYZ"/>
            <option><flag filterparent="disable"/></option><default><geom margin="{margin}"/></default>
            <worldbody><geom type="plane" size="0 0 1" contype="{WORLD}" conaffinity="0"/>
            {links[0]}{_geoms(scene.obstacles, WORLD, 0)}{chain}
            <body mocap="true">{_geoms(scene.fixed.shapes, WORLD, 0)}</body></worldbody></mujoco>"""
        )
        self._data, self._margin, self._centre = mujoco.MjData(self._model), margin, np.array(scene.fixed.centre)

    def displace(self, offset: Sequence[float]) -> None:
        """Shift the fixed object by offset[:3], and turn it about its centre by the rotation vector offset[3:]."""
        quaternion, turned = np.array([1.0, 0, 0, 0]), np.empty(3)
        mujoco.mju_quatIntegrate(quaternion, np.array(offset[3:]), 1)
        mujoco.mju_rotVecQuat(turned, self._centre, quaternion)
        self._data.mocap_quat[0], self._data.mocap_pos[0] = quaternion, self._centre + offset[:3] - turned

    def position(self, joints: np.ndarray, site: str = "held") -> np.ndarray:
        """Return where the held centre, or the flange, is."""
        self._data.qpos = joints
        mujoco.mj_kinematics(self._model, self._data)
        return self._data.site(site).xpos.copy()

    def touches(self, joints: np.ndarray) -> bool:
        """Tell whether any gap at a pose is under the margin."""
        self._data.qpos = joints
        mujoco.mj_kinematics(self._model, self._data)
        mujoco.mj_collision(self._model, self._data)
        return bool(self._data.ncon)

    def gap(self, joints: np.ndarray) -> float:
        """Return the least gap at a pose, or the margin if that is less."""
        return min(self._margin, self._data.contact.dist.min()) if self.touches(joints) else self._margin

    def samples(self, start: np.ndarray, end: np.ndarray, spacing: float) -> np.ndarray:
        """Return poses along a move, about `spacing` metres of the held object's travel apart."""
        knots = np.linspace(start, end, 5)
        travel = max(
            np.linalg.norm(np.diff([self.position(knot, site) for knot in knots], axis=0), axis=1).sum()
            for site in ("held", "flange")
        )
        return np.linspace(start, end, 2 + int((travel + 0.05 * abs(end[6] - start[6])) / spacing))

    def least_gap(self, start: np.ndarray, end: np.ndarray, spacing: float) -> float:
        """Return the least gap along a move, or the first overlap."""
        least = self._margin
        for joints in self.samples(start, end, spacing):
            if (least := min(least, self.gap(joints))) < 0:
                break
        return least
