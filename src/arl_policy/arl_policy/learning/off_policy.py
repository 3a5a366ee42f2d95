"""Off-policy learning, as Algorithm 1 has it: a replay buffer, and some updates after each step."""

import abc
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from arl_policy.learning.agent import Agent, Learner, State
from arl_policy.learning.networks import Array, Layers, Ops, forward
from arl_policy.learning.priorities import rule_named
from arl_policy.learning.replay import Replay
from arl_policy.learning.settings import LearningSettings
from arl_policy.learning.state import Stored


class Inputs(NamedTuple):
    """What an update reads, and where it reports."""

    rates: Tensor  # learning rate, discount, tau, target entropy; as data, so that one compilation serves all
    rows: Tensor  # (batch, columns), which `OffPolicy.columns` takes apart
    weights: Tensor  # (batch,) importance weights
    chance: Tensor  # (2, batch, action size), uniform on [0, 1)
    scores: Tensor  # out: (2, batch) absolute TD errors and advantages
    report: Tensor  # out: the values that the learner's REPORT names


def q_values(ops: Ops, critics: Layers, observations: Array, actions: Array) -> Array:
    """Return each critic's values (critics, n)."""
    return forward(ops, critics, ops.join([observations, actions], -1))[..., 0]


class OffPolicy(Learner):
    """A learner whose updates are plain torch that works in place. They are traced and compiled."""

    REPORT: tuple[str, ...] = ("critic loss", "actor loss")

    @abc.abstractmethod
    def update(self, state: State, inputs: Inputs) -> None:
        """Make one update, and fill in the scores and the report."""

    def cycle(self) -> list[Callable[[State, Inputs], None]]:
        """Return the updates that are made one after another, over and over."""
        return [self.update]

    def columns(self, rows: Tensor) -> tuple[Tensor, ...]:
        """Return observations, actions, next observations, rewards (n, 1) and terminal flags (n, 1)."""
        return tuple(rows.split([self.observation_size, self.action_size, self.observation_size, 1, 1], 1))

    def agent(self, name: str, settings: LearningSettings, partner: Agent | None = None) -> "OffPolicyAgent":
        """Return an agent that makes this learner's updates from a replay buffer."""
        return OffPolicyAgent(name, self, settings, partner)


class OffPolicyAgent(Agent):
    """It stores in both phases. Each transition of its own phase, past the warm-up, earns it updates.

    With `own_share`, the transitions that it inherits are kept apart, and fill only the rest of each batch.
    """

    def __init__(self, name: str, learner: OffPolicy, settings: LearningSettings, partner: Agent | None) -> None:
        super().__init__(name, learner, settings, partner)
        columns = 2 * learner.observation_size + learner.action_size + 2
        rule = rule_named(settings.replay)
        self.replay = Replay(settings.buffer, columns, rule, settings.priority_alpha)
        self._inherited_rows = np.empty((0, columns), np.float32)
        self._prioritised = rule is not None
        self._weighted = settings.replay.endswith("_w")
        self._credit = 0  # how many transitions have earned updates
        self._beta = settings.priority_beta
        self._names = learner.REPORT

        target_entropy = settings.target_entropy * learner.action_size
        host = Inputs(
            rates=torch.tensor([settings.learning_rate, settings.gamma, settings.tau, target_entropy]),
            rows=torch.zeros(settings.batch, columns),
            weights=torch.ones(settings.batch),
            chance=torch.zeros(2, settings.batch, learner.action_size),
            scores=torch.zeros(2, settings.batch),
            report=torch.zeros(len(learner.REPORT)),
        )
        # Views of the same memory, through which a batch goes in and its results come out.
        self._hyperparameters = host.rates.numpy()
        self._rows = host.rows.numpy()
        self._weights = host.weights.numpy()
        self._noise = host.chance.numpy()
        self._scores = host.scores.numpy()
        self._report = host.report.numpy()
        self._cycle = [self._bind(update, host, outputs=2) for update in learner.cycle()]

    def _keep(self, rows: np.ndarray, worlds: np.ndarray, learning: bool) -> None:
        self.replay.add(rows)
        if learning:
            past_warmup = self.replay.added + len(self._inherited_rows) - self._settings.warmup
            self._credit += min(len(rows), max(0, past_warmup))

    def anneal(self, steps: int, episodes: int) -> None:
        """Set the learning rate and the importance exponent for this point of the run."""
        super().anneal(steps, episodes)
        settings = self._settings
        self._hyperparameters[0] = self.learning_rate
        self._beta = settings.priority_beta + (1 - settings.priority_beta) * min(1, episodes / settings.beta_episodes)

    def learn(self, round_over: bool = False) -> None:
        """Make the updates that stored transitions have earned."""
        count = int(self._credit * self._settings.updates_per_step) - self.updates
        if count <= 0:
            return
        replay, rng, batch = self.replay, self._rng, self._settings.batch
        earlier = self._inherited_rows
        own = math.ceil(batch * (self._settings.own_share or 1)) if len(earlier) else batch
        own_rows = self._rows[:own]
        torch.set_flush_denormal(True)  # Adam's moments of idle units decay into denormals, which are slow
        try:
            for slots in replay.batches(count, own, rng):
                replay.rows.take(slots, 0, own_rows, "clip")
                if own < batch:
                    earlier.take(rng.integers(len(earlier), size=batch - own), 0, self._rows[own:], "clip")
                rng.random(None, np.float32, self._noise)
                if self._weighted:
                    self._weights[:own] = replay.importance(slots, self._beta)
                self._cycle[self.updates % len(self._cycle)]()
                self.updates += 1
                if not math.isfinite(sum(self._report.tolist())):
                    break
                if self._prioritised:
                    replay.prioritise(slots, self._scores[0, :own], self._scores[1, :own])
        finally:
            torch.set_flush_denormal(False)
        self._note(self._names, self._report.tolist())

    def state(self) -> Stored:
        """Return everything that `restore` needs."""
        state = super().state() | {"replay": self.replay.state(), "credit": self._credit}
        if len(self._inherited_rows):
            state["inherited_rows"] = self._inherited_rows
        return state

    def restore(self, state: Stored) -> None:
        """Go on from a `state`."""
        super().restore(state)
        self.replay.restore(state["replay"])
        self._credit = state["credit"]
        self._inherited_rows = state.get("inherited_rows", self._inherited_rows)

    def inherit(self, state: Stored, transitions: bool) -> None:
        """Begin with the learner of another agent's `state`, and perhaps with its newest transitions."""
        super().inherit(state, transitions)
        if not transitions:
            return
        oldest_first = np.roll(state["replay"]["rows"], -state["replay"]["added"], axis=0)
        rows = np.vstack([state.get("inherited_rows", oldest_first[:0]), oldest_first])[-self._settings.buffer :]
        if self._settings.own_share:
            self._inherited_rows = rows
        else:
            self.replay.add(rows)
