"""From bytes to rows and facts: formats, encodings, containers and limits."""

import csv
import gzip
import io
import json
import random
import zipfile

import pandas
import polars
import pytest
from worlds import facts_of, random_tuples, write

from kgframework.data import load
from kgframework.data.assemble import from_tuples
from kgframework.data.named import MAX_ARITY, Numbering, decode, from_record, from_statement, from_tuple
from kgframework.data.readers import rows, sources
from kgframework.data.readers.read import read as read_source
from kgframework.errors import UserError
from kgframework.facts import FURTHER, HIDDEN, OBJECT, QUALIFIER, SUBJECT

TUPLES = random_tuples(0)
HEADER = ("who", "what", "where", "when")
ROWS = {
    "tuples": TUPLES,
    "triples": [(s, r, o) for r, s, o, *_ in TUPLES],
    "statements": [(s, r, o, *(cell for value in rest for cell in ("key", value))) for r, s, o, *rest in TUPLES],
    "table": [HEADER, *(fact[1:] for fact in TUPLES)],
    "json": [[json.dumps(dict(zip(HEADER, fact[1:], strict=False)))] for fact in TUPLES],
}


@pytest.fixture
def read(tmp_path):
    def read(text, format=None):
        (tmp_path / "facts.txt").write_text(text, encoding="utf-8")
        source = read_source(tmp_path / "facts.txt", format=format)
        return [(*signature, list(entities)) for signature, entities in decode(source.facts, source.vocabulary)]

    return read


def test_tuples_have_a_role_for_each_relation_and_position(read):
    assert read("award\tCurie\tNobel\t1903", "tuples") == [
        ("award", ("award:0", "award:1", "award:2"), (SUBJECT, OBJECT, FURTHER), ["Curie", "Nobel", "1903"])
    ]


def test_role_tuples_keep_their_order_and_name(read):
    assert read("P512/P69_h/P69_t\ta\tb\tc", "tuples") == [
        ("P512/P69_h/P69_t", ("P512", "P69_h", "P69_t"), (QUALIFIER, SUBJECT, OBJECT), ["a", "b", "c"])
    ]


def test_a_property_as_qualifier_is_another_role_than_its_subject_and_object(read):
    assert read("a,P1,b,P1,c", "statements") == [
        ("P1", ("P1_h", "P1_t", "P1"), (SUBJECT, OBJECT, QUALIFIER), ["a", "b", "c"])
    ]


def test_marked_json_is_the_same_fact_as_its_statement(read):
    record = '{"P5": ["c", "d"], "P69_t": "b", "N": 4, "P69_h": "a"}'
    assert read(record, "json") == read("a,P69,b,P5,c,P5,d", "statements")


def test_records_and_table_rows_sort_their_roles_and_skip_empty_values(read):
    expected = [("row", ("prize", "who", "year"), (SUBJECT, OBJECT, QUALIFIER), ["Nobel", "Curie", "1.50"])]
    assert read('{"year": 1.50, "who": "Curie", "with": null, "prize": "Nobel"}', "json") == expected
    assert read("Prizes,,,\n\nYear,Who,With,PRIZE\n1.50,Curie,,Nobel\n", "table") == expected


@pytest.mark.parametrize("delimiter", "\t,;|")
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_names_come_back_as_the_csv_module_wrote_them(tmp_path, delimiter, quoting):
    names = [
        "007",
        "NA",
        "1e5",
        "#",
        "=1+1",
        "Curie, Marie",
        "a;b",
        'the "best"',
        '"',
        "Skłodowska",
        "居里",
        "null",
        "a\nb",
    ]
    rng = random.Random(0)
    rows = [["r", *rng.choices(names, k=rng.randint(2, 4))] for _ in range(60)]
    with (tmp_path / "f").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=delimiter, quoting=quoting).writerows(rows)
    source = read_source(tmp_path / "f", format="tuples")
    assert [[s.relation, *entities] for s, entities in decode(source.facts, source.vocabulary)] == rows


def test_an_accent_is_the_same_however_it_is_stored(read):
    assert read("r\tIre\u0300ne\tIrène", "tuples")[0][3] == ["Irène", "Irène"]
    assert read(json.dumps({"a": "Ire\u0300ne", "b": "Irène"}), "json")[0][3] == ["Irène", "Irène"]


def test_quotes_inside_a_tab_separated_name_stay(read):
    assert read('born\t"Weird Al" Yankovic\t"1959"^^year', "tuples")[0][3] == ['"Weird Al" Yankovic', '"1959"^^year']


SAVED = {
    "byte-order mark": lambda text: "\ufeff" + text,
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "no last newline": str.rstrip,
    "empty rows": lambda text: "\n" + text.replace("\n", "\n\t\t\n", 3) + " \n",
    "spaces": lambda text: text.replace("\t", " \t ").replace("\n", " \n"),
    "empty last cells": lambda text: text.replace("\n", "\t\t\n"),
    "commas": lambda text: text.replace("\t", ", "),
    "semicolons": lambda text: text.replace("\t", ";"),
    "pipes": lambda text: text.replace("\t", "|"),
    "aligned with spaces": lambda text: text.replace("\t", "   "),
    "old Mac line ends": lambda text: text.replace("\n", "\r"),
}


@pytest.mark.parametrize("format", ROWS)
def test_files_as_people_save_them_give_the_clean_result(tmp_path, format):
    clean = write(tmp_path / "clean.txt", ROWS[format])
    assert read_source(clean).vocabulary.reading.format == format
    expected = load.files(clean, format).checksum
    for name, change in SAVED.items():
        (tmp_path / "my facts.txt").write_bytes(change(clean.read_text()).encode())
        assert load.files(tmp_path / "my facts.txt").checksum == expected, name


def test_json_may_be_one_indented_list(read):
    records = [{"a": "x", "b": "y"}, {"a": "y", "b": "z"}]
    assert read(json.dumps(records, indent=2), "json") == read("\n".join(map(json.dumps, records)), "json")


def test_json_is_unwrapped_and_flattened(read):
    record = {"who": {"name": "Curie", "home": {"city": "Paris"}}, "prizes": [{"name": "Nobel"}, {"name": "Davy"}]}
    [(_, roles, _, names)] = read(json.dumps({"count": 1, "items": [record]}))
    assert roles == ("prizes.name", "prizes.name", "who.home.city", "who.name")
    assert names == ["Nobel", "Davy", "Paris", "Curie"]
    assert read('[["a", "r", "b"]]', "triples") == read('{"object": "b", "subject": "a", "relation": "r"}')


@pytest.mark.parametrize(
    ("format", "text", "problem"),
    [
        ("tuples", "P1_h/P1_t\ta\tb\tc\n", "row 1: .*names 2 roles"),
        ("tuples", 'r,a,b\nr,"a"b,c\n', "line 2: .*A quoted name"),
        ("tuples", 'r,a,b\nr,"a,b\nr,c,d\n', "line 3: .*A quoted name"),
        ("tuples", "r" + "\ta" * (MAX_ARITY + 1), "row 1: .*this holds 257"),
        ("tuples", "r" + "\ta" * rows.MAX_COLUMNS, "row 1: a row may have 16,384"),
        ("tuples", "r\ta\t" + "b" * (sources.MAX_CELL + 1), "line 1: .*1,000,000 characters"),
        ("tuples", "r,a;b,c;d\n", "both , and ;"),
        ("tuples", "", "holds no facts"),
        ("triples", "a\tr\tb\n\na\tr\tb\tc\n", "row 3: a triple has 3 cells.*head, relation, tail"),
        ("statements", "a,r,b,k\n", "row 1: a statement has 3, 5, 7"),
        ("table", "who,what\na,b\na,b,c\n", "row 3: column 3 holds 'c'"),
        ("table", "who,what\n", "holds no facts"),
        ("json", '{"a": "x", "b": "y"}\n{"a": "x", "b": }\n', "line 2: this is not JSON"),
        ("json", '{"a": "x", "b": "y"}\n7\n', "row 2: expected an object"),
        ("json", '{"b": "x", "a": ' + "[" * 30 + "1" + "]" * 30 + "}", "'a' is nested over 20 deep"),
        ("json", "[" * 100_000, "nested more than 20 deep"),
        ("json", '{"nodes": [{"a": 1}], "links": [{"b": 2}]}', "keys nodes, links"),
        ("rdf", '<?xml version="1.0"?>', "is XML"),
        ("rdf", "<http://a> <http://b> .\n", "not N-Triples or Turtle.*line 1"),
        ("wikidata", '{"a": "x", "claims": {"P1": [1]}}', "not Wikidata's"),
    ],
    ids=lambda value: value[:12],
)
def test_bad_input_is_reported_with_its_file_and_place(read, format, text, problem):
    with pytest.raises(UserError, match=f"facts.txt.*{problem}"):
        read(text, format)


def workbook(path, *sheets):
    """The least that makes an xlsx file. A cell is a number if it is given as one."""
    space = "http://schemas.openxmlformats.org"
    names = "".join(f'<sheet name="s{n}" sheetId="{n + 1}" r:id="r{n}"/>' for n in range(len(sheets)))
    kind = f"{space}/officeDocument/2006/relationships"
    links = "".join(
        f'<Relationship Id="r{n}" Type="{kind}/worksheet" Target="worksheets/s{n}.xml"/>' for n in range(len(sheets))
    )
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as file:
        file.writestr(
            "_rels/.rels",
            f'<Relationships><Relationship Type="{kind}/officeDocument" Target="xl/workbook.xml"/></Relationships>',
        )
        file.writestr("xl/workbook.xml", f'<workbook xmlns:r="{kind}"><sheets>{names}</sheets></workbook>')
        file.writestr("xl/_rels/workbook.xml.rels", f"<Relationships>{links}</Relationships>")
        for n, sheet in enumerate(sheets):
            cells = "".join(
                f'<row r="{r}">'
                + "".join(
                    f'<c r="{place}{r}" t="inlineStr"><is><t>{cell}</t></is></c>'
                    if isinstance(cell, str)
                    else f'<c r="{place}{r}"><v>{cell}</v></c>'
                    for place, cell in (line.items() if isinstance(line, dict) else zip("ABCDEFG", line, strict=False))
                    if cell is not None
                )
                + "</row>"
                for r, line in (sheet.items() if isinstance(sheet, dict) else enumerate(sheet, 1))
            )
            file.writestr(f"xl/worksheets/s{n}.xml", f"<worksheet><sheetData>{cells}</sheetData></worksheet>")
    return path


def test_every_container_gives_the_same_table(tmp_path):
    header = ["who", "code", "year"]
    body = [[f"Irène {n % 7}", f"00{n % 4}", 1900 + n % 5 if n % 9 else None] for n in range(60)]
    text = "".join(",".join(str(cell or "") for cell in line) + "\n" for line in [header, *body])
    frame = polars.DataFrame(body, header, orient="row")
    frame.write_parquet(tmp_path / "f.parquet")
    saved = {"f.csv": text.encode(), "f.csv.gz": gzip.compress(text.encode()), "1252.csv": text.encode("cp1252")}
    saved |= {
        "16.txt": text.replace(",", "\t").encode("utf-16"),
        "sep.csv": f"sep=:\n{text.replace(',', ':')}".encode(),
    }
    for name, content in saved.items():
        (tmp_path / name).write_bytes(content)
    workbook(tmp_path / "f.xlsx", [["Some notes"]], [header, *body])
    expected = [
        ("row", *((role, str(cell)) for role, cell in sorted(zip(header, line, strict=True)) if cell)) for line in body
    ]
    for source in [*tmp_path.iterdir(), frame, pandas.DataFrame(body, columns=header)]:
        read = read_source(source)
        assert facts_of(read) == expected, source
        assert read.parts["train"].row.tolist() == list(range(2, 62))


def test_a_sheets_rows_keep_their_numbers(tmp_path):
    part = read_source(workbook(tmp_path / "f.xlsx", {3: [None, "a", "b"], 5: [None, "x", 1.5]}), format="table").parts[
        "train"
    ]
    assert (part.reading.header_row, part.row.tolist()) == (3, [5])


def test_frames_with_lists_dates_and_no_header():
    nested = {"who": ["Curie"], "prize": [["Nobel", "Davy"]]}
    for frame in (polars.DataFrame(nested), pandas.DataFrame(nested)):
        assert facts_of(read_source(frame)) == [("row", ("prize", "Nobel"), ("prize", "Davy"), ("who", "Curie"))]
    dated = pandas.DataFrame({"who": ["Curie"], "on": pandas.to_datetime(["1903-12-10"])})
    assert facts_of(read_source(dated)) == [("row", ("on", "1903-12-10"), ("who", "Curie"))]
    assert facts_of(read_source(dated.set_index("who"))) == facts_of(read_source(dated))
    assert read_source(pandas.DataFrame(ROWS["triples"])).vocabulary.reading.format == "triples"
    with pytest.raises(UserError, match="a file, a folder or a data frame"):
        read_source(7j)


def test_large_files_are_numbered_in_chunks_to_the_same_result(tmp_path, monkeypatch):
    path = write(tmp_path / "f", random_tuples(0, count=900))
    whole = facts_of(read_source(path))
    monkeypatch.setattr(rows, "CHUNK", 100)
    assert facts_of(read_source(path)) == whole


def test_what_unpacks_to_too_much_or_is_damaged_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "ANY_PACKING", 10_000)
    packed = gzip.compress(b"a,r,b\n" * 10**6)
    workbook(tmp_path / "big.xlsx", [["a" * 10**6]])
    workbook(tmp_path / "far.xlsx", {1: ["a", "b"], 1_000_000: {"XFD": "c"}})
    refused = {"big.xlsx": (None, "unpacks to over 100"), "far.xlsx": (None, "200,000,000 cells")}
    refused |= {"f.gz": (packed, "unpacks to over 100"), "cut.gz": (packed[:30], "damaged gzip")}
    refused |= {"f.xlsx": (b"PK\x03\x04", "not a sound xlsx"), "f.parquet": (b"PAR1..PAR1", "not a sound Parquet")}
    for name, (content, problem) in (refused | {"f.bin": (bytes(range(256)) + bytes(99), "is not text")}).items():
        if content:
            (tmp_path / name).write_bytes(content)
        with pytest.raises(UserError, match=problem):
            read_source(tmp_path / name)


TURTLE = """@prefix : <http://example.org/> . @prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .
:curie rdfs:label "Maria"@pl, "Marie Curie"@en ; :page "http://example.org/nobel" ;
    :born "1867-11-07"^^<http://www.w3.org/2001/XMLSchema#date> .
:curie :won :nobel {| :year 1903 ; :with :pierre |} {| :year 1911 |} .
:pierre :code "1903" .
"""


def test_rdf_has_qualifiers_labels_and_literals(tmp_path):
    (tmp_path / "graph").write_text(TURTLE)
    source, base = read_source(tmp_path / "graph"), "http://example.org/"
    facts = [
        tuple(word.removeprefix(base) for word in (r, *(name for _, name in slots))) for r, *slots in facts_of(source)
    ]
    assert facts == [
        ("page", "curie", f'"{base}nobel"'),
        ("born", "curie", "1867-11-07"),
        ("won", "curie", "nobel", "1903", "pierre"),
        ("won", "curie", "nobel", "1911"),
        ("code", "pierre", '"1903"'),
    ]
    vocabulary = source.vocabulary
    assert (vocabulary.labels[f"{base}curie"], vocabulary.relation_labels[f"{base}year"]) == ("Marie Curie", "year")
    assert sorted(vocabulary.values[~vocabulary.values.isnan()].floor().tolist()) == [1867, 1903, 1911]


@pytest.mark.parametrize("gap", " \t")
def test_n_triples(read, gap):
    lines = [gap.join(f"<http://x/{word}>" for word in triple) + " .\n" for triple in ("arb", "bra")]
    assert [fact[3] for fact in read("".join(lines))] == [["http://x/a", "http://x/b"], ["http://x/b", "http://x/a"]]


def test_wikidata_entities(tmp_path):
    def snak(property, value, datatype="wikibase-item"):
        return {"property": property, "datatype": datatype} | ({"datavalue": {"value": value}} if value else {})

    year, day = ({"time": "+1903-12-10T00:00:00Z", "precision": precision} for precision in (9, 11))
    qualifiers = {"P585": [snak("P585", year), snak("P585", day)], "P2": [snak("P2", None)]}
    claims = [
        {"mainsnak": snak("P166", {"id": "Q2"}), "qualifiers": qualifiers},
        {"mainsnak": snak("P166", {"id": "Q3"}), "rank": "deprecated"},
        {"mainsnak": snak("P1971", {"amount": "+2", "unit": "1"})},
        {"mainsnak": snak("P214", "76353174", "external-id")},
    ]
    entity = {"id": "Q1", "labels": {"en": {"value": "Curie"}}, "claims": {"P": claims}}
    for whole in (entity, [entity], {"entities": {"Q1": entity}, "success": 1}):
        (tmp_path / "f.json").write_text(json.dumps(whole))
        source = read_source(tmp_path / "f.json")
        assert facts_of(source) == [
            ("P166", ("P166_h", "Q1"), ("P166_t", "Q2"), ("P585", "1903"), ("P585", "1903-12-10")),
            ("P1971", ("P1971_h", "Q1"), ("P1971_t", "2")),
        ]
        assert source.vocabulary.labels == {"Q1": "Curie"} and "2 statements were left out" in source.notes[1]


def random_file(rng):
    """Rows in a random layout, the options that state it, and the facts that they hold."""
    marks = rng.choice([[""], ["", "é", " ü", ", x", ";y", '"q"', "\nz"]])
    numbered = rng.random() < 0.2

    def names(stem, counts):
        return [str(n) if numbered else f"{stem}{n}{rng.choice(marks)}" for n in range(rng.choice(counts))]

    people, relations = names("p", [5, 30, 400]), names("rel", [2, 5, 25])
    things = people if rng.random() < 0.5 else names("t", [4, 30, 400])
    triples = [(rng.choice(people), rng.choice(relations), rng.choice(things)) for _ in range(rng.choice([30, 200]))]
    layout = rng.choice(["tuples", "statements", "columns", "table"])
    if layout == "tuples":
        lines = [[r, s, o, *rng.choices(things, k=relations.index(r) % 3)] for s, r, o in triples]
        return lines, {"format": layout}, [(r, *((f"{r}:{n}", e) for n, e in enumerate(rest))) for r, *rest in lines]
    if layout == "statements":
        more = [[(rng.choice(["in", "by"]), rng.choice(things)) for _ in range(rng.randrange(3))] for _ in triples]
        more = [[(key, f"v{name}") for key, name in pairs] for pairs in more]
        lines = [
            [*triple, *(word for pair in pairs for word in pair)] for triple, pairs in zip(triples, more, strict=True)
        ]
        return (
            lines,
            {"format": layout},
            [(r, (f"{r}_h", s), (f"{r}_t", o), *q) for (s, r, o), q in zip(triples, more, strict=True)],
        )
    header = ["subject", "relation", "object"] if layout == "columns" else ["who", "how", "what"]
    header += rng.sample(["place", "year"], rng.randrange(3))
    extra = {"place": ["Oslo", "Rome", "Bonn"], "year": list(map(str, range(1990, 1999)))}
    records = [
        dict(zip(header, (*triple, *(rng.choice(extra[role]) for role in header[3:])), strict=True))
        for triple in triples
    ]
    if layout == "table":
        facts = [("row", *sorted(record.items())) for record in records]
    else:
        facts = [
            (r, (f"{r}_h", s), (f"{r}_t", o), *sorted([*record.items()][3:]))
            for (s, r, o), record in zip(triples, records, strict=True)
        ]
    headed = layout == "table" or rng.random() < 0.5
    if headed or rng.random() < 0.5:  # a first column of relations would make a bare file one of tuples
        header = rng.sample(header, len(header)) if headed else ["subject", "object", "relation", *header[3:]]
    return [header] * headed + [[record[role] for role in header] for record in records], {"columns": header}, facts


def outcome(seed, path):
    """Whether the file was read without options. With them it must be."""
    rng = random.Random(seed)
    lines, options, facts = random_file(rng)
    text = io.StringIO()
    quoting = rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    csv.writer(
        text, delimiter=rng.choice("\t,;|"), quoting=quoting, lineterminator=rng.choice(["\n", "\r\n"])
    ).writerows(lines)
    content = text.getvalue().encode(rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))
    path.write_bytes(gzip.compress(content) if rng.random() < 0.2 else content)
    assert facts_of(read_source(path, **options)) == facts
    try:
        source = read_source(path)
    except UserError as error:
        assert "--columns" in str(error)
        return False
    carried = source.vocabulary.reading.carried
    assert facts_of(source) == [(r, *(slot for slot in slots if slot[0] not in carried)) for r, *slots in facts]
    return True


def test_random_facts_in_random_files_come_back_the_same_or_stop(tmp_path):
    assert sum(outcome(seed, tmp_path / "f") for seed in range(200)) > 100


def test_new_names_extend_a_copy_of_the_vocabulary():
    vocabulary = from_tuples([("r", "a", "b")], [("r", "b", "a")], [("r", "a", "a")]).vocabulary
    number = Numbering(vocabulary)
    facts = number([from_tuple(["r", "c", "?"]), from_tuple(["s", "b", "c"])], hidden="?")
    assert facts.entity.tolist() == [2, HIDDEN, 1, 2]
    assert (facts.relation.tolist(), facts.role.tolist()) == ([0, 1], [0, 1, 2, 3])
    assert (list(vocabulary.entities), list(number.vocabulary.entities)) == (["a", "b"], ["a", "b", "c"])
    assert "c" not in vocabulary.entities


def test_spelling_undoes_numbering():
    facts = [
        from_statement(["a", "r", "b", "k", "a"]),
        from_record([("y", "b"), ("x", "c")]),
        from_tuple(["r", "c", "c"]),
    ]
    number = Numbering()
    numbered = number(facts)
    assert list(decode(numbered, number.vocabulary)) == facts
