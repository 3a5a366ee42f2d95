"""For tasks on a plane: where the policy succeeds, and where the adversary hands over."""

import math

import matplotlib as mpl
import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from arl_policy.reporting.gather import Section

ACROSS = 4


def maps(section: Section) -> Figure | None:
    """Draw two heat maps for each row whose runs have a `map`, over all its seeds. Return None if none has."""
    rows = [row for row in section.rows if row.runs and all("map" in run.result for run in row.runs)]
    if not rows:
        return None
    across = min(ACROSS, len(rows))
    down = math.ceil(len(rows) / ACROSS)
    with mpl.rc_context({"text.parse_math": False, "font.size": 9}):
        figure = Figure((2.6 * max(2, across) + 1, 3.9 * down), layout="constrained")
        grid = figure.subplots(2 * down, across, squeeze=False)
        images = {}
        for axes in grid.flat:
            axes.set_axis_off()
        for number, row in enumerate(rows):
            plane = row.runs[0].result["map"]
            success = np.mean([run.result["map"]["success"] for run in row.runs], axis=0)
            low, high = np.array(plane["corners"])
            half = (high - low) / (np.array(success.shape[::-1]) - 1) / 2
            bounds = np.column_stack([low - half, high + half])
            handed = np.vstack([np.reshape(run.result["hand_overs"], (-1, 2)) for run in row.runs])
            shares = np.histogramdd(handed, success.shape[::-1], bounds.tolist())[0].T / max(1, len(handed))
            panels = (
                (row.label, 100 * success, {"cmap": "YlGnBu", "vmin": 0, "vmax": 100}),
                (
                    "Where it began",
                    np.ma.masked_equal(100 * shares, 0),
                    {"cmap": "YlOrRd", "norm": "log", "vmin": 0.01, "vmax": 25},
                ),
            )
            for kind, (title, values, scale) in enumerate(panels):
                axes = grid[number // ACROSS * 2 + kind, number % ACROSS]
                images[kind] = axes.imshow(values, origin="lower", extent=tuple(bounds.flat), **scale)
                axes.add_collection(LineCollection(plane["walls"], colors="black", linewidths=1.5, clip_on=False))
                axes.plot(*np.transpose(plane["starts"]), "o", color="white", markeredgecolor="black", markersize=4)
                axes.set_title(title)
        labels = ("% of seeds that succeed", "% of the last episodes")
        for kind, image in images.items():
            figure.colorbar(image, ax=grid[kind], label=labels[kind], shrink=0.9)
    return figure
