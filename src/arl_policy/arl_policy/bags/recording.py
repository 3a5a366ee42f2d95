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

_NAMES = ("Moves", "MoveResults", "Transitions", "ArmStatus", "Interrupt", "Placement")
_OURS = {f"arl_interfaces/msg/{name}": name for name in _NAMES}
_Logged = list[tuple[int, Any]]  # messages, each after the time of its recording in nanoseconds


class Exchange(NamedTuple):
    """A move that the monitor sent to the arm, and its result. Either is None where the bag lacks it."""

    move: Any
    result: Any
    logged: int  # when the result was recorded, or else the move, in nanoseconds
    transition: Any  # the transition that the monitor made of it


@dataclass
class Recording:
    """`times` are rising seconds, the joint states' stamps where those can be used; `joints` is (n, 7)."""

    path: Path
    info: Info | None
    times: np.ndarray
    joints: np.ndarray
    flags: list[str]
    exchanges: list[Exchange] = field(default_factory=list)
    stops: list[tuple[int, str]] = field(default_factory=list)  # when each was recorded, and its cause
    interrupts: list[tuple[int, str]] = field(default_factory=list)  # likewise
    labels: dict[bytes, str] = field(default_factory=dict)  # the names of the starts that it gives, by their joints
    named: list[tuple[int, str]] = field(default_factory=list)  # when each start was announced, and its name


def read_recording(
    path: Path | str,
    topic: str | None = None,
    joints: Sequence[str] | None = None,
    progress: Callable[[float], None] = lambda share: None,
) -> Recording:
    """Read a bag. `topic` and `joints` choose the arm where the bag does not make that plain."""
    bag = BagFiles(user_path(path))
    states = JointStates(bag)
    decode, decode_ours = typestore().deserialize_cdr, Decoder()
    unreadable = collections.Counter[str]()
    graph: dict[tuple[str, str], _Logged] = collections.defaultdict(list)
    infos: dict[str, str] = {}
    message: Any
    for source, logged, data in bag.messages(progress):
        try:
            if source.kind == JOINT_STATE:
                states.add(source.name, logged, decode(data, FLAT_JOINT_STATE))
            elif source.kind in _OURS:
                message = decode_ours(data, source.kind, posixpath.dirname(source.name))
                if _OURS[source.kind] != "ArmStatus" or message.state == "stopped":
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
    info: Info | None = None
    if runs:
        info, namespace = runs[0]
        namespaces = [namespace]
    else:
        namespaces = [name for name, kind in graph if kind == "Moves"]
    if info and not topic and info.topic in states.names():
        topic = info.topic
    times, angles = states.arm(topic, joints or (info.joints if info else None), one_clock=bool(namespaces))
    recording = Recording(bag.path, info, times, angles, bag.flags)
    if len(namespaces) == 1:
        recording.exchanges = _exchanges(
            *(graph[namespaces[0], kind] for kind in ("Moves", "MoveResults", "Transitions"))
        )
        recording.stops, recording.interrupts = (
            [(logged, said.cause) for logged, said in graph[namespaces[0], kind]] for kind in ("ArmStatus", "Interrupt")
        )
        recording.labels = {said.joints.tobytes(): said.start for _, said in graph[namespaces[0], "Placement"]}
        recording.named = [(logged, said.start) for logged, said in graph[namespaces[0], "Placement"] if said.start]
    return recording


def _exchanges(moves: _Logged, results: _Logged, transitions: _Logged) -> list[Exchange]:
    """Pair moves and results by their sequence numbers. An empty exchange stands for each run of missing numbers.

    A result's transition is the one with the same joints that was recorded nearest to it in time.
    """
    sent = {move.step: (logged, move) for logged, move in moves}
    received = {result.step: (logged, result) for logged, result in results}
    by_joints = collections.defaultdict(list)
    for logged, transition in transitions:
        if len(transition.outcomes):  # the reply to a reset is no transition
            by_joints[transition.world_states[:7].tobytes()].append((logged, transition))
    exchanges = []
    previous = 0
    for sequence in sorted(sent.keys() | received.keys()):
        if sequence > previous + 1:
            exchanges.append(Exchange(None, None, 0, None))
        previous = sequence
        when, move = sent.get(sequence, (0, None))
        when, result = received.get(sequence, (when, None))
        transition = None
        if result and (candidates := by_joints[result.joints.tobytes()]):
            apart = [abs(logged - when) for logged, _ in candidates]
            _, transition = candidates[apart.index(min(apart))]
        exchanges.append(Exchange(move, result, when, transition))
    return exchanges
