"""Priority rules. Each turns absolute TD errors and advantages, Q(s, a) - V(s), into positive priorities."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from arl_policy.learning.plugins import find

EPSILON = 1e-6
ADVANTAGE_BOUND = 10.0


class Rule(NamedTuple):
    """With `by_rank`, a transition's priority is one over the rank of its score among all that are stored."""

    score: Callable[[np.ndarray, np.ndarray], np.ndarray]
    by_rank: bool = False


def td_error(errors: np.ndarray, advantages: np.ndarray) -> np.ndarray:
    """Prioritised experience replay (Schaul et al., 2016)."""
    return errors + EPSILON


def exponential_advantage(errors: np.ndarray, advantages: np.ndarray) -> np.ndarray:
    """Advantage-based experience replay, bounded."""
    return np.exp(np.minimum(np.maximum(advantages, -ADVANTAGE_BOUND), ADVANTAGE_BOUND))


def positive_advantage(errors: np.ndarray, advantages: np.ndarray) -> np.ndarray:
    """ABER_MAX, which all but drops transitions that did worse than expected."""
    return np.maximum(advantages, EPSILON)


RULES = {
    "per": Rule(td_error),
    "per_rank": Rule(td_error, by_rank=True),
    "aber": Rule(exponential_advantage),
    "aber_max": Rule(positive_advantage),
}


def rule_named(replay: str) -> Rule | None:
    """Return the rule of a `replay` setting; None for uniform draws."""
    name = replay.removesuffix("_w")
    if name == "uniform":
        return None
    return RULES.get(name) or find("replay", name, Rule)
