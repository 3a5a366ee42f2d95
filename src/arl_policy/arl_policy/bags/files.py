"""The messages of a bag's files, as far as they are whole. No metadata or index is needed: a crash leaves none."""

import contextlib
import re
import shutil
import sqlite3
import struct
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import zstandard
from mcap import records
from mcap.exceptions import McapError
from mcap.stream_reader import StreamReader

from arl_common.errors import InputError
from arl_common.inputs import read_yaml
from arl_policy.bags.names import SUFFIXES, is_bag_file

SQLITE_PAGE = 4096
_DAMAGE = (
    McapError,
    sqlite3.DatabaseError,
    zstandard.ZstdError,
    struct.error,
    ValueError,
    KeyError,
    TypeError,
    RuntimeError,
)


class Topic(NamedTuple):
    """A topic's name, and its messages' type."""

    name: str
    kind: str


Messages = Iterator[tuple[Topic, int, bytes]]  # each with the time of its recording, in nanoseconds


class BagFiles:
    """A bag: a folder, one of its files, or a folder of trials that holds one. `flags` gathers what is amiss."""

    def __init__(self, path: Path) -> None:
        if path.name == "metadata.yaml":
            path = path.parent
        if not path.exists():
            raise InputError(f"{path}: no such file or folder")
        self.path = path / "bag" if (path / "bag").is_dir() else path
        self.topics: set[Topic] = set()
        later = sorted(path.glob("bag-*")) if self.path != path else []
        self.flags = [f"{other} is a later bag of this run, and is not scored with this one" for other in later]
        found = {file for file in (self.path.iterdir() if path.is_dir() else [path]) if is_bag_file(file)}
        found -= {file.with_name(f"{file.name}.zstd") for file in found}  # a compression that was cut off
        if not found:
            raise InputError(f"{path}: not a bag, which is a {' or '.join(SUFFIXES[:2])} file or a folder of them")
        if len({re.sub(r"(_\d+)?\.(mcap|db3).*", "", file.name) for file in found}) > 1:
            raise InputError(f"{path}: holds the files of several bags; name one")
        self._files = sorted(found, key=lambda file: [int(number) for number in re.findall(r"\d+", file.name)])
        if path.is_dir():
            self._check_metadata()

    def _check_metadata(self) -> None:
        try:
            listed = read_yaml(self.path / "metadata.yaml")["rosbag2_bagfile_information"]["relative_file_paths"]
            names = [Path(name).name for name in listed]
        except (InputError, KeyError, TypeError):
            self.flags.append("metadata.yaml is missing or damaged, as after a crash; the end may be lost")
            return
        there = {file.name.removesuffix(".zstd") for file in self._files}
        self.flags += [f"{name} is missing" for name in names if name.removesuffix(".zstd") not in there]

    def messages(self, progress: Callable[[float], None] = lambda share: None) -> Messages:
        """Give the messages in the order of their writing."""
        for number, file in enumerate(self._files):
            try:
                with _unpacked(file, self.flags) as plain:
                    read = self._sqlite if ".db3" in file.name.lower() else self._mcap
                    for count, (share, topic, time, data) in enumerate(read(plain)):
                        if count % 10_000 == 0:
                            progress((number + share()) / len(self._files))
                        compressed = data.startswith(zstandard.FRAME_HEADER)
                        yield topic, time, zstandard.decompress(data) if compressed else data
            except _DAMAGE as error:
                self.flags.append(f"{file.name} is cut or damaged, and was read up to there ({type(error).__name__})")

    def _mcap(self, file: Path) -> Iterator[tuple[Callable[[], float], Topic, int, bytes]]:
        kinds = {0: "no type"}
        topics: dict[int, Topic] = {}
        size = file.stat().st_size
        with file.open("rb") as stream:

            def share() -> float:
                return stream.tell() / size

            for record in StreamReader(stream, validate_crcs=True).records:
                if type(record) is records.Message:
                    yield share, topics[record.channel_id], record.log_time, record.data
                elif type(record) is records.Schema:
                    kinds[record.id] = record.name
                elif type(record) is records.Channel:
                    topics[record.id] = Topic(record.topic, kinds[record.schema_id])
                    self.topics.add(topics[record.id])

    def _sqlite(self, file: Path) -> Iterator[tuple[Callable[[], float], Topic, int, bytes]]:
        # After a crash the newest messages may be in the write-ahead log, which an immutable file is read without.
        mode = "mode=ro" if file.with_name(f"{file.name}-wal").exists() else "immutable=1"
        with contextlib.closing(sqlite3.connect(f"{file.absolute().as_uri()}?{mode}", uri=True)) as database:
            database.execute("PRAGMA writable_schema = ON")  # else a file that is cut short is refused whole
            topics = {number: Topic(*rest) for number, *rest in database.execute("SELECT id, name, type FROM topics")}
            self.topics |= set(topics.values())
            size, read = file.stat().st_size, 0

            def share() -> float:
                return read / size

            for number, time, data in database.execute("SELECT topic_id, timestamp, data FROM messages ORDER BY id"):
                read += len(data)
                yield share, topics[number], time, data


@contextlib.contextmanager
def _unpacked(file: Path, flags: list[str]) -> Iterator[Path]:
    """Give the file as it is, or a copy that is unpacked and ends at a whole page: SQLite would pad one with zeros."""
    page = SQLITE_PAGE if ".db3" in file.name.lower() else 1
    packed = file.suffix.lower() == ".zstd"
    if not packed and file.stat().st_size % page == 0:
        yield file
        return
    with tempfile.TemporaryDirectory() as folder:
        plain = Path(folder) / "copy"
        opener = zstandard.open if packed else open
        with opener(file, "rb") as source, plain.open("wb") as copy:
            try:
                shutil.copyfileobj(source, copy)
            except zstandard.ZstdError:
                flags.append(f"{file.name} could be unpacked only in part")
            copy.truncate(copy.tell() // page * page)
        yield plain
