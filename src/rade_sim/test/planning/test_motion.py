"""Trajectories and planned paths."""

import itertools

import numpy as np
import pytest

from benchmarks.mujoco_world import MujocoWorld
from rade_sim.planning.free_space import FreeSpace, PlanningError
from rade_sim.planning.planners import OmplPlanner
from rade_sim.robot.model import arms
from rade_sim.robot.trajectory import Trajectory
from rade_sim.task.margins import Margins
from rade_sim.task.pose_error import bounds


@pytest.mark.parametrize("arm", arms().values(), ids=arms())
def test_a_trajectory_is_smooth_on_the_line_within_the_limits_and_no_slower_than_it_must_be(arm):
    rng = np.random.default_rng(0)
    for size, speed in itertools.product((0.05, 0.4, 3), (0.1, 1)):
        start = rng.uniform(-1, 1, 7)
        end = start + rng.uniform(-size, size, 7)
        trajectory = Trajectory(arm, start, end, speed)
        times, step = np.linspace(-0.01, trajectory.duration + 0.01, 5000, retstep=True)
        positions, velocities = trajectory.sample(times)
        np.testing.assert_array_equal(positions[[0, -1]], [start, end])
        np.testing.assert_allclose(np.gradient(positions, step, axis=0), velocities, atol=1e-4)
        accelerations = np.abs(np.diff(velocities, axis=0)) / step
        used = max((np.abs(velocities) / np.radians(arm.speeds_deg)).max(), accelerations.max() / arm.acceleration)
        assert used == pytest.approx(speed, rel=1e-3)
        for time in times[::100]:
            shares = (trajectory.brake(time)[1] - start) / (end - start)
            assert np.ptp(shares) < 1e-9
            assert -1e-9 <= shares[0] <= 1 + 1e-9


@pytest.mark.parametrize("goal", [1, 3])
def test_ompl_finds_a_way_from_one_side_of_the_ring_to_the_other(scene, goal):
    starts, world = scene.find_starts("train"), MujocoWorld(scene, 0.02)
    path = FreeSpace(scene).checked_path(OmplPlanner(scene, seconds=600), starts[0], starts[goal])
    np.testing.assert_array_equal(path[[0, -1]], starts[[0, goal]])
    assert len(path) > 2
    centres = np.array([world.position(pose) for a, b in itertools.pairwise(path) for pose in np.linspace(a, b, 50)])
    assert np.clip(centres, scene.task.workspace.min, scene.task.workspace.max) == pytest.approx(centres, abs=0.002)
    assert min(world.least_gap(a, b, 0.002) for a, b in itertools.pairwise(path)) >= 0.005


@pytest.mark.parametrize("margins", [Margins(0.003, 5), Margins(0.01)], ids=["pose error", "wide margin"])
def test_an_arms_path_keeps_its_margins_and_first_backs_off_from_what_is_too_near(scene, margins):
    space, world, starts = FreeSpace(scene), MujocoWorld(scene, 0.02), scene.find_starts("validation")
    tight = starts[space.geometry.nearest(starts).clearances.argmin()]
    path = space.travel_path(OmplPlanner(scene, seconds=600), tight, space.free_configuration(tight), margins)
    clear = len(space.back_off(tight, margins)) - 1
    assert clear > 0
    gaps = [world.least_gap(a, b, 0.001) for a, b in itertools.pairwise(path)]
    assert min(gaps) >= min(margins.nominal, world.gap(tight)) - 0.00011
    assert min(gaps[clear:]) >= margins.nominal
    poses = np.vstack([world.samples(a, b, 0.002) for a, b in itertools.pairwise(path[clear:])])
    for offset in np.random.default_rng(0).choice([-1, 1], (30, 6)) * bounds(margins.pose_error):
        world.displace(offset)
        assert min(world.gap(pose) for pose in poses) > 0


@pytest.mark.parametrize(
    ("answer", "words"),
    [
        (lambda a, b: None, "no path"),
        (lambda a, b: np.array([a, b]), "fails the sweep"),
        (lambda a, b: np.array([a, a]), "fails the sweep"),
    ],
    ids=["none", "through-the-ring", "elsewhere"],
)
def test_no_plan_is_used_unless_it_passes_the_swept_check(scene, answer, words):
    class Careless:
        def plan(self, start, goal, margins):
            return answer(start, goal)

    with pytest.raises(PlanningError, match=words):
        FreeSpace(scene).checked_path(Careless(), *scene.find_starts("train")[:2])
