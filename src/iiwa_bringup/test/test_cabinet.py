"""The simulated cabinet, against a client that writes and reads FRI's bytes by hand."""

import runpy
import socket
import struct
from pathlib import Path

import numpy as np
import pytest
from google.protobuf.empty_pb2 import Empty
from google.protobuf.unknown_fields import UnknownFieldSet

Cabinet = runpy.run_path(str(Path(__file__).with_name("cabinet.py")))["Cabinet"]
POSE = np.array([0.1, 0.2, 0.3, -1.0, 0.5, 2.09, 0.7])
HEADER = bytes.fromhex("0a08 0881800d 1001 1801")  # the identifier 0x34001, and both counters


def values(message, *numbers):
    for number in numbers:
        found = [field.data for field in UnknownFieldSet(Empty.FromString(message)) if field.field_number == number]
        message = found[0]
    return found


class Client:
    def __init__(self, ear):
        ear.bind(("127.0.0.1", 0))
        ear.settimeout(60)
        self.ear, self.cabinet = ear, Cabinet(POSE, ear.getsockname())

    def cycles(self, count, command=POSE):
        """Answer so many messages, and return the session's states in them, without repeats."""
        states = []
        for _ in range(count):
            self.cabinet.step()
            self.message, sender = self.ear.recvfrom(1500)
            states += values(self.message, 4, 1)
            if command is not None:
                joints = b"".join(b"\x09" + struct.pack("<d", angle) for angle in command)
                self.ear.sendto(HEADER + b"\x12\x41\x0a\x3f" + joints, sender)
        return list(dict.fromkeys(states))

    def sensor(self, number):
        return np.array(values(self.message, 3, number, 1), np.uint64).view(float)


@pytest.fixture
def client():
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as ear:
        client = Client(ear)
        with client.cabinet.socket:
            yield client


def test_a_session_needs_answers_that_repeat_the_pose(client):
    assert client.cycles(30, None) == [1]
    assert client.cycles(50, POSE - 0.01) == [1, 2, 3]
    assert client.cycles(3) == [3, 4]
    assert values(client.message, 1, 1) == [2380098]
    assert values(client.message, 4, 3) == [10]


def test_the_arm_lags_and_its_sensors_are_noisy(client):
    client.cycles(40)
    client.cabinet.torque = [0, 8, 0, 0, 0, 0, 0]
    client.cycles(3, POSE - 0.005)
    assert 0 < np.abs(client.sensor(1) - POSE).max() < 1e-6
    client.cycles(1, POSE - 0.005)
    np.testing.assert_allclose(client.sensor(1), POSE - 0.005, atol=1e-6)
    np.testing.assert_allclose(client.sensor(5), [0.3, 9, -0.2, -0.6, 0.1, 0.1, 0], atol=0.25)


@pytest.mark.parametrize(
    ("command", "enabled", "breach"),
    [
        (POSE + 0.005, True, "joint limits"),
        (POSE * np.nan, True, "joint limits"),
        (POSE - 0.014, True, "speed limits"),
        (None, True, "stopped answering"),
        (POSE, False, "enabling switch"),
    ],
)
def test_a_dropped_session_stays_so_until_the_application_starts_again(client, command, enabled, breach):
    client.cycles(40)
    client.cabinet.enabled = enabled
    assert client.cycles(60, command)[-1] == 2
    assert breach in client.cabinet.breach
    np.testing.assert_allclose(client.sensor(1), POSE, atol=1e-6)
    client.cabinet.enabled = True
    assert client.cycles(30) == [2]
    client.cabinet.running = False
    assert client.cycles(1, None) == [0]
    client.cabinet.running = True
    assert client.cycles(40) == [1, 2, 3, 4]


@pytest.mark.parametrize("address", ["203.0.113.1", "0.0.0.0", "robot.invalid"])
def test_no_socket_is_made_for_an_address_beyond_loopback(monkeypatch, address):
    monkeypatch.delattr(socket, "socket")
    for end in ("client", "own"):
        with pytest.raises(ValueError, match=address):
            Cabinet(POSE, **{end: (address, 30200)})
