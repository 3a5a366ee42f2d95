"""The other learners against plain torch and explicit algebra, and all of them on the maze."""

import copy
from unittest import mock

import gymnasium
import numpy as np
import pytest
import torch
from gymnasium.spaces import Box
from gymnasium.utils.env_checker import check_env
from torch import nn
from torch.distributions import Normal, kl_divergence
from torch.nn.utils import parameters_to_vector

from arl_common.errors import InputError
from arl_policy.api import load_policy, train
from arl_policy.curriculum.schedule import Schedule, learner_of
from arl_policy.learning import compiler
from arl_policy.learning.gradients import standard_normal
from arl_policy.learning.learners.ddpg import SATURATION_COST
from arl_policy.learning.learners.npg import Npg
from arl_policy.learning.learners.trpo import Trpo
from arl_policy.learning.networks import NUMPY, act, actor_network
from arl_policy.learning.on_policy import Samples
from arl_policy.learning.settings import LEARNERS
from arl_policy.maze import Maze
from arl_policy.runs.folder import Run
from arl_policy.runs.settings import resolve
from arl_policy.runs.storage import read_arrays, read_json
from arl_policy.training.tasks import task_of
from arl_policy.training.trainer import Trainer
from arl_policy.worlds.gym import Environment

MAZE = {"env": "Maze-v0"}


def maze_agent(**given):
    settings = resolve(MAZE | given)
    return learner_of(Environment("Maze-v0").problem(), settings).agent("protagonist", settings), settings


def plain(layers, member=0):
    modules = []
    for weights, biases in layers:
        modules += [nn.Linear(*weights.shape[1:], dtype=torch.float64), nn.ReLU()]
        modules[-2].load_state_dict({"weight": weights[member].T, "bias": biases[member, 0]})
    return nn.Sequential(*modules[:-1])


def descend(optimiser, loss, longest=np.inf):
    optimiser.zero_grad()
    loss.backward()
    nn.utils.clip_grad_norm_(optimiser.param_groups[0]["params"], longest)
    optimiser.step()


def assert_close(ours, theirs):
    errors = (parameters_to_vector(ours.parameters()) - parameters_to_vector(theirs.parameters())).abs()
    assert errors.quantile(0.99) < 2e-6  # Adam magnifies the rounding of the few gradients that nearly cancel
    theirs.load_state_dict(ours.state_dict())


@pytest.mark.parametrize(("name", "count", "delay"), [("td3", 2, 2), ("ddpg", 1, 1)])
def test_the_compiled_updates_match_plain_torch(name, count, delay):
    (agent, settings), rng = maze_agent(learner=name, replay="aber_w", warmup=1), np.random.default_rng(0)
    learner, state = agent.learner, agent.tensors

    def networks(actor, critics):
        return nn.ModuleList(
            [plain(learner.actor.layers(actor)), *(plain(learner.critics.layers(critics), k) for k in range(count))]
        )

    def store(size, learning):
        agent.store(*rng.uniform(-1, 1, (3, size, 2)), rng.normal(size=size), rng.random(size) < 0.3, None, learning)

    (actor, *critics), lagging = (live := networks(state.actor, state.critics)), copy.deepcopy(live)
    optimisers = [torch.optim.Adam(part.parameters(), settings.learning_rate) for part in (actor, live[1:])]
    store(300, False)
    for update in range(1, 5):
        store(1, True)
        agent.learn()
        rows, weights, chance = (torch.tensor(x).double() for x in (agent._rows, agent._weights, agent._noise))
        seen, actions, following, rewards, done = rows.split([2, 2, 2, 1, 1], 1)
        with torch.no_grad():
            noise = (0.2 * standard_normal(chance)[0]).clip(-0.5, 0.5) * (name == "td3")
            later = torch.cat([following, (lagging[0](following).tanh() + noise).clip(-1, 1)], 1)
            target = rewards + settings.gamma * (1 - done) * torch.stack(
                [critic(later) for critic in lagging[1:]]
            ).amin(0)
            advantages = critics[0](torch.cat([seen, actions], 1)) - critics[0](
                torch.cat([seen, actor(seen).tanh()], 1)
            )
        np.testing.assert_allclose(agent._scores[1], advantages[:, 0], atol=1e-5)
        errors = [critic(torch.cat([seen, actions], 1)) - target for critic in critics]
        descend(optimisers[1], sum(0.5 * (weights[:, None] * error**2).mean() for error in errors))
        if update % delay == 0:
            value = critics[0](torch.cat([seen, actor(seen).tanh()], 1))
            descend(optimisers[0], -(weights[:, None] * value).mean() + SATURATION_COST * (actor(seen) ** 2).mean())
            for old, new in zip(lagging.parameters(), live.parameters(), strict=True):
                old.data.lerp_(new.data, settings.tau)
        assert_close(networks(state.actor, state.critics), live)
        assert_close(networks(state.lagging_actor, state.targets), lagging)


def rollouts(learner, actor, count, rng):
    seen = torch.tensor(rng.normal(size=(count, learner.observation_size))).to(actor)
    means, log_stds = learner.gaussian(actor, seen)
    raw = means + log_stds.exp() * torch.tensor(rng.normal(size=means.shape)).to(actor)
    advantages = seen[:, 0] * raw[:, 0] - raw[:, 1] ** 2
    return Samples(
        seen,
        raw,
        learner.log_densities(actor, seen, raw),
        (advantages - advantages.mean()) / advantages.std(),
        advantages,
    )


def test_ppos_compiled_step_and_the_value_fit_match_plain_torch():
    agent, settings = maze_agent(learner="ppo", epochs=1, learning_rate=0.01, clip=0.05)
    learner, state, rng = agent.learner, agent.tensors, np.random.default_rng(0)
    samples, agent._host.rates[0] = rollouts(learner, state.actor, settings.batch, rng), settings.learning_rate
    means, log_stds, critic = (
        plain(learner.means.layers(state.actor)),
        state.actor[-2:].double().requires_grad_(),
        plain(learner.critic.layers(state.critics)),
    )
    optimisers = [torch.optim.Adam(group, 0.01) for group in ([*means.parameters(), log_stds], critic.parameters())]
    seen, raw, _, advantages, returns = (part.double() for part in samples)
    before = Normal(means(seen), log_stds.exp()).log_prob(raw).sum(1).detach()
    for _ in range(4):
        for step in (learner.step, learner.fit_value):
            agent._descend(step, torch.column_stack(samples).numpy())
        ratios = (Normal(means(seen), log_stds.exp()).log_prob(raw).sum(1) - before).exp()
        descend(optimisers[0], -torch.minimum(ratios * advantages, ratios.clamp(0.95, 1.05) * advantages).mean(), 0.5)
        descend(optimisers[1], 0.5 * ((critic(seen)[:, 0] - returns) ** 2).mean())
        assert_close(plain(learner.means.layers(state.actor)), means)
        assert_close(plain(learner.critic.layers(state.critics)), critic)
    assert ((ratios - 1).abs() > 0.05).any()


def test_the_natural_gradient_is_an_explicit_fisher_solve(monkeypatch):
    monkeypatch.setattr(Npg, "ITERATIONS", 200)
    learner, rng = Npg(2, 2, (3,)), np.random.default_rng(0)
    actor = torch.tensor(rng.normal(size=learner.means.size + 2) / 2)
    samples = rollouts(learner, actor, 200, rng)
    jacobian = torch.autograd.functional.jacobian(lambda p: learner.gaussian(p, samples.observations)[0], actor)
    # A Gaussian's Fisher information is 1 / variance for its mean, and 2 for its log standard deviation.
    fisher = torch.einsum("nap,a,naq->pq", jacobian, (-2 * actor[-2:]).exp(), jacobian) / 200
    fisher += torch.diag(torch.tensor([0.0] * learner.means.size + [2, 2]) + Npg.DAMPING)

    def log_densities(parameters):
        return (
            Normal(learner.gaussian(parameters, samples.observations)[0], parameters[-2:].exp())
            .log_prob(samples.raw_actions)
            .sum(1)
        )

    gradient = samples.advantages @ torch.autograd.functional.jacobian(log_densities, actor) / 200
    direction = torch.linalg.solve(fisher, gradient)
    expected = (2 * 0.01 / (gradient @ direction)).sqrt() * direction
    np.testing.assert_allclose(learner.natural_step(actor, samples, 0.01), expected, atol=1e-5)


def test_trpo_keeps_its_bound_where_the_natural_gradient_alone_does_not():
    divergences = {Npg: [], Trpo: []}
    for kind, found in divergences.items():
        learner, rng, settings = (
            kind(2, 2, (8,)),
            np.random.default_rng(0),
            resolve(MAZE | {"learner": "trpo", "kl": 0.1}),
        )
        state = learner.initial(settings, rng)
        for _ in range(15):
            samples, before = rollouts(learner, state.actor, 300, rng), state.actor.clone()
            learner.improve(state, samples, settings, None)
            old, new = (
                Normal(learner.gaussian(p, samples.observations)[0], p[-2:].exp()) for p in (before, state.actor)
            )
            found.append(kl_divergence(old, new).sum(1).mean().item())
    assert 0.02 < min(divergences[Trpo]) <= max(divergences[Trpo]) <= 0.1 < max(divergences[Npg])


def test_advantages_follow_each_world_and_bootstrap_only_at_time_outs():
    agent, settings = maze_agent(learner="npg", rollout=10**6)
    rng, kept = np.random.default_rng(0), {0: [], 1: [], 2: []}
    for worlds in ([0, 1, 2], [0, 2], [2]):  # world 1 ends at once, world 0 times out, and world 2 ends last
        seen, following, rewards = *rng.normal(size=(2, len(worlds), 2)).astype("f"), rng.normal(size=len(worlds))
        terminal = np.array([world == 1 or len(worlds) == 1 for world in worlds])
        agent.store(seen, np.zeros((len(worlds), 2)), following, rewards, terminal, np.array(worlds), True)
        errors = rewards + settings.gamma * ~terminal * agent.value(following) - agent.value(seen)
        for world, error, value in zip(worlds, errors, agent.value(seen), strict=True):
            kept[world].append((error, value))
    agent.store(seen, np.zeros((1, 2)), following, rewards, terminal, np.array([0]), False)  # not its phase
    returns = agent._prepared(np.concatenate(agent._rows), np.concatenate(agent._previous))[:, -1]
    expected = [
        kept[world][move][1]
        + sum((settings.gamma * settings.gae) ** k * e for k, (e, _) in enumerate(kept[world][move:]))
        for world, move in ((0, 0), (1, 0), (2, 0), (0, 1), (2, 1), (2, 2))
    ]
    np.testing.assert_allclose(returns, expected, atol=1e-5)


@pytest.mark.parametrize("adversary", ["none", "value"])
@pytest.mark.parametrize("learner", LEARNERS)
def test_every_learner_learns_the_maze_from_its_training_starts(tmp_path, monkeypatch, learner, adversary):
    monkeypatch.setattr(compiler, "_warn_once", fallbacks := mock.Mock())
    steps = 40_000 if learner in ("ppo", "trpo", "npg") else 15_000
    run = train(**MAZE, learner=learner, adversary=adversary, steps=steps, out=tmp_path)
    assert not [call for call in fallbacks.call_args_list if "compilation failed" in call.args[0]]
    assert adversary == "none" or read_arrays(run.checkpoint)["schedule"]["adversary"]["updates"] > 10
    policy, env = load_policy(run), gymnasium.make("Maze-v0")
    for start in Maze.starts:
        observation, over = env.reset(options={"start": start})[0], False
        while not over:
            observation, _, ended, timed_out, info = env.step(policy(observation))
            over = ended or timed_out
        assert info["is_success"]


@pytest.mark.parametrize(
    "given",
    [
        {"learner": "td3", "replay": "per_w", "warmup": 200},
        {"learner": "ppo", "rollout": 900},
        {"adversary": "rarl", "warmup": 200},
        {"adversary": "frontier", "archive": True, "warmup": 200},
    ],
    ids=str,
)
def test_a_resumed_run_equals_an_unbroken_one(tmp_path, learned, given):
    given = MAZE | given
    train(out=tmp_path / "whole", episodes=80, **given)
    train(resume=train(out=tmp_path / "halves", episodes=36, **given).path, episodes=80)
    assert learned(tmp_path / "halves") == learned(tmp_path / "whole")
    assert learned(tmp_path / "whole")["schedule/protagonist/updates"] > 0


def test_init_keeps_an_environments_settings_and_obeys_new_ones(tmp_path):
    first = train(**MAZE, learner="td3", adversary="none", gamma=0.9, episodes=4, out=tmp_path / "first").path
    run = train(**MAZE, init=first, noise=0.01, adversary="rarl", episodes=4, out=tmp_path / "second")
    assert (run.settings.gamma, run.settings.adversary_step, run.settings.k_adversary) == (0.9, 0.25, 4)
    np.testing.assert_allclose(read_arrays(run.policy)["weights"][-2:], np.log(0.01), rtol=1e-6)
    with pytest.raises(InputError, match="scene: concerns scenes"):
        train(init=first, scene="ring_on_peg", out=tmp_path / "third")


@pytest.mark.parametrize("learner", ["sac", "td3", "trpo"])
def test_a_shared_critic_is_one_network_that_tells_the_agents_apart(tmp_path, learner):
    given = {"shared_critic": True, "compile": False}
    if learner == "trpo":
        given |= {"rollout": 64, "adversary_rollout": 64, "epochs": 1}
    else:
        given |= {"warmup": 30, "updates_per_step": 0.05}
    trainer = Trainer(Run.prepare(MAZE | given | {"learner": learner, "episodes": 32, "out": tmp_path}))
    trainer.train()
    protagonist, adversary = trainer.schedule.agents
    assert protagonist.tensors.critics is adversary.tensors.critics
    assert min(protagonist.updates, adversary.updates) > 0
    seen, noise = np.random.default_rng(0).standard_normal((2, 5, 2), np.float32)
    for agent, mark in ((protagonist, 1), (adversary, -1)):  # the actors, which know no marks, act as the learners do
        own = act(NUMPY, agent.learner.policy(agent.tensors), np.column_stack([seen, np.full(5, mark, "f")]), noise)[0]
        np.testing.assert_allclose(
            act(NUMPY, actor_network(2, 2, (64, 64)).layers(agent.weights), seen, noise)[0], own, atol=1e-6
        )


@pytest.mark.parametrize(
    "task", [MAZE, {"preset": "thesis-sac", "step": 0.02, "adversary_step": 0.005}], ids=["maze", "arm"]
)
def test_in_rarl_both_act_at_every_step_of_a_zero_sum_game(tmp_path, task):
    run = train(adversary="rarl", episodes=12, warmup=10**6, compile=False, out=tmp_path, **task)
    ours, theirs = (
        read_arrays(run.checkpoint)["schedule"][name]["replay"]["rows"] for name in ("protagonist", "adversary")
    )
    size = 2 if run.settings.env else 7
    np.testing.assert_array_equal(ours[:, -2], -theirs[:, -2])
    asked = (ours[:, size : 2 * size] + 0.25 * theirs[:, size : 2 * size]).clip(-1, 1) * (
        0.5 if run.settings.env else 0.02
    )
    assert np.isclose(ours[:, 2 * size : 3 * size] - ours[:, :size], asked, atol=1e-5).mean() > 0.7  # but for walls


def test_the_maze_is_an_environment_whose_walls_hold():
    check_env(gymnasium.make("Maze-v0").unwrapped, skip_render_check=True)
    env = Maze()
    for y, passes in ((0.25, True), (0.4, False), (0.875, True), (0.75, False)):
        env.reset(options={"start": (0.55, y)})
        assert (env.step(np.array([-1.0, 0.0]))[-1]["state"][0] < 0.5) == passes


class Cliff(gymnasium.Env):
    """Dictionary observations, actions far from [-1, 1], no states, and an end one step to the right."""

    observation_space, action_space = gymnasium.spaces.Dict({"x": Box(-99, 99, (1,))}), Box(10, 30, (1, 1))

    def reset(self, *, seed=None, options=None):
        self.x = 0.0
        return {"x": np.zeros(1, "f")}, {}

    def step(self, action):
        assert action in self.action_space
        self.x += (action.item() - 20) / 10
        return {"x": np.full(1, self.x, "f")}, 1.0, self.x > 1, False, {}


gymnasium.register("Cliff-v0", Cliff)


def test_an_adversary_that_ends_the_episode_pays_and_the_protagonist_begins_afresh(tmp_path):
    run = Run.prepare(
        {"env": "Cliff-v0", "horizon": 5, "worlds": 1, "warmup": 10**6, "compile": False, "out": tmp_path}
    )
    task = task_of(run)
    with task.worlds() as worlds:
        schedule, endings = Schedule(task.problem, run.settings, worlds), set()
        protagonist, adversary = (agent.replay for agent in schedule.agents)
        for _ in range(40):
            first, played = len(protagonist), schedule.play_round()
            *_, reached, reward, terminal = adversary.rows[len(adversary) - 1]
            endings.add(refused := bool(played.adversary_moves[0] < 10))
            assert (protagonist.rows[first, 0], terminal, reward <= -1) == (0 if refused else reached, 1, refused)
            assert len(protagonist) - first <= 5
    assert endings == {True, False}


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"env": "Pendulum-v9"}, "env: "),
        ({"env": "CartPole-v1"}, "needs a bounded Box"),
        ({"env": "Cliff-v0"}, "horizon: is required"),
        ({"env": "Pendulum-v1", "adversary": "frontier"}, "adversary: needs an environment that has starts"),
        ({"env": "Pendulum-v1", "shield": True}, "shield: concerns scenes"),
        ({"learner": "ppo", "replay": "per"}, "ppo is on-policy"),
        ({"learner": "sack"}, "should be one of sac, td3"),
        ({"learner": "json:loads"}, "json:loads is no Learner"),
        ({"adversary": "no_such_module:Mine"}, "is its folder on PYTHONPATH"),
        ({"adversary": "none", "shared_critic": True}, "needs an adversary that learns"),
    ],
)
def test_what_cannot_be_trained_is_refused_before_anything_is_made(tmp_path, given, words):
    with pytest.raises(InputError, match=words):
        train(out=tmp_path / "run", **given)
    assert not (tmp_path / "run").exists()


def test_the_commands_take_an_environment_and_the_report_maps_the_maze(arl, tmp_path):
    assert "Success on test starts" in arl("train", "--env", "Maze-v0", "--steps", 3000, "--out", "run").stdout
    result = read_json(tmp_path / "run" / "result.json")
    assert f"({result['starts']['test']['successes']} of 80)" in arl("eval", "run").stdout
    assert np.shape(result["map"]["success"]) == (20, 30)
    assert len({tuple(state) for state in result["hand_overs"]}) > 20
    arl("report", "run")
    assert (tmp_path / "report" / "maps-1.pdf").exists()
    assert "not on a scene" in arl("view", "run", status=2).stderr
