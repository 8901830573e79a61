"""The plots of a report, each a self-contained SVG image. The page holds their titles and their legend."""

import base64
import io
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, LogLocator, MaxNLocator, NullFormatter

from kgframework.reporting.sections import Row, Section, grouped
from kgframework.reporting.tables import Number, heading
from kgframework.runs import METRICS

PALETTE = ("#2563c9", "#e07b22", "#1e9e74", "#cf4a63", "#8559c7", "#2aa9c9", "#a8861a", "#d870bd")
GREY, INK = "#b4bac4", "#566070"
STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # a name with two $ signs is no formula
    "text.usetex": False,
    "svg.fonttype": "none",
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


@dataclass(frozen=True)
class Plot:
    title: str
    image: str  # a data URI


def plot(title: str, draw: Callable[[Axes], object], x: str, y: str) -> Plot:
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")  # the browser's fonts draw the text
        figure = Figure(figsize=(3.7, 2.6), layout="constrained")
        draw(figure.add_subplot(xlabel=x, ylabel=y))
        figure.savefig(svg := io.BytesIO(), format="svg", dpi=250, metadata={"Date": None})
    return Plot(title, "data:image/svg+xml;base64," + base64.b64encode(svg.getvalue()).decode())


def colors(section: Section) -> dict[Row, str]:
    """The best rows get a colour each, in an order that keeps it from one dataset to the next. The others are grey."""
    best = sorted(section.rows[: len(PALETTE)], key=lambda row: row.label)
    return dict.fromkeys(reversed(section.rows), GREY) | dict(zip(best, PALETTE, strict=False))  # the best on top


def quality_plots(section: Section) -> Iterator[Plot]:
    if len(section.result[section.split]["by_arity"]) > 1:
        yield plot("MRR by arity", partial(_by_arity, section), "Arity", heading(f"{section.split}/mrr"))
    if any(run.result["history"] for run in section.runs):
        yield plot(
            "Learning against time", partial(_curves, section), "Seconds of training and validation", "Valid MRR"
        )
    yield plot("Hits@k", partial(_hits, section), "k", heading(f"{section.split}/hits@k"))


def cost_plots(section: Section) -> Iterator[Plot]:
    if len(section.rows) > 1:
        for name, key, axis in [
            ("time", "seconds/total", "Seconds of the whole run"),
            ("size", "parameters", "Parameters"),
            ("memory", "peak_memory_mb", "Peak memory (MB)"),
        ]:
            yield plot(
                f"Quality against {name}", partial(_against, section, key), axis, heading(f"{section.split}/mrr")
            )


def sensitivity_plots(section: Section) -> Iterator[Plot]:
    """These show validation MRR, since settings are chosen by it."""
    for family, rows in grouped(section.rows, lambda row: row.family).items():
        for key in rows[0].difference:
            if key != "test":
                yield plot(family, partial(_sensitivity, rows, key), key, "Valid MRR")


def _points(axes: Axes, x: Sequence[float], y: Sequence[Number], color: str, **style: Any) -> None:
    spreads = [number.spread or 0 for number in y]
    axes.errorbar(x, [number.value for number in y], spreads, color=color, marker="o", elinewidth=1, **style)


def _scale(axes: Axes, x: Sequence[float]) -> None:
    """Logarithmic where the values span a factor of ten or more."""
    if min(x) > 0 and max(x) >= 10 * min(x):
        axes.set_xscale("log")
        axes.xaxis.set_major_locator(LogLocator(subs=(1, 3) if max(x) < 1000 * min(x) else (1,)))
        axes.xaxis.set_minor_formatter(NullFormatter())
    else:
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    axes.xaxis.set_major_formatter(EngFormatter(sep="") if max(x) >= 10_000 else "{x:g}")


def _by_arity(section: Section, axes: Axes) -> None:
    arities = list(section.result[section.split]["by_arity"])
    for row, color in colors(section).items():
        _points(axes, range(len(arities)), list(row.breakdown(section.split, "by_arity").values()), color)
    step = 1 + len(arities) // 12
    axes.set_xticks(range(0, len(arities), step), arities[::step])


def _hits(section: Section, axes: Axes) -> None:
    cuts = [int(metric.removeprefix("hits@")) for metric in METRICS if metric != "mrr"]
    for row, color in colors(section).items():
        _points(axes, cuts, [row.mean(f"{section.split}/hits@{k}") for k in cuts], color)
    axes.set_xticks(cuts)


def _curves(section: Section, axes: Axes) -> None:
    seconds = []
    for row, color in colors(section).items():
        for run in row.runs:
            checked = [entry for entry in run.result["history"] if "valid/mrr" in entry]
            if checked:
                x, y = ([entry[key] for entry in checked] for key in ("seconds", "valid/mrr"))
                axes.plot(x, y, color=color, marker=".", linewidth=1.3)
                seconds += x
            else:  # a model that needs no training
                axes.axhline(run.metrics["valid/mrr"], color=color, linestyle="--", linewidth=1)
    _scale(axes, seconds)


def _against(section: Section, key: str, axes: Axes) -> None:
    for row, color in colors(section).items():
        _points(axes, [row.mean(key).value], [row.mean(f"{section.split}/mrr")], color, markersize=7)
    axes.margins(0.1)
    _scale(axes, [row.mean(key).value for row in section.rows])


def _sensitivity(rows: list[Row], key: str, axes: Axes) -> None:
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
        color = PALETTE[0] if len(line) > 1 or len(lines) == len(rows) else GREY
        _points(axes, [place[row.difference[key]] for row in line], [row.mean("valid/mrr") for row in line], color)
