"""What release 0.1.0 stored (format 1), in today's form. Old class paths and old defaults live only here."""

import json
from pathlib import Path
from typing import Any

import yaml

from kgframework.models.presets import built_in_classes, stored_name
from kgframework.runs import model_name

MOVED = {
    "kgframework.data.demo.demo": "kgframework.data.benchmarks.demo.demo",
    "kgframework.data.demo.demo_inductive": "kgframework.data.benchmarks.demo.demo_inductive",
    "kgframework.data.rebuilt.rebuilt": "kgframework.data.benchmarks.rebuilt.rebuilt",
}


def migrate_settings(settings: dict[str, Any]) -> dict[str, Any]:
    """The settings of a format 1 run, as they are written today for the same model and data."""
    if "callbacks" in settings:  # format 1 had no such setting
        return settings
    settings = settings | {"callbacks": {}, "refit": False, "start_from": None}
    model, dataset = settings["model"], settings.get("dataset", {})
    module, _, name = model["_target_"].rpartition(".")
    if module.startswith("kgframework.models.") and name in built_in_classes():
        defaults = yaml.safe_load(Path(__file__).with_name("format1_defaults.yaml").read_bytes()).get(name, {})
        settings = settings | {"model": defaults | model | {"_target_": built_in_classes()[name]}}
    if names := settings.get("names"):
        settings = settings | {"names": names | {"model": model_name(names["model"], settings)}}
    if dataset.get("_target_") in MOVED:
        settings = settings | {"dataset": dataset | {"_target_": MOVED[dataset["_target_"]]}}
    if dataset.get("_target_") == "kgframework.data.load.files" and "columns" not in dataset:
        settings = settings | {"dataset": dataset | {"verbatim": True}}  # so that its file is read and split as it was
    return settings


def migrate_model_file(content: dict[str, Any]) -> dict[str, Any]:
    """The content of a format 1 model.pt, as format 2 has it."""
    settings = migrate_settings(content["settings"])
    model = settings["model"] | {"_target_": stored_name(settings["model"]["_target_"])}
    *names, labels = json.loads(content["names"])
    counts, others = list(map(len, names)), {*names[1], *names[2]}
    read = {"reading": '{"verbatim": true}', "relation_labels": json.dumps({k: labels[k] for k in others & {*labels}})}
    return content | read | {"settings": settings | {"model": model}, "values": None, "dataset_names": counts}
