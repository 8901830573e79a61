"""Train a tiny run of every model, and keep its model.pt and some of its answers in FOLDER.

Run it with the release whose format is to be guarded: python tests/samples/make_models.py tests/samples/format1
"""

import json
import random
import shutil
import sys
import tempfile
from pathlib import Path

import yaml

import kgframework

CONF = Path(kgframework.__file__).parents[1] / "conf" / "model"
INDUCTIVE = ["frequency", "gran", "hahe", "hinge", "ingram", "maker", "metanir", "stare", "witness"]
ONE_ARITY = ["getd", "n_tucker"]
LIMITS = {"dim": 8, "hidden": 8, "feed_forward": 8, "filters": 2, "rank": 2, "heads": 2, "judge_dim": 8, "bases": 2}
LIMITS |= {"entity_hidden": 8, "relation_hidden": 8, "type_dim": 4, "type_hidden": 4, "shortlist": 8}
OWN = {"n_tucker": {"dim": 4}, "neuinfer": {"layers": [8]}, "hysae_i": {"dim": 16}}
OWN |= {"hysae_e": {"dim": 16}, "hysae_2d": {"dim": 16}}


def keywords(name):
    settings = yaml.safe_load((CONF / f"{name}.yaml").read_text())
    parents = [keywords(parent) for parent in settings.pop("defaults", []) if parent != "_self_"]
    return {key: value for part in [*parents, settings] for key, value in part.items()}


def write_facts(path, arities, count, entities):
    draw = random.Random(count)
    relations = [draw.randrange(len(arities)) for _ in range(count)]
    rows = [[f"r{r}", *(f"e{draw.choice(entities)}" for _ in range(arities[r]))] for r in relations]
    path.parent.mkdir(exist_ok=True)
    path.write_text("".join("\t".join(row) + "\n" for row in rows))
    return rows


def keep(name, path, questions, out, folder):
    small = {key: min(value, LIMITS[key]) for key, value in keywords(name).items() if key in LIMITS and value}
    overrides = [f"model.{key}={value}" for key, value in (small | OWN.get(name, {})).items()]
    options = {"logger": "csv", "trainer": "cpu", "max_epochs": 3, "format": "tuples"}
    run = kgframework.train(*overrides, model=name, path=path, out=folder / out.stem, **options)
    shutil.copy(run.folder / "model.pt", out)
    answers = [run.predict(*question, top=100) for question in questions]
    return [[q, {a["entity"]: round(a["score"], 5) for a in best}] for q, best in zip(questions, answers, strict=True)]


def main(out, folder):
    out.mkdir(exist_ok=True)
    write_facts(folder / "mixed.tsv", (2, 2, 3, 4), 70, range(14))
    write_facts(folder / "ternary.tsv", (3, 3, 3), 70, range(14))
    for split, count, entities in [("train", 70, range(14)), ("msg", 40, range(10, 22))]:
        write_facts(folder / "new" / f"{split}.txt", (2, 2, 3, 4), count, entities)
    for split, count in [("valid", 6), ("test", 7)]:
        write_facts(folder / "new" / f"{split}.txt", (2, 2, 3, 4), count, range(10, 22))
    mixed, ternary = [["r0", "e11", "?"], ["r2", "?", "e12", "e10"]], [["r0", "e1", "?", "e2"], ["r2", "?", "e3", "e4"]]
    scores = {}
    for name in sorted(path.stem for path in CONF.glob("*.yaml")):
        path, questions = ("ternary.tsv", ternary) if name in ONE_ARITY else ("mixed.tsv", mixed)
        scores[name] = keep(name, folder / path, questions, out / f"{name}.pt", folder)
    for name in INDUCTIVE:
        scores[f"{name}-inductive"] = keep(name, folder / "new", mixed, out / f"{name}-inductive.pt", folder)
    lines = [f"{json.dumps(name)}: {json.dumps(answers)}" for name, answers in scores.items()]
    (out / "scores.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(sys.argv[1]), Path(scratch))
