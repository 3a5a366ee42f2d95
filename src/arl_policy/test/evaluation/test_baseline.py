"""The planners in their own process, and the baseline that `arl eval --planner` makes of them."""

import contextlib
import itertools
import json
import multiprocessing
from importlib.util import find_spec

import numpy as np
import psutil
import pytest

from arl_common.errors import InputError
from benchmarks.mujoco_world import MujocoWorld
from rade_sim.planning.free_space import FreeSpace
from rade_sim.planning.planners import PlannerProcess, choose_planner
from rade_sim.scene.schema import load_scene


def test_the_baseline_meets_the_policys_pose_errors_and_mujoco_agrees_with_its_outcomes(arl, trained, scene):
    result = json.loads(
        arl("eval", trained, "--starts", "test", "--planner", "ompl", "--pose-error", 15, "--json").stdout
    )
    world = MujocoWorld(scene, 0.02)
    for plan, played in zip(result["planner"]["episodes"], result["episodes"], strict=True):
        assert (plan["fixed_offset"], plan["path"][0]) == (played["fixed_offset"], played["path"][0])
        world.displace(plan["fixed_offset"])
        least = min(world.least_gap(a, b, 0.001) for a, b in itertools.pairwise(np.array(plan["path"])))
        assert plan["outcome"] == ("success" if least > 0.0001 else "collision")
    assert result["summary"]["mean_path_length"] > 0
    assert result["planner"]["summary"]["mean_seconds"] > 0


def test_the_baseline_plans_for_each_placement(arl, default_run, scene):
    result = json.loads(
        arl("eval", default_run, "--starts", "train", "--planner", "ompl", "--placements", "--json").stdout
    )
    world = MujocoWorld(scene, 0.02)
    for plan, played in zip(result["planner"]["episodes"], result["episodes"], strict=True):
        assert (plan["outcome"], plan["placement"]) == ("success", played["placement"])
        world.displace(plan["placement"])
        assert min(world.least_gap(a, b, 0.001) for a, b in itertools.pairwise(np.array(plan["path"]))) > 0.001


def test_a_planner_that_crashes_is_named_and_its_caller_lives(scene):
    def kill():
        for child in multiprocessing.active_children():
            child.kill()

    with pytest.raises(ChildProcessError, match="the ompl planner has crashed"):
        PlannerProcess("ompl", scene, idle=kill).plan(*scene.find_starts("train")[:2], 0.005)
    with pytest.raises(InputError, match="planner: should be one of auto, moveit, ompl"):
        choose_planner("rrt")
    assert choose_planner() == "ompl"


@pytest.mark.skipif(not find_spec("moveit"), reason="moveit_py is not installed")
@pytest.mark.parametrize("name", ["s_hook", "clip_on_rail"])
def test_moveit_frees_the_held_object(name):
    space = FreeSpace(scene := load_scene(name))
    with contextlib.closing(PlannerProcess("moveit", scene, 600)) as planner:
        path = space.escape(planner, scene.find_starts("train")[0])
    assert len(path) > 2
    assert space.geometry.swept_check(path[:-1], path[1:], accuracy=0.0002).clearances.min() > 0.003


def test_a_planner_that_hangs_is_ended_and_named(scene):
    with contextlib.closing(PlannerProcess("ompl", scene)) as planner:
        planner.start()
        (child := psutil.Process(planner._process.pid)).suspend()
        planner._patience = 0.1
        with pytest.raises(TimeoutError, match="the ompl planner has been silent"):
            planner.plan(*scene.find_starts("train")[:2], 0.003)
        assert not child.is_running()
