"""An off-policy agent: a learner, its replay buffer, and the updates that it is owed."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from gymnasium.spaces import Box

from arl_policy.learning import sac
from arl_policy.learning.compiler import compiled
from arl_policy.learning.networks import NUMPY
from arl_policy.learning.priorities import RULES
from arl_policy.learning.replay import Replay
from arl_policy.learning.settings import FINAL_RATE, LearningSettings
from arl_policy.learning.state import Stored
from rade_sim.seeding import generator


class Agent:
    """Stores transitions and learns from them. Actions are in [-1, 1]."""

    def __init__(self, name: str, observation_space: Box, action_space: Box, settings: LearningSettings) -> None:
        torch.set_num_threads(1)  # faster at these sizes, and a run does not depend on the number of cores
        self.name, self._settings, self._rng = name, settings, generator(settings.seed, name)
        self.learner = learner = sac.Sac(observation_space.shape[0], action_space.shape[0], settings.hidden)
        columns = 2 * learner.observation_size + learner.action_size + 2
        rule = RULES.get(settings.replay.removesuffix("_w"))
        self.replay = Replay(settings.buffer, columns, rule, settings.priority_alpha)
        self._prioritised, self._weighted = rule is not None, settings.replay.endswith("_w")
        self.updates = self._inherited = self._credit = 0
        self._beta = settings.priority_beta

        rates = [settings.learning_rate, settings.gamma, settings.tau, settings.target_entropy * learner.action_size]
        host = sac.Inputs(
            rates=torch.tensor(rates),
            rows=torch.zeros(settings.batch, columns),
            weights=torch.ones(settings.batch),
            chance=torch.zeros(2, settings.batch, learner.action_size),
            scores=torch.zeros(2, settings.batch),
            report=torch.zeros(len(sac.REPORT)),
        )
        self._rates, self._rows, self._weights, self._chance, self._scores, self._report = (t.numpy() for t in host)
        self.tensors = sac.State(*(t.to(settings.device) for t in learner.initial(settings.temperature, self._rng)))
        self._update = self._bind(host)

    def _bind(self, host: sac.Inputs) -> Callable[[], object]:
        """Return a call that makes one update from the arrays of `host`."""
        inputs = sac.Inputs(*(tensor.to(self._settings.device) for tensor in host))
        tensors, split = [*self.tensors, *inputs], len(self.tensors)

        def update(*flat: torch.Tensor) -> None:
            self.learner.update(sac.State(*flat[:split]), sac.Inputs(*flat[split:]))

        call = compiled(update, tensors, repr(self.learner)) if self._settings.compile else partial(update, *tensors)

        def call_with_copies() -> None:
            torch._foreach_copy_(inputs[:-2], host[:-2])
            call()
            torch._foreach_copy_(host[-2:], inputs[-2:])

        return call if self._settings.device == "cpu" else call_with_copies

    @property
    def version(self) -> int:
        """The number of updates behind the weights, those of an inherited learner included."""
        return self._inherited + self.updates

    @property
    def weights(self) -> np.ndarray:
        """The actor's flat parameters, to be copied before the next update."""
        return self.tensors.actor.numpy(force=True)

    @property
    def report(self) -> dict[str, float]:
        """The losses, entropy and temperature of the last update; NaN before the first."""
        return dict(zip(sac.REPORT, self._report.tolist() if self.updates else [math.nan] * 4, strict=True))

    def store(
        self,
        observations: np.ndarray,
        actions: np.ndarray,
        next_observations: np.ndarray,
        rewards: np.ndarray,
        terminal: np.ndarray,
        earn_updates: bool,
    ) -> None:
        """Keep a batch of transitions. With `earn_updates`, each one past the warm-up is worth its updates."""
        parts = (observations, actions, next_observations, rewards[:, None], terminal[:, None])
        rows = np.concatenate(parts, 1, dtype=np.float32)
        if not math.isfinite(rows.sum()):
            names = ("observation", "action", "next observation", "reward")
            bad = [name for name, part in zip(names, parts, strict=False) if not np.isfinite(part).all()]
            raise FloatingPointError(f"the {self.name} was given a non-finite {' and '.join(bad) or 'transition'}")
        self.replay.add(rows)
        if earn_updates:
            self._credit += min(len(rows), max(0, self.replay.added - self._settings.warmup))

    def anneal(self, steps: int, episodes: int) -> None:
        """Set the learning rate and the importance exponent for this point of the run."""
        settings = self._settings
        if settings.decay_steps:
            self._rates[0] = settings.learning_rate * (1 - (1 - FINAL_RATE) * min(1, steps / settings.decay_steps))
        self._beta = settings.priority_beta + (1 - settings.priority_beta) * min(1, episodes / settings.beta_episodes)

    def learn(self) -> None:
        """Make the updates that stored transitions have earned."""
        count = int(self._credit * self._settings.updates_per_step) - self.updates
        if count <= 0:
            return
        replay, rng, batch = self.replay, self._rng, self._settings.batch
        torch.set_flush_denormal(True)  # Adam's moments of idle units decay into denormals, which are slow
        try:
            for slots in replay.batches(count, batch, rng):
                replay.rows.take(slots, 0, self._rows, "clip")
                rng.random(None, np.float32, self._chance)
                if self._weighted:
                    self._weights[:] = replay.importance(slots, self._beta)
                self._update()
                self.updates += 1
                if not math.isfinite(sum(self._report.tolist())):
                    source = next(name for name, value in self.report.items() if not math.isfinite(value))
                    raise FloatingPointError(f"the {self.name}'s {source} is not finite in update {self.updates}")
                if self._prioritised:
                    replay.prioritise(slots, self._scores[0], self._scores[1])
        finally:
            torch.set_flush_denormal(False)

    def value(self, observations: np.ndarray, soft: bool = True) -> np.ndarray:
        """Return one sample of the soft state value, or the critics' lower value of the policy's mean action."""
        actor = self.learner.actor.layers(self.tensors.actor.numpy(force=True))
        critics = self.learner.critics.layers(self.tensors.critics.numpy(force=True))
        shape = (len(observations), self.learner.action_size)
        noise = self._rng.standard_normal(shape, np.float32) if soft else np.zeros(shape, np.float32)
        temperature = math.exp(self.tensors.log_temperature.item()) if soft else 0.0
        values: np.ndarray = sac.soft_value(NUMPY, actor, critics, temperature, observations, noise)[0]
        return values

    def state(self) -> Stored:
        """Return everything that `restore` needs."""
        return {
            "learner": {name: tensor.numpy(force=True) for name, tensor in self.tensors._asdict().items()},
            "replay": self.replay.state(),
            "rng": self._rng.bit_generator.state,
            "report": self._report,
            "updates": self.updates,
            "inherited": self._inherited,
            "credit": self._credit,
        }

    def restore(self, state: Stored) -> None:
        """Go on from a `state`."""
        self._load_learner(state)
        self.replay.restore(state["replay"])
        self._rng.bit_generator.state, self._report[:] = state["rng"], state["report"]
        self.updates, self._inherited, self._credit = state["updates"], state["inherited"], state["credit"]

    def inherit(self, state: Stored, transitions: bool) -> None:
        """Begin with the learner of another agent's `state`, and perhaps with its newest transitions."""
        self._load_learner(state)
        self._inherited = state["inherited"] + state["updates"]
        if transitions:
            oldest_first = np.roll(state["replay"]["rows"], -state["replay"]["added"], axis=0)
            self.replay.add(oldest_first[-self._settings.buffer :])

    def _load_learner(self, state: Stored) -> None:
        for name, tensor in self.tensors._asdict().items():
            tensor.copy_(torch.tensor(state["learner"][name]))
