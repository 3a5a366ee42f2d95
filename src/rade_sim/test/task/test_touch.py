"""Touch: the simulator's sensing, the belief, and the monitor's moves by them."""

import numpy as np
import pytest

from arl_common.errors import Aborted, InputError
from rade_sim.backends.kinematic import KinematicSimulator
from rade_sim.backends.sensing import Sensing
from rade_sim.collision import ik
from rade_sim.collision.contact import force_of, pressing, unit
from rade_sim.collision.geometry import CLEAR, NOMINAL, Geometry
from rade_sim.collision.kernels.kinematics import FLANGE
from rade_sim.scene.schema import Scene
from rade_sim.task.belief import PoseBelief
from rade_sim.task.belief_file import BeliefFile, stored_belief
from rade_sim.task.evidence import ClearLine, Poses
from rade_sim.task.jury import Jury
from rade_sim.task.messages import MOVE, PROBE, RESET, RETREAT, Outcome
from rade_sim.task.monitor import Monitor
from rade_sim.task.pose_error import bounds, displacements
from rade_sim.task.rules import Rules
from rade_sim.task.settings import EXACT, AttemptSettings, FolderSettings
from rade_sim.task.state import WorldState

ONE, NOT_REFUSED = np.arange(1), np.zeros(1, bool)
LOWER = np.array([0, 0, -0.015, 0, 0, 0])  # the ring's top bar is then nearer to the hook below it
UP = np.array([0, 0, 1.0])


@pytest.fixture(scope="module")
def geometry(scene):
    return Geometry(scene)


@pytest.fixture(scope="module")
def start(scene):
    return scene.find_starts("train")[0]


def shifted(geometry, joints, shift):
    """The joints that move the flange by `shift`."""
    flange = geometry.frames(joints[None])[:, FLANGE]
    flange[:, :, 3] += shift
    return ik.solve(geometry, flange, joints[None], geometry.scene.robot.arm.limits)[0][0]


def state_at(joints, true=(0,) * 6):
    return WorldState.at(joints[None])._replace(true_offset=np.array([true], float))


def probed(scene, start, target, true=(0,) * 6, **sensing):
    simulator = KinematicSimulator(scene, 1)
    simulator.sensing = Sensing(**sensing)
    simulator.reset(ONE, state_at(start, true))
    return simulator.probe(ONE, target[None], NOT_REFUSED)


def belief_of(geometry, doubt=25):
    return PoseBelief(geometry, np.zeros(6), bounds(doubt), np.zeros(6))


def gap(geometry, joints, offset=(0,) * 6):
    placed = displacements(np.array([offset], float), geometry.fixed_centre)
    return geometry.between_objects(joints[None], placed).clearances[0]


@pytest.mark.parametrize(("threshold", "delay", "filter_time"), [(4, 0.11, 0.1), (2, 0.0, 1e-4), (4, 0.4, 0.02)])
def test_the_arm_presses_in_by_the_threshold_and_the_travel_that_follows(
    scene, geometry, start, threshold, delay, filter_time
):
    values = {"threshold": threshold, "delay": delay, "filter_time": filter_time, "force_noise": 0}
    result = probed(scene, start, shifted(geometry, start, 0.06 * UP), **values)
    assert geometry.pair_names(result.contacts[0]) == ("held object", "fixed object")
    # A first-order filter lags a ramp by its time constant.
    assert -gap(geometry, result.joints[0]) == pytest.approx(threshold / 5000 + 0.005 * (delay + filter_time), rel=0.2)
    assert unit(force_of(geometry, result.felt[0], result.torques[0])) @ -UP > np.cos(np.radians(30))


def test_a_graze_is_not_felt_and_noise_shows_in_the_torques(scene, geometry, start):
    into = shifted(geometry, start, 0.06 * UP)
    line = np.linspace(start, into, 2000)
    graze = line[np.argmax(geometry.between_objects(line).clearances < -0.0003)]
    result = probed(scene, start, graze)
    assert result.contacts == [CLEAR]
    assert (result.joints[0] == graze).all()
    noise = (
        probed(scene, start, into, force_noise=0).torques
        - probed(scene, start, into, force_noise=0, torque_noise=0).torques
    )
    assert 0.03 < noise.std() < 0.4


def test_any_other_contact_of_a_probe_is_a_collision(scene, geometry, start):
    beside = shifted(geometry, start, [-0.12, 0, 0])
    result = probed(scene, beside, shifted(geometry, beside, -0.2 * UP))
    assert geometry.pair_names(result.contacts[0])[1] != "fixed object"


@pytest.fixture(scope="module")
def bars(scene):
    """A scene whose fixed object is a bar of triangles, and the geometry of the same bar measured exactly."""
    values = scene.model_dump(exclude_none=True)

    def with_bar(yaw):
        bar = {"box": {"centre": [0.5, 0, 0.376], "size": [0.012, 0.2, 0.012], "rpy": [0, 0, yaw]}}
        return Scene(**values | {"fixed": values["fixed"] | {"shapes": [bar]}})

    meshed, exact = with_bar(1e-3), Geometry(with_bar(0))
    assert Geometry(meshed).has_meshes and not exact.has_meshes
    return meshed, exact


@pytest.mark.parametrize(("depth", "ruled_out"), [(0.0007, False), (0.005, True)])
def test_a_graze_that_is_too_light_to_feel_rules_out_no_pose_of_a_mesh_or_a_wire(
    bars, geometry, start, depth, ruled_out
):
    meshed, exact = bars
    for judged, measured in ((Geometry(meshed), exact), (geometry, geometry)):
        line = np.linspace(start, shifted(geometry, start, 0.06 * UP), 2000)
        end = line[np.argmax(measured.between_objects(line).clearances < -depth)]
        assert (ClearLine(start, end).costs(judged, Poses(NOMINAL, NOMINAL)) > 0) == ruled_out


def test_meshes_have_a_depth_and_are_felt_as_wires_are(bars, start):
    meshed, exact = bars
    rest = probed(meshed, start, shifted(exact, start, 0.06 * UP)).joints
    depth = -gap(exact, rest[0])
    assert 0.001 < depth < 0.002
    assert -pressing(Geometry(meshed), rest, NOMINAL, NOMINAL, -UP).gaps[0] == pytest.approx(depth, abs=2e-4)


@pytest.mark.parametrize("with_torques", [True, False])
def test_a_touch_leaves_the_guesses_that_put_the_contact_there(scene, geometry, start, with_torques):
    result = probed(scene, start, shifted(geometry, start, 0.06 * UP), LOWER)
    belief = belief_of(geometry)
    assert belief.learn(start, result if with_torques else result._replace(torques=np.empty((0, 7))))
    guesses = belief.sample(500)
    gaps = np.array([gap(geometry, result.joints[0], guess) for guess in guesses])
    assert np.quantile(np.abs(gaps + 0.001), 0.9) < 0.003
    assert len(np.unique(guesses, axis=0)) > 200
    assert (np.abs(belief.mean - LOWER) < 3 * belief.spread).all()


def test_a_clear_move_leaves_what_rejection_sampling_leaves(geometry, start):
    end = shifted(geometry, start, 0.04 * UP)
    belief = belief_of(geometry)
    belief.cleared(start, end)
    drawn = np.random.default_rng(1).uniform(-bounds(25), bounds(25), (4000, 6))
    placed = displacements(drawn, geometry.fixed_centre)
    gaps = [geometry.fixed_gaps(np.tile(joints, (4000, 1)), placed) for joints in np.linspace(start, end, 20)]
    kept = drawn[np.min(gaps, axis=0) > -0.001]
    assert len(kept) < 3000
    assert (np.abs(belief.mean - kept.mean(0)) < 0.25 * kept.std(0)).all()
    assert belief.spread == pytest.approx(kept.std(0), rel=0.2)


def test_a_touch_in_the_open_or_against_the_force_is_not_explained_and_changes_nothing(scene, geometry, start):
    belief = belief_of(geometry, 5)
    before = belief.sample(500)
    assert not belief.touched(start, shifted(geometry, start, 0.002 * UP), None)
    result = probed(scene, start, shifted(geometry, start, 0.06 * UP))
    assert not belief.learn(start, result._replace(torques=-result.torques))
    assert (belief.sample(500) == before).all()
    assert belief.learn(start, result)


def test_a_belief_is_restored_and_lets_go_of_an_object_that_has_been_moved(scene, geometry, start):
    belief, restored = belief_of(geometry), belief_of(geometry)
    for sideways in (0, 0.004):
        belief.learn(start, probed(scene, start, shifted(geometry, start, [sideways, 0, 0.06]), LOWER))
    restored.restore(belief.state())
    assert (restored.sample(500) == belief.sample(500)).all()
    higher = shifted(geometry, start, 0.03 * UP)
    assert gap(geometry, higher, LOWER) < -0.005
    restored.cleared(start, higher)
    assert np.median([gap(geometry, higher, guess) for guess in restored.sample(100)]) > 0


def test_a_move_costs_its_chance_of_a_touch_and_may_not_bring_the_gripper_to_the_ring(geometry, start):
    belief = belief_of(geometry, 10)
    belief.cleared(start)
    poses = belief.poses(64)
    jury = Jury(geometry, start, belief, poses, 0.003)

    def touched(end):
        line = np.linspace(start, end, 40)
        gaps = [geometry.between_objects(poses.repeated(joints), poses.placed).clearances for joints in line]
        return (np.min(gaps, axis=0) < 0.001).mean()

    up = shifted(geometry, start, 0.031 * UP)
    assert 0.2 < touched(up) < 0.8
    assert jury.cost(up, np.inf) == pytest.approx(touched(up), abs=0.1)
    assert jury.cost(shifted(geometry, start, -0.14 * UP), np.inf) == np.inf


def test_a_slide_keeps_the_part_of_a_move_that_goes_along_the_bar(geometry, start):
    near, belief = shifted(geometry, start, 0.027 * UP), belief_of(geometry, 1)
    wanted = shifted(geometry, near, [0, 0.01, 0.01])
    assert gap(geometry, wanted) < 0 < gap(geometry, near)
    slid = near + next(Jury(geometry, near, belief, belief.poses(64), 0.003).slides(wanted - near))
    assert gap(geometry, slid) > 0.002
    assert np.diff(geometry.held_centres(np.array([near, slid]))[:, 1]) > 0.005


class Rig:
    """A monitor whose policy always asks for one delta, before a simulator with its own true pose."""

    def __init__(self, scene, start, true, kind=None, **settings):
        values = EXACT | {"touch": True} | settings
        settings = FolderSettings(kind=kind, **values) if kind else AttemptSettings(**values)
        self.simulator, self.true, self.start = KinematicSimulator(scene, 1), np.array([true], float), start
        self.sent = []
        self.monitor = Monitor(Rules(scene, settings), self.backend, 1, self.halt if kind else None)

    def backend(self, moves):
        self.sent.append(moves.kind)
        if moves.kind == RESET:
            return self.simulator.reset(ONE, state_at(moves.targets[0], self.true[0]))
        return self.simulator(moves)

    def halt(self, cause):
        raise Aborted(cause)

    def begin(self, told=(0,) * 6):
        told = np.array([told], float)
        self.monitor.begin(ONE, WorldState.at(self.start[None])._replace(true_offset=told, believed_offset=told))

    def step(self, delta):
        return self.monitor.step_by_touch(ONE, lambda seen, attempt: np.tile(delta, (len(seen), 1)))

    def until_touch(self, delta):
        for _ in range(10):
            step = self.step(delta)
            if not step.running[0] or np.isfinite(step.touches).all():
                return step
        raise AssertionError("nothing was touched")


def test_a_touch_is_no_failure_and_the_arm_goes_back_along_its_line(scene, geometry, start):
    rig = Rig(scene, start, LOWER, doubt=25)
    rig.begin()
    step = rig.until_touch(shifted(geometry, start, 0.03 * UP) - start)
    assert step.outcomes == [Outcome.RUNNING]
    assert rig.sent[-2:] == [PROBE, RETREAT]
    assert gap(geometry, step.touches[0], LOWER) < 0 < gap(geometry, step.joints[0], LOWER)
    back, forth = step.joints[0] - step.touches[0], step.actions[0]
    assert back @ forth / np.linalg.norm(back) / np.linalg.norm(forth) == pytest.approx(-1, abs=1e-5)


def test_only_a_move_within_reach_of_the_doubt_is_a_probe_and_an_episode_has_three_times_the_moves(
    scene, geometry, start
):
    rig = Rig(scene, shifted(geometry, start, [0, 0, 0.22]), np.zeros(6), doubt=25)
    rig.begin()
    outcomes = [rig.step(np.zeros(7)).outcomes[0] for _ in range(3 * scene.task.max_moves)]
    assert set(rig.sent) == {RESET, MOVE}
    assert outcomes == [Outcome.RUNNING] * 59 + [Outcome.TIMEOUT]


def test_a_touch_beyond_the_doubt_is_a_collision_and_stops_an_arm(scene, geometry, start):
    delta = shifted(geometry, start, 0.02 * UP) - start
    rig = Rig(scene, start, LOWER, doubt=2)
    rig.begin()
    assert rig.until_touch(delta).outcomes == [Outcome.COLLISION]
    rig = Rig(scene, start, LOWER, "trials", doubt=2)
    rig.begin()
    with pytest.raises(Aborted, match="no pose of the fixed object within the doubt"):
        rig.until_touch(delta)
    assert RETREAT not in rig.sent


@pytest.mark.parametrize(
    ("kind", "told", "kept"), [("trials", 0.0005, True), ("trials", 0.004, False), (None, 0, False)]
)
def test_an_arm_keeps_what_it_has_learned_while_the_told_pose_stays(scene, geometry, start, kind, told, kept):
    rig = Rig(scene, start, LOWER, kind, doubt=25)
    rig.begin()
    rig.until_touch(shifted(geometry, start, 0.03 * UP) - start)
    rig.begin((told, 0, 0, 0, 0, 0))
    believed = WorldState.from_rows(rig.monitor.states).believed_offset[0]
    assert (believed[2] < -0.005) == kept


def test_the_stored_belief_is_given_only_for_the_same_told_pose(scene, geometry, start, tmp_path):
    rig = Rig(scene, start, LOWER, "trials", doubt=25)
    rig.begin()
    rig.until_touch(shifted(geometry, start, 0.03 * UP) - start)
    rules = rig.monitor.rules
    assert stored_belief(tmp_path, rules, np.zeros(6)) is None
    BeliefFile(tmp_path, rig.monitor).save()
    assert stored_belief(tmp_path, rules, np.zeros(6)).mean[2] < -0.005
    assert stored_belief(tmp_path, rules, LOWER) is None


def test_a_doubt_needs_touch_and_has_a_default():
    with pytest.raises(InputError, match="doubt: applies only with touch"):
        AttemptSettings.parse({"doubt": 10}, "")
    assert AttemptSettings(touch=True, pose_error=15).doubt_mm == 15
    assert FolderSettings(kind="trials", touch=True).doubt_mm == 25
