"""The gripper: its calibration, what it is asked to do, and whether it holds something."""

import json
import math
import os
from collections.abc import Generator
from pathlib import Path

from sake_gripper_driver.bus import REPLY_SECONDS, Bus
from sake_gripper_driver.servo import OVERHEATING, OVERLOAD, TURN, Servo, Status, servo_on
from sake_gripper_driver.states import EMPTY, FAULT, HOLDING, MOVING, OFFLINE, UNCALIBRATED

POLL_SECONDS = 0.05
GAP = 0.145  # metres between the open fingers, by SAKE's figure; the gap is taken to follow the servo evenly

# Ticks.
TRAVEL = 2500
THINNEST = 50  # fingers that close further than this hold nothing
SLIPPED = 100  # how far a grip may give before it counts as lost
STILL = 2

# Shares of the most effort. SAKE's own driver holds with 13%, which the servo bears for any time.
CALIBRATING_EFFORT, GRIPPING_EFFORT, HOLDING_EFFORT = 0.13, 0.4, 0.13
STILL_POLLS, MOST_POLLS = 5, 160
WARM_CELSIUS, HOT_CELSIUS = 65, 70

Steps = Generator[None, None, None]  # an operation; it is to be advanced once after each `poll`


class GripperError(Exception):
    """An operation that the gripper cannot do or finish."""


def save_zero(path: Path, zero: int) -> None:
    """Keep the servo's position at which the fingers are closed. The file is replaced whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with (partial := path.with_name(f".{path.name}.partial")).open("w") as file:
        json.dump({"format": 1, "zero": zero % TURN}, file)
        file.flush()
        os.fsync(file.fileno())
    partial.replace(path)


class Gripper:
    """Starting, stopping and reconnecting leave the fingers as they are. What they hold is read from the servo."""

    def __init__(self, device: str, servo_id: int, calibration: Path, reply_seconds: float = REPLY_SECONDS) -> None:
        self._line, self._calibration = (device, servo_id, reply_seconds), calibration
        self._bus: Bus | None = None
        self._busy = self._cut_short = self._lost = False
        self._gripped_at: int | None = None
        self.status: Status | None = None
        self.remark = "not connected yet"
        self._zero: int | None = None
        if calibration.exists():
            try:
                stored = json.loads(calibration.read_bytes())
                self._zero = {1: int(stored["zero"])}[stored["format"]]
            except (ValueError, KeyError, TypeError):
                raise GripperError(f"{calibration}: not a calibration that this release reads; move it away") from None

    @property
    def opening(self) -> int:
        """Ticks from closed. A servo that loses power forgets its whole turns, but the fingers travel less than one."""
        assert self.status
        assert self._zero is not None
        slack = (TURN - TRAVEL) // 2
        return (self.status.position - self._zero + slack) % TURN - slack

    @property
    def gap(self) -> float:
        """Metres between the fingers; NaN where that is unknown."""
        return math.nan if self.state in (OFFLINE, UNCALIBRATED) or self._zero is None else self.opening * GAP / TRAVEL

    @property
    def state(self) -> str:
        """One of OFFLINE, FAULT, UNCALIBRATED, MOVING, EMPTY and HOLDING."""
        if not self.status:
            return OFFLINE
        if self.status.errors:
            return FAULT
        if self._busy or self._zero is None:
            return MOVING if self._busy else UNCALIBRATED
        return HOLDING if self._gripped_at is not None else EMPTY

    def poll(self) -> None:
        """Connect if need be, read the servo, and look after it. Call this every POLL_SECONDS."""
        try:
            if not self._bus:
                self._bus = Bus(*self._line)
                self._servo: Servo = servo_on(self._bus)
                self.remark = f"protocol {self._bus.protocol}.0"
            self.status = status = self._servo.status()
            if {OVERLOAD, OVERHEATING} & set(status.errors) and status.celsius < WARM_CELSIUS:
                self.remark = f"recovered from a shutdown for {' and '.join(status.errors)}"
                self._servo.recover()
            elif not self._busy and status.effort > HOLDING_EFFORT + 0.01:  # left so by an operation that was cut off
                self._servo.allow(HOLDING_EFFORT)
        except ConnectionError as error:
            self.close()
            self.remark = str(error)
            return
        if not self._busy and self._zero is not None:
            self._follow_grip(status)

    def _follow_grip(self, status: Status) -> None:
        holding = status.squeezing and not status.errors and self.opening > THINNEST
        if self._gripped_at is not None and not (holding and abs(self.opening - self._gripped_at) <= SLIPPED):
            self._gripped_at, self._lost = None, True  # until the next grip, as the object is no longer where it was
        elif self._gripped_at is None and holding and not self._lost:
            self._gripped_at = self.opening

    def calibrate(self) -> Steps:
        """Close the empty fingers gently, keep that position as the zero, and open them."""
        self._begin(calibrated=False)
        if self.status and self.status.squeezing and (self._zero is None or self.opening > THINNEST):
            raise GripperError("the fingers may hold something; release it first")
        self._servo.count_turns()
        self._servo.squeeze(CALIBRATING_EFFORT)
        position = yield from self._until_still()
        save_zero(self._calibration, position)
        self._zero = position
        yield from self.move(GAP, GRIPPING_EFFORT)

    def move(self, gap: float, effort: float) -> Steps:
        """Head for a gap in metres. Fingers that close on something hold it, with the holding effort."""
        if not (math.isfinite(gap) and 0 < effort <= 1):
            raise GripperError(f"a move needs a finite gap and an effort of up to 100%, but has {gap} and {effort:.0%}")
        self._begin(calibrated=True)
        assert self.status
        goal = round(min(max(gap / GAP, 0), 1) * TRAVEL)
        if goal:
            self._servo.go_to(self.status.position - self.opening + goal, effort)
        else:
            self._servo.squeeze(effort)
        try:
            yield from self._until_still()
        finally:  # also when the operation is cancelled: a stalled servo must never be left at full effort
            if self.state not in (OFFLINE, FAULT):
                if not goal or (self.opening > goal + THINNEST and not self._cut_short):
                    self._servo.squeeze(HOLDING_EFFORT)
                else:
                    self._servo.go_to(self.status.position, HOLDING_EFFORT)
        self._gripped_at, self._lost = None, False
        yield

    def grip(self, effort: float = GRIPPING_EFFORT) -> Steps:
        """Close on an object, and hold it."""
        yield from self.move(0, effort)
        if self.state != HOLDING:
            raise GripperError("the fingers closed on nothing")

    def release(self) -> Steps:
        """Open the fingers. Without a calibration, let them go limp, so that their springs do."""
        if self._zero is None:
            self._begin(calibrated=False)
            self._servo.count_turns()
            yield
        else:
            yield from self.move(GAP, GRIPPING_EFFORT)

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
        self._busy, self._cut_short, positions = True, True, list[int]()
        try:
            while len(positions) < MOST_POLLS:
                yield
                positions.append(self._require_health().position)
                if len(positions) > STILL_POLLS and max(last := positions[-STILL_POLLS:]) - min(last) <= STILL:
                    self._cut_short = False
                    return positions[-1]
            raise GripperError("the fingers did not come to rest")
        finally:
            self._busy = False

    def close(self) -> None:
        """Let go of the port, and of nothing else."""
        if self._bus:
            self._bus.close()
        self._bus = self.status = None
