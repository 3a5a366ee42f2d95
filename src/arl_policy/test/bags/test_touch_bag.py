"""A goal with one touch, cut from a rehearsal's bag. The ring was 17 mm higher than it was told to be."""

import json
from pathlib import Path

import numpy as np
import pytest

from arl_common.errors import InputError
from arl_policy.bags.recording import read_recording
from arl_policy.bags.scoring import compare_policy, score
from arl_policy.cli.scenes import learned
from arl_policy.runs.folder import Run
from arl_policy.viewing.animations import bag_animation
from rade_sim.scene.schema import load_scene

GOAL = Path(__file__).parents[4] / "test" / "fixtures" / "goal_by_touch"


@pytest.fixture(scope="module")
def scored():
    return score(read_recording(GOAL), None)


def test_it_scores_as_it_did_live_but_is_not_a_policys_alone(scored, trained):
    [live], [episode] = json.loads((GOAL / "trials.json").read_text())["episodes"], scored.episodes
    ours = episode.as_json()
    assert len(live["touches"]) == 1
    for key in ("outcome", "touches", "belief", "clearance"):
        assert ours[key] == live[key]
    assert ours["path"][1:] == live["path"][1:]
    assert ours["return"] == pytest.approx(live["return"])
    assert not ours["disagreements"]
    with pytest.raises(InputError, match="went by touch"):
        compare_policy(scored, Run(trained))


def test_its_view_shows_the_guesses_gather_at_the_touch(scored, scene):
    [turn], [episode] = scored.turns, scored.episodes
    animation = bag_animation(scene, scored.recording.joints, turn, episode)
    assert animation.joints[animation.touches[0]] == pytest.approx(episode.path[episode.notes["touches"][0]], abs=0.02)
    first, last = animation.guesses[[0, -1], :, 2].std(1)
    assert last < first / 2


def test_the_scene_that_it_has_learned_has_the_ring_at_its_true_height(scene, tmp_path):
    learned.main({"source": GOAL / "bag", "out": tmp_path / "found.yaml"})
    shift = np.subtract(load_scene(tmp_path / "found.yaml").fixed.centre, scene.fixed.centre)
    assert shift[2] == pytest.approx(0.017, abs=0.005)
