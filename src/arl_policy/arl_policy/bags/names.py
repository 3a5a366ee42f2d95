"""Telling a bag's files by their names, which needs none of the libraries that read them."""

from pathlib import Path

SUFFIXES = (".mcap", ".db3", ".mcap.zstd", ".db3.zstd")


def is_bag_file(path: Path) -> bool:
    """Tell whether a file is named as rosbag2 names its storage."""
    return path.name.lower().endswith(SUFFIXES) and not path.name.startswith(".")
