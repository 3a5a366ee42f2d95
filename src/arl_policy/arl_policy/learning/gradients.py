"""What an update is made of, in a form that can be traced into one graph: layers, noise, gradients and Adam."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from arl_policy.learning.networks import Layers, Ops

ADAM_BETAS, EPSILON = (0.9, 0.999), 1e-8


def _dense(inputs: Tensor, weights: Tensor, biases: Tensor, relu: bool) -> Tensor:
    if weights.shape[2] == 1:  # as a sum, the compiler fuses it with its neighbours
        outputs = (inputs * weights.mT).sum(-1, keepdim=True) + biases
    else:
        outputs = torch.bmm(inputs.expand(len(weights), -1, -1), weights) + biases
    return outputs.relu() if relu else outputs


TORCH = Ops(_dense, torch.cat, torch.minimum, torch.exp, torch.log, torch.tanh)


def standard_normal(uniform: Tensor) -> Tensor:
    """Turn two arrays of uniform numbers into two of normal ones (Box-Muller), which is cheapest inside the graph."""
    radius, angle = (-2 * (1 - uniform[0]).log()).sqrt(), 2 * torch.pi * uniform[1]
    return torch.stack([radius * angle.cos(), radius * angle.sin()])


def flat_gradient(loss: Callable[[Layers], tuple[Tensor, Any]], layers: Layers) -> tuple[Tensor, Tensor, Any]:
    """Return the gradient of `loss` as one flat vector, the loss, and whatever else `loss` returns."""
    gradients, (value, extra) = torch.func.grad_and_value(loss, has_aux=True)(layers)
    return torch.cat([part.reshape(-1) for layer in gradients for part in layer]), value, extra


def with_moments(values: Any) -> tuple[Tensor, Tensor, Tensor]:
    """Return parameters as a tensor, and Adam's two moments for them."""
    parameters = torch.tensor(values)
    return parameters, torch.zeros_like(parameters), torch.zeros_like(parameters)


def adam_clock(beta_powers: Tensor, learning_rate: Tensor) -> Tensor:
    """Count a step in `beta_powers` (2,), the running powers. Return the bias-corrected step size and epsilon."""
    beta_powers.copy_(torch.stack([beta_powers[0] * ADAM_BETAS[0], beta_powers[1] * ADAM_BETAS[1]]))
    root = (1 - beta_powers[1]).sqrt()
    return torch.stack([(learning_rate * root / (1 - beta_powers[0])).float(), (EPSILON * root).float()])


def adam(parameters: Tensor, mean: Tensor, square: Tensor, gradient: Tensor, clock: Tensor) -> None:
    """Take the step of `torch.optim.Adam`, in place."""
    mean.add_((1 - ADAM_BETAS[0]) * (gradient - mean))
    square.add_((1 - ADAM_BETAS[1]) * (gradient * gradient - square))
    parameters.sub_(clock[0] * mean / (square.sqrt() + clock[1]))
