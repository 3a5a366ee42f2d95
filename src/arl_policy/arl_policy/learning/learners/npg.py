"""Natural policy gradient (Kakade, 2001), with the step that its quadratic model says is `kl` long."""

import numpy as np
import torch
from scipy.sparse.linalg import LinearOperator, cg
from torch import Tensor

from arl_policy.learning.on_policy import Descend, OnPolicy, Samples, State
from arl_policy.learning.settings import LearningSettings


class Npg(OnPolicy):
    """The step sqrt(2 kl / (g' F^-1 g)) F^-1 g, for the surrogate's gradient g and the Fisher matrix F."""

    DAMPING, ITERATIONS = 0.1, 10  # added to F's diagonal; of the conjugate gradients

    def surrogate(self, actor: Tensor, samples: Samples) -> Tensor:
        """Return the advantage that `actor` is expected to have over the present policy."""
        return (self.ratios(actor, samples) * samples.advantages).mean()

    def divergence(self, old: tuple[Tensor, Tensor], actor: Tensor, observations: Tensor) -> Tensor:
        """Return the mean KL divergence of `actor` from the Gaussians `old`. The tanh does not change it."""
        old_means, old_log_stds = old
        means, log_stds = self.gaussian(actor, observations)
        spread = ((2 * old_log_stds).exp() + (means - old_means) ** 2) * (-2 * log_stds).exp()
        return (log_stds - old_log_stds + 0.5 * spread - 0.5).sum(1).mean()

    def natural_step(self, actor: Tensor, samples: Samples, kl: float) -> Tensor:
        """Return the step. F is the divergence's Hessian, and is only ever multiplied by."""
        old = self.gaussian(actor, samples.observations)
        actor = actor.clone().requires_grad_()
        gradient = torch.autograd.grad(self.surrogate(actor, samples), actor)[0].numpy(force=True)
        [slope] = torch.autograd.grad(self.divergence(old, actor, samples.observations), actor, create_graph=True)

        def fisher(vector: np.ndarray) -> np.ndarray:
            [product] = torch.autograd.grad(slope, actor, torch.tensor(vector).to(actor), retain_graph=True)
            return product.numpy(force=True) + self.DAMPING * vector

        operator = LinearOperator((len(actor), len(actor)), fisher, dtype=gradient.dtype)
        direction, _ = cg(operator, gradient, maxiter=self.ITERATIONS)
        return torch.tensor(direction * np.sqrt(2 * kl / max(direction @ fisher(direction), 1e-20))).to(actor)

    def improve(self, state: State, samples: Samples, settings: LearningSettings, descend: Descend) -> None:
        """Take the whole step."""
        state.actor.add_(self.natural_step(state.actor, samples, settings.kl))
