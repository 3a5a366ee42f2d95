"""What a bag holds of one arm: its measured joints and, if the graph was recorded too, its moves and their results."""

import array
import collections
import posixpath
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from rosbags.serde import SerdeError

from arl_policy.bags.definitions import JOINT_STATE, STRING, typestore
from arl_policy.bags.files import BagFiles, Topic
from arl_policy.bags.info import INFO_TOPIC, Info, parse_info
from rade_sim.arms import joint_columns
from rade_sim.inputs import InputError, user_path

_OURS = {f"arl_interfaces/msg/{name}": name for name in ("Moves", "MoveResults", "Transitions", "ArmStatus")}
TOPICS_LISTED = 30


class Step(NamedTuple):
    """What the monitor asked of the arm, and what it heard. Either is None where the bag lacks it."""

    move: Any
    result: Any
    logged: int  # when the result was recorded, or else the move
    judged: Any  # the transition that the monitor made of it


@dataclass
class Recording:
    """`times` are the joint states' stamps in seconds, rising; `joints` is (n, 7)."""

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
    # For each topic and order of names: a stamp, then the positions, message after message.
    tracks: dict[tuple[str, tuple[str, ...]], array.array[float]] = collections.defaultdict(lambda: array.array("d"))
    graph: dict[tuple[str, str], list[tuple[int, Any]]] = collections.defaultdict(list)
    infos: dict[str, str] = {}
    message: Any
    for source, logged, data in bag.messages(progress):
        try:
            if source.kind == JOINT_STATE:
                message = decode(data, JOINT_STATE)
                if len(message.position) == len(message.name):
                    track, stamp = tracks[source.name, tuple(message.name)], message.header.stamp
                    track.append(stamp.sec + stamp.nanosec / 1e9 or logged / 1e9)  # some publishers leave it at zero
                    track.frombytes(message.position.astype(float, copy=False).tobytes())
            elif source.kind in _OURS:
                message = decode(data, source.kind)
                if getattr(message, "state", "stopped") == "stopped":
                    graph[posixpath.dirname(source.name), _OURS[source.kind]].append((logged, message))
            elif source.kind == STRING and posixpath.basename(source.name) == INFO_TOPIC:
                message = decode(data, STRING)
                infos[message.data] = posixpath.dirname(source.name)
        except SerdeError:
            unreadable[source.name] += 1
    bag.flags += [f"{count} messages on {name} are unreadable" for name, count in unreadable.items()]

    runs = [(parse_info(text, bag.path), namespace) for text, namespace in infos.items()]
    runs = [(info, namespace) for info, namespace in runs if not topic or _same(info.topic, topic)] or runs
    if len(runs) > 1:
        topics = ", ".join(info.topic for info, _ in runs)
        raise InputError(f"{bag.path}: holds {len(runs)} runs, on {topics}; choose one with --topic, if they differ")
    info, namespaces = (runs[0][0], [runs[0][1]]) if runs else (None, [name for name, kind in graph if kind == "Moves"])
    if info and not topic and any(name == info.topic for name, _ in tracks):
        topic = info.topic
    rows = _arm_rows(bag, tracks, topic, joints or (info.joints if info else None))
    recording = Recording(bag.path, info, rows[:, 0], rows[:, 1:], bag.flags)
    if len(namespaces) == 1:
        recording.steps = _steps(*(graph[namespaces[0], kind] for kind in ("Moves", "MoveResults", "Transitions")))
        recording.stops = [(logged, status.cause) for logged, status in graph[namespaces[0], "ArmStatus"]]
    return recording


def _same(first: str, second: str) -> bool:
    return first.strip("/") == second.strip("/")


def _arm_rows(
    bag: BagFiles,
    tracks: dict[tuple[str, tuple[str, ...]], "array.array[float]"],
    topic: str | None,
    wanted: Sequence[str] | None,
) -> np.ndarray:
    """Return a row of the stamp and seven angles for each of the arm's joint states."""
    usable = {
        key: at for key in tracks if (not topic or _same(key[0], topic)) and (at := joint_columns(key[1], wanted))
    }
    if len(names := sorted({name for name, _ in usable})) > 1:
        raise InputError(f"{bag.path}: has an arm's joints on {', '.join(names)}; choose one with --topic")
    parts = [
        np.frombuffer(tracks.pop(key)).reshape(-1, len(key[1]) + 1).take(np.add([-1, *at], 1), 1)
        for key, at in usable.items()
    ]
    rows = parts[0] if len(parts) == 1 else np.vstack([np.empty((0, 8)), *parts])
    if not (finite := np.isfinite(rows).all(1)).all():
        bag.flags.append(f"{len(rows) - finite.sum()} joint states have angles that are not finite, and are left out")
        rows = rows[finite]
    if not len(rows):
        raise InputError(f"{bag.path}: {_nothing_usable(bag, [names for _, names in tracks])}")
    if len(parts) == 1 and (back := np.diff(rows[:, 0]).min(initial=0)) < -1:
        raise InputError(f"{bag.path}: its joint states' stamps go back by {-back:.0f} s, as if it held several runs")
    return rows if (np.diff(rows[:, 0]) > 0).all() else rows[np.unique(rows[:, 0], return_index=True)[1]]


def _nothing_usable(bag: BagFiles, layouts: list[tuple[str, ...]]) -> str:
    topics: list[Topic] = sorted(bag.topics)
    listed = ", ".join(f"{topic.name} ({topic.kind})" for topic in topics[:TOPICS_LISTED]) or "none"
    text = f"has no joint states of one seven-joint arm. Its topics: {listed}" + ", ..." * (len(topics) > TOPICS_LISTED)
    if layouts:
        text += f". Its joints: {', '.join(layouts[0])}; name the arm's seven with --joints"
    return ". ".join([text, *bag.flags])


def _steps(moves: list[tuple[int, Any]], results: list[tuple[int, Any]], judged: list[tuple[int, Any]]) -> list[Step]:
    """Pair messages by their numbers. A transition is that of the nearest result with the same angles."""
    asked, heard = ({message.step: (logged, message) for logged, message in part} for part in (moves, results))
    by_state = collections.defaultdict(list)
    for logged, transition in judged:
        by_state[transition.states.tobytes()].append((logged, transition))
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
