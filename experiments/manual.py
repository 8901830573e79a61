"""The manual's tables of figures, made from recorded rows.

A page asks for one with two lines, `<!-- table: NAME KEYWORD=VALUE... -->` and `<!-- /table -->`. NAME is a function
in `TABLES`, and a value with commas is a list.
"""

import inspect
import re
import statistics
from collections.abc import Callable, Iterable

from recorded import RECORDED, Key, Row, values

from kgframework.errors import UserError, unknown
from kgframework.reporting.published import Published, best_of, published, title
from kgframework.reporting.tables import NONE, NOT_RUN, Cell, Number, Table, count, heading, mean
from kgframework.runner.config import CONF
from kgframework.runs import METRICS

Recorded = dict[Key, list[Row]]

MODELS = {path.stem for path in (CONF / "model").glob("*.yaml")}
PARTIAL = {"wikipeople": "wikipeople_partial"}  # stands in where the full benchmark has not been run
OTHER_FILES = "† Published on files that are not ours, or not known to be."
MARKS = "‡ Read at second hand. § It may have been trained on train alone."
SEEDS = "Mean ± standard deviation over seeds, with their number in brackets."


def paper(recorded: Recorded, dataset: str, split: str = "test") -> Table:
    """Each figure that the papers give for a dataset, with ours before it."""
    theirs = {model: row for model, row in published(dataset, split).items() if model in MODELS}
    metrics = [metric for metric in METRICS if any(metric in row.metrics for row in theirs.values())]
    rows = []
    for model in [*theirs, "witness", "frequency"]:
        for key in _recipes(recorded, _measured_on(recorded, dataset, model), model):
            label = _label(key) + (" (partial)" if key.dataset != dataset and key in recorded else "")
            row: list[Cell] = [label + _dagger(theirs.get(model)), _seeds(recorded, key)]
            for metric in metrics:
                row += [
                    _cell(recorded, key, f"{split}/{metric}"),
                    theirs[model].cell(metric) if model in theirs else NONE,
                ]
            rows.append(row)
    caption = f"{title(dataset)}. Paper: {', '.join(dict.fromkeys(row.source for row in theirs.values()))}."
    if dataset in PARTIAL:
        caption += f" A row marked partial was run on {PARTIAL[dataset]}, and so does not compare with the paper."
    header = ["Model", "Seeds", *(name for metric in metrics for name in (heading(metric), "Paper"))]
    return Table(header, rows, _with_footnote(caption, rows))


def models(recorded: Recorded, dataset: str, also: str = "") -> Table:
    """Every model that was run on a dataset, has a published figure there, or is in `also`, with its costs."""
    sampled = published(dataset, "test_sampled")
    theirs = sampled or published(dataset)
    names = dict.fromkeys([*(key.model for key in recorded if key.dataset == dataset), *theirs, *_list(also)])
    keys = [key for model in names for key in _recipes(recorded, dataset, model)]
    rows: list[list[Cell]] = []
    for key in _best_first(recorded, keys):
        ours = _cell(recorded, key, "test/mrr"), _cell(recorded, key, "test_sampled/mrr", NONE)
        their = theirs.get(key.model)
        figures = [*ours, their.cell() if their else NONE]
        rows.append([_label(key) + _dagger(their), _seeds(recorded, key), *figures, *_costs(recorded.get(key, []))])
    candidates = values((row for key in keys for row in recorded.get(key, [])), "test/candidates")
    if sampled:
        rows.append(["chance", NONE, _chance(int(candidates[0])) if candidates else NONE, _chance(50), *[NONE] * 6])
    header = ["Model", "Seeds", "Test MRR", heading("test_sampled/mrr"), "Paper, 50 candidates" if sampled else "Paper"]
    header += ["Epochs", "Time (s)", "Memory (MB)", "Parameters", "Hardware"]
    return Table(header, rows, _with_footnote(f"{title(dataset)}.", rows)).without_empty_columns()


def best(recorded: Recorded, model: str, datasets: str) -> Table:
    """A model against the best published MRR, and against the best of our other models."""
    rows: list[list[Cell]] = []
    for dataset in _list(datasets):
        key = Key(_measured_on(recorded, dataset, model), model)
        theirs = [best_of(published(dataset, refit=refit)) for refit in (False, True)]
        differs = any(their and (key.dataset != dataset or not their.same_files) for their in theirs)
        row: list[Cell] = [title(key.dataset) + " †" * differs, _seeds(recorded, key), _cell(recorded, key, "test/mrr")]
        rivals = [k for k in recorded if k.dataset == key.dataset and k.model != model and not k.variant]
        rival = [f"{_cell(recorded, k, 'test/mrr')} {_label(k)}" for k in _best_first(recorded, rivals)]
        rows.append([*row, *map(_cited, theirs), rival[0] if rival else NONE])
    header = ["Dataset", "Seeds", f"{model}, trained on train", "Best published, on train"]
    header += ["Best published, on train and valid", "Our best other model"]
    return Table(header, rows, _with_footnote(f"Test MRR against all entities, over every slot. {MARKS}", rows))


def _cited(their: Published | None) -> str:
    if their is None:
        return NONE
    return f"{their.cell()} {title(their.model)}" + " ‡" * their.second_hand + " §" * (their.trained_on == "unknown")


def matrix(recorded: Recorded, models: str, datasets: str, figure: str = "test/mrr") -> Table:
    """One figure, with a row per dataset and a column per model."""

    def cell(key: Key) -> str:
        found = values(recorded.get(key, []), _checked(figure))
        return f"{mean(found)} ({len(found)})" if found else NOT_RUN

    rows = [[title(name), *(cell(Key(name, model)) for model in _list(models))] for name in _list(datasets)]
    return Table(["Dataset", *_list(models)], rows, f"{heading(figure)}. {SEEDS}")


def runs(
    recorded: Recorded, models: str = "", datasets: str = "", without: str = "", figures: str = "test/mrr"
) -> Table:
    """The runs with default settings that have any of these figures. `without` names datasets to leave out."""
    columns = [_checked(name) for name in _list(figures)]
    keys = [key for key in _chosen(recorded, models, datasets) if not key.variant and key.dataset not in _list(without)]
    rows = [
        [title(key.dataset), _label(key), _seeds(recorded, key), *(_cell(recorded, key, c, NONE) for c in columns)]
        for key in sorted(_best_first(recorded, keys), key=lambda key: key.dataset)
        if any(values(recorded[key], column) for column in columns)
    ]
    return Table(["Dataset", "Model", "Seeds", *map(heading, columns)], rows)


def ablation(recorded: Recorded, models: str = "", datasets: str = "") -> Table:
    """Each run with changed settings, under the run that it departs from."""
    varied = [key for key in _chosen(recorded, models, datasets) if key.variant]
    rows: list[list[Cell]] = []
    for key in sorted({*varied, *(key._replace(variant="") for key in varied)}, key=lambda key: (key.model, key)):
        ours, base = (_cell(recorded, k, "test/mrr") for k in (key, key._replace(variant="")))
        change: Cell = NONE
        if key.variant and isinstance(ours, Number) and isinstance(base, Number):
            change = Number(ours.value - base.value, form="+.3f")
        their, sampled = (published(key.dataset, s, key.variant).get(key.model) for s in ("test", "test_sampled"))
        row: list[Cell] = [_label(key) + _dagger(their or sampled), title(key.dataset), key.variant or "default"]
        row += [_seeds(recorded, key), ours, change, their.cell() if their else NONE]
        rows.append([*row, _cell(recorded, key, "test_sampled/mrr", NONE), sampled.cell() if sampled else NONE])
    header = ["Model", "Dataset", "Settings", "Seeds", "Test MRR", "Change", "Paper"]
    header += [heading("test_sampled/mrr"), "Paper, 50 candidates"]
    return Table(header, rows, _with_footnote("", rows)).without_empty_columns()


TABLES: dict[str, Callable[..., Table]] = {f.__name__: f for f in (paper, models, best, matrix, runs, ablation)}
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


def _measured_on(recorded: Recorded, dataset: str, model: str) -> str:
    candidates = dataset, PARTIAL.get(dataset, dataset)
    return next((name for name in candidates if _recipes(recorded, name, model)[0] in recorded), dataset)


def _recipes(recorded: Recorded, dataset: str, model: str) -> list[Key]:
    """A model's runs with default settings, or the key of the one that is missing."""
    return [key for key in recorded if key[:2] == (dataset, model) and not key.variant] or [Key(dataset, model)]


def _best_first(recorded: Recorded, keys: Iterable[Key]) -> list[Key]:
    return sorted(keys, key=lambda key: -statistics.fmean(values(recorded.get(key, []), "test/mrr") or [0]))


def _label(key: Key) -> str:
    return key.model if key.recipe == "fast" else f"{key.model}, recipe={key.recipe}"


def _dagger(their: Published | None) -> str:
    return " †" if their and not their.same_files else ""


def _with_footnote(caption: str, rows: list[list[Cell]]) -> str:
    return f"{caption} {OTHER_FILES}" if any(str(row[0]).endswith("†") for row in rows) else caption


def _seeds(recorded: Recorded, key: Key) -> Cell:
    return count(len(recorded[key])) if key in recorded else NONE


def _cell(recorded: Recorded, key: Key, column: str, missing: str = NOT_RUN) -> Cell:
    found = values(recorded.get(key, []), column)
    return mean(found, ".3f" if "mrr" in column or "hits" in column else ",.0f") if found else missing


def _costs(rows: list[Row]) -> list[Cell]:
    """Those of the seeds on the commonest hardware, since a mean over machines describes none."""
    if not rows:
        return [NONE] * 5
    hardware = statistics.mode(row["hardware"] for row in rows)
    rows = [row for row in rows if row["hardware"] == hardware]
    columns = "epochs", "seconds/total", "peak_memory_mb", "parameters"
    return [*(count(statistics.fmean(values(rows, column))) for column in columns), hardware]


def _chance(candidates: int) -> Number:
    """The expected reciprocal rank in a random order, with nothing filtered."""
    return Number(statistics.fmean(1 / rank for rank in range(1, candidates + 1)))
