"""`kgf report`."""

import base64
import csv
import json
import re
import shutil
import statistics
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pytest
import torch
from made_up import made_up_run
from markdown_it import MarkdownIt
from toys import toy_settings

import kgframework
from kgframework.cli import main
from kgframework.reporting import comparisons, significance
from kgframework.reporting.embeddings import projected
from kgframework.reporting.plots import PALETTE
from kgframework.reporting.sections import sections
from kgframework.reporting.tables import Table
from kgframework.runner.config import compose
from kgframework.runner.run import run
from kgframework.runs import read_run, run_folders

NAMES = ["=1+1", "<script>x</script>", "_a_ *b* `c`", "50% & #1", "$x^{2$", "a|b\\", "[x](y)", "~~z~~ &amp;", "日本"]


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts = [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.texts.append(text.strip())

    @property
    def images(self):
        """The words in each plot."""
        sources = [attributes["src"].partition("base64,")[2] for tag, attributes in self.tags if tag == "img"]
        return [set(ElementTree.fromstring(base64.b64decode(source)).itertext()) for source in sources]


def report(folder):
    main(["report", str(folder), "--out", str(folder / "report")])
    return Page((folder / "report" / "report.html").read_text(encoding="utf-8"))


def rows_of(folder, table):
    return list(csv.DictReader((folder / "report" / "tables" / f"{table}.csv").read_text("utf-8").splitlines()))


def sections_of(folder):
    return sections([read_run(path) for path in run_folders([folder])])


def test_a_sweep_gives_one_self_contained_page_and_its_tables(tmp_path):
    mrr = {}
    for lr in 0.001, 0.1:
        settings = [toy_settings("model.dim=16", f"recipe.lr={lr}", f"seed={seed}") for seed in (0, 1)]
        mrr[f"hysae_e recipe.lr={lr}"] = [run(s, tmp_path / f"{lr}-{s['seed']}")["test"]["mrr"] for s in settings]
    page = report(tmp_path)

    rows = rows_of(tmp_path, "demo-quality")
    assert {row["Model"]: float(row["Test MRR"]) for row in rows} == {k: statistics.fmean(v) for k, v in mrr.items()}
    assert all(float(row["Test MRR spread"]) == statistics.stdev(mrr[row["Model"]]) for row in rows)
    (pair,) = rows_of(tmp_path, "demo-paired")
    assert float(pair["MRR difference"]) == pytest.approx(float(rows[0]["Test MRR"]) - float(rows[1]["Test MRR"]))
    for axis in "Arity", "Seconds of training and validation", "Parameters", "Peak memory (MB)", "recipe.lr":
        assert any(axis in words for words in page.images)
    links = [value for _, attributes in page.tags for name, value in attributes.items() if name in ("src", "href")]
    assert all(link.startswith(("data:", "#")) for link in links)
    assert {path.suffix for path in tmp_path.glob("report/tables/demo-cost.*")} == {".csv", ".md", ".tex"}


def test_an_inductive_run_gets_a_map_and_similar_roles(tmp_path):
    overrides = "model=metanir dataset=demo_inductive dataset.size=150 model.dim=16 trainer.max_epochs=1 logger=csv"
    result = run(compose(overrides.split()), tmp_path / "run")
    page, vectors = report(tmp_path), kgframework.load(tmp_path / "run").vectors()
    assert any(f"unseen ({int((~vectors['entities'].seen).sum())})" in words for words in page.images)
    assert (
        float(rows_of(tmp_path, "demo_inductive-novelty")[0]["u_ent"]) == result["test"]["by_novelty"]["u_ent"]["mrr"]
    )
    assert (
        float(rows_of(tmp_path, "demo_inductive-protocols")[0]["MRR, 50 candidates"]) == result["test_sampled"]["mrr"]
    )
    roles = vectors["roles"]
    pairs = [(a, b) for a in roles.values[~roles.seen] for b in roles.values[roles.seen]]
    highest = max(float(torch.cosine_similarity(a, b, dim=0)) for a, b in pairs)
    assert float(rows_of(tmp_path, "demo_inductive-roles")[0]["Cosine"]) == pytest.approx(highest, abs=1e-5)


def test_the_map_keeps_the_distances_within_a_plane():
    points = torch.nn.functional.normalize(torch.randn(20, 2))
    flat = projected(points @ torch.linalg.qr(torch.randn(9, 2)).Q.T)
    assert torch.allclose(torch.cdist(flat, flat), torch.cdist(points, points), atol=1e-3)


def test_other_data_or_another_protocol_is_another_column(tmp_path):
    made_up_run(tmp_path / "a", (1, 1))
    made_up_run(tmp_path / "b", (2, 2), checksum="def", seed=1)
    made_up_run(tmp_path / "c", (4, 4), protocol="raw", seed=2)
    made_up_run(tmp_path / "d", (8, 8), dataset="umls", checksum="ghi", tested=False)
    table = comparisons.overview(sections_of(tmp_path))
    assert [cell.value for cell in table.rows[0][1:]] == [1, 0.5, 0.25, 0.125]
    assert len(set(table.header)) == 5 and table.header[-1] == "UMLS, valid"


def test_rows_are_labelled_by_what_differs_and_a_repeat_counts_once(tmp_path):
    for name, seed, dim in ("a", 0, 8), ("b", 1, 8), ("c", 1, 8), ("d", 0, 16):
        made_up_run(tmp_path / name, seed=seed, settings={"model": {"dim": dim, "k": 1}, "out": name})
    made_up_run(tmp_path / "e", model="ram", tested=False)
    made_up_run(tmp_path / "f", model="ram")
    (section,) = sections_of(tmp_path)
    seeds = {row.label: len(row.runs) for row in section.rows}
    assert seeds == {"hysae_e model.dim=8": 2, "hysae_e model.dim=16": 1, "ram test=false": 1, "ram test=true": 1}
    assert [run.folder.name for run in section.repeats] == ["c"]
    assert {row[0]: row[2] for row in comparisons.quality(section).rows}["ram test=false"] == "not run"


def test_runs_of_an_edited_model_are_not_seeds_of_one_row(tmp_path):
    for seed, code in enumerate("aab"):
        made_up_run(tmp_path / str(seed), seed=seed, code={"model": code})
    page, left_out = kgframework.report(str(tmp_path), out=tmp_path / "report")
    assert page.is_file() and not left_out
    seeds = {row["Model"]: row["Seeds"] for row in rows_of(tmp_path, "fb_auto-quality")}
    assert seeds == {"hysae_e code=a": "2", "hysae_e code=b": "1"}


def test_an_ablation_is_labelled_by_its_one_change(tmp_path):
    for name, off in enumerate(["", "a", "b"]):
        made_up_run(tmp_path / str(name), settings={"model": {key: key != off for key in "ab"}})
    table = comparisons.quality(sections_of(tmp_path)[0])
    assert [row[0] for row in table.rows] == ["hysae_e", "hysae_e model.a=false", "hysae_e model.b=false"]
    assert "hysae_e model.a=true model.b=true" in table.caption


@pytest.mark.parametrize(
    ("changes", "shown"),
    [
        ({}, True),
        ({"dataset": "jf17k"}, True),
        ({"dataset": "jf17k", "model": "hypermln"}, False),  # published on the other JF17K
        ({"dataset": "wikipeople_partial"}, False),
        ({"dataset": "wd_ext", "model": "metanir"}, False),
        ({"protocol": "raw"}, False),
        ({"tested": False}, False),
        ({"benchmark": None}, False),
        ({"benchmark": "umls"}, False),
        ({"dataset": "my_alias", "benchmark": "fb_auto", "notes": ["The files differ, says a note."]}, True),
    ],
)
def test_a_published_figure_is_shown_only_on_its_own_files_and_protocol(tmp_path, changes, shown):
    made_up_run(tmp_path / "run", **changes)
    assert ("Published MRR" in comparisons.quality(sections_of(tmp_path)[0]).header) == shown


@pytest.mark.parametrize(
    ("dataset", "notes", "benchmark"),
    [
        ({"name": "fb_auto", "format": None}, [], "fb_auto"),
        ({"name": "fb_auto", "format": "statements"}, [], None),
        ({"name": "fb_auto"}, ["The files differ from the pinned fb_auto (test.txt)."], None),
        ({"name": "wd_ext"}, ["The files differ from those of the rebuilt wd_ext."], None),
        ({"path": "facts.csv"}, [], None),
    ],
)
def test_a_released_result_gets_its_benchmark_when_it_is_read(tmp_path, dataset, notes, benchmark):
    path = made_up_run(tmp_path / "run", settings={"dataset": dataset}, notes=notes) / "result.json"
    path.write_text(json.dumps({k: value for k, value in json.loads(path.read_text()).items() if k != "benchmark"}))
    assert read_run(path.parent).benchmark == benchmark


def test_a_benchmarks_name_on_other_files_gets_no_published_figure(tmp_path):
    for name, facts in ("train", "r\ta\tb\tc\nr\tb\tc\ta\n"), ("valid", "r\ta\tc\tb\n"), ("test", "r\tc\ta\tb\n"):
        (tmp_path / f"{name}.txt").write_text(facts)
    overrides = ["model=frequency", "dataset=fb_auto", f"dataset.path='{tmp_path}'", "logger=csv"]
    run(compose(overrides), tmp_path / "run")
    (section,) = sections_of(tmp_path)
    assert (section.title, section.published()) == ("fb_auto (other files)", {})


def test_the_interval_is_that_of_facts_and_not_of_queries():
    gain = np.random.default_rng(0).normal(0.02, 0.3, 400)  # every one of a fact's 4 queries gains the same
    (found,) = significance.paired_test([4 * gain[None], 0 * gain[None]], np.full(400, 4), [(0, 1)])
    error = gain.std() / 400**0.5
    assert found.value == pytest.approx(gain.mean())
    assert found.high - found.low == pytest.approx(2 * 1.96 * error, rel=0.06)
    assert found.p == pytest.approx(2 * statistics.NormalDist().cdf(-abs(gain.mean()) / error), abs=0.03)


def test_equal_models_do_not_differ_and_a_steady_gain_does():
    base = np.random.default_rng(0).random(50)
    same, better = significance.paired_test(np.stack([base, base, base + 0.01])[:, None], np.ones(50), [(0, 1), (2, 0)])
    assert same == (0, 0, 0, 1)
    assert better.p < 0.001 and better.low == pytest.approx(0.01)


def made_up_seeds(folder, model, mrrs):
    """Runs on 1,000 facts, whose ranks are 1 or 100 in a share that gives about each of `mrrs`."""
    for seed, mrr in enumerate(mrrs):
        ranks = [1 if fact % 500 < 500 * mrr else 100 for fact in range(1000) for _ in range(2)]
        made_up_run(folder / f"{model}{seed}", ranks, model=model, seed=seed)


@pytest.mark.parametrize(
    ("first", "second", "verdict"),
    [
        ([0.414, 0.436, 0.458], [0.323, 0.400, 0.477], "unclear"),
        ([0.434, 0.436, 0.438], [0.398, 0.400, 0.402], "better"),
        ([0.436], [0.400], "higher with one seed"),
        ([0.434, 0.436, 0.438], [0.400], "higher with one seed"),
    ],
)
def test_a_verdict_claims_no_more_than_the_seeds_show(tmp_path, first, second, verdict):
    made_up_seeds(tmp_path, "a", first)
    made_up_seeds(tmp_path, "b", second)
    assert comparisons.paired(sections_of(tmp_path)[0]).rows[0][-1] == verdict


def test_equal_models_with_three_seeds_differ_about_once_in_twenty(monkeypatch):
    monkeypatch.setattr(significance, "DRAWS", 399)
    rows = np.random.default_rng(0).normal(0.4, 0.03, (800, 3, 1))
    found = significance.paired_test(rows, np.ones(1), [(row, row + 400) for row in range(400)])
    assert 0.01 < statistics.fmean(not pair.low < 0 < pair.high for pair in found) < 0.07


def test_the_papers_table_has_three_metrics_for_each_dataset(tmp_path):
    made_up_run(tmp_path / "a", (1, 4), model="tnalp_plus", history=[])
    made_up_run(tmp_path / "b", (2, 20), model="tnalp_plus", dataset="jf17k_4", checksum="def", history=[])
    made_up_run(tmp_path / "c", (1, 1), history=[])
    report(tmp_path)
    text = (tmp_path / "report" / "tables" / "paper.tex").read_text()
    assert r"\label{tab:paper}" in text and r"\multicolumn{3}{c}{FB-AUTO} & \multicolumn{3}{c}{JF17K-4}" in text
    assert r"tNaLP+ & 0.625 & 0.500 & \textbf{1.000} & 0.275 & 0.000 & 0.500 \\" in text
    assert (
        rows_of(tmp_path, "paper")[1] | {"Model": "HySAE-E", "FB-AUTO Hits@1": "1.0"} == rows_of(tmp_path, "paper")[1]
    )

    plots = tmp_path / "report" / "plots"
    assert (plots / "fb_auto-hits_k.pdf").read_bytes().startswith(b"%PDF")
    drawn = [(plots / f"{name}-hits_k.svg").read_text() for name in ("fb_auto", "jf17k_4")]
    assert all("tnalp_plus" in svg for svg in drawn)  # a file has a legend of its own
    assert [[color for color in PALETTE if color in svg] for svg in drawn] == [list(PALETTE[:2]), [PALETTE[1]]]


def test_rare_arities_are_pooled(tmp_path):
    path = made_up_run(tmp_path / "run") / "result.json"
    result = json.loads(path.read_text())
    parts = {"2": (0.5, 9000), "3": (0.6, 900), "5": (1.0, 10), "6": (0.2, 30)}
    result["test"]["by_arity"] = {arity: {"mrr": mrr, "queries": size} for arity, (mrr, size) in parts.items()}
    path.write_text(json.dumps(result))
    table = comparisons.breakdown(sections_of(tmp_path)[0], "arity")
    assert table.header[1:] == ["Arity 2", "Arity 3", "Arity 5+"]
    assert [cell.value for cell in table.rows[0][1:]] == pytest.approx([0.5, 0.6, 0.4])


@pytest.mark.parametrize("ablations", [["b"], ["b", "a"]])
def test_ablations_keep_their_order_and_show_their_change_from_the_full_model(tmp_path, ablations):
    ranks = {"b": (4, 4), "a": (1, 1), "": (2, 2)}
    for name, off in enumerate([*ablations, ""]):
        made_up_run(tmp_path / str(name), ranks[off], settings={"model": {key: key != off for key in "ab"}})
    full, *others = comparisons.ablations(sections_of(tmp_path)[0]).rows
    assert (full[1].value, full[2]) == (0.5, "–")
    expected = [("hysae_e model.b=false", "-0.250"), ("hysae_e model.a=false", "+0.500")]
    assert [(row[0], str(row[2])) for row in others] == expected[: len(ablations)]


def test_a_refit_run_has_a_section_and_published_results_of_its_own(tmp_path):
    made_up_run(tmp_path / "a", dataset="jf17k_4")
    made_up_run(tmp_path / "b", dataset="jf17k_4", refit=True)
    plain, refit = sections_of(tmp_path)
    assert (refit.title, list(refit.published())) == ("JF17K-4, refit", ["gran"])
    assert "gran" not in plain.published()


def test_many_rows_are_tested_against_the_best_on_validation(tmp_path):
    for rank in range(1, 8):
        path = made_up_run(tmp_path / str(rank), (rank, rank), model=f"m{rank}") / "result.json"
        result = json.loads(path.read_text())
        result["valid"]["mrr"] = float(rank == 3)
        path.write_text(json.dumps(result))
    assert [row[0] for row in comparisons.paired(sections_of(tmp_path)[0]).rows] == ["m3"] * 6


def test_names_stay_text_on_the_page_in_plots_and_in_csv(tmp_path):
    for number, name in enumerate(NAMES[:5]):
        made_up_run(tmp_path / f"m{number}", model=name, dataset="../<i>", notes=[name])
        made_up_run(tmp_path / f"s{number}", settings={"model": {"act": name[:15]}})
    page = report(tmp_path)
    assert "script" not in dict(page.tags) and all(name in " ".join(page.texts) for name in NAMES[:5])
    assert any({name[:15] for name in NAMES[:5]} <= words for words in page.images)
    assert "'=1+1" in [row["Model"] for row in rows_of(tmp_path, "overview")]


def test_names_stay_text_in_markdown_and_latex():
    table = Table(["Model"], [[name] for name in NAMES])
    page = Page(MarkdownIt().enable(["table", "strikethrough"]).render(table.markdown()))
    assert [text for text in page.texts if text] == ["Model", *NAMES]
    for line in table.latex("x").splitlines()[10:-3]:
        assert not re.search(r"[\\&%$#_{}~^<>|\[*]", re.sub(r"\\text\w+\{\}|\\[&%$#_{}]|\{[\[*]\}", "", line[:-2]))


def test_what_is_left_out_is_said(tmp_path, capsys):
    for name in "abcd":
        made_up_run(tmp_path / name, model=name)
    (tmp_path / "b" / "ranks.csv").write_text("fact,slot,rank\n0,0,1\n")
    (tmp_path / "c" / "result.json").write_text("{")
    (tmp_path / "d" / "result.json").unlink()
    (tmp_path / "d" / "checkpoints").mkdir()
    text, said = " ".join(report(tmp_path).texts), capsys.readouterr().err
    for gap in "ranks.csv does not agree", "result.json is damaged", "d has not finished":
        assert gap in text and gap in said
    assert [row["Model"] for row in rows_of(tmp_path, "overview")] == ["a", "b"]


def test_bad_input_gets_a_message_and_no_report(tmp_path):
    made_up_run(tmp_path / "newer", format=99)
    (made_up_run(tmp_path / "bare") / "config.yaml").unlink()
    shutil.copytree(tmp_path / "bare", tmp_path / "empty", ignore=shutil.ignore_patterns("*"))
    for name, message in ("newer", "Upgrade"), ("bare", "config.yaml"), ("empty", "no finished"), ("x", "There is no"):
        with pytest.raises(SystemExit, match=message):
            main(["report", str(tmp_path / name), "--out", str(tmp_path / "out")])
    assert not (tmp_path / "out").exists()
