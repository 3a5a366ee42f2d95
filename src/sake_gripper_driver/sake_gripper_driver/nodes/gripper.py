"""The gripper node: Trigger services, the `GripperCommand` action, and its state on three topics."""

import contextlib
import functools
import math
import os
import re
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import rclpy
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from platformdirs import user_state_path
from rcl_interfaces.msg import ParameterDescriptor
from rclpy.action import ActionServer, CancelResponse
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions
from rclpy.task import Future
from sensor_msgs.msg import JointState
from std_msgs.msg import String
from std_srvs.srv import Trigger

from sake_gripper_driver import gripper as core
from sake_gripper_driver.gripper import Gripper, GripperError, Operation
from sake_gripper_driver.interface import OFFLINE, REPLY_SECONDS, SERVO_ID, SLIP, THINNEST, UNCALIBRATED

REACHED = 0.003  # metres
FRESH_SECONDS, STEADY_SECONDS = 1.0, 0.2  # a new state is published at each poll for so long, and then so often
DIAGNOSTICS_SECONDS = 1.0
STOPPED = "stopped"


class _Report(NamedTuple):
    """The gripper at a poll, and what went wrong with the operation that ended there, if anything did."""

    state: str = ""
    gap: float = math.nan  # metres
    effort: float = math.nan  # a share of the most
    failure: str = ""


class _Running(NamedTuple):
    """An operation that is under way."""

    operation: Operation
    cancelled: Callable[[], bool]  # by the action's client
    stop: threading.Event  # set by the service `stop`
    done: Future


class GripperNode:
    """Carries out one operation at a time, advancing it after each poll, so that the state is published all the while.

    Only the thread of `serve` touches the gripper. Requests come on an executor's thread, which sleeps between them:
    waking an executor for each poll would cost more than the poll.
    """

    def __init__(self, node: Node) -> None:
        self._node = node
        self._port = node.declare_parameter("port", "/dev/ttyUSB0").value
        servo_id = node.declare_parameter("servo_id", SERVO_ID).value
        name = re.sub(r"\W+", "-", f"gripper {self._port} {servo_id}")
        calibration = node.declare_parameter("calibration", "").value or user_state_path("arl") / f"{name}.json"
        any_number = ParameterDescriptor(dynamic_typing=True)
        defaults = {"reply_seconds": REPLY_SECONDS, "thinnest": THINNEST, "slip": SLIP}
        numbers = {key: float(node.declare_parameter(key, value, any_number).value) for key, value in defaults.items()}
        self.gripper = Gripper(self._port, servo_id, Path(calibration), **numbers)
        self._running: _Running | None = None
        self._report = _Report()

        self._state = node.create_publisher(String, "~/state", 1)
        self._joints = node.create_publisher(JointState, "~/joint_states", 1)
        self._diagnostics = node.create_publisher(DiagnosticArray, "diagnostics", 1)
        waiting = ReentrantCallbackGroup()
        for operation in (self.gripper.calibrate, self.gripper.grip, self.gripper.release):
            serve = functools.partial(self._trigger, operation)
            node.create_service(Trigger, f"~/{operation.__name__}", serve, callback_group=waiting)
        node.create_service(Trigger, "~/stop", self._stop, callback_group=waiting)
        if find_spec("control_msgs"):
            from control_msgs.action import GripperCommand

            self._kind = GripperCommand
            options = {"callback_group": waiting, "cancel_callback": lambda _: CancelResponse.ACCEPT}
            self._action = ActionServer(node, GripperCommand, "~/gripper_cmd", self._command, **options)
        else:
            node.get_logger().info("control_msgs is not installed, so there are only services, and no action.")

    async def _carry_out(self, operation: Operation, cancelled: Callable[[], bool] = lambda: False) -> _Report:
        if self._running:
            return self._report._replace(failure="busy with another command")
        done = Future(executor=self._node.executor)
        self._running = _Running(operation, cancelled, threading.Event(), done)
        return await done

    async def _stop(self, _: Trigger.Request, reply: Trigger.Response) -> Any:
        """End the operation that is under way, if there is one, and answer once the servo has been told."""
        ending = self._report
        if running := self._running:
            running.stop.set()
            ending = await running.done
        reply.success = ending.state != OFFLINE
        reply.message = ending.state
        return reply

    async def _trigger(self, begin: Callable[[], Operation], _: Trigger.Request, reply: Trigger.Response) -> Any:
        ending = await self._carry_out(begin())
        reply.success = not ending.failure
        reply.message = ending.failure or ending.state
        return reply

    async def _command(self, goal: Any) -> Any:
        """Take `position` as the gap in metres, and `max_effort` in percent: the servo has no scale in newtons."""
        command = goal.request.command
        max_effort = command.max_effort / 100 if command.max_effort else None  # 0 asks for the default
        operation = self.gripper.move(command.position, max_effort)
        _, gap, effort, failure = await self._carry_out(operation, lambda: goal.is_cancel_requested)
        if failure:
            self._node.get_logger().warning(failure)
        if goal.is_cancel_requested:
            goal.canceled()
        elif failure:
            goal.abort()
        else:
            goal.succeed()
        reached = abs(gap - command.position) <= REACHED
        return self._kind.Result(
            position=gap, effort=100 * effort, reached_goal=reached, stalled=not (reached or failure)
        )

    def serve(self, keep_running: Callable[[], bool]) -> None:
        """Poll the servo and report on it, for as long as `keep_running()`."""
        changed = published = diagnosed = -math.inf
        while keep_running():
            now = time.monotonic()
            before = self._report.state
            self._poll()
            if self._report.state != before:
                changed = now
            if now - changed < FRESH_SECONDS or now - published >= STEADY_SECONDS:
                published = now
                self._state.publish(String(data=self._report.state))
            if now - diagnosed >= DIAGNOSTICS_SECONDS:
                diagnosed = now
                self._diagnose()
            time.sleep(max(0, now + core.POLL_SECONDS - time.monotonic()))

    def _read_report(self) -> _Report:
        gripper = self.gripper
        return _Report(gripper.state, gripper.gap, gripper.status.effort if gripper.status else math.nan)

    def _poll(self) -> None:
        self.gripper.poll()
        if running := self._running:
            try:
                if running.stop.is_set() or running.cancelled():
                    running.operation.close()
                    raise GripperError(STOPPED)
                next(running.operation)
            except (StopIteration, GripperError, OSError) as end:
                if isinstance(end, ConnectionError):
                    self.gripper.close()  # the servo may not have heard, so it is offline until the next poll
                self._report = self._read_report()
                self._running = None
                running.done.set_result(self._report._replace(failure=str(end)))
                self._node.executor.wake()
        self._report = self._read_report()
        if self._joints.get_subscription_count() and math.isfinite(self._report.gap):
            message = JointState(name=["gripper_gap"], position=[self._report.gap])
            message.header.stamp = self._node.get_clock().now().to_msg()
            self._joints.publish(message)

    def close(self) -> None:
        """Stop an operation that is under way, and let go of the port."""
        if self._running:
            self.gripper.poll()  # to learn where the fingers are by now
            with contextlib.suppress(ConnectionError):
                self._running.operation.close()
        self.gripper.close()

    def _diagnose(self) -> None:
        gripper, servo = self.gripper, self.gripper.status
        status = DiagnosticStatus(name="gripper", hardware_id=self._port, message=f"{gripper.state}: {gripper.remark}")
        if not servo or servo.errors or servo.celsius >= core.HOT_CELSIUS:
            status.level = DiagnosticStatus.ERROR
        elif servo.celsius >= core.WARM_CELSIUS or gripper.state == UNCALIBRATED:
            status.level = DiagnosticStatus.WARN
        if servo:
            values = {"temperature (C)": servo.celsius, "voltage (V)": servo.volts, "errors": ", ".join(servo.errors)}
            status.values = [KeyValue(key=key, value=str(value)) for key, value in values.items()]
        message = DiagnosticArray(status=[status])
        message.header.stamp = self._node.get_clock().now().to_msg()
        self._diagnostics.publish(message)


@contextlib.contextmanager
def _answering(node: Node) -> Iterator[threading.Thread]:
    """Take the node's requests on a thread of their own."""
    executor = SingleThreadedExecutor()
    over = threading.Event()
    executor.add_node(node)
    ending = node.create_guard_condition(over.set)

    def answer() -> None:
        while not over.is_set():
            executor.spin_once()

    thread = threading.Thread(target=answer, daemon=True)
    thread.start()
    try:
        yield thread
    finally:
        ending.trigger()  # shutting the executor down from here could leave the thread waiting for ever
        thread.join()


def main() -> int:
    """Run the node. When it ends, the servo goes on holding."""
    parent = os.getppid()
    signalled: list[int] = []
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, _: signalled.append(number))
    rclpy.init(signal_handler_options=SignalHandlerOptions.NO)
    node = rclpy.create_node("gripper")
    try:
        with contextlib.closing(GripperNode(node)) as gripper, _answering(node) as requests:
            # A launch that was killed must not leave the port taken.
            gripper.serve(lambda: requests.is_alive() and not signalled and os.getppid() == parent)
            return 0 if requests.is_alive() else 1
    except GripperError as error:
        print(f"gripper: {error}", file=sys.stderr)
        return 2
    finally:
        rclpy.shutdown()
