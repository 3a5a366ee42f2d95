"""The arm node's two kinds of `Controller`: ros2_control's, over topics, and the embedded one."""

import functools
import math
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from builtin_interfaces.msg import Duration, Time
from rclpy.qos import QoSProfile, ReliabilityPolicy
from sensor_msgs.msg import JointState
from std_msgs.msg import Empty, String
from std_srvs.srv import Trigger
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from arl_common.ros.graph_node import GraphNode
from iiwa_bringup.arm.embedded import EmbeddedArm
from iiwa_bringup.arm.guards import CONTROLLER, JOINTS, SESSION, TORQUE, Guards
from iiwa_bringup.arm.motion import Piece
from iiwa_bringup.launch.processes import GAZEBO_WORLD
from rade_sim.backends.gazebo.sdf import part_of, place_fixed_model
from rade_sim.robot.model import JOINT_NAMES
from rade_sim.task.pose_error import displacements

SPIN_SECONDS, HURRIED_SPIN_SECONDS = 0.01, 0.001
IDLE_AFTER, IDLE_PERIOD = 1.0, 0.125  # seconds; a simulated arm that has long been at rest reports less often
GRIPPER_SECONDS, GRIPPER_STOP_SECONDS = 30.0, 1.0
HEARTBEAT_TOPIC = "recorder/heartbeat"
LOOK_UP_SECONDS = 1.0  # between looks at the graph's topics
NEWEST = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)
RECENT = QoSProfile(depth=10, reliability=ReliabilityPolicy.BEST_EFFORT)
BACKLOG = 100_000  # joint states kept for a recorder that is slower than a rehearsal


def _time_fields(seconds: float) -> dict[str, int]:
    sec, nanosec = divmod(round(seconds * 1e9), 10**9)
    return {"sec": sec, "nanosec": nanosec}


def _seconds(stamp: Time | Duration) -> float:
    return stamp.sec + stamp.nanosec / 1e9


def joint_state(seconds: float, joints: np.ndarray) -> JointState:
    """Return the message for `joints` (7,) in radians, under our joint names and with the stamp `seconds`."""
    message = JointState(name=JOINT_NAMES, position=joints.tolist())
    message.header.stamp = Time(**_time_fields(seconds))
    return message


def _own_topics(node: Any) -> list[str]:
    """Return the topics of joint states that this graph publishes itself."""
    return [node.resolve_topic_name(name) for name in ("shown_joint_states", "gripper/joint_states")]


class _Connected:
    """What both kinds share: the subscriptions that feed the guards, and the gripper's services."""

    def __init__(self, graph_node: GraphNode, guards: Guards) -> None:
        self._graph_node = graph_node
        self._guards = guards
        profile = guards.profile
        if profile.gripper:
            graph_node.node.create_subscription(
                String, "gripper/state", lambda state: guards.receive_gripper(state.data), RECENT
            )
            self._gripper_stop = graph_node.node.create_client(Trigger, "gripper/stop")
        graph_node.node.create_subscription(Empty, HEARTBEAT_TOPIC, lambda _: guards.receive_heartbeat(), RECENT)
        sources = {source.topic: source for source in (profile.session, profile.torque) if source}
        for topic, source in sources.items():
            callback = functools.partial(self._on_driver_message, topic)
            graph_node.node.create_subscription(source.message_class(), profile.topic(topic), callback, RECENT)

    def _on_driver_message(self, topic: str, message: Any) -> None:
        """Pass on a message of the driver, which may hold both the session's state and the torques."""
        session, torque = self._guards.profile.session, self._guards.profile.torque
        if session and session.topic == topic:
            state = session.read(message)
            if state is not None:
                self._guards.receive_session(state)
                if self._guards.touch_sensor:
                    self._guards.receive_control_mode(self._guards.profile.control_mode(message))
        if torque and torque.topic == topic:
            torques = torque.read(message)
            if torques is not None:
                self._guards.receive_torques(getattr(message, "name", None), torques)

    def _on_joint_state(self, state: JointState) -> None:
        self._guards.receive_joints(_seconds(state.header.stamp), state.name, state.position)

    def work_gripper(self, command: str, idle: Callable[[], None]) -> str | None:
        """Call one of the gripper's services, and return what went wrong. If `idle` raises, stop the gripper."""
        client = self._graph_node.node.create_client(Trigger, f"gripper/{command}")
        reply = None
        deadline = time.monotonic() + GRIPPER_SECONDS
        try:
            while not (reply and reply.done()):
                if time.monotonic() > deadline:
                    return "the gripper node does not answer"
                if not reply and client.service_is_ready():
                    reply = client.call_async(Trigger.Request())
                idle()
            return None if reply.result().success else str(reply.result().message)
        finally:
            # A stop can overtake the command that it is meant for, so it is repeated until that has ended.
            deadline = time.monotonic() + GRIPPER_STOP_SECONDS
            while reply and not reply.done() and time.monotonic() < deadline:
                stopped = self._gripper_stop.call_async(Trigger.Request())
                while not stopped.done() and time.monotonic() < deadline:
                    self._graph_node.spin(SPIN_SECONDS)

    def stop_gripper(self) -> None:
        """Have the fingers halt, whoever has set them going. A grip that is held is kept."""
        if self._guards.profile.gripper:
            self._gripper_stop.call_async(Trigger.Request())


class RosController(_Connected):
    """A ros2_control arm. The stamps of its joint states are the clock, so nothing here needs to follow /clock."""

    def __init__(
        self, graph_node: GraphNode, guards: Guards, contacts: bool, fixed_centre: Sequence[float] = ()
    ) -> None:
        """With `contacts` the arm is in Gazebo, whose fixed object has this `fixed_centre` (3,) in the scene."""
        super().__init__(graph_node, guards)
        self._in_gazebo = contacts
        self._fixed_centre = np.array(fixed_centre)
        node, profile = graph_node.node, guards.profile
        self._publisher = node.create_publisher(
            JointTrajectory, profile.topic(f"{profile.controller}/joint_trajectory"), 10
        )
        node.create_subscription(JointState, profile.topic(profile.joint_states), self._on_joint_state, NEWEST)
        self._expected = {
            JOINTS: (profile.joint_states, "sensor_msgs/msg/JointState"),
            CONTROLLER: (f"{profile.controller}/joint_trajectory", "trajectory_msgs/msg/JointTrajectory"),
        }
        for name, source in ((SESSION, profile.session), (TORQUE, profile.torque)):
            if source:
                self._expected[name] = source.topic, source.type
        self._topics: dict[str, list[str]] = {}
        self._looked_up = -math.inf
        guards.locate = self._locate
        if profile.namespace:  # a driver's; rviz needs its joints here, under our names
            self._shown = node.create_publisher(JointState, "shown_joint_states", 1)
            node.create_timer(0.05, self._show)
        if contacts:
            from ros_gz_interfaces.msg import Contacts

            node.create_subscription(Contacts, "contacts", self._on_contacts, 10)

    def _locate(self, source: str) -> str:
        """Say on which topic a source is awaited, and what else the graph offers that may be meant."""
        if source not in self._expected:
            return ""
        node = self._graph_node.node
        name, kind = self._expected[source]
        if time.monotonic() > self._looked_up + LOOK_UP_SECONDS:
            self._topics = dict(node.get_topic_names_and_types())
            self._looked_up = time.monotonic()
        topic = node.resolve_topic_name(self._guards.profile.topic(name))
        own = _own_topics(node)
        others = sorted(other for other, kinds in self._topics.items() if kind in kinds and other not in (topic, *own))
        strange = [found for found in self._topics.get(topic, ()) if found != kind]
        text = f" on {topic}"
        if strange:
            text += f", which carries {strange[0]} where the profile says {kind}"
        if others:
            text += f" ({kind} is also on {', '.join(others)})"
        return text

    def _on_contacts(self, message: Any) -> None:
        for contact in message.contacts:
            self._guards.receive_contact((part_of(contact.collision1.name), part_of(contact.collision2.name)))

    def _show(self) -> None:
        if self._shown.get_subscription_count() and np.isfinite(self._guards.stamp):
            self._shown.publish(joint_state(self._guards.stamp, self._guards.joints))

    def listening(self) -> bool:
        """Tell whether the controller is there."""
        return bool(self._publisher.get_subscription_count())

    def spin(self) -> None:
        """Handle the next event."""
        self._graph_node.spin(SPIN_SECONDS)

    def wake(self) -> None:
        """Do nothing, as a controller has no idle rate."""

    def place_object(self, offset: np.ndarray) -> None:
        """Put Gazebo's fixed object at `offset` (6,), if the arm is in Gazebo."""
        if self._in_gazebo:
            place_fixed_model(GAZEBO_WORLD, displacements(offset[None], self._fixed_centre)[0])

    def send(self, piece: Piece) -> None:
        """Publish a piece."""
        message = JointTrajectory(joint_names=self._guards.profile.joints)
        message.header.stamp = Time(**_time_fields(piece.begin))
        points = zip(piece.times.tolist(), piece.positions.tolist(), piece.velocities.tolist(), strict=True)
        message.points = [
            JointTrajectoryPoint(
                time_from_start=Duration(**_time_fields(time)), positions=positions, velocities=velocities
            )
            for time, positions, velocities in points
        ]
        self._publisher.publish(message)


class EmbeddedController(_Connected):
    """A simulator that publishes `joint_states` as a driver would. Unless in `real_time`, it hurries through moves.

    It also follows the trajectories that other programs publish to it, as joint_trajectory_controller would.
    """

    def __init__(self, graph_node: GraphNode, guards: Guards, arm: EmbeddedArm, real_time: bool) -> None:
        super().__init__(graph_node, guards)
        self._arm = arm
        self._real_time = real_time
        self._due = time.monotonic()  # when the next period is to pass
        self._spun_at = 0.0  # when it last took an event
        self._skipped = 0.0  # seconds before the next period that are not simulated
        self._states = graph_node.node.create_publisher(JointState, "joint_states", BACKLOG)
        self._woken_at = -math.inf  # on the monotonic clock
        topic = f"{guards.profile.controller}/joint_trajectory"
        graph_node.node.create_subscription(JointTrajectory, topic, self._on_trajectory, 10)

    def _on_trajectory(self, message: JointTrajectory) -> None:
        """Begin another program's trajectory now. Between points without velocities, the arm goes from rest to rest."""
        try:
            if sorted(message.joint_names) != sorted(JOINT_NAMES) or not message.points:
                raise ValueError(f"it needs points, and the joints {', '.join(JOINT_NAMES)}")
            order = [message.joint_names.index(name) for name in JOINT_NAMES]
            times = np.array([_seconds(point.time_from_start) for point in message.points])
            positions = np.array([point.positions for point in message.points])[:, order]
            velocities = np.array([point.velocities or [0.0] * 7 for point in message.points])[:, order]
            self._arm.follow_points(times, positions, velocities)
        except (ValueError, IndexError) as error:
            self._graph_node.node.get_logger().warning(f"Ignoring a trajectory: {error}")
        self.wake()

    def wake(self) -> None:
        """Leave the idle rate."""
        self._woken_at = time.monotonic()
        self._due = min(self._due, self._woken_at + self._arm.period)
        self._skipped = 0.0

    def place_object(self, offset: np.ndarray) -> None:
        """Put the simulator's fixed object at `offset` (6,)."""
        self._arm.place_object(offset)

    def send(self, piece: Piece) -> None:
        """Have the arm follow a piece, and leave the idle rate."""
        self._arm.send(piece)
        self.wake()

    def listening(self) -> bool:
        """Tell that the controller is there, as it always is."""
        return True

    def spin(self) -> None:
        """Handle an event, and let a period pass if one is due."""
        hurry = self._arm.moving and not self._real_time
        if not hurry or time.monotonic() - self._spun_at > HURRIED_SPIN_SECONDS:
            self._graph_node.spin(0 if hurry else max(0, self._due - time.monotonic()))
            self._spun_at = time.monotonic()
        if hurry or time.monotonic() >= self._due:
            self._advance(hurry)

    def _advance(self, hurry: bool) -> None:
        """Let one period pass, publish the joints, and set when the next is due."""
        arm = self._arm
        arm.time += self._skipped
        is_idle = min(arm.seconds_at_rest, time.monotonic() - self._woken_at) > IDLE_AFTER
        self._skipped = IDLE_PERIOD - arm.period if is_idle else 0.0
        self._due = time.monotonic() if hurry else max(self._due + arm.period + self._skipped, time.monotonic())
        if touched := arm.advance():
            self._guards.receive_contact(touched)
        state = joint_state(arm.time, arm.joints)
        self._states.publish(state)
        self._on_joint_state(state)
