"""Fitting the fixed object's pose and the grasp to poses of the real arm."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

from arl_common.errors import InputError
from arl_common.inputs import Checked
from rade_sim.collision.geometry import Geometry
from rade_sim.collision.kernels.kinematics import FLANGE
from rade_sim.planning import ik
from rade_sim.scene.placement import moved
from rade_sim.scene.schema import Pose, Scene, check_limits
from rade_sim.task.pose_error import displacements
from rade_sim.task.rules import Rules
from rade_sim.task.settings import TaskSettings

# Standard deviations, in metres and radians: of a touch, of a start taught again, and of the scene's own values.
TOUCH_ERROR = 0.0003
TAUGHT_ERROR = np.repeat([0.002, 0.02], 3)
PRIOR = np.repeat([0.01, 0.05, 0.002, 0.02], 3)  # the fixed object's shift and turn, then the grasp's
ITERATIONS = 12
BACK_OFF = (0.0, 0.002, 0.004, 0.008, 0.012, 0.018)
_WAYS = np.array([way for way in np.ndindex(3, 3, 3) if way != (1, 1, 1)]) - 1.0


class Poses(Checked):
    """A file of poses of the real arm."""

    touches: list[Pose] = []  # at which the held object just touches the fixed one
    starts: list[Pose] = []  # the scene's training starts, in their order, taught again


class Fit(NamedTuple):
    """Offsets are a shift, then a rotation vector about the object's centre: the fixed object's, then the grasp's."""

    offsets: np.ndarray  # (12,)
    deviations: np.ndarray  # how well the poses determine each
    before: np.ndarray  # metres by which each pose misses in the old scene
    after: np.ndarray  # and in the new one


class Calibration:
    """Least squares, in which the scene's own values hold whatever the poses leave open."""

    def __init__(self, scene: Scene, poses: Poses, source: object) -> None:
        self._scene, self._geometry = scene, Geometry(scene)
        self._touches, self._taught = (np.array(part).reshape(-1, 7) for part in (poses.touches, poses.starts))
        if len(self._touches) < 3 and not len(self._taught):
            raise InputError(f"{source}: needs at least three touches, or one start taught again")
        if len(self._taught) > len(scene.starts.get("train", [])):
            raise InputError(f"{source}: starts: has more than the scene has training starts")
        for name, values in poses:
            check_limits(values, scene.robot.arm, f"{source}: {name}")

    def _transforms(self, offsets: np.ndarray) -> list[np.ndarray]:
        centres = self._scene.fixed.centre, self._scene.held.centre
        return [
            ik.homogeneous(displacements(offsets[None, at : at + 6], np.array(centre))[0])
            for at, centre in zip((0, 6), centres, strict=True)
        ]

    def _flanges(self, poses: np.ndarray) -> np.ndarray:
        return ik.homogeneous(self._geometry.frames(poses)[:, FLANGE])

    def _contacts(self, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return for each touch the closest point in the held object's frame and in the fixed one's, and the normal.

        Objects that overlap have no closest points, so they are first drawn apart in whichever way is shortest.
        """
        (fixed, grasp), flanges, found = (
            self._transforms(offsets),
            self._flanges(self._touches),
            list[tuple[np.ndarray, ...]](),
        )
        for pose, flange in zip(self._touches, flanges, strict=True):
            relative = flange @ np.linalg.inv(flange @ grasp) @ fixed  # both changes, as one of the fixed object
            for distance in BACK_OFF:
                tried = np.tile(relative, (len(_WAYS), 1, 1))
                tried[:, :3, 3] += distance * _WAYS / np.linalg.norm(_WAYS, axis=1, keepdims=True)
                nearest = self._geometry.between_objects(np.tile(pose, (len(tried), 1)), tried[:, :3].copy())
                if nearest.clearances[best := nearest.clearances.argmax()] > TOUCH_ERROR:
                    break
            else:
                raise InputError(
                    f"touches[{len(found)}]: the objects overlap too deeply; bring the scene nearer by hand"
                )
            here, there = np.column_stack([nearest.points[best], [1, 1]])
            normal = np.linalg.solve(tried[best], here - there)[:3]
            found.append(
                (
                    np.linalg.solve(flange, here),
                    np.linalg.solve(tried[best], there),
                    np.append(normal / np.linalg.norm(normal), 0),
                )
            )
        held, other, normals = np.array(found).reshape(-1, 3, 4).transpose(1, 0, 2)
        return held, other, normals

    def _misses(self, offsets: np.ndarray, contacts: tuple[np.ndarray, ...]) -> tuple[np.ndarray, np.ndarray]:
        """Return each touch's gap, and each taught start's shift and turn (n, 6) from where the scene has it."""
        (fixed, grasp), (held, other, normals) = self._transforms(offsets), contacts
        touching, taught = (
            np.linalg.inv(fixed) @ self._flanges(poses) @ grasp for poses in (self._touches, self._taught)
        )
        gaps = (((touching @ held[..., None])[..., 0] - other) * normals).sum(1)
        if not len(taught):
            return gaps, np.empty((0, 6))
        meant = self._flanges(self._scene.find_starts("train")[: len(taught)])
        turns = Rotation.from_matrix(taught[:, :3, :3] @ meant[:, :3, :3].transpose(0, 2, 1)).as_rotvec()
        return gaps, np.hstack([((taught - meant) @ [*self._scene.held.centre, 1])[:, :3], turns])

    def _residuals(self, offsets: np.ndarray, contacts: tuple[np.ndarray, ...]) -> np.ndarray:
        gaps, errors = self._misses(offsets, contacts)
        return np.concatenate([gaps / TOUCH_ERROR, (errors / TAUGHT_ERROR).ravel(), offsets / PRIOR])

    def _metres(self, offsets: np.ndarray) -> np.ndarray:
        gaps, errors = self._misses(offsets, self._contacts(offsets))
        return np.append(gaps, np.linalg.norm(errors[:, :3], axis=1))

    def fit(self) -> Fit:
        """Fit the offsets, finding the closest points anew each time."""
        offsets = np.zeros(12)
        for number in range(ITERATIONS):
            solution = least_squares(self._residuals, offsets, x_scale=PRIOR, args=(self._contacts(offsets),))
            offsets = (
                (offsets + solution.x) / 2 if number < ITERATIONS // 2 else solution.x
            )  # at first, contacts may change
        deviations = np.sqrt(np.diag(np.linalg.inv(solution.jac.T @ solution.jac)))
        return Fit(offsets, deviations, self._metres(np.zeros(12)), self._metres(offsets))

    def scene(self, offsets: np.ndarray) -> tuple[Scene, dict[str, str]]:
        """Return the scene with its objects moved, and each start moved so that they are to each other as they were.

        A start at which no trial can then begin is dropped. Also return the names of those, each with its reason.
        """
        (fixed, grasp), old = self._transforms(offsets), self._scene
        values = {"fixed": moved(old.fixed, fixed), "held": moved(old.held, grasp), "starts": {}}
        rules = Rules(Scene.parse(dict(old) | values, old.name), TaskSettings.of_an_arm())
        starts, dropped = {}, {}
        for name in old.starts:
            poses = old.find_starts(name)
            flanges = fixed @ self._flanges(poses) @ np.linalg.inv(grasp)
            poses, usable = ik.solve(self._geometry, flanges, poses, rules.limits - 1e-4)
            poses = poses.round(4)
            for k, pose in enumerate(poses):
                if not usable[k]:
                    dropped[f"starts.{name}[{k}]"] = "the arm cannot reach it where the object now is"
                elif problem := rules.start_problem(pose[None]):
                    dropped[f"starts.{name}[{k}]"], usable[k] = problem[1], False
            if usable.any():
                starts[name] = poses[usable]
        return rules.scene.with_starts(starts), dropped
