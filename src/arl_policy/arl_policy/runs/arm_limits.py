"""The limits of whatever moves a real arm. Trials and training share them, and only an argument can loosen one."""

import logging
from typing import Any, Self

from pydantic import Field

from arl_common.errors import InputError
from arl_common.inputs import Checked
from rade_sim.task.settings import USUAL_DOUBT, USUAL_POSE_ERROR, FolderSettings

USUAL_FORCE_LIMIT: float = FolderSettings.model_fields["force_limit"].default  # newtons


class MoveLimits(Checked):
    """How fast the arm moves, and how near it comes."""

    speed: float = Field(0.1, gt=0, le=1, description="share of the arm's speed and acceleration limits (default 0.1)")
    shield: bool = Field(True, description="give the policy more tries when a move is refused (default true)")
    shield_margin: float = Field(3.0, ge=0.5, le=100, description="clearance that every move must keep (default 3 mm)")
    pose_error: float = Field(
        USUAL_POSE_ERROR,
        ge=0.1,
        le=100,
        description="error of the fixed object's pose that each move allows for (default: the policy's, at least 5)",
    )


class TouchLimits(MoveLimits):
    """The limits of any move, and whether and how hard a trained policy's arm may touch the fixed object."""

    touch: bool = Field(False, description="find the fixed object by touch, in joint impedance control (default false)")
    doubt: float = Field(
        USUAL_DOUBT,
        ge=1,
        le=100,
        description=f"with touch, how far the fixed object may be off on each axis (default {USUAL_DOUBT:g} mm)",
    )
    force_limit: float = Field(
        USUAL_FORCE_LIMIT,
        gt=0,
        le=100,
        description=f"with touch, the force that a touch must stay under (default {USUAL_FORCE_LIMIT:g} N)",
    )

    @classmethod
    def stored_in(cls, settings: FolderSettings, source: object) -> Self:
        """Return the limits that the `settings` of a folder hold."""
        limits = settings.model_dump(include=set(TouchLimits.model_fields))
        limits |= {"pose_error": settings.pose_error or accepted_error(0), "doubt": settings.doubt_mm or USUAL_DOUBT}
        return cls.parse(limits, source)

    def as_settings(self) -> dict[str, Any]:
        """Return the values that the settings of a folder take. Raise an `InputError` for one that does not apply."""
        values = self.model_dump(include=set(TouchLimits.model_fields))
        if not self.touch:
            for name in ("doubt", "force_limit"):
                if name in self.model_fields_set:
                    raise InputError(f"{name}: applies only with touch:=true")
                del values[name]
        return values


class TrainingLimits(MoveLimits):
    """The limits of any move, and those of the adversary: its largest delta (rad), its margin (mm), and no archive."""

    adversary_step: float = Field(0.04, gt=0, le=0.05)
    adversary_margin: float = Field(5.0, ge=0.5, le=100)
    archive: bool = False


# For each limit, which of two values is the stricter.
_STRICTER = dict.fromkeys(("speed", "adversary_step", "archive", "touch", "force_limit"), min)
_STRICTER |= dict.fromkeys(("shield", "shield_margin", "pose_error", "adversary_margin", "doubt"), max)


def accepted_error(trained: float) -> float:
    """Return the pose error (mm) to allow for with a policy that was trained for this one. No file makes it less."""
    return max(trained, USUAL_POSE_ERROR)


def training_limits(
    settings: dict[str, Any], typed: set[str], from_file: set[str], trained_error: float
) -> dict[str, Any]:
    """Return the limits for training on a real arm with these `settings`.

    Those that were not `typed` as arguments are at least as strict as the defaults, whatever they came from.
    """
    limits = {}
    for name, default in TrainingLimits(pose_error=accepted_error(trained_error)):
        limits[name] = settings[name] if name in typed else _STRICTER[name](settings[name], default)
        if name in from_file and limits[name] != settings[name]:
            logging.getLogger(__name__).warning(
                "%s is %s, not the file's %s: only an argument can loosen a limit of the real arm.",
                name,
                str(limits[name]).lower(),
                str(settings[name]).lower(),
            )
    return limits


def check_resumed(stored: MoveLimits, given: dict[str, Any]) -> None:
    """Raise an `InputError` unless each `stored` limit that is looser than its default is `given` again, unchanged."""
    typed = type(stored).parse(dict(stored) | given, "")
    for name, default in type(stored)():
        value = getattr(stored, name)
        shown = str(value).lower()
        if getattr(typed, name) != value:
            raise InputError(f"{name}: cannot be changed with resume; it is {shown}")
        if name not in given and _STRICTER[name](value, default) != value:
            raise InputError(f"{name}: is {shown}, which no file may set on a real arm; give {name}:={shown} again")
