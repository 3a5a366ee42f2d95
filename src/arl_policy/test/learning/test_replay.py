import numpy as np
import pytest
from scipy import stats

from arl_policy.learning.priorities import RULES
from arl_policy.learning.replay import Replay
from arl_policy.learning.sum_tree import SumTree

SIZE = 100
PRIORITIES = {
    "per": lambda errors, advantages: errors + 1e-6,
    "per_rank": lambda errors, advantages: 1 / stats.rankdata(-errors),
    "aber": lambda errors, advantages: np.exp(advantages),
    "aber_max": lambda errors, advantages: np.maximum(advantages, 1e-6),
}


def buffer(name, count, alpha=0.6):
    replay = Replay(SIZE, 1, RULES.get(name), alpha)
    for rows in np.array_split(np.arange(count)[:, None], 9):
        replay.add(rows)
    return replay


def assert_drawn_as(replay, weights, rng, draws=1_000_000):
    counts = np.bincount(next(replay.batches(1, draws, rng)), minlength=SIZE)
    expected = draws * weights / weights.sum()
    assert (np.abs(counts - expected) < 5 * np.sqrt(expected) + 2).all()


def test_the_oldest_rows_go_first():
    assert sorted(buffer("uniform", 257).rows[:, 0]) == list(range(157, 257))


@pytest.mark.parametrize("name", RULES)
def test_draws_follow_the_priorities_after_wrap_around_and_a_million_changes(name):
    replay, rng = buffer(name, 257), np.random.default_rng(0)
    errors, advantages = np.zeros((2, SIZE), np.float32)
    for change in range(20_000):
        slots = rng.permutation(SIZE)[:50]
        scale = 1e4 if change < 19_900 else 1  # large values, whose rounding would swamp a sum that drifts
        errors[slots], advantages[slots] = scale * rng.random(50), scale * rng.normal(size=50)
        replay.prioritise(slots, errors[slots], advantages[slots])
    weights = PRIORITIES[name](errors.astype(float), advantages.astype(float)) ** 0.6
    assert_drawn_as(replay, weights, rng)
    slots = next(replay.batches(1, 64, rng))
    corrections = (1 / (SIZE * weights[slots] / weights.sum())) ** 0.4
    np.testing.assert_allclose(replay.importance(slots, 0.4), corrections / corrections.max(), rtol=1e-5)


@pytest.mark.parametrize("name", RULES)
def test_alpha_zero_is_uniform(name):
    replay, rng = buffer(name, 257, alpha=0), np.random.default_rng(0)
    replay.prioritise(np.arange(SIZE), rng.random(SIZE), rng.normal(size=SIZE))
    assert_drawn_as(replay, np.ones(SIZE), rng)


@pytest.mark.parametrize("name", ["uniform", *RULES])
@pytest.mark.parametrize("count", [1, 64, 65, SIZE])
def test_the_last_slot_is_drawn_and_an_empty_one_never(name, count):
    assert set(next(buffer(name, count).batches(1, 20_000, np.random.default_rng(0)))) == set(range(count))


def test_even_the_largest_fraction_finds_no_empty_leaf():
    class Edge:
        def random(self, count):
            return np.array([0.0, 1.0])

    tree = SumTree(16)
    tree.assign(np.arange(2, 5), np.array([0.1, 0.2, 0.3]))
    assert list(tree.draw(2, Edge())) == [2, 4]


@pytest.mark.parametrize("name", RULES)
@pytest.mark.filterwarnings("error")
def test_advantages_of_a_thousand_stay_finite(name):
    replay, slots = buffer(name, SIZE, alpha=1), np.arange(SIZE)
    advantages = np.float32([1000, -1000] * 50)
    replay.prioritise(slots, np.abs(advantages), advantages)
    weights = replay.importance(slots, 1)
    assert ((weights > 0) & (weights <= 1)).all()
    assert np.isfinite(replay.state()["weights"].sum())


@pytest.mark.parametrize("name", RULES)
def test_a_new_row_has_the_highest_priority_and_undrawn_rows_keep_theirs(name):
    replay = buffer(name, 50)
    replay.prioritise(np.arange(50), np.linspace(1, 5, 50), np.linspace(1, 5, 50))
    before = replay.state()["weights"].copy()
    replay.add(np.zeros((1, 1)))
    replay.prioritise(np.array([49]), np.array([2.0]), np.array([2.0]))
    after = replay.state()["weights"]
    assert after[50] == before.max() > after[49]
    np.testing.assert_array_equal(after[:49], before[:49])
