"""Planning a way between two poses, for arms that cannot jump. No plan is used before it has passed the sweep."""

import itertools
from typing import Any, Protocol

import numpy as np

from rade_sim.geometry import CLEAR, TOUCH, Geometry
from rade_sim.inputs import InputError
from rade_sim.scene import Scene

MARGIN = 0.005
_WORKSPACE_STEP = 0.02  # radians between looks at the workspace


class PlanningError(InputError):
    """No clear way was found."""


class Planner(Protocol):
    """Anything that proposes paths."""

    def plan(self, start: np.ndarray, goal: np.ndarray, margin: float) -> np.ndarray | None:
        """Return poses (n, 7) from `start` to `goal` whose straight moves should keep `margin` (m), or None."""


def _allowed(scene: Scene, geometry: Geometry, path: np.ndarray, margin: float) -> bool:
    """Tell whether a path keeps the joint limits and the margin, and the held centre stays in the workspace."""
    if (geometry.sweep(path[:-1], path[1:], margins=np.array([margin])).contacts != CLEAR).any():
        return False
    poses = [np.linspace(a, b, 2 + int(np.abs(b - a).max() / _WORKSPACE_STEP)) for a, b in itertools.pairwise(path)]
    centres, workspace = geometry.held_centres(np.vstack(poses)), scene.task.workspace
    inside = (centres >= workspace.min).all() and (centres <= workspace.max).all()
    return bool(inside and (np.abs(path) <= scene.robot.arm.limits).all())


def checked_path(scene: Scene, planner: Planner, start: np.ndarray, goal: np.ndarray) -> np.ndarray:
    """Return a path that keeps MARGIN, or half the clearance of its ends if that is less."""
    geometry, direct = Geometry(scene), np.array([start, goal])
    margin = float(np.clip(geometry.nearest(direct).clearances.min() / 2, 0, MARGIN))

    def passes(path: np.ndarray) -> bool:
        return bool((path[[0, -1]] == direct).all()) and _allowed(scene, geometry, path, margin)

    if passes(direct):
        return direct
    path = planner.plan(start, goal, margin + 2 * TOUCH)
    if path is None or not passes(path):
        found = "no path" if path is None else "only a path that fails the sweep"
        raise PlanningError(f"the planner found {found} from {start.round(3).tolist()} to {goal.round(3).tolist()}")
    return path


class OmplPlanner:
    """OMPL's RRT-Connect, with our sweep as its test of a motion."""

    def __init__(self, scene: Scene, seconds: float = 60.0, reach: float = 0.2) -> None:
        self._scene = scene
        self._geometry, self._limits, self._seconds, self._reach = (
            Geometry(scene),
            scene.robot.arm.limits,
            seconds,
            reach,
        )

    def plan(self, start: np.ndarray, goal: np.ndarray, margin: float) -> np.ndarray | None:
        """Return a shortened path, or None if the time runs out."""
        from ompl import base, geometric, util

        def clear(a: Any, b: Any) -> bool:
            return _allowed(self._scene, self._geometry, np.array([a[0:7], b[0:7]]), margin)

        class Swept(base.MotionValidator):  # type: ignore[misc]
            checkMotion = staticmethod(clear)  # noqa: N815 (OMPL's name)

        util.setLogLevel(util.LOG_ERROR)
        space, bounds = base.RealVectorStateSpace(7), base.RealVectorBounds(7)
        bounds.low, bounds.high = (-self._limits).tolist(), self._limits.tolist()
        space.setBounds(bounds)
        setup = geometric.SimpleSetup(space)
        information = setup.getSpaceInformation()
        setup.setStateValidityChecker(lambda state: clear(state, state))
        information.setMotionValidator(Swept(information))
        ends = space.allocState(), space.allocState()
        ends[0][0:7], ends[1][0:7] = start.tolist(), goal.tolist()
        setup.setStartAndGoalStates(*ends)
        search = geometric.RRTConnect(information)
        search.setRange(self._reach)
        setup.setPlanner(search)
        setup.solve(self._seconds)
        if not setup.haveExactSolutionPath():
            return None
        path = setup.getSolutionPath()
        for _ in range(5):  # the arm stops at every waypoint, so fewer are better than smoother
            geometric.PathSimplifier(information).reduceVertices(path)
        return np.array([state[0:7] for state in path.getStates()])
