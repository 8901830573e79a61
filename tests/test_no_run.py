"""A file of facts in place of a run: the pretrained Witness reads it."""

import json
import random

import pandas
import pytest

import kgframework
from kgframework.cli import main
from kgframework.errors import UserError
from kgframework.inference import answers

COUNTRY = {"Paris": "France", "Lyon": "France", "Rome": "Italy", "Milan": "Italy", "Bonn": "Germany"}


@pytest.fixture(scope="module")
def people(tmp_path_factory):
    """Each person lives in the country of the city of birth, and retires 65 years after it."""
    draw, lines = random.Random(0), []
    for person in range(120):
        city, year = draw.choice([*COUNTRY]), draw.randrange(1900, 1960)
        lines += [f"p{person}\tborn_in\t{city}", f"p{person}\tborn\t{year}"]
        lines += [f"p{person}\tlives_in\t{COUNTRY[city]}", f"p{person}\tretired\t{year + 65}"] * (person > 0)
    path = tmp_path_factory.mktemp("facts") / "people.tsv"
    path.write_text("\n".join(lines + [f"{city}\tlies_in\t{country}" for city, country in COUNTRY.items()]))
    return path


@pytest.fixture(scope="module")
def model(people):
    return kgframework.load(people)


def test_the_command_answers_from_a_file_with_reasons(people, capsys, caplog):
    city = people.read_text().split()[2]
    main(["predict", str(people), "lives_in", "p0", "?", "--explain", "--json", "--top", "2"])
    best, second = json.loads(capsys.readouterr().out)
    assert best["entity"] == COUNTRY[city] and best["probability"] > 0.7 > 0.2 > second["probability"]
    assert f"born_in(p0, {city})" in [reason["fact"] for reason in best["evidence"]]
    assert "the first fact reads born_in(p0" in caplog.text


def test_a_frame_a_folder_and_a_saved_model_answer_as_the_file_does(people, model, tmp_path):
    frame = pandas.read_csv(people, sep="\t", names=["a", "b", "c"])
    (tmp_path / "train.tsv").write_text(people.read_text())
    others = kgframework.load(frame, columns="subject,relation,object"), kgframework.load(tmp_path)
    for other in (*others, kgframework.load(model.save(tmp_path))):
        assert other.predict("lives_in", "p0", "?") == model.predict("lives_in", "p0", "?")
    with pytest.raises(UserError, match="takes no columns"):
        kgframework.load(tmp_path, columns="subject,object")


def test_a_number_gets_an_estimate_in_the_style_of_its_role(people, model):
    truth, best = int(people.read_text().split()[5]) + 65, model.predict("retired", "p0", "?")[0]
    assert int(best.interval[0]) <= int(best.estimate) == truth <= int(best.interval[1])
    assert "estimate" not in model.predict("lives_in", "p0", "?")[0]


def test_a_question_may_hold_a_new_name_or_value(caplog):
    rows = [(city, country, job, 2000 + n) for city, country in COUNTRY.items() for job in "ab" for n in range(6)]
    table = kgframework.load(pandas.DataFrame(rows, columns=["city", "country", "job", "year"]))
    assert table.predict(city="Rome", job="aa", year=2031, country="?")[0].entity == "Italy"
    assert "No fact holds 'aa', '2031'" in caplog.text
    assert {answer.entity for answer in table.predict(city="Oslo", country="?")} == {*COUNTRY.values()}
    with pytest.raises(UserError, match="Did you mean 'Paris'"):  # a slip, with nothing else to go by
        table.predict(city="Pariss", country="?")
    assert "Oslo" not in table.graph.vocabulary.entities


@pytest.mark.parametrize("hide_known", [False, True])
def test_the_shortlist_gives_the_answers_that_all_scores_give(model, monkeypatch, hide_known):
    questions = [["lives_in", "p0", "?"], ["born_in", "p7", "?"], ["lies_in", "Rome", "?"]]
    whole = model.predict_many(questions, top=2, hide_known=hide_known)
    monkeypatch.setattr(answers, "MANY_ENTITIES", 0)
    monkeypatch.setattr(type(model.model), "_all_scores", lambda *_: pytest.fail("a row over all entities"))
    assert model.predict_many(questions, top=2, hide_known=hide_known) == whole
