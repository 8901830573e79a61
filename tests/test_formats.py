import csv
import json
import random

import pytest
from worlds import random_tuples, write

from kgframework.data import load
from kgframework.data.assemble import from_tuples
from kgframework.data.named import MAX_ARITY, Numbering, decode, from_record, from_statement, from_tuple
from kgframework.data.readers.detect import format_like, settle_format
from kgframework.data.readers.formats import FORMATS, read_facts
from kgframework.data.readers.text import MAX_LINE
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
    def read(text, format):
        (tmp_path / "facts.txt").write_text(text, encoding="utf-8")
        return [(*signature, list(entities)) for signature, entities in read_facts(tmp_path / "facts.txt", format)]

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
    expected = [("prize/who/year", ("prize", "who", "year"), (SUBJECT, OBJECT, QUALIFIER), ["Nobel", "Curie", "1.50"])]
    assert read('{"year": 1.50, "who": "Curie", "with": null, "prize": "Nobel"}', "json") == expected
    assert read("Prizes,,,\n\nYear,Who,With,PRIZE\n1.50,Curie,,Nobel\n", "table") == expected


@pytest.mark.parametrize("delimiter", "\t,;")
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_names_come_back_as_the_csv_module_wrote_them(tmp_path, delimiter, quoting):
    names = ["007", "NA", "1e5", "#", "=1+1", "Curie, Marie", "a;b", 'the "best"', '"', "Skłodowska", "居里", "null"]
    rng = random.Random(0)
    rows = [["r", *rng.choices(names, k=rng.randint(2, 4))] for _ in range(60)]
    with (tmp_path / "f").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=delimiter, quoting=quoting).writerows(rows)
    assert [[s.relation, *entities] for s, entities in read_facts(tmp_path / "f", "tuples")] == rows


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
}


@pytest.mark.parametrize("format", FORMATS)
def test_files_as_people_save_them_give_the_clean_result(tmp_path, format):
    clean = write(tmp_path / "clean.txt", ROWS[format])
    assert settle_format(clean) == format
    expected = load.files(clean, format).checksum
    for name, change in SAVED.items():
        (tmp_path / "my facts.txt").write_bytes(change(clean.read_text()).encode())
        assert load.files(tmp_path / "my facts.txt").checksum == expected, name


def test_json_may_be_one_indented_list(read):
    records = [{"a": "x", "b": "y"}, {"a": "y", "b": "z"}]
    assert read(json.dumps(records, indent=2), "json") == read("\n".join(map(json.dumps, records)), "json")


@pytest.mark.parametrize(
    ("format", "text", "problem"),
    [
        ("tuples", "r\ta\tb\n\nr\ta\n", "line 3: a fact holds 2 to 256 entities, and this holds 1"),
        ("tuples", "r\ta\tb\nr\t\tb\tc\n", "line 2: cell 2 is empty"),
        ("tuples", "r\ta\tb\nr a b\n", "line 2: .*tabs, commas or semicolons"),
        ("tuples", "P1_h/P1_t\ta\tb\tc\n", "line 1: .*names 2 roles"),
        ("tuples", 'r,a,b\nr,"a,b\nr,c",d\n', "line 2: a quoted name"),
        ("tuples", 'r\ta\tb\t"c\nd"\te\tf\n', "line 1: a quoted name"),
        ("tuples", "r" + "\ta" * (MAX_ARITY + 1), "line 1: .*this holds 257"),
        ("tuples", "r\ta\t" + "b" * MAX_LINE, "line 1: a line may hold 1,000,000"),
        ("tuples", "head\trelation\ttail\na\tr\tb\n", "line 1: the header puts the relation in column 2"),
        ("triples", "a\tr\tb\na\tr\tb\tc\n", "line 2: a triple has 3 cells.*head, relation, tail"),
        ("statements", "a,r,b,k\n", "line 1: a statement has 3, 5, 7"),
        ("table", "who,what\na,b\na,b,c\n", "line 3: column 3 holds 'c'"),
        ("table", "who,what\na,b\nWho,What\n", "line 3: the header comes a second time"),
        ("json", '{"a": "x", "b": "y"}\n{"a": "x", "b": }\n', "line 2: this is not JSON"),
        ("json", '{"a": "x", "b": "y"}\n\n{"a": "x"}\n', "line 3: a fact holds 2"),
        ("json", '[{"a": "x", "b": "y"},\n{"a": "x", "b": "z"}', "line 2: this is not JSON"),
        ("json", '{"a": "x", "b": {"c": "y"}}', "line 1: the value of 'b'"),
        ("json", '{"a": "x", "b": "y", "N": 3}', "line 1: 'N' gives the arity as 3"),
    ],
    ids=lambda value: value[:12],
)
def test_a_bad_row_is_reported_with_its_file_and_line(read, format, text, problem):
    with pytest.raises(UserError, match=f"facts.txt, {problem}"):
        read(text, format)


def test_other_encodings_are_refused(tmp_path):
    (tmp_path / "f").write_text("r\tJoliot\tIrène\n", encoding="latin-1")
    with pytest.raises(UserError, match="Save it as UTF-8"):
        load.files(tmp_path / "f", "tuples")


@pytest.mark.parametrize(
    ("rows", "stated", "problem"),
    [
        (ROWS["triples"], "tuples", "Set dataset.format=triples"),
        ([fact[:3] for fact in TUPLES], "triples", "Set dataset.format=tuples"),
        (ROWS["table"], "tuples", "looks like a header"),
        (ROWS["table"][1:], "table", "looks like a fact"),
        (ROWS["table"][1:], None, "Cannot tell the format"),
        (ROWS["json"], "tuples", "holds JSON"),
        ([("a", "b", "c"), ("d", "e", "f")], None, "Cannot tell the format"),
        ([(s, o, r) for r, s, o, *_ in TUPLES], None, "Cannot tell the format"),
        ([(f"land{i % 4}", f"rate{i // 4}", f"level{i // 8}") for i in range(120)], None, "Cannot tell the format"),
        ([("id", *HEADER), *((str(i), *fact[1:]) for i, fact in enumerate(TUPLES))], None, "holds ids of facts"),
        ([(f"fact{i}", *fact) for i, fact in enumerate(TUPLES)], None, "ids of facts"),
        ([("only", "seen", "once"), *ROWS["triples"]], None, "Cannot tell the format"),
        (TUPLES, "tupels", "Did you mean 'tuples'"),
    ],
)
def test_a_doubtful_or_contradicted_format_is_refused(tmp_path, rows, stated, problem):
    with pytest.raises(UserError, match=problem):
        load.files(write(tmp_path / "f.txt", rows), stated)


@pytest.mark.parametrize(
    ("format", "rows"),
    [
        ("triples", [("Head", "Relation", "Tail"), *ROWS["triples"]]),
        ("tuples", [("relation", "e1", "e2", "e3", "e4"), *TUPLES]),
        ("tuples", [(f"instance{i}", *fact) for i, fact in enumerate(TUPLES)]),
    ],
)
def test_column_names_and_ids_before_tuples_are_not_read_as_facts(tmp_path, format, rows):
    clean = load.files(write(tmp_path / "clean.txt", ROWS[format]))
    assert load.files(write(tmp_path / "f.txt", rows), format).checksum == clean.checksum


def test_further_named_columns_make_a_table_rather_than_statements(tmp_path):
    rows = [("subject", "relation", "object", "start", "end"), *((*row, "1900", "1901") for row in ROWS["triples"])]
    assert settle_format(write(tmp_path / "f.txt", rows)) == "table"


@pytest.mark.parametrize("format", ["tuples", "statements", "table"])
def test_further_files_are_read_as_the_training_file_was(tmp_path, format):
    vocabulary = load.files(write(tmp_path / "train.txt", ROWS[format])).vocabulary
    assert format_like(write(tmp_path / "more.txt", ROWS[format][:2]), vocabulary) == format
    assert format_like(write(tmp_path / "more.txt", ROWS["json"]), vocabulary) == "json"
    other = "statements" if format == "tuples" else "tuples"
    if format == "table":
        with pytest.raises(UserError, match="expected a header"):
            format_like(write(tmp_path / "more.txt", ROWS[other]), vocabulary)
    else:
        assert format_like(write(tmp_path / "more.txt", ROWS[other]), vocabulary) == other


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
