"""The recorder node. It takes its liveness lock only once it receives every topic; until then the arm does not move.

From then on it sends a heartbeat from the loop that writes the bag, so one that is frozen or blocked falls silent.
"""

import contextlib
import importlib
import math
import time
from pathlib import Path
from typing import Any

import rclpy
from ament_index_python import get_package_share_path
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from std_msgs.msg import Empty

from arl_common import liveness
from arl_common.inputs import read_yaml
from arl_common.ros.graph_node import GRACE_SECONDS, GraphNode, run_node
from arl_policy.bags.definitions import installed_typestore
from arl_policy.bags.writer import BagWriter
from iiwa_bringup.arm.profile import PROFILE_FILE, Profile
from iiwa_bringup.nodes.controllers import BACKLOG, HEARTBEAT_TOPIC

OWN_TOPICS = (
    "run_info",
    "arm_status",
    "episode_requests",
    "protagonist/joint_deltas",
    "moves",
    "move_results",
    "transitions",
    "diagnostics",
    "markers",
)
DEPLOYMENT_TOPICS = ("placement", "interrupt")
HEARTBEAT_SECONDS = 0.25
TAKE_SECONDS = 0.1  # between batches of messages
FLUSH_SECONDS = 0.2  # between flushes of the bag
METADATA_SECONDS = 10.0  # between writes of its metadata.yaml
LINGER_SECONDS = 0.3  # for which it records on after the arm node has gone


class Recorder:
    """Takes messages as bytes, in batches. No executor hands them over both unparsed and quickly."""

    def __init__(self, graph_node: GraphNode, bag: BagWriter) -> None:
        self._bag = bag
        self._node = rclpy.create_node(
            "_recorder", namespace=graph_node.node.get_namespace(), use_global_arguments=False
        )
        profile = Profile.parse(read_yaml(graph_node.run / PROFILE_FILE), graph_node.run / PROFILE_FILE)
        names = [*OWN_TOPICS, profile.topic(profile.joint_states)]
        names += [profile.topic(source.topic) for source in (profile.torque, profile.session) if source]
        if profile.gripper:
            names.append("gripper/state")
        if (graph_node.run / "run.json").exists():
            names.append("adversary/joint_deltas")
        else:
            names += DEPLOYMENT_TOPICS
        self._wanted = set(map(graph_node.node.resolve_topic_name, names))
        self._channels: dict[Any, int] = {}
        self._heartbeat = graph_node.node.create_publisher(Empty, HEARTBEAT_TOPIC, 1)
        self.next_beat = math.inf  # on the monotonic clock; never, until it is ready

    def listening(self) -> bool:
        """Subscribe to the topics that have appeared, as they are offered. Tell whether all are connected."""
        for topic in sorted(self._wanted):
            if offers := self._node.get_publishers_info_by_topic(topic):
                qualities = [offer.qos_profile for offer in offers]
                kind = offers[0].topic_type
                latched = all(quality.durability == DurabilityPolicy.TRANSIENT_LOCAL for quality in qualities)
                reliable = all(quality.reliability == ReliabilityPolicy.RELIABLE for quality in qualities)
                quality = QoSProfile(
                    depth=BACKLOG,
                    durability=DurabilityPolicy.TRANSIENT_LOCAL if latched else DurabilityPolicy.VOLATILE,
                    reliability=ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT,
                )
                package, _, name = kind.split("/")
                message = getattr(importlib.import_module(f"{package}.msg"), name)
                subscription = self._node.create_subscription(message, topic, lambda _: None, quality, raw=True)
                store = installed_typestore(kind, get_package_share_path)
                self._channels[subscription] = self._bag.add_topic(topic, kind, store, latched)
                self._wanted.remove(topic)
        return not self._wanted and all(subscription.get_publisher_count() for subscription in self._channels)

    def _beat(self) -> None:
        now = time.monotonic()
        if now >= self.next_beat:
            self._heartbeat.publish(Empty())
            self.next_beat = now + HEARTBEAT_SECONDS

    def take(self) -> None:
        """Write what has arrived, in the order of its arrival. The heartbeat goes on through a long backlog."""
        self._beat()
        arrived = []
        for subscription, channel in self._channels.items():
            while taken := subscription.handle.take_message(subscription.msg_type, True):
                data, info = taken
                arrived.append((info["received_timestamp"] or time.time_ns(), channel, data))
                self._beat()
        for nanoseconds, channel, data in sorted(arrived, key=lambda message: message[0]):
            self._bag.write(channel, nanoseconds, data)
            self._beat()


def _new_bag_path(run: Path) -> Path:
    """Return the first of bag, bag-2, bag-3 and so on that does not exist. A resumed run has several."""
    path = run / "bag"
    number = 1
    while path.exists():
        number += 1
        path = run / f"bag-{number}"
    return path


def _serve(graph_node: GraphNode) -> None:
    graph_node.follow_trainer()
    assert graph_node.stop
    with contextlib.closing(BagWriter(_new_bag_path(graph_node.run))) as bag:
        recorder = Recorder(graph_node, bag)
        ready = False
        flushed = described = 0.0  # when the bag was last flushed, and its metadata written
        end = math.inf
        while (now := time.monotonic()) < end:
            if not ready and recorder.listening():
                ready = True
                graph_node.hold_lock()
                described = recorder.next_beat = 0.0  # both are due at once
            graph_node.spin(min(TAKE_SECONDS, max(0.0, recorder.next_beat - now)))
            recorder.take()
            if now - flushed > FLUSH_SECONDS:
                flushed = now
                bag.flush()
            if now - described > METADATA_SECONDS:
                described = now
                bag.write_metadata()
            if graph_node.over:
                graph_node.stop.make()
            if graph_node.stop.since and end == math.inf:  # record the arm until it rests and its node has gone
                gone = not liveness.is_locked(graph_node.run / liveness.FOLDER / "arm")
                if gone or now - graph_node.stop.since > GRACE_SECONDS / 2:
                    end = now + LINGER_SECONDS


def main() -> int:
    """Run the node."""
    return run_node("recorder", _serve)
