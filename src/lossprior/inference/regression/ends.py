"""How much mass lies toward each end of a regression family's own parameters.

As a spread σ grows, the coefficients can wander as far as σ does, so the mass beyond σ falls as
σ^-ν, with ν the rows that count, less the coefficients, less the growth of the factor.
"""

from math import inf
from typing import NamedTuple

import numpy as np

from lossprior.models.regression.location_scale import Spread, scale_of
from lossprior.models.regression.response import Response
from lossprior.numerics.arrays import Floats
from lossprior.numerics.ascent import Local, ascend, positive_inverse
from lossprior.priors.factor import InformationRule
from lossprior.priors.regression.kernel import Kernel

# Spreads of the families that are not of location and scale.
_SPREADS = {
    "gamma": Spread("shape", -1, 1, 1),
    "inverse_gamma": Spread("shape", -1, 1, -1),
    "negative_binomial": Spread("size", -1, 1, 1),
}
# Parameters in whose limit the family becomes a simpler one; their information falls as θ^-4.
_LIMITS = {"student_t": "df", "negative_binomial": "size"}


class End(NamedTuple):
    """Toward `sign` × infinity in own coordinate `place`, mass falls as exp(-order × distance).

    On the way the coefficients' spread grows as exp(widening × distance).
    """

    place: int
    sign: int
    order: float
    widening: float = 0.0
    side: int = 0


def moments_below(order: float) -> int:
    """Return how many of the first two moments exist, if those below this order do."""
    return int(order > 1 + 1e-7) + int(order > 2 + 1e-7)


def spread_of(response: Response) -> Spread | None:
    """Return the parameter that widens y about the predictor, if one is known to."""
    return scale_of(response) or _SPREADS.get(response.kind or "")


def shrinking(response: Response) -> int | None:
    """Return the place of an own parameter that can put all the mass on the predictor, if any."""
    spread = spread_of(response)
    name = spread.name if spread else "precision" if response.kind == "beta" else None
    if response.family.discrete or name not in response.names:
        return None
    place = response.names.index(name)
    domain = response.domains[place]
    is_stopped = domain.low > 0 if spread and spread.power > 0 else domain.high < inf
    return None if is_stopped else place


def counted_weight(kernel: Kernel) -> float:
    """Return the weight of the rows whose likelihood falls as the spread grows."""
    records, support = kernel.likelihood.records, kernel.response.family.support
    counts = (records.low > support.low) & (records.high < support.high)
    counts |= (records.low > support.low) & (kernel.response.kind == "negative_binomial")
    if records.window is not None:
        counts &= untruncated(kernel)
    return float(records.weights @ counts)


def untruncated(kernel: Kernel) -> np.ndarray:
    """Return which records could have been seen anywhere on the support."""
    records, support = kernel.likelihood.records, kernel.response.family.support
    if records.window is None:
        return np.ones(len(records), dtype=bool)
    return (records.window[0] <= support.low - support.discrete) & (
        records.window[1] >= support.high
    )


def spread_order(
    kernel: Kernel, spread: Spread, rule: InformationRule, size: int | None = None
) -> float:
    """Return ν, if `size` of the coefficients can wander; by default all."""
    size, of_own, of_rows = kernel.size if size is None else size, -2 * spread.power, -spread.decay
    whole = of_own + of_rows * size
    growth = {
        None: 0,
        "sum": max(of_own, of_rows),
        "det": whole,
        "independent": whole if kernel.response.family.discrete else of_own,
    }[rule.option]
    return counted_weight(kernel) - size - spread.power - rule.power * growth


def ends_by_rule(
    kernel: Kernel, rule: InformationRule, n_free: int | None = None
) -> list[End] | None:
    """Return the ends toward which mass falls only as a power, or None for an unknown family."""
    response = kernel.response
    kind, spread = response.kind or "", spread_of(response)
    if set(response.names) - {spread and spread.name, _LIMITS.get(kind)} and kind != "beta":
        return None
    ends = []
    for place, (name, domain) in enumerate(zip(response.names, response.domains, strict=True)):
        stated = {-1: domain.low > 0, 1: domain.high < inf}
        ends += [End(place, sign, 1.0) for sign in (-1, 1) if stated[sign]]
        if spread and name == spread.name and not stated[sign := 1 if spread.power > 0 else -1]:
            size = abs(spread.power)
            order = spread_order(kernel, spread, rule, n_free) / size
            ends.append(End(place, sign, order, 1 / size, spread.side))
        if _LIMITS.get(kind) == name and not stated[1]:
            ends.append(End(place, 1, 4 * rule.power * (rule.option in ("independent", "det")) - 1))
        if kind == "beta":  # Each row's density falls as the precision does.
            growth = 0 if rule.option is None else -2 * rule.power
            ends.append(End(place, -1, kernel.likelihood.records.total + 1 + growth))
    return ends


def ends_by_profile(kernel: Kernel, peak: Floats) -> list[End]:
    """Return each end of a user's family, from Laplace's integral over the rest far along it."""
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
    log_spread = np.log(covariance.diagonal()[: kernel.size].sum()) / 2
    return np.insert(rest, held, point[held]), float(log_mass), float(log_spread)
