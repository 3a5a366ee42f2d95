"""Listen to joint states for a moment, and print them as JSON. `arl scene teach` runs this; it publishes nothing."""

import collections
import contextlib
import functools
import json
import os
import sys
import time

from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import JointState

from arl_common.ros.graph_node import GraphNode

DISCOVERY_SECONDS = 4.0  # to find every topic, as DDS participants make themselves known every 3 s
LISTENING_SECONDS = 0.5  # after the first message
LONGEST_SECONDS = 30.0  # without any message


def listen(topic: str | None) -> dict[str, list[tuple[list[str], list[float]]]]:
    """Return the names and positions of each message on `topic`, or on every topic of joint states."""
    received = collections.defaultdict(list)
    topics: set[str] = set()

    def note(name: str, state: JointState) -> None:
        received[name].append((list(state.name), list(state.position)))

    with contextlib.closing(GraphNode("snapshot")) as graph_node:
        began = time.monotonic()
        end = began + LONGEST_SECONDS
        earliest_end = began if topic else began + DISCOVERY_SECONDS
        while (now := time.monotonic()) < end:
            known = [
                name
                for name, kinds in graph_node.node.get_topic_names_and_types()
                if "sensor_msgs/msg/JointState" in kinds
            ]
            for name in set([topic] if topic else known) - topics:
                graph_node.node.create_subscription(
                    JointState, name, functools.partial(note, name), qos_profile_sensor_data
                )
                topics.add(name)
            graph_node.spin(0.05)
            if received:
                end = min(end, max(now + LISTENING_SECONDS, earliest_end))
    return received


if __name__ == "__main__":
    with os.fdopen(os.dup(1), "w") as answer:
        os.dup2(2, 1)  # Fast DDS complains on standard output, as of another user's files in shared memory
        json.dump(listen(sys.argv[1] if len(sys.argv) > 1 else None), answer)
