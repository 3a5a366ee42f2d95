"""A stand-in for joint_trajectory_controller on a 100 Hz iiwa. As a script, it is a driver's ROS node on loopback."""

import json
import runpy
import sys
import time
from pathlib import Path

import numpy as np
from scipy.interpolate import CubicHermiteSpline

from iiwa_bringup.arm.motion import Piece

PERIOD = 0.01
NAMES = [f"lbr_A{number}" for number in range(1, 8)]
# KUKA's limits, written out again so that a mistake in the product's own table shows.
LIMITS, ACCELERATION = np.radians([170, 120, 170, 120, 170, 120, 175]), 5.0
SPEEDS = {
    "iiwa7": np.radians([98, 98, 100, 130, 140, 180, 180]),
    "iiwa14": np.radians([85, 85, 100, 75, 130, 135, 135]),
}
TORQUE_BIAS = np.array([0.6, 1.5, -0.4, -1.0, 0.2, 0.3, -0.1])  # Nm


class StandIn:
    """Fails on whatever the real controller would reject, and on any command beyond the arm's limits."""

    def __init__(self, model, joints, delay_cycles=0, strict=True):
        self.strict = strict  # about timing, which only an injected clock can promise
        self.speeds, self.time, self.delay_cycles = SPEEDS[model], 1000.0, delay_cycles
        self.smoothing = 0.0  # the time constant (s) of a filter on the commands, such as lbr_fri_ros2_stack has
        self.pieces = []
        self.compliant = None  # a `CompliantArm`, in joint impedance control
        self.place(joints)

    def place(self, joints):
        self.commands, self.smoothed, self.spline = [joints] * 2, [joints] * 2, None

    def go_soft(self, scene, offset, torque_filter=0.1, noise=0.1, **stiffnesses):
        """Change to joint impedance control, with lbr's filters, beside a fixed object that is truly at `offset`."""
        kind = runpy.run_path(str(Path(__file__).with_name("compliant_arm.py")))["CompliantArm"]
        self.compliant = kind(scene, self.joints, offset, **stiffnesses)
        self.smoothing, self.delay_cycles = 0.04, 2
        self.filter_gain, self.noise = 1 - np.exp(-PERIOD / torque_filter), noise
        self.noises, self.filtered = np.random.default_rng(0), self.compliant.torques + TORQUE_BIAS

    @property
    def joints(self):
        return self.compliant.joints if self.compliant else self.delayed_command

    @property
    def delayed_command(self):
        return self.smoothed[max(0, len(self.smoothed) - 1 - self.delay_cycles)]

    def wake(self):
        pass

    def place_object(self, offset):
        pass

    def send(self, piece, names=NAMES):
        assert sorted(names) == NAMES
        assert piece.positions.shape == piece.velocities.shape == (len(piece.times), 7)
        assert piece.times[0] >= 0
        assert (np.diff(np.round(piece.times * 1e9)) > 0).all()
        assert np.abs(piece.velocities[-1]).max() <= 1.2e-7
        assert piece.begin + piece.times[-1] >= self.time or not self.strict
        times, positions, velocities = piece.begin + piece.times, piece.positions, piece.velocities
        if times[0] > self.time:  # as the real one does by default, it sets out from the measured joints
            times, positions = np.append(self.time, times), np.vstack([self.joints, positions])
            velocities = np.vstack([np.zeros(7), velocities])
        if self.compliant and not self.spline:  # a new client cannot know the command, and begins where the arm sags to
            assert np.abs(positions[0] - self.joints).max() < 0.0005
            self.commands += [positions[0]] * 2
        self.pieces.append((self.time, piece))
        self.spline, self.end = CubicHermiteSpline(times, positions, velocities), times[-1]

    def step(self):
        self.time += PERIOD
        before, last = self.commands[-2:]
        command = self.spline(min(self.time, self.end)) if self.spline else last
        assert (np.abs(command) <= LIMITS).all()
        if self.strict:
            assert (np.abs(command - last) / PERIOD <= 1.001 * self.speeds).all()
            assert (np.abs(command - 2 * last + before) / PERIOD**2 <= 1.01 * ACCELERATION).all()
        self.commands.append(command)
        self.smoothed.append(command + (self.smoothed[-1] - command) * self.smoothing / (self.smoothing + PERIOD))
        if self.compliant:
            self.compliant.follow(self.delayed_command)
            sensed = self.compliant.torques + TORQUE_BIAS + self.noise * self.noises.standard_normal(7)
            self.filtered = self.filtered + self.filter_gain * (sensed - self.filtered)


class Ring:
    """A springy fixed object that is `shift` (m) from where the scene has it. MuJoCo tells how deep the arm presses."""

    STIFFNESS = 2500  # Nm on A2 for a metre: about 5 N for a millimetre

    def __init__(self, scene, shift):
        self.world = runpy.run_path(str(Path(__file__).parents[3] / "benchmarks" / "mujoco_world.py"))["MujocoWorld"](
            scene
        )
        self.world.displace([*shift, 0, 0, 0])

    def torques(self, joints):
        return np.eye(7)[1] * self.STIFFNESS * max(0.0, -self.world.gap(joints))


def serve(namespace, folder, joints, shift="null"):
    """Publish as a driver does, up to ten times as fast while it moves, and log the path.

    While there is a file `fault`, there is a torque. While there is a file `gate`, time stops at the first piece,
    and a file `at the gate` says so.
    With a `shift`, the reference scene's ring stands that far from its place, and pressing on it gives a torque.
    """
    import rclpy
    from rclpy.experimental import EventsExecutor
    from rclpy.time import Time
    from sensor_msgs.msg import JointState
    from std_msgs.msg import Int32
    from trajectory_msgs.msg import JointTrajectory

    from rade_sim.scene.schema import load_scene

    ring = Ring(load_scene(), json.loads(shift)) if json.loads(shift) else None
    rclpy.init()
    node, arm = (
        rclpy.create_node("stand_in", namespace=namespace),
        StandIn("iiwa14", np.array(json.loads(joints)), strict=False),
    )
    states, torques = (node.create_publisher(JointState, topic, 1000) for topic in ("joint_states", "torques"))
    session, executor = node.create_publisher(Int32, "session", 10), EventsExecutor()
    executor.add_node(node)

    def follow(message):
        points = [
            (p.time_from_start.sec + p.time_from_start.nanosec / 1e9, p.positions, p.velocities) for p in message.points
        ]
        begin = Time.from_msg(message.header.stamp).nanoseconds / 1e9
        arm.send(Piece(begin, *map(np.array, zip(*points, strict=True))), message.joint_names)

    node.create_subscription(JointTrajectory, "joint_trajectory_controller/joint_trajectory", follow, 10)
    with (Path(folder) / "path").open("w", buffering=1) as path:
        while True:
            time.sleep(PERIOD / 5 if arm.spline and arm.time < arm.end + 0.2 else 2 * PERIOD)
            for _ in range(2):
                executor.spin_once(0)
            if arm.pieces and (Path(folder) / "gate").exists():
                (Path(folder) / "at the gate").touch()
                continue
            for _ in range(2):
                arm.step()
                print(*arm.joints, file=path)
            # In another order, with a joint more, without velocities, and never twice the same, though by too little
            # to call for a move.
            state = JointState(
                name=["finger", *NAMES[::-1]],
                position=[0.0, *arm.joints[::-1] + 1e-14 * (len(arm.commands) % 9973)],
                velocity=[np.nan] * 8,
            )
            state.header.stamp = Time(nanoseconds=round(arm.time * 1e9)).to_msg()
            states.publish(state)
            if ring or len(arm.commands) % 10 == 0:
                effort = np.full(7, 7.0 + 20 * (Path(folder) / "fault").exists())
                effort += ring.torques(arm.joints) if ring else 0
                torques.publish(JointState(name=NAMES, effort=effort.tolist()))
                session.publish(Int32(data=4))


if __name__ == "__main__":
    serve(*sys.argv[1:])
