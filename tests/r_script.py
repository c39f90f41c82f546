"""Runs R, for the tests that compare with it. They skip without it."""

import json
import os
import shutil
import subprocess

import pytest


def run_r(script, folder, *packages):
    """Return the script's `result`. The RSCRIPT variable names an Rscript that is off the path."""
    rscript = os.environ.get("RSCRIPT") or shutil.which("Rscript")
    needed = "".join(f"find.package('{each}');" for each in ("jsonlite", *packages))
    if not rscript or subprocess.run([rscript, "-e", needed], capture_output=True).returncode:
        pytest.skip(f"R with {', '.join(('jsonlite', *packages))} is not installed.")
    ending = "\njsonlite::write_json(result, 'result.json', digits = NA, auto_unbox = TRUE)"
    (folder / "check.R").write_text(script + ending, encoding="utf-8")
    variables = os.environ | {"LC_ALL": "C.UTF-8"}
    done = subprocess.run([rscript, "check.R"], cwd=folder, env=variables, capture_output=True)
    assert done.returncode == 0, done.stderr.decode()
    return json.loads((folder / "result.json").read_text(encoding="utf-8"))
