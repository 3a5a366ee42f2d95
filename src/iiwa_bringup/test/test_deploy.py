"""Deployment as real processes: rehearsals, and the back end `real` against the stand-in driver on loopback."""

import contextlib
import dataclasses
import json
import os
import re
import secrets
import signal
import subprocess
import sys
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from ament_index_python import get_package_prefix, get_package_share_path
from mcap.reader import make_reader
from sensor_msgs.msg import BatteryState
from std_srvs.srv import Trigger

from arl_common import liveness
from arl_common.errors import InputError
from arl_common.inputs import read_yaml, yaml_text
from arl_common.optional import NEEDS, lacks
from arl_common.ros.graph_node import GraphNode
from arl_policy.bags.recording import read_recording
from arl_policy.runs.storage import read_arrays
from iiwa_bringup.arm.guards import Guards
from iiwa_bringup.arm.operator import Operator
from iiwa_bringup.arm.profile import Profile
from iiwa_bringup.graph import deployment_graph, training_graph
from iiwa_bringup.nodes.arm import ArmNode
from iiwa_bringup.nodes.controllers import RosController
from iiwa_bringup.trials.plan import plan_trials
from rade_sim.backends.registry import BACKENDS
from sake_gripper_driver import simulated
from sake_gripper_driver.gripper import save_zero

PROGRAMS = Path(get_package_prefix("iiwa_bringup"), "lib/iiwa_bringup")
SERVO = Path(get_package_prefix("sake_gripper_driver"), "lib/sake_gripper_driver/simulated_servo")
DEPLOY, TRAIN = [PROGRAMS / "deploy"], [PROGRAMS / "train"]
MEASURED = {"flange": 0.126, "gripper_radius": 0.055, "gripper_length": 0.178}
WAITING = "The arm is waiting: confirm to move"


def say(word, namespace):
    done = subprocess.run([PROGRAMS / word, namespace], capture_output=True, text=True, timeout=120)
    return done.returncode, done.stdout + done.stderr


def call_service(name):
    """Return the reply, or None if DDS has lost a newcomer's first words."""
    with contextlib.closing(GraphNode("operator")) as graph_node, contextlib.suppress(TimeoutError):
        client = graph_node.node.create_client(Trigger, name)
        graph_node.wait(client.service_is_ready, 60, "")
        graph_node.wait((reply := client.call_async(Trigger.Request())).done, 10, "")
        return reply.result()


def episodes(folder):
    return json.loads((folder / "trials.json").read_text())["episodes"]


@pytest.fixture
def lab(tmp_path, started, trained, scene, request):
    """The stand-in driver and a simulated servo, and the launch arguments that lead to them."""
    namespace, home = f"/lab_{secrets.token_hex(4)}", scene.find_starts("train")[0]
    if getattr(request, "param", None) == "outside":
        home = plan_trials({"policy": str(trained)}).home()
    started([sys.executable, Path(__file__).with_name("stand_in.py"), namespace, tmp_path, json.dumps(home.tolist())])
    started([SERVO, tmp_path / "servo", "--holding"])
    save_zero(tmp_path / "zero.json", simulated.ZERO)
    profile = {
        "namespace": namespace,
        "launch": None,
        "session": {"topic": "session", "type": "std_msgs/msg/Int32", "field": "data"},
        "torque": {"topic": "torques", "type": "sensor_msgs/msg/JointState", "field": "effort"},
        "gripper": {"port": str(tmp_path / "servo"), "calibration": str(tmp_path / "zero.json"), "reply_seconds": 60},
        "measured": MEASURED,
        "limits": {"silence": 60, "lag": 60},  # nothing here runs in real time
    }
    (tmp_path / "robot.yaml").write_text(yaml_text(profile))
    return {"robot": tmp_path / "robot.yaml", "out": tmp_path / "out", "namespace": f"/test_{secrets.token_hex(4)}"}


def measured_path(lab):
    return np.loadtxt((lab["out"].parent / "path").read_text().splitlines()[:-1], ndmin=2)


def check_bag(arl, folder):
    """The bag's scores are the live ones, and the mcap library finds the file whole."""
    live, result = episodes(folder), json.loads(arl("bag", "eval", folder, "--json").stdout)
    assert not result["flags"]
    stopped = json.loads((folder / "trials.json").read_text())["stops_between_trials"]
    assert len(result["episodes"]) == len(live)
    for ours, theirs in zip(result["episodes"], live, strict=True):
        assert [ours.get(key) for key in ("outcome", "start", "cause")] == [
            theirs.get(key) for key in ("outcome", "start", "cause")
        ]
        assert ours["path"][1:] == theirs["path"][1:]
        assert ours["return"] == pytest.approx(theirs["return"], abs=1e-9)
        assert ours["clearance"] == pytest.approx(theirs["clearance"], abs=0.0005) or ours["outcome"] == "aborted"
        assert ours["travel_clearance"] == pytest.approx(theirs["travel_clearance"], abs=0.0005) or stopped
        assert not ours["disagreements"]
    with (folder / "bag" / "bag_0.mcap").open("rb") as file:
        reader = make_reader(file, validate_crcs=True)
        count = sum(1 for _ in reader.iter_messages())
        assert count == reader.get_summary().statistics.message_count
        topics = {channel.topic.rpartition("/")[2] for channel in reader.get_summary().channels.values()}
    assert count == read_yaml(folder / "bag" / "metadata.yaml")["rosbag2_bagfile_information"]["message_count"]
    assert topics >= {"joint_states", "joint_deltas", "moves", "transitions", "diagnostics", "markers", "run_info"}


@pytest.mark.parametrize("lab", ["outside"], indirect=True)
def test_24_trials_on_the_stand_in_with_one_confirmation(started, lab, trained, until, least_gap, arl):
    graph = started(DEPLOY, policy=trained, speed=1, planner="ompl", **lab)
    until(lambda: graph.says(WAITING))
    assert np.ptp(measured_path(lab), axis=0).max() == 0
    assert "nothing to resume" in until(lambda: call_service(f"{lab['namespace']}/resume")).message
    assert say("resume", lab["namespace"])[0] == 1
    with pytest.raises(InputError, match="another launch is using this arm"):
        deployment_graph({"policy": str(trained), "robot": str(lab["robot"])})
    assert say("confirm", lab["namespace"])[0] == 0
    assert graph.finish() == 0, graph.text()
    assert graph.text().count(WAITING) == 1
    assert [episode["outcome"] for episode in episodes(lab["out"])] == ["success"] * 24
    path = measured_path(lab)
    assert least_gap(path) > 0.003
    np.testing.assert_allclose(path[-1], path[0], atol=0.001)
    check_bag(arl, lab["out"])


@pytest.fixture
def in_a_trial(started, lab, trained, until):
    """A graph whose arm is paused in the middle of its first trial."""
    (gate := lab["out"].parent / "gate").touch()
    graph = started(DEPLOY, policy=trained, starts="train", trials=1, speed=1, planner="ompl", **lab)
    until(lambda: graph.says(WAITING))
    say("confirm", lab["namespace"])
    until(gate.with_name("at the gate").exists)
    status, text = say("pause", lab["namespace"])
    assert status == 0, text
    gate.unlink()
    until(lambda: graph.says("The arm is paused"))
    return graph


def test_a_torque_and_the_operators_stop_each_abort_a_trial_until_confirmed(in_a_trial, lab, until, arl, least_gap):
    graph, fault = in_a_trial, lab["out"].parent / "fault"
    fault.touch()
    until(lambda: graph.says("The arm is not ready: the external torque"))
    assert say("confirm", lab["namespace"])[0] == 1
    fault.unlink()
    until(lambda: graph.says(WAITING, 2))
    (gate := lab["out"].parent / "gate").touch()
    say("confirm", lab["namespace"])
    assert say("stop", lab["namespace"])[0] == 0
    gate.unlink()
    until(lambda: graph.says(WAITING, 3))
    graph.process.send_signal(signal.SIGINT)
    assert graph.finish() == 130
    assert "external torque on A1 is 20.0 Nm" in episodes(lab["out"])[0]["cause"]
    assert "The arm is stopped: stopped by the operator" in graph.text()
    assert least_gap(measured_path(lab)[::5]) > 0.003
    check_bag(arl, lab["out"])


@pytest.mark.parametrize("name", ["monitor", "protagonist", "trials", "arm", "recorder", "gripper", None])
def test_a_death_or_sigterm_aborts_the_trial_with_its_cause(in_a_trial, lab, until, arl, name):
    graph = in_a_trial
    until(lambda: np.abs(read_recording(lab["out"]).joints[-200:] - measured_path(lab)[-1]).max() < 1e-7)
    graph.nodes[name].kill() if name else graph.process.terminate()
    assert graph.finish() == (1 if name else 130)
    [episode], cause = (
        episodes(lab["out"]),
        f"the {name} node has died" if name else "interrupted by Ctrl-C or a signal",
    )
    assert (episode["outcome"], episode["cause"]) == ("aborted", cause)
    assert name == "arm" or f"The arm is stopped: {cause}" in graph.text()
    # A killed recorder leaves no index, but has lost at most the last moments, in which the arm was paused.
    recording = read_recording(lab["out"])
    np.testing.assert_allclose(recording.joints[-1], measured_path(lab)[-1], atol=1e-7)
    assert any("cut or damaged" in flag for flag in recording.flags) == (name == "recorder")
    if not name:
        check_bag(arl, lab["out"])


def test_a_frozen_recorder_stops_the_arm_and_a_relaunch_goes_on_with_the_trials(in_a_trial, lab, started, until):
    graph = in_a_trial
    graph.nodes["recorder"].suspend()
    until(lambda: graph.says("The arm is stopped: the recorder node has been silent"))
    graph.nodes["recorder"].resume()
    until(lambda: graph.says(WAITING, 2))
    with pytest.raises(InputError, match="another launch is using this arm"):
        deployment_graph({"resume": str(lab["out"]), "speed": "1"})
    graph.process.terminate()
    assert graph.finish() == 130
    graph = started(DEPLOY, resume=lab["out"], speed=1, namespace=lab["namespace"])
    until(lambda: graph.says(WAITING))
    assert until(lambda: call_service(f"{lab['namespace']}/confirm")).success
    assert graph.finish() == 0, graph.text()
    assert [(episode["start"], episode["outcome"]) for episode in episodes(lab["out"])] == [
        ("train 0", "aborted"),
        *((f"train {number}", "success") for number in (1, 2, 3)),
    ]
    assert "the recorder node has been silent" in episodes(lab["out"])[0]["cause"]
    path = measured_path(lab)
    np.testing.assert_allclose(path[-1], path[0], atol=0.001)


def test_the_confirm_service_refuses_a_request_that_was_sent_before_its_question(until):
    with contextlib.closing(GraphNode(f"arm_{secrets.token_hex(4)}")) as graph_node:
        arm, word = mock.Mock(_graph_node=graph_node, _operator=Operator(attended=True)), "confirm"
        ArmNode._offer(arm, word)
        client = graph_node.node.create_client(Trigger, word)
        until(client.service_is_ready)
        arm._operator.show("waiting", "confirm to open the fingers")
        replies = []
        for question in ("confirm to close the fingers", "confirm to close the fingers"):
            reply = client.call_async(Trigger.Request())
            arm._operator.show("waiting", question)  # before the node has turned to the request
            graph_node.wait(reply.done, 60, "")
            replies.append((reply.result().success, reply.result().message))
    assert replies == [(False, "said too early; the arm is now waiting"), (True, f"confirmed: {question}")]


def test_a_wait_names_its_topic_and_the_others_of_that_type():
    graph_node, source = mock.Mock(), {"topic": "state", "type": "std_msgs/msg/Int32", "field": "data"}
    graph_node.node.resolve_topic_name = lambda name: name
    graph_node.node.get_topic_names_and_types.return_value = [
        ("/lbr/state", ["std_msgs/msg/Int32"]),
        ("/lbr/lbr_state", ["std_msgs/msg/Int32"]),
        ("/lbr/joint_states", ["sensor_msgs/msg/JointState"]),
    ]
    RosController(
        graph_node, guards := Guards(Profile(model="iiwa14", namespace="/lbr", session=source)), contacts=False
    )
    assert guards.awaited() == "joint_states on /lbr/joint_states"
    guards.receive_joints(1.0, guards.profile.joints, [0.0] * 7)
    assert guards.awaited() == "the FRI session's state on /lbr/state (std_msgs/msg/Int32 is also on /lbr/lbr_state)"


def test_a_killed_launcher_leaves_no_process_and_frees_the_gripper(started, tmp_path, trained, until):
    graph = started(DEPLOY, policy=trained, backend="kinematic", out=tmp_path / "out", planner="ompl")
    until(lambda: graph.says(WAITING))
    assert len(graph.alive()) == 6  # with the gripper and its servo
    graph.process.kill()
    until(lambda: not graph.alive())


def test_fine_tuning_on_the_real_arm_has_the_same_guards(started, lab, until, least_gap, arl, tmp_path):
    with pytest.raises(InputError, match="init: is required on real"):
        training_graph({"backend": "real", "robot": str(lab["robot"])})
    arl("train", "--out", "first", "--episodes", 20, "--worlds", 10, "--k", 10, "--k-adversary", 10, "--warmup", 5)
    given = {
        "backend": "real",
        "init": tmp_path / "first",
        "episodes": 2,
        "k": 2,
        "k_adversary": 1,
        "speed": 1,
        "horizon": 3,
    }
    with pytest.raises(InputError, match=r"on real: adversary_step: should be less than or equal to 0\.05"):
        training_graph({name: str(value) for name, value in (given | lab | {"adversary_step": 0.4}).items()})
    graph = started(TRAIN, planner="ompl", **given, **lab)
    until(lambda: graph.says(WAITING))
    say("confirm", lab["namespace"])
    assert graph.finish() == 0, graph.text()
    path = measured_path(lab)
    assert least_gap(path) > 0.0025
    # Every state that the protagonist saw is one that the arm was measured in.
    for row in read_arrays(lab["out"] / "checkpoint.safetensors")["schedule"]["protagonist"]["replay"]["rows"]:
        assert np.abs(path - row[:7]).max(1).min() < 1e-6
    with pytest.raises(InputError, match=r"speed: is 1\.0, which no file may set"):
        training_graph({"resume": str(lab["out"]), "robot": str(lab["robot"])})
    scored = json.loads(arl("bag", "eval", lab["out"], "--json").stdout)["episodes"]
    assert [episode["disagreements"] for episode in scored] == [[]] * 3


@pytest.mark.parametrize("backend", ["kinematic", "gazebo", "mock", "gazebo_control"])
def test_a_rehearsal_and_its_bag(started, tmp_path, trained, arl, backend):
    command, missing = DEPLOY, BACKENDS[backend].lacks()
    if backend in ("mock", "gazebo_control"):
        command, missing = ["ros2", "launch", "iiwa_bringup", "deploy_real.launch.py"], missing + lacks("launch")
    for line in missing:
        pytest.skip(line)
    (tmp_path / "two.yaml").write_text(
        yaml_text({"starts": read_yaml(trained / "scene.yaml")["starts"]["validation"][:2]})
    )
    given = {"starts": tmp_path / "two.yaml", "trials": 1, "speed": 0.5, "attended": "false", "record": "true"}
    graph = started(command, policy=trained, backend=backend, out=tmp_path / "out", planner="ompl", **given)
    assert graph.finish() == 0, graph.text()
    assert "2 of 2" in graph.text()
    check_bag(arl, tmp_path / "out")
    if backend == "kinematic":
        replay = started([PROGRAMS / "replay"], bag=tmp_path / "out", rviz="false", rate=20)
        assert replay.finish() == 0, replay.text()
        assert "Episode 1, from file two 1: success, says the monitor" in replay.text()


def test_gazebo_control_reports_a_contact_that_the_scene_does_not_foresee(started, tmp_path, trained):
    for line in BACKENDS["gazebo_control"].lacks():
        pytest.skip(line)
    script = """
import sys
from iiwa_bringup.launch import processes
from iiwa_bringup.launch import starter
from rade_sim.scene.schema import Scene

def with_thicker_ring(scene, *arguments, world_sdf=processes.world_sdf, **options):
    values = scene.packed()
    values["fixed"]["shapes"][0]["wire"]["radius"] += 0.015
    return world_sdf(Scene.unpack(values, ""), *arguments, **options)

processes.world_sdf, sys.argv[0] = with_thicker_ring, "deploy"
sys.exit(starter.main())
"""
    given = {"backend": "gazebo_control", "attended": "false", "speed": 0.3, "planner": "ompl"}
    graph = started([sys.executable, "-c", script], policy=trained, out=tmp_path / "out", **given)
    assert graph.finish() == 1
    assert re.search("the (held|fixed) object touched the (held|fixed) object", graph.text()), graph.text()


def test_one_message_may_hold_both_the_session_and_the_torques():
    """As lbr_fri_ros2_stack's does. This type only stands in for that one, with an integer and an array."""
    source, graph_node = {"topic": "state", "type": "sensor_msgs/msg/BatteryState"}, mock.Mock()
    sources = {"session": source | {"field": "power_supply_status"}, "torque": source | {"field": "cell_voltage"}}
    RosController(graph_node, guards := Guards(Profile(model="iiwa14", **sources)), contacts=False)
    [hear] = [call.args[2] for call in graph_node.node.create_subscription.call_args_list if call.args[1] == "state"]
    hear(BatteryState(power_supply_status=2, cell_voltage=[3.0] * 7))
    assert (guards.stop_cause(), *guards.torques) == ("the FRI session is in state 2, not commanding (4)", *[3] * 7)


@pytest.mark.parametrize("backend", ["mock", "gazebo_control"])
def test_ros2_launch_trains_on_ros2_control(started, tmp_path, backend):
    for line in BACKENDS[backend].lacks() + lacks("launch"):
        pytest.skip(line)
    short = {"episodes": 3, "k": 2, "k_adversary": 1, "warmup": 2, "horizon": 3, "planner": "ompl"}
    graph = started(
        ["ros2", "launch", "iiwa_bringup", "train_sim.launch.py"], backend=backend, out=tmp_path / "run", **short
    )
    assert graph.finish() == 0, graph.text()
    assert read_arrays(tmp_path / "run" / "checkpoint.safetensors")["schedule"]["counts"][2] == 3


@pytest.mark.parametrize(
    ("profile", "given", "words"),
    [
        (None, {}, "measured: is required"),
        ({"measured": MEASURED | {"flange": 0.152}}, {}, r"measured\.flange: is 0\.152 m, but the scene's is 0\.126"),
        ({"measured": MEASURED | {"gripper_radius": 0.07}}, {}, r"gripper_radius: is 0\.07 m, but .* only 0\.06"),
        ({"measured": MEASURED | {"flange": 126}}, {}, "metres, not millimetres"),
        ({"model": "iiwa7"}, {}, "model: is iiwa7, but the scene's is iiwa14"),
        ({"driver": "kuka_drivers"}, {}, "controller_ip: is required"),
        ({"limits": {"torqe": 3}}, {}, "did you mean 'torque'"),
        ({"launch": {"package": "no_driver", "file": "a"}}, {}, "the driver's package no_driver is not installed"),
        ({"launch": None, "session": {"type": "no_such_msgs/msg/State"}}, {}, "package no_such_msgs is not installed"),
        (
            {"launch": None, "session": {"type": "std_msgs/msg/Int32"}},
            {},
            "no message std_msgs/msg/Int32 with the field",
        ),
        ({}, {"attended": "false"}, "attended: cannot be false on real"),
        ({}, {"shield_margin": "0.003"}, "shield_margin: is in millimetres, not metres; for 0.003 m write 3"),
        ({}, {"shield_margin": "0"}, "shield_margin: should be greater than or equal to 0.5"),
        ({}, {"pose_error": "0"}, "pose_error: should be greater than or equal to 0.1"),
        ({}, {"starts": "tset"}, "'tset' is neither a file nor one of"),
        ({}, {"backend": "mock"}, "mock: no_such_controller is not installed; .* ros-jazzy-no-such-controller"),
    ],
)
def test_what_cannot_run_is_refused_before_anything_is_made(tmp_path, trained, monkeypatch, profile, given, words):
    needs = [BACKENDS["mock"].needs[1]._replace(names=["no_such_controller"])]
    monkeypatch.setitem(BACKENDS, "mock", dataclasses.replace(BACKENDS["mock"], needs=needs))
    if profile is not None:
        (tmp_path / "robot.yaml").write_text(yaml_text({"measured": MEASURED} | profile))
        given = given | {"robot": str(tmp_path / "robot.yaml")}
    with pytest.raises(InputError, match=words):
        deployment_graph({"policy": str(trained), "out": str(tmp_path / "out"), **given})
    assert not (tmp_path / "out").exists()


def test_the_default_is_shielded_slow_recorded_and_starts_the_profiles_driver(tmp_path, trained, monkeypatch):
    """Only the description is made. Nothing is started."""
    monkeypatch.setattr("iiwa_bringup.launch.options.require_driver", lambda profile: None)
    arguments = {"model": "{model}", "ctrl": "{controller}"}
    launch = {"package": "lbr_bringup", "file": "hardware.launch.py", "arguments": arguments}
    (tmp_path / "robot.yaml").write_text(yaml_text({"measured": MEASURED, "launch": launch}))
    graph = deployment_graph(
        {"policy": str(trained), "out": str(tmp_path / "out"), "robot": str(tmp_path / "robot.yaml")}
    )
    with graph.claims:
        nodes, settings = {node.name: node for node in graph.nodes}, read_yaml(tmp_path / "out" / "settings.yaml")
    assert set(nodes) == {"trials", "monitor", "protagonist", "arm", "recorder", "gripper", "driver"}
    assert nodes["driver"].arguments[5:] == (
        "lbr_bringup",
        "hardware.launch.py",
        "model:=iiwa14",
        "ctrl:=joint_trajectory_controller",
    )
    assert [settings[key] for key in ("backend", "speed", "shield", "trials", "starts")] == [
        "real",
        0.1,
        True,
        3,
        ["train", "test"],
    ]


def test_rviz_gets_the_description_and_a_layout_of_the_graphs_topics(tmp_path, monkeypatch):
    monkeypatch.setitem(NEEDS, "rviz", ())
    nodes = {node.name: node for node in training_graph({"rviz": "true", "out": str(tmp_path / "run")}).nodes}
    assert 'name="held_object"' in nodes["robot_state_publisher"].parameters["robot_description"]
    assert nodes["rviz"].remappings == nodes["robot_state_publisher"].remappings
    layout = get_package_share_path("iiwa_bringup") / "config" / "train.rviz"
    assert nodes["rviz"].arguments == ("-d", str(layout))
    _, robot, markers = read_yaml(layout)["Visualization Manager"]["Displays"]
    assert (robot["Description Topic"]["Value"], markers["Topic"]["Value"]) == ("robot_description", "markers")


def test_the_driver_is_told_to_end_only_after_the_arm_node_has(tmp_path, started, until):
    script = "import time\ntry:\n print('up', flush=True); time.sleep(600)\nexcept KeyboardInterrupt:\n print('told')"
    wrapper = (
        "from iiwa_bringup.launch import driver_supervisor as o; o.ARM_SECONDS = o.DRIVER_SECONDS = 600\n"
        "o.main(o.Path(o.sys.argv[1]), o.sys.argv[2:])"
    )
    with liveness.hold_lock(tmp_path / "arm"):
        driver = started([sys.executable, "-c", wrapper, tmp_path / "arm", sys.executable, "-c", script])
        until(lambda: "up" in driver.text())
        os.killpg(driver.process.pid, signal.SIGINT)  # as Ctrl-C does
        with pytest.raises(subprocess.TimeoutExpired):
            driver.process.wait(1)
        assert "told" not in driver.text()
    assert driver.finish() == 0
    assert "told" in driver.text()


def test_a_driver_that_ends_by_itself_leaves_no_child(tmp_path):
    command = [
        sys.executable,
        "-m",
        "iiwa_bringup.launch.driver_supervisor",
        tmp_path / "arm",
        "bash",
        "-c",
        "sleep 600 & exit 3",
    ]
    # The pipe stays open for as long as the child lives.
    assert subprocess.run(command, stdout=subprocess.PIPE, timeout=300).returncode == 3
