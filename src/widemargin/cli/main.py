"""The entry point. Subcommands import their libraries only when they run."""

import argparse
import sys
from collections.abc import Sequence

from widemargin import __version__
from widemargin.cli import demo


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="widemargin", description="Support vector machines: exact, fast and explained."
    )
    parser.add_argument("--version", action="version", version=f"widemargin {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    commands.add_parser("demo", help=demo.__doc__, description=demo.__doc__).set_defaults(
        run=demo.run
    )
    try:
        parser.parse_args(arguments).run()
    except KeyboardInterrupt:
        print("widemargin: interrupted", file=sys.stderr)
        return 130
    return 0
