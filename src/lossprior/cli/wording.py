"""The remedies in the library's messages, worded for someone who typed options and gave a file."""

import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from numbers import Integral

from lossprior import messages
from lossprior.errors import InputError, warn
from lossprior.messages import Place, Remedy, pieces, relocated

_OPTIONS = {"n_jobs": "--jobs", "priors": "--parameter", "effects": "--group-belief"}
_CALLS = {
    "lp.loss_matching": "the default prior",
    "lp.jeffreys": "--objective jeffreys",
    "lp.reference": "--objective reference",
    "lp.uniform": "--objective uniform",
    "lp.hartigan": "--objective hartigan",
    "lp.probability_matching": "--objective matching",
    "lp.kullback_risk": "--objective risk",
    "lp.maximum_entropy": "--objective entropy",
    "lp.from_moments": '--belief "mean=M,sd=S"',
    "scipy.stats.nbinom": '"negative_binomial(mean=3,size=2)"',
}


def _option(name: str) -> str:
    return _OPTIONS.get(name, f"--{name.replace('_', '-')}")


def _worded(piece: str | Remedy) -> str:
    match piece:
        case messages.Argument(name) | messages.Keyword(name, ""):
            return _option(name)
        case messages.Keyword(name, value):
            return f"{_option(name)} {value.lower() if value == 'None' else value}"
        case messages.Call(name):
            return _CALLS.get(name, f"{piece} (in Python)")
        case messages.FamilyWith(name, setting, value):
            return f'--family "{name or "FAMILY"}({setting}={value})"'
        case messages.StatedQuantiles(pairs):
            return '--belief "' + ",".join(f"{100 * p:g}%={value:g}" for p, value in pairs) + '"'
        case messages.PriorFor(name, is_effect=False):
            return f'--parameter "{name}=halfnormal(SCALE)"'
        case messages.PriorFor():
            return "--group-belief and --group-c"
        case messages.InPython(_, otherwise):
            return "".join(map(_worded, pieces(otherwise)))
    return str(piece)


def in_options(message: object) -> str:
    """Return a message, or an error's, with options in place of Python's calls and keywords.

    Examples
    --------
    >>> in_options("It needs its trials, as in " + messages.FamilyWith("binomial", "trials", "10"))
    'It needs its trials, as in --family "binomial(trials=10)"'
    """
    return "".join(map(_worded, pieces(str(message)))).rstrip()


def in_file(unit: str, numbers: Sequence[int]) -> Callable[[Place], Place]:
    """Return the function that turns places among the data into the file's own lines or rows."""

    def moved(place: Place) -> Place:
        if not all(isinstance(each, Integral) for each in place.at):
            return place
        word = unit.title() if place.word.istitle() else unit
        return Place(word, [numbers[each] for each in place.at])

    return moved


@contextmanager
def naming_rows(unit: str, numbers: Sequence[int]) -> Iterator[None]:
    """Give the file's own lines in the errors and warnings that arise inside the block."""
    try:
        with warnings.catch_warnings(record=True) as caught:
            yield
    except InputError as error:
        raise InputError(relocated(error, in_file(unit, numbers))) from None
    for each in caught:
        warn(relocated(each.message, in_file(unit, numbers)))
