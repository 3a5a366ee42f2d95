"""The shapes of a scene file: wires, boxes, cylinders and meshes. Metres and radians."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    SerializationInfo,
    Strict,
    ValidationInfo,
    field_serializer,
    field_validator,
    model_validator,
)

from arl_common.inputs import DECIMAL_HINT, Checked, user_path
from rade_sim.scene.mesh_files import MeshFile, read_mesh

MAX_METRES = 20.0
MAX_WIRE_POINTS = 2000
UNITS = {"m": 1.0, "cm": 0.01, "mm": 0.001, "in": 0.0254}
PLAUSIBLE_METRES = (0.002, 3.0)  # across a mesh whose units are not stated


def count(size: int) -> BeforeValidator:
    """Require a list of `size` numbers."""

    def check(values: Any) -> Any:
        if isinstance(values, list | tuple) and len(values) != size:
            hint = DECIMAL_HINT if len(values) > size else ""
            raise ValueError(f"needs {size} numbers, but has {len(values)}{hint}")
        return values

    return BeforeValidator(check)


def _metres(value: float) -> float:
    if abs(value) > MAX_METRES:
        raise ValueError(f"{value:g} is beyond {MAX_METRES:g} m; lengths are in metres, not millimetres")
    return value


def _radians(value: float) -> float:
    if abs(value) > 2 * np.pi + 0.01:
        raise ValueError(f"{value:g} is more than a turn; angles are in radians, not degrees")
    return value


Number = Annotated[float, Strict()]
Metres = Annotated[Number, AfterValidator(_metres)]
Length = Annotated[Number, Field(gt=0), AfterValidator(_metres)]
Point = Annotated[tuple[Metres, ...], count(3)]
Radians = Annotated[Number, AfterValidator(_radians)]
Angles = Annotated[tuple[Radians, ...], count(3)]
UNROTATED = (0.0, 0.0, 0.0)


def rotation(rpy: tuple[float, ...]) -> np.ndarray:
    """Return the matrix of a roll, a pitch and a yaw about the fixed x, y and z axes, as in URDF."""
    cr, cp, cy = np.cos(rpy)
    sr, sp, sy = np.sin(rpy)
    about_x = np.array([[1, 0, 0], [0, cr, -sr], [0, sr, cr]])
    about_y = np.array([[cp, 0, sp], [0, 1, 0], [-sp, 0, cp]])
    about_z = np.array([[cy, -sy, 0], [sy, cy, 0], [0, 0, 1]])
    return about_z @ about_y @ about_x


class Wire(Checked):
    """A chain of capsules through its points."""

    radius: Length
    points: list[Point] = Field(min_length=2, max_length=MAX_WIRE_POINTS)


class Box(Checked):
    """A box whose edges lie along the axes, unless it is rotated about its centre."""

    centre: Point
    size: Annotated[tuple[Length, ...], count(3)]
    rpy: Angles = UNROTATED


class Cylinder(Checked):
    """A cylinder between the centres of its two flat ends."""

    radius: Length
    ends: list[Point] = Field(min_length=2, max_length=2)

    @model_validator(mode="after")
    def _has_length(self) -> Self:
        if self.ends[0] == self.ends[1]:
            raise ValueError("ends: must differ")
        return self


class Mesh(Checked):
    """A file's triangles: scaled, then rotated about the file's origin, which is then put at `position`."""

    file: str
    units: Literal["m", "cm", "mm", "in"] | None = None
    scale: Number = Field(1.0, gt=0)
    position: Point = (0.0, 0.0, 0.0)
    rpy: Angles = UNROTATED

    @field_validator("file")
    @classmethod
    def _whole_path(cls, file: str, info: ValidationInfo) -> str:
        """Look for the file beside the scene's, which is the context's `folder`."""
        return str((Path((info.context or {}).get("folder", "")) / user_path(file.replace("\\", "/"))).absolute())

    @field_serializer("file")
    def _named(self, file: str, info: SerializationInfo) -> str:
        """Write the name that the context's function `mesh` gives the file, if there is one."""
        return info.context["mesh"](self.content) if info.context else file

    @model_validator(mode="after")
    def _plausible(self) -> Self:
        across = self.content.size * self.factor
        least, most = PLAUSIBLE_METRES
        if across > (MAX_METRES if self.units else most) or across < least:
            hint = (
                "it seems to be in millimetres; give the units mm"
                if across > most and not self.units
                else "check its units"
            )
            raise ValueError(f"{Path(self.file).name} would be {across:.4g} m across; {hint}")
        return self

    @property
    def content(self) -> MeshFile:
        """The file's triangles, in its own units and frame."""
        return read_mesh(Path(self.file))

    @property
    def factor(self) -> float:
        """Metres for each of the file's units."""
        return UNITS[self.units or "m"] * self.scale

    def placed(self, points: np.ndarray) -> np.ndarray:
        """Return points (..., 3) of the file in the scene's frame."""
        return points @ (self.factor * rotation(self.rpy)).T + self.position


Solid = Wire | Box | Cylinder | Mesh


class Shape(Checked):
    """One solid, under the name of its kind."""

    wire: Wire | None = None
    box: Box | None = None
    cylinder: Cylinder | None = None
    mesh: Mesh | None = None

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        if sum(solid is not None for _, solid in self) != 1:
            raise ValueError("a shape is one 'wire', 'box', 'cylinder' or 'mesh'")
        return self

    @property
    def solid(self) -> Solid:
        """The one of `wire`, `box`, `cylinder` and `mesh` that is given."""
        return next(solid for _, solid in self if solid is not None)
