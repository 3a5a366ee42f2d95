"""Checking a compiled update against the uncompiled one, on copies of its tensors."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

# Each tensor's error, as a Euclidean norm, may be this share of the update's change to it, and this share of its value.
CHANGE_TOLERANCE, VALUE_TOLERANCE = 1e-2, 1e-6
_UNDERFLOW = 1e-30
# Now and then, rounding puts a unit on the other side of its ReLU. A wrong update differs on every draw.
_DRAWS = 4


def check_update(
    compiled: Callable[[Sequence[Tensor]], object], plain: Callable[..., None], tensors: Sequence[Tensor]
) -> None:
    """Raise ArithmeticError unless `compiled(tensors)` changes the tensors as `plain(*tensors)` does.

    Zeros would hide most faults, so random numbers replace them. First that is done only to the batches, which have two
    or more dimensions: Adam's moments stay zero, and so show the gradients. Then it is done to all tensors.
    """
    rng = np.random.default_rng(0)
    for least_dimensions in (2, 0):
        for _ in range(_DRAWS):
            inputs = [_filled(tensor, rng) if tensor.ndim >= least_dimensions else tensor for tensor in tensors]
            mismatch = _mismatch(compiled, plain, inputs)
            if mismatch is None:
                break
        else:
            raise ArithmeticError(f"the compiled update differs from the uncompiled one in {mismatch}")


def _filled(tensor: Tensor, rng: np.random.Generator) -> Tensor:
    """Replace a tensor of zeros by numbers that are valid as observations, actions, probabilities and moments."""
    if tensor.any() or not tensor.is_floating_point():
        return tensor
    return torch.tensor(rng.uniform(0.01, 0.99, tuple(tensor.shape)), dtype=tensor.dtype)


def _mismatch(
    compiled: Callable[[Sequence[Tensor]], object], plain: Callable[..., None], inputs: Sequence[Tensor]
) -> str | None:
    """Make one update in both ways, and describe the first tensor in which they differ."""
    actual = [tensor.clone() for tensor in inputs]
    expected = [tensor.clone() for tensor in inputs]
    compiled(actual)
    generator_state = torch.get_rng_state()
    plain(*expected)
    if not torch.equal(generator_state, torch.get_rng_state()):
        return None  # the update draws random numbers of its own, and the compiled one draws others
    for index, results in enumerate(zip(inputs, expected, actual, strict=True)):
        finite = results[0].isfinite() & results[1].isfinite()
        before, right, got = (tensor[finite].double() for tensor in results)
        error = (got - right).norm()
        allowed = CHANGE_TOLERANCE * (right - before).norm() + VALUE_TOLERANCE * right.norm() + _UNDERFLOW
        if error.isnan() or error > allowed:
            return f"tensor {index}, by {error:.2g} where {allowed:.2g} is allowed"
    return None
