"""Hold the data's residuals against those of data sets simulated from their fit, and refitted."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from lossprior.analysis.goodness.observation import Observation
from lossprior.analysis.goodness.refits import RowModel, Samples
from lossprior.analysis.goodness.residuals import Cells, polynomials
from lossprior.beliefs.records import Records
from lossprior.numerics.arrays import Floats
from lossprior.numerics.distributions.support import BINARY

_FEWEST_SETS, _MOST_SETS = 200, 1000
_RECORDS = 120_000  # Over all the data sets, times the variables: it sets their number.
_BLOCK = 20_000  # Records at a time, so that the temporaries stay in the cache.
_ENOUGH, _EACH_AXIS = 300, 10  # Informative units, past which the statistics' laws hardly change.
_MOST_STEPS = 12  # A simulated set starts at its truth, so only a flat likelihood takes more.
_ABSORBED = 0.03  # A sum that keeps less of its variance has been fitted away.
_FLOOR = 0.002  # Added to a gap's variance, which is about 0.1, in case it is fitted away.
_TAIL = 10  # The greatest simulated statistics, to which an exponential tail is fitted.


class Test(NamedTuple):
    """A statistic that grows with misfit, the chance of one so large, and where the misfit is."""

    statistic: float
    tail_probability: float
    detail: str


def tail_probability(statistic: float, simulated: Floats) -> float:
    """Return the share of simulated statistics that are as large, or past them an extrapolation.

    Given k exponential excesses with sum s, a further one exceeds t with chance (1 + t/s)^-k.

    Examples
    --------
    >>> tail_probability(49.5, np.arange(99.0))
    0.5
    """
    count, total = (simulated >= statistic - 1e-9).sum(), len(simulated) + 1
    threshold, *greatest = np.sort(simulated)[-_TAIL - 1 :]
    if count >= _TAIL or not (excess := sum(greatest) - _TAIL * threshold) > 1e-6:
        return float((count + 1) / total)
    return float(max(count, (_TAIL + 1) * (1 + (statistic - threshold) / excess) ** -_TAIL) / total)


def _test(values: Floats, detail: str) -> Test:
    """The first value is the data's."""
    return Test(float(values[0]), tail_probability(values[0], values[1:]), detail)


def _sums(cells: Cells, levels: Floats, bases: Any) -> list[Floats]:
    return [cells.gaps(levels), *cells.moments(bases), cells.greatest_surprise()]


def run_tests(
    model: RowModel,
    records: Records,
    predictors: Mapping[str, Floats],
    rng: np.random.Generator,
    labels: Sequence[object] | None = None,
) -> dict[str, Test]:
    """Return each test that the fit leaves anything to. With `labels`, values are their places."""
    rows = np.arange(len(records))
    data, first = Samples(records, 0 * rows, rows, 1), 0 * rows
    if records.total <= model.size + 1:
        return {}
    start = model.best_trial(data)
    scheme = Observation.of(records, model.at(start[None], first, rows), rng)
    data = data._replace(records=scheme.rounded(records, model.at(start[None], first, rows)))
    fit = model.refitted(data, start, 10 * _MOST_STEPS)
    members = model.at(fit, first, rows)
    if predictors:  # Rounding must not tell rows with the same predictors apart.
        eta = model.arguments(fit, first, rows)[0]
        eta = (eta - eta.mean()) / (np.ptp(eta) or 1)
        predictors = {**predictors, "the fitted value": eta.round(9)}
    terms = [polynomials(each, records.weights) for each in predictors.values()]
    ones = np.ones((len(rows), 1))
    bases = np.hstack([ones[:, :0], *terms]), np.hstack([ones, *(each[:, :1] for each in terms)])

    logs = scheme.log_chances(members)
    informative = records.weights @ -np.expm1(logs[::2].max(0) - np.logaddexp.reduce(logs))
    share = min(max(_ENOUGH, _EACH_AXIS * model.size) / informative, 1.0)
    kept, scheme = scheme.thinned(share, rng)
    some, truths = model[kept], model.at(fit, first[kept], kept)
    size = max(len(kept), share * informative)
    count = int(np.clip(_RECORDS / size / len(model.loads), _FEWEST_SETS, _MOST_SETS))
    n_blocks = min(int(count * size / _BLOCK) + 1, count)
    is_coarse = model.family.discrete or not data.records.is_exact.all()
    has_repeats = is_coarse and all(len(each) == 1 for each in (*model.loads, *model.constants))
    levels, blocks = None, []
    for _ in range(n_blocks):
        sets = scheme.simulated(truths, -(-count // n_blocks), records.truncation is not None, rng)
        sets = sets.merged() if has_repeats else sets
        fits = some.refitted(sets, fit[0], _MOST_STEPS)
        cells = Cells.of(sets, some.at(fits, sets.owners, sets.rows))
        levels = cells.levels() if levels is None else levels
        blocks.append(_sums(cells, levels, [each[kept] for each in bases]))
    assert levels is not None
    cells = Cells.of(data, members)
    own, simulated = (
        _sums(cells, levels, bases),
        list(map(np.concatenate, zip(*blocks, strict=True))),
    )
    usable = np.isfinite(np.column_stack(simulated)).all(1)
    gaps, trends, spreads, extremes = (
        np.concatenate([a, b[usable]]) for a, b in zip(own, simulated, strict=True)
    )

    def standardised(sums: Floats, floor: float = 0.0) -> tuple[Floats, Floats]:
        # Fitting biases a sum by an amount that does not grow with the units.
        bias, variances = sums[1:].mean(0), sums[1:].var(0)
        centred = np.vstack([sums[0] - bias * np.sqrt(share), sums[1:] - bias])
        scaled = centred / np.sqrt(variances + floor)
        return np.where(variances > (0 if floor else _ABSORBED), scaled, 0.0), variances

    gaps, variances = standardised(gaps, _FLOOR)
    if not variances.max() > _FLOOR / 2:
        return {}
    worst, row = np.abs(gaps[0]).argmax(), cells.surprises.argmax()
    low, high = records.low[row], records.high[row]
    value = f"{low:.6g}" if low == high else f"({low:.6g}, {high:.6g}]"
    value = f"above {low:.6g}" if high == np.inf else f"{labels[int(low)]}" if labels else value
    amount = "more" if gaps[0, worst] > 0 else "fewer"
    found = {
        "distribution": _test(
            (gaps**2).mean(1), f"{amount} than expected below the {100 * levels[worst]:.3g}% point"
        ),
        "outlier": _test(extremes, f"the most extreme value is {value}"),
    }
    spreads = standardised(spreads)[0] * (model.family.support != BINARY)
    if len(model.loads) == 1 and spreads[:, 0].any():
        detail = f"{'more' if spreads[0, 0] > 0 else 'less'} spread than the family has"
        found["dispersion"] = _test(spreads[:, 0] ** 2, detail)
    trends = (standardised(trends)[0] ** 2).reshape(len(trends), len(terms), 3).sum(2)
    for name, values in (("trend", trends), ("unequal spread", spreads[:, 1:] ** 2)):
        if values.any():
            found[name] = _test(values.max(1), f"most along {[*predictors][values[0].argmax()]}")
    return found
