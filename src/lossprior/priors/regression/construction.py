"""A regression's prior: a model, a factor, a belief and the data so far."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from lossprior.beliefs.base import Belief
from lossprior.catalogue.partitions.base import partition_of
from lossprior.errors import ImproperError, InputError, collected, warn
from lossprior.models.columns import column_names
from lossprior.models.evaluation import setting_variables
from lossprior.models.observed import DataOptions
from lossprior.models.regression import rows as reading
from lossprior.models.regression.belief import JointBelief, Stated
from lossprior.models.regression.design import Design
from lossprior.models.regression.encoding import Encoding
from lossprior.models.regression.frames import as_frame, missing_rows
from lossprior.models.regression.model import Regression
from lossprior.models.regression.partitioned_belief import divided
from lossprior.models.regression.response import Response, response
from lossprior.models.regression.rows import Predictors, Rows, Table
from lossprior.models.regression.stated import needs_rows, read_belief, stand_in
from lossprior.models.regression.syntax import has_dot, right_side
from lossprior.numerics.arrays import Floats
from lossprior.priors.construction import Construction
from lossprior.priors.factor import Factor, InformationRule
from lossprior.priors.regression.kernel import Kernel
from lossprior.priors.regression.partitioned import PartitionedKernel
from lossprior.priors.stated_factor import StatedFactor
from lossprior.symbolic.domains import Domain

_FEW_NODES = 2  # With more at each row, it pays to look for rows that are alike.
NO_ROWS = (
    "A regression's prior depends on its predictors, and there are none yet. Update it with data, "
    "or give Regression(..., design=frame)."
)


@dataclass(frozen=True, eq=False)
class RegressionPrior(Construction):
    """The factor times exp(rate × (c E log f + the data's log-likelihood)).

    Attributes
    ----------
    factor
        A `Factor` takes the coefficients as they are, then the coordinates on `domains`.
    prior_belief
        The belief, scaled to its worth c.
    data, encoded
        Each update's rows, as given and as numbers.
    encoding
        None until some rows have fixed the levels and bases.
    is_held
        Whether the data serve only as the design, as they do in the prior that they updated.
    columns
        The only coefficients that the kernel has, if it is to leave some out.
    """

    model: Regression
    factor: Factor | InformationRule
    prior_belief: JointBelief | None = None
    data: tuple[Table, ...] = ()
    encoded: tuple[Rows, ...] = ()
    encoding: Encoding | None = None
    learning_rate: float = 1.0
    is_held: bool = False
    columns: tuple[int, ...] | None = None
    is_regression = True

    @cached_property
    def response(self) -> Response:
        """The model's response, within the ranges in which the belief's loss is finite."""
        model, stated = self.model, self._stated
        ranges = {} if stated is None else stated.ranges
        for name in (each for each in ranges if each in model.response.further):
            if Domain(*ranges[name]) != model.response.further[name]:
                raise InputError(
                    f"The belief's tails allow {name} only in {Domain(*ranges[name])}, which its "
                    "predictor would leave. Give the belief lighter tails."
                )
        ranges = {name: ends for name, ends in ranges.items() if name in model.response.names}
        if not ranges or partition_of(model):
            return model.response
        further = tuple(model.response.further)
        return response(model.family.given(**ranges), model.link, model.parameter, False, further)

    @property
    def _stated(self) -> Stated | None:
        return self.prior_belief.stated if self.prior_belief else None

    @property
    def _earlier(self) -> tuple[Table, ...]:
        return self.prior_belief.tables if self.prior_belief else ()

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The coefficients, then the family's own parameters; before any rows, the terms."""
        if self.encoding is not None:
            coefficients = tuple(self.encoding.names)
        else:
            terms = right_side(self.model.formula, ("",)) if self.model.formula else ["x0"]
            named = [("", term) for term in terms]
            named += [
                (f"{n}_", term) for n, each in self.model.further for term in right_side(each)
            ]
            labels = (n + ("Intercept" if t == "1" else t.replace("`", "")) for n, t in named)
            coefficients = tuple(filter(None, labels))
        if partition_of(self.model):
            owners = self.encoding and self.encoding.owners
            names = self.model.response.stated_names(coefficients, owners)  # type: ignore[attr-defined]
        else:
            family, own = self.model.family.name, self.response.names
            names = *coefficients, *(f"{family}_{n}" if n in coefficients else n for n in own)
        if self.columns is None:
            return names
        return *(names[j] for j in self.columns), *names[len(names) - len(self.response.v) :]

    @property
    def domains(self) -> tuple[Domain, ...]:
        """Each parameter's domain."""
        own = self.response.stated_domains
        return (Domain(),) * (len(self.names) - len(own)) + own

    def _with_prior_sample_size(self, c: float) -> Construction:
        stated = self.prior_belief
        return replace(self, prior_belief=stated.prior_sample_size(c) if stated and c else None)

    @property
    def prior_sample_size(self) -> float:
        return float(f"{self.prior_belief.total:.14g}") if self.prior_belief else 0.0

    @property
    def n(self) -> float:
        return 0.0 if self.is_held else float(sum(table.records.total for table in self.data))

    @property
    def belief(self) -> JointBelief | None:
        before = self.prior_belief or JointBelief(None, 0.0, ())
        now = before
        if self.data and not self.is_held:
            now = replace(before, tables=before.tables + self.data, earlier=None)
        return now if now.total else None

    def updated(self, data: Any, options: DataOptions, learning_rate: float | None = None) -> Self:
        self = self.with_earlier_read(data, options)
        model, encoding = self.model, self.encoding
        is_fixed = encoding is not None and (bool(self.data) or model.design is not None)
        if self._stated and callable(self._stated.belief) and model.formula and column_names(data):
            data = as_frame(data)  # The function may read any column.
        table = reading.read_table(model, data, options, encoding.dot if encoding else None)
        rate = self.learning_rate if learning_rate is None else learning_rate
        if not len(table.records):
            return replace(self, learning_rate=rate)
        model, belief, (*seen, table) = divided(model, self.prior_belief, (*self.data, table))
        is_redivided = model is not self.model
        if is_redivided or seen or belief:
            self = replace(self, model=model, prior_belief=belief, data=tuple(seen))
        if encoding is None or not is_fixed:
            frames = [*(each.frame for each in self._earlier), table.frame]
            dot = encoding.dot if encoding else reading.dot_columns(model, table.frame, options)
            encoding = self.trimmed(reading.learnt(model, frames, dot), table)
            encoding.warn_of_lone_levels()
        elif not encoding.is_whole:  # These rows may bring a listed level, or fill a cell.
            encoding = self.trimmed(encoding, table)
        encoded, before = self.encoded, self.encoding or encoding
        if is_redivided or (encoding.names, encoding.used) != (before.names, before.used):
            encoded = tuple(reading.encode_table(model, encoding, each) for each in self.data)
        rows = reading.encode_table(model, encoding, table)
        caution = model.family.declaration.if_binary
        if caution and np.array_equal(np.unique(table.records.low), [0, 1]):
            warn(caution)
        return replace(
            self,
            data=(*self.data, table),
            encoded=(*encoded, rows),
            encoding=encoding,
            learning_rate=rate,
        ).checked(table, rows)

    def with_earlier_read(self, data: Any, options: DataOptions) -> Self:
        joint = self.prior_belief
        earlier = joint and joint.earlier and joint.earlier.named_by(data, options)
        if not (joint and earlier):
            return self
        belief = read_belief(self.model, earlier.data, joint.total, None, earlier.options)
        # A dot in the formula must now leave out the columns that were named.
        encoding = (
            self.encoding
            if self.data
            else regression_prior(self.model, InformationRule(), belief).encoding
        )
        return replace(self, prior_belief=belief, encoding=encoding)

    def trimmed(self, encoding: Encoding, *tables: Table) -> Encoding:
        """Leave out the columns on which no row bears, unless a stated prior is about one."""
        places = (self.model.design, self._stated.where if self._stated else None)
        every: tuple[Any, ...] = (*filter(None, places), *self._earlier, *self.data, *tables)
        fewer = encoding.over([each.frame for each in every])
        is_joint = getattr(self.factor, "joint", None) is not None
        is_kept = not is_joint and fewer.keeps(getattr(self.factor, "distributions", ()))
        return fewer if is_kept else encoding.whole

    def checked(self, table: Table | None = None, rows: Rows | None = None) -> Self:
        """Return the construction, after refusing a belief or a design that its rows do not fit."""
        stated = self._stated
        if self.encoding is None or self.model.labels == ():
            return self
        if table is None or rows is None or len(self.data) == 1:
            _ = self.loss_rows, self.design_rows
        elif stated and stated.where is None and self.model.design is None:
            stated.rows(table.frame, rows.predictors, table.records.weights)
        if isinstance(self.factor, Factor):
            return replace(self, factor=self.factor.over(self.names, self.domains))
        return self

    def on_columns(self, columns: Sequence[int], factor: Factor | InformationRule) -> Self:
        """Return the regression on only these coefficients, and with this factor."""
        fewer = replace(self, columns=tuple(columns), factor=factor)
        if isinstance(factor, Factor):
            return replace(fewer, factor=factor.over(fewer.names, fewer.domains))
        return fewer

    def as_prior(self) -> Construction:
        return replace(self, prior_belief=self.belief, data=(), encoded=())

    def split_from(self, posterior: Self) -> tuple[Construction, Construction]:
        seen = 0 if self.is_held else len(self.data)
        new = replace(posterior, data=posterior.data[seen:], encoded=posterior.encoded[seen:])
        # The earlier rows become part of the belief, and the new ones serve only as its design.
        return replace(new, prior_belief=self.belief, is_held=True), replace(new, prior_belief=None)

    @property
    def is_stated(self) -> bool:
        return isinstance(self.factor, Factor) and self.factor.is_stated

    def before_data(self) -> Self:
        return replace(self, is_held=True)

    @cached_property
    def _earlier_rows(self) -> list[Rows]:
        assert self.encoding is not None
        return [reading.encode_table(self.model, self.encoding, table) for table in self._earlier]

    def _encoded(self, design: Design, role: str) -> Predictors:
        assert self.encoding is not None
        frame, trials = design.frame, self.model.trials
        if role == "where" and isinstance(trials, str):  # The belief is about one trial anyway.
            lacking = set(setting_variables(trials, frame)).difference(frame.columns)
            frame = frame.assign(**dict.fromkeys(lacking, 1))
        return reading.encode(self.model, self.encoding, frame, role)

    @cached_property
    def _design(self) -> list[tuple[Any, Predictors, Floats]]:
        """The design's frames, their numbers, and weights that sum to 1 over them all."""
        is_constant = not self.data and not self._earlier
        if (
            design := self.model.design or (stand_in(self.model) if is_constant else None)
        ) is not None:
            return [(design.frame, self._encoded(design, "design"), design.weights)]
        tables, encoded = (*self._earlier, *self.data), (*self._earlier_rows, *self.encoded)
        total = sum(table.records.total for table in tables)
        return [
            (table.frame, rows.predictors, table.records.weights / total)
            for table, rows in zip(tables, encoded, strict=True)
        ]

    @property
    def design_rows(self) -> list[tuple[Predictors, Floats]]:
        """The design, m(x), as rows with weights that sum to 1 over them all."""
        return [(predictors, weights) for _, predictors, weights in self._design]

    def believed_rows(self, where: Design | None, c: float) -> list[tuple[Any, Predictors, Floats]]:
        """Return the frames at which a belief holds, their numbers, and each row's share of c."""
        places = self._design
        if where is not None:
            places = [(where.frame, self._encoded(where, "where"), where.weights)]
        if self.model.trials is not None:  # Then c counts trials.
            c /= sum(float(shares @ np.asarray(part.constant)) for _, part, shares in places) or 1.0
        return [(frame, part, c * shares) for frame, part, shares in places]

    @cached_property
    def belief_rows(self) -> list[Rows]:
        """The belief as weighted rows: quadrature nodes for a stated one, and any earlier rows."""
        stated = self._stated
        if stated is None or self.prior_belief is None:
            return self._earlier_rows
        places = self.believed_rows(stated.where, self.prior_belief.c)
        if isinstance(stated.belief, Belief) and len(stated.common) > _FEW_NODES:
            places = [(frame, part, part.merged(shares)) for frame, part, shares in places]
        nodes = [stated.rows(*each) for each in places]
        return [*self._earlier_rows, *nodes]

    @property
    def loss_rows(self) -> list[Rows]:
        """The belief and the data as weighted rows, before any learning rate."""
        return [*(() if self.is_held else self.encoded), *self.belief_rows]

    @property
    def has_no_rows(self) -> bool:
        """Whether the model reads columns, and neither data nor a design has given any."""
        is_given = self.data or self._earlier or self.model.design
        return not is_given and needs_rows(self.model, None)

    def new_rows(self, new: Any) -> Predictors:
        """Return a user's new rows as numbers; by default, the rows observed or the design."""
        assert self.encoding is not None
        if new is None:
            if self.has_no_rows:
                raise InputError("There are no rows yet. Give those to predict at, as new.")
            parts = [rows.predictors for rows in self.encoded] or [p for p, _ in self.design_rows]
            return Predictors.joined(parts).collapsed()
        return reading.read_new(self.model, self.encoding, new)

    @cached_property
    @np.errstate(all="ignore")
    def kernel(self) -> Kernel:
        """The density, in a form for computing with."""
        if self.encoding is None:
            raise ImproperError(NO_ROWS)
        loss, rate = self.loss_rows, self.learning_rate
        if rate != 1:
            loss = [rows._replace(records=rows.records.scaled(rate)) for rows in loss]
        design = self.design_rows
        kernel = self._kernel_on(loss, design)
        where = self._stated and self._stated.where
        if where and kernel.layout.unseen_direction(kernel.design) is not None:
            # The design alone gives no information on some coefficient, so the belief's rows join
            # it. They weigh about one row whatever c is, so a mixture's parts share the factor.
            share = 1 / (2 + sum(table.records.total for table in self.data))
            joined = [(part, weights * (1 - share)) for part, weights in design]
            joined.append((self._encoded(where, "where"), where.weights * share))
            return self._kernel_on(loss, joined)
        return kernel

    def _kernel_on(self, loss: list[Rows], design: list[tuple[Predictors, Floats]]) -> Kernel:
        parts: Any = self.response, self.names, loss, design, self.factor, self.columns
        if not partition_of(self.model):
            return Kernel(*parts)
        # A stated belief is at risk as one row is, so that c does not change the factor.
        count, c = len(self._earlier), self.prior_belief.c if self.prior_belief else 0.0
        stated = (e._replace(records=e.records.scaled(1 / c)) for e in self.belief_rows[count:])
        return PartitionedKernel(*parts, at_risk=[*self.encoded, *self._earlier_rows, *stated])  # type: ignore[misc]

    @np.errstate(all="ignore")
    def log_kernel(self, values: Any) -> Floats:
        return self.kernel.log_kernel(values)

    def formula(self, latex: bool = False) -> str:
        factor, rate = self.factor, "" if self.learning_rate == 1 else f"{self.learning_rate:g} × "
        total = f"{rate}{self.prior_sample_size + self.n:g}"
        if isinstance(factor, Factor):
            front = r"\pi(\theta)" if latex else "π(θ)"
        elif factor.option is None:
            front = "1"
        else:
            front = rf"J(\theta)^{{{factor.power:g}}}" if latex else f"J(θ)^{factor.power:g}"
        if not self.prior_sample_size + self.n:
            return front
        if latex:
            return rf"{front} \exp\{{{total}\, E_{{M_n}} \log f(y \mid x, \theta)\}}"
        return f"{front} · exp({total} · E log f(y | x, θ))"

    def facts(self) -> dict[str, str]:
        facts = {"model": self.model.name, "prior": self.factor.describe()}
        for name, ends in self.response.family.ranges.items():
            facts["model"] += f", {name} in {Domain(*ends)}"
        if self.encoding is not None and not self.encoding.is_whole:
            facts["left out"] = self.encoding.left_out()
        if self.prior_belief:
            facts["belief"] = (
                f"{self.prior_belief.describe()}, worth c = {self.prior_sample_size:g}"
            )
        if self.n:
            censored = sum(table.records.censored_weight for table in self.data)
            dropped = sum(table.n_dropped for table in self.data)
            facts["data"] = (
                f"n = {self.n:,.10g}"
                + f", {censored:,.10g} censored" * bool(censored)
                + f", {dropped} dropped for missing values" * bool(dropped)
            )
        return facts


def _wholly_stated(prior: RegressionPrior) -> RegressionPrior | None:
    """Return the prior with its coefficients fixed, if each is stated and needs no rows."""
    model = prior.model
    if model.labels == ():
        return None
    if not prior.is_stated or prior.prior_belief or not model.formula or has_dot(model.formula):
        return None
    try:
        with collected():
            encoding = reading.learnt(model, [stand_in(model).frame], ())
            whole = replace(prior, encoding=encoding).checked()
    except InputError:  # The names are a factor's levels, say, which only rows can give.
        return None
    is_whole = isinstance(whole.factor, StatedFactor) and whole.factor.is_proper
    return whole if is_whole and not (encoding.levels or any(encoding.state.values())) else None


def regression_prior(
    model: Regression, factor: Factor | InformationRule, belief: JointBelief | None = None
) -> RegressionPrior:
    """Return the prior before any data."""
    model, belief, _ = divided(model, belief, ())
    frames = [table.frame for table in belief.tables] if belief else []
    if model.design is not None:
        frames = [model.design.typical]
    elif not frames and model.formula is not None and not needs_rows(model, belief):
        frames = [stand_in(model).frame]
    if not frames:
        prior = RegressionPrior(model, factor, belief)
        return _wholly_stated(prior) or prior
    dot = reading.dot_columns(model, frames[0])
    if model.formula is not None:
        missing = missing_rows(
            frames[0], Encoding(model.formula, dot, further=model.further).variables
        )
        frames[0] = frames[0][~missing]  # Encoding the design then refuses these rows by name.
    prior = RegressionPrior(model, factor, belief)
    return replace(prior, encoding=prior.trimmed(reading.learnt(model, frames, dot))).checked()
