"""Imports point down the table in docs/architecture.md."""

import ast
import re
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "src" / "widemargin"
TABLE = (ROOT / "docs" / "architecture.md").read_text("utf-8").partition("\n## ")[0]
LEVEL_OF = {
    name: level
    for level, cell in enumerate(re.findall(r"^\| (`.*?) \|", TABLE, re.MULTILINE))
    for name in re.findall(r"`(\w+)", cell)
}
PARTS = sorted(it.stem for it in PACKAGE.iterdir() if it.stem[0] != "_" and it.name != "py.typed")


def imports_of(part):
    """The dotted names that its files import, each as a list."""
    for file in [*PACKAGE.glob(f"{part}.py"), *PACKAGE.glob(f"{part}/**/*.py")]:
        for node in ast.walk(ast.parse(file.read_text("utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                start = node.module.split(".") if isinstance(node, ast.ImportFrom) else []
                yield from (start + alias.name.split(".") for alias in node.names)


def test_the_table_lists_every_part():
    assert sorted(LEVEL_OF) == PARTS


@pytest.mark.parametrize("part", PARTS)
def test_a_part_imports_nothing_above_it(part):
    used = {name[1] for name in imports_of(part) if name[0] == "widemargin"} - {"__version__"}
    assert not {name for name in used if LEVEL_OF[name] < LEVEL_OF[part]}
    if LEVEL_OF[part] > LEVEL_OF["estimators"]:
        assert not {name[0] for name in imports_of(part)} & {"sklearn", "matplotlib"}
