import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from rade_sim.collision import ik
from rade_sim.collision.geometry import Geometry
from rade_sim.collision.kernels.kinematics import FLANGE
from rade_sim.scene.placement import moved
from rade_sim.scene.schema import PACKAGED, Scene, load_scene
from rade_sim.task.observation import Observer
from rade_sim.task.pose_error import displacements
from rade_sim.task.rules import Rules
from rade_sim.task.settings import TaskSettings
from rade_sim.task.twists import LEVER


@pytest.fixture(scope="module")
def rules(scene):
    return Rules(scene, TaskSettings())


def motion(geometry, before, after):
    """The held centre's shift and the rotation between two sets of joints, in the first flange frame."""
    first, second = (Rotation.from_matrix(geometry.frames(joints)[:, FLANGE, :, :3]) for joints in (before, after))
    shifts = first.inv().apply(geometry.held_centres(after) - geometry.held_centres(before))
    return np.hstack([shifts, (first.inv() * second).as_rotvec()])


def test_an_action_moves_the_held_object_by_a_stride_that_grows_with_the_clearance(scene, rules):
    joints, geometry = scene.find_starts("validation"), rules.geometry
    actions = np.random.default_rng(0).uniform(-0.1, 0.1, joints.shape)
    made = motion(geometry, joints, joints + rules.twists.deltas(rules.observer(joints), actions))
    strides = 0.003 + 0.8 * geometry.nearest(joints).clearances
    np.testing.assert_allclose(made * np.repeat([1, LEVER], 3) / strides[:, None], actions[:, :6], atol=0.025)  # damped


def test_the_last_action_swings_the_elbow_alone(scene, rules):
    joints = scene.find_starts("validation")
    deltas = rules.twists.deltas(rules.observer(joints), np.tile(np.eye(7)[6], (len(joints), 1)))
    assert np.median(np.abs(deltas[:, 2])) > 0.002
    assert np.abs(motion(rules.geometry, joints, joints + deltas)[:, :3]).max() < 0.0003


def test_no_move_exceeds_the_step_and_a_learner_gets_back_the_action_that_it_chose(scene, rules):
    rng = np.random.default_rng(0)
    joints = scene.find_starts("validation") + rng.uniform(-0.4, 0.4, (100, 7))
    actions, seen = rng.uniform(-1, 1, joints.shape), rules.observer(joints)
    deltas = rules.twists.deltas(seen, actions)
    assert 0.195 < np.abs(deltas).max() < 0.2
    np.testing.assert_allclose(rules.twists.actions(seen, (deltas / 0.2).astype(np.float32)), actions, atol=0.01)


def test_but_for_the_joints_a_policy_sees_the_same_wherever_the_object_is_placed(scene, rules):
    starts = scene.find_starts("validation")
    joints, offsets = rules.conditions.placer.draw(starts, np.random.default_rng(0))
    placed = rules.observer(joints, displacements(offsets, rules.geometry.fixed_centre))
    of_the_objects = slice(7, rules.observer.columns("clearance").start)
    assert np.abs(joints - starts).max(1).min() > 0.01
    np.testing.assert_allclose(placed[:, of_the_objects], rules.observer(starts)[:, of_the_objects], atol=0.002)


@pytest.mark.parametrize("name", [*PACKAGED, "a straight bar"])
def test_a_scene_file_with_the_object_moved_is_seen_as_that_placement_is(scene, name):
    bar = {
        "centre": scene.fixed.centre,
        "shapes": [{"wire": {"radius": 0.006, "points": [[0.5, 0, 0.4], [0.5, 1, 0.4]]}}],
    }
    scene = load_scene(name) if name in PACKAGED else Scene.parse(dict(scene) | {"fixed": bar}, "")
    placed = displacements(np.array([[0.004, -0.003, 0, 0, 0, 2.0]]), np.array(scene.fixed.centre))
    rewritten = Scene.parse(dict(scene) | {"fixed": moved(scene.fixed, placed[0])}, "")
    joints = scene.find_starts("validation")[:10]
    as_placed, as_written = (Observer(Geometry(own), "local") for own in (scene, rewritten))
    np.testing.assert_allclose(as_written(joints)[:, :22], as_placed(joints, placed)[:, :22], atol=1e-4)


def test_jacobians_are_the_derivatives_and_least_deltas_their_damped_inverse(scene, rules):
    joints, geometry = scene.find_starts("validation"), rules.geometry
    matrices = ik.jacobians(geometry.frames(joints), geometry.held_centres(joints))
    to_base = np.kron(np.eye(2), geometry.frames(joints)[:, FLANGE, :, :3])
    columns = [motion(geometry, joints, joints + 1e-6 * unit) / 1e-6 for unit in np.eye(7)]
    np.testing.assert_allclose(matrices, to_base @ np.stack(columns, 2), atol=1e-5)
    twists = np.random.default_rng(0).normal(size=(len(joints), 6))
    for matrix, twist, delta in zip(matrices, twists, ik.least_deltas(matrices, twists), strict=True):
        ridge = np.linalg.lstsq(np.vstack([matrix, 0.01 * np.eye(7)]), np.append(twist, np.zeros(7)), rcond=None)[0]
        np.testing.assert_allclose(delta, ridge, atol=1e-8)
