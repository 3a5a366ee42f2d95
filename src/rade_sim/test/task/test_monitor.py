"""The task's rules, the shield and pose error, as the monitor applies them."""

import numpy as np
import pytest
from scipy import optimize

from arl_common.errors import InputError
from benchmarks.mujoco_world import MujocoWorld
from rade_sim.backends.kinematic import KinematicSimulator
from rade_sim.scene.placement import moved
from rade_sim.scene.schema import Scene
from rade_sim.task.entanglement import free_shares
from rade_sim.task.messages import Outcome, is_terminal
from rade_sim.task.monitor import Monitor
from rade_sim.task.pose_error import displacements
from rade_sim.task.rules import Rules
from rade_sim.task.settings import EXACT, TaskSettings, refuse_metres
from rade_sim.task.shield import least_change
from rade_sim.task.state import WorldState

THESIS = {"step": 0.4, "horizon": 5, "gamma": 0.99, "reward": "standard", "progress_reward": 0, "clearance_cost": 0}
THESIS |= {"move_cost": 0}
BESIDE = [0.6, 0.2575, 0, -1.211, 0, 1.6731, 0]  # unhooked, 0.3 m from the ring
INTO_THE_RING = [0, -0.3, 0, 0, 0, 0, 0]  # from a training start
AWAY, STILL = [0.4, 0, 0, 0, 0, 0, 0], [0] * 7


class World:
    def __init__(self, scene, starts, seed=0, **settings):
        starts = np.array(starts, float, ndmin=2)
        self.simulator, self.all = KinematicSimulator(scene, len(starts)), np.arange(len(starts))
        self.monitor = Monitor(Rules(scene, TaskSettings(**EXACT | settings)), self.simulator, len(starts))
        self.monitor.begin(self.all, WorldState.at(starts), np.random.default_rng(seed))

    def step(self, deltas, role="protagonist"):
        deltas = np.array(deltas, float, ndmin=2)
        return getattr(self.monitor, f"step_{role}")(self.all, lambda worlds, attempt: deltas[worlds])


def offsets(monitor):
    return WorldState.from_rows(monitor.states).true_offset


def with_task(scene, **changes):
    return type(scene)(**scene.model_dump() | {"task": scene.task.model_dump() | changes})


@pytest.mark.parametrize("move", [1, 2, 5])
def test_the_standard_penalty_counts_the_moves_left_and_the_sparse_one_is_flat(scene, move):
    for reward, penalty in (("standard", -sum(0.99**k for k in range(6 - move))), ("sparse", -1)):
        world = World(scene, scene.starts["train"][0], **THESIS | {"reward": reward})
        for _ in range(move - 1):
            world.step(STILL)
        step = world.step(INTO_THE_RING)
        assert step.outcomes == [Outcome.COLLISION]
        assert step.rewards[0] == pytest.approx(penalty)


def test_a_move_costs_its_norm_and_success_pays_one(scene):
    world = World(scene, BESIDE, **THESIS)
    step = world.step([0.03, 0, 0, 0, 0, 0, 0.04])
    assert (step.outcomes[0], step.rewards[0]) == (Outcome.RUNNING, pytest.approx(-0.001 * 0.05))
    world.step([0.1, 0, 0, 0, 0, 0, 0])
    step = world.step(AWAY)
    assert (step.outcomes[0], step.rewards[0]) == (Outcome.SUCCESS, 1)
    assert step.distances[0] == pytest.approx(
        np.linalg.norm(MujocoWorld(scene).position(step.joints[0]) - scene.fixed.centre)
    )


def test_shaping_pays_for_progress_and_charges_for_nearness(scene):
    world = World(scene, BESIDE, action_cost=0, progress_reward=2, clearance_cost=0, move_cost=0.01)
    before, step = world.step(STILL).distances[0], world.step(AWAY)
    assert step.rewards[0] == pytest.approx(2 * (step.distances[0] - before) / 0.5 - 0.01)
    start = scene.find_starts("train")[0]
    step = World(scene, start, clearance_cost=0.5, clearance_mm=40, move_cost=0).step(STILL)
    assert step.rewards[0] == pytest.approx(-0.5 * (1 - MujocoWorld(scene, 0.04).gap(start) / 0.04))


def test_running_out_of_moves_is_a_truncation(scene):
    world = World(scene, BESIDE, **THESIS)
    outcomes = np.concatenate([world.step(STILL).outcomes for _ in range(5)])
    assert list(outcomes) == [Outcome.RUNNING] * 4 + [Outcome.TIMEOUT]
    assert not is_terminal(outcomes).any()


def test_leaving_the_workspace_is_paid_as_a_collision_even_when_far_enough(scene):
    scene = with_task(scene, workspace={"min": (-1, -1, 0), "max": (1, 0.35, 1)}, success_distance=0.4)
    step = World(scene, BESIDE, **THESIS).step(AWAY)
    assert step.distances[0] > 0.4
    assert (step.outcomes[0], step.rewards[0]) == (Outcome.WORKSPACE, pytest.approx(-4.901, abs=1e-3))


def test_deltas_are_clipped_to_the_step_the_scene_and_the_joint_limits(scene):
    world = World(scene, [*BESIDE[:6], 3.0], step=1.0)
    step = world.step([1e30, 0, 0, 0, -0.1, 0, 0.3])
    np.testing.assert_allclose(step.joints[0], [1.0, 0.2575, 0, -1.211, -0.1, 1.6731, np.radians(175)])
    np.testing.assert_allclose(step.actions[0], [1, 0, 0, 0, -0.25, 0, 0.75])


@pytest.mark.parametrize("bad", [np.nan, np.inf])
def test_a_non_finite_delta_moves_nothing(scene, bad):
    world = World(scene, [BESIDE, BESIDE])
    with pytest.raises(FloatingPointError, match="non-finite joint delta"):
        world.step([AWAY, [0, 0, bad, 0, 0, 0, 0]])
    np.testing.assert_array_equal(world.simulator.joints, [BESIDE, BESIDE])


def test_the_adversary_may_not_collide_leave_or_finish(scene):
    scene = with_task(scene, workspace={"min": (-1, -0.35, 0), "max": (1, 1, 1)})
    starts = np.array([scene.starts["train"][0], [-0.6, *BESIDE[1:]], [0.8, *BESIDE[1:]], BESIDE])
    deltas = np.array([INTO_THE_RING, [-0.3, *STILL[1:]], AWAY, [0.1, *STILL[1:]]])
    world = World(scene, starts, adversary_step=0.4)
    assert list(world.step(deltas, "adversary").outcomes) == [Outcome.BLOCKED] * 3 + [Outcome.RUNNING]
    np.testing.assert_array_equal(world.simulator.joints, [*starts[:3], starts[3] + deltas[3]])


@pytest.mark.parametrize("margin", [3, 12])
def test_the_shield_keeps_its_margin_or_the_present_clearance(scene, margin):
    starts, rng = scene.find_starts("validation"), np.random.default_rng(0)
    world, independent = World(scene, starts, shield=True, shield_margin=margin), MujocoWorld(scene, 0.02)
    step = world.monitor.step_protagonist(world.all, lambda worlds, _: rng.uniform(-0.1, 0.1, (len(worlds), 7)))
    assert set(step.outcomes) <= {Outcome.RUNNING, Outcome.BLOCKED}
    assert np.mean(step.outcomes == Outcome.RUNNING) > 0.7
    for start, end in zip(starts, step.joints, strict=True):
        assert independent.least_gap(start, end, 0.001) >= min(margin / 1000, independent.gap(start)) - 0.00011


def test_a_policy_that_insists_is_blocked_where_it_stands(scene):
    start = scene.starts["train"][0]
    world = World(scene, start, step=0.4, shield=True)
    assert world.step(2 * np.array(INTO_THE_RING)).outcomes == [Outcome.BLOCKED]
    np.testing.assert_array_equal(world.simulator.joints, [start])


def test_pose_error_is_bounded_seeded_clear_and_hidden_from_the_policy(scene):
    starts = scene.find_starts("validation")
    monitor, independent = World(scene, starts, pose_error=8).monitor, MujocoWorld(scene, 0.01)
    largest = np.abs(offsets(monitor)).max(0) / np.repeat([0.008, np.radians(3.2)], 3)
    assert ((largest > 0.9) & (largest <= 1)).all()
    for start, offset in zip(starts, offsets(monitor), strict=True):
        independent.displace(offset)
        assert independent.gap(start) >= 0.001
    np.testing.assert_array_equal(monitor.observations, World(scene, starts).monitor.observations)
    np.testing.assert_array_equal(offsets(monitor), offsets(World(scene, starts, pose_error=8).monitor))
    assert (offsets(monitor) != offsets(World(scene, starts, seed=1, pose_error=8).monitor)).all()


def test_a_large_pose_error_leaves_each_start_as_entangled_as_it_was_and_does_not_shrink(scene):
    starts, independent = scene.find_starts("validation"), MujocoWorld(scene)
    drawn = offsets(World(scene, starts, pose_error=25).monitor)
    assert np.median(np.linalg.norm(drawn[:, :3], axis=1)) > 0.02
    for start, offset in zip(starts, drawn, strict=True):
        for share in np.linspace(0, 1, 60):  # the ring has passed through nothing
            independent.displace(share * offset)
            assert not independent.touches(start)
    placed = displacements(drawn[:20], np.array(scene.fixed.centre))
    for start, before, transform in zip(starts, free_shares(scene, starts[:20]), placed, strict=False):
        displaced = Scene.unpack(scene.packed() | {"fixed": moved(scene.fixed, transform)}, "")
        assert free_shares(displaced, start[None])[0] <= max(0.1, before) or before > 0.25


def test_the_shield_allows_for_the_pose_error(scene):
    starts, rng = np.tile(scene.find_starts("validation"), (4, 1)), np.random.default_rng(0)
    deltas, outcomes = rng.uniform(-0.03, 0.03, starts.shape), {}
    for allowed in (0, 5):
        world = World(scene, starts, pose_error=5, shield=True)
        world.monitor.rules.margins = world.monitor.rules.margins._replace(pose_error=allowed)
        outcomes[allowed] = np.bincount(world.step(deltas).outcomes, minlength=len(Outcome))
    assert outcomes[0][Outcome.COLLISION] >= 5
    assert outcomes[5][Outcome.COLLISION] == 0
    assert outcomes[5][Outcome.RUNNING] > 0.9 * len(starts)


def test_no_return_is_below_the_range_of_values(scene):
    """Staying just clear of the ring costs more than one collision."""
    start = scene.find_starts("validation")[
        np.argmin(Rules(scene, TaskSettings()).geometry.nearest(scene.find_starts("validation")).clearances)
    ]
    world = World(scene, start, clearance_mm=100)
    total = sum(0.95**move * world.step(STILL).rewards[0] for move in range(20))
    assert world.monitor.rules.rewards.value_range[0] <= total < -2


@pytest.mark.parametrize("name", ["pose_error", "shield_margin", "adversary_margin", "clearance_mm"])
def test_millimetres_that_were_typed_in_metres_are_refused(name):
    for value in (0, 0.5, "3", "many", None):
        refuse_metres({name: value})
    with pytest.raises(InputError, match=rf"{name}: is in millimetres, not metres; for 0\.015 m write 15"):
        refuse_metres({name: "0.015"})


@pytest.mark.parametrize(
    ("start", "words"),
    [
        ([1.5, 1.2, 0, -1.2, 0, 0.7, 0], "touches the floor"),
        ([1.5, *BESIDE[1:]], "already task.success_distance apart"),
        ([2.9, *BESIDE[1:]], "outside task.workspace"),
    ],
)
def test_an_unusable_start_is_named(scene, start, words):
    with pytest.raises(InputError, match=rf"mine\[1\]: .*{words}"):
        Rules(scene, TaskSettings()).check_starts(np.array([BESIDE, start]), "mine")


def test_a_state_with_moved_objects_is_judged_as_the_scene_in_which_they_were_moved(scene):
    """The true and believed poses and the grasp, against scenes whose shapes were rewritten."""
    starts, rng = scene.find_starts("validation"), np.random.default_rng(0)
    worlds, deltas = np.arange(len(starts)), rng.uniform(-0.05, 0.05, starts.shape)
    true, believed, grasp = rng.uniform(-1, 1, (3, 1, 6)) * np.repeat([0.004, 0.02], 3)

    def step(scene, state, **settings):
        rules = Rules(scene, TaskSettings(**EXACT, **settings))
        monitor = Monitor(rules, KinematicSimulator(scene, len(starts)), len(starts))
        monitor.begin(worlds, state)
        return monitor.step_protagonist(worlds, lambda asking, _: deltas[asking])

    def rewritten(**offsets):
        parts = {name: getattr(scene, name) for name in offsets}
        values = {
            name: moved(part, displacements(offsets[name], np.array(part.centre))[0]) for name, part in parts.items()
        }
        return Scene.unpack(scene.packed() | values, "")

    state, plain = (
        WorldState(starts, *(np.tile(part, (len(starts), 1)) for part in (true, believed, grasp))),
        WorldState.at(starts),
    )
    made, truth = step(scene, state), step(rewritten(fixed=true, held=grasp), plain)
    assert 0 < np.count_nonzero(made.outcomes) < len(starts)
    np.testing.assert_array_equal(made.outcomes, truth.outcomes)
    np.testing.assert_allclose(made.distances, truth.distances, atol=1e-6)
    np.testing.assert_array_equal(made.world_states, state._replace(joints=starts + deltas).rows())
    made, belief = step(scene, state, shield=True), step(rewritten(fixed=believed), plain, shield=True)
    np.testing.assert_allclose(made.observations, belief.observations, atol=1e-3)
    np.testing.assert_array_equal(made.joints, belief.joints)


def test_the_shields_least_change_is_that_of_a_general_solver():
    rng = np.random.default_rng(0)
    for _ in range(20):
        matrix = rng.normal(size=(12, 7))
        lower = matrix @ rng.normal(size=7) - rng.uniform(0, 1, 12)
        constraint = optimize.LinearConstraint(matrix, lower)
        best = optimize.minimize(lambda x: x @ x, np.zeros(7), method="SLSQP", constraints=constraint, tol=1e-12)
        np.testing.assert_allclose(least_change(matrix, lower), best.x, atol=1e-5)
    assert least_change(np.array([[1.0, 0], [-1, 0]]), np.array([1.0, 0])) is None
