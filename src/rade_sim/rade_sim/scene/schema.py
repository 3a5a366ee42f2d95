"""The scene file: the robot, the two objects, obstacles, the task and its starts. Metres and radians."""

import base64
import functools
import hashlib
import json
import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import Field, field_validator, model_validator

from arl_common.cache import cached_file
from arl_common.errors import InputError
from arl_common.files import write_atomically
from arl_common.inputs import Checked, read_yaml, user_path, yaml_text
from rade_sim.robot.model import DATA, JOINT_NAMES, RobotModel, arms
from rade_sim.scene.mesh_files import MAX_BYTES, MeshFile, stl_bytes
from rade_sim.scene.shapes import Length, Number, Point, Radians, Shape, count
from rade_sim.scene.surfaces import corners

MAX_SHAPES = 200
PACKAGED = {path.stem: path for path in sorted((DATA / "scenes").glob("*.yaml"))}

Configuration = Annotated[tuple[Number, ...], count(7)]  # the seven joint angles
Starts = Annotated[list[Configuration], Field(min_length=1)]


class Robot(Checked):
    """The arm, the distance from its wrist centre to its flange, and the gripper's envelope."""

    model: str
    flange: Length
    gripper: list[Shape] = Field(max_length=MAX_SHAPES)

    @field_validator("model")
    @classmethod
    def _known(cls, model: str) -> str:
        if model not in arms():
            raise ValueError(f"should be {' or '.join(arms())}, but is {model!r}")
        return model

    @property
    def arm(self) -> RobotModel:
        """The model's dimensions and limits."""
        return arms()[self.model]


class Part(Checked):
    """One of the two objects: the held one in the flange frame, or the fixed one in the base frame."""

    centre: Point = ()
    shapes: list[Shape] = Field(min_length=1, max_length=MAX_SHAPES)

    @model_validator(mode="after")
    def _centred(self) -> Self:
        if not self.centre:
            points = np.vstack([corners(shape.solid) for shape in self.shapes])
            middle = (points.min(0) + points.max(0)) / 2
            vars(self)["centre"] = tuple(middle.round(5).tolist())  # the model is frozen to plain assignment
        return self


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


class Placements(Checked):
    """How far the fixed object may be put from where the scene has it, either way."""

    shift: Annotated[tuple[Annotated[Number, Field(ge=0, le=1)], ...], count(3)] = (0.1, 0.1, 0.02)  # along x, y and z
    turn: Radians = Field(0.5236, ge=0)  # about the vertical through its centre


class Scene(Checked):
    """Everything about one disentangling task."""

    format: Literal[1]
    name: str = Field(coerce_numbers_to_str=True)
    robot: Robot
    held: Part
    fixed: Part
    obstacles: list[Shape] = Field(default=[], max_length=MAX_SHAPES)
    placements: Placements = Placements()
    task: Task
    starts: dict[str, Starts] = {}

    @model_validator(mode="after")
    def _usable_starts(self) -> Self:
        for name, starts in self.starts.items():
            check_limits(starts, self.robot.arm, f"starts.{name}")
        return self

    def geometry_values(self) -> dict[str, Any]:
        """Return the geometry and the task, with each mesh named by its triangles; not the name or the starts."""
        context = {"mesh": lambda content: content.digest}
        return self.model_dump(
            mode="json", exclude={"format", "name", "starts"}, exclude_defaults=True, context=context
        )

    @property
    def identity(self) -> str:
        """A digest of `geometry_values`."""
        return hashlib.sha256(json.dumps(self.geometry_values(), separators=(",", ":")).encode()).hexdigest()[:16]

    @property
    def unseen(self) -> str:
        """The name of the starts that best stand for new ones."""
        return next((name for name in ("validation", "test") if name in self.starts), "train")

    def _values(self, keep: Callable[[MeshFile], str]) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude_defaults=True, context={"mesh": keep})

    def save(self, path: Path) -> None:
        """Write a scene file, and its own copies of the meshes into the folder `meshes` beside it."""

        def copy(content: MeshFile) -> str:
            (path.parent / "meshes").mkdir(exist_ok=True)
            name = f"meshes/{content.digest}.stl"
            write_atomically(path.parent / name, stl_bytes(content.triangles))
            return name

        write_atomically(path, _as_yaml(json.dumps(self._values(copy))))

    def packed(self) -> dict[str, Any]:
        """Return the whole scene as values that JSON holds, with each mesh's triangles in place of its file's name."""
        return self._values(lambda content: base64.b64encode(zlib.compress(stl_bytes(content.triangles), 1)).decode())

    @classmethod
    def unpack(cls, values: Any, source: object) -> Self:
        """Return a scene that was `packed`. Whatever the values say, it reads no file of the user's."""

        def restored(value: Any) -> Any:
            if isinstance(value, dict) and isinstance(value.get("file"), str):
                text = value["file"]
                try:
                    data = zlib.decompressobj().decompress(base64.b64decode(text), MAX_BYTES)
                except (ValueError, zlib.error):
                    raise InputError(f"{source}: a mesh of its scene is damaged") from None
                return value | {"file": str(cached_file(text, ".stl", lambda: data))}
            if isinstance(value, dict):
                return {key: restored(item) for key, item in value.items()}
            return list(map(restored, value)) if isinstance(value, list) else value

        return cls.parse(restored(values), source)

    def with_starts(self, starts: dict[str, np.ndarray]) -> Self:
        """Return the same scene with other starts."""
        return self.parse(
            dict(self) | {"starts": {name: joints.tolist() for name, joints in starts.items()}}, self.name
        )

    def find_starts(self, name_or_file: str) -> np.ndarray:
        """Return the starts (n, 7) of that name in the scene, or those of a starts file."""
        if name_or_file in self.starts:
            return np.array(self.starts[name_or_file])
        if name_or_file == "train":
            raise InputError(f"starts.train: is required; arl scene starts makes some for the scene {self.name}")
        path = user_path(name_or_file)
        if not path.is_file():
            raise InputError(f"starts: {name_or_file!r} is neither a file nor one of {', '.join(self.starts)}")
        starts = _StartsFile.parse(read_yaml(path), path).starts
        check_limits(starts, self.robot.arm, f"{path}: starts")
        return np.array(starts)


@functools.lru_cache(4)  # a sweep saves one scene with each of its runs
def _as_yaml(values: str) -> str:
    return yaml_text(json.loads(values))


class _StartsFile(Checked):
    starts: Starts


def check_limits(starts: Sequence[tuple[float, ...]], arm: RobotModel, field: str) -> None:
    """Raise an `InputError` that names the first angle beyond its joint's limit."""
    beyond = np.argwhere(np.abs(starts).reshape(-1, 7) > arm.limits)
    if len(beyond):
        index, joint = beyond[0]
        hint = "; angles are in radians, not degrees" if np.abs(starts[index]).max() > 2 * np.pi else ""
        raise InputError(
            f"{field}[{index}]: {JOINT_NAMES[joint]} is {starts[index][joint]:g}, "
            f"beyond its limit of ±{arm.limits[joint]:.4f}{hint}"
        )


def load_scene(name_or_file: str | Path = "s_hook") -> Scene:
    """Load a packaged scene by its name, or a scene file."""
    path = PACKAGED.get(str(name_or_file), user_path(name_or_file))
    if not path.is_file():
        raise InputError(f"scene: {str(name_or_file)!r} is neither a file nor one of {', '.join(PACKAGED)}")
    return Scene.parse(read_yaml(path), path, path.parent)
