"""The arm node: moves in, `trajectory_msgs/JointTrajectory` out, `sensor_msgs/JointState` back, and the operator."""

import contextlib
import functools
import json
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from arl_interfaces.msg import ArmStatus, Interrupt, Placement
from std_msgs.msg import String
from std_srvs.srv import Trigger

from arl_common import liveness
from arl_common.errors import Aborted
from arl_common.inputs import read_yaml
from arl_common.liveness import IDLE
from arl_common.ros.graph_node import LATCHED, GraphNode, Inbox, Outbox, run_node
from arl_common.terminal import print_over_bar
from arl_policy.bags.info import INFO_TOPIC, describe_folder
from arl_policy.runs.policy_file import POLICY_FILE, load_actor
from iiwa_bringup.arm.backend import Arm
from iiwa_bringup.arm.embedded import EmbeddedArm
from iiwa_bringup.arm.guards import CONTROLLER, Guards
from iiwa_bringup.arm.motion import Interrupted, Motion
from iiwa_bringup.arm.operator import COMMANDS, MOVING, READY, WAITING, Operator
from iiwa_bringup.arm.operator_commands import open_server
from iiwa_bringup.arm.policy_planner import PolicyPlanner
from iiwa_bringup.arm.profile import PROFILE_FILE, Profile
from iiwa_bringup.arm.serving import ServingArm
from iiwa_bringup.arm.touch_backend import ServingTouchArm, TouchArm
from iiwa_bringup.arm.touch_motion import TouchMotion
from iiwa_bringup.nodes.controllers import EmbeddedController, RosController
from rade_sim.backends.registry import BACKENDS
from rade_sim.nodes.world import read_world
from rade_sim.planning.free_space import Planner
from rade_sim.planning.planners import PlannerProcess
from rade_sim.task.messages import MoveResults, Moves, field_widths

STATUS_SECONDS = 0.5
BIAS_FILE = "torque_bias.json"


class ArmNode:
    """Puts the arm's parts together, and connects its operator to ROS."""

    def __init__(self, graph_node: GraphNode, resources: contextlib.ExitStack) -> None:
        self._graph_node = graph_node
        node = graph_node.node
        rules, settings = read_world(graph_node.run)
        graph_node.widths = field_widths(rules.observer.size)
        profile = Profile.parse(read_yaml(graph_node.run / PROFILE_FILE), graph_node.run / PROFILE_FILE)
        given = json.loads(node.declare_parameter("options", "").value)
        self._watched = {
            f"the {name} node": liveness.watcher(graph_node.run / liveness.FOLDER / name, resources)
            for name in given["watched"]
        }
        graph_node.follow_trainer()
        assert graph_node.stop
        self._guards = Guards(
            profile,
            self._nodes,
            graph_node.stop,
            failure=lambda: liveness.first_failure(graph_node.run),
            recorded="recorder" in given["watched"],
        )
        self._controller: EmbeddedController | RosController
        backend = settings.capabilities
        if backend.simulator:
            simulator = BACKENDS[backend.name].open(rules.scene, 1, shown=given["gui"])
            resources.callback(simulator.close)
            sensed = rules.geometry if settings.touch and not backend.has_physics else None
            embedded = EmbeddedArm(simulator, np.array(given["home"]), time.time(), sensed)
            self._controller = EmbeddedController(graph_node, self._guards, embedded, given["real_time"])
        else:
            self._controller = RosController(graph_node, self._guards, backend.has_physics, rules.scene.fixed.centre)
        self._operator = Operator(given["attended"], self._show_state, self._controller.stop_gripper)
        motion: Motion
        kind: Callable[..., Arm]
        if settings.touch:
            motion = TouchMotion(rules, self._controller, self._guards, self._operator, settings.force_limit)
            kind = functools.partial(ServingTouchArm if given.get("serve") else TouchArm, seed=settings.seed)
        else:
            motion = Motion(rules.scene, self._controller, self._guards, self._operator, settings.speed)
            kind = ServingArm if given.get("serve") else Arm
        self._motion = motion
        process = PlannerProcess(given["planner"], rules.scene, idle=motion.watch_at_rest)
        resources.callback(process.close)
        planner: Planner = process
        learning = settings.kind == "run"
        trained = settings.init if learning else graph_node.run  # the folder of a policy that can help to plan
        if trained:
            planner = PolicyPlanner(rules, load_actor(Path(trained) / POLICY_FILE, rules), process)
        remarks = [] if settings.shield else ["with the shield off"]
        if learning:
            remarks.append(f"the adversary keeping {settings.adversary_margin:g} mm")
        if settings.touch:
            remarks.append(f"touching with up to {settings.force_limit:g} N within a doubt of {settings.doubt_mm:g} mm")
        self._arm = kind(rules.scene, motion, planner, rules.margins, learning, remarks, graph_node.run / BIAS_FILE)
        self._arm.home = np.array(given.get("earlier_home", ()))

        self._asked_at = time.monotonic()  # when it took up its last request
        node.create_subscription(Interrupt, "interrupt", self._on_interrupt, 10)
        node.create_subscription(Placement, "placement", self._on_placement, LATCHED)
        self._status = node.create_publisher(ArmStatus, "arm_status", LATCHED)
        node.create_timer(STATUS_SECONDS, self._publish)
        for command in COMMANDS:
            self._offer(command)
        about = describe_folder(
            graph_node.run, node.resolve_topic_name(profile.topic(profile.joint_states)), profile.joints
        )
        node.create_publisher(String, INFO_TOPIC, LATCHED).publish(String(data=about))
        graph_node.after_spin = open_server(self._operator, node.get_namespace(), resources)
        graph_node.hold_lock()
        self._show_state()

    def _nodes(self) -> dict[str, bool]:
        """Tell for each node that the arm depends on whether it lives."""
        alive = {name: self._graph_node.over or present() for name, present in self._watched.items()}
        return alive | {CONTROLLER: self._controller.listening()}

    def _on_interrupt(self, message: Interrupt) -> None:
        if message.sent_at > self._asked_at:
            self._motion.interruption = message.cause

    def _on_placement(self, message: Placement) -> None:
        if isinstance(self._arm, ServingArm) and not message.start:
            self._arm.tracked_offset = np.array(message.offset)

    def _offer(self, command: str) -> None:
        """Offer a command as a service. rclpy tells when a request was sent only to what sends the response."""
        service = self._graph_node.node.create_service(Trigger, command, lambda _, reply: reply)
        send = service.send_response

        def answer(reply: Trigger.Response, request: Any) -> None:
            stamps = (request.source_timestamp, request.received_timestamp, time.time_ns())
            earliest = min(stamp for stamp in stamps if stamp)  # one that the middleware does not give is 0
            sent_at = time.monotonic() - (time.time_ns() - earliest) / 1e9
            reply.success, reply.message = self._operator.receive(command, sent_at)
            send(reply, request)

        service.send_response = answer

    def _publish(self) -> None:
        operator = self._operator
        fields = {name: getattr(operator, name) for name in ("state", "detail", "stops", "cause")}
        self._status.publish(ArmStatus(**fields, home=self._arm.home.tolist()))

    def _show_state(self) -> None:
        """Publish the operator's state, and print it unless it is routine."""
        self._publish()
        state = self._operator.state
        if state not in (IDLE, MOVING, READY):
            hint = " (./run confirm, or ros2 run iiwa_bringup confirm)" if state == WAITING else ""
            with contextlib.suppress(OSError):  # a terminal that has gone must not keep the arm from stopping
                print_over_bar(f"The arm is {self._operator.summary}{hint}")

    def serve(self) -> None:
        """Carry out moves until the run is over. Unlike the other nodes, do not serve on through a signal."""
        graph_node, guards = self._graph_node, self._guards
        moves = Inbox(graph_node, Moves, "moves", "monitor")
        results = Outbox(graph_node, MoveResults, "move_results", "monitor")
        while not graph_node.over:
            asked = moves.has_fresh()
            try:
                if asked:
                    self._asked_at, self._motion.interruption = time.monotonic(), None
                    results.send(self._arm(self._receive(moves)))
                else:
                    self._arm.idle()
            except Aborted as cause:
                if asked:
                    results.fail(cause, stamp=max(0.0, guards.stamp))
                if not (self._operator.attended or guards.ending() or isinstance(cause, Interrupted)):
                    raise
            if guards.ending() and self._operator.state != IDLE:
                raise KeyboardInterrupt

    def _receive(self, moves: Inbox[Moves]) -> Moves:
        try:
            return moves.receive()
        except Aborted as cause:
            self._arm.halt(str(cause))
            raise


def _serve(graph_node: GraphNode) -> None:
    with contextlib.ExitStack() as resources:
        ArmNode(graph_node, resources).serve()


def main() -> int:
    """Run the node."""
    return run_node("arm", _serve)
