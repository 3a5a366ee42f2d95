"""What training tells its user."""

import re

import numpy as np
import pytest

from arl_policy.api import train
from arl_policy.evaluation.episodes import evaluate, summarise
from arl_policy.runs.folder import Run
from arl_policy.runs.storage import read_arrays
from arl_policy.training.diagnosis import as_deployed, likely_cause
from arl_policy.training.practice import Practice, trend
from arl_policy.training.trainer import Trainer
from rade_sim.scene.schema import Scene


def test_a_closed_hook_is_refused_before_anything_is_made(arl, scene, tmp_path):
    hook = scene.held.shapes[0].wire
    bars = [{"wire": {"radius": hook.radius, "points": [hook.points[-1], hook.points[9]]}}]
    held = {"centre": scene.held.centre, "shapes": [*scene.held.shapes, *bars]}
    Scene.parse(dict(scene) | {"held": held, "starts": {"train": scene.starts["train"]}}, "").save(tmp_path / "c.yaml")
    done = arl("train", "--scene", "c.yaml", "--explore-moves", 30_000, "--out", "run", status=2)
    assert "found no way out from any training start" in done.stderr
    assert not (tmp_path / "run").exists()


def test_a_run_that_is_too_short_ends_with_its_failures_and_their_cause(arl):
    done = arl("train", "--steps", 500, "--worlds", 16, "--out", "run")
    assert re.search(r"frees \d+% of 200 practice cases", done.stderr)
    assert re.search(r"Success on validation starts: .*; failures: \d+ (timeout|collision)", done.stdout)
    assert re.search(r"As deployed, with the shield and 5 mm of pose error: \d\.0% .*; failures: \d+ ", done.stdout)
    assert "Likely cause: it has not learned the way out" in done.stdout


def test_practice_tells_a_trained_policy_from_an_untrained_one(default_run):
    run = Run(default_run)
    practice, weights = Practice(run.scene, run.settings, None), read_arrays(run.policy)["weights"]
    assert practice.remark(0, np.zeros_like(weights)) == "frees 0% of 200 practice cases"
    assert practice.remark(0.01, weights) == "frees 0% of 200 practice cases"
    assert re.fullmatch(r"frees (9\d|100)% of 200 practice cases, up from 0%", practice.remark(0.1, weights))


def test_a_run_that_ends_in_a_collapse_keeps_its_best_networks_also_across_a_resume(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("arl_policy.training.fallback.EVERY", 1)
    given = {"worlds": 20, "k": 20, "k_adversary": 0, "warmup": 50, "updates_per_step": 0.05}
    good = read_arrays(train(out=tmp_path / "good", episodes=40, **given).policy)["weights"]
    monkeypatch.setattr(Practice, "success", lambda _, weights: 0.95 if np.array_equal(weights, good) else 0.5)
    trainer = Trainer(Run.prepare({"out": tmp_path / "run", "episodes": 100, **given}))
    trainer.train(stopped=lambda: trainer.schedule.episodes >= 60)
    assert not np.array_equal(read_arrays(trainer.run.policy)["weights"], good)
    run = train(resume=tmp_path / "run")
    np.testing.assert_array_equal(read_arrays(run.policy)["weights"], good)
    run.check_unchanged()
    assert "freed only 50% of the practice cases" in capsys.readouterr().err


def test_only_a_poor_policy_is_said_not_to_improve():
    assert "has not improved" in trend([(0, 0.1), (0.2, 0.4), (0.5, 0.41)])
    assert trend([(0, 0.1), (0.2, 0.98), (0.5, 0.99)]) == "frees 99% of 200 practice cases"


def changed(scene, task=(), **parts):
    starts = {"train": scene.starts["train"], "validation": scene.starts["validation"][:20]}
    return Scene.parse(dict(scene) | {"task": dict(scene.task) | dict(task), "starts": starts, **parts}, "")


@pytest.mark.parametrize(
    ("changes", "settings", "cause"),
    [
        ({}, {}, None),
        ({}, {"pose_error": 40}, "the parts are too tight for 40 mm"),
        ({"task": {"max_moves": 8}}, {}, "Raise task.max_moves"),
        ({"task": {"workspace": {"min": [0.2, -0.3, 0.05], "max": [0.8, 0.3, 0.55]}}}, {}, "leave task.workspace"),
    ],
)
def test_the_likely_cause_is_the_one_that_was_built_in(default_run, changes, settings, cause):
    run = Run(default_run)
    run.scene, run.settings = changed(run.scene, **changes), run.settings.model_copy(update=settings)
    plain = {name: summarise(evaluate(run, run.scene.find_starts(name))) for name in run.scene.starts}
    found = likely_cause(run, plain, as_deployed(run))
    assert cause in found if cause else found is None
