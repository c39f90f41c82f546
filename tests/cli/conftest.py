import json
import re
import shlex

import pytest

from lossprior.cli.main import main

PYTHON_ONLY = re.compile(
    r"\b(lp|scipy\.stats)\.\w+\b(?!(\(.*?\))?\s+\(in\s+Python\))"
    r"|\bn_jobs\b|\b(larger|with) c\b(?! =)"
    r"|\s(column|censored|event|truncated|weights|offset|link|success|priors|effects|where|vague"
    r"|discrete|at)="
)


def _refuse_constant(name):
    raise AssertionError(f"{name} is not JSON")


class Command:
    """Runs command lines in this process, in a folder of their own."""

    def __init__(self, capsys):
        self.capsys = capsys

    def __call__(self, line):
        status = main(shlex.split(line))
        out, err = self.capsys.readouterr()
        # Every message that any test provokes is held to the command line's own words.
        assert not (found := PYTHON_ONLY.search(err + out * (" --export" not in line))), found
        return status, out, err

    def text(self, line):
        status, out, err = self(line)
        assert status == 0, err
        return out

    def json(self, line):
        return json.loads(self.text(f"{line} --json"), parse_constant=_refuse_constant)

    def refusal(self, line):
        status, out, err = self(line)
        assert (status, out, err.count("\n")) == (2, "", 1), err
        return err


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LOSSPRIOR_TRACEBACK", "1")
    return Command(capsys)


@pytest.fixture
def write(tmp_path):
    def written(content, name="d.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return str(tmp_path / name)

    return written
