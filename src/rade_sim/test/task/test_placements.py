import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from arl_common.errors import InputError
from arl_common.seeding import generator
from benchmarks.mujoco_world import MujocoWorld
from rade_sim.collision.geometry import Geometry
from rade_sim.scene.placement import moved
from rade_sim.scene.schema import PACKAGED, Scene, load_scene
from rade_sim.task.pose_error import displacements, error_between
from rade_sim.task.rules import Rules
from rade_sim.task.settings import EXACT, TaskSettings
from rade_sim.task.state import WorldState


def drawn(scene, count=100, seed=0, **settings):
    starts = np.resize(scene.find_starts("validation"), (count, 7))
    conditions = Rules(scene, TaskSettings(**EXACT | settings)).conditions
    return starts, conditions.draw(WorldState.at(starts), generator(seed, "test"))


def as_it_is(scene, states, row):
    """The scene with both objects written where one of the states has them."""
    [fixed] = displacements(states.true_offset[[row]], np.array(scene.fixed.centre))
    [grasp] = displacements(states.grasp_offset[[row]], np.array(scene.held.centre))
    return Scene.parse(dict(scene) | {"fixed": moved(scene.fixed, fixed), "held": moved(scene.held, grasp)}, "")


@pytest.mark.parametrize("name", PACKAGED)
def test_placements_fill_the_range_and_starts_move_with_the_object(name):
    scene = load_scene(name)
    starts, states = drawn(scene, placements=True)
    offsets, geometry = states.believed_offset, Geometry(scene)
    np.testing.assert_array_equal(offsets, states.true_offset)
    assert (np.abs(offsets) <= [0.1, 0.1, 0.02, 0, 0, np.radians(30.001)]).all()
    assert (np.ptp(offsets, axis=0)[[0, 1, 2, 5]] > [0.15, 0.15, 0.015, 0.8]).all()
    assert np.quantile(offsets[:, 2], 0.2) > -0.004  # each stands on a table, and is lower only beside it
    assert (np.abs(states.joints) <= scene.robot.arm.driven_limits).all()
    in_fixed_frame = Rotation.from_rotvec(offsets[:, 3:]).inv()
    apart = in_fixed_frame.apply(geometry.held_centres(states.joints) - scene.fixed.centre - offsets[:, :3])
    np.testing.assert_allclose(apart, geometry.held_centres(starts) - scene.fixed.centre, atol=1e-5)
    placed = displacements(offsets, geometry.fixed_centre)
    gaps = geometry.between_objects(states.joints, placed).clearances
    np.testing.assert_allclose(gaps, geometry.between_objects(starts).clearances, atol=0.0005)


def test_a_scene_gives_its_own_range_and_a_wall_cuts_it_short(scene):
    wall = {"box": {"centre": [0.5, 0.17, 0.2], "size": [0.4, 0.04, 0.1]}}
    values = {"placements": {"shift": [0, 0.2, 0], "turn": 0}, "obstacles": [*scene.obstacles, wall]}
    walled = Scene.parse(dict(scene) | values, "")
    offsets = drawn(walled, placements=True)[1].believed_offset
    assert not offsets[:, [0, 2, 3, 4, 5]].any()
    near_the_wall = offsets[offsets[:, 1] < 0.1, 1]  # the ring's side is at 0.106, and the wall's face at 0.15
    assert offsets[:, 1].min() < -0.15 and 0.03 < near_the_wall.max() < 0.048
    with pytest.raises(InputError, match="radians, not degrees"):
        Scene.parse(dict(scene) | {"placements": {"turn": 30}}, "")


def test_errors_of_pose_and_grasp_lie_about_the_placement_and_leave_each_start_clear(scene):
    _, states = drawn(scene, placements=True, pose_error=5, grasp_error=3)
    errors = error_between(states.believed_offset, states.true_offset)
    for offsets, largest in ((errors, [0.005, np.radians(2)]), (states.grasp_offset, [0.003, np.radians(3)])):
        shares = np.abs(offsets).max(0) / np.repeat(largest, 3)
        assert ((shares > 0.9) & (shares <= 1 + 1e-9)).all()
    for row in range(0, 100, 4):
        assert not MujocoWorld(as_it_is(scene, states, row)).touches(states.joints[row])
    np.testing.assert_array_equal(states.rows(), drawn(scene, placements=True, pose_error=5, grasp_error=3)[1].rows())
