"""From run folders to one HTML page, with its tables and its plots as files beside it."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import jinja2

from kgframework.errors import UserError
from kgframework.files import replacing
from kgframework.reporting import comparisons
from kgframework.reporting.plots import (
    Colors,
    Plot,
    assign_colors,
    cost_plots,
    legend_of,
    quality_plots,
    sensitivity_plots,
)
from kgframework.reporting.sections import Section, choices, grouped, sections
from kgframework.reporting.tables import Table
from kgframework.runs import FinishedRun, read_run, run_folders

MAPPED = 2  # how many of a section's best models get maps of their vectors


@dataclass
class Part:
    """What the page shows of a section."""

    section: Section
    name: str  # begins the names of its files
    tables: dict[str, Table] = field(default_factory=dict)
    plots: dict[str, list[Plot]] = field(default_factory=dict)
    gaps: list[str] = field(default_factory=list)  # what had to be left out, and why


class Report(NamedTuple):
    page: Path
    left_out: list[str]  # what the page lacks, and why


def report(*runs: str | Path, out: str | Path = "report", title: str = "", trust: str | None = None) -> Report:
    """Report on every finished run in or under the folders `runs`, as `kgf report` does.

    `title` heads the page and the caption of each table. `trust` names a model class from outside the package that may
    be imported, to map its vectors.
    """
    out = Path(out).expanduser()
    finished, gaps = _read(map(Path, runs))
    for folder in "tables", "plots":
        (out / folder).mkdir(parents=True, exist_ok=True)
    compared = sections(finished)
    colors, parts = assign_colors(compared), list[Part]()
    for section in compared:
        parts.append(_part(section, _file_name(section.title, [part.name for part in parts]), colors))
        if "novelty" in parts[-1].tables:
            _add_embeddings(parts[-1], trust)

    def write(table: Table, name: str) -> None:
        replace(table, title=f"{title}. {table.title}" if title else table.title).write(out / "tables", name)

    overview, images = comparisons.overview(compared), dict[Plot, str]()
    write(overview, "overview")
    write(comparisons.for_paper(compared), "paper")
    for part in parts:
        source = f"Data {part.section.result['checksum']}; {part.section.result['protocol']}."
        for name, table in part.tables.items():  # apart from the page, a table must say what it was measured on
            alone = replace(table, title=f"{part.section.title}: {table.title}", caption=f"{table.caption} {source}")
            write(alone, f"{part.name}-{name}")
        names: list[str] = []
        for plot in chain(*part.plots.values()):
            names.append(_file_name(plot.title, names))
            images[plot] = plot.save(out / "plots", f"{part.name}-{names[-1]}")

    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "."), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    page = out / "report.html"
    with replacing(page) as file:
        content = {
            "parts": parts,
            "overview": overview,
            "gaps": gaps,
            "title": title,
            "images": images,
            "colors": colors,
        }
        file.write(templates.get_template("report.html").render(content, choices=choices, legend_of=legend_of))
    return Report(page, gaps + [gap for part in parts for gap in part.gaps])


def _file_name(title: str, taken: list[str]) -> str:
    name = re.sub(r"\W+", "_", title.lower().replace("⁻", "_minus")).strip("_")[:60]
    return f"{name}_{len(taken)}" if name in taken else name


def _read(paths: Iterable[Path]) -> tuple[list[FinishedRun], list[str]]:
    runs, gaps = [], []
    for folder in run_folders(paths):
        try:
            runs.append(read_run(folder))
        except UserError as error:
            gaps.append(str(error))
    if not runs:
        raise UserError("\n".join(gaps) or "Name a run or a sweep folder.")
    return runs, gaps


def _part(section: Section, name: str, colors: Colors) -> Part:
    part = Part(section, name)
    part.gaps += [f"{run.folder} is left out: another run has its settings and seed." for run in section.repeats]
    tables = {
        "quality": comparisons.quality(section),
        "ablation": comparisons.ablations(section),
        "kind": comparisons.breakdown(section, "kind"),
        "arity": comparisons.breakdown(section, "arity"),
        "novelty": comparisons.breakdown(section, "novelty"),
        "protocols": comparisons.other_protocols(section),
        "cost": comparisons.costs(section),
    }
    try:
        tables["paired"] = comparisons.paired(section)
    except UserError as error:
        part.gaps.append(f"There is no paired test: {error}")
    part.tables = {key: table for key, table in tables.items() if table.rows and len(table.header) > 1}
    drawn = {"quality": quality_plots, "cost": cost_plots, "sensitivity": sensitivity_plots}
    part.plots = {name: list(plots(section, colors)) for name, plots in drawn.items()} | {"maps": []}
    return part


def _add_embeddings(part: Part, trust: str | None) -> None:
    from kgframework.reporting import embeddings  # torch, which a report on a fixed graph is spared

    mapped = 0
    for row, *_ in grouped(part.section.rows, lambda row: row.family).values():
        try:
            vectors = embeddings.unseen_vectors(row, trust)
        except UserError as error:
            part.gaps.append(f"There is no map of {row.label}: {error}")
            continue
        part.plots["maps"] += embeddings.maps(row, vectors)
        if "roles" in vectors:
            part.tables.setdefault("roles", embeddings.similar_roles(row, vectors["roles"]))
        mapped += bool(vectors)
        if mapped == MAPPED:
            return
