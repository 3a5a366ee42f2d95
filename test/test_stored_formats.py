"""What a release stored must open in every later release. Never remake these fixtures; add others for a new format.

The stored bag is scored in test_bags.py.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from arl_policy.curriculum.archive import Archive
from arl_policy.evaluation.episodes import evaluate, summarise
from arl_policy.learning.settings import ArchiveSettings
from arl_policy.runs.folder import Run
from arl_policy.runs.storage import read_arrays
from arl_policy.sweeping.plan import plan
from rade_sim.task.state import WorldState

FIXTURES = Path(__file__).parent / "fixtures"


def test_a_stored_scene_and_policy_still_free_the_hook(trained, scene):
    run = Run(trained)
    assert (run.scene.identity, run.scene.starts) == (scene.identity, scene.starts)
    assert summarise(evaluate(run, run.scene.find_starts("validation")))["success"] >= 0.99


@pytest.mark.parametrize(("folder", "version"), [("resumable", 1), ("resumable_format_2", 2)])
def test_a_stored_run_gives_its_result_again_is_reported_and_resumes_whole(arl, tmp_path, folder, version):
    run = Run(shutil.copytree(FIXTURES / folder, tmp_path / "run"))
    assert json.loads((run.path / "run.json").read_text())["format"] == version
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


def test_an_archive_of_format_1_holds_joints_alone_and_gives_whole_states(scene):
    starts, settings = scene.find_starts("train"), ArchiveSettings(archive_start_share=0)
    old = Archive(starts, 7, settings)
    old.add(starts + 0.05, failed=True)
    new = Archive(WorldState.at(starts).rows(), 7, settings)
    new.restore(old.state())
    joints, states = (archive.for_episodes(20, np.random.default_rng(0)) for archive in (old, new))
    np.testing.assert_array_equal(states, WorldState.at(joints).rows())


def test_a_sweep_reopens_a_run_that_kept_its_archive_without_an_adversary(tmp_path):
    flags = {"adversary": ["none"], "k_adversary": ["256"]}
    _, old = plan(None, flags | {"archive": ["true"]}, 1, tmp_path)  # as the defaults of format 1 had it
    _, new = plan(None, flags, 2, tmp_path)
    assert [(run.path.name, run.settings.archive) for run in new] == [("seed-0", True), ("seed-1", False)]
    assert new[0].path == old[0].path
