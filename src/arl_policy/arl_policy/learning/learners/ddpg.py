"""Deep deterministic policy gradient (Lillicrap et al., 2016). V(s) is Q(s, pi(s))."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from arl_policy.learning.gradients import TORCH, adam, adam_clock, flat_gradient, with_moments
from arl_policy.learning.networks import NUMPY, Array, Layers, Mlp, Ops, forward, with_spread
from arl_policy.learning.off_policy import Inputs, OffPolicy, q_values
from arl_policy.learning.settings import LearningSettings

# Keeps the tanh from saturating, where neither the gradient nor the noise that explores would get through it.
SATURATION_COST = 1e-3


class State(NamedTuple):
    """Everything that an update changes. Each `_mean` and `_square` is one of Adam's moments."""

    actor: Tensor
    actor_mean: Tensor
    actor_square: Tensor
    actor_decays: Tensor
    lagging_actor: Tensor  # the target actor
    log_noise: Tensor
    critics: Tensor
    critics_mean: Tensor
    critics_square: Tensor
    critics_decays: Tensor
    targets: Tensor


class Ddpg(OffPolicy):
    """A deterministic actor that climbs a learned Q. It explores by Gaussian noise before its tanh."""

    CRITICS = 1

    @property
    def actor(self) -> Mlp:
        """The policy's network, without its tanh."""
        return Mlp((self.observation_size, *self.hidden, self.action_size))

    @property
    def critics(self) -> Mlp:
        """The critics' network."""
        return Mlp((self.observation_size + self.action_size, *self.hidden, 1), members=self.CRITICS)

    def initial(self, settings: LearningSettings, rng: np.random.Generator) -> State:
        """Return an untrained state."""
        actor, critics = self.actor.initial(rng), self.critics.initial(rng)
        clock = torch.ones(2, dtype=torch.float64)
        log_noise = torch.full([self.action_size], math.log(settings.noise))
        own = (*with_moments(actor), clock, torch.tensor(actor), log_noise)
        return State(*own, *with_moments(critics), clock.clone(), torch.tensor(critics))

    def policy(self, state: State) -> Layers:
        """Return the layers with which to act."""
        return with_spread(self.actor.layers(state.actor.numpy(force=True)), state.log_noise.numpy(force=True))

    def value(self, state: State, observations: np.ndarray, noise: np.ndarray | None) -> np.ndarray:
        """Return the first critic's value of the policy's action."""
        actor = self.actor.layers(state.actor.numpy(force=True))
        critics = self.critics.layers(state.critics.numpy(force=True))
        return self._value(NUMPY, actor, critics, observations)[0]

    @staticmethod
    def _value(ops: Ops, actor: Layers, critics: Layers, observations: Array) -> tuple[Array, Array]:
        raw = forward(ops, actor, observations)[0]
        first = [(weights[:1], biases[:1]) for weights, biases in critics]
        return q_values(ops, first, observations, ops.tanh(raw))[0], raw

    def target_actions(self, actions: Tensor, inputs: Inputs) -> Tensor:
        """Return the next actions to value, given those of the target actor."""
        return actions

    def update_critics(self, state: State, inputs: Inputs) -> None:
        """Take one step of the critics towards the lowest target."""
        observations, actions, following, rewards, terminal = self.columns(inputs.rows)
        next_actions = forward(TORCH, self.actor.layers(state.lagging_actor), following)[0].tanh()
        next_q = q_values(
            TORCH, self.critics.layers(state.targets), following, self.target_actions(next_actions, inputs)
        )
        returns = rewards[:, 0] + inputs.rates[1] * (1 - terminal[:, 0]) * next_q.amin(0)

        def loss(critics: Layers) -> tuple[Tensor, Tensor]:
            q = q_values(TORCH, critics, observations, actions)
            return 0.5 * (inputs.weights * (q - returns) ** 2).mean(1).sum(), q

        gradient, critic_loss, q = flat_gradient(loss, self.critics.layers(state.critics))
        values, _ = self._value(TORCH, self.actor.layers(state.actor), self.critics.layers(state.critics), observations)
        inputs.scores.copy_(torch.stack([(q - returns).abs().mean(0), q[0] - values]))
        inputs.report.copy_(torch.stack([critic_loss, -values.mean()]))
        clock = adam_clock(state.critics_decays, inputs.rates[0])
        adam(state.critics, state.critics_mean, state.critics_square, gradient, clock)

    def update(self, state: State, inputs: Inputs) -> None:
        """Make one update in place: the critics, then the actor and the target copies of both."""
        self.update_critics(state, inputs)
        observations = self.columns(inputs.rows)[0]
        tau = inputs.rates[2]

        def loss(actor: Layers) -> tuple[Tensor, tuple[()]]:
            values, raw = self._value(TORCH, actor, self.critics.layers(state.critics), observations)
            return -(inputs.weights * values).mean() + SATURATION_COST * (raw * raw).mean(), ()

        gradient, *_ = flat_gradient(loss, self.actor.layers(state.actor))
        adam(
            state.actor, state.actor_mean, state.actor_square, gradient, adam_clock(state.actor_decays, inputs.rates[0])
        )
        state.lagging_actor.add_(tau * (state.actor - state.lagging_actor))
        state.targets.add_(tau * (state.critics - state.targets))
