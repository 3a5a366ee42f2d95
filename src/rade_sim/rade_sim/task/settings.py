"""How a scene's task is posed to a learner, in groups; and what the nodes read of a folder's settings."""

import contextlib
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from arl_common.declaration import ANY_TASK, SHAPES_REWARDS, SHAPES_UPDATE, Condition, Discount, Group, facts, setting
from arl_common.errors import InputError
from arl_common.inputs import yaml_text
from rade_sim.backends.registry import BACKENDS, KINEMATIC, REAL, BackendName, BackendSpec

USUAL_POSE_ERROR = 5.0  # mm
USUAL_GRASP_ERROR = 3.0  # mm
USUAL_DOUBT = 25.0  # mm
USUAL_ROTATION = 0.4  # degrees for each mm of pose error
GRASP_ROTATION = 1.0  # degrees for each mm of grasp error
EXACT = {"placements": False, "pose_error": 0, "grasp_error": 0}  # both objects are where the scene has them
# What a stored file means by lacking one of these settings, which it was written before.
UNSTATED = {"placements": False, "grasp_error": 0, "actions": "joints", "move_cost": 0}
# For Rade-v0 and for bags without settings. These do not follow the training recipe, so that scores stay comparable.
PLAIN = UNSTATED | {"observation": "relative", "step": 0.07, "gamma": 0.95, "clearance_cost": 0.2, "clearance_mm": 15}
_SMALLEST_MM = 0.1  # the swept check tells no smaller gap from a contact
_REWARDS = (SHAPES_REWARDS,)
_TWISTS = Condition("with twists as the actions", lambda settings: settings.actions == "twists")


def _listed(value: Any) -> Any:
    """Accept `1,0.5`, as flags spell it, beside a list."""
    return str(value).split(",") if isinstance(value, str | int | float) else value


Shares = Annotated[tuple[Annotated[float, Field(gt=0, le=1)], ...], BeforeValidator(_listed)]


class BackendSettings(Group):
    """What moves, and how fast."""

    TITLE = "Back end"
    backend: BackendName = setting(KINEMATIC.name, f"what moves: {', '.join(BACKENDS)}")
    speed: float = setting(
        0.5, "how fast moves are, where they take time", unit="share of the arm's limits", gt=0, le=1
    )


class MoveSettings(Group):
    """What the agents see, and how far they move."""

    TITLE = "Moves"
    observation: Literal["local", "relative", "joints"] = setting(
        "local",
        "the angles alone (joints), or with the objects' relative pose and closest points, in the base frame"
        " (relative) or the flange's (local)",
        tags=(SHAPES_UPDATE,),
    )
    actions: Literal["twists", "joints"] = setting(
        "twists", "the protagonist chooses a motion of the held object (twists), or of each joint", tags=_REWARDS
    )
    shortest_stride: float = setting(
        3.0, "a twist's largest shift at contact; it grows with the clearance", unit="mm", gt=0, le=90, only=_TWISTS
    )
    step: float = setting(0.2, "largest move of a joint; the scene's max_step caps it", unit="rad", gt=0)
    horizon: int | None = setting(
        None,
        "the protagonist's turn, H_P; the scene's max_moves caps it",
        unit="moves",
        ge=1,
        tags=(*_REWARDS, ANY_TASK),
    )
    adversary_step: float = setting(
        0.04,
        "largest move by the adversary",
        unit="rad; with env, share of the actions' range",
        gt=0,
        tags=(*_REWARDS, ANY_TASK),
    )

    def horizon_within(self, max_moves: int) -> int:
        """Return the most moves of the protagonist's turn, in a scene that allows `max_moves`."""
        return min(self.horizon or max_moves, max_moves)

    @model_validator(mode="after")
    def _check_actions(self) -> Self:
        if self.actions == "twists" and self.observation == "joints":
            raise ValueError("actions: twists need the clearance, which the observation joints lacks")
        return self


class RewardSettings(Discount):
    """What the protagonist is paid."""

    TITLE = "Reward"
    reward: Literal["standard", "sparse"] = setting(
        "sparse", "a collision costs more the earlier it comes (standard), or always 1 (sparse)", tags=_REWARDS
    )
    action_cost: float = setting(0.001, "cost of a move's norm", unit="per rad", ge=0, tags=_REWARDS)
    move_cost: float = setting(0.02, "cost of each move that does not end the episode", ge=0, tags=_REWARDS)
    progress_reward: float = setting(1.0, "reward for gaining the whole success distance", ge=0, tags=_REWARDS)
    clearance_cost: float = setting(0.3, "cost of a move that keeps none of the wanted clearance", ge=0, tags=_REWARDS)
    clearance_mm: float = setting(20.0, "clearance below which a move costs something", unit="mm", gt=0, tags=_REWARDS)


class ErrorSettings(Group):
    """Where the objects are, and how far from where they are believed to be."""

    TITLE = "Placement and errors"
    placements: bool = setting(True, "put the fixed object anywhere in the scene's range of placements, and know where")
    pose_error: float = setting(
        USUAL_POSE_ERROR, "unknown shift of the fixed object on each axis", unit="mm", ge=0, le=100
    )
    pose_error_turn: float = setting(
        USUAL_ROTATION, "its unknown rotation about each axis", unit="degrees per mm of pose_error", gt=0, le=2
    )
    grasp_error: float = setting(
        USUAL_GRASP_ERROR,
        "unknown shift of the held object on each axis, with a degree of rotation for each",
        unit="mm",
        ge=0,
        le=20,
    )


class ShieldSettings(Group):
    """Which moves are refused."""

    TITLE = "Shield"
    shield: bool = setting(False, "make no move of the protagonist that comes nearer than the margin")
    shield_margin: float = setting(3.0, "the shield's margin", unit="mm", ge=0, le=100)
    shield_retries: Shares = setting(
        (1.0, 1.0, 0.7, 0.7, 0.5, 0.5, 0.25),
        "the policy's further tries after a refusal, each sampled anew",
        unit="shares of their length",
        min_length=1,
        max_length=100,
    )
    adversary_margin: float = setting(2.0, "clearance that the adversary must keep", unit="mm", ge=0, le=100)

    @property
    def shield_tries(self) -> tuple[float, ...]:
        """The length of each try as a share of what the policy asks for, the first included."""
        return (1.0, *self.shield_retries)


class TaskSettings(BackendSettings, MoveSettings, RewardSettings, ErrorSettings, ShieldSettings):
    """All that the rules of a scene's task depend on."""

    @classmethod
    def of_an_arm(cls) -> Self:
        """Return the defaults on a real arm, by whose joint limits a start is judged if it is to serve anywhere."""
        return cls(backend=REAL.name)

    @property
    def capabilities(self) -> BackendSpec:
        """The description of the back end, as it is used here."""
        return BACKENDS[self.backend]

    @property
    def allowed_error(self) -> float:
        """The pose error (mm) that checked moves allow for. On a real arm, a stored 0 does not mean none."""
        if self.capabilities.is_hardware and not self.pose_error:
            return USUAL_POSE_ERROR
        return self.pose_error

    @property
    def feels(self) -> bool:
        """Whether the fixed object is found by touch. It never is in training."""
        return False

    @property
    def doubt_mm(self) -> float:
        """How far (mm) on each axis the fixed object is looked for by touch; 0 without touch."""
        return 0.0

    def task_values(self) -> dict[str, Any]:
        """Return the values of this class's fields, without those that a subclass adds."""
        return self.model_dump(mode="json", include=set(TaskSettings.model_fields))


class TouchSettings(Group):
    """Whether a trained policy's moves go by touch."""

    TITLE = "Touch"
    touch: bool = setting(False, "find the fixed object by touch: a touch stops the move, and is no failure")
    doubt: float | None = setting(
        None,
        f"with touch, how far the fixed object may be from its given pose on each axis; by default {USUAL_DOUBT:g}",
        unit="mm",
        gt=0,
        le=100,
    )

    @model_validator(mode="after")
    def _check_doubt(self) -> Self:
        if self.doubt is not None and not self.touch:
            raise ValueError("doubt: applies only with touch")
        return self


class AttemptSettings(TaskSettings, TouchSettings):
    """All that the attempts of a trained policy depend on."""

    @property
    def feels(self) -> bool:
        """Whether the fixed object is found by touch."""
        return self.touch

    @property
    def doubt_mm(self) -> float:
        """How far (mm) on each axis the fixed object is looked for by touch; 0 without touch.

        Unless it is given, that is the pose error which a simulator draws. On an arm it is at least USUAL_DOUBT.
        """
        if not self.touch:
            return 0.0
        least = USUAL_POSE_ERROR if self.capabilities.can_displace else USUAL_DOUBT
        return self.doubt or max(self.pose_error, least)


class FolderSettings(AttemptSettings):
    """What the nodes of a graph need of the settings.yaml in its folder, which is that of a run, trials or a replay."""

    kind: Literal["run", "trials", "replay"]
    worlds: int = 1
    seed: int = 0
    init: str | None = None  # of a run
    policy: str | None = None  # these three, of trials
    starts: tuple[str, ...] = ()
    trials: int = Field(1, ge=1)
    force_limit: float = Field(15.0, gt=0, le=100)  # newtons of a touch, at which an arm is stopped

    @classmethod
    def read(cls, values: Any, source: object) -> Self:
        """Return the settings that a stored file's `values` hold."""
        if not isinstance(values, dict):
            raise InputError(f"{source}: should hold keys and values")
        known = {name: value for name, value in values.items() if name in cls.model_fields}
        return cls.parse(UNSTATED | known | {"kind": stored_kind(values)}, source)

    def as_yaml(self) -> str:
        """Return the text of a settings.yaml that `read` reads back."""
        return yaml_text({"kind": self.kind} | self.model_dump(mode="json", exclude={"init"}))

    @property
    def capabilities(self) -> BackendSpec:
        """The description of the back end, as it is used here."""
        spec = BACKENDS[self.backend]
        return spec.behind_controller() if self.kind == "trials" else spec


def stored_kind(values: dict[str, Any]) -> str:
    """Return the kind of a stored settings.yaml. One of format 1 does not say, but only trials had that key."""
    return values.get("kind") or ("trials" if "trials" in values else "run")


def refuse_metres(given: dict[str, Any]) -> None:
    """Refuse a setting in millimetres that a user has plainly given in metres. Stored runs are taken as they are."""
    for name, declared in facts(AttemptSettings).items():
        if declared.unit != "mm":
            continue
        value = 0.0
        with contextlib.suppress(TypeError, ValueError):  # what is no number is refused with the other settings
            value = float(given.get(name, 0))
        if 0 < value < _SMALLEST_MM:
            raise InputError(f"{name}: is in millimetres, not metres; for {value:g} m write {value * 1000:g}")
