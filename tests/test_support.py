"""A trained model with further facts: --support, --explain, kgf evaluate and kgf export."""

import csv
import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from test_saved import stored

import kgframework
from kgframework.cli import main
from kgframework.data.assemble import from_tuples
from kgframework.data.benchmarks.demo import demo, demo_inductive
from kgframework.data.named import decode
from kgframework.errors import UserError
from kgframework.evaluation.protocol import evaluate
from kgframework.index import KnownAnswers
from kgframework.inference.predictor import Predictor
from kgframework.models.frequency import Frequency
from kgframework.models.hysae import HySAE
from kgframework.models.metanir import MetaNIR

TRAIN = [("likes", "a", "b"), ("likes", "c", "b"), ("likes", "a", "c")]
FIXED = from_tuples(TRAIN, [("likes", "b", "a")], [("likes", "c", "a")])
INDUCTIVE = demo_inductive(size=100)


class Reader(Frequency):
    """Keeps the graph that it was given, and explains an answer by the facts that hold it."""

    reads_support = True

    def encode(self, graph):
        self.graph = graph
        return super().encode(graph)

    def explain(self, tables, query, answer):
        assert len(query) == 1
        holding = self.graph.facts.fact[self.graph.facts.entity == answer].tolist()
        return [(index, 1 / len(holding)) for index in holding]


def rows_of(facts, vocabulary):
    return [(signature.relation, *entities) for signature, entities in decode(facts, vocabulary)]


def written(path, rows):
    path.write_text("".join("\t".join(row) + "\n" for row in rows))
    return str(path)


def printed(capsys, *argv):
    main([*map(str, argv), "--json"])
    return json.loads(capsys.readouterr().out)


@pytest.fixture
def metanir(tmp_path):
    return stored(tmp_path / "metanir.pt", MetaNIR(INDUCTIVE.schema, dim=16), INDUCTIVE, dim=16)


def test_train_and_support_are_read_and_held_out_facts_are_only_marked():
    plain = Predictor(Reader(FIXED.schema), FIXED)
    support = [("likes", "x", "new"), ("likes", "y", "new"), ("likes", "c", "new"), ("hates", "x", "a"), TRAIN[0]]
    supported = plain.with_support(support)
    answers = supported.predict("likes", "c", "?", top=4)
    assert [(a["entity"], a["known"]) for a in answers] == [("new", True), ("b", True), ("c", False), ("a", True)]
    graph = plain.model.graph
    assert rows_of(graph.facts, supported.graph.vocabulary) == TRAIN + support[:-1]
    assert (graph.rows.entity.tolist(), graph.rows.relation.tolist()) == ([0, 1, 2, -1, -1, -1], [0, -1])
    assert supported.predict("hates", "?", "a")[0]["entity"] == "x"

    plain.predict("likes", "c", "?", support=[("likes", "b", "c")])
    assert plain.model.graph.rows is None
    with pytest.raises(UserError, match=r"Unknown entity 'new'.*--support"):
        plain.predict("likes", "?", "new")


@pytest.mark.parametrize(("rows", "message"), [([], "holds no facts"), ([("likes", "a", "?")], "whole facts")])
def test_a_support_file_needs_whole_facts(tmp_path, rows, message):
    with pytest.raises(UserError, match=message):
        Predictor(Reader(FIXED.schema), FIXED).with_support(written(tmp_path / "s.tsv", rows))


def test_evidence_is_spelled_out(tmp_path, capsys):
    run = stored(tmp_path / "m.pt", Reader(FIXED.schema), FIXED)
    support = written(tmp_path / "s.tsv", [("likes", "x", "c"), ("likes", "y", "c")])
    command = ["predict", str(run), "likes", "b", "?", "--top", "1", "--explain", "--support", support]
    [answer] = printed(capsys, *command)
    facts = ["likes(c, b)", "likes(a, c)", "likes(x, c)", "likes(y, c)"]
    assert answer["evidence"] == [{"fact": fact, "share": 0.25} for fact in facts]
    main(command)
    assert "25%  likes(y, c)" in capsys.readouterr().out


def test_renaming_the_support_changes_no_score(metanir, tmp_path, capsys):
    seen = set(INDUCTIVE.vocabulary.entities[: INDUCTIVE.train.entities])
    rows = rows_of(INDUCTIVE.test.graph.facts, INDUCTIVE.vocabulary)
    renamed = [(relation, *(e if e in seen else f"new {e}" for e in entities)) for relation, *entities in rows]
    at = next(index for index, row in enumerate(renamed) if row[1].startswith("new "))
    before = printed(capsys, "predict", metanir, *rows[at][:-1], "?", "--top", 999)
    support = written(tmp_path / "s.tsv", reversed(renamed))
    after = printed(capsys, "predict", metanir, *renamed[at][:-1], "?", "--top", 999, "--support", support)
    scores = {answer["entity"].removeprefix("new "): answer["score"] for answer in after}
    assert scores == pytest.approx({answer["entity"]: answer["score"] for answer in before}, abs=1e-4)
    assert scores.keys() == seen | {entity for row in rows for entity in row[1:]}


@pytest.mark.parametrize("kind", [HySAE, MetaNIR])
def test_evaluate_repeats_the_test_with_or_without_its_files(kind, tmp_path, capsys):
    dataset = INDUCTIVE if kind is MetaNIR else demo(size=100)
    model = kind(dataset.schema, dim=16)
    run = stored(tmp_path / "m.pt", model, dataset, dim=16)
    expected = evaluate(model, dataset, dataset.test, KnownAnswers.of(dataset.known), "test", relations=True).metrics
    test = written(tmp_path / "test.tsv", rows_of(dataset.test.facts, dataset.vocabulary))
    support = written(tmp_path / "support.tsv", rows_of(dataset.test.graph.facts, dataset.vocabulary))
    for files in [[], [test], [test, "--support", support]][: 2 + dataset.inductive]:
        result = printed(capsys, "evaluate", run, *files, "--relations")
        assert {key: result[key] for key in expected} == expected


def test_evaluate_never_reads_the_facts_that_it_ranks(tmp_path, capsys):
    run = stored(tmp_path / "m.pt", Reader(FIXED.schema), FIXED)
    facts = written(tmp_path / "f.tsv", [("likes", "a", "new"), TRAIN[0]])
    result = printed(capsys, "evaluate", run, facts, "--support", facts, "--out", tmp_path / "ranks.csv")
    assert "trained on 1 of these" in result["notes"][0]
    assert "2 of these facts were taken out" in result["notes"][1]
    # Read: likes(c, b) and likes(a, c). For likes(a, ?), b and c are filtered, and a beats the unread new name.
    ranks = [float(row["rank"]) for row in csv.DictReader((tmp_path / "ranks.csv").read_text().splitlines())]
    assert ranks == [2, 2, 1, 1]


def test_evaluate_drops_no_fact_with_a_new_name(tmp_path):
    run = stored(tmp_path / "m.pt", HySAE(FIXED.schema, dim=16), FIXED, dim=16)
    facts = written(tmp_path / "f.tsv", [("likes", "a", "new"), ("likes", "b", "c")])
    with pytest.raises(SystemExit, match=r"does not know: 'new'.*witness"):
        main(["evaluate", str(run), facts])
    with pytest.raises(SystemExit, match="cannot read support"):
        main(["evaluate", str(run), "--support", facts])


def test_export_writes_each_vector_beside_its_name(tmp_path):
    dataset = from_tuples([*TRAIN, ("likes", "=x", "a")], [("likes", "b", "a")], [("likes", "c", "late")])
    dataset = replace(dataset, vocabulary=replace(dataset.vocabulary, labels={"a": "Ann"}))
    model = HySAE(dataset.schema, dim=16)
    run = str(stored(tmp_path / "m.pt", model, dataset, dim=16))
    main(["export", run])
    _, *rows = csv.reader((tmp_path / "m_vectors" / "entities.csv").read_text().splitlines())
    assert [row[:2] for row in rows] == [["a", "Ann"], ["b", "b"], ["c", "c"], ["'=x", "'=x"]]
    assert torch.equal(torch.tensor([list(map(float, row[3:])) for row in rows]), model.encoder.entity[:4])
    with pytest.raises(SystemExit, match="--force"):
        main(["export", run])
    main(["export", run, "--force"])


def test_export_tells_seen_from_unseen(metanir, tmp_path):
    support = [("works_in", "Curie", "Newcomer")]
    main(["export", str(metanir), "--npz", "--out", str(tmp_path), "--support", written(tmp_path / "s.tsv", support)])
    with np.load(tmp_path / "entities.npz") as exported:
        assert exported["names"][~exported["seen"]].tolist() == ["Newcomer"]
        supported = kgframework.load(metanir).with_support(support)
        assert np.array_equal(exported["values"][-1], supported.tables.entity[-1].detach())
