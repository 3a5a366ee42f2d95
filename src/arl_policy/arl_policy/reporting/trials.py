"""Bags in a report: each one's table by start, and their success beside the thesis's on its real arm."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np

from arl_common.errors import InputError
from arl_common.inputs import user_path
from arl_common.tables import Table
from arl_policy.bags.names import is_bag_file
from arl_policy.bags.opening import read_and_score
from arl_policy.evaluation.trial_table import by_set, trial_table
from arl_policy.reporting.tables import mean_and_error, plus_minus

# Table 4.4: three trials from each start, and five seeds.
PUBLISHED = {
    "Published: SAC": {"train": (80.0, 9.4), "test": (10.0, 6.1)},
    "Published: ASAC10, H_A 20": {"train": (90.0, 10.0), "test": (41.7, 17.3)},
}


def find_bags(paths: Iterable[Path]) -> list[Path]:
    """Return the bags among and under `paths`: folders that have metadata, and the files of folders that have none."""
    bags = []
    for path in (user_path(path).resolve() for path in paths):
        for file in [path] if path.is_file() else sorted(path.rglob("*")):
            if is_bag_file(file):
                whole = file != path and (
                    file.name.startswith(f"{file.parent.name}_") or (file.parent / "metadata.yaml").exists()
                )
                bags.append(file.parent if whole else file)
    return list(dict.fromkeys(bags))


def bag_sections(bags: list[Path], scene: str | None) -> tuple[list[tuple[str, list[Table]]], list[str]]:
    """Return titles with their tables, and what was left out or is amiss."""
    sections, remarks, rates = [], [], {}
    for bag in bags:
        try:
            scored = read_and_score(bag, scene, prefer_own=True)
        except InputError as error:
            remarks.append(str(error))
            continue
        sections.append((f"{bag}, in the scene {scored.rules.scene.name}", [trial_table(scored.episodes)]))
        remarks += [f"{bag}: {flag}" for flag in scored.flags]
        remarks += [
            f"{bag}: episode {k}: {text}" for k, e in enumerate(scored.episodes) for text in e.notes["disagreements"]
        ]
        rates[str(bag)] = {
            name: 100 * np.mean([episode.outcome == "success" for episode in members])
            for name, members in by_set(scored.episodes).items()
        }
    if not rates:
        return [], remarks
    means: dict[str, tuple[float, ...]] = {}
    for name in ("train", "test"):
        if values := [row[name] for row in rates.values() if name in row]:
            means[name] = tuple(map(float, mean_and_error(np.array(values))))
    rows: dict[str, dict[str, tuple[float, ...]]] = {
        label: {name: (rate,) for name, rate in row.items()} for label, row in rates.items()
    }
    rows[f"Mean of the {len(rates)} bags"] = means
    cells = [
        [label, *(plus_minus(row.get(name)) for name in ("train", "test"))] for label, row in (rows | PUBLISHED).items()
    ]
    overview = Table(
        "Success (%) in recorded trials, with the standard error over bags.",
        ["Bag", "Training starts", "Test starts"],
        cells,
    )
    return [("Trials", [overview]), *sections], remarks
