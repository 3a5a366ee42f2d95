"""Message definitions, for turning a bag's bytes into values and back."""

import functools

from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from arl_policy.settings import DATA

JOINT_STATE, STRING = "sensor_msgs/msg/JointState", "std_msgs/msg/String"


@functools.cache
def typestore() -> Typestore:
    """Return Jazzy's messages, and ours."""
    store = get_typestore(Stores.ROS2_JAZZY)
    for path in sorted((DATA / "msg").glob("*.msg")):
        store.register(get_types_from_msg(path.read_text("utf-8"), f"arl_interfaces/msg/{path.stem}"))
    return store
