"""The simulator node: it carries out the monitor's moves, and shows the first world on `joint_states`."""

import contextlib

from sensor_msgs.msg import JointState

from rade_sim.arms import JOINT_NAMES
from rade_sim.messages import MoveResults, Moves
from rade_sim.nodes.link import IDLE_PATIENCE, Inbox, Link, Outbox, run_node
from rade_sim.nodes.world import read_world

JOINT_STATE_SECONDS = 0.05


def _serve(link: Link) -> None:
    rules, settings = read_world(link.run)
    shown = link.node.declare_parameter("gui", False).value
    simulator = settings.capabilities.open(rules.scene, settings.worlds, settings.speed, shown)
    moves, results = (
        Inbox(link, Moves, "moves", "monitor", IDLE_PATIENCE),
        Outbox(link, MoveResults, "move_results", "monitor"),
    )
    states = link.node.create_publisher(JointState, "joint_states", 10)

    def publish_joints() -> None:
        if states.get_subscription_count():
            message = JointState(name=JOINT_NAMES, position=simulator.joints[0].tolist())
            message.header.stamp = link.node.get_clock().now().to_msg()
            states.publish(message)

    link.node.create_timer(JOINT_STATE_SECONDS, publish_joints)
    link.follow_trainer()
    with contextlib.closing(simulator):
        while True:
            results.send(simulator(moves.receive()))


def main() -> int:
    """Run the node."""
    return run_node("simulator", _serve)
