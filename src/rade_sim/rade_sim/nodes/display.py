"""The first world for standard tools: `markers` and `diagnostics`, throttled, and only while someone listens."""

import itertools
import time
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
from arl_interfaces.msg import Placement
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from geometry_msgs.msg import Point, Quaternion
from rclpy.node import Node
from std_msgs.msg import ColorRGBA
from visualization_msgs.msg import Marker, MarkerArray

from arl_common.protocol import ADVERSARY, PROTAGONIST, RIVALS, ROLES, EpisodeRequest
from arl_common.ros.graph_node import LATCHED
from rade_sim.collision.geometry import CLEAR, NOMINAL
from rade_sim.scene.shapes import UNROTATED, Shape
from rade_sim.scene.surfaces import surface_file
from rade_sim.task.feeler import is_same_pose
from rade_sim.task.messages import Outcome, Transitions
from rade_sim.task.pose_error import cloud, displacements
from rade_sim.task.rules import Rules
from rade_sim.task.state import WorldState

FRAME = "world"
PERIOD_SECONDS = 0.1
FRESH_SECONDS = 2.0  # how long a move's closest points are shown; then the arm may be on its way to another start
TEXT_POSITION, TEXT_HEIGHT = (0.3, 0.0, 1.2), 0.04  # metres; above the arm and the objects, which would hide a text
Colour = tuple[float, float, float]
PATH_COLOURS: dict[int, Colour] = {PROTAGONIST: (0.4, 0.85, 1.0), ADVERSARY: (1.0, 0.2, 0.2)}
FIXED, OBSTACLE, NEAREST, TEXT = (0.2, 0.7, 0.3), (0.55, 0.5, 0.45), (1.0, 0.9, 0.1), (1.0, 1.0, 1.0)
GUESSES, GUESS_SIZE = (0.75, 0.4, 1.0), 0.003  # the dots of the poses that touch has left open, and their size (m)


def _marker(name: str, kind: int, scale: Sequence[float], colour: Colour, **fields: Any) -> Marker:
    marker = Marker(ns=name, type=kind, color=ColorRGBA(r=colour[0], g=colour[1], b=colour[2], a=1.0), **fields)
    marker.header.frame_id = FRAME
    marker.scale.x, marker.scale.y, marker.scale.z = map(float, scale)
    return marker


def _points(points: Iterable[Sequence[float]]) -> list[Point]:
    return [Point(x=float(x), y=float(y), z=float(z)) for x, y, z in points]


def _at(marker: Marker, position: Sequence[float]) -> Marker:
    marker.pose.position = _points([position])[0]
    return marker


def _line(name: str, text: str, colour: Colour, row: int) -> Marker:
    """Return a line of text. rviz takes the scale's x for the width of a space, which is otherwise about a metre."""
    marker = _marker(name, Marker.TEXT_VIEW_FACING, [TEXT_HEIGHT / 2, 0, TEXT_HEIGHT], colour, text=text)
    x, y, top = TEXT_POSITION
    return _at(marker, (x, y, top - 1.25 * TEXT_HEIGHT * row))


def _shapes(name: str, shapes: list[Shape], colour: Colour) -> Iterator[Marker]:
    for index, shape in enumerate(shapes):
        wire, box = shape.wire, shape.box
        if wire:  # rviz twists a LINE_STRIP at its corners, until it is too thin to see
            ends = itertools.chain.from_iterable(itertools.pairwise(wire.points))
            width = 2 * wire.radius
            yield _marker(name, Marker.LINE_LIST, [width, 0, 0], colour, id=len(shapes) + index, points=_points(ends))
            yield _marker(name, Marker.SPHERE_LIST, [width] * 3, colour, id=index, points=_points(wire.points))
        elif box and box.rpy == UNROTATED:
            yield _at(_marker(name, Marker.CUBE, box.size, colour, id=index), box.centre)
        else:
            file = surface_file(shape.solid).as_uri()
            yield _marker(name, Marker.MESH_RESOURCE, [1, 1, 1], colour, id=index, mesh_resource=file)


class Display:
    """Remembers the first world's episode, and publishes it now and then."""

    def __init__(self, node: Node, rules: Rules) -> None:
        self._node, self._rules = node, rules
        self._fixed = list(_shapes("fixed", rules.scene.fixed.shapes, FIXED))
        self._scenery = [*self._fixed, *_shapes("obstacles", rules.scene.obstacles, OBSTACLE)]
        positions = [marker.pose.position for marker in self._fixed]
        self._fixed_positions = np.array([(at.x, at.y, at.z) for at in positions])  # as the scene has them
        self._offset = np.zeros(6)  # of the fixed object, as it is believed to be
        self._told = np.zeros(6)  # with touch, the offset about which the guesses are
        self._guesses: Marker | None = None  # with touch
        self._displacement = NOMINAL  # at which its markers are
        node.create_subscription(Placement, "placement", self._on_placement, LATCHED)
        self._paths: dict[int, list[np.ndarray]] = {role: [] for role in PATH_COLOURS}
        self._last: tuple[EpisodeRequest, Transitions] | None = None
        self._noted = 0.0  # when `_last` came, on the monotonic clock
        self._markers = node.create_publisher(MarkerArray, "markers", 1)
        self._diagnostics = node.create_publisher(DiagnosticArray, "diagnostics", 1)
        node.create_timer(PERIOD_SECONDS, self._publish)

    def note(self, request: EpisodeRequest, transitions: Transitions) -> None:
        """Remember the first world's part of a step, if it is a move of an episode."""
        if request.reset_only and self._rules.settings.feels and len(transitions.world_states):
            self._offset = WorldState.from_rows(transitions.world_states[:1]).believed_offset[0]
        if request.exploring or request.reset_only:
            return
        if request.role == RIVALS:
            request = request._replace(role=PROTAGONIST)
        if request.reset:
            self._paths = {role: [] for role in PATH_COLOURS} | {request.role: [request.starts[0, :7]]}
        elif request.move == 1:
            self._paths[request.role] = self._paths[ADVERSARY][-1:]
        if transitions.worlds[0] == 0:
            if len(transitions.touches):
                self._note_touch(request, transitions)
            self._paths[request.role].append(transitions.joints[0])
            self._last = (request, transitions)
            self._offset = WorldState.from_rows(transitions.world_states[:1]).believed_offset[0]
            self._noted = time.monotonic()

    def _note_touch(self, request: EpisodeRequest, transitions: Transitions) -> None:
        if np.isfinite(transitions.touches[0]).all():
            self._paths[request.role].append(transitions.touches[0])
        self._told = WorldState.from_rows(transitions.world_states[:1]).true_offset[0]
        dots = _points(cloud(self._rules.geometry, transitions.guesses[0].reshape(-1, 6), 50))
        self._guesses = _marker("guesses", Marker.SPHERE_LIST, [GUESS_SIZE] * 3, GUESSES, points=dots)

    def _on_placement(self, message: Placement) -> None:
        """Follow the told pose, unless touch has learned more of the same one."""
        offset = np.array(message.offset)
        if self._guesses and self._guesses.action == Marker.ADD and is_same_pose(self._told, offset):
            return
        self._offset = offset
        if self._guesses:
            self._guesses = _marker("guesses", Marker.SPHERE_LIST, [GUESS_SIZE] * 3, GUESSES, action=Marker.DELETE)

    def _place_fixed(self) -> None:
        """Move the fixed object's markers to where it is believed to be."""
        displacement = displacements(self._offset[None], self._rules.geometry.fixed_centre)
        if (displacement == self._displacement).all():
            return
        from scipy.spatial.transform import Rotation  # slow to import, and a scene that stays put does without

        self._displacement = displacement
        rotation = Rotation.from_rotvec(self._offset[3:])
        x, y, z, w = rotation.as_quat().tolist()
        positions = rotation.apply(self._fixed_positions) + displacement[0, :, 3]
        for marker, position in zip(self._fixed, positions, strict=True):
            _at(marker, position).pose.orientation = Quaternion(x=x, y=y, z=z, w=w)

    def _publish(self) -> None:
        if self._markers.get_subscription_count():  # also before any move: the operator confirms it by the scenery
            self._place_fixed()
            episode = self._episode(*self._last) if self._last else ()
            self._markers.publish(MarkerArray(markers=[*self._scenery, *episode, *filter(None, [self._guesses])]))
        if self._last and self._diagnostics.get_subscription_count():
            message = DiagnosticArray(status=[self._status(*self._last)])
            message.header.stamp = self._node.get_clock().now().to_msg()
            self._diagnostics.publish(message)

    def _summary(self, request: EpisodeRequest, last: Transitions) -> str:
        text = f"episode {request.episode}, {ROLES[request.role]}, move {request.move}: {Outcome(last.outcomes[0])}"
        if last.contacts[0] != CLEAR:
            text += " ({} on {})".format(*self._rules.geometry.pair_names(last.contacts[0]))
        elif len(last.touches) and np.isfinite(last.touches[0]).all():
            text += " (touched, and went back)"
        return text

    def _status(self, request: EpisodeRequest, last: Transitions) -> DiagnosticStatus:
        values = {"clearance (m)": last.clearances[0], "distance (m)": last.distances[0]}
        if len(last.spreads):
            shift, turn = np.linalg.norm(last.spreads[0].reshape(2, 3), axis=1)
            values |= {"spread of the position (m)": shift, "spread of the rotation (rad)": turn}
        return DiagnosticStatus(
            level=DiagnosticStatus.OK if last.contacts[0] == CLEAR else DiagnosticStatus.WARN,
            name="monitor",
            hardware_id=self._rules.scene.robot.model,
            message=self._summary(request, last),
            values=[KeyValue(key=key, value=f"{value:.4f}") for key, value in values.items()],
        )

    def _episode(self, request: EpisodeRequest, last: Transitions) -> Iterator[Marker]:
        geometry = self._rules.geometry
        for role, path in self._paths.items():
            marker = _marker(ROLES[role], Marker.LINE_STRIP, [0.004, 0, 0], PATH_COLOURS[role], action=Marker.DELETE)
            if len(path) > 1:
                waypoints = np.linspace(path[:-1], path[1:], 3, axis=1).reshape(
                    -1, 7
                )  # a straight move is curved in space
                marker.action, marker.points = Marker.ADD, _points(geometry.held_centres(waypoints))
            yield marker
        nearest = geometry.nearest(last.joints[:1], self._displacement)
        closest = _marker("closest points", Marker.SPHERE_LIST, [0.015] * 3, NEAREST, points=_points(nearest.points[0]))
        if time.monotonic() - self._noted > FRESH_SECONDS:
            closest.action = Marker.DELETE
        yield closest
        yield _line("status", self._summary(request, last), TEXT, 0)
        yield _line("clearance", f"clearance {nearest.clearances[0] * 1000:.0f} mm", NEAREST, 1)
