"""Settings of the learner, its replay and the schedule."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from rade_sim.inputs import Checked

FINAL_RATE = 0.05  # the share of the learning rate that is left after `decay_steps`


def _widths(value: Any) -> Any:
    """Accept `64x64`, as flags spell it, beside a list."""
    return str(value).split("x") if isinstance(value, str | int) else value


Widths = Annotated[tuple[Annotated[int, Field(ge=1, le=4096)], ...], BeforeValidator(_widths), Field(min_length=1)]


LEARNERS = ("sac", "td3", "ddpg", "ppo", "trpo", "npg")
ADVERSARIES = ("none", "random", "value", "frontier", "rarl")
REPLAYS = ("uniform", *(rule + weighted for rule in ("per", "per_rank", "aber", "aber_max") for weighted in ("", "_w")))


def _one_of(names: tuple[str, ...]) -> AfterValidator:
    """Accept one of `names`, or the place of a user's own."""

    def check(value: str) -> str:
        if value not in names and not re.fullmatch(r"\w+(\.\w+)*:\w+", value):
            raise ValueError(f"should be one of {', '.join(names)}, or your own as module:name, but is {value!r}")
        return value

    return AfterValidator(check)


class LearningSettings(Checked):
    """Both agents learn with the same settings, their target entropy and rollout aside."""

    seed: int = Field(0, ge=0, lt=2**63, description="the same seed gives the same run")
    steps: int | None = Field(600_000, ge=1, description="stop after this many moves of the protagonist")
    episodes: int | None = Field(None, ge=1, description="stop after this many episodes of the protagonist's phases")
    worlds: int = Field(256, ge=1, le=4096, description="episodes that run side by side")
    lag: int = Field(
        1, ge=0, le=1, description="steps by which the actors' weights lag; at 1, learning overlaps moving"
    )

    adversary: Annotated[str, _one_of(ADVERSARIES)] = Field(
        "frontier", description="who moves first: none, random, value (the thesis's), frontier (ours); or rarl"
    )
    archive: bool = Field(True, description="let the adversary set out from hard starts that it reached before")
    scout_moves: int = Field(10, ge=1, le=1000, description="random moves by which each episode grows the archive")
    adversary_horizon: int = Field(2, ge=1, le=1000, description="the adversary's moves, H_A")
    k: int = Field(2048, ge=1, description="episodes in a phase of the protagonist, K_P")
    k_adversary: int | None = Field(256, ge=0, description="episodes in a phase of the adversary, K_A; none: as k")

    learner: Annotated[str, _one_of(LEARNERS)] = Field("sac", description=f"of both agents: {', '.join(LEARNERS)}")
    shared_critic: bool = Field(False, description="one critic for both agents, which is told whose move it values")
    hidden: Widths = Field((128, 128), description="widths of the hidden layers, as 64x64")
    batch: int = Field(128, ge=2, le=8192, description="transitions in an update")
    updates_per_step: float = Field(0.25, gt=0, le=100, description="updates for each transition of the learning agent")
    warmup: int = Field(2000, ge=1, description="random moves that an agent stores before it learns")
    gamma: float = Field(0.95, gt=0, lt=1, description="discount")
    learning_rate: float = Field(2e-3, gt=0, description="Adam's step size")
    decay_steps: int | None = Field(600_000, ge=1, description="moves over which the step size falls to a twentieth")
    tau: float = Field(0.01, gt=0, le=1, description="rate at which the target critics follow")
    temperature: float = Field(0.05, gt=0, description="initial entropy temperature")
    target_entropy: float = Field(
        -1.0, lt=0.69, description="entropy that the temperature aims for, per action dimension"
    )
    adversary_entropy: float = Field(0.3, lt=0.69, description="the same for the adversary; uniform moves have 0.69")
    noise: float = Field(0.3, gt=0, le=5, description="spread of actions before their tanh; SAC learns its own")
    rollout: int = Field(2048, ge=2, le=10**7, description="on-policy: fresh transitions in an update, at least")
    adversary_rollout: int = Field(256, ge=2, le=10**7, description="the same for the adversary, whose turns are short")
    epochs: int = Field(10, ge=1, le=1000, description="on-policy: passes over them in minibatches of `batch`")
    gae: float = Field(0.95, ge=0, le=1, description="on-policy: lambda of the generalised advantages")
    kl: float = Field(0.01, gt=0, description="TRPO and NPG: KL divergence of a step")
    clip: float = Field(0.2, gt=0, lt=1, description="PPO: clip range")
    device: Literal["cpu", "cuda"] = Field("cpu", description="where the updates run")
    compile: bool = Field(True, description="compile the update; off, it is many times slower but starts at once")

    buffer: int = Field(500_000, ge=1, le=20_000_000, description="transitions that each agent keeps")
    own_share: float | None = Field(
        None, gt=0, le=1, description="with init: share of a batch from this run's own transitions; none: as they come"
    )
    replay: Annotated[str, _one_of(REPLAYS)] = Field(
        "uniform", description=f"how transitions are drawn, where _w adds importance weights: {', '.join(REPLAYS)}"
    )
    priority_alpha: float = Field(0.6, ge=0, le=4, description="exponent of the priorities; 0 is uniform")
    priority_beta: float = Field(0.4, ge=0, le=1, description="initial exponent of the importance weights")
    beta_episodes: int = Field(10_000, ge=1, description="episodes over which that exponent rises to 1")

    @model_validator(mode="after")
    def _fitting(self) -> Self:
        if self.learner in ("ppo", "trpo", "npg") and self.replay != "uniform":
            raise ValueError(f"replay: {self.learner} is on-policy, and has no replay buffer")
        if self.shared_critic and self.adversary in ("none", "random"):
            raise ValueError("shared_critic: needs an adversary that learns")
        return self

    def rate_at(self, steps: int) -> float:
        """Return the learning rate after so many moves of the protagonist."""
        decayed = min(1, steps / self.decay_steps) if self.decay_steps else 0
        return self.learning_rate * (1 - (1 - FINAL_RATE) * decayed)

    @property
    def adversary_episodes(self) -> int:
        """K_A."""
        return self.k if self.k_adversary is None else self.k_adversary
