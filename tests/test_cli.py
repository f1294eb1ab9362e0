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


def test_no_command_is_a_usage_error(capsys):
    with pytest.raises(SystemExit, match="2"):
        main([])
    assert "COMMAND" in capsys.readouterr().err
