"""The settings of learning, in groups: budget, schedule, archive, learners, replay and execution."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from arl_common.declaration import SHAPES_NETWORKS, SHAPES_REWARDS, SHAPES_UPDATE, Condition, Discount, Group, setting

OFF_POLICY, ON_POLICY = ("sac", "td3", "ddpg"), ("ppo", "trpo", "npg")
LEARNERS = (*OFF_POLICY, *ON_POLICY)
ADVERSARIES = ("none", "random", "value", "frontier", "rarl")
REPLAYS = ("uniform", *(rule + weighted for rule in ("per", "per_rank", "aber", "aber_max") for weighted in ("", "_w")))


def _widths(value: Any) -> Any:
    """Accept `64x64`, as flags spell it, beside a list."""
    return str(value).split("x") if isinstance(value, str | int) else value


Widths = Annotated[tuple[Annotated[int, Field(ge=1, le=4096)], ...], BeforeValidator(_widths), Field(min_length=1)]


def _one_of(names: tuple[str, ...]) -> AfterValidator:
    """Accept one of `names`, or the place of a user's own."""

    def check(value: str) -> str:
        if value not in names and not re.fullmatch(r"\w+(\.\w+)*:\w+", value):
            raise ValueError(f"should be one of {', '.join(names)}, or your own as module:name, but is {value!r}")
        return value

    return AfterValidator(check)


def _learners(*names: str) -> Condition:
    """Return that a setting serves these learners. A user's own learner may read any setting."""
    return Condition(f"to {', '.join(names)}", lambda settings: settings.learner in names or ":" in settings.learner)


_SAC, _OFF_POLICY, _ON_POLICY = _learners("sac"), _learners(*OFF_POLICY), _learners(*ON_POLICY)
_PRIORITISED = Condition("with a replay other than uniform", lambda settings: settings.replay != "uniform")
_WEIGHTED = Condition("with a replay that ends in _w", lambda settings: settings.replay.endswith("_w"))
_ARCHIVE = Condition(
    "with archive, and an adversary that moves first",
    lambda settings: settings.archive and settings.adversary not in ("none", "rarl"),
)
_CASES = Condition(
    "in an explored scene, with an adversary that moves first and no archive",
    lambda settings: settings.draws_cases,
)
_NETWORKS = (SHAPES_NETWORKS, SHAPES_UPDATE)


class BudgetSettings(Group):
    """How long a run is."""

    TITLE = "Budget"
    seed: int = setting(0, "the same seed gives the same run", ge=0, lt=2**63)
    steps: int | None = setting(600_000, "stop after so many of the protagonist's", unit="moves", ge=1)
    episodes: int | None = setting(None, "stop after so many of the protagonist's phases", unit="episodes", ge=1)


class ScheduleSettings(Group):
    """Who acts and learns when."""

    TITLE = "Schedule"
    worlds: int = setting(256, "episodes that run side by side", ge=1, le=4096)
    lag: int = setting(1, "delay of the actors' weights; at 1, learning overlaps moving", unit="moves", ge=0, le=1)
    adversary: Annotated[str, _one_of(ADVERSARIES)] = setting(
        "frontier",
        "who moves first: none, random, value (the thesis's), frontier (ours); or rarl",
        tags=(SHAPES_REWARDS,),
    )
    cases: Literal["learned", "random"] = setting(
        "learned", "how the adversary chooses the start, the placement and the hidden errors", only=_CASES
    )
    adversary_horizon: int = setting(
        2, "the adversary's turn, H_A", unit="moves", ge=1, le=1000, tags=(SHAPES_REWARDS,)
    )
    k: int = setting(2048, "a phase of the protagonist, K_P", unit="episodes", ge=1)
    k_adversary: int | None = setting(256, "a phase of the adversary, K_A; none: as k", unit="episodes", ge=0)

    @property
    def adversary_episodes(self) -> int:
        """K_A, the number of episodes in a phase of the adversary."""
        return self.k if self.k_adversary is None else self.k_adversary


class ArchiveSettings(Group):
    """The archive of starts. Its lengths are in the units of a state: radians, in a scene."""

    TITLE = "Archive"
    archive: bool = setting(False, "let the adversary set out from hard starts that it reached before, not from cases")
    scout_moves: int = setting(
        10, "the random walk by which each episode grows the archive", unit="moves", ge=1, le=1000, only=_ARCHIVE
    )
    archive_cell: float = setting(0.2, "edge of a cell, which keeps one state", unit="rad", gt=0, only=_ARCHIVE)
    archive_shell: float = setting(0.1, "thickness of a shell around a training start", unit="rad", gt=0, only=_ARCHIVE)
    archive_shells: int = setting(20, "how many shells the archive reaches", ge=1, le=10_000, only=_ARCHIVE)
    archive_start_share: float = setting(
        0.05, "share of draws that are the training starts themselves", ge=0, le=1, only=_ARCHIVE
    )
    archive_retry_weight: float = setting(
        30, "how much likelier a state is drawn after a failure there", ge=0, only=_ARCHIVE
    )
    archive_young_shell: float = setting(
        8, "size of a shell that is drawn half as often as a full one", unit="cells", ge=0, only=_ARCHIVE
    )


class LearnerSettings(Discount):
    """What all learners share. Both agents have the same."""

    TITLE = "Learner"
    learner: Annotated[str, _one_of(LEARNERS)] = setting(
        "sac", f"of both agents: {', '.join(LEARNERS)}", tags=_NETWORKS
    )
    shared_critic: bool = setting(
        False, "one critic for both agents, which is told whose move it values", tags=_NETWORKS
    )
    hidden: Widths = setting((128, 128), "widths of the hidden layers, as 64x64", tags=_NETWORKS)
    batch: int = setting(128, "size of an update", unit="transitions", ge=2, le=8192, tags=(SHAPES_UPDATE,))
    learning_rate: float = setting(2e-3, "Adam's step size", gt=0)
    decay_steps: int | None = setting(600_000, "time over which it falls to final_rate", unit="moves", ge=1)
    final_rate: float = setting(0.05, "share of the learning rate that is left then", gt=0, le=1)
    noise: float = setting(
        0.3, "spread of actions before their tanh", gt=0, le=5, only=_learners("td3", "ddpg", *ON_POLICY)
    )

    def rate_at(self, steps: int) -> float:
        """Return the learning rate after so many moves of the protagonist."""
        decayed = min(1, steps / self.decay_steps) if self.decay_steps else 0
        return self.learning_rate * (1 - (1 - self.final_rate) * decayed)


class OffPolicySettings(Group):
    """SAC, TD3 and DDPG."""

    TITLE = "Off-policy learners"
    updates_per_step: float = setting(
        0.25, "updates for each transition of the learning agent", gt=0, le=100, only=_OFF_POLICY
    )
    warmup: int = setting(2000, "what an agent stores at random before it learns", unit="moves", ge=1, only=_OFF_POLICY)
    tau: float = setting(0.01, "rate at which the target critics follow", gt=0, le=1, only=_OFF_POLICY)
    temperature: float = setting(0.05, "initial entropy temperature", gt=0, only=_SAC)
    target_entropy: float = setting(
        -1.0, "entropy that the temperature aims for", unit="nats per action dimension", lt=0.69, only=_SAC
    )
    adversary_entropy: float = setting(0.3, "the same for the adversary; uniform moves have 0.69", lt=0.69, only=_SAC)


class OnPolicySettings(Group):
    """PPO, TRPO and the natural policy gradient."""

    TITLE = "On-policy learners"
    rollout: int = setting(2048, "least size of an update", unit="transitions", ge=2, le=10**7, only=_ON_POLICY)
    adversary_rollout: int = setting(
        256, "the same for the adversary, whose turns are short", unit="transitions", ge=2, le=10**7, only=_ON_POLICY
    )
    epochs: int = setting(10, "passes over them in minibatches of `batch`", ge=1, le=1000, only=_ON_POLICY)
    gae: float = setting(0.95, "lambda of the generalised advantages", ge=0, le=1, only=_ON_POLICY)
    kl: float = setting(0.01, "KL divergence of an update", unit="nats", gt=0, only=_learners("trpo", "npg"))
    clip: float = setting(0.2, "clip range of the probability ratio", gt=0, lt=1, only=_learners("ppo"))


class ReplaySettings(Group):
    """The replay buffer of an off-policy learner."""

    TITLE = "Replay"
    buffer: int = setting(500_000, "what each agent keeps", unit="transitions", ge=1, le=20_000_000, only=_OFF_POLICY)
    own_share: float | None = setting(
        None,
        "with init: share of a batch from this run's own transitions; none: as they come",
        gt=0,
        le=1,
        only=_OFF_POLICY,
    )
    replay: Annotated[str, _one_of(REPLAYS)] = setting(
        "uniform", f"how transitions are drawn, where _w adds importance weights: {', '.join(REPLAYS)}"
    )
    priority_alpha: float = setting(0.6, "exponent of the priorities; 0 is uniform", ge=0, le=4, only=_PRIORITISED)
    priority_beta: float = setting(0.4, "initial exponent of the importance weights", ge=0, le=1, only=_WEIGHTED)
    beta_episodes: int = setting(
        10_000, "time over which that exponent rises to 1", unit="episodes", ge=1, only=_WEIGHTED
    )


class ExecutionSettings(Group):
    """How a run is carried out, not what it is. These may change when it is resumed."""

    TITLE = "Execution"
    device: Literal["cpu", "cuda"] = setting("cpu", "where the updates run", tags=(SHAPES_UPDATE,))
    compile: bool = setting(
        True, "compile the update; off, it is many times slower but starts at once", tags=(SHAPES_UPDATE,)
    )
    save_seconds: float = setting(60.0, "time between checkpoints", unit="s", ge=0)


class LearningSettings(
    BudgetSettings,
    ScheduleSettings,
    ArchiveSettings,
    LearnerSettings,
    OffPolicySettings,
    OnPolicySettings,
    ReplaySettings,
    ExecutionSettings,
):
    """All that the schedule and the learners read."""

    @property
    def draws_cases(self) -> bool:
        """Whether episodes set out from the task's cases, if it has any."""
        return not self.archive and self.adversary not in ("none", "rarl")

    @model_validator(mode="after")
    def _check_consistent_learning(self) -> Self:
        if self.learner in ON_POLICY and self.replay != "uniform":
            raise ValueError(f"replay: {self.learner} is on-policy, and has no replay buffer")
        if self.shared_critic and self.adversary in ("none", "random"):
            raise ValueError("shared_critic: needs an adversary that learns")
        return self
