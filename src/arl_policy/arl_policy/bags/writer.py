"""Writing a rosbag2 in MCAP that is readable at every moment, so that a crash loses only what was not yet flushed."""

from pathlib import Path
from typing import Any

from mcap.writer import Writer
from rosbags.typesys.store import Typestore

from arl_common.files import write_atomically
from arl_common.inputs import yaml_text

_FOREVER = {"sec": 9223372036, "nsec": 854775807}


class BagWriter:
    """A new bag in `folder`."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir()
        self._path = folder / f"{folder.name}_0.mcap"
        self._file = self._path.open("wb")
        self._writer = Writer(self._file)
        self._writer.start(profile="ros2")
        self._topics: dict[int, dict[str, Any]] = {}
        self._first = self._last = 0

    def add_topic(self, topic: str, kind: str, store: Typestore, latched: bool = False) -> int:
        """Return the channel for a topic of the message type `kind`, which `store` defines."""
        definition, digest = store.generate_msgdef(kind, ros_version=2)[0], store.hash_rihs01(kind)
        quality = {"history": "keep_last", "depth": 10, "reliability": "reliable", "liveliness": "automatic"}
        profile = {
            **quality,
            "durability": "transient_local" if latched else "volatile",
            **{name: dict(_FOREVER) for name in ("deadline", "lifespan", "liveliness_lease_duration")},
            "avoid_ros_namespace_conventions": False,
        }
        schema = self._writer.register_schema(kind, "ros2msg", definition.encode())
        about = {"offered_qos_profiles": yaml_text([profile]), "topic_type_hash": digest}
        channel = self._writer.register_channel(topic, "cdr", schema, about)
        metadata = {"name": topic, "type": kind, "serialization_format": "cdr", "type_description_hash": digest}
        self._topics[channel] = {"topic_metadata": metadata | {"offered_qos_profiles": [profile]}, "message_count": 0}
        return channel

    def write(self, channel: int, nanoseconds: int, data: bytes) -> None:
        """Add a serialised message."""
        self._writer.add_message(channel, nanoseconds, data, nanoseconds)
        self._topics[channel]["message_count"] += 1
        self._first, self._last = min(self._first or nanoseconds, nanoseconds), max(self._last, nanoseconds)

    def flush(self) -> None:
        """Hand all messages so far to the operating system."""
        self._writer.flush()

    def write_metadata(self) -> str:
        """Bring metadata.yaml up to date, and return what it says of the bag."""

        def span() -> dict[str, Any]:
            return {
                "starting_time": {"nanoseconds_since_epoch": self._first},
                "duration": {"nanoseconds": self._last - self._first},
                "message_count": sum(topic["message_count"] for topic in self._topics.values()),
            }

        information = {
            "version": 9,
            "storage_identifier": "mcap",
            **span(),
            "topics_with_message_count": list(self._topics.values()),
            "compression_format": "",
            "compression_mode": "",
            "relative_file_paths": [self._path.name],
            "files": [{"path": self._path.name, **span()}],
            "custom_data": None,
            "ros_distro": "jazzy",
        }
        write_atomically(self._path.with_name("metadata.yaml"), yaml_text({"rosbag2_bagfile_information": information}))
        return yaml_text(information)

    def close(self) -> None:
        """Add the indexes."""
        self._writer.add_metadata("rosbag2", {"serialized_metadata": self.write_metadata()})
        self._writer.finish()
        self._file.close()
