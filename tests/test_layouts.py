"""What each column is taken for, and which words are values."""

import json
import random
from collections import Counter

import pytest
from worlds import facts_of, named, random_tuples, write

from kgframework.cli import main
from kgframework.data import load
from kgframework.data.readers.read import read
from kgframework.data.values import value_of, written_like
from kgframework.errors import UserError

RNG = random.Random(0)
TRIPLES = list(
    dict.fromkeys(
        (f"p{RNG.randrange(20)}", r, f"{stem}{RNG.randrange(20 if stem == 'p' else 5)}")
        for r, stem in RNG.choices([("knows", "p"), ("lives_in", "town"), ("works_at", "firm")], k=120)
    )
)
PLAIN = [(r, (f"{r}_h", s), (f"{r}_t", o)) for s, r, o in TRIPLES]
TABLE = [("city", "job", "year"), *((f"c{n % 4}", f"j{n % 3}", str(2000 + n % 5)) for n in range(60))]


@pytest.fixture
def rows(tmp_path):
    return lambda rows, **options: read(write(tmp_path / "f.tsv", rows), **options)


def noted(source, text):
    return any(text in note for note in source.notes)


@pytest.mark.parametrize(
    ("header", "order"),
    [
        ("object predicate subject", (2, 1, 0)),
        ("Head Tail Relation", (0, 2, 1)),
        ("node1 label node2", (0, 1, 2)),
        ("~from ~to ~label", (0, 2, 1)),
        (":START_ID :END_ID :TYPE", (0, 2, 1)),
        ("head_id relation_type tail_id", (0, 1, 2)),
        ("person relation thing", (0, 1, 2)),
    ],
)
def test_a_header_is_followed(rows, header, order):
    assert facts_of(rows([header.split(), *([triple[at] for at in order] for triple in TRIPLES)])) == PLAIN


def test_further_columns_are_qualifiers_and_ids_are_carried(rows):
    body = [(f"{s}-{r}-{o}", s, r, o, str(1900 + n), "NA") for n, (s, r, o) in enumerate(TRIPLES)]
    source = rows(
        [("id", "subject", "predicate", "object", "from", "to"), *body, ("x", "NA", "knows", "p1", "", "1950")]
    )
    assert facts_of(source)[0] == (*PLAIN[0], ("from", "1900"))
    assert facts_of(source)[-1] == ("knows", ("knows_h", "NA"), ("knows_t", "p1"), ("to", "1950"))
    assert source.vocabulary.reading.carried == ("id",) and noted(source, "not modelled: 'id'")


def test_words_of_a_header_may_be_names_too(rows):
    assert len(rows([("node1", "label", "node2"), *TRIPLES, ("p1", "label", "Al")]).facts) == len(TRIPLES) + 1
    table = [
        ("drug", "target", "type"),
        *((f"d{n % 7}", f"t{n % 9}", ("drug", "target", "type")[n % 3]) for n in range(60)),
    ]
    assert facts_of(rows(table))[0] == ("row", ("drug", "d0"), ("target", "t0"), ("type", "drug"))


@pytest.mark.parametrize(
    ("change", "columns"),
    [
        (lambda n, s, r, o: (s, r, o, str(1990 + n % 9), str(2000 + n % 7)), "subject,relation,object,from,to"),
        (lambda n, s, r, o: (s, r, o, f"2020-01-{n % 28 + 1:02}"), "subject,relation,object,date"),
        (lambda n, s, r, o: (s, r, o, f"0.{n}1"), "subject,relation,object,weight"),
        (lambda n, s, r, o: (str(n), s, r, o), "_,subject,relation,object"),
        (lambda n, s, r, o: (s, o, r), "subject,object,relation"),
    ],
)
def test_doubt_stops_and_columns_settle_it(rows, tmp_path, change, columns):
    body = [change(n, *triple) for n, triple in enumerate(TRIPLES)]
    with pytest.raises(UserError) as stop:
        rows(body)
    s, r, o = TRIPLES[0]
    assert f"{r}({s}, {o}" in str(stop.value) and f"--columns {columns[:23]}" in str(stop.value)
    assert [fact[:3] for fact in facts_of(rows(body, columns=columns))] == PLAIN
    assert len(load.files(tmp_path / "f.tsv", columns=columns).test.facts) > 5


def test_what_is_stated_is_obeyed(rows):
    few = [(f"phone{n // 30}", f"spec{n % 30}", f"v{n * n % 7}") for n in range(180)]
    with pytest.raises(UserError, match="Cannot tell"):
        rows(few)
    assert len(rows(few, format="triples").vocabulary.relations) == 30
    assert noted(source := rows(TRIPLES, format="tuples"), "looks like triples") and "p1" in source.vocabulary.relations
    assert noted(rows([("one", "of", "many"), *TRIPLES], format="triples"), "Row 1 looks like a header")
    assert facts_of(rows([("one", "of", "many"), *TRIPLES], columns="subject,relation,object")) == PLAIN
    assert list(rows([(s, o) for s, _, o in TRIPLES], columns="subject,object").vocabulary.relations) == ["link"]
    assert "subject" in rows([("subject", "relation", "object"), *TRIPLES], format="table").vocabulary.roles
    assert list(rows(TABLE, ignore="JOB").vocabulary.roles) == ["city", "year"]
    with pytest.raises(UserError, match="Did you mean 'job'"):
        rows(TABLE, ignore="jobs")
    with pytest.raises(UserError, match="Did you mean 'tuples'"):
        rows(TABLE, format="tupels")


def test_tuples_and_statements_under_a_header_or_after_ids(rows):
    tuples = random_tuples(0)
    assert facts_of(rows([("relation", "e1", "e2", "e3", "e4"), *tuples])) == facts_of(rows(tuples))
    assert facts_of(rows([(f"fact{n}", *fact) for n, fact in enumerate(tuples)], format="tuples")) == facts_of(
        rows(tuples)
    )
    statements = [("subject", "relation", "object", "qualifier", "value"), ("a", "r", "b", "k", "v")]
    assert facts_of(rows(statements)) == [("r", ("r_h", "a"), ("r_t", "b"), ("k", "v"))]


def test_rows_that_make_no_fact_are_counted_and_the_table_comes_back_whole(rows):
    lines = [
        ("Jobs", "by city", "2024"),
        ("Name", " City", "Job", "Year"),
        *((f"n{n}", *row) for n, row in enumerate(TABLE[1:])),
    ]
    lines += [(), ("x", "c1", "NA", ""), lines[1], ("y", "c1 ", "", "2001.0"), ("Total", "", "j1", "9")]
    source = rows(lines)
    part = source.parts["train"]
    assert facts_of(source) == [*facts_of(rows(TABLE)), ("row", ("city", "c1"), ("year", "2001"))]
    assert part.row.tolist() == [*range(3, 63), 66] and noted(source, "3 rows of") and noted(source, "row 64 on")
    assert part.table() == {n: [*line, *[""] * (4 - len(line))] for n, line in enumerate(lines, 1)}
    assert (part.reading.header_row, part.reading.columns) == (2, ("_", "city", "job", "year"))
    assert rows([(str(len(TRIPLES)),), *TRIPLES]).notes[1:] == []


def test_missing_words_and_lists(rows):
    table = [*TABLE, ("NA", "j1|j2", "2001")]
    assert facts_of(source := rows(table))[-1] == ("row", ("job", "j1|j2"), ("year", "2001"))
    assert noted(source, "1 cells that say NA") and noted(source, "--lists '|'")
    assert facts_of(rows(table, missing="", lists="|"))[-1][1:4] == (("city", "NA"), ("job", "j1"), ("job", "j2"))
    assert facts_of(rows(table, missing="2001,j1|j2,x"))[-1] != facts_of(source)[-1]
    assert facts_of(rows([("subject", "relation", "object"), ("a", "r", "b|c")], lists="|"))[1][2] == ("r_t", "c")


def test_numbered_names_have_separate_labels(tmp_path):
    entities, relations = (sorted({triple[at] for triple in TRIPLES for at in ends}) for ends in ((0, 2), (1,)))
    numbered = [(str(entities.index(s)), str(entities.index(o)), str(relations.index(r))) for s, r, o in TRIPLES]
    files = {"train2id": numbered[20:], "valid2id": numbered[10:20], "test2id": numbered[:10]}
    files |= {
        f"{sort}2id": [(name, str(n)) for n, name in enumerate(names)]
        for sort, names in (("entity", entities), ("relation", relations))
    }
    for name, lines in files.items():
        write(
            tmp_path / f"{name}.txt",
            [(str(len(lines)),), *lines],
            "\t" if "2id" in name[6:] and name[0] in "er" else " ",
        )
    dataset = load.files(tmp_path)
    labels, of_relations = dataset.vocabulary.labels, dataset.vocabulary.relation_labels
    assert [(labels[s], of_relations[r], labels[o]) for r, s, o in named(dataset, dataset.test.facts)] == TRIPLES[:10]
    alone = read(tmp_path / "train2id.txt", tmp_path / "entity2id.txt", columns="subject,object,relation").vocabulary
    assert alone.labels["1"] == entities[1] and alone.relation_labels == {} and alone.values is None


def values_of(source):
    pairs = zip(source.vocabulary.entities, source.vocabulary.values.tolist(), strict=True)
    return {name: value for name, value in pairs if value == value}


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["1903", "1903.0", "1903.00", "+12", "-5"], {"1903": 1903, "+12": 12, "-5": -5}),
        (["1,234.5", "1234.50", "1,000", "1000"], {"1234.5": 1234.5, "1000": 1000}),
        (["$1,200.00", "$1200", "97%"], {"$1200": 1200, "97%": 97}),
        (["1.234,5", "0,5", "1.000"], {"1234.5": 1234.5, "0.5": 0.5, "1000": 1000}),
        (
            ["2000-07-02", "2000/7/2", "02.07.2000", "2 Jul 2000", "July 2, 2000", "2000-07-02T01:00+01:00"],
            {"2000-07-02": 2000.5},
        ),
        (["02/07/2000", "31/12/2000"], {"2000-07-02": 2000.5, "2000-12-31": 2000 + 365 / 366}),
        (["07/02/2000", "12/31/2000"], {"2000-07-02": 2000.5, "2000-12-31": 2000 + 365 / 366}),
        (['"7.5"^^<km2>', "+1953-00-00T00:00:00Z#9"], {'"7.5"^^<km2>': 7.5, "+1953-00-00T00:00:00Z#9": 1953}),
    ],
)
def test_spellings_of_one_value_are_one_entity(rows, words, expected):
    source = rows([("who", "what"), *(("x", word) for word in words)], format="table")
    assert values_of(source) == expected and len(source.vocabulary.entities) == len(expected) + 1


@pytest.mark.parametrize(
    ("role", "words"),
    [
        ("what", ["007", "7", "12"]),
        ("zip", ["1.10", "1.1"]),
        ("what", ["01/02/2024", "02/01/2024"]),
        ("userId", ["1", "2"]),
    ],
)
def test_ids_codes_and_unclear_dates_stay_names(rows, role, words):
    source = rows([("who", role), *(("x", word) for word in words)], format="table")
    assert source.vocabulary.values is None and list(source.vocabulary.entities) == ["x", *words]
    assert noted(source, "day or the month") == ("/" in words[0])


@pytest.mark.parametrize("header", [("~from", "~to", "dist", "~label"), ("from", "to", "dist")])
def test_a_distance_is_not_an_airport(rows, header):
    source = rows(
        [header, *((str(n % 9), f"{n % 8}.0", str(7 + 50 * (n % 2)), "route")[: len(header)] for n in range(40))]
    )
    assert values_of(source) == {"7.0": 7, "57": 57} and len(source.vocabulary.entities) == 11


@pytest.mark.parametrize(
    "name", ["1903", "-2.50", "$3.10", "2024-02-29", "0383-12-31", "2020-05", '"1968-03-01"^^xsd:date', '"3.7"^^<m>']
)
def test_an_estimate_is_written_like_a_name(name):
    assert written_like(value_of(name).number, name) == name


def test_our_split_ignores_order_and_keeps_mirrors_together(tmp_path):
    pairs = {tuple(sorted(RNG.sample(range(30), 2))) for _ in range(200)}
    facts = [fact for a, b in pairs for fact in [(f"e{a}", "meets", f"e{b}"), (f"e{b}", "meets", f"e{a}")]]
    facts += [fact for a, b in pairs for fact in [(f"f{a}", "above", f"f{b}"), (f"f{b}", "below", f"f{a}")]]
    dataset = load.files(write(tmp_path / "a", facts))
    for split in (dataset.valid, dataset.test):
        held = Counter(frozenset(fact[1:]) for fact in named(dataset, split.facts))
        assert set(held.values()) == {2} and abs(len(split.facts) - len(facts) / 10) < 3
    assert load.files(write(tmp_path / "b", RNG.sample(facts, len(facts)))).checksum == dataset.checksum


def test_our_split_is_fair_over_arities(tmp_path):
    shares = [RNG.random() for _ in range(1500)]
    body = [
        [f"v{c}_{RNG.randrange(6)}" if c < 2 or RNG.random() < share else "" for c in range(10)] for share in shares
    ]
    dataset = load.files(write(tmp_path / "f", [[f"c{c}" for c in range(10)], *body]))
    assert (dataset.test.facts.arity.bincount() - dataset.known.arity.bincount() / 10).abs().max() < 2.5


def test_leaks_in_a_users_own_splits_are_noted(tmp_path):
    for name, lines in {"train": TRIPLES, "valid": [("p1", "knows", "p1")], "test": [TRIPLES[0][::-1]]}.items():
        write(tmp_path / f"{name}.txt", lines)
    assert noted(load.files(tmp_path), "In 1 of the 1 test facts, the subject and object are linked the other way")


def test_stats_as_json_need_no_split(tmp_path, capsys):
    write(tmp_path / "msg.txt", [("dist", "object", "relation", "subject"), ("7", "7", "route", "1")])
    for source in (tmp_path, tmp_path / "msg.txt"):
        main(["data", "stats", str(source), "--json"])
        printed = json.loads(capsys.readouterr().out)
        assert [printed[key] for key in ("format", "facts", "entities", "relations", "roles")] == [
            "statements",
            1,
            3,
            1,
            3,
        ]
        assert printed["first"] == {"relation": "route", "slots": [["route_h", "1"], ["route_t", "7"], ["dist", "7"]]}
