"""Settings of the learner, its replay and the schedule."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from rade_sim.inputs import Checked

FINAL_RATE = 0.05  # the share of the learning rate that is left after `decay_steps`


def _widths(value: Any) -> Any:
    """Accept `64x64`, as flags spell it, beside a list."""
    return str(value).split("x") if isinstance(value, str | int) else value


Widths = Annotated[tuple[Annotated[int, Field(ge=1, le=4096)], ...], BeforeValidator(_widths), Field(min_length=1)]


class LearningSettings(Checked):
    """Both agents learn with the same settings, their target entropy aside."""

    seed: int = Field(0, ge=0, lt=2**63, description="the same seed gives the same run")
    steps: int | None = Field(600_000, ge=1, description="stop after this many moves of the protagonist")
    episodes: int | None = Field(None, ge=1, description="stop after this many episodes of the protagonist's phases")
    worlds: int = Field(256, ge=1, le=4096, description="episodes that run side by side")
    lag: int = Field(
        1, ge=0, le=1, description="steps by which the actors' weights lag; at 1, learning overlaps moving"
    )

    adversary: Literal["none", "random", "value", "frontier"] = Field(
        "frontier", description="who moves the arm first: nobody, chance, the thesis's -V adversary, or ours"
    )
    archive: bool = Field(True, description="let the adversary set out from hard starts that it reached before")
    scout_moves: int = Field(10, ge=1, le=1000, description="random moves by which each episode grows the archive")
    adversary_horizon: int = Field(2, ge=1, le=1000, description="the adversary's moves, H_A")
    k: int = Field(2048, ge=1, description="episodes in a phase of the protagonist, K_P")
    k_adversary: int | None = Field(256, ge=0, description="episodes in a phase of the adversary, K_A; none: as k")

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
    device: Literal["cpu", "cuda"] = Field("cpu", description="where the updates run")
    compile: bool = Field(True, description="compile the update; off, it is many times slower but starts at once")

    buffer: int = Field(500_000, ge=1, le=20_000_000, description="transitions that each agent keeps")
    replay: Literal["uniform", "per", "per_w", "per_rank", "per_rank_w", "aber", "aber_w", "aber_max", "aber_max_w"] = (
        Field("uniform", description="how transitions are drawn; _w adds importance weights")
    )
    priority_alpha: float = Field(0.6, ge=0, le=4, description="exponent of the priorities; 0 is uniform")
    priority_beta: float = Field(0.4, ge=0, le=1, description="initial exponent of the importance weights")
    beta_episodes: int = Field(10_000, ge=1, description="episodes over which that exponent rises to 1")

    @property
    def adversary_episodes(self) -> int:
        """K_A."""
        return self.k if self.k_adversary is None else self.k_adversary
