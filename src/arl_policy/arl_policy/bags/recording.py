"""What a bag holds of one arm: its measured joints and, if the graph was recorded too, its moves and their results."""

import collections
import posixpath
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from rosbags.serde import SerdeError

from arl_common.errors import InputError
from arl_common.inputs import user_path
from arl_policy.bags.definitions import FLAT_JOINT_STATE, JOINT_STATE, STRING, typestore
from arl_policy.bags.files import BagFiles
from arl_policy.bags.info import INFO_TOPIC, Info, parse_info
from arl_policy.bags.joint_states import JointStates, same_topic
from arl_policy.bags.migration import Decoder

_OURS = {f"arl_interfaces/msg/{name}": name for name in ("Moves", "MoveResults", "Transitions", "ArmStatus")}


class Step(NamedTuple):
    """What the monitor asked of the arm, and what it heard. Either is None where the bag lacks it."""

    move: Any
    result: Any
    logged: int  # when the result was recorded, or else the move
    judged: Any  # the transition that the monitor made of it


@dataclass
class Recording:
    """`times` are rising seconds, the joint states' stamps where those can be used; `joints` is (n, 7)."""

    path: Path
    info: Info | None
    times: np.ndarray
    joints: np.ndarray
    flags: list[str]
    steps: list[Step] = field(default_factory=list)
    stops: list[tuple[int, str]] = field(default_factory=list)  # when each was recorded, and its cause


def read_recording(
    path: Path | str,
    topic: str | None = None,
    joints: Sequence[str] | None = None,
    progress: Callable[[float], None] = lambda share: None,
) -> Recording:
    """Read a bag. `topic` and `joints` choose the arm where the bag does not make that plain."""
    bag, decode, unreadable = BagFiles(user_path(path)), typestore().deserialize_cdr, collections.Counter[str]()
    states, decode_ours = JointStates(bag), Decoder()
    graph: dict[tuple[str, str], list[tuple[int, Any]]] = collections.defaultdict(list)
    infos: dict[str, str] = {}
    message: Any
    for source, logged, data in bag.messages(progress):
        try:
            if source.kind == JOINT_STATE:
                states.add(source.name, logged, decode(data, FLAT_JOINT_STATE))
            elif source.kind in _OURS:
                message = decode_ours(data, source.kind, posixpath.dirname(source.name))
                if getattr(message, "state", "stopped") == "stopped":
                    graph[posixpath.dirname(source.name), _OURS[source.kind]].append((logged, message))
            elif source.kind == STRING and posixpath.basename(source.name) == INFO_TOPIC:
                message = decode(data, STRING)
                infos[message.data] = posixpath.dirname(source.name)
        except SerdeError:
            unreadable[source.name] += 1
    bag.flags += [f"{count} messages on {name} are unreadable" for name, count in unreadable.items()]

    runs = [(parse_info(text, bag.path), namespace) for text, namespace in infos.items()]
    runs = [(info, namespace) for info, namespace in runs if not topic or same_topic(info.topic, topic)] or runs
    if len(runs) > 1:
        topics = ", ".join(info.topic for info, _ in runs)
        raise InputError(f"{bag.path}: holds {len(runs)} runs, on {topics}; choose one with --topic, if they differ")
    info, namespaces = (runs[0][0], [runs[0][1]]) if runs else (None, [name for name, kind in graph if kind == "Moves"])
    if info and not topic and info.topic in states.names():
        topic = info.topic
    times, angles = states.arm(topic, joints or (info.joints if info else None), one_clock=bool(namespaces))
    recording = Recording(bag.path, info, times, angles, bag.flags)
    if len(namespaces) == 1:
        recording.steps = _steps(*(graph[namespaces[0], kind] for kind in ("Moves", "MoveResults", "Transitions")))
        recording.stops = [(logged, status.cause) for logged, status in graph[namespaces[0], "ArmStatus"]]
    return recording


def _steps(moves: list[tuple[int, Any]], results: list[tuple[int, Any]], judged: list[tuple[int, Any]]) -> list[Step]:
    """Pair messages by their numbers. A transition is that of the nearest result with the same angles."""
    asked, heard = ({message.step: (logged, message) for logged, message in part} for part in (moves, results))
    by_state = collections.defaultdict(list)
    for logged, transition in judged:
        by_state[transition.world_states[:7].tobytes()].append((logged, transition))
    steps, last = [], 0
    for number in sorted(asked.keys() | heard.keys()):
        if number > last + 1:
            steps.append(Step(None, None, 0, None))
        (when, move), last = asked.get(number, (0, None)), number
        when, result = heard.get(number, (when, None))
        near = (
            [(abs(logged - when), k) for k, (logged, _) in enumerate(by_state[result.joints.tobytes()])]
            if result
            else []
        )
        steps.append(Step(move, result, when, by_state[result.joints.tobytes()][min(near)[1]][1] if near else None))
    return steps
