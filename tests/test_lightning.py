"""Stock callbacks, loggers and Trainer keys in a run, and the module in a Trainer of one's own."""

import csv
import re
from pathlib import Path

import pytest
import torch
from forks import HYSAE
from lightning import Callback, Trainer
from lightning.pytorch.callbacks import EarlyStopping
from lightning.pytorch.loggers import CSVLogger
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from test_train import Sum
from toys import toy_dataset, toy_settings

import kgframework
from kgframework.data.module import GraphDataModule
from kgframework.evaluation.entities import rank_entities
from kgframework.evaluation.ranks import metrics
from kgframework.models.witness import Witness
from kgframework.recipe import Recipe
from kgframework.runner.run import run
from kgframework.training.module import LinkPredictor

pytestmark = pytest.mark.filterwarnings("ignore:::lightning")
QUIET = {"accelerator": "cpu", "logger": False, "enable_progress_bar": False, "enable_model_summary": False}


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


class Watch(Callback):
    """Keeps each batch's loss and each step's learning rate, and fails once in the epoch `crash`."""

    def __init__(self, crash=None):
        self.losses, self.rates, self.crash = [], [], crash

    def on_before_optimizer_step(self, trainer, module, optimizer):
        self.rates.append(optimizer.param_groups[1]["lr"])

    def on_train_batch_end(self, trainer, module, outputs, *_):
        self.losses.append(float(outputs["loss"]) * trainer.accumulate_grad_batches)
        if trainer.current_epoch == self.crash:
            raise InterruptedError


def watched(*overrides, crash=None, folder="run"):
    watch, settings = Watch(crash), toy_settings("model=ram", "model.dim=4", "recipe.batch_size=16", *overrides)
    return run(settings, Path(folder), objects=[watch]), watch


def test_stock_callbacks_and_tensorboard_from_conf():
    chosen = ["callbacks=[early_stopping,model_checkpoint,lr_monitor]", "callbacks.early_stopping.min_delta=1"]
    trained = kgframework.train(*HYSAE, *chosen, logger="tensorboard", max_epochs=20, validate_every=2)
    result = trained.result
    assert result["epochs"] == 8  # the first validation, and three without a gain of 1
    [best] = trained.folder.glob("checkpoints/monitored/*.ckpt")
    assert best.name.startswith(f"epoch={result['best_epoch'] - 1}-")
    kept, saved = LinkPredictor.load_from_checkpoint(best).model.state_dict(), trained.predictor.model.state_dict()
    assert all(torch.equal(kept[name], saved[name]) for name in saved)
    events = EventAccumulator(str(trained.folder / "tensorboard")).Reload()
    losses = [entry["train/loss"] for entry in result["history"]]
    assert [event.value for event in events.Scalars("train/loss")] == pytest.approx(losses)
    assert events.Scalars("test/mrr")[0].value == pytest.approx(result["test"]["mrr"])


class Penalised(Sum):
    def loss(self, tables, batch, recipe_loss):
        self.log("rows", batch.size)
        self.log("whole", loss := recipe_loss(tables, batch))
        return loss


def test_objects_from_python_and_a_models_own_terms():
    def train(patience):
        callbacks = [EarlyStopping("valid/mrr", mode="max", min_delta=1, patience=patience), "lr_monitor"]
        given = {"callbacks": callbacks, "logger": CSVLogger("theirs"), "log_every_n_steps": 1}
        return kgframework.train(*HYSAE[:4], model=Penalised, out="run", **given)

    history = train(patience=2).result["history"]
    assert len(history) == 12 and all(e["train/whole"] == pytest.approx(e["train/loss"]) for e in history)
    for path in "run/metrics.csv", "theirs/lightning_logs/version_0/metrics.csv":
        assert {"train/rows", "valid/mrr", "lr-AdamW/pg2"} <= set(next(csv.reader(Path(path).read_text().splitlines())))
    with pytest.raises(kgframework.UserError, match="other settings"):
        train(patience=3)


@pytest.mark.parametrize(
    ("key", "epochs", "batches", "steps"),
    [("limit_train_batches=2", 3, 6, 6), ("accumulate_grad_batches=4", 3, 27, 9), ("max_steps=15", 2, 15, 15)],
)
def test_keys_that_change_the_steps_keep_the_schedule_and_the_loss_right(key, epochs, batches, steps):
    result, watch = watched(f"+trainer.{key}", "recipe.warmup=0", "recipe.lr=1", "recipe.validate_every=5")
    assert (result["epochs"], result["best_epoch"], len(watch.losses)) == (epochs, epochs, batches)
    assert watch.rates == pytest.approx([min((steps - step) / (steps - 1), 1) for step in range(steps)])
    last = watch.losses[-(6 if "max_steps" in key else batches // epochs) :]
    assert result["history"][-1]["train/loss"] == pytest.approx(sum(last) / len(last))


def test_max_time_stops_and_validates_what_it_has():
    result, watch = watched("+trainer.max_time={microseconds:50000}", "trainer.max_epochs=100000")
    assert result["best_epoch"] == result["epochs"] < 10000
    last = watch.losses[9 * (result["epochs"] - 1) :]
    assert result["history"][-1]["train/loss"] == pytest.approx(sum(last) / len(last))


@pytest.mark.parametrize(
    "more", ["+trainer.max_steps=40", "+trainer.accumulate_grad_batches=4", "callbacks=early_stopping"]
)
def test_a_resume_stays_exact(more):
    overrides = [more, "trainer.max_epochs=6"]
    whole, _ = watched(*overrides, folder="whole")
    with pytest.raises(InterruptedError):
        watched(*overrides, crash=2)
    resumed, _ = watched(*overrides)
    curves = [[(entry["epoch"], entry["train/loss"]) for entry in result["history"]] for result in (resumed, whole)]
    assert curves[0] == curves[1]
    assert resumed["test"] == whole["test"]


def test_a_run_without_epochs_validates_and_tests():
    result, watch = watched("trainer.max_epochs=0")
    assert not watch.losses and result["epochs"] == 0 and result["valid"]["queries"] and result["test"]["queries"]


def test_the_manuals_own_trainer():
    page = (Path(__file__).parents[1] / "docs/lightning.md").read_text(encoding="utf-8")
    [code] = [block for block in re.findall("(?s)```python\n(.*?)```", page) if "load_from_checkpoint" in block]
    exec(code.replace("demo()", "demo(size=100)"), seen := {})
    model, data = seen["module"].model, seen["data"]
    assert seen["tested"][0]["test/mrr"] == pytest.approx(metrics(rank_entities(model, data.test, data.known))["mrr"])
    slots, best = (torch.cat([batch[key] for batch in seen["answers"]]) for key in ("slot", "entity"))
    assert sorted(slots.tolist()) == list(range(data.test.facts.slots))
    first = best[:, 0] == data.test.facts.entity[slots]
    assert (rank_entities(model, data.test, data.known, slots)[first] == 1).all()


def test_an_ensemble_is_finished_for_a_checkpoint_from_before_the_end():
    dataset = toy_dataset()
    module, data = LinkPredictor(Witness(dataset.schema, dim=4, embeddings=1, folds=2)), GraphDataModule(dataset)
    trainer = Trainer(max_epochs=1, **QUIET)
    trainer.fit(module, data)
    again = LinkPredictor.load_from_checkpoint(trainer.checkpoint_callback.best_model_path)
    assert module.finished and not again.finished
    assert Trainer(**QUIET).test(again, data, verbose=False) == trainer.test(module, data, verbose=False)


@pytest.mark.parametrize(("precision", "kind"), [("32-true", torch.float32), ("bf16-mixed", torch.bfloat16)])
def test_an_own_trainers_precision_trains_but_does_not_rank(precision, kind):
    class Probe(Sum):
        def query(self, query):
            kinds[self.training] = (torch.ones(1, 1) @ torch.ones(1, 1)).dtype
            return super().query(query)

    dataset, kinds = toy_dataset(), {}
    module = LinkPredictor(Probe(dataset.schema), Recipe(precision="float32"))
    Trainer(max_epochs=1, precision=precision, **QUIET).fit(module, GraphDataModule(dataset))
    assert kinds == {True: kind, False: torch.float32}
