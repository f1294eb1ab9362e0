"""The subcommands and their options. This imports nothing slow, so that help is instant."""

import argparse
import codecs
import math
from collections.abc import Callable
from typing import Any

from widemargin import __version__
from widemargin.cli.libsvm.flags import PROGRAMS

_DATA = "a CSV, TSV, Parquet, xlsx or LIBSVM file"
_MODEL = "a model file from 'widemargin train' or widemargin.save"
_DEMO = "widemargin-demo.html"
_EXAMPLE = """example:
  widemargin train customers.csv --target churned -o churn.model
  widemargin predict churn.model new.csv --id customer -o predictions.csv"""


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="widemargin",
        description="Support vector machines: exact, fast and explained.",
        epilog=_EXAMPLE,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"widemargin {__version__}")
    commands = parser.add_subparsers(
        title="commands", metavar="COMMAND", dest="command", required=True
    )

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary)

    _train(command("train", "Train a model on a table, and score it on held-out rows."))
    _predict(command("predict", "Write a prediction for each row of a table."))
    _evaluate(command("evaluate", "Score a model on labelled rows."))
    inspect = command("inspect", "Describe a model file.")
    inspect.add_argument("model", metavar="MODEL", help=_MODEL)
    _json(inspect)
    demo = command("demo", "Train on handwritten digits, and write a page about the model.")
    demo.add_argument(
        "-o", "--output", metavar="PAGE.html", default=_DEMO, help=f"default: {_DEMO}"
    )
    for program in PROGRAMS.values():
        command(program.name, program.summary)
    return parser


def _train(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s DATA --target COLUMN -o MODEL [options]"
    add = parser.add_argument
    add("data", metavar="DATA", help=_DATA)
    add("-t", "--target", metavar="COLUMN", help="the column to predict; LIBSVM files need none")
    add("-o", "--output", metavar="MODEL", help="the model file to write; without it, only score")
    _report(parser)
    _json(parser)

    add = parser.add_argument_group(
        "columns", "COLUMNS are names or positions from 1, such as age,fare or 1,2,4-22."
    ).add_argument
    for name, meaning in {
        "features": "use only these",
        "drop": "leave these out",
        "numeric": "use these as numbers",
        "categorical": "use these as categories",
    }.items():
        add(f"--{name}", metavar="COLUMNS", action="append", default=[], help=meaning)
    add("--missing", metavar="TEXT", action="append", default=[], help="also a missing value")
    add("--not-missing", metavar="TEXT", action="append", default=[], help="a value, such as NA")
    add("--no-scale", dest="scale", action="store_false", help="leave numbers as they are")

    add = parser.add_argument_group("model").add_argument
    add("--task", choices=["classification", "regression"], help="default: from the target")
    add("--tune", action="store_true", help="search for the best C and gamma")
    kernels = ["rbf", "linear", "poly", "sigmoid", "laplacian"]
    add("--kernel", choices=kernels, help="default: rbf")
    add("-C", type=_between(0, math.inf), metavar="X", help="the cost of errors (default: 1)")
    add("--gamma", type=_gamma, metavar="X", help="default: scale, which suits the variance")
    add("--degree", type=int, metavar="N", help="of the poly kernel (default: 3)")
    add("--coef0", type=float, metavar="X", help="of the poly and sigmoid kernels (default: 0)")
    add(
        "--epsilon",
        type=_between(0, math.inf),
        metavar="X",
        help="the error that a regression ignores, in deviations of the target (default: 0.1)",
    )
    add(
        "--class-weight",
        type=_class_weight,
        default="auto",
        metavar="HOW",
        help="balanced, none, or weights such as yes=5,no=1 (default: balanced if a class is rare)",
    )
    add(
        "--no-probabilities",
        dest="probability",
        action="store_false",
        help="train sooner a model that cannot give probabilities",
    )
    add("--max-time", type=_between(0, math.inf), metavar="SECONDS", help="for each fit or search")
    add("--jobs", dest="n_jobs", type=int, metavar="N", help="threads (default: all cores)")
    add("--device", metavar="NAME", help="cpu, or cuda or cuda:N for a GPU (default: cpu)")

    add = parser.add_argument_group("scores").add_argument
    add(
        "--folds",
        type=_between(0, math.inf, int),
        metavar="N",
        help="default: 5, or 1 for large data; 1 holds out a fifth, and 0 scores nothing",
    )
    add("--test", metavar="FILE", help="score on these rows instead")
    add("--test-sheet", metavar="NAME", help="the sheet to score on, in --test or else in DATA")
    add("--group", metavar="COLUMN", help="hold out together the rows that share a value here")
    seed = _between(0, 2**32 - 1, int)
    add("--seed", type=seed, default=0, metavar="N", help="shuffles the folds (default: 0)")
    _reading(parser)


def _predict(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s MODEL DATA -o OUT.csv [options]"
    add = parser.add_argument
    add("model", metavar="MODEL", help=_MODEL)
    add("data", metavar="DATA", help=_DATA)
    add("-o", "--output", metavar="OUT.csv", help="a CSV or TSV file (default: standard output)")
    add("--id", metavar="COLUMNS", action="append", default=[], help="copy these to the output")
    add("--probabilities", action="store_true", help="add each class's probability")
    _threshold(parser)
    _json(parser)
    _reading(parser)


def _evaluate(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s MODEL DATA [options]"
    parser.add_argument("model", metavar="MODEL", help=_MODEL)
    parser.add_argument("data", metavar="DATA", help=_DATA)
    parser.add_argument("-t", "--target", metavar="COLUMN", help="default: as in training")
    _threshold(parser)
    _report(parser)
    _json(parser)
    _reading(parser)


def _json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", action="store_true", help="print the summary as JSON")


def _report(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--report", metavar="PAGE.html", help="write a page about the model")


def _threshold(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--threshold",
        type=_between(0, 1),
        metavar="P",
        help="of two classes, predict the positive one when its probability is at least P",
    )
    parser.add_argument(
        "--positive", metavar="LABEL", help="default: the label that sorts last, such as yes or 1"
    )


def _reading(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("reading", "By default, each is found out.").add_argument
    add("--format", choices=["csv", "parquet", "xlsx", "libsvm"])
    add("--encoding", type=_encoding, metavar="NAME", help="if not UTF-8 or UTF-16, such as cp1252")
    add("--delimiter", type=_delimiter, metavar="CHARACTER", help="such as ';' or tab")
    add("--decimal", choices=[".", ","], metavar="MARK", help="'.' or ',', for a cell like 1,234")
    add("--header", action=argparse.BooleanOptionalAction, help="whether the first row has names")
    add("--sheet", metavar="NAME", help="default: the largest")
    add("--quotes", action=argparse.BooleanOptionalAction, help='whether " encloses a cell')
    add("--keep-last-row", action="store_true", help="even if it starts with Total or Sum")


def _between(low: float, high: float, kind: type[float] = float) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not low <= (value := kind(text)) <= high:
            raise argparse.ArgumentTypeError(f"{text} is not between {low} and {high}")
        return value

    return number


def _gamma(text: str) -> float | str:
    try:
        return text if text in ("scale", "auto") else _between(0, math.inf)(text)
    except ValueError:
        raise argparse.ArgumentTypeError("use a number, scale or auto") from None


def _class_weight(text: str) -> Any:
    if text in ("auto", "balanced", "none"):
        return None if text == "none" else text
    try:
        pairs = (item.rsplit("=", 1) for item in text.split(","))
        return {label.strip(): float(weight) for label, weight in pairs}
    except ValueError:
        raise argparse.ArgumentTypeError("use balanced, none, or LABEL=WEIGHT,...") from None


def _encoding(name: str) -> str:
    try:
        "".encode(name)
        return codecs.lookup(name).name
    except LookupError:
        raise argparse.ArgumentTypeError(f"there is no encoding {name!r}") from None


def _delimiter(text: str) -> str:
    character = {"tab": "\t", "\\t": "\t", "space": " "}.get(text, text)
    if len(character) != 1:
        raise argparse.ArgumentTypeError("use one character, tab or space")
    return character
