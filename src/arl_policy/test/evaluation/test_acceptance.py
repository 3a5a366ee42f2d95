import json
import re

import numpy as np
import pytest

from arl_policy.evaluation.acceptance import refusal
from arl_policy.runs.folder import Run
from arl_policy.runs.policy_file import load_actor
from benchmarks.mujoco_world import MujocoWorld
from rade_sim.scene.placement import moved
from rade_sim.scene.schema import Scene
from rade_sim.task.placements import follow
from rade_sim.task.pose_error import displacements
from rade_sim.task.rules import Rules


def ask(folder, scene, offset, **settings):
    run = Run(folder)
    rules = Rules(scene, run.settings.model_copy(update={"shield": True} | settings))
    offsets = np.array([offset], float)
    [start], _ = follow(rules.geometry, scene.find_starts("test")[:1], 0 * offsets, offsets, rules.limits)
    return refusal(rules, load_actor(run.policy, rules), start, offsets[0])


@pytest.mark.parametrize("offset", [[0] * 6, [-0.07, 0.08, 0.01, 0, 0, 0.4]])
def test_a_policy_is_accepted_where_it_succeeds(default_run, scene, offset):
    assert ask(default_run, scene, offset) is None


def test_a_policy_is_refused_where_it_fails_and_the_refusal_counts_the_failures(default_run, scene):
    short = Scene.parse(dict(scene) | {"task": dict(scene.task) | {"max_moves": 2}}, "")
    assert re.search(r"only 0 of 30 .* 90% are needed: 30 ran out of moves", ask(default_run, short, [0] * 6))
    blind = ask(default_run, scene, [0] * 6, shield=False, pose_error=40)
    assert re.search(r"\d+ collided.* 40 mm of pose error", blind)
    assert ask(default_run, scene, [0] * 6, shield=False, pose_error=40) == blind


def test_eval_gives_each_episodes_placement_and_grasp_and_mujoco_confirms_its_claims(arl, default_run, scene):
    flags = ["--placements", "--pose-error", "15", "--grasp-error", "--json"]
    output = json.loads(arl("eval", default_run, *flags).stdout)
    assert 0.005 < output["summary"]["pose_error"]["median_shift"] < 0.026
    episodes = sorted(output["episodes"], key=lambda episode: episode["outcome"])[:20]
    assert {episode["outcome"] for episode in episodes} == {"collision", "success"}
    for episode in episodes:
        [fixed] = displacements(np.array([episode["fixed_offset"]]), np.array(scene.fixed.centre))
        [grasp] = displacements(np.array([episode["grasp_offset"]]), np.array(scene.held.centre))
        true = Scene.parse(dict(scene) | {"fixed": moved(scene.fixed, fixed), "held": moved(scene.held, grasp)}, "")
        world, path = MujocoWorld(true, 0.01), np.array(episode["path"])
        least = min(world.least_gap(*path[k : k + 2], 0.001) for k in range(len(path) - 1))
        assert least > -1e-5 if episode["outcome"] == "success" else least < 0.001
    assert (
        "cannot change the grasp" in arl("eval", default_run, "--grasp-error", "--backend", "gazebo", status=2).stderr
    )
