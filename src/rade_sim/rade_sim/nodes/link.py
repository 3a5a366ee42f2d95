"""A node's link to the graph: numbered messages in order, a deadline on every wait, and an orderly end."""

import collections
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, Generic

import rclpy
from rclpy.experimental import EventsExecutor
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.signals import SignalHandlerOptions
from std_msgs.msg import Empty

from rade_sim.nodes.conversion import Record, decode, encode, message_type
from rade_sim.process import StopRequest, exit_status

# Reliable, and kept for a reader that learns of the writer a moment after the writer has learnt of it.
LATCHED = QoSProfile(depth=4, durability=DurabilityPolicy.TRANSIENT_LOCAL)

POLL_SECONDS = 0.1
DRAINED_EVENTS = 3
START_SECONDS = 120.0
IDLE = 20  # the patience of a node that waits for work, while the trainer may be compiling or saving
# Ctrl-C reaches all nodes at once. They serve on so that the trainer can finish its round and save,
# until it says so, or has been quiet this long, or at the latest before ros2 launch kills them at 10 s.
QUIET_SECONDS, GRACE_SECONDS = 3.0, 8.0


class RunOver(Exception):  # noqa: N818 (not an error)
    """The trainer has said that it needs the graph no longer."""


class Link:
    """One ROS node, spun only while its owner waits for something."""

    def __init__(self, name: str) -> None:
        self._parent = os.getppid()
        rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
        self.node = rclpy.create_node(name)
        self._executor = EventsExecutor()
        self._executor.add_node(self.node)
        self.run = Path(self.node.declare_parameter("run", "").value)
        self.deadline: float = self.node.declare_parameter("deadline", 30.0).value
        self.observation_size = 0
        self.stop: StopRequest | None = None
        self._over = False

    def follow_trainer(self, through_signals: bool = True) -> None:
        """From now on, serve until the trainer is done."""
        self.stop = StopRequest() if through_signals else None
        self.node.create_subscription(Empty, "run_over", lambda _: setattr(self, "_over", True), LATCHED)

    def wait(self, ready: Callable[[], object], seconds: float, failure: str) -> None:
        """Spin until `ready()`, or raise a `TimeoutError` with `failure`."""
        waited, before = 0.0, time.monotonic()
        while True:
            if os.getppid() != self._parent:  # ros2 launch, sent SIGTERM, leaves its nodes behind
                self._orphaned()
            if ready():
                return
            if self._over:
                raise RunOver
            if self.stop and self.stop.since:
                if min(waited, before - self.stop.since) > QUIET_SECONDS or before - self.stop.since > GRACE_SECONDS:
                    raise KeyboardInterrupt
            elif waited > seconds:
                raise TimeoutError(f"{failure} for {seconds:g} s")
            self._executor.spin_once(POLL_SECONDS)
            now = time.monotonic()
            waited, before = waited + min(now - before, 5 * POLL_SECONDS), now  # being suspended is not waiting

    def drain(self) -> None:
        """Take in what has already arrived."""
        for _ in range(DRAINED_EVENTS):
            self._executor.spin_once(0)

    def _orphaned(self) -> None:
        if not self.stop:
            raise KeyboardInterrupt
        self.stop.make()

    def close(self) -> None:
        """Leave the graph."""
        self._executor.shutdown()
        self.node.destroy_node()
        rclpy.shutdown()


class Outbox:
    """Sends numbered records to the node `peer`."""

    def __init__(self, link: Link, kind: type, topic: str, peer: str) -> None:
        self._link, self._peer, self.step = link, peer, 0
        self._publisher = link.node.create_publisher(message_type(kind), topic, LATCHED)

    def connect(self) -> None:
        """Wait until the peer is listening."""

        def listening() -> bool:
            readers = self._link.node.get_subscriptions_info_by_topic(self._publisher.topic_name)
            return self._publisher.get_subscription_count() and any(r.node_name == self._peer for r in readers)

        self._link.wait(listening, START_SECONDS, f"the {self._peer} node has not appeared")

    def send(self, record: object) -> None:
        """Send the next record."""
        if not self.step:
            self.connect()
        self.step += 1
        self._publisher.publish(encode(record, self.step))


class Inbox(Generic[Record]):
    """Receives the records of the node `peer`, each once and in order."""

    def __init__(self, link: Link, kind: type[Record], topic: str, peer: str, patience: float = 1) -> None:
        self._link, self._kind, self._peer, self._patience, self.step = link, kind, peer, patience, 0
        self._arrived: collections.deque[Any] = collections.deque()
        link.node.create_subscription(message_type(kind), topic, lambda message: self._arrived.append(message), LATCHED)

    def receive(self) -> Record:
        """Wait for the next record, for `patience` times the deadline. Stale and repeated ones are dropped."""
        seconds = max(self._patience * self._link.deadline, 0 if self.step else START_SECONDS)
        self._link.wait(self._has_fresh, seconds, f"the {self._peer} node has been silent")
        message = self._arrived.popleft()
        self.step += 1
        if message.step != self.step:
            raise ConnectionError(f"the {self._peer} node sent step {message.step} where {self.step} was due")
        return decode(self._kind, message, self._link.observation_size)

    def _has_fresh(self) -> bool:
        while self._arrived and self._arrived[0].step <= self.step:
            self._arrived.popleft()
        return bool(self._arrived)


def run_node(name: str, serve: Callable[[Link], None]) -> int:
    """Run `serve` as a node's whole life, and return the exit status."""
    link = Link(name)

    def life() -> None:
        try:
            serve(link)
        except RunOver:
            pass
        finally:
            link.close()

    return exit_status(link.node.get_name(), life)
