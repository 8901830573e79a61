"""The tables of a report."""

from itertools import combinations

import numpy as np

from kgframework.reporting.published import best_of
from kgframework.reporting.sections import Section, labelled
from kgframework.reporting.significance import DRAWS, by_fact, paired_test
from kgframework.reporting.tables import NONE, NOT_RUN, Cell, Number, Table, count, heading
from kgframework.runs import METRICS, measured

ALL_PAIRS = 5  # with more rows than this, each is tested against the leader only
SPREAD = "Mean ± standard deviation over seeds."


def overview(sections: list[Section]) -> Table:
    columns = [{row.label: row.mean(f"{section.split}/mrr") for row in section.rows} for section in sections]
    labels = dict.fromkeys(label for column in columns for label in column)
    header = [section.title + ("" if section.split == "test" else ", valid") for section in sections]
    rows: list[list[Cell]] = [[label, *(column.get(label, NONE) for column in columns)] for label in labels]
    caption = f"Test MRR unless marked. {SPREAD} A model's settings may differ from one dataset to the next."
    return Table(["Model", *header], rows, caption, "MRR on each dataset").with_best(header)


def quality(section: Section) -> Table:
    tested = any(row.has("test/mrr") for row in section.rows)
    keys = [f"{'test' if tested else 'valid'}/{metric}" for metric in METRICS] + ["valid/mrr"] * tested
    theirs = section.published if tested else {}
    rows: list[list[Cell]] = []
    for row in section.rows:
        their = theirs.get(row.runs[0].result["model"])
        cells = [row.cell(key, missing=NOT_RUN) for key in keys]
        rows.append([row.label, count(len(row.runs)), *cells, their.cell() if their else NONE])
    caption = SPREAD if len(section.runs) > len(section.rows) else "One seed each."
    if usual := dict.fromkeys(labelled(row.family, row.usual) for row in section.rows if row.usual):
        caption += f" Where a label does not say otherwise: {'; '.join(usual)}."
    floor = section.result.get("floor", {}).get(section.split)
    if floor and all(run.result["model"] != "frequency" for run in section.runs):
        caption += f" Counting alone (frequency) has a {section.split} MRR of {floor['mrr']:.3f}."
    if best := best_of(theirs):
        caption += f" The best published MRR on these files is {best.cell()} ({best.model}, {best.source})."
    header = ["Model", "Seeds", *map(heading, keys), "Published MRR"]
    return Table(header, rows, caption, "Quality").with_best(map(heading, keys)).without_empty_columns()


def breakdown(section: Section, by: str) -> Table:
    """`by` is arity or novelty."""
    parts = section.result[section.split].get(f"by_{by}", {})
    header = [f"Arity {value}" if by == "arity" else value for value in parts]
    rows: list[list[Cell]] = [[row.label, *row.breakdown(section.split, f"by_{by}").values()] for row in section.rows]
    sizes = "; ".join(f"{part['queries']:,} ({value})" for value, part in parts.items())
    table = Table(["Model", *header], rows, f"Queries: {sizes}.", f"{heading(f'{section.split}/mrr')} by {by}")
    return table.with_best(header)


def other_protocols(section: Section) -> Table:
    names = dict.fromkeys(name for run in section.runs for name in measured(run.result))
    keys = [
        f"{name}/{metric}" for name in names if name.startswith(f"{section.split}_") for metric in ("mrr", "hits@10")
    ]
    rows = [[row.label, *map(row.cell, keys)] for row in section.rows]
    caption = "Other questions or fewer candidates: these metrics do not compare with those above."
    return Table(["Model", *map(heading, keys)], rows, caption, "Other protocols").with_best(map(heading, keys))


def costs(section: Section) -> Table:
    machines = {run.hardware for run in section.runs}
    rows: list[list[Cell]] = []
    for row in section.rows:
        epochs, seconds = row.mean("epochs").value, row.mean("seconds/train").value
        rows.append(
            [
                row.label,
                count(row.mean("parameters").value),
                count(epochs),
                Number(seconds / epochs, form=",.2f") if epochs else NONE,
                Number(row.mean("seconds/test").value, form=",.2f") if row.has("test/mrr") else NONE,
                Number(row.mean("seconds/total").value, form=",.1f"),
                count(row.mean("peak_memory_mb").value),
                "; ".join(sorted({run.hardware for run in row.runs})) if len(machines) > 1 else NONE,
            ]
        )
    header = ["Model", "Parameters", "Epochs", "Epoch (s)", "Test (s)", "Whole run (s)", "Memory (MB)", "Hardware"]
    caption = (
        "Means over seeds, in wall-clock time. Memory is the peak of the tensors on a GPU, or else of the process."
    )
    caption += f" Hardware: {machines.pop()}." if len(machines) == 1 else ""
    return Table(header, rows, caption, "Cost").without_empty_columns()


def paired(section: Section) -> Table:
    tested = [row for row in section.rows if row.has("test/mrr")]
    if len(tested) < 2:
        return Table([], [])
    facts = [[by_fact(run) for run in row.runs] for row in tested]
    sums = np.array([np.mean([fact_sums for fact_sums, _ in seeds], axis=0) for seeds in facts])
    queries, pairs = facts[0][0][1], list(combinations(range(len(tested)), 2))
    caption = f"{DRAWS:,} paired draws of the {len(queries):,} test facts; p is two-sided and Holm-adjusted. "
    caption += "Reciprocal ranks are averaged over seeds first, so the interval does not cover luck in training."
    if len(tested) > ALL_PAIRS:
        leader = max(range(len(tested)), key=lambda index: tested[index].mean("valid/mrr").value)
        pairs = [(leader, other) for other in range(len(tested)) if other != leader]
        caption += " Each row is tested against the best on validation."
    rows: list[list[Cell]] = []
    for (first, second), (*interval, p) in zip(pairs, paired_test(sums, queries, pairs), strict=True):
        cells = [Number(value, form="+.4f") for value in interval]
        verdict = "unclear" if p >= 0.05 else "better" if interval[0] > 0 else "worse"
        rows.append([tested[first].label, tested[second].label, *cells, Number(p, form=".4f"), verdict])
    header = ["Model", "Against", "MRR difference", "95% from", "95% to", "p", "At 5%"]
    return Table(header, rows, caption, "Is the difference real?")
