"""Repeatability, exact resume, and what is left when a run is cut short."""

import csv
import errno
import os
import resource
import signal
import subprocess
import sys
from unittest import mock

import pytest

from arl_common.errors import InputError
from arl_common.files import write_atomically
from arl_common.inputs import yaml_text
from arl_policy.runs.folder import Run
from arl_policy.runs.settings import resolve
from arl_policy.runs.storage import read_arrays
from arl_policy.training.trainer import Trainer

SMALL_DEFAULT = {"steps": "none", "worlds": 10, "k": 30, "k_adversary": 10, "warmup": 50, "decay_steps": 2000}
SMALL_THESIS = {
    "preset": "thesis-asac",
    "k": 30,
    "adversary_step": 0.05,
    "warmup": 20,
    "buffer": 150,
}


def train(out=None, **given):
    run = Run.prepare(given | ({"out": out} if out else {}))
    Trainer(run).train()
    return run.path


def test_one_seed_repeats_and_two_differ(tmp_path, learned):
    a, b, c = (
        learned(train(tmp_path / name, episodes=100, seed=seed, **SMALL_DEFAULT)) for name, seed in ("a1", "b1", "c2")
    )
    assert a == b
    assert a["policy"] != c["policy"]
    assert a["schedule/protagonist/replay/rows"] != c["schedule/protagonist/replay/rows"]


def test_unseen_starts_have_no_effect_on_training(tmp_path, learned, scene):
    values = scene.model_dump(mode="json", exclude_none=True)
    (tmp_path / "bare.yaml").write_text(yaml_text(values | {"starts": {"train": values["starts"]["train"]}}))
    bare = train(tmp_path / "bare", episodes=100, scene=str(tmp_path / "bare.yaml"), **SMALL_DEFAULT)
    assert learned(bare) == learned(train(tmp_path / "full", episodes=100, **SMALL_DEFAULT))


@pytest.mark.parametrize(
    "given",
    [
        SMALL_DEFAULT,
        SMALL_THESIS,
        *(SMALL_THESIS | {"replay": replay, "beta_episodes": 300} for replay in ("aber_w", "per_rank_w")),
    ],
    ids=["default", "uniform", "aber_w", "per_rank_w"],
)
def test_200_episodes_equal_100_and_a_resumed_100(tmp_path, learned, given):
    whole, halves = train(tmp_path / "whole", episodes=200, **given), train(tmp_path / "halves", episodes=100, **given)
    assert learned(halves) != learned(whole)
    assert learned(train(resume=halves, episodes=200)) == learned(whole)
    assert learned(whole)["schedule/adversary/updates"] > 0


def test_tensorboard_reads_the_log_of_a_run_resumed_within_a_second(tmp_path, monkeypatch):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    monkeypatch.setattr("tensorboardX.event_file_writer.time", mock.Mock(time=lambda: 1.7e9))
    path = train(resume=train(tmp_path / "run", episodes=200, **SMALL_DEFAULT), episodes=300)
    events = EventAccumulator(str(path / "tensorboard")).Reload().Scalars("protagonist_entropy")
    rows = list(csv.DictReader((path / "metrics.csv").read_text().splitlines()))
    assert [event.step for event in events] == [100, 200, 300]
    assert [event.value for event in events] == pytest.approx([float(row["protagonist_entropy"]) for row in rows])


def flags(given):
    return [word for name, value in given.items() for word in (f"--{name.replace('_', '-')}", str(value))]


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT, signal.SIGTERM], ids=lambda number: number.name)
def test_a_signal_during_a_save_leaves_a_run_that_resumes_exactly(tmp_path, until, learned, number):
    out, partial = tmp_path / "cut", tmp_path / "cut" / ".checkpoint.safetensors.partial"
    given = SMALL_DEFAULT | {"episodes": 10**9, "save_seconds": 0}
    with subprocess.Popen([sys.executable, "-m", "arl_policy", "train", "--out", out, *flags(given)]) as process:

        def frozen_in_a_save():
            process.send_signal(signal.SIGSTOP)
            os.waitpid(process.pid, os.WUNTRACED)
            return partial.exists() or process.send_signal(signal.SIGCONT)

        try:
            until((out / "policy.safetensors").exists)
            until(frozen_in_a_save)
            process.send_signal(number)
            process.send_signal(signal.SIGCONT)
            assert process.wait(60) == (-9 if number == signal.SIGKILL else 130)
        finally:
            process.kill()
    episodes = read_arrays(out / "checkpoint.safetensors")["schedule"]["counts"][2] + 50
    whole = train(tmp_path / "whole", episodes=episodes, **SMALL_DEFAULT)
    assert learned(train(resume=out, episodes=episodes)) == learned(whole)


def test_a_save_that_runs_out_of_room_leaves_the_last_checkpoint_whole(tmp_path, arl, learned):
    path = train(tmp_path / "run", episodes=50, **SMALL_DEFAULT)
    before = learned(path)

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (2_000_000,) * 2)

    done = arl("train", "--resume", path, "--episodes", 100, status=1, preexec_fn=limit)
    assert "checkpoint.safetensors" in done.stderr.splitlines()[-1]
    assert learned(path) == before
    assert not list(path.glob("*.partial"))


def test_a_full_disk_is_reported_and_changes_nothing(tmp_path):
    path = tmp_path / "file"
    path.write_text("old")
    (tmp_path / ".file.partial").symlink_to("/dev/full")
    with pytest.raises(OSError, match=os.strerror(errno.ENOSPC)):
        write_atomically(path, "new")
    assert path.read_text() == "old"


def test_a_non_finite_loss_stops_the_run_and_the_checkpoint_survives(tmp_path, learned):
    path = train(tmp_path / "run", episodes=50, save_seconds=0, **SMALL_DEFAULT)
    before, trainer = learned(path), Trainer(Run.prepare({"resume": path, "episodes": 100}))
    trainer.schedule.agents[0].tensors.targets.fill_(float("nan"))
    with pytest.raises(FloatingPointError, match="protagonist's critic loss is not finite"):
        trainer.train()
    assert learned(path) == before


def test_a_used_folder_is_never_overwritten(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(InputError, match="not an empty folder"):
        Run.prepare({"out": tmp_path})
    assert [path.name for path in tmp_path.iterdir()] == ["notes.txt"]
    run = Run.prepare({"out": tmp_path / "run", "seed": 1})
    with pytest.raises(InputError, match="already holds a run; resume it"):
        Run.prepare({"out": run.path, "seed": 2})
    with pytest.raises(InputError, match="seed: cannot be given with resume"):
        Run.prepare({"resume": run.path, "seed": 2})
    with run.claimed(), pytest.raises(InputError, match="another process is training"):
        Run.prepare({"resume": run.path, "steps": 5})
    assert Run(run.path).settings == run.settings


def test_flags_override_the_file_which_overrides_the_preset(tmp_path):
    (tmp_path / "mine.yaml").write_bytes(
        b"\xef\xbb\xbfpreset: thesis-asac\r\nk: 7\r\nlearning_rate: 1e-4\r\nseed: 1\r\n"
    )
    run = Run.prepare({"config": tmp_path / "mine.yaml", "seed": "2", "out": tmp_path / "a"})
    settings = run.settings
    assert (settings.hidden, settings.k, settings.learning_rate, settings.seed) == ((64, 64), 7, 1e-4, 2)
    again = Run.prepare({"config": run.path / "settings.yaml", "out": tmp_path / "b"})
    assert (again.settings, again.scene) == (settings, run.scene)


def test_a_budget_replaces_one_of_either_kind_and_cannot_undo_what_was_spent(tmp_path):
    path = train(tmp_path / "run", preset="thesis-sac", episodes=20)
    with pytest.raises(InputError, match="at least the 20 that it has had"):
        Run.prepare({"resume": path, "episodes": 5})
    settings = Run.prepare({"resume": path, "steps": 500}).settings
    assert (settings.steps, settings.episodes) == (500, None)
    (tmp_path / "mine.yaml").write_text("backend: gazebo\nsteps: none\n")
    settings = resolve({"config": tmp_path / "mine.yaml", "episodes": 200})
    assert (settings.steps, settings.episodes) == (None, 200)


@pytest.mark.parametrize(("decay_steps", "share"), [(200, 0.905), (20, 0.05), (5, 0.05), ("none", 1)])
def test_init_learns_on_at_the_rate_at_which_the_run_ended(tmp_path, decay_steps, share):
    given = {"env": "Pendulum-v1", "horizon": 10, "worlds": 1, "adversary": "none", "compile": False}
    path = train(tmp_path, steps=20, learning_rate=0.01, decay_steps=decay_steps, **given)
    settings = resolve({"init": path})
    assert (settings.learning_rate, settings.decay_steps) == (pytest.approx(0.01 * share), None)


def test_transitions_are_inherited_only_under_the_same_rewards(tmp_path):
    path = train(tmp_path / "run", preset="thesis-sac", episodes=20)
    for name, given in (("same", {}), ("other", {"reward": "sparse"})):
        agent = Trainer(Run.prepare({"init": path, "out": tmp_path / name, **given})).schedule.agents[0]
        assert (len(agent.replay) >= 20) == (name == "same")
