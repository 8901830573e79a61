"""The manual's tables of figures, made from recorded rows.

A page asks for one with two lines, `<!-- table: NAME KEYWORD=VALUE... -->` and `<!-- /table -->`. NAME is a function
in `TABLES`, and a value with commas is a list.
"""

import csv
import inspect
import io
import re
import statistics
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

import yaml
from recorded import RECORDED, Key, Row, values

from kgframework.errors import UserError, unknown
from kgframework.reporting.published import Published, all_published, best_of, published, title
from kgframework.reporting.tables import NONE, Cell, Number, Table, count, heading, mean
from kgframework.runs import METRICS

Recorded = dict[Key, list[Row]]

DEPARTURES = yaml.safe_load(Path(__file__).with_name("departures.yaml").read_bytes())
STANDS_FOR = {"wikipeople_partial": "wikipeople"}  # whose published results are shown beside it
MARKS = {
    "†": "Published on files that are not ours, or not known to be.",
    "‡": "Read at second hand.",
    "§": "It may have been trained on train alone.",
    "¶": "Pretrained on other graphs, and not trained on this one.",
}
LETTERS = "ᵃᵇᶜᵈᵉᶠᵍʰⁱʲᵏˡᵐⁿᵒᵖ"


def best(recorded: Recorded, model: str, datasets: str) -> Table:
    """A model against the best published MRR and our best other model. `NAME/subject_object` ranks those slots."""
    rows: list[list[Cell]] = []
    for entry in _list(datasets):
        dataset, _, slots = entry.partition("/")
        split = f"test/{slots}".rstrip("/")
        keys = Key(dataset, model), Key(dataset, model, "pretrained"), Key(dataset, model, refit="yes")
        trained, pretrained, refit = (_cell(recorded, key, f"{split}/mrr") for key in keys)
        theirs = [best_of(published(STANDS_FOR.get(dataset, dataset), split, refit=on)) for on in (False, True)]
        cited = [f"{their.cell()} {title(their.model)}{_marks(their, dataset)}" if their else NONE for their in theirs]
        rivals = [key for key in recorded if key.dataset == dataset and key.model != model and not key.refit]
        found = [(_cell(recorded, key, f"{split}/mrr"), key) for key in _best_first(recorded, rivals)]
        rival = next(
            (f"{mrr} {_label(k)}" + " with other settings" * bool(k.variant) for mrr, k in found if mrr != NONE), NONE
        )
        if {trained, pretrained, refit} != {NONE}:
            name = title(dataset) + ", subject and object" * bool(slots)
            rows.append([name, trained, pretrained, rival, cited[0], refit, cited[1]])
    header = ["Dataset", model, f"{model}, pretrained", "Our best other model", "Best published, on train"]
    header += [f"{model}, refit", "Best published, on train and valid"]
    return _with_footnotes(Table(header, rows, "Test MRR against all entities, over every slot unless marked."))


def matrix(recorded: Recorded, models: str, datasets: str, figure: str = "test/mrr", refit: str = "") -> Table:
    """One metric, with a row per model that has it and a column per dataset, and the published value in brackets.

    Where the default settings have not been run, a run with others stands in, and a footnote gives them.
    """
    split, _, metric = _checked(figure).rpartition("/")
    letters: dict[str, str] = {}

    def cell(key: Key) -> str:
        key = min((run for run in recorded if run._replace(variant="") == key), default=key)
        ours = _cell(recorded, key, figure)
        if key.variant and ours != NONE:
            ours = f"{ours} {letters.setdefault(key.variant, LETTERS[len(letters)])}"
        their = published(STANDS_FOR.get(key.dataset, key.dataset), split, refit=bool(refit)).get(key.model)
        if ours == NONE or not their or metric not in their.metrics:
            return str(ours)
        return f"{ours} ({their.cell(metric)}{'†' * _other_files(their, key.dataset)})"

    cells = {model: [cell(Key(name, model, refit=refit)) for name in _list(datasets)] for model in _list(models)}
    rows = [[model, *row, DEPARTURES.get(model, NONE)] for model, row in cells.items() if set(row) != {NONE}]
    header = ["Model", *map(title, _list(datasets)), "Departs from its paper in"]
    notes = "".join(f" {letter} With {variant}." for variant, letter in letters.items())
    return _with_footnotes(Table(header, rows, f"{heading(figure)}, with the published value in brackets.{notes}"))


def runs(
    recorded: Recorded, models: str = "", datasets: str = "", without: str = "", figures: str = "test/mrr"
) -> Table:
    """The runs with default settings that have any of these figures. `without` names datasets to leave out."""
    columns = [_checked(name) for name in _list(figures)]
    keys = [key for key in _chosen(recorded, models, datasets) if not key.variant and key.dataset not in _list(without)]
    rows = [
        [title(key.dataset), _label(key), _seeds(recorded, key), *(_cell(recorded, key, c) for c in columns)]
        for key in sorted(_best_first(recorded, keys), key=lambda key: key.dataset)
        if any(values(recorded[key], column) for column in columns)
    ]
    return Table(["Dataset", "Model", "Seeds", *map(heading, columns)], rows)


def ablation(recorded: Recorded, models: str = "", datasets: str = "") -> Table:
    """Each run with changed settings, under the run of the same model that it departs from."""
    varied = [key for key in _chosen(recorded, models, datasets) if key.variant]
    rows: list[list[Cell]] = []
    for key in sorted({*varied, *(key._replace(variant="") for key in varied)}, key=lambda key: (key.model, key)):
        ours, base = (_cell(recorded, k, "test/mrr") for k in (key, key._replace(variant="")))
        change: Cell = NONE
        if key.variant and isinstance(ours, Number) and isinstance(base, Number):
            change = Number(ours.value - base.value, form="+.3f")
        their, sampled = (published(key.dataset, s, key.variant).get(key.model) for s in ("test", "test_sampled"))
        row: list[Cell] = [
            _label(key),
            title(key.dataset),
            key.variant or "default",
            _seeds(recorded, key),
            ours,
            change,
        ]
        cited = [f"{row.cell()}{_marks(row, key.dataset)}" if row else NONE for row in (their, sampled)]
        rows.append([*row, cited[0], _cell(recorded, key, "test_sampled/mrr"), cited[1]])
    header = ["Model", "Dataset", "Settings", "Seeds", "Test MRR", "Change", "Paper"]
    return _with_footnotes(Table([*header, heading("test_sampled/mrr"), "Paper, 50 candidates"], rows))


def beside_published(recorded: Recorded) -> str:
    """A CSV file's text: every published result of a model that we have run there, with ours beside it."""
    described = "dataset", "split", "model", "variant", "trained_on", "source", "second_hand", "same_files"
    writer = csv.writer(text := io.StringIO(), lineterminator="\n")
    writer.writerow(
        [*described, "our_seeds", *(f"{who}_{m}" for m in METRICS for who in ("our", "published")), "departures"]
    )
    for their in all_published():
        key = Key(their.dataset, their.model, variant=their.variant, refit="yes" * their.refit)
        ours = {metric: values(recorded.get(key, []), f"{their.split}/{metric}") for metric in METRICS}
        if ours["mrr"]:
            pairs = [(mean(ours[m]).value if ours[m] else None, their.metrics.get(m)) for m in METRICS]
            row = [*(getattr(their, name) for name in described), len(ours["mrr"])]
            writer.writerow(
                [*row, *(value and round(value, 3) for pair in pairs for value in pair), DEPARTURES.get(their.model)]
            )
    return text.getvalue()


TABLES: dict[str, Callable[..., Table]] = {f.__name__: f for f in (best, matrix, runs, ablation)}
_MARKED = re.compile(r"^(<!-- table: (.+?) *-->\n)(?:(?!<!-- table:).*\n)*?(?=<!-- /table -->)", re.MULTILINE)


def refreshed(page: str, recorded: Recorded) -> str:
    """The text of a page with each of its marked tables made anew."""

    def fill(marked: re.Match[str]) -> str:
        name, *words = marked[2].split()
        if name not in TABLES:
            raise unknown("table", name, TABLES)
        keywords = dict(word.partition("=")[::2] for word in words)
        try:
            inspect.signature(TABLES[name]).bind(recorded, **keywords)
        except TypeError as error:
            raise UserError(f"The table {marked[2]!r} is wrong: {error}.") from None
        table = TABLES[name](recorded, **keywords)
        return marked[1] + "\n" + (table.markdown() if table.rows else "Not run.\n") + "\n"

    text, filled = _MARKED.subn(fill, page)
    if filled != len(re.findall("^<!-- table:", page, re.MULTILINE)):
        raise UserError("A table's marker lacks its closing line, <!-- /table -->.")
    return text


def _list(value: str) -> list[str]:
    return value.split(",") if value else []


def _checked(figure: str) -> str:
    if figure not in RECORDED:
        raise unknown("figure", figure, RECORDED)
    return figure


def _chosen(recorded: Recorded, models: str, datasets: str) -> list[Key]:
    keys = [key for key in recorded if not models or key.model in _list(models)]
    return [key for key in keys if not datasets or key.dataset in _list(datasets)]


def _best_first(recorded: Recorded, keys: Iterable[Key]) -> list[Key]:
    return sorted(keys, key=lambda key: -statistics.fmean(values(recorded.get(key, []), "test/mrr") or [0]))


def _label(key: Key) -> str:
    return key.model + f", recipe={key.recipe}" * (key.recipe != "fast") + ", refit" * bool(key.refit)


def _other_files(their: Published, dataset: str) -> bool:
    return their.dataset != dataset or not their.same_files


def _marks(their: Published, dataset: str) -> str:
    holds = (
        _other_files(their, dataset),
        their.second_hand,
        their.trained_on == "unknown",
        their.trained_on == "other graphs",
    )
    return "".join(f" {mark}" for mark, applies in zip(MARKS, holds, strict=True) if applies)


def _with_footnotes(table: Table) -> Table:
    """The table without its empty columns, and with a note on each mark that it holds."""
    notes = [f"{mark} {note}" for mark, note in MARKS.items() if mark in str(table.rows)]
    return replace(table, caption=" ".join([table.caption, *notes]).strip()).without_empty_columns()


def _seeds(recorded: Recorded, key: Key) -> Cell:
    return count(len(recorded[key])) if key in recorded else NONE


def _cell(recorded: Recorded, key: Key, column: str) -> Cell:
    found = values(recorded.get(key, []), column)
    return mean(found, ".3f" if "mrr" in column or "hits" in column else ",.0f") if found else NONE
