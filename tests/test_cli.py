"""The `widemargin` command."""

import re

import pytest

from widemargin.cli.main import main


def test_the_demo_trains_a_good_model_and_shows_its_certificate(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(["demo"]) == 0
    output = capsys.readouterr().out
    assert float(re.search(r"Accuracy: ([\d.]+)%", output)[1]) > 97
    assert re.search(r"Time: +[\d.]+ ms", output)
    assert re.search(r"status +optimal", output)
    page = tmp_path / "widemargin-demo.html"
    assert page.resolve().as_uri() in output
    assert "450 rows held out from training" in page.read_text("utf-8")


@pytest.mark.parametrize("words", [[], ["help"]])
def test_no_command_lists_the_commands(capsys, words):
    assert main(words) == 0
    assert re.search(r"predict +Write a prediction", capsys.readouterr().out)
