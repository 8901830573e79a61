"""A table, and its Markdown, LaTeX and CSV forms. Text stays text in each."""

import re
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, zip_longest
from pathlib import Path

from kgframework.files import replacing, write_csv

NOT_RUN, NONE = "not run", "–"
GROUPS = {"subject_object": "of subject and object", "other": "of other slots"}


@dataclass(frozen=True)
class Number:
    """A number, with its sample standard deviation if it is the mean of several.

    >>> print(mean([0.5, 0.7]), mean([0.5]), Number(12345, form=",.0f"), sep="; ")
    0.600 ± 0.141; 0.500; 12,345
    """

    value: float
    spread: float | None = None
    form: str = ".3f"
    best: bool = False

    def __str__(self) -> str:
        return f"{self.value:{self.form}}" + ("" if self.spread is None else f" ± {self.spread:{self.form}}")


Cell = str | Number


def mean(values: Iterable[float], form: str = ".3f") -> Number:
    values = list(values)
    return Number(statistics.fmean(values), statistics.stdev(values) if len(values) > 1 else None, form)


def count(value: float) -> Number:
    return Number(value, form=",.0f")


def heading(key: str) -> str:
    """
    >>> heading("hits@1"), heading("test/mrr"), heading("test_sampled/u_ent/mrr")
    ('Hits@1', 'Test MRR', 'MRR u_ent, 50 candidates')
    >>> heading("test_roles/mrr"), heading("valid_roles_sampled/mrr")
    ('Role MRR', 'Valid role MRR, 50 candidates')
    """
    *parts, metric = key.split("/")
    split, *kinds = parts[0].split("_") if parts else [""]  # as in test_roles_sampled
    asked = [kind.removesuffix("s") for kind in kinds if kind != "sampled"]
    words = [" ".join(asked if kinds and split == "test" else [split, *asked]).capitalize()]
    words += ["MRR" if metric == "mrr" else metric.capitalize(), *(GROUPS.get(part, part) for part in parts[1:])]
    return " ".join(words).strip() + ", 50 candidates" * ("sampled" in kinds)


@dataclass(frozen=True)
class Table:
    header: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    caption: str = ""
    title: str = ""
    groups: Sequence[str] = ()  # for each column, a heading that it shares with its neighbours

    @property
    def columns(self) -> list[str]:
        """The full name of each column."""
        return [f"{group} {name}".strip() for group, name in zip_longest(self.groups, self.header, fillvalue="")]

    @property
    def numeric(self) -> list[bool]:
        """Which columns hold numbers, and so are set flush right."""
        return [any(isinstance(row[i], Number) for row in self.rows) for i in range(len(self.header))]

    @property
    def spreads(self) -> list[bool]:
        """Which columns hold a spread."""
        return [any(getattr(row[i], "spread", None) is not None for row in self.rows) for i in range(len(self.header))]

    def with_best(self, columns: Iterable[str]) -> "Table":
        """Mark the highest number in each of these columns, if it holds more than one."""
        rows = [list(row) for row in self.rows]
        for i in {i for name in columns for i, other in enumerate(self.header) if other == name}:
            numbers = [(row, cell) for row in rows if isinstance(cell := row[i], Number)]
            top = max((cell.value for _, cell in numbers), default=None)
            for row, cell in numbers:
                row[i] = replace(cell, best=len(numbers) > 1 and cell.value == top)
        return replace(self, rows=rows)

    def without_empty_columns(self) -> "Table":
        keep = [i for i in range(len(self.header)) if any(row[i] not in ("", NONE) for row in self.rows)]
        return replace(self, header=[self.header[i] for i in keep], rows=[[row[i] for i in keep] for row in self.rows])

    def markdown(self) -> str:
        def line(cells: Iterable[Cell]) -> str:
            return f"| {' | '.join(map(_markdown, cells))} |"

        rule = "|" + "".join("--:|" if numeric else "---|" for numeric in self.numeric)
        caption = ["", _markdown(self.caption)] if self.caption else []
        return "\n".join([line(self.columns), rule, *map(line, self.rows), *caption]) + "\n"

    def latex(self, label: str) -> str:
        """Needs the package booktabs. With graphicx loaded, a table that is wider than the text shrinks to fit."""

        def line(cells: Iterable[Cell]) -> str:
            return " & ".join(map(_latex, cells)) + r" \\"

        caption = f"{self.title}{'' if self.title.endswith('?') else '.'} {self.caption}"
        columns = "".join("r" if numeric else "l" for numeric in self.numeric)
        lines = [
            r"\begin{table}",
            r"\centering",
            rf"\caption{{{_latex(caption)}}}\smallskip",
            rf"\label{{tab:{label.encode('ascii', 'replace').decode()}}}",
            r"\providecommand{\resizebox}[3]{#3}",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            rf"\begin{{tabular}}{{{columns}}}",
            r"\toprule",
            *_latex_groups(self.groups),
            line(self.header),
            r"\midrule",
        ]
        return "\n".join([*lines, *map(line, self.rows), r"\bottomrule", r"\end{tabular}}", r"\end{table}"]) + "\n"

    def write(self, folder: Path, name: str) -> None:
        """As `name` with .md, .tex and .csv. The last is unrounded, and gives each spread a column of its own."""
        for suffix, text in ("md", self.markdown()), ("tex", self.latex(name)):
            with replacing(folder / f"{name}.{suffix}") as file:
                file.write(text)
        header: list[str] = []
        columns: list[list[object]] = []
        for label, numeric, spread, *cells in zip(self.columns, self.numeric, self.spreads, *self.rows, strict=True):
            header.append(label)
            columns.append([cell.value if isinstance(cell, Number) else None if numeric else cell for cell in cells])
            if spread:
                header.append(f"{label} spread")
                columns.append([getattr(cell, "spread", None) for cell in cells])
        write_csv(folder / f"{name}.csv", header, zip(*columns, strict=True))


def _markdown(cell: Cell) -> str:
    r"""
    >>> print(_markdown("<b>a|b_c _d_ $5"))
    \<b\>a\|b_c \_d\_ \$5
    """
    if isinstance(cell, Number):
        return f"**{cell}**" if cell.best else str(cell)
    inside_a_word = r"(?<=[^\W_])_(?=[^\W_])"  # there an underscore means nothing
    return re.sub(rf"[\\`*\[\]<>|$&~]|(?!{inside_a_word})_", r"\\\g<0>", " ".join(cell.split()))


_LATEX = {character: rf"\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    "[": "{[}",  # after a row's \\ these two would be read as its options
    "*": "{*}",
    "±": r"$\pm$",
    "⁻": "$^-$",
}


def _latex_groups(groups: Sequence[str]) -> list[str]:
    """A row of headings that each span their columns, and the rules under them."""
    cells, rules = [], []
    for group, members in groupby(enumerate(groups, 1), key=lambda member: member[1]):
        columns = [column for column, _ in members]
        cells.append(rf"\multicolumn{{{len(columns)}}}{{c}}{{{_latex(group)}}}")
        rules += [rf"\cmidrule(lr){{{columns[0]}-{columns[-1]}}}"] if group else []
    return [" & ".join(cells) + r" \\", " ".join(rules)] if groups else []


def _latex(cell: Cell) -> str:
    text = " ".join(str(cell).split()).translate(str.maketrans(_LATEX))
    return rf"\textbf{{{text}}}" if isinstance(cell, Number) and cell.best else text
