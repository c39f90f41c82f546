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

DRAWN = "The numbers are from draws, as good as 4,000 independent ones."
_SAMPLED_DESIGN = (
    "The numbers rest on a sample of the rows, and may be off by about 2% of their sd."
)
_FEWEST_ROWS, _ROWS_A_COEFFICIENT = 4000, 200
_SHOWN: WeakKeyDictionary[Internals, Internals] = WeakKeyDictionary()


def has_sampled_design(posterior: Internals) -> bool:
    """Say whether `shown_before` takes a sample of the rows."""
    whole, core = posterior.construction, posterior.construction.core
    if not (whole.n and core.is_regression) or whole.has_groups or core.model.design is not None:
        return False
    return bool(whole.prior_sample_size) and sum(
        len(each.records) for each in core.data
    ) > 2 * _n_kept(core)


def shown_before(posterior: Internals) -> Internals:
    """Return the prior that the rows have updated; of very many, a sample is its design."""
    if posterior not in _SHOWN:
        before = posterior.before_data
        if has_sampled_design(posterior):
            before = Internals.of(before.construction.with_core(_sampled), before.settings)
        if before is posterior:
            return before
        _SHOWN[posterior] = before.aside
    return _SHOWN[posterior]


def shown_notes(posterior: Internals) -> list[str]:
    """Return how `shown_before` is rougher than the prior itself, if it is."""
    is_drawn = shown_before(posterior).settings.method != posterior.settings.method
    return [_SAMPLED_DESIGN] * has_sampled_design(posterior) + [DRAWN] * is_drawn


def _n_kept(core: Any) -> int:
    return max(_FEWEST_ROWS, _ROWS_A_COEFFICIENT * len(core.names))


def _sizes(rows: Any) -> list[Floats]:
    """Return what else a row's influence may grow with: its exposure, trials or precision."""
    sizes = [np.ones(len(rows))]
    if rows.offset is not None:
        sizes.append(np.exp(rows.offset - rows.offset.max()))
    if rows.constant is not None:
        sizes += [rows.constant, np.maximum(rows.constant, 1e-100) ** -2.0]
    return sizes


def _sample_weights(rows: Any, weights: Floats, count: int) -> Floats:
    """Return new weights, of which about `count` are above 0, for nearly the same design."""
    matrix, sizes = rows.matrix / np.maximum(np.abs(rows.matrix).max(0), 1e-300), _sizes(rows)
    inverse = np.linalg.pinv(matrix.T @ (matrix * weights[:, None]), hermitian=True)
    leverages = np.abs(np.einsum("ij,ij->i", matrix @ inverse, matrix))  # Rare levels are kept.
    shares = np.mean([weights * each / (weights @ each) for each in (*sizes, leverages)], axis=0)
    chances = np.minimum(count * shares, 1.0)
    order = np.random.default_rng(0).permutation(len(weights))
    kept = order[np.diff(np.round(chances[order].cumsum()), prepend=0) > 0]

    # The least change to the weights that makes the columns' sums and squares those of all rows.
    sums = np.concatenate([(weights * s) @ matrix**k for s in sizes for k in (1, 2)])
    columns = np.hstack([s[kept, None] * matrix[kept] ** k for s in sizes for k in (1, 2)])
    rough = weights[kept] / chances[kept]
    room, units = np.sqrt(rough * (1 - chances[kept])), np.abs(columns).max(0) + 1e-300
    gaps = (sums - rough @ columns) / units
    changes = room * np.linalg.lstsq((columns * room[:, None] / units).T, gaps, rcond=1e-6)[0]
    sampled = np.zeros(len(weights))
    sampled[kept] = np.clip(rough + changes, rough / 3, rough * 3)
    return sampled * (weights.sum() / sampled.sum())


def _sampled(core: Any) -> Any:
    from lossprior.models.regression.rows import Predictors, encode_table

    weights = _sample_weights(
        Predictors.joined([each.predictors for each in core.encoded]),
        np.concatenate([table.records.weights for table in core.data]),
        _n_kept(core),
    )
    tables, start = [], 0
    for table in core.data:
        own = slice(start, start := start + len(table.records))
        if (kept := weights[own] > 0).any():
            records = replace(table.records, weights=weights[own])[kept]
            tables.append(replace(table, frame=table.frame[kept], records=records))
    encoded = tuple(encode_table(core.model, core.encoding, table) for table in tables)
    return replace(core, data=tuple(tables), encoded=encoded)
