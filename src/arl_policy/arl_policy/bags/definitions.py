"""Message definitions, for turning a bag's bytes into values and back."""

import functools
import re
from collections.abc import Callable
from pathlib import Path

from rosbags.interfaces import Nodetype
from rosbags.typesys import Stores, get_types_from_idl, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from arl_policy.runs.settings import DATA

JOINT_STATE, STRING = "sensor_msgs/msg/JointState", "std_msgs/msg/String"
# The same bytes as a JointState. With its header's fields in line it is decoded sooner, and a bag has millions.
FLAT_JOINT_STATE = "arl_policy/msg/FlatJointState"
_FLAT_FIELDS = """
int32 sec
uint32 nanosec
string frame_id
string[] name
float64[] position
float64[] velocity
float64[] effort
"""


@functools.cache
def typestore() -> Typestore:
    """Return Jazzy's messages, and ours."""
    store = with_messages(DATA / "msg", Stores.ROS2_JAZZY)
    store.register(get_types_from_msg(_FLAT_FIELDS, FLAT_JOINT_STATE))
    return store


def with_messages(folder: Path, base: Stores = Stores.EMPTY) -> Typestore:
    """Return the types of `base`, and the .msg files in `folder` as those of `arl_interfaces`."""
    store = get_typestore(base)
    for path in sorted(folder.glob("*.msg")):
        store.register(get_types_from_msg(path.read_text("utf-8"), f"arl_interfaces/msg/{path.stem}"))
    return store


def installed_typestore(kind: str, share: Callable[[str], Path]) -> Typestore:
    """Return the type `kind` and those within it, as installed. `share` gives a package's share folder."""
    store, wanted = get_typestore(Stores.EMPTY), [kind]
    while wanted:
        name = wanted.pop()
        if name in store.fielddefs:
            continue
        package, _, stem = name.split("/")
        path = share(package) / "msg" / f"{stem}.msg"
        if path.exists():
            store.register(get_types_from_msg(path.read_text("utf-8"), name))
        else:  # it was written in IDL, whose parser does not take #include lines
            store.register(get_types_from_idl(re.sub(r"(?m)^#.*", "", path.with_suffix(".idl").read_text("utf-8"))))
        for _, field in store.fielddefs[name][1]:
            element = field[1][0] if field[0] == Nodetype.ARRAY or field[0] == Nodetype.SEQUENCE else field
            if element[0] == Nodetype.NAME:
                wanted.append(element[1])
    return store
