"""Rebuild the table and figure of docs/benchmarks.md from the topic pages: ``make bench-overview``.

Nothing is measured here, so each value is entered once, in the table of its topic page.
"""

import re
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from matplotlib.figure import Figure

from benchmarks.comparison import METHOD_TITLES

_DOCS_DIRECTORY = Path(__file__).parents[1] / "docs"
OVERVIEW_PATH = _DOCS_DIRECTORY / "benchmarks.md"
_TABLE_PATTERN = re.compile(r"(?:^\|.*\n)+", re.MULTILINE)


class _Score(NamedTuple):
    title: str
    direction: str
    page: str
    #: The heading of the section whose first table has the score.
    heading: str
    #: The first cell of the score's row in that table.
    row: str


_SCORES = (
    _Score("Held-out gain", "higher", "accuracy", "Held-out counts", "pancreas_endocrine"),
    _Score("Correlation with proteins", "higher", "accuracy", "Proteins", "Mean Pearson r"),
    _Score("Error on RNA mixtures", "lower", "accuracy", "RNA mixtures", "RMSE"),
    _Score("AUC of FOXP3 for Tregs", "higher", "accuracy", "Gating sorted T cells", "FOXP3"),
    _Score(
        "Null genes called markers",
        "lower",
        "conclusions",
        "False positives",
        "Markers, pancreas_endocrine",
    ),
    _Score("False subtype markers", "lower", "conclusions", "Lineage genes", "Markers"),
    _Score(
        "Log fold change retained",
        "nearer 100%",
        "conclusions",
        "Treatment effects",
        "Monocytes, 40 genes, no `batch_key`",
    ),
    _Score(
        "Markers of 10 cells retained",
        "nearer 100%",
        "conclusions",
        "Rare populations",
        "10 cells, 5 markers",
    ),
)


def _read_row(score: _Score) -> pd.Series:
    """Return the text of each method's cell for ``score``."""
    page = (_DOCS_DIRECTORY / "benchmarks" / f"{score.page}.md").read_text("utf-8")
    table = _TABLE_PATTERN.search(page, page.index(f"\n## {score.heading}\n")).group()
    header, _, *rows = (
        [cell.strip(" *") for cell in line.split("|")[1:-1]] for line in table.splitlines()
    )
    frame = pd.DataFrame(rows, columns=header).set_index(header[0])
    return frame.loc[score.row].reindex(METHOD_TITLES.values(), fill_value="not run")


def render_overview() -> str:
    """Return the overview page, with its first table rebuilt from the topic pages."""
    rows = [["Score", "Better", *METHOD_TITLES.values()]]
    rows.append(["---"] * len(rows[0]))
    for score in _SCORES:
        anchor = score.heading.lower().replace(" ", "-")
        link = f"[{score.title}](benchmarks/{score.page}.md#{anchor})"
        rows.append([link, score.direction, *_read_row(score)])
    table = "".join(f"| {' | '.join(row)} |\n" for row in rows)
    return _TABLE_PATTERN.sub(table, OVERVIEW_PATH.read_text("utf-8"), count=1)


def _draw_figure() -> Figure:
    figure = Figure(figsize=(11, 5.6), layout="constrained")
    colors = {"scmend": "#0072b2", "Counts": "#555555"}
    for axes, score in zip(figure.subplots(2, 4, sharey=True).flat, _SCORES, strict=True):
        labels = _read_row(score)
        values = pd.to_numeric(labels.str.rstrip("%"), errors="coerce").fillna(0)
        bars = axes.barh(
            labels.index, values, color=[colors.get(title, "#b3b3b3") for title in labels.index]
        )
        axes.bar_label(bars, labels, padding=3, fontsize=9)
        axes.set_title(f"{score.title}\n({score.direction} is better)", loc="left", fontsize=10)
        axes.set(xlim=(0, 1.3 * values.max()), ylim=(len(labels) - 0.4, -0.6), xticks=[])
        axes.tick_params(left=False)
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    return figure


if __name__ == "__main__":
    OVERVIEW_PATH.write_text(render_overview(), "utf-8")
    _draw_figure().savefig(_DOCS_DIRECTORY / "benchmarks" / "overview.png", dpi=130)
