"""The tables and figures of docs/results.md.

`python -m tools.results THESIS RECIPE MAZE` reads the three sweeps' folders, and writes docs/results.csv and the
figures. With or without them, it prints the tables that follow from that file.
"""

import csv
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np

from arl_common.inputs import read_yaml
from arl_common.tables import Table, csv_text
from arl_policy.reporting import tables as report
from arl_policy.reporting.figures import curves
from arl_policy.reporting.gather import Finished, Row, Section, gather
from arl_policy.reporting.maps import maps
from arl_policy.runs.settings import SWEEPS
from rade_sim.task.entanglement import ENTANGLED, ROUGH_PULLS, free_shares

DOCS = Path(__file__).parents[1] / "docs"
FOLDERS = ("thesis", "recipe", "maze")
REPORTED = ("Training", "Test", "Test starts", "Validation starts", *report.THROUGHOUT)
HAND_OVERS = 25

ASAC = "ASAC10, H_A 20"
FRONTIER = "frontier adversary"
# Each is a claim, the folder, the measure, the setting that should be ahead, and the one that it is compared with.
COMPARISONS = [
    *(("1", "thesis", "Test", f"ASAC10, H_A {moves}", "SAC") for moves in (20, 5, 1)),
    *(("1", "thesis", "Validation starts", f"ASAC10, H_A {moves}", "SAC") for moves in (20, 1)),
    ("1", "recipe", "Validation starts", "value adversary", "fixed starts"),
    *(("1", "maze", "Test starts", f"{learner}, ARL", learner) for learner in ("SAC", "TRPO")),
    *(("2", "thesis", name, f"ASAC{k}, H_A 20", ASAC) for name in ("Test", "Training") for k in (100, 1000)),
    *(("3", "thesis", "Test", f"ASAC10, H_A {moves}", "ASAC10, H_A 1") for moves in (5, 20)),
    *(("4", "thesis", "Entropy throughout", f"ASAC10, H_A {moves}", "SAC") for moves in (20, 5, 1)),
    *(("5", "thesis", name, "ABER_W, sparse", "SAC, sparse") for name in ("Success throughout", "Training")),
    ("6", "thesis", "Success throughout", "ASAC10, H_A 1, ABER_W", "ASAC10, H_A 1"),
    ("6", "recipe", "Success throughout", "ABER_W", FRONTIER),
    *(("7", "thesis", name, "ABER_MAX, sparse", "SAC, sparse") for name in ("Success throughout", "Training")),
    ("8", "thesis", "Test", ASAC, "Random adversary, H_A 20"),
    *(("8", "recipe", "Validation starts", learned, "random adversary") for learned in ("value adversary", FRONTIER)),
]

Runs = dict[str, dict[str, dict[str, np.ndarray]]]  # by folder, setting and measure, a value for each seed


def _first_success(run: Finished) -> float:
    """Return the episodes up to the first row of the curves that has a success, or all of them if none has."""
    return float(run.curves["episodes"][run.curves["success"] > 0].min(initial=run.curves["episodes"][-1]))


def _entangled(run: Finished) -> float:
    """Return the percentage of some of the protagonist's last starts that are still entangled."""
    if run.run.settings.env:
        return np.nan
    poses = np.random.default_rng(0).choice(run.result["hand_overs"], HAND_OVERS, replace=False)
    return 100 * float(np.mean(free_shares(run.run.scene, poses, ROUGH_PULLS) < ENTANGLED))


DERIVED: dict[str, Callable[[Finished], float]] = {"First success": _first_success, "Entangled starts": _entangled}


def collect(folders: list[str]) -> None:
    """Write each finished run's figures, and draw the figures."""
    lines: list[list[object]] = [["folder", "setting", "seed", *REPORTED, *DERIVED]]
    found: dict[str, dict[str, Row]] = {}
    for name, folder in zip(FOLDERS, folders, strict=True):
        found[name] = {row.label: row for section in gather([Path(folder)])[0] for row in section.rows}
        for label, row in found[name].items():
            for run in row.runs:
                figures = [*(report.measure(run, column) for column in REPORTED), *(f(run) for f in DERIVED.values())]
                lines.append([name, label, run.run.settings.seed, *(round(figure, 2) for figure in figures)])
    (DOCS / "results.csv").write_text(csv_text(lines))
    thesis = found["thesis"]
    arl = [thesis[label] for label in ("SAC", "Random adversary, H_A 20", "ASAC10, H_A 1", "ASAC10, H_A 5", ASAC)]
    sparse = [thesis[f"{replay}, sparse"] for replay in ("SAC", "ABER_W", "ABER_MAX")]
    for name, draw, rows in (("arl", curves, arl), ("replay", curves, sparse), ("maze", maps, found["maze"].values())):
        if figure := draw(Section("", list(rows))):
            figure.savefig(DOCS / f"results-{name}.png", dpi=80)


def read() -> Runs:
    """Return the figures of docs/results.csv."""
    runs: Runs = {}
    for line in csv.DictReader((DOCS / "results.csv").read_text().splitlines()):
        setting = runs.setdefault(line["folder"], {}).setdefault(line["setting"], {})
        for name in (*REPORTED, *DERIVED):
            setting[name] = np.append(setting.get(name, []), float(line[name] or "nan"))
    return runs


def tables(runs: Runs) -> list[Table]:
    """Return the page's tables."""
    published = {
        (label, f"Published {name}"): figures
        for path in SWEEPS.values()
        for label, both in read_yaml(path).get("published", {}).items()
        for name, figures in both.items()
    }

    def cell(folder: str, label: str, column: str) -> str:
        if column.startswith("Published"):
            return report.plus_minus(published.get((label, column)))
        figures = report.mean_and_error(runs[folder][label][column])
        return report.plus_minus([float(figure) for figure in figures], int(column != "First success"))

    def table(folder: str, *columns: str) -> Table:
        rows = [
            [label, str(len(values["Training"])), *(cell(folder, label, column) for column in columns)]
            for label, values in runs[folder].items()
        ]
        return Table("", ["Setting", "Seeds", *columns], rows)

    differences = [
        [
            f"{claim}. {ahead} less {behind}",
            f"{folder}: {name}",
            report.with_interval(*report.difference(runs[folder][ahead][name], runs[folder][behind][name]), "+.1f"),
        ]
        for claim, folder, name, ahead, behind in COMPARISONS
    ]
    return [
        Table("", ["Claim and comparison", "Measure", "Difference (95% interval)"], differences),
        table("thesis", "Training", "Published training", "Test", "Published test", "Validation starts"),
        table("thesis", *report.THROUGHOUT, *DERIVED),
        table("recipe", "Training", "Test", "Validation starts", "Success throughout", "Entangled starts"),
        table("maze", "Training", "Test", "Test starts", "Success throughout"),
    ]


if __name__ == "__main__":
    if sys.argv[1:]:
        collect(sys.argv[1:])
    print(*(table.markdown() for table in tables(read())), sep="")
