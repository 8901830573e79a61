"""Recorded results, and the manual's tables that are made from them."""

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


def row(mrr, hardware="abacus", **more):
    costs = dict.fromkeys(["epochs", "seconds/total", "peak_memory_mb", "parameters"], "7")
    return {"test/mrr": str(mrr), "hardware": hardware, **costs, **more}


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
    assert page.startswith("a\n") and page.endswith("\nb\n") and "| FB-AUTO | 0.500 (1) |" in page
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
    template = recorded.to_row(read_run(made_up_run(tmp_path / "run")), "")

    def add(seed):
        with locked(tmp_path):
            recorded.add(tmp_path, template | {"seed": str(seed)})

    with ThreadPoolExecutor(6) as pool:
        list(pool.map(add, range(24)))
    assert [row["seed"] for rows in recorded.read(tmp_path).values() for row in rows] == list(map(str, range(24)))


def test_ours_stands_beside_the_papers_figure_or_says_not_run():
    rows = {Key("fb_auto", "ram"): [row(0.8), row(0.9)], Key("fb_auto", "hype", variant="model.dim=2"): [row(0.1)]}
    table = cells(manual.paper(rows, "fb_auto"))
    assert table["ram"][:3] == ["2", "0.850 ± 0.071", "0.830"]
    assert table["hype"][:3] == ["–", "not run", "0.804"]


def test_partial_and_rebuilt_data_are_labelled():
    rows = {Key("wikipeople_partial", "hysae_e"): [row(0.4)], Key("wd_ext", "hysae_e"): [row(0.3)]}
    assert cells(manual.paper(rows, "wikipeople"))["hysae_e (partial)"][1] == "0.400"
    table = cells(manual.best(rows, "hysae_e", "wikipeople,wd_ext"))
    assert table["WikiPeople (partial) †"][1:3] == ["0.400", "0.491 KREPE ‡"]
    assert table["WD-Ext (rebuilt)"][1:3] == ["0.300", "–"]


def test_the_best_published_result_says_what_it_was_trained_on():
    table = manual.best({Key("jf17k_4", "witness"): [row(0.3)]}, "witness", "jf17k_4")
    found = dict(zip(table.header, table.rows[0], strict=True))
    assert found["Best published, on train"] == "0.834 HySAE-E"
    assert found["Best published, on train and valid"] == "0.852 GRAN"


def test_costs_come_from_one_machine_and_chance_from_the_candidates():
    more = {"test_sampled/mrr": "0.6", "test/candidates": "2"}
    seeds = [row(0.3, **more), row(0.3, **more), row(0.3, "GPU", **more, **{"seconds/total": "1"})]
    table = cells(manual.models({Key("wd_ext", "metanir"): seeds}, "wd_ext"))
    assert table["metanir †"] == ["3", "0.300 ± 0.000", "0.600 ± 0.000", "0.582", "7", "7", "7", "7", "abacus"]
    assert table["chance"][1:3] == ["0.750", "0.090"]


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
