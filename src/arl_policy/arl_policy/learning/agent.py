"""An agent as the schedule sees it, and what the off-policy and on-policy ones have in common."""

import abc
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from arl_common.seeding import generator
from arl_policy.learning.compiler import compiled
from arl_policy.learning.networks import Layers
from arl_policy.learning.settings import LearningSettings
from arl_policy.learning.state import Stored

State = Any  # a NamedTuple of tensors: all that a learner's updates change


@dataclass(frozen=True)
class Learner(abc.ABC):
    """The shape of an agent's networks, and its updates. It holds no values, so one compilation serves all agents."""

    observation_size: int
    action_size: int
    hidden: tuple[int, ...]

    @abc.abstractmethod
    def initial(self, settings: LearningSettings, rng: np.random.Generator) -> State:
        """Return an untrained state. Agents that share a critic share the fields named `critics...` and `targets`."""

    @abc.abstractmethod
    def policy(self, state: State) -> Layers:
        """Return, in numpy, the layers of `networks.actor_network` with which to act."""

    @abc.abstractmethod
    def value(self, state: State, observations: np.ndarray, noise: np.ndarray | None) -> np.ndarray:
        """Return V(s): one sample, given standard normal `noise`, or else the value of the policy's mean action."""

    @abc.abstractmethod
    def agent(self, name: str, settings: LearningSettings, partner: "Agent | None" = None) -> "Agent":
        """Return an agent that holds a state of this learner, stores transitions, and makes the updates."""

    def load(self, state: State, stored: Stored) -> None:
        """Copy stored arrays into the fields of an untrained `state` that have their names."""
        for name, values in stored.items():
            if name not in state._fields or getattr(state, name).shape != values.shape:
                raise ValueError(f"the stored {name} belongs to another learner, or to networks of another size")
            getattr(state, name).copy_(torch.tensor(values))


class Agent(abc.ABC):
    """Stores transitions and learns from them. Actions are in [-1, 1].

    With `shared_critic`, the learner's last input tells the agents apart, and the second one has a `partner`.
    """

    def __init__(self, name: str, learner: Learner, settings: LearningSettings, partner: "Agent | None") -> None:
        torch.set_num_threads(1)  # faster at these sizes, and a run does not depend on the number of cores
        self.name = name
        self.learner = learner
        self._settings = settings
        self._rng = generator(settings.seed, name)
        self.updates = self._inherited = 0
        self.report: dict[str, float] = {}  # of the last update
        self.learning_rate = settings.learning_rate
        self._mark: float | None = None  # the input by which a shared critic tells the agents apart
        if settings.shared_critic:
            self._mark = -1.0 if partner else 1.0
        state = learner.initial(settings, self._rng)
        own = {field: tensor.to(settings.device) for field, tensor in state._asdict().items()}
        if partner:
            for field in own:
                if field.startswith(("critics", "targets")):
                    own[field] = getattr(partner.tensors, field)
        self.tensors: State = type(state)(**own)

    def _bind(self, update: Callable[[State, Any], None], host: Any, outputs: int) -> Callable[[], object]:
        """Return a call of `update` on the state and on the tensors of `host`, whose last `outputs` it writes."""
        inputs = [tensor.to(self._settings.device) for tensor in host]
        tensors = [*self.tensors, *inputs]
        split = len(self.tensors)

        def flat(*values: Tensor) -> None:
            update(type(self.tensors)(*values[:split]), type(host)(*values[split:]))

        if not getattr(update, "__name__", "").isidentifier():
            raise TypeError("an update must be a method with a name of its own, by which its compiled form is kept")
        kinds = type(self.learner).__mro__
        name = f"{self.learner!r} {update.__name__}"
        call = compiled(flat, tensors, name, kinds) if self._settings.compile else partial(flat, *tensors)

        def call_with_copies() -> None:
            torch._foreach_copy_(inputs[:-outputs], list(host[:-outputs]))
            call()
            torch._foreach_copy_(list(host[-outputs:]), inputs[-outputs:])

        return call if self._settings.device == "cpu" else call_with_copies

    @property
    def version(self) -> int:
        """Rises with each change of the weights."""
        return self._inherited + self.updates

    @property
    def acts_at_random(self) -> bool:
        """Whether it gathers experience by uniformly random actions, as it does until it has learned anything."""
        return self.version == 0

    @property
    def weights(self) -> np.ndarray:
        """The flat parameters of `networks.actor_network`."""
        (weights, biases), *rest = self.learner.policy(self.tensors)
        if self._mark:  # an input that never changes is part of the bias
            weights, biases = weights[:, :-1], biases + self._mark * weights[:, -1:]
        return np.concatenate([part.ravel() for layer in ((weights, biases), *rest) for part in layer])

    def _seen(self, observations: np.ndarray) -> np.ndarray:
        return np.pad(observations, ((0, 0), (0, 1)), constant_values=self._mark) if self._mark else observations

    def value(self, observations: np.ndarray, sampled: bool = True) -> np.ndarray:
        """Return a value (n,) for each observation (n, size): one sample of V(s), or that of the mean action."""
        shape = (len(observations), self.learner.action_size)
        noise = self._rng.standard_normal(shape, np.float32) if sampled else None
        return self.learner.value(self.tensors, self._seen(observations), noise)

    def store(
        self,
        observations: np.ndarray,
        actions: np.ndarray,
        next_observations: np.ndarray,
        rewards: np.ndarray,
        terminal: np.ndarray,
        worlds: np.ndarray,
        learning: bool,
    ) -> None:
        """Take in one transition from each of `worlds`. `learning` tells whether it is this agent's phase."""
        parts = (self._seen(observations), actions, self._seen(next_observations), rewards[:, None], terminal[:, None])
        rows = np.concatenate(parts, 1, dtype=np.float32)
        if not math.isfinite(rows.sum()):
            names = ("observation", "action", "next observation", "reward")
            bad = [name for name, part in zip(names, parts, strict=False) if not np.isfinite(part).all()]
            raise FloatingPointError(f"the {self.name} was given a non-finite {' and '.join(bad) or 'transition'}")
        self._keep(rows, worlds, learning)

    @abc.abstractmethod
    def _keep(self, rows: np.ndarray, worlds: np.ndarray, learning: bool) -> None:
        """Keep rows of observation, action, next observation, reward and terminal flag."""

    @abc.abstractmethod
    def learn(self, round_over: bool = False) -> None:
        """Make the updates that are due. It is called after each step, and once more when every episode has ended."""

    def _note(self, names: Sequence[str], values: Sequence[float]) -> None:
        self.report = dict(zip(names, values, strict=True))
        for name, value in self.report.items():
            if not math.isfinite(value):
                raise FloatingPointError(f"the {self.name}'s {name} is not finite in update {self.updates}")

    def anneal(self, steps: int, episodes: int) -> None:
        """Set the learning rate for this point of the run."""
        self.learning_rate = self._settings.rate_at(steps)

    def state(self) -> Stored:
        """Return everything that `restore` needs, and the weights with which the agent acts."""
        return {
            "learner": {name: tensor.numpy(force=True) for name, tensor in self.tensors._asdict().items()},
            "weights": self.weights,
            "rng": self._rng.bit_generator.state,
            "report": self.report,
            "updates": self.updates,
            "inherited": self._inherited,
        }

    def restore(self, state: Stored) -> None:
        """Go on from a `state`."""
        self.learner.load(self.tensors, state["learner"])
        self._rng.bit_generator.state = state["rng"]
        self.report = state["report"]
        self.updates, self._inherited = state["updates"], state["inherited"]

    def inherit(self, state: Stored, transitions: bool) -> None:
        """Begin with the learner of another agent's `state`, and perhaps with its newest transitions."""
        learned = {name: values for name, values in state["learner"].items() if name != "log_noise"}  # a setting
        self.learner.load(self.tensors, learned)
        self._inherited = state["inherited"] + state["updates"]
