"""How much mass lies toward each end of a regression family's own parameters.

As a spread σ grows, the coefficients can wander as far as σ does, so the mass beyond σ falls as
σ^-ν, with ν the rows that count, less the coefficients, less the growth of the factor.
"""

from dataclasses import replace
from math import inf
from typing import Any, NamedTuple

import numpy as np

from lossprior.beliefs.records import Records
from lossprior.models.regression.information import entries
from lossprior.models.regression.limits import Limit, limits, spread_of
from lossprior.models.regression.location_scale import Spread
from lossprior.models.regression.response import Response
from lossprior.numerics.arrays import Floats
from lossprior.numerics.optimise.ascent import Local, ascend, positive_inverse
from lossprior.priors.factor import InformationRule
from lossprior.priors.regression.kernel import Kernel


class End(NamedTuple):
    """Toward `sign` × infinity in own coordinate `place`, mass falls as exp(-order × distance).

    On the way the coefficients' spread grows as exp(widening × distance).
    """

    place: int
    sign: int
    order: float
    widening: float = 0.0
    side: int = 0


def counted_weight(kernel: Kernel) -> float:
    """Return the weight of the `counted` records."""
    return float(kernel.likelihood.records.weights @ counted(kernel))


def counted(kernel: Kernel) -> np.ndarray:
    """Return which records lose likelihood as the spread grows, wherever the predictor wanders."""
    records, support = kernel.likelihood.records, kernel.response.family.support
    counts = (records.low > support.low) & (records.high < support.high)
    counts |= (records.low > support.low) & (support.discrete and support.high == inf)
    if records.truncation is not None:
        counts &= untruncated(kernel)
    return counts


def binding(rows: Any) -> Records:
    """Return some rows' records, with no bounds on those that an atom explains at any predictor."""
    records, family = rows.records, rows.response.family
    if (atom := family.declaration.atom) is None:
        return records
    is_free = records.high == inf if atom else records.low <= 0
    low, high = family.support.low, family.support.high
    return replace(
        records, low=np.where(is_free, low, records.low), high=np.where(is_free, high, records.high)
    )


def untruncated(kernel: Kernel) -> np.ndarray:
    """Return which records could have been seen anywhere on the support."""
    records, support = kernel.likelihood.records, kernel.response.family.support
    if records.truncation is None:
        return np.ones(len(records), dtype=bool)
    return (records.truncation[0] <= support.low - support.discrete) & (
        records.truncation[1] >= support.high
    )


def spread_order(
    kernel: Kernel, spread: Spread, rule: InformationRule, size: int | None = None
) -> float:
    """Return ν, if `size` of the coefficients can wander; by default all."""
    size, of_own, of_rows = (
        kernel.layout.main.size if size is None else size,
        -2 * spread.power,
        -spread.decay,
    )
    whole = of_own + of_rows * size
    growth = {
        None: 0,
        "sum": max(of_own, of_rows),
        "det": whole,
        "independent": of_own if entries(kernel.response).is_flat else whole,
    }[rule.option]
    return counted_weight(kernel) - size - spread.power - rule.power * growth


def _is_safe(response: Response, limit: Limit) -> bool:
    """Say whether it is an end of a composite's chance or threshold, whose prior is integrable."""
    name, family = response.names[limit.place], response.family
    if name == response.threshold:
        return response.domains[limit.place].low > -inf
    return bool(family.holder(name)[0].parts)


def ends_by_rule(
    kernel: Kernel, rule: InformationRule, n_free: int | None = None
) -> list[End] | None:
    """Return the ends toward which mass falls only as a power, or None if no rule holds."""
    response, ends = kernel.response, []
    spread, found = spread_of(response), [e for e in limits(response) if not _is_safe(response, e)]
    is_clear = not any(
        np.isnan(each.fall) or response.domains[each.place].is_line for each in found
    )
    if not is_clear or len({each.place for each in found if each.fall}) > 1:
        return None
    for place, sign, fall, settling, sides in (each for each in found if each.fall < inf):
        domain = response.domains[place]
        # The slope of the log Jacobian, which makes a density of the coordinate.
        jacobian = 1 if np.isinf(domain.high if sign > 0 else domain.low) else -1
        if sides and spread:
            order = spread_order(kernel, spread, rule, n_free) * fall
            ends.append(End(place, sign, order, fall, spread.side))
        elif fall:
            power = 2 * rule.power * (rule.option is not None)
            ends.append(End(place, sign, fall * counted_weight(kernel) + jacobian * (power - 1)))
        else:  # The information falls as the square of the score does.
            power = 2 * rule.power * (rule.option in ("independent", "det"))
            ends.append(End(place, sign, power * (settling + jacobian) - jacobian))
    return ends


def ends_by_profile(kernel: Kernel, peak: Floats) -> list[End]:
    """Return each end where no rule holds, from Laplace's integral over the rest far along it."""
    ends = []
    for place in range(len(kernel.response.v)):
        for sign in (-1, 1):
            point = peak
            found: list[tuple[float, float]] = []
            for _ in range(6):
                point = point + 2.0 * sign * (np.arange(len(peak)) == kernel.size + place)
                point, log_mass, log_spread = _profiled(kernel, point, kernel.size + place)
                if np.isnan(log_mass) and len(found) > 2:  # Lost in rounding; the slope stands.
                    break
                found.append((log_mass, log_spread))
                if not log_mass > found[0][0] - 2000:
                    break
            (first, _), (near, narrow), (far, wide) = ([found[0]] * 2 + found)[-3:]
            order, widening = round((near - far) / 2, 2), max(round((wide - narrow) / 2, 1), 0.0)
            if far > found[0][0] - 2000 and not near - far > 2 * (first - near) > 4:
                ends.append(End(place, sign, order, widening))
    return ends


def _profiled(kernel: Kernel, point: Floats, held: int) -> tuple[Floats, float, float]:
    free = np.arange(len(point)) != held

    def reduced(rest: Floats, with_curvature: bool) -> Local:
        value, gradient, curvature, _ = kernel.local(
            np.insert(rest, held, point[held]), with_curvature
        )
        return Local(value, gradient[free], None if curvature is None else curvature[free][:, free])

    rest = ascend(reduced, point[free], tolerance=1e-6).point
    value, _, curvature, _ = reduced(rest, True)
    assert curvature is not None
    covariance = positive_inverse(curvature)
    log_mass = value + np.linalg.slogdet(covariance)[1] / 2
    log_spread = np.log(covariance.diagonal()[: kernel.layout.main.size].sum()) / 2
    return np.insert(rest, held, point[held]), float(log_mass), float(log_spread)
