"""The scene file: the robot, the two objects, obstacles, the task and its starts. Metres and radians."""

import hashlib
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field, Strict, field_validator, model_validator

from rade_sim.arms import DATA, JOINT_NAMES, Arm, arms
from rade_sim.inputs import Checked, InputError, read_yaml, user_path, yaml_text

MAX_METRES = 20.0
MAX_WIRE_POINTS = 2000
MAX_SHAPES = 200


def _count(size: int) -> BeforeValidator:
    def check(values: Any) -> Any:
        if isinstance(values, list | tuple) and len(values) != size:
            hint = " (write decimals with a point, not a comma)" if len(values) > size else ""
            raise ValueError(f"needs {size} numbers, but has {len(values)}{hint}")
        return values

    return BeforeValidator(check)


def _metres(value: float) -> float:
    if abs(value) > MAX_METRES:
        raise ValueError(f"{value:g} is beyond {MAX_METRES:g} m; lengths are in metres, not millimetres")
    return value


Number = Annotated[float, Strict()]
Metres = Annotated[Number, AfterValidator(_metres)]
Length = Annotated[Number, Field(gt=0), AfterValidator(_metres)]
Point = Annotated[tuple[Metres, ...], _count(3)]
Starts = Annotated[list[Annotated[tuple[Number, ...], _count(7)]], Field(min_length=1)]


class Wire(Checked):
    """A chain of capsules through its points."""

    radius: Length
    points: list[Point] = Field(min_length=2, max_length=MAX_WIRE_POINTS)


class Box(Checked):
    """A box whose edges lie along the axes."""

    centre: Point
    size: Annotated[tuple[Length, ...], _count(3)]


class CarriedShape(Checked):
    """A shape in the flange frame."""

    wire: Wire


class Shape(Checked):
    """A shape in the base frame."""

    wire: Wire | None = None
    box: Box | None = None

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if (self.wire is None) == (self.box is None):
            raise ValueError("a shape is either one 'wire' or one 'box'")
        return self


class Robot(Checked):
    """The arm, the distance from its wrist centre to its flange, and the gripper's envelope."""

    model: str
    flange: Length
    gripper: list[CarriedShape] = Field(max_length=MAX_SHAPES)

    @field_validator("model")
    @classmethod
    def _known(cls, model: str) -> str:
        if model not in arms():
            raise ValueError(f"should be {' or '.join(arms())}, but is {model!r}")
        return model

    @property
    def arm(self) -> Arm:
        """The model's dimensions and limits."""
        return arms()[self.model]


class Held(Checked):
    """The object in the gripper."""

    centre: Point
    shapes: list[CarriedShape] = Field(min_length=1, max_length=MAX_SHAPES)


class Fixed(Checked):
    """The object from which the held one is to be freed."""

    centre: Point
    shapes: list[Shape] = Field(min_length=1, max_length=MAX_SHAPES)


class Workspace(Checked):
    """Where the held centre must be after each move."""

    min: Point
    max: Point

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if not np.less(self.min, self.max).all():
            raise ValueError("min must be below max on every axis")
        return self


class Task(Checked):
    """What counts as success, and how far and how often the arm may move."""

    success_distance: Length
    max_step: Number = Field(gt=0, le=np.pi)
    max_moves: int = Field(ge=1, le=10_000, strict=True)
    workspace: Workspace


class Scene(Checked):
    """Everything about one disentangling task."""

    format: Literal[1]
    name: str = Field(coerce_numbers_to_str=True)
    robot: Robot
    held: Held
    fixed: Fixed
    obstacles: list[Shape] = Field(default=[], max_length=MAX_SHAPES)
    task: Task
    starts: dict[str, Starts]

    @model_validator(mode="after")
    def _usable_starts(self) -> Self:
        if "train" not in self.starts:
            raise ValueError("starts.train: is required")
        for name, starts in self.starts.items():
            _check_limits(starts, self.robot.arm, f"starts.{name}")
        return self

    @property
    def identity(self) -> str:
        """A digest of the geometry and the task. The name and the starts are no part of it."""
        text = self.model_dump_json(exclude={"format", "name", "starts"}, exclude_defaults=True)
        return hashlib.sha256(text.encode()).hexdigest()[:16]

    @property
    def unseen(self) -> str:
        """The name of the starts that best stand for new ones."""
        return next(name for name in ("validation", "test", "train") if name in self.starts)

    def as_yaml(self) -> str:
        """Return the text of a scene file that loads as this scene."""
        return yaml_text(self.model_dump(mode="json", exclude_none=True))

    def save(self, path: Path) -> None:
        """Write a scene file."""
        path.write_text(self.as_yaml(), encoding="utf-8")

    def packed(self) -> dict[str, Any]:
        """Return the whole scene as values that JSON holds."""
        return self.model_dump(mode="json", exclude_none=True)

    @classmethod
    def unpack(cls, values: dict[str, Any], source: object) -> Self:
        """Return a scene that was `packed`."""
        return cls.parse(values, source)

    def with_starts(self, starts: dict[str, np.ndarray]) -> Self:
        """Return the same scene with other starts."""
        return self.parse(dict(self) | {"starts": {name: poses.tolist() for name, poses in starts.items()}}, self.name)

    def find_starts(self, name_or_file: str) -> np.ndarray:
        """Return the starts (n, 7) of that name in the scene, or those of a starts file."""
        if name_or_file in self.starts:
            return np.array(self.starts[name_or_file])
        path = user_path(name_or_file)
        if not path.is_file():
            raise InputError(f"starts: {name_or_file!r} is neither a file nor one of {', '.join(self.starts)}")
        starts = _StartsFile.parse(read_yaml(path), path).starts
        _check_limits(starts, self.robot.arm, f"{path}: starts")
        return np.array(starts)


class _StartsFile(Checked):
    starts: Starts


def _check_limits(starts: list[tuple[float, ...]], arm: Arm, field: str) -> None:
    for index, joint in np.argwhere(np.abs(starts) > arm.limits)[:1]:
        hint = "; angles are in radians, not degrees" if np.abs(starts[index]).max() > 2 * np.pi else ""
        raise InputError(
            f"{field}[{index}]: {JOINT_NAMES[joint]} is {starts[index][joint]:g}, "
            f"beyond its limit of ±{arm.limits[joint]:.4f}{hint}"
        )


def load_scene(name_or_file: str | Path = "s_hook") -> Scene:
    """Load a packaged scene by its name, or a scene file."""
    packaged = {path.stem: path for path in (DATA / "scenes").glob("*.yaml")}
    path = packaged.get(str(name_or_file), user_path(name_or_file))
    if not path.is_file():
        raise InputError(f"scene: {str(name_or_file)!r} is neither a file nor one of {', '.join(sorted(packaged))}")
    return Scene.parse(read_yaml(path), path)
