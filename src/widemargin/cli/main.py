"""The entry point. Subcommands import their libraries only when they run."""

import atexit
import gc
import importlib
import io
import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from widemargin.cli import arguments as parsing
from widemargin.cli.libsvm.flags import PROGRAMS, UsageError


def main(arguments: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if arguments is None else arguments)
    if arguments is None:  # The process is ours, and imports make many objects but no garbage.
        gc.set_threshold(500_000)
        atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("default", UserWarning)
            warnings.showwarning = _show_warning
            _run(words)
        sys.stdout.flush()
    except KeyboardInterrupt:
        _say("interrupted")
        return 130
    except BrokenPipeError:  # The reader, such as `head`, has had enough.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except UsageError as error:
        print(f"{error}\n{PROGRAMS[words[0]].usage()}", file=sys.stderr)
        return 1
    except OSError as error:
        _say(f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error}")
        return 1
    except (ValueError, MemoryError) as error:
        _say(f"error: {str(error) or 'out of memory'}")
        return 1
    return 0


def _run(words: list[str]) -> None:
    if words in ([], ["help"]):
        parsing.build_parser().print_help()
    elif words[0] not in PROGRAMS:
        settings = parsing.build_parser().parse_args(words)
        importlib.import_module(f"widemargin.cli.{settings.command}").run(settings)
    elif "--help" in words or words[1:] == ["-h"]:
        print(PROGRAMS[words[0]].usage())
    else:
        flags = PROGRAMS[words[0]].parse(words[1:])
        importlib.import_module(f"widemargin.cli.libsvm.{words[0].replace('-', '_')}").run(flags)


def _say(message: str) -> None:
    print("widemargin:", *message.splitlines(), file=sys.stderr)


def _show_warning(message: Warning | str, *details: Any, **more: Any) -> None:
    _say(f"warning: {message}")
