"""What a trainer, a batch of worlds and two policies tell each other, whatever the task.

Each record mirrors the message of its name in `arl_interfaces`.
"""

from typing import NamedTuple

import numpy as np

PROTAGONIST, ADVERSARY = 0, 1
RIVALS = 3  # both at once: the adversary's action is added to the protagonist's
ROLES = ("protagonist", "adversary")
NO_STARTS = np.empty((0, 0))


class EpisodeRequest(NamedTuple):
    """Trainer to worlds: let `role` make its move number `move` (from 1) in each world where its turn goes on."""

    episode: int  # counts batches of episodes; random generators are seeded by it
    role: int
    move: int
    reset: bool = False  # whether to go to `starts` first; if not, the worlds go on from where they are
    starts: np.ndarray = NO_STARTS  # (n, state size)
    reset_only: bool = False  # whether to make no move after that
    exploring: bool = False  # whether the turn goes on in a world whose move is refused
    at_random: bool = False  # whether `role` acts uniformly at random, and not by its weights
    weights_version: int = 0  # of the weights by which it acts otherwise
    rival_at_random: bool = False  # these two are the same for the adversary, if `role` is RIVALS
    rival_version: int = 0


class Observations(NamedTuple):
    """Worlds to a policy: act on each row of `observations` (n, size)."""

    observations: np.ndarray
    episode: int = 0
    attempt: int = 0  # how many of its moves a shield has turned down in this step
    at_random: bool = False
    weights_version: int = 0


class Weights(NamedTuple):
    """Trainer to a policy: the actor's flat parameters, and how many updates are behind them."""

    version: int
    weights: np.ndarray
