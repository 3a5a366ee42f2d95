"""The simulator node: it carries out the monitor's moves, and shows the first world on `joint_states`."""

import contextlib

from sensor_msgs.msg import JointState

from arl_common.ros.graph_node import IDLE_PATIENCE, GraphNode, Inbox, Outbox, run_node
from rade_sim.nodes.world import read_world
from rade_sim.robot.model import JOINT_NAMES
from rade_sim.task.messages import MoveResults, Moves, field_widths

JOINT_STATE_SECONDS = 0.05


def _serve(graph_node: GraphNode) -> None:
    rules, settings = read_world(graph_node.run)
    graph_node.widths = field_widths(rules.observer.size)
    shown = graph_node.node.declare_parameter("gui", False).value
    simulator = settings.capabilities.open(rules.scene, settings.worlds, settings.speed, shown)
    moves = Inbox(graph_node, Moves, "moves", "monitor", IDLE_PATIENCE)
    results = Outbox(graph_node, MoveResults, "move_results", "monitor")
    states = graph_node.node.create_publisher(JointState, "joint_states", 10)

    def publish_joints() -> None:
        if states.get_subscription_count():
            message = JointState(name=JOINT_NAMES, position=simulator.joints[0].tolist())
            message.header.stamp = graph_node.node.get_clock().now().to_msg()
            states.publish(message)

    graph_node.node.create_timer(JOINT_STATE_SECONDS, publish_joints)
    graph_node.follow_trainer()
    with contextlib.closing(simulator):
        while True:
            results.send(simulator(moves.receive()))


def main() -> int:
    """Run the simulator node until the run is over, and return its exit status."""
    return run_node("simulator", _serve)
