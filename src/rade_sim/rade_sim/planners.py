"""The planners: OMPL's wheel, plug-ins of the entry-point group `rade_sim.planners`, and a process to run them."""

import multiprocessing
import os
import signal
import sys
import time
from collections.abc import Callable
from importlib.metadata import entry_points
from importlib.util import find_spec
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

from rade_sim.inputs import InputError
from rade_sim.installed import NEEDS, require
from rade_sim.planning import FreeSpace, Planner
from rade_sim.process import START_SECONDS
from rade_sim.scene import Scene

SECONDS = 60.0
REACH = 0.2  # radians by which a tree grows at a time


class OmplPlanner:
    """OMPL's RRT-Connect, with our sweep as its test of a motion. The same question gets the same path."""

    def __init__(self, scene: Scene, seconds: float = SECONDS) -> None:
        self._space, self._seconds = FreeSpace(scene), seconds

    def plan(self, start: np.ndarray, goal: np.ndarray, margin: float) -> np.ndarray | None:
        """Return a shortened path, or None if the time runs out."""
        from ompl import base, geometric, util

        def clear(a: Any, b: Any) -> bool:
            return not self._space.objection(np.array([a[0:7], b[0:7]]), margin)

        class Swept(base.MotionValidator):  # type: ignore[misc]
            checkMotion = staticmethod(clear)  # noqa: N815 (OMPL's name)

        util.setLogLevel(util.LOG_NONE)  # it warns of a second seed, which does hold for the generators made below
        util.RNG.setSeed(1)
        space, bounds = base.RealVectorStateSpace(7), base.RealVectorBounds(7)
        bounds.low, bounds.high = (-self._space.limits).tolist(), self._space.limits.tolist()
        space.setBounds(bounds)
        setup = geometric.SimpleSetup(space)
        information = setup.getSpaceInformation()
        setup.setStateValidityChecker(lambda state: True)  # the test of a motion includes its ends
        information.setMotionValidator(Swept(information))
        ends = space.allocState(), space.allocState()
        ends[0][0:7], ends[1][0:7] = start.tolist(), goal.tolist()
        setup.setStartAndGoalStates(*ends)
        search = geometric.RRTConnect(information)
        search.setRange(REACH)
        setup.setPlanner(search)
        end = time.thread_time() + self._seconds  # of the processor, so that a busy machine finds the same paths
        setup.solve(base.PlannerTerminationCondition(lambda: time.thread_time() > end))
        if not setup.haveExactSolutionPath():
            return None
        path = setup.getSolutionPath()
        for _ in range(5):  # the arm stops at every waypoint, so fewer are better than smoother
            geometric.PathSimplifier(information).reduceVertices(path)
        return np.array([state[0:7] for state in path.getStates()])


def choose_planner(name: str = "auto") -> str:
    """Return the name of an installed planner. `auto` prefers MoveIt. A planner is named for the module it needs."""
    known = [*sorted(entry_points(group="rade_sim.planners").names), "ompl"]
    if name == "auto":
        name = next((name for name in known if find_spec(name)), "ompl")
    if name not in known:
        raise InputError(f"planner: should be one of auto, {', '.join(known)}, but is {name!r}")
    if not find_spec(name):
        require(*NEEDS.keys() & {name})
        raise InputError(f"planner: {name} is not installed")
    return name


def _serve(pipe: Connection, name: str, scene: Scene, seconds: float, fall_back: bool) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    sys.stderr = os.fdopen(os.dup(2), "w")  # a traceback is shown, but not a library's running commentary
    for stream in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    kind = OmplPlanner if name == "ompl" else entry_points(group="rade_sim.planners")[name].load()
    planners: list[Planner] = (
        [kind(scene, seconds / 4), OmplPlanner(scene, seconds)] if fall_back else [kind(scene, seconds)]
    )
    try:
        pipe.send(None)
        while True:
            question = pipe.recv()
            pipe.send(next((path for planner in planners if (path := planner.plan(*question)) is not None), None))
    except (EOFError, BrokenPipeError):
        os._exit(0)  # moveit_py crashes when it is taken down


class PlannerProcess:
    """A planner in a process of its own, so that it can neither crash nor stall its caller.

    `idle` is called over and over while the planner works. If it raises, the planner is ended.
    With `auto`, OMPL takes over from a plug-in that has found nothing in a quarter of the time.
    """

    def __init__(
        self, name: str, scene: Scene, seconds: float = SECONDS, idle: Callable[[], None] | None = None
    ) -> None:
        self.name = choose_planner(name)
        fall_back = name == "auto" and self.name != "ompl" and bool(find_spec("ompl"))
        self._arguments, self._idle = (self.name, scene, seconds, fall_back), idle
        self._process: Any = None
        self._patience = 2 * seconds + START_SECONDS

    def start(self) -> None:
        """Have the planner loaded, if it is not."""
        if not self._process:
            context = multiprocessing.get_context("spawn")  # a fork hangs once ROS has started
            self._pipe, theirs = context.Pipe()
            self._process = context.Process(target=_serve, args=(theirs, *self._arguments), daemon=True)
            self._process.start()
            theirs.close()
            self._reply()

    def plan(self, start: np.ndarray, goal: np.ndarray, margin: float) -> np.ndarray | None:
        """Return what the planner proposes."""
        self.start()
        self._pipe.send((start, goal, margin))
        return self._reply()

    def _reply(self) -> np.ndarray | None:
        deadline = time.monotonic() + self._patience
        try:
            while not self._pipe.poll(0 if self._idle else 1):
                if time.monotonic() > deadline:
                    raise TimeoutError(f"the {self.name} planner has been silent for {self._patience:g} s")
                if self._idle:
                    self._idle()
            return self._pipe.recv()
        except BaseException as error:
            self.close()
            if isinstance(error, EOFError):
                raise ChildProcessError(f"the {self.name} planner has crashed") from None
            raise

    def close(self) -> None:
        """End the process."""
        if self._process:
            self._process.kill()
            self._process.join()
        self._process = None
