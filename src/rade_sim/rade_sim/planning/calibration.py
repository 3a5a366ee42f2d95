"""Fitting the fixed object's pose and the grasp to configurations of the real arm."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.optimize import least_squares
from scipy.spatial.transform import Rotation

from arl_common.errors import InputError
from arl_common.inputs import Checked
from arl_common.process import printable
from rade_sim.collision import ik
from rade_sim.collision.geometry import Geometry
from rade_sim.collision.kernels.kinematics import FLANGE
from rade_sim.scene.placement import moved
from rade_sim.scene.schema import Configuration, Scene, check_limits
from rade_sim.scene.writing import write_new_scene
from rade_sim.task.pose_error import bounds, displacements
from rade_sim.task.rules import Rules
from rade_sim.task.settings import TaskSettings

# Standard deviations, in metres and radians: of a touch, of a start taught again, and of the scene's own values.
TOUCH_ERROR = 0.0003
TAUGHT_ERROR = np.repeat([0.002, 0.02], 3)
PRIOR = np.repeat([0.01, 0.05, 0.002, 0.02], 3)  # the fixed object's shift and rotation, then the grasp's
ITERATIONS = 12
BACK_OFF = (0.0, 0.002, 0.004, 0.008, 0.012, 0.018)  # metres by which overlapping objects are drawn apart, in order
_DIRECTIONS = np.array([way for way in np.ndindex(3, 3, 3) if way != (1, 1, 1)]) - 1.0


class RecordedConfigurations(Checked):
    """A file of configurations of the real arm, each of seven angles in radians."""

    touches: list[Configuration] = []  # at which the held object just touches the fixed one
    starts: list[Configuration] = []  # the scene's training starts, in their order, taught again


class Fit(NamedTuple):
    """Offsets are a shift, then a rotation vector about the object's centre: the fixed object's, then the grasp's."""

    offsets: np.ndarray  # (12,)
    deviations: np.ndarray  # how well the configurations determine each
    before: np.ndarray  # metres by which each configuration misses in the old scene
    after: np.ndarray  # and in the new one


class Calibration:
    """Least squares, in which the scene's own values hold whatever the configurations leave open."""

    def __init__(self, scene: Scene, recorded: RecordedConfigurations, source: object) -> None:
        self._scene = scene
        self._geometry = Geometry(scene)
        self._touches = np.array(recorded.touches).reshape(-1, 7)
        self._taught = np.array(recorded.starts).reshape(-1, 7)
        if len(self._touches) < 3 and not len(self._taught):
            raise InputError(f"{source}: needs at least three touches, or one start taught again")
        if len(self._taught) > len(scene.starts.get("train", [])):
            raise InputError(f"{source}: starts: has more than the scene has training starts")
        for name, values in recorded:
            check_limits(values, scene.robot.arm, f"{source}: {name}")

    def _flanges(self, joints: np.ndarray) -> np.ndarray:
        return ik.homogeneous(self._geometry.frames(joints)[:, FLANGE])

    def _contacts(self, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return for each touch the closest point in the held object's frame and in the fixed one's, and the normal.

        Objects that overlap have no closest points, so they are first drawn apart in whichever way is shortest.
        """
        fixed, grasp = _transforms(self._scene, offsets)
        flanges = self._flanges(self._touches)
        found: list[tuple[np.ndarray, ...]] = []
        for configuration, flange in zip(self._touches, flanges, strict=True):
            relative = flange @ np.linalg.inv(flange @ grasp) @ fixed  # both changes, as one of the fixed object
            for distance in BACK_OFF:
                tried = np.tile(relative, (len(_DIRECTIONS), 1, 1))
                tried[:, :3, 3] += distance * _DIRECTIONS / np.linalg.norm(_DIRECTIONS, axis=1, keepdims=True)
                nearest = self._geometry.between_objects(np.tile(configuration, (len(tried), 1)), tried[:, :3].copy())
                best = nearest.clearances.argmax()
                if nearest.clearances[best] > TOUCH_ERROR:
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
        """Return each touch's gap, and each taught start's shift and rotation (n, 6) from where the scene has it."""
        fixed, grasp = _transforms(self._scene, offsets)
        held, other, normals = contacts
        touching = np.linalg.inv(fixed) @ self._flanges(self._touches) @ grasp
        taught = np.linalg.inv(fixed) @ self._flanges(self._taught) @ grasp
        gaps = (((touching @ held[..., None])[..., 0] - other) * normals).sum(1)
        if not len(taught):
            return gaps, np.empty((0, 6))
        meant = self._flanges(self._scene.find_starts("train")[: len(taught)])
        rotations = Rotation.from_matrix(taught[:, :3, :3] @ meant[:, :3, :3].transpose(0, 2, 1)).as_rotvec()
        return gaps, np.hstack([((taught - meant) @ [*self._scene.held.centre, 1])[:, :3], rotations])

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
            contacts_may_change = number < ITERATIONS // 2  # so at first it goes only half of the way
            offsets = (offsets + solution.x) / 2 if contacts_may_change else solution.x
        deviations = np.sqrt(np.diag(np.linalg.inv(solution.jac.T @ solution.jac)))
        return Fit(offsets, deviations, self._metres(np.zeros(12)), self._metres(offsets))


def _transforms(scene: Scene, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the matrices (4, 4) by which `offsets` (12,) move the fixed object and the grasp."""
    [fixed] = displacements(offsets[None, :6], np.array(scene.fixed.centre))
    [grasp] = displacements(offsets[None, 6:], np.array(scene.held.centre))
    return ik.homogeneous(fixed), ik.homogeneous(grasp)


def calibrated_scene(old: Scene, offsets: np.ndarray) -> tuple[Scene, dict[str, str]]:
    """Return the scene with its objects moved by `offsets` (12,), and each start so that they are as they were.

    A start at which no trial can then begin is dropped. Also return the names of those, each with its reason.
    """
    fixed, grasp = _transforms(old, offsets)
    geometry = Geometry(old)
    values = {"fixed": moved(old.fixed, fixed), "held": moved(old.held, grasp), "starts": {}}
    rules = Rules(Scene.parse(dict(old) | values, old.name), TaskSettings.of_an_arm())
    starts, dropped = {}, {}
    for name in old.starts:
        joints = old.find_starts(name)
        flanges = fixed @ ik.homogeneous(geometry.frames(joints)[:, FLANGE]) @ np.linalg.inv(grasp)
        joints, usable = ik.solve(geometry, flanges, joints, rules.limits - 1e-4)
        joints = joints.round(4)
        for k, configuration in enumerate(joints):
            if not usable[k]:
                dropped[f"starts.{name}[{k}]"] = "the arm cannot reach it where the object now is"
            elif problem := rules.start_problem(configuration[None]):
                dropped[f"starts.{name}[{k}]"] = problem[1]
                usable[k] = False
        if usable.any():
            starts[name] = joints[usable]
    return rules.scene.with_starts(starts), dropped


def dropped_lines(dropped: dict[str, str]) -> list[str]:
    """Return a sentence for each start that `calibrated_scene` has dropped."""
    return [printable(f"Dropped {start} of the old scene: {reason}.") for start, reason in dropped.items()]


def write_learned_scene(path: Path, scene: Scene, offset: np.ndarray, spread: np.ndarray) -> list[str]:
    """Write a new scene with the fixed object at the `offset` (6,) that touch has found, to within `spread` (6,).

    Return the lines at its head, which say how sure that is.
    """
    learned, dropped = calibrated_scene(scene, np.append(offset, np.zeros(6)))
    scales = np.repeat([1000, 180 / np.pi], 3)
    cells = [f"{value:.1f} ± {error:.1f}" for value, error in zip(offset * scales, spread * scales, strict=True)]
    needed = np.ceil((2 * spread / bounds(1)).max())
    lines = [
        "Calibrated by touch. The fixed object's change, with its standard deviations:",
        f"shift along x, y and z: {', '.join(cells[:3])} mm; turn about them: {', '.join(cells[3:])} degrees.",
        f"Twice those deviations are within a doubt, or a pose error, of {needed:.0f} mm.",
        *dropped_lines(dropped),
    ]
    write_new_scene(path, learned, *lines)
    return lines
