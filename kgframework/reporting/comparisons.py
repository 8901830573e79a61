"""The tables of a report."""

from itertools import combinations

import numpy as np

from kgframework.reporting.published import Published, best_of, title
from kgframework.reporting.sections import Section, labelled
from kgframework.reporting.significance import DRAWS, by_fact, paired_test
from kgframework.reporting.tables import NONE, NOT_RUN, Cell, Number, Table, count, heading
from kgframework.runs import METRICS, measured

ALL_PAIRS = 5  # with more rows than this, each is tested against the leader only
KINDS = {"subject_object": "Subject and object", "other": "Other slots"}
SPREAD = "Mean ± standard deviation over seeds."


def overview(sections: list[Section]) -> Table:
    columns = [{row.label: row.mean(f"{section.split}/mrr") for row in section.rows} for section in sections]
    labels = dict.fromkeys(label for column in columns for label in column)
    header = [section.title + ("" if section.split == "test" else ", valid") for section in sections]
    rows: list[list[Cell]] = [[label, *(column.get(label, NONE) for column in columns)] for label in labels]
    caption = f"Test MRR unless marked. {SPREAD} A model's settings may differ from one dataset to the next."
    return Table(["Model", *header], rows, caption, "MRR on each dataset").with_best(header)


def for_paper(sections: list[Section]) -> Table:
    """Models by datasets by metrics, under the names that papers use."""
    columns = [(section, metric) for section in sections for metric in ("mrr", "hits@1", "hits@10")]
    cells: dict[str, list[Cell]] = {}
    for index, (section, metric) in enumerate(columns):
        for row in section.given:
            model = row.runs[0].result["model"]
            label = title(model) + row.label.removeprefix(model)
            cells.setdefault(label, [NONE] * len(columns))[index] = row.mean(f"{section.split}/{metric}")
    header = ["Model", *(heading(metric) for _, metric in columns)]
    groups = ["", *(section.title + ", valid" * (section.split != "test") for section, _ in columns)]
    caption = "Filtered ranks against all entities, on the test facts unless marked. Every model is kgframework's "
    caption += "implementation, whose manual lists its departures from the paper."
    caption += f" {SPREAD}" * any(len(section.runs) > len(section.rows) for section in sections)
    rows = [[label, *row] for label, row in cells.items()]
    return Table(header, rows, caption, "Link prediction", groups).with_best(header)


def quality(section: Section) -> Table:
    tested = any(row.has("test/mrr") for row in section.rows)
    keys = [f"{'test' if tested else 'valid'}/{metric}" for metric in METRICS] + ["valid/mrr"] * tested
    theirs = section.published() if tested else {}
    rows: list[list[Cell]] = []
    for row in section.rows:
        variant = row.label.removeprefix(row.family).strip()
        their = (theirs | section.published(variant=variant)).get(row.runs[0].result["model"]) if tested else None
        cells = [row.cell(key, missing=NOT_RUN) for key in keys]
        rows.append([row.label, count(len(row.runs)), *cells, their.cell() if their else NONE])
    caption = SPREAD if len(section.runs) > len(section.rows) else "One seed each."
    if usual := dict.fromkeys(labelled(row.family, row.usual) for row in section.rows if row.usual):
        caption += f" Where a label does not say otherwise: {'; '.join(usual)}."
    floor = section.result.get("floor", {}).get(section.split)
    if floor and all(run.result["model"] != "frequency" for run in section.runs):
        caption += f" Counting alone (frequency) has a {section.split} MRR of {floor['mrr']:.3f}."
    caption += _best_published(theirs, "MRR")
    header = ["Model", "Seeds", *map(heading, keys), "Published MRR"]
    return Table(header, rows, caption, "Quality").with_best(map(heading, keys)).without_empty_columns()


def _best_published(theirs: dict[str, Published], metric: str) -> str:
    if (best := best_of(theirs)) is None:
        return ""
    source = f"{title(best.model)}; trained on: {best.trained_on}; {best.source}" + ", second-hand" * best.second_hand
    return f" The best published {metric} on these facts is {best.cell()} ({source})."


def ablations(section: Section) -> Table:
    key = f"{section.split}/mrr"
    rows: list[list[Cell]] = []
    for full, *others in section.ablations():
        rows.append([full.label, full.mean(key), NONE])
        rows += [
            [row.label, row.mean(key), Number(row.mean(key).value - full.mean(key).value, form="+.3f")]
            for row in others
        ]
    return Table(["Model", heading(key), "Change"], rows, "Each change is from the model's first row.", "Ablations")


def breakdown(section: Section, by: str) -> Table:
    """`by` is arity, novelty or kind."""
    columns = section.breakdown(f"by_{by}")
    header = [f"Arity {name}" if by == "arity" else KINDS.get(name, name) for name in columns]
    rows = [
        [row.label, *(row.pooled(section.split, f"by_{by}", [*groups]) for groups in columns.values())]
        for row in section.rows
    ]
    sizes = (f"{sum(groups.values()):,} ({KINDS.get(name, name).lower()})" for name, groups in columns.items())
    caption = f"Queries: {'; '.join(sizes)}."
    if by == "kind":
        caption += _best_published(section.published(f"{section.split}/subject_object"), "MRR of subject and object")
    return Table(["Model", *header], rows, caption, f"{heading(f'{section.split}/mrr')} by {by}").with_best(header)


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
    sums = [np.array([fact_sums for fact_sums, _ in seeds]) for seeds in facts]
    queries, pairs = facts[0][0][1], list(combinations(range(len(tested)), 2))
    caption = f"{DRAWS:,} paired draws of the {len(queries):,} test facts, and of the seeds; "
    caption += "p is two-sided and Holm-adjusted."
    if any(len(row.runs) == 1 for row in tested):
        caption += " One seed shows nothing of a model's spread over seeds, so a verdict on it is about that run alone."
    if len(tested) > ALL_PAIRS:
        leader = max(range(len(tested)), key=lambda index: tested[index].mean("valid/mrr").value)
        pairs = [(leader, other) for other in range(len(tested)) if other != leader]
        caption += " Each row is tested against the best on validation."
    rows: list[list[Cell]] = []
    for (first, second), (*interval, p) in zip(pairs, paired_test(sums, queries, pairs), strict=True):
        cells = [Number(value, form="+.4f") for value in interval]
        one_seed = min(len(sums[first]), len(sums[second])) == 1
        above, below = ("higher with one seed", "lower with one seed") if one_seed else ("better", "worse")
        verdict = "unclear" if p >= 0.05 else above if interval[0] > 0 else below
        rows.append([tested[first].label, tested[second].label, *cells, Number(p, form=".4f"), verdict])
    header = ["Model", "Against", "MRR difference", "95% from", "95% to", "p", "At 5%"]
    return Table(header, rows, caption, "Is the difference real?")
