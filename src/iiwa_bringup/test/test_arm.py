"""The arm back end against a stand-in controller, and against ros2_control where that is installed."""

import runpy
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from ament_index_python import get_package_share_path, has_resource

from arl_policy.storage import read_arrays
from benchmarks.gazebo import move, reset
from benchmarks.mujoco_world import MujocoWorld
from iiwa_bringup import backends, starter
from iiwa_bringup.arm import Arm
from iiwa_bringup.graph import training_graph
from rade_sim.geometry import CLEAR, Geometry
from rade_sim.inputs import InputError, read_yaml
from rade_sim.messages import Outcome
from rade_sim.monitor import Monitor
from rade_sim.planning import OmplPlanner
from rade_sim.settings import TaskSettings
from rade_sim.task import Rules

STAND_IN = Path(__file__).with_name("stand_in.py")
StandIn = runpy.run_path(str(STAND_IN))["StandIn"]
TWIST, INTO_THE_RING = np.array([0, 0, 0, 0, 0, 0, 0.4]), np.array([0, -0.3, 0, 0, 0, 0, 0])


def rig(scene, speed=1, **options):
    controller = StandIn(scene, **options)
    return controller, Arm(scene, controller, OmplPlanner(scene, 600), speed), scene.find_starts("train")


def least_gap(scene, path):
    world = MujocoWorld(scene, 0.02)
    return min(world.gap(pose) for pose in np.unique(path, axis=0))


@pytest.mark.parametrize("lag_steps", [0, 200])
def test_a_move_is_over_only_when_the_measured_joints_have_arrived(scene, lag_steps):
    controller, arm, starts = rig(scene, lag_steps=lag_steps)
    result = move(arm, starts[0] + TWIST)
    np.testing.assert_allclose(result.joints[0], starts[0] + TWIST, atol=0.0005)
    assert controller.pieces > 3
    assert len(controller.commands) > lag_steps + 60


def test_an_arm_that_never_arrives_is_named(scene):
    _, arm, starts = rig(scene, lag_steps=10**6)
    with pytest.raises(TimeoutError, match=r"A7 is still 0\.4000 rad from its target"):
        move(arm, starts[0] + TWIST)


@pytest.mark.parametrize(("pieces", "words"), [(0, "refused a move, as A1 is"), (2, "A1 strayed")])
def test_an_arm_that_is_not_on_the_swept_line_gets_no_more_pieces(scene, pieces, words):
    controller, arm, starts = rig(scene)
    read = controller.read

    def pushed():
        reading = read()
        return reading._replace(joints=reading.joints + 0.1 * np.eye(7)[0] * (controller.pieces >= pieces))

    controller.read = pushed
    with pytest.raises(OSError, match=words):
        move(arm, starts[0] + TWIST)
    assert controller.pieces == pieces


def test_it_retraces_and_then_plans_its_way_to_another_start(scene):
    controller, arm, starts = rig(scene)
    detour = starts[0] + TWIST / 2 + [0.03, 0, 0, 0, 0, 0, 0]
    move(arm, starts[0] + TWIST / 2)
    reset(arm, move(arm, detour).joints[0])  # the hand-over, which moves nothing
    since = len(controller.commands)
    np.testing.assert_allclose(reset(arm, starts[3]).joints[0], starts[3], atol=0.0005)
    way = np.array(controller.commands[since:])
    visits = [
        np.flatnonzero(np.abs(way - pose).max(1) < 1e-9)[0]
        for pose in (detour, starts[0] + TWIST / 2, starts[0], starts[3])
    ]
    assert visits == sorted(visits)
    assert least_gap(scene, controller.commands) > 0.004


@pytest.mark.parametrize("pieces", [1, 4, 7])
def test_if_no_more_pieces_come_the_arm_stops_on_the_line_within_half_a_second(scene, pieces):
    controller, arm, starts = rig(scene)
    send = controller.send

    def send_then_die(piece):
        send(piece)
        if controller.pieces == pieces:
            raise SystemExit

    controller.send = send_then_die
    with pytest.raises(SystemExit):
        move(arm, starts[0] + TWIST)
    joints = np.array([controller.read().joints for _ in range(100)])
    assert (joints[50:] == joints[-1]).all()
    np.testing.assert_allclose(joints[-1, :6], starts[0, :6])
    assert 0 < joints[-1, 6] - starts[0, 6] <= 0.4


def test_after_a_stall_it_lets_the_arm_stop_and_goes_on_without_a_jump(scene):
    controller, arm, starts = rig(scene)
    read, rng = controller.read, np.random.default_rng(0)
    controller.read = lambda: [read() for _ in range(rng.choice([1, 12, 40], p=[0.9, 0.05, 0.05]))][-1]
    for target in (starts[0] + TWIST, starts[0]) * 5:
        np.testing.assert_allclose(move(arm, target).joints[0], target, atol=0.0005)


def test_a_contact_ends_the_move_and_the_way_back_still_works(scene):
    controller, arm, starts = rig(scene, speed=0.2)
    read = controller.read
    controller.read = lambda: read()._replace(touched=("fixed object", "gripper") if controller.pieces == 3 else None)
    result = move(arm, starts[0] + TWIST)
    assert Geometry(scene).pair_names(result.contacts[0]) == ("gripper", "fixed object")
    assert result.joints[0, 6] - starts[0, 6] < 0.2
    result = reset(arm, starts[0])
    assert result.contacts[0] == CLEAR
    np.testing.assert_allclose(result.joints[0], starts[0], atol=0.0005)


def test_a_move_that_fails_the_sweep_is_never_sent(scene):
    controller, arm, starts = rig(scene)
    monitor = Monitor(Rules(scene, TaskSettings(backend="mock", step=0.4)), arm, 1)
    monitor.begin(np.arange(1), starts[:1], None)
    assert monitor.step_protagonist(np.arange(1), lambda *_: INTO_THE_RING[None]).outcomes == [Outcome.BLOCKED]
    for target, words in ((starts[0] + INTO_THE_RING, "would touch"), (starts[0] - 9 * TWIST, "joint limits")):
        with pytest.raises(OSError, match=words):
            move(arm, target)
    assert controller.pieces == 0


SHORT = {"episodes": "3", "k": "2", "k_adversary": "1", "warmup": "2", "speed": "1", "horizon": "3"}


def test_the_graph_trains_through_the_arm_node(scene, tmp_path, monkeypatch):
    monkeypatch.setitem(backends.NEEDED_PACKAGES, "mock", ())
    graph = training_graph(SHORT | {"backend": "mock", "out": str(tmp_path / "run")})
    ours = [node for node in graph.nodes if "run" in node.parameters]
    stand_in = backends.NodeSpec(
        None, sys.executable, "stand-in", arguments=(STAND_IN, graph.namespace, tmp_path / "path")
    )
    handlers = {number: signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)}
    try:
        assert starter.start(graph._replace(nodes=[*ours, stand_in])) == 0
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
    path = np.loadtxt((tmp_path / "path").read_text().splitlines()[:-1])
    assert least_gap(scene, path) > 0.001
    # Every state that the protagonist saw is one that the arm was measured in.
    for row in read_arrays(tmp_path / "run" / "checkpoint.safetensors")["schedule"]["protagonist"]["replay"]["rows"]:
        assert np.abs(path - row[:7]).max(1).min() < 1e-6


@pytest.mark.parametrize("backend", ["mock", "gazebo_control"])
def test_ros2_launch_trains_on_ros2_control(tmp_path, backend):
    if missing := [
        name for name in ("ros2launch", *backends.NEEDED_PACKAGES[backend]) if not has_resource("packages", name)
    ]:
        pytest.skip(f"needs a full ROS 2: {', '.join(missing)}")
    given = SHORT | {"backend": backend, "out": tmp_path / "run"}
    words = [
        "ros2",
        "launch",
        "iiwa_bringup",
        "train_sim.launch.py",
        *(f"{name}:={value}" for name, value in given.items()),
    ]
    done = subprocess.run(words, capture_output=True, text=True, timeout=900)
    assert done.returncode == 0, done.stdout
    assert read_arrays(tmp_path / "run" / "checkpoint.safetensors")["schedule"]["counts"][2] == 3


def test_a_missing_package_is_named_before_anything_is_made(tmp_path, monkeypatch):
    monkeypatch.setitem(backends.NEEDED_PACKAGES, "mock", ("no_such_controller",))
    with pytest.raises(
        InputError, match="mock needs a full ROS 2 Jazzy; these packages are missing: no_such_controller"
    ):
        training_graph({"backend": "mock", "out": str(tmp_path / "run")})
    assert not list(tmp_path.iterdir())


def test_rviz_gets_the_description_and_a_layout_of_the_graphs_topics(tmp_path, monkeypatch):
    monkeypatch.setitem(backends.NEEDED_PACKAGES, "rviz", ())
    nodes = {node.name: node for node in training_graph({"rviz": "true", "out": str(tmp_path / "run")}).nodes}
    assert 'name="held_object"' in nodes["robot_state_publisher"].parameters["robot_description"]
    assert nodes["rviz"].remappings == nodes["robot_state_publisher"].remappings
    layout = get_package_share_path("iiwa_bringup") / "config" / "train.rviz"
    assert nodes["rviz"].arguments == ("-d", str(layout))
    _, robot, markers = read_yaml(layout)["Visualization Manager"]["Displays"]
    assert (robot["Description Topic"]["Value"], markers["Topic"]["Value"]) == ("robot_description", "markers")
