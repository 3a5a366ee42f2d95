"""What a subscriber to `markers` gets, as rviz is one."""

import contextlib

import numpy as np
import pytest
from arl_interfaces.msg import Placement
from visualization_msgs.msg import Marker, MarkerArray

from arl_common.protocol import PROTAGONIST, EpisodeRequest
from arl_common.ros.graph_node import LATCHED, GraphNode
from rade_sim.backends.kinematic import KinematicSimulator
from rade_sim.nodes import display
from rade_sim.task.monitor import Monitor
from rade_sim.task.rules import Rules
from rade_sim.task.settings import AttemptSettings, TaskSettings
from rade_sim.task.state import WorldState


class Viewer:
    def __init__(self, graph_node, scene):
        self._graph_node, self._scene, self._rules, self._heard = graph_node, scene, Rules(scene, TaskSettings()), {}
        self._display = display.Display(graph_node.node, self._rules)
        graph_node.node.create_subscription(MarkerArray, "markers", self._hear, 1)

    def _hear(self, message):
        self._heard = {marker.ns: marker for marker in message.markers}

    def move(self):
        world, start = np.array([0]), self._scene.find_starts("train")[:1]
        monitor = Monitor(self._rules, KinematicSimulator(self._scene, 1), 1)
        monitor.begin(world, WorldState.at(start))
        transitions = monitor.step_protagonist(world, lambda worlds, attempt: np.full((1, 7), 0.001))
        self._display.note(EpisodeRequest(0, PROTAGONIST, 1, True, start), transitions)

    def feel(self):
        world, start = np.array([0]), self._scene.find_starts("train")[:1]
        monitor = Monitor(
            Rules(self._scene, AttemptSettings(touch=True, doubt=25)), KinematicSimulator(self._scene, 1), 1
        )
        monitor.begin(world, WorldState.at(start))
        transitions = monitor.step_by_touch(world, lambda seen, attempt: np.full((len(seen), 7), 0.001))
        self._display.note(EpisodeRequest(0, PROTAGONIST, 1, True, start), transitions)

    def place(self, offset):
        self._placements = self._graph_node.node.create_publisher(Placement, "placement", LATCHED)
        self._placements.publish(Placement(offset=offset))

    def wait(self, condition):
        self._graph_node.wait(lambda: condition(self._heard), 120, "the markers have not been as awaited")

    def markers(self, awaited):
        self.wait(lambda heard: awaited in heard)
        return self._heard


@pytest.fixture
def viewer(scene):
    with contextlib.closing(GraphNode("viewer")) as graph_node:
        yield Viewer(graph_node, scene)


def test_the_scene_shows_before_the_first_move(viewer):
    assert set(viewer.markers("fixed")) == {"fixed", "obstacles"}


def test_a_space_in_a_text_is_no_wider_than_a_letter(viewer):
    viewer.move()
    texts = [marker for marker in viewer.markers("status").values() if marker.type == Marker.TEXT_VIEW_FACING]
    assert len(texts) == 2
    assert all(0 < text.scale.x < text.scale.z for text in texts)


def test_the_closest_points_are_taken_away_when_no_move_follows(viewer, monkeypatch):
    monkeypatch.setattr(display, "FRESH_SECONDS", 600)
    viewer.move()
    assert viewer.markers("status")["closest points"].action == Marker.ADD
    monkeypatch.setattr(display, "FRESH_SECONDS", 0)
    viewer.wait(lambda heard: heard["closest points"].action == Marker.DELETE)


def test_the_guesses_show_about_the_ring_until_it_is_told_to_be_elsewhere(viewer):
    viewer.feel()
    across = np.array([point.x for point in viewer.markers("guesses")["guesses"].points]) - 0.5
    assert 0.01 < across.std() < 0.03
    viewer.place([0.05, 0.0, 0.0, 0.0, 0.0, 0.0])
    viewer.wait(lambda heard: heard["guesses"].action == Marker.DELETE)
