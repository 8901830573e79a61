"""Recorded results, and the manual's tables that are made from them."""

import csv
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import manual
import pytest
import recorded
from made_up import made_up_run
from record import locked, record, stale_pages
from recorded import Key

from kgframework.errors import UserError
from kgframework.runner.config import compose
from kgframework.runs import read_run

ROOT = Path(__file__).parents[1]


def rows_in(root):
    return recorded.read(root / "experiments" / "results")


def row(mrr):
    return {"test/mrr": str(mrr)}


def cells(table):
    return {str(cells[0]): [str(cell) for cell in cells[1:]] for cells in table.rows}


def test_the_pages_show_the_recorded_rows():
    assert not list(stale_pages(ROOT)), "Run: python experiments/record.py"


def test_a_run_is_recorded_under_its_variant_and_replaces_its_earlier_row(tmp_path):
    def run(name, ranks, *overrides):
        return made_up_run(tmp_path / name, ranks, compose(["dataset=fb_auto", *overrides]))

    (tmp_path / "README.md").write_text(
        "a\n<!-- table: matrix models=hysae_e datasets=fb_auto -->\n<!-- /table -->\nb\n"
    )
    first = run("a", (4, 4), "trainer=gpu", "logger=csv", "dataset.path=/here")
    assert record([first, run("b", (1, 1), "model.weights=[0.0,1.0]")], tmp_path)
    assert record([run("c", (2, 2))], tmp_path)
    found = {key.variant: recorded.values(rows, "test/mrr") for key, rows in rows_in(tmp_path).items()}
    assert found == {"": [0.5], "model.weights=[0,1]": [1.0]}
    page = (tmp_path / "README.md").read_text()
    assert page.startswith("a\n") and page.endswith("\nb\n") and "| hysae_e | 0.500 (0.893) |" in page
    assert not stale_pages(tmp_path)


@pytest.mark.parametrize(
    "changes",
    [{"tested": False}, {"checksum": "def"}, {"benchmark": None}, {"model": "x"}],
)
def test_a_run_that_does_not_belong_is_left_out_and_the_others_are_kept(tmp_path, changes, capsys):
    made_up_run(tmp_path / "runs" / "a")
    made_up_run(tmp_path / "runs" / "b", seed=1, **changes)
    assert not record([tmp_path / "runs"], tmp_path)
    assert [row["seed"] for rows in rows_in(tmp_path).values() for row in rows] == ["0"]
    assert "Left out" in capsys.readouterr().err


def test_several_writers_lose_no_row(tmp_path):
    template = recorded.to_row(read_run(made_up_run(tmp_path / "run")), "", "")

    def add(seed):
        with locked(tmp_path):
            recorded.add(tmp_path, template | {"seed": str(seed)})

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(add, range(24)))
    assert [row["seed"] for rows in recorded.read(tmp_path).values() for row in rows] == list(map(str, range(24)))


def test_ours_stands_beside_the_papers_value_and_a_model_without_a_result_has_no_row():
    rows = {Key("fb_auto", "ram"): [row(0.8), row(0.9)], Key("umls", "hype"): [row(0.1)]}
    assert cells(manual.matrix(rows, "ram,hype", "fb_auto,jf17k")) == {
        "ram": ["0.850 ± 0.071 (0.830)", "init; balanced"]
    }
    (found,) = [row for row in csv.DictReader(manual.beside_published(rows).splitlines()) if not row["variant"]]
    assert (found["our_mrr"], found["published_mrr"], found["source"]) == ("0.85", "0.83", "HySAE Table 2")


def test_other_settings_stand_in_only_for_a_missing_default_and_are_named():
    rows = {Key("umls", model, variant="model.dim=2"): [row(0.1)] for model in ("ram", "hype")}
    table = manual.matrix(rows | {Key("umls", "hype"): [row(0.05)]}, "ram,hype", "umls")
    assert {model: own[0] for model, own in cells(table).items()} == {"ram": "0.100 ᵃ", "hype": "0.050"}
    assert table.caption.endswith("ᵃ With model.dim=2.")


def test_results_published_on_other_files_are_marked():
    rows = {Key("wikipeople_partial", "ram"): [row(0.4)]}
    assert cells(manual.matrix(rows, "ram", "wikipeople_partial"))["ram"][0] == "0.400 (0.380†)"
    table = manual.best(rows, "ram", "wikipeople_partial,wd_ext")
    assert cells(table) == {"WikiPeople (partial)": ["0.400", "0.491 KREPE † ‡", "0.495 HAHE † ‡ §"]}
    assert "† Published on files that are not ours" in table.caption


def test_a_refit_result_stands_beside_those_published_on_train_and_valid():
    rows = {Key("jf17k", "witness"): [row(0.1)], Key("jf17k", "witness", refit="yes"): [row(0.3)]}
    rows[Key("jf17k", "witness", refit="yes")][0]["test/subject_object/mrr"] = "0.2"
    table = manual.best(rows, "witness", "jf17k,jf17k/subject_object")
    assert table.header[2:] == ["Best published, on train", "witness, refit", "Best published, on train and valid"]
    assert cells(table) == {
        "JF17K": ["0.100", "0.600 HMTE", "0.300", "0.668 HAHE ‡"],
        "JF17K, subject and object": ["–", "–", "0.200", "0.623 HAHE ‡"],
    }


def test_seeds_of_other_default_settings_are_dropped_and_refit_is_kept_apart(tmp_path):
    def add(seed, settings, refit=False):
        run = read_run(made_up_run(tmp_path / f"{seed}{settings}{refit}", seed=seed, refit=refit))
        recorded.add(tmp_path, recorded.to_row(run, "", settings, timed=False))

    add(0, "old"), add(1, "old"), add(2, "old", refit=True), add(3, "new"), add(4, "new")
    found = recorded.read(tmp_path)
    assert {key.refit: recorded.values(rows, "seed") for key, rows in found.items()} == {"": [3, 4], "yes": [2]}
    assert not any(recorded.values(rows, "seconds/total") for rows in found.values())


def test_an_ablation_shows_its_change_and_the_papers_figure():
    base = Key("fb_auto", "hysae_i")
    table = manual.ablation({base._replace(variant="model.cube=false"): [row(0.8)], base: [row(0.9)]})
    assert [list(map(str, cells[2:])) for cells in table.rows] == [
        ["default", "1", "0.900", "–", "0.892"],
        ["model.cube=false", "1", "0.800", "-0.100", "0.885"],
    ]


@pytest.mark.parametrize(
    "page",
    [
        "<!-- table: runs -->\nprose that must not be lost\n<!-- table: runs -->\n<!-- /table -->\n",
        "<!-- table: rnus -->\n<!-- /table -->\n",
        "<!-- table: runs model=ram -->\n<!-- /table -->\n",
        "<!-- table: runs figures=mrr -->\n<!-- /table -->\n",
    ],
)
def test_a_wrong_marker_is_refused(page):
    with pytest.raises(UserError):
        manual.refreshed(page, {})
