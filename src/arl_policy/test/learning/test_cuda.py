"""`device: cuda` against the processor. These run only where torch finds a GPU."""

import numpy as np
import pytest
import torch

from arl_policy.api import train
from arl_policy.curriculum.schedule import learner_of
from arl_policy.learning.settings import LEARNERS, ON_POLICY
from arl_policy.runs.settings import resolve
from arl_policy.runs.storage import read_arrays, read_json
from arl_policy.worlds.gym import Environment

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="torch finds no CUDA device")


@pytest.mark.parametrize("compile", [True, False], ids=["compiled", "uncompiled"])
@pytest.mark.parametrize("learner", LEARNERS)
def test_updates_on_the_gpu_are_those_on_the_processor(learner, compile):
    given = {"env": "Maze-v0", "learner": learner, "worlds": 256}
    given |= {"rollout": 256, "epochs": 2} if learner in ON_POLICY else {"warmup": 1, "updates_per_step": 1 / 64}
    changes, reports = [], []
    for own in ({"device": "cuda", "compile": compile}, {"compile": False}):
        settings, rng = resolve(given | own), np.random.default_rng(0)
        agent = learner_of(Environment("Maze-v0").problem(), settings).agent("protagonist", settings)
        before, rewards, terminal = agent.weights, rng.normal(size=256), rng.random(256) < 0.3
        agent.store(*rng.uniform(-1, 1, (3, 256, 2)), rewards, terminal, np.arange(256), True)
        agent.learn(round_over=True)
        changes.append(agent.weights - before)
        reports.append(agent.report)
    assert np.linalg.norm(changes[0] - changes[1]) < 0.01 * np.linalg.norm(changes[1])
    assert reports[0] == pytest.approx(reports[1], rel=1e-3, abs=1e-5)


def test_a_run_on_the_gpu_learns_resumes_exactly_and_goes_on_on_the_processor(tmp_path, learned):
    given = {"env": "Maze-v0", "device": "cuda", "replay": "per_w"}
    whole = train(out=tmp_path / "whole", steps=15_000, **given)
    train(resume=train(out=tmp_path / "halves", steps=7000, **given).path, steps=15_000)
    assert learned(tmp_path / "halves") == learned(whole.path)
    assert read_json(whole.result)["starts"]["train"]["success"] == 1
    before = read_arrays(whole.checkpoint)["schedule"]["protagonist"]["updates"]
    train(resume=whole.path, steps=16_000, device="cpu", compile=False)
    assert read_arrays(whole.checkpoint)["schedule"]["protagonist"]["updates"] > before
