"""Running the `widemargin` command in this process, inside a scratch folder."""

import json

import pytest

from widemargin.cli.main import main


class Command:
    def __init__(self, capsys):
        self._capsys, self.errors = capsys, ""

    def _run(self, line):
        self._capsys.readouterr()
        code = main(line.split() if isinstance(line, str) else line)
        output, self.errors = self._capsys.readouterr()
        return code, output

    def __call__(self, line):
        code, output = self._run(line)
        assert code == 0, self.errors
        return output

    def json(self, line):
        return json.loads(self(f"{line} --json"))

    def fails(self, line):
        """The one line that says why."""
        assert self._run(line)[0] == 1
        (message,) = self.errors.splitlines()
        return message


@pytest.fixture(name="command")
def command_fixture(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Command(capsys)
