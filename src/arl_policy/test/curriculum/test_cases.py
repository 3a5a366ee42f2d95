import numpy as np
import pytest

from arl_policy.api import train
from arl_policy.curriculum.cases import LearnedCases
from arl_policy.runs.fitting import fitted
from arl_policy.runs.settings import resolve
from rade_sim.scene.schema import load_scene


class Line:
    """A case is a number from -2 to 2."""

    def draw(self, count, rng):
        return rng.uniform(-2, 2, (count, 1))

    def describe(self, states):
        return states.astype(np.float32)


def chosen(failure_chance):
    rng = np.random.default_rng(0)
    adversary = LearnedCases(Line(), np.zeros((1, 1)), rng)
    for _ in range(60):
        cases = adversary.for_episodes(256, rng)
        adversary.note(cases, rng.random(256) < failure_chance(cases[:, 0]), rng)
    return adversary.for_episodes(4000, rng)[:, 0]


def test_the_adversary_seeks_rare_hard_cases_passes_over_hopeless_ones_and_leaves_half_to_chance():
    cases = chosen(lambda x: np.select([x > 1.8, x < -1.8], [0.5, 1]))  # a twentieth of all cases each
    assert np.mean(cases > 1.8) > 5 * 0.05
    assert np.mean(cases < -1.8) < np.mean(cases > 1.8) / 2
    assert np.mean(np.abs(cases) < 1) == pytest.approx(0.25, abs=0.04)


def test_while_chance_finds_enough_failures_all_cases_are_random():
    assert np.mean(chosen(lambda x: 0.5 * (x > 0)) > 0) == pytest.approx(0.5, abs=0.03)


def test_a_long_way_gets_a_longer_view_and_budget_but_what_was_given_stays(scene):
    default, wire = resolve({}), load_scene("buzz_wire")
    assert fitted(default, scene) == default
    long = fitted(default, wire)
    assert long.gamma > 0.95 and long.steps == long.decay_steps > default.steps
    assert long.clearance_cost < default.clearance_cost
    given = fitted(resolve({"gamma": default.gamma, "episodes": 10}), wire)
    assert (given.gamma, given.steps, given.clearance_cost) == (default.gamma, None, long.clearance_cost)
    assert fitted(resolve({"explore": False}), wire).gamma == default.gamma


def test_a_run_with_cases_resumes_to_the_bit_on_its_own_roadmap(tmp_path, learned, monkeypatch):
    monkeypatch.setattr("arl_policy.curriculum.cases.RARE_FAILURES", 1)
    given = {"worlds": 20, "k": 20, "k_adversary": 20, "warmup": 50, "updates_per_step": 0.05}
    whole, half = (train(out=tmp_path / str(count), episodes=count, **given).path for count in (120, 60))
    monkeypatch.delattr("arl_policy.runs.fitting.explore")
    assert learned(train(resume=half, episodes=120).path) == learned(whole)
