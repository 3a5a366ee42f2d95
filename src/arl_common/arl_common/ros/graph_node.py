"""A node's connection to the graph: numbered messages in order, a deadline on every wait, and an orderly end."""

import collections
import contextlib
import os
import signal
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, Generic

import rclpy
from arl_interfaces.msg import ArmStatus
from rclpy.duration import Duration
from rclpy.experimental import EventsExecutor
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.signals import SignalHandlerOptions
from std_msgs.msg import Empty

from arl_common import liveness
from arl_common.errors import Aborted
from arl_common.liveness import IDLE, STOPPED
from arl_common.process import START_SECONDS, StopRequest, exit_status
from arl_common.ros.conversion import Record, decode, encode, message_type

# Reliable, and kept for a reader that learns of the writer a moment after the writer has learnt of it.
LATCHED = QoSProfile(depth=16, durability=DurabilityPolicy.TRANSIENT_LOCAL)

POLL_SECONDS = 0.1
IDLE_PATIENCE = 20  # in deadlines, of a node that waits for work while the trainer may be compiling or saving
# Ctrl-C reaches all nodes at once. They serve on so that the trainer can finish its round and save,
# until it says so, or has been quiet this long, or at the latest before ros2 launch kills them at 10 s.
QUIET_SECONDS, GRACE_SECONDS = 3.0, 8.0


class RunOver(Exception):  # noqa: N818 (not an error)
    """The trainer has said that it needs the graph no longer."""


class GraphNode:
    """One ROS node, spun only while its owner waits for something."""

    def __init__(self, name: str) -> None:
        self._parent = os.getppid()
        rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
        self.node = rclpy.create_node(name)
        self._executor = EventsExecutor()
        self._executor.add_node(self.node)
        self.run = Path(self.node.declare_parameter("run", "").value)
        self.deadline: float = self.node.declare_parameter("deadline", 30.0).value
        self.widths: dict[str, int] = {}  # of the arrays in the messages that it receives, by field
        self.stop: StopRequest | None = None
        self.over = False  # whether the trainer needs the graph no longer
        self._arm_at_work = False
        self.after_spin: Callable[[], None] = lambda: None  # for news that does not come through ROS
        self.arm = ArmStatus()
        self.node.create_subscription(ArmStatus, "arm_status", self._on_arm, LATCHED)

    def _on_arm(self, status: ArmStatus) -> None:
        self.arm = status
        self._arm_at_work = status.state not in (IDLE, STOPPED)

    def _on_run_over(self, _: Empty) -> None:
        self.over = True

    def hold_lock(self) -> None:
        """Hold this node's liveness lock, by which the arm node, where there is one, sees whether it is alive."""
        folder = self.run / liveness.FOLDER
        if folder.is_dir():
            self._lock_file = liveness.hold_lock(folder / self.node.get_name())

    @contextlib.contextmanager
    def ending_run(self) -> Iterator[None]:
        """Tell the other nodes when this block is over, however it ends."""
        over = self.node.create_publisher(Empty, "run_over", LATCHED)
        try:
            yield
        finally:
            over.publish(Empty())
            over.wait_for_all_acked(Duration(seconds=0.2))

    def follow_trainer(self) -> None:
        """From now on, serve until the trainer, or the trials node in its place, is done."""
        self.stop = StopRequest()
        self.node.create_subscription(Empty, "run_over", self._on_run_over, LATCHED)

    def wait(self, ready: Callable[[], object], seconds: float, failure: str) -> None:
        """Spin until `ready()`, or raise a `TimeoutError` with `failure`.

        The seconds begin anew whenever an arm says that it is moving, or is waiting for its operator.
        """
        waited = 0.0
        before = time.monotonic()
        while True:
            self._check_parent()
            if ready():
                return
            if self.over:
                raise RunOver
            if self.stop and self.stop.since:
                since_stop = before - self.stop.since
                if min(waited, since_stop) > QUIET_SECONDS or since_stop > GRACE_SECONDS:
                    raise KeyboardInterrupt
            elif waited > seconds:
                raise TimeoutError(f"{failure} for {seconds:g} s")
            self.spin(POLL_SECONDS)
            now = time.monotonic()
            waited += min(now - before, 5 * POLL_SECONDS)  # being suspended is not waiting
            before = now
            if self._arm_at_work:
                waited = 0.0
                self._arm_at_work = False

    def spin(self, seconds: float) -> None:
        """Handle one event, if there is one within `seconds`."""
        self._check_parent()
        self._executor.spin_once(seconds)
        self.after_spin()

    def _check_parent(self) -> None:
        if os.getppid() != self._parent:  # ros2 launch, sent SIGTERM, leaves its nodes behind
            if not self.stop:
                raise KeyboardInterrupt
            self.stop.make()

    def close(self) -> None:
        """Destroy the node, and shut ROS down in this process."""
        self._executor.shutdown()
        self.node.destroy_node()
        rclpy.shutdown()


class Outbox:
    """Sends numbered records to the node `peer`."""

    def __init__(self, graph_node: GraphNode, kind: type, topic: str, peer: str) -> None:
        self._graph_node, self._peer = graph_node, peer
        self.sequence = 0  # the number of the last record sent; the first is 1
        self._publisher = graph_node.node.create_publisher(message_type(kind), topic, LATCHED)

    def connect(self) -> None:
        """Wait until the peer is listening."""

        def listening() -> bool:
            readers = self._graph_node.node.get_subscriptions_info_by_topic(self._publisher.topic_name)
            return self._publisher.get_subscription_count() and any(r.node_name == self._peer for r in readers)

        self._graph_node.wait(listening, START_SECONDS, f"the {self._peer} node has not appeared")

    def send(self, record: object) -> None:
        """Send the next record."""
        self._publish(encode(record, self.sequence + 1))

    def fail(self, cause: object, **fields: object) -> None:
        """Send, in place of the next record, why there is none. Its receiver raises `Aborted`."""
        self._publish(self._publisher.msg_type(step=self.sequence + 1, fault=str(cause), **fields))

    def _publish(self, message: object) -> None:
        if self.sequence == 0:
            self.connect()
        self.sequence += 1
        self._publisher.publish(message)


class Inbox(Generic[Record]):
    """Receives the records of the node `peer`, each once and in order."""

    def __init__(self, graph_node: GraphNode, kind: type[Record], topic: str, peer: str, patience: float = 1) -> None:
        self._graph_node, self._kind, self._peer, self._patience = graph_node, kind, peer, patience
        self.sequence = 0  # the number of the last record received
        self._arrived: collections.deque[Any] = collections.deque()
        graph_node.node.create_subscription(
            message_type(kind), topic, lambda message: self._arrived.append(message), LATCHED
        )

    def receive(self) -> Record:
        """Wait for the next record, for `patience` times the deadline. Stale and repeated ones are dropped."""
        seconds = self._patience * self._graph_node.deadline
        if self.sequence == 0:  # the peer may still be starting
            seconds = max(seconds, START_SECONDS)
        self._graph_node.wait(self.has_fresh, seconds, f"the {self._peer} node has been silent")
        message = self._arrived.popleft()
        self.sequence += 1
        if message.step != self.sequence:
            raise ConnectionError(f"the {self._peer} node sent step {message.step} where {self.sequence} was due")
        if fault := getattr(message, "fault", ""):
            raise Aborted(fault)
        return decode(self._kind, message, self._graph_node.widths)

    def has_fresh(self) -> bool:
        """Tell whether `receive` would return at once."""
        while self._arrived and self._arrived[0].step <= self.sequence:
            self._arrived.popleft()
        return bool(self._arrived)


def caller(outbox: Outbox, inbox: Inbox[Record]) -> Callable[[Any], Record]:
    """Return a function that sends a record and waits for its reply."""

    def call(record: Any) -> Record:
        outbox.send(record)
        return inbox.receive()

    return call


def run_node(name: str, serve: Callable[[GraphNode], None]) -> int:
    """Run `serve` as a node's whole life, and return the exit status."""
    graph_node = GraphNode(name)

    def life() -> None:
        try:
            serve(graph_node)
        except RunOver:
            pass
        except Exception as error:
            liveness.note_failure(graph_node.run, f"the {graph_node.node.get_name()} node has failed: {error}")
            raise
        finally:
            for number in (signal.SIGINT, signal.SIGTERM):  # a launch sends these to nodes that are already ending
                signal.signal(number, signal.SIG_IGN)
            graph_node.close()

    return exit_status(graph_node.node.get_name(), life)
