"""Goals, and trials whose fixed object moves, against the stand-in controller on an injected clock."""

import json

import numpy as np
import pytest

from arl_common.errors import Aborted, InputError
from arl_policy.runs.folder import Run
from arl_policy.runs.policy_file import load_actor
from arl_policy.training.trainer import Trainer
from benchmarks.mujoco_world import MujocoWorld
from iiwa_bringup.arm.backend import Arm
from iiwa_bringup.arm.motion import Interrupted
from iiwa_bringup.arm.policy_planner import PolicyPlanner
from iiwa_bringup.arm.serving import ServingArm
from iiwa_bringup.graph import training_graph
from iiwa_bringup.trials.goals import Goals
from iiwa_bringup.trials.placing import Placing, RefusedError
from iiwa_bringup.trials.plan import plan_trials
from iiwa_bringup.trials.runner import Trials
from rade_sim.collision.geometry import Geometry
from rade_sim.scene.schema import Scene
from rade_sim.task.monitor import Monitor
from rade_sim.task.rules import Rules
from rade_sim.task.turns import Turns

HERE, THERE = np.zeros(6), np.array([-0.06, 0.07, 0.0, 0.0, 0.0, -0.4])


class Cell:
    """The arm, the monitor and the policy in one process. The fixed object is said to be at `offset`."""

    def __init__(self, rig, policy, folder, kind, **options):
        plan = plan_trials({"policy": str(policy), "out": str(folder), "serve": True})
        self.folder, rules = plan.make_folder(), Rules(plan.scene, plan.settings)
        actor, self.offset = load_actor(policy / "policy.safetensors", rules), HERE
        options = {"joints": plan.home(), "speed": 0.5} | options
        self.rig = rig(guide=lambda other: PolicyPlanner(rules, actor, other), kind=kind, **options)
        self.arm, self.motion = self.rig.arm, self.rig.arm._motion
        monitor = Monitor(rules, self.arm, 1, self.arm.halt)
        turns = Turns(monitor, [actor], 0)

        def ask(request):  # as the arm node and the monitor node do
            self.motion.interruption = None
            return turns(request)._replace(world_states=monitor.states.copy())

        self.goals = Goals(self.folder, rules, ask, actor, ["train"])
        self.trials = Trials(self.folder, rules, ask, placing=Placing(rules, actor, lambda: self.offset))

    def stand_by(self, cycles=30):
        for _ in range(cycles):
            self.arm.idle()

    def release(self):
        self.motion.interruption = "the goal is over"
        self.stand_by()
        assert self.rig.operator.state == "ready"

    def after_pieces(self, count, act):
        due = len(self.rig.pieces) + count

        def look():
            if len(self.rig.pieces) >= due:
                self.rig.each_step = lambda: None
                act()

        self.rig.each_step = look


@pytest.fixture
def cell(rig, default_run, tmp_path):
    def make(kind=ServingArm, **options):
        made = Cell(rig, default_run, tmp_path / "out", kind, **options)
        if kind is ServingArm:
            made.stand_by()
        return made

    return make


def gaps(scene, offset, path):
    world = MujocoWorld(scene, 0.02)
    world.displace(offset)
    return np.array([world.gap(joints) for joints in path])


def pressing(scene, joints, depth):
    """The shift at which the ring overlaps the hook by `depth`, as MuJoCo has it."""
    [gap], _, [(on_hook, on_ring)] = Geometry(scene).between_objects(joints[None])
    offset = np.append((on_hook - on_ring) * (gap + depth) / gap, np.zeros(3))
    assert gaps(scene, offset, [joints])[0] == pytest.approx(-depth, abs=0.0002)
    return offset


def test_trials_follow_the_ring_and_never_retrace_into_its_new_place(cell, scene):
    cell, start = cell(Arm), scene.find_starts("train")[0]
    for offset in (HERE, THERE, THERE, -THERE):
        cell.offset, since = offset, len(cell.rig.commands)
        episode = cell.trials.run("train 0", start)
        assert (episode.outcome, *episode.fixed_offset) == ("success", *offset)
        assert gaps(scene, offset, cell.rig.commands[since::3]).min() > 0.003
        assert gaps(scene, offset, episode.path[:1]) == pytest.approx(gaps(scene, HERE, [start]), abs=0.002)
    assert len(cell.rig.questions) == 1


def test_a_ring_that_moves_about_the_hook_needs_a_confirmation_and_one_out_of_reach_moves_nothing(cell, scene):
    cell, start = cell(Arm), scene.find_starts("train")[0]
    cell.trials.go_to(start)
    cell.offset = pressing(scene, start, -0.004)
    since = len(cell.rig.commands)
    assert cell.trials.run("train 0", start).outcome == "success"
    assert len(cell.rig.questions) == 2
    assert cell.rig.operator.cause == "the fixed object has moved while the arm was near it"
    assert gaps(scene, cell.offset, cell.rig.commands[since::3]).min() > 0.003
    cell.offset, pieces = np.array([0.8, 0, 0, 0, 0, 0]), len(cell.rig.pieces)
    assert cell.trials.run("train 0", start).notes["cause"].startswith("refused: the arm cannot reach")
    assert len(cell.rig.pieces) == pieces


def test_interrupted_travel_brakes_on_its_line_and_is_planned_anew(cell, scene):
    cell = cell(Arm, delay_cycles=10)

    def move_ring():
        cell.offset, cell.motion.interruption = THERE, "it has moved"

    cell.after_pieces(2, move_ring)
    assert cell.trials.run("train 0", scene.find_starts("train")[0]).outcome == "success"
    assert json.loads((cell.folder / "trials.json").read_text())["stops_between_trials"] == ["it has moved"]
    assert gaps(scene, THERE, cell.rig.commands[::3]).min() > 0.003
    assert len(cell.rig.questions) == 1


@pytest.mark.parametrize("confirmed_in_contact", [False, True])
def test_a_hook_in_light_contact_is_freed_and_never_pressed_deeper(cell, scene, confirmed_in_contact):
    start = scene.find_starts("train")[2]
    offset = pressing(scene, start, 0.0015)
    cell = cell(ring=offset[:3].tolist(), **{"joints": start} if confirmed_in_contact else {})
    cell.rig.place(start)  # another program has hung it there
    cell.stand_by()
    cell.rig.guards.touched = ("fixed object", "held object")
    cell.rig.each_step = lambda: setattr(
        cell.rig.guards,
        "touched",
        ("fixed object", "held object") if cell.rig.ring.torques(cell.rig.joints).any() else None,
    )
    assert cell.goals.disentangle(offset).outcome == "success"
    along = gaps(scene, offset, cell.rig.commands)
    assert along.min() >= along[0] - 1e-5
    cell.release()
    np.testing.assert_allclose(cell.arm._bias, 7.0)


def test_what_is_unfit_for_a_goal_is_named_and_moves_nothing(cell, scene):
    cell, start = cell(), scene.find_starts("train")[2]
    rig = cell.rig
    rig.place(start)

    def refused(words, offset=HERE):
        cell.stand_by()
        with pytest.raises(RefusedError, match=words):
            cell.goals.disentangle(offset)
        cell.release()

    refused("overlaps the fixed object by more than the 2 mm", pressing(scene, start, 0.004))
    rig.gripper = "empty"
    refused("the gripper's state is empty")
    rig.gripper, rig.torques = "holding", rig.torques + 11
    refused("presses on something with 11.0 Nm")
    rig.torques, rig.each_step = rig.torques - 11, lambda: setattr(rig, "push", rig.push + 0.0001)
    refused("the arm is moving")
    rig.each_step, rig.push = lambda: None, np.zeros(7)
    rig.operator.pause()
    refused("has paused")
    rig.operator.resume()
    assert not rig.pieces
    assert cell.goals.disentangle(HERE).outcome == "success"
    assert len(rig.questions) == 1


def test_a_policy_that_mostly_fails_in_simulation_is_refused(cell, scene):
    cell = cell(joints=scene.find_starts("train")[0])
    cell.goals._actor = lambda asked: np.zeros((len(asked.observations), 7))
    with pytest.raises(RefusedError, match=r"only 0 of \d+ simulated attempts"):
        cell.goals.disentangle(HERE)
    assert not cell.rig.pieces


def test_the_guards_stop_a_goal_and_the_next_waits_for_the_operator(cell, scene):
    cell = cell(joints=scene.find_starts("train")[0])
    rig = cell.rig
    cell.after_pieces(3, lambda: setattr(rig, "torques", rig.torques + 6))
    assert "external torque" in cell.goals.disentangle(HERE).notes["cause"]
    with pytest.raises(RefusedError, match="external torque"):
        cell.goals.disentangle(HERE)
    rig.torques = rig.torques - 6
    cell.stand_by()
    assert cell.goals.disentangle(HERE).outcome == "success"
    cell.release()

    rig.session, pieces = 2, len(rig.pieces)
    with pytest.raises(Aborted, match="FRI session"):
        cell.stand_by()
    rig.session, rig.confirms = 4, False
    rig.each_step = lambda: rig.operator.state == "waiting" and setattr(cell.motion, "interruption", "a goal has come")
    with pytest.raises(Interrupted):
        cell.stand_by()
    with pytest.raises(RefusedError):
        cell.goals.entangle(HERE, "train 0")
    assert len(rig.pieces) == pieces


def test_a_contact_that_stops_the_first_goal_is_not_taken_for_the_bias(cell, scene):
    cell = cell(joints=scene.find_starts("train")[0])
    rig = cell.rig
    cell.after_pieces(3, lambda: setattr(rig, "torques", rig.torques + 6))
    assert "external torque" in cell.goals.disentangle(HERE).notes["cause"]
    cell.stand_by()
    assert "back from the contact as it came" in rig.questions[1]
    with pytest.raises(RefusedError, match=r"presses on something with 11\.0 Nm"):
        rig.torques = rig.torques + 5
        cell.goals.disentangle(HERE)


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"pose_topic": "pose"}, "base_frame: is required"),
        ({"pose_topic": "pose", "pose_frame": "ring"}, "choose one"),
        ({"pose_topic": "my pose"}, "pose_topic: String should match"),
        ({"pose_age": "2"}, "pose_age: has no use without"),
        ({"serve": "true", "pose_origin": "0.4 0 0.2"}, "pose_origin: should be six numbers"),
        ({"serve": "true", "pose_origin": "[430, 80, 266, 0, 0, 0]"}, "metres, not millimetres"),
        ({"serve": "true", "pose_origin": "0.4,0,0.2,0,0,90"}, "radians, not degrees"),
        ({"serve": "true", "trials": "2"}, "trials: cannot be given with serve"),
    ],
)
def test_arguments_that_cannot_be_meant_are_refused(default_run, given, words):
    with pytest.raises(InputError, match=words):
        plan_trials({"policy": str(default_run)} | given)


def test_another_scene_is_described_and_taken_only_if_the_policy_succeeds_in_it(default_run, scene, tmp_path):
    values = scene.packed()
    values["obstacles"].append({"box": {"centre": [-0.6, 0.6, 0.1], "size": [0.1] * 3}})
    Scene.unpack(values, "").save(tmp_path / "furnished.yaml")
    values["task"]["max_moves"] = 2
    Scene.unpack(values, "").save(tmp_path / "hurried.yaml")
    given = {"policy": str(default_run), "starts": "train"}
    assert "the obstacles differ" in plan_trials(given | {"scene": str(tmp_path / "furnished.yaml")}).remarks[0]
    with pytest.raises(InputError, match=r"refused at every start; at train 0, .* only 0 of .* ran out of moves"):
        plan_trials(given | {"scene": str(tmp_path / "hurried.yaml")})

    short = {"episodes": 20, "worlds": 10, "k": 10, "k_adversary": 10, "warmup": 5, "compile": False}
    Trainer(first := Run.prepare(short | {"out": tmp_path / "first"})).train()
    tuning = {"backend": "real", "init": first.path, "scene": tmp_path / "furnished.yaml", "out": tmp_path / "tuned"}
    with pytest.raises(InputError, match=r"init: at train 0, the policy frees the object in only"):
        training_graph({name: str(value) for name, value in tuning.items()})
    assert not (tmp_path / "tuned").exists()
