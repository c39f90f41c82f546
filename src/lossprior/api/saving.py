"""Saved priors."""

from os import PathLike

import lossprior
from lossprior.api.prior import Prior


def load(path: str | PathLike[str]) -> Prior:
    """Return the prior or posterior that `Prior.save` wrote, ready for further updates.

    Nothing in the file is run as code. A damaged, foreign or newer file raises `InputError`.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "first-year.json")
    ...     lossprior.loss_matching("poisson", 2, c=3).update([1, 4]).save(path)
    ...     load(path).update([2]).c
    6.0
    """
    from lossprior.export.saving import document

    return document.load(path, lossprior)
