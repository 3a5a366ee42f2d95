"""An arm that works by touch, on the stand-in in joint impedance control. Forces are the stand-in's true ones."""

import json
import runpy
from pathlib import Path

import numpy as np
import pytest

from arl_common.errors import Aborted, InputError
from benchmarks.mujoco_world import MujocoWorld
from iiwa_bringup.arm.guards import Guards
from iiwa_bringup.arm.motion import Interrupted
from iiwa_bringup.arm.profile import Profile, load_profile
from iiwa_bringup.arm.touch_backend import ServingTouchArm
from iiwa_bringup.graph import deployment_graph
from iiwa_bringup.trials.goals import Goals
from iiwa_bringup.trials.plan import plan_trials
from rade_sim.collision.contact import point_jacobian
from rade_sim.collision.geometry import CLEAR
from rade_sim.collision.kernels.kinematics import FLANGE
from rade_sim.task.belief_file import BELIEF_FILE, BeliefFile
from rade_sim.task.entanglement import free_shares
from rade_sim.task.messages import PROBE, RETREAT, Moves
from rade_sim.task.pose_error import displacements
from rade_sim.task.state import WorldState

RIG = runpy.run_path(str(Path(__file__).parents[1] / "touch_rig.py"))
CORNER = np.array([0.019, -0.019, -0.019, -0.13, 0.13, 0.13])  # of a doubt of 20 mm
UP, SIDEWAYS, FORWARDS = np.array([[0, -0.3, 0, 0, 0, 0, 0], [-0.3, 0, 0, 0, 0, 0, 0], [0, 0, 0, 0, 0, -0.4, 0]])
MEASURED = "measured: {flange: 0.126, gripper_radius: 0.055, gripper_length: 0.178}\n"


@pytest.fixture
def touching(default_run, tmp_path):
    return lambda offset=(0,) * 6, **options: RIG["TouchRig"](default_run, tmp_path, np.array(offset), **options)


@pytest.fixture
def threaded(touching, scene):
    """A rig whose arm is at the first start, confirmed."""

    def make(joints=None, **options):
        joints = scene.find_starts("train")[0] if joints is None else joints
        rig = touching(joints=joints, serve=True, **options)  # a server simulates no attempts at its launch
        rig.arm(Moves.reset(np.arange(1), WorldState.at(rig.joints[None])))
        return rig

    return make


def send(rig, target, kind=PROBE):
    state = WorldState.at(rig.joints[None])
    return rig.arm(Moves(np.arange(1), target[None], state.rows(), 0, kind, np.zeros(1, bool)))


def test_trials_find_a_ring_at_the_edge_of_the_doubt_and_then_touch_it_no_more(touching, scene):
    rig = touching(CORNER, starts="train", trials=2, speed=0.5)
    episodes, forces = zip(*rig.run(4), strict=True)
    assert [episode.outcome for episode in episodes] == ["success"] * 4
    assert len(rig.questions) == 1
    assert 4 < max(rig.forces) < 15
    assert not rig.compliant.touched_otherwise
    touches = [RIG["felt"](episode.notes) for episode in episodes]
    assert touches[0] > 0 == touches[-1]
    assert forces[-1].max() < 4
    # The starts have followed the ring, so the hook truly hung in it.
    starts = np.array([episode.path[0] for episode in episodes])
    placed = displacements(CORNER[None], np.array(scene.fixed.centre))
    assert (free_shares(scene, starts, 60, placed) < 0.15).all()
    assert np.abs(starts[1] - scene.find_starts("train")[0]).max() > 0.02


@pytest.mark.parametrize("direction", [UP, SIDEWAYS, FORWARDS])
@pytest.mark.parametrize(("limit", "joints", "parts"), [(15, 200, 10_000), (8, 200, 10_000), (15, 1000, 30_000)])
def test_a_touch_stays_under_the_limit_at_any_speed(threaded, scene, direction, limit, joints, parts):
    stiffnesses = {"stiffness": joints, "contact_stiffness": parts}
    rig = threaded(physics=stiffnesses, stated=stiffnesses, force_limit=limit, speed=1)
    start = rig.joints
    results = send(rig, start + direction)
    assert rig.rules.geometry.pair_names(results.contacts[0]) == ("held object", "fixed object")
    assert 4 < max(rig.forces) < limit
    world = MujocoWorld(scene, 0.02)
    assert -0.002 < world.gap(results.felt[0]) < 0.0005
    assert min(map(world.gap, results.path)) > -0.001
    assert send(rig, start, RETREAT).contacts[0] == CLEAR
    assert rig.forces[-1] == 0
    assert len(rig.questions) == 1


def test_only_the_part_of_a_move_that_may_touch_is_slow(threaded, scene):
    start, world = scene.find_starts("train")[0], MujocoWorld(scene)
    above = start + 1.5 * UP
    rig = threaded(joints=above, speed=0.5)
    centres = []
    rig.each_step = lambda: centres.append(world.position(rig.joints))
    assert send(rig, start).contacts[0] != CLEAR
    speeds = np.linalg.norm(np.diff(centres, axis=0), axis=1) / 0.01
    assert speeds.max() > 0.1
    assert speeds[np.flatnonzero(rig.forces[-len(speeds) :])[0]] < 0.03
    assert max(rig.forces) < 15


def test_bias_noise_and_sag_are_no_touch_and_the_arm_goes_where_it_is_sent(threaded):
    rig = threaded(physics={"torque_filter": 0.001, "noise": 0.2})
    start = rig.joints
    rig.compliant.push = np.array([0.5, 1, 0, -0.5, 0, 0, 0])  # the load changes after the preflight
    for twist in (0.2, 0, -0.2, 0):
        results = send(rig, start + np.eye(7)[6] * twist)
        assert results.contacts[0] == CLEAR
    assert np.abs(rig.delayed_command - start).max() > 0.004
    np.testing.assert_allclose(rig.joints, start, atol=0.003)  # dry friction leaves 0.0015 rad either way


@pytest.mark.parametrize(("mode", "words"), [(0, "stiff position control"), (1, "Cartesian"), (None, "no field")])
def test_only_joint_impedance_control_lets_it_move(touching, mode, words):
    rig = touching(serve=True)
    rig.control_mode = mode
    with pytest.raises(TimeoutError, match=f"joint impedance control, but .*{words}"):
        list(rig.run(1))
    assert not rig.pieces
    assert not rig.questions


def test_without_touch_the_control_mode_is_no_fault():
    guards = Guards(Profile(model="iiwa14"))
    guards.receive_control_mode(0)
    assert guards.stop_cause() is None


def test_passing_the_limit_is_a_stop_from_which_the_arm_backs_away(threaded):
    rig = threaded(physics={"stiffness": 1500}, stated={"contact_stiffness": 300, "mass": 1})
    start = rig.joints
    with pytest.raises(Aborted, match=r"force on the held object is \d+\.\d N, over the limit of 15"):
        send(rig, start + UP)
    assert rig.forces[-1] > 15
    with pytest.raises(Aborted, match="over the limit"):
        send(rig, start)
    rig.arm(Moves.reset(np.arange(1), WorldState.at(start[None])))
    assert "back from the contact as it came" in rig.questions[1]
    assert rig.forces[-1] == 0


@pytest.mark.parametrize(
    ("push", "words"),
    [
        ([3, 0, 3, 0, -1, 0, 0], "something has touched the arm"),
        ([0, 0, 0, 0, 0, 0, 7], "external torque on A7"),
        ([0, -4, 0, 3.2, 0, -0.9, 0], "pushes the held object onwards"),
    ],
)
def test_any_other_contact_is_a_stop(threaded, push, words):
    rig = threaded()
    began = rig.time
    rig.each_step = lambda: setattr(rig.compliant, "push", np.multiply(push, np.clip(rig.time - began - 0.3, 0, 1)))
    with pytest.raises(Aborted, match=words):
        send(rig, rig.joints + UP / 10)


def test_the_gripper_on_the_ring_is_a_stop(threaded):
    rig = threaded(offset=[-0.075, 0, 0.15, 0, 0, 0], doubt=100)
    jacobian = point_jacobian(rig.rules.geometry, rig.joints, np.zeros(3))
    with pytest.raises(Aborted, match="something has touched the"):
        send(rig, rig.joints + np.linalg.pinv(jacobian) @ [-0.04, 0, 0, 0, 0, 0])
    assert rig.compliant.touched_otherwise
    assert max(rig.forces) < 15


def test_a_turn_about_the_held_object_is_as_slow_as_the_gripper_needs(threaded, scene):
    rig = threaded(doubt=100, speed=1)
    geometry, flange = rig.rules.geometry, []
    jacobian = point_jacobian(geometry, rig.joints, geometry.held_centres(rig.joints[None])[0])
    rig.each_step = lambda: flange.append(geometry.frames(rig.joints[None])[0, FLANGE, :, 3])
    send(rig, rig.joints + np.linalg.pinv(jacobian) @ [0, 0, 0, 0.08, 0, 0])
    assert 0.003 < np.linalg.norm(np.diff(flange, axis=0), axis=1).max() / 0.01 < 0.02


def test_a_touch_that_no_guess_explains_is_a_stop(touching):
    rig = touching(CORNER * [1, 1, 1.4, 0, 0, 0], doubt=2, speed=0.5)
    [(episode, forces)] = rig.run(1)
    assert episode.outcome == "aborted"
    assert "no pose of the fixed object within the doubt" in episode.notes["cause"]
    assert 4 < forces.max() < 15
    assert not rig.monitor.feelers


@pytest.mark.parametrize("delta", [0.005, 0.1])
def test_an_arm_that_does_not_follow_is_stopped(threaded, delta):
    rig = threaded()
    rig.compliant.follow = lambda command: None
    with pytest.raises(Aborted, match="tracking error"):
        for _ in range(20):
            send(rig, rig.joints + np.eye(7)[6] * delta)
    assert rig.commands[-1][6] - rig.joints[6] < 0.11


def test_what_was_learned_outlasts_a_launch_but_not_a_move_of_the_ring(touching, tmp_path):
    first = touching(CORNER, speed=0.5, serve=True)
    list(first.run(1))
    BeliefFile(tmp_path, first.monitor).save()
    learned = first.monitor.feelers[0].belief
    second = touching(CORNER, serve=True)
    BeliefFile(tmp_path, second.monitor)
    here = WorldState.at(second.joints[None])
    second.monitor.begin(np.arange(1), here)
    np.testing.assert_allclose(second.monitor.feelers[0].belief.mean, learned.mean, atol=1e-3)
    np.testing.assert_allclose(second.monitor.feelers[0].belief.spread, learned.spread, rtol=0.1)
    moved = np.array([[0.03, 0, 0, 0, 0, 0]])
    second.monitor.begin(np.arange(1), here._replace(true_offset=moved, believed_offset=moved))
    assert second.monitor.feelers[0].belief.spread[2] > max(0.01, 1.5 * learned.spread[2])

    stored = json.loads((tmp_path / BELIEF_FILE).read_text())
    for damaged in ("[", "[]", json.dumps(stored | {"errors": []}), json.dumps(stored | {"told": [0]})):
        (tmp_path / BELIEF_FILE).write_text(damaged)
        with pytest.raises(InputError, match="is damaged; delete it"):
            BeliefFile(tmp_path, second.monitor)


@pytest.mark.parametrize("depth", [-0.008, 0.004])
def test_a_goal_frees_a_hook_that_may_hang_in_contact(touching, scene, tmp_path, depth):
    start = scene.find_starts("train")[0]
    world, shifts = MujocoWorld(scene, 0.02), np.arange(0, 0.04, 0.0001)
    shift = next(z for z in shifts if (world.displace([0, 0, -z, 0, 0, 0]), world.gap(start))[1] < -depth)
    rig = touching([0, 0, -shift, 0, 0, 0], kind=ServingTouchArm, joints=start, doubt=12, speed=0.5, serve=True)
    rig.arm.idle()
    assert (rig.forces[-1] > 0) == (depth > 0)
    reports = []
    told = np.array([0, 0, 0.01 - shift, 0, 0, 0])
    episode = Goals(tmp_path, rig.rules, rig.turns, rig.actor, ["train"]).disentangle(told, reports.append)
    assert episode.outcome == "success"
    assert (reports[-1].moves, reports[-1].touches) == (len(episode.path) - 1, len(episode.notes["touches"]))
    assert max(rig.forces) < 15
    assert len(rig.questions) == 1


def test_a_cancelled_move_rests_and_keeps_the_confirmation(threaded):
    rig = threaded()
    start, began = rig.joints, rig.time
    rig.each_step = lambda: rig.time > began + 0.5 and setattr(rig.motion, "interruption", "cancelled")
    with pytest.raises(Interrupted):
        send(rig, start + np.eye(7)[6] * 0.3)
    rig.each_step, rig.motion.interruption = lambda: None, None
    np.testing.assert_allclose(send(rig, start).joints[0], start, atol=0.002)
    assert len(rig.questions) == 1


@pytest.mark.parametrize(
    ("given", "profile", "words"),
    [
        ({"doubt": "20"}, "", "doubt: applies only with touch:=true"),
        ({"force_limit": "10"}, "", "force_limit: applies only with touch:=true"),
        ({"touch": "true", "doubt": "0.02"}, "", "doubt: is in millimetres"),
        ({"touch": "true", "force_limit": "nan"}, "", "force_limit"),
        ({"touch": "true", "force_limit": "7"}, "", "at least 2 times the profile's touch.threshold of 4 N"),
        ({"touch": "true"}, "torque: null", "needs the external torques"),
        ({"touch": "true"}, "session: null", "needs the driver to report its control mode"),
        ({"touch": "true"}, "touch: {stiffness: 0}", "touch.stiffness"),
    ],
)
def test_what_touch_cannot_work_with_is_refused(trained, tmp_path, given, profile, words):
    (tmp_path / "robot.yaml").write_text(MEASURED + profile)
    usual = {"policy": str(trained), "robot": str(tmp_path / "robot.yaml"), "out": str(tmp_path / "out")}
    with pytest.raises(InputError, match=words):
        deployment_graph(usual | {"serve": "true"} | given)
    assert not (tmp_path / "out").exists()


def test_no_file_lets_a_real_arm_touch_or_touch_harder(trained, tmp_path):
    limits = {"touch": "true", "doubt": "20", "force_limit": "20"}
    folder = plan_trials({"policy": str(trained), "out": str(tmp_path / "out"), "serve": "true"} | limits).make_folder()
    assert plan_trials({"resume": str(folder)} | limits).settings.force_limit == 20
    for name in limits:
        with pytest.raises(InputError, match=f"{name}: is .* which no file may set"):
            plan_trials({"resume": str(folder)} | {key: value for key, value in limits.items() if key != name})
    with pytest.raises(InputError, match="force_limit: cannot be changed"):
        plan_trials({"resume": str(folder)} | limits | {"force_limit": "30"})


def test_the_control_mode_is_read_beside_the_sessions_state(scene, tmp_path):
    class Message:
        session_state, control_mode = 4, 2

    class Array:
        states = (Message,)

    for text, message in (("", Message), ("session: {field: states.0.session_state}", Array)):
        (tmp_path / "robot.yaml").write_text(MEASURED + text)
        profile = load_profile(str(tmp_path / "robot.yaml"), scene)
        assert (profile.control_mode(message), profile.control_mode(object)) == (2, None)
