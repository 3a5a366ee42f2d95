"""Start selection: where an episode sets out, and what the adversary is paid for moving on from there."""

from typing import TYPE_CHECKING

import numpy as np

from arl_policy.learning.agent import Agent
from arl_policy.learning.worlds import Problem

if TYPE_CHECKING:
    from arl_policy.curriculum.archive import Archive
    from arl_policy.curriculum.cases import RandomCases


class Chooser:
    """Fixed starts, and the interface of every other way to choose them."""

    moves = False  # whether the adversary takes a turn
    learns = False  # whether it is an agent, paid by `reward`; if not, it moves uniformly at random
    pushes = False  # whether it is an agent that disturbs each of the protagonist's moves, and is paid the opposite

    def __init__(self, problem: Problem, protagonist: Agent, archive: "Archive | RandomCases | None") -> None:
        self.problem, self.protagonist, self.archive = problem, protagonist, archive

    def origins(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Return the states (count, state size) at which episodes begin."""
        if self.archive:
            return self.archive.for_episodes(count, rng)
        return self.problem.starts[(rng.random(count) * len(self.problem.starts)).astype(np.int64)]

    def reward(self, states: np.ndarray, observations: np.ndarray) -> np.ndarray:
        """Return the adversary's reward (n,) for reaching each of n states, which have these observations."""
        return np.zeros(len(states))

    def least_reward(self) -> float:
        """Return a lower bound on `reward` that is not positive; minus infinity if none is known."""
        return 0.0

    def prospects(self, states: np.ndarray, observations: np.ndarray) -> np.ndarray:
        """Return what the protagonist expects of each state: 0 for sure failure, 1 for what a training start brings.

        Shaping pays more from further back, which would make the hardest states look best, so it is taken out.
        """
        problem = self.problem
        count = len(states)
        worst = problem.failure_value
        values = self.protagonist.value(np.vstack([observations, problem.start_observations]), sampled=False)
        values = values - problem.shaping_left(np.vstack([states, problem.starts]))
        return (values[:count] - worst) / max(values[count:].mean() - worst, 0.1)


class RandomAdversary(Chooser):
    """A random walk of clear moves."""

    moves = True


class ValueAdversary(Chooser):
    """The thesis's adversary, which seeks the states that the protagonist values least."""

    moves = learns = True

    def reward(self, states: np.ndarray, observations: np.ndarray) -> np.ndarray:
        """Return -V of the protagonist, with V held to the range of the task's returns."""
        return -self.protagonist.value(observations).clip(*self.problem.value_range)

    def least_reward(self) -> float:
        """Return minus the greatest return, if that is positive."""
        return min(0.0, -self.problem.value_range[1])


class FrontierAdversary(Chooser):
    """Seeks states that the protagonist can learn from: neither as easy as the training starts, nor hopeless."""

    moves = learns = True

    def reward(self, states: np.ndarray, observations: np.ndarray) -> np.ndarray:
        """Return the learnability p (1 - p) of Rutherford et al. (2024), raised so that easier states still differ."""
        p = self.prospects(states, observations)
        return np.maximum(4 * p * (1 - p) + 0.5, 0)


class Rarl(Chooser):
    """Robust adversarial reinforcement learning (Pinto et al., 2017): fixed starts, and a zero-sum game."""

    pushes = True


CHOOSERS = {
    "none": Chooser,
    "random": RandomAdversary,
    "value": ValueAdversary,
    "frontier": FrontierAdversary,
    "rarl": Rarl,
}
