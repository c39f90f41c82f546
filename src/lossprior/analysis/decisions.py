"""The action with the least expected loss under a belief."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from math import inf, isfinite
from typing import Any

import numpy as np

from lossprior.analysis.dirichlet import DirichletProcess, whole_belief
from lossprior.beliefs.base import Belief, elementwise
from lossprior.errors import ConvergenceError, InputError
from lossprior.numerics.arrays import Floats

MOST_DIMENSIONS = 20
_FARTHEST = 1e12  # In the belief's spreads. A best action beyond is taken to be at infinity.
_MOST_ATOMS_TRIED = 200


@dataclass(frozen=True)
class _Risk:
    """The expected loss of an action, which is infinite where its positive part diverges."""

    loss: Callable[[Any, Any], Any]
    belief: Belief

    def __call__(self, action: Any) -> float:
        values = elementwise(lambda x: self.loss(action, x))
        # Most losses bend where the outcome meets the action, and a panel's edge there is exact.
        numeric = isinstance(action, int | float | np.number | np.ndarray)
        kinks = np.ravel(action).astype(np.float64) if numeric else np.empty(0)
        risk = self.belief.integral(values, kinks)
        if isfinite(risk):
            return risk
        if isfinite(self.belief.integral(lambda x: np.minimum(values(x), 0), kinks)):
            return inf
        raise InputError(
            f"The action {action!r} has no expected loss: the loss is NaN for some outcomes, or "
            "the expected gain is infinite. Correct the loss, or leave that action out."
        )


def decide(
    loss: Callable[[Any, Any], Any],
    belief: Any,
    actions: Iterable[Any] | None = None,
    bounds: Any = None,
) -> Any:
    """Return the action that minimises the expectation of ``loss(action, x)`` under the belief.

    Parameters
    ----------
    loss : function
        Of one action and an array of outcomes. It may have kinks and jumps.
    belief : belief
        Also a `DirichletProcess`, or a posterior's ``predictive()`` or ``marginal(name)``.
    actions : list, optional
        The choices, of any type. Of equally good ones, the first is returned.
    bounds : (low, high), or a list of such pairs, optional
        The range of a number, or of each of several, which `loss` then receives as an array.

    Examples
    --------
    >>> def cost(stock, demand):
    ...     return np.maximum(stock - demand, 0) + 9 * np.maximum(demand - stock, 0)
    >>> round(decide(cost, {0.5: 100, 0.9: 140}, bounds=(0, 500)), 3)
    140.0
    """
    if not callable(loss):
        raise InputError(f"loss is a function of an action and an outcome, but got {loss!r:.100}.")
    if (actions is None) == (bounds is None):
        raise InputError("Give either actions=[...] or bounds=(low, high), and not both.")
    is_process = isinstance(belief, DirichletProcess)
    risk = _Risk(loss, belief.mean() if is_process else whole_belief(belief, None))
    if actions is not None:
        choices = list(actions) if isinstance(actions, Iterable) else []
        if not choices:
            raise InputError(f"actions must list at least one action, but is {actions!r:.100}.")
        return choices[_least([risk(action) for action in choices])]
    box = _read_bounds(bounds)
    return _best_number(risk, *box.tolist()) if box.ndim == 1 else _best_vector(risk, box)


def _least(risks: Any) -> int:
    if min(risks) == inf:
        raise InputError(
            "Every action tried has an infinite expected loss, as squared loss has under a belief "
            "with no variance. Use a loss that grows more slowly, or a belief with lighter tails."
        )
    return int(np.argmin(risks))


def _read_bounds(bounds: Any) -> Floats:
    try:
        given = np.array(bounds, dtype=object)
        box = np.where(np.equal(given, np.array(None)), [-inf, inf], given).astype(np.float64)
        box = box if box.shape == given.shape else np.empty(0)
    except (TypeError, ValueError):
        box = np.empty(0)
    if box.ndim not in (1, 2) or box.shape[-1] != 2 or not (box[..., 0] < box[..., 1]).all():
        raise InputError(
            f"bounds is a rising pair such as (0, inf), or a list of them, but got {bounds!r:.100}."
        )
    if box.ndim == 2 and len(box) > MOST_DIMENSIONS:
        raise InputError(f"An action can have {MOST_DIMENSIONS} numbers, but this has {len(box)}.")
    return box


def _centre_and_spread(belief: Belief) -> tuple[float, float]:
    lower, centre, upper = belief.ppf([0.1, 0.5, 0.9]).tolist()
    return centre, upper - lower or abs(centre) or 1.0


def _atoms_between(belief: Belief, low: float, high: float) -> Floats:
    """Return values with mass, where the risk can bend or jump, and the floats beside them."""
    atoms = belief.atoms()
    values = atoms.low[atoms.is_exact]
    if belief.discrete:
        points, weights = belief.nodes()
        values = np.append(values, points[weights > 1e-9])
    values = np.unique(values[(values >= low) & (values <= high)])
    values = values[:: len(values) // _MOST_ATOMS_TRIED + 1]
    beside = np.concatenate([values, np.nextafter(values, -inf), np.nextafter(values, inf)])
    return beside[(beside >= low) & (beside <= high)]


def _runs_off(action: Any) -> InputError:
    return InputError(
        f"The expected loss is still falling at {action}, so no action is best. Give finite "
        "bounds, or check the sign of the loss."
    )


def _best_number(risk: _Risk, low: float, high: float) -> float:
    """Scan on the scales of the bounds and of the belief, then polish the best few dips."""
    centre, spread = _centre_and_spread(risk.belief)
    start = low if isfinite(low) else min(centre, high) - _FARTHEST * spread
    stop = high if isfinite(high) else max(centre, low) + _FARTHEST * spread
    ladder = spread * np.geomspace(1, _FARTHEST, 25)[:-1]
    quantiles = risk.belief.ppf(np.linspace(0.01, 0.99, 25))
    scan = [np.linspace(start, stop, 33), quantiles, centre - ladder, centre + ladder]
    grid = np.unique(np.clip(np.concatenate(scan), start, stop))
    grid = grid[np.append(True, np.diff(grid) > 1e-9 * spread) | (grid == stop)]
    risks = np.array([risk(action) for action in grid.tolist()])
    _least(risks)
    padded = np.concatenate([[inf], risks, [inf]])
    dips = np.flatnonzero((risks < padded[:-2]) & (risks <= padded[2:]))
    tried = _atoms_between(risk.belief, start, stop).tolist()
    for dip in dips[np.argsort(risks[dips], kind="stable")[:3]]:
        around = grid[max(dip - 1, 0)], grid[min(dip + 1, len(grid) - 1)]
        tried += [float(grid[dip]), *_polished(risk, float(grid[dip]), *around)]
    found = np.array([risk(action) for action in tried])
    # Of actions that only rounding tells apart, prefer a value or a bound that the user stated.
    best = tried[int((found <= found.min() + 4e-16 * abs(found.min())).argmax())]
    if (low == -inf and best < grid[1]) or (high == inf and best > grid[-2]):
        raise _runs_off(f"{best:g}")
    return best


def _polished(risk: _Risk, action: float, low: float, high: float) -> list[float]:
    from scipy.optimize import minimize_scalar

    width = high - low
    for _ in range(2):  # Its tolerance is relative to the step, so a second pass gains digits.
        with np.errstate(invalid="ignore", over="ignore"):
            action += minimize_scalar(
                lambda step, origin: risk(min(max(origin + step, low), high)),
                bounds=(max(low - action, -width), min(high - action, width)),
                args=(action,),
                method="bounded",
                options={"xatol": 1e-9 * width},
            ).x
        width *= 1e-4
    action, near = float(min(max(action, low), high)), width * 1e4
    return [
        *_atoms_between(risk.belief, max(action - near, low), min(action + near, high)).tolist(),
        action,
    ]


def _best_vector(risk: _Risk, box: Floats) -> Floats:
    """Search the box globally, then run a simplex search again until it gains nothing."""
    from scipy.optimize import direct

    low, high = box.T
    centre, spread = _centre_and_spread(risk.belief)
    steps = np.minimum(high - low, spread) / 4
    starts = [np.clip(np.full(len(box), centre), low + steps, high - steps)]
    if np.isfinite(box).all():
        pairs = [tuple(pair) for pair in box]
        starts.append(direct(risk, pairs, maxfun=150 * len(box), locally_biased=False).x)
    found = [_descended(risk, start, steps, box) for start in starts]
    return found[_least([risk(action) for action in found])]


def _descended(risk: _Risk, action: Floats, steps: Floats, box: Floats) -> Floats:
    from scipy.optimize import minimize

    low, high = box.T
    least = risk(action)
    if least == inf:
        return action

    def penalised(move: Floats, origin: Floats) -> float:
        point = origin + move * steps
        inside = np.clip(point, low, high)
        if (np.abs(move) > _FARTHEST).any() and np.isinf(box).any():
            raise _runs_off(inside)
        # A slope outside the box, where clipping alone would flatten the simplex against a face.
        return risk(inside) + (abs(least) or 1.0) * float(np.abs((point - inside) / steps).sum())

    simplex = np.vstack([np.zeros(len(box)), np.eye(len(box))])
    options = {"xatol": 1e-8, "fatol": inf, "adaptive": len(box) > 2, "maxfev": 1000 * len(box)}
    for attempt in range(30):
        with np.errstate(invalid="ignore"):
            result = minimize(
                penalised,
                simplex[0],
                args=(action,),
                method="Nelder-Mead",
                options=options | {"initial_simplex": simplex * (-0.1 if attempt % 2 else 1)},
            )
        action, before = np.clip(action + result.x * steps, low, high), least
        least = risk(action)
        if attempt and before - least <= 1e-11 * abs(before):
            return action
    raise ConvergenceError(
        f"The search for the best action was still improving at {action}. Give narrower bounds, "
        "or list the actions."
    )
