"""Grids and searches."""

import json
import shlex
import signal
import sys
from pathlib import Path

import pytest
import yaml
from forks import HYSAE, TINY, contents, exit_code, fork, refusal, result_of, train

import kgframework
from kgframework.cli import main
from kgframework.runner import run, sweep
from kgframework.runner.search import Search

BRIEF = [*HYSAE, "trainer.max_epochs=2"]


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path[:])


def finished_in(folder):
    return sorted(file.parent for file in Path(folder).glob("*/result.json"))


def stopping_in(job, *argv):
    """`kgf`, with a SIGTERM just before run number `job` would have finished."""
    save, runs = run.save, iter(range(99))
    run.save = lambda *given, **more: signal.raise_signal(signal.SIGTERM) if next(runs) == job else save(*given, **more)
    main(argv)


def test_a_sweep_started_again_skips_what_has_finished_and_continues_the_rest():
    train(*BRIEF, "out=alone", "seed=1")
    grid = [*BRIEF, "-m", "seed=0,1,2"]
    assert exit_code(fork(stopping_in, 1, "train", *grid)) == 143
    [folder] = Path("runs").iterdir()
    [first] = finished_in(folder)
    before = contents(first)
    train(*grid)
    jobs = finished_in(folder)
    assert [result_of(job)["seed"] for job in jobs] == [0, 1, 2] and contents(first) == before
    assert "Going on after epoch 2" in (jobs[1] / "run.log").read_text()
    assert (jobs[1] / "ranks.csv").read_bytes() == Path("alone/ranks.csv").read_bytes()
    train(*BRIEF, "-m", "seed=3,2", f"out={folder}")
    assert len(finished_in(folder)) == 4 and len(list(Path("runs").iterdir())) == 1


def test_a_failing_job_fails_the_sweep_and_spares_the_others(capsys):
    assert "1 of 2 jobs did not finish" in refusal("-m", *BRIEF, "recipe.lr=1e30,0.01", "out=é 1", "~tuned")
    assert "Error in hysae_i-demo" in capsys.readouterr().err and len(finished_in("é 1")) == 1


def test_jobs_are_grouped_by_their_sweep(monkeypatch):
    groups = []
    monkeypatch.setattr(sweep, "launch", lambda job, *_: groups.append(job.settings["logger"]["group"]))
    refusal("-m", "seed=0,1", "out=runs/mine")
    assert groups == ["mine", "mine"]


def test_workers_share_a_sweep():
    train("-m", *BRIEF, "seed=range(4)", "out=shared", "--jobs", "2")
    assert [(job / "run.log").read_text().count("Training") for job in finished_in("shared")] == [1] * 4


def test_workers_get_a_gpu_each(monkeypatch):
    monkeypatch.setattr(sweep, "count_gpus", lambda _: 2)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,6")
    monkeypatch.setattr(sweep, "KGF", ["sh", "-c", 'touch "$KGF_WORKER-$CUDA_VISIBLE_DEVICES"'])
    sweep.spread([], 3, "auto")
    assert sorted(path.name for path in Path().iterdir()) == ["0-4", "1-6", "2-4"]


def test_submitit_queues_only_unfinished_jobs_and_the_summary_outlives_a_killed_one(capsys, monkeypatch):
    monkeypatch.setattr("submitit.Job._results_timeout_s", 1)  # how long it waits for a dead job's result
    Path("doomed.py").write_text(
        "import os, signal, torch\n"
        "from kgframework.models.hysae import HySAE\n"
        "class Doomed(HySAE):\n"
        "    def start_epoch(self, graph, epoch, epochs):\n"
        "        signal.raise_signal(signal.SIGTERM if 'SUBMITIT_FOLDER' in os.environ else signal.SIGCONT)\n"
        "        epochs == 3 and signal.raise_signal(signal.SIGKILL)\n"
    )
    Path("hydra_plugins").mkdir()
    Path("hydra_plugins/theirs.py").write_text("open('imported', 'w')")
    grid = ["-m", *HYSAE, "model._target_=doomed.Doomed", "out=queued"]
    train(*grid, "trainer.max_epochs=1")
    assert "1 of 3 jobs did not finish" in refusal(*grid, "trainer.max_epochs=1,3,2", "hydra/launcher=submitit_local")
    rows = [line.split() for line in capsys.readouterr().out.splitlines() if "max_epochs=" in line]
    assert (rows[0][-1], rows[1][-1], len(rows[2])) == ("skipped", "unfinished", 4)  # SIGTERM did not end the last
    assert len(list(Path("queued/.submitit").glob("*/*_log.out"))) == 2 and not Path("imported").exists()


def test_a_missing_slurm_leaves_the_summary(monkeypatch, capsys):
    train("-m", *BRIEF, "out=queued")
    monkeypatch.setenv("PATH", "")
    assert "1 of 2 jobs" in refusal("-m", *BRIEF, "seed=0,1", "out=queued", "hydra/launcher=submitit_slurm")
    shown = capsys.readouterr()
    assert "skipped" in shown.out and "srun" in shown.err and "Traceback" not in shown.err


def test_a_repeated_sweep_names_what_it_skips_and_refuses_runs_of_an_edited_model(capsys):
    def sweep_with(model, scale):
        Path("edited.py").write_text(f"from edited_part import SCALE\nfrom test_train import Sum\n{model}\n")
        Path("edited_part.py").write_text(f"SCALE = {scale}")
        for name in "edited", "edited_part":
            sys.modules.pop(name, None)
        return kgframework.sweep(*TINY, "model=edited", "seed=0,1", "trainer.max_epochs=1", "out=sweep", config_dir=".")

    Path("model").mkdir()
    Path("model/edited.yaml").write_text("_target_: edited.Edited")
    first, _ = sweep_with("class Edited(Sum): pass", 1)
    assert "Skipping" not in capsys.readouterr().err
    assert sweep_with("class Edited(Sum):  # a comment\n    pass", 1)[0].result == first.result
    assert capsys.readouterr().err.count("which has finished already.\n") == 2
    for edit in ("class Edited(Sum): pair_width = 2", 1), ("class Edited(Sum): pass", 20):
        with pytest.raises(kgframework.UserError, match=r"(?s)code of edited.Edited has changed.*seed0.*seed1"):
            sweep_with(*edit)
    older = first.result | {"code": first.result["code"] | {"kgframework": "0.0.1+abc"}}
    (first.folder / "result.json").write_text(json.dumps(older))
    sweep_with("class Edited(Sum): pass", 1)
    assert "made by other code (kgframework 0.0.1+abc)" in capsys.readouterr().err


def test_hydras_own_folders_mean_out():
    train(*BRIEF, "hydra.run.dir=one/${seed} é")
    train("-m", *BRIEF, "model=glob(hysae_i)", "hydra.sweep.dir=many/${names.model}")
    assert len(finished_in("one")) == len(finished_in("many/hysae_i")) == 1 and Path("one/0 é").is_dir()
    assert sorted(path.name for path in Path().iterdir()) == ["many", "one"]


def test_a_search_outlives_failures_and_a_stop_and_writes_its_best_settings(capsys):
    space = ["recipe.lr=tag(log,interval(1e-3,1e-1))", "model.kernels=[1],[2],[1,2]"]  # the last is refused
    command = ["search", *BRIEF, *space, "out=search", "--trials", "6"]
    train(*BRIEF, "out=warm")
    assert exit_code(fork(stopping_in, 1, *command)) == 143
    capsys.readouterr()
    main(command)
    shown = capsys.readouterr().out
    trials = Search(command[1:-2], Path("search")).study.trials
    assert len(trials) == 6 and len({trial.params["recipe.lr"] for trial in trials}) == 6
    failed = [trial.params["model.kernels"] == "[1,2]" for trial in trials]
    assert any(failed) and [trial.state.name for trial in trials] == ["FAIL" if f else "COMPLETE" for f in failed]
    results = [result_of(job) for job in finished_in("search")]
    assert len(results) == failed.count(False) and not any("test" in result for result in results)

    [line] = [line for line in shown.splitlines() if line.startswith("Train and test")]
    main([*shlex.split(line.partition(": kgf ")[2]), "out=best"])
    assert result_of(Path("best"))["valid"]["mrr"] == max(result["valid"]["mrr"] for result in results)
    assert "lr" in yaml.safe_load(Path("search/conf/tuned/best.yaml").read_text())["recipe"]
    runs = kgframework.search(*command[1:-2], trials=6)
    assert [run.result["valid"]["mrr"] for run in runs] == sorted((r["valid"]["mrr"] for r in results), reverse=True)
    with pytest.raises(SystemExit, match="holds another search"):
        main([*command[:-2], "seed=1"])
