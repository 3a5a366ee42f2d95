"""Gymnasium environments as people write them: each works as its tidy twin does, or is refused in one line."""

import itertools
import json

import gymnasium
import numpy as np
import pytest
from gymnasium.spaces import Box, Dict

from arl_common.errors import InputError
from arl_common.protocol import PROTAGONIST, EpisodeRequest
from arl_policy.api import load_policy, train
from arl_policy.cli import eval as eval_command
from arl_policy.cli import sweep as sweep_command
from arl_policy.runs.folder import Run
from arl_policy.training.tasks import task_of
from arl_policy.worlds.gym_environment import Environment

NUMBERS = itertools.count()


class Tidy(gymnasium.Env):
    observation_space, action_space = Box(-9, 9, (2,)), Box(-1, 1, (2,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.begin(), {}

    def begin(self):
        self.x = self.np_random.uniform(-1, 1, 2).astype("f")
        return self.x

    def step(self, action):
        self.x = self.x + action
        return self.x, -float(self.x @ self.x), bool(self.x[0] > 0.5), False, {}


def registered(**members):
    name = f"Untidy{next(NUMBERS)}-v0"
    gymnasium.register(name, type("Untidy", (Tidy,), members), max_episode_steps=5)
    return name


def stepping(change):
    return {"step": lambda self, action: change(*Tidy.step(self, action))}


def resetting(change):
    return {"reset": lambda self, **given: change(*Tidy.reset(self, **given))}


GYM = {"reset": lambda self: self.begin()} | stepping(lambda x, reward, ended, _, info: (x, reward, ended, info))
PLAIN = {
    "a reward of shape (1,)": stepping(lambda x, reward, *rest: (x, np.array([reward]), *rest)),
    "flags in arrays, and no info": stepping(lambda x, reward, ended, *_: (x, [[reward]], np.array([ended]), 0, None)),
    "a column for an observation": stepping(lambda x, *rest: (x[:, None], *rest)),
    "a list for an observation": resetting(lambda x, info: ([x.tolist()], info)),
    "no options": {"reset": lambda self, seed=None: Tidy.reset(self, seed=seed)},
    "Gym's old signatures": GYM,
}
STARTS = {"starts": [[0.0, 0.0]]} | resetting(lambda x, _: (x, {"state": x}))
REFUSED = {
    r"missing 1 required .* 'size'.*kwargs=": {"__init__": lambda self, size: None},
    "cannot be made: ZeroDivisionError": {"__init__": lambda self: 1 / 0},
    "observation_space should be a gymnasium Space": {"observation_space": (2,)},
    "has the actions None": {"action_space": None},
    "reset: the observation should have 3 values, but has 2": {"observation_space": Box(-9, 9, (3,))},
    "step: the observation should have 2 values, but has 1": stepping(lambda x, *rest: (x[:1], *rest)),
    "reset: the observation does not fit": {"observation_space": Dict({"x": Box(-9, 9, (2,))})},
    "reset: the observation is None": {"reset": lambda self: None},
    "should be finite": stepping(lambda x, *rest: (x * np.nan, *rest)),
    "reward should be one finite number, but is None": stepping(lambda x, _, *rest: (x, None, *rest)),
    r"reward should be one finite number, but is \[": stepping(lambda x, _, *rest: (x, np.eye(2), *rest)),
    "terminated should be one": stepping(lambda x, reward, _, *rest: (x, reward, x > 0, *rest)),
    "step should return .observation, reward": stepping(lambda *result: result[:3]),
    "a dict as its info, but returns bool": stepping(lambda *result: result[:4]),
    "is_success'. should be one": stepping(lambda x, *rest: (x, *rest[:3], {"is_success": x > 0})),
    r"step raised KeyError: 'x' \(.*test_environments.py, line": {"step": lambda self, action: {}["x"]},
    "reset takes no options": GYM | {"starts": [[0.0, 0.0]]},
    "'s starts should be a list of states": {"starts": [[0.0], [0.0, 1.0]]},
    "must have the key 'state'": STARTS,
    "state'. should be 3 numbers": STARTS | {"starts": [[0.0] * 3]},
    r"test_starts should be .* \(1, 3\)": STARTS | {"test_starts": [[0.0] * 3]},
    "survey should be a grid": {"survey": [[0.0, 0.0]]},
    "value_range should be the least": {"value_range": 1.0},
}


def transitions(folder, members):
    with task_of(Run.prepare({"env": registered(**members), "worlds": 8, "out": folder})).worlds() as worlds:
        for move in (1, 2, 3):
            worlds.request(EpisodeRequest(0, PROTAGONIST, move, move == 1, np.empty((8, 0)), at_random=True))
            yield worlds.collect()


@pytest.mark.parametrize("form", PLAIN)
def test_a_plain_meaning_gives_the_transitions_of_the_tidy_twin(tmp_path, form):
    tidy = list(transitions(tmp_path / "tidy", {}))
    assert tidy[0].terminated.any()
    np.testing.assert_equal(list(transitions(tmp_path / "other", PLAIN[form])), tidy)


def test_an_old_time_limit_is_a_truncation():
    env = Environment(registered(**stepping(lambda x, reward, *_: (x, reward, True, {"TimeLimit.truncated": True}))))
    env.reset(np.empty(0), 0)
    assert env.step(np.zeros(2))[2:] == (False, True)


@pytest.mark.parametrize("words", REFUSED)
def test_a_fault_is_named_in_one_line_before_any_folder_is_made(tmp_path, words):
    name = registered(**REFUSED[words])
    with pytest.raises(InputError, match=words) as refusal:
        train(name, out=tmp_path / "run")
    assert "\n" not in str(refusal.value)
    with pytest.raises(InputError, match=words):
        sweep_command.main({"env": [name], "seeds": 1, "out": tmp_path / "sweep"})
    assert not list(tmp_path.iterdir())


def test_an_old_environment_trains_is_evaluated_and_acts(tmp_path, capsys):
    run = train(name := registered(**GYM), steps=50, worlds=2, warmup=10**6, compile=False, out=tmp_path / "run")
    capsys.readouterr()
    eval_command.main({"run": run.path, "json": True})
    assert json.loads(capsys.readouterr().out)["summary"]["mean_return"] < 0
    policy = load_policy(run)
    np.testing.assert_array_equal(policy([[0.5], [0.2]]), policy(np.array([0.5, 0.2])))
    with pytest.raises(ValueError, match="should have 2 values, but has 3"):
        policy(np.zeros(3))
    gymnasium.spec(name).entry_point.step = REFUSED["step should return .observation, reward"]["step"]
    with pytest.raises(InputError, match="step should return"):
        eval_command.main({"run": run.path})
