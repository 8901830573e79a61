"""`kgf train` and `kgframework.train`: settings, the run folder and the closing words."""

import json
import shlex
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import hydra
import pytest
import torch
import yaml
from forks import HYSAE, TINY, contents, refusal, result_of, train
from hydra.core.config_store import ConfigStore
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from toys import toy_dataset, toy_settings

import kgframework
from kgframework.cli import main
from kgframework.errors import UserError
from kgframework.facts import Schema
from kgframework.models.base import ProductModel
from kgframework.models.tables import Lookup
from kgframework.runner import run as running
from kgframework.runner.config import CONF, options, own_hydra
from kgframework.runner.folder import claim
from kgframework.runner.launch import checked
from kgframework.training import losses


class Sum(ProductModel):
    def __init__(self, schema: Schema, dim: int = 8):
        super().__init__(Lookup(schema, entity=dim))

    def query(self, query):
        return query.entity.sum(1)


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path[:])


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder = tmp_path_factory.mktemp("runs") / "é (1,2)=x"
    train(*HYSAE, f"out={folder}")
    return folder


def test_a_run_leaves_one_readable_folder_and_a_prediction_to_repeat(capsys):
    train(*HYSAE)
    shown = capsys.readouterr().out
    [folder] = Path("runs").iterdir()
    assert list(Path().iterdir()) == [Path("runs")] and folder.name.startswith("hysae_i-demo-")
    names = {"config.yaml", "run.log", "checkpoints", "metrics.csv", "result.json", "ranks.csv", "model.pt"}
    assert {path.name for path in folder.iterdir()} == names
    assert "epoch 4/4" in (folder / "run.log").read_text()
    result = result_of(folder)
    for figures in result["valid"], result["test"], result["floor"]["test"], result["test"]["by_arity"]["3"]:
        assert f"{figures['mrr']:.4f}" in shown

    best, command = (line.partition(": ")[2] for line in shown.splitlines()[-2:])
    main([*shlex.split(command)[1:], "--json", "--top", "3"])
    assert ", ".join(answer["entity"] for answer in json.loads(capsys.readouterr().out)) == best


def test_the_floor_is_the_frequency_model(finished):
    counted = kgframework.train(*TINY, model="frequency").result
    assert result_of(finished)["floor"]["test"]["mrr"] == counted["test"]["mrr"]


def test_a_finished_run_is_shown_and_never_written_over(finished, capsys):
    before = contents(finished)
    train(*HYSAE, f"out={finished}")
    assert f"{result_of(finished)['test']['mrr']:.4f}" in capsys.readouterr().out
    assert "seed: 0 there, 1 now" in refusal(*HYSAE, "seed=1", f"out={finished}")
    assert "model: hysae_i there, hysae_e now" in refusal(*HYSAE, "model=hysae_e", f"out={finished}")
    assert contents(finished) == before


def test_a_newer_run_folder_is_refused(finished):
    copy = Path(shutil.copytree(finished, "copy"))
    (copy / "result.json").write_text(json.dumps(result_of(copy) | {"format": 99}))
    assert "newer kgframework" in refusal(*HYSAE, "out=copy")


@pytest.mark.parametrize("name", ["model.pt", "config.yaml"])
def test_someone_elses_files_are_left_alone(name):
    Path(name).write_text("mine")
    assert "Choose another out" in refusal(*HYSAE, "out=.")
    assert [(path.name, path.read_text()) for path in Path().iterdir()] == [(name, "mine")]


def test_two_jobs_cannot_share_a_folder():
    with claim(Path("shared")):
        assert "Another job is running in shared" in refusal(*HYSAE, "out=shared")


def test_changed_facts_are_noticed_whether_or_not_the_run_had_finished():
    facts = Path("facts.tsv")
    rows = [f"r{(a + b) % 3}\te{a}\te{b}\te{(a * b) % 7}\n" for a in range(9) for b in range(9)]
    facts.write_text("".join(rows))
    arguments = ["dataset=files", "dataset.path=facts.tsv", "logger=csv", "model.dim=16", "trainer.max_epochs=1"]
    train(*arguments, "out=run")
    facts.write_text("".join(rows[1:]))
    assert "files have changed" in refusal(*arguments, "out=run")
    Path("run/result.json").unlink()
    assert "files have changed" in refusal(*arguments, "out=run")


@pytest.mark.parametrize(
    ("mistake", "answer"),
    [
        ("model=hysea_e", "Did you mean 'hysae_e'"),
        ("dataset=fb_atuo", "Did you mean 'fb_auto'"),
        ("modle=ram", "Did you mean 'model'"),
        ("model.dmi=3", "Did you mean 'dim'"),
        ("+model.dmi=3", "Did you mean 'dim'"),
        ("+recipe.lrr=3", "Did you mean 'lr'"),
        ("+trainer.max_epoch=3", "Did you mean 'max_epochs'"),
        ("lr=0.1", "Did you mean 'recipe.lr'"),
        ("recipe.lr=abc", "recipe.lr must be a number, not 'abc'"),
        ("recipe.loss=softmx", "Did you mean 'softmax'"),
        ("model.kernels=3", "model.kernels must be a list"),
        ("model.kernels=[1,a]", "Each item of model.kernels must be a whole number"),
        ("model.dim=true", "model.dim must be a whole number, not True"),
        ("recipe.optimizer=adma", "Did you mean 'adam'"),
        ("recipe.warmup=2", "recipe.warmup must be at most 1, not 2"),
        ("trainer.devices=0", "trainer.devices must be above 0 or a list"),
        ("seed=-1", "seed must be at least 0"),
        ("test=3", "test must be true or false"),
        ("~seed", "needs the setting seed"),
        ("trainer.max_epochs=-1", "at least 0"),
        ("+trainer.precision=bf16-mixed", "Use recipe.precision"),
        ("+trainer.callbacks=[]", "Use callbacks=NAME"),
        ("+trainer.overfit_batches=1", "cannot obey trainer.overfit_batches"),
        ("callbacks=early_stopping +callbacks.early_stopping.patiense=1", "Did you mean 'patience'"),
        ("callbacks=early_stopping callbacks.early_stopping.mode=best", "`mode` can be"),
        ("hydra.run.dir=elsewhere", "Name one folder"),
        ("seed=0,1", "add -m"),
        ("hysae_e", "Write key=value"),
        ("dataset.path=facts.tsv", "add dataset=files"),
        ("dataset=files dataset.path=missing.tsv", "missing.tsv"),
        ("tuned=nothing", "no tuned/nothing.yaml"),
        ("trainer.num_nodes=2", "torchrun"),
        ("-m seed=0,1 recipe.lr=0.1,abc", "recipe.lr must be a number"),
    ],
)
def test_a_mistake_gets_a_short_answer_and_leaves_nothing(mistake, answer):
    message = refusal(*mistake.split(), "out=run")
    assert answer in message and len(message) < 300
    assert not list(Path().iterdir())


def test_help_and_mistyped_keys_do_not_wait_for_torch():
    script = """
import sys
from kgframework.cli import main
for argv in ["--help"], ["train", "--help"], ["search", "--help"], ["train", "model.dmi=3"], ["train", "--cfg", "job"]:
    try:
        main(argv)
    except SystemExit:
        pass
assert "torch" not in sys.modules
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True)
    assert "hysae_e" in done.stdout and "max_epochs: " in done.stdout


def test_a_model_from_outside_trains_and_its_yaml_is_checked(capsys):
    Path("outside_sum.py").write_text("from test_train import Sum\n")
    Path("my conf/model").mkdir(parents=True)
    Path("my conf/model/mine.yaml").write_text("_target_: outside_sum.Sum\ndmi: 4\n")
    arguments = ["--config-dir", "my conf", "model=mine", *TINY, "trainer.max_epochs=1", "recipe=paper", "out=run"]
    assert "Did you mean 'dim'" in refusal(*arguments)
    Path("my conf/model/mine.yaml").write_text("_target_: outside_sum.Sum\ndim: 4\n")
    train(*arguments)
    assert "--trust outside_sum.Sum" in capsys.readouterr().out
    assert "mine has no paper settings for demo" in Path("run/run.log").read_text()


def test_the_log_names_the_layers_that_applied():
    paper = ["model=hysae_e", "dataset=fb_auto", "recipe=paper"]
    assert checked(paper).notes == [
        "Settings: recipe/paper.yaml, per_model/paper/hysae_e.yaml, tuned/paper/hysae_e_fb_auto.yaml"
    ]
    assert "tuned/" not in checked([*paper, "~tuned"]).notes[0]


def test_every_layer_is_named_after_real_options():
    """Hydra passes over an optional file with a misspelt name in silence."""
    models, datasets, recipes = map(options, ("model", "dataset", "recipe"))
    pairs = {f"{model}_{dataset}" for model in models for dataset in datasets}
    for layer, names in ("per_model", models), ("tuned", pairs):
        for file in (CONF / layer).glob("*/[!_]*.yaml"):
            assert file.parent.name in [*recipes, "thorough"] and file.stem in names, file
            assert file.read_text().startswith("# @package _global_"), file


def test_training_from_python():
    run = kgframework.train(*TINY, model=Sum, dim=4, max_epochs=1, recipe={"lr": 0.5}, out=Path("a b"))
    saved = yaml.safe_load((run.folder / "config.yaml").read_text())
    assert (saved["model"]["dim"], saved["recipe"]["lr"], run.result["epochs"]) == (4, 0.5, 1)
    entity = run.predictor.dataset.vocabulary.entities[0]
    assert len(run.predict("born_in", entity, "?", top=2)) == 2
    with pytest.raises(UserError, match=r"Did you mean .*'max_epochs'"):
        kgframework.train(epochs=3)


def test_training_inside_a_callers_own_hydra_app(monkeypatch):
    @dataclass
    class Theirs:
        width: int = 4

    def state():
        loader = GlobalHydra.instance().config_loader()
        return (
            HydraConfig.get(),
            hydra.version.getbase(),
            loader,
            ConfigStore.instance().list(""),
            hydra.compose("config"),
        )

    def app(config):
        before = state()
        run = kgframework.train(*TINY, model=Sum, dim=config.width, max_epochs=1)
        seen.append((run.settings["model"]["dim"], state() == before))

    seen = []
    monkeypatch.setattr(sys, "argv", ["app", "-m", "width=2,6", "hydra/job_logging=none", "hydra/hydra_logging=none"])
    with own_hydra():
        ConfigStore.instance().store("config", Theirs)  # the name of our own main file
        hydra.main(str(Path.cwd()), "config", version_base="1.2")(app)()
    assert seen == [(2, True), (6, True)]


@pytest.mark.parametrize(("size", "epochs"), [(100, 15), (20_000, 24), (40_000, 40)])
def test_auto_epochs_grow_with_the_graph(size, epochs):
    settings = checked(["model=hysae_i", f"dataset.size={size}"]).settings
    assert running.trainer_options(settings, running.dataset_of(settings, None))["max_epochs"] == epochs


def test_the_memory_check_assumes_the_loss_that_trains(monkeypatch):
    """Each member of an ensemble counts towards the size at which `auto` samples."""
    dataset, assumed = toy_dataset(), []
    monkeypatch.setattr(losses, "FULL_SOFTMAX_ON_CPU", 2 * dataset.train.entities)
    monkeypatch.setattr(running, "check_fits", lambda model, loss, device: assumed.append(loss))
    modules = [
        running.make_module(dataset, toy_settings(*own), torch.device("cpu"))
        for own in (["model=ram"], ["model=witness", "model.embeddings=4"])
    ]
    assert assumed == [module.recipe.loss for module in modules] == ["softmax", "sampled"]
