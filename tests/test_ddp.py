"""Several processes, on the CPU and on loopback."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from forks import HYSAE, METANIR, TINY, exit_code, fork, loopback, on_ranks, refusal, result_of, train
from torch import distributed

import kgframework
from kgframework.evaluation.entities import rank_entities
from kgframework.index import KnownAnswers
from kgframework.models.base import Model
from kgframework.models.frequency import Frequency
from kgframework.runner import run as running
from kgframework.training.module import LinkPredictor

CASES = {"hysae": HYSAE, "sampled": [*HYSAE, "recipe.loss=sampled", "recipe.negatives=8"], "metanir": METANIR}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    root = tmp_path_factory.mktemp("trained")
    for name in ("hysae", "metanir"):
        train(*CASES[name], f"out={root / name}")
    return root


@pytest.mark.parametrize("name", ["hysae", "metanir"])
def test_one_model_gives_the_same_ranks_on_any_number_of_processes(name, trained):
    written = [float(row.split(",")[2]) for row in (trained / name / "ranks.csv").read_text().splitlines()[1:]]

    def rank():
        distributed.init_process_group("gloo")
        Model.queries_per_chunk = lambda *_: 7  # several chunks each, and not equally many
        saved = kgframework.load(trained / name)
        assert rank_entities(saved.model, saved.dataset.test, KnownAnswers.of(saved.dataset.known)).tolist() == written

    for world in (1, 2, 3):
        assert on_ranks(world, rank) == [0] * world


@pytest.mark.parametrize("name", CASES)
def test_ranks_end_with_equal_weights_and_only_the_first_writes(name, tmp_path, trained):
    def train_and_keep():
        rank = os.environ["RANK"]
        LinkPredictor.on_fit_start = lambda self: torch.save(self.state_dict(), tmp_path / f"start{rank}.pt")
        LinkPredictor.on_fit_end = lambda self: torch.save(self.state_dict(), tmp_path / f"end{rank}.pt")
        if rank != "0":
            os.fsync = lambda _: pytest.fail("a later rank wrote a file")
        train(*CASES[name], "trainer=ddp", f"out={tmp_path / 'run'}")

    assert on_ranks(2, train_and_keep) == [0, 0]
    start, first, second = (torch.load(tmp_path / f"{name}.pt") for name in ("start0", "end0", "end1"))
    assert all(torch.equal(first[key], second[key]) for key in first)
    assert all(not torch.equal(first[key], start[key]) for key in first if key.endswith("encoder.entity"))
    assert result_of(tmp_path / "run")["processes"] == 2
    assert (tmp_path / "run/run.log").read_text().count("epoch 3/") == 1


def test_two_killed_ranks_go_on_to_the_undisturbed_ranks(tmp_path, trained):
    settings = [*CASES["sampled"], "trainer=ddp"]

    def train_until_killed():
        LinkPredictor.on_train_batch_end = lambda self, *_: self.current_epoch == 2 and signal.raise_signal(9)
        train(*settings, f"out={tmp_path / 'killed'}")

    assert 0 not in on_ranks(2, train_until_killed)
    for folder in ("killed", "whole"):
        assert on_ranks(2, train, *settings, f"out={tmp_path / folder}") == [0, 0]
    assert "Going on after" in (tmp_path / "killed/run.log").read_text()
    assert (tmp_path / "killed/ranks.csv").read_bytes() == (tmp_path / "whole/ranks.csv").read_bytes()


def test_slurm_tasks_are_ranks(tmp_path, trained):
    """With the variables of `srun -n 2`, which names no number of tasks per node."""
    step = {"SLURM_JOB_ID": "1", "SLURM_NODELIST": "127.0.0.1", "SLURM_NNODES": "1", "SLURM_NODEID": "0"}
    shared = loopback() | step | {"SLURM_NTASKS": "2", "SLURM_STEP_NUM_TASKS": "2"}
    places = [{"SLURM_PROCID": task, "SLURM_LOCALID": task} for task in "01"]
    tasks = [fork(train, *HYSAE, "trainer=ddp", f"out={tmp_path}", env=shared | place) for place in places]
    assert list(map(exit_code, tasks)) == [0, 0] and result_of(tmp_path)["processes"] == 2


def test_a_model_without_epochs_shares_its_ranking_among_the_processes(tmp_path, trained):
    def train_and_count():
        scores = Frequency.scores

        def counted(self, tables, queries, *rest):
            asked.append(sum(map(len, queries)))
            return scores(self, tables, queries, *rest)

        asked, Frequency.scores, Model.queries_per_chunk, running.FLOOR_SCORES = [], counted, lambda *_: 7, 0
        train(*TINY, "model=frequency", "trainer=ddp", f"out={tmp_path / 'run'}")
        (tmp_path / os.environ["RANK"]).write_text(str(sum(asked)))

    assert on_ranks(2, train_and_count) == [0, 0]
    result, (first, second) = result_of(tmp_path / "run"), (int((tmp_path / rank).read_text()) for rank in "01")
    assert 0 < second < first < result["valid"]["queries"] + result["test"]["queries"]


def test_state_that_stays_on_the_cpu_is_never_broadcast(tmp_path, trained):
    """NCCL would refuse HyperMLN's rule weights, which are its only float64 state."""

    def train_as_under_nccl():
        broadcast = distributed.broadcast
        distributed.broadcast = lambda t, src: pytest.fail() if t.dtype == torch.float64 else broadcast(t, src)
        train(*TINY, "model=hypermln", "model.dim=12", "trainer.max_epochs=2", "trainer=ddp", f"out={tmp_path}")

    assert on_ranks(2, train_as_under_nccl) == [0, 0]


def test_two_torchrun_nodes_finish_a_run(tmp_path):
    env = os.environ | loopback()
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nnodes=2", "--nproc-per-node=1"]
    meeting = ["--master-addr=127.0.0.1", f"--master-port={env['MASTER_PORT']}"]
    script = [Path(__file__).parents[1] / "run.py", *HYSAE, "trainer=ddp"]
    nodes = [
        subprocess.Popen([*torchrun, *meeting, f"--node-rank={n}", *script], cwd=tmp_path, env=env) for n in (0, 1)
    ]
    try:
        assert [node.wait(180) for node in nodes] == [0, 0]
    finally:
        for node in nodes:
            node.terminate()
    [folder] = (tmp_path / "runs").iterdir()
    assert result_of(folder)["processes"] == 2


def test_a_sweep_starts_its_ranks_and_outlives_a_dead_one(tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path[:])
    Path("mortal.py").write_text(
        "import os, signal\n"
        "from kgframework.models.hysae import HySAE\n"
        "class Mortal(HySAE):\n"
        "    def start_epoch(self, graph, epoch, epochs):\n"
        "        if (epoch, epochs, os.environ['RANK']) == (2, 3, '1'):\n"
        "            signal.raise_signal(signal.SIGKILL)\n"
    )
    grid = [*HYSAE, "model._target_=mortal.Mortal", "trainer.max_epochs=3,2", "trainer=ddp", "trainer.devices=2"]
    assert "1 of 2 jobs did not finish" in refusal(*grid, "out=sweep", "-m")
    stderr = capfd.readouterr().err
    assert "rank 1 was killed by SIGKILL" in stderr and "Traceback" not in stderr
    [result] = Path("sweep").glob("*/result.json")
    assert result_of(result.parent)["processes"] == 2 and len(list(Path("sweep").glob("*/checkpoints/last.ckpt"))) == 2
