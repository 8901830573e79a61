"""Grids and searches."""

import shlex
import signal
import sys
from pathlib import Path

import pytest
import yaml
from forks import HYSAE, contents, exit_code, fork, refusal, result_of, train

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
    floor, runs = run.measure_floor, iter(range(99))
    run.measure_floor = lambda *given: signal.raise_signal(signal.SIGTERM) if next(runs) == job else floor(*given)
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


def test_submitit_runs_a_job():
    train("-m", *BRIEF, "hydra/launcher=submitit_local", "out=queued")
    assert len(finished_in("queued")) == 1 and list(Path("queued/.submitit").iterdir())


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
    with pytest.raises(SystemExit, match="holds another search"):
        main([*command[:-2], "seed=1"])
