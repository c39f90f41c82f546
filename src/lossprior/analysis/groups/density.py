"""One prior times each group's likelihood, in a frame of the group's own."""

from typing import Any

import numpy as np

from lossprior.analysis.groups.samples import Samples
from lossprior.catalogue.symmetry import symmetry
from lossprior.inference.sample.space import axis_order
from lossprior.models.loss import Loss, Standardisation, term_groups
from lossprior.models.sums import row_sum, separation
from lossprior.numerics.arrays import Floats
from lossprior.numerics.optimise.peak import Points
from lossprior.priors.one_sample import SamplePrior

_THINNING_TOLERANCE = 1e-7


class GroupDensity:
    """The axes are those of a `Space` without limits, and a point's first dimension is the group.

    Callers silence NumPy's floating-point warnings.

    Attributes
    ----------
    shared
        The loss of the belief and of any earlier rows, which all groups have in common.
    cost
        The rows that are passed over at each node of a grid, and at least 1.
    """

    def __init__(self, prior: SamplePrior, samples: Samples) -> None:
        self.prior, self.family, self.shared = prior, prior.model, prior.loss
        self.order = axis_order(self.family)
        self.frame = frame = _frames(prior, samples)
        records, places = samples.records, np.arange(len(samples.records))
        self._terms, self.cost = [], 1
        for sign, kind, rows, at in term_groups(self.family, records, Standardisation(frame.maps)):
            cells, is_real = samples.padded(places[at])
            taken = places[at][cells]
            owners = samples.owners[taken]
            own = Standardisation(frame.maps, frame.shift[owners], frame.unit[owners])  # type: ignore[index]
            weights = records.weights[taken] * is_real * prior.learning_rate
            term = row_sum(self.family, kind, [own.x(each[cells]) for each in rows], weights)
            self._terms.append((sign, term))
            parts = separation(self.family, kind)
            self.cost += cells.shape[1] * (parts is None or parts.is_nonseparable)

    def _frame_for(self, chosen: Any, like: Any) -> Any:
        shape = (-1, *[1] * (np.ndim(like) - 1))
        maps, *arrays = self.frame
        return Standardisation(maps, *(each[chosen].reshape(shape) for each in arrays))  # type: ignore[index]

    def in_frame(self, v: Points) -> list[Any]:
        """Return the coordinates in the groups' frames, in the family's order."""
        return [v[self.order.index(j)] for j in range(len(v))]

    def coordinates(self, v: Points, chosen: Any) -> list[Any]:
        """Return the family's coordinates."""
        return self._frame_for(chosen, v[0]).outward(self.in_frame(v))

    def _in_shared_frame(self, v: Points, chosen: Any) -> list[Any]:
        # Straight from one frame to the other, so that a large offset costs no digits.
        (maps, shift, unit), target = self._frame_for(chosen, v[0]), self.shared.frame
        return Standardisation(maps, target.x(shift), unit / target.unit).outward(self.in_frame(v))

    def _with_loss(self, total: Any, v: Points, chosen: Any) -> Floats:
        if self.shared.terms:
            total = total + self.shared.in_frame(self._in_shared_frame(v, chosen))
        for sign, term in self._terms:
            value = term(self.in_frame(v), chosen=chosen)
            total = total + value if sign > 0 else total - value
        return np.broadcast_to(total, np.broadcast_shapes(*map(np.shape, v)))

    def log_density(self, v: Points, chosen: Any) -> Floats:
        """Return the log-density of v, short of a constant for each group."""
        u, domains = self.coordinates(v, chosen), self.family.domains
        return self._with_loss(self.prior.factor.log_density_of_coordinates(u, domains), v, chosen)

    def log_kernel(self, v: Points, chosen: Any) -> Floats:
        """Return the log-density of the stated parameters, which is what a mode maximises."""
        factor = self.prior.factor.log_density(self.coordinates(v, chosen))
        return self._with_loss(factor, v, chosen)

    def rounding(self, v: Points, chosen: Any) -> Floats:
        """Return a bound on the rounding error of `log_density`."""
        own = sum(term.with_rounding(self.in_frame(v), chosen)[1] for _, term in self._terms)
        return own + self.shared.with_rounding(self._in_shared_frame(v, chosen))[1]

    def fit_belief(self, probes: Points, chosen: Any, depths: Floats) -> None:
        """Refine the belief's nodes and thin the shared rows, for probes so far below a peak."""
        prior, loss, near = self.prior, self.shared, depths < 12
        if prior.needs_probes and near.any():
            members = [each[near] for each in self.coordinates(probes, chosen)]
            loss = Loss(self.family, prior.measure(members, 1e-6 / max(prior.c, 3)), loss.frame)
        if (held := depths < 25).any():
            inside = [each[held] for each in self._in_shared_frame(probes, chosen)]
            loss = loss.thinned(inside, _THINNING_TOLERANCE * np.exp(depths[held].clip(0) / 2))
        self.shared = loss


def _frames(prior: SamplePrior, samples: Samples) -> Standardisation:
    """Return one frame whose origin and unit are arrays, from each group's quartiles."""
    maps, records = symmetry(prior.model), samples.records
    values = np.where(records.low > prior.model.support.low, records.low, records.high)
    values = np.where(np.isfinite(values), values, 0.0)
    low, middle, high = (values[samples.starts + samples.sizes * k // 4] for k in (1, 2, 3))
    unit = np.abs((high - low) / 1.35 if maps.shifts else middle)
    unit = np.where(unit > 0, unit, prior.loss.frame.unit) if maps.powers else np.ones(len(unit))
    return Standardisation(maps, middle * bool(maps.shifts), unit)  # type: ignore[arg-type]
