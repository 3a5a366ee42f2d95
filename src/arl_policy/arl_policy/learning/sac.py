"""Soft actor-critic (Haarnoja et al., 2018), with twin critics and an automatic temperature."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from arl_policy.learning.gradients import TORCH, adam, adam_clock, flat_gradient, standard_normal
from arl_policy.learning.networks import Array, Layers, Mlp, Ops, actor_network, forward, sample


class State(NamedTuple):
    """Everything that an update changes. Each `_mean` and `_square` is one of Adam's moments."""

    actor: Tensor
    actor_mean: Tensor
    actor_square: Tensor
    critics: Tensor
    critics_mean: Tensor
    critics_square: Tensor
    targets: Tensor
    log_temperature: Tensor
    temperature_mean: Tensor
    temperature_square: Tensor
    decays: Tensor


class Inputs(NamedTuple):
    """What an update reads, and where it reports."""

    rates: Tensor  # learning rate, discount, tau, target entropy; as data, so that one compilation serves all
    rows: Tensor  # (batch, columns) as `Replay` stores them
    weights: Tensor  # (batch,) importance weights
    chance: Tensor  # (2, batch, action size), uniform on [0, 1)
    scores: Tensor  # out: (2, batch) absolute TD errors and advantages
    report: Tensor  # out: the values that REPORT names


REPORT = ("critic loss", "actor loss", "entropy", "temperature")


def q_values(ops: Ops, critics: Layers, observations: Array, actions: Array) -> Array:
    """Return both critics' values (2, n)."""
    return forward(ops, critics, ops.join([observations, actions], -1))[..., 0]


def soft_value(
    ops: Ops, actor: Layers, critics: Layers, temperature: Array, observations: Array, noise: Array
) -> tuple[Array, Array]:
    """Return one sample of V(s) = E[min Q(s, a) - temperature * log pi(a|s)], and of log pi."""
    actions, log_densities = sample(ops, actor, observations, noise)
    q = q_values(ops, critics, observations, actions)
    return ops.minimum(q[0], q[1]) - temperature * log_densities, log_densities


@dataclass(frozen=True)
class Sac:
    """The shape of a learner, and its update."""

    observation_size: int
    action_size: int
    hidden: tuple[int, ...]

    @property
    def actor(self) -> Mlp:
        """The policy's network."""
        return actor_network(self.observation_size, self.action_size, self.hidden)

    @property
    def critics(self) -> Mlp:
        """The twin critics' network."""
        return Mlp((self.observation_size + self.action_size, *self.hidden, 1), members=2)

    def initial(self, temperature: float, rng: np.random.Generator) -> State:
        """Return an untrained state."""
        actor, critics = torch.tensor(self.actor.initial(rng)), torch.tensor(self.critics.initial(rng))

        def with_moments(values: Tensor) -> tuple[Tensor, Tensor, Tensor]:
            return values, torch.zeros_like(values), torch.zeros_like(values)

        return State(
            *with_moments(actor),
            *with_moments(critics),
            critics.clone(),
            *with_moments(torch.tensor(math.log(temperature))),
            torch.ones(2, dtype=torch.float64),
        )

    def update(self, state: State, inputs: Inputs) -> None:
        """Make one update in place: the critics, then the actor, the temperature and the targets."""
        learning_rate, gamma, tau, target_entropy = inputs.rates
        columns = [self.observation_size, self.action_size, self.observation_size, 1, 1]
        observations, actions, next_observations, rewards, terminal = inputs.rows.split(columns, 1)
        actor, temperature = self.actor.layers(state.actor), state.log_temperature.exp()
        clock, noise = adam_clock(state.decays, learning_rate), standard_normal(inputs.chance)

        targets = self.critics.layers(state.targets)
        next_values, _ = soft_value(TORCH, actor, targets, temperature, next_observations, noise[0])
        returns = rewards[:, 0] + gamma * (1 - terminal[:, 0]) * next_values

        def critic_loss(critics: Layers) -> tuple[Tensor, Tensor]:
            q = q_values(TORCH, critics, observations, actions)
            return 0.5 * (inputs.weights * (q - returns) ** 2).mean(1).sum(), q

        gradient, critics_loss, q = flat_gradient(critic_loss, self.critics.layers(state.critics))
        adam(state.critics, state.critics_mean, state.critics_square, gradient, clock)

        def policy_loss(actor: Layers) -> tuple[Tensor, tuple[Tensor, Tensor]]:
            critics = self.critics.layers(state.critics)
            values, log_densities = soft_value(TORCH, actor, critics, temperature, observations, noise[1])
            return -(inputs.weights * values).mean(), (values, -log_densities.mean())

        gradient, actor_loss, (values, entropy) = flat_gradient(policy_loss, actor)
        adam(state.actor, state.actor_mean, state.actor_square, gradient, clock)
        adam(state.log_temperature, state.temperature_mean, state.temperature_square, entropy - target_entropy, clock)
        state.targets.add_(tau * (state.critics - state.targets))

        inputs.scores.copy_(torch.stack([(q - returns).abs().mean(0), q.amin(0) - values]))
        inputs.report.copy_(torch.stack([critics_loss, actor_loss, entropy, temperature]))
