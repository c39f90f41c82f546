"""A prior for one sample from one family: a factor, a belief worth c, and the rows so far."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import inf
from typing import Any, Self, cast

import numpy as np

from lossprior.beliefs.base import Belief
from lossprior.beliefs.mixture import Updated, updated
from lossprior.beliefs.records import Records
from lossprior.catalogue import lookup
from lossprior.catalogue.declaration import Range
from lossprior.catalogue.family import Family
from lossprior.catalogue.kernels import kernels
from lossprior.errors import InputError, warn
from lossprior.messages import FamilyWith, Keyword
from lossprior.models.belief_loss import belief_for, outcome_of
from lossprior.models.columns import column_names
from lossprior.models.earlier import Earlier, Unread
from lossprior.models.loss import Loss
from lossprior.models.observed import DataOptions, observe
from lossprior.models.summarised import Summarised
from lossprior.models.sums import separation
from lossprior.numerics.arrays import Floats
from lossprior.numerics.distributions.support import BINARY
from lossprior.priors.composite import information_factor
from lossprior.priors.construction import Construction, OneSample
from lossprior.priors.factor import Factor
from lossprior.priors.formula import sample_formula
from lossprior.priors.information_factor import InformationFactor
from lossprior.priors.ties import needs_tie, ordering
from lossprior.symbolic.domains import Coordinates, Domain
from lossprior.symbolic.numpy_code import compiled

_MOST_PROBES = 64


@dataclass(frozen=True, eq=False)
class SamplePrior(OneSample):
    """factor(θ) x exp(learning_rate x (c E log f(X | θ) + the rows' log-likelihood)).

    `cuts` holds the ranges outside which the belief's loss is infinite. `earlier` is the table
    that the belief was read from, if any.
    """

    model: Family
    factor: Factor
    stated_belief: Belief | None = None
    c: float = 0.0
    cuts: Mapping[str, Range] = field(default_factory=dict)
    records: Records = field(default_factory=Records.exactly)
    n_dropped: int = 0
    learning_rate: float = 1.0
    earlier: Earlier | None = None
    is_summarised: bool = False

    def __post_init__(self) -> None:
        family = self.model
        if family.unset:
            raise InputError(
                f"The {family.name} family needs its {family.unset[0]}, as in "
                + FamilyWith(
                    family.name if family.is_built_in else None, str(family.unset[0]), "10"
                )
                + "."
            )
        if getattr(family.declaration.partition, "labels", None) is not None:
            lookup.family("ordinal")  # Its refusal says that it is for a regression.
        if not family.names:
            raise InputError(f"Every parameter of {family} is fixed. Leave one free to learn.")
        if family.declaration.by_cause and hasattr(self.factor, "is_tied"):
            is_tied = needs_tie(family, self._with_causes)
            if is_tied != self.factor.is_tied:
                object.__setattr__(self, "factor", replace(cast(Any, self.factor), is_tied=is_tied))

    @property
    def n(self) -> float:
        return self.records.total

    @cached_property
    def belief(self) -> Belief | None:
        if not len(self.records):
            return self.stated_belief
        return updated(self.stated_belief, self.c, self.records, self.model.discrete)

    def updated(self, data: Any, options: DataOptions, learning_rate: float | None = None) -> Self:
        self = self.with_earlier_read(data, options)
        if isinstance(self.stated_belief, Unread):
            _ = self.stated_belief.inner
        if isinstance(data, Summarised):
            self = replace(self, is_summarised=self.is_summarised or self.model.support != BINARY)
            data, options = _standing_for(data, self.model, options)
        observed = observe(data, outcome_of(self.model), options)
        records = Records.joined([self.records, observed.records])
        self = self.divided(records)
        if self.c and len(records) and (records.high == inf).all():
            warn("Every row is censored, so the answer rests on the belief.")
        return self._with_rows(observed.n_dropped, learning_rate, records=records)

    def divided(self, records: Records) -> Self:
        """Return the prior with any cuts that these rows' events are to choose."""
        before = self.model.declaration.partition
        if (
            before is None
            or (family := before.over(records).family).declaration.partition == before
        ):
            return self
        if type(self.factor) is not InformationFactor or self.model != before.family:
            raise InputError("A rate is that of its interval, so give the cuts before stating any.")
        belief = self.stated_belief and belief_for(family, self.stated_belief)[0]
        factor = replace(self.factor, family=family)
        return replace(self, model=family, factor=factor, stated_belief=belief)

    def with_earlier_read(self, data: Any, options: DataOptions) -> Self:
        earlier = self.earlier and self.earlier.named_by(data, options)
        if earlier is None:
            return self
        belief = earlier_belief(self.model, earlier.data, earlier.options)
        return replace(self, stated_belief=belief, earlier=earlier)

    def as_prior(self) -> Construction:
        return replace(cast(SamplePrior, super().as_prior()), earlier=None)

    def _with_prior_sample_size(self, c: float) -> Construction:
        if c:
            return replace(self, c=c)
        return replace(self, c=0.0, stated_belief=None, cuts={}, earlier=None)

    def split_from(self, posterior: Self) -> tuple[Construction, Construction]:
        rows = posterior.records[len(self.records) :]
        return self, SamplePrior(self.model, self.factor, records=rows)

    @property
    def is_stated(self) -> bool:
        return self.factor.is_stated

    def before_data(self) -> Self:
        return replace(self, records=Records.exactly(), n_dropped=0, is_summarised=False)

    @cached_property
    def atoms(self) -> Records:
        """The belief's own atoms and the rows, with their weights in the loss."""
        records = self.records
        if self.stated_belief is not None:
            records = Records.joined([self.stated_belief.atoms().scaled(self.c), records])
        return records if self.learning_rate == 1 else records.scaled(self.learning_rate)

    def measure(self, probes: Coordinates | None = None, tolerance: float = 1e-10) -> Records:
        """Return `atoms` and nodes for the rest of the belief, refined for the members `probes`."""
        if self.stated_belief is None:
            return self.atoms
        family, parts = self.model, separation(self.model, "density")
        assert parts is not None
        density = kernels(family).log_density
        if probes is None:  # The rule must find any jumps between intervals.
            jumps = getattr(family.declaration.partition, "holding", None)
            x, weights = self.stated_belief.nodes(jumps)
        else:
            columns = [np.reshape(each, (-1, 1)) for each in probes]
            x, weights = self.stated_belief.nodes(lambda x: density(x, columns), tolerance)
        if parts.is_nonseparable and all(each.kind != "log_sum" for each in parts.statistics):
            # Such a loss grows slowly, and its farthest nodes could only overflow.
            x, weights = x[weights > 1e-40], weights[weights > 1e-40]
        weights = weights * (self.c * self.learning_rate)
        return Records.joined([Records.exactly(x, weights)[weights > 0], self.atoms])

    @property
    def needs_probes(self) -> bool:
        """Whether the belief's usual nodes may be too coarse for some members of the family."""
        parts = separation(self.model, "density")
        assert parts is not None
        return self.stated_belief is not None and any(
            each.needs and each.kind != "log_sum" for each in parts.statistics
        )

    @cached_property
    @np.errstate(all="ignore")
    def loss(self) -> Loss:
        """The log-likelihood of the belief and the rows together."""
        return Loss(self.model, self.measure())

    @cached_property
    def limits(self) -> dict[str, Range]:
        """The range of each parameter that the family, the belief or the factor confines."""
        limits: dict[str, Range] = {}
        for source in (self.model.ranges, self.cuts, self.factor.limits):
            for name, (low, high) in source.items():
                earlier = limits.get(name, (-inf, inf))
                limits[name] = max(low, earlier[0]), min(high, earlier[1])
        return limits

    @property
    def conditions(self) -> tuple[Any, ...]:
        """Expressions in the parameters that must be positive."""
        return (*self.factor.conditions, *(ordering(self.model) if self.is_ordered else ()))

    @property
    def is_ordered(self) -> bool:
        """Whether nothing but their order tells a composite's like parts apart."""
        return not (self._with_causes.causes_or_masked() >= 0).any()

    @property
    def _with_causes(self) -> Records:
        """The rows that may name their causes, with any that now count as belief."""
        earlier = [self.stated_belief.records] if isinstance(self.stated_belief, Updated) else []
        return Records.joined(
            [each for each in (*earlier, self.records) if each.causes is not None]
        )

    @cached_property
    def extremes(self) -> tuple[float, float]:
        """The support must start below the first of these, and end above the second."""
        low, high = self.stated_belief.span() if self.stated_belief else (inf, -inf)
        return float(self.atoms.high.min(initial=low)), float(self.atoms.low.max(initial=high))

    @np.errstate(all="ignore")
    def log_kernel(self, values: Sequence[Floats]) -> Floats:
        family, u = self.model, self.model.coordinates(values)
        inside = np.all(np.broadcast_arrays(*map(np.isfinite, u)), axis=0)
        for name, (low, high) in self.limits.items():
            value = values[self.names.index(name)]
            inside = inside & (value >= low) & (value <= high)
        for condition in self.conditions:
            inside = inside & (compiled(family.symbols, condition)(*values) > 0)
        if family.conditions:
            low, high = family.bounds(u)
            inside = inside & (low <= self.extremes[0]) & (high >= self.extremes[1]) & (low < high)
        loss = self.loss
        if self.needs_probes and inside.any():
            chosen = np.flatnonzero(inside)
            chosen = chosen[:: len(chosen) // _MOST_PROBES + 1]
            loss = Loss(
                family, self.measure([np.broadcast_to(e, inside.shape).flat[chosen] for e in u])
            )
        total = np.where(inside, np.fmax(self.factor.log_density(u) + loss(u), -inf), -inf)
        return np.where(np.any(np.isnan(np.broadcast_arrays(*values)), axis=0), np.nan, total)

    def formula(self, latex: bool = False) -> str:
        return sample_formula(self.model, self.factor, self.measure(), latex)

    def facts(self) -> dict[str, str]:
        facts = {"model": repr(self.model), "factor": self.factor.describe()}
        if self.stated_belief is not None:
            facts["belief"] = f"{self.stated_belief.describe()}, worth c = {self.c:g}"
        if self.cuts:
            facts["cut"] = ", ".join(f"{k} in {Domain(*ends)}" for k, ends in self.cuts.items())
        rows = describe_rows(self.records, self.n_dropped)
        return facts | self._data_facts(
            f"n = {self.n:,.10g}, summarised" if self.is_summarised else rows
        )


def _standing_for(data: Summarised, family: Family, options: DataOptions) -> tuple[Any, Any]:
    if any(each is not None for each in vars(options).values()):
        raise InputError("A summary has no rows to censor, truncate or weigh. Give it alone.")
    rows = data.rows_for(family)
    return rows.low, DataOptions(weights=rows.weights)


def describe_rows(records: Records, n_dropped: int = 0) -> str:
    """Return the count of the rows, and of those that are censored, truncated or dropped."""
    truncated = (
        0
        if records.truncation is None
        else records.weights @ np.isfinite(records.truncation).any(0)
    )
    counts = {
        "censored": records.censored_weight,
        "truncated": truncated,
        "more dropped for a missing value": n_dropped,
    }
    details = ", ".join(f"{count:,.10g} {label}" for label, count in counts.items() if count)
    rows = f", by the weights of {len(records):,} rows" * (records.total != len(records))
    return f"n = {records.total:,.10g}" + f" ({details})" * bool(details) + rows


def earlier_belief(family: Family, data: Any, options: DataOptions) -> Belief:
    """Return rows, which are read as an update's are, as a belief."""
    spare = [name for name in column_names(data) or () if name not in options.variables(data)]
    if options.column is None and len(spare) > 1:
        listed = ", ".join(map(repr, spare[:40]))
        return Unread(
            "Say which column holds its values, with "
            + Keyword("column")
            + f". There are: {listed}."
        )
    records = observe(data, outcome_of(family), options).records
    if not len(records):
        raise InputError("The belief has no rows. Give at least one, or leave the belief out.")
    return belief_for(family, updated(None, 0, records, family.discrete))[0]


def match_loss(
    model: Any,
    belief: Any,
    c: float,
    option: str | None,
    power: float,
    options: DataOptions | None = None,
) -> SamplePrior:
    """Return the loss-matching prior for a family. With c = 0 the belief is never looked at.

    With `options`, the belief is earlier rows, and they say how to read them.
    """
    family = lookup.family(model)
    prior = SamplePrior(family, information_factor(family, option, power))
    if c == 0:
        return prior
    if isinstance(belief, Summarised):
        rows = _standing_for(belief, family, options or DataOptions())
        return SamplePrior(family, prior.factor, earlier_belief(family, *rows), c)
    if options is not None:
        stated, earlier = earlier_belief(family, belief, options), Earlier.of(belief, options)
        return SamplePrior(family, prior.factor, stated, c, earlier=earlier)
    stated, cuts = belief_for(family, belief)
    return SamplePrior(family, prior.factor, stated, c, cuts)
