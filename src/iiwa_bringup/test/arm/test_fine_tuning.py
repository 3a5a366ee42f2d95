"""Training on a real arm: its limits, and what it learns from contacts."""

import csv

import numpy as np
import pytest

from arl_common.errors import InputError
from arl_common.inputs import yaml_text
from arl_common.protocol import ADVERSARY, PROTAGONIST
from arl_policy.runs.folder import Run
from arl_policy.runs.settings import as_file, resolve
from arl_policy.runs.storage import read_arrays
from arl_policy.training.trainer import Trainer
from arl_policy.worlds.scene import experience_of, training_actor
from rade_sim.task.messages import COLLISION, SUCCESS
from rade_sim.task.monitor import Monitor
from rade_sim.task.rules import Rules
from rade_sim.task.turns import Turns

LIMITS = {"speed": 0.1, "shield": True, "shield_margin": 3, "pose_error": 5, "adversary_margin": 5, "archive": False}


def train(**given):
    Trainer(run := Run.prepare(given)).train()
    return run.path


@pytest.fixture(scope="module")
def first(tmp_path_factory, scene):
    """A short run with one training start, whose settings would be careless on an arm."""
    folder = tmp_path_factory.mktemp("first")
    scene.with_starts({"train": scene.find_starts("train")[:1]}).save(folder / "scene.yaml")
    given = {"episodes": 20, "worlds": 10, "k": 10, "k_adversary": 10, "warmup": 5, "compile": False}
    given |= {"placements": False, "grasp_error": 0}
    return train(out=folder / "run", scene=str(folder / "scene.yaml"), shield_margin=0, pose_error=0.2, **given)


def test_neither_a_file_nor_a_preset_nor_the_init_run_loosens_a_limit(first, tmp_path, caplog):
    rehearsed = as_file(resolve({"backend": "gazebo_control", "init": first})) | {"scene": str(first / "scene.yaml")}
    assert (rehearsed["speed"], rehearsed["shield"], rehearsed["shield_margin"]) == (0.5, False, 0)
    for name, values in (("rehearsed", rehearsed), ("real", rehearsed | {"backend": "real", "archive": True})):
        (tmp_path / name).write_text(yaml_text(values))
    for given in (
        {"backend": "real", "init": first},
        {"backend": "real", "init": first, "preset": "thesis-asac"},
        {"backend": "real", "config": tmp_path / "rehearsed"},
        {"config": tmp_path / "real"},
    ):
        assert resolve(given).model_dump(include={*LIMITS, "adversary_step"}) == LIMITS | {"adversary_step": 0.04}
    (tmp_path / "careful").write_text(yaml_text({"speed": 0.05, "shield_margin": 6}))
    settings = resolve({"backend": "real", "init": first, "config": tmp_path / "careful", "pose_error": "2"})
    assert (settings.speed, settings.shield_margin, settings.pose_error) == (0.05, 6, 2)


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"shield_margin": "0"}, "on real: shield_margin: should be greater than or equal to 0.5"),
        ({"adversary_margin": "0"}, "on real: adversary_margin: should be greater than or equal to 0.5"),
        ({"pose_error": "0.005"}, "pose_error: is in millimetres, not metres; for 0.005 m write 5"),
        ({"archive": "true"}, "on real: archive: should be false"),
    ],
)
def test_an_argument_loosens_a_limit_only_so_far(first, given, words):
    with pytest.raises(InputError, match=words):
        resolve({"backend": "real", "init": first} | given).check_real_limits()


class ArmWorlds:
    """The graph's monitor and actors in this process, with the rig's arm.

    It keeps the protagonist's steps, and for each the largest torque that the ring gave during its move.
    """

    def __init__(self, run, rig):
        rules, self.steps, self.peak_torques = Rules(run.scene, run.settings), [], []
        self.rig, self.arm_move = rig, rig.arm.move
        rig.arm.move = self.move
        self.actors = [training_actor(role, rules, run.settings) for role in (PROTAGONIST, ADVERSARY)]
        self.turns = Turns(Monitor(rules, rig.arm, 1, rig.arm.halt), self.actors, 0)

    def move(self, *arguments):
        since = len(self.rig.commands)
        results = self.arm_move(*arguments)
        self.peak_torque = max(self.rig.ring.torques(joints).max() for joints in self.rig.commands[since:])
        return results

    def set_weights(self, role, version, weights):
        self.actors[role].set_weights(weights)

    def request(self, request):
        self.asked = request

    def collect(self):
        step = self.turns(self.asked)
        if self.asked.role == PROTAGONIST:
            self.steps.append(step)
            self.peak_torques.append(self.peak_torque)
        return experience_of(step)


def test_with_the_ring_20_mm_off_contacts_are_stored_and_counted_and_fill_half_of_each_batch(rig, first, tmp_path):
    given = {"backend": "real", "init": first, "steps": 80, "k_adversary": 0, "speed": 0.3, "save_seconds": 600}
    given |= {"warmup": 5, "updates_per_step": 0.25}
    run = Run.prepare(given | {"out": tmp_path / "run"}, check=lambda *_: None)
    rig = rig(run.scene, speed=0.3, learning=True, ring=[0, 0, -0.02])
    trainer = Trainer(run, worlds := ArmWorlds(run, rig))
    agent, batches = trainer.schedule.agents[0], []
    update = agent._cycle[0]
    agent._cycle[0] = lambda: (batches.append(agent._rows.copy()), update())
    trainer.train()

    contacts = [step for step in worlds.steps if step.outcomes[0] == COLLISION]
    assert len(contacts) >= 3
    # Judged along the move, since an arm that grazes the ring may come to rest beyond it.
    assert [step.outcomes[0] == COLLISION for step in worlds.steps] == [peak > 5 for peak in worlds.peak_torques]
    rows = read_arrays(run.checkpoint)["schedule"]["protagonist"]["replay"]["rows"]
    assert len(rows) == len(worlds.steps)
    for step in contacts:
        following = rows[:, step.observations.shape[1] + 7 :]  # after the observation and the action
        [row] = rows[(following[:, :7] == step.next_observations[0, :7]).all(1)]
        assert row[-2:].tolist() == [-1, 1]  # the penalty, and the end of the episode
    pressing = [
        step for step in contacts if rig.ring.torques(step.joints[0]).max() > 2.5 and step is not worlds.steps[-1]
    ]
    assert sum("back from the contact" in question for question in rig.questions) >= len(pressing) > 0

    real = {row.tobytes() for row in rows}
    assert [sum(row.tobytes() in real for row in batch) for batch in batches] == [64] * len(batches)
    assert len(batches) >= len(rows) // 4

    ends = [step.outcomes[0] for step in worlds.steps if step.outcomes[0]]
    curve = list(csv.DictReader(run.metrics.read_text().splitlines()))
    assert [int(row["episodes"]) for row in curve] == list(range(1, len(ends) + 1))
    assert float(curve[-1]["success"]) == pytest.approx(np.mean(np.equal(ends, SUCCESS)))
    assert read_arrays(run.policy)["pose_error"] == 5
