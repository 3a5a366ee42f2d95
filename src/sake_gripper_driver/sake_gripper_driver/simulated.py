"""A simulated EZGripper on a pseudo-terminal. It speaks either protocol, and shares no code with the driver."""

import argparse
import contextlib
import os
import select
import signal
import struct
import termios
import time
import tty
from collections.abc import Callable
from pathlib import Path

ZERO, TRAVEL, SPEED = 3000, 2500, 4000  # ticks, and ticks a second; open is past the end of the first revolution
OBJECT = 84  # ticks: a wire of 12 mm
OVERLOAD_EFFORT, OVERLOAD_SECONDS = 0.5, 3.0
_PING, _READ, _WRITE, _REBOOT = 1, 2, 3, 8


def _crc(data: bytes) -> int:
    """Return protocol 2.0's checksum, a CRC-16 with the polynomial 0x8005."""
    value = 0
    for byte in data:
        value ^= byte << 8
        for _ in range(8):
            carry = value & 0x8000
            value = (value << 1) & 0xFFFF
            if carry:
                value ^= 0x8005
    return value


class SimulatedServo:
    """The fingers close until they meet `obstacle` (ticks from closed). Stalling hard for long shuts the servo down."""

    def __init__(self, protocol: int = 1, holding: bool = False, clock: Callable[[], float] = time.monotonic) -> None:
        self.protocol = protocol
        self._clock = clock
        self._time = clock()
        self.obstacle = OBJECT if holding else 0
        self.stretch = 0.0  # ticks by which the tendon gives at full effort
        self.garbled = 0  # how many of the next requests arrive with a wrong checksum
        self.opening = float(OBJECT if holding else TRAVEL)  # ticks from closed
        self.celsius = 35.0
        self.writes: list[tuple[int, bytes]] = []
        self.table = bytearray(150)  # the registers, at the addresses of ROBOTIS's control tables for the MX-64
        self._set("<H", 0, 310 if protocol == 1 else 311)  # the model number
        self.power_cycle()
        if holding and protocol == 1:
            self._set("<HH", 6, 4095, 4095)  # the angle limits of multi-turn mode
            self.table[22] = 1  # resolution divider
            self.table[24] = 1  # torque enable
            self._set("<H", 34, 104)  # torque limit
            self._set("<BH", 70, 1, 1024 + 104)  # torque mode, and its goal
        elif holding:
            self.table[11] = 5  # operating mode
            self.table[64] = 1  # torque enable
            self._set("<h", 102, 240)  # goal current
            self._set("<i", 116, ZERO - 8192)  # goal position

    def _set(self, form: str, address: int, *values: int) -> None:
        struct.pack_into(form, self.table, address, *values)

    def _get(self, form: str, address: int) -> int:
        return int(struct.unpack_from(form, self.table, address)[0])

    def power_cycle(self) -> None:
        """Forget everything but the EEPROM, whole revolutions included."""
        first = 24 if self.protocol == 1 else 64
        self.table[first:] = bytes(len(self.table) - first)
        self._zero = ZERO - int(ZERO + self.opening) // 4096 * 4096
        self.errors = 0
        self._strained = 0.0  # seconds for which it has stalled hard

    def shut_down(self, error: int) -> None:
        """Raise an error bit (4 is overheating, 32 overload), and drop the torque."""
        self.errors |= error
        if self.protocol == 1:
            self._set("<H", 34, 0)  # torque limit
        else:
            self.table[64] = 0  # torque enable

    def drive(self) -> tuple[float, float]:
        """Return the opening that the servo heads for, and its effort. Without any, springs open the fingers."""
        if self.protocol == 2:
            goal = self._get("<i", 116) - self._zero
            effort = self._get("<h", 102) / 1071
        elif self.table[70]:  # torque mode
            goal = -TRAVEL
            effort = max(0, min(self._get("<H", 34), self._get("<H", 71) - 1024)) / 800
        else:
            goal = self._get("<h", 30) - self._zero
            effort = self._get("<H", 34) / 800
        enabled = self.table[24 if self.protocol == 1 else 64]
        if not enabled or effort == 0:
            return TRAVEL, 0.0
        return goal, effort

    def advance(self) -> None:
        """Let the time pass that has passed on the clock."""
        seconds = self._clock() - self._time
        goal, effort = self.drive()
        self._time += seconds
        self.opening += min(max(goal - self.opening, -SPEED * seconds), SPEED * seconds)
        closest = self.obstacle - self.stretch * effort
        self.opening = min(max(self.opening, closest), TRAVEL)
        strain = effort if goal < self.opening == closest else 0.0
        self.celsius += (35 + 400 * strain**2 - self.celsius) * min(1, seconds / 300)
        self._strained = self._strained + seconds if strain > OVERLOAD_EFFORT else 0.0
        if self._strained > OVERLOAD_SECONDS or self.celsius > 80:
            self.shut_down(4 if self.celsius > 80 else 32)
        if self.protocol == 1:
            self._set("<h", 36, round(self._zero + self.opening))
            self._set("<BB", 42, 120, round(self.celsius))
        else:
            self._set("<i", 132, round(self._zero + self.opening))
            self._set("<HB", 144, 120, round(self.celsius))
            self.table[70] = self.errors

    def _obey(self, instruction: int, parameters: bytes) -> bytes:
        self.advance()
        address, rest = int.from_bytes(parameters[: self.protocol], "little"), parameters[self.protocol :]
        if instruction == _READ:
            return bytes(self.table[address : address + int.from_bytes(rest, "little")])
        if instruction == _WRITE:
            self.writes.append((address, rest))
            if self.protocol == 1 and address == 30 and self.table[70]:
                return b""  # the manual does not promise that a goal is kept in torque mode
            self.table[address : address + len(rest)] = rest
            if self.protocol == 1:
                if address == 30:  # a goal switches the torque on
                    self.table[24] = 1
                if address == 34 and self.celsius < 80:  # a torque limit clears a shutdown
                    self.errors = 0
            elif address == 64 and self.errors:
                self.table[64] = 0
        if instruction == _REBOOT:
            self.power_cycle()
        return bytes(self.table[:3]) if instruction == _PING and self.protocol == 2 else b""

    def _reply(self, instruction: int, parameters: bytes) -> tuple[bytes, int]:
        """Return the reply's data, and its error code if the request was not carried out."""
        if self.garbled:
            self.garbled -= 1
            return b"", 16 if self.protocol == 1 else 3
        return self._obey(instruction, parameters), 0

    def answer(self, packet: bytes) -> bytes:
        """Return the reply to a packet. There is none to a damaged one, or one for another id or protocol."""
        if self.protocol == 1:
            if packet[:3] != b"\xff\xff\x01" or sum(packet[2:]) % 256 != 255:
                return b""
            data, refusal = self._reply(packet[4], packet[5:-1])
            body = bytes([1, len(data) + 2, self.errors | refusal, *data])
            return b"\xff\xff" + body + bytes([~sum(body) % 256])
        header = b"\xff\xff\xfd\x00\x01"
        plain, stuffed = b"\xff\xff\xfd", b"\xff\xff\xfd\xfd"  # data must not look like a header
        if not packet.startswith(header) or _crc(packet[:-2]) != int.from_bytes(packet[-2:], "little"):
            return b""
        data, refusal = self._reply(packet[7], packet[8:-2].replace(stuffed, plain))
        data = data.replace(plain, stuffed)
        alert = 128 if self.errors else 0
        body = header + struct.pack("<HBB", len(data) + 4, 0x55, alert | refusal) + data
        return body + struct.pack("<H", _crc(body))


class Terminal:
    """A pseudo-terminal with the servo at its far end, and the symbolic link `port` as its device."""

    def __init__(self, servo: SimulatedServo, port: Path) -> None:
        self._servo = servo
        self._port = port
        self._baud = termios.B57600 if servo.protocol == 1 else termios.B1000000
        self._near, self._far = os.openpty()
        tty.setraw(self._far)
        port.symlink_to(os.ttyname(self._far))

    def serve(self, seconds: float) -> None:
        """Answer one packet, if it comes within `seconds` and at the servo's baud rate."""
        if select.select([self._near], [], [], seconds)[0]:
            packet = os.read(self._near, 4096)
            if termios.tcgetattr(self._far)[4] == self._baud:
                os.write(self._near, self._servo.answer(packet))

    def close(self) -> None:
        """Pull the plug."""
        self._port.unlink()
        os.close(self._near)
        os.close(self._far)


def main() -> int:
    """Serve until a signal comes, or whatever started this has gone."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("link", type=Path, help="the symbolic link to make, which is the driver's port")
    parser.add_argument("--protocol", type=int, choices=(1, 2), default=1)
    parser.add_argument("--holding", action="store_true", help="begin with an object in the fingers")
    given, _ = parser.parse_known_args()  # a launch file adds ROS's own
    for number in (signal.SIGINT, signal.SIGTERM):  # a shell's background job begins with SIGINT ignored
        signal.signal(number, signal.default_int_handler)
    parent = os.getppid()
    terminal = Terminal(SimulatedServo(given.protocol, given.holding), given.link)
    with contextlib.closing(terminal), contextlib.suppress(KeyboardInterrupt):
        while os.getppid() == parent:
            terminal.serve(0.5)
    return 0
