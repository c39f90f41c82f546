"""Remedies are data, which the library and the command line each put into words."""

import pickle

import pytest

import lossprior as lp
from lossprior.cli.wording import in_file, in_options
from lossprior.messages import Call, FamilyWith, Keyword, Place, joined, relocated


def test_an_error_keeps_its_remedy_between_processes():
    with pytest.raises(lp.InputError) as raised:
        lp.loss_matching("binomial").update([1, 2])
    error = pickle.loads(pickle.dumps(raised.value))
    assert FamilyWith("binomial", "trials", "10") in str(error).pieces
    assert "lp.family('binomial', trials=10)" in str(error)
    assert '--family "binomial(trials=10)"' in in_options(error)


def test_words_that_only_look_like_a_remedy_are_left_alone():
    label = "lp.jeffreys in row 1, with weights= "
    message = joined([label + "at " + Place("row", [1]), "Use " + Call("lp.jeffreys")])
    worded = in_options(relocated(message + " or " + Keyword("weights"), in_file("line", [2, 5])))
    assert worded == f"{label}at line 5 Use --objective jeffreys or --weights"


def test_a_cell_is_quoted_as_it_was_typed(cli, write):
    write("y\n1\n2\nsee row 0\n")
    assert "'see row 0'" in cli.refusal("fit d.csv --family normal")
