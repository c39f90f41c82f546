"""A belief about y, as weighted outcomes at each of some rows of predictors."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import ndtr

from lossprior.beliefs.base import Belief
from lossprior.beliefs.convert import as_belief, as_stated
from lossprior.beliefs.foreign import method_of
from lossprior.beliefs.records import Records
from lossprior.beliefs.wrapped import is_distribution
from lossprior.catalogue import lookup
from lossprior.catalogue.declaration import Range
from lossprior.catalogue.family import Family
from lossprior.errors import InputError
from lossprior.messages import Place
from lossprior.models.belief_loss import belief_for
from lossprior.models.earlier import Earlier
from lossprior.models.regression.design import Design
from lossprior.models.regression.location_scale import is_normal_about_predictor
from lossprior.models.regression.model import Regression
from lossprior.models.regression.rows import Predictors, Rows, Table
from lossprior.models.regression.rules import exact_nodes
from lossprior.numerics.arrays import Floats, floats
from lossprior.numerics.quadrature.thinning import gauss_rule
from lossprior.symbolic.domains import Domain

_N_NODES = 20
_MOST_COUNTS = 200


def _n_nodes(family: Family) -> int:
    """A heavy-tailed loss bends sharply at its centre, so on the whole line it needs more."""
    return 3 * _N_NODES if family.support.low == -np.inf else _N_NODES


def _family_of_belief(model: Regression) -> Family:
    """With `trials`, a belief is about one trial; with `se`, the spread is known."""
    if model.trials is not None:
        return lookup.family("bernoulli")
    return model.family if model.se is None else model.family.given(sd=1)


@dataclass(frozen=True, eq=False)
class Stated:
    """A `Belief` that holds at every x, or a function from a frame to one for each of its rows.

    `where` holds the rows at which it is stated, if they are not the design. `ranges` are those
    outside which its expected loss is infinite.
    """

    model: Regression
    belief: Any
    where: Design | None
    ranges: dict[str, Range]

    @classmethod
    def read(cls, model: Regression, belief: Any, where: Design | None) -> "Stated":
        """Check a user's belief against the model."""
        if callable(belief) and not is_distribution(belief):
            return cls(model, belief, where, {})
        family = _family_of_belief(model)
        # No one sd holds at every row, so a statement that has a spread is completed with its own.
        is_spread = (
            model.se is not None and not as_belief(as_stated(belief), family.support).is_only_a_mean
        )
        checked, ranges = belief_for(model.family if is_spread else family, belief)
        return cls(model, checked, where, ranges)

    def describe(self) -> str:
        """Return the belief in one line."""
        text = self.belief.describe() if isinstance(self.belief, Belief) else "a function of x"
        return text + (f" at {len(self.where.weights)} stated rows" if self.where else "")

    @cached_property
    def common(self) -> Records:
        """A few weighted outcomes under which the loss has the belief's expectation."""
        belief, response = self.belief, self.model.response
        atoms = belief.atoms()
        censored = atoms[~atoms.is_exact]
        if response.degree and not len(censored):
            spread = belief.std() if response.degree == 2 else None
            points, weights = _matching_moments(floats([belief.mean()]), spread)
            return Records.exactly(points[0], weights[0])
        points, weights = exact_nodes(belief)
        if len(points) > _N_NODES:
            points, weights = _shortened(points, weights, self.model)
        return Records.joined([Records.exactly(points, weights), censored])

    def rows(self, frame: Any, predictors: Predictors, weights: Floats) -> Rows:
        """Return the belief at the rows of a frame, with `weights` as each row's worth."""
        if isinstance(self.belief, Belief):
            common = self.common
            low, high, shares = (
                np.tile(each, (len(weights), 1))
                for each in (common.low, common.high, common.weights)
            )
        else:
            low, shares = self._varying(frame)
            high = low
        if self.model.trials is not None and predictors.constant is not None:
            low = high = low * predictors.constant[:, None]
        shares = shares * weights[:, None]
        kept = shares > 0
        index = None if kept.all() and kept.shape[1] == 1 else np.nonzero(kept)[0]
        return Rows(predictors, Records(low[kept], high[kept], shares[kept]), index)

    @np.errstate(all="ignore")
    def _varying(self, frame: Any) -> tuple[Floats, Floats]:
        """Return outcomes and their chances, with a row of each for each row of the frame."""
        stated, count = self.belief(frame.copy()), len(frame)
        family, degree = _family_of_belief(self.model), self.model.response.degree
        support = family.support

        def by_row(values: Any) -> Floats:
            try:
                return np.broadcast_to(floats(values), count)
            except (TypeError, ValueError):
                raise InputError(
                    "A belief function returns one distribution with a parameter value for each of "
                    f"the frame's {count} rows, such as lambda d: stats.norm(2 * d['x'], 1), but "
                    f"gave {stated!r:.80}."
                ) from None

        if not is_distribution(stated):
            if degree != 1:
                belief_for(family, float(by_row(stated)[0]))  # It refuses a mean alone.
            low = high = mean = by_row(stated)
        else:
            low, high = map(
                by_row, stated.support() if callable(stated.support) else stated.support
            )
            mean = by_row(stated.mean()) if degree or self.model.response.needs_mean else 0 * low
            if support.discrete and (by_row(method_of(stated, "ppf")(0.37)) % 1 > 0).any():
                raise InputError(f"The {family.name} family needs a belief about whole numbers.")
            mean = mean if degree else np.where(np.isinf(mean), mean, 0.0)
        spread = by_row(method_of(stated, "var")()) ** 0.5 if degree == 2 else None
        wrong = ~((low >= support.low) & (high <= support.high))
        if wrong.any():
            row = wrong.argmax()
            raise InputError(
                "At "
                + Place("position", [row])
                + f" the belief runs from {low[row]:g} to {high[row]:g}, but the {family.name} "
                f"family has the support {support}. Give a belief inside it."
            )
        if not np.isfinite(mean + (0 if spread is None else spread)).all():
            raise InputError(
                f"The {family.name} family needs the belief to have a finite "
                f"{'variance' if degree == 2 else 'mean'} at every row. Give it lighter tails."
            )
        return _matching_moments(mean, spread) if degree else by_quantiles(stated, count, family)


def _matching_moments(mean: Floats, spread: Any) -> tuple[Floats, Floats]:
    points = mean[:, None] if spread is None else np.stack([mean - spread, mean + spread], 1)
    return points, np.full(points.shape, 1 / points.shape[1])


def by_quantiles(stated: Any, count: int, family: Family) -> tuple[Floats, Floats]:
    """Return outcomes and their chances, a row of each for each of `count` distributions."""
    ppf = method_of(stated, "ppf")
    if family.discrete:
        first, last = (np.broadcast_to(ppf(q), count) for q in (1e-12, 1 - 1e-12))
        width = int((last - first).max()) + 1
        if width <= _MOST_COUNTS:
            points = first + np.arange(float(width))[:, None]
            return points.T, np.broadcast_to(stated.pmf(points), points.shape).T
    scores, shares = np.polynomial.hermite_e.hermegauss(2 * _n_nodes(family) - _N_NODES)
    scores, shares = scores[np.abs(scores) < 7], shares[np.abs(scores) < 7] / shares.sum()
    points = np.broadcast_to(ppf(ndtr(scores[:, None])), (len(scores), count)).T
    support = family.support
    if not family.discrete:
        points = points.clip(np.nextafter(support.low, 1), np.nextafter(support.high, 0))
    return points, np.broadcast_to(shares, points.shape)


@np.errstate(all="ignore")
def _shortened(points: Floats, weights: Floats, model: Regression) -> tuple[Floats, Floats]:
    """Return a Gauss rule in a coordinate in which the loss is smooth and the tails are short."""
    support = model.family.support
    domain = Domain(support.low - support.discrete, support.high + support.discrete)
    coordinates = domain.coordinate(points)
    inside = np.isfinite(coordinates) & (weights > 1e-40)
    coordinates, weights = coordinates[inside], weights[inside]
    if is_normal_about_predictor(model.response):
        nodes, weights = gauss_rule(coordinates, weights, 2)
        return domain.value(nodes), weights
    low, middle, high = np.interp([0.1, 0.5, 0.9], weights.cumsum() / weights.sum(), coordinates)
    width = (high - low) * (0.5 if domain.is_line else 3) or 1.0
    nodes, weights = gauss_rule(
        np.arcsinh((coordinates - middle) / width), weights, _n_nodes(model.family)
    )
    outcomes = domain.value(middle + width * np.sinh(nodes))
    if not support.discrete:
        outcomes = outcomes.clip(np.nextafter(support.low, 1), np.nextafter(support.high, 0))
    return outcomes, weights


@dataclass(frozen=True, eq=False, repr=False)
class JointBelief:
    """Mn of a regression: a stated belief worth `c`, if any, and weighted rows of (x, y).

    It can be given as the belief of another regression on the same columns. `earlier` is the table
    that the rows were read from, if they all came from one.
    """

    stated: Stated | None
    c: float
    tables: tuple[Table, ...]
    earlier: Earlier | None = None

    @property
    def total(self) -> float:
        """The number of observations that it is worth."""
        return self.c + sum(table.records.total for table in self.tables)

    def prior_sample_size(self, c: float) -> "JointBelief":
        """Return the same belief, discounted or raised to `c` observations."""
        factor = c / self.total
        return replace(self, c=self.c * factor, tables=tuple(t.scaled(factor) for t in self.tables))

    def describe(self) -> str:
        """Return the belief in one line."""
        count = sum(len(table.records) for table in self.tables)
        censored = sum(table.records.censored_weight for table in self.tables)
        rows = f"{count} rows" + f" ({censored / (self.total - self.c or 1):.0%} censored)" * bool(
            censored
        )
        parts = [self.stated.describe()] if self.stated else []
        return ", and ".join(parts + [rows] * bool(count))

    def __repr__(self) -> str:
        return f"<belief: {self.describe()}>"
