"""Planning a way between two poses, for arms that cannot jump. No plan is used before it has passed the sweep."""

import itertools
from typing import Protocol

import numpy as np

from rade_sim.geometry import CLEAR, TOUCH, Geometry
from rade_sim.inputs import InputError
from rade_sim.scene import Scene
from rade_sim.seeding import generator

MARGIN = 0.005
GOAL_DRAWS, GOAL_CLEARANCE, GOAL_SURPLUS = 4000, 0.02, 0.01
_WORKSPACE_STEP = 0.02  # radians between looks at the workspace


class PlanningError(InputError):
    """No clear way was found."""


class Planner(Protocol):
    """Anything that proposes paths."""

    def plan(self, start: np.ndarray, goal: np.ndarray, margin: float) -> np.ndarray | None:
        """Return poses (n, 7) from `start` to `goal` whose straight moves should keep `margin` (m), or None."""


def subdivided(path: np.ndarray, step: float) -> np.ndarray:
    """Return the same path with poses added, so that no joint turns more than `step` between two."""
    parts = [np.linspace(a, b, 2 + int(np.abs(b - a).max() / step))[1:] for a, b in itertools.pairwise(path)]
    return np.vstack([path[:1], *parts])


class FreeSpace:
    """Where a planned path may go: within the joint limits, clear, and with the held centre in the workspace."""

    def __init__(self, scene: Scene) -> None:
        self.scene, self.geometry, arm = scene, Geometry(scene), scene.robot.arm
        self.limits = (arm.limits + arm.driven_limits) / 2  # so that a path can begin where a policy has left the arm

    def inside(self, poses: np.ndarray) -> np.ndarray:
        """Tell at which poses the held centre is in the workspace."""
        centres, workspace = self.geometry.held_centres(poses), self.scene.task.workspace
        return np.logical_and.reduce((centres >= workspace.min) & (centres <= workspace.max), axis=1)

    def objection(self, path: np.ndarray, margin: float) -> str | None:
        """Say what is wrong with a path, if anything is."""
        if not (np.abs(path) <= self.limits).all():
            joint = (~(np.abs(path) <= self.limits)).any(0).argmax()
            return f"A{joint + 1} is within half a degree of its limit, or beyond"
        contacts = self.geometry.sweep(path[:-1], path[1:], margins=np.array([margin])).contacts
        if contacts.max() != CLEAR:
            return "the {} touches the {}".format(*self.geometry.pair_names(contacts.max()))
        if not self.inside(subdivided(path, _WORKSPACE_STEP)).all():
            return "the held centre is outside task.workspace"
        return None

    def checked_path(self, planner: Planner, start: np.ndarray, goal: np.ndarray) -> np.ndarray:
        """Return a path that keeps MARGIN, or half the clearance of its ends if that is less."""
        direct = np.array([start, goal])
        for pose, verb in ((start, "begin"), (goal, "end")):
            if objection := self.objection(np.array([pose, pose]), 0):
                raise PlanningError(f"no path can {verb} at {pose.round(3).tolist()}, where {objection}")
        margin = float(np.clip(self.geometry.nearest(direct).clearances.min() / 2, 0, MARGIN))
        if not self.objection(direct, margin):
            return direct
        path = planner.plan(start, goal, margin + 2 * TOUCH)
        if path is None or (path[[0, -1]] != direct).any() or self.objection(path, margin):
            found = "no path" if path is None else "only a path that fails the sweep"
            raise PlanningError(f"the planner found {found} from {start.round(3).tolist()} to {goal.round(3).tolist()}")
        return path

    def free_pose(self, near: np.ndarray) -> np.ndarray:
        """Return a pose near another at which the task is done, and well clear of everything."""
        rng, far = generator(0, "free poses"), self.scene.task.success_distance + GOAL_SURPLUS
        poses = near + rng.normal(size=(GOAL_DRAWS, 7)) * rng.uniform(0.1, 1.2, (GOAL_DRAWS, 1))
        poses = poses[(np.abs(poses) <= self.limits).all(1)]
        apart = np.linalg.norm(self.geometry.held_centres(poses) - self.scene.fixed.centre, axis=1)
        poses = poses[(apart >= far) & self.inside(poses)]
        for pose in poses[np.linalg.norm(poses - near, axis=1).argsort()]:
            if self.geometry.nearest(pose[None]).clearances[0] >= GOAL_CLEARANCE:
                return np.array(pose)
        raise PlanningError(
            "found no clear pose in task.workspace at which the objects are task.success_distance apart"
        )

    def escape(self, planner: Planner, start: np.ndarray) -> np.ndarray:
        """Return a checked path from a start to a free pose."""
        return self.checked_path(planner, start, self.free_pose(start))
