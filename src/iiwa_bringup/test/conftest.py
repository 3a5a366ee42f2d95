import contextlib
import functools
import re
import runpy
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest

from benchmarks.mujoco_world import MujocoWorld
from iiwa_bringup.arm.backend import Arm
from iiwa_bringup.arm.guards import Guards
from iiwa_bringup.arm.motion import Motion
from iiwa_bringup.arm.operator import WAITING, Operator
from iiwa_bringup.arm.profile import Profile
from rade_sim.planning.planners import OmplPlanner
from rade_sim.task.margins import Margins

STAND_IN = runpy.run_path(str(Path(__file__).with_name("stand_in.py")))
SOURCE = {"topic": "any", "type": "std_msgs/msg/Any", "field": "any"}


class Rig(STAND_IN["StandIn"]):
    """The arm node's core, with a real arm's guards, on the stand-in's clock. Set its attributes to inject faults."""

    def __init__(
        self,
        scene,
        joints=None,
        speed=1.0,
        delay_cycles=0,
        jitter=0.0,
        guide=None,
        learning=False,
        ring=None,
        session=SOURCE,
        kind=Arm,
    ):
        self.starts = scene.find_starts("train")
        super().__init__(scene.robot.model, self.starts[0] if joints is None else joints, delay_cycles)
        self.jitter, self.rng = jitter, np.random.default_rng(0)
        self.silent, self.frozen, self.push, self.missing = set(), None, np.zeros(7), None
        self.torques, self.session, self.gripper = np.full(7, 7.0), 4, "holding"
        self.alive, self.signalled = (
            dict.fromkeys(("the monitor node", "the protagonist node", "the trials node"), True),
            False,
        )
        self.session_every = 1  # cycles
        self.confirms, self.questions, self.each_step = True, [], lambda: None
        sources = {"session": session, "torque": SOURCE, "gripper": {"port": "any"}}
        profile = Profile(model=scene.robot.model, joints=STAND_IN["NAMES"], limits={"jitter": jitter > 0}, **sources)
        self.guards = Guards(profile, lambda: self.alive, lambda: self.signalled, lambda: self.time, recorded=True)
        self.operator = Operator(attended=True)
        self.ring, planner = STAND_IN["Ring"](scene, ring) if ring else None, OmplPlanner(scene, 600)
        motion = Motion(scene, self, self.guards, self.operator, speed)
        self.arm = kind(scene, motion, guide(planner) if guide else planner, Margins(0.003, 5), learning)

    def spin(self):
        self.step()
        self.each_step()
        self.measured = self.joints + self.push + self.jitter * self.rng.standard_normal(7)
        named = dict(zip(STAND_IN["NAMES"], self.measured if self.frozen is None else self.frozen, strict=True))
        named = {"finger": 0.0} | {name: named[name] for name in reversed(named) if name != self.missing}
        for source, receive, message in (
            ("joints", self.guards.receive_joints, (self.time, list(named), list(named.values()))),
            ("joints", self.guards.receive_joints, (self.time, ["another device's"], [0.0])),
            (
                "torques",
                self.guards.receive_torques,
                (None, self.torques + (self.ring.torques(self.joints) if self.ring else 0)),
            ),
            ("session", self.guards.receive_session, (self.session,)),
            ("recorder", self.guards.receive_heartbeat, ()),
            ("gripper", self.guards.receive_gripper, (self.gripper,)),
        ):
            skipped = source == "session" and len(self.commands) % self.session_every
            if source not in self.silent and not skipped:
                receive(*message)
        if self.confirms and self.operator.state == WAITING:
            self.questions.append(self.operator.detail)
            self.operator.confirm()

    def work_gripper(self, command, idle):
        self.gripper = {"grip": "holding", "calibrate": "empty"}.get(command, self.gripper)

    def for_seconds(self, seconds, work):
        """Let `work` wait for so long, then end it as Ctrl-C does. Return what the operator was shown until then."""
        end, shown = self.time + seconds, []

        def look():
            self.signalled = self.time > end
            shown.append((self.operator.state, self.operator.detail))

        self.each_step = look
        with pytest.raises(OSError, match="interrupted"):
            work()
        self.signalled, self.each_step = False, lambda: None
        return shown[round(seconds * 100) - 2]


@pytest.fixture
def rig(scene):
    return lambda scene=scene, **options: Rig(scene, **options)


@pytest.fixture(scope="session")
def least_gap(scene):
    """The least clearance among measured joints, by MuJoCo."""
    world = MujocoWorld(scene, 0.02)
    return lambda path: min(world.gap(joints) for joints in np.unique(path, axis=0))


@pytest.fixture(scope="session")
def manuals_client():
    """The command that runs the client of docs/calling.md so many times, in a namespace."""

    def command(namespace, times):
        manual = (Path(__file__).parents[3] / "docs" / "calling.md").read_text()
        client = re.search(r"```python\n(.*?)```", manual, re.DOTALL)[1]
        client = client.replace("/arl/", f"{namespace}/").replace("/ring/", f"{namespace}/")
        return [sys.executable, "-c", client.replace("range(1, 21)", f"range(1, {times + 1})")]

    return command


class Launched:
    def __init__(self, command, log, given):
        self.log = log
        with log.open("w") as file:
            words = [*command, *(f"{name}:={value}" for name, value in given.items())]
            # A shell's background jobs inherit an ignored SIGINT, which ros2 launch would go on ignoring.
            heed_sigint = functools.partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
            self.process = subprocess.Popen(
                words, stdout=file, stderr=file, start_new_session=True, preexec_fn=heed_sigint
            )
        self.nodes, self.children = {}, set()

    def find_nodes(self):
        assert self.process.poll() is None, self.text()
        for child in psutil.Process(self.process.pid).children():
            self.children.add(child)
            with contextlib.suppress(psutil.NoSuchProcess):
                self.nodes |= {word[8:]: child for word in child.cmdline() if word.startswith("__node:=")}
        return set(self.nodes)

    def text(self):
        return self.log.read_text()

    def says(self, words, times=1):
        assert self.process.poll() is None, self.text()
        return self.text().count(words) >= times and self.find_nodes()

    def alive(self):
        def running(node):
            with contextlib.suppress(psutil.NoSuchProcess):
                return node.is_running() and node.status() != psutil.STATUS_ZOMBIE

        return [node for node in self.children if running(node)]

    def finish(self):
        status = self.process.wait(600)
        assert not self.alive()
        return status


@pytest.fixture
def started(tmp_path):
    """Start a command with launch arguments. Whatever is left of it after the test is killed."""
    launched = []

    def start(command, **given):
        launched.append(Launched(command, tmp_path / f"{len(launched)}.log", given))
        return launched[-1]

    yield start
    for graph in launched:
        with contextlib.suppress(AssertionError, psutil.NoSuchProcess):
            graph.find_nodes()
        for process in (*graph.alive(), graph.process):
            process.kill()
        graph.process.wait()
