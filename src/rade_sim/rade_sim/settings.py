"""How a scene's task is posed to a learner."""

import contextlib
from typing import Any, Literal

from pydantic import Field

from rade_sim.inputs import Checked, InputError

Backend = Literal["kinematic", "gazebo", "mock", "gazebo_control", "real"]

USUAL_POSE_ERROR = 5.0  # mm
_IN_MILLIMETRES = ("pose_error", "shield_margin", "adversary_margin", "clearance_mm")
_SMALLEST_MM = 0.1  # the sweep tells no smaller gap from a contact


def refuse_metres(given: dict[str, Any]) -> None:
    """Refuse a setting in millimetres that a user has plainly given in metres. Stored runs are taken as they are."""
    for name in _IN_MILLIMETRES:
        value = 0.0
        with contextlib.suppress(TypeError, ValueError):  # what is no number is refused with the other settings
            value = float(given.get(name, 0))
        if 0 < value < _SMALLEST_MM:
            raise InputError(f"{name}: is in millimetres, not metres; for {value:g} m write {value * 1000:g}")


class TaskSettings(Checked):
    """The back end, step size, observation, reward, pose error and the shield."""

    backend: Backend = Field("kinematic", description="what moves")
    speed: float = Field(0.5, gt=0, le=1, description="share of the arm's speed and acceleration limits that moves use")
    step: float = Field(0.07, gt=0, description="largest move of a joint (rad); the scene's max_step caps it")
    horizon: int | None = Field(None, ge=1, description="the protagonist's moves, H_P; the scene's max_moves caps it")
    observation: Literal["relative", "joints"] = Field(
        "relative", description="the seven angles alone, or with the objects' relative pose and closest points"
    )
    reward: Literal["standard", "sparse"] = Field(
        "sparse", description="a collision costs more the earlier it comes (standard), or always 1 (sparse)"
    )
    gamma: float = Field(0.95, gt=0, lt=1, description="discount")
    action_cost: float = Field(0.001, ge=0, description="cost per radian of a move's norm")
    progress_reward: float = Field(1.0, ge=0, description="reward for gaining the whole success distance")
    clearance_cost: float = Field(0.2, ge=0, description="cost of a move that keeps none of the wanted clearance")
    clearance_mm: float = Field(15.0, gt=0, description="clearance below which a move costs something")
    pose_error: float = Field(
        0.0, ge=0, le=100, description="unknown error of the fixed object's pose: mm per axis, and 0.4 degrees per mm"
    )
    shield: bool = Field(False, description="make no move of the protagonist that comes nearer than the margin")
    shield_margin: float = Field(3.0, ge=0, le=100, description="the shield's margin (mm)")
    adversary_step: float = Field(0.04, gt=0, description="largest move of a joint by the adversary (rad)")
    adversary_margin: float = Field(2.0, ge=0, le=100, description="clearance that the adversary must keep (mm)")

    @property
    def jumps(self) -> bool:
        """Whether the back end is a simulator that resets by setting the joints, where a collision is harmless."""
        return self.backend in ("kinematic", "gazebo")

    @property
    def allowed_error(self) -> float:
        """The pose error (mm) that checked moves allow for. On a real arm, a stored 0 does not mean none."""
        return self.pose_error or (USUAL_POSE_ERROR if self.backend == "real" else 0.0)

    def task_values(self) -> dict[str, Any]:
        """Return the values of this class's fields, without those that a subclass adds."""
        return self.model_dump(include=set(TaskSettings.model_fields))


class TrialSettings(TaskSettings):
    """The settings of trials. These drive every back end as they would a real arm."""

    @property
    def jumps(self) -> bool:
        """Never."""
        return False
