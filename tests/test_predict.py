"""Questions by name, in Python and on the command line."""

import csv
import json
import math
import subprocess
import sys
from dataclasses import replace

import pytest
import torch
from test_saved import SAMPLES, stored
from toys import to_facts, to_rows, toy_dataset

import kgframework
from kgframework.cli import main
from kgframework.data.assemble import assemble, from_tuples
from kgframework.data.named import Numbering, from_record, from_statement
from kgframework.errors import UserError
from kgframework.evaluation.entities import entity_ranks
from kgframework.index import KnownAnswers
from kgframework.inference.predictor import Predictor
from kgframework.inference.samples import sample_predictions
from kgframework.models.hysae import HySAE
from kgframework.tensors import best_columns

ODD = ["-5", "--top", "=1+1", "a=b", "007", "Zoë, Jr.", "\x1b[2J"]
AWARDS = [("Curie", "Nobel", "1903"), ("Bohr", "Nobel", "1922"), ("Curie", "Davy", "1903"), ("Bohr", "Davy", "1903")]


def predictor_of(dataset):
    return Predictor(HySAE(dataset.schema, dim=16), dataset)


def dataset_of(facts):
    number = Numbering()
    parts = number(facts[:-2]), number(facts[-2:-1]), number(facts[-1:])
    return assemble(number.vocabulary, *parts)


def close(answers):
    return [answer | {"score": pytest.approx(answer["score"], abs=1e-5)} for answer in answers]


@pytest.fixture
def toy():
    return predictor_of(toy_dataset())


@pytest.fixture
def table():
    rows = [zip(("who", "prize", "year"), row, strict=True) for row in AWARDS]
    return predictor_of(dataset_of([from_record([("who", "Bohr"), ("born", "1903")]), *map(from_record, rows)]))


@pytest.fixture
def statements():
    rows = [["Bohr", "won", "Davy"], ["Bohr", "met", "Curie", "at", "Davy"], ["Bohr", "won", "Davy", "with", "Curie"]]
    rows += [[who, "won", prize, "year", year] for who, prize, year in AWARDS]
    return predictor_of(dataset_of(list(map(from_statement, rows))))


@pytest.fixture
def odd(tmp_path):
    train = [("likes", "Curie", name) for name in ODD] + [("won", *award) for award in AWARDS]
    dataset = from_tuples(train, [("likes", "Bohr", "-5")], [("likes", "Bohr", "Late")])
    labels = {"007": "Bond", "Nobel": "Prize", "Davy": "Prize"}
    dataset = replace(dataset, vocabulary=replace(dataset.vocabulary, labels=labels))
    return str(stored(tmp_path / "odd.pt", HySAE(dataset.schema, dim=16), dataset, dim=16))


def slot_score(predictor, row, slot):
    facts = to_facts([row])
    query = facts.query(torch.tensor([slot]), len(row[1]))
    return predictor.model.answer_scores(predictor.tables, [query], facts.entity[None, [slot]]).item()


def test_answers_are_those_of_brute_force(toy):
    known, questions, expected = to_rows(toy.dataset.known), [], []
    for relation, pairs in to_rows(toy.dataset.test.facts)[:6]:
        for slot, (role, _) in enumerate(pairs):
            questions.append([f"r{relation}", *("?" if at == slot else f"e{e}" for at, (_, e) in enumerate(pairs))])
            rows = [(relation, [*pairs[:slot], (role, e), *pairs[slot + 1 :]]) for e in range(12)]
            answers = [
                {"entity": f"e{e}", "score": slot_score(toy, row, slot), "known": row in known}
                for e, row in enumerate(rows)
            ]
            expected.append(close(sorted(answers, key=lambda answer: answer["score"], reverse=True)))
    toy.model.queries_per_chunk = lambda tables: 4
    assert toy.predict_many(questions, top=99) == expected
    assert toy.predict(*questions[0], top=3) == expected[0][:3]
    assert toy.predict_many(questions, top=99, hide_known=True) == [[a for a in e if not a["known"]] for e in expected]
    some = ["e7", "e2", "e7", "e3"]
    assert toy.predict_many(questions, candidates=some) == [[a for a in e if a["entity"] in some] for e in expected]


def test_facts_are_scored_by_the_mean_over_slots(toy):
    known = to_rows(toy.dataset.known)
    _, [(_, a), (_, b)] = next(row for row in known if row[0] == 0)
    rows = {"r0": (0, [(0, a), (1, b)]), "r1": (1, [(2, a), (3, b)])}
    judged = {
        name: {"score": (slot_score(toy, row, 0) + slot_score(toy, row, 1)) / 2, "known": row in known}
        for name, row in rows.items()
    }
    mixed = toy.predict_many([["?", f"e{a}", f"e{b}"], ["r1", "?", "e1"], ["r0", f"e{a}", f"e{b}"]])
    assert {answer.relation: answer.known for answer in mixed[0]} == {name: j["known"] for name, j in judged.items()}
    assert mixed[1] == close(toy.predict("r1", "?", "e1"))
    assert mixed[2] == close([{"fact": f"r0(e{a}, e{b})", **judged["r0"]}])
    assert [answer["relation"] for answer in toy.predict("?", f"e{a}", f"e{b}", candidates=["r1"])] == ["r1"]
    assert "r0" not in [answer["relation"] for answer in toy.predict("?", f"e{a}", f"e{b}", hide_known=True)]


@pytest.mark.parametrize("columns", [5, 1280, 3001])
def test_best_columns_are_those_of_a_full_sort(columns):
    scores = torch.randn(20, columns).round(decimals=1)
    scores[0, -1], scores[1, 3:] = 9, -math.inf
    best, found = best_columns(scores, 5)
    assert torch.equal(best, scores.sort(descending=True).values[:, :5])
    assert torch.equal(scores.gather(1, found), best)
    assert all(len(set(row)) == 5 for row in found.tolist())


def test_nan_scores_are_an_error():
    predictor = predictor_of(toy_dataset(entities=3000))
    predictor.model.encoder.bias.data[1234] = math.nan
    with pytest.raises(UserError, match="NaN"):
        predictor.predict("r0", "e1", "?", top=2)


def test_roles_go_by_name_in_any_order(table, statements):
    expected = table.predict("prize/who/year", "?", "Curie", "1903")
    assert {answer["entity"] for answer in expected if answer["known"]} == {"Nobel", "Davy"}
    assert table.predict("Year=1903", "prize=?", "who=Curie") == expected
    assert table.predict({"who": "Curie", "year": 1903}, prize="?") == expected
    assert table.predict("prize/who/year", "who=Curie", "?", "1903") == expected
    assert statements.predict("won", "Curie", "?", year=1903) == statements.predict(year=1903, won_t="?", won_h="Curie")
    new_mix = statements.predict("won", "Bohr", "?", "at=Nobel")
    assert new_mix == statements.predict("at=Nobel", "won_t=?", "won_h=Bohr")
    assert new_mix != statements.predict("won", "?", "Bohr", "at=Nobel")
    assert [answer["relation"] for answer in statements.predict("?", "Bohr", "Nobel", "year=1922")] == ["won"]


def test_a_predicate_finds_a_relation_that_is_named_by_its_roles():
    facts = [("year/won_h/won_t", year, who, prize) for who, prize, year in AWARDS]
    predictor = predictor_of(from_tuples(facts[:2], facts[2:3], facts[3:]))
    assert predictor.predict("won", "Bohr", "?", "year=1922") == predictor.predict(facts[0][0], "1922", "Bohr", "?")


@pytest.mark.parametrize(
    ("model", "question", "message"),
    [
        ("statements", "won Curi ?", "Did you mean 'Curie'.*witness.*metanir"),
        ("statements", "wonn Curie ?", "Unknown relation 'wonn'. Did you mean 'won'"),
        ("statements", "won Curie ? yeer=1903", "Unknown role 'yeer'. Did you mean 'year'"),
        ("statements", "won Curie ? 1903", "could mean .*with.*year.*Name the roles"),
        ("statements", "won ?", "'won' has 2 or 3 entities, not 1"),
        ("statements", "won ? ?", "one '.' at most"),
        ("statements", "won Curie ? year=1903 at=Davy", "trained on facts of 2 or 3 entities, not 4"),
        ("statements", "? Curie", "No relation has 1 entities"),
        ("table", "prize=?", "Name two or more of its columns"),
        ("table", "born/who year=1903 who=?", "Name two or more of its columns"),
        ("table", "", "Give a relation"),
    ],
)
def test_mistakes_are_named(request, model, question, message):
    with pytest.raises(UserError, match=message):
        request.getfixturevalue(model).predict(question.split())


@pytest.mark.parametrize(
    ("model", "text"),
    [
        ("statements", "Curie\twon\t?\tyear\t1903\n?\twon\tDavy\tyear\t1903"),
        ("statements", '\ufeff"Curie"; won ;?;year;1903;;\r\n\r\n?;won;Davy;year;1903\r\n'),
        ("statements", '{"won_h": "Curie", "won_t": "?", "year": 1903}\n{"year": 1903, "won_h": "?", "won_t": "Davy"}'),
        ("statements", "year,won_h,won_t\n1903,Curie,?\n1903,?,Davy\n"),
        ("table", "My questions,,,\nWho,Born,Prize,YEAR\nCurie,,?,1903\n?,,Davy,1903\n"),
        ("table", '[{"who": "Curie", "prize": "?", "year": 1903}, {"Year": "1903", "prize": "Davy", "who": "?"}]'),
    ],
)
def test_files_of_questions_as_people_save_them(request, tmp_path, model, text):
    predictor, path = request.getfixturevalue(model), tmp_path / "my questions.txt"
    path.write_bytes(text.encode())
    who, prize = ("who", "prize") if model == "table" else ("won_h", "won_t")
    asked = [{who: "Curie", prize: "?", "year": 1903}, {who: "?", prize: "Davy", "year": 1903}]
    assert predictor.predict_many(path) == predictor.predict_many(asked)


def test_triples_and_tuples_ask_either_kind_of_model(odd, statements, tmp_path, capsys):
    (tmp_path / "triples.tsv").write_text("Curie\tlikes\t?\n")
    main(["predict", odd, "--queries", str(tmp_path / "triples.tsv"), "--json"])
    assert json.loads(capsys.readouterr().out) == [kgframework.load(odd).predict("likes", "Curie", "?")]
    (tmp_path / "tuples.tsv").write_text("won\tBohr\t?\n")
    assert statements.predict_many(tmp_path / "tuples.tsv") == [statements.predict("won", "Bohr", "?")]


def test_numbered_relations_are_not_taken_for_ids_of_questions(tmp_path):
    facts = [(f"P{number}", *award) for award in AWARDS for number in range(12)]
    predictor = predictor_of(from_tuples(facts[:-2], facts[-2:-1], facts[-1:]))
    questions = [[f"P{number}", "?", "Nobel", "1903"] for number in range(12)]
    (tmp_path / "q.tsv").write_text("\n".join(map("\t".join, questions)))
    assert predictor.predict_many(tmp_path / "q.tsv") == predictor.predict_many(questions)


def test_a_bad_question_in_a_file_is_pointed_out(statements, tmp_path):
    (tmp_path / "q.tsv").write_text("Bohr\twon\t?\nBor\twon\t?\n")
    with pytest.raises(UserError, match=r"Question 2, won\(Bor, \?\): Unknown entity 'Bor'"):
        statements.predict_many([["won", "Bohr", "?"], ["won", "Bor", "?"]])
    good, bad = statements.predict_many(tmp_path / "q.tsv")
    assert good == statements.predict("won", "Bohr", "?") and not bad and "Unknown entity 'Bor'" in bad.error


@pytest.mark.parametrize("name", ODD)
def test_odd_names_can_be_asked_about(odd, name, capsys):
    main(["predict", odd, "--json", "--top=99", "likes", "?", *["--"] * name.startswith("--"), name])
    answers = json.loads(capsys.readouterr().out)
    assert {answer["entity"] for answer in answers if answer["known"]} == {"Curie", *["Bohr"] * (name == "-5")}
    assert answers == kgframework.load(odd).predict("likes", "?", f"likes:1={name}", top=99)


def test_display_names_are_shown_and_understood(odd):
    predictor = kgframework.load(odd)
    assert predictor.predict("likes", "?", "Bond") == predictor.predict("likes", "?", "007")
    assert predictor.predict("likes", "?", "Zoe\u0308, Jr.") == predictor.predict("likes", "?", "Zoë, Jr.")
    [answer] = predictor.predict("likes", "Curie", "?", candidates=["Bond"])
    assert (answer["entity"], answer["label"]) == ("007", "Bond")
    with pytest.raises(UserError, match="display name of 'Nobel' and 'Davy'"):
        predictor.predict("likes", "?", "Prize")


def test_names_stay_text_in_the_terminal_and_in_csv(odd, tmp_path, capsys):
    (tmp_path / "some.txt").write_text("\ufeffZoë, Jr.\r\n=1+1\r\n\r\n\x1b[2J\r\n007", encoding="utf-8")
    command = ["predict", odd, "likes", "Curie", "?", "--candidates", str(tmp_path / "some.txt")]
    main(command)
    shown = capsys.readouterr().out
    assert "\x1b" not in shown
    assert all(f"yes    {name}\n" in shown for name in ("\\x1b[2J", "Zoë, Jr.", "Bond (007)"))
    main([*command, "--out", str(tmp_path / "a.csv")])
    rows = list(csv.DictReader((tmp_path / "a.csv").read_text(encoding="utf-8").splitlines()))
    assert {row["answer"] for row in rows} == {"Zoë, Jr.", "'=1+1", "\x1b[2J", "007"}
    assert [float(row["score"]) for row in rows] == sorted((float(row["score"]) for row in rows), reverse=True)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("likes Curie ? --jsno", "Did you mean '--json'"),
        ("", "either a question or --queries"),
        ("likes Curie ? --top 0", "at least 1"),
        ("likes Curie ? --explain", "model=witness"),
        ("likes Curie ? --support FILE", "cannot read support.*witness.*metanir"),
        ("likes Curie ? --out FILE", "exists"),
        ("likes Curie ? --candidates FILE", "Unknown candidate entity 'likes'"),
        ("likes Curie ? --device gpu", "no device 'gpu'"),
        ("--queries nowhere.tsv", "no file nowhere.tsv"),
    ],
)
def test_the_command_refuses_with_a_message(odd, tmp_path, words, message):
    file = tmp_path / "mine.tsv"
    file.write_text("likes\tCurie\tBohr\n")
    with pytest.raises(SystemExit, match=message):
        main(["predict", odd, *(str(file) if word == "FILE" else word for word in words.split())])
    assert file.read_text() == "likes\tCurie\tBohr\n"


def test_a_name_that_only_held_out_facts_have_gets_a_warning(odd, caplog):
    assert kgframework.load(odd).predict("likes", "?", "Late")
    assert "'Late'" in caplog.text


def test_samples_agree_with_the_evaluation(toy):
    test = toy.dataset.test
    ranks = entity_ranks(toy.model, test, KnownAnswers.of(toy.dataset.known))[:, 0]
    samples = sample_predictions(toy.model, toy.dataset, test, count=999, top=12)
    assert sorted(sample.rank for sample in samples) == sorted(ranks.tolist())
    assert all(sample.answers[int(sample.rank) - 1] == sample.truth and "?" in sample.question for sample in samples)


def test_a_prediction_loads_no_more_than_it_needs():
    script = f"""
import sys
from contextlib import suppress
from kgframework.cli import main
for command in ([], ["predict"], ["evaluate"], ["export"]):
    with suppress(SystemExit):
        main([*command, "--help"])
assert "torch" not in sys.modules
main(["predict", {str(SAMPLES / "run")!r}, "award", "Curie", "?", "1903"])
assert not sys.modules.keys() & {{"lightning", "hydra", "torchmetrics", "torch._dynamo", "sympy", "rich"}}
"""
    subprocess.run([sys.executable, "-c", script], check=True, stdout=subprocess.DEVNULL)
