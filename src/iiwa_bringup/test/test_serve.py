"""The action server as real processes, called as the manual says."""

import contextlib
import json
import secrets
import signal
from pathlib import Path

import numpy as np
import pytest
from ament_index_python import get_package_prefix
from scipy.spatial.transform import Rotation
from visualization_msgs.msg import MarkerArray

from arl_common.optional import lacks
from benchmarks.goals import Caller, pose_message
from benchmarks.mujoco_world import MujocoWorld
from iiwa_bringup.arm.guards import INTERRUPTED
from rade_sim.backends.registry import BACKENDS
from rade_sim.collision.geometry import Geometry

PROGRAMS = Path(get_package_prefix("iiwa_bringup"), "lib/iiwa_bringup")
SHIFTED = [0.04, -0.03, 0.0, 0.0, 0.0, 0.25]


@pytest.fixture
def serve(started, default_run, tmp_path):
    """Start a server under names of its own, and return it with those names."""

    def start(backend="kinematic", **given):
        command, missing = [PROGRAMS / "deploy"], BACKENDS[backend].lacks()
        if BACKENDS[backend].ros2_control:
            command, missing = ["ros2", "launch", "iiwa_bringup", "deploy_real.launch.py"], missing + lacks("launch")
        for line in missing:
            pytest.skip(line)
        namespace = f"/test_{secrets.token_hex(4)}"
        usual = {"serve": "true", "attended": "false", "record": "true", "planner": "ompl", "speed": 0.5}
        usual["pose_topic"] = "pose"
        usual |= {"policy": default_run, "backend": backend, "namespace": namespace, "out": tmp_path / "out"}
        return started(command, **{name: value for name, value in (usual | given).items() if value}), namespace

    return start


def end_and_score(graph, arl, folder):
    graph.find_nodes()
    graph.process.send_signal(signal.SIGINT)
    return score(graph, arl, folder)


def score(graph, arl, folder):
    """Return the bag's episodes, which must be those that the graph has stored."""
    graph.finish()
    assert "Traceback" not in graph.text()
    live = json.loads((folder / "trials.json").read_text())["episodes"]
    scored = json.loads(arl("bag", "eval", folder, "--json").stdout)
    assert not scored["flags"]
    for ours, theirs in zip(scored["episodes"], live, strict=True):
        for key in ("outcome", "start", "cause", "fixed_offset", "placement"):
            assert ours.get(key) == theirs.get(key)
        assert ours["path"][1:] == theirs["path"][1:]
        assert ours["return"] == pytest.approx(theirs["return"], abs=1e-9)
        assert ours["clearance"] == pytest.approx(theirs["clearance"], abs=0.0005) or ours["outcome"] == "aborted"
        assert not ours["disagreements"]
    return scored["episodes"]


@pytest.mark.parametrize(("backend", "times"), [("kinematic", 20), ("gazebo", 2)])
def test_the_manuals_client_frees_the_hook_wherever_the_ring_is(
    serve, started, manuals_client, arl, tmp_path, scene, backend, times
):
    graph, namespace = serve(backend)
    caller = started(manuals_client(namespace, times))
    assert caller.finish() == 0, caller.text() + graph.text()
    assert f"\n{times}: freed in" in caller.text()
    episodes = end_and_score(graph, arl, tmp_path / "out")
    assert [episode["outcome"] for episode in episodes] == ["success"] * times
    assert len({tuple(episode["fixed_offset"]) for episode in episodes}) == times
    world = MujocoWorld(scene, 0.02)
    for episode in episodes:
        world.displace(episode["fixed_offset"])
        path = np.array(episode["path"])
        gaps = [world.gap(joints) for joints in np.linspace(path[:-1], path[1:], 20).reshape(-1, 7)]
        assert 0.002 < min(gaps) == pytest.approx(min(episode["clearance"], 0.02), abs=0.001)
    if backend == "kinematic":
        replay = started([PROGRAMS / "replay"], bag=tmp_path / "out", rviz="false", rate=1000)
        assert replay.finish() == 0, replay.text()
        assert replay.text().count("success, says the monitor") == times


@pytest.mark.parametrize("backend", ["kinematic", "mock"])
def test_goals_are_confirmed_refused_canceled_and_shared_with_another_program(
    serve, started, until, arl, tmp_path, scene, backend
):
    graph, namespace = serve(backend, attended="true", real_time="true")

    def say(word):
        assert started([PROGRAMS / word, namespace]).finish() == 0

    with contextlib.closing(Caller(namespace, scene)) as caller:
        caller.track(np.zeros(6))
        early = caller.disentangle()
        assert (early.outcome, early.cause[:45]) == ("refused", "the arm is waiting: confirm to accept goals, ")
        say("confirm")
        caller.wait(lambda: caller.state == "ready")
        assert caller.disentangle().cause == "the object was free already"
        for frame, position, words in (("camera", 0.4, "unknown frame 'camera'"), ("world", np.nan, "not finite")):
            pose = pose_message(scene, np.zeros(6), frame)
            pose.pose.position.x = position
            assert words in caller.disentangle(pose).cause
        assert "no start 'train 9'" in caller.entangle(start="train 9").cause
        assert np.ptp(caller.path, axis=0).max() == 0

        # The goal's own pose, with no live one. A second goal is rejected, and the first is canceled on the way.
        caller.track(None)
        assert caller.entangle(pose_message(scene, SHIFTED), "train 1").outcome == "success"
        threaded = caller.path[-1]
        assert "stale" in caller.disentangle().cause
        goal = caller.send(pose_message(scene, SHIFTED))
        caller.wait(lambda: np.abs(caller.path[-1] - threaded).max() > 0.005)
        assert not caller.send().accepted
        goal.cancel_goal_async()
        canceled = caller.result(goal)
        assert (canceled.outcome, caller.status) == ("canceled", 5)

        # The ring is seen to move while the hook is on its way out.
        caller.track(SHIFTED)
        caller.drive(threaded)
        goal = caller.send()
        caller.wait(lambda: np.abs(caller.path[-1] - threaded).max() > 0.005)
        caller.track(np.add(SHIFTED, [0.02, 0, 0, 0, 0, 0]))
        assert "has moved by 20.0 mm" in caller.result(goal).cause

        caller.track(SHIFTED)
        caller.drive(threaded)
        freed = caller.disentangle()
        assert (freed.outcome, freed.cause, caller.status) == ("success", "", 4)
        assert [status.moves for status in caller.feedback] == list(range(freed.moves + 1))
        assert caller.feedback[0].distance < 0.2 < 0.5 <= caller.feedback[-1].distance == freed.distance
        assert freed.pose.pose.position.x == pytest.approx(scene.fixed.centre[0] + SHIFTED[0])
        assert graph.text().count("The arm is waiting") == 1

        say("stop")
        caller.wait(lambda: caller.state == "waiting")
        assert caller.entangle().outcome == "refused"
        say("confirm")
        caller.wait(lambda: caller.state == "ready")
        caller.drive(threaded)
        ended = caller.send().get_result_async()
        caller.wait(lambda: np.abs(caller.path[-1] - threaded).max() > 0.005)
        graph.process.send_signal(signal.SIGINT)
        caller.wait(ended.done)
        assert (ended.result().result.outcome, ended.result().result.cause) == ("aborted", INTERRUPTED)
    episodes = score(graph, arl, tmp_path / "out")
    assert [episode["outcome"] for episode in episodes] == ["aborted", "aborted", "success", "aborted"]


def test_goals_by_touch_count_their_touches_and_their_bag_scores_the_same(serve, arl, tmp_path, scene):
    graph, namespace = serve(touch="true", doubt=20, pose_topic=None)
    with contextlib.closing(Caller(namespace, scene)) as caller:
        results = []
        for _ in range(2):
            assert caller.entangle().outcome == "success"
            results.append(caller.disentangle())
    episodes = end_and_score(graph, arl, tmp_path / "out")
    assert [(result.outcome, result.moves, result.touches) for result in results] == [
        ("success", len(episode["path"]) - 1, len(episode["touches"])) for episode in episodes
    ]
    assert episodes[-1]["belief"]["spread"][2] < 0.02 / 3**0.5  # that of the whole doubt


def test_a_frame_and_a_cameras_pose_come_through_tf(serve, scene):
    for line in lacks("tf"):
        pytest.skip(line)
    from geometry_msgs.msg import TransformStamped
    from tf2_ros import StaticTransformBroadcaster, TransformBroadcaster

    base, camera, ring = (f"{name}_{secrets.token_hex(4)}" for name in ("base", "camera", "ring"))

    def transform(parent, child, x, y, z, turn):
        message = TransformStamped(child_frame_id=child)
        message.header.frame_id = parent
        translation, rotation = message.transform.translation, message.transform.rotation
        translation.x, translation.y, translation.z = x, y, z
        rotation.z, rotation.w = np.sin(turn / 2), np.cos(turn / 2)
        return message

    _, namespace = serve(pose_topic=None, pose_frame=ring, base_frame=base, record="false")
    with contextlib.closing(Caller(namespace, scene)) as caller:
        assert f"unknown frame '{ring}'" in caller.entangle().cause
        # The camera looks back at the base, and sees the ring at (0.47, 0.05, 0.266), turned by 0.25 rad.
        static = StaticTransformBroadcaster(caller.node)
        static.sendTransform(transform(base, camera, 1.0, 0.0, 1.0, np.pi))
        seen, broadcaster = (
            transform(camera, ring, 0.53, -0.05, -0.734, 0.25 - np.pi),
            TransformBroadcaster(caller.node),
        )

        def broadcast():
            seen.header.stamp = caller.node.get_clock().now().to_msg()
            broadcaster.sendTransform(seen)

        timer = caller.node.create_timer(0.05, broadcast)
        assert caller.entangle().outcome == "success"
        freed = caller.disentangle()
        assert freed.outcome == "success"
        position, orientation = freed.pose.pose.position, freed.pose.pose.orientation
        assert [position.x, position.y, position.z] == pytest.approx([0.47, 0.05, 0.266])
        assert 2 * np.arctan(orientation.z / orientation.w) == pytest.approx(0.25)

        timer.cancel()
        caller.wait(lambda: caller.node.get_clock().now().to_msg().sec > seen.header.stamp.sec + 2)
        assert "stale" in caller.entangle().cause
        pose = pose_message(scene, np.zeros(6), camera)
        pose.pose.position.x, pose.pose.position.y, pose.pose.position.z = 0.55, -0.1, -0.734
        pose.pose.orientation.z, pose.pose.orientation.w = 1.0, 0.0
        assert caller.entangle(pose).outcome == "success"
        position = caller.disentangle(pose).pose.pose.position
        assert [position.x, position.y, position.z] == pytest.approx([0.45, 0.1, 0.266])


def test_gazebo_frees_a_hook_that_rests_on_the_ring(serve, arl, tmp_path, scene):
    graph, namespace = serve("gazebo", pose_topic=None)
    with contextlib.closing(Caller(namespace, scene)) as caller:
        for start, depth in (("train 0", 0.0), ("train 1", 0.0015), ("train 2", 0.005)):
            assert caller.entangle(start=start).outcome == "success"
            joints = scene.find_starts("train")[int(start[-1])]
            [gap], _, [(on_hook, on_ring)] = Geometry(scene).between_objects(joints[None])
            result = caller.disentangle(pose_message(scene, np.pad((on_hook - on_ring) * (1 + depth / gap), (0, 3))))
            assert result.outcome == ("success" if depth < 0.002 else "refused"), result.cause
        assert "overlaps the fixed object by more than the 2 mm" in result.cause
    assert [episode["outcome"] for episode in end_and_score(graph, arl, tmp_path / "out")] == ["success"] * 2


def test_trials_wait_for_the_pose_and_follow_the_ring_as_rviz_does(serve, arl, tmp_path, scene):
    graph, namespace = serve(serve=None, starts="train", trials=1, interval=2)
    with contextlib.closing(Caller(namespace, scene, served=False)) as caller:
        shown = []
        caller.node.create_subscription(
            MarkerArray, f"{namespace}/markers", lambda array: shown.append(array.markers[0]), 1
        )
        caller.wait(lambda: graph.says(f"Waiting for the fixed object's pose; the topic {namespace}/pose: no pose has"))
        assert np.ptp(caller.path, axis=0).max() == 0
        caller.track(np.zeros(6))
        caller.wait(lambda: "Trial 2 of 4" in graph.text())
        caller.track(SHIFTED)
        caller.wait(lambda: graph.process.poll() is not None)
    episodes = score(graph, arl, tmp_path / "out")
    assert [(episode["start"], episode["outcome"]) for episode in episodes] == [
        (f"train {k}", "success") for k in range(4)
    ]
    assert "fixed_offset" not in episodes[1]
    assert episodes[3]["fixed_offset"] == pytest.approx(SHIFTED)
    pose = shown[-1].pose
    turn = Rotation.from_quat([getattr(pose.orientation, axis) for axis in "xyzw"])
    centre = turn.apply(scene.fixed.centre) + [getattr(pose.position, axis) for axis in "xyz"]
    assert [*(centre - scene.fixed.centre), *turn.as_rotvec()] == pytest.approx(SHIFTED)
