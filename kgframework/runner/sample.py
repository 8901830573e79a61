"""The prediction that closes a run, with the command that repeats it."""

import shlex
from pathlib import Path

from kgframework.data.named import decode
from kgframework.inference.load import load
from kgframework.inference.predictor import Predictor
from kgframework.inference.questions import ASKED, Question

TOP = 3


def sample_lines(folder: Path, target: str, tested: bool) -> list[str]:
    """Ask the saved model, whose class is `target`, about the first held-out fact, however that turns out."""
    predictor = load(folder, trust=target)
    assert predictor.dataset
    dataset, labels = predictor.dataset, predictor.dataset.vocabulary.labels
    predictor = Predictor(predictor.model, dataset)  # reads no held-out fact, as the saved model may
    if not tested and (dataset.inductive or dataset.refit):  # it reads the test facts' support, or has trained on valid
        return []
    [(signature, names)] = decode((dataset.test if tested else dataset.valid).facts[:1], dataset.vocabulary)
    question = Question.of((signature, [names[0], ASKED, *names[2:]]))
    by_roles_alone = question.text().startswith("(")
    words = [*([] if by_roles_alone else [signature.relation]), *question.ordered, *map("=".join, question.named)]
    best: list[str] = [answer["entity"] for answer in predictor.predict(*words, top=TOP)]

    options = [] if target.startswith("kgframework.models.") else ["--trust", target]
    if any(word.startswith("-") for word in words):
        options.append("--")
    return [
        f"A held-out fact: {question.text(dataset.vocabulary)}, whose answer is {labels.get(names[1], names[1])}",
        f"The model's best: {', '.join(labels.get(name, name) for name in best)}",
        f"Ask it yourself: {shlex.join(['kgf', 'predict', str(folder), *options, *words])}",
    ]
