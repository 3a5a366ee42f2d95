"""The gripper: its calibration, what it is asked to do, and whether it holds something."""

import contextlib
import json
import math
import os
from collections.abc import Generator, Iterator
from pathlib import Path

from sake_gripper_driver.bus import REPLY_SECONDS, Bus
from sake_gripper_driver.fingers import GAP, TRAVEL, gap_at, opening_for
from sake_gripper_driver.servo import OVERHEATING, OVERLOAD, TURN, Servo, Status, servo_on
from sake_gripper_driver.states import EMPTY, FAULT, HOLDING, MOVING, OFFLINE, UNCALIBRATED

POLL_SECONDS = 0.05

# Metres.
THINNEST = 0.003  # fingers that close further than this hold nothing
SLIP = 0.005  # how far a grip may give before it counts as lost

# Ticks.
ARRIVED = 50  # fingers that stop further than this from their goal have met something
STILL = 2

STILL_POLLS, MOST_POLLS = 5, 160
WARM_CELSIUS, HOT_CELSIUS = 65, 70

Steps = Generator[None, None, None]  # an operation; it is to be advanced once after each `poll`, or closed to stop it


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
        self._line, self._calibration = (device, servo_id, reply_seconds), calibration
        self._thinnest, self._slip = thinnest, slip
        self._bus: Bus | None = None
        self._busy = self._lost = False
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
        return math.nan if self.state in (OFFLINE, UNCALIBRATED) or self._zero is None else gap_at(self.opening)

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
            elif not self._busy and status.effort > self._servo.holding_effort + 0.01:
                self._servo.allow(self._servo.holding_effort)  # an operation was cut off
        except ConnectionError as error:
            self.close()
            self.remark = str(error)
            return
        if not self._busy and self._zero is not None:
            self._follow_grip(status)

    def _follow_grip(self, status: Status) -> None:
        gap = gap_at(self.opening)
        holding = status.squeezing and not status.errors and gap > self._thinnest
        if self._gripped_at is not None and not (holding and abs(gap - gap_at(self._gripped_at)) <= self._slip):
            self._gripped_at, self._lost = None, True  # until the next grip, as the object is no longer where it was
        elif self._gripped_at is None and holding and not self._lost:
            self._gripped_at = self.opening

    def calibrate(self) -> Steps:
        """Close the empty fingers, keep that position as the zero, and open them.

        They close just as for a grip, so that the tendon is stretched as far as when an object is measured.
        """
        self._begin(calibrated=False)
        if self.status and self.status.squeezing and (self._zero is None or gap_at(self.opening) > self._thinnest):
            raise GripperError("the fingers may hold something; release it first")
        self._servo.count_turns()
        with self._moving():
            self._servo.squeeze(self._servo.gripping_effort)
            yield from self._until_still()
            position = yield from self._hold()
            save_zero(self._calibration, position)
        self._zero = position
        yield from self.release()

    def move(self, gap: float, effort: float | None = None) -> Steps:
        """Head for a gap in metres, by default with the gripping effort. Fingers that close on something hold it."""
        self._begin(calibrated=True)
        effort = self._servo.gripping_effort if effort is None else effort
        if not (math.isfinite(gap) and 0 < effort <= 1):
            raise GripperError(f"a move needs a finite gap and an effort of up to 100%, but has {gap} and {effort:.0%}")
        assert self.status
        goal = opening_for(gap)
        with self._moving():
            if goal:
                self._servo.go_to(self.status.position - self.opening + goal, effort)
            else:
                self._servo.squeeze(effort)
            position = yield from self._until_still()
            if not goal or self.opening > goal + ARRIVED:
                yield from self._hold()
            else:
                self._servo.go_to(position, self._servo.holding_effort)
        self._gripped_at, self._lost = None, False
        yield

    def grip(self, effort: float | None = None) -> Steps:
        """Close on an object, and hold it."""
        yield from self.move(0, effort)
        if self.state != HOLDING:
            raise GripperError(f"the fingers closed on nothing, or on less than thinnest ({self._thinnest:g} m)")

    def release(self) -> Steps:
        """Open the fingers. Without a calibration, let them go limp, so that their springs do."""
        if self._zero is None:
            self._begin(calibrated=False)
            self._servo.count_turns()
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
        positions: list[int] = []
        while len(positions) < MOST_POLLS:
            yield
            positions.append(self._require_health().position)
            if len(positions) > STILL_POLLS and max(last := positions[-STILL_POLLS:]) - min(last) <= STILL:
                return positions[-1]
        raise GripperError("the fingers did not come to rest")

    def close(self) -> None:
        """Let go of the port, and of nothing else."""
        if self._bus:
            self._bus.close()
        self._bus = self.status = None
