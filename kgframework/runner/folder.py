"""The run folder: its name, and whose it is."""

import errno
import hashlib
import itertools
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, SoftFileLease, Timeout

from kgframework.errors import UserError
from kgframework.inference.migrations import migrate_settings
from kgframework.runner.code import describe_code, model_changed
from kgframework.runner.config import TUNABLE, Settings, flatten
from kgframework.runner.overrides import expand, key_of, parse
from kgframework.runs import CHECKPOINT, CONFIG, LOG, MODEL, RANKS, RESULT, RUN_FORMAT, check_format, read_settings

OUTPUTS = (RESULT, CHECKPOINT, MODEL, RANKS, "metrics.csv")
RUNS = Path("runs")
IMMATERIAL = ("out", "logger", "hydra")  # sections with no bearing on a result
NO_FLOCK = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP, 524)  # Lustre, NFS, others, and Cray DVS's ENOTSUPP
LEASE_SECONDS = 20.0
WAY_ON = "Choose another out, or delete that folder."


class Busy(UserError):
    """Another process is working in the folder."""


def new_folder(settings: Settings) -> Path:
    """A folder under runs/ that is no other run's, even one started in the same second."""
    stem = "{model}-{dataset}-".format(**settings["names"]) + time.strftime("%Y%m%d-%H%M%S")
    RUNS.mkdir(exist_ok=True)
    folder, attempts = RUNS / stem, itertools.count(2)
    while True:
        with suppress(FileExistsError):
            folder.mkdir()
            return folder
        folder = RUNS / f"{stem}-{next(attempts)}"


def material(overrides: Sequence[str]) -> list[str]:
    return sorted(override for override in overrides if re.split("[./]", key_of(override))[0] not in IMMATERIAL)


def digest(overrides: Sequence[str]) -> str:
    return hashlib.sha256("\n".join(overrides).encode()).hexdigest()[:6]


def job_name(settings: Settings, overrides: Sequence[str]) -> str:
    """The name of a job's folder. It depends on that job alone, so a sweep can be widened and started again.

    >>> job_name({"names": {"model": "ram", "dataset": "demo"}, "seed": 1}, ["model=ram", "recipe.lr=0.1", "out=x"])
    'ram-demo-lr_0.1-seed1-7dc71f'
    """
    [job] = expand(parse(overrides))
    rest = [override for override in material(job) if key_of(override) not in ("model", "dataset", "seed")]
    telling = [o for o in rest if not re.match(r"trainer(?!\.max_epochs)|test=", o)]
    words = [re.sub(r"[^\w.-]+", "_", re.sub(r"^[^=]*\.", "", o), flags=re.ASCII).strip("_") for o in telling]
    shown = [word for word in words if len(word) <= 24][:4]  # the digest stands for all
    parts = [settings["names"]["model"], settings["names"]["dataset"], *shown, f"seed{settings['seed']}"]
    return "-".join(filter(None, [*parts, digest(rest) if rest else ""])).replace("/", "_")


def settings_in(folder: Path, settings: Settings, overrides: Sequence[str]) -> Settings:
    """The settings that a job has in `folder`. One that holds another run, or files of someone else's, is refused."""
    if not (folder / CONFIG).exists():
        for name in OUTPUTS:
            if (folder / name).exists():
                raise UserError(f"{folder} holds a {name} but no {CONFIG}, so it is not this run's. {WAY_ON}")
        return settings
    if (stored := read_settings(folder)) is None:
        raise UserError(f"{folder / CONFIG} is not the settings of a run. {WAY_ON}")
    migrated = migrate_settings(stored)
    if stored.get("names") == settings["names"]:  # the same command, though its model may have another name by now
        settings = settings | {"names": migrated["names"]}
    if migrated["dataset"].get("verbatim"):  # its file is read as it was when the run began
        settings = settings | {"dataset": settings["dataset"] | {"verbatim": True}}
    before, now = flatten(migrated), flatten(settings)
    changed = [
        key for key in now | before if key.split(".")[0] not in IMMATERIAL and before.get(key, ...) != now.get(key, ...)
    ]
    if migrated != stored:  # An earlier version had fewer settings and other defaults. Its run keeps those defaults.
        given = set(map(key_of, overrides))
        changed = [key for key in changed if key in given or (key in before and not key.startswith(TUNABLE))]
        settings = settings | {key: settings[key] | migrated[key] for key in ("recipe", "tasks", "trainer")}
        settings["model"] = migrated["model"]
    if changed:
        changed = [key for key in changed if key.startswith("names.")] or changed  # the rest follows from these
        lines = [
            f"  {key.removeprefix('names.')}: {before.get(key, 'absent')} there, {now.get(key, 'absent')} now"
            for key in changed[:10]
        ]
        raise UserError("\n".join([f"{folder} holds a run with other settings:", *lines, WAY_ON]))
    return settings


def check_origin(record: dict[str, Any], settings: Settings, checksum: str | None, folder: Path) -> str:
    """Refuse a result or checkpoint of a newer format, of other data than `checksum`'s, or of an edited model.

    Returns a remark if it comes from another version of kgframework.
    """
    check_format(folder, record.get("format", RUN_FORMAT))
    if checksum is not None and record.get("checksum", checksum) != checksum:
        raise UserError(f"The dataset's files have changed since the run in {folder} was started. {WAY_ON}")
    code, target = record.get("code"), settings["model"]["_target_"]
    if code and model_changed(code, target):
        raise UserError(f"The code of {target} has changed since the run in {folder} was started. {WAY_ON}")
    if code == describe_code(target):
        return ""
    return f" It was made by other code (kgframework {code['kgframework'] if code else '0.1.0'})."


@contextmanager
def locked(path: Path, wait: bool) -> Iterator[None]:
    """The system frees a lock when its holder ends. On a file system without `flock`, a lease runs out instead."""
    try:
        held: Any = FileLock(path, fallback_to_soft=False).acquire(blocking=wait)
    except OSError as error:
        if error.errno not in NO_FLOCK:
            raise
        lease = SoftFileLease(path.with_suffix(".lease"), lease_duration=LEASE_SECONDS)
        held = lease.acquire(timeout=-1 if wait else 1.2 * LEASE_SECONDS)
    with held:
        try:
            yield
        finally:
            path.unlink(missing_ok=True)


@contextmanager
def claim(folder: Path) -> Iterator[None]:
    """Keep other jobs out of the folder. A job that is refused before it begins leaves nothing behind."""
    folder.mkdir(parents=True, exist_ok=True)
    fresh = False
    try:
        with ExitStack() as stack:
            try:
                stack.enter_context(locked(folder / "run.lock", wait=False))
            except Timeout:
                raise Busy(f"Another job is running in {folder}. Wait for it, or choose another out.") from None
            fresh = not (folder / LOG).exists()
            for name in (CONFIG, *OUTPUTS, "checkpoints/*.ckpt"):
                for partial in folder.glob(f"{name}.*.tmp"):  # left by a run that was killed as it wrote
                    partial.unlink()
            yield
    finally:
        if fresh and not (folder / CONFIG).exists():
            (folder / LOG).unlink(missing_ok=True)
            with suppress(OSError):
                folder.rmdir()
