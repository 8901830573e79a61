"""Whatever ends a run, its last checkpoint survives, and going on from it gives the undisturbed run's ranks."""

import csv
import os
import resource
import shutil
import signal
from pathlib import Path

import pytest
import torch
from forks import HYSAE, METANIR, TINY, exit_code, fork, refusal, result_of, train

from kgframework.models.hysae import HySAE
from kgframework.training import callbacks
from kgframework.training.module import LinkPredictor

SETTINGS = {"hysae": HYSAE, "metanir": METANIR}


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    root = tmp_path_factory.mktemp("undisturbed")
    for name, settings in SETTINGS.items():
        train(*settings, f"out={root / name}")
    return root


def assert_goes_on(name, folder, undisturbed):
    train(*SETTINGS[name], f"out={folder}")
    assert (folder / "ranks.csv").read_bytes() == (undisturbed / name / "ranks.csv").read_bytes()
    losses = [(entry["epoch"], entry["train/loss"]) for entry in result_of(undisturbed / name)["history"]]
    assert [(entry["epoch"], entry["train/loss"]) for entry in result_of(folder)["history"]] == losses
    rows = csv.DictReader((folder / "metrics.csv").read_text().splitlines())
    assert [(int(row["epoch"]), float(row["train/loss"])) for row in rows] == losses
    assert not list(folder.rglob("*.tmp"))


def train_until(fault, name, folder):
    """Call `fault` in the middle of the third epoch."""
    step = LinkPredictor.training_step

    def faulty(self, batch):
        if self.current_epoch == 2 and self.rows:
            fault()
        return step(self, batch)

    LinkPredictor.training_step = faulty
    train(*SETTINGS[name], f"out={folder}")


@pytest.mark.parametrize(
    ("name", "number", "code"),
    [("hysae", signal.SIGTERM, 143), ("hysae", signal.SIGINT, 130), ("metanir", signal.SIGKILL, -9)],
)
def test_a_signal(name, number, code, tmp_path, undisturbed):
    folder, stderr = tmp_path / "run", tmp_path / "stderr"
    assert exit_code(fork(train_until, lambda: signal.raise_signal(number), name, folder, stderr=stderr)) == code
    if number != signal.SIGKILL:
        assert f"Stopped by {number.name}" in stderr.read_text() and f"out={folder}" in stderr.read_text()
        assert "Traceback" not in stderr.read_text()
    assert_goes_on(name, folder, undisturbed)
    assert "Going on after epoch" in (folder / "run.log").read_text()


@pytest.mark.parametrize("name", ["config.yaml", "metrics.csv", "last.ckpt", "model.pt", "ranks.csv", "result.json"])
def test_a_kill_while_a_file_is_written(name, tmp_path, undisturbed):
    def train_until_killed():
        def fsync(descriptor):
            if any(tmp_path.rglob(f"{name}.*.tmp")):
                os.ftruncate(descriptor, 10)
                signal.raise_signal(signal.SIGKILL)

        os.fsync = fsync
        train(*HYSAE, f"out={tmp_path}")

    assert exit_code(fork(train_until_killed)) == -signal.SIGKILL
    assert_goes_on("hysae", tmp_path, undisturbed)


def test_a_full_disk(tmp_path, undisturbed):
    folder, stderr = tmp_path / "run", tmp_path / "stderr"

    def fill():
        resource.setrlimit(resource.RLIMIT_FSIZE, (8192, 8192))

    assert exit_code(fork(train_until, fill, "hysae", folder, stderr=stderr)) == 1
    assert "no room to write" in stderr.read_text() and "Traceback" not in stderr.read_text()
    assert callbacks.read_checkpoint(folder / "checkpoints/last.ckpt")["progress"]["history"]
    assert_goes_on("hysae", folder, undisturbed)


def test_a_folder_that_cannot_be_written(tmp_path):
    (tmp_path / "file").touch()
    assert "Give out=" in refusal(*HYSAE, f"out={tmp_path / 'file' / 'run'}")
    if os.geteuid():  # root writes anywhere
        (tmp_path / "locked").mkdir(0o555)
        assert "Permission denied" in refusal(*HYSAE, f"out={tmp_path / 'locked'}")


@pytest.mark.parametrize("damage", ["empty", "cut", "changed"])
def test_a_damaged_checkpoint(damage, tmp_path, undisturbed):
    shutil.copytree(undisturbed / "hysae", tmp_path, dirs_exist_ok=True)
    (tmp_path / "result.json").unlink()
    checkpoint = tmp_path / "checkpoints/last.ckpt"
    whole = checkpoint.read_bytes()
    weights = torch.load(checkpoint)["state_dict"]["model.encoder.entity"].numpy().tobytes()
    checkpoint.write_bytes(
        {"empty": b"", "cut": whole[:-100], "changed": whole.replace(weights, weights[::-1])}[damage]
    )
    assert "last.ckpt is cut off or damaged" in refusal(*HYSAE, f"out={tmp_path}")


def test_a_loss_that_becomes_nan(tmp_path, monkeypatch):
    loss = HySAE.loss
    monkeypatch.setattr(HySAE, "start_epoch", lambda self, graph, epoch, epochs: setattr(self, "epoch", epoch))
    monkeypatch.setattr(HySAE, "loss", lambda self, *rest: loss(self, *rest) * (torch.nan if self.epoch == 2 else 1))
    assert "loss became nan in epoch 3" in refusal(*HYSAE, f"out={tmp_path}")
    assert "loss became nan" in (tmp_path / "run.log").read_text() and not (tmp_path / "result.json").exists()
    weights = callbacks.read_checkpoint(tmp_path / "checkpoints/last.ckpt")["state_dict"]
    assert all(weight.isfinite().all() for weight in weights.values())


def test_a_model_too_large_for_memory_is_never_built(tmp_path):
    assert "Training them takes at least" in refusal(*HYSAE, "model.dim=100000000", f"out={tmp_path / 'run'}")
    assert not list(tmp_path.iterdir())


def test_evaluation_is_tried_before_the_first_epoch(tmp_path, monkeypatch):
    monkeypatch.setattr(HySAE, "scores", lambda *_: torch.empty(2**50))
    monkeypatch.setattr(HySAE, "loss", lambda *_: pytest.fail("training began"))
    assert "Memory ran out" in refusal(*HYSAE, f"out={tmp_path}")


def test_an_unfinished_run_of_release_0_1_goes_on_to_that_releases_ranks(tmp_path):
    """The sample was stopped after two epochs, and the ranks are those of the same command left alone."""
    samples, command = Path(__file__).with_name("samples"), [*TINY, "model=ram", f"out={tmp_path}"]
    shutil.copytree(samples / "unfinished", tmp_path, dirs_exist_ok=True)
    assert "model.dim: 4 there, 8 now" in refusal(*command, "model.dim=8")
    assert "dataset.size: 100 there, 200 now" in refusal(*command, "dataset.size=200")
    train(*command, "model.dim=4")  # as if its trainer.max_epochs=4 had been the default then
    assert "Going on after epoch 2" in (tmp_path / "run.log").read_text() and result_of(tmp_path)["epochs"] == 4
    assert (tmp_path / "ranks.csv").read_bytes() == (samples / "unfinished-ranks.csv").read_bytes()
