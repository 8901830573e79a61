"""`kgf check`: the known facts that are likeliest to be wrong."""

from kgframework.cli.findings import open_source, parser_for, show


def main(argv: list[str]) -> None:
    parser = parser_for("check", "List the likeliest errors, each with a better value and the facts that say so.")
    parser.add_argument("--top", type=int, metavar="K", help="the K worst slots (default: all that are in doubt)")
    args = parser.parse_intermixed_args(argv)
    predictor, reading = open_source(args)
    show(predictor.check(args.facts, top=args.top, **reading), args)
