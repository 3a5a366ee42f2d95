"""A scene's policy as an agent in `Rade-v0`."""

from typing import Any

import numpy as np
from gymnasium.spaces import Box

from arl_common.protocol import Observations
from arl_policy.runs.folder import Run
from arl_policy.runs.policy_file import load_actor
from arl_policy.worlds.gym_environment import flat_observation
from rade_sim.task.rules import Rules
from rade_sim.task.settings import PLAIN, TaskSettings
from rade_sim.task.state import JOINT_COUNT


class RadePolicy:
    """Acts in a `Rade-v0` that has the run's own settings, or that has none. The observation's size tells which."""

    def __init__(self, run: Run) -> None:
        self._own, self._plain = Rules(run.scene, run.settings), Rules(run.scene, TaskSettings(**PLAIN))
        self._actor = load_actor(run.policy, self._own)

    def __call__(self, observation: Any) -> np.ndarray:
        """Return the mean action (7,) for one observation."""
        own, plain = self._own, self._plain
        if np.size(observation) == plain.observer.size != own.observer.size:
            return self._in_plain_terms(np.ravel(observation))
        seen = flat_observation(Box(-np.inf, np.inf, (own.observer.size,)), observation)[None]
        shares = self._actor(Observations(seen)) / own.max_delta
        return (own.twists.actions(seen, shares) if own.twists else shares)[0]

    def _in_plain_terms(self, observation: np.ndarray) -> np.ndarray:
        """Work out the policy's own observation from the joints, and shorten its move to the environment's step."""
        joints = observation[None, :JOINT_COUNT].astype(float)
        centres = self._plain.observer.columns("held_centre_from_fixed_centre")
        if not np.allclose(self._plain.observer(joints)[0, centres], observation[centres], atol=1e-3):
            raise ValueError(
                "observation: is not of the run's scene as written; make Rade-v0 with scene=run.scene and"
                " **run.settings.task_values()"
            )
        shares = self._actor(Observations(self._own.observer(joints)))[0] / self._plain.max_delta
        return shares / max(1, np.abs(shares).max())
