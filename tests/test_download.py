import hashlib
import io
import pickle
import socket
import tarfile
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from worlds import named

from kgframework.data import load
from kgframework.data.assemble import from_tuples
from kgframework.data.benchmarks import download, rebuilt
from kgframework.data.benchmarks.catalogue import BENCHMARKS, Benchmark, dataset_configs, matches, pinned
from kgframework.data.benchmarks.rebuilt import REBUILT
from kgframework.data.named import decode
from kgframework.errors import UserError
from kgframework.runner.config import as_overrides, compose

FILES = {"train.txt": b"r\ta\tb\nr\tb\tc\n", "valid.txt": b"r\tc\ta\n", "test.txt": b"r\ta\tc\n"}


def sha256(content):
    return hashlib.sha256(content).hexdigest()


@pytest.fixture
def site(tmp_path, monkeypatch):
    """A server on loopback that publishes the benchmark `toy`."""
    site = SimpleNamespace(files=dict(FILES), asked=[], cut_off=0, folder=tmp_path / "toy")

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            site.asked.append(self.path)
            if (content := site.files.get(self.path[1:])) is None:
                return self.send_error(404)
            self.send_response(200)
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            self.wfile.write(content[:3] if len(site.asked) <= site.cut_off else content)

    def publish(entry, files):
        monkeypatch.setitem(BENCHMARKS, "toy", entry)
        for module in (download, load):
            monkeypatch.setattr(module, "pinned", lambda name: {file: sha256(data) for file, data in files.items()})

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        site.address, site.publish = f"http://127.0.0.1:{server.server_port}", publish
        monkeypatch.setenv("KGF_DATA", str(tmp_path))
        monkeypatch.setattr("pooch.core.time", SimpleNamespace(sleep=lambda seconds: None))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        publish(Benchmark("tuples", site.address, ""), FILES)
        yield site
        server.shutdown()


def held(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_benchmark_is_downloaded_once(site):
    for _ in range(2):
        dataset = load.benchmark("toy")
    assert named(dataset, dataset.test.facts) == [("r", "a", "c")] and dataset.notes[1:] == ()
    assert held(site.folder) == FILES and len(site.asked) == 3


def test_several_jobs_may_fetch_at_once(site):
    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(lambda _: load.benchmark("toy").checksum, range(4)))) == 1
    assert held(site.folder) == FILES


@pytest.mark.parametrize(
    ("fault", "cause"),
    [({"cut_off": 99}, "IncompleteRead"), ({"files": {}}, "404"), ({"files": {"train.txt": b"<html>"}}, "checksum")],
)
def test_a_broken_download_leaves_nothing_and_can_be_tried_again(site, fault, cause):
    vars(site).update(fault)
    with pytest.raises(UserError, match=cause):
        download.fetch("toy")
    assert held(site.folder) == {}
    vars(site).update(files=FILES, cut_off=0)
    assert held(download.fetch("toy")) == FILES


def test_a_download_that_breaks_off_is_retried(site):
    site.cut_off = 2
    assert held(download.fetch("toy")) == FILES and len(site.asked) == 5


def test_without_a_network_the_message_says_which_files_go_where(site):
    with socket.socket() as deaf:  # bound but not listening, so it refuses
        deaf.bind(("127.0.0.1", 0))
        address = f"http://127.0.0.1:{deaf.getsockname()[1]}"
        site.publish(Benchmark("tuples", address, ""), FILES)
        with pytest.raises(UserError) as error:
            download.fetch("toy")
    assert all(part in str(error.value) for part in ["refused", str(site.folder), *(f"{address}/{f}" for f in FILES)])


def test_other_files_are_used_as_they_are_and_noted(site, tmp_path):
    checksum = load.benchmark("toy").checksum
    (site.folder / "train.txt").write_bytes(FILES["train.txt"].replace(b"\n", b"\r\n"))
    copy = site.folder.rename(tmp_path / "copy")
    dataset = load.benchmark("toy", path=copy)
    assert dataset.checksum == checksum and "differ from the pinned toy (train.txt)" in dataset.notes[0]
    assert len(site.asked) == 3


def test_a_git_blob_hash(tmp_path):
    (tmp_path / "f").write_bytes(b"hello\n")
    assert matches(tmp_path / "f", "git:ce013625030ba8dba906f756967f9e9ca394464a")  # from `git hash-object`
    assert not matches(tmp_path / "f", "git:" + "0" * 40)


def publish_pickle(site, graphs, files):
    site.files = {"toy.pkl": pickle.dumps(graphs)}
    site.publish(Benchmark("triples", f"{site.address}/toy.pkl", "", sha256(site.files["toy.pkl"])), files)


def test_a_pickle_of_graphs_becomes_files_of_names(site):
    held_out = {"ent2id": {"x": 0, "a": 1}, "rel2id": {"s": 0}, "support": [[0, 0, 1]]}
    graphs = {
        "train": {"ent2id": {"a": 0, "b": 1}, "rel2id": {"r": 0}, "triples": [[0, 0, 1]]},
        "valid": {**held_out, "query": [[1, 0, 0]]},
        "test": {**held_out, "query_uboth": [[0, 0, 0]]},
    }
    files = {"train.txt": b"a\tr\tb\n", "valid_query.txt": b"a\ts\tx\n", "test_query_uboth.txt": b"x\ts\tx\n"}
    files |= {"valid_support.txt": b"x\ts\ta\n", "test_support.txt": b"x\ts\ta\n"}
    publish_pickle(site, graphs, files)
    assert load.benchmark("toy").inductive and held(site.folder) == files


def test_an_archive_gives_its_pinned_files_and_no_others(site):
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:gz") as archive:
        for name, content in (FILES | {"README": b"x"}).items():
            member = tarfile.TarInfo(f"./Release/{name}")
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    site.publish(Benchmark("tuples", f"{site.address}/toy.tar.gz", ""), FILES)
    site.files = {"toy.tar.gz": packed.getvalue()[:50]}
    with pytest.raises(UserError, match="Could not fetch toy"):
        download.fetch("toy")
    site.files = {"toy.tar.gz": packed.getvalue()}
    assert held(download.fetch("toy")) == FILES


def test_a_file_may_have_another_name_where_it_is_published(site):
    site.files["twin/train.txt"] = site.files.pop("test.txt")
    site.publish(Benchmark("tuples", site.address, "", paths={"test.txt": "twin/train.txt"}), FILES)
    assert held(download.fetch("toy")) == FILES


def test_wikipeople_minus_drops_literals_keeps_held_out_repeats_and_trains_on_no_test_fact(monkeypatch):
    dated = "P1_h/P1_t/P5"
    train = [(dated, "Q1", "Q2", "+1903"), ("P0/P1_h/P1_t", "Q4", "Q2", "Q3"), ("P2_h/P2_t", "Q1", "+1867")]
    test = [(dated, "Q1", "Q2", "+1911"), (dated, "Q1", "Q2", "+1912"), (dated, "+1900", "Q2", "Q3")]
    monkeypatch.setattr(rebuilt, "benchmark", lambda name: from_tuples(train, [("P1_h/P1_t", "Q3", "Q4")], test))
    dataset = rebuilt.rebuilt("wikipeople_minus")
    train, test = (
        [(relation, roles, entities) for (relation, roles, _), entities in decode(facts, dataset.vocabulary)]
        for facts in (dataset.train.facts, dataset.test.facts)
    )
    assert train == [("P1", ("P1_h", "P1_t", "P0"), ["Q2", "Q3", "Q4"])]
    assert test == [("P1", ("P1_h", "P1_t"), ["Q1", "Q2"])] * 2
    assert dataset.benchmark is None  # since its parent was not the real one


def test_a_pickle_may_hold_no_class(site):
    publish_pickle(site, {"train": SimpleNamespace()}, FILES)
    with pytest.raises(UserError, match=r"asks for types\.SimpleNamespace"):
        download.fetch("toy")


@pytest.mark.parametrize("name", [*BENCHMARKS, *REBUILT])
def test_each_benchmark_has_a_config_and_checksums(name):
    config = compose([f"dataset={name}"])["dataset"] if name.startswith("wd") else dataset_configs()[name]
    assert (config["name"], config["path"], config["format"]) == (name, None, None)
    files = " ".join(pinned(REBUILT[name].parent if name in REBUILT else name))
    assert ("train" in files or name == "fb_100") and "test" in files


def test_a_dataset_file_of_ones_own_can_build_on_a_benchmark(tmp_path):
    (tmp_path / "dataset").mkdir()
    (tmp_path / "dataset" / "mine.yaml").write_text("defaults: [fb_auto, _self_]\npath: here\n")
    mine = compose(["dataset=mine", *as_overrides([], [tmp_path])])["dataset"]
    assert mine == compose(["dataset=fb_auto", "dataset.path=here"])["dataset"]
