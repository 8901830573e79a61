"""`kgf complete`: fill a table's empty cells, or list the facts that a graph lacks."""

from kgframework.cli.findings import open_source, parser_for, show


def main(argv: list[str]) -> None:
    parser = parser_for("complete", "Fill the empty cells of a table, or list the likeliest facts that a graph lacks.")
    parser.add_argument("--fill", metavar="ROLE,...", help="the columns to fill; in a graph, the relations or roles")
    parser.add_argument("--top", type=int, metavar="K", help="facts to list (default: 100)")
    parser.add_argument("--min-probability", type=float, metavar="P", help="default: 0.5 to fill a cell, 0 to list")
    args = parser.parse_intermixed_args(argv)
    predictor, reading = open_source(args)
    options = {"fill": args.fill, "top": args.top, "min_probability": args.min_probability}
    show(predictor.complete(args.facts, **options, **reading), args)
