"""A stand-in for joint_trajectory_controller on a 100 Hz arm. As a script, it is a ROS node in the given namespace."""

import sys

import numpy as np
from scipy.interpolate import CubicHermiteSpline

from iiwa_bringup.arm import Piece, Reading
from rade_sim.arms import JOINT_NAMES
from rade_sim.scene import load_scene

PERIOD = 0.01


class StandIn:
    """Follows each piece by cubic interpolation, and fails on whatever the real controller or arm would not take."""

    def __init__(self, scene, lag_steps=0, strict=True):
        self.strict = strict  # about timing, which only an injected clock can promise
        self.arm, self.time, self.lag_steps = scene.robot.arm, 1000.0, lag_steps
        self.commands, self.piece, self.pieces = [scene.find_starts("train")[0]] * 2, None, 0

    def send(self, piece):
        assert (np.diff(piece.times) > 0).all()
        assert not piece.velocities[-1].any()
        assert piece.begin + piece.times[-1] > self.time or not self.strict
        self.piece, self.pieces = piece, self.pieces + 1
        self.spline = CubicHermiteSpline(*piece[1:])

    def read(self):
        self.time += PERIOD
        before, last = self.commands[-2:]
        command = last
        if self.piece and self.time >= self.piece.begin + self.piece.times[0]:
            command = self.spline(min(self.time - self.piece.begin, self.piece.times[-1]))
        assert (np.abs(command) <= self.arm.limits).all()
        if self.strict:
            assert (np.abs(command - last) / PERIOD <= 1.001 * np.radians(self.arm.speeds_deg)).all()
            assert (np.abs(command - 2 * last + before) / PERIOD**2 <= 1.01 * self.arm.acceleration).all()
        self.commands.append(command)
        return Reading(self.time, self.commands[max(0, len(self.commands) - 1 - self.lag_steps)])


def serve(namespace, path_file):
    import rclpy
    from rclpy.time import Time
    from sensor_msgs.msg import JointState
    from trajectory_msgs.msg import JointTrajectory

    rclpy.init()
    node, arm = rclpy.create_node("stand_in", namespace=namespace), StandIn(load_scene(), strict=False)
    states = node.create_publisher(JointState, "joint_states", 1)

    def follow(message):
        assert message.joint_names == list(JOINT_NAMES)
        points = [
            (p.time_from_start.sec + p.time_from_start.nanosec / 1e9, p.positions, p.velocities) for p in message.points
        ]
        arm.send(
            Piece(Time.from_msg(message.header.stamp).nanoseconds / 1e9, *map(np.array, zip(*points, strict=True)))
        )

    node.create_subscription(JointTrajectory, "joint_trajectory_controller/joint_trajectory", follow, 10)
    with open(path_file, "w", buffering=1) as path:  # noqa: PTH123
        while True:
            rclpy.spin_once(node, timeout_sec=0.003)
            time, joints, _ = arm.read()
            # In another order, with a joint more, and without velocities.
            state = JointState(
                name=["finger", *JOINT_NAMES[::-1]], position=[0.0, *joints[::-1]], velocity=[np.nan] * 8
            )
            state.header.stamp = Time(nanoseconds=round(time * 1e9)).to_msg()
            states.publish(state)
            print(*joints, file=path)


if __name__ == "__main__":
    serve(*sys.argv[1:])
