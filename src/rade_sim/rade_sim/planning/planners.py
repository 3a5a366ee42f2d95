"""The planners: OMPL's wheel, plug-ins of the entry-point group `rade_sim.planners`, and a process to run them."""

import contextlib
import logging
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

from arl_common.errors import InputError
from arl_common.optional import NEEDS, require
from arl_common.process import START_SECONDS
from rade_sim.planning.free_space import FreeSpace, Planner, PlanningError
from rade_sim.scene.schema import Scene
from rade_sim.task.margins import Margins

PLUG_INS = "rade_sim.planners"
SECONDS = 60.0
REACH = 0.2  # radians by which a tree grows at a time


class OmplPlanner:
    """OMPL's RRT-Connect, with the swept check as its test of a motion. The same question gets the same path."""

    def __init__(self, scene: Scene, seconds: float = SECONDS) -> None:
        self._space, self._seconds = FreeSpace(scene), seconds

    def plan(self, start: np.ndarray, goal: np.ndarray, margins: Margins) -> np.ndarray | None:
        """Return a shortened path, or None if the time runs out."""
        from ompl import base, geometric, util

        def clear(a: Any, b: Any) -> bool:
            return not self._space.violation(np.array([a[0:7], b[0:7]]), margins)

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


def choose_planners(name: str = "auto") -> list[str]:
    """Return the installed planners to try, in order. A planner is named for the module it needs.

    `auto` gives all, and OMPL first: it is the faster, and the same question gets the same path.
    """
    known = ["ompl", *sorted(entry_points(group=PLUG_INS).names)]
    if name == "auto":
        return [name for name in known if find_spec(name)] or choose_planners("ompl")
    if name not in known:
        raise InputError(f"planner: should be one of auto, {', '.join(sorted(known))}, but is {name!r}")
    if not find_spec(name):
        if name in NEEDS:  # then the error can say how to install it
            require(name)
        raise InputError(f"planner: {name} is not installed")
    return [name]


def choose_planner(name: str = "auto") -> str:
    """Return the name of an installed planner: the one asked for, or the best."""
    return choose_planners(name)[0]


def _serve(pipe: Connection, name: str, scene: Scene, seconds: float) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    sys.stderr = os.fdopen(os.dup(2), "w")  # a traceback is shown, but not a library's running commentary
    for stream in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    kind = OmplPlanner if name == "ompl" else entry_points(group=PLUG_INS)[name].load()
    planner: Planner = kind(scene, seconds)
    try:
        pipe.send(None)
        while True:
            pipe.send(planner.plan(*pipe.recv()))
    except (EOFError, ConnectionError):
        os._exit(0)  # moveit_py crashes when it is taken down


class PlannerProcess:
    """A planner in a process of its own, so that it can neither crash nor stall its caller.

    `idle` is called over and over while the planner works. If it raises, the planner is ended.
    A planner that was asked for by name raises `ChildProcessError` if it crashes, and `TimeoutError` if it hangs.
    With `auto`, the next one takes over then, and also when one finds no path in `seconds`.
    """

    def __init__(
        self, name: str, scene: Scene, seconds: float = SECONDS, idle: Callable[[], None] | None = None
    ) -> None:
        self._names = choose_planners(name)
        self._auto = name == "auto"
        self._scene, self._seconds, self._idle = scene, seconds, idle
        self._process: Any = None
        self._loaded: str | None = None
        self._patience = 2 * seconds + START_SECONDS

    def start(self) -> None:
        """Have the first planner loaded, if it is not."""
        self._load(self._names[0])

    def plan(self, start: np.ndarray, goal: np.ndarray, margins: Margins) -> np.ndarray | None:
        """Return the first path that is proposed. With `auto`, no path and a failed planner is a `PlanningError`."""
        failures = []
        for name in self._names.copy():
            try:
                self._load(name)
                with contextlib.suppress(ConnectionError):  # it has just died, which the wait for its reply reports
                    self._pipe.send((start, goal, margins))
                path = self._reply()
                if path is not None:
                    return path
            except (ChildProcessError, TimeoutError) as failure:
                if not self._auto:
                    raise
                logging.getLogger(__name__).warning("%s", failure)
                failures.append(str(failure))
                self._names.remove(name)
                self._names.append(name)  # so that the next question does not wait for the same failure
        if failures:
            raise PlanningError(f"found no path: {', and '.join(failures)}")
        return None

    def _load(self, name: str) -> None:
        if self._loaded == name and self._process.is_alive():
            return
        self.close()
        context = multiprocessing.get_context("spawn")  # a fork hangs once ROS has started
        self._pipe, theirs = context.Pipe()
        process = context.Process(target=_serve, args=(theirs, name, self._scene, self._seconds), daemon=True)
        process.start()
        theirs.close()
        self._process, self._loaded = process, name
        self._reply()

    def _reply(self) -> np.ndarray | None:
        deadline = time.monotonic() + self._patience
        try:
            while not self._pipe.poll(0 if self._idle else 1):
                if time.monotonic() > deadline:
                    raise TimeoutError(f"the {self._loaded} planner has been silent for {self._patience:g} s")
                if self._idle:
                    self._idle()
            try:
                return self._pipe.recv()
            except (EOFError, OSError):
                raise ChildProcessError(f"the {self._loaded} planner has crashed") from None
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        """Kill the planner's process, if one runs. The next question starts another."""
        if self._process:
            self._process.kill()
            self._process.join()
            self._pipe.close()
        self._process = self._loaded = None
