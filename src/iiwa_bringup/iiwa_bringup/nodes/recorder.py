"""The recorder node. It announces itself only once it hears every topic, and until then the arm does not move.

From then on it sends a heartbeat from the loop that writes the bag, so one that is frozen or blocked falls silent.
"""

import contextlib
import importlib
import itertools
import math
import time
from typing import Any

import rclpy
from ament_index_python import get_package_share_path
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from std_msgs.msg import Empty

from arl_policy.bags.definitions import installed_typestore
from arl_policy.bags.writer import BagWriter
from iiwa_bringup.nodes.controllers import BACKLOG, HEARTBEAT_TOPIC
from iiwa_bringup.profile import PROFILE_FILE, Profile
from rade_sim import presence
from rade_sim.inputs import read_yaml
from rade_sim.nodes.link import GRACE_SECONDS, Link, run_node

OWN_TOPICS = (
    *("run_info", "arm_status", "episode_requests", "protagonist/joint_deltas", "moves", "move_results"),
    *("transitions", "diagnostics", "markers"),
)
HEARTBEAT_SECONDS = 0.25
TAKE_SECONDS, FLUSH_SECONDS, METADATA_SECONDS, LINGER_SECONDS = 0.1, 0.2, 10.0, 0.3


class Recorder:
    """Takes messages as bytes, in batches. No executor hands them over both unparsed and quickly."""

    def __init__(self, link: Link, bag: BagWriter) -> None:
        self._bag = bag
        self._node = rclpy.create_node("_recorder", namespace=link.node.get_namespace(), use_global_arguments=False)
        profile = Profile.parse(read_yaml(link.run / PROFILE_FILE), link.run / PROFILE_FILE)
        names = [*OWN_TOPICS, profile.topic(profile.joint_states)]
        names += [profile.topic(source.topic) for source in (profile.torque, profile.session) if source]
        if profile.gripper:
            names.append("gripper/state")
        if (link.run / "run.json").exists():
            names.append("adversary/joint_deltas")
        self._wanted = set(map(link.node.resolve_topic_name, names))
        self._channels: dict[Any, int] = {}
        self._heartbeat = link.node.create_publisher(Empty, HEARTBEAT_TOPIC, 1)
        self.next_beat = math.inf  # on the monotonic clock; never, until it is ready

    def listening(self) -> bool:
        """Subscribe to the topics that have appeared, as they are offered. Tell whether all are heard."""
        for topic in sorted(self._wanted):
            if offers := self._node.get_publishers_info_by_topic(topic):
                qualities, kind = [offer.qos_profile for offer in offers], offers[0].topic_type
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
        if (now := time.monotonic()) >= self.next_beat:
            self._heartbeat.publish(Empty())
            self.next_beat = now + HEARTBEAT_SECONDS

    def take(self) -> None:
        """Write what has arrived, in the order of its arrival. The heartbeat goes on through a long backlog."""
        self._beat()
        arrived = []
        for subscription, channel in self._channels.items():
            while taken := subscription.handle.take_message(subscription.msg_type, True):
                arrived.append((taken[1]["received_timestamp"] or time.time_ns(), channel, taken[0]))
                self._beat()
        for nanoseconds, channel, data in sorted(arrived, key=lambda message: message[0]):
            self._bag.write(channel, nanoseconds, data)
            self._beat()


def _serve(link: Link) -> None:
    link.follow_trainer()
    assert link.stop
    names = itertools.chain(["bag"], (f"bag-{number}" for number in itertools.count(2)))  # a resumed run has several
    with contextlib.closing(
        BagWriter(next(link.run / name for name in names if not (link.run / name).exists()))
    ) as bag:
        recorder, announced, flushed, described, end = Recorder(link, bag), False, 0.0, 0.0, None
        while (now := time.monotonic()) < (end or now + 1):
            if not announced and (announced := recorder.listening()):
                link.announce()
                described = recorder.next_beat = 0.0
            link.spin(min(TAKE_SECONDS, max(0.0, recorder.next_beat - now)))
            recorder.take()
            if now - flushed > FLUSH_SECONDS:
                flushed = now
                bag.flush()
            if now - described > METADATA_SECONDS:
                described = now
                bag.write_metadata()
            if link.over:
                link.stop.make()
            if link.stop.since and not end:  # record the arm until it has come to rest and its node has gone
                gone = not presence.present(link.run / presence.FOLDER / "arm")
                end = now + LINGER_SECONDS if gone or now - link.stop.since > GRACE_SECONDS / 2 else None


def main() -> int:
    """Run the node."""
    return run_node("recorder", _serve)
