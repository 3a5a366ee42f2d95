"""Choosing cases: the adversary's choice of all that makes an episode hard, hidden errors included.

A small network learns from the episodes that were played how likely the protagonist is to fail in a case. It is told
the true state, which the protagonist and its critic never see. Cases are then drawn by their learnability p (1 - p)
(Rutherford et al., 2024), which passes over the easy and the hopeless alike.
"""

import numpy as np
import torch
from torch import Tensor

from arl_policy.learning.gradients import TORCH, adam, adam_clock, with_moments
from arl_policy.learning.networks import Mlp, forward
from arl_policy.learning.state import Stored
from arl_policy.learning.worlds import CaseSource

POOL = 8192  # the newest random cases, among which it chooses
MEMORY = 16_384  # the newest episodes, from which it learns
RANDOM_SHARE = 0.5  # of a round's cases
# While more random cases than this fail, chance finds enough of them, and more would only slow the learning.
RARE_FAILURES = 0.1
HIDDEN = (64, 64)
UPDATES, BATCH, LEARNING_RATE = 10, 256, 2e-3  # after each round


class RandomCases:
    """Cases as the task draws them."""

    def __init__(self, source: CaseSource) -> None:
        self._source = source

    def for_episodes(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Return the states (count, state size) at which a round sets out."""
        return self._source.draw(count, rng)

    def note(self, starts: np.ndarray, failed: np.ndarray, rng: np.random.Generator) -> None:
        """Take in where the protagonist began a round's episodes, and in which it failed."""

    def state(self) -> Stored:
        """Return everything that `restore` needs."""
        return {}

    def restore(self, state: Stored) -> None:
        """Go on from a `state`."""


class LearnedCases(RandomCases):
    """Chooses among the random cases of many rounds, so that choosing needs no more of them than chance does."""

    def __init__(self, source: CaseSource, starts: np.ndarray, rng: np.random.Generator) -> None:
        super().__init__(source)
        width = source.describe(starts).shape[1]
        self._pool, self._features = starts[:0], np.empty((0, width), np.float32)
        self._memory = np.empty((0, width + 1), np.float32)  # features, and 1 for a failure
        self._network = Mlp((width, *HIDDEN, 1))
        self._tensors = (*with_moments(self._network.initial(rng)), torch.ones(2, dtype=torch.float64))

    def failure_chances(self, features: np.ndarray) -> np.ndarray:
        """Return how likely (n,) the protagonist is to fail in cases with these features."""
        logits = forward(TORCH, self._network.layers(self._tensors[0]), torch.tensor(features))
        return logits[0, :, 0].double().sigmoid().numpy()

    def for_episodes(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Return the states (count, state size) at which a round sets out."""
        cases = self._source.draw(count, rng)
        self._pool = np.vstack([self._pool, cases])[-POOL:]
        self._features = np.vstack([self._features, self._source.describe(cases)])[-POOL:]
        chances = self.failure_chances(self._features)
        if chances.mean() > RARE_FAILURES:
            return cases
        learnability = chances * (1 - chances) + 1e-9
        chosen = rng.random(count) > RANDOM_SHARE
        cases[chosen] = self._pool[rng.choice(len(self._pool), chosen.sum(), p=learnability / learnability.sum())]
        return cases

    def note(self, starts: np.ndarray, failed: np.ndarray, rng: np.random.Generator) -> None:
        """Take in where the protagonist began a round's episodes, and in which it failed, and learn from that."""
        rows = np.column_stack([self._source.describe(starts), failed]).astype(np.float32)
        self._memory = np.vstack([self._memory, rows])[-MEMORY:]
        for _ in range(UPDATES):
            self._update(torch.tensor(self._memory[rng.integers(len(self._memory), size=BATCH)]))

    def _update(self, rows: Tensor) -> None:
        weights, mean, square, decays = self._tensors
        tracked = weights.clone().requires_grad_()
        logits = forward(TORCH, self._network.layers(tracked), rows[:, :-1])[0, :, 0]
        (gradient,) = torch.autograd.grad(
            torch.nn.functional.binary_cross_entropy_with_logits(logits, rows[:, -1]), tracked
        )
        adam(weights, mean, square, gradient, adam_clock(decays, torch.tensor(LEARNING_RATE)))

    def state(self) -> Stored:
        """Return everything that `restore` needs."""
        tensors = {str(number): tensor.numpy() for number, tensor in enumerate(self._tensors)}
        return {"pool": self._pool, "features": self._features, "memory": self._memory, "tensors": tensors}

    def restore(self, state: Stored) -> None:
        """Go on from a `state`."""
        self._pool, self._features, self._memory = state["pool"], state["features"], state["memory"]
        for number, tensor in enumerate(self._tensors):
            tensor.copy_(torch.tensor(state["tensors"][str(number)]))
