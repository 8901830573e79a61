"""What users hand to a trained model, from a file or a list: questions, further facts and candidates."""

from collections.abc import Iterable, Iterator
from functools import cache
from os import PathLike
from pathlib import Path
from typing import Any

from kgframework.data.named import NamedFact, Numbering, Signature, from_record, from_statement, from_tuple
from kgframework.data.readers.detect import format_like, native_format
from kgframework.data.readers.formats import read_facts
from kgframework.data.readers.text import opened, read_rows
from kgframework.errors import UserError
from kgframework.graph import KnowledgeGraph
from kgframework.inference.questions import ASKED, Fit, QueryParser, Question, as_name
from kgframework.names import Names, Vocabulary

Listing = str | PathLike[str] | Iterable[Any]  # a file, or a list of what its rows would hold

NEW_NAMES = "The models witness and metanir take new facts and names: train one of them, and use --support."


def read_questions(listing: Listing, parser: QueryParser, format: str | None = None) -> list[Question]:
    if not isinstance(listing, str | PathLike):
        return [item if isinstance(item, Question) else parser.parse([item]) for item in listing]
    questions = list(map(Question.of, _rows(listing, parser.vocabulary, format)))
    if not questions:
        raise UserError(f"{listing} holds no questions.")
    return questions


def read_graph(listing: Listing | KnowledgeGraph, parser: QueryParser, format: str | None = None) -> KnowledgeGraph:
    """Whole facts with ids of their own. Where `parser` knows their relation and roles, they take its form."""
    if isinstance(listing, KnowledgeGraph):
        return listing
    vocabulary = parser.vocabulary
    if isinstance(listing, str | PathLike):
        source, written = str(listing), _rows(listing, vocabulary, format)
    else:
        source, written = "The list", (_built(parser.parse([item]), vocabulary) for item in listing)

    @cache
    def trained_form(signature: Signature) -> Fit:
        """Facts in another format than that of training get the trained roles. New relations and roles stay."""
        if signature not in parser.signatures and (fitted := parser.fit_if_known(signature)):
            return fitted
        return signature, list(range(len(signature.roles)))

    def conformed(fact: NamedFact) -> NamedFact:
        signature, order = trained_form(fact[0])
        return signature, [fact[1][slot] for slot in order]

    number = Numbering()
    facts = number(map(conformed, written))
    if not len(facts):
        raise UserError(f"{source} holds no facts.")
    graph = KnowledgeGraph(number.vocabulary, facts)
    if ASKED not in vocabulary.entities and (ASKED in graph.vocabulary.entities or ASKED in graph.vocabulary.relations):
        raise UserError(f"{source} holds a '?' where whole facts are needed. Questions go to kgf predict --queries.")
    return graph


def read_candidates(listing: Listing, names: Names) -> list[str]:
    """A file has a name on each line, or names in cells."""
    if not isinstance(listing, str | PathLike):
        return list(map(as_name, listing))
    path = _file(listing)
    with opened(path) as file:
        lines = [name for line in file if (name := as_name(line.strip()))]
    if all(line in names for line in lines):  # then a comma is part of a name
        return lines
    return [cell for _, cells in read_rows(path) for cell in cells if cell]


def new_names(extended: Vocabulary, old: Vocabulary) -> list[str]:
    entities, relations = extended.entities[len(old.entities) :], extended.relations[len(old.relations) :]
    return [*entities, *relations, *extended.roles[len(old.roles) :]]


def _file(name: str | PathLike[str]) -> Path:
    path = Path(name).expanduser()
    if not path.is_file():
        raise UserError(f"There is no file {path}.")
    return path


def _rows(name: str | PathLike[str], vocabulary: Vocabulary, format: str | None) -> Iterator[NamedFact]:
    path = _file(name)
    return read_facts(path, format or format_like(path, vocabulary), vocabulary.relations)


def _built(fact: Question, vocabulary: Vocabulary) -> NamedFact:
    """The fact as a file in the format of training would give it."""
    try:
        if fact.relation is None or not fact.ordered:
            return from_record(fact.named)
        if fact.named or (len(fact.ordered) == 2 and native_format(vocabulary) == "statements"):
            if len(fact.ordered) != 2:
                raise ValueError("qualifiers follow a subject and an object")
            qualifiers = [cell for pair in fact.named for cell in pair]
            return from_statement([fact.ordered[0], fact.relation, fact.ordered[1], *qualifiers])
        return from_tuple([fact.relation, *fact.ordered])
    except ValueError as error:
        raise UserError(f"{fact.text({})}: {error}. Give each fact as a list, the relation first.") from None
