"""The graph's cost: beside one process, with a viewer, and from an observation to its approved move."""

import os
import secrets
import subprocess
from collections.abc import Callable
from typing import Any

import numpy as np
import rclpy
from arl_interfaces.msg import Moves, Observations
from rclpy.node import Node
from sensor_msgs.msg import JointState
from visualization_msgs.msg import MarkerArray

from arl_common.process import LOOPBACK
from benchmarks.harness import result, scratch, show, timed, training_command

STEPS, TIMED_MOVES = 150_000, 5000


def delays(node: Node) -> np.ndarray:
    """Return seconds from the monitor's sending an observation to its sending the swept move, by their DDS stamps."""
    namespace, stamps = node.get_namespace(), dict[str, list[int]](asked=[], sent=[])

    def note(name: str, wanted: Callable[[Any], bool]) -> Callable[[Any, Any], None]:
        return lambda message, info: stamps[name].append(info["source_timestamp"]) if wanted(message) else None

    node.create_subscription(Observations, "protagonist/observations", note("asked", lambda m: not m.attempt), 1000)
    node.create_subscription(Moves, "moves", note("sent", lambda m: m.kind == m.MOVE), 1000)
    command = training_command(True, scratch(), worlds=1, lag=0, shield=True, adversary="none", namespace=namespace)
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as graph:
        while len(stamps["sent"]) < TIMED_MOVES + 100 and graph.poll() is None:
            rclpy.spin_once(node, timeout_sec=1)
        graph.terminate()
    asked, sent = np.array(stamps["asked"]), np.array(stamps["sent"][100:])
    sent = sent[sent < asked[-1]]
    return (sent - asked[asked.searchsorted(sent) - 1]) / 1e9


def watched_seconds(node: Node) -> float:
    """Return the training time of a graph that publishes all that rviz reads. The listener decodes none of it."""
    for kind, topic in ((MarkerArray, "markers"), (JointState, "joint_states")):
        node.create_subscription(kind, topic, lambda _: None, 1, raw=True)
    command = training_command(True, out := scratch(), steps=STEPS, namespace=node.get_namespace())
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as graph:
        while graph.poll() is None:
            rclpy.spin_once(node, timeout_sec=1)
    return result(out)["training"]["seconds"]


def main() -> None:
    """Print them all."""
    seconds = {}
    for graph in (False, True):
        timed(training_command(graph, out := scratch(), steps=STEPS))
        seconds[graph] = result(out)["training"]["seconds"]
    os.environ |= LOOPBACK
    rclpy.init()
    watcher, timer = (rclpy.create_node("listener", namespace=f"/benchmark_{secrets.token_hex(4)}") for _ in range(2))
    watched, (median, p99) = watched_seconds(watcher), np.percentile(delays(timer), [50, 99]) * 1000
    rclpy.shutdown()
    rows: list[list[object]] = [
        [f"{STEPS:,} steps in one process", f"{seconds[False]:.1f} s"],
        ["The same as a graph", f"{seconds[True]:.1f} s, {seconds[False] / seconds[True]:.0%} of the speed"],
        ["The same, publishing for rviz", f"{watched:.1f} s, {watched / seconds[True] - 1:+.1%}"],
        ["Observation to approved move, one world, shielded", f"median {median:.2f} ms, p99 {p99:.2f} ms"],
    ]
    show(["Graph", "Measured"], rows)
