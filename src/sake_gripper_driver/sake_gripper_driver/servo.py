"""What the gripper asks of its servo, in the registers of either protocol.

Positions are ticks of 0.088 degrees, and grow as the fingers open. An effort is a share of 3.6 A.
"""

import struct
from typing import NamedTuple, Protocol

from sake_gripper_driver.bus import Bus

TURN = 4096
OVERLOAD, OVERHEATING = "overload", "overheating"


class Status(NamedTuple):
    """One look at the servo."""

    position: int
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
        """Read it, and change nothing."""

    def go_to(self, position: int, effort: float) -> None:
        """Head for a position."""

    def squeeze(self, effort: float) -> None:
        """Close until something is in the way, and press on."""

    def allow(self, effort: float) -> None:
        """Change the effort, and nothing else."""

    def count_turns(self) -> None:
        """Count positions beyond one turn. This lets the fingers go limp."""

    def recover(self) -> None:
        """Clear a shutdown, and leave the fingers where they are."""


def _named(bits: int, names: dict[int, str]) -> tuple[str, ...]:
    return tuple(name for bit, name in names.items() if bits & bit)


class Protocol1:
    """The servo as SAKE delivers it. It squeezes in torque mode."""

    _FULL, _CLOSING = 800, 1024
    gripping_effort, holding_effort = 0.4, 0.13
    _LIMITS, _OFFSET, _ENABLE, _GOAL, _TORQUE_LIMIT, _POSITION, _VOLTS, _TORQUE_MODE, _GOAL_TORQUE = (
        6,
        20,
        24,
        30,
        34,
        36,
        42,
        70,
        71,
    )

    def __init__(self, bus: Bus) -> None:
        self._bus = bus

    def status(self) -> Status:
        """Read it, and change nothing."""
        table, error = self._bus.read(self._GOAL_TORQUE + 2)
        limit, position = struct.unpack_from("<Hh", table, self._TORQUE_LIMIT)
        by_torque, torque = struct.unpack_from("<BH", table, self._TORQUE_MODE)
        effort = (max(0, min(limit, torque - self._CLOSING)) if by_torque else limit) / self._FULL * table[self._ENABLE]
        errors = _named(error, {1: "voltage", 4: OVERHEATING, 32: OVERLOAD})
        return Status(
            position, effort, bool(by_torque and effort), table[self._VOLTS + 1], table[self._VOLTS] / 10, errors
        )

    def go_to(self, position: int, effort: float) -> None:
        """Head for a position."""
        self._bus.write(self._GOAL, 2, position)  # before the mode changes, so that an old goal is not followed
        self.allow(effort)
        self._bus.write(self._TORQUE_MODE, 1, 0)
        self._bus.write(self._GOAL, 2, position)  # again, as the firmware need not keep one that came in torque mode
        self._bus.write(self._ENABLE, 1, 1)

    def squeeze(self, effort: float) -> None:
        """Close until something is in the way, and press on."""
        self.allow(effort)  # first, as the limit caps the goal
        self._bus.write(self._GOAL_TORQUE, 2, self._CLOSING + round(effort * self._FULL))
        self._bus.write(self._TORQUE_MODE, 1, 1)
        self._bus.write(self._ENABLE, 1, 1)

    def allow(self, effort: float) -> None:
        """Set the torque limit, which holds in both modes."""
        self._bus.write(self._TORQUE_LIMIT, 2, round(effort * self._FULL))

    def count_turns(self) -> None:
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
    """The servo after a change of firmware. It squeezes by aiming a turn past closed with a limited current."""

    _FULL, _BY_CURRENT = 1071, 5  # in units of 3.36 mA, the same current as protocol 1.0's most
    gripping_effort, holding_effort = 480 / _FULL, 240 / _FULL
    _MODE, _ENABLE, _ERRORS, _GOAL_CURRENT, _GOAL, _POSITION, _VOLTS = 11, 64, 70, 102, 116, 132, 144

    def __init__(self, bus: Bus) -> None:
        self._bus = bus

    def status(self) -> Status:
        """Read it, and change nothing."""
        table, _ = self._bus.read(self._VOLTS + 3)
        [current], [goal] = (
            struct.unpack_from("<h", table, self._GOAL_CURRENT),
            struct.unpack_from("<i", table, self._GOAL),
        )
        [position], (volts, celsius) = (
            struct.unpack_from("<i", table, self._POSITION),
            struct.unpack_from("<HB", table, self._VOLTS),
        )
        effort = abs(current) / self._FULL * table[self._ENABLE]
        squeezing = effort > 0 and position - goal > TURN * 3 / 4  # further than the fingers ever travel
        names = {1: "voltage", 4: OVERHEATING, 8: "encoder", 16: "electrical fault", 32: OVERLOAD}
        return Status(position, effort, squeezing, celsius, volts / 10, _named(table[self._ERRORS], names))

    def go_to(self, position: int, effort: float) -> None:
        """Head for a position."""
        self._bus.write(self._ENABLE, 1, 1)
        self.allow(effort)
        self._bus.write(self._GOAL, 4, position)

    def allow(self, effort: float) -> None:
        """Set the current's limit."""
        self._bus.write(self._GOAL_CURRENT, 2, round(effort * self._FULL))

    def squeeze(self, effort: float) -> None:
        """Close until something is in the way, and press on."""
        self.go_to(self.status().position - 2 * TURN, effort)

    def count_turns(self) -> None:
        """Choose position control with a limited current, which counts turns."""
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
