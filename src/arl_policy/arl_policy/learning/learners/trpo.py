"""Trust region policy optimisation (Schulman et al., 2015)."""

from arl_policy.learning.learners.npg import Npg
from arl_policy.learning.on_policy import Descend, Samples, State
from arl_policy.learning.settings import LearningSettings

SHRINK, TRIES = 0.8, 10


class Trpo(Npg):
    """The natural gradient's step, shortened until it keeps the true bound and improves the surrogate."""

    def improve(self, state: State, samples: Samples, settings: LearningSettings, descend: Descend) -> None:
        """Take the longest step that passes, or none."""
        step = self.natural_step(state.actor, samples, settings.kl)
        old = self.gaussian(state.actor, samples.observations)
        before = self.surrogate(state.actor, samples)
        for attempt in range(TRIES):
            actor = state.actor + SHRINK**attempt * step
            within_bound = self.divergence(old, actor, samples.observations) <= settings.kl
            if within_bound and self.surrogate(actor, samples) > before:
                state.actor.copy_(actor)
                return
