"""The Python controller, in the loop that a user's program would run."""

import subprocess
import sys

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from arl_common.protocol import PROTAGONIST
from arl_common.rollout import rollout
from arl_policy.api import Controller, Run
from arl_policy.evaluation import admission
from arl_policy.runs.policy_file import load_actor
from benchmarks.mujoco_world import MujocoWorld
from rade_sim.backends.kinematic import KinematicSimulator
from rade_sim.collision.geometry import CLEAR, Geometry
from rade_sim.scene.schema import load_scene
from rade_sim.task.monitor import Monitor
from rade_sim.task.placements import follow
from rade_sim.task.pose_error import displacements
from rade_sim.task.rules import Rules
from rade_sim.task.settings import FolderSettings
from rade_sim.task.state import WorldState
from rade_sim.task.turns import Turns

ONE, NOT_REFUSED = np.arange(1), np.zeros(1, bool)
MOVED = np.array([-0.05, 0.06, 0.0, 0.0, 0.0, 0.3])
OFF = np.array([0.012, -0.008, -0.02, 0.03, -0.05, 0.06])


@pytest.fixture(scope="module")
def run(default_run):
    return Run(default_run)


@pytest.fixture(scope="module")
def geometry(scene):
    return Geometry(scene)


@pytest.fixture(scope="module")
def start(scene):
    return scene.find_starts("test")[0]


@pytest.fixture
def accepted(monkeypatch):
    """Skip the simulated attempts, which take seconds by touch."""
    monkeypatch.setattr(admission, "refusal", lambda *_: None)


def pose_at(scene, offset):
    return np.add(scene.fixed.centre, offset[:3]), Rotation.from_rotvec(offset[3:]).as_quat()


def drive(controller, joints, pose=None):
    """An arm that goes exactly where it is sent."""
    path = [joints]
    while (step := controller.step(path[-1], pose)).target is not None:
        path.append(step.target)
    return step, np.array(path)


def drive_by_touch(controller, scene, joints, true):
    simulator = KinematicSimulator(scene, 1)
    simulator.reset(ONE, WorldState.at(joints[None])._replace(true_offset=true[None]))
    path, touches, felt = [joints], 0, {}
    while (step := controller.step(path[-1], **felt)).target is not None:
        if step.status == "retreat":
            result = simulator.retreat(ONE, step.target[None])
        else:
            result = (simulator.probe if step.may_touch else simulator.move)(ONE, step.target[None], NOT_REFUSED)
        felt = {} if result.contacts[0] == CLEAR else {"touched": True, "torques": result.torques[0]}
        touches += bool(felt)
        path.append(result.joints[0])
    return step, np.array(path), touches


def test_it_frees_the_hook_with_the_margin_by_mujoco_s_distances(run, scene, start):
    step, path = drive(Controller(run), start)
    assert (step.status, step.moves) == ("done", len(path) - 1)
    assert step.distance >= scene.task.success_distance
    world = MujocoWorld(scene, 0.05)
    assert min(world.gap(joints) for joints in np.linspace(path[:-1], path[1:], 30).reshape(-1, 7)) > 0.003


@pytest.mark.parametrize("touch", [False, True])
def test_it_makes_the_very_moves_of_the_monitor_before_an_arm(run, scene, start, touch):
    own = {"backend": "real", "shield": True, "touch": touch}
    rules = Rules(scene, FolderSettings(kind="trials", **run.settings.task_values() | own))
    turns = Turns(Monitor(rules, KinematicSimulator(scene, 1), 1), [load_actor(run.policy, rules)], 0)
    made = [step.joints[0] for step in rollout(turns, 1, PROTAGONIST, start[None])]
    assert np.array_equal(drive(Controller(run, touch=touch), start)[1][1:], made)


def test_it_works_at_the_given_pose_and_gives_up_if_that_changes(run, scene, geometry, start):
    [start], _ = follow(geometry, start[None], np.zeros((1, 6)), MOVED[None], scene.robot.arm.driven_limits)
    controller = Controller(run)
    step, path = drive(controller, start, pose_at(scene, MOVED))
    assert step.status == "done"
    placed = displacements(MOVED[None], geometry.fixed_centre)
    assert geometry.swept_check(path[:-1], path[1:], placed, accuracy=1e-4).clearances.min() > 0.003
    assert controller.pose[0] == pytest.approx(pose_at(scene, MOVED)[0])

    first = controller.step(start)  # the last pose holds
    assert np.array_equal(first.target, path[1])
    second = controller.step(first.target, pose_at(scene, MOVED + 0.001))
    assert second.status == "move"
    third = controller.step(second.target, pose_at(scene, MOVED + np.array([0.02, 0, 0, 0, 0, 0])))
    assert (third.status, third.target) == ("blocked", None)
    assert "has moved by 20.0 mm" in third.cause


def test_a_hook_in_light_contact_is_freed_and_goes_no_deeper_but_a_deep_overlap_is_named(run, scene, geometry, start):
    [gap], _, [[on_held, on_fixed]] = geometry.between_objects(start[None])

    def overlapping(depth):
        return np.append((on_held - on_fixed) / gap * (gap + depth), np.zeros(3))

    for depth in (0, 0.001):
        step, path = drive(Controller(run), start, pose_at(scene, overlapping(depth)))
        assert step.status == "done"
        dense = np.linspace(path[:-1], path[1:], 200).reshape(-1, 7)
        placed = displacements(overlapping(depth)[None], geometry.fixed_centre)
        assert geometry.between_objects(dense, placed).clearances.min() >= -depth - 1e-4
    step = Controller(run).step(start, pose_at(scene, overlapping(0.005)))
    assert (step.status, step.target) == ("blocked", None)
    assert "the held object overlaps the fixed object" in step.cause


def test_it_refuses_where_the_policy_mostly_fails_and_is_done_where_the_hook_is_free(run, scene, start):
    values = scene.model_dump(exclude_none=True)
    hurried = type(scene)(**values | {"task": values["task"] | {"max_moves": 1}})
    for touch in (False, True):
        step = Controller(run, hurried, touch=touch).step(start)
        assert (step.status, step.target) == ("blocked", None)
        assert "simulated attempts" in step.cause
    free = drive(Controller(run), start)[1][-1]
    assert Controller(run).step(free)[:2] == ("done", None)


def test_an_arm_that_does_not_move_runs_out_of_moves_and_one_that_is_moved_begins_anew(run, scene, start):
    controller = Controller(run)
    while (step := controller.step(start)).target is not None:
        step.target[:] = 0  # which is the caller's to change
    assert (step.status, step.moves) == ("blocked", scene.task.max_moves)
    assert controller.step(controller.step(start).target).moves == 1
    assert controller.step(scene.find_starts("train")[2]).moves == 0


@pytest.mark.usefixtures("accepted")
def test_touch_frees_a_ring_that_is_elsewhere_remembers_it_and_saves_it(run, scene, geometry, tmp_path):
    controller = Controller(run, touch=True)
    starts, _ = follow(
        geometry, scene.find_starts("train")[:2], np.zeros((2, 6)), np.tile(OFF, (2, 1)), np.full(7, 3.0)
    )
    wide = controller.spread
    for start in starts:
        step, path, _ = drive_by_touch(controller, scene, start, OFF)
        assert step.status == "done"
        apart = geometry.held_centres(path[-1:]) - scene.fixed.centre - OFF[:3]
        assert np.linalg.norm(apart) >= scene.task.success_distance
    assert controller.spread[2] < 0.8 * wide[2]
    assert abs(controller.pose[0][2] - scene.fixed.centre[2] - OFF[2]) < abs(OFF[2])
    controller.save_scene(tmp_path / "found.yaml")
    assert load_scene(tmp_path / "found.yaml").fixed.centre == pytest.approx(controller.pose[0], abs=1e-6)
    with pytest.raises(ValueError, match="exists"):
        controller.save_scene(tmp_path / "found.yaml")
    controller.reset(forget=True)
    assert (controller.spread == wide).all()


@pytest.mark.usefixtures("accepted")
def test_a_touch_is_answered_by_a_retreat_unless_no_guess_explains_it(run, scene, geometry, start):
    controller = Controller(run, touch=True)
    target = controller.step(start).target
    rest = (start + target) / 2
    step = controller.step(rest, touched=True)
    assert step.status == "retreat"
    assert np.linalg.norm(step.target - start) < np.linalg.norm(rest - start)
    controller.reset(forget=True)
    step = controller.step(start)
    while step.may_touch:
        step = controller.step(step.target)
    step = controller.step(step.target, touched=True)
    assert (step.status, step.target) == ("blocked", None)
    assert "no pose of the fixed object within the doubt" in step.cause


@pytest.mark.usefixtures("accepted")
def test_a_touch_off_the_line_begins_no_new_attempt(run, scene, start):
    controller = Controller(run, touch=True)
    controller.step(start)
    step = controller.step(scene.find_starts("train")[2], touched=True)
    assert (step.status, step.target) == ("blocked", None)
    assert "from the move's line" in step.cause


@pytest.mark.parametrize(
    ("made", "given", "message"),
    [
        ({}, {"joints": [0.0] * 6}, "joints: should be 7 numbers"),
        ({}, {"joints": "home"}, "joints: should be 7 numbers"),
        ({}, {"joints": [np.nan] * 7}, "joints: should be finite"),
        ({}, {"joints": [0, 30, 0, -70, 0, 90, 0]}, "A2 is 30, beyond its limit of ±2.094 radians"),
        ({}, {"pose": [0.5, 0, 0.3, 0, 0, 0, 1]}, "pose: should be a position"),
        ({}, {"pose": ([500, 0, 266], [0, 0, 0, 1])}, "must be in metres"),
        ({}, {"pose": ([0.5, 0, 0.3], [0, 0, 0, 0])}, "quaternion has the length 0"),
        ({}, {"touched": True}, "touch=True"),
        ({"touch": True}, {"touched": True}, "no attempt is under way"),
        ({"touch": True}, {"torques": [1, 2]}, "torques: should be 7 numbers"),
        ({"shield_margin": 0.003}, {}, "is in millimetres"),
        ({"pose_error": 0}, {}, "pose_error: should be greater"),
        ({"doubt": 20}, {}, "doubt: applies only with touch"),
        ({"pose_origin": [1, 2, 3]}, {}, "pose_origin: should be 6 numbers"),
    ],
)
def test_bad_input_is_named(run, start, made, given, message):
    with pytest.raises(ValueError, match=message):
        Controller(run, **made).step(**{"joints": start} | given)


def test_it_needs_neither_ros_nor_torch(default_run, start):
    program = f"""
import sys
from arl_policy.api import Controller
assert Controller({str(default_run)!r}).step({start.tolist()}).status == "move"
assert not {{"rclpy", "torch"}} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True, timeout=600)
