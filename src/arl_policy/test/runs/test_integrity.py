"""What a run must not be resumed or begun from, and how an unfinished one is told."""

import json
import shutil
from unittest import mock

import numpy as np
import pytest

from arl_common.errors import InputError
from arl_common.files import write_atomically
from arl_common.inputs import yaml_text
from arl_policy.runs.folder import Run
from arl_policy.sweeping.plan import plan
from arl_policy.training.trainer import Trainer
from rade_sim.scene.mesh_files import stl_bytes

TINY = {"preset": "thesis-sac", "hidden": "8x8", "batch": 8, "warmup": 5, "compile": False, "episodes": 4}
CHECKPOINT, POLICY = "checkpoint.safetensors", "policy.safetensors"
FAR_TRIANGLE = np.array([[[2.0, 2, 1], [2.1, 2, 1], [2, 2.1, 1]]])


def train(**given):
    run = Run.prepare(given)
    with mock.patch("arl_policy.training.tasks.SceneTask.judge", return_value={"starts": {"train": {}}}):
        Trainer(run).train()
    return run


def content(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def as_first_release(folder):
    record = json.loads((folder / "run.json").read_text())
    (folder / "run.json").write_text(json.dumps({"format": 1, "versions": record["versions"]}))


@pytest.fixture(scope="module")
def runs(tmp_path_factory, scene):
    """A run on a scene with a mesh, and two others of the same shapes."""
    folder = tmp_path_factory.mktemp("runs")
    (folder / "far.stl").write_bytes(stl_bytes(FAR_TRIANGLE))
    values = scene.model_dump(mode="json", exclude_none=True)
    values["obstacles"].append({"mesh": {"file": "far.stl", "units": "m"}})
    (folder / "scene.yaml").write_text(yaml_text(values | {"starts": {"train": values["starts"]["train"]}}))
    for name, given in (("own", {}), ("seed", {"seed": 1}), ("longer", {"episodes": 8})):
        train(**TINY | given, scene=str(folder / "scene.yaml"), out=folder / name)
    return folder


@pytest.fixture
def own(runs, tmp_path):
    return shutil.copytree(runs / "own", tmp_path / "run")


def removed(*names):
    return lambda folder, runs: [(folder / name).unlink() for name in names]


def taken(other, *names):
    return lambda folder, runs: [shutil.copy(runs / other / name, folder) for name in names]


def edited(pattern, change):
    def edit(folder, runs):
        [path] = folder.glob(pattern)
        before = path.read_bytes()
        path.write_bytes(change(before))
        assert path.read_bytes() != before

    return edit


def replaced(name, old, new):
    return edited(name, lambda data: data.replace(old, new))


# What is done to a run, and the file that the refusal must name.
ALWAYS_SEEN = {
    "no checkpoint": (removed(CHECKPOINT), "has no checkpoint"),
    "only a policy": (removed(CHECKPOINT, "result.json", "metrics.csv"), "would overwrite policy"),
    "cut checkpoint": (edited(CHECKPOINT, lambda data: data[:-9]), CHECKPOINT),
    "policy as checkpoint": (lambda folder, runs: shutil.copy(folder / POLICY, folder / CHECKPOINT), CHECKPOINT),
    "checkpoint of another seed": (taken("seed", CHECKPOINT), CHECKPOINT),
    "both of another seed": (taken("seed", CHECKPOINT, POLICY), CHECKPOINT),
    "checkpoint of a longer run": (taken("longer", CHECKPOINT), CHECKPOINT),
    "policy of another seed": (taken("seed", POLICY), POLICY),
    "settings of another seed": (taken("seed", "settings.yaml"), "settings.yaml"),
    "ring moved": (replaced("scene.yaml", b"0.376", b"0.377"), "scene.yaml"),
    "scene renamed": (replaced("scene.yaml", b"name: s_hook", b"name: other"), "scene.*name"),
    "mesh moved": (edited("meshes/*.stl", lambda data: stl_bytes(FAR_TRIANGLE + 0.01)), "scene.yaml"),
    "settings cut": (edited("settings.yaml", lambda data: data[: data.index(b"\nshield:")]), "lacks shield"),
    "setting deleted": (replaced("settings.yaml", b"\ntau:", b"\n#tau:"), "lacks tau"),
    "step": (replaced("settings.yaml", b"\nstep: ", b"\nstep: 0.3 #"), "step"),
    "pose error": (replaced("settings.yaml", b"\npose_error: ", b"\npose_error: 9 #"), "pose_error"),
    "hidden": (replaced("settings.yaml", b"8x8", b"9x9"), "hidden"),
    "worlds": (replaced("settings.yaml", b"\nworlds: 1", b"\nworlds: 2"), "worlds"),
    "learner": (replaced("settings.yaml", b"learner: sac", b"learner: ppo"), "learner"),
    "similar learner": (replaced("settings.yaml", b"learner: sac", b"learner: td3"), "learner"),
    "adversary": (replaced("settings.yaml", b"adversary: none", b"adversary: value"), "adversary"),
}
SEEN_BY_THE_RECORD = {
    "checkpoint's last bytes": (edited(CHECKPOINT, lambda data: data[:-4] + b"\1\2\3\4"), CHECKPOINT),
    "both of a longer run": (taken("longer", CHECKPOINT, POLICY), CHECKPOINT),
    "gamma": (replaced("settings.yaml", b"\ngamma: ", b"\ngamma: 0.5 #"), "has gamma 0.5, but the run has 0.9"),
    "start added": (replaced("scene.yaml", b"  train:\n", b"  train:\n  - [0, 0, 0, 0, 0, 0, 0]\n"), "starts"),
}


@pytest.mark.parametrize(
    ("fault", "recorded"),
    [*((fault, True) for fault in ALWAYS_SEEN | SEEN_BY_THE_RECORD), *((fault, False) for fault in ALWAYS_SEEN)],
)
def test_resume_and_init_are_refused_in_one_line_with_nothing_changed(runs, own, tmp_path, fault, recorded):
    damage, words = (ALWAYS_SEEN | SEEN_BY_THE_RECORD)[fault]
    if not recorded:
        as_first_release(own)
    damage(own, runs)
    before = content(tmp_path)
    with pytest.raises(InputError, match=words) as refusal:
        Run.prepare({"resume": own, "episodes": 20})
    assert "\n" not in str(refusal.value)
    with pytest.raises(InputError, match=words):
        Trainer(Run(own))
    with pytest.raises(InputError):
        Run.prepare({"init": own, "out": tmp_path / "next"})
    assert content(tmp_path) == before
    assert not (tmp_path / "next").exists()


def test_a_run_without_a_record_gets_one_when_it_is_resumed(own):
    as_first_release(own)
    train(resume=own, episodes=6)
    train(resume=own, episodes=8)
    SEEN_BY_THE_RECORD["gamma"][0](own, None)
    with pytest.raises(InputError, match="has gamma"):
        Run.prepare({"resume": own})


def test_a_run_that_was_moved_commented_or_lost_its_policy_resumes(runs, own, learned):
    for name in ("settings.yaml", "scene.yaml"):
        (own / name).write_bytes(b"# my best run\r\n" + (own / name).read_bytes().replace(b"\n", b"\r\n"))
    (own / POLICY).unlink()
    assert learned(train(resume=own, episodes=8).path) == learned(runs / "longer")


@pytest.mark.parametrize("recorded", [True, False])
def test_a_run_that_was_stopped_before_its_first_save_resumes(runs, tmp_path, learned, recorded):
    Run.prepare(TINY | {"scene": str(runs / "scene.yaml"), "out": tmp_path})
    if not recorded:
        as_first_release(tmp_path)
    assert learned(train(resume=tmp_path).path) == learned(runs / "own")


@pytest.mark.parametrize("recorded", [True, False])
@pytest.mark.parametrize(
    "writer", ["arl_policy.training.trainer.write_atomically", "arl_policy.training.tasks.write_policy"]
)
def test_a_run_that_died_in_two_saves_running_resumes(runs, own, learned, writer, recorded):
    if not recorded:
        as_first_release(own)
    for episodes in (6, 7):
        with mock.patch(writer, side_effect=KeyboardInterrupt), pytest.raises(KeyboardInterrupt):
            train(resume=own, episodes=episodes)
    assert learned(train(resume=own, episodes=8).path) == learned(runs / "longer")


def test_a_sweep_refuses_an_unfinished_run_without_its_checkpoint_and_skips_a_finished_one(runs, tmp_path):
    flags = {name: [str(value)] for name, value in TINY.items()} | {"scene": [str(runs / "scene.yaml")]}
    _, (_, second) = plan(None, flags, 2, tmp_path)
    train(resume=second.path).checkpoint.unlink()
    plan(None, flags, 2, tmp_path)
    second.result.unlink()
    before = content(tmp_path)
    with pytest.raises(InputError, match="seed-1: has no checkpoint"):
        plan(None, flags | {"save_seconds": ["5"]}, 3, tmp_path)
    assert content(tmp_path) == before


def test_a_sweep_from_a_run_without_a_checkpoint_makes_nothing(trained, tmp_path):
    with pytest.raises(InputError, match=r"init: .* has no checkpoint"):
        plan(None, {"init": [str(trained)]}, 1, tmp_path / "sweep")
    assert not (tmp_path / "sweep").exists()


def test_a_run_is_unfinished_until_it_has_had_its_budget(own, trained):
    assert Run(own).unfinished() is None
    assert Run(trained).unfinished() is None
    trainer = Trainer(run := Run.prepare({"resume": own, "episodes": 1000}))
    trainer.train(stopped=lambda: trainer.schedule.episodes == 6)
    sentence = f"The run {own} is unfinished: its policy has had 6 of its 1,000 episodes."
    assert run.unfinished() == sentence
    checkpoint = run.checkpoint.read_bytes()
    run.checkpoint.unlink()
    assert run.unfinished() == sentence
    as_first_release(own)
    assert "is unfinished" in run.unfinished()
    write_atomically(run.checkpoint, checkpoint)
    assert run.unfinished() == sentence
    train(resume=own, episodes=7).result.unlink()
    run.checkpoint.unlink()
    assert Run(own).unfinished() is None
