"""RDF and Wikidata's entity JSON, as rows of statements. A text literal keeps its quotes, so it is never an IRI."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import count
from typing import Any

from kgframework.data.readers.rows import Rows
from kgframework.data.values import spelling
from kgframework.errors import UserError

_XSD = "http://www.w3.org/2001/XMLSchema#"
_REIFIES = "http://www.w3.org/1999/02/22-rdf-syntax-ns#reifies"
_LABELS = ("http://www.w3.org/2000/01/rdf-schema#label", "http://www.w3.org/2004/02/skos/core#prefLabel")


def rdf_rows(text: str, name: str, quads: bool = False) -> Rows:
    """Each annotation of a triple (RDF 1.2) makes one statement, with what it says as qualifiers."""
    import pyoxigraph as ox

    unnamed: dict[str, int] = defaultdict(count().__next__)

    def spelled(term: Any) -> str:
        if isinstance(term, ox.NamedNode):
            return term.value
        if isinstance(term, ox.BlankNode):  # the parser names `[]` at random
            return f"_:unnamed{unnamed[term.value]}" if re.fullmatch("[0-9a-f]{24,}", term.value) else str(term)
        if not isinstance(term, ox.Literal) or term.datatype.value == f"{_XSD}string":
            return str(term)
        return term.value if term.datatype.value.startswith(_XSD) and spelling(term.value) else str(term)

    triples, annotated = [], []
    labels: dict[str, str] = {}
    try:
        for quad in ox.parse(text, ox.RdfFormat.N_QUADS if quads else ox.RdfFormat.TRIG, lenient=True):
            subject, predicate, term = spelled(quad.subject), quad.predicate.value, quad.object
            if predicate == _REIFIES and isinstance(term, ox.Triple):
                annotated.append((subject, tuple(map(spelled, term))))
            elif predicate in _LABELS and isinstance(term, ox.Literal):
                if subject not in labels or term.language == "en":
                    labels[subject] = term.value
            else:
                triples.append((subject, predicate, spelled(term)))
    except SyntaxError as error:
        raise UserError(f"{name} is not N-Triples or Turtle. {error.msg}.") from None

    qualifiers: dict[str, list[str]] = {reifier: [] for reifier, _ in annotated}
    statements: dict[tuple[str, ...], list[str]] = defaultdict(list)
    for reifier, triple in annotated:
        statements[triple].append(reifier)
    for subject, *pair in triples:
        if subject in qualifiers:
            qualifiers[subject] += pair
    main = dict.fromkeys([*(triple for triple in triples if triple[0] not in qualifiers), *statements])
    rows = ([*triple, *qualifiers.get(reifier, ())] for triple in main for reifier in statements.get(triple, [""]))
    read = Rows.of(rows, name=name, format="rdf", labels=labels)
    for word in read.words:  # an IRI without a label is shown, and may be typed, as its last part
        if last := re.fullmatch(r"\w+://.*[/#]([^/#]+)", word):
            labels.setdefault(word, last[1])
    return read


def is_wikidata(value: Any) -> bool:
    if isinstance(value, dict) and isinstance(value.get("entities"), dict):
        value = next(iter(value["entities"].values()), None)
    return isinstance(value, dict) and "id" in value and isinstance(value.get("claims"), dict | list)


def wikidata_rows(values: list[Any], name: str) -> Rows:
    """`values` are entities, or answers of the API that hold them."""
    labels: dict[str, str] = {}
    rows, skipped = [], 0
    try:
        for entity in (one for value in values for one in value.get("entities", {"": value}).values()):
            if named := entity.get("labels"):
                label = named.get("en") or named.get("mul") or next(iter(named.values()))
                labels[entity["id"]] = str(label.get("value") or entity["id"])
            for claim in _listed(entity.get("claims")):
                main = _snak(claim["mainsnak"])
                if not main or claim.get("rank") == "deprecated":
                    skipped += 1
                    continue
                qualifiers = (word for snak in _listed(claim.get("qualifiers")) for word in _snak(snak))
                rows.append([word.strip() for word in (entity["id"], *main, *qualifiers)])
    except (KeyError, TypeError, AttributeError, ValueError) as error:
        raise UserError(f"{name} is not Wikidata's entity JSON ({error!r}).") from None
    note = f"{skipped:,} statements were left out: deprecated ones, and those with no item, time, quantity or text."
    return Rows.of(rows, name=name, format="wikidata", labels=labels, notes=(note,) if skipped else ())


def _listed(by_property: Any) -> Iterator[Any]:
    return (item for items in (by_property or {}).values() for item in items)


def _snak(snak: dict[str, Any]) -> tuple[str, ...]:
    """The property and its value, or nothing for an unknown value, a coordinate, a link or an outside id."""
    match snak.get("datavalue", {}).get("value"):
        case {"id": word}:
            pass
        case {"numeric-id": number, "entity-type": kind}:
            word = f"{'P' if kind == 'property' else 'Q'}{number}"
        case {"time": time}:
            year, month, day = time.removeprefix("+").partition("T")[0].rsplit("-", 2)
            precision = int(snak["datavalue"]["value"].get("precision", 11))
            parts = [f"{int(year):04}", month, day][: max(1, precision - 8)]
            word = "-".join(parts).replace("-00", "") if precision > 9 and int(year) > 0 else str(int(year))
        case {"amount": amount, **rest}:
            unit = str(rest.get("unit", "1")).rpartition("/")[2]
            word = amount.removeprefix("+") if unit == "1" else f'"{amount.removeprefix("+")}"^^{unit}'
        case {"text": text} | str(text) if snak.get("datatype", "string") in ("string", "monolingualtext"):
            word = f'"{text}"'
        case _:
            return ()
    return snak["property"], word
