"""The commands that reproduce the papers' tables and figures."""

import importlib.util
from pathlib import Path

import pytest

from kgframework.runner.config import options
from kgframework.runner.overrides import expand, parse

EXPERIMENTS = Path(__file__).parents[1] / "experiments"
spec = importlib.util.spec_from_file_location("reproduce", EXPERIMENTS / "reproduce.py")
reproduce = importlib.util.module_from_spec(spec)
spec.loader.exec_module(reproduce)

REPORTED = {"hysae_table6": "demo-arity.csv", "metanir_table5": "demo_inductive-roles.csv"}  # a page takes seconds


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    return tmp_path_factory.mktemp("papers")


@pytest.mark.parametrize("name", reproduce.GRIDS)
def test_the_quick_form_runs(name, out, monkeypatch):
    commands = []
    if name not in REPORTED:
        monkeypatch.setattr(reproduce, "kgf", commands.append)
    reproduce.main([name, "--quick", "--out", str(out), "trainer.accelerator=cpu"])
    if name in REPORTED:
        assert (out / "reports" / name / "tables" / REPORTED[name]).is_file()
        assert f"Table {name[-1]} of the" in (out / "reports" / name / "tables" / "paper.tex").read_text()
    else:
        [[_, *folders, _, _, _, title]] = commands
        paper, number = name.split("_")
        assert f"{number[:-1]} {number[-1]} of the {paper} paper" in title.lower()
        assert len(folders) >= 2 and all(Path(folder, "result.json").is_file() for folder in folders)


def test_the_full_forms_name_real_models_and_datasets_and_are_all_in_the_manual():
    for name, grids in reproduce.GRIDS.items():
        assert f"`{name}`" in (EXPERIMENTS / "README.md").read_text()
        for override in {override for grid in grids for job in expand(parse(grid.split())) for override in job}:
            key, _, value = override.partition("=")
            assert key not in ("model", "dataset") or value in options(key), override
