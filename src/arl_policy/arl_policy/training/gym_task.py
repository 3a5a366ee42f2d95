"""A Gymnasium environment as a run's task, and the evaluation of a policy in it."""

import contextlib
from collections.abc import Iterator
from typing import Any

import numpy as np

from arl_common.protocol import ADVERSARY, PROTAGONIST
from arl_common.rollout import rollout
from arl_common.seeding import generator
from arl_policy.evaluation.episodes import TEST_EPISODES, wilson_interval
from arl_policy.learning.actor import Actor
from arl_policy.learning.networks import actor_network
from arl_policy.learning.state import Stored
from arl_policy.learning.worlds import Worlds
from arl_policy.runs.folder import Run
from arl_policy.runs.policy_file import read_policy, write_policy
from arl_policy.worlds.gym import GymWorlds, suitable_environment

SIDE_BY_SIDE = 50  # copies of an environment in an evaluation
_EVALUATION_EPISODES = 2**40  # no run gets so far, so evaluation repeats none of training's resets


class GymTask:
    """The `Task` of a run that trains on a Gymnasium environment."""

    def __init__(self, run: Run) -> None:
        self._run = run
        self._name = str(run.settings.env)
        self.env = suitable_environment(run.settings)
        self.problem = self.env.problem()
        self.horizon = int(run.settings.horizon or self.env.time_limit or 0)
        self._contract = {"env": self._name, "sizes": [self.env.observation_size, self.env.action_size]}

    def worlds(self) -> contextlib.AbstractContextManager[Worlds]:
        """Open copies of the environment."""
        settings = self._run.settings
        network = actor_network(self.env.observation_size, self.env.action_size, settings.hidden)
        actors = [Actor(role, network, 1.0, settings.seed, sampled=True) for role in (PROTAGONIST, ADVERSARY)]
        worlds = GymWorlds(self._name, settings.worlds, actors, self.horizon, settings.adversary_step, settings.seed)
        return contextlib.closing(worlds)

    def state(self) -> Stored:
        """Return what the checkpoint keeps of the task, which is nothing."""
        return {}

    def practice(self) -> None:
        """Return nothing, as an environment's steps may be costly."""

    def save_policy(self, weights: np.ndarray) -> None:
        """Write the protagonist's weights, with what they were trained for."""
        write_policy(self._run.policy, weights, self._run.settings.hidden, self._contract)

    def actor(self, seed: int = 0, sampled: bool = False) -> Actor:
        """Return the saved policy."""
        sizes = self.env.observation_size, self.env.action_size
        return read_policy(self._run.policy, self._contract, sizes, 1.0, seed, sampled)

    def play(self, starts: np.ndarray, seed: int = 0, sampled: bool = False) -> Iterator[tuple[float, bool | None]]:
        """Give the return of an episode from each start, and whether it succeeded, if the environment says."""
        count = min(len(starts), SIDE_BY_SIDE)
        with contextlib.closing(
            GymWorlds(self._name, count, [self.actor(seed, sampled)], self.horizon, 0, seed)
        ) as worlds:
            for first in range(0, len(starts), count):
                batch = starts[first : first + count]
                returns = np.zeros(len(batch))
                for step in rollout(worlds, _EVALUATION_EPISODES + first, PROTAGONIST, batch):
                    returns[step.worlds] += step.rewards
                yield from zip(returns.tolist(), (copy.succeeded for copy in worlds.copies), strict=False)

    def summary(self, starts: np.ndarray, seed: int = 0, sampled: bool = False) -> dict[str, Any]:
        """Return the mean return with its standard deviation, and the success rate if there is one."""
        returns, successes = zip(*self.play(starts, seed, sampled), strict=True)
        summary: dict[str, Any] = {
            "count": len(starts),
            "mean_return": float(np.mean(returns)),
            "return_deviation": float(np.std(returns)),
        }
        if any(success is not None for success in successes):
            won = sum(map(bool, successes))
            summary |= {"successes": won, "success": won / len(starts), "interval": wilson_interval(won, len(starts))}
        return summary

    def starts(self) -> dict[str, np.ndarray]:
        """Return the training starts, or TEST_EPISODES of the environment's own resets; and its test starts."""
        train = self.env.starts if self.env.starts.size else np.empty((TEST_EPISODES, 0))
        return {"train": train} if self.env.test_starts is None else {"train": train, "test": self.env.test_starts}

    def judge(self) -> dict[str, Any]:
        """Evaluate from each set of starts, and all over a plane that the environment offers as its `survey`."""
        starts = self.starts()
        seed = self._run.settings.seed
        result: dict[str, Any] = {"starts": {name: self.summary(states) for name, states in starts.items()}}
        if "test" in starts:
            result["sampled_test"] = self.summary(
                generator(seed, "test episodes").choice(starts["test"], TEST_EPISODES), seed, True
            )
        survey = self.env.survey
        if survey is not None:
            successes = [int(bool(success)) for _, success in self.play(survey.reshape(-1, 2))]
            result["map"] = {
                "corners": [survey[0, 0].tolist(), survey[-1, -1].tolist()],
                "success": np.reshape(successes, survey.shape[:2]).tolist(),
                "walls": [] if self.env.walls is None else self.env.walls.tolist(),
                "starts": starts["train"].tolist(),
            }
        return result
