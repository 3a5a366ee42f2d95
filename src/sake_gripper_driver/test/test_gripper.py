"""The driver, through the real SDK, against the simulated servo on a pseudo-terminal."""

import contextlib
import importlib.util
import secrets
import subprocess

import pytest
from ament_index_python import get_package_prefix
from dynamixel_sdk import PortHandler

from sake_gripper_driver import simulated
from sake_gripper_driver.fingers import GAP, gap_at, opening_for
from sake_gripper_driver.gripper import POLL_SECONDS, Gripper, GripperError, save_zero
from sake_gripper_driver.simulated import OBJECT, TRAVEL, SimulatedServo, Terminal


class Bench:
    """The servo's time passes only with the driver's polls."""

    def __init__(self, folder, protocol):
        self.port, self.calibration, self.time = folder / "port", folder / "zero.json", 0.0
        self.servo = SimulatedServo(protocol, clock=lambda: self.time)
        self.gripper = Gripper(str(self.port), 1, self.calibration)
        self.holding_effort = {1: 104 / 800, 2: 240 / 1071}[protocol]  # the currents of SAKE's two drivers
        self.plug()

    def plug(self):
        self.terminal = Terminal(self.servo, self.port)

    def unplug(self):
        self.terminal.close()

    def wait(self, polls=1, seconds=POLL_SECONDS):
        for _ in range(polls):
            self.time += seconds
            self.gripper.poll()
        return self.gripper.state

    def do(self, steps):
        self.wait()
        for _ in steps:
            self.wait()
        return self.gripper.state

    def load(self):
        self.do(self.gripper.calibrate())
        self.servo.obstacle = OBJECT
        assert self.do(self.gripper.grip()) == "holding"

    def restart(self, **options):
        self.gripper.close()
        self.servo.writes.clear()
        self.gripper = Gripper(str(self.port), 1, self.calibration, **options)
        return self.wait(3)


@pytest.fixture(params=[1, 2], ids=["protocol 1", "protocol 2"])
def bench(tmp_path, request, monkeypatch):
    bench, write = Bench(tmp_path, request.param), PortHandler.writePort

    def write_and_answer(port, packet):  # so that no reply can be late
        written = write(port, packet)
        bench.terminal.serve(60)
        return written

    monkeypatch.setattr(PortHandler, "writePort", write_and_answer)
    yield bench
    bench.gripper.close()
    bench.unplug()


def test_it_identifies_the_servo_without_writing_and_moves_only_once_calibrated(bench):
    assert bench.wait(3) == "uncalibrated"
    assert bench.gripper.remark == f"protocol {bench.servo.protocol}.0"
    with pytest.raises(GripperError, match="not calibrated"):
        bench.do(bench.gripper.grip())
    assert not bench.servo.writes


def test_another_servo_is_never_written_to(bench):
    bench.servo.table[0:2] = (1020).to_bytes(2, "little")
    assert bench.wait() == "offline"
    with pytest.raises(GripperError, match="is model 1020, not the EZGripper's MX-64"):
        next(bench.gripper.calibrate())
    assert not bench.servo.writes


def test_it_calibrates_moves_grips_and_releases(bench):
    assert bench.do(bench.gripper.calibrate()) == "empty"
    assert bench.servo.opening == TRAVEL
    bench.do(bench.gripper.move(0.1, 0.5))
    assert (bench.servo.opening, bench.gripper.gap) == (opening_for(0.1), pytest.approx(0.1, abs=1e-4))
    with pytest.raises(GripperError, match="closed on nothing"):
        bench.do(bench.gripper.grip())
    bench.do(bench.gripper.release())
    bench.servo.obstacle = OBJECT
    assert bench.do(bench.gripper.move(0.002, 1.0)) == "holding"
    assert bench.do(bench.gripper.release()) == "empty"
    assert bench.servo.opening == TRAVEL


def test_holding_for_an_hour_does_not_overheat(bench):
    bench.load()
    assert bench.wait(60, seconds=60) == "holding"
    assert bench.servo.drive()[1] == bench.holding_effort
    assert bench.gripper.status.celsius == pytest.approx(35 + 400 * bench.holding_effort**2, abs=1)
    assert bench.gripper.status.celsius < 65  # where SAKE's nodes begin to warn


def test_the_gap_follows_sakes_model_of_the_fingers():
    assert gap_at(0) == 0
    assert 0.0064 < gap_at(50) < 0.0078  # for a pad 90 to 110 mm from its knuckle
    assert [opening_for(gap_at(ticks)) for ticks in range(0, TRAVEL + 1, 50)] == list(range(0, TRAVEL + 1, 50))
    assert (opening_for(-1), opening_for(1)) == (0, TRAVEL)


@pytest.mark.parametrize("stretch", [0, 300])
def test_a_wire_of_6_mm_is_held_and_nothing_is_not_however_the_tendon_gives(bench, stretch):
    bench.servo.stretch = stretch
    bench.do(bench.gripper.calibrate())
    with pytest.raises(GripperError, match="closed on nothing"):
        bench.do(bench.gripper.grip())
    bench.do(bench.gripper.release())
    bench.servo.obstacle = 42
    assert bench.do(bench.gripper.grip()) == "holding"
    assert bench.gripper.gap == pytest.approx(0.006, abs=0.0003)
    assert bench.restart(thinnest=0.008) == "empty"
    with pytest.raises(GripperError, match="slip: must be over 0"):
        bench.restart(slip=5)


def test_it_calibrates_with_at_least_the_current_of_sakes_drivers(bench):
    bench.wait()
    next(steps := bench.gripper.calibrate())
    assert bench.servo.drive()[1] >= {1: 100 / 800, 2: 480 / 1071}[bench.servo.protocol]
    steps.close()


def test_a_calibration_of_format_1_opens(bench):
    bench.calibration.write_text('{"format": 1, "zero": 3000}')
    bench.servo.obstacle = OBJECT
    assert bench.restart() == "empty"
    assert bench.gripper.gap == GAP


def test_a_release_that_does_not_open_the_fingers_fails(bench, monkeypatch):
    bench.load()
    monkeypatch.setattr(simulated, "SPEED", 0)
    with pytest.raises(GripperError, match="opened to only 12 mm"):
        bench.do(bench.gripper.release())


def test_a_garbled_request_is_sent_again(bench):
    bench.load()
    next(steps := bench.gripper.move(0.1))
    bench.servo.writes.clear()
    steps.close()
    clean = list(bench.servo.writes)
    next(steps := bench.gripper.move(0.1))
    bench.servo.writes.clear()
    bench.servo.garbled = 2
    steps.close()
    assert bench.servo.writes == clean


@pytest.mark.parametrize("command", ["calibrate", "grip", "release"])
def test_a_stop_halts_the_fingers_where_they_are(bench, command):
    if command == "grip":
        bench.do(bench.gripper.calibrate())
    elif command == "release":
        bench.load()
    bench.wait()
    steps = getattr(bench.gripper, command)()
    for _ in range(4):
        next(steps)
        bench.wait()
    where = round(bench.servo.opening)
    steps.close()
    assert bench.wait(20) == ("uncalibrated" if command == "calibrate" else "empty")
    assert OBJECT < bench.servo.opening == where < TRAVEL
    assert bench.servo.drive()[1] == bench.holding_effort
    assert bench.calibration.exists() == (command != "calibrate")


@pytest.mark.parametrize("command", ["grip", "release"])
def test_a_stop_keeps_a_grip_that_is_still_held(bench, command):
    bench.load()
    next(steps := getattr(bench.gripper, command)())
    bench.wait(seconds=0)
    steps.close()
    assert bench.wait(20) == "holding"
    assert (bench.servo.opening, bench.servo.drive()[1]) == (OBJECT, bench.holding_effort)


def test_a_restart_neither_drops_nor_crushes(bench):
    bench.load()
    assert bench.restart() == "holding"
    with pytest.raises(GripperError, match="release it first"):
        bench.do(bench.gripper.calibrate())
    assert not bench.servo.writes
    bench.calibration.unlink()
    assert bench.restart() == "uncalibrated"
    with pytest.raises(GripperError, match="release it first"):
        bench.do(bench.gripper.calibrate())
    assert not bench.servo.writes


@pytest.mark.parametrize("gap", [0, 0.002])
def test_a_restart_in_the_middle_of_a_hard_grip_eases_it(bench, gap):
    bench.load()
    next(steps := bench.gripper.move(gap, 1.0))
    assert bench.servo.drive()[1] == 1
    bench.restart()
    assert (bench.servo.opening, bench.servo.drive()[1]) == (OBJECT, bench.holding_effort)
    steps.close()


def test_the_zero_outlasts_the_turns_that_a_power_cut_forgets(bench):
    bench.do(bench.gripper.calibrate())
    before = bench.gripper.status.position
    bench.do(bench.gripper.move(GAP / 10, 0.4))
    bench.servo.power_cycle()
    bench.wait(20)
    assert bench.restart() == "empty"
    assert (bench.gripper.status.position, bench.gripper.gap) == (before + 4096, GAP)
    bench.do(bench.gripper.move(gap_at(TRAVEL / 5), 0.4))
    assert bench.servo.opening == TRAVEL / 5


@pytest.mark.parametrize("left", [0, OBJECT + 50], ids=["dropped", "levered open"])
def test_a_lost_grip_stays_lost_until_the_next_grip(bench, left):
    bench.load()
    bench.servo.obstacle = left
    assert bench.wait(2) == "empty"
    bench.servo.obstacle = OBJECT
    assert bench.wait(5) == "empty"
    assert bench.do(bench.gripper.grip()) == "holding"


def test_it_recovers_from_an_overload_and_from_overheating_once_cool(bench):
    bench.load()
    bench.servo.shut_down(32)
    assert [bench.wait(), bench.wait()] == ["fault", "empty"]
    assert bench.do(bench.gripper.grip()) == "holding"
    bench.servo.celsius = 85
    assert bench.wait(5) == "fault"
    with pytest.raises(GripperError, match="overheating"):
        bench.do(bench.gripper.grip())
    assert bench.wait(10, seconds=60) == "empty"
    assert bench.do(bench.gripper.grip()) == "holding"


def test_it_reconnects_and_the_object_is_still_held(bench):
    bench.load()
    bench.unplug()
    assert bench.wait(2) == "offline"
    bench.servo.writes.clear()
    bench.plug()
    assert bench.wait() == "holding"
    assert not bench.servo.writes


def test_a_second_driver_is_refused_and_a_damaged_calibration_is_named(bench):
    bench.wait()
    second = Gripper(str(bench.port), 1, bench.calibration)
    second.poll()
    assert "another program is using it" in second.remark
    assert bench.wait() == "uncalibrated"
    bench.calibration.write_text("{")
    with pytest.raises(GripperError, match=r"zero\.json: not a calibration"):
        bench.restart()


@pytest.fixture
def ros(tmp_path):
    """The node and the servo as processes, with an object held; and a node of the test's own."""
    from arl_common.ros.graph_node import GraphNode

    programs, namespace = (
        f"{get_package_prefix('sake_gripper_driver')}/lib/sake_gripper_driver",
        f"/t{secrets.token_hex(4)}",
    )
    save_zero(tmp_path / "zero.json", simulated.ZERO)
    own = ["-r", f"__ns:={namespace}", "-p", f"port:={tmp_path}/port", "-p", f"calibration:={tmp_path}/zero.json"]
    own += ["-p", "reply_seconds:=60"]
    commands = (
        [f"{programs}/simulated_servo", tmp_path / "port", "--holding"],
        [f"{programs}/gripper", "--ros-args", *own],
    )
    processes = [subprocess.Popen(command) for command in commands]
    try:
        with contextlib.closing(GraphNode("test")) as graph_node:
            yield graph_node, namespace
    finally:
        for process in processes:
            process.terminate()
        assert [process.wait(60) for process in processes] == [0, 0]


def heard(graph_node, kind, topic, wanted=lambda message: True):
    messages = []
    graph_node.node.create_subscription(kind, topic, lambda message: messages.append(message), 1)
    graph_node.wait(lambda: messages and wanted(messages[-1]), 120, f"{topic} has not said so")
    return messages[-1]


def test_the_node_serves_and_reports(ros):
    from diagnostic_msgs.msg import DiagnosticArray
    from sensor_msgs.msg import JointState
    from std_msgs.msg import String
    from std_srvs.srv import Trigger

    graph_node, namespace = ros

    clients = {
        name: graph_node.node.create_client(Trigger, f"{namespace}/gripper/{name}")
        for name in ("calibrate", "grip", "release", "stop")
    }
    graph_node.wait(lambda: all(client.service_is_ready() for client in clients.values()), 120, "no service")

    def answer(reply):
        graph_node.wait(reply.done, 120, "no reply")
        return reply.result().success, reply.result().message

    def call(name):
        return answer(clients[name].call_async(Trigger.Request()))

    heard(graph_node, String, f"{namespace}/gripper/state", lambda state: state.data == "holding")
    assert heard(graph_node, JointState, f"{namespace}/gripper/joint_states").position[0] == pytest.approx(
        0.012, abs=1e-4
    )
    assert call("stop") == (True, "holding")
    assert call("calibrate") == (False, "the fingers may hold something; release it first")
    assert [call("release"), call("grip")] == [(True, "empty"), (True, "holding")]
    [status] = heard(graph_node, DiagnosticArray, f"{namespace}/diagnostics").status
    assert (status.level, status.values[0].key) == (status.OK, "temperature (C)")
    assert 35 <= int(status.values[0].value) <= 42  # from the room's to that of holding for ever

    assert call("release") == (True, "empty")
    grip = clients["grip"].call_async(Trigger.Request())
    while not grip.done():  # requests to two services may overtake each other
        assert call("stop") == (True, "empty")
    assert answer(grip) == (False, "stopped")


@pytest.mark.skipif(not importlib.util.find_spec("control_msgs"), reason="control_msgs is not installed")
def test_the_standard_action(ros):
    import rclpy
    from control_msgs.action import GripperCommand
    from rclpy.action import ActionClient
    from std_msgs.msg import String

    graph_node, namespace = ros
    heard(graph_node, String, f"{namespace}/gripper/state", lambda state: state.data == "holding")
    node = rclpy.create_node("client")
    client = ActionClient(node, GripperCommand, f"{namespace}/gripper/gripper_cmd")
    assert client.wait_for_server(120)

    def finished(future):
        rclpy.spin_until_future_complete(node, future, timeout_sec=120)
        return future.result()

    def command(gap, effort, cancel=False):
        goal = GripperCommand.Goal()
        goal.command.position, goal.command.max_effort = gap, effort
        handle = finished(client.send_goal_async(goal))
        if cancel:
            finished(handle.cancel_goal_async())
        end = finished(handle.get_result_async())
        return end.status, end.result.reached_goal, end.result.stalled

    succeeded, cancelled, aborted = 4, 5, 6
    assert command(0.1, 0.0) == (succeeded, True, False)
    assert command(0.0, 50.0) == (succeeded, False, True)
    assert command(float("nan"), 50.0) == (aborted, False, False)
    assert command(GAP, 50.0, cancel=True)[0] == cancelled
