"""The parameter values under which a study is imagined: stated, or drawn from a prior."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from lossprior.errors import InputError
from lossprior.inference.solve import solve
from lossprior.numerics.arrays import Floats, named_values
from lossprior.priors.construction import Construction, Settings

MOST_CASES = 100_000
_INSIDE = 1e-15  # Of a domain's end, by which a truth that lies on it is moved inward.


class Truth(NamedTuple):
    """One arm's `values`, with an entry for each case; or else the `prior` to draw them from."""

    values: Mapping[str, Floats]
    prior: Construction | None = None

    def draws(self, count: int, rng: np.random.Generator, case: int = 0) -> dict[str, Floats]:
        """Return the values for as many replications of one case."""
        if self.prior is not None:
            return solve(self.prior, Settings()).checked().sample(count, rng)
        return {name: np.full(count, each[case % len(each)]) for name, each in self.values.items()}


def read_truths(
    given: Sequence[Any], models: Sequence[Construction]
) -> tuple[list[Truth], tuple[int, ...]]:
    """Return each arm's truth, and the shape of the cases. A `Construction` is drawn from."""
    if len(given) != len(models):
        raise InputError(
            f"Give a truth for each of the design's {len(models)} arms, but got {len(given)}."
            if len(models) > 1
            else "Give one truth: a number, or a mapping of the parameters. Several go in an array."
        )
    truths = list(map(_read, given, models))
    try:
        shape = np.broadcast_shapes(*(e.shape for truth in truths for e in truth.values.values()))
    except ValueError:
        raise InputError("The arms' truths are numbers, or arrays that broadcast.") from None
    if not 0 < np.prod(shape) <= MOST_CASES:
        raise InputError(f"Give from 1 to {MOST_CASES:,} truths, not {np.prod(shape):,}.")
    spread = [{k: np.broadcast_to(v, shape).ravel() for k, v in e.values.items()} for e in truths]
    return [Truth(values, each.prior) for values, each in zip(spread, truths, strict=True)], shape


def _read(given: Any, model: Construction) -> Truth:
    names = model.names
    if isinstance(given, Construction):
        if given.names != names or (not model.is_regression and given.model != model.model):
            raise InputError(f"Truths for {model.model} cannot come from one for {given.model}.")
        return Truth({}, given)
    if not isinstance(given, Mapping) and getattr(given, "dtype", None) is not None:
        given = dict(given) if set(getattr(given, "index", ())) == set(names) else given
    if not isinstance(given, Mapping):
        if len(names) > 1:
            raise InputError(f"A truth maps {', '.join(names)} to values, but got {given!r:.60}.")
        given = {names[0]: given}
    values = dict(zip(names, named_values(names, model.entries(given)), strict=True))
    domains = getattr(model.informative, "domains", None) or getattr(model.model, "domains", ())
    for name, domain in zip(names, domains, strict=False):
        value = values[name]
        if not (np.isfinite(value) & (value >= domain.low) & (value <= domain.high)).all():
            raise InputError(f"{name} lies in {domain}, but got {given[name]!r:.60}.")
        value = np.where(value == domain.low, value + _INSIDE * np.maximum(abs(value), 1), value)
        values[name] = np.where(value == domain.high, value - _INSIDE * (abs(value) + 1), value)
    return Truth(values)
