"""What the gripper asks of its servo, in the registers of either protocol.

Positions are ticks of 0.088 degrees, and grow as the fingers open. An effort is a share of 3.6 A.
"""

import struct
from typing import NamedTuple, Protocol

from sake_gripper_driver.bus import Bus

REVOLUTION = 4096  # ticks
OVERLOAD, OVERHEATING = "overload", "overheating"


class Status(NamedTuple):
    """One reading of the servo's registers."""

    position: int  # ticks
    effort: float  # the most with which it may push now
    squeezing: bool  # whether it is closing as far as it can, not heading for a position
    celsius: int
    volts: float
    errors: tuple[str, ...]


class Servo(Protocol):
    """The gripper's servo."""

    gripping_effort: float  # enough to close the fingers against their springs
    holding_effort: float  # what SAKE's driver for the protocol holds with, for any length of time

    def status(self) -> Status:
        """Read the servo's registers, and change nothing."""

    def go_to(self, position: int, effort: float) -> None:
        """Head for a position in ticks."""

    def squeeze(self, effort: float) -> None:
        """Close until something is in the way, and press on."""

    def limit_effort(self, effort: float) -> None:
        """Change the effort, and nothing else."""

    def enable_multi_turn(self) -> None:
        """Count positions beyond one revolution. This lets the fingers go limp."""

    def recover(self) -> None:
        """Clear a shutdown, and leave the fingers where they are."""


def _named(bits: int, names: dict[int, str]) -> tuple[str, ...]:
    return tuple(name for bit, name in names.items() if bits & bit)


class Protocol1:
    """The servo as SAKE delivers it. It squeezes in torque mode."""

    _FULL = 800  # the torque register's value at an effort of 1
    _CLOSING = 1024  # the goal torque's bit for the closing direction
    gripping_effort, holding_effort = 0.4, 0.13

    # Addresses of registers.
    _LIMITS = 6
    _OFFSET = 20
    _ENABLE = 24
    _GOAL = 30
    _TORQUE_LIMIT = 34
    _POSITION = 36
    _VOLTS = 42
    _TORQUE_MODE = 70
    _GOAL_TORQUE = 71

    def __init__(self, bus: Bus) -> None:
        self._bus = bus

    def status(self) -> Status:
        """Read the servo's registers, and change nothing."""
        table, error = self._bus.read(self._GOAL_TORQUE + 2)
        limit, position = struct.unpack_from("<Hh", table, self._TORQUE_LIMIT)
        by_torque, torque = struct.unpack_from("<BH", table, self._TORQUE_MODE)
        volts, celsius = struct.unpack_from("<BB", table, self._VOLTS)
        if by_torque:
            limit = max(0, min(limit, torque - self._CLOSING))
        effort = limit / self._FULL if table[self._ENABLE] else 0.0
        squeezing = bool(by_torque) and effort > 0
        errors = _named(error, {1: "voltage", 4: OVERHEATING, 32: OVERLOAD})
        return Status(position, effort, squeezing, celsius, volts / 10, errors)

    def go_to(self, position: int, effort: float) -> None:
        """Head for a position in ticks."""
        self._bus.write(self._GOAL, 2, position)  # before the mode changes, so that an old goal is not followed
        self.limit_effort(effort)
        self._bus.write(self._TORQUE_MODE, 1, 0)
        self._bus.write(self._GOAL, 2, position)  # again, as the firmware need not keep one that came in torque mode
        self._bus.write(self._ENABLE, 1, 1)

    def squeeze(self, effort: float) -> None:
        """Close until something is in the way, and press on."""
        self.limit_effort(effort)  # first, as the limit caps the goal
        self._bus.write(self._GOAL_TORQUE, 2, self._CLOSING + round(effort * self._FULL))
        self._bus.write(self._TORQUE_MODE, 1, 1)
        self._bus.write(self._ENABLE, 1, 1)

    def limit_effort(self, effort: float) -> None:
        """Set the torque limit, which holds in both modes."""
        self._bus.write(self._TORQUE_LIMIT, 2, round(effort * self._FULL))

    def enable_multi_turn(self) -> None:
        """Choose multi-turn mode, with no offset or divider. The EEPROM is written only where it differs."""
        table, _ = self._bus.read(self._ENABLE)
        self._bus.write(self._ENABLE, 1, 0)
        wanted = ((self._LIMITS, 2, 4095), (self._LIMITS + 2, 2, 4095), (self._OFFSET, 2, 0), (self._OFFSET + 2, 1, 1))
        for address, size, value in wanted:
            if int.from_bytes(table[address : address + size], "little") != value:
                self._bus.write(address, size, value)

    def recover(self) -> None:
        """Take the load off, and give back the torque limit that the shutdown zeroed."""
        self._bus.write(self._GOAL_TORQUE, 2, 0)
        self.go_to(self.status().position, 0.1)


class Protocol2:
    """The servo after a change of firmware. It squeezes by aiming far past closed with a limited current."""

    _FULL = 1071  # in units of 3.36 mA, the same current as protocol 1.0's most
    _BY_CURRENT = 5  # the operating mode: position control with a limited current
    gripping_effort, holding_effort = 480 / _FULL, 240 / _FULL

    # Addresses of registers.
    _MODE = 11
    _ENABLE = 64
    _ERRORS = 70
    _GOAL_CURRENT = 102
    _GOAL = 116
    _POSITION = 132
    _VOLTS = 144

    def __init__(self, bus: Bus) -> None:
        self._bus = bus

    def status(self) -> Status:
        """Read the servo's registers, and change nothing."""
        table, _ = self._bus.read(self._VOLTS + 3)
        [current] = struct.unpack_from("<h", table, self._GOAL_CURRENT)
        [goal] = struct.unpack_from("<i", table, self._GOAL)
        [position] = struct.unpack_from("<i", table, self._POSITION)
        volts, celsius = struct.unpack_from("<HB", table, self._VOLTS)
        effort = abs(current) / self._FULL if table[self._ENABLE] else 0.0
        squeezing = effort > 0 and position - goal > REVOLUTION * 3 / 4  # further than the fingers ever travel
        names = {1: "voltage", 4: OVERHEATING, 8: "encoder", 16: "electrical fault", 32: OVERLOAD}
        return Status(position, effort, squeezing, celsius, volts / 10, _named(table[self._ERRORS], names))

    def go_to(self, position: int, effort: float) -> None:
        """Head for a position in ticks."""
        self._bus.write(self._ENABLE, 1, 1)
        self.limit_effort(effort)
        self._bus.write(self._GOAL, 4, position)

    def limit_effort(self, effort: float) -> None:
        """Set the current's limit."""
        self._bus.write(self._GOAL_CURRENT, 2, round(effort * self._FULL))

    def squeeze(self, effort: float) -> None:
        """Close until something is in the way, and press on."""
        self.go_to(self.status().position - 2 * REVOLUTION, effort)

    def enable_multi_turn(self) -> None:
        """Choose position control with a limited current, which counts revolutions."""
        table, _ = self._bus.read(self._MODE + 1)
        self._bus.write(self._ENABLE, 1, 0)
        if table[self._MODE] != self._BY_CURRENT:
            self._bus.write(self._MODE, 1, self._BY_CURRENT)

    def recover(self) -> None:
        """Reboot, as nothing else clears a shutdown under this protocol."""
        self._bus.reboot()


def servo_on(bus: Bus) -> Servo:
    """Return the servo that speaks the bus's protocol."""
    return Protocol1(bus) if bus.protocol == 1 else Protocol2(bus)
