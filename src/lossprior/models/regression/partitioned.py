"""The response of a family that has a parameter for each level or interval."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import sympy as sp

from lossprior.catalogue.partitions.base import Partition, partition_of
from lossprior.catalogue.partitions.intervals import Intervals
from lossprior.catalogue.partitions.levels import Levels, Ordered, Unordered
from lossprior.catalogue.vector import Categorical
from lossprior.errors import InputError
from lossprior.messages import Keyword
from lossprior.models.regression.levels import checked_levels
from lossprior.models.regression.response import ETA, Response
from lossprior.symbolic.domains import Domain

_BY_NAME = {"ordinal": Ordered(), "categorical": Unordered()}


def stated_partition(model: Any) -> Partition | None:
    """Return the partition that the arguments of a `Regression` state, after checking them."""
    family, levels = model.family, model.levels
    if isinstance(family, Categorical):
        levels, family = family.categories if levels is None else levels, family.name
    partition = _BY_NAME.get(family.strip().lower()) if isinstance(family, str) else None
    partition = partition or partition_of(family)
    if levels is not None and not isinstance(partition, Levels):
        raise InputError(Keyword("levels") + " is for an ordinal or a categorical outcome.")
    if partition is None:
        return None
    name, further = partition.family.name, set(model.predictors or ())
    if getattr(family, "fixed", None) or getattr(family, "ranges", None):
        raise InputError(
            f"A regression cannot fix or bound the parameters of {name}. State priors."
        )
    if model.link not in (None, *partition.links):
        links = " or ".join(partition.links)
        raise InputError(f"The {name} family takes the {links} link, not {model.link!r}.")
    changes: dict[str, Any] = {"link": model.link or partition.link}
    if isinstance(partition, Ordered):
        changes["has_scale"], further = "scale" in further, further - {"scale"}
    unused = [role for role in ("trials", "se", "success", "parameter") if getattr(model, role)]
    unused += [f"predictor for {each}" for each in further]
    if partition.baseline is None:  # Either would move one level's odds alone.
        unused += ["offset"] * (model.offset is not None) + ["group effects"] * bool(
            model.group_terms
        )
    for role in unused:
        raise InputError(f"A regression on the {name} family takes no {role}. Leave that out.")
    if levels is not None:
        changes["labels"] = checked_levels(levels)
    return replace(partition, **changes)


class PartitionedResponse(Response):
    """A baseline's first entry is held as an intercept, so that the columns can be centred.

    That is the main predictor's last column. The own coordinates give the baseline's later entries.
    """

    def __init__(self, partition: Partition) -> None:
        family, self.partition = partition.family, partition
        names = family.names[1:]
        further = tuple(each for each in names if each == "scale" or not partition.baseline)
        super().__init__(family, None, family.names[0], False, further)
        self.link, self.is_linear = partition.link, not (isinstance(partition, Ordered) and self.v)

    @property
    def stated_domains(self) -> tuple[Domain, ...]:
        return (Domain(),) * len(self.v)

    def arranged(self, names: Sequence[str], owners: Sequence[int] | None) -> list[tuple[int, int]]:
        """Return each column's owner, and its place among an encoding's; -1 for a constant."""
        if not self.partition.baseline:
            return [(owner, j) for owner in range(len(self.etas)) for j in range(len(names))]
        constants = "Intercept", *(f"{each}_Intercept" for each in self.further)
        owners = owners or [0] * len(names)
        kept = [(k, j) for j, k in enumerate(owners) if names[j] != constants[k]]
        for name in self.further if not any(k for k, _ in kept) else ():
            raise InputError(f"{name} has no intercept, so its formula needs a term that varies.")
        return sorted([*kept, (0, -1)], key=lambda each: each[0])

    def stated_names(self, names: Sequence[str], owners: Sequence[int] | None) -> tuple[str, ...]:
        """Return the coefficients and then the baseline, given an encoding's columns."""
        columns, baseline = self.arranged(names, owners), self.partition.baseline
        if baseline:
            found = [names[j] for _, j in columns if j >= 0]
            found += [f"{baseline}[{k}]" for k in range(1 + len(self.v))]
        else:
            labels = self.partition.labels or ("", "level")
            found = [f"{labels[1 + owner]}_{names[j]}" for owner, j in columns]
        for twice in (
            name for name in found if len(set(found)) < len(found) and found.count(name) > 1
        ):
            raise InputError(
                f"Two parameters would be named {twice!r}. Rename a level or a column."
            )
        return tuple(found)

    def stated(self, u: Sequence[Any], n_main: int, is_linear: bool = False) -> list[Any]:
        partition, size = self.partition, len(u) - len(self.v)
        if not partition.baseline:
            return list(u)
        first = partition.sign * u[n_main - 1]
        steps = u[size:] if is_linear else partition.steps(u[size:])
        return [*u[: n_main - 1], *u[n_main:size], first, *(first + each for each in steps)]

    def unstated(self, u: Sequence[Any], n_main: int) -> list[Any]:
        partition, size = self.partition, len(u) - len(self.v)
        if not partition.baseline:
            return list(u)
        first = u[size - 1]
        v = partition.from_steps([each - first for each in u[size:]])
        return [*u[: n_main - 1], partition.sign * first, *u[n_main - 1 : size - 1], *v]

    @cached_property
    def degree(self) -> None:
        return None

    is_poisson = needs_mean = False


class HazardResponse(PartitionedResponse):
    """The predictor multiplies every interval's rate, so the hazards are proportional."""

    partition: Intervals

    def __init__(self, partition: Intervals) -> None:
        super().__init__(partition)
        first, *later = self.family.symbols
        self.symbols = (first, *map(Domain().symbol, self.names))
        self.substitution = {
            rate: first * sp.exp(ratio) for rate, ratio in zip(later, self.symbols[1:], strict=True)
        }
        self.domains = self.stated_domains
        self.auxiliary = dict(zip(self.names, self.domains, strict=True))
        log_hazard, self.log_survival = partition.log_terms(self.family.x, ETA, self.v)
        self.log_density = log_hazard + self.log_survival


@lru_cache(maxsize=64)
def partitioned_response(partition: Partition) -> PartitionedResponse:
    """Return the response; equal partitions share one object, and so its compiled code."""
    if isinstance(partition, Intervals):
        return HazardResponse(partition)
    return PartitionedResponse(partition)


def arranged_matrix(model: Any, encoding: Any, matrix: Any) -> tuple[Any, Any]:
    """Return an encoding's matrix as the response's columns, and their owners if they differ."""
    if not partition_of(model):
        return matrix, encoding.owners
    owners, places = zip(*model.response.arranged(encoding.names, encoding.owners), strict=True)
    whole = np.column_stack([matrix, np.ones(len(matrix))])
    return whole[:, places], owners if any(owners) else None
