"""The fixed object's live pose: where it comes from, and whether what has come is fit to move an arm by."""

import collections
import math
import time
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Self

import numpy as np
from pydantic import BeforeValidator, Field, model_validator

from arl_common.errors import InputError
from arl_common.inputs import Checked, read_yaml
from rade_sim.task.pose_error import combined, error_between
from rade_sim.task.poses import FURTHEST, describe_change

POSE_FILE = "pose.yaml"

# Seconds.
STEADY = 0.3  # for which a pose must have stood before it is used; the latched one is the median over this time
STEADY_AFTER_JUMPS = 1.2  # the same, after two jumps within JUMPS_APART
JUMPS_APART = 3.0
MEMORY = 1.0  # a pose is a jump if it is beyond the pose error from the median over this time
_MAX_SAMPLES = 200


def _six_numbers(value: Any) -> Any:
    """Accept numbers with spaces or commas between, beside a list."""
    numbers = value.strip("[]() ").replace(",", " ").split() if isinstance(value, str) else value
    if numbers is not None and np.shape(numbers) != (6,):
        raise ValueError("should be six numbers: x, y and z in metres, then roll, pitch and yaw in radians")
    return numbers


class PoseOptions(Checked):
    """The launch arguments that say where the fixed object's pose comes from, and what it means."""

    pose_topic: str | None = Field(
        None,
        pattern=r"^/?[A-Za-z_][A-Za-z0-9_]*(/[A-Za-z_][A-Za-z0-9_]*)*$",
        description="a geometry_msgs/PoseStamped topic with the fixed object's pose",
    )
    pose_frame: str | None = Field(None, min_length=1, description="or the fixed object's frame in TF")
    base_frame: str | None = Field(
        None, min_length=1, description="the name of the robot's base frame in poses (default world; none on real)"
    )
    pose_origin: Annotated[tuple[float, ...] | None, BeforeValidator(_six_numbers)] = Field(
        None, description="'x y z roll pitch yaw' of the reported frame in the scene (default: fixed.centre, unrotated)"
    )
    pose_age: float = Field(1.0, gt=0, le=3600, description="seconds after which a pose is stale (default 1)")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.pose_topic and self.pose_frame:
            raise ValueError("pose_frame: cannot be given with pose_topic; choose one")
        if self.pose_origin and max(map(abs, self.pose_origin[:3])) > FURTHEST:
            raise ValueError("pose_origin: its position is in metres, not millimetres")
        if self.pose_origin and max(map(abs, self.pose_origin[3:])) > 2 * math.pi:
            raise ValueError("pose_origin: its angles are in radians, not degrees")
        return self

    @property
    def is_live(self) -> bool:
        """Whether a topic or TF gives the pose."""
        return bool(self.pose_topic or self.pose_frame)

    @classmethod
    def read(cls, folder: Path) -> Self:
        """Return the options that a folder of trials holds. One from before there were any has the defaults."""
        file = folder / POSE_FILE
        return cls.parse(read_yaml(file), file) if file.exists() else cls()


def check_age(age: float, max_age: float) -> None:
    """Raise an `InputError` unless a pose that was measured `age` seconds ago is fresh."""
    if age > max_age:
        raise InputError(f"the pose is stale: it is {age:.3g} s old, and pose_age is {max_age:g} s")
    if age < -max_age:
        raise InputError(f"the pose is stamped {-age:.3g} s in the future; set the machines' clocks alike")


class Tracker:
    """The offsets (6,) that a `source` has lately reported. Two are the same within `tolerance` (6,) on each axis."""

    def __init__(
        self, source: str, tolerance: np.ndarray, max_age: float, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._source, self._tolerance, self._max_age, self._clock = source, tolerance, max_age, clock
        # Since the last jump or fault, each after the time of its arrival.
        self._samples: collections.deque[tuple[float, np.ndarray]] = collections.deque(maxlen=_MAX_SAMPLES)
        self._measured_at = -math.inf  # the last of them
        self._steady_at = math.inf  # when they will have stood for long enough
        self._jumped_at = -math.inf
        self._problem = "no pose has come"  # why they are not yet to be used

    def receive(self, offset: np.ndarray, age: float = 0.0) -> None:
        """Take in an offset that was measured `age` seconds ago."""
        now = self._clock()
        try:
            check_age(age, self._max_age)
        except InputError as problem:
            self.reject(str(problem))
            return
        if not self._samples or now - self._samples[-1][0] > self._max_age:
            self._samples.clear()
            self._steady_at = now + STEADY
        elif (jump := self._departure(self._median(MEMORY), offset)) is not None:
            self._samples.clear()
            self._steady_at = now + (STEADY_AFTER_JUMPS if now - self._jumped_at < JUMPS_APART else STEADY)
            self._jumped_at = now
            self._problem = f"the pose is not steady: it has jumped by {describe_change(jump)}"
        self._samples.append((now, offset))
        self._measured_at = now - age
        if now >= self._steady_at:
            self._problem = "the pose has only just come back"

    def reject(self, problem: str) -> None:
        """Note a report that is no usable pose. Those before it no longer count."""
        self._samples.clear()
        self._problem = problem

    def steady(self) -> np.ndarray:
        """Return the offset (6,), or raise an `InputError` that says why there is none to move by."""
        now = self._clock()
        try:
            if self._samples:
                check_age(now - self._measured_at, self._max_age)
            if not self._samples or now < self._steady_at:
                raise InputError(self._problem)
        except InputError as problem:
            raise InputError(f"{self._source}: {problem}") from None
        return self._median(STEADY)

    def movement(self, latched: np.ndarray) -> str | None:
        """Say so if the last report has the object beyond the tolerance from the `latched` offset (6,)."""
        departure = self._departure(latched, self._samples[-1][1]) if self._samples else None
        if departure is None:
            return None
        return f"the fixed object has moved by {describe_change(departure)} since its pose was latched"

    def _departure(self, before: np.ndarray, after: np.ndarray) -> np.ndarray | None:
        """Return the error (6,) between two offsets, unless it is within the tolerance."""
        [error] = error_between(before[None], after[None])
        return error if (np.abs(error) > self._tolerance).any() else None

    def _median(self, seconds: float) -> np.ndarray:
        """Return the median offset (6,) of the last sample and those up to `seconds` before it."""
        last_time, last = self._samples[-1]
        recent = np.array([offset for arrived, offset in self._samples if arrived >= last_time - seconds])
        if (recent == last).all():
            return last
        errors = error_between(np.tile(last, (len(recent), 1)), recent)  # rotation vectors themselves wrap around
        return combined(last[None], np.median(errors, axis=0, keepdims=True))[0]
