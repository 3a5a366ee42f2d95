"""A guard against a late collapse. On a long way out, a policy that stalls at one bend fails from everywhere before it.

That comes and goes during training, so a run that happens to end in such a spell goes back to its best networks.
"""

import logging

from arl_policy.learning.agent import Agent
from arl_policy.learning.state import Stored
from arl_policy.training.practice import GOOD, Practice

EVERY = 25_000  # steps between two checks
COLLAPSE = 0.05  # of the practice cases, by which the last policy must fall short of the best


class Fallback:
    """Keeps the protagonist's networks as they were when they did best in practice, once that is good."""

    def __init__(self, practice: Practice, agent: Agent, stored: Stored) -> None:
        """Go on from the `best` that a resumed run has `stored`; for a new run, that is empty."""
        self._practice, self._agent, self.best = practice, agent, stored

    def note(self, steps_before: int, steps: int) -> None:
        """Take in a round. The checks go by steps, so that a run repeats exactly."""
        if steps // EVERY > steps_before // EVERY:
            success = self._practice.success(self._agent.weights)
            if success >= self.best.get("success", GOOD):
                networks = {
                    name: tensor.numpy(force=True).copy() for name, tensor in self._agent.tensors._asdict().items()
                }
                self.best = {"success": success, "steps": steps, "networks": networks}

    def conclude(self) -> None:
        """Go back to the best networks if the last ones are plainly worse."""
        if self.best and (last := self._practice.success(self._agent.weights)) < self.best["success"] - COLLAPSE:
            self._agent.learner.load(self._agent.tensors, self.best["networks"])
            logging.getLogger(__name__).warning(
                "The last policy freed only %.0f%% of the practice cases, so that of step %s is kept (%.0f%%).",
                100 * last,
                f"{self.best['steps']:,}",
                100 * self.best["success"],
            )
