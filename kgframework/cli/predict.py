"""`kgf predict`: rank the answers to a question, or to a file of them."""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from kgframework.cli.trained import SOURCE, add_model_options, open_model
from kgframework.errors import UserError, unknown
from kgframework.files import check_free
from kgframework.terminal import printable

if TYPE_CHECKING:
    from kgframework.inference.results import Answers

EVIDENCE_SHOWN = 5
EXAMPLES = f"""SOURCE is {SOURCE}.
Quote each '?', and put -- before names that start with two dashes.

  kgf predict SOURCE award Curie '?' 1903          entities for the '?'
  kgf predict SOURCE year=1903 'prize=?' who=Curie the same by role, in any order
  kgf predict SOURCE '?' Curie Physics             relations
  kgf predict SOURCE works_in Curie Physics        the chance that a fact is true
  kgf predict SOURCE --queries questions.tsv --out answers.csv"""


def main(argv: list[str]) -> None:
    args, run, words = _parse(argv)
    check_free(args.out, args.force)
    predictor, reading = open_model(run, args)
    if args.support is not None:
        predictor = predictor.with_support(args.support, **reading)
    options = {key: getattr(args, key) for key in ("top", "candidates", "hide_known", "explain")} | reading
    answers = predictor.predict_many([words] if words else args.queries, **options)
    if args.out:
        answers.write_csv(args.out)
    if args.json:
        print(json.dumps(answers[0] if words else [[{"error": a.error}] if a.error else a for a in answers]))
    elif args.out:
        print(f"Wrote the answers to {len(answers):,} questions to {args.out}.")
    else:
        blocks = ("\n".join(_lines(*pair)) for pair in zip(answers.questions, answers, strict=True))
        print(printable("\n\n".join(blocks)))


def _parse(argv: list[str]) -> tuple[argparse.Namespace, str, list[str]]:
    """The options, SOURCE and the question's words. argparse is kept from the last two: it takes `-x` for an option."""
    parser = argparse.ArgumentParser(
        prog="kgf predict",
        usage="%(prog)s SOURCE RELATION ENTITY... [options]\n       %(prog)s SOURCE --queries FILE [options]",
        description=EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        add_help=False,
        allow_abbrev=False,
    )
    parser.add_argument("--help", action="help", help="show this message")
    parser.add_argument("--queries", metavar="FILE", help="a question on each row")
    parser.add_argument("--top", type=int, default=10, metavar="K", help="answers to each question (default: 10)")
    parser.add_argument("--candidates", metavar="FILE", help="the only names that may answer, one on each line")
    parser.add_argument("--hide-known", action="store_true", help="leave out answers that make a known fact")
    parser.add_argument("--explain", action="store_true", help="list the facts behind each answer (witness only)")
    parser.add_argument("--json", action="store_true", help="print a list of answers; for a file, a list of lists")
    parser.add_argument("--out", type=Path, metavar="FILE", help="write the answers as CSV")
    add_model_options(parser)
    end = argv.index("--") if "--" in argv else len(argv)
    args, words = parser.parse_known_args(["--help" if word == "-h" else word for word in argv[:end]])
    if mistyped := next((word for word in words if word.startswith("--")), None):
        raise unknown("option", mistyped, (f"--{name.replace('_', '-')}" for name in vars(args)))
    words += argv[end + 1 :]
    if not words or bool(words[1:]) == (args.queries is not None):
        raise UserError(f"Give a run or a file of facts, and then either a question or --queries FILE. {EXAMPLES}")
    return args, words[0], words[1:]


def _lines(question: str, answers: "Answers") -> Iterator[str]:
    yield question
    if answers and "estimate" in answers[0]:
        yield "Estimate: {}, with an 80% interval from {} to {}".format(answers[0].estimate, *answers[0].interval)
    judged = any("probability" in answer for answer in answers)
    yield (
        f"rank     score{'  probability' * judged}  known  answer" if answers else answers.error or "No answer is left."
    )
    for rank, answer in enumerate(answers, 1):
        name, chance = answer.name, f"{answer.probability:.1%}" if "probability" in answer else ""
        shown = name if answer.get("label", name) == name else f"{answer['label']} ({name})"
        yield f"{rank:>4}  {answer.score:>8.3f}{chance:>{13 * judged}}  {'yes' * answer.known:<5}  {shown}"
        evidence = answer.get("evidence", [])
        for part in evidence[:EVIDENCE_SHOWN]:
            yield f"{part['share']:>{29 + 13 * judged}.0%}  {part['fact']}"
        if rest := evidence[EVIDENCE_SHOWN:]:
            yield f"{sum(part['share'] for part in rest):>{29 + 13 * judged}.0%}  {len(rest)} more, which --json lists"
