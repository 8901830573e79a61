import random
from collections import Counter
from functools import partial

import pytest
import torch
from worlds import named, names_in, random_tuples, write

import kgframework
from kgframework.cli import main
from kgframework.data import load
from kgframework.data.assemble import from_tuples
from kgframework.data.audit import audit
from kgframework.data.benchmarks.demo import demo, demo_inductive
from kgframework.data.cut import Cut, cut
from kgframework.data.named import Numbering, from_tuple
from kgframework.data.write import write_folder
from kgframework.errors import UserError
from kgframework.facts import OBJECT, SUBJECT, UNSEEN

TRAIN = [("r", "a", "b"), ("r", "b", "c"), ("s", "a", "b", "c"), ("r", "c", "a")]


def parts(dataset):
    return [named(dataset, part.facts) for part in (dataset.train, dataset.valid, dataset.test)]


def folder(path, **files):
    for name, rows in files.items():
        write(path / f"{name}.txt", rows)
    return load.files(path, "tuples")


@pytest.mark.parametrize("seed", range(12))
def test_a_split_loses_no_fact_and_keeps_every_name_in_train(tmp_path, seed):
    facts = random_tuples(seed, entities=10 + 30 * seed)
    path = write(tmp_path / "facts.tsv", facts)
    dataset = load.files(path, "tuples", valid=0.2, test=0.3, seed=seed)
    train, valid, test = parts(dataset)
    assert sorted(train + valid + test) == sorted(set(facts))
    assert names_in(train) == names_in(facts)
    shrunk = any("instead of" in note for note in dataset.notes)
    assert shrunk == (len(valid) + len(test) < round(0.5 * len(set(facts))))
    assert abs(len(test) - 1.5 * len(valid)) <= 4
    assert load.files(path, "tuples", 0.2, 0.3, seed).checksum == dataset.checksum
    assert load.files(path, "tuples", 0.2, 0.3, seed + 1).checksum != dataset.checksum


def test_a_graph_with_nothing_to_spare_is_refused(tmp_path):
    with pytest.raises(UserError, match="cannot be split"):
        load.files(write(tmp_path / "f", [("r", f"a{i}", f"b{i}") for i in range(30)]), "tuples")


def test_leaks_leave_train_and_test_keeps_every_fact_in_order(tmp_path):
    test = [("r", "new", "a"), TRAIN[0], ("r", "new", "a")]
    dataset = folder(tmp_path, train=[*TRAIN, TRAIN[2]], valid=[TRAIN[1], ("r", "new", "a")], test=test)
    assert parts(dataset) == [TRAIN[2:], [TRAIN[1]], test]
    assert list(dataset.vocabulary.entities) == ["a", "b", "c", "new"]
    assert list(dataset.vocabulary.relations) == ["s", "r"]
    assert dataset.train.entities == 4 and dataset.test.graph is dataset.train
    assert dataset.notes[1:] == (
        "1 valid facts were also in test, and were taken out of valid.",
        "1 repeated facts in train count once.",
        "1 valid facts were also in train, and were taken out of it.",
        "1 test facts were also in train, and were taken out of it.",
        "0 valid and 2 test facts hold an entity that train lacks; all are ranked.",
    )


def test_a_leak_is_found_whatever_the_order_of_its_qualifiers(tmp_path):
    write(tmp_path / "Train.tsv", ["arbkclb", "arb"])
    write(tmp_path / "dev.csv", ["bra"], ",")
    write(tmp_path / "TEST.txt", ["arblbkc"])
    dataset = load.files(tmp_path, "statements")
    assert named(dataset, dataset.train.facts) == [("r", "a", "b")]


def test_valid_is_carved_from_train_where_there_is_no_file(tmp_path):
    facts = list(dict.fromkeys(random_tuples(0)))
    dataset = folder(tmp_path, train=facts[10:], test=facts[:10])
    train, valid, test = parts(dataset)
    assert test == facts[:10] and sorted(train + valid) == sorted(facts[10:])
    assert len(valid) == round(0.1 * len(facts[10:])) and names_in(valid) <= names_in(train)
    assert "taken out of train with seed 0" in dataset.notes[1]


@pytest.mark.parametrize(
    ("file", "partner", "with_train"),
    [("aux", "y", True), ("msg", "c", False), ("support", "y", False), ("support", "c", True)],
)
def test_the_graph_that_an_inductive_split_reads(tmp_path, file, partner, with_train):
    support, test = [("r", "x", "y"), ("t", "x", "a")], [("t", "x", partner)]
    dataset = folder(tmp_path, train=TRAIN, valid=[("r", "y", "z")], test=test, **{file: support + test})
    graph = dataset.test.graph
    assert named(dataset, graph.facts) == (TRAIN + support if with_train else support)
    assert test[0] not in named(dataset, dataset.valid.graph.facts)
    assert (dataset.train.entities, dataset.train.relations, dataset.train.roles, dataset.train.rows) == (3, 2, 5, None)
    assert graph.rows.entity.tolist() == [0, 1, 2, UNSEEN, UNSEEN, UNSEEN]
    assert graph.rows.relation.tolist() == [0, 1, UNSEEN]
    candidates = {name for name, on in zip(dataset.vocabulary.entities, dataset.test.candidates, strict=True) if on}
    assert candidates == names_in(named(dataset, graph.facts) + test) - {"r", "s", "t"}


def test_separate_supports_and_three_files_of_test_queries(tmp_path):
    queries = {"uent": ("r", "y", "a"), "urel": ("t", "a", "b"), "uboth": ("t", "y", "b")}
    supports = {"valid_support": [("r", "x", "a")], "test_support": [("t", "y", "a")]}
    tests = {f"test_query_{name}": [fact] for name, fact in queries.items()}
    dataset = folder(tmp_path, train=TRAIN, valid_query=[("r", "a", "x")], **supports, **tests)
    assert named(dataset, dataset.test.facts) == list(queries.values())
    assert [named(dataset, split.graph.facts) for split in (dataset.valid, dataset.test)] == list(supports.values())


@pytest.mark.parametrize(
    ("files", "problem"),
    [
        ({"facts": TRAIN}, "has no train file.*facts.txt"),
        ({"train": TRAIN, "valid": TRAIN}, "has no test facts"),
        ({"train": TRAIN, "valid": TRAIN, "dev": TRAIN}, "two valid files"),
        ({"train": TRAIN, "test": TRAIN, "aux": TRAIN, "msg": TRAIN}, "two support files"),
        ({"train": TRAIN, "valid": [("r", "a", "a")], "test": TRAIN}, "no train facts.* 4 test facts were also in"),
        ({"train": TRAIN, "valid": TRAIN[:1], "test": [("a", "q", "b")] * 20}, "No test fact has a relation"),
        ({"train": TRAIN, "valid": TRAIN[:1], "test": [("r", "a", "x")] * 20}, "add a support file"),
    ],
)
def test_a_folder_that_cannot_be_right_is_refused(tmp_path, files, problem):
    with pytest.raises(UserError, match=problem):
        folder(tmp_path, **files)


def test_likely_slips_are_pointed_at(tmp_path):
    dataset = folder(tmp_path, train=[*TRAIN, ("s", "A", "b")], valid=[("r", "a", "a")], test=[("r", "b", "b")])
    assert dataset.notes[1:3] == (
        "1 pairs of names look alike and are kept apart, such as 'a' and 'A'.",
        "1 relations have tuples of several lengths, such as 's'.",
    )


def test_display_names_leave_the_facts_alone(tmp_path):
    path, labels = write(tmp_path / "f", random_tuples(0)), write(tmp_path / "l", [("n0", "Curie, M."), ("x", "y")])
    dataset = load.files(path, labels=labels)
    assert dataset.vocabulary.labels == {"n0": "Curie, M."}
    assert dataset.checksum == load.files(path).checksum


def cut_of(facts, seed):
    number = Numbering()
    numbered = number(map(from_tuple, facts))
    return cut(number.vocabulary, numbered, Cut(10, 10, 20, 10, seed=seed))


def assert_well_asked(dataset):
    train = named(dataset, dataset.train.facts)
    for split in (dataset.valid, dataset.test):
        support, queries = named(dataset, split.graph.facts), named(dataset, split.facts)
        assert names_in(queries) <= names_in(support)
        assert all(set(query) - names_in(train) for query in queries)
    assert max(Counter(named(dataset, dataset.known)).values()) == 1


@pytest.mark.parametrize("seed", range(5))
def test_a_cut_asks_about_unseen_names_that_its_support_holds(seed):
    facts = random_tuples(seed, count=2000, entities=400, relations=30)
    dataset = cut_of(facts, seed)
    assert_well_asked(dataset)
    assert set(named(dataset, dataset.known)) <= set(facts)
    random.Random(0).shuffle(facts)
    assert cut_of(facts, seed).checksum == dataset.checksum


def test_cuts_and_demos_are_the_same_on_every_machine():
    """If these change, so do the rebuilt benchmarks, and figures measured on them no longer compare."""
    assert cut_of(random_tuples(0, count=2000, entities=400, relations=30), 0).checksum == "ef1f9d755cf1d4fd"
    assert (demo().checksum, demo_inductive().checksum) == ("56f3cb5292607662", "8fdd0e1cbd381050")


def test_the_demos():
    dataset = demo()
    facts = dataset.known
    assert len(facts) == 2500 and dataset.schema.arities == (2, 3, 4, 5)
    assert ("award", "Curie", "Physics_Prize", "1903") in named(dataset, facts)
    for kind in (SUBJECT, OBJECT):
        assert torch.equal(facts.fact[facts.kind == kind], torch.arange(len(facts)))
    assert_well_asked(demo_inductive())


@pytest.mark.parametrize("format", ["tuples", "statements", "json"])
def test_a_written_folder_reads_back_as_the_same_dataset(tmp_path, format):
    facts = [(r, f'="{s}", é', *rest) for r, s, *rest in random_tuples(0)]
    rows = {
        "tuples": facts,
        "statements": [(s, r, o, *(cell for value in rest for cell in ("key", value))) for r, s, o, *rest in facts],
        "json": [("who", "what", "also", "also"), *(fact[1:] for fact in facts)],
    }[format]
    dataset = load.files(write(tmp_path / "f.tsv", rows), "table" if format == "json" else format)
    assert write_folder(dataset, tmp_path / "out") == format
    assert load.files(tmp_path / "out", format).checksum == dataset.checksum
    with pytest.raises(UserError, match="not empty"):
        write_folder(dataset, tmp_path / "out")


def test_the_audit_agrees_with_plain_counting():
    facts = random_tuples(1, count=300, entities=70, relations=9)
    dataset = from_tuples(facts[:100], facts[100:120], facts[120:])
    train, _, test = parts(dataset)
    assert list(audit(dataset)["test"].values()) == [
        len(test),
        len(test) - len(set(test)),
        sum(fact[:3] in {known[:3] for known in train} for fact in test),
        sum((fact[2], fact[1]) in {known[1:3] for known in train} for fact in test),
        sum(bool(set(fact[1:]) - names_in(train)) for fact in test),
        sum(fact[0] not in names_in(train) for fact in test),
    ]


def test_kgf_data(tmp_path, monkeypatch, capsys):
    def kgf(command):
        main(["data", *command.split()])
        return " ".join(capsys.readouterr().out.split())

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KGF_DATA", str(tmp_path))
    facts = random_tuples(0, count=2000, entities=400, relations=30)
    path = write(tmp_path / "facts.tsv", facts)
    assert "fb_auto tuples to download" in kgf("list")
    assert "facts 2,000 250 250 2,500" in kgf("stats demo")
    assert f"{len(facts) - len(set(facts))} repeated facts" in kgf("audit facts.tsv")
    assert "dataset.path=parts dataset.format=tuples" in kgf("split facts.tsv --out parts --test 0.2 --seed 3")
    assert load.files("parts").checksum == load.files(path, test=0.2, seed=3).checksum
    kgf("cut facts.tsv --out new --walks 10 --length 10 --train-walks 20 --train-length 10")
    assert load.files("new").checksum == cut_of(facts, 0).checksum
    with pytest.raises(SystemExit, match="Did you mean 'demo'"):
        kgf("stats dmeo")


def test_a_support_graph_without_train_facts_serves_only_models_that_need_no_training(tmp_path):
    for name, facts in {"msg": "r\ta\tb\nr\tb\tc\n", "valid": "r\ta\tc\n", "test": "r\tc\tb\n"}.items():
        (tmp_path / f"{name}.txt").write_text(facts)
    train = partial(kgframework.train, "dataset.format=tuples", path=tmp_path, logger="csv")
    assert train(model="frequency", out=tmp_path / "a").result["test"]["queries"] == 2
    assert kgframework.load(tmp_path / "a").predict("r", "a", "?", top=1)[0]["entity"] == "b"
    with pytest.raises(UserError, match="no train facts, so nothing can be fitted"):
        train(model="gran", out=tmp_path / "b")
