"""The two KUKA drivers themselves under `ros2 launch`, with the packaged profiles. Each test skips without its driver.

They run in real time, so start pytest under `chrt --rr 2`. The drivers and the graph are in a network namespace that
has only loopback, with a /dev/shm of its own, since DDS could otherwise reach a real driver through shared memory.
"""

import contextlib
import functools
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest
from ament_index_python import get_package_prefix, get_package_share_path
from rosbags.highlevel import AnyReader

from arl_common.inputs import read_yaml, yaml_text
from arl_common.optional import has_package
from arl_policy.runs.storage import read_arrays, write_arrays
from iiwa_bringup.trials.plan import plan_trials
from rade_sim.collision.geometry import Geometry
from sake_gripper_driver import simulated
from sake_gripper_driver.gripper import save_zero

CABINET = Path(__file__).with_name("cabinet.py")
PROGRAMS = Path(get_package_prefix("iiwa_bringup")) / "lib" / "iiwa_bringup"
MEASURED = {"flange": 0.126, "gripper_radius": 0.055, "gripper_length": 0.178}
WAITING, STOPPED = "waiting: confirm to move", "The arm is stopped: "
RING = [0.019, -0.019, -0.019, -0.13, 0.13, 0.13]  # where it truly is in work by touch, for a doubt of 20 mm
JOINTS = slice(2, 9)  # of the cabinet's log
# The simulated servo. The object falls out of the fingers at SIGUSR1.
SERVO = """
import pathlib, signal, sys
from sake_gripper_driver import simulated
servo = simulated.SimulatedServo(holding=True)
signal.signal(signal.SIGUSR1, lambda *_: setattr(servo, "obstacle", 0))
terminal = simulated.Terminal(servo, pathlib.Path(sys.argv[1]))
while True:
    terminal.serve(0.5)
"""

needs_lbr = pytest.mark.skipif(not has_package("lbr_bringup"), reason="lbr_fri_ros2_stack is not installed")
needs_kuka = pytest.mark.skipif(not has_package("kuka_sunrise_fri_driver"), reason="kuka_drivers is not installed")


@pytest.fixture
def inside():
    """The words that run a command in this test's namespaces."""
    user = os.getuid() != 0
    script = "ip link set lo up && mount -t tmpfs tmpfs /dev/shm && echo up && exec cat"
    command = ["unshare", "--net", "--mount", *(["--map-root-user"] if user else []), "sh", "-c", script]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if holder.stdout.readline() != b"up\n":
            pytest.skip("no network namespace can be made here")
        own = Path(f"/proc/{holder.pid}/ns/net").readlink()
        as_user = ["--user", "--preserve-credentials"] if user else []
        yield ["nsenter", f"--target={holder.pid}", "--net", "--mount", *as_user]
        # A driver's nodes outlive a launch that is killed. Only this test's processes are in its namespace.
        for process in psutil.process_iter():
            with contextlib.suppress(OSError, psutil.NoSuchProcess):
                if Path(f"/proc/{process.pid}/ns/net").readlink() == own:
                    process.kill()


class Lab:
    """A cabinet, a gripper and an operator."""

    def __init__(self, inside, folder, started, until, policy):
        self.inside, self.folder, self.started, self.until = inside, folder, started, until
        self.out, self.policy, self.cabinet = folder / "out", policy, None
        self.home = plan_trials({"policy": str(policy)}).home().tolist()
        self.servo = started([sys.executable, "-c", SERVO, folder / "servo"])
        save_zero(folder / "zero.json", simulated.ZERO)

    def run(self, *words):
        return subprocess.run([*self.inside, *words], capture_output=True, text=True, timeout=120)

    def launch(self, *words, **given):
        return self.started([*self.inside, "ros2", "launch", *words], **given)

    def start_cabinet(self, driver="lbr_fri_ros2_stack", ring=None):
        command = [*self.inside, sys.executable, CABINET, self.folder / "cabinet", json.dumps(self.home), driver]
        command.append(json.dumps(ring))
        self.cabinet = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)

    def set(self, **attributes):
        print(json.dumps(attributes), file=self.cabinet.stdin, flush=True)

    def log(self, last=0):
        """Return the cabinet's rows of time, session state, seven angles and true external torque."""
        return np.loadtxt((self.folder / "cabinet").read_text().splitlines()[-last:-1], ndmin=2)

    def speed(self):
        return np.ptp(self.log(12)[:, JOINTS], axis=0).max() / 0.1

    def breaches(self):
        """Switch the cabinet off, and return why it ended sessions."""
        return self.cabinet.communicate()[0].splitlines()

    def start_lbr(self, topic="lbr_state", **settings):
        """Start lbr_fri_ros2_stack, set as docs/real-robot.md says."""
        system = lbr_configuration("lbr_system_config.yaml")
        hardware = system.get("hardware", system)  # the key went with version 2.4
        hardware |= {"open_loop": False, "external_torque_tau": 0.02} | settings
        assert (hardware["remote_host"], hardware["port_id"]) == ("INADDR_ANY", 30200)  # it only listens
        controllers = lbr_configuration("hardware.yaml", "lbr_controllers.yaml")
        manager = controllers["/**/controller_manager"]["ros__parameters"]
        # With these two, an older version behaves as 2.4 does.
        manager["enforce_command_limits"] = True
        remappings = ["--ros-args", "-r", f"state:={topic}", "-r", f"lbr_state:={topic}"]
        manager.setdefault("lbr_state_broadcaster", {})["node_options_args"] = remappings
        files = {"sys_cfg": self.folder / "system.yaml", "ctrl_cfg": self.folder / "controllers.yaml"}
        for file, values in zip(files.values(), (system, controllers), strict=True):
            file.write_text(json.dumps(values))
        self.driver = self.launch("lbr_bringup", "hardware.launch.py", model="iiwa14", **files)

    def restart_lbr(self):
        """End the application and the driver, and start both again."""
        self.set(running=False)
        self.driver.find_nodes()
        self.driver.process.send_signal(signal.SIGINT)
        self.driver.finish()
        self.set(running=True, enabled=True, plugged=True)
        self.start_lbr()

    def switch(self, flag):
        """Activate or deactivate what publishes lbr's torques and session state."""
        request = {f"{flag}_controllers": ["lbr_state_broadcaster"], "strictness": 2}
        service = ("/lbr/controller_manager/switch_controller", "controller_manager_msgs/srv/SwitchController")
        assert "ok=True" in self.run("ros2", "service", "call", *service, json.dumps(request)).stdout

    def deploy_kuka(self, mode, profile=(), **given):
        """Let the profile start kuka_drivers, and bring its robot_manager up."""
        arguments = {"controller_ip": "127.0.0.2", "client_ip": "127.0.0.1", "mode": mode}
        self.deploy({"driver": "kuka_drivers", "launch": {"arguments": arguments}, **dict(profile)}, **given)
        self.until(lambda: self.graph.text().count("process has finished cleanly") >= 9, 120)  # its spawners
        self.manage("configure")
        self.manage("activate")

    def manage(self, transition):
        """Until a session begins, the control loop hardly lets go of a lock that this needs, so it is demoted."""
        processes = psutil.Process(self.graph.process.pid).children(recursive=True)
        [node] = [process for process in processes if process.name() == "control_node"]
        loops = [thread.id for thread in node.threads() if os.sched_getscheduler(thread.id) == os.SCHED_FIFO]
        for loop in loops:
            os.sched_setparam(loop, os.sched_param(1))
        done = self.run("ros2", "lifecycle", "set", "--no-daemon", "--spin-time", "3", "/robot_manager", transition)
        assert "successful" in done.stdout, done.stderr + self.graph.text()
        for loop in loops:
            os.sched_setparam(loop, os.sched_param(70))

    def deploy(self, profile=(), **given):
        gripper = {"port": str(self.folder / "servo"), "calibration": str(self.folder / "zero.json")}
        robot = self.folder / "robot.yaml"
        robot.write_text(yaml_text({"measured": MEASURED, "gripper": gripper, **dict(profile)}))
        if "resume" not in given:
            given = {"backend": "real", "policy": self.policy, "out": self.out} | given
        self.graph = self.launch("iiwa_bringup", "deploy_real.launch.py", namespace="/test", robot=robot, **given)

    def say(self, word):
        return self.run(PROGRAMS / word, "/test").returncode == 0

    def status(self):
        assert self.graph.process.poll() is None, self.graph.text()
        return self.graph.text().rpartition("The arm is ")[2].partition("\n")[0]

    def wait_for(self, words):
        self.until(lambda: words in self.status(), 120)

    def confirm(self):
        self.until(lambda: self.status().startswith(WAITING) and self.say("confirm"), 120)
        self.graph.find_nodes()

    def causes(self):
        return [line.partition(STOPPED)[2] for line in self.graph.text().splitlines() if STOPPED in line]

    def provoke(self, act):
        """Act while the arm moves. Return the cause of the stop, and the cabinet's rows from the act to rest."""
        stops = len(self.causes())
        self.until(lambda: self.speed() > 0.1, 60)
        first = len(self.log())
        act()
        self.until(lambda: len(self.causes()) > stops and self.speed() < 1e-4, 60)
        return self.causes()[stops], self.log()[first:]

    def finish(self):
        """Wait for the trials to end without a further stop, and return their outcomes."""
        stops = self.causes()
        self.until(lambda: self.graph.process.poll() is not None or self.causes() != stops, 1800)
        assert self.causes() == stops
        assert self.graph.finish() == 0, self.graph.text()
        return [episode["outcome"] for episode in json.loads((self.out / "trials.json").read_text())["episodes"]]


def lbr_configuration(*names):
    shares = map(get_package_share_path, filter(has_package, ("lbr_ros2_control", "lbr_description")))
    return read_yaml(next(path for share in shares for name in names for path in share.rglob(name)))


@pytest.fixture
def lab(inside, tmp_path, started, until, trained):
    yield (lab := Lab(inside, tmp_path, started, until, trained))
    if lab.cabinet:
        with lab.cabinet:
            lab.cabinet.kill()


@pytest.fixture
def lbr(lab):
    lab.start_cabinet()
    lab.start_lbr()
    return lab


@pytest.fixture
def one_start(tmp_path, trained):
    (tmp_path / "one.yaml").write_text(yaml_text({"starts": read_yaml(trained / "scene.yaml")["starts"]["train"][:1]}))
    return tmp_path / "one.yaml"


@needs_lbr
def test_24_trials_on_lbr(lbr, least_gap):
    lbr.deploy(speed=0.5)
    lbr.confirm()
    assert lbr.finish() == ["success"] * 24
    assert not lbr.breaches()
    with AnyReader([lbr.out / "bag"]) as bag:
        states = [connection for connection in bag.connections if connection.topic == "/lbr/lbr_state"]
        connection, _, data = next(bag.messages(states))
        assert bag.deserialize(data, connection.msgtype).external_torque[1] == pytest.approx(1, abs=0.2)  # the bias
    path = lbr.log()[:, JOINTS]
    assert least_gap(path) > 0.003
    np.testing.assert_allclose(path[-1], path[0], atol=0.001)


@needs_lbr
def test_the_manuals_client_frees_the_hook_on_lbr(lbr, default_run, manuals_client):
    lbr.deploy(policy=default_run, speed=0.5, serve="true", pose_topic="pose", base_frame="world")
    lbr.until(lambda: "confirm to accept goals" in lbr.status() and lbr.say("confirm"), 120)
    client = lbr.run(*manuals_client("/test", 3))
    assert "3: freed in" in client.stdout, client.stderr + lbr.graph.text()
    assert not lbr.causes()
    assert not lbr.breaches()


@needs_lbr
def test_24_trials_by_touch_on_lbr(lab, default_run):
    """With -s, this prints the figures of docs/performance.md."""
    lab.start_cabinet(ring=RING)
    lab.start_lbr(external_torque_tau=0.1)
    lab.deploy({"gripper": None}, policy=default_run, speed=0.3, touch="true", doubt=20)
    lab.confirm()
    outcomes = lab.finish()
    episodes = json.loads((lab.out / "trials.json").read_text())["episodes"]
    touches = [episode["travel_touches"] + len(episode["touches"]) for episode in episodes]
    times, forces = lab.log()[:, [0, -1]].T
    print(f"{outcomes.count('success')} of 24 in {np.ptp(times) / 60:.0f} minutes; touches felt", *touches)
    print(f"peak {forces.max():.1f} N, and {forces[-len(forces) // 3 :].max():.1f} N in the last third of the time")
    assert outcomes == ["success"] * 24
    assert 4 < forces.max() < 15
    assert touches[0] > 0
    assert sum(touches[-8:]) <= 1
    assert not lab.breaches()


@needs_lbr
def test_touch_is_refused_in_position_control(lbr):
    lbr.deploy(touch="true")
    lbr.wait_for("but it reports stiff position control")
    assert not lbr.say("confirm")


@needs_lbr
@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"topic": "state"}, "on /lbr/lbr_state (lbr_fri_idl/msg/LBRState is also on /lbr/state)"),
        ({"open_loop": True}, "set open_loop to false"),
    ],
)
def test_the_preflight_names_a_wrong_setting_of_lbr(lab, settings, words):
    lab.start_cabinet()
    lab.start_lbr(**settings)
    lab.deploy()
    lab.wait_for(words)
    assert not lab.say("confirm")


@needs_lbr
@pytest.mark.parametrize(("tau", "seconds"), [(0.02, 0.2), (0.1, 0.3)])
def test_travel_after_a_contact(lab, scene, tau, seconds):
    """With -s, this prints the figures of docs/real-robot.md."""
    lab.start_cabinet()
    lab.start_lbr(external_torque_tau=tau)
    lab.deploy()
    for _ in range(3):
        lab.confirm()
        cause, rows = lab.provoke(lambda: lab.set(stiffness=200))
        lab.set(stiffness=0)
        assert "external torque" in cause
        path = rows[np.argmax(rows[:, -1] > 5) - 5 :, JOINTS]  # from five periods before the true torque is 5 Nm
        delay = np.abs(path[-1] - path[5]).max() / np.abs(path[10] - path[0]).max() * 0.1
        centres = Geometry(scene).held_centres(np.ascontiguousarray(path[[5, -1]]))
        travel = np.linalg.norm(centres[1] - centres[0])
        print(f"tau {tau} s: {travel * 1000:.0f} mm, as in {delay:.2f} s at the speed of the contact")
        assert delay < seconds


@needs_lbr
def test_each_stop_that_leaves_the_session_up(lbr, least_gap):
    lbr.deploy(speed=0.3)
    lbr.confirm()
    lbr.until(lambda: lbr.speed() > 0.1, 60)
    assert lbr.say("pause")
    lbr.wait_for("paused")
    assert lbr.say("resume")

    cause, _ = lbr.provoke(lambda: lbr.say("stop"))
    assert cause == "stopped by the operator"

    lbr.confirm()
    cause, _ = lbr.provoke(lambda: lbr.set(deflection=[0, 0, 0, 0, 0.01, 0, 0]))
    assert "tracking error: A5 strayed" in cause
    lbr.set(deflection=0)

    lbr.confirm()
    cause, _ = lbr.provoke(lambda: lbr.switch("deactivate"))
    assert "has been silent for 0.1 s" in cause
    lbr.wait_for("on /lbr/lbr_state")
    lbr.switch("activate")

    lbr.confirm()
    cause, _ = lbr.provoke(lambda: lbr.servo.process.send_signal(signal.SIGUSR1))
    assert "the grip is lost" in cause
    lbr.wait_for("the drives may be live")
    assert not lbr.breaches()
    assert least_gap(lbr.log()[:, JOINTS]) > 0.003


@needs_lbr
def test_an_arm_that_does_not_follow_is_stopped(lbr):
    lbr.deploy()
    lbr.confirm()
    cause, _ = lbr.provoke(lambda: lbr.set(stuck=True))
    assert "behind its trajectory" in cause


@needs_lbr
def test_a_frozen_recorder_stops_the_arm(lbr):
    lbr.deploy()
    lbr.confirm()
    cause, _ = lbr.provoke(lbr.graph.nodes["recorder"].suspend)
    assert "the recorder node has been silent" in cause


@needs_lbr
def test_a_non_finite_action_is_never_sent(lbr, tmp_path, one_start):
    lbr.policy = shutil.copytree(lbr.policy, tmp_path / "overflowing")
    stored = read_arrays(lbr.policy / "policy.safetensors")
    write_arrays(lbr.policy / "policy.safetensors", stored | {"weights": np.sign(stored["weights"]) * np.float32(1e38)})
    lbr.deploy(speed=0.5, starts=one_start)
    assert "non-finite" in lbr.until(lbr.causes, 120)[0]  # the policy is asked for the path to the start
    assert np.ptp(lbr.log()[:, JOINTS], axis=0).max() < 1e-5


@needs_lbr
@pytest.mark.parametrize("name", ["monitor", "protagonist", "trials", "recorder", "gripper", "arm", None])
def test_a_death_or_ctrl_c_brings_the_arm_to_rest(lbr, least_gap, name):
    lbr.deploy(speed=0.3)
    lbr.confirm()
    lbr.until(lambda: lbr.speed() > 0.3, 60)
    first = len(lbr.log())
    if name:
        lbr.graph.nodes[name].kill()
    else:
        os.killpg(lbr.graph.process.pid, signal.SIGINT)
    lbr.graph.finish()
    cause = f"the {name} node has died" if name else "interrupted by Ctrl-C"
    assert name == "arm" or cause in lbr.causes()[0]
    lbr.until(lambda: len(lbr.log()) > first + 150)
    assert not lbr.breaches()
    path = lbr.log()[first:, JOINTS]
    assert np.ptp(path[70:], axis=0).max() < 0.0005  # half a second, and the driver's filter and the arm's lag
    assert least_gap(path) > 0.003


@needs_lbr
def test_trials_go_on_after_sessions_end_and_after_a_relaunch(lbr, one_start, least_gap):
    lbr.deploy(speed=0.5, starts=one_start, trials=3)
    for end, words in (("enabled", "silent"), ("running", "frozen"), ("plugged", "frozen")):
        lbr.confirm()
        cause, _ = lbr.provoke(functools.partial(lbr.set, **{end: False}))
        assert words in cause
        assert "start the application and the driver again" in cause
        lbr.restart_lbr()
    lbr.confirm()
    lbr.until(lambda: lbr.graph.says("Trial 1 of 3"), 120)
    os.killpg(lbr.graph.process.pid, signal.SIGINT)
    lbr.graph.finish()
    lbr.restart_lbr()
    lbr.deploy(resume=lbr.out, speed=0.5)
    lbr.confirm()
    assert lbr.finish() == ["success"] * 3
    assert "Trial 1 of 3" not in lbr.graph.text()
    path = lbr.log()[:, JOINTS]
    assert least_gap(path) > 0.003
    np.testing.assert_allclose(path[-1], path[0], atol=0.001)


@needs_kuka
def test_24_trials_on_kuka_drivers_go_on_after_a_dropped_session(lab, least_gap):
    lab.start_cabinet("kuka_drivers")
    lab.deploy_kuka("hardware", speed=0.5)
    lab.confirm()
    cause, _ = lab.provoke(lambda: lab.set(enabled=False))
    assert "the FRI session is in state 2" in cause
    lab.until(lambda: "Successfully deactivated driver" in lab.graph.text(), 60)
    lab.manage("activate")
    lab.confirm()
    assert lab.finish() == ["success"] * 24
    assert least_gap(lab.log()[:, JOINTS]) > 0.003


@needs_kuka
def test_kukas_mock_is_refused_as_an_arm_and_runs_trials_without_its_session(lab, one_start):
    lab.deploy_kuka("mock")
    lab.wait_for("the FRI session is in state 0")
    lab.graph.process.send_signal(signal.SIGINT)
    lab.graph.finish()
    shutil.rmtree(lab.out)
    lab.deploy_kuka("mock", {"session": None, "limits": {"jitter": False}}, speed=0.5, starts=one_start, trials=1)
    point = {"positions": lab.home, "time_from_start": {"sec": 2}}
    jog = {"joint_names": [f"joint_{number}" for number in range(1, 8)], "points": [point]}
    topic = ("/joint_trajectory_controller/joint_trajectory", "trajectory_msgs/msg/JointTrajectory")
    lab.run("ros2", "topic", "pub", "--times", "3", *topic, json.dumps(jog))
    lab.confirm()
    assert lab.finish() == ["success"]
