"""Step 2: what each column is. The options say so, else the header, else evidence that leaves no doubt."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from difflib import get_close_matches

import torch

from kgframework.data.named import as_sentence
from kgframework.data.readers.convert import shapes
from kgframework.data.readers.rows import ENOUGH, Rows
from kgframework.data.values import spelling
from kgframework.errors import UserError, unknown
from kgframework.names import Vocabulary
from kgframework.reading import LEFT_OUT, TRIPLE, Reading

Lines = list[list[str]]

TOP = 12  # rows among which a header is looked for
SAMPLE = 8000  # rows from the start, and as many from all over the file, by which it is judged

# What headers call the subject and the object, surest first, and the relation.
_ENDS = ("subject object", "head tail", "node1 node2", "source target", "src dst", "entity1 entity2", "from to")
_SHORT_ENDS = ("subj obj", "s o", "h t", "start end", "entity value")  # these count only beside a sure relation
_RELATIONS = ("relation", "predicate", "relationship", "rel", "property", "verb", "p", "r")
_EDGE_TYPES = ("label", "type")


def settle(rows: Rows, stated: Reading, notes: list[str]) -> Reading:
    """The layout of a file of training facts."""
    if rows.format in ("rdf", "wikidata"):
        return replace(stated, format=rows.format, columns=())
    numbers, lines = _sample(rows)
    format, named = stated.format, _named_row(rows, lines, stated.columns)
    at, sure = _header(lines) if named is None else (named, True)
    if format in ("tuples", "triples", "statements") and not stated.columns and named is None:
        if at is not None and sure:
            notes.append(
                f"Row {numbers[at]} looks like a header, and was read as a fact. If it is one, give --columns."
            )
        elif (evident := _evident(lines)) and (evident == "tuples") != (format == "tuples") and len(lines) >= ENOUGH:
            notes.append(f"{rows.name} was read as {format}, as stated, though it looks like {evident}.")
        return _ignoring(_by_place(stated, lines), rows)
    if stated.columns:
        at = at if sure else None
    elif format == "table":
        at = at or 0
    elif named is None:
        evident = _evident(lines[at + 1 :] if at is not None else lines, by_counts=not sure)
        uneven = len({*map(len, lines[at or 0 :])}) > 1 and not any("" in line for line in lines)
        if at is None or (evident and (len(lines[at]) == 3 or uneven)):  # wide rows of one length make a table
            alone = all(sum(line[c : c + 1] == [word] for line in lines) == 1 for c, word in enumerate(lines[0][:3]))
            if not evident or sure or alone:
                raise _doubt(rows, lines, 0 if evident and at is None else at)
            return _ignoring(replace(stated, format=evident), rows)

    reading = replace(stated, header=tuple(lines[at]), header_row=numbers[at]) if at is not None else stated
    if at:
        notes.append(f"The header is row {reading.header_row}, and the rows above it were left out.")
    return _ignoring(_by_name(reading, rows, lines[at or 0 :]), rows)


def follow(rows: Rows, like: Reading, vocabulary: Vocabulary, notes: list[str], asking: bool = False) -> Reading:
    """The layout of a further file: other splits, support facts or, if `asking`, questions."""
    plain = replace(like, header=(), header_row=0)
    if rows.format in ("rdf", "wikidata"):
        return replace(plain, format=rows.format, columns=(), table=False)
    numbers, lines = _sample(rows)
    known = {role.lower(): role for role in (*vocabulary.roles, *like.columns) if not role.isdecimal()}
    known |= {word.lower(): meaning for word, meaning in zip(like.header, like.columns, strict=False) if word}
    hits = [sum(word.lower() in known for word in line) for line in lines[:TOP]]
    named, needs_header = _named_row(rows, lines), like.table and (like.header or not like.columns)
    header = lines[at := hits.index(max(hits)) if named is None else named]
    if named is None and hits[at] < (1 if needs_header else 0.6 * len(header)):
        if needs_header:
            raise rows.error(numbers[0], f"expected a header with roles, such as {vocabulary.roles[0]!r}")
        # The known relations show which way round this file is written.
        places = {c for line in lines for c, word in enumerate(line) if word in vocabulary.relations}
        moved = "relation" in like.columns and places and like.columns.index("relation") not in places
        if not (like.by_place or moved) and (not like.header or max(map(len, lines)) == len(like.columns)):
            return plain
        tuples = _by_place(replace(plain, format="tuples", table=False), lines, vocabulary)
        if places & {0, 1} == {0} or (like.format == "tuples" and (tuples.columns or places & {0, 1} != {1})):
            return tuples
        return replace(plain, format="statements", columns=(), table=False)

    reading = replace(like, format=rows.format, columns=(), header=tuple(header), header_row=numbers[at])
    meanings = [known.get(word.lower(), word if rows.format else word.lower()) or LEFT_OUT for word in header]
    if like.table or {"subject", "object"} <= {*meanings} or not _graph_header(header):
        reading = replace(reading, columns=tuple(meanings), format="table" if like.table else None)
    elif like.format == "tuples":
        reading = replace(reading, format="tuples")
    reading, left_out = _by_name(reading, rows, lines[at:]), {word.lower() for word in (*like.carried, *like.ignore)}
    if asking:  # a column that is near to a role is a slip, which the question's own error will name
        others = [role for role in reading.columns if role.lower() not in {*known, *TRIPLE, *left_out, LEFT_OUT}]
        others = [role for role in others if not get_close_matches(role, known, cutoff=0.8) and role[-2:-1] != "_"]
        notes += [f"The model has no role {role!r}, so that column is left out." for role in others]
        left_out |= {role.lower() for role in others}
    return replace(reading, columns=tuple(LEFT_OUT if role.lower() in left_out else role for role in reading.columns))


def _sample(rows: Rows) -> tuple[list[int], Lines]:
    """Rows of at least two cells, and their numbers."""
    numbers, sizes = rows.row.unique_consecutive(return_counts=True)
    numbers = numbers[sizes > 1]
    if not len(numbers):
        raise UserError(f"{rows.name} holds no facts: no row has two cells, parted by tabs, commas or the like.")
    numbers = torch.cat([numbers[:SAMPLE], numbers[SAMPLE :: len(numbers) // SAMPLE + 1]])
    return numbers.tolist(), list(rows.lines(numbers))


def _named_row(rows: Rows, lines: Lines, columns: Sequence[str] = ()) -> int | None:
    """The row that is sure to be the header, since the source says so or since it holds the words of one."""
    if rows.headed or [word.lower() for word in lines[0]] == [word.lower() for word in columns]:
        return 0
    for at, line in enumerate(lines[:TOP]):
        if _graph_header(line):  # and is no fact that is spelled like one
            others = [other for other in lines if other != line]
            return at if sum(any(o[c : c + 1] == [word] for o in others) for c, word in enumerate(line)) < 2 else None
    return None


def _graph_header(header: Sequence[str]) -> tuple[str, ...] | None:
    """The meanings of a header that names a relation's column and its two ends, or the columns of tuples."""
    bare = [re.sub(r"[\W_]", "", word.lower()) for word in header]
    words = [re.sub("(?<=.)(id|name|type|entity|node|uri)$", "", word).replace("edge", "label") for word in bare]
    relation = next((words.index(word) for word in _RELATIONS + _EDGE_TYPES if word in words), None)
    if relation is None or len(header) < 3:
        return None
    sure = words[relation] in _RELATIONS or "startid" in bare
    ends = [pair.split() for pair in _ENDS + (_SHORT_ENDS if sure else ())]
    pair = next((pair for pair in ends if {*pair} <= {*words}), None)
    others = [column for column in range(len(header)) if column != relation]
    if relation == 0 and len(words[0]) > 1 and all(re.fullmatch(r"(e|ent|entity|arg\w*)\d*", w) for w in bare[1:]):
        return ("relation",)
    if pair is None and not (len(header) == 3 and words[relation] in _RELATIONS[:2]):
        return None
    subject, target = map(words.index, pair) if pair else others
    main = {subject: "subject", relation: "relation", target: "object"}
    roles = (f"{word.lower()}_2" if word.lower() in TRIPLE else word.lower() or LEFT_OUT for word in header)
    return tuple(main.get(column, role) for column, role in enumerate(roles))


def _by_name(reading: Reading, rows: Rows, lines: Lines) -> Reading:
    """The layout that the stated columns give, or else the header."""
    header, format, width = reading.header, reading.format, max(map(len, lines))
    named = None if format == "table" or reading.columns else _graph_header(header)
    if named == ("relation",) or (format == "tuples" and not reading.columns and not rows.format):
        return replace(reading, format="tuples", table=False)
    paired = all(re.match(r"qual|key|value|[qkv]_?\d*$", word) for word in (named or ())[3:])
    if named and named[:3] == TRIPLE and width > 3 and len(named) % 2 and paired and not rows.format:
        return replace(reading, format="statements", table=False)
    if not (named or reading.columns or rows.format) and format in ("triples", "statements"):
        return replace(reading, table=False)
    roles = tuple((word if rows.format else word.lower()) or LEFT_OUT for word in header)
    if named and rows.format:  # the keys of JSON keep their letter case
        named = tuple(meaning if meaning in TRIPLE else role for meaning, role in zip(named, roles, strict=True))
    columns = reading.columns or named or roles
    table = format == "table" or not {"subject", "object"} <= {*(reading.columns or named or ())}
    if table and format != "table" and {"relation", "predicate"} & {*columns}:
        raise UserError(
            f"{rows.name} has a column of relations. Say which are subject and object, as in --columns "
            f"{','.join([*TRIPLE, *[LEFT_OUT] * (len(columns) - 3)])}, or make every column a role with --format table."
        )
    format = "table" if table else "statements" if {*columns} - {*TRIPLE, LEFT_OUT} else "triples"
    return replace(reading, format=rows.format or format, columns=columns, table=table)


def _by_place(reading: Reading, lines: Lines, vocabulary: Vocabulary | None = None) -> Reading:
    """Tuples may have an id in front, as in one copy of JF17K: all different, and alike but for a number."""
    ids = {line[0] for line in lines}
    numbered = len(ids) == len(lines) >= 10 and len({word.rstrip("0123456789") for word in ids}) == 1
    if reading.format != "tuples" or not numbered or (vocabulary and lines[0][0] in vocabulary.relations):
        return replace(reading, columns=())
    before_relations = min(map(len, lines)) > 3 and 2 * len({line[1] for line in lines}) <= len(lines)
    return replace(reading, columns=(LEFT_OUT,) if before_relations else ())


def _ignoring(reading: Reading, rows: Rows) -> Reading:
    """A name in `ignore` is that of the header or of `columns`. A key takes the keys nested in it along."""
    columns, names = list(reading.columns), [*enumerate(reading.header), *enumerate(reading.columns)]
    for word in reading.ignore:
        found = [at for at, name in names if f"{name.lower()}.".startswith(f"{word.lower()}.") and at < len(columns)]
        if not found:
            raise unknown(f"column of {rows.name} to ignore:", word, [name for _, name in names])
        columns = [LEFT_OUT if at in found else name for at, name in enumerate(columns)]
    return replace(reading, columns=tuple(columns))


def _header(lines: Lines) -> tuple[int | None, bool]:
    """The row whose words are too unlike those below them to be a fact, and whether none of them comes again."""
    columns = [Counter(line[c] for line in lines if line[c:] and line[c]) for c in range(max(map(len, lines[:TOP])))]
    rare = [sum(n == 1 for n in column.values()) / max(column.total(), 1) for column in columns]
    numeric = [sum(map(bool, map(spelling, column))) >= max(2, 0.7 * (len(column) - 1)) for column in columns]
    found, above = [], 0
    for at, line in enumerate(lines[: min(TOP, len(lines) - 1)]):
        cells = [(c, word) for c, word in enumerate(line) if word]
        copies = lines.count(line)  # files that were joined repeat their header
        once = [(c, word) for c, word in cells if columns[c][word] <= copies]
        chance = math.prod(min(rare[c], 0.009) if numeric[c] and not spelling(word) else rare[c] for c, word in once)
        alone = len(once) == len(cells) and copies < 0.1 * len(lines) + 1
        if len(cells) > above and (chance < 0.01 if alone else chance < 0.001 and 3 * len(once) >= 2 * len(cells)):
            words = not any(spelling(word) for _, word in cells)
            found.append((len(cells), words, at if chance < 1e-4 else -at, at, alone and chance < 0.002))
        elif not alone:
            above = max(above, len(cells))
    return max(found)[3:] if found else (None, False)


def _evident(lines: Lines, by_counts: bool = True) -> str | None:
    """Tuples, triples or statements, if the first or the second column clearly holds the relations."""
    lines = [line for line in lines if len(line) > 2]
    widths = Counter(map(len, lines))
    first, second, third = ({line[c] for line in lines} for c in range(3))
    ragged = len(widths) > 1 and max(widths.values()) < 0.99 * len(lines)

    def holds_relations(column: int, other: set[str], fewer: int) -> bool:
        own = (first, second)[column]
        few = by_counts and fewer * len(own) <= len(other) and len(own) * (2 if column else fewer) <= len(third)
        if 2 * len(own) > len(lines) or not lines or "" in own | other:
            return False
        if any(map(spelling, own)):  # relations and entities may both be numbered from 0, so only counts tell
            return few and 3 * len(own) <= len(third) and all(map(str.isdecimal, own | other))
        if sum(line[column] in other or line[column] in third for line in lines) > 0.02 * len(lines):
            return False
        arity_follows = ragged and len({(line[column], len(line)) for line in lines}) == len(own)
        return few or arity_follows or sum(line[1 - column] in third for line in lines) > 0.1 * len(lines)

    tuples, statements = holds_relations(0, second, 8), holds_relations(1, first, 3)
    if tuples:
        return None if statements and not ragged else "tuples"
    if not statements or sum(n for width, n in widths.items() if width % 2) < 0.9 * len(lines):
        return None
    keys = {key for line in lines for key in line[3::2]}
    if any(map(spelling, keys)) or 2 * len(keys & (first | third)) > len(keys):
        return None
    # Five columns in every row may as well be a triple and two more roles.
    return "triples" if not keys else "statements" if ragged or 3 in widths or len(keys) == 1 else None


def _doubt(rows: Rows, lines: Lines, header: int | None) -> UserError:
    line = lines[0 if header is None else header + 1]
    more = [f"role{column + 1}" for column in range(max(map(len, lines)))]
    layouts = [[*TRIPLE, *more[3:]], ["subject", "object", "relation", *more[3:]], [LEFT_OUT, *TRIPLE, *more[4:]]]
    layouts = [columns for columns in [["subject", "object"], *layouts] if len(columns) == len(more)]
    options = {f"--format {name}": Reading(name) for name in ("tuples", "triples" if len(line) == 3 else "statements")}
    options |= {f"--columns {','.join(columns)}": Reading("statements", tuple(columns)) for columns in layouts}
    options[f"--columns {','.join(more)}"] = Reading("table", tuple(more), table=True)
    shown = []
    for option, reading in options.items():
        cells = [(c, word) for c, word in enumerate(line) if word and reading.columns[c : c + 1] != (LEFT_OUT,)]
        with suppress(ValueError):
            for signature, places in shapes(reading, cells):
                shown.append(f"  {option}\n      {as_sentence((signature, [cells[at][1] for at in places]))}")
    shown.append(f"  --format table\n      the header is {', '.join(lines[header or 0])}")
    cause = "may start with a header or with a fact" if header is not None or len(lines) < 3 else "has no clear header"
    return UserError(
        f"Cannot tell how to read {rows.name}: it {cause}, and its rows fit several layouts. Choose the one that reads "
        "its first row rightly, with your own words for the roles (in training, dataset.format= or dataset.columns=):\n"
        + "\n".join(shown)
    )
