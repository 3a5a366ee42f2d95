"""From the messages on a bag's joint state topics to one arm's seven angles over time."""

import array
import collections
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from arl_common.errors import InputError
from arl_policy.bags.clocks import RESTART, gaps, goes_back, recorder_times, stamped_times, usual_period
from arl_policy.bags.files import BagFiles
from arl_policy.bags.jumps import SAME_JOINTS, Stream, find_jumps, left_out, without_strays
from rade_sim.robot.model import joint_columns

TOPICS_LISTED, JOINTS_LISTED = 30, 30
UNMOVED = 0.002  # radians across a gap that hides nothing
_Timed = tuple[tuple[int, ...], np.ndarray, np.ndarray]  # k of the arm's joints, rising times (n,), angles (n, k)


def same_topic(first: str, second: str) -> bool:
    """Tell whether two names are the same but for a leading or trailing slash."""
    return first.strip("/") == second.strip("/")


class JointStates:
    """Gathers a bag's `JointState` messages. What is amiss with them goes to the bag's flags."""

    def __init__(self, bag: BagFiles) -> None:
        self._bag = bag
        # For each topic and order of names: the stamps, the times of recording, and the positions.
        self._tracks: dict[tuple[str, tuple[str, ...]], list[array.array[float]]] = collections.defaultdict(
            lambda: [array.array("d") for _ in range(3)]
        )

    def add(self, topic: str, nanoseconds: int, message: Any) -> None:
        """Take in a FLAT_JOINT_STATE and the time of its recording, unless it lacks positions."""
        if len(message.position) == len(message.name):
            stamps, logged, positions = self._tracks[topic, tuple(message.name)]
            stamps.append(message.sec + message.nanosec / 1e9)
            logged.append(nanoseconds / 1e9)
            positions.frombytes(message.position.astype(float, copy=False).tobytes())

    def names(self) -> dict[str, list[str]]:
        """Return the joints that each topic names, in any of its messages."""
        found: dict[str, dict[str, None]] = collections.defaultdict(dict)
        for topic, names in self._tracks:
            found[topic] |= dict.fromkeys(names)
        return {topic: list(names) for topic, names in found.items()}

    def arm(self, topic: str | None, wanted: Sequence[str] | None, one_clock: bool) -> tuple[np.ndarray, np.ndarray]:
        """Return rising times (n,) in seconds, and the angles (n, 7). With `one_clock`, the stamps must not restart."""
        named, flags = self.names(), self._bag.flags
        arms = {}
        for name, joints in named.items():
            if topic and not same_topic(name, topic):
                continue
            if columns := joint_columns(joints, wanted):
                arms[name] = [joints[column] for column in columns]
        if len(arms) > 1:
            topics = ", ".join(sorted(arms))
            raise InputError(f"{self._bag.path}: has an arm's joints on {topics}; choose one with --topic")
        streams = [without_strays(stream, flags) for arm in arms.items() for stream in self._streams(*arm)]
        if len({joint for stream in streams for joint in stream.joints}) < 7:
            raise InputError(f"{self._bag.path}: {self._nothing_usable(named)}")
        streams = _without_bystanders(streams, flags)
        back = max(goes_back(stream.stamps) for stream in streams)
        if back > RESTART:
            text = f"its joint states' stamps go back by {back:.0f} s"
            if one_clock:
                raise InputError(f"{self._bag.path}: {text}, as if it held several runs")
            flags.append(f"{text}, so the recorder's times are used")
        timed = [_by_stamps(stream) for stream in streams]
        offsets = [times[0] - stream.logged[0] for (_, times, _), stream in zip(timed, streams, strict=True)]
        if back > RESTART or np.ptp(offsets) > RESTART:  # no one clock stamps them all
            timed = [(stream.joints, stream.logged, stream.angles) for stream in streams]
        times, angles = _rising(*timed[0][1:]) if len(timed) == 1 else _joined(timed)
        if not len(times):
            raise InputError(f"{self._bag.path}: its messages never give all of the arm's joints at the same time")
        return times, angles

    def _streams(self, topic: str, arm: list[str]) -> Iterator[Stream]:
        """Give a stream for each part of the arm that some messages name."""
        parts = collections.defaultdict(list)
        broken = 0
        for names in [names for name, names in self._tracks if name == topic]:
            stamps, logged, positions = map(np.frombuffer, self._tracks.pop((topic, names)))
            if joints := tuple(joint for joint, name in enumerate(arm) if name in names):
                angles = positions.reshape(-1, len(names))
                columns = [names.index(arm[joint]) for joint in joints]
                if columns != list(range(len(names))):
                    angles = angles.take(columns, 1)
                stream = Stream(joints, stamps, recorder_times(logged), angles)
                finite = np.flatnonzero(np.isfinite(angles).all(1))
                broken += len(angles) - len(finite)
                if len(finite):
                    parts[joints].append(stream if len(finite) == len(angles) else stream.take(finite))
        if broken:
            self._bag.flags.append(f"{broken} joint states have angles that are not finite, and are left out")
        for joints, streams in parts.items():
            if len(streams) == 1:
                yield streams[0]
            else:
                merged = Stream(joints, *map(np.concatenate, zip(*(stream[1:] for stream in streams), strict=True)))
                yield merged.take(merged.logged.argsort(kind="stable"))

    def _nothing_usable(self, named: dict[str, list[str]]) -> str:
        topics = _listed([f"{topic.name} ({topic.kind})" for topic in sorted(self._bag.topics)], TOPICS_LISTED)
        text = f"has no joint states of one seven-joint arm. Its topics: {topics}"
        if joints := list(dict.fromkeys(name for names in named.values() for name in names)):
            text += f". Its joints: {_listed(joints, JOINTS_LISTED)}; name the arm's seven with --joints"
        return ". ".join([text, *self._bag.flags])


def _listed(names: list[str], most: int) -> str:
    return ", ".join(names if len(names) <= most else [*names[:most], "..."]) or "none"


def _without_bystanders(streams: list[Stream], flags: list[str]) -> list[Stream]:
    """Leave out a stream that never moves, where others give its joints too."""
    for stream in sorted(streams, key=lambda stream: -len(stream.joints)):
        others = [other for other in streams if other is not stream]
        covered = set(stream.joints) <= {joint for other in others for joint in other.joints}
        if covered and np.ptp(stream.angles, axis=0).max() < SAME_JOINTS:
            flags.append(left_out(len(stream.angles), stream.angles[0]))
            streams = others
    return streams


def _by_stamps(stream: Stream) -> _Timed:
    """Time a stream by its stamps. If no repeated stamp brings other angles, the repeats are dropped as copies."""
    repeats = np.flatnonzero((np.diff(stream.stamps) == 0) & (stream.stamps[1:] != 0))
    if len(repeats) and (stream.angles[repeats] == stream.angles[repeats + 1]).all():
        stream = stream.take(np.delete(np.arange(len(stream.stamps)), repeats + 1))
    order, times = stamped_times(stream.stamps, stream.logged)
    return stream.joints, times, stream.angles[order]


def _rising(times: np.ndarray, angles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if (np.diff(times) > 0).all():
        return times, angles
    times, rows = np.unique(times, return_index=True)
    return times, angles[rows]


def _joined(parts: list[_Timed]) -> tuple[np.ndarray, np.ndarray]:
    """Interpolate each joint at the times of the most frequent one, but not across a gap or a jump of its own."""
    series = []
    for joint in range(7):
        own = [(times, angles[:, joints.index(joint)]) for joints, times, angles in parts if joint in joints]
        series.append(_rising(*map(np.concatenate, zip(*own, strict=True))))
    common = max((times for times, _ in series), key=len)
    for joint, (times, angles) in enumerate(series):
        holes = gaps(times)[1]
        holes = holes[np.abs(angles[holes + 1] - angles[holes]) > UNMOVED]
        breaks = np.union1d(holes, find_jumps(times, angles[:, None], [joint]))
        period = usual_period(times)
        within = np.isin(times.searchsorted(common) - 1, breaks) & ~np.isin(common, times[breaks + 1])
        common = common[~within & (common > times[0] - period) & (common < times[-1] + period)]
    return common, np.column_stack([np.interp(common, times, angles) for times, angles in series])
