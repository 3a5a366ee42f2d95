"""A table of text, in forms in which text stays text: for a terminal, Markdown, LaTeX and CSV."""

import csv
import io
import math
import re
from collections.abc import Sequence
from typing import NamedTuple

from tabulate import tabulate

from arl_common.process import printable


class Table(NamedTuple):
    """Cells as plain text. The first column holds labels."""

    caption: str
    header: list[str]
    cells: list[list[str]]

    def text(self) -> str:
        """Return aligned columns for a terminal."""
        return self._lay_out([[printable(row[0]), *row[1:]] for row in self.cells], "simple")

    def markdown(self) -> str:
        """Return a pipe table under its caption."""
        cells = [[markdown_text(row[0]), *row[1:]] for row in self.cells]
        return f"{self.caption}\n\n{self._lay_out(cells, 'pipe')}\n"

    def latex(self) -> str:
        """Return a booktabs `tabular`, with the caption as a comment."""
        cells = [["{}" + row[0], *row[1:]] for row in self.cells]  # else a row's [ or * joins the \\ before it
        table = self._lay_out(cells, "latex_booktabs").replace(r"\{\}", "{}").replace("±", r"$\pm$")
        return f"% {self.caption}\n{table}\n"

    def _lay_out(self, cells: list[list[str]], form: str) -> str:
        alignment = ["left"] + ["right"] * (len(self.header) - 1)
        return tabulate(cells, self.header, form, disable_numparse=True, colalign=alignment if cells else None)


def markdown_text(text: str) -> str:
    """Return one line that Markdown shows as it is."""
    return re.sub(r"([\\`*_\[\]<>|&~$#!])", r"\\\1", " ".join(text.split()))


def csv_text(lines: Sequence[Sequence[object]]) -> str:
    """Return CSV. A NaN is an empty cell."""

    def cell(value: object) -> object:
        if isinstance(value, str):  # a spreadsheet would take some texts for formulas
            return "'" + value if value.lstrip().startswith(("=", "+", "-", "@")) else value
        if isinstance(value, float):
            return "" if math.isnan(value) else f"{value:.6g}"
        return value

    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([map(cell, line) for line in lines])
    return text.getvalue()
