"""The gripper: its calibration, what it is asked to do, and whether it holds something."""

import contextlib
import json
import math
import os
from collections.abc import Generator, Iterator
from pathlib import Path

from sake_gripper_driver.bus import Bus
from sake_gripper_driver.fingers import GAP, TRAVEL, gap_at, opening_for
from sake_gripper_driver.interface import (
    EMPTY,
    FAULT,
    HOLDING,
    MOVING,
    OFFLINE,
    REPLY_SECONDS,
    SLIP,
    THINNEST,
    UNCALIBRATED,
)
from sake_gripper_driver.servo import OVERHEATING, OVERLOAD, REVOLUTION, Servo, Status, servo_on

POLL_SECONDS = 0.05

# Ticks.
ARRIVED = 50  # fingers that stop further than this from their goal have met something
STILL = 2  # fingers that stay within this for STILL_POLLS are at rest

STILL_POLLS, MAX_POLLS = 5, 160
WARM_CELSIUS, HOT_CELSIUS = 65, 70

Operation = Generator[None, None, None]  # to be advanced once after each `poll`, or closed to stop it


class GripperError(Exception):
    """An operation that the gripper cannot do or finish."""


def save_zero(path: Path, zero: int) -> None:
    """Keep the servo's position at which the fingers are closed. The file is replaced whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.partial")
    with partial.open("w") as file:
        json.dump({"format": 1, "zero": zero % REVOLUTION}, file)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)


def _load_zero(path: Path) -> int | None:
    """Return what `save_zero` has kept, or None if there is no such file."""
    if not path.exists():
        return None
    with contextlib.suppress(ValueError, KeyError, TypeError):
        stored = json.loads(path.read_bytes())
        if stored["format"] == 1:
            return int(stored["zero"])
    raise GripperError(f"{path}: not a calibration that this release reads; move it away")


class Gripper:
    """Starting, stopping and reconnecting leave the fingers as they are. What they hold is read from the servo."""

    def __init__(
        self,
        device: str,
        servo_id: int,
        calibration: Path,
        reply_seconds: float = REPLY_SECONDS,
        thinnest: float = THINNEST,
        slip: float = SLIP,
    ) -> None:
        for name, metres in (("thinnest", thinnest), ("slip", slip)):
            if not 0 < metres < GAP:
                raise GripperError(f"{name}: must be over 0 and under {GAP:.2f} metres, but is {metres}")
        self._bus_arguments = (device, servo_id, reply_seconds)
        self._calibration = calibration
        self._thinnest = thinnest
        self._slip = slip
        self._bus: Bus | None = None
        self._busy = False  # whether an operation is moving the fingers
        self._grip_lost = False
        self._gripped_at: int | None = None  # the opening at which the present grip began
        self._zero = _load_zero(calibration)
        self.status: Status | None = None
        self.remark = "not connected yet"

    @property
    def opening(self) -> int:
        """Ticks from closed. A servo that loses power forgets whole revolutions, but the fingers travel under one."""
        assert self.status
        assert self._zero is not None
        slack = (REVOLUTION - TRAVEL) // 2
        return (self.status.position - self._zero + slack) % REVOLUTION - slack

    @property
    def gap(self) -> float:
        """Metres between the fingers; NaN where that is unknown."""
        return math.nan if self.state in (OFFLINE, UNCALIBRATED) or self._zero is None else gap_at(self.opening)

    @property
    def state(self) -> str:
        """One of OFFLINE, FAULT, UNCALIBRATED, MOVING, EMPTY and HOLDING."""
        if not self.status:
            return OFFLINE
        if self.status.errors:
            return FAULT
        if self._busy:
            return MOVING
        if self._zero is None:
            return UNCALIBRATED
        return HOLDING if self._gripped_at is not None else EMPTY

    def poll(self) -> None:
        """Connect if need be, read the servo, and look after it. Call this every POLL_SECONDS."""
        try:
            if not self._bus:
                self._bus = Bus(*self._bus_arguments)
                self._servo: Servo = servo_on(self._bus)
                self.remark = f"protocol {self._bus.protocol}.0"
            self.status = status = self._servo.status()
            if {OVERLOAD, OVERHEATING} & set(status.errors) and status.celsius < WARM_CELSIUS:
                self.remark = f"recovered from a shutdown for {' and '.join(status.errors)}"
                self._servo.recover()
            elif not self._busy and status.effort > self._servo.holding_effort + 0.01:
                self._servo.limit_effort(self._servo.holding_effort)  # an operation was cut off
        except ConnectionError as error:
            self.close()
            self.remark = str(error)
            return
        if not self._busy and self._zero is not None:
            self._follow_grip(status)

    def _follow_grip(self, status: Status) -> None:
        """Notice when a grip begins, and when it is lost."""
        gap = gap_at(self.opening)
        holding = status.squeezing and not status.errors and gap > self._thinnest
        if self._gripped_at is not None and not (holding and abs(gap - gap_at(self._gripped_at)) <= self._slip):
            self._gripped_at = None
            self._grip_lost = True  # until the next grip, as the object is no longer where it was
        elif self._gripped_at is None and holding and not self._grip_lost:
            self._gripped_at = self.opening

    def calibrate(self) -> Operation:
        """Close the empty fingers, keep that position as the zero, and open them.

        They close just as for a grip, so that the tendon is stretched as far as when an object is measured.
        """
        self._begin(calibrated=False)
        if self.status and self.status.squeezing and (self._zero is None or gap_at(self.opening) > self._thinnest):
            raise GripperError("the fingers may hold something; release it first")
        self._servo.enable_multi_turn()
        with self._moving():
            self._servo.squeeze(self._servo.gripping_effort)
            yield from self._until_still()
            position = yield from self._hold()
            save_zero(self._calibration, position)
        self._zero = position
        yield from self.release()

    def move(self, gap: float, effort: float | None = None) -> Operation:
        """Head for a gap in metres, by default with the gripping effort. Fingers that close on something hold it."""
        self._begin(calibrated=True)
        effort = self._servo.gripping_effort if effort is None else effort
        if not (math.isfinite(gap) and 0 < effort <= 1):
            raise GripperError(f"a move needs a finite gap and an effort of up to 100%, but has {gap} and {effort:.0%}")
        assert self.status
        goal = opening_for(gap)
        with self._moving():
            if goal == 0:
                self._servo.squeeze(effort)
            else:
                self._servo.go_to(self.status.position - self.opening + goal, effort)
            position = yield from self._until_still()
            if goal == 0 or self.opening > goal + ARRIVED:
                yield from self._hold()
            else:
                self._servo.go_to(position, self._servo.holding_effort)
        self._gripped_at = None
        self._grip_lost = False
        yield  # so that a poll tells whether they hold something

    def grip(self, effort: float | None = None) -> Operation:
        """Close on an object, and hold it."""
        yield from self.move(0, effort)
        if self.state != HOLDING:
            raise GripperError(f"the fingers closed on nothing, or on less than thinnest ({self._thinnest:g} m)")

    def release(self) -> Operation:
        """Open the fingers. Without a calibration, let them go limp, so that their springs do."""
        if self._zero is None:
            self._begin(calibrated=False)
            self._servo.enable_multi_turn()
            yield
        else:
            yield from self.move(GAP)
            self._require_health()
            if self.opening < 0.9 * TRAVEL:
                raise GripperError(f"the fingers opened to only {1000 * self.gap:.0f} mm")

    @contextlib.contextmanager
    def _moving(self) -> Iterator[None]:
        """Halt the fingers if the operation fails or is closed, so that they neither go on nor stall at full effort."""
        self._busy = True
        try:
            yield
        except BaseException:
            if self.status and not self.status.errors:
                self._halt(self.status)
            raise
        finally:
            self._busy = False

    def _halt(self, status: Status) -> None:
        """Keep a grip from which the fingers have not moved yet. Otherwise stay where they are, and press no more."""
        if self._gripped_at is not None and -ARRIVED <= self.opening - self._gripped_at <= STILL:
            self._servo.squeeze(self._servo.holding_effort)
        else:
            self._gripped_at = None
            self._servo.go_to(status.position, self._servo.holding_effort)

    def _hold(self) -> Generator[None, None, int]:
        """Ease to the holding effort, and return the position at which the tendon has settled."""
        self._servo.squeeze(self._servo.holding_effort)
        return (yield from self._until_still())

    def _begin(self, calibrated: bool) -> None:
        self._require_health()
        if calibrated and self._zero is None:
            raise GripperError("not calibrated; empty the fingers, and call calibrate")

    def _require_health(self) -> Status:
        if not self.status:
            raise GripperError(self.remark)
        if self.status.errors:
            raise GripperError(f"the servo reports {' and '.join(self.status.errors)}")
        return self.status

    def _until_still(self) -> Generator[None, None, int]:
        """Wait for the fingers to come to rest, and return the servo's position in ticks."""
        positions: list[int] = []
        while len(positions) < MAX_POLLS:
            yield
            positions.append(self._require_health().position)
            recent = positions[-STILL_POLLS:]
            if len(positions) > STILL_POLLS and max(recent) - min(recent) <= STILL:
                return positions[-1]
        raise GripperError("the fingers did not come to rest")

    def close(self) -> None:
        """Let go of the port, and of nothing else."""
        if self._bus:
            self._bus.close()
        self._bus = self.status = None
