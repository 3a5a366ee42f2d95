"""Soft actor-critic (Haarnoja et al., 2018), with twin critics and an automatic temperature."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from arl_policy.learning.gradients import TORCH, adam, adam_clock, flat_gradient, standard_normal, with_moments
from arl_policy.learning.networks import NUMPY, Array, Layers, Mlp, Ops, actor_network, sample
from arl_policy.learning.off_policy import Inputs, OffPolicy, q_values
from arl_policy.learning.settings import LearningSettings
from arl_policy.learning.state import Stored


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
    decays: Tensor  # Adam's clock for the actor and the temperature
    critics_decays: Tensor  # and for the critics, which two agents may share


def soft_value(
    ops: Ops, actor: Layers, critics: Layers, temperature: Array, observations: Array, noise: Array
) -> tuple[Array, Array]:
    """Return one sample of V(s) = E[min Q(s, a) - temperature * log pi(a|s)], and of log pi."""
    actions, log_densities = sample(ops, actor, observations, noise)
    q = q_values(ops, critics, observations, actions)
    return ops.minimum(q[0], q[1]) - temperature * log_densities, log_densities


class Sac(OffPolicy):
    """A stochastic actor that climbs its soft value."""

    REPORT = ("critic loss", "actor loss", "entropy", "temperature")

    @property
    def actor(self) -> Mlp:
        """The policy's network."""
        return actor_network(self.observation_size, self.action_size, self.hidden)

    @property
    def critics(self) -> Mlp:
        """The twin critics' network."""
        return Mlp((self.observation_size + self.action_size, *self.hidden, 1), members=2)

    def initial(self, settings: LearningSettings, rng: np.random.Generator) -> State:
        """Return an untrained state."""
        actor, critics = self.actor.initial(rng), self.critics.initial(rng)
        return State(
            *with_moments(actor),
            *with_moments(critics),
            torch.tensor(critics),
            *with_moments(math.log(settings.temperature)),
            torch.ones(2, dtype=torch.float64),
            torch.ones(2, dtype=torch.float64),
        )

    def load(self, state: State, stored: Stored) -> None:
        """Copy stored arrays into an untrained `state`. Release 0.1.0 stored one clock for each agent."""
        super().load(state, stored)
        if "critics_decays" not in stored:
            state.critics_decays.mul_(state.decays)  # shared critics have had the steps of both agents

    def policy(self, state: State) -> Layers:
        """Return the layers with which to act."""
        return self.actor.layers(state.actor.numpy(force=True))

    def value(self, state: State, observations: np.ndarray, noise: np.ndarray | None) -> np.ndarray:
        """Return one sample of the soft value, or the critics' lower value of the mean action."""
        critics = self.critics.layers(state.critics.numpy(force=True))
        temperature = math.exp(state.log_temperature.item())
        if noise is None:
            noise = np.zeros((len(observations), self.action_size), np.float32)
            temperature = 0.0
        return soft_value(NUMPY, self.policy(state), critics, temperature, observations, noise)[0]

    def update(self, state: State, inputs: Inputs) -> None:
        """Make one update in place: the critics, then the actor, the temperature and the targets."""
        learning_rate, gamma, tau, target_entropy = inputs.rates
        observations, actions, next_observations, rewards, terminal = self.columns(inputs.rows)
        actor = self.actor.layers(state.actor)
        temperature = state.log_temperature.exp()
        clock = adam_clock(state.decays, learning_rate)
        noise = standard_normal(inputs.chance)

        targets = self.critics.layers(state.targets)
        next_values, _ = soft_value(TORCH, actor, targets, temperature, next_observations, noise[0])
        returns = rewards[:, 0] + gamma * (1 - terminal[:, 0]) * next_values

        def critic_loss(critics: Layers) -> tuple[Tensor, Tensor]:
            q = q_values(TORCH, critics, observations, actions)
            return 0.5 * (inputs.weights * (q - returns) ** 2).mean(1).sum(), q

        gradient, critics_loss, q = flat_gradient(critic_loss, self.critics.layers(state.critics))
        critics_clock = adam_clock(state.critics_decays, learning_rate)
        adam(state.critics, state.critics_mean, state.critics_square, gradient, critics_clock)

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
