"""The plots of a report: SVG images on the page, which holds their legend, and files with a legend of their own."""

import base64
import io
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.patches import Patch
from matplotlib.ticker import EngFormatter, LogLocator, MaxNLocator, NullFormatter

from kgframework.files import replacing
from kgframework.reporting.sections import Row, Section, grouped
from kgframework.reporting.tables import Cell, Number, heading
from kgframework.runs import METRICS

PALETTE = (
    "#2563c9",
    "#e07b22",
    "#1e9e74",
    "#cf4a63",
    "#8559c7",
    "#2aa9c9",
    "#a8861a",
    "#d870bd",
    "#1b2f66",
    "#7a4a1d",
    "#86c232",
    "#6b1240",
)
GREY, INK = "#b4bac4", "#566070"
STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a name with two $ signs is no formula
    "text.usetex": False,
    "svg.fonttype": "none",
    "pdf.fonttype": 42,  # publishers refuse the default, Type 3
    "svg.hashsalt": "kgframework",
    "font.sans-serif": ["Inter", "Helvetica Neue", "Arial", "DejaVu Sans"],
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": GREY,
    "axes.labelcolor": INK,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#eceef2",
    "lines.markersize": 4.5,
    **{f"{axis}tick.{key}": color for axis in "xy" for key, color in [("color", GREY), ("labelcolor", INK)]},
}


Colors = dict[str, str]  # by a row's label


@dataclass(frozen=True, eq=False)
class Plot:
    title: str
    draw: Callable[[Axes], object]
    x: str  # the labels of the axes
    y: str
    legend: Colors | None = None

    @contextmanager
    def _figure(self) -> Iterator[Figure]:
        with matplotlib.rc_context(STYLE), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph")  # in an SVG, the viewer's fonts draw the text
            figure = Figure(figsize=(3.7, 2.6), layout="constrained")
            self.draw(figure.add_subplot(xlabel=self.x, ylabel=self.y))
            yield figure

    def save(self, folder: Path, name: str) -> str:
        """Write the plot as `name` with .svg and .pdf. Returns its image for the page, as a data URI."""
        with self._figure() as figure:
            figure.savefig(image := io.BytesIO(), format="svg", dpi=250, metadata={"Date": None})
            figure.set_layout_engine("none")
            if self.legend:
                patches = [Patch(color=color) for color in self.legend.values()]
                figure.legend(patches, self.legend, loc="center left", bbox_to_anchor=(1, 0.55), frameon=False)
            for format, date in ("svg", "Date"), ("pdf", "CreationDate"):
                with replacing(folder / f"{name}.{format}", binary=True) as file:
                    figure.savefig(file, format=format, dpi=250, bbox_inches="tight", metadata={date: None})
        return "data:image/svg+xml;base64," + base64.b64encode(image.getvalue()).decode()


def assign_colors(sections: list[Section]) -> Colors:
    """A colour for each label, the same in every section. Once the palette is used up, lower-ranked rows are grey."""
    ranked = sorted((place, row.label) for section in sections for place, row in enumerate(section.rows))
    labels = list(dict.fromkeys(label for _, label in ranked))
    return dict.fromkeys(labels, GREY) | dict(zip(sorted(labels[: len(PALETTE)]), PALETTE, strict=False))


def legend_of(section: Section, colors: Colors) -> Colors:
    return {row.label: colors[row.label] for row in section.rows if colors[row.label] != GREY}


def quality_plots(section: Section, colors: Colors) -> Iterator[Plot]:
    legend, mrr = legend_of(section, colors), heading(f"{section.split}/mrr")
    if len(section.breakdown("by_arity")) > 1:
        yield Plot("MRR by arity", partial(_by_arity, section, colors), "Arity", mrr, legend)
    if any(run.result["history"] for run in section.runs):
        seconds = "Seconds of training and validation"
        yield Plot("Learning against time", partial(_curves, section, colors), seconds, "Valid MRR", legend)
    yield Plot("Hits@k", partial(_hits, section, colors), "k", heading(f"{section.split}/hits@k"), legend)
    if any(run.result.get("reliability") for run in section.runs):
        axes = "Probability of the best new answer", "Share that is true, on valid"
        yield Plot("Reliability", partial(_reliability, section, colors), *axes, legend)


def cost_plots(section: Section, colors: Colors) -> Iterator[Plot]:
    legend, mrr = legend_of(section, colors), heading(f"{section.split}/mrr")
    if len(section.rows) > 1:
        for name, key, axis in [
            ("time", "seconds/total", "Seconds of the whole run"),
            ("size", "parameters", "Parameters"),
            ("memory", "peak_memory_mb", "Peak memory (MB)"),
        ]:
            yield Plot(f"Quality against {name}", partial(_against, section, colors, key), axis, mrr, legend)


def sensitivity_plots(section: Section, colors: Colors) -> Iterator[Plot]:
    """These show validation MRR, since settings are chosen by it."""
    for family, rows in grouped(section.rows, lambda row: row.family).items():
        for key in rows[0].difference:
            if key not in ("test", "code"):
                yield Plot(f"{family}: {key}", partial(_sensitivity, rows, colors, key), key, "Valid MRR")


def _best_on_top(section: Section, colors: Colors) -> list[tuple[Row, str]]:
    return [(row, colors[row.label]) for row in reversed(section.rows)]


def _points(axes: Axes, x: Sequence[float], y: Sequence[Cell], color: str, **style: Any) -> None:
    values, spreads = zip(*((n.value, n.spread or 0) if isinstance(n, Number) else (np.nan, 0) for n in y), strict=True)
    axes.errorbar(x, values, spreads, color=color, marker="o", elinewidth=1, **style)


def _scale(axes: Axes, x: Sequence[float]) -> None:
    """Logarithmic where the values span a factor of ten or more."""
    if min(x) > 0 and max(x) >= 10 * min(x):
        axes.set_xscale("log")
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 3) if max(x) < 1000 * min(x) else (1,)))
        axes.xaxis.set_minor_formatter(NullFormatter())
    else:
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter(EngFormatter(sep="") if max(x) >= 10_000 else "{x:g}")


def _by_arity(section: Section, colors: Colors, axes: Axes) -> None:
    arities = section.breakdown("by_arity")
    for row, color in _best_on_top(section, colors):
        mrr = [row.pooled(section.split, "by_arity", [*groups]) for groups in arities.values()]
        _points(axes, range(len(arities)), mrr, color)
    axes.set_xticks(range(len(arities)), arities)


def _hits(section: Section, colors: Colors, axes: Axes) -> None:
    cuts = [int(metric.removeprefix("hits@")) for metric in METRICS if metric != "mrr"]
    for row, color in _best_on_top(section, colors):
        _points(axes, cuts, [row.mean(f"{section.split}/hits@{k}") for k in cuts], color)
    axes.set_xticks(cuts)


def _reliability(section: Section, colors: Colors, axes: Axes) -> None:
    """The first seed of each row. A point's area shows how many answers it stands for."""
    axes.plot([0, 1], [0, 1], color=GREY, linestyle="--", linewidth=1)
    for row, color in _best_on_top(section, colors):
        if measured := row.runs[0].result.get("reliability"):
            x, y, count = (np.array([b[key] for b in measured["bins"]]) for key in ("probability", "right", "answers"))
            axes.plot(x[count >= 10], y[count >= 10], color=color, linewidth=1.3)
            axes.scatter(x, y, 3 + 150 * count / count.sum(), color=color, linewidths=0)


def _curves(section: Section, colors: Colors, axes: Axes) -> None:
    seconds = []
    for row, color in _best_on_top(section, colors):
        for run in row.runs:
            checked = [entry for entry in run.result["history"] if "valid/mrr" in entry]
            if checked:
                x, y = ([entry[key] for entry in checked] for key in ("seconds", "valid/mrr"))
                axes.plot(x, y, color=color, marker=".", linewidth=1.3)
                seconds += x
            else:  # a model that needs no training
                axes.axhline(run.metrics["valid/mrr"], color=color, linestyle="--", linewidth=1)
    _scale(axes, seconds)


def _against(section: Section, colors: Colors, key: str, axes: Axes) -> None:
    for row, color in _best_on_top(section, colors):
        _points(axes, [row.mean(key).value], [row.mean(f"{section.split}/mrr")], color, markersize=7)
    axes.margins(0.1)
    _scale(axes, [row.mean(key).value for row in section.rows])


def _sensitivity(rows: list[Row], colors: Colors, key: str, axes: Axes) -> None:
    """A line joins rows that differ in this setting alone."""
    values = sorted({row.difference[key] for row in rows})
    try:
        place = {value: float(value) for value in values}
        _scale(axes, list(place.values()))
        shown = np.sort(axes.xaxis.get_transform().transform(list(place.values())))
        if np.diff(shown).min() > np.ptp(shown) / 8:  # the values have room to be the ticks
            axes.set_xticks(list(place.values()), values)
    except ValueError:
        place = {value: index for index, value in enumerate(values)}
        axes.set_xticks(range(len(values)), [value if len(value) < 16 else f"…{value[-14:]}" for value in values])
        axes.margins(x=0.2)
    lines = grouped(rows, lambda row: tuple(value for other, value in row.difference.items() if other != key)).values()
    for line in lines:
        line.sort(key=lambda row: place[row.difference[key]])
        axes.plot([place[row.difference[key]] for row in line], [row.mean("valid/mrr").value for row in line], c=GREY)
    for row in rows:
        _points(axes, [place[row.difference[key]]], [row.mean("valid/mrr")], colors[row.label])
