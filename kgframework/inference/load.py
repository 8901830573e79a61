"""Opens a run, or reads facts for the pretrained Witness."""

import logging
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import Any

import torch

from kgframework.data.readers.parts import find_parts
from kgframework.data.readers.read import Source, read
from kgframework.errors import UserError
from kgframework.facts import Schema
from kgframework.graph import KnowledgeGraph
from kgframework.inference import saved
from kgframework.inference.predictor import Predictor
from kgframework.models.witness import Witness
from kgframework.runs import MODEL
from kgframework.terminal import printable

log = logging.getLogger(__name__)

KEPT_ROWS = 10**6  # a longer file is read again when its rows are needed


def load(source: Any, *, trust: str | None = None, device: str | torch.device = "cpu", **reading: Any) -> Predictor:
    """Open a run folder or its model.pt. Any other file, folder or data frame is read whole by the pretrained Witness.

    `reading` holds the options of `read`. `trust` is the dotted path of a model's class from outside the package.
    """
    try:
        torch.empty(0, dtype=torch.float64, device=device)  # scores need float64, which Apple's mps lacks
    except (TypeError, RuntimeError, AssertionError, ImportError):
        raise UserError(f"There is no device {str(device)!r} with float64 here. Take cpu, or cuda for a GPU.") from None
    if is_run(source):
        run = saved.read(source, trust)
        if reading:
            raise UserError(f"A run has read its facts already, so it takes no {', '.join(reading)}.")
        return Predictor(
            run.model, run.graph, device, dataset=run.dataset, settings=run.settings, calibration=run.calibration
        )
    facts = source if isinstance(source, Source) else read(source, **reading)
    for note in facts.notes:
        log.warning(printable(note))
    predictor = pretrained(KnowledgeGraph(facts.vocabulary, facts.facts), device)
    if is_file := isinstance(source, str | PathLike):
        predictor.settings = {"dataset": {"path": str(Path(source).expanduser().absolute()), **reading}}
    predictor.source = None if is_file and len(facts.facts) > KEPT_ROWS else facts
    return predictor


def pretrained(graph: KnowledgeGraph, device: str | torch.device = "cpu") -> Predictor:
    arities = tuple(graph.facts.arity.bincount().nonzero().squeeze(1).tolist())
    with torch.random.fork_rng(devices=[]):
        return Predictor(Witness(Schema(0, 0, 0, arities, inductive=True), cases=0), graph.canonical(), device)


def is_run(source: Any) -> bool:
    """Whether `source` is meant as a run. One that is damaged, unfinished or missing counts, for the message's sake."""
    if not isinstance(source, str | PathLike):
        return False
    path = Path(source).expanduser()
    if path.is_file():
        with path.open("rb") as file:  # a model is a ZIP archive, and so is a workbook
            return path.suffix in (".pt", ".ckpt") or (file.read(4) == b"PK\3\4" and path.suffix.lower() != ".xlsx")
    if path.is_dir() and not (path / MODEL).exists():
        with suppress(UserError):
            return not find_parts(path)
        return any(any(path.glob(part)) for part in ("checkpoints", "result.json", f"*/{MODEL}"))
    return path.is_dir() or not path.exists()
