"""A prior on a finite set of parameter values."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import inf
from typing import Any, Self

import numpy as np

from lossprior.catalogue.family import Family
from lossprior.errors import InputError
from lossprior.messages import Call
from lossprior.models.observed import DataOptions
from lossprior.numerics.arrays import Floats, frozen, named_values
from lossprior.priors.construction import Construction
from lossprior.priors.one_sample import SamplePrior

MOST_CANDIDATES = 5_000


@dataclass(frozen=True, eq=False)
class FinitePrior(Construction):
    """`log_weights` on the rows of `candidates`, times `sample`, whose factor is flat."""

    sample: SamplePrior
    candidates: Floats
    log_weights: Floats
    rule: str

    @property
    def model(self) -> Family:
        """The family."""
        return self.sample.model

    @property
    def core(self) -> Any:
        return self.sample

    def with_core(self, change: Callable[[Any], Any]) -> Self:
        return replace(self, sample=change(self.sample))

    @property
    def prior_sample_size(self) -> float:
        return self.sample.prior_sample_size

    @property
    def n(self) -> float:
        return self.sample.n

    @property
    def belief(self) -> Any:
        return self.sample.belief

    def updated(self, data: Any, options: DataOptions, learning_rate: float | None = None) -> Self:
        return replace(self, sample=self.sample.updated(data, options, learning_rate))

    def before_data(self) -> Self:
        return replace(self, sample=self.sample.before_data())

    @cached_property
    def log_masses(self) -> Floats:
        """The kernel at each candidate."""
        return self.log_weights + self.sample.log_kernel(list(self.candidates.T))

    def log_kernel(self, values: Sequence[Floats]) -> Floats:
        points = np.stack(np.broadcast_arrays(*values), axis=-1)
        known = dict(zip(map(tuple, self.candidates.tolist()), self.log_masses, strict=True))
        rows = points.reshape(-1, len(values)).tolist()
        return np.reshape([known.get(tuple(row), -inf) for row in rows], points.shape[:-1])

    def formula(self, latex: bool = False) -> str:
        weight, loss = "w_j" if latex else "weight", self.sample.formula(latex)
        return weight if loss == "1" else weight + (r" \cdot " if latex else " × ") + loss

    def facts(self) -> dict[str, str]:
        return self.sample.facts() | {
            "factor": f"{self.rule}, on {len(self.candidates)} candidates"
        }


def read_candidates(family: Family, candidates: Any) -> Floats:
    """Return a row of parameter values for each candidate; with one parameter, numbers will do."""
    is_list = isinstance(candidates, Iterable) and not isinstance(candidates, Mapping | str)
    given = list(candidates) if is_list else []
    given = (
        candidates.to_dict("records")
        if hasattr(candidates, "iloc") and candidates.ndim == 2
        else given
    )
    if not 2 <= len(given) <= MOST_CANDIDATES:
        raise InputError(
            f"candidates is a list of 2 to {MOST_CANDIDATES:,} dicts of parameter values, such as "
            f"[{{{family.names[0]!r}: ...}}, ...], but got {candidates!r:.80}."
        )
    rows = []
    for position, each in enumerate(given):
        values = each if isinstance(each, Mapping) else {family.names[0]: each}
        try:
            row = named_values(family.names, values)
            if any(map(np.ndim, row)):
                raise InputError("Give one number for each parameter.")
            low, high = family.bounds(family.at(**values).u)
            if not low < high:
                raise InputError(f"The support of {family.name} is empty there.")
            for name, (low, high) in family.ranges.items():
                if not low <= values[name] <= high:
                    raise InputError(
                        f"{name} is held to ({low:g}, {high:g}): widen it with "
                        + Call("lp.family")
                        + "."
                    )
        except InputError as error:
            raise InputError(f"Candidate {position}, {each!r:.80}: {error}") from None
        rows.append(row)
    return frozen(rows)
