"""From a goal of `disentangle` to the arm's first motion, as a caller sees it. The tests use its `Caller`."""

import contextlib
import os
import secrets
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from arl_interfaces.action import Disentangle, Entangle
from arl_interfaces.msg import ArmStatus
from builtin_interfaces.msg import Duration
from geometry_msgs.msg import PoseStamped
from rclpy.action import ActionClient
from sensor_msgs.msg import JointState
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from arl_common.process import LOOPBACK
from arl_common.ros.graph_node import LATCHED, GraphNode
from benchmarks.harness import RUN, scratch, show
from rade_sim.robot.model import JOINT_NAMES
from rade_sim.scene.schema import Scene, load_scene

POLICY = Path(__file__).parents[1] / "test" / "fixtures" / "trained_over_placements"
CASES = (("kinematic", False, 5), ("gazebo", False, 5), ("kinematic", True, 2))  # back end, touch, goals
SECONDS = 60.0  # after which a wait fails


def pose_message(scene: Scene, offset: Sequence[float] | np.ndarray, frame: str = "world") -> PoseStamped:
    """Return the pose of a fixed object at an `offset` (6,) that turns it only about the vertical."""
    message = PoseStamped()
    message.header.frame_id = frame
    position, orientation = message.pose.position, message.pose.orientation
    position.x, position.y, position.z = np.add(scene.fixed.centre, offset[:3]).tolist()
    orientation.z, orientation.w = float(np.sin(offset[5] / 2)), float(np.cos(offset[5] / 2))
    return message


class Caller:
    """A server's client, its tracker on the topic `pose`, and another program that drives its arm."""

    def __init__(self, namespace: str, scene: Scene, served: bool = True) -> None:
        """Wait for the arm, and for the actions if they are `served`."""
        self._graph_node, self._scene = GraphNode(f"caller_{secrets.token_hex(4)}"), scene
        node = self.node = self._graph_node.node
        self.state = ""  # the arm's
        self.status = 0  # of the last goal
        self.feedback: list[Any] = []  # likewise
        self.path: list[np.ndarray] = []  # the measured joints
        self._pose: PoseStamped | None = None
        self._tracker = node.create_publisher(PoseStamped, f"{namespace}/pose", 10)
        topic = f"{namespace}/joint_trajectory_controller/joint_trajectory"
        self._driver = node.create_publisher(JointTrajectory, topic, 10)
        node.create_timer(0.05, self._publish_pose)
        node.create_subscription(JointState, f"{namespace}/joint_states", self._on_joints, 10)
        node.create_subscription(
            ArmStatus, f"{namespace}/arm_status", lambda status: setattr(self, "state", status.state), LATCHED
        )
        self._freeing = ActionClient(node, Disentangle, f"{namespace}/disentangle")
        self._threading = ActionClient(node, Entangle, f"{namespace}/entangle")
        self.wait(lambda: self.path)
        if served:
            self.wait(lambda: self._freeing.server_is_ready() and self._threading.server_is_ready())

    def _on_joints(self, state: JointState) -> None:
        self.path.append(np.array([state.position[state.name.index(name)] for name in JOINT_NAMES]))

    def _publish_pose(self) -> None:
        if self._pose:
            self._pose.header.stamp = self.node.get_clock().now().to_msg()
            self._tracker.publish(self._pose)

    def wait(self, condition: Callable[[], object]) -> None:
        """Spin until `condition()`."""
        self._graph_node.wait(condition, SECONDS, "the server has not done what was awaited")

    def track(self, offset: Sequence[float] | np.ndarray | None) -> None:
        """Report the fixed object at `offset` (6,) from now on, or no longer."""
        self._pose = None if offset is None else pose_message(self._scene, offset)
        self._publish_pose()

    def drive(self, joints: np.ndarray) -> None:
        """Take the arm to `joints` (7,) along a straight line, as another program would."""
        point = JointTrajectoryPoint(positions=joints.tolist(), velocities=[0.0] * 7, time_from_start=Duration(sec=1))
        self._driver.publish(JointTrajectory(joint_names=JOINT_NAMES, points=[point]))
        self.wait(lambda: np.abs(self.path[-1] - joints).max() < 1e-6)

    def send(self, pose: PoseStamped | None = None) -> Any:
        """Send a goal to `disentangle`, and return its handle."""
        feedback = self.feedback = []
        goal = Disentangle.Goal(pose=pose or PoseStamped())
        return self._await(self._freeing.send_goal_async(goal, lambda message: feedback.append(message.feedback)))

    def result(self, handle: Any) -> Any:
        """Return a goal's result, once it has one."""
        ended = self._await(handle.get_result_async())
        self.status = ended.status
        return ended.result

    def disentangle(self, pose: PoseStamped | None = None) -> Any:
        """Return the result of a goal."""
        return self.result(self.send(pose))

    def entangle(self, pose: PoseStamped | None = None, start: str = "") -> Any:
        """Return the result of a goal."""
        goal = Entangle.Goal(pose=pose or PoseStamped(), start=start)
        return self.result(self._await(self._threading.send_goal_async(goal)))

    def _await(self, future: Any) -> Any:
        self.wait(future.done)
        return future.result()

    def close(self) -> None:
        """Shut ROS down in this process."""
        self._graph_node.close()


def _delay(caller: Caller, offset: np.ndarray) -> float:
    """Return the seconds from a goal to the first joint state that has moved, with the fixed object at `offset`."""
    caller.track(offset)
    caller.entangle(pose_message(load_scene(), offset))
    rested = time.monotonic() + 1.5  # so that the simulator is at its idle rate
    caller.wait(lambda: time.monotonic() > rested)
    start, began = caller.path[-1], time.monotonic()
    goal = caller.send()
    ended = goal.get_result_async()
    caller.wait(lambda: ended.done() or np.abs(caller.path[-1] - start).max() > 1e-5)
    seconds = time.monotonic() - began
    caller.wait(ended.done)
    return seconds if ended.result().result.moves else np.nan


def main() -> None:
    """Print the delays on each simulator, in real time, with the fixed object somewhere else for each goal."""
    os.environ |= LOOPBACK
    for backend, touch, goals in CASES:
        namespace = f"/benchmark_{secrets.token_hex(4)}"
        given = {"policy": POLICY, "backend": backend, "namespace": namespace, "out": scratch(), "speed": 1}
        given |= {"serve": True, "attended": False, "real_time": True, "pose_topic": "pose", "touch": touch}
        command = [RUN, "deploy", *(f"{name}:={value}" for name, value in given.items())]
        offsets = np.random.default_rng(0).uniform(-1, 1, (goals, 6)) * [0.06, 0.06, 0, 0, 0, 0.3]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL) as graph:
            try:
                with contextlib.closing(Caller(namespace, load_scene())) as caller:
                    delays = np.array([_delay(caller, offset) for offset in offsets])
            finally:
                graph.terminate()
        figures = (f"{seconds * 1000:.0f} ms" for seconds in (delays[0], np.nanmedian(delays), np.nanmax(delays)))
        row: list[object] = [backend + ", by touch" * touch, np.isfinite(delays).sum(), *figures]
        show(["Back end", "Goals that moved it", "First", "Median", "Longest"], [row])
