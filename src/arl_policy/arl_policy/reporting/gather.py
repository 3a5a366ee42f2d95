"""Finding finished runs, and grouping them into the rows of tables."""

import csv
import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from arl_common.errors import InputError
from arl_common.inputs import user_path
from arl_policy.runs.folder import Run
from arl_policy.runs.settings import EXECUTION, as_typed
from arl_policy.runs.storage import read_json

_NOT_A_DIFFERENCE = {"seed", "scene", *EXECUTION}


@dataclass
class Finished:
    """A finished run's settings and results."""

    run: Run

    @functools.cached_property
    def result(self) -> dict[str, Any]:
        """Its result.json."""
        return read_json(self.run.result)

    @functools.cached_property
    def curves(self) -> dict[str, np.ndarray]:
        """The columns of its metrics.csv."""
        with self.run.metrics.open(encoding="utf-8") as file:
            try:
                names, *rows = csv.reader(file)
                columns = dict(zip(names, np.array(rows, float).reshape(-1, len(names)).T, strict=True))
            except ValueError as error:
                raise InputError(f"{self.run.metrics}: damaged ({error})") from None
        if self.result["training"]["success"] is None:
            columns["success"][:] = np.nan
        return columns


@dataclass
class Row:
    """Runs that differ only in their seed."""

    label: str
    runs: list[Finished]
    published: dict[str, Any] = field(default_factory=dict)


@dataclass
class Section:
    """One sweep, or the runs that belong to none."""

    title: str
    rows: list[Row]


def gather(folders: Iterable[Path], bags: Sequence[Path] = ()) -> tuple[list[Section], list[str]]:
    """Return a section for each sweep under `folders` and one for the other runs, and what was left out."""
    found: dict[Path, Run] = {}
    manifests: list[Path] = []
    for folder in folders:
        folder = user_path(folder).resolve()
        markers = sorted(folder.rglob("run.json"))
        if not markers and not any(bag.is_relative_to(folder) for bag in bags):
            raise InputError(f"{folder}: " + ("holds no run or bag" if folder.exists() else "no such folder"))
        found |= {marker.parent: Run(marker.parent) for marker in markers}
        manifests += sorted(folder.rglob("*.sweep.json"))
    finished = {path: Finished(run) for path, run in found.items() if run.result.exists()}
    if not finished and not bags:
        raise InputError(f"none of the {len(found)} runs is finished; resume them first")

    sections = []
    loose = dict(finished)  # the runs that belong to no sweep
    for path in dict.fromkeys(manifests):
        manifest = read_json(path)
        rows = []
        for row in manifest["rows"]:
            runs = [run for folder, run in finished.items() if folder.parent == path.parent / row["folder"]]
            rows.append(Row(row["label"], runs, row["published"]))
            for run in runs:
                loose.pop(run.run.path, None)
        sections.append(Section(manifest["title"], rows))
    if loose:
        sections.append(Section("Runs", _by_settings(loose.values())))
    shown = {run.run.path for section in sections for row in section.rows for run in row.runs}
    reasons = {path: "repeats another run's settings and seed" if path in finished else "unfinished" for path in found}
    return sections, [f"{path}: {reason}" for path, reason in reasons.items() if path not in shown]


def _by_settings(runs: Iterable[Finished]) -> list[Row]:
    """Group runs by their settings and scene, and label each group by what sets it apart."""
    groups: dict[tuple[tuple[str, str], ...], list[Finished]] = {}
    scenes: dict[bytes, str] = {}
    for finished in runs:
        run = finished.run
        text = b"" if run.settings.env else (run.path / "scene.yaml").read_bytes()
        if run.settings.env:
            scenes[text] = "none"
        elif text not in scenes:
            namesakes = sum(name.partition(" #")[0] == run.scene.name for name in scenes.values())
            scenes[text] = run.scene.name + (f" #{namesakes + 1}" if namesakes else "")
        settings = run.settings.in_order()
        values = [(name, as_typed(value)) for name, value in settings.items() if name not in _NOT_A_DIFFERENCE]
        members = groups.setdefault((("scene", scenes[text]), *values), [])
        if all(member.run.settings.seed != run.settings.seed for member in members):  # else it is no new evidence
            members.append(finished)
    shared = set.intersection(*map(set, groups))
    rows = []
    for key, members in groups.items():
        differences = [f"{name}={value}" for name, value in key if (name, value) not in shared]
        paths = [member.run.path for member in members]
        rows.append(Row(", ".join(differences) if 0 < len(differences) <= 3 else _by_folder(paths), members))
    return rows


def _by_folder(paths: list[Path]) -> str:
    return f"{paths[0].parent.name}/{paths[0].name}" + (f" and {len(paths) - 1} more" if len(paths) > 1 else "")
