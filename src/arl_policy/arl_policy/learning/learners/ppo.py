"""Proximal policy optimisation (Schulman et al., 2017)."""

import torch
from torch import Tensor

from arl_policy.learning.gradients import adam, adam_clock
from arl_policy.learning.on_policy import Descend, Inputs, OnPolicy, Samples, State
from arl_policy.learning.settings import LearningSettings

LONGEST_GRADIENT = 0.5


class Ppo(OnPolicy):
    """Some epochs of Adam on the clipped surrogate."""

    def improve(self, state: State, samples: Samples, settings: LearningSettings, descend: Descend) -> None:
        """Take a step on each minibatch."""
        descend(self.step)

    def step(self, state: State, inputs: Inputs) -> None:
        """Take one step in place."""
        samples = self.samples(inputs.rows)
        learning_rate, clip = inputs.rates

        def loss(actor: Tensor) -> Tensor:
            ratios = self.ratios(actor, samples)
            return -torch.minimum(
                ratios * samples.advantages, ratios.clip(1 - clip, 1 + clip) * samples.advantages
            ).mean()

        gradient, value = torch.func.grad_and_value(loss)(state.actor)
        gradient = gradient * (LONGEST_GRADIENT / ((gradient * gradient).sum().sqrt() + 1e-6)).clip(max=1)
        adam(state.actor, state.actor_mean, state.actor_square, gradient, adam_clock(state.actor_decays, learning_rate))
        inputs.report.copy_(value[None])
