"""A simulator needs only its class and one entry among the back ends to be trained on and evaluated."""

import pytest

from arl_policy.api import Run, train
from arl_policy.evaluation.episodes import evaluate
from rade_sim.backends import kinematic
from rade_sim.backends.registry import BACKENDS, BackendSpec


@pytest.mark.parametrize(("is_batched", "worlds"), [(False, 1), (True, 4)])
def test_a_registered_simulator_is_trained_on_and_evaluated(tmp_path, monkeypatch, is_batched, worlds):
    moved = []

    class Counting(kinematic.KinematicSimulator):
        def move(self, worlds, targets, refused):
            moved.extend(worlds)
            return super().move(worlds, targets, refused)

    monkeypatch.setattr(kinematic, "Counting", Counting, raising=False)
    simulator, defaults = f"{kinematic.__name__}:Counting", {"worlds": worlds, "k": 4, "k_adversary": 4, "warmup": 20}
    spec = BackendSpec("mine", simulator, can_teleport=True, is_batched=is_batched, defaults=defaults)
    monkeypatch.setitem(BACKENDS, spec.name, spec)

    train(out=tmp_path / "run", backend="mine", steps=60, buffer=1000, updates_per_step=0.05, compile=False)
    run = Run(tmp_path / "run")
    assert run.settings.capabilities is spec
    assert len(moved) >= 60
    assert set(moved) == set(range(worlds))

    moved.clear()
    starts = run.scene.find_starts("validation")[:3]
    episodes = evaluate(run, starts, backend="mine")
    assert len(moved) == sum(len(episode.path) - 1 for episode in episodes) > 0
    assert [episode.outcome for episode in episodes] == [episode.outcome for episode in evaluate(run, starts)]
