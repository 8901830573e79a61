"""W&B, offline or with a server on loopback, and the CSV logger."""

import csv
import json
import logging
import struct
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest
import wandb
import yaml
from toys import toy_settings
from wandb.proto.wandb_internal_pb2 import Record
from wandb.sdk.launch.sweeps.utils import create_sweep_command_args

import kgframework
from kgframework.cli import main
from kgframework.errors import UserError
from kgframework.runner import weights_and_biases
from kgframework.runner.config import flatten
from kgframework.runner.run import run
from kgframework.runner.tracking import tracking


def records(data):
    """An offline run's file is a LevelDB log: blocks of 32 KiB, and a header of 7 bytes before each piece."""
    place, pieces = 7, b""
    while place + 7 <= len(data):
        if 2**15 - place % 2**15 < 7:
            place += 2**15 - place % 2**15
            continue
        size, kind = struct.unpack_from("<HB", data, place + 4)
        pieces += data[place + 7 : place + 7 + size]
        place += 7 + size
        if kind in (1, 4):  # a whole record, or the last piece of one
            yield Record.FromString(pieces)
            pieces = b""


def offline_runs(folder):
    def values(items):
        return {".".join(item.nested_key) or item.key: json.loads(item.value_json) for item in items}

    found = []
    for path in sorted(folder.glob("wandb/offline-run-*/*.wandb")):
        log = list(records(path.read_bytes()))
        start = next(record.run for record in log if record.HasField("run"))
        found.append(
            SimpleNamespace(
                id=start.run_id,
                group=start.run_group,
                config=values(start.config.update),
                history=[values(record.history.item) for record in log if record.HasField("history")],
                summary=values(item for record in log for item in record.summary.update),
                artifacts=[record.artifact.type for record in log if record.HasField("artifact")],
                exit_codes=[record.exit.exit_code for record in log if record.HasField("exit")],
            )
        )
    return found


def table(folder, name):
    (path,) = folder.glob(f"wandb/offline-run-*/files/media/table/{name}_*.table.json")
    content = json.loads(path.read_text())
    return [dict(zip(content["columns"], row, strict=True)) for row in content["data"]]


def settings_with(*overrides):
    return toy_settings("logger=wandb", "model.dim=16", *overrides)


@pytest.fixture(scope="module", autouse=True)
def own_home(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name in ("WANDB_DATA_DIR", "WANDB_CACHE_DIR", "WANDB_CONFIG_DIR"):
            patch.setenv(name, str(tmp_path_factory.mktemp("home")))
        yield
        wandb.teardown()


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    folder = tmp_path_factory.mktemp("job")
    result = run(
        settings_with("logger.group=2024", "logger.save_model=true", "logger.samples=7", "logger.names=true"), folder
    )
    (logged,) = offline_runs(folder)
    return folder, result, logged


def test_a_run_holds_config_curves_and_the_best_figures(job):
    _, result, logged = job
    assert (logged.group, logged.exit_codes, logged.config["model"]["dim"]) == ("2024", [0], 16)
    curve = [(entry["epoch"], entry["train/loss"]) for entry in logged.history if "train/loss" in entry]
    assert [entry["epoch"] for entry in logged.history if "valid/mrr" in entry] == [1, 2, 3]
    assert curve == [(entry["epoch"], entry["train/loss"]) for entry in result["history"]]
    assert logged.summary["valid/mrr"] == result["valid"]["mrr"]
    assert logged.summary["test/hits@10"] == result["test"]["hits@10"]
    assert logged.summary["best_epoch"] == result["best_epoch"]
    assert "model" in logged.artifacts


def test_a_run_holds_breakdowns_and_samples(job):
    folder, result, _ = job
    by_arity = {row["arity"]: row["mrr"] for row in table(folder, "test/by_arity")}
    assert by_arity == {arity: part["mrr"] for arity, part in result["test"]["by_arity"].items()}
    samples = table(folder, "samples")
    assert len(samples) == 7
    for sample in samples:
        assert "?" in sample["question"]
        assert (sample["truth"] in sample["best answers"].split(", ")) == (sample["rank"] <= 5)


@pytest.mark.filterwarnings("ignore:Pydantic V1")
def test_the_dashboard_shows_only_what_a_run_logs(job):
    from kgframework.reporting.dashboard import workspace

    *_, logged = job
    history = {key.removesuffix("._type") for entry in logged.history for key in entry}
    board = workspace("team", "project")
    board._to_model()  # what `save` sends
    for panel in (panel for section in board.sections for panel in section.panels):
        match type(panel).__name__:
            case "LinePlot":
                assert any({panel.x, *panel.y} <= entry.keys() for entry in logged.history), panel.title
            case "BarPlot":
                assert set(panel.metrics) <= logged.summary.keys()
            case "ScatterPlot":
                assert {panel.x.name, panel.y.name} <= logged.summary.keys()
            case "WeavePanelSummaryTable":
                assert panel.table_name in history
            case _:
                *settings, figure = (column.metric.name for column in panel.columns)
                assert set(settings) <= flatten(logged.config).keys() and figure in logged.summary


def test_an_untested_run_shows_nothing_of_the_test_facts_and_keeps_its_model(tmp_path):
    run(settings_with("test=false", "model=hysae_i"), tmp_path)
    (logged,) = offline_runs(tmp_path)
    assert not [key for entry in [logged.summary, *logged.history] for key in entry if key.startswith("test")]
    assert "model" not in logged.artifacts


def test_a_failed_job_closes_its_run_and_keeps_its_id(tmp_path, caplog):
    caplog.set_level(logging.INFO)
    with pytest.raises(KeyboardInterrupt), tracking(settings_with(), tmp_path / "a b") as first:
        raise KeyboardInterrupt
    assert offline_runs(tmp_path / "a b")[0].exit_codes == [1]
    assert f"wandb sync '{tmp_path}/a b/wandb'/offline-run-*" in caplog.text
    with tracking(settings_with(), tmp_path / "a b") as resumed, tracking(settings_with(), tmp_path / "c") as other:
        assert first[0].experiment.id == resumed[0].experiment.id != other[0].experiment.id


@pytest.mark.parametrize(
    ("asked", "configured", "logged_in", "chosen"),
    [
        ("online", "online", True, "online"),
        ("online", "online", False, "offline"),
        ("online", "offline", True, "offline"),
        ("online", "disabled", True, "disabled"),
        ("offline", "online", True, "offline"),
    ],
)
def test_the_mode_is_chosen_without_a_prompt(monkeypatch, asked, configured, logged_in, chosen):
    def login(prompt, verify):
        assert not prompt and not verify
        return logged_in

    monkeypatch.setattr(wandb, "setup", lambda: SimpleNamespace(settings=SimpleNamespace(mode=configured)))
    monkeypatch.setattr(wandb, "login", login)
    assert weights_and_biases.choose_mode(asked) == chosen


@contextmanager
def logged_in_to(monkeypatch, status):
    """A user with a key, and on loopback a server that answers every request with `status`."""

    class Server(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_error(status)

        def log_message(self, *_):
            pass

    wandb.teardown()
    with ThreadingHTTPServer(("127.0.0.1", 0), Server) as server, monkeypatch.context() as patch:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        patch.delenv("WANDB_MODE")
        patch.setenv("WANDB_API_KEY", "a" * 40)
        patch.setenv("WANDB_BASE_URL", f"http://127.0.0.1:{server.server_port}")
        patch.setattr(weights_and_biases, "START_SECONDS", 1)
        try:
            yield
        finally:
            wandb.teardown()
            server.shutdown()


@pytest.mark.parametrize("status", [401, 503])
def test_a_server_that_refuses_the_key_or_is_down_leaves_an_offline_run(tmp_path, monkeypatch, caplog, status):
    with logged_in_to(monkeypatch, status):
        run(settings_with("trainer.max_epochs=1"), tmp_path)
    assert offline_runs(tmp_path)[0].exit_codes == [0] and "logged offline" in caplog.text


def test_a_notebook_with_a_run_of_its_own_is_still_logged_in(tmp_path, monkeypatch):
    with logged_in_to(monkeypatch, 401), wandb.init(mode="offline", dir=tmp_path):
        assert weights_and_biases.choose_mode("online") == "online"


@pytest.mark.parametrize("asked", [[], ["logger.names=true"]])
def test_names_from_own_files_are_logged_only_when_asked_for(tmp_path, asked):
    rows = [f"secret_{a},secret_{b},secret_{(a + b) % 3}\n" for a in range(9) for b in range(9)]
    (facts := tmp_path / "secret.csv").write_text("secret_x,secret_y,secret_z\n" + "".join(rows))
    folder = kgframework.train(*asked, path=facts, format="table", dim=16, max_epochs=1, out=tmp_path / "run").folder
    uploaded = [*folder.glob("wandb/offline-run-*/*.wandb"), *folder.glob("wandb/offline-run-*/files/**/*.*")]
    assert any(b"secret" in path.read_bytes() for path in uploaded) == bool(asked)
    assert table(folder, "test/by_arity")


def test_the_sweep_agents_recipe_logs_into_the_agents_run(tmp_path, monkeypatch):
    recipe = yaml.safe_load((Path(__file__).parents[1] / "examples/wandb_sweep.yaml").read_text())
    drawn = {key: {"value": space.get("min") or space["values"][0]} for key, space in recipe["parameters"].items()}
    words = create_sweep_command_args({"args": drawn})["args_no_hyphens"]
    assert recipe["command"][:3] == ["${env}", "kgf", "train"] and recipe["command"][-1] == "${args_no_hyphens}"
    monkeypatch.setenv("WANDB_SWEEP_ID", "sweep")
    monkeypatch.setenv("WANDB_RUN_ID", "handed_out")
    wandb.teardown()  # it has read the environment
    main([*recipe["command"][2:-1], *words, "dataset.size=100", "trainer.max_epochs=1", f"out={tmp_path}"])
    wandb.teardown()
    (logged,) = offline_runs(tmp_path)
    assert logged.id == "handed_out" and logged.summary[recipe["metric"]["name"]] > 0
    assert all(flatten(logged.config)[key] == given["value"] for key, given in drawn.items())


@pytest.mark.parametrize("override", ["logger.mode=ofline", "logger.project=a/b", f"logger.tags=[{'x' * 65}]"])
def test_bad_logger_settings_get_a_message(tmp_path, override):
    with pytest.raises(UserError, match="logger"), tracking(settings_with(override), tmp_path):
        pass


@pytest.mark.filterwarnings("ignore:Pydantic V1")
def test_the_dashboard_is_refused_offline():
    with pytest.raises(SystemExit, match="wandb login"):
        main(["report", "--dashboard", "team/project"])


def test_csv_curves_survive_a_resume(tmp_path):
    with tracking(toy_settings(), tmp_path) as (logger, _):
        logger.log_metrics({"lr": 0.5})
        for epoch, loss in enumerate([-0.5, 9.0, 9.0]):
            logger.log_metrics({"epoch": epoch, "train/loss": loss})
    with tracking(toy_settings(), tmp_path, history=[{"epoch": 1, "train/loss": -0.5}]) as (logger, _):
        logger.log_metrics({"epoch": 1, "mrr": 1.0})
        logger.log_metrics({"epoch": 1, "train/loss": 0.25})
    rows = list(csv.reader((tmp_path / "metrics.csv").read_text().splitlines()))
    assert rows == [["epoch", "lr", "train/loss", "mrr"], ["1", "0.5", "-0.5", ""], ["2", "", "0.25", "1.0"]]
