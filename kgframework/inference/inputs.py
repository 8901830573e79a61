"""What users hand to a trained model, from a file or a list: questions, further facts and candidates."""

import logging
from dataclasses import replace
from difflib import get_close_matches
from functools import cache
from operator import itemgetter
from os import PathLike
from pathlib import Path
from typing import Any

from kgframework.data.named import (
    NamedFact,
    Numbering,
    Signature,
    as_tensor,
    decode,
    from_record,
    from_statement,
    from_tuple,
)
from kgframework.data.readers.convert import Conform
from kgframework.data.readers.read import Source, read_like
from kgframework.data.readers.rows import as_name
from kgframework.data.readers.sources import as_text, read_bytes, read_rows
from kgframework.data.readers.valued import valued
from kgframework.errors import UserError
from kgframework.graph import KnowledgeGraph
from kgframework.inference.questions import ASKED, Fit, QueryParser, Question
from kgframework.names import Names, Vocabulary
from kgframework.terminal import printable

log = logging.getLogger(__name__)

Listing = Any  # a file, a data frame, or a list of what their rows would hold

NEW_NAMES = "witness and metanir take new facts and names. witness needs no training: name your file as the run."
NAMES_SHOWN = 5


def read_questions(listing: Listing, parser: QueryParser, **options: Any) -> tuple[list[Question], dict[int, str]]:
    """The questions, and what is wrong with any row that could not be read, by its place among them.

    `options` overrule those that the training file was read with.
    """
    if not has_rows(listing):
        return [item if isinstance(item, Question) else parser.parse([item]) for item in listing], {}
    bad: dict[int, str] = {}
    source = _read(listing, parser.vocabulary, _as_written, bad, options)
    part = source.parts["train"]
    if not len(source.facts):
        raise part.rows.error(*min(bad.items())) if bad else UserError(f"{part.rows.name} holds no questions.")
    read = zip(part.row.tolist(), map(Question.of, decode(source.facts, source.vocabulary)), strict=True)
    unread = zip(bad, (Question(None, tuple(line), ()) for line in part.rows.lines(as_tensor([*bad]))), strict=True)
    rows = sorted([*((row, question) for row, question in read if row not in bad), *unread], key=itemgetter(0))
    errors = {place: f"Row {row}: {bad[row]}." for place, (row, _) in enumerate(rows) if row in bad}
    return [question for _, question in rows], errors


def read_graph(listing: Listing | KnowledgeGraph, parser: QueryParser, **options: Any) -> KnowledgeGraph:
    """Whole facts. Where `parser` knows their relation and roles, they take its form. New names are logged."""
    if isinstance(listing, KnowledgeGraph):
        return listing
    if has_rows(listing):
        source = read_source(listing, parser, **options)
        return KnowledgeGraph(source.vocabulary, source.facts)
    known, trained_form = parser.vocabulary, _trained_form(parser)

    def conformed(fact: NamedFact) -> NamedFact:
        signature, order = trained_form(fact[0])
        return signature, [fact[1][slot] for slot in order]

    number = Numbering(Vocabulary(Names(), known.relations, known.roles))
    facts = number(conformed(_built(parser.parse([item]), known)) for item in listing)
    graph = KnowledgeGraph(*valued(number.vocabulary, facts, known.reading, [], known))
    _look_over("The list", graph, known)
    return graph


def read_source(listing: Listing, parser: QueryParser, **options: Any) -> Source:
    """The same for a file or a data frame, with its rows."""
    source = _read(listing, parser.vocabulary, _trained_form(parser), None, options)
    _look_over(source.parts["train"].rows.name, source, parser.vocabulary)
    return source


def _trained_form(parser: QueryParser) -> Conform:
    """Facts in another format than that of training get the trained roles. New relations and roles stay."""
    return cache(lambda given: (given not in parser.signatures and parser.fit_if_known(given)) or _as_written(given))


def _look_over(name: str, read: KnowledgeGraph | Source, known: Vocabulary) -> None:
    if not len(read.facts):
        raise UserError(f"{name} holds no facts.")
    if ASKED in new_names(read.vocabulary, known):
        raise UserError(f"{name} holds a '?' where whole facts are needed. Questions go to kgf predict --queries.")
    for sort in ("roles", "relations", "entities"):
        old = getattr(known, sort)
        if new := getattr(read.vocabulary, sort)[len(old) :]:
            log.warning(f"New {sort}: {with_matches(new, old)}.")


def with_matches(new: list[str], known: Names) -> str:
    """The first of some new names, each with any known name that it may be a slip for."""
    more = f" and {len(new) - NAMES_SHOWN:,} more" if len(new) > NAMES_SHOWN else ""
    shown = (
        f"{name!r} (near to {near!r})" if (near := nearest(name, known)) else repr(name) for name in new[:NAMES_SHOWN]
    )
    return printable(", ".join(shown) + more)


def nearest(name: str, known: Names) -> str | None:
    """Among many names, only those that start alike are compared."""
    alike = known[:] if len(known) < 5000 else [other for other in known[:] if other[:3] == name[:3]][:5000]
    by_folded = {other.casefold(): other for other in alike}
    return next(map(by_folded.get, get_close_matches(name.casefold(), by_folded, n=1, cutoff=0.75)), None)


def read_candidates(listing: Listing, names: Names) -> list[str]:
    """A file has a name on each line, or names in cells."""
    if not isinstance(listing, str | PathLike):
        return list(map(as_name, listing))
    path = Path(listing).expanduser()
    lines = [name for line in as_text(read_bytes(path), str(path)) if (name := as_name(line))]
    if all(line in names or not {*line} & {*',;\t"'} for line in lines):  # then a comma is part of a name
        return lines
    rows = read_rows(path).cleaned()
    return [rows.words[word] for word in rows.word.tolist()]


def new_names(extended: Vocabulary, old: Vocabulary) -> list[str]:
    entities, relations = extended.entities[len(old.entities) :], extended.relations[len(old.relations) :]
    return [*entities, *relations, *extended.roles[len(old.roles) :]]


def has_rows(listing: Listing) -> bool:
    return isinstance(listing, str | PathLike) or hasattr(listing, "columns")


def _as_written(signature: Signature) -> Fit:
    return signature, list(range(len(signature.roles)))


def _read(
    listing: Listing, known: Vocabulary, conform: Conform, bad: dict[int, str] | None, options: dict[str, Any]
) -> Source:
    if known.reading.format is None:  # these names did not come from a file, or came before readings were stored
        format = _native_format(known)
        known = replace(known, reading=replace(known.reading, format=format, table=format == "table"))
    source = read_like(listing, known, conform, bad, **options)
    for note in source.notes:
        log.warning(printable(note))
    return source


def _native_format(vocabulary: Vocabulary) -> str:
    """Which of tuples, statements and table spells the roles of this vocabulary."""
    relation = vocabulary.relations[0]
    if f"{relation}_h" in vocabulary.roles:
        return "statements"
    return "tuples" if f"{relation}:0" in vocabulary.roles or "_h/" in f"{relation}/" else "table"


def _built(fact: Question, vocabulary: Vocabulary) -> NamedFact:
    """The fact as a file in the format of training would give it."""
    try:
        if fact.relation is None or not fact.ordered:
            return from_record(fact.named, vocabulary.reading.verbatim)
        if fact.named or (len(fact.ordered) == 2 and _native_format(vocabulary) == "statements"):
            if len(fact.ordered) != 2:
                raise ValueError("qualifiers follow a subject and an object")
            qualifiers = [cell for pair in fact.named for cell in pair]
            return from_statement([fact.ordered[0], fact.relation, fact.ordered[1], *qualifiers])
        return from_tuple([fact.relation, *fact.ordered])
    except ValueError as error:
        raise UserError(f"{fact.text()}: {error}. Give each fact as a list, the relation first.") from None
