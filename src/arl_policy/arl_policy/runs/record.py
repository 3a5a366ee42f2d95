"""A run's record, run.json: its settings, its scene and its last save, by which a later edit or mix-up shows."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from arl_common.files import checksum
from arl_common.inputs import Checked
from arl_policy.runs.storage import read_arrays, read_json, write_json

RECORD_FILE, CHECKPOINT_FILE = "run.json", "checkpoint.safetensors"


class Save(Checked):
    """One save: the checksums of the checkpoint file and of the policy's weights, and how far the run had come."""

    checkpoint: str
    weights: str
    steps: int
    episodes: int

    @classmethod
    def of(cls, checkpoint: bytes, weights: np.ndarray, steps: int, episodes: int) -> "Save":
        """Describe the content of a checkpoint file, and the protagonist's flat weights in it."""
        return cls(checkpoint=checksum(checkpoint), weights=checksum(weights.tobytes()), steps=steps, episodes=episodes)


class Record(Checked):
    """The content of run.json. Release 0.1.0 wrote only `versions`; such a run gets the rest when it is resumed."""

    versions: dict[str, str]
    settings: dict[str, Any] | None = None  # as in settings.yaml
    scene: dict[str, str] | None = None  # a fingerprint of each of its parts
    saves: list[Save] = []  # the last complete one, and any that were begun after it

    @classmethod
    def read(cls, folder: Path) -> "Record":
        """Return the record of a run folder."""
        return cls.parse(read_json(folder / RECORD_FILE), folder / RECORD_FILE)

    def write(self, folder: Path, **changes: Any) -> None:
        """Store the record in a run folder, with other values of some fields."""
        write_json(folder / RECORD_FILE, self.model_copy(update=changes).model_dump(mode="json"))


@contextlib.contextmanager
def saving(folder: Path, save: Save) -> Iterator[None]:
    """Record a save whose files are written meanwhile. If that is cut short, the old and the new files both count."""
    record = Record.read(folder)
    record.write(folder, saves=[*record.saves, save])
    yield
    record.write(folder, saves=[save])


def spent(folder: Path) -> dict[str, int] | None:
    """Return the `steps` and `episodes` that a run had had at its last save, or None if none of its files says."""
    if saves := Record.read(folder).saves:
        return saves[0].model_dump(include={"steps", "episodes"})
    if not (folder / CHECKPOINT_FILE).exists():
        return None
    _, steps, episodes = read_arrays(folder / CHECKPOINT_FILE, only=()).get("schedule", {}).get("counts", (0, 0, 0))
    return {"steps": steps, "episodes": episodes}
