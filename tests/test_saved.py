"""model.pt: what it keeps, and what it refuses."""

import csv
import json
import shutil
import sys
import zipfile
from collections import OrderedDict
from dataclasses import replace
from pathlib import Path
from pkgutil import resolve_name

import pytest
import torch
from made_up import made_up_run
from toys import to_rows, toy_dataset

import kgframework
from kgframework.cli import main
from kgframework.data.benchmarks.demo import demo_inductive
from kgframework.errors import UserError
from kgframework.inference.migrations import migrate_settings
from kgframework.inference.saved import read, save
from kgframework.models.base import ProductModel
from kgframework.models.frequency import Frequency
from kgframework.models.hysae import HySAE
from kgframework.models.presets import preset, preset_of
from kgframework.models.tables import Lookup
from kgframework.runner.config import compose
from kgframework.runner.folder import settings_in
from kgframework.runs import read_result

SAMPLES = Path(__file__).parent / "samples"
STORED_SCORES = json.loads((SAMPLES / "format1" / "scores.json").read_text())


class Layered(ProductModel):
    def __init__(self, schema, layers=1, mask=4):
        super().__init__(Lookup(schema, entity=4))
        self.layers = torch.nn.Sequential(*(torch.nn.Linear(4, 4) for _ in range(layers)))
        self.register_buffer("mask", torch.ones(mask, mask), persistent=False)
        self.register_buffer("fixed", torch.empty(4).normal_(generator=torch.Generator().manual_seed(1)), False)

    def query(self, query):
        return self.layers(query.entity.sum(1)) * self.fixed


def stored(path, model, dataset, **keywords):
    target = f"{type(model).__module__}.{type(model).__name__}"
    defaults = preset(name) if (name := preset_of(type(model))) else {}
    save(path, model, dataset, {"model": defaults | {"_target_": target, **keywords}})
    return path


def changed(path, change):
    content = torch.load(path, weights_only=True)
    change(content)
    torch.save(content, path)
    return path


@pytest.fixture
def file(tmp_path):
    dataset = toy_dataset()
    return stored(tmp_path / "model.pt", HySAE(dataset.schema, dim=16), dataset, dim=16)


def test_the_stored_sample_gives_its_stored_scores():
    expected = json.loads((SAMPLES / "answers.json").read_text())
    for run in (SAMPLES / "run", SAMPLES / "run" / "model.pt"):
        answers = kgframework.load(run).predict("award", "Curie", "?", "1903")
        assert answers == [answer | {"score": pytest.approx(answer["score"], abs=1e-4)} for answer in expected]


def test_the_stored_witness_gives_its_stored_scores_and_reasons():
    expected = json.loads((SAMPLES / "witness" / "answers.json").read_text())
    answers = kgframework.load(SAMPLES / "witness").predict("award", "Curie", "?", "1903", explain=True)
    for found, stored in zip(answers, expected, strict=True):
        assert (found["entity"], found["score"]) == (stored["entity"], pytest.approx(stored["score"], abs=1e-4))
        shares = ({reason["fact"]: reason["share"] for reason in answer["evidence"]} for answer in (found, stored))
        assert next(shares) == pytest.approx(next(shares), abs=1e-2)


@pytest.mark.parametrize("name", STORED_SCORES)
def test_every_released_model_gives_its_stored_scores(name):
    model = kgframework.load(SAMPLES / "format1" / f"{name}.pt")
    for question, expected in STORED_SCORES[name]:
        scores = {answer["entity"]: answer["score"] for answer in model.predict(*question, top=100)}
        assert scores == pytest.approx(expected, rel=1e-4, abs=1e-4)


@pytest.mark.parametrize("name", ["ram", "stare-inductive", "witness"])
def test_a_released_model_is_saved_again_under_its_class_name(name, tmp_path):
    old = kgframework.load(SAMPLES / "format1" / f"{name}.pt")
    content = torch.load(old.save(tmp_path), weights_only=True)
    assert (content["format"], content["settings"]["model"]["_target_"]) == (2, type(old.model).__name__)
    new, question = kgframework.load(tmp_path), STORED_SCORES[name][0][0]
    assert new.predict(*question) == old.predict(*question) and new.evaluate() == old.evaluate()


def test_a_released_metanir_run_keeps_its_meaning_under_todays_name(tmp_path):
    walks = compose(["model=metanir_walks"])
    released = walks | {"names": walks["names"] | {"model": "metanir"}}
    del released["callbacks"], released["refit"]
    folder = made_up_run(tmp_path / "walks", settings=released, model="metanir")
    assert read_result(folder)["model"] == "metanir_walks"
    for command in ["model=metanir"], ["model=metanir_walks"]:
        going_on = settings_in(folder, compose(command), command)
        assert (going_on["names"], going_on["model"]) == (walks["names"], walks["model"])
    published = made_up_run(tmp_path / "published", settings=compose(["model=metanir"]), model="metanir")
    assert read_result(published)["model"] == "metanir"


def test_released_settings_get_todays_paths_and_the_defaults_of_their_time():
    model, dataset = {"_target_": "kgframework.models.ram.RAM", "parts": 3}, {"_target_": "kgframework.data.demo.demo"}
    settings = migrate_settings({"model": model, "dataset": dataset})
    assert [resolve_name(settings[key]["_target_"]).__name__ for key in ("model", "dataset")] == ["RAM", "demo"]
    assert [settings["model"][key] for key in ("parts", "dim", "init")] == [3, 50, None]
    assert migrate_settings(settings) == settings
    assert migrate_settings({"model": {"_target_": "mine.RAM"}})["model"] == {"_target_": "mine.RAM"}


def test_the_stored_sample_gives_its_stored_ranks(tmp_path, capsys):
    main(["evaluate", str(SAMPLES / "run"), "--json", "--out", str(tmp_path / "ranks.csv")])
    result = json.loads((SAMPLES / "run" / "result.json").read_text())
    assert json.loads(capsys.readouterr().out)["test"]["mrr"] == pytest.approx(result["test"]["mrr"])
    new, old = (
        [(row["fact"], row["slot"], row["rank"]) for row in csv.DictReader((at / "ranks.csv").read_text().splitlines())]
        for at in (tmp_path, SAMPLES / "run")
    )
    assert new == old


@pytest.mark.parametrize("dataset", [toy_dataset(entities=300), demo_inductive(size=100)], ids=["fixed", "inductive"])
def test_the_whole_dataset_comes_back(tmp_path, dataset):
    dataset = replace(dataset, vocabulary=replace(dataset.vocabulary, labels={"e1": 'Zoë "\n'}), notes=("a note",))
    back = read(stored(tmp_path / "m.pt", Frequency(dataset.schema), dataset)).dataset

    def plain(data):
        splits = [
            (
                to_rows(split.facts),
                split.facts.kind.tolist(),
                to_rows(split.graph.facts),
                (split.graph.entities, split.graph.relations, split.graph.roles),
                split.graph.rows and [ids.tolist() for ids in vars(split.graph.rows).values()],
                None if split.candidates is None else split.candidates.tolist(),
            )
            for split in (data.valid, data.test)
        ]
        names = [list(getattr(data.vocabulary, sort)) for sort in ("entities", "relations", "roles")]
        return to_rows(data.train.facts), splits, names, data.vocabulary.labels, data.schema, data.checksum, data.notes

    assert plain(back) == plain(dataset)


def test_loading_keeps_unsaved_buffers_and_leaves_the_random_state_alone(tmp_path):
    dataset = toy_dataset()
    model = Layered(dataset.schema)
    path, state = stored(tmp_path / "m.pt", model, dataset), torch.get_rng_state()
    back = read(path).model
    assert torch.equal(torch.get_rng_state(), state)
    path.write_bytes(b"")  # the model must not lean on its file
    queries, _ = dataset.test.facts.queries(torch.arange(10))
    assert torch.equal(*(m.scores(m.encode(dataset.train), queries) for m in (model, back)))


def test_newer_formats_are_refused(file, tmp_path):
    with pytest.raises(UserError, match=r"format 3.*Upgrade"):
        read(changed(file, lambda content: content.update(format=3)))
    run = shutil.copytree(SAMPLES / "run", tmp_path / "run")
    (run / "result.json").write_text('{"format": 2}')
    with pytest.raises(UserError, match=r"format 2.*Upgrade"):
        read(run)


def test_a_cut_off_or_altered_file_is_refused(file):
    whole = file.read_bytes()
    weights = whole.index(read(file).model.encoder.entity.detach().numpy().tobytes())
    flipped = whole[:weights] + bytes([whole[weights] ^ 1]) + whole[weights + 1 :]
    for damaged in (b"", whole[:10], whole[: len(whole) // 2], whole[:-1], flipped):
        file.write_bytes(damaged)
        with pytest.raises(UserError, match="cut off or damaged"):
            read(file)


def test_foreign_files_are_refused(tmp_path):
    class Touches:
        def __reduce__(self):
            return Path.touch, (tmp_path / "touched",)

    path = tmp_path / "other.pt"

    def compressed():
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("a/data.pkl", bytes(1000))

    others = [torch.ones(2), OrderedDict(weight=torch.ones(2)), {"format": 1, "x": Touches()}, {"format": bytearray(1)}]
    for write in [lambda: path.write_text("a\tb\n"), compressed, *(lambda o=o: torch.save(o, path) for o in others)]:
        write()
        with pytest.raises(UserError, match="not a kgframework model"):
            read(path)
    assert not (tmp_path / "touched").exists()


@pytest.mark.parametrize(
    "change",
    [
        lambda content: content.pop("names"),
        lambda content: content.update(sizes=[10**12, 4, 11]),
        lambda content: content["train"]["entity"].fill_(100),
        lambda content: content.update(values=torch.zeros(1).expand(12)),
        lambda content: content.update(dataset_names=[10**12, 4, 11]),
        lambda content: content.pop("train"),
        lambda content: content["train"].update(arity=torch.tensor([2]).expand(10**12)),
        lambda content: content["settings"].update(model=[]),
    ],
)
def test_unsound_contents_are_refused(file, change):
    with pytest.raises(UserError, match="not a sound model"):
        read(changed(file, change))


@pytest.mark.parametrize("keywords", [{"layers": 10**9}, {"mask": 10**6}])
def test_stored_sizes_cannot_exhaust_memory(tmp_path, keywords, monkeypatch):
    monkeypatch.setattr("kgframework.inference.rebuild.SPARE_ELEMENTS", 2**16)
    dataset = toy_dataset()
    with pytest.raises(UserError, match="far larger"):
        read(stored(tmp_path / "m.pt", Layered(dataset.schema), dataset, **keywords))


@pytest.mark.parametrize(
    ("keywords", "message"), [({"dim": 10**10}, "far larger"), ({"dim": 36}, "do not fit"), ({"no": 1}, "do not fit")]
)
def test_settings_must_fit_the_weights(file, keywords, message):
    with pytest.raises(UserError, match=message):
        read(changed(file, lambda content: content["settings"]["model"].update(keywords)))


@pytest.mark.parametrize(
    ("target", "message"),
    [
        ("stranger.Model", "--trust"),
        ("builtins.print", "not a model"),
        ("kgframework.models.hysae.Scale", "not a model"),
        ("kgframework.models.hysae.torch.save", "--trust"),
        ("FutureModel", "newer kgframework"),
    ],
)
def test_a_stored_class_path_runs_no_code(file, tmp_path, monkeypatch, target, message):
    (tmp_path / "stranger.py").write_text("raise SystemExit('imported')")
    monkeypatch.syspath_prepend(tmp_path)
    changed(file, lambda content: content["settings"]["model"].update(_target_=target))
    for trust in (None, "another.Class"):
        with pytest.raises(UserError, match=message):
            read(file, trust)
    assert "stranger" not in sys.modules


def test_a_folder_without_a_model_says_what_it_is(file, tmp_path):
    (tmp_path / "sweep" / "a").mkdir(parents=True)
    (tmp_path / "sweep" / "b" / "checkpoints").mkdir(parents=True)
    shutil.copy(file, tmp_path / "sweep" / "a")
    for name, message in {"sweep": "Name one of its runs", "sweep/b": "not finished", "no": "There is no"}.items():
        with pytest.raises(UserError, match=message):
            read(tmp_path / name)
