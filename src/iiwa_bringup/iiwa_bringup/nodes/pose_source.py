"""The fixed object's pose from ROS: a `geometry_msgs/PoseStamped` topic, a frame in TF, or a goal."""

import time
from typing import Any

import numpy as np
from geometry_msgs.msg import Point, Pose, PoseStamped, Quaternion
from rclpy.node import Node
from rclpy.time import Time
from scipy.spatial.transform import Rotation

from arl_common.errors import InputError
from arl_common.optional import lacks
from iiwa_bringup.nodes.controllers import RECENT
from iiwa_bringup.trials.tracker import PoseOptions, Tracker, check_age
from rade_sim.task.poses import checked_pose, offset_of, pose_of
from rade_sim.task.rules import Rules

TF_SECONDS = 0.02  # between looks at the frame


def _checked(position: Any, orientation: Any) -> tuple[np.ndarray, Rotation]:
    quaternion = [orientation.x, orientation.y, orientation.z, orientation.w]
    return checked_pose([position.x, position.y, position.z], quaternion)


def _age(stamp: Any) -> float:
    """Return the seconds since a stamp. One that was left at zero, as that of a static frame is, means now."""
    seconds = Time.from_msg(stamp).nanoseconds / 1e9 if stamp.sec >= 0 else stamp.sec
    return time.time() - seconds if seconds else 0.0


def is_given(message: PoseStamped) -> bool:
    """Tell whether a goal's pose has been filled in."""
    return bool(message.header.frame_id or message.pose != Pose())


class PoseSource:
    """Turns poses into offsets (6,) from the scene. If the `options` name a live pose, it feeds the `tracker`."""

    def __init__(self, node: Node, rules: Rules, options: PoseOptions, for_goals: bool) -> None:
        self._options = options
        self._centre = rules.geometry.fixed_centre
        self._buffer: Any = None
        if (options.is_live or for_goals) and not lacks("tf"):
            from tf2_ros import Buffer, TransformListener

            self._buffer = Buffer()
            self._listener = TransformListener(self._buffer, node)
        self.tracker: Tracker | None = None
        tolerance = rules.margins.error_bounds
        if options.pose_topic:
            subscription = node.create_subscription(PoseStamped, options.pose_topic, self._on_pose, RECENT)
            self.tracker = Tracker(f"the topic {subscription.topic_name}", tolerance, options.pose_age)
        elif options.pose_frame:
            node.create_timer(TF_SECONDS, self._look_at_frame)
            self.tracker = Tracker(f"the frame {options.pose_frame}", tolerance, options.pose_age)

    def offset(self, message: PoseStamped) -> np.ndarray:
        """Return the offset of a pose that is to be used now. Raise an `InputError` if it cannot be."""
        check_age(_age(message.header.stamp), self._options.pose_age)
        position, rotation = _checked(message.pose.position, message.pose.orientation)
        frame = message.header.frame_id.removeprefix("/")
        if frame != self._options.base_frame:
            transform = self._look_up(frame)
            check_age(_age(transform.header.stamp), self._options.pose_age)
            shift, turn = _checked(transform.transform.translation, transform.transform.rotation)
            position, rotation = shift + turn.apply(position), turn * rotation
        return offset_of(position, rotation.as_quat(), self._centre, self._options.pose_origin)

    def message(self, offset: np.ndarray) -> PoseStamped:
        """Return the pose that stands for an offset."""
        position, quaternion = (values.tolist() for values in pose_of(offset, self._centre, self._options.pose_origin))
        message = PoseStamped()
        message.header.frame_id = self._options.base_frame or ""
        message.pose.position = Point(**dict(zip("xyz", position, strict=True)))
        message.pose.orientation = Quaternion(**dict(zip("xyzw", quaternion, strict=True)))
        return message

    def _look_up(self, frame: str) -> Any:
        """Return the latest transform of `frame` in the base frame."""
        base = self._options.base_frame
        if not base:
            raise InputError("a pose needs the name of the robot's base frame; launch with base_frame:=NAME")
        if not frame:
            raise InputError(f"the pose names no frame; the robot's base frame is {base!r}")
        if self._buffer is None:
            raise InputError(f"unknown frame {frame!r}; without tf2, a pose must be in the base frame, {base!r}")
        from tf2_ros import TransformException

        try:
            return self._buffer.lookup_transform(base, frame, Time())
        except TransformException as error:
            reason = " ".join(str(error).split())
            raise InputError(f"unknown frame {frame!r}: TF has no way to it from {base!r} ({reason})") from None

    def _on_pose(self, message: PoseStamped) -> None:
        assert self.tracker
        try:
            self.tracker.receive(self.offset(message), _age(message.header.stamp))
        except InputError as problem:
            self.tracker.reject(str(problem))

    def _look_at_frame(self) -> None:
        """Report the frame as a pose at its own origin. Its age is that of its transform."""
        message = PoseStamped()
        message.header.frame_id = self._options.pose_frame
        self._on_pose(message)
