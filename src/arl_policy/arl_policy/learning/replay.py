"""The replay buffer: first in, first out, drawn uniformly or by priority."""

from collections.abc import Iterator

import numpy as np

from arl_policy.learning.priorities import Rule
from arl_policy.learning.state import Stored
from arl_policy.learning.sum_tree import SumTree

RANKING_PERIOD = 1000  # updates between full sorts; in between, a score is ranked against the last sort


class Replay:
    """Rows of observation, action, next observation, reward and terminal flag.

    With a rule, a row is drawn with probability priority^alpha / sum. A new row gets the highest priority yet given.
    """

    def __init__(self, capacity: int, columns: int, rule: Rule | None = None, alpha: float = 0.0) -> None:
        self.rows = np.zeros((capacity, columns), np.float32)
        self.added = 0
        self._rule, self._alpha = rule, alpha
        self._tree = SumTree(capacity if rule else 1)
        self._scores = np.zeros(capacity if rule and rule.by_rank else 0)
        self._sorted = self._scores[:0].copy()
        self._highest = 1.0  # the highest weight yet given
        self._changes = 0  # how often ranked priorities have been changed

    def __len__(self) -> int:
        return min(self.added, len(self.rows))

    def add(self, rows: np.ndarray) -> None:
        """Store rows, over the oldest ones once the buffer is full."""
        slots = np.arange(self.added, self.added + len(rows)) % len(self.rows)
        self.rows[slots] = rows
        self.added += len(rows)
        if self._rule:
            self._tree.assign(slots, np.full(len(slots), self._highest))
            if self._rule.by_rank:
                self._scores[slots] = np.inf

    def batches(self, count: int, size: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
        """Give the slots of `count` batches, drawn with replacement. Each follows the priorities of its time."""
        if self._rule:
            return (self._tree.draw(size, rng) for _ in range(count))
        return iter((rng.random((count, size)) * len(self)).astype(np.int64))  # faster than `integers` at these sizes

    def importance(self, slots: np.ndarray, beta: float) -> np.ndarray:
        """Return (1 / (C P(i)))^beta for drawn slots, divided by the largest of them."""
        weights = self._tree.weights.take(slots)
        return (weights[weights.argmin()] / weights) ** beta

    def prioritise(self, slots: np.ndarray, errors: np.ndarray, advantages: np.ndarray) -> None:
        """Give drawn slots new priorities."""
        assert self._rule
        priorities = self._rule.score(errors, advantages)
        if self._rule.by_rank:
            self._scores[slots] = priorities
            self._changes += 1
            if self._changes % RANKING_PERIOD == 0 or len(self) > 2 * len(self._sorted):
                self._rank_all()
                return
            priorities = 1 / (len(self._sorted) + 1 - self._sorted.searchsorted(priorities, "right"))
        weights = np.power(priorities, self._alpha, dtype=np.float64)
        self._highest = max(self._highest, float(weights[weights.argmax()]))
        self._tree.assign(slots, weights)

    def _rank_all(self) -> None:
        order = self._scores[: len(self)].argsort()
        self._sorted = self._scores[order]
        ranks = np.arange(len(order), 0, -1.0)
        ranks[np.isinf(self._sorted)] = 1  # rows that were never drawn keep the highest priority
        self._tree.weights[order] = ranks**-self._alpha
        self._tree.rebuild()

    def state(self) -> Stored:
        """Return everything that `restore` needs."""
        return {
            "rows": self.rows[: len(self)],
            "added": self.added,
            "weights": self._tree.weights[: len(self)],
            "scores": self._scores[: len(self)],
            "sorted": self._sorted,
            "highest": self._highest,
            "changes": self._changes,
        }

    def restore(self, state: Stored) -> None:
        """Go on from a `state`."""
        for target, name in ((self.rows, "rows"), (self._tree.weights, "weights"), (self._scores, "scores")):
            target[: len(state[name])] = state[name]
        self._tree.rebuild()
        self.added, self._sorted = state["added"], state["sorted"]
        self._highest, self._changes = state["highest"], state["changes"]
