"""Saved priors."""

from collections.abc import Callable
from os import PathLike
from typing import Any

from lossprior.api import objective
from lossprior.api.families import family
from lossprior.api.loss_matching import loss_matching
from lossprior.api.prior import Prior
from lossprior.api.score_prior import score_prior
from lossprior.api.stated_prior import prior

# All that a file can have called: the same checked functions that users call.
CONSTRUCTORS: dict[str, Callable[..., Any]] = {
    "family": family,
    "hartigan": objective.hartigan,
    "kullback_risk": objective.kullback_risk,
    "loss_matching": loss_matching,
    "maximum_entropy": objective.maximum_entropy,
    "prior": prior,
    "probability_matching": objective.probability_matching,
    "reference": objective.reference,
    "score_prior": score_prior,
}


def load(path: str | PathLike[str]) -> Prior:
    """Return the prior or posterior that `Prior.save` wrote, ready for further updates.

    Nothing in the file is run as code. A damaged, foreign or newer file raises `InputError`.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "first-year.json")
    ...     loss_matching("poisson", 2, c=3).update([1, 4]).save(path)
    ...     load(path).update([2]).c
    6.0
    """
    from lossprior.export.saving import document

    return document.load(path, CONSTRUCTORS)
