"""Evaluation by touch, and that nothing which chooses a move knows the truth."""

import json

import numpy as np
import pytest

from arl_common.protocol import Observations
from arl_policy.api import Run
from arl_policy.evaluation.episodes import evaluate, results
from arl_policy.runs.policy_file import load_actor
from arl_policy.viewing.animations import episode_animation
from arl_policy.viewing.render_scene import RenderScene
from benchmarks.mujoco_world import MujocoWorld
from rade_sim.backends.kinematic import KinematicSimulator
from rade_sim.collision.geometry import Geometry
from rade_sim.task.messages import RETREAT
from rade_sim.task.monitor import Monitor
from rade_sim.task.pose_error import displacements
from rade_sim.task.rules import Rules
from rade_sim.task.settings import EXACT, AttemptSettings
from rade_sim.task.state import WorldState


@pytest.fixture(scope="module")
def run(default_run):
    return Run(default_run)


@pytest.fixture(scope="module")
def episodes(run, scene):
    return evaluate(run, scene.find_starts("validation")[:30], touch=True, pose_error=40)


def test_touch_frees_what_the_blind_policy_does_not(run, scene, episodes):
    blind = evaluate(run, scene.find_starts("validation")[:30], pose_error=40)
    assert sum(episode.outcome == "success" for episode in blind) <= 26
    summary = json.loads(json.dumps(results(episodes)))["summary"]
    assert summary["successes"] >= 29
    assert 0 < summary["mean_touches"] <= 2


def test_the_path_shows_each_touch_and_presses_in_by_under_two_millimetres_in_mujoco(scene, episodes):
    touching = [episode for episode in episodes if episode.notes["touches"] and episode.outcome == "success"]
    world = MujocoWorld(scene, 0.05)
    assert touching
    for episode in touching[:3]:
        world.displace(episode.fixed_offset)
        dense = np.linspace(episode.path[:-1], episode.path[1:], 50).reshape(-1, 7)
        assert min(map(world.gap, dense)) > -0.002
        assert max(world.gap(episode.path[k]) for k in episode.notes["touches"]) < 0.0005


def test_the_viewer_shows_the_guesses_gather_at_a_touch(scene, episodes):
    episode = next(episode for episode in episodes if episode.notes["touches"][:1] > [1])
    animation = episode_animation(scene, "a start", episode)
    frame = animation.touches[0]
    assert animation.joints[frame] == pytest.approx(episode.path[episode.notes["touches"][0]])
    geometry = Geometry(scene)

    def gaps(guesses):
        placed = displacements(guesses.astype(float), geometry.fixed_centre)
        return np.abs(geometry.between_objects(np.tile(animation.joints[frame], (len(placed), 1)), placed).clearances)

    assert np.median(gaps(animation.guesses[frame])) < 0.003 < np.median(gaps(animation.guesses[frame - 1]))
    drawn = RenderScene(scene).frame_at(animation, frame)
    assert drawn.caption.endswith("Touches so far: 1")
    assert len(drawn.guesses) > 1000


@pytest.mark.parametrize("touch", [False, True])
def test_nothing_that_chooses_a_move_can_read_the_true_pose(run, scene, touch):
    """Given the same measurements, the moves are the same to the bit where the true poses are not even numbers."""
    own = {"shield": True, "touch": touch, "pose_error": 40 if touch else 5, "grasp_error": 3}
    rules = Rules(scene, AttemptSettings(**run.settings.task_values() | EXACT | own))
    worlds = np.arange(10)
    states = rules.conditions.draw(WorldState.at(scene.find_starts("validation")[worlds]), np.random.default_rng(0))
    assert states.true_offset.any() and states.grasp_offset.any()

    def moves_with(backend, states):
        sent = []
        monitor = Monitor(rules, lambda moves: sent.append(moves) or backend(moves), len(worlds))
        actor = load_actor(run.policy, rules)
        monitor.begin(worlds, states)
        for _ in range(4):
            if touch:
                monitor.step_by_touch(worlds, lambda seen, attempt: actor(Observations(seen, 0, attempt)))
            else:
                monitor.step_protagonist(worlds, lambda rows, k: actor(Observations(monitor.observations[rows], 0, k)))
        return [(moves.kind, moves.worlds.tolist(), moves.targets.tolist()) for moves in sent]

    simulator, measured = KinematicSimulator(scene, len(worlds)), []
    real = moves_with(lambda moves: measured.append(simulator(moves)) or measured[-1], states)
    unknown = np.tile([np.nan, np.nan, np.nan, 1, 1, 1], (len(worlds), 1))
    measured = [results._replace(clearances=results.clearances * np.nan) for results in measured]  # those are true too
    assert moves_with(lambda moves: measured.pop(0), states._replace(true_offset=unknown, grasp_offset=unknown)) == real
    assert touch == any(kind == RETREAT for kind, *_ in real)


def test_the_command_prints_the_touches_and_refuses_a_doubt_without_touch(arl, default_run):
    assert "Touches: " in arl("eval", default_run, "--starts", "test", "--touch", "--pose-error", 25).stdout
    assert "doubt: applies only with touch" in arl("eval", default_run, "--doubt", 25, status=2).stderr
