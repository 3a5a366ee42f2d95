"""Algorithm 1, watched from outside: who acts, stores and learns when."""

import itertools
from types import SimpleNamespace

import numpy as np
import pytest

from arl_common.errors import Aborted
from arl_common.protocol import ADVERSARY, PROTAGONIST
from arl_policy.api import train
from arl_policy.curriculum.archive import Archive
from arl_policy.curriculum.schedule import Schedule
from arl_policy.learning.settings import ArchiveSettings
from arl_policy.runs.settings import resolve
from arl_policy.worlds.scene import LocalWorlds, experience_of, problem_of
from rade_sim.collision.geometry import CLEAR
from rade_sim.task.messages import Outcome, Transitions
from rade_sim.task.rules import Rules
from rade_sim.task.state import WorldState

RUNNING, TIMEOUT, SUCCESS, COLLISION, WORKSPACE, BLOCKED = Outcome
ARCHIVE = ArchiveSettings()


class Watched:
    """Passes steps on to `worlds`, and logs each with the agents' counts at the time of its request."""

    def __init__(self, scene, script=None, **given):
        self.settings = resolve(given)
        self.rules, self.log, self.weights = Rules(scene, self.settings), [], {}
        self.worlds = script or LocalWorlds(self.rules, self.settings)
        self.schedule = Schedule(problem_of(self.rules), self.settings, self)

    def counts(self):
        return np.array([(agent.replay.added, agent.updates) for agent in self.schedule.agents]).T

    def set_weights(self, role, version, weights):
        self.weights[role] = weights.copy()
        self.worlds.set_weights(role, version, weights)

    def request(self, request):
        self.worlds.request(request)
        stored, updates = self.counts()
        request = request._replace(starts=request.starts.copy())
        self.log.append(SimpleNamespace(request=request, stored=stored, updates=updates))
        if not request.at_random:
            np.testing.assert_array_equal(self.weights[request.role], self.schedule.agents[request.role].weights)

    def collect(self):
        self.log[-1].step = self.worlds.collect()
        return self.log[-1].step

    def play(self, rounds):
        for _ in range(rounds):
            self.schedule.play_round()
        return self


class Scripted:
    """One world whose moves end as listed. Its observation counts the moves."""

    def __init__(self, outcomes):
        self.outcomes, self.count = iter(outcomes), 0

    def set_weights(self, *_):
        pass

    def request(self, _):
        self.count += 1

    def collect(self):
        before, after, one = (
            np.full((1, 7), self.count - 1, np.float32),
            np.full((1, 7), self.count, np.float32),
            np.ones(1),
        )
        outcome = np.array([int(next(self.outcomes))])
        states = WorldState.at(after).rows()
        step = Transitions(np.arange(1), before, 0 * before, self.count * one, after, outcome, states, -one, one, one)
        return experience_of(step)


def test_thesis_asac_follows_algorithm_1(scene):
    watched = Watched(scene, preset="thesis-asac", k=3, adversary_horizon=4, adversary_step=0.02, warmup=2).play(18)
    for now, then in itertools.pairwise(watched.log):
        role, episode = now.request.role, now.request.episode
        learner = ADVERSARY if episode % 6 < 3 else PROTAGONIST
        mover = np.arange(2) == role
        np.testing.assert_array_equal(then.stored - now.stored, mover)
        np.testing.assert_array_equal(then.updates - now.updates, 5 * mover * (role == learner) * (then.stored > 2))
        assert now.request.weights_version == now.updates[role]  # no lag
    for _, steps in itertools.groupby(watched.log, lambda entry: entry.request.episode):
        first, *rest = steps = list(steps)
        assert tuple(first.request.starts[0, :7]) in scene.starts["train"]
        assert not any(entry.request.reset for entry in rest)  # no reset at the hand-over
        moves = sum(entry.request.role == ADVERSARY for entry in steps)
        assert [entry.request.role for entry in steps] == [ADVERSARY] * moves + [PROTAGONIST] * (len(steps) - moves)
        assert moves == 4 or steps[moves - 1].step.refused[0]
        assert 1 <= len(steps) - moves <= watched.rules.horizon
        for now, then in itertools.pairwise(steps):
            np.testing.assert_array_equal(now.step.next_observations, then.step.observations)
    assert watched.schedule.episodes == 9
    assert watched.counts()[1].all()


def test_thesis_sac_has_no_adversary_and_learns_after_every_step_past_the_warm_up(scene):
    watched = Watched(scene, preset="thesis-sac", warmup=10).play(40)
    assert {entry.request.role for entry in watched.log} == {PROTAGONIST}
    assert [entry.updates[0] for entry in watched.log] == [5 * max(0, k - 10) for k in range(len(watched.log))]
    assert watched.schedule.episodes == 40


@pytest.mark.parametrize(
    ("ending", "terminal"), [(SUCCESS, 1), (COLLISION, 1), (WORKSPACE, 1), (BLOCKED, 1), (TIMEOUT, 0)]
)
def test_what_the_protagonist_stores_at_each_ending(scene, ending, terminal):
    watched = Watched(scene, Scripted([RUNNING, ending, SUCCESS]), preset="thesis-sac").play(2)
    rows = watched.schedule.agents[PROTAGONIST].replay.rows[:2]
    # Observation, next observation (never the next episode's first), reward, terminal.
    assert rows[:, [0, 14, 21, 22]].tolist() == [[0, 1, 1, 0], [1, 2, 2, terminal]]


def test_a_move_that_was_stopped_is_not_stored_and_its_episode_not_counted(scene):
    def outcomes():
        yield RUNNING
        raise Aborted("joint_states is frozen")

    schedule = Watched(scene, Scripted(outcomes()), preset="thesis-sac").play(1).schedule
    assert (schedule.agents[PROTAGONIST].replay.added, schedule.episodes) == (1, 0)


def test_what_the_adversary_stores_at_hand_over_and_refusal(scene):
    script = Scripted([RUNNING, RUNNING, RUNNING, SUCCESS, RUNNING, BLOCKED, SUCCESS])
    watched = Watched(scene, script, preset="thesis-asac", adversary_horizon=3)
    watched.schedule.agents[PROTAGONIST].value = lambda observations: 0.4 * observations[:, 0]
    rows = watched.play(2).schedule.agents[ADVERSARY].replay.rows[:5]
    np.testing.assert_allclose(rows[:4, 21], [-0.4, -0.8, -1, -1])  # -V(s'), with V at most the best return
    assert rows[4, 21] < -(1 + 0.9 + 0.9**2)
    assert rows[:, 22].tolist() == [0, 0, 1, 0, 1]


def test_after_a_contact_that_nobody_foresaw_the_protagonist_begins_at_the_last_clear_pose(scene):
    watched = Watched(scene, Scripted([RUNNING, COLLISION, SUCCESS]), preset="thesis-asac").play(1)
    np.testing.assert_array_equal(watched.log[2].request.starts, watched.log[0].step.states)
    reward, terminal = watched.schedule.agents[ADVERSARY].replay.rows[1, 21:]
    assert (reward < -9, terminal) == (True, 1)


def test_the_soft_value_is_the_lower_critic_plus_the_entropy_bonus(scene):
    agent = Watched(scene, preset="thesis-sac", temperature=0.5).schedule.agents[PROTAGONIST]
    agent.tensors.actor.zero_()  # a standard normal, squashed
    agent.tensors.critics.zero_()
    agent.learner.critics.layers(agent.tensors.critics)[-1][1][:, 0, 0] += agent.tensors.critics.new([3, 2])
    raw = np.random.default_rng(0).normal(size=10**6)
    entropy = 7 * (0.5 * np.log(2 * np.pi * np.e) + np.log(1 - np.tanh(raw) ** 2).mean())
    assert agent.value(np.zeros((20_000, 7), np.float32)).mean() == pytest.approx(2 + 0.5 * entropy, abs=0.02)


@pytest.mark.parametrize("adversary", ["none", "random", "value", "frontier"])
def test_every_chooser_earns_updates_at_one_rate_and_lags_by_one_step(scene, adversary):
    watched = Watched(scene, adversary=adversary, worlds=16, k=32, k_adversary=16, warmup=1).play(6)
    own = [entry for entry in watched.log if entry.request.role == PROTAGONIST and entry.request.episode % 3]
    assert watched.counts()[1, PROTAGONIST] == sum(len(entry.step.worlds) for entry in own) // 4
    for k, entry in enumerate(own):
        known = own[: k if entry.request.move == 1 else k - 1]
        assert entry.request.weights_version == sum(len(earlier.step.worlds) for earlier in known) // 4


def test_the_archive_reaches_every_start_by_clear_moves_from_the_training_starts(scene):
    watched = Watched(scene, preset="archive", worlds=32, k=64, k_adversary=32, warmup=50).play(12)
    reached, moved = set(map(tuple, WorldState.at(scene.find_starts("train")).rows())), []
    for entry in watched.log:
        request, step = entry.request, entry.step
        if request.reset:
            assert set(map(tuple, request.starts)) <= reached
            origins, joints = request.starts, request.starts.copy()
        if request.role == ADVERSARY:
            before, after = (WorldState.from_rows(rows).joints for rows in (joints[step.worlds], step.states))
            assert (watched.rules.geometry.swept_check(before, after).contacts == CLEAR).all()
            joints[step.worlds] = step.states
            reached |= set(map(tuple, step.states))
        elif request.move == 1:
            moved.append((joints != origins).any(1).mean())
    assert len(reached) > 1000
    assert np.mean(moved) > 0.5


def test_the_archive_draws_shells_evenly_counts_a_cell_once_and_retries_failures():
    archive, rng = Archive(np.zeros((1, 7)), 7, ARCHIVE), np.random.default_rng(0)
    directions = rng.normal(size=(4000, 7))
    radii = np.repeat([0.55, 1.55, ARCHIVE.archive_shells * ARCHIVE.archive_shell + 0.1], [100, 3000, 900])[:, None]
    states = radii * directions / np.linalg.norm(directions, axis=1, keepdims=True)
    archive.add(np.vstack([states, np.repeat(states[:1], 5000, 0)]), failed=False)
    drawn = archive.for_episodes(20_000, rng)
    distances, counts = np.unique(np.linalg.norm(drawn, axis=1).round(2), return_counts=True)
    assert distances.tolist() == [0, 0.55, 1.55]
    np.testing.assert_allclose(counts / 20_000, [0.05, 0.475, 0.475], atol=0.04)
    assert (drawn == states[0]).all(1).mean() < 0.01
    archive.add(states[:1], failed=True)
    shares = [(archive.for_episodes(5000, rng) == states[0]).all(1).mean() for _ in range(2)]
    assert shares[0] > 0.08 > 0.01 > shares[1]


def test_a_run_with_an_archive_resumes_to_the_bit(tmp_path, learned):
    given = {"preset": "archive", "worlds": 20, "k": 20, "k_adversary": 20, "warmup": 50, "updates_per_step": 0.05}
    whole, half = (train(out=tmp_path / str(count), episodes=count, **given).path for count in (120, 60))
    assert learned(train(resume=half, episodes=120).path) == learned(whole)


def test_the_archive_keeps_whole_states_and_opens_one_that_kept_only_the_joints():
    state = WorldState(np.full((1, 7), 0.3), *np.arange(18.0).reshape(3, 1, 6)).rows()
    archive = Archive(WorldState.at(np.zeros((1, 7))).rows(), 7, ARCHIVE.model_copy(update={"archive_start_share": 0}))
    archive.add(state, failed=False)
    np.testing.assert_array_equal(archive.for_episodes(1, np.random.default_rng(0)), state)
    stored, archive = archive.state(), Archive(state, 7, ARCHIVE.model_copy(update={"archive_start_share": 0}))
    archive.restore(stored | {"states": stored["states"][:, :7]})
    np.testing.assert_array_equal(archive.for_episodes(1, np.random.default_rng(0)), WorldState.at(state[:, :7]).rows())
