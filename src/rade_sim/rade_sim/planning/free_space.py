"""Planning paths in joint space, for arms that cannot teleport. No plan is used before it passes the swept check."""

import itertools
from typing import Protocol

import numpy as np

from arl_common.errors import InputError
from arl_common.seeding import generator
from rade_sim.collision.geometry import CLEAR, TOUCH, Geometry
from rade_sim.scene.schema import Scene
from rade_sim.task.margins import Margins, displaced_contact, slack
from rade_sim.task.shield import Shield

MARGIN = 0.005  # metres
# Backing off from what is too near.
BACK_OFF_DELTA = 0.004  # radians, the largest change of a joint in one move
BACK_OFF_MOVES = 25
BACK_OFF_TRIES = 24  # for each move
# The search for a configuration at which the task is done.
GOAL_DRAWS = 4000
GOAL_CLEARANCE = 0.02  # metres
GOAL_SURPLUS = 0.01  # metres beyond the success distance
_BARE = Margins(0)  # with the fixed object where the scene has it
_WORKSPACE_SPACING = 0.02  # radians between looks at the workspace


class PlanningError(InputError):
    """No clear way was found."""


class Planner(Protocol):
    """Anything that proposes paths."""

    def plan(self, start: np.ndarray, goal: np.ndarray, margins: Margins) -> np.ndarray | None:
        """Return waypoints (n, 7) from `start` to `goal` whose straight moves should keep `margins`, or None."""


def subdivided(path: np.ndarray, max_delta: float) -> np.ndarray:
    """Return the same path (n, 7) with waypoints added, so that no joint's delta exceeds `max_delta` (rad)."""
    parts = [np.linspace(a, b, 2 + int(np.abs(b - a).max() / max_delta))[1:] for a, b in itertools.pairwise(path)]
    return np.vstack([path[:1], *parts])


def _stricter(margins: Margins) -> Margins:
    """Return what to ask of a planner, so that its path passes either way. A swept check is exact only to TOUCH."""
    surplus = 2 * TOUCH
    pose_error = margins.pose_error + 1000 * surplus if margins.pose_error else 0
    return margins._replace(nominal=margins.nominal + surplus, pose_error=pose_error)


def _keeping(margins: Margins) -> str:
    return f"keeps {margins.nominal * 1000:g} mm clear and allows for a pose error of {margins.pose_error:g} mm"


class FreeSpace:
    """Where a planned path may go: within the joint limits, clear, and with the held centre in the workspace.

    The fixed object is wherever the `Margins` of a question place it.
    """

    def __init__(self, scene: Scene) -> None:
        self.scene = scene
        self.geometry = Geometry(scene)
        self.limits = scene.robot.arm.path_limits

    def inside(self, joints: np.ndarray) -> np.ndarray:
        """Tell at which of `joints` (n, 7) the held centre is in the workspace."""
        return self.geometry.in_workspace(self.geometry.held_centres(joints))

    def clearances(self, joints: np.ndarray, margins: Margins) -> np.ndarray:
        """Return the clearances (n,) at `joints` (n, 7), in metres."""
        return self.geometry.nearest(joints, margins.believed_pose(self.geometry.fixed_centre)).clearances

    def violation(self, path: np.ndarray, margins: Margins) -> str | None:
        """Say what is wrong with a path (n, 7), if anything is."""
        within = (np.abs(path) <= self.limits).all(0)  # false for a NaN too
        if not within.all():
            joint = within.argmin()
            return f"A{joint + 1} is within 1.5 degrees of its limit, or beyond"
        believed = margins.believed_pose(self.geometry.fixed_centre)
        contact = self.geometry.swept_check(path[:-1], path[1:], believed, np.array([margins.nominal])).contacts.max()
        if contact != CLEAR:
            return "the {} touches the {}".format(*self.geometry.pair_names(contact))
        if not self.inside(subdivided(path, _WORKSPACE_SPACING)).all():
            return "the held centre is outside task.workspace"
        contact = displaced_contact(self.geometry, path[:-1], path[1:], margins)
        if contact != CLEAR:
            return "the pose error could put the {1} in the way of the {0}".format(*self.geometry.pair_names(contact))
        return None

    def checked_path(self, planner: Planner, start: np.ndarray, goal: np.ndarray, place: Margins = _BARE) -> np.ndarray:
        """Return a path that keeps MARGIN, or half the clearance of its ends if that is less. It is not for an arm.

        Of `place`, only the placement counts.
        """
        self._check_ends(start, goal, place)
        margins = Margins(self._roomy_margin(start, goal, place), placement=place.placement)
        return self._plan(planner, start, goal, margins)

    def travel_path(self, planner: Planner, start: np.ndarray, goal: np.ndarray, margins: Margins) -> np.ndarray:
        """Return a path for an arm, which keeps `margins` as well as the margin of a `checked_path`.

        If the arm is too near to something, it first backs off. If the goal is, the path ends just short of it.
        """
        self._check_ends(start, goal, margins)
        leaving = self.back_off(start, margins)
        end = self.back_off(goal, margins)[-1]
        wanted = margins._replace(nominal=max(margins.nominal, self._roomy_margin(leaving[-1], end, margins)))
        return np.vstack([leaving[:-1], self._plan(planner, leaving[-1], end, wanted)])

    def _roomy_margin(self, start: np.ndarray, goal: np.ndarray, margins: Margins) -> float:
        return float(np.clip(self.clearances(np.array([start, goal]), margins).min() / 2, 0, MARGIN))

    def shortcut(self, waypoints: np.ndarray, margins: Margins) -> np.ndarray | None:
        """Keep as few `waypoints` (n, 7) as make a path within `margins`, since an arm stops at each; else None."""
        kept = [0]
        while kept[-1] < len(waypoints) - 1:
            ahead = range(len(waypoints) - 1, kept[-1], -1)
            reached = next((k for k in ahead if not self.violation(waypoints[[kept[-1], k]], margins)), None)
            if reached is None:
                return None
            kept.append(reached)
        return waypoints[kept]

    def back_off(self, start: np.ndarray, margins: Margins) -> np.ndarray:
        """Return a short path (n, 7) from `start` to joints that keep `margins`, on which nothing comes nearer.

        It is `start` alone if that keeps them already.
        """
        geometry = self.geometry
        wanted = _stricter(margins)
        rng = generator(0, "backing off")
        path = [start]
        best = slack(geometry, start[None], wanted)[0]
        for _ in range(BACK_OFF_MOVES):
            if best >= 2 * TOUCH:
                break
            targets = path[-1] + BACK_OFF_DELTA * rng.uniform(-1, 1, (BACK_OFF_TRIES, 7))
            targets = targets[(np.abs(targets) <= self.scene.robot.arm.driven_limits).all(1) & self.inside(targets)]
            shield = Shield(geometry, margins, path[-1][None], margins.believed)
            targets = targets[shield.allows(np.zeros(len(targets), int), targets)]
            if len(targets) == 0:
                continue
            slacks = slack(geometry, targets, wanted)
            if slacks.max() > best:
                path.append(targets[slacks.argmax()])
                best = slacks.max()
        if best < 2 * TOUCH:
            raise PlanningError(f"no pose near {start.round(3).tolist()} {_keeping(margins)}")
        return np.array(path)

    def _check_ends(self, start: np.ndarray, goal: np.ndarray, margins: Margins) -> None:
        for joints, verb in ((start, "begin"), (goal, "end")):
            if violation := self.violation(np.array([joints, joints]), Margins(0, placement=margins.placement)):
                raise PlanningError(f"no path can {verb} at {joints.round(3).tolist()}, where {violation}")

    def _plan(self, planner: Planner, start: np.ndarray, goal: np.ndarray, margins: Margins) -> np.ndarray:
        direct = np.array([start, goal])
        if not self.violation(direct, margins):
            return direct
        path = planner.plan(start, goal, _stricter(margins))
        if path is None or (path[[0, -1]] != direct).any() or self.violation(path, margins):
            found = "no path" if path is None else "only a path that fails the sweep"
            ends = f"from {start.round(3).tolist()} to {goal.round(3).tolist()}"
            demand = f"; it needs one that {_keeping(margins)}" if margins.pose_error else ""
            raise PlanningError(f"the planner found {found} {ends}{demand}")
        return path

    def free_configuration(self, near: np.ndarray, place: Margins = _BARE) -> np.ndarray:
        """Return a configuration (7,) close to `near` at which the task is done, and well clear of everything."""
        rng = generator(0, "free poses")
        far = self.scene.task.success_distance + GOAL_SURPLUS
        candidates = near + rng.normal(size=(GOAL_DRAWS, 7)) * rng.uniform(0.1, 1.2, (GOAL_DRAWS, 1))
        candidates = candidates[(np.abs(candidates) <= self.limits).all(1)]
        centre = self.geometry.fixed_centre + place.placement[:3]
        apart = np.linalg.norm(self.geometry.held_centres(candidates) - centre, axis=1)
        candidates = candidates[(apart >= far) & self.inside(candidates)]
        for candidate in candidates[np.linalg.norm(candidates - near, axis=1).argsort()]:
            if self.clearances(candidate[None], place)[0] >= GOAL_CLEARANCE:
                return np.array(candidate)
        raise PlanningError(
            "found no clear pose in task.workspace at which the objects are task.success_distance apart"
        )

    def escape(self, planner: Planner, start: np.ndarray, place: Margins = _BARE) -> np.ndarray:
        """Return a checked path from a start to a configuration at which the task is done."""
        return self.checked_path(planner, start, self.free_configuration(start, place), place)
