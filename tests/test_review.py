"""Probabilities, `check`, `complete` and `update`, on small data whose errors and gaps are known."""

import csv
import json
import random
from pathlib import Path

import pandas
import pytest
import torch

import kgframework
from kgframework.cli import main
from kgframework.errors import UserError
from kgframework.inference.calibration import Outcomes, fitted, reliability

COUNTRY = {"Paris": "France", "Lyon": "France", "Rome": "Italy", "Milan": "Italy", "Bonn": "Germany"}
HEADER = ["City", "Country", "Job", "Year"]
JOBS = "baker", "nurse", "pilot"
ROWS = [[city, land, job, str(year)] for city, land in COUNTRY.items() for job in JOBS for year in range(2001, 2005)]
QUICK = {"logger": "csv", "trainer": "cpu"}


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def written(name, rows):
    with Path(name).open("w", newline="") as file:
        csv.writer(file, delimiter="\t" if name.endswith(".tsv") else ",").writerows(rows)
    return name


def output(*words):
    main([*words, "--out", "out.csv", "--force"])
    with Path("out.csv").open(newline="") as file:
        return list(csv.reader(file))


def people(count):
    draw, rows = random.Random(0), [[city, "lies_in", country] for city, country in COUNTRY.items()]
    for person in range(count):
        city = draw.choice([*COUNTRY])
        rows += [[f"p{person}", "born_in", city], [f"p{person}", "citizen_of", COUNTRY[city]]]
        rows += [[f"p{person}", "won", prize] for prize in ("gold", "silver", "bronze") if draw.random() < 0.6]
    return rows


def test_a_known_fact_is_judged_without_itself_and_leaves_little_for_a_second_country():
    model = kgframework.load(written("t.csv", [HEADER, *ROWS, ["Paris", "Italy", "baker", "2001"]]))
    row = {"job": "baker", "year": 2001}
    paris, rome = (
        {a.entity: a.probability for a in model.predict(city=c, country="?", **row)} for c in ("Paris", "Rome")
    )
    assert paris["France"] > 0.7 > 0.2 > paris["Italy"] and rome["Italy"] > 0.9 > 0.1 > rome["Germany"]
    whole = {land: model.predict(city="Rome", country=land, **row)[0].probability for land in ("Italy", "Germany")}
    assert whole["Italy"] > 0.5 > 0.1 > whole["Germany"]


def test_a_second_prize_stays_possible_and_a_second_birthplace_does_not():
    rows = people(100)
    winner = next(s for s, r, _ in rows if r == "won" and sum(row[:2] == [s, r] for row in rows) == 1)
    model = kgframework.load(written("g.tsv", rows))
    prize, city = (model.predict(r, winner, "?", hide_known=True)[0].probability for r in ("won", "born_in"))
    assert prize > 0.2 > 0.02 > city


def test_check_names_the_row_the_cell_and_a_better_value():
    rows = [["Staff"], HEADER, *ROWS, ["Paris", "Italy", "baker", "2001"], ["Oslo", "Norway", "baker", "2002"]]
    rows[30] = [rows[30][0], "Itxly", *rows[30][2:]]
    header, *found = output("check", written("t.csv", rows))
    assert header == ["row", "role", "value", "probability", "suggestion", "suggestion_probability", "evidence"]
    assert [[*row[:3], row[4]] for row in found[:2]] == [
        ["31", "Country", "Itxly", "Italy"],
        ["63", "Country", "Italy", "France"],
    ]
    assert "country=France" in found[1][6] and "row 63" not in found[1][6]
    assert all(float(row[3]) > 0.5 for row in found if row[0] == "64")  # rare is not wrong
    assert [float(row[3]) for row in found] == sorted(float(row[3]) for row in found)


def test_check_finds_planted_triples_and_lists_each_once():
    rows = people(150)
    planted = [at for at, row in enumerate(rows) if row[1] == "citizen_of"][::30]
    for at in planted:
        rows[at][2] = "Italy" if rows[at][2] != "Italy" else "France"
    found = kgframework.load(written("g.tsv", rows)).check(top=10**6)
    assert sorted(finding.row for finding in found) == list(range(1, len(rows) + 1))
    assert {finding.row - 1 for finding in found[: 3 * len(planted)]} >= {*planted}  # a birthplace is as much in doubt


def test_a_table_comes_back_whole_with_its_blanks_filled():
    blanks = [["Rome", "NA", "", "1999.0"], ["Bonn", "", "", ""], ["Oslo", "", "cook", "2001"], ["", "", "", ""]]
    rows = [[*row, f"note {at}"] for at, row in enumerate([*ROWS, *blanks])]
    header, *table = output("complete", written("t.csv", [[*HEADER, "Note"], *rows]), "--fill", "country,Job")
    assert header == [*HEADER, "Note", "Country_probability", "Job_probability"]
    assert table[:60] == [[*row, "", ""] for row in rows[:60]] and table[63] == [*rows[63], "", ""]
    assert table[60][:5] == ["Rome", "Italy", "", "1999.0", "note 60"] and float(table[60][5]) > 0.8
    assert table[61][:3] == ["Bonn", "Germany", ""]
    assert all(row[2] in JOBS for row in output("complete", "t.csv", "--fill", "job", "--min-probability", "0")[61:63])
    with pytest.raises(SystemExit, match="not modelled"):
        output("complete", "t.csv", "--fill", "note")


def test_repeated_rows_are_evidence_and_a_frame_keeps_its_types():
    rows = [(city, float(len(land))) for city, land in COUNTRY.items()] * 6 + [("Rome", None)]
    frame = pandas.DataFrame(rows, columns=["city", "size"], index=range(100, 131))
    filled = kgframework.load(frame).complete(fill="size").to_frame()
    assert filled.loc[130, "size"] == 5.0 and filled.loc[130, "size_probability"] > 0.9
    pandas.testing.assert_frame_equal(filled.iloc[:30, :2], frame.iloc[:30])
    assert frame["size"].isna().sum() == 1


def test_a_cell_that_two_columns_settle_together_is_filled():
    draw = random.Random(0)
    judge = {(prize, year): f"j{draw.randrange(40)}" for prize in range(25) for year in range(20)}
    rows = [[f"p{p}", f"y{y}", f"f{draw.randrange(300)}", judge[p, y]] for p, y in judge for _ in range(4)]
    blanked = [[*row[:3], "" if at % 21 == 0 else row[3]] for at, row in enumerate(rows)]
    _, *table = output("complete", written("t.csv", [["prize", "year", "film", "judge"], *blanked]), "--fill", "judge")
    assert [row[:4] for row in table] == rows


def test_a_graph_gets_the_facts_that_it_lacks():
    rows = people(100)
    taken = [row for row in rows if row[1] == "citizen_of"][::20]
    model = kgframework.load(written("g.tsv", [row for row in rows if row not in taken]))
    found = model.complete(fill="citizen_of", top=len(taken))
    assert sorted([fact.subject, fact.relation, fact.object] for fact in found) == sorted(taken)
    assert all(any(f"born_in({fact.subject}," in reason for reason in fact.evidence) for fact in found)
    facts = [[fact.subject, fact.relation, fact.object] for fact in model.complete(top=30)]
    assert len({*map(tuple, facts)}) == 30 and all(fact in taken or fact not in rows for fact in facts)


def test_users_text_stays_text():
    odd = "=<script>alert(1)</script>"
    rows = [[odd if cell == "France" else cell for cell in row] for row in [*ROWS, ["Paris", "Italy", "baker", "2001"]]]
    assert f"'{odd}" in output("check", written("t.csv", [HEADER, *rows]))[1]
    main(["check", "t.csv", "--out", "page.html"])
    page = Path("page.html").read_text()
    assert page.count("<script>") == 1 and "&lt;script&gt;alert" in page


def test_an_update_answers_as_a_fresh_read_does(monkeypatch):
    rows, new = people(60), [["Ada", "born_in", "Rome"], ["Oslo", "lies_in", "Norway"]]
    gone = [row for row in rows if row[0] == "p0"]
    main(["update", written("g.tsv", rows), "--out", "old"])
    main(["update", "old", "--add", written("a.tsv", new), "--remove", written("r.tsv", gone), "--out", "new"])
    fresh = kgframework.load(written("f.tsv", [row for row in new + rows[::-1] if row not in gone]))
    questions = [["citizen_of", "Ada", "?"], ["citizen_of", "?", gone[1][2]], ["won", "p1", "?"]]
    answers = kgframework.load("new").predict_many(questions, explain=True, hide_known=True, top=2)
    assert answers == fresh.predict_many(questions, explain=True, hide_known=True, top=2)
    assert answers[0][0].entity == "Italy" and "(p0," not in json.dumps(answers)

    before = Path("old/model.pt").read_bytes()
    monkeypatch.setattr("os.fsync", lambda _: (_ for _ in ()).throw(KeyboardInterrupt))
    with pytest.raises(SystemExit):
        main(["update", "old", "--add", "a.tsv", "--out", "old", "--force"])
    assert Path("old/model.pt").read_bytes() == before


def test_a_run_answers_from_all_of_its_file_and_keeps_its_metrics():
    rows = people(80)
    run = kgframework.train(path=written("g.tsv", rows), model="witness", max_epochs=1, dim=8, cases=200, **QUICK)
    model = run.predictor
    assert len(model.graph.facts) == len(rows) > len(model.dataset.train.facts)
    assert model.evaluate().test["mrr"] == pytest.approx(run.result["test"]["mrr"])
    assert model.calibration and run.result["reliability"]["error"] < 0.2
    assert all(rows[found.row - 1][0] in found.fact for found in model.check(top=5))
    assert not model.update(remove=[["lies_in", "Rome", "Italy"]]).predict("lies_in", "Rome", "Italy")[0].known


def test_training_goes_on_from_a_run_with_new_names_and_tests_nothing_that_it_learned():
    old = kgframework.train(path=written("g.tsv", people(80)), dim=16, max_epochs=2, out="old", **QUICK).predictor
    path = written("more.tsv", people(110)[::-1])
    new = kgframework.train(path=path, dim=16, max_epochs=0, start_from="old", out="new", **QUICK).predictor
    before, after = (dict(zip(v.names, v.values, strict=True)) for v in (m.vectors()["entities"] for m in (old, new)))
    assert len(after) == len(before) + 30 and all((after[name] == row).all() for name, row in before.items())
    learned = old.graph.renumbered(new.graph.vocabulary)
    tested = kgframework.KnowledgeGraph(new.graph.vocabulary, new.dataset.test.facts)
    assert len(tested.remove(learned).facts) == len(tested.facts) > len(old.dataset.test.facts)
    with pytest.raises(UserError, match="other sizes"):
        kgframework.train(path=path, dim=32, max_epochs=0, start_from="old", **QUICK)
    with pytest.raises(UserError, match="start_from"):
        old.update(add="more.tsv")

    answers = old.predict("won", "p1", "?", top=100)
    assert all(("probability" in answer) or answer.known for answer in answers)
    assert "Suspects" in old.check(top=1).title


def test_one_bad_question_stops_no_other():
    written(
        "q.tsv", [["p1", "born_in", "?"], ["p1", "bron_in", "?"], ["p1", "?"], ["?", "won", "?"], ["p2", "won", "?"]]
    )
    header, *rows = output("predict", written("g.tsv", people(30)), "--queries", "q.tsv", "--top", "1")
    errors = [row[header.index("error")] for row in rows]
    assert [row[0] for row in rows] == list("12345") and [*map(bool, errors)] == [False, True, True, True, False]
    assert "born_in" in errors[1] and "Row 3" in errors[2]


def test_evaluate_ranks_among_candidates():
    rows = people(60)
    model, held = kgframework.load(written("g.tsv", rows)), [row for row in rows if row[1] == "born_in"][:12]
    metrics = model.evaluate(written("held.tsv", held), candidates=["Paris", "Rome"])
    assert metrics.test["queries"] == sum(row[2] in ("Paris", "Rome") for row in held) > 0
    assert metrics.test["candidates"] == 2 and metrics.test["mrr"] == 1  # the country tells the two apart


def test_calibration_undoes_a_known_distortion():
    truth = torch.rand(4000, 1, generator=torch.manual_seed(0))
    right, said = torch.rand(4000, 1) < truth, (3 * truth.logit() + 1).sigmoid()
    mended = fitted(Outcomes(said, right))(said)
    assert reliability(said[:, 0], right[:, 0])["error"] > 0.1 > 0.02 > (mended - truth).abs().mean()
    assert fitted(Outcomes(1 - said, right)) is None
