"""The tables of a report."""

import itertools
import warnings
from collections.abc import Sequence

import numpy as np
from scipy import stats

from arl_common.tables import Table, csv_text
from arl_policy.reporting.gather import Finished, Row, Section

ABSENT = "n/a"
RESAMPLES = 2000

# Each measure of a run: where it stands in result.json, and its scale.
MEASURES = {
    "Training": (("training", "success"), 100),
    "Training return": (("training", "protagonist_return"), 1),
    "Test": (("sampled_test", "success"), 100),
    "Test return": (("sampled_test", "mean_return"), 1),
    "Training starts": (("starts", "train", "success"), 100),
    "Test starts": (("starts", "test", "success"), 100),
    "Validation starts": (("starts", "validation", "success"), 100),
    "Final return": (("starts", "train", "mean_return"), 1),
}
# These are means of a column of metrics.csv over the whole run. More success throughout is faster learning.
THROUGHOUT = {"Success throughout": ("success", 100), "Entropy throughout": ("protagonist_entropy", 1)}
NAMES = [*MEASURES, *THROUGHOUT]
_BY_START = ["Training starts", "Test starts", "Validation starts"]


def measure(run: Finished, name: str) -> float:
    """Return the measure of that name, or NaN if the run has no such thing."""
    if name in THROUGHOUT:
        column, scale = THROUGHOUT[name]
        known = run.curves[column][np.isfinite(run.curves[column])]  # there is no entropy before the first update
        return scale * float(known.mean()) if known.size else np.nan
    keys, scale = MEASURES[name]
    value = run.result
    for key in keys[:-1]:
        value = value.get(key, {})
    return np.nan if value.get(keys[-1]) is None else scale * value[keys[-1]]


def mean_and_error(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean over seeds (the first axis) and its standard error, which is NaN for one seed."""
    mean = values.mean(0)
    return mean, values.std(0, ddof=1) / np.sqrt(len(values)) if len(values) > 1 else mean * np.nan


def interquartile_mean(values: np.ndarray) -> tuple[float, float, float]:
    """Return the mean of the middle half of the seeds, and its 95% percentile bootstrap interval."""
    resampled = stats.trim_mean(np.random.default_rng(0).choice(values, (RESAMPLES, len(values))), 0.25, axis=1)
    low, high = np.percentile(resampled, [2.5, 97.5]) if len(values) > 1 else (np.nan, np.nan)
    return float(stats.trim_mean(values, 0.25)), float(low), float(high)


def difference(values: np.ndarray, others: np.ndarray) -> tuple[float, float, float]:
    """Return by how much the first seeds' mean exceeds the others', and Welch's 95% interval of that."""
    excess = float(values.mean() - others.mean())
    has_spread = min(len(values), len(others)) > 1 and np.ptp(values) + np.ptp(others) > 0
    if not has_spread:  # then the seeds tell nothing of the next one
        return excess, np.nan, np.nan
    with warnings.catch_warnings(action="ignore"):  # of the precision lost where one side's seeds all agree
        low, high = stats.ttest_ind(values, others, equal_var=False).confidence_interval()
    return excess, float(low), float(high)


def with_interval(centre: float, low: float, high: float, form: str = ".1f") -> str:
    """Return a figure and its interval, as far as they are known."""
    interval = "" if np.isnan(low) else f" ({low:{form}} to {high:{form}})"
    return ABSENT if np.isnan(centre) else f"{centre:{form}}{interval}"


def _values(row: Row, name: str) -> np.ndarray:
    return np.array([measure(run, name) for run in row.runs] or [np.nan])


def plus_minus(pair: Sequence[float] | None, digits: int = 1) -> str:
    """Return a mean and its error, as far as they are known."""
    return " ± ".join(f"{x:.{digits}f}" for x in pair or () if not np.isnan(x)) or ABSENT


def _cell(row: Row, column: str) -> str:
    if column.startswith("Published"):
        return plus_minus(row.published.get(column.split()[1]))
    return plus_minus([float(x) for x in mean_and_error(_values(row, column))], 2 if "return" in column else 1)


def _interval(row: Row, column: str) -> str:
    return with_interval(*interquartile_mean(_values(row, column)))


def tables(section: Section) -> list[Table]:
    """Return the thesis's table, success by set of starts, the interquartile means, and the rows' differences."""

    def beyond_first(row: Row, column: str) -> str:
        if row is section.rows[0]:
            return ABSENT
        return with_interval(*difference(_values(row, column), _values(section.rows[0], column)), "+.1f")

    thesis = ["Training", "Published training", "Training return", "Test", "Published test", "Test return"]
    if not any(any(row.published.values()) for row in section.rows):
        thesis = [column for column in thesis if not column.startswith("Published")]
    layouts = [
        (
            "As the thesis measures: success (%) and return, mean ± standard error over seeds. Training is the last"
            " 100 training episodes; Test is 100 episodes of the sampled policy from the test starts.",
            thesis,
            _cell,
        ),
        (
            "The deterministic policy's success (%), once from each start, and its return from the training starts:"
            " mean ± standard error.",
            [*_BY_START, "Final return"],
            _cell,
        ),
        (
            "Success (%): interquartile mean over seeds, with its 95% bootstrap interval.",
            ["Training", "Test", *_BY_START],
            _interval,
        ),
    ]
    if len(section.rows) > 1:
        caption = (
            "Difference from the first row, with Welch's 95% interval over seeds. Throughout is the mean over the"
            " whole of training: of the success rate (%), and of the protagonist's entropy (nats)."
        )
        layouts.append((caption, ["Test", "Validation starts", *THROUGHOUT], beyond_first))
    return [
        Table(
            caption,
            ["Setting", "Seeds", *columns],
            [[row.label, str(len(row.runs)), *(cell(row, column) for column in columns)] for row in section.rows],
        )
        for caption, columns, cell in layouts
    ]


def summary_csv(sections: list[Section]) -> str:
    """Return the means and interquartile means as numbers, one line for each setting and measure."""
    header = ["section", "setting", "seeds", "measure", "mean", "standard_error", "iqm", "iqm_low", "iqm_high"]
    lines: list[list[object]] = [[*header, "published_mean", "published_standard_error"]]
    for section in sections:
        for row, name in itertools.product(section.rows, NAMES):
            values = _values(row, name)
            published = row.published.get(name.lower()) or (np.nan, np.nan)
            figures = [*mean_and_error(values), *interquartile_mean(values), *published]
            lines.append([section.title, row.label, len(row.runs), name, *figures])
    return csv_text(lines)


def runs_csv(sections: list[Section]) -> str:
    """Return each run's measures."""
    lines: list[list[object]] = [["section", "setting", "seed", *NAMES]]
    for section in sections:
        for row in section.rows:
            for run in row.runs:
                lines.append([section.title, row.label, run.run.settings.seed, *(measure(run, name) for name in NAMES)])
    return csv_text(lines)
