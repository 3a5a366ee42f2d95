"""Learning curves: the mean over seeds, with the standard error shaded."""

import itertools

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from arl_policy.reporting.gather import Row, Section
from arl_policy.reporting.tables import mean_and_error

PANELS = {
    "success": "Protagonist's success rate",
    "protagonist_return": "Protagonist's return",
    "protagonist_entropy": "Protagonist's entropy (nats)",
    "adversary_moves": "Adversary's moves carried out",
    "adversary_return": "Adversary's return",
    "adversary_entropy": "Adversary's entropy (nats)",
}
# Okabe and Ito's colours, which people with a colour deficiency can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")


def _curve(row: Row, column: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return episodes, mean and standard error, as far as the shortest run goes."""
    episodes = min((run.curves["episodes"] for run in row.runs), key=len)
    return episodes, *mean_and_error(np.array([run.curves[column][: len(episodes)] for run in row.runs]))


def curves(section: Section) -> Figure:
    """Draw a row of panels for the protagonist, and one for the adversary if any run has one."""
    rows = [row for row in section.rows if row.runs]
    agents = 2 if any(row.runs[0].run.settings.adversary != "none" for row in rows) else 1
    styles = list(zip(rows, itertools.cycle(itertools.product(("-", "--", ":", "-."), COLOURS))))
    with mpl.rc_context(
        {"text.parse_math": False, "font.size": 9, "axes.spines.top": False, "axes.spines.right": False}
    ):
        figure = Figure((11, 3 * agents + 0.25 * (1 + len(rows) // 3)), layout="constrained")
        for axes, (column, title) in zip(figure.subplots(agents, 3, sharex=True).flat, PANELS.items(), strict=False):
            for row, (dashes, colour) in styles:
                if column.startswith("adversary") and row.runs[0].run.settings.adversary == "none":
                    continue
                episodes, mean, error = _curve(row, column)
                axes.plot(episodes, mean, dashes, color=colour, linewidth=1.2, marker="." if len(mean) < 10 else "")
                axes.fill_between(episodes, mean - error, mean + error, color=colour, alpha=0.18, linewidth=0)
            axes.set(title=title, xlabel="Episodes of the protagonist's phases")
            axes.xaxis.set_major_locator(MaxNLocator(5, integer=True))
            axes.tick_params(labelbottom=True)
            axes.grid(alpha=0.25)
        handles = figure.axes[0].lines
        # The space keeps matplotlib from hiding a label that begins with an underscore.
        figure.legend(handles, [f" {row.label}" for row in rows], loc="outside lower center", ncols=3, frameon=False)
    return figure
