"""Writing a report's folder: one self-contained page, and its tables and figures as files of their own."""

import base64
import io
import re
from pathlib import Path

import jinja2

from arl_common.errors import InputError
from arl_common.files import write_atomically
from arl_common.tables import Table, csv_text, markdown_text
from arl_policy.reporting.figures import curves
from arl_policy.reporting.gather import Section
from arl_policy.reporting.maps import maps
from arl_policy.reporting.tables import runs_csv, summary_csv, tables
from arl_policy.runs.settings import DATA

TEMPLATE = DATA / "report.html"
_OPTIONAL = re.compile(r"(curves|maps)-\d+\.pdf|trials\.csv")


def write_report(
    sections: list[Section], trials: list[tuple[str, list[Table]]], left_out: list[str], out: Path
) -> Path:
    """Write the report into `out`, over an earlier report but over nothing else. Return the page."""
    page = out / "report.html"
    if out.exists() and not page.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"out: {out} exists and holds no report; choose another")
    files: dict[str, bytes | str] = {}
    shown: list[tuple[str, list[Table], dict[str, str]]] = []  # each section's title, tables and pictures
    markdown, latex = [], []
    for number, section in enumerate(sections, 1):
        pictures = {}
        for name, figure in (("curves", curves(section)), ("maps", maps(section))):
            if figure:
                figure.draw_without_rendering()
                figure.set_layout_engine(None)  # else it is laid out again for each format
                pdf, svg = io.BytesIO(), io.BytesIO()
                figure.savefig(pdf, format="pdf")
                figure.savefig(svg, format="svg")
                files[f"{name}-{number}.pdf"] = pdf.getvalue()
                pictures[name] = base64.b64encode(svg.getvalue()).decode()
        shown.append((section.title, tables(section), pictures))
    shown += [(title, made, {}) for title, made in trials]
    for title, made, _ in shown:
        markdown += [f"## {markdown_text(title)}\n", *(table.markdown() for table in made)]
        latex += [f"% {' '.join(title.split())}\n", *(table.latex() for table in made)]
    published = bool(trials) or any(any(row.published.values()) for section in sections for row in section.rows)
    template = jinja2.Template(TEMPLATE.read_text("utf-8"), autoescape=True, trim_blocks=True)
    files = {page.name: template.render(sections=shown, left_out=left_out, published=published), **files}
    files |= {"tables.md": "\n".join(markdown), "tables.tex": "\n".join(latex)}
    files |= {"tables.csv": summary_csv(sections), "runs.csv": runs_csv(sections)}
    if trials:
        rows = [[title, *row] for title, [table] in trials[1:] for row in table.cells]
        files["trials.csv"] = csv_text([["Bag", *trials[1][1][0].header], *rows])
    out.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        write_atomically(out / name, content)
    for path in out.iterdir():
        if _OPTIONAL.fullmatch(path.name) and path.name not in files:  # an earlier report's
            path.unlink()
    return page
