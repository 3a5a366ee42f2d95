"""On-policy learning, as Algorithm 2 has it: fresh rollouts, their advantages, and a value function."""

import abc
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from arl_common.jit import kernel
from arl_policy.learning.agent import Agent, Learner
from arl_policy.learning.gradients import TORCH, adam, adam_clock, flat_gradient, with_moments
from arl_policy.learning.networks import NUMPY, Layers, Mlp, forward, with_spread
from arl_policy.learning.settings import LearningSettings
from arl_policy.learning.state import Stored

_EDGE = 1 - 1e-6  # of actions, whose inverse tanh must be finite


class State(NamedTuple):
    """Everything that an update changes. Each `_mean` and `_square` is one of Adam's moments."""

    actor: Tensor  # the network of the means, then one log standard deviation for each action
    actor_mean: Tensor
    actor_square: Tensor
    actor_decays: Tensor
    critics: Tensor
    critics_mean: Tensor
    critics_square: Tensor
    critics_decays: Tensor


class Inputs(NamedTuple):
    """What a step on a minibatch reads, and where it reports."""

    rates: Tensor  # learning rate, PPO's clip range
    rows: Tensor  # (batch, columns), which `OnPolicy.samples` takes apart
    report: Tensor  # out: the loss


class Samples(NamedTuple):
    """Transitions of the present policy."""

    observations: Tensor
    raw_actions: Tensor  # before the tanh, where the policy is a plain Gaussian
    log_densities: Tensor
    advantages: Tensor  # with mean 0 and variance 1 over the rollouts
    returns: Tensor


Descend = Callable[[Callable[[State, Inputs], None]], float]  # takes a step on each minibatch of each epoch


class OnPolicy(Learner):
    """A tanh-squashed Gaussian policy, and a value function. A learner adds the way to improve the policy."""

    @property
    def means(self) -> Mlp:
        """The policy's network."""
        return Mlp((self.observation_size, *self.hidden, self.action_size))

    @property
    def critic(self) -> Mlp:
        """The value function's network."""
        return Mlp((self.observation_size, *self.hidden, 1))

    @abc.abstractmethod
    def improve(self, state: State, samples: Samples, settings: LearningSettings, descend: Descend) -> None:
        """Change `state.actor` in place: in one piece, or by having `descend` make compiled steps."""

    def initial(self, settings: LearningSettings, rng: np.random.Generator) -> State:
        """Return an untrained state, whose mean action is all but zero everywhere."""
        means = self.means.initial(rng)
        for part in self.means.layers(means)[-1]:
            part *= 0.01
        actor = np.append(means, np.full(self.action_size, math.log(settings.noise), np.float32))
        clocks = torch.ones(2, 2, dtype=torch.float64)
        return State(
            *with_moments(actor), clocks[0].clone(), *with_moments(self.critic.initial(rng)), clocks[1].clone()
        )

    def policy(self, state: State) -> Layers:
        """Return the layers with which to act."""
        actor = state.actor.numpy(force=True)
        return with_spread(self.means.layers(actor), actor[-self.action_size :])

    def value(self, state: State, observations: np.ndarray, noise: np.ndarray | None) -> np.ndarray:
        """Return the value function's values."""
        return forward(NUMPY, self.critic.layers(state.critics.numpy(force=True)), observations)[0, :, 0]

    def gaussian(self, actor: Tensor, observations: Tensor) -> tuple[Tensor, Tensor]:
        """Return the means (n, actions) and log standard deviations (actions,)."""
        return forward(TORCH, self.means.layers(actor), observations)[0], actor[-self.action_size :]

    def log_densities(self, actor: Tensor, observations: Tensor, raw_actions: Tensor) -> Tensor:
        """Return log pi(a|s), but for terms that no parameter changes."""
        means, log_stds = self.gaussian(actor, observations)
        return (-0.5 * ((raw_actions - means) * (-log_stds).exp()) ** 2 - log_stds).sum(1)

    def ratios(self, actor: Tensor, samples: Samples) -> Tensor:
        """Return how much likelier each action is under `actor` than it was."""
        return (self.log_densities(actor, samples.observations, samples.raw_actions) - samples.log_densities).exp()

    def samples(self, rows: Tensor) -> Samples:
        """Split rows (n, observation size + action size + 3) into their named columns."""
        observations, raw_actions, rest = rows.split([self.observation_size, self.action_size, 3], 1)
        return Samples(observations, raw_actions, rest[:, 0], rest[:, 1], rest[:, 2])

    def fit_value(self, state: State, inputs: Inputs) -> None:
        """Take one step of Adam towards the returns."""
        samples = self.samples(inputs.rows)

        def loss(critic: Layers) -> tuple[Tensor, tuple[()]]:
            return 0.5 * ((forward(TORCH, critic, samples.observations)[0, :, 0] - samples.returns) ** 2).mean(), ()

        gradient, value, _ = flat_gradient(loss, self.critic.layers(state.critics))
        clock = adam_clock(state.critics_decays, inputs.rates[0])
        adam(state.critics, state.critics_mean, state.critics_square, gradient, clock)
        inputs.report.copy_(value[None])

    def agent(self, name: str, settings: LearningSettings, partner: Agent | None = None) -> "OnPolicyAgent":
        """Return an agent that makes this learner's updates from whole episodes of its present policy."""
        return OnPolicyAgent(name, self, settings, partner)


@kernel
def accumulate(errors: np.ndarray, successors: np.ndarray, decay: float) -> None:
    """Turn TD errors into generalised advantages (Schulman et al., 2016). An episode's last step has successor -1."""
    for k in range(len(errors) - 1, -1, -1):
        if successors[k] >= 0:
            errors[k] += decay * errors[successors[k]]


class OnPolicyAgent(Agent):
    """It keeps only the episodes of its own phases, and learns from them once, when it has `rollout` transitions."""

    learner: OnPolicy

    def __init__(self, name: str, learner: OnPolicy, settings: LearningSettings, partner: Agent | None) -> None:
        super().__init__(name, learner, settings, partner)
        self._rows: list[np.ndarray] = []
        self._previous: list[np.ndarray] = []  # for each row, the one before it in its episode, or -1
        self._count = 0
        self._latest = np.full(settings.worlds, -1)  # for each world, the newest row of its episode
        columns = learner.observation_size + learner.action_size + 3
        self._host = Inputs(torch.tensor([0, settings.clip]), torch.zeros(settings.batch, columns), torch.zeros(1))
        self._steps: dict[str, Callable[[], object]] = {}

    @property
    def acts_at_random(self) -> bool:
        """False: even the first rollouts must be the policy's own."""
        return False

    def _keep(self, rows: np.ndarray, worlds: np.ndarray, learning: bool) -> None:
        if learning:
            self._rows.append(rows)
            self._previous.append(self._latest[worlds])
            self._latest[worlds] = np.arange(self._count, self._count + len(rows))
            self._count += len(rows)

    def learn(self, round_over: bool = False) -> None:
        """Improve the policy and fit the value function, if enough whole episodes have come together."""
        if round_over:
            self._latest[:] = -1
        if not round_over or self._count < max(self._settings.rollout, self._settings.batch):
            return
        rows = self._prepared(np.concatenate(self._rows), np.concatenate(self._previous))
        self._rows, self._previous, self._count = [], [], 0
        self._host.rates[0] = self.learning_rate
        learner = self.learner
        samples = learner.samples(torch.from_numpy(rows).to(self._settings.device))
        learner.improve(self.tensors, samples, self._settings, lambda step: self._descend(step, rows))
        loss = self._descend(learner.fit_value, rows)
        self.updates += 1
        means, log_stds = learner.gaussian(self.tensors.actor, samples.observations[-self._settings.batch :])
        raw = means + log_stds.exp() * torch.tensor(self._rng.standard_normal(means.shape, np.float32)).to(means)
        entropy = (log_stds + 0.5 * math.log(2 * math.pi * math.e) + (1 - raw.tanh() ** 2 + 1e-6).log()).sum(1).mean()
        self._note(("critic loss", "entropy"), (loss, entropy.item()))

    def _prepared(self, rows: np.ndarray, previous: np.ndarray) -> np.ndarray:
        """Return the rows that `OnPolicy.samples` takes apart."""
        learner, settings = self.learner, self._settings
        size = learner.observation_size
        observations, actions, following = np.split(rows[:, :-2], [size, size + learner.action_size], axis=1)
        values, next_values = (learner.value(self.tensors, part.copy(), None) for part in (observations, following))
        advantages = rows[:, -2] + settings.gamma * (1 - rows[:, -1]) * next_values - values
        successors = np.full(len(rows), -1)
        successors[previous[previous >= 0]] = np.flatnonzero(previous >= 0)
        accumulate(advantages, successors, settings.gamma * settings.gae)
        raw = np.arctanh(actions.clip(-_EDGE, _EDGE))
        given = (torch.tensor(part, device=settings.device) for part in (observations, raw))
        log_densities = learner.log_densities(self.tensors.actor, *given).numpy(force=True)
        scaled = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
        return np.column_stack([observations, raw, log_densities, scaled, advantages + values])

    def _descend(self, step: Callable[[State, Inputs], None], rows: np.ndarray) -> float:
        if step.__name__ not in self._steps:
            self._steps[step.__name__] = self._bind(step, self._host, outputs=1)
        call = self._steps[step.__name__]
        batch = self._settings.batch
        minibatch = self._host.rows.numpy()
        for _ in range(self._settings.epochs):
            for slots in self._rng.permutation(len(rows))[: len(rows) // batch * batch].reshape(-1, batch):
                rows.take(slots, 0, minibatch, "clip")
                call()
        return self._host.report.item()

    def state(self) -> Stored:
        """Return everything that `restore` needs."""
        kept = {"rows": np.concatenate(self._rows), "forebears": np.concatenate(self._previous)} if self._rows else {}
        return super().state() | {"rollouts": kept}

    def restore(self, state: Stored) -> None:
        """Go on from a `state`."""
        super().restore(state)
        if kept := state["rollouts"]:
            self._rows = [kept["rows"]]
            self._previous = [kept["forebears"]]
            self._count = len(kept["rows"])
