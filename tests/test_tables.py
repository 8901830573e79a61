"""Models that were trained on users' files: how they are measured, asked and resumed."""

import shutil
from collections import Counter
from pathlib import Path

import pandas
import pytest
import torch
from forks import result_of, train
from worlds import write

import kgframework
from kgframework.cli import main
from kgframework.data import load
from kgframework.data.named import decode
from kgframework.data.write import write_folder
from kgframework.errors import UserError
from kgframework.evaluation.protocol import evaluate
from kgframework.index import KnownAnswers
from kgframework.models.frequency import Frequency

HEADER = ("Name", "City", "Country", "Job", "Year")
ROWS = [(f"n{n}", f"city{n % 6}", f"land{n % 6 // 2}", f"job{n % 7}", str(1900 + n % 5)) for n in range(200)]
QUICK = ["logger=csv", "trainer.accelerator=cpu", "dataset=files"]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("table")
    path = write(folder / "people.csv", [HEADER, *ROWS, ("x", "city0", "land0", "job1+job2", "unknown")], ";")
    options = [f"dataset.path={path}", "dataset.missing=unknown,n.a.", "dataset.lists=+"]
    train(
        *QUICK,
        *options,
        "model=hysae_i",
        "model.dim=32",
        "recipe.lr=0.02",
        "trainer.max_epochs=15",
        f"out={folder / 'run'}",
    )
    return folder / "run"


def test_ranks_and_the_look_up_agree_with_plain_counting(tmp_path):
    dataset = load.files(write(tmp_path / "f", [HEADER, *ROWS]))
    measured = evaluate(
        Frequency(dataset.schema), dataset, dataset.test, KnownAnswers.of(dataset.known), "test"
    ).metrics["test"]
    rows = [
        [dict(zip(signature.roles, names, strict=True)) for signature, names in decode(facts, dataset.vocabulary)]
        for facts in (dataset.train.facts, dataset.test.facts)
    ]
    counts = Counter(row["country"] for row in rows[0])
    ranks = [
        (
            sum(n > counts[row["country"]] for n in counts.values())
            + sum(n >= counts[row["country"]] for n in counts.values())
            + 1
        )
        / 2
        for row in rows[1]
    ]
    known = {tuple(row.values()) for part in rows for row in part}
    assert len({(city, job, year) for city, _, job, year in known}) == len(known)  # so no other country is filtered
    assert measured["by_column"]["country"]["mrr"] == pytest.approx(sum(1 / rank for rank in ranks) / len(ranks))
    assert measured["lookup"]["by_column"]["country"]["mrr"] == 1 > measured["lookup"]["by_column"]["city"]["mrr"]


def test_any_columns_can_be_asked_about_and_answers_come_from_the_column(run):
    model = kgframework.load(run)
    assert set(result_of(run)["test"]["by_column"]) == {"city", "country", "job", "year"}
    for city in range(6):
        answers = model.predict(city=f"city{city}", country="?")
        assert answers[0].entity == f"land{city // 2}" and {a.entity for a in answers} == {"land0", "land1", "land2"}
    assert model.predict("city/country", "city3", "?") == model.predict(city="city3", country="?")


def test_typed_words_and_later_files_are_read_as_the_training_file_was(run, tmp_path):
    model = kgframework.load(run)
    assert model.graph.vocabulary.reading.carried == ("name",)
    expected = model.predict(city="city1", country="?", job=["job1", "job2"], year=1901)
    assert model.predict(" City = city1 ", "country=?", "job=job1+job2", "year=1901.0", name="Ann") == expected
    lines = [("id", "Year", "Job", "Name", "Country", "City"), ("7", "1901.0", "job1+job2", "Ann", "?", "city1")]
    assert model.predict_many(write(tmp_path / "q.csv", lines, ",")) == [expected]
    assert model.predict_many(pandas.DataFrame(lines[1:], columns=lines[0])) == [expected]
    good, bad = model.predict_many(write(tmp_path / "q.csv", [*lines, ("8", "unknown", "", "Bo", "?")], ","))
    assert good == expected and bad.error.startswith("Row 3: a question needs a known cell")
    with pytest.raises(UserError, match="'name' is not modelled"):
        model.predict(city="city1", name="?")


def test_support_brings_values_and_its_new_names_are_listed(tmp_path, caplog, monkeypatch):
    monkeypatch.chdir(tmp_path)
    edges = [(n % 9, "route", n % 8, 7 + 50 * (n % 3)) for n in range(72)]
    frame = pandas.DataFrame(edges, columns=["source", "relation", "target", "distance"])
    model = kgframework.train(
        path=frame, model="witness", logger="csv", dim=8, max_epochs=1, accelerator="cpu"
    ).predictor
    by_value = model.predict("route", 7, "?", distance=7)
    assert by_value == model.predict("route", 7, "?", distance="7.00") != model.predict("route", 7, "?", distance=57)
    more = [
        ("source", "relation", "target", "distance", "distanse"),
        ("57", "route", "7", "107.0", ""),
        ("1", "route", "2", "3", "x"),
    ]
    vocabulary = model.with_support(write(tmp_path / "more.tsv", more)).graph.vocabulary
    new = len(model.graph.vocabulary.entities)
    values = dict(zip(vocabulary.entities[new:], torch.nan_to_num(vocabulary.values[new:], -1).tolist(), strict=True))
    assert values == {"#57": -1, "3.0": 3, "x": -1}
    assert "New roles: 'distanse' (near to 'distance')" in caplog.text


@pytest.mark.parametrize("header", [HEADER, ("_", "subject", "relation", "object", "year")])
def test_a_written_split_reads_back_the_same(tmp_path, header):
    dataset = load.files(write(tmp_path / "f", [header, *ROWS]))
    assert load.files(tmp_path / "out", write_folder(dataset, tmp_path / "out")).checksum == dataset.checksum


def test_a_released_run_on_a_table_keeps_its_split_and_its_questions(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(shutil.copytree(Path(__file__).parent / "samples" / "table", tmp_path / "table"))
    stored = result_of(Path("run"))
    main(["predict", "run", "prize/who/year", "?", "Curie", "1903"])
    assert "NA" in capsys.readouterr().out  # it was a name then
    Path("run/result.json").unlink()
    train("model=frequency", "logger=csv", "dataset=files", "dataset.path=prizes.csv", "out=run")
    assert (result_of(Path("run"))["checksum"], result_of(Path("run"))["test"]["mrr"]) == (
        stored["checksum"],
        stored["test"]["mrr"],
    )
