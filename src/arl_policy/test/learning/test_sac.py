"""The compiled update against SAC written plainly with torch.nn and torch.optim."""

import copy
import os

import numpy as np
import pytest
import torch
from scipy import stats
from torch import nn
from torch.nn.utils import parameters_to_vector

from arl_policy.learning.gradients import TORCH, standard_normal
from arl_policy.learning.learners.sac import Sac
from arl_policy.learning.networks import NUMPY, sample
from arl_policy.runs.settings import resolve
from benchmarks import pendulum

THESIS = {"preset": "thesis-sac", "warmup": 1, "updates_per_step": 1, "temperature": 0.3}


def filled_agent(size=7, **settings):
    agent, rng = (
        Sac(size, 7, resolve(settings).hidden).agent("protagonist", resolve(settings)),
        np.random.default_rng(0),
    )
    observations, following = rng.normal(size=(2, 500, size))
    agent.store(
        observations, rng.uniform(-1, 1, (500, 7)), following, rng.normal(size=500), rng.random(500) < 0.3, None, False
    )
    return agent


def one_update(agent):
    row = agent.replay.rows[:1]
    size = agent.learner.observation_size
    agent.store(row[:, :size], row[:, size : size + 7], row[:, :size], row[:, -2], row[:, -1], None, learning=True)
    agent.learn()


def plain_network(layers, member):
    modules = []
    for weights, biases in layers:
        modules += [nn.Linear(*weights.shape[1:], dtype=torch.float64), nn.ReLU()]
        modules[-2].load_state_dict({"weight": weights[member].T, "bias": biases[member, 0]})
    return nn.Sequential(*modules[:-1])


class PlainSac:
    def __init__(self, agent, settings):
        self.actor = plain_network(agent.learner.actor.layers(agent.tensors.actor), 0)
        self.critics = nn.ModuleList(
            plain_network(agent.learner.critics.layers(agent.tensors.critics), k) for k in (0, 1)
        )
        self.targets, self.settings = copy.deepcopy(self.critics), settings
        self.log_alpha = agent.tensors.log_temperature.double().requires_grad_()
        groups = (self.critics.parameters(), self.actor.parameters(), [self.log_alpha])
        self.optimisers = [torch.optim.Adam(group, settings.learning_rate) for group in groups]

    def policy(self, observations, noise):
        mean, log_std = self.actor(observations).chunk(2, 1)
        normal = torch.distributions.Normal(mean, log_std.clamp(-20, 2).exp())
        raw = mean + normal.scale * noise
        return raw.tanh(), (normal.log_prob(raw) - torch.log(1 - raw.tanh() ** 2 + 1e-6)).sum(1)

    @staticmethod
    def q(critics, observations, actions):
        return torch.stack([critic(torch.cat([observations, actions], 1))[:, 0] for critic in critics])

    def descend(self, which, loss):
        self.optimisers[which].zero_grad()
        loss.backward()
        self.optimisers[which].step()

    def update(self, rows, weights, noise):
        size = (rows.shape[1] - 9) // 2
        observations, actions, following, rewards, done = rows.split([size, 7, size, 1, 1], 1)
        alpha = self.log_alpha.detach().exp()
        with torch.no_grad():
            next_actions, log_pi = self.policy(following, noise[0])
            value = self.q(self.targets, following, next_actions).min(0).values - alpha * log_pi
            target = rewards[:, 0] + self.settings.gamma * (1 - done[:, 0]) * value
        q = self.q(self.critics, observations, actions)
        self.descend(0, sum(0.5 * (weights * (own - target) ** 2).mean() for own in q))
        new_actions, log_pi = self.policy(observations, noise[1])
        value = self.q(self.critics, observations, new_actions).min(0).values - alpha * log_pi
        self.descend(1, -(weights * value).mean())
        self.descend(2, -(self.log_alpha * (log_pi.detach() - 7)).mean())
        for target_values, values in zip(self.targets.parameters(), self.critics.parameters(), strict=True):
            target_values.data.lerp_(values.data, self.settings.tau)
        return torch.stack([(q - target).abs().mean(0), q.min(0).values - value]).detach()


@pytest.mark.parametrize(
    ("size", "settings"),
    [
        (7, THESIS),
        (7, THESIS | {"replay": "per_w", "learning_rate": 1e-3, "gamma": 0.5, "tau": 0.3}),
        (7, THESIS | {"compile": False}),
        (41, {"warmup": 1, "updates_per_step": 1}),
    ],
    ids=["thesis", "weighted", "uncompiled", "default"],
)
def test_updates_match_plain_torch_to_rounding(size, settings):
    agent = filled_agent(size, **settings)
    plain, learner = PlainSac(agent, resolve(settings)), agent.learner
    for _ in range(4):
        one_update(agent)
        rows, weights, chance = (torch.tensor(x).double() for x in (agent._rows, agent._weights, agent._noise))
        scores = plain.update(rows, weights, standard_normal(chance))
        np.testing.assert_allclose(agent._scores, scores, atol=1e-4)
        tensors = agent.tensors
        pairs = [(plain_network(learner.actor.layers(tensors.actor), 0), plain.actor)]
        for flat, networks in ((tensors.critics, plain.critics), (tensors.targets, plain.targets)):
            pairs += [(plain_network(learner.critics.layers(flat), k), networks[k]) for k in (0, 1)]
        for ours, theirs in pairs:
            errors = (parameters_to_vector(ours.parameters()) - parameters_to_vector(theirs.parameters())).abs()
            # Adam divides by the gradient's size, so it magnifies the rounding of the few that nearly cancel.
            assert errors.quantile(0.999) < 1e-6
            assert errors.max() < resolve(settings).learning_rate / 10
            # Each update begins from equal weights. Else their drift soon puts some unit on the other side of its ReLU.
            theirs.load_state_dict(ours.state_dict())
        assert tensors.log_temperature.item() == pytest.approx(plain.log_alpha.item(), abs=1e-6)
    assert (np.ptp(agent._weights) > 0) == ("replay" in settings)


def test_a_shared_critic_has_one_adam_whose_clock_counts_both_agents_steps():
    settings = resolve(THESIS | {"adversary": "value", "shared_critic": True, "compile": False, "hidden": "8"})
    learner, rng = Sac(8, 7, settings.hidden), np.random.default_rng(0)

    def pair():
        first = learner.agent("protagonist", settings)
        return first, learner.agent("adversary", settings, first)

    agents = pair()
    for agent, count in zip(agents, (5, 2), strict=True):
        observations, actions, following = rng.uniform(-1, 1, (3, count + 1, 7))
        agent.store(observations, actions, following, actions[:, 0], np.zeros(count + 1), None, learning=True)
        agent.learn()
    stored, restored = [agent.state() for agent in agents], pair()
    for agent, state in zip(restored, stored, strict=True):
        del state["learner"]["critics_decays"]  # as release 0.1.0 stored it
        agent.restore(state)
    for agent, count in zip((*agents, *restored), (5, 2, 5, 2), strict=True):
        assert agent.tensors.decays.tolist() == pytest.approx([0.9**count, 0.999**count])
        assert agent.tensors.critics_decays.tolist() == pytest.approx([0.9**7, 0.999**7])


def test_the_noise_is_standard_normal_and_independent():
    first, second = standard_normal(torch.tensor(np.random.default_rng(0).random((2, 100_000), np.float32))).numpy()
    assert min(stats.kstest(x, "norm").pvalue for x in (first, second, (first + second) / 2**0.5)) > 0.01
    assert standard_normal(torch.tensor([[0.0, 1 - 2**-24]] * 2)).isfinite().all()


def test_acting_in_numpy_gives_what_torch_learned_whatever_the_batch():
    agent, rng = filled_agent(**THESIS), np.random.default_rng(1)
    observations, noise = rng.standard_normal((2, 33, 7), np.float32)
    layers = agent.learner.actor.layers
    ours = sample(NUMPY, layers(agent.weights), observations, noise)
    theirs = sample(TORCH, layers(agent.tensors.actor), torch.tensor(observations), torch.tensor(noise))
    for a, b in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(a, b, atol=1e-3, rtol=1e-5)
    np.testing.assert_array_equal(sample(NUMPY, layers(agent.weights), observations[5:6], noise[5:6])[0], ours[0][5:6])


def test_a_non_finite_input_or_loss_is_named():
    agent, zeros = filled_agent(**THESIS), np.zeros((1, 7))
    with pytest.raises(FloatingPointError, match="protagonist was given a non-finite reward"):
        agent.store(zeros, zeros, zeros, np.array([np.nan]), np.zeros(1), None, True)
    assert len(agent.replay) == 500
    agent.tensors.targets.fill_(np.inf)
    with pytest.raises(FloatingPointError, match="protagonist's critic loss is not finite in update 1"):
        one_update(agent)


def test_without_a_compiler_it_says_so_once_and_trains(arl):
    flags = ["--preset", "thesis-asac", "--hidden", "8", "--episodes", 10, "--warmup", 5, "--out", "run"]
    done = arl("train", *flags, env=os.environ | {"CXX": "no-such-compiler"})
    assert done.stderr.count("Without a C++ compiler") == 1
    assert "Policy:" in done.stdout


def test_it_learns_pendulum_as_well_as_stable_baselines3():
    # Both score about -145, and a mean of three of our seeds varies by about 2. A bad run of theirs lowers no bar.
    ours, theirs = np.mean([pendulum.ours("sac", seed)[0] for seed in range(3)]), pendulum.theirs("sac", 0)[0]
    assert ours > max(theirs, -145) - 12
