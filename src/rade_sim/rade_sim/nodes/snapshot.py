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

DISCOVERY_SECONDS, LISTENING_SECONDS, LONGEST_SECONDS = 4.0, 0.5, 30.0  # participants announce themselves every 3 s


def listen(topic: str | None) -> dict[str, list[tuple[list[str], list[float]]]]:
    """Return the names and positions of each message on `topic`, or on every topic of joint states."""
    heard, topics = collections.defaultdict(list), set[str]()

    def note(name: str, state: JointState) -> None:
        heard[name].append((list(state.name), list(state.position)))

    with contextlib.closing(GraphNode("snapshot")) as graph_node:
        began = time.monotonic()
        end = began + LONGEST_SECONDS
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
            if heard:
                end = min(end, max(now + LISTENING_SECONDS, began + DISCOVERY_SECONDS * (not topic)))
    return heard


if __name__ == "__main__":
    with os.fdopen(os.dup(1), "w") as answer:
        os.dup2(2, 1)  # Fast DDS complains on standard output, as of another user's files in shared memory
        json.dump(listen(next(iter(sys.argv[1:]), None)), answer)
