import csv
import html

import numpy as np
import pytest
from scipy import stats

from arl_common.errors import InputError
from arl_policy.api import train
from arl_policy.reporting.figures import curves
from arl_policy.reporting.gather import Finished, gather
from arl_policy.reporting.page import write_report
from arl_policy.reporting.tables import difference, interquartile_mean, measure
from arl_policy.runs.folder import Run
from arl_policy.runs.storage import write_json
from arl_policy.sweeping.plan import plan
from arl_policy.training.metrics import COLUMNS

SUCCESS = [0.0, 0.5, 0.6, 0.7, 0.8, 0.9, 0.9, 1.0]
HOSTILE = "=1+1 <script>$x^$ | a_b & 50%"


def finish(run):
    success = SUCCESS[run.settings.seed]
    write_json(run.result, {"training": {"success": success}, "starts": {"validation": {"success": success / 2}}})
    rows = [[episodes] + [success * episodes] * (len(COLUMNS) - 1) for episodes in (100, 200)]
    run.metrics.write_text("\n".join(",".join(map(str, row)) for row in [COLUMNS, *rows]))


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sweep")
    (folder / "mine.yaml").write_text(
        f"title: '{HOSTILE}'\nvariants: {{'{HOSTILE}': {{}}}}\npublished: {{'{HOSTILE}': {{training: [90.5, 4.8]}}}}"
    )
    out, runs = plan(str(folder / "mine.yaml"), {}, 9, folder / "runs")
    for run in runs[:8]:
        finish(run)
    sections, left_out = gather([out])
    write_report(sections, [], left_out, folder / "report")
    return folder


def test_tables_give_mean_error_and_interquartile_mean_beside_the_published_figure(sweep):
    rows = {row["measure"]: row for row in csv.DictReader((sweep / "report/tables.csv").read_text().splitlines())}
    figures = [float(rows["Training"][key]) for key in ("seeds", "mean", "standard_error", "iqm", "published_mean")]
    assert figures == pytest.approx([8, 67.5, 100 * stats.sem(SUCCESS), 75, 90.5], rel=1e-5)
    assert float(rows["Validation starts"]["mean"]) == 33.75
    assert rows["Test"]["mean"] == ""
    assert float(rows["Entropy throughout"]["mean"]) == pytest.approx(np.mean(SUCCESS) * 150)
    for name, text in (("report.html", "67.5 ± 11.3"), ("tables.md", "90.5 ± 4.8"), ("tables.tex", r"67.5 $\pm$ 11.3")):
        assert text in (sweep / "report" / name).read_text()


def test_the_bootstrap_interval_agrees_with_scipys():
    values = np.random.default_rng(1).normal(50, 20, 30)
    theirs = stats.bootstrap([values], lambda x, axis: stats.trim_mean(x, 0.25, axis), method="percentile", rng=0)
    assert interquartile_mean(values)[1:] == pytest.approx(theirs.confidence_interval, abs=1)


def test_a_difference_has_welchs_interval_and_none_without_spread():
    values, others = np.random.default_rng(1).normal(50, 20, 10), np.random.default_rng(2).normal(30, 5, 5)
    a, b = stats.sem(values) ** 2, stats.sem(others) ** 2
    theirs = stats.t.interval(0.95, (a + b) ** 2 / (a**2 / 9 + b**2 / 4), values.mean() - others.mean(), (a + b) ** 0.5)
    assert difference(values, others) == pytest.approx((values.mean() - others.mean(), *theirs))
    for few in (np.ones(1), np.ones(3)):
        np.testing.assert_equal(difference(few, few / 2), (0.5, np.nan, np.nan))


def test_curves_are_the_mean_with_the_standard_error_shaded(sweep):
    figure = curves(gather([sweep / "runs"])[0][0])
    assert len(figure.axes) == 6
    for axes in figure.axes:
        np.testing.assert_allclose(axes.lines[0].get_xydata(), [[100, 67.5], [200, 135]])
        assert axes.collections[0].get_paths()[0].vertices[:, 1].max() == pytest.approx(135 + 200 * stats.sem(SUCCESS))


def test_users_text_stays_text_and_the_page_stands_alone(sweep):
    page = (sweep / "report/report.html").read_text()
    assert html.escape(HOSTILE) in page
    assert "<script" not in page
    assert page.count("src=") == page.count('src="data:') == 1
    assert "seed-8: unfinished" in page.split("Left out")[1]
    assert r"\<script\>\$x^\$ \| a\_b \& 50%" in (sweep / "report/tables.md").read_text()
    assert r"a\_b \& 50\%" in (sweep / "report/tables.tex").read_text()
    assert (sweep / "report/runs.csv").read_text().splitlines()[1].startswith("'=1+1")


def test_runs_outside_sweeps_are_grouped_by_what_differs(tmp_path):
    for name, k, seed in (("a", 10, 0), ("b", 10, 1), ("c", 20, 0), ("d", 20, 0)):
        finish(Run.prepare({"k": k, "seed": seed, "out": tmp_path / name}))
    [section], left_out = gather([tmp_path, tmp_path / "a"])
    assert left_out == [f"{tmp_path / 'd'}: repeats another run's settings and seed"]
    assert {row.label: len(row.runs) for row in section.rows} == {"k=10": 2, "k=20": 1}
    with pytest.raises(InputError, match="holds no report"):
        write_report([section], [], [], tmp_path)


def test_published_figures_stand_beside_each_point_of_their_variants_grid(tmp_path):
    (tmp_path / "s.yaml").write_text("variants: {A: {}, B: {}}\ngrid: {k: [1, 2]}\npublished: {A: {test: [17, 6]}}")
    out, runs = plan(str(tmp_path / "s.yaml"), {}, 1, tmp_path / "runs")
    finish(runs[0])
    assert [row.published["test"] for row in gather([out])[0][0].rows] == [[17, 6], [17, 6], None, None]


def test_a_new_report_takes_away_the_old_ones_figures_and_nothing_else(sweep, tmp_path):
    sections, _ = gather([sweep / "runs"])
    for name in ("report.html", "curves-2.pdf", "trials.csv", "curves-mine.pdf"):
        (tmp_path / name).touch()
    write_report(sections, [], [], tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {p.name for p in (sweep / "report").iterdir()} | {
        "curves-mine.pdf"
    }


def test_success_is_unknown_where_an_environment_names_none_and_entropy_counts_from_the_first_update(tmp_path):
    given = {"steps": 900, "horizon": 3, "worlds": 10, "warmup": 600, "updates_per_step": 0.01, "compile": False}
    run = Finished(train("Pendulum-v1", out=tmp_path, adversary="none", **given))
    assert np.isnan([measure(run, "Training"), measure(run, "Success throughout")]).all()
    assert np.isnan(run.curves["protagonist_entropy"][0])
    assert measure(run, "Entropy throughout") == pytest.approx(np.nanmean(run.curves["protagonist_entropy"]))
