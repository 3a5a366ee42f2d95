"""The arm node: moves in, `trajectory_msgs/JointTrajectory` out, `sensor_msgs/JointState` back."""

from typing import Any

import numpy as np
from rclpy.duration import Duration
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rclpy.time import Time
from sensor_msgs.msg import JointState
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from iiwa_bringup.arm import Arm, Piece, Reading
from rade_sim.arms import JOINT_NAMES
from rade_sim.gazebo.sdf import part_of
from rade_sim.messages import MoveResults, Moves
from rade_sim.nodes.link import IDLE, START_SECONDS, Inbox, Link, Outbox, run_node
from rade_sim.nodes.world import read_world
from rade_sim.planning import OmplPlanner

SILENCE_SECONDS = 5.0
NEWEST = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)


class RosController:
    """A ros2_control arm. The stamps of its joint states are the clock, so nothing here needs to follow /clock."""

    def __init__(self, link: Link, contacts: bool) -> None:
        self._link = link
        self._state: JointState | None = None
        self._touched: tuple[str, str] | None = None
        self._time = -np.inf
        self._publisher = link.node.create_publisher(
            JointTrajectory, "joint_trajectory_controller/joint_trajectory", 10
        )
        link.node.create_subscription(JointState, "joint_states", lambda state: setattr(self, "_state", state), NEWEST)
        if contacts:
            from ros_gz_interfaces.msg import Contacts

            link.node.create_subscription(Contacts, "contacts", self._on_contacts, 10)
        link.wait(self._publisher.get_subscription_count, START_SECONDS, "the trajectory controller has not appeared")
        link.wait(lambda: self._state, START_SECONDS, "joint_states has been silent")

    def _on_contacts(self, message: Any) -> None:
        for contact in message.contacts[:1]:
            self._touched = self._touched or (part_of(contact.collision1.name), part_of(contact.collision2.name))

    def read(self) -> Reading:
        """Wait for a joint state that comes after this call, with a later stamp than the last. Match joints by name."""

        def stamp() -> float:
            return self._state.header.stamp.sec + self._state.header.stamp.nanosec / 1e9 if self._state else -np.inf

        self._link.drain()
        self._time = max(self._time, stamp())
        self._link.wait(lambda: stamp() > self._time, SILENCE_SECONDS, "joint_states has been silent")
        assert self._state
        positions = dict(zip(self._state.name, self._state.position, strict=False))
        joints = np.array([positions.get(name, np.nan) for name in JOINT_NAMES])
        for missing in np.flatnonzero(~np.isfinite(joints))[:1]:
            raise OSError(f"joint_states has no position for {JOINT_NAMES[missing]}; it names {list(positions)}")
        touched, self._touched = self._touched, None
        return Reading(stamp(), joints, touched)

    def send(self, piece: Piece) -> None:
        """Publish a piece."""
        message = JointTrajectory(joint_names=JOINT_NAMES)
        message.header.stamp = Time(nanoseconds=int(piece.begin * 1e9)).to_msg()
        message.points = [
            JointTrajectoryPoint(
                time_from_start=Duration(nanoseconds=round(time * 1e9)).to_msg(),
                positions=positions.tolist(),
                velocities=velocities.tolist(),
            )
            for time, positions, velocities in zip(piece.times, piece.positions, piece.velocities, strict=True)
        ]
        self._publisher.publish(message)


def _serve(link: Link) -> None:
    rules, settings = read_world(link.run)
    moves, results = Inbox(link, Moves, "moves", "monitor", IDLE), Outbox(link, MoveResults, "move_results", "monitor")
    # Unlike the other nodes, this one does not serve on through a signal: the arm must stop at once.
    link.follow_trainer(through_signals=False)
    controller = RosController(link, contacts=settings["backend"] == "gazebo_control")
    arm = Arm(rules.scene, controller, OmplPlanner(rules.scene), settings["speed"])
    while True:
        results.send(arm(moves.receive()))


def main() -> int:
    """Run the node."""
    return run_node("arm", _serve)
