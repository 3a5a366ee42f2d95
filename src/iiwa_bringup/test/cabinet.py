"""A simulated Sunrise cabinet: the robot's side of KUKA's Fast Robot Interface (FRI) 1, on loopback only.

The wire format is checked against KUKA's client library. The behaviour follows what drivers expect of a cabinet, and
has not been compared with a real one. As a script, it takes a file to log to, a pose, the driver's name and
perhaps the ring's offset. Each line of its input is a JSON object of attributes to set.
"""

import collections
import contextlib
import ipaddress
import json
import os
import runpy
import select
import socket
import sys
import time
from pathlib import Path

import numpy as np
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

PERIOD, PORT = 0.01, 30200
MONITORING_ID, COMMAND_ID = 2380098, 0x34001
IDLE, MONITORING_WAIT, MONITORING_READY, COMMANDING_WAIT, COMMANDING_ACTIVE = range(5)
POSITION_CONTROL, JOINT_IMPEDANCE_CONTROL = 0, 2
LIMITS = np.radians([170, 120, 170, 120, 170, 120, 175])
SPEEDS = np.radians([85, 85, 100, 75, 130, 135, 135])  # the iiwa 14's
SETTLING = 10  # answers in a row for which each state before COMMANDING_ACTIVE lasts
MIRRORED = 0.001  # radians within which a client must repeat the arm's pose before it may command

# Each message's fields by number. A type in a list is repeated, and enumerations are integers.
LAYOUT = {
    "Joints": {1: ("value", ["double"])},
    "Stamp": {1: ("sec", "uint32"), 2: ("nanosec", "uint32")},
    "Header": {1: ("id", "uint32"), 2: ("sequence", "uint32"), 3: ("reflected", "uint32")},
    "Robot": {
        1: ("joints", "int32"),
        2: ("safety", "int32"),
        5: ("drives", ["int32"]),
        6: ("operation", "int32"),
        7: ("control", "int32"),
    },
    "Sensors": {
        1: ("position", "Joints"),
        2: ("torque", "Joints"),
        3: ("commanded_position", "Joints"),
        4: ("commanded_torque", "Joints"),
        5: ("external_torque", "Joints"),
        15: ("stamp", "Stamp"),
    },
    "Connection": {1: ("state", "int32"), 2: ("quality", "int32"), 3: ("period", "uint32"), 4: ("every", "uint32")},
    "Motion": {1: ("position", "Joints"), 10: ("mode", "int32"), 11: ("overlay", "int32"), 12: ("tracking", "double")},
    "Monitoring": {
        1: ("header", "Header"),
        2: ("robot", "Robot"),
        3: ("sensors", "Sensors"),
        4: ("connection", "Connection"),
        5: ("motion", "Motion"),
    },
    "Target": {1: ("position", "Joints")},
    "Command": {1: ("header", "Header"), 2: ("target", "Target")},
}


def message_classes(*names):
    file, kinds = descriptor_pb2.FileDescriptorProto(name="fri", syntax="proto2"), descriptor_pb2.FieldDescriptorProto
    for name, fields in LAYOUT.items():
        message = file.message_type.add(name=name)
        for number, (field, kind) in fields.items():
            label, kind = ("LABEL_REPEATED", kind[0]) if isinstance(kind, list) else ("LABEL_OPTIONAL", kind)
            typed = {"type_name": kind} if kind in LAYOUT else {"type": kinds.Type.Value(f"TYPE_{kind.upper()}")}
            message.field.add(name=field, number=number, label=label, **typed)
    classes = message_factory.GetMessages([file], pool=descriptor_pool.DescriptorPool())
    return [classes[name] for name in names]


Monitoring, Command = message_classes("Monitoring", "Command")


class Cabinet:
    """An iiwa 14 under an application that asks for joint positions every 10 ms. It is stiff until `go_soft`."""

    def __init__(self, pose, client=("127.0.0.1", PORT), own=("127.0.0.1", 0)):
        for address, _ in (client, own):
            if not ipaddress.IPv4Address(address).is_loopback:
                raise ValueError(f"{address} is not a loopback address")
        self.client, self.socket = client, socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
        self.socket.bind(own)
        self.socket.setblocking(False)
        self.rng, self.state, self.sequence, self.reflected = np.random.default_rng(0), IDLE, 0, 0
        self.joints = self.target = self.anchor = np.array(pose)
        self.in_flight = collections.deque([self.target] * 3, maxlen=3)  # the arm is two periods behind its commands
        self.compliant = None  # a `CompliantArm`, in joint impedance control
        self.answered = self.missed = 0
        self.breach = None  # why the cabinet ended the session, if it did

        # What a test may set.
        self.running = True  # the application; starting it again opens a new session
        self.enabled = True  # the enabling switch
        self.plugged = True  # the network cable
        self.stuck = False  # whether the arm ignores its commands
        self.patience = 50  # periods without an answer that a session survives
        self.jitter, self.noise = 1e-7, 0.05  # standard deviations of the angles (rad) and of the torques (Nm)
        self.bias = [0.3, 1.0, -0.2, -0.6, 0.1, 0.1, 0.0]  # Nm
        self.torque = 0.0  # Nm of true external torque, on each joint
        self.stiffness = 0.0  # Nm/rad of a spring, on each joint, that is at rest where the arm was when it was set
        self.deflection = 0.0  # radians by which each joint is pushed from its command

    def go_soft(self, offset, stiffness=200):
        """Change to joint impedance control, beside the reference scene's ring, which is at `offset` from its place."""
        from rade_sim.scene.schema import load_scene

        kind = runpy.run_path(str(Path(__file__).with_name("compliant_arm.py")))["CompliantArm"]
        self.compliant = kind(load_scene(), self.target, offset, stiffness)

    @property
    def external_torque(self):
        if self.compliant:
            return self.compliant.torques
        return np.add(self.torque, self.stiffness * (self.anchor - self.joints))

    def step(self):
        """Take the client's newest answer, let a period pass, and send the arm's state."""
        answer = None
        with contextlib.suppress(BlockingIOError):
            while True:
                command = Command.FromString(self.socket.recv(1500))
                if self.plugged and command.header.id == COMMAND_ID:
                    answer, self.reflected = np.array(command.target.position.value), command.header.sequence
        before = self.state
        self.state = self._next_state(answer)
        self.answered = 0 if answer is None or self.state != before else self.answered + 1
        self.missed = self.missed + 1 if answer is None else 0

        self.in_flight.append(self.target)
        if self.compliant:
            self.compliant.push = self.torque
            self.compliant.follow(self.in_flight[0])
            self.joints = self.compliant.joints
        elif not self.stuck:
            self.joints = self.in_flight[0] + self.deflection
        if not self.stiffness:
            self.anchor = self.joints
        if self.plugged and (before, self.state) != (IDLE, IDLE):  # the end of a session is announced once
            self.socket.sendto(self._report().SerializeToString(), self.client)

    def _next_state(self, answer):
        if not self.running:
            return IDLE
        if self.state == IDLE:
            self.breach = None
            return MONITORING_WAIT
        if self.state == COMMANDING_ACTIVE:
            self.breach = self._objection(answer)
            if self.breach:
                return MONITORING_READY
            if answer is not None:
                self.target = answer
            return COMMANDING_ACTIVE
        if answer is None or self.answered < SETTLING:
            return self.state
        if self.state == MONITORING_READY and (self.breach or not self.enabled):
            return self.state
        if self.state == COMMANDING_WAIT and not self._is_mirrored(answer):
            return self.state
        return self.state + 1

    def _is_mirrored(self, answer):
        """A compliant arm sags, so a client may repeat either its measured or its commanded pose."""
        return len(answer) == 7 and np.abs(answer - [self.joints, self.target]).max(axis=1).min() <= MIRRORED

    def _objection(self, answer):
        if not self.enabled:
            return "the enabling switch was released"
        if answer is None:
            return "the client stopped answering" if self.missed >= self.patience else None
        if len(answer) != 7 or not (np.abs(answer) <= LIMITS).all():
            return "a command beyond the joint limits"
        if (np.abs(answer - self.target) > SPEEDS * PERIOD * (1 + self.missed)).any():
            return "a command beyond the speed limits"
        return None

    def _report(self):
        self.sequence += 1
        external = self.external_torque + self.bias + self.noise * self.rng.standard_normal(7)
        sensors = {
            "position": self.joints + self.jitter * self.rng.standard_normal(7),
            "torque": external,
            "commanded_position": self.target,
            "commanded_torque": np.zeros(7),
            "external_torque": external,
        }
        stamp = dict(zip(("sec", "nanosec"), divmod(time.time_ns(), 10**9), strict=True))
        commanding = self.state >= COMMANDING_WAIT
        mode = JOINT_IMPEDANCE_CONTROL if self.compliant else POSITION_CONTROL
        return Monitoring(
            header={"id": MONITORING_ID, "sequence": self.sequence, "reflected": self.reflected},
            robot={"joints": 7, "safety": 0, "drives": [2 if commanding else 0] * 7, "operation": 0, "control": mode},
            sensors={name: {"value": values} for name, values in sensors.items()} | {"stamp": stamp},
            connection={"state": self.state, "quality": 3, "period": round(PERIOD * 1000), "every": 1},
            motion={"position": {"value": self.target}, "mode": 1, "overlay": 1, "tracking": 1} if commanding else None,
        )


class KukaApplication:
    """What kuka_drivers installs on a cabinet: it opens and closes sessions at the driver's word, over TCP."""

    ADDRESS = "127.0.0.2"
    START_FRI, END_FRI, ACTIVATE, DEACTIVATE = 3, 4, 5, 6
    ACCEPTED, SUCCESS, CONTROL_ENDED = 1, 1, 4

    def __init__(self, pose):
        with socket.create_server((self.ADDRESS, 30000)) as server:
            self.link, _ = server.accept()
        # This driver hears only its own port number. It has connected its socket by now, which frees that number here.
        self.cabinet = Cabinet(pose, own=(self.ADDRESS, PORT))
        self.cabinet.running = self.cabinet.enabled = self.active = False
        self.pending = None

    def step(self):
        cabinet = self.cabinet
        if select.select([self.link], [], [], 0)[0] and (words := self.link.recv(1500)):
            self.pending = words[0]
            if self.pending in (self.START_FRI, self.END_FRI):
                cabinet.running = self.pending == self.START_FRI
            if self.pending in (self.ACTIVATE, self.DEACTIVATE):
                cabinet.enabled, self.active = self.pending == self.ACTIVATE, False
        cabinet.step()
        awaited = {self.START_FRI: MONITORING_READY, self.ACTIVATE: COMMANDING_WAIT, self.END_FRI: IDLE}
        if self.pending and cabinet.state == awaited.get(self.pending, cabinet.state):
            self.link.send(bytes([self.ACCEPTED, self.pending, self.SUCCESS]))
            self.active, self.pending = self.active or self.pending == self.ACTIVATE, None
        elif self.active and cabinet.state < COMMANDING_WAIT:
            self.link.send(bytes([self.CONTROL_ENDED]))
            self.active = False


def serve(log, pose, driver, ring="null"):
    """Run in real time. Log each period's time, state, angles and largest true external torque, and print breaches.

    With the `ring`'s offset, the arm is in joint impedance control, and the contacts' force is logged in that place.
    """
    with contextlib.suppress(PermissionError):  # a real cabinet is never held up by the computer's load
        os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(90))
    if driver == "kuka_drivers":
        application = KukaApplication(json.loads(pose))
        cabinet, step = application.cabinet, application.step
    else:
        cabinet = Cabinet(json.loads(pose))
        step = cabinet.step
    if json.loads(ring):
        cabinet.go_soft(json.loads(ring))
    due, told = time.monotonic(), None
    orders = sys.stdin.buffer.raw  # unbuffered, so that select sees every line
    with Path(log).open("w", buffering=1) as file:
        while True:
            due = max(due + PERIOD, time.monotonic() + PERIOD / 2)
            while select.select([orders], [], [], max(0, due - time.monotonic()))[0]:
                if not (order := orders.readline()):
                    return
                for name, value in json.loads(order).items():
                    assert hasattr(cabinet, name)
                    setattr(cabinet, name, value)
            step()
            load = cabinet.compliant.force if cabinet.compliant else np.abs(cabinet.external_torque).max()
            print(time.time(), cabinet.state, *cabinet.joints, load, file=file)
            if cabinet.breach not in (told, None):
                print(cabinet.breach, flush=True)
            told = cabinet.breach


if __name__ == "__main__":
    serve(*sys.argv[1:])
