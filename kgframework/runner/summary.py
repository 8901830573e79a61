"""The tables that close a run and a sweep in the terminal."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table

from kgframework.terminal import printable

METRICS = {"mrr": "MRR", "hits@1": "Hits@1", "hits@3": "Hits@3", "hits@10": "Hits@10"}
ARITIES_SHOWN, TRIALS_SHOWN = 8, 5


def _table(first: str, *numbers: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    table.add_column(first, overflow="fold")
    for name in numbers:
        table.add_column(name, justify="right", no_wrap=True)
    return table


def show(*parts: Table | str) -> None:
    console = Console(markup=False, highlight=False, emoji=False)  # names stay text
    for part in parts:
        if isinstance(part, str):
            console.print(printable(part), soft_wrap=True)
        else:
            console.print(part)


def show_run(result: dict[str, Any], folder: Path) -> None:
    table = _table("", *METRICS.values(), "queries")

    def add(label: str, figures: Mapping[str, Any], style: str | None = None) -> None:
        table.add_row(label, *(f"{figures[key]:.4f}" for key in METRICS), f"{figures['queries']:,}", style=style)

    last = "test" if "test" in result else "valid"
    for name in ("valid", "test")[: 1 + (last == "test")]:
        add(name, result[name], "bold" if name == last else None)
        if name in result.get("floor", {}) and result["model"] != "frequency":
            add("  frequency floor", result["floor"][name], "dim")
        if "lookup" in result[name]:
            add("  best-column look-up", result[name]["lookup"], "dim")
    if "other" in (kinds := result[last].get("by_kind", {})) and "by_column" not in result[last]:
        add(f"{last}, subject and object", kinds["subject_object"])
        add(f"{last}, other slots", kinds["other"])
    arities = sorted(result[last]["by_arity"].items(), key=lambda item: int(item[0]))
    for arity, figures in arities[:ARITIES_SHOWN]:
        add(f"{last}, arity {arity}", figures)
    if len(arities) > ARITIES_SHOWN:
        table.add_row(f"  and {len(arities) - ARITIES_SHOWN} more arities")
    for name in result:
        if name.startswith(f"{last}_") and "mrr" in result[name]:
            add(name.replace("_", ", "), result[name])
    epochs = f"best at epoch {result['best_epoch']} of {result['epochs']}, " if result["epochs"] else ""
    show(
        f"\n{result['model']} on {result['dataset']}, seed {result['seed']}: {result['parameters']:,} parameters, "
        f"{epochs}{result['seconds']['total']:,.1f} s",
        f"Ranks: {result['protocol']}",
        table,
        *([_by_column(result[last], last)] if "by_column" in result[last] else []),
        f"Run folder: {folder}",
    )


def _by_column(metrics: dict[str, Any], name: str) -> Table:
    table, lookup = (
        _table(f"{name}, column", "MRR", "Hits@1", "look-up MRR", "look-up Hits@1", "queries"),
        metrics.get("lookup"),
    )
    for column, own in sorted(metrics["by_column"].items()):
        parts = own, lookup and lookup["by_column"][column]
        cells = (f"{part[key]:.4f}" if part else "" for part in parts for key in ("mrr", "hits@1"))
        table.add_row(printable(column), *cells, f"{own['queries']:,}")
    return table


def show_sweep(jobs: Sequence[tuple[list[str], dict[str, Any] | None, str]]) -> None:
    """`jobs` are overrides, a result and a note each. A row is named by the overrides that set it apart."""
    shared = set.intersection(*(set(overrides) for overrides, *_ in jobs))
    table = _table("job", "valid MRR", "test MRR", "seconds", "")
    for overrides, result, note in jobs:
        name = " ".join(override for override in overrides if override not in shared) or "the only one"
        if result is None:
            table.add_row(name, "unfinished", style="red")
        else:
            test = f"{result['test']['mrr']:.4f}" if "test" in result else ""
            table.add_row(name, f"{result['valid']['mrr']:.4f}", test, f"{result['seconds']['total']:,.1f}", note)
    show(table)


def show_search(trials: Sequence[tuple[int, float, list[str]]], *lines: str) -> None:
    """`trials` are a number, a validation MRR and overrides each, best first."""
    table = _table("settings", "trial", "valid MRR")
    for number, mrr, overrides in trials[:TRIALS_SHOWN]:
        table.add_row(" ".join(overrides), str(number), f"{mrr:.4f}")
    show(table, *lines)
