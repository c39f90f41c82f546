"""The loss-matching prior for the multivariate normal, which is normal-inverse-Wishart."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import inf, log, pi
from typing import Any, Self

import numpy as np

from lossprior.beliefs.vector import VectorBelief, moments_of
from lossprior.catalogue.vector import MultivariateNormal, NormalMember
from lossprior.errors import InputError
from lossprior.messages import FamilyWith
from lossprior.models.columns import column_names
from lossprior.models.observed import DataOptions
from lossprior.models.vector_rows import read_rows
from lossprior.numerics.arrays import Floats
from lossprior.priors.construction import Construction, OneSample

UNKNOWN_DIMENSION = (
    "The dimension is not known yet. Give a belief or data, or "
    + FamilyWith("multivariate_normal", "dimension", "...")
    + "."
)


@dataclass(frozen=True, eq=False)
class NormalVectorPrior(OneSample):
    """det(cov) ** -`exponent`, times the likelihood of the belief and the rows."""

    model: MultivariateNormal
    option: str | None
    power: float
    stated_belief: VectorBelief | None = None
    c: float = 0.0
    rows: Floats = field(default_factory=lambda: np.empty((0, 0)))
    weights: Floats = field(default_factory=lambda: np.empty(0))
    columns: tuple[Any, ...] | None = None
    n_dropped: int = 0
    learning_rate: float = 1.0

    @property
    def n(self) -> float:
        return float(self.weights.sum())

    @property
    def total(self) -> float:
        """The weight of the whole loss."""
        return self.learning_rate * (self.c + self.n)

    @property
    def exponent(self) -> float:
        """The factor is det(cov) to minus this power."""
        size = self.model.dimension or 0
        return self.power * {"independent": size + 1, "det": size + 2, None: 0}[self.option]

    @cached_property
    def belief(self) -> VectorBelief | None:
        if not self.n:
            return self.stated_belief
        if self.stated_belief is None:
            return VectorBelief(None, 0.0, self.rows, self.weights, self.columns)
        return replace(
            self.stated_belief.joined(self.rows, self.weights, self.c), columns=self.columns
        )

    def updated(self, data: Any, options: DataOptions, learning_rate: float | None = None) -> Self:
        new = read_rows(data, options, self.model.dimension, self.columns)
        size = new.values.shape[1]
        return self._with_rows(
            new.n_dropped,
            learning_rate,
            model=self.model.given(dimension=size),
            rows=np.concatenate([self.rows.reshape(-1, size), new.values]),
            weights=np.append(self.weights, new.weights),
            columns=self.columns or new.columns,
        )

    def split_from(self, posterior: Self) -> tuple[Construction, Construction]:
        new = slice(len(self.weights), None)
        rows, weights = posterior.rows[new], posterior.weights[new]
        return self, replace(posterior, stated_belief=None, c=0.0, rows=rows, weights=weights)

    def before_data(self) -> Self:
        return replace(self, rows=self.rows[:0], weights=self.weights[:0], n_dropped=0)

    def entries(self, values: Mapping[str, Any]) -> Mapping[str, Any]:
        if self.model.dimension is None:
            raise InputError(UNKNOWN_DIMENSION)
        return self.model.entries(values)

    def member(self, values: Sequence[Floats]) -> NormalMember:
        """Return the family at parameter values."""
        size, stacked = self.model.dimension or 0, np.stack(np.broadcast_arrays(*values), axis=-1)
        cov, (i, j) = np.empty((*stacked.shape[:-1], size, size)), np.triu_indices(size)
        cov[..., i, j] = cov[..., j, i] = stacked[..., size:]
        return NormalMember(self.model, stacked[..., :size], cov)

    @np.errstate(all="ignore")
    def log_kernel(self, values: Sequence[Floats]) -> Floats:
        member = self.member(values)
        sd, correlation = member.std(), member.corr()
        size, usable = sd.shape[-1], np.asarray(np.isfinite(correlation).all(axis=(-1, -2)))
        eigenvalues, axes = np.linalg.eigh(np.where(usable[..., None, None], correlation, 0.0))
        log_det = np.log(eigenvalues).sum(-1) + 2 * np.log(sd).sum(-1)
        total = -self.exponent * log_det
        if self.belief is not None:
            gap = member.mean() - self.belief.mean()
            scatter = self.belief.cov() + gap[..., :, None] * gap[..., None, :]
            axes = axes / sd[..., :, None]
            distance = (
                np.einsum("...ji,...jk,...ki->...i", axes, scatter, axes) / eigenvalues
            ).sum(-1)
            total = total - self.total * (size * log(2 * pi) + log_det + distance) / 2
        total = np.where(eigenvalues[..., 0] > 0, total, -inf)
        return np.where(np.isnan(np.broadcast_arrays(*values)).any(axis=0), np.nan, total)

    def formula(self, latex: bool = False) -> str:
        power = f"{-self.exponent - self.total / 2:g}" if self.model.dimension else "-k"
        factor = rf"|\Sigma|^{{{power}}}" if latex else f"det(cov)**{power}"
        if latex:
            loss = rf" \exp(-{self.total / 2:g}\,E[(X - \mu)^T \Sigma^{{-1}} (X - \mu)])"
        else:
            loss = f" × exp(-{self.total / 2:g} E[(X - mean)' inv(cov) (X - mean)])"
        return factor + loss * bool(self.total)

    def facts(self) -> dict[str, str]:
        factor = f"{self.option} information, to the power {self.power:g}"
        facts = {"model": repr(self.model), "factor": factor if self.option else "flat"}
        if self.columns:
            facts["columns"] = ", ".join(f"{j}: {name}" for j, name in enumerate(self.columns))
        if self.stated_belief is not None:
            facts["belief"] = f"{self.stated_belief.describe()}, worth c = {self.c:g}"
        return facts | self._data_facts()


def _read_belief(belief: Any, dimension: int | None) -> VectorBelief:
    if isinstance(belief, VectorBelief):
        return belief
    is_table = column_names(belief) is not None or isinstance(belief, list | tuple | np.ndarray)
    if is_table:
        earlier = read_rows(belief, DataOptions(), dimension)
        if len(earlier.values):
            return VectorBelief(None, 0.0, earlier.values, earlier.weights, earlier.columns)
    elif hasattr(belief, "cov") or type(belief).__name__ == "multivariate_t_frozen":
        return VectorBelief(belief, 1.0, np.empty((0, len(moments_of(belief)[0]))), np.empty(0))
    raise InputError(
        "A belief about a vector is a SciPy multivariate distribution, or a table of earlier rows, "
        f"but got {belief!r:.80}."
    )


def match_normal_vector(
    family: MultivariateNormal, belief: Any, c: float, option: str | None, power: float
) -> NormalVectorPrior:
    """Return the prior. With c = 0 the belief is never looked at."""
    if c == 0:
        return NormalVectorPrior(family, option, power)
    stated = _read_belief(belief, family.dimension)
    size = stated.rows.shape[1]
    if size != (family.dimension or size):
        raise InputError(
            f"The belief has {size} dimensions, but the family has {family.dimension}."
        )
    family = family.given(dimension=size)
    return NormalVectorPrior(family, option, power, stated, c, columns=stated.columns)
