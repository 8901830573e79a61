"""Fetching a benchmark's files from their pinned addresses."""

import os
import pickle
import sys
import tarfile
import tempfile
from collections.abc import Container
from pathlib import Path
from typing import NoReturn

from kgframework.data.benchmarks.catalogue import BENCHMARKS, matches, pinned
from kgframework.errors import UserError

TIMEOUT = (5, 30)  # seconds to connect, and to wait for more bytes
RETRIES = 3


def data_home() -> Path:
    if home := os.environ.get("KGF_DATA"):
        return Path(home).expanduser()
    import pooch

    return Path(pooch.os_cache("kgframework"))


def is_fetched(name: str) -> bool:
    return all((data_home() / name / file).is_file() for file in pinned(name))


def differing(name: str, folder: Path) -> list[str]:
    """The benchmark's files that the folder lacks, or holds with other bytes."""
    return [file for file, checksum in pinned(name).items() if not matches(folder / file, checksum)]


def fetch(name: str) -> Path:
    """The benchmark's folder, with any missing file downloaded and checked. Files that are there are left alone."""
    folder, entry = data_home() / name, BENCHMARKS[name]
    missing = {file: checksum for file, checksum in pinned(name).items() if not (folder / file).is_file()}
    if not missing:
        return folder
    if entry.address is None:
        raise UserError(f"{name} is not published. Put {', '.join(missing)} in {folder}, or set dataset.path.")
    packed = entry.address.endswith((".pkl", ".tar.gz"))
    addresses = {file: f"{entry.address}/{entry.paths.get(file, file)}" for file in missing}
    try:
        folder.mkdir(parents=True, exist_ok=True)
        # Each job fills a folder of its own and renames whole, checked files, so several may fetch at once.
        with tempfile.TemporaryDirectory(prefix=".download-", dir=folder) as scratch:
            if packed:
                source = folder / entry.address.rpartition("/")[2]
                source = source if source.is_file() else _download(entry.address, Path(scratch, source.name))
                if entry.pickle:
                    _unpack(_checked(source, entry.pickle), Path(scratch))
                else:
                    _extract(source, missing, Path(scratch))
            for file, checksum in missing.items():
                if not packed:
                    _download(addresses[file], Path(scratch, file))
                _checked(Path(scratch, file), checksum).replace(folder / file)
    except (
        OSError,
        EOFError,
        pickle.UnpicklingError,
        tarfile.TarError,
    ) as error:  # requests raises OSErrors
        lacking = [f"{addresses[file]} as {file}" for file in missing if not (folder / file).is_file()]
        raise UserError(
            f"Could not fetch {name}: {_cause(error)}.\nTry again, or put these files in {folder} "
            "(KGF_DATA sets the folder above it):\n  " + "\n  ".join([entry.address] if packed else lacking)
        ) from None
    return folder


def _checked(path: Path, checksum: str) -> Path:
    if not matches(path, checksum):
        raise OSError(f"{path.name} does not have its pinned checksum")
    return path


def _download(address: str, path: Path) -> Path:
    import pooch

    print(f"Downloading {address}", file=sys.stderr)
    downloader = pooch.HTTPDownloader(progressbar=True, chunk_size=2**16, timeout=TIMEOUT)
    pooch.core.stream_download(address, path, None, downloader, retry_if_failed=RETRIES)
    return path


def _extract(archive: Path, files: Container[str], folder: Path) -> None:
    """Write the archive's `files`, wherever they lie in it, and nothing else."""
    with tarfile.open(archive) as members:
        for member in members:
            if member.isfile() and (name := Path(member.name).name) in files and (file := members.extractfile(member)):
                (folder / name).write_bytes(file.read())


def _cause(error: BaseException) -> BaseException:
    """The first error of a chain, which says 'Connection refused' where the last one lists connection pools."""
    return _cause(earlier) if (earlier := error.__cause__ or error.__context__) else error


class _PlainData(pickle.Unpickler):
    """Admits lists, dicts, numbers and strings. With no class or function to call, a pickle cannot run code."""

    def find_class(self, module: str, name: str) -> NoReturn:
        raise pickle.UnpicklingError(f"the pickle asks for {module}.{name}")


def _unpack(source: Path, folder: Path) -> None:
    """Write MaKEr's pickle of three graphs, each with ids of its own, as files of named triples."""
    with source.open("rb") as file:
        graphs = _PlainData(file).load()
    for split in ("train", "valid", "test"):
        graph = graphs[split]
        entity, relation = ({index: name for name, index in graph[key].items()} for key in ("ent2id", "rel2id"))
        for part in graph.keys() & {"triples", "support", "query", "query_uent", "query_urel", "query_uboth"}:
            lines = "".join(f"{entity[h]}\t{relation[r]}\t{entity[t]}\n" for h, r, t in graph[part])
            (folder / ("train.txt" if split == "train" else f"{split}_{part}.txt")).write_bytes(lines.encode())
