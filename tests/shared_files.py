"""Outside data sets and reference values, which lie beside the checkout and may be absent."""

import json
from pathlib import Path

import pandas as pd
import pytest

SHARED = Path(__file__).resolve().parents[2] / "shared"


def data_path(name):
    path = SHARED / "data" / f"{name}.csv"
    if not path.exists():
        pytest.skip("the outside data sets are absent")
    return path


def data_set(name):
    return pd.read_csv(data_path(name))


def reference_cases(name, keep=lambda case: True):
    """Return pytest parameters; with none, pytest skips the test."""
    path = SHARED / "reference" / f"{name}.json"
    content = json.loads(path.read_text()) if path.exists() else []
    cases = content["cases"] if isinstance(content, dict) else content
    return [pytest.param(case, id=case["id"]) for case in cases if keep(case)]
