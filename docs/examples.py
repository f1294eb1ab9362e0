"""Running the examples of a page of the manual, in order, in the current folder.

A `python` block is a script, or a session whose output is checked. In a block with no language or
`sh`, each line that starts with `widemargin` is run.
"""

import contextlib
import doctest
import io
import re
import shlex
from pathlib import Path
from typing import Any

from widemargin.cli.main import main

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def blocks_of(page: Path) -> list[tuple[str, str]]:
    """The language and the text of each fenced block."""
    return re.findall(r"^```(\w*)\n(.*?)\n*^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


def run(page: Path) -> dict[str, Any]:
    """The variables that the page's code leaves."""
    names: dict[str, Any] = {}
    for language, code in blocks_of(page):
        if language == "python" and code.startswith(">>> "):
            names = _run_session(code, names, page)
        elif language == "python":
            exec(compile(code, page.name, "exec"), names)
        elif language in ("", "sh"):
            for line in re.findall(r"^widemargin (.*)", code, re.MULTILINE):
                _run_command(line)
    return names


def _run_session(code: str, names: dict[str, Any], page: Path) -> dict[str, Any]:
    code = code.replace("\n\n", "\n<BLANKLINE>\n")  # The fence ends the output, not a blank line.
    test = doctest.DocTestParser().get_doctest(code, names, page.name, str(page), 0)
    complaints, runner = io.StringIO(), doctest.DocTestRunner(verbose=False)
    if runner.run(test, out=complaints.write, clear_globs=False).failed:
        raise AssertionError(complaints.getvalue())
    return test.globs


def _run_command(line: str) -> None:
    command, _, target = line.partition(" > ")
    with contextlib.redirect_stdout(io.StringIO()) as output:
        if status := main(shlex.split(command, comments=True)):
            raise AssertionError(f"widemargin {line} ended with status {status}")
    if target:
        Path(target.split()[0]).write_text(output.getvalue(), "utf-8")
