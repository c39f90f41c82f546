"""Damaged, foreign and edited files get a message, and a failed save loses nothing."""

import copy
import json
import os
import pickle
import warnings
from pathlib import Path

import pytest

import lossprior as lp

VERSION_1 = Path(__file__).parent / "version-1"


@pytest.fixture
def refusal(tmp_path):
    def message(content):
        path = tmp_path / "prior.json"
        path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
        with pytest.raises(lp.InputError, match=r"prior\.json") as caught:
            lp.load(path)
        return str(caught.value)

    return message


def document(name):
    return json.loads((VERSION_1 / f"{name}.json").read_text())


def edited(whole, place, value):
    part = whole = copy.deepcopy(whole)
    for key in ("prior", *place[:-1]):
        part = part[key]
    part[place[-1]] = value
    return whole


def test_truncated_foreign_and_newer_files(refusal, tmp_path):
    text = (VERSION_1 / "censored.json").read_bytes()
    for length in range(1, len(text) - 2, 37):
        assert "truncated" in refusal(text[:length])
    assert "is empty" in refusal(b"")
    for foreign in (b"hours\n1\n", pickle.dumps({}), b"[1]", {"parameters": {}}):
        assert "not a saved lossprior prior" in refusal(foreign)
    assert "Upgrade lossprior" in refusal(document("prior") | {"version": 3})
    assert "needs a version" in refusal(document("prior") | {"version": "1"})
    assert "same key twice" in refusal(text.replace(b'"c": 5.0', b'"c": 5.0, "c": 6.0'))
    assert "NaN" in refusal(text.replace(b'"c": 5.0', b'"c": NaN'))
    assert "valid JSON" in refusal(b'{"prior": ' + b"[" * 100_000)
    with pytest.raises(lp.InputError, match="Cannot read"):
        lp.load(tmp_path / "absent.json")


@pytest.mark.parametrize(
    ("name", "place", "value", "words"),
    [
        ("prior", ["c"], -1, "0 or more"),
        ("prior", ["c"], "five", "At prior.c: Expected a number"),
        ("prior", ["weight"], 2, "'weight' is not part of the format"),
        ("prior", ["belief", "values"], [20, 10, 160], "At prior.belief: Quantiles must rise"),
        ("prior", ["family", "name"], "weibul", "Did you mean 'weibull'"),
        ("censored", ["data", 0, "low", 0], 99, "At prior.data[0]: Row 0 must"),
        ("own-family", ["data", 0, "values", 0], -3, "The rayleigh family has the support"),
        ("censored", ["data", 0, "weights"], [1], "Expected 10 numbers"),
        (
            "own-family",
            ["family", "log_density"],
            "log(2*x/s**2) - x**2/(2*s**2)",
            "integrate to 1",
        ),
        ("own-family", ["family", "log_density"], "print(x) + s", "print"),
        ("regression", ["regression", "formula"], "y ~ print(dose)", "allowed function"),
        ("regression", ["belief", "name"], "describe", "At prior.belief.name"),
        ("regression", ["terms", "coefficients", 1], "age", "do not give these coefficients"),
        ("function", ["where", "rows"], {"size": 10**12, "columns": {}}, "A table may have"),
        ("kullback-risk", ["factor", "risk"], "rate.real", "At prior.factor"),
        ("kullback-risk", ["factor", "risk"], {"rate": 1}, "At prior.factor.risk"),
        ("hartigan", ["factor", "kind"], "load", "no kind of factor 'load'"),
        ("hartigan", ["factor", "kind"], "scores", "no kind of factor 'scores'"),
        ("finite", ["factor", "candidates", "rate", 0], -1, "Candidate 0"),
    ],
)
def test_an_edited_file_is_refused_with_the_place(name, place, value, words, refusal):
    assert words in refusal(edited(document(name), place, value))


def test_deep_nesting_is_refused(refusal):
    belief = {"kind": "moments", "mean": 2}
    for _ in range(100):
        belief = {"kind": "pool", "beliefs": [belief], "weights": [1]}
    assert "nested" in refusal(edited(document("robust"), ["belief"], belief))


def places(value, above=()):
    inner = value.items() if isinstance(value, dict) else enumerate(value[:1])
    for key, each in inner:
        yield (*above, key)
        if isinstance(each, dict | list):
            yield from places(each, (*above, key))


@pytest.mark.parametrize(
    "name", ["intervals", "pool", "finite", "categorical", "multivariate-normal", "earlier-rows"]
)
def test_a_value_of_the_wrong_type_anywhere_is_refused(name, refusal):
    whole = document(name)
    for place in places(whole["prior"]):
        for value in (None, [[{}]]):
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", lp.LosspriorWarning)
                assert "At prior" in refusal(edited(whole, place, value))


def test_a_failed_write_keeps_the_earlier_file(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    path = tmp_path / "prior.json"
    path.write_text("earlier")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(lp.InputError, match="No space left"):
        lp.jeffreys("poisson").save(path)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["earlier"]


@pytest.mark.skipif(os.name != "posix", reason="needs links and modes")
def test_saving_again_keeps_a_link_and_a_private_mode(tmp_path):
    path, link = tmp_path / "prior.json", tmp_path / "latest.json"
    path.touch(mode=0o600)
    link.symlink_to(path)
    lp.jeffreys("poisson").save(link)
    assert link.is_symlink()
    assert (path.stat().st_mode & 0o777, lp.load(path).names) == (0o600, ("rate",))


def test_a_place_that_cannot_hold_a_file_is_refused(tmp_path):
    for path, words in ((tmp_path, "a folder"), (tmp_path / "no/a.json", "no folder"), (3, "path")):
        with pytest.raises(lp.InputError, match=words):
            lp.jeffreys("poisson").save(path)
