"""The preflight, and every stop, each injected into a trial on the stand-in's clock."""

import json

import numpy as np
import pytest

from arl_common.errors import Aborted, InputError
from arl_common.inputs import read_yaml
from arl_policy.runs.policy_file import load_actor
from benchmarks.gazebo import move, reset
from benchmarks.mujoco_world import MujocoWorld
from iiwa_bringup.arm.policy_planner import PolicyPlanner
from iiwa_bringup.arm.preflight import Preflight
from iiwa_bringup.arm.profile import DRIVERS
from iiwa_bringup.trials.plan import plan_trials
from iiwa_bringup.trials.runner import Trials
from rade_sim.task.monitor import Monitor
from rade_sim.task.pose_error import bounds
from rade_sim.task.rules import Rules
from rade_sim.task.turns import Turns


class Bench:
    """Trials, monitor, policy and arm in one process."""

    def __init__(self, rig, trained, folder, speed=0.1, given=None, **options):
        protocol = plan_trials(given or {"policy": str(trained), "out": str(folder), "speed": speed})
        self.home, self.folder, rules = (
            protocol.home(),
            protocol.make_folder(),
            Rules(protocol.scene, protocol.settings),
        )
        actor, self.poison, self.transitions = load_actor(trained / "policy.safetensors", rules), 0.0, []
        self.rig = rig(joints=self.home, speed=speed, guide=lambda other: PolicyPlanner(rules, actor, other), **options)
        turns = Turns(
            Monitor(rules, self.rig.arm, 1, self.rig.arm.halt),
            [lambda asked: actor(asked) + self.poison],
            0,
        )

        def ask(request):
            answer = turns(request)
            if request.move:
                self.transitions.append(answer)
            return answer

        self.trials = Trials(self.folder, rules, ask, lambda: self.rig.arm.home.tolist())

    def stored(self):
        return json.loads((self.folder / "trials.json").read_text())


def test_24_trials_need_one_confirmation_and_their_measured_path_is_clear(scene, rig, trained, tmp_path, least_gap):
    bench = Bench(rig, trained, tmp_path / "out", speed=0.5, delay_cycles=5, jitter=1e-6)
    for name in ("train", "test"):
        for number, start in enumerate(scene.find_starts(name)):
            for _ in range(3):
                bench.trials.run(f"{name} {number}", start)
    bench.trials.go_to(bench.rig.arm.home)
    assert len(bench.rig.questions) == 1
    assert [episode["outcome"] for episode in bench.stored()["episodes"]] == ["success"] * 24
    np.testing.assert_allclose(bench.rig.joints, bench.home, atol=0.001)
    assert least_gap(bench.rig.commands) > 0.003
    assert (bench.folder / "table.md").read_text().count("12 of 12") == 2
    assert "at 50% speed, with a margin of 3 mm and a pose error of 5 mm" in bench.rig.questions[0]

    # Every move, travel included, misses the ring wherever the accepted error puts it, its extremes too.
    world, rng = MujocoWorld(scene, 0.02), np.random.default_rng(0)
    poses = np.unique(bench.rig.commands[::2], axis=0)
    gaps = np.array([world.gap(pose) for pose in poses])
    assert min(episode["travel_clearance"] for episode in bench.stored()["episodes"]) == pytest.approx(
        gaps.min(), abs=0.0005
    )
    near, world = poses[gaps < 0.018], MujocoWorld(scene)
    assert len(near) > 100
    for offset in np.vstack([rng.uniform(-1, 1, (30, 6)), rng.choice([-1, 1], (30, 6))]) * bounds(5):
        world.displace(offset)
        assert not any(world.touches(pose) for pose in near)


def test_trials_go_on_after_a_relaunch_and_end_where_they_first_began(scene, rig, trained, tmp_path):
    given = {"policy": str(trained), "out": str(out := tmp_path / "out"), "starts": "train", "trials": 1}
    first, starts = Bench(rig, trained, out, 1, given), scene.find_starts("train")
    first.trials.run("train 0", starts[0])
    with pytest.raises(InputError, match="speed: cannot be changed with resume"):
        plan_trials({"resume": str(out), "speed": "1"})
    (file := out / "settings.yaml").write_text(file.read_text().replace("speed: 0.1", "speed: 0.5"))
    with pytest.raises(InputError, match=r"speed: is 0\.5, which no file may set on a real arm; give speed:=0\.5"):
        plan_trials({"resume": str(out)})
    assert plan_trials({"resume": str(out), "speed": "0.5"}).settings.speed == 0.5
    file.write_text(file.read_text().replace("speed: 0.5", "speed: 0.1"))
    with pytest.raises(InputError, match="these trials ran on real"):
        plan_trials({"resume": str(out), "backend": "kinematic"})
    assert plan_trials({"resume": str(out)}).remarks == ["Going on with trial 2 of 4."]
    before, second = first.stored(), Bench(rig, trained, out, 1, {"resume": str(out)})
    for number in (1, 2, 3):
        second.trials.run(f"train {number}", starts[number])
    assert second.stored()["episodes"][:1] == before["episodes"]
    assert second.stored()["home"] == before["home"] == first.home.tolist()
    assert "4 of 4" in (out / "table.md").read_text()
    with pytest.raises(InputError, match=r"all 4 trials of .* are done"):
        plan_trials({"resume": str(out)})


def test_a_start_that_the_pose_error_could_put_in_contact_is_backed_off_or_refused(scene, trained):
    given, starts = {"policy": str(trained), "starts": "validation"}, scene.find_starts("validation")
    trials = plan_trials(given)
    moved, world = trials.scene.find_starts("validation"), MujocoWorld(scene)
    assert 0 < np.abs(moved - starts).max() < 0.05
    assert "starts of validation are too near" in trials.remarks[0]
    touched = np.zeros((2, 100), bool)
    for offset in np.random.default_rng(0).choice([-1, 1], (40, 6)) * bounds(5):
        world.displace(offset)
        touched |= [[world.touches(pose) for pose in poses] for poses in (starts, moved)]
    assert (touched[0].sum() > 20, touched[1].sum()) == (True, 0)
    with pytest.raises(InputError, match=r"starts.train\[0\]: no pose near .* pose error of 40 mm; choose other"):
        plan_trials({"policy": str(trained), "pose_error": "40"})


def dies(name):
    return lambda rig: rig.alive.update({f"the {name} node": False})


def sets(**values):
    return lambda rig: vars(rig).update(values)


# How to inject it, the seconds until it can be detected, and its cause.
STOPS = {
    "silent joints": (sets(silent={"joints"}), 0.1, "joint_states has been silent for 0.1 s"),
    "frozen joints": (lambda rig: setattr(rig, "frozen", rig.measured), 0.1, "joint_states is frozen"),
    "missing joint": (sets(missing="lbr_A3"), 0, "joint_states has no value for lbr_A3"),
    "tracking": (sets(push=np.array([0.012, 0, -0.012, 0, 0, 0, 0])), 0, "tracking error"),
    "torque": (sets(torques=np.array([7, 7, 7, 1.5, 7, 7, 7])), 0, "external torque on A4 is 5.5 Nm"),
    "silent torque": (sets(silent={"torques"}), 0.1, "the external torque has been silent"),
    "session": (sets(session=2), 0, "the FRI session is in state 2"),
    "silent session": (sets(silent={"session"}), 0.1, "the FRI session's state has been silent"),
    "monitor": (dies("monitor"), 0, "the monitor node has died"),
    "policy": (dies("protagonist"), 0, "the protagonist node has died"),
    "trials": (dies("trials"), 0, "the trials node has died"),
    "ctrl-c": (sets(signalled=True), 0, "interrupted by Ctrl-C"),
    "grip": (sets(gripper="empty"), 0, "the grip is lost"),
    "silent gripper": (sets(silent={"gripper"}), 1, "the gripper has been silent"),
    "frozen recorder": (sets(silent={"recorder"}), 1, "the recorder node has been silent for 1 s"),
    "operator": (lambda rig: rig.operator.stop(), 0, "stopped by the operator"),
}


def mend(rig):
    vars(rig).update(silent=set(), frozen=None, missing=None, push=np.zeros(7), torques=np.full(7, 7.0), session=4)
    vars(rig).update(alive=dict.fromkeys(rig.alive, True), signalled=False, gripper="holding", each_step=lambda: None)


def check_aftermath(bench, start, cause, least_gap):
    rig, [episode] = bench.rig, bench.stored()["episodes"]
    assert episode["outcome"] == "aborted"
    assert cause in episode["cause"]
    # The move that was stopped gave no transition: each is that of a move which had ended before.
    assert episode["path"][1:] == [step.joints[0].tolist() for step in bench.transitions]
    assert len(bench.transitions) <= (3 if "gripper has been" in cause or "recorder" in cause else 1)
    mend(rig)
    rig.confirms, bench.poison, pieces = False, 0.0, len(rig.pieces)
    with pytest.raises(Aborted):
        move(rig.arm, start)
    assert not rig.operator.resume()[0]
    assert rig.for_seconds(3, lambda: reset(rig.arm, start))[0] == "waiting"
    assert len(rig.pieces) == pieces
    rig.confirms = True
    assert bench.trials.run("train 0", start).outcome == "success"
    assert len(rig.questions) == 2
    assert least_gap(rig.commands[::3]) > 0.003


@pytest.mark.parametrize("name", STOPS)
def test_a_stop_holds_within_100_ms_aborts_the_trial_and_needs_the_operator(
    scene, rig, trained, tmp_path, least_gap, name
):
    (inject, delay, cause), bench = STOPS[name], Bench(rig, trained, tmp_path / "out", speed=0.3)
    rig, start, times = bench.rig, scene.find_starts("train")[0], {}

    def at_speed_in_the_second_move():
        if len(bench.transitions) == 1 and np.abs(rig.commands[-1] - rig.commands[-2]).max() > 0.001 and not times:
            times["fault"] = rig.time
            inject(rig)

    rig.each_step = at_speed_in_the_second_move
    bench.trials.run("train 0", start)
    sent, hold = rig.pieces[-1]
    assert times["fault"] <= sent <= times["fault"] + delay + 0.1
    moving = hold.begin + hold.times[hold.velocities.any(1)]
    assert (moving <= sent + 0.051).all()  # it brakes as soon as a message can have arrived
    check_aftermath(bench, start, cause, least_gap)


def test_a_non_finite_action_is_a_stop_too(scene, rig, trained, tmp_path, least_gap):
    bench, start = Bench(rig, trained, tmp_path / "out", speed=0.3), scene.find_starts("train")[0]
    bench.trials.go_to(start)
    bench.poison, began = np.nan, bench.rig.time
    bench.trials.run("train 0", start)
    sent, hold = bench.rig.pieces[-1]
    assert sent == began
    assert (hold.positions == start).all()
    check_aftermath(bench, start, "non-finite joint delta", least_gap)


def test_an_arm_whose_readings_jitter_is_seen_to_freeze_even_at_rest(rig):
    rig = rig(jitter=1e-6)
    reset(rig.arm, rig.starts[0])
    rig.frozen, began = rig.measured, rig.time
    with pytest.raises(Aborted, match="frozen"):
        for _ in range(20):
            rig.arm.idle()
    assert rig.pieces[-1][0] <= began + 0.2


def test_angles_that_never_jitter_are_taken_for_echoes_unless_the_profile_says_otherwise(rig):
    rig = rig(jitter=1e-6)
    rig.jitter, shown = 0, []
    rig.operator._on_change = lambda: shown.append(rig.operator.detail)
    rig.for_seconds(3, lambda: reset(rig.arm, rig.starts[0]))
    assert any("set open_loop to false" in text for text in shown)
    assert not rig.questions


def test_nothing_is_planned_from_angles_that_may_still_be_frozen(rig):
    rig = rig(speed=0.1)
    reset(rig.arm, rig.starts[0])
    rig.frozen = rig.measured
    with pytest.raises(Aborted, match="behind"):
        move(rig.arm, rig.starts[0] + 0.4 * np.eye(7)[6])
    assert rig.for_seconds(3, lambda: reset(rig.arm, rig.starts[0]))[0] == "not ready"
    rig.frozen = None
    reset(rig.arm, rig.starts[0])  # the stand-in asserts that no command jumps
    assert len(rig.questions) == 2


@pytest.mark.parametrize("paused", [False, True])
def test_an_arm_that_something_else_has_moved_is_not_pulled_back(rig, paused):
    rig, twist = rig(speed=0.3), 0.4 * np.eye(7)[6]
    reset(rig.arm, rig.starts[0])

    def interfere():
        if paused and len(rig.pieces) == 5:
            rig.operator.pause()
        if rig.operator.state == ("paused" if paused else "idle"):
            rig.place(rig.starts[0] + twist * 0.9)
            rig.each_step = rig.operator.resume

    rig.each_step = interfere
    with pytest.raises(Aborted, match="from where it should rest"):
        move(rig.arm, rig.starts[0] + twist)
    assert rig.spline is None


def test_a_bias_measured_under_the_operators_hand_is_measured_again(rig):
    rig = rig()
    began, rig.confirms = rig.time, False
    rig.each_step = lambda: vars(rig).update(
        torques=np.full(7, 8.0 * (rig.time < began + 2)), confirms=rig.time > began + 5
    )
    reset(rig.arm, rig.starts[0])
    assert not rig.guards.bias.any()


def test_a_stop_on_the_way_to_a_start_costs_no_trial(scene, rig, trained, tmp_path):
    bench = Bench(rig, trained, tmp_path / "out", speed=0.5)
    rig = bench.rig
    rig.each_step = lambda: setattr(rig, "session", 3 if len(rig.pieces) == 5 else 4)
    assert bench.trials.run("train 0", scene.find_starts("train")[0]).outcome == "success"
    assert (len(rig.questions), len(bench.stored()["episodes"])) == (2, 1)
    assert "FRI session" in bench.stored()["stops_between_trials"][0]


@pytest.mark.parametrize(
    ("inject", "words"),
    [
        (sets(silent={"joints"}), "waiting for joint_states"),
        (sets(missing="lbr_A5"), "no value for lbr_A5"),
        (sets(session=2), "FRI session is in state 2"),
        (sets(torques=np.full(7, 40.0)), "too large to be a bias"),
        (sets(gripper="offline"), "the gripper's state is offline"),
        (sets(jitter=0.001), "not at rest"),
        (dies("recorder"), "waiting for the recorder node"),
        (sets(push=np.array([0, 0, 0, 0, 0, 0, -1.34])), "A7 is within 1.5 degrees of its limit"),
        (sets(push=np.array([0, 0.35, 0, 0, 0, 0, 0])), "touches"),
        (sets(push=np.array([2.8, 0, 0, 0, 0, 0, 0])), "outside task.workspace"),
    ],
)
def test_the_preflight_names_what_is_wrong_and_sends_nothing(rig, inject, words):
    rig, shown = rig(), set()
    inject(rig)
    show = rig.operator.show
    rig.operator.show = lambda state, detail="": (shown.add(f"{state}: {detail}"), show(state, detail))
    rig.for_seconds(4, lambda: reset(rig.arm, rig.starts[1]))
    assert any(text.startswith("not ready") and words in text for text in shown), shown
    assert not rig.pieces
    assert not rig.questions
    assert not rig.operator.confirm()[0]


def test_an_early_confirmation_is_not_kept_and_a_moved_arm_is_planned_for_again(rig):
    rig = rig()
    rig.confirms = False
    assert not rig.operator.confirm()[0]
    began, asked = rig.time, []

    def jog():
        if rig.operator.state == "waiting" and rig.operator.detail not in asked:
            asked.append(rig.operator.detail)
        if rig.time > began + 2:
            rig.push[6], rig.confirms = 0.3, rig.time > began + 5
        if rig.operator.state == "moving":
            raise SystemExit

    rig.each_step = jog
    with pytest.raises(SystemExit):
        reset(rig.arm, rig.starts[0])
    assert ["(0.00 rad)" in asked[0], "(0.30 rad)" in asked[1]] == [True, True]


@pytest.mark.parametrize(
    ("state", "steps"), [("uncalibrated", ["open", "calibrate", "close"]), ("empty", ["open", "close"])]
)
def test_loading_the_object_is_guided_step_by_step(rig, state, steps):
    rig = rig()
    rig.gripper, rig.silent = state, {"joints", "torques", "session", "recorder"}  # no driver runs yet
    rig.each_step = lambda: rig.gripper == "holding" and rig.silent.clear()
    reset(rig.arm, rig.starts[0])
    assert not any("live" in question for question in rig.questions)
    assert [question.split("confirm to ")[1].split()[0] for question in rig.questions] == [*steps, "move"]


def test_the_operator_is_told_to_end_the_session_before_loading_and_can_stop_the_fingers(rig):
    rig, shown = rig(), []
    rig.gripper, rig.operator._on_change = "empty", lambda: shown.append(rig.operator.detail)

    def close_slowly(command, idle):
        rig.operator.stop()
        idle()
        pytest.fail("the gripper's command went on")

    rig.work_gripper = close_slowly
    rig.for_seconds(2, lambda: reset(rig.arm, rig.starts[0]))
    assert "end the FRI session before your hands go near" in rig.questions[0]
    assert "stopped by the operator" in shown


@pytest.mark.parametrize("version", [0, 1])
def test_kukas_slow_reports_of_the_session_are_no_silence_but_their_end_is(rig, version):
    rig = rig(session=read_yaml(DRIVERS["kuka_drivers"])["session"][version])
    rig.session_every, rig.operator.attended = 11, False
    reset(rig.arm, rig.starts[0])
    rig.silent = {"session"}
    with pytest.raises(Aborted, match=r"the FRI session's state has been silent for 0\.21 s"):
        reset(rig.arm, rig.starts[1])


@pytest.mark.parametrize("freezes", [False, True])
def test_after_a_session_has_ended_the_arm_waits_for_the_driver_and_the_trials_go_on(
    scene, rig, trained, tmp_path, freezes
):
    """lbr's driver falls silent at the enabling switch, and repeats its last state if the cabinet goes away."""
    bench, start = Bench(rig, trained, tmp_path / "out", speed=0.5, jitter=1e-7), scene.find_starts("train")[0]
    rig, shown, ended = bench.rig, [], []
    rig.smoothing = 0.04
    rig.operator._on_change, rig.alive["the trajectory controller"] = lambda: shown.append(rig.operator.detail), True

    def release_the_switch_then_restart():
        if len(bench.transitions) == 1 and not ended:
            ended.append(rig.time)
            rig.frozen = rig.measured
        if ended and (not freezes or rig.time > ended[0] + 2):
            rig.silent = {"joints", "torques", "session"}
        if ended and rig.time > ended[0] + 2:
            rig.alive["the trajectory controller"] = rig.time > ended[0] + 200
        if ended and rig.time > ended[0] + 201:
            rig.silent, rig.frozen = set(), None

    rig.each_step = release_the_switch_then_restart
    cause = bench.trials.run("train 0", start).notes["cause"]
    assert ("frozen" if freezes else "silent") in cause
    assert "start the application and the driver again" in cause
    assert bench.trials.run("train 0", start).outcome == "success"
    assert any(text.startswith("waiting for joint_states") for text in shown)
    assert len(rig.questions) == 2


def test_the_cause_of_a_stop_is_the_node_that_failed_and_not_the_signal_that_followed(rig):
    rig = rig()
    reset(rig.arm, rig.starts[0])
    rig.guards._failure, rig.signalled = lambda: "the gripper node has died", True
    with pytest.raises(Aborted, match="the gripper node has died"):
        rig.arm.idle()


def press(rig, torque):
    rig.torques = 7.0 + torque * np.eye(7)[1]


@pytest.mark.parametrize("later", [80, 6], ids=["rising", "lasting"])
def test_the_torque_of_a_contact_is_allowed_only_as_it_was_and_only_while_backing_away(rig, later):
    rig, twist = rig(speed=0.3), 0.2 * np.eye(7)[6]
    reset(rig.arm, rig.starts[0])
    pieces = len(rig.pieces) + 3
    rig.each_step = lambda: len(rig.pieces) == pieces and press(rig, 6)
    with pytest.raises(Aborted, match="external torque on A2"):
        move(rig.arm, rig.starts[0] + twist)
    rig.arm.idle()
    press(rig, later)
    if later == 80:
        state, detail = rig.for_seconds(5, lambda: reset(rig.arm, rig.starts[1]))
        assert (state, len(rig.questions)) == ("not ready", 1)
        assert "is 80.0 Nm" in detail
    else:
        with pytest.raises(Aborted, match="external torque on A2"):
            reset(rig.arm, rig.starts[1])
        np.testing.assert_allclose(rig.joints, rig.starts[0], atol=0.002)


def test_a_relaunch_does_not_take_a_contact_for_the_bias(rig, tmp_path):
    first, second = rig(), rig()
    for each in (first, second):
        each.arm._preflight = Preflight(each.arm._motion, tmp_path / "bias.json")
        if each is first:
            reset(first.arm, first.starts[0])
    press(second, 6.7)
    assert "on A2 is 6.7 Nm" in second.for_seconds(3, lambda: reset(second.arm, second.starts[0]))[1]


def test_a_start_on_the_way_to_which_the_arm_touches_is_tried_once_and_the_others_follow(scene, rig, trained, tmp_path):
    bench, starts = Bench(rig, trained, tmp_path / "out", speed=0.5), scene.find_starts("train")
    rig = bench.rig
    rig.each_step = lambda: press(rig, 6 * (5 <= len(rig.pieces) < 8))
    outcomes = [bench.trials.run(f"train {number}", starts[number]).outcome for number in (0, 0, 1)]
    assert (outcomes, len(rig.questions)) == (["aborted", "aborted", "success"], 2)
    assert bench.stored()["episodes"][1]["cause"].startswith("the start cannot be reached: the external torque")


def test_an_arm_that_has_only_grazed_something_does_not_go_back_through_it(rig):
    rig = rig(speed=0.3)
    reset(rig.arm, rig.starts[0])
    pieces = len(rig.pieces) + 3
    rig.each_step = lambda: press(rig, 6 * (len(rig.pieces) == pieces))
    with pytest.raises(Aborted, match="external torque on A2"):
        move(rig.arm, rig.starts[0] + 0.2 * np.eye(7)[6])
    reset(rig.arm, rig.starts[1])
    assert "back from the contact" not in rig.questions[-1]
