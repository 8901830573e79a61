"""Run folders with chosen ranks, for the tests of what reads them."""

import json

import torch
from omegaconf import OmegaConf

from kgframework.evaluation.ranks import metrics
from kgframework.files import write_csv

PROTOCOL = "filtered, all entities, every slot, mean rank over ties"


def made_up_run(folder, ranks=(1, 2, 4, 1), settings=None, tested=True, **changes):
    """Each two `ranks` are those of a binary fact. `changes` replace keys of result.json."""
    part = metrics(torch.tensor(ranks, dtype=torch.float64))
    part |= {"by_arity": {"2": dict(part)}}
    result = {
        "format": 1,
        "model": "hysae_e",
        "dataset": "fb_auto",
        "recipe": "fast",
        "seed": 0,
        "protocol": PROTOCOL,
        "checksum": "abc",
        "notes": [],
        "hardware": "abacus",
        "processes": 1,
        "parameters": 1000,
        "epochs": 2,
        "best_epoch": 2,
        "seconds": {"train": 8.0, "validate": 1.0, "test": 1.0, "total": 10.0},
        "peak_memory_mb": 100.0,
        "valid": part,
        **({"test": part} if tested else {}),
        "history": [{"epoch": 2, "seconds": 9.0, "valid/mrr": part["mrr"]}],
    } | changes
    result.setdefault("benchmark", result["dataset"])
    folder.mkdir(parents=True)
    (folder / "result.json").write_text(json.dumps(result))
    config = {"dataset": {"name": result["dataset"]}, "test": tested, **(settings or {}), "seed": result["seed"]}
    OmegaConf.save(config, folder / "config.yaml")
    if tested:
        write_csv(folder / "ranks.csv", ["fact", "slot", "rank"], ([*divmod(i, 2), r] for i, r in enumerate(ranks)))
    return folder
