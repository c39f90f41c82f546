"""The loss-matching prior for the categorical family, which is a Dirichlet distribution."""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import inf
from typing import Any, Self

import numpy as np
from scipy.special import xlogy

from lossprior.beliefs.convert import read_belief
from lossprior.beliefs.stated import shares
from lossprior.beliefs.wrapped import is_distribution
from lossprior.catalogue.vector import MOST_CATEGORIES, Categorical, CategoricalMember, as_label
from lossprior.errors import InputError, unknown
from lossprior.messages import FamilyWith
from lossprior.models.observed import DataOptions
from lossprior.models.vector_rows import tally
from lossprior.numerics.arrays import Floats
from lossprior.priors.construction import Construction, OneSample

_ROUNDING = 1e-6


@dataclass(frozen=True, eq=False)
class CategoricalPrior(OneSample):
    """The product of p_j ** (learning_rate x (c x stated_belief_j + counts_j) - power).

    Unless `family` lists the categories, they are those seen so far, in sorted order.
    """

    family: Categorical
    power: float
    stated_belief: Mapping[Hashable, float] = field(default_factory=dict)
    c: float = 0.0
    counts: Mapping[Hashable, float] = field(default_factory=dict)
    n_dropped: int = 0
    learning_rate: float = 1.0

    @cached_property
    def model(self) -> Categorical:
        """The family, with the categories known so far."""
        if self.family.categories or not self.counts:
            return self.family
        return Categorical(_in_order(self.counts))

    @property
    def n(self) -> float:
        return float(sum(self.counts.values()))

    @cached_property
    def _totals(self) -> dict[Hashable, float]:
        return {
            label: self.c * self.stated_belief.get(label, 0.0) + self.counts.get(label, 0.0)
            for label in self.model.categories or ()
        }

    @property
    def belief(self) -> dict[Hashable, float] | None:
        total = self.c + self.n
        return {label: each / total for label, each in self._totals.items()} if total else None

    @cached_property
    def concentrations(self) -> Floats:
        """The Dirichlet distribution's parameters."""
        return self.learning_rate * np.array(list(self._totals.values())) + (1 - self.power)

    def updated(self, data: Any, options: DataOptions, learning_rate: float | None = None) -> Self:
        seen, family, counts = tally(data, options), self.family, dict(self.counts)
        if family.categories is None and seen.declared:
            family = family.given(categories=seen.declared)
        for label, count in seen.counts.items():
            counts[label] = counts.get(label, 0.0) + count
        _check_known(counts, family)
        return self._with_rows(seen.n_dropped, learning_rate, family=family, counts=counts)

    def split_from(self, posterior: Self) -> tuple[Construction, Construction]:
        counts = {k: v - self.counts.get(k, 0.0) for k, v in posterior.counts.items()}
        family = posterior.model
        return replace(self, family=family), CategoricalPrior(family, self.power, counts=counts)

    def before_data(self) -> Self:
        return replace(self, family=self.model, counts={}, n_dropped=0)

    def entries(self, values: Mapping[str, Any]) -> Mapping[str, Any]:
        if self.model.categories is None:
            raise InputError(UNKNOWN_CATEGORIES)
        return self.model.entries(values)

    def member(self, values: Sequence[Floats]) -> CategoricalMember:
        """Return the family at parameter values."""
        return CategoricalMember(self.model, np.stack(np.broadcast_arrays(*values), axis=-1))

    @np.errstate(all="ignore")
    def log_kernel(self, values: Sequence[Floats]) -> Floats:
        p = self.member(values).p
        outside = (p < 0).any(axis=-1) | (np.abs(p.sum(axis=-1) - 1) > _ROUNDING)
        return np.where(outside, -inf, xlogy(self.concentrations - 1, p).sum(axis=-1))

    def formula(self, latex: bool = False) -> str:
        powers = (self.concentrations - 1).tolist()
        if not 0 < len(powers) <= 12:
            exponent = f"N M_j - {self.power:g}"
            return rf"\prod_j p_j^{{{exponent}}}" if latex else f"product of p[j]**({exponent})"
        if latex:
            return " ".join(f"p_{{{j}}}^{{{each:g}}}" for j, each in enumerate(powers))
        return " × ".join(f"{n}**{each:g}" for n, each in zip(self.names, powers, strict=True))

    def facts(self) -> dict[str, str]:
        facts = {"model": repr(self.model), "factor": f"information, to the power {self.power:g}"}
        if self.c:
            listed = ", ".join(f"{label}: {p:.4g}" for label, p in self.stated_belief.items())
            facts["belief"] = f"{listed:.300}, worth c = {self.c:g}"
        return facts | self._data_facts()


UNKNOWN_CATEGORIES = (
    "Fewer than two categories are known. List them with "
    + FamilyWith("categorical", "categories", "[...]")
    + ", or give a belief or more data."
)


def _in_order(labels: Any) -> tuple[Hashable, ...]:
    return tuple(sorted(labels, key=lambda label: (isinstance(label, str), label)))


def _check_known(labels: Mapping[Hashable, float], family: Categorical) -> None:
    if family.categories is None:
        if len(labels) > 1:
            family.given(categories=list(labels))
        return
    known = set(family.categories)
    for label in labels:
        if label not in known:
            advice = (
                "To allow it, list it in " + FamilyWith("categorical", "categories", "[...]") + "."
            )
            raise InputError(
                f"{unknown('category', label, map(repr, family.categories))} " + advice
            )


def _read_belief(belief: Any, categories: tuple[Hashable, ...] | None) -> dict[Hashable, float]:
    """Return probabilities by label. Whole numbers and text in a list are earlier observations."""
    if isinstance(belief, CategoricalMember):
        belief = dict(zip(belief.family.categories or (), belief.p, strict=True))
    elif type(belief).__name__ == "multinomial_frozen":
        belief = dict(zip(categories or range(len(belief.p)), belief.p, strict=False))
    elif is_distribution(belief):
        read = read_belief(belief)
        if not read.discrete or not np.ptp(read.support()) < MOST_CATEGORIES:
            raise InputError("A belief about categories is discrete, with a finite support.")
        belief = dict(zip(*read.listing(), strict=True))
    if not isinstance(belief, Mapping):
        seen = tally(belief, DataOptions())
        if not any(isinstance(label, float) for label in seen.counts) and np.ndim(belief):
            total = sum(seen.counts.values())
            known = seen.declared or _in_order(seen.counts)
            return {label: seen.counts.get(label, 0.0) / total for label in known}
        if not np.ndim(belief) or (categories and len(categories) != len(belief)):
            raise InputError(f"Give a probability for each category, but got {belief!r:.80}.")
        labels = belief.index if hasattr(belief, "iloc") else categories or range(len(belief))
        belief = dict(zip(labels, belief, strict=True))
    sizes = shares(list(belief.values()), "A belief's probabilities")
    if abs(sizes.sum() - 1) > _ROUNDING:
        raise InputError(
            f"A belief's probabilities must sum to 1, but sum to {sizes.sum():.8g}. Divide them "
            "by that."
        )
    return dict(zip(map(as_label, belief), (sizes / sizes.sum()).tolist(), strict=True))


def match_categorical(family: Categorical, belief: Any, c: float, power: float) -> CategoricalPrior:
    """Return the prior. A belief names the categories even when it is worth nothing."""
    if belief is None:
        return CategoricalPrior(family, power)
    stated = _read_belief(belief, family.categories)
    if family.categories is None:
        family = family.given(categories=list(stated))
    _check_known(stated, family)
    return CategoricalPrior(family, power, stated, c)
