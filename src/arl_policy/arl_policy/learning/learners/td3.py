"""Twin delayed DDPG (Fujimoto et al., 2018)."""

from collections.abc import Callable

from torch import Tensor

from arl_policy.learning.gradients import standard_normal
from arl_policy.learning.learners.ddpg import Ddpg, State
from arl_policy.learning.off_policy import Inputs

TARGET_NOISE, TARGET_NOISE_LIMIT = 0.2, 0.5


class Td3(Ddpg):
    """DDPG with two critics, noise on the target's action, and an actor that learns at every second update."""

    CRITICS = 2

    def target_actions(self, actions: Tensor, inputs: Inputs) -> Tensor:
        """Return the target actor's actions (batch, action size), with clipped Gaussian noise."""
        noise = TARGET_NOISE * standard_normal(inputs.chance)[0]
        return (actions + noise.clip(-TARGET_NOISE_LIMIT, TARGET_NOISE_LIMIT)).clip(-1, 1)

    def cycle(self) -> list[Callable[[State, Inputs], None]]:
        """Return the two kinds of update."""
        return [self.update_critics, self.update]
