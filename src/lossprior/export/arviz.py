"""Draws and their log-densities as a DataTree in ArviZ's layout."""

from importlib.metadata import version
from importlib.util import find_spec
from numbers import Integral
from typing import Any

import numpy as np
import xarray as xr

from lossprior.errors import ConvergenceError, ImproperError, InputError, warn
from lossprior.export.draws import Sampler, effect_groups, split
from lossprior.export.pointwise import Observations, observations
from lossprior.inference.solution import Posterior
from lossprior.numerics.arrays import Floats
from lossprior.priors.construction import Construction

MOST_CELLS = 200_000_000
_CELLS_AT_ONCE = 2**17
_SAMPLE = ("chain", "draw")


def _labels(names: tuple[str, ...]) -> list[str]:
    """Return the names, changed only where a DataTree forbids them."""
    labels: list[str] = []
    for name in names:
        label = name.replace("/", "∕")
        while label in (*_SAMPLE, *labels) or (label != name and label in names):
            label += "_"
        labels.append(label)
    return labels


def _n_rows(weights: Floats) -> int:
    """Return the number of log-likelihoods at a draw. Whole weights repeat a row."""
    return int(weights.sum()) if (weights == np.round(weights)).all() else len(weights)


def _rows(seen: Observations, draws: Floats) -> tuple[dict[str, Any], Floats]:
    """Return the columns and log-likelihoods. Whole weights repeat a row; others scale it."""
    weights, columns = seen.weights, seen.columns | {"weights": seen.weights}
    places: Any = slice(None)
    if (weights == np.round(weights)).all():
        if (weights != 1).any():
            places = np.repeat(np.arange(len(weights)), weights.astype(int))
        weights, columns = np.ones(1), {name: each[places] for name, each in seen.columns.items()}
    terms = np.empty((len(draws), len(columns["y"])))
    height = max(_CELLS_AT_ONCE // terms.shape[1], 1)
    for start in range(0, len(draws), height):
        block = slice(start, start + height)
        np.multiply(seen.log_likelihood(draws[block])[:, places], weights, out=terms[block])
    return columns, terms


@np.errstate(all="ignore")
def data_tree(
    after: tuple[Construction, Posterior],
    before: tuple[Construction, Posterior],
    shape: tuple[Any, Any],
    rng: np.random.Generator,
    log_likelihood: bool,
) -> xr.DataTree:
    """Return draws of the given (chains, draws) from a proper posterior, and from its prior."""
    (construction, solution), (prior, prior_solution) = after, before
    names = construction.names
    if not all(isinstance(n, Integral) and int(n) > 0 for n in shape) or (
        shape[0] * shape[1] * len(names) > MOST_CELLS
    ):
        raise InputError(
            f"chains and draws are whole numbers from 1 up, for at most {MOST_CELLS:,} values in "
            f"all, but got {shape[0]!r:.30} and {shape[1]!r:.30}."
        )
    coords = dict(zip(_SAMPLE, map(np.arange, shape), strict=True))

    count = shape[0] * shape[1]
    has_rows = construction.n and not construction.core.is_summarised
    seen = observations(construction) if has_rows else None
    if seen and log_likelihood and (n_rows := _n_rows(seen.weights)) * count > MOST_CELLS:
        raise InputError(
            f"The log-likelihood of {n_rows:,} rows at {count:,} draws would pass the limit of "
            f"{MOST_CELLS:,} values. Give fewer draws, or log_likelihood=False."
        )

    def group(labels: list[str], columns: Floats, /, **attrs: str) -> xr.Dataset:
        arrays = [(_SAMPLE, each.reshape(shape)) for each in columns.T]
        return xr.Dataset(dict(zip(labels, arrays, strict=True)), coords, attrs)

    draws, labels = Sampler(construction, solution)(count, rng), _labels(names)
    attrs = {"inference_library": "lossprior", **construction.facts()}
    attrs["notes"] = " ".join(solution.notes())  # ArviZ prints a mean even where none exists.
    tree = {"posterior": group(labels, draws[:, : len(names)], **attrs)}
    values, effects = split(construction, draws.T)
    for label, groups in effect_groups(construction).items():
        variable, axis = _labels((*names, f"{label}_effect", f"{label}_group"))[-2:]
        array = (*_SAMPLE, axis), effects[label].reshape(*shape, -1)
        tree["posterior"] = tree["posterior"].assign(
            {variable: array, axis: list(map(str, groups))}
        )
    if seen and prior.core.is_regression and len(seen.weights) * count > MOST_CELLS:
        warn(
            f"There is no prior or log_prior group: each of {count:,} draws would take a pass over "
            f"{len(seen.weights):,} rows. Give fewer draws to have them."
        )
    else:
        log_prior = prior.log_kernel(list(values.values()))
        try:
            if not prior_solution.propriety.is_proper:
                raise ImproperError(prior_solution.propriety.reason)
            if prior.core.is_regression and not (prior.holds_belief or prior.is_stated):
                raise ConvergenceError("With no belief, its tails would take minutes to sample.")
            tree["prior"] = group(
                labels, Sampler(prior, prior_solution)(count, rng)[:, : len(names)]
            )
            log_prior, note = log_prior - prior_solution.log_normaliser, "normalised"
        except (ImproperError, ConvergenceError) as error:
            note = f"not normalised, and there is no prior group. {error}"
        tree["log_prior"] = group(["lossprior"], log_prior[:, None], density=note)
    if seen:
        columns = seen.columns | ({} if (seen.weights == 1).all() else {"weights": seen.weights})
        if log_likelihood and not effects and effect_groups(construction.informative):
            warn("A mixture of hierarchies has no draws of its effects, so no log_likelihood.")
        elif log_likelihood:
            columns, terms = _rows(seen, draws)
            pointwise = {"y": ((*_SAMPLE, "row"), terms.reshape(*shape, -1))}
            tree["log_likelihood"] = xr.Dataset(pointwise, coords | {"row": range(terms.shape[1])})
        observed = {name: (("row", "column")[: each.ndim], each) for name, each in columns.items()}
        tree["observed_data"] = xr.Dataset(observed, {"row": range(len(columns["y"]))})
    children = {name: xr.DataTree(each) for name, each in tree.items()}
    if find_spec("arviz") and version("arviz").startswith("0."):
        from lossprior.export.arviz_0 import Tree

        return Tree(children=children)
    return xr.DataTree(children=children)
