"""`arl train` and `arl eval` as users call them."""

import itertools
import json
import shutil
import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest
from scipy import stats

from arl_common.errors import InputError
from arl_policy.evaluation.episodes import evaluate, summarise, wilson_interval
from arl_policy.learning.networks import NUMPY, act
from arl_policy.runs.folder import Run
from arl_policy.runs.settings import resolve
from arl_policy.training.trainer import Trainer
from benchmarks.mujoco_world import MujocoWorld
from rade_sim.robot.model import DATA
from rade_sim.task.rules import Rules


@pytest.fixture(scope="module")
def trainer(tmp_path_factory):
    """The default recipe at a fifth of its length."""
    trainer = Trainer(Run.prepare({"out": tmp_path_factory.mktemp("run"), "steps": 120_000, "decay_steps": 120_000}))
    trainer.train()
    return trainer


def test_the_defaults_are_those_of_the_stored_policy_that_bears_out_the_published_rates(default_run, scene):
    run, defaults = Run(default_run), resolve({})
    unused = {"scene", "speed", "shield_margin"}  # the scene is compared in test_stored_formats.py
    recipe = run.settings.model_fields_set - unused
    assert defaults.model_dump(include=recipe) == run.settings.model_dump(include=recipe)
    anywhere = {"placements": True, "pose_error": 5, "grasp_error": 3, "shield": True}
    for conditions, least in (({}, 99), ({"pose_error": 5}, 98), ({"shield": True}, 99), (anywhere, 99)):
        assert summarise(evaluate(run, scene.find_starts("validation"), **conditions))["successes"] >= least


@pytest.mark.parametrize(
    ("flags", "least"),
    [([], 94), (["--pose-error", "5"], 91), (["--shield"], 95)],
    ids=["plain", "pose-error", "shield"],
)
def test_the_default_learns_and_mujoco_confirms_each_claim(arl, trainer, scene, flags, least):
    output = json.loads(arl("eval", trainer.run.path, "--starts", "validation", "--json", *flags).stdout)
    episodes, world = output["episodes"], MujocoWorld(scene, 0.05)
    assert [tuple(episode["path"][0]) for episode in episodes] == scene.starts["validation"]
    for episode in episodes:
        path, offset = np.array(episode["path"]), episode.get("fixed_offset", [0] * 6)
        assert ("fixed_offset" in episode) == ("--pose-error" in flags)
        world.displace(offset)
        gap = min((world.least_gap(a, b, 0.001) for a, b in itertools.pairwise(path)), default=world.gap(path[0]))
        assert episode["clearance"] == pytest.approx(max(gap, 0), abs=0.0007)
        assert gap > (0.003 if "--shield" in flags else 0) or episode["outcome"] == "collision"
        distance = np.linalg.norm(world.position(path[-1]) - scene.fixed.centre - offset[:3])
        assert distance >= 0.5 or episode["outcome"] != "success"
        assert np.abs(np.diff(path, axis=0)).max(initial=0) <= scene.task.max_step
    outcomes = [episode["outcome"] for episode in episodes]
    assert output["summary"]["successes"] == outcomes.count("success") >= least
    assert "collision" not in outcomes or "--shield" not in flags


def test_a_new_process_makes_the_trainers_moves(arl, trainer, scene):
    agent, rules = trainer.schedule.agents[0], Rules(scene, trainer.run.settings)
    starts = scene.find_starts("test")
    actions, _ = act(NUMPY, agent.learner.actor.layers(agent.weights), rules.observer(starts), np.zeros((4, 7), "f"))
    episodes = json.loads(arl("eval", trainer.run.path, "--starts", "test", "--json").stdout)["episodes"]
    deltas = rules.twists.deltas(rules.observer(starts), actions)
    np.testing.assert_array_equal([episode["path"][1] for episode in episodes], starts + deltas)


def test_the_text_gives_the_interval_failures_moves_clearance_and_worst_starts(arl, trainer, scene):
    text = arl("eval", trainer.run.path, "--pose-error", 25).stdout
    episodes = evaluate(trainer.run, scene.find_starts("validation"), pose_error=25)
    outcomes = [episode.outcome for episode in episodes]
    assert f"({outcomes.count('success')} of 100; 95% interval" in text
    assert f"{outcomes.count('collision')} collision" in text
    assert "Moves:" in text
    assert "Clearance:  least" in text
    assert text.split("from 0:")[1].split()[:2] == [str(outcomes.index("collision")), "collision"]


@pytest.mark.parametrize(("successes", "count"), [(0, 4), (4, 4), (99, 100), (3, 10)])
def test_the_interval_is_wilsons(successes, count):
    assert wilson_interval(successes, count) == pytest.approx(
        stats.binomtest(successes, count).proportion_ci(method="wilson")
    )


@pytest.mark.parametrize(
    ("name", "change", "words"),
    [
        ("scene.yaml", lambda data: data.replace(b"0.376", b"0.38"), "was trained on another scene: fixed.shapes"),
        ("settings.yaml", lambda data: data.replace(b"\nstep: ", b"\nstep: 0.3 #"), "was trained with step"),
        ("settings.yaml", lambda data: data.replace(b"local", b"relative"), "was trained with observation_layout"),
        ("policy.safetensors", lambda data: data[:-100], "damaged"),
        ("policy.safetensors", lambda data: data.replace(b'A1\\"', b'B1\\"'), "was trained with joint_names"),
        ("policy.safetensors", lambda data: data.replace(b'format\\": 1', b'format\\": 9'), "has format 9"),
        ("policy.safetensors", None, "no such file"),
    ],
)
def test_a_missing_or_mismatched_policy_is_refused(tmp_path, trainer, scene, name, change, words):
    copy = shutil.copytree(trainer.run.path, tmp_path / "copy", ignore=shutil.ignore_patterns("checkpoint*"))
    (copy / name).write_bytes(change((copy / name).read_bytes())) if change else (copy / name).unlink()
    with pytest.raises(InputError, match=words):
        evaluate(Run(copy), scene.find_starts("train"))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("train --batch many", "batch: should be a valid integer"),
        ("train --replay best", "replay: should be one of uniform, per,"),
        ("train --gamma 1.5", "gamma: should be less than 1"),
        ("train --preset thesis", "preset: should be one of default, archive, thesis-asac, thesis-sac"),
        ("train --sed 1", "unrecognized arguments: --sed"),
        ("train --scene nowhere.yaml", "scene: 'nowhere.yaml' is neither a file nor one of alpha_puzzle,"),
        ("train --scene touching.yaml", "starts.train[0]: the held object touches the fixed object"),
        ("train --config config.yaml", "config.yaml: unknown key 'learningrate'; did you mean 'learning_rate'"),
        ("train --steps none", "give one of them"),
        ("train --backend mock", "mock runs only as a ROS 2 graph"),
        ("train --backend gazebo --worlds 2", "worlds: should be 1 on gazebo"),
        ("eval .", "not a run folder"),
        ("sweep table-9", "one of "),
        ("sweep --k 10 ten", "k=ten: k: should be a valid integer"),
        ("sweep table-4.1 --k 10", "k: sets the variants apart"),
        ("train --config ~nobody9/c.yaml", "No such file"),
        ("report .", "holds no run"),
        ("tran", "invalid choice"),
    ],
)
def test_bad_input_gets_one_line_and_makes_nothing(arl, tmp_path, words, message):
    (tmp_path / "config.yaml").write_text("learningrate: 0.1\n")
    (tmp_path / "touching.yaml").write_text((DATA / "scenes/s_hook.yaml").read_text().replace("0.376", "0.331"))
    [line] = arl(*words.split(), status=2).stderr.splitlines()
    assert message in line
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize("command", ["", "train", "eval", "sweep", "report"])
def test_help_imports_nothing_heavy(command):
    words = [sys.executable, "-X", "importtime", "-m", "arl_policy", *command.split(), "--help"]
    done = subprocess.run(words, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in done.stderr.splitlines()}
    assert "usage: arl" in done.stdout
    assert not imported & {"torch", "numba", "scipy", "matplotlib", "distributed", "rclpy"}


@pytest.mark.skipif(not (find_spec("gz") and find_spec("gz.sim8")), reason="Gazebo's Python bindings are not installed")
def test_the_policy_does_in_gazebo_what_it_does_on_the_kinematic_simulator_and_learns_on_there(arl, tmp_path, trainer):
    kinematic, gazebo = (
        json.loads(arl("eval", trainer.run.path, "--starts", "test", "--backend", backend, "--json").stdout)["episodes"]
        for backend in ("kinematic", "gazebo")
    )
    for ours, theirs in zip(kinematic, gazebo, strict=True):
        np.testing.assert_allclose(ours["path"][:2], theirs["path"][:2], atol=0.001 if ours["contact"] is None else 0.1)
        assert ours["outcome"] == theirs["outcome"] or ours["clearance"] < 0.002
    arl("train", "--backend", "gazebo", "--init", trainer.run.path, "--steps", 60, "--k-adversary", 0, "--out", "tuned")
    before, after = trainer.schedule.agents[0], Trainer(Run(tmp_path / "tuned"), worlds=object()).schedule.agents[0]
    assert after.version - before.version == after.updates >= 15
    assert 0 < np.abs(after.weights - before.weights).max() < 0.02


def test_an_init_run_must_fit(trainer, tmp_path):
    for given, words in (({"hidden": "64x64"}, "hidden: should be 128x128"), ({"step": 0.3}, "was trained with step")):
        with pytest.raises(InputError, match=words):
            Run.prepare({"init": trainer.run.path, "out": tmp_path / "run", **given})


def test_starts_played_in_several_batches_give_the_same_episodes(trained, scene, monkeypatch):
    run, starts = Run(trained), scene.find_starts("validation")[:10]
    together = [episode.as_json() for episode in evaluate(run, starts)]
    monkeypatch.setattr("arl_policy.evaluation.episodes.SIDE_BY_SIDE", 4)
    assert [episode.as_json() for episode in evaluate(run, starts)] == together
    assert len({episode.fixed_offset.tobytes() for episode in evaluate(run, starts, pose_error=5)}) == 10
