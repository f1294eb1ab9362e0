"""Run something from this checkout, with nothing installed but Python.

    python run.py demo          train a model and show its certificate
    python run.py test [...]    run the tests
    python run.py lint          run ruff and mypy
    python run.py bench [...]   race against scikit-learn

What each needs is installed on first use, in .venv or the folder named by WIDEMARGIN_VENV.
"""

import os
import subprocess
import sys
import venv
from pathlib import Path

ROOT = Path(__file__).resolve().parent

# For each task, the extra that it needs and the modules that it runs.
TASKS = {
    "demo": ("", [["widemargin", "demo"]]),
    "test": ("test", [["pytest"]]),
    "lint": ("lint", [["ruff", "check"], ["ruff", "format", "--check"], ["mypy"]]),
    "bench": ("benchmark", [["benchmarks"]]),
}


def prepared_python(extra: str) -> Path:
    """The environment's Python, with this checkout and the extra installed."""
    folder = Path(os.environ.get("WIDEMARGIN_VENV", ROOT / ".venv")).resolve()
    python = folder / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
    stamp = folder / f"installed-{extra or 'base'}"
    wanted = os.fsencode(ROOT) + (ROOT / "pyproject.toml").read_bytes()
    if not stamp.exists() or stamp.read_bytes() != wanted:
        print(f"Installing into {folder} ...", file=sys.stderr)
        venv.create(folder, with_pip=True, symlinks=os.name != "nt")
        project = f".[{extra}]" if extra else "."
        subprocess.run([python, "-m", "pip", "install", "-qe", project], cwd=ROOT, check=True)
        stamp.write_bytes(wanted)
    return python


def main(arguments: list[str]) -> int:
    if sys.version_info < (3, 11):  # noqa: UP036 - this script runs before anything checks
        sys.exit("widemargin needs Python 3.11 or later.")
    if not arguments or arguments[0] not in TASKS:
        sys.exit(__doc__)
    extra, commands = TASKS[arguments[0]]
    try:
        python = prepared_python(extra)
        for command in commands:
            subprocess.run([python, "-m", *command, *arguments[1:]], cwd=ROOT, check=True)
    except subprocess.CalledProcessError as failure:
        return failure.returncode
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
