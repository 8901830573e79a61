"""Pretrain the reranker on many graphs: `python experiments/pretraining/pretrain.py`. See docs/pretrained.md."""

import argparse
import logging
from collections.abc import Iterator
from dataclasses import fields, replace
from pathlib import Path

import numpy as np
import torch
from generated import log_uniform
from lightning import LightningDataModule, LightningModule, Trainer, seed_everything
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.loggers import CSVLogger
from sources import SOURCES, VALIDATION, Source, graphs
from torch import Tensor
from torch.nn.functional import pad

from kgframework.data.load import benchmark
from kgframework.data.splits import holding
from kgframework.facts import Facts, Graph, Schema
from kgframework.files import replacing
from kgframework.models.witness import Witness
from kgframework.models.witness.anchors import Anchors
from kgframework.models.witness.evidence import OUT, Budget, Evidence
from kgframework.models.witness.holdout import Examples, holdout_examples, reranker_loss
from kgframework.models.witness.reranker import PRETRAINED
from kgframework.training.hardware import wants_bfloat16

log = logging.getLogger("pretraining")

BATCH, RATE, DECAY, WARMUP = 128, 4e-3, 0.05, 100


def examples_of(graph: Graph, held: Facts, count: int, budget: Budget) -> Examples:
    """The shortlists of a graph with few entities are padded, so that all graphs' examples can share a batch."""
    evidence = Evidence(graph, budget)
    found = Examples.cat(list(holdout_examples(graph, held, count, lambda q: evidence.gather(Anchors.of(q, graph)))))
    missing = budget.shortlist - found.features.shape[1]

    def padded(columns: Tensor, value: float) -> Tensor:
        return torch.cat([pad(columns[:, :-1], (0, missing), value=value), columns[:, -1:]], dim=1)

    features = pad(found.features, (0, 0, 0, missing))
    return Examples(features, padded(found.prior, OUT), padded(found.rule_score, OUT), padded(found.answers, 0))


class ManyGraphs(LightningDataModule):
    """Examples from every source, mixed in each batch. They are gathered once, and kept in `folder` by source."""

    def __init__(self, folder: Path, budget: Budget, sources: dict[str, Source], validation: list[str]) -> None:
        super().__init__()
        self.folder, self.budget, self.sources, self.validation = folder, budget, sources, validation

    @torch.no_grad()
    def prepare_data(self) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        for seed, name in [*enumerate(self.sources), *((0, name) for name in self.validation)]:
            if not (path := self.folder / f"{name}.pt").exists():
                torch.manual_seed(seed)
                if name in self.sources:
                    examples = Examples.cat(list(self._from_source(name, np.random.default_rng(seed))))
                else:
                    split = benchmark(name).valid
                    examples = examples_of(split.graph, split.facts, 2000, self.budget)
                with replacing(path, binary=True) as file:
                    torch.save(vars(examples), file)
                log.info(f"{name}: {len(examples.answers):,} examples")

    def _from_source(self, name: str, draw: np.random.Generator) -> Iterator[Examples]:
        source, done = self.sources[name], 0
        for graph in graphs(name, draw):
            out = torch.rand(len(graph.facts)) < log_uniform(draw, 0.06, 0.3)
            graph, held = replace(graph, facts=graph.facts[~out]), graph.facts[out]
            if name != "tables" and draw.random() < 0.7:  # as in most benchmarks, only facts whose entities are known
                held = held[~holding(held, graph.index.degree[held.entity] == 0)]
            if len(held) > 3:
                yield (examples := examples_of(graph, held, source.per_graph, self.budget))
                if (done := done + len(examples.answers)) >= source.examples:
                    return

    def setup(self, stage: str) -> None:
        names = [*self.sources, *self.validation]
        self.parts = {name: Examples(**torch.load(self.folder / f"{name}.pt", mmap=True)) for name in names}
        self.steps = sum(len(self.parts[name].answers) for name in self.sources) // BATCH

    def mixed(self, steps: int) -> Iterator[Examples]:
        """An epoch in `steps` batches, each with every source's share."""
        parts = [self.parts[name] for name in self.sources]
        for rows in zip(*(torch.randperm(len(part.answers)).tensor_split(steps) for part in parts), strict=True):
            yield Examples.cat([part[own] for part, own in zip(parts, rows, strict=True)])

    def train_dataloader(self) -> Iterator[Examples]:
        return self.mixed(self.steps)

    def val_dataloader(self) -> list[Iterator[Examples]]:
        return [iter([self.parts[name]]) for name in self.validation]

    def transfer_batch_to_device(self, batch: Examples, device: torch.device, dataloader_idx: int) -> Examples:
        return Examples(*(getattr(batch, column.name).to(device) for column in fields(batch)))


class Pretraining(LightningModule):
    def __init__(self, model: Witness, data: ManyGraphs) -> None:
        super().__init__()
        assert model.judge is not None
        self.reranker, self.data = model.judge.requires_grad_(True), data
        # No source has embeddings. Their features are switched off, and get weights only when training brings some.
        self.of_embeddings = torch.tensor(
            [name.startswith(("prior", "has embedding")) for name in model.budget.features]
        )

    def setup(self, stage: str) -> None:
        self.reranker.standardise(next(self.data.mixed(max(self.data.steps // 32, 1))))
        self.reranker.spread[self.of_embeddings] = torch.inf

    def configure_optimizers(self):
        optimizer = torch.optim.AdamW(self.parameters(), RATE, weight_decay=DECAY)
        steps = self.data.steps * self.trainer.max_epochs
        schedule = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda step: min((step + 1) / WARMUP, 1 - step / steps))
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}

    def training_step(self, batch: Examples) -> Tensor:
        with torch.autocast(self.device.type, torch.bfloat16, enabled=wants_bfloat16("auto", self.device)):
            verdict = self.reranker(batch)
        loss = reranker_loss(verdict, batch)
        self.log("train/loss", loss, on_step=False, on_epoch=True, batch_size=BATCH)
        return loss

    def validation_step(self, batch: Examples, batch_idx: int, dataloader_idx: int = 0) -> None:
        """The MRR within the shortlist, filtered by the valid facts alone. An answer that is not on it counts 0."""
        batch = batch[batch.answers.sum(1).nonzero().squeeze(1)]
        scores, right = self.reranker(batch).log_p[:, :-1], batch.answers[:, :-1] > 0
        rank = 1 + (scores.masked_fill(right, OUT)[:, None] >= scores[..., None]).sum(2)
        mrr = ((right / rank).sum(1) / batch.answers.sum(1)).mean()
        self.log(f"valid/{self.data.validation[dataloader_idx]}", mrr, add_dataloader_idx=False, batch_size=1)

    def weights(self) -> dict[str, Tensor]:
        weights = {name: value.detach().cpu().clone() for name, value in self.reranker.state_dict().items()}
        weights["read.0.weight"][:, self.of_embeddings] = 0
        weights["spread"][self.of_embeddings] = 3.0
        return weights


def pretrain(folder: Path, out: Path, epochs: int, sources: dict[str, Source], validation: list[str]) -> dict:
    seed_everything(0, verbose=False)
    model = Witness(Schema(0, 0, 0, (), inductive=True), pretrained=False)
    data = ManyGraphs(folder / "examples", model.budget, sources, validation)
    module, last = Pretraining(model, data), ModelCheckpoint(folder, "last", enable_version_counter=False)
    trainer = Trainer(
        devices=1,
        max_epochs=epochs,
        limit_val_batches=1.0 if validation else 0,
        reload_dataloaders_every_n_epochs=1,
        gradient_clip_val=1.0,
        num_sanity_val_steps=0,
        logger=CSVLogger(folder),
        callbacks=[last],
        enable_progress_bar=False,
    )
    trainer.fit(module, datamodule=data, ckpt_path=path if (path := folder / "last.ckpt").exists() else None)
    with replacing(out, binary=True) as file:
        torch.save(module.weights(), file)
    return {name: round(float(value), 4) for name, value in trainer.callback_metrics.items()}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--folder", type=Path, default=Path("runs/pretraining"), help="for examples and checkpoints")
    parser.add_argument("--out", type=Path, default=PRETRAINED, help="default: the weights in the package")
    parser.add_argument("--epochs", type=int, default=4)
    args = parser.parse_args()
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    print(pretrain(args.folder, args.out, args.epochs, SOURCES, VALIDATION))
