"""What format 1 stored must open in every later release. Never remake these fixtures; add others for a new format.

The stored bag is scored in test_bags.py.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from arl_policy.evaluation.episodes import evaluate, summarise
from arl_policy.runs.folder import Run
from arl_policy.runs.storage import read_arrays

RESUMABLE = Path(__file__).parent / "fixtures" / "resumable"


def test_a_stored_scene_and_policy_still_free_the_hook(trained, scene):
    run = Run(trained)
    assert (run.scene.identity, run.scene.starts) == (scene.identity, scene.starts)
    assert summarise(evaluate(run, run.scene.find_starts("validation")))["success"] >= 0.99


def test_a_stored_run_gives_its_result_again_is_reported_and_resumes_whole(arl, tmp_path):
    run = Run(shutil.copytree(RESUMABLE, tmp_path / "run"))
    stored, now = json.loads(run.result.read_text()), json.loads(arl("eval", "run", "--json").stdout)["summary"]
    assert now["failures"] == stored["starts"]["validation"]["failures"]
    assert now["mean_return"] == pytest.approx(stored["starts"]["validation"]["mean_return"])
    arl("report", "run")
    assert f"{stored['training']['protagonist_return']:.2f}" in (tmp_path / "report" / "tables.md").read_text()

    before = read_arrays(run.checkpoint)["schedule"]
    arl("train", "--resume", "run", "--episodes", 15)
    after = read_arrays(run.checkpoint)["schedule"]
    assert (before["counts"][2], after["counts"][2]) == (10, 15)
    for agent in ("protagonist", "adversary"):
        kept = before[agent]["replay"]["rows"]
        np.testing.assert_array_equal(after[agent]["replay"]["rows"][: len(kept)], kept)
        assert after[agent]["updates"] > before[agent]["updates"] > 0
