"""Whether a regression's density has a finite integral, and if not, why, by name."""

from collections.abc import Callable, Iterable
from math import inf

import numpy as np

from lossprior.inference.existence.directions import Directions
from lossprior.inference.existence.ends import End, binding, counted_weight, untruncated
from lossprior.inference.solution import Propriety
from lossprior.messages import C, FamilyWith
from lossprior.models.regression.limits import shrinking
from lossprior.models.regression.location_scale import tail_index
from lossprior.models.regression.response import Response
from lossprior.numerics.arrays import Floats
from lossprior.priors.factor import InformationRule
from lossprior.priors.regression.factors import Flat, Summed
from lossprior.priors.regression.kernel import Kernel

_ADD_BELIEF = "give a belief about y, with " + C + " above 0"
NO_BELIEF = "With no belief this prior is improper. Add data, or " + _ADD_BELIEF + "."
_FAR, _LEAST_FALL = np.array([20.0, 30.0]), 1e-3  # In a log or a logit; and more than rounding.


def listed(kernel: Kernel, places: Iterable[int]) -> str:
    names = [kernel.names[place] for place in places]
    names = names if len(names) <= 12 else [*names[:11], f"{len(names) - 11} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def collinearity(kernel: Kernel) -> Propriety | None:
    """Refuse columns that no row tells apart."""
    layout = kernel.layout
    places = list(layout.collinear)
    if not places and not isinstance(kernel.factor.default, Flat):
        unseen = layout.unseen_direction(kernel.design)
        places = [] if unseen is None else layout.involved(unseen)
    if not places:
        return None
    if layout.n_rows < layout.size:
        reason = (
            f"There are {layout.size} coefficients, but only {layout.n_rows} rows of predictors."
        )
        return Propriety(False, f"{reason} Add rows, or give a design that varies every column.")
    if len(places) == 1:
        return Propriety(
            False,
            f"The column {listed(kernel, places)} is 0 in every row of the design, so nothing "
            "bears on its coefficient. Add rows in which it varies, or drop the term or the level.",
        )
    return Propriety(
        False,
        f"The columns {listed(kernel, places)} are collinear: one is a combination of the others "
        "in every row, so neither data nor a belief about y can tell their coefficients apart. "
        "Drop one of them from the model, or add rows in which they differ.",
    )


def separation(
    directions: Directions, is_continuous: bool, peak: Callable[[], Floats]
) -> Propriety | None:
    """Refuse a ray of coefficients along which neither the likelihood nor the factor falls."""
    kernel, layout, of_factor = directions.kernel, directions.layout, directions.factor_rates
    falls_both_ways = of_factor is not None and of_factor.up[0] > 0 and of_factor.down[0] > 0
    if falls_both_ways and (layout.size == 1 or not is_continuous):
        return None
    if isinstance(kernel.factor, Summed) and layout.size == 1 and kernel.response.is_binary:
        return None  # With one coefficient the sum is the determinant.
    if directions.is_pinned:
        return None
    up, down = directions.rates
    if of_factor is not None and not is_continuous:
        # Each design row is held on each side by its own likelihood or by its share of the factor.
        rows = kernel.design > 0
        if ((up > 0) | (of_factor.up > 0))[rows].all() and ((down > 0) | (of_factor.down > 0))[
            rows
        ].all():
            return None
    ray = directions.separating(peak() if kernel.likelihood.records.total else None)
    if ray is None:
        return None
    names, moves = listed(kernel, layout.involved(ray)), ray @ layout.columns
    if not kernel.likelihood.records.total:
        return Propriety(False, NO_BELIEF)
    if not np.abs(moves[up + down > 0]).max(initial=0) > 1e-6 * np.abs(moves).max():
        return Propriety(
            False,
            f"Neither the belief nor the data bear on a combination of {names}, so the density is "
            "flat along it. Add rows that vary it, or state the belief at more rows.",
        )
    if of_factor is not None and not is_continuous:
        falls = of_factor.along(moves)[kernel.design > 0]
        if falls.any() and (falls >= 0).all():
            return None
    cause = (
        "The outcomes are separated"
        if kernel.likelihood.records.is_exact.all()
        else ("Only censored rows bear on some coefficients (separation)")
    )
    remedy = "Leave out the continuous design" if falls_both_ways else "Drop the term"
    if kernel.response.family.discrete and of_factor is None:
        remedy = "Use the default information"
    return Propriety(
        None if falls_both_ways else False,
        f"{cause}: the likelihood never falls as {names} go{'es' * (' and ' not in names)} to "
        f"infinity, and this prior does not stop that separation. {remedy}, or "
        + _ADD_BELIEF
        + ".",
    )


def below_threshold(kernel: Kernel) -> Propriety | None:
    """Refuse a row that lies below every threshold in the family's range."""
    response, lowest = kernel.response, kernel.likelihood.records.high.min(initial=inf)
    name = response.threshold
    if name is None or lowest > (domain := response.auxiliary.get(name, response.domain)).low:
        return None
    return Propriety(
        False,
        f"A row lies at or below {lowest:g}, but {name} is held to {domain}. Widen its range with "
        + FamilyWith(None, name)
        + ".",
    )


def free_level(kernel: Kernel) -> Propriety | None:
    """Refuse a density that does not fall as all the rows' predictors move alike."""
    if (level := kernel.layout.level) is None:
        return None
    step = np.pad(level, (0, len(kernel.start) - len(level)))
    points = kernel.start + np.array([-_FAR, _FAR]).reshape(-1, 1) * step
    near, far = kernel.log_density(points, roughly=False).reshape(2, 2).T
    if not (far > near - _LEAST_FALL).any():
        return None
    return Propriety(
        False,
        "No row bounds the intercept: there are no data, or every outcome is at the same end of "
        "its range or censored. Add data, or " + _ADD_BELIEF + ".",
    )


def heavy_end(kernel: Kernel, ends: list[End], size: int) -> Propriety | None:
    """Refuse an own parameter whose mass does not fall toward an end, given `size` coefficients."""
    for end in ends:
        if end.order > 1e-9:
            continue
        name = kernel.names[kernel.size + end.place]
        limit = "infinity" if end.sign > 0 else f"{kernel.response.domains[end.place].low:g}"
        fact = f"The density does not fall fast enough as {name} goes to {limit}"
        if not end.widening:
            return Propriety(False, f"{fact}. Use the default information, or fix or bound {name}.")
        weight = counted_weight(kernel)
        is_cut = not untruncated(kernel).all()
        kind = "above 0" if kernel.response.family.discrete else "uncensored"
        return Propriety(
            None if is_cut else False,
            f"{fact}: with {size} coefficient{'s' * (size != 1)}, c and the rows that are "
            f"{kind}{' and not truncated' * is_cut} need a total weight above "
            f"{weight - end.order / end.widening:g}, but have {weight:g}. Add data, or give a "
            "belief with a larger " + C + ".",
        )
    return None


def perfect_fit(kernel: Kernel, rule: InformationRule) -> Propriety | None:
    """Refuse data on which a continuous family can shrink onto the predictor."""
    response, records = kernel.response, binding(kernel.likelihood)
    if (place := shrinking(response)) is None or not len(records):
        return None
    name = response.names[place]
    if (
        (fault := exact_plane(kernel, name))
        or tail_index(response) == inf
        or not records.is_exact.any()
    ):
        return fault
    targets = np.where(records.is_exact, response.linked(records.low), 0.0)
    return _heavy_ties(kernel, rule, targets, name)


def exact_plane(kernel: Kernel, spread: str) -> Propriety | None:
    """Refuse outcomes that the main predictor fits exactly."""
    response, records = kernel.response, binding(kernel.likelihood)
    exact = records.is_exact
    targets = np.where(exact, response.linked(records.low), 0.0)
    gamma, residuals = kernel.least_squares(targets, records.weights * exact)
    rounding = rounding_of(response, targets[exact])
    if (np.abs(residuals[exact]) <= rounding).all() and (exact.all() or _fits_all(kernel, gamma)):
        return Propriety(
            False,
            f"The predictors fit the outcomes exactly, so the data have no spread from which to "
            f"learn {spread}. Add data, or give a belief that has some spread.",
        )
    return None


def rounding_of(response: Response, targets: Floats) -> float:
    """Return the largest residual that is only the rounding of an exact fit to these values."""
    size = np.abs(targets).max(initial=0) + (response.link != "identity")
    return float(1e-15 * size + (1e-13 * np.ptp(targets) if len(targets) else 0.0))


def _fits_all(kernel: Kernel, gamma: Floats) -> bool:
    """Say whether one predictor passes through the exact rows and inside all the censored ones."""
    records, index, layout = binding(kernel.likelihood), kernel.likelihood.index, kernel.layout.main
    rows = slice(None) if index is None else index
    eta, matrix = layout.predictor(gamma)[rows], layout.columns[:, rows].T
    support = kernel.response.family.support
    low, high = (
        kernel.response.linked(end.clip(support.low, support.high)) - eta
        for end in (records.low, records.high)
    )
    low[records.is_exact] = high[records.is_exact] = 0.0
    return fits_within(matrix, low, high)


def fits_within(matrix: Floats, low: Floats, high: Floats) -> bool:
    """Say whether some coefficients put every row's predictor between its two ends."""
    from scipy.optimize import linprog

    limits, system = np.concatenate([high, -low]), np.vstack([matrix, -matrix])
    finite = np.isfinite(limits)
    limits = limits[finite] / (np.abs(limits[finite]).max(initial=0) or 1.0)
    return bool(linprog(0 * matrix[0], system[finite], limits, bounds=(None, None)).success)


def _heavy_ties(
    kernel: Kernel, rule: InformationRule, targets: Floats, scale: str
) -> Propriety | None:
    """Refuse heavy tails that let the scale shrink onto a plane through many of the rows."""
    records, size = binding(kernel.likelihood), kernel.layout.main.size
    weights = records.weights * records.is_exact
    on_plane = np.sort(weights)[-size:].sum()
    if kernel.layout.level is not None and kernel.layout.offset is None:
        on_plane = max(
            on_plane, np.bincount(np.unique(records.low, return_inverse=True)[1], weights).max()
        )
    reweighted = weights
    for _ in range(
        30 if len(records) < 5000 else 8
    ):  # Reweighting finds a plane that holds half the rows.
        sizes = np.abs(kernel.least_squares(targets, reweighted)[1])
        floor = 1e-9 * np.ptp(targets[weights > 0])
        reweighted = weights / (sizes**2 + np.median(sizes) ** 2 / 4 + floor**2)
    on_plane = max(on_plane, weights @ (sizes <= floor))
    growth = {None: 0, "det": 2 * size + 2}.get(rule.option, 2) * rule.power
    if tail_index(kernel.response) * (weights.sum() - on_plane) > on_plane - size - 1 + growth:
        return None
    return Propriety(
        False,
        f"Rows of weight {on_plane:g}, out of {weights.sum():g}, are fitted exactly, and the "
        f"tails are heavy enough to ignore the rest, so {scale} collapses. Use lighter tails, as "
        "in " + FamilyWith("student_t", "df", "(4, inf)") + ", or add data.",
    )
