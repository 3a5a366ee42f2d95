"""MoveIt as the planner of an arm's travel."""

import contextlib
import itertools
from importlib.util import find_spec

import numpy as np
import pytest

from benchmarks.mujoco_world import MujocoWorld
from rade_sim.planning.free_space import FreeSpace
from rade_sim.planning.planners import PlannerProcess
from rade_sim.task.margins import Margins

pytestmark = pytest.mark.skipif(not find_spec("moveit"), reason="moveit_py is not installed")


def test_moveit_allows_for_the_pose_error(scene):
    space, start = FreeSpace(scene), scene.find_starts("train")[1]
    with contextlib.closing(PlannerProcess("moveit", scene, 600)) as planner:
        path = space.travel_path(planner, start, space.free_configuration(start), Margins(0.003, 5))
    world = MujocoWorld(scene, 0.02)
    for offset in np.random.default_rng(0).choice(Margins(0, 5).extreme_errors, 8, replace=False):
        world.displace(offset)
        assert min(world.least_gap(a, b, 0.005) for a, b in itertools.pairwise(path)) > 0
