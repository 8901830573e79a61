"""Time the product on this machine, as multiples of its matrix-product floor.

    make bench                                                  every model, on a small and a large generated graph
    make bench ARGS="models --models hysae_e --datasets jf17k --whole recipe=paper"

The floor of ranking is the product of the queries with the entity table, 2·d·N operations a query, at the float32
best rate that is reached here. Training needs three such products. A multiple below 1 is possible in bfloat16 or with
a sampled loss. Use a quiet machine.
"""

import argparse
import math
import multiprocessing
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy
import torch
from lightning import Callback, Trainer

import kgframework
from kgframework.data.load import files
from kgframework.data.module import GraphDataModule
from kgframework.data.named import decode
from kgframework.errors import UserError
from kgframework.evaluation.entities import rank_entities
from kgframework.facts import Dataset, Facts
from kgframework.inference.predictor import Predictor
from kgframework.kernels import linear
from kgframework.keys import like_together
from kgframework.models.base import Model
from kgframework.models.blocks.role_graph import pattern_counts
from kgframework.models.witness import Witness
from kgframework.runner.checks import build
from kgframework.runner.config import CONF, Settings, compose
from kgframework.runner.run import make_module
from kgframework.runs import read_run
from kgframework.training import hardware
from kgframework.training.cluster import Place
from kgframework.training.fit import fit, make_trainer, quiet_lightning
from kgframework.training.module import LinkPredictor

Row = dict[str, str]
KGF = [str(Path(sys.executable).with_name("kgf"))]
STRETCHES = 12  # chunks of test queries that are timed
HUB_SIZES, HUB_RELATIONS = (10_000, 100_000), 5_000
DEVICE = torch.device("cuda" if torch.cuda.is_available() else "cpu")


def now() -> float:
    torch.get_device_module(DEVICE).synchronize()
    return time.perf_counter()


def seconds(work: Callable[[], object], repeats: int = 1) -> float:
    """The shortest of some runs."""
    times = []
    for _ in range(repeats):
        started = now()
        work()
        times.append(now() - started)
    return min(times)


def product_rate() -> float:
    """Float32 operations a second, by the fastest of torch's product, ours and NumPy's."""
    a, b = (torch.randn(rows, 400, device=DEVICE) for rows in (512, 8192))
    products = [partial(torch.mm, a, b.T), partial(linear, a, b)]
    products += [partial(numpy.matmul, a.numpy(), b.numpy().T)] if a.is_cpu else []
    return 2 * a.numel() * len(b) / min(seconds(product, repeats=10) for product in products)


def against(taken: float, floor: float, unit: str = "s") -> str:
    return f"{taken:,.{2 if taken < 100 else 0}f} {unit}" + (f" ({taken / floor:.1f}×)" if floor else "")


def choosing(dataset: str) -> list[str]:
    """`demo:SIZE` names a generated graph of SIZE facts."""
    name, _, size = dataset.partition(":")
    return [f"dataset={name}", *([f"dataset.size={size}"] if size else [])]


def questions(facts: Facts, dataset: Dataset) -> list[list[str]]:
    """Each fact by name, with its last entity asked for."""
    return [[form.relation, *entities[:-1], "?"] for form, entities in decode(facts, dataset.vocabulary)]


class Steps(Callback):
    """Notes when the first step of the latest epoch began, and when each has ended."""

    def on_train_batch_start(self, trainer: Trainer, module: Any, batch: Any, step: int) -> None:
        if step == 0:
            self.marks = [now()]

    def on_train_batch_end(self, *_: Any, **__: Any) -> None:
        self.marks.append(now())

    def on_train_end(self, trainer: Trainer, module: Any) -> None:
        """Witness ranks with its pretrained reranker. Fitting that is no part of an epoch, and is skipped."""
        module.finished = True
        if isinstance(module.model, Witness):
            module.model.trust.fill_(1)


def time_training(module: LinkPredictor, data: GraphDataModule, steps: int | None) -> tuple[float, float, float]:
    """The seconds of a step and of an epoch, and an epoch's rows. A first step, or a first whole epoch, warms up."""
    length = {"max_epochs": 2} if steps is None else {"max_epochs": 1, "limit_train_batches": steps + 1}
    with tempfile.TemporaryDirectory() as folder, quiet_lightning():
        checkpoint, clock = Path(folder, "last.ckpt"), Steps()
        fit(module, data, make_trainer(Place(), DEVICE, checkpoint, {}, [clock], **length), checkpoint)
        if not module.progress.history:
            return 0, 0, 0
    done, count = len(clock.marks) - 1, len(data.train_dataloader())
    timed = clock.marks[1:] if steps is not None and done > 1 else clock.marks
    step = (timed[-1] - timed[0]) / (len(timed) - 1)
    return step, clock.marks[0] - module.started + step * count, module.rows * count / done


def time_ranking(model: Model, data: GraphDataModule, whole: bool) -> float:
    """The seconds of a test pass: what one query takes, which is mostly encoding, and what the others add.

    The others are stretches from all over the order of ranking, so that they share as much work as in a whole pass.
    """
    facts = data.test.facts
    order = like_together(facts, torch.arange(facts.slots, device=facts.entity.device))

    def ranking(slots: torch.Tensor) -> float:
        return seconds(partial(rank_entities, model, data.test, data.known, slots))

    if whole:
        return ranking(order)
    stretches = order.split(model.queries_per_chunk(model.encode(data.test.graph)))
    step = math.ceil(len(stretches) / STRETCHES)
    sample = torch.cat(stretches[step // 2 :: step])
    once, first = ranking(order[:1]), ranking(sample)
    again = ranking(sample) if step > 1 else first  # without what is done only once, such as compiling
    return max(first, again) + max(again - once, 0) * (len(order) / len(sample) - 1)


def time_model(name: str, source: str, options: argparse.Namespace) -> Iterator[Row]:
    """Training through Lightning, ranking, and one prediction in Python."""
    settings: Settings = compose(
        [f"model={name}", *choosing(source), "recipe.validation_queries=1", *options.overrides]
    )
    dataset = build(settings["dataset"])
    module = make_module(dataset, settings, DEVICE)
    model, data = module.model, GraphDataModule(dataset, partial(build, settings["tasks"]))
    data.place(DEVICE)
    step, epoch, rows = time_training(module, data, None if options.whole else options.steps)
    model.to(DEVICE)
    with torch.no_grad():
        floor = 2 * model.encode(data.test.graph).entity.numel() / options.rate  # of one query
    if step:
        yield {"Step": f"{1000 * step:,.1f} ms", "Epoch": against(epoch, 3 * floor * rows)}
    yield {"Test pass": against(time_ranking(model, data, options.whole), floor * data.test.facts.slots)}
    yield {"Peak memory": f"{hardware.peak_memory_mb(DEVICE):,.0f} MB"}
    ask = partial(Predictor(model, dataset, DEVICE).predict, *questions(dataset.train.facts[:1], dataset)[0])
    yield {"A prediction": f"{1000 * seconds(ask, repeats=3):,.1f} ms"}


def model_row(name: str, source: str, options: argparse.Namespace) -> Row:
    """What `time_model` finds out within the time limit."""

    def give_up(*_: Any) -> None:
        raise TimeoutError

    signal.signal(signal.SIGALRM, give_up)
    signal.alarm(0 if options.whole else options.limit)
    row = {"Model": name, "Data": source}
    try:
        for cells in time_model(name, source, options):
            row |= cells
    except UserError:
        row["Step"] = "does not take this data"
    except TimeoutError:
        row["Peak memory"] = f"stopped after {options.limit} s"
    return row


def models(options: argparse.Namespace) -> Iterator[Row]:
    context = multiprocessing.get_context("forkserver")  # a process for each, so that peak memory is its own
    for source in options.datasets:
        for name in options.models:
            with ProcessPoolExecutor(1, context) as pool:
                yield pool.submit(model_row, name, source, options).result()


def loading(options: argparse.Namespace) -> Iterator[Row]:
    """Reading facts from a file, indexing them, and drawing a task with its role graph."""
    for source in options.datasets:
        settings = compose(["model=metanir_walks", *choosing(source)])
        dataset = build(settings["dataset"])
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "facts.tsv")
            with path.open("w", encoding="utf-8") as file:
                named = decode(dataset.known, dataset.vocabulary)
                file.writelines("\t".join([form.relation, *entities]) + "\n" for form, entities in named)
            reading = seconds(partial(files, path, format="tuples"))
        data = GraphDataModule(dataset)
        tasks = build(settings["tasks"], dataset.train, batch_size=settings["recipe"]["batch_size"], seed=0)
        count = min(len(tasks), 30)
        drawing = seconds(partial(list, (pattern_counts(task.graph) for task in islice(tasks.epoch(0), count))))
        yield {
            "Data": source,
            "Facts": f"{len(dataset.known):,}",
            "Entities": f"{len(dataset.vocabulary.entities):,}",
            "Read and split": f"{reading:.2f} s",
            "Index": f"{seconds(partial(data.place, DEVICE)):.2f} s",
            "A task": f"{1000 * drawing / count:.1f} ms",
        }


def commands(options: argparse.Namespace) -> Iterator[Row]:
    """The command line, start-up included, beside a bare `import torch`."""

    def command(*words: Any, repeats: int = 1, check: bool = True) -> float:
        return seconds(partial(subprocess.run, list(map(str, words)), capture_output=True, check=check), repeats)

    bare = command(sys.executable, "-c", "import torch", repeats=3)
    yield {"Command": "python -c 'import torch'", "Time": against(bare, 0)}
    yield {"Command": "kgf --help", "Time": against(command(*KGF, "--help", repeats=3), 0)}
    yield {"Command": "a mistyped key", "Time": against(command(*KGF, "train", "sed=1", repeats=3, check=False), 0)}
    for source in options.datasets:
        with tempfile.TemporaryDirectory() as name:
            folder, given = Path(name), [*choosing(source), "trainer.max_epochs=1", *options.overrides]
            run, queries = folder / "run", folder / "queries.tsv"
            times = {"kgf train, one epoch": against(command(*KGF, "train", *given, f"out={run}"), 0)}
            sweep = command(*KGF, "train", "-m", *given, "seed=1,2", f"out={folder / 'sweep'}")
            times["the same as a sweep of two"] = against(sweep, 0)

            predictor = kgframework.load(run)
            facts = predictor.dataset.train.facts
            asked = questions(facts[torch.randint(len(facts), (10_000,))], predictor.dataset)
            queries.write_text("".join("\t".join(words) + "\n" for words in asked), encoding="utf-8")
            floor = 2 * predictor.tables.entity.numel() * len(asked) / options.rate
            one = command(*KGF, "predict", run, *asked[0], repeats=3)
            times["kgf predict"] = f"{against(one, 0)}, {one / bare:.2f} imports of torch"
            many = seconds(partial(predictor.predict_many, queries), repeats=2)
            times["10,000 queries in Python"] = against(many, floor)
            many = command(*KGF, "predict", run, "--queries", queries, "--out", folder / "answers.csv")
            times["kgf predict, 10,000 queries"] = against(many, floor)
            times["kgf report, three runs"] = against(command(*KGF, "report", folder, "--out", folder / "report"), 0)
        yield from ({"Command": label, "Data": source, "Time": taken} for label, taken in times.items())


def growth(options: argparse.Namespace) -> Iterator[Row]:
    """A whole run of one epoch on random facts with a hub in each, and on ten times the facts and entities."""
    for name in options.models:
        with tempfile.TemporaryDirectory() as folder:
            small, large = (_run_on_hub(name, size, Path(folder), options.overrides) for size in HUB_SIZES)
        costs = zip(("Time", "Without start-up", "Peak memory"), ("s", "s", "MB"), small, large, strict=True)
        yield {"Model": name} | {what: f"{a:,.1f} to {b:,.1f} {unit} ({b / a:.1f}×)" for what, unit, a, b in costs}


def _run_on_hub(model: str, size: int, folder: Path, overrides: list[str]) -> tuple[float, float, float]:
    draw, path, out = random.Random(0).randrange, folder / f"{size}.tsv", folder / str(size)
    with path.open("w", encoding="utf-8") as file:
        for relation in (draw(HUB_RELATIONS) for _ in range(size)):
            print(f"r{relation}", "hub", *(f"e{draw(size // 5)}" for _ in range(1 + relation % 3)), sep="\t", file=file)
    given = [f"model={model}", "dataset=files", f"dataset.path={path}", "dataset.format=tuples", "trainer.max_epochs=1"]
    taken = seconds(
        partial(subprocess.run, [*KGF, "train", *given, *overrides, f"out={out}"], capture_output=True, check=True)
    )
    result = read_run(out).result
    return taken, result["seconds"]["total"], result["peak_memory_mb"]


PARTS = {
    "models": (models, ["Model", "Data", "Step", "Epoch", "Test pass", "A prediction", "Peak memory"]),
    "loading": (loading, ["Data", "Facts", "Entities", "Read and split", "Index", "A task"]),
    "commands": (commands, ["Command", "Data", "Time"]),
    "growth": (growth, ["Model", "Time", "Without start-up", "Peak memory"]),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    every_model = ",".join(sorted(path.stem for path in (CONF / "model").glob("*.yaml")))
    names = partial(str.split, sep=",")
    parser.add_argument("words", nargs="*", help=f"{', '.join(PARTS)} (by default all but the last); KEY=VALUE")
    parser.add_argument("--models", type=names, default=every_model, help="separated by commas; all by default")
    parser.add_argument("--datasets", type=names, default="demo:2500,demo:50000", help="benchmarks, or demo:FACTS")
    parser.add_argument("--steps", type=int, default=5, help="timed steps, from which an epoch is extrapolated")
    parser.add_argument("--whole", action="store_true", help="time a whole epoch and a whole test pass")
    parser.add_argument(
        "--limit", type=int, default=120, help="seconds after which a model is given up, unless --whole"
    )
    options = parser.parse_intermixed_args()
    options.overrides = [word for word in options.words if word not in PARTS]
    options.rate = product_rate()
    print(
        f"{hardware.describe(DEVICE)}; torch {torch.__version__}; float32 products at {options.rate / 1e9:,.0f} GFLOP/s"
    )
    for name in [word for word in options.words if word in PARTS] or list(PARTS)[:-1]:
        part, columns = PARTS[name]
        print(f"\n| {' | '.join(columns)} |\n|{'---|' * len(columns)}")
        for row in part(options):
            print(f"| {' | '.join(row.get(column, '') for column in columns)} |", flush=True)


if __name__ == "__main__":
    main()
