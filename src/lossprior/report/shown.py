"""The prior before the data, as summaries and pictures show it beside its posterior.

A regression's prior is an average over the observed rows. It is far from normal, so each of its
thousands of draws takes a pass over them all, where the posterior needs only a few passes.
"""

from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from lossprior.inference.internals import Internals
from lossprior.numerics.arrays import Floats

SAMPLED_DESIGN = "The numbers rest on a sample of the rows, and may be a few percent off."
_FEWEST_ROWS, _ROWS_A_COEFFICIENT = 4000, 200
_SAMPLED: WeakKeyDictionary[Internals, Internals] = WeakKeyDictionary()


def has_sampled_design(posterior: Internals) -> bool:
    """Say whether `shown_before` takes a sample of the rows."""
    whole, core = posterior.construction, posterior.construction.core
    if not (whole.n and core.is_regression) or whole.has_groups or core.model.design is not None:
        return False
    return bool(whole.worth) and sum(len(each.records) for each in core.data) > 2 * _n_kept(core)


def shown_before(posterior: Internals) -> Internals:
    """Return the prior that the rows have updated; of very many, a sample is its design."""
    before = posterior.before_data
    if not has_sampled_design(posterior):
        return before
    if posterior not in _SAMPLED:
        _SAMPLED[posterior] = Internals.of(before.construction.with_core(_sampled), before.settings)
    return _SAMPLED[posterior]


def _n_kept(core: Any) -> int:
    return max(_FEWEST_ROWS, _ROWS_A_COEFFICIENT * len(core.names))


def _importance(rows: Any, weights: Floats) -> Floats:
    """Return shares that favour rare levels, far predictors, and large exposures or precisions."""
    matrix = rows.matrix / np.maximum(np.abs(rows.matrix).max(0), 1e-300)
    inverse = np.linalg.pinv(matrix.T @ (matrix * weights[:, None]), hermitian=True)
    sizes = [np.ones(len(weights)), np.abs(np.einsum("ij,ij->i", matrix @ inverse, matrix))]
    if rows.offset is not None:
        sizes.append(np.exp(rows.offset - rows.offset.max()))
    if rows.constant is not None:
        sizes += [rows.constant, np.maximum(rows.constant, 1e-100) ** -2.0]
    return np.mean([weights * each / (weights @ each) for each in sizes], axis=0)


def _sampled(core: Any) -> Any:
    from lossprior.models.regression.rows import Predictors, encode_table

    weights = np.concatenate([table.records.weights for table in core.data])
    shares = _importance(Predictors.joined([each.predictors for each in core.encoded]), weights)
    chances = np.minimum(_n_kept(core) * shares, 1.0)
    # Systematic sampling, in an order that owes nothing to the file's.
    order, is_kept = (
        np.random.default_rng(0).permutation(len(weights)),
        np.empty(len(weights), bool),
    )
    is_kept[order] = np.diff(np.round(chances[order].cumsum()), prepend=0) > 0
    weights = weights / chances * (weights.sum() / (weights / chances)[is_kept].sum())
    tables, start = [], 0
    for table in core.data:
        own = slice(start, start := start + len(table.records))
        if (kept := is_kept[own]).any():
            records = replace(table.records, weights=weights[own])[kept]
            tables.append(replace(table, frame=table.frame[kept], records=records))
    encoded = tuple(encode_table(core.model, core.encoding, table) for table in tables)
    return replace(core, data=tuple(tables), encoded=encoded)
