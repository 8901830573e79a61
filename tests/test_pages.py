"""The README and the walk-throughs, run from the pages' own text."""

import importlib
import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

import kgframework
from kgframework.cli import main

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path[:])


def blocks(page, language):
    return re.findall(f"```{language}\n(.*?)```", page, re.DOTALL)


def follow(commands, *quick):
    """Run shell lines, with training cut short."""
    for line in "".join(commands).replace("\\\n", "").splitlines():
        program, *argv = shlex.split(line)
        if program != "kgf":
            subprocess.run(line, shell=True, check=True)
        elif argv[0] in ("train", "search"):
            words = [word for word in argv[1:] if not word.startswith("trainer.max_epochs=")]
            size = [] if "dataset=files" in words else ["dataset.size=600"]
            main([argv[0], "logger=csv", "trainer=cpu", "trainer.max_epochs=1", *size, *quick, *words])
        else:
            main(argv)


def test_both_journeys_of_the_readme(capsys):
    page = (ROOT / "README.md").read_text(encoding="utf-8")
    Path("examples").symlink_to(ROOT / "examples")
    follow(blocks(page, "sh"))
    assert "hsimple" in Path("report/report.html").read_text(encoding="utf-8")
    capsys.readouterr()
    exec(*blocks(page, "python"), {})
    assert "'entity': 'Physics_Prize'" in capsys.readouterr().out


def test_the_commands_for_sweeps_and_searches_run():
    page = (DOCS / "sweeps.md").read_text(encoding="utf-8")
    follow(blocks(page, "sh"))
    assert len(list(Path("runs/compare").rglob("result.json"))) == 4
    assert Path("runs/search/conf/tuned/best.yaml").is_file()


def test_the_commands_for_using_a_model_run(capsys):
    page = (DOCS / "predict.md").read_text(encoding="utf-8")
    follow(blocks(page, "sh"), "model.dim=16")
    assert "award(Noether, ?, 1903)" in capsys.readouterr().out
    assert len(Path("answers.csv").read_text().splitlines()) == 1 + 2 * 5
    assert all(map(Path.is_file, map(Path, ["other_ranks.csv", "runs/demo/vectors/entities.csv", "vectors/roles.npz"])))
    exec("".join(blocks(page, "python")), names := {})
    assert len(names["retracted"].graph.facts) == len(kgframework.load("supported.pt").graph.facts) - 1
    assert "Noether" in names["supported"].vectors()["entities"].names


def test_the_job_from_a_file_to_a_reviewed_result(capsys):
    page = (DOCS / "review.md").read_text(encoding="utf-8")
    Path("examples").symlink_to(ROOT / "examples")
    follow(blocks(page, "sh"))
    assert "row 43: city = Bai, rather Bari" in capsys.readouterr().out
    assert "Bai" in Path("suspects.html").read_text(encoding="utf-8")
    assert "Bai" not in kgframework.load("runs/shops").graph.vocabulary.entities
    exec("".join(blocks(page, "python")), names := {})
    assert names["suspects"].row[:3].tolist() == [43, 17, 72]
    assert names["filled"].country.notna().all() and Path("filled.csv").read_text().count("\n") == 103


def test_a_model_from_outside_trains_and_predicts(tmp_path, capsys):
    page = (DOCS / "adding-a-model.md").read_text(encoding="utf-8")
    for name, text in re.findall(r"Save this as `(.+?)`.*?```\w+\n(.*?)```", page, re.DOTALL):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text, encoding="utf-8")
    train, predict = (shlex.split(line)[1:] for line in blocks(page, "sh")[0].splitlines())
    main([*train, "trainer=cpu"])
    result = json.loads(Path("runs/role_sum/result.json").read_text())
    assert result["test"]["mrr"] > result["floor"]["test"]["mrr"]
    expected = kgframework.load("runs/role_sum").predict("award", "Curie", "?", "1903")  # the class is imported by now

    Path("more_models.py").write_text("".join(blocks(page, "python")[1:]), encoding="utf-8")
    more, quick = importlib.import_module("more_models"), {"logger": "csv", "max_epochs": 1, "size": 300, "dim": 8}
    assert kgframework.train(model=more.Regularised, **quick).predict("born_in", "Curie", "?")
    passing = kgframework.train(model=more.Passing, **quick)
    assert passing.predict("born_in", "Newcomer", "?", support=[["works_in", "Newcomer", "Physics"]])

    del sys.modules["my_model"], sys.modules["more_models"]
    sys.path.remove(str(tmp_path))
    with pytest.raises(SystemExit, match="--trust"):
        main(predict[: predict.index("--trust")])
    capsys.readouterr()
    main([*predict, "--json"])
    del sys.modules["my_model"]
    assert json.loads(capsys.readouterr().out) == expected
    assert expected[0]["entity"].endswith("_Prize")
