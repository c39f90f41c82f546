"""One row's Fisher information on its linear predictors and the own parameters' coordinates."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import sympy as sp

from lossprior.catalogue.information import information, tidy
from lossprior.models.regression.derivatives import pairs_of
from lossprior.models.regression.layout import DesignMatrix
from lossprior.models.regression.partitioned import PartitionedResponse
from lossprior.models.regression.response import ETA, Response, economical
from lossprior.models.regression.tabulated import MOST_VARIABLES, Tabulated
from lossprior.numerics.arrays import Floats
from lossprior.symbolic.domains import slope
from lossprior.symbolic.functions import Special, softplus
from lossprior.symbolic.logs import stabilise
from lossprior.symbolic.numpy_code import compiled

_SLOW = ("trigamma_excess", "log_size_information")


class Entries:
    """The information's upper triangle, row by row, as a function of a response's arguments.

    A composite's parts are taken apart, as its default prior takes them.
    """

    def __init__(self, response: Response) -> None:
        self.response = response
        self.pairs = pairs_of(len(response.variables))
        self._information = information(response.family, bool(response.family.parts))

    @cached_property
    def _stated(self) -> sp.Matrix | None:
        """The matrix in the tied and the own parameters, if it has a closed form."""
        response, family = self.response, self.response.family
        matrix = self._information.matrix
        if matrix is None:
            return None
        values = sp.Matrix(family.symbols).xreplace(response.substitution)
        jacobian = values.jacobian(response.symbols)
        moved = jacobian.T * matrix.xreplace(response.substitution) * jacobian
        if not response.substitution:
            return moved
        # Factoring would multiply out a function's argument, and (1 - mean) must stay whole.
        hidden = {node: sp.Dummy(positive=True) for node in moved.atoms(Special)}
        shown = {name: node.func(*map(sp.factor, node.args)) for node, name in hidden.items()}
        terms = moved.xreplace(hidden).applyfunc(lambda e: sp.collect(e.expand(), [*shown], tidy))
        return terms.xreplace(shown)

    @cached_property
    def log_weight(self) -> sp.Expr | None:
        """The log of the information on eta, if it has a closed form."""
        if self._stated is None:
            return None
        entry, stable = self._stated[0, 0], self.response.stable
        stated = (
            sp.log(stable(entry)) if entry.has(Special) else stable(sp.log(entry, evaluate=False))
        )
        return stated + 2 * self.response.log_link_slope

    @cached_property
    def expressions(self) -> list[sp.Expr] | None:
        """The entries, if they have a closed form."""
        response = self.response
        if self._stated is None:
            return None
        own = zip(response.variables[1:], response.auxiliary.values(), strict=True)
        slopes = [sp.exp(response.log_link_slope), *(slope(v, *each.ends()) for v, each in own)]
        rest = [
            stabilise(response.stable(self._stated[i, j]) * slopes[i] * slopes[j])
            for i, j in self.pairs[1:]
        ]
        return [sp.exp(self.log_weight), *rest]

    @cached_property
    def is_flat(self) -> bool:
        """Whether eta leaves the information unchanged, as it does when it shifts y or log y."""
        family = self.response.family
        if self.expressions is None:
            part, name, _ = family.holder(self.response.modelled)
            return name in part.names and information(part).location == part.names.index(name)
        return not any(each.has(ETA) for each in self.expressions)

    @property
    def is_uniform(self) -> bool:
        """Whether no linear predictor changes the information."""
        return self.is_flat and not self.response.further

    @cached_property
    def exact(self) -> Callable[..., list[Any]]:
        """The entries, from their formulas or by integration."""
        response = self.response
        if self.expressions is not None:
            return compiled(response.arguments, self.expressions)
        size = len(response.family.names)
        slopes = sp.Matrix(response.coordinate_expressions[:size]).jacobian(response.variables)
        jacobian = compiled(response.arguments, list(slopes))

        def integrated(*arguments: Any) -> list[Any]:
            arguments = tuple(np.broadcast_arrays(*arguments))
            matrix = self._information.in_coordinates(response.coordinates(*arguments))
            moves = np.stack(np.broadcast_arrays(*jacobian(*arguments), arguments[0])[:-1], -1)
            moves = moves.reshape(*arguments[0].shape, size, -1)
            moved = moves.swapaxes(-1, -2) @ matrix @ moves
            return [moved[..., i, j] for i, j in self.pairs]

        return integrated

    def __call__(self, *arguments: Any) -> list[Any]:
        return self.exact(*arguments)

    @cached_property
    def fast(self) -> Callable[..., list[Any]]:
        """The entries for blocks of draws by rows: from a table, where the formula is slow."""
        nodes = (node for each in self.expressions or () for node in each.atoms(Special))
        is_slow = self.expressions is None or any(type(node).__name__ in _SLOW for node in nodes)
        size = len(self.response.variables)
        if is_slow and 1 < size <= MOST_VARIABLES and not self.response.constants:
            return Tabulated(self.exact, size)
        # The logistic density, with one exponential in place of two and a log.
        logistic, tail = sp.exp(ETA - 2 * softplus(ETA)), sp.exp(-sp.Abs(ETA))
        if any(each.has(logistic) for each in self.expressions or ()):
            forms = [e.xreplace({logistic: tail / (1 + tail) ** 2}) for e in self.expressions or ()]
            return compiled(self.response.arguments, forms)
        return self.exact

    @cached_property
    def log_of_weight(self) -> Callable[..., Any]:
        """The log of the information on eta, which does not underflow if it has a closed form."""
        if self.log_weight is None:
            return lambda *arguments: np.log(self(*arguments)[0])
        return compiled(self.response.arguments, self.log_weight)

    @cached_property
    def weight_and_slopes(self) -> Callable[..., list[Any]] | None:
        """For a family with no other parameter: the entry, and its log's two derivatives by eta."""
        if self.log_weight is None or self.response.auxiliary:
            return None
        first = self.log_weight.diff(ETA)
        if first.has(sp.Derivative):
            return None
        forms = [sp.exp(self.log_weight), economical(first), economical(first.diff(ETA))]
        return compiled(self.response.arguments, forms)

    def unit(self, v: Iterable[Any], constants: Sequence[Any] = ()) -> Any:
        """Return a change in eta that matters to one row, given the other variables."""
        return self(0.0, *v, *constants)[0] ** -0.5 if self.is_flat else 1.0


class _PartitionedEntries(Entries):
    """On the partition's steps in place of v. Each interval has an equal share of one event."""

    response: PartitionedResponse
    _stated, is_flat = None, False

    def __call__(self, *variables: Any) -> list[Any]:
        partition, worth = self.response.partition, [1.0]
        if partition.labels is None:
            worth = [np.exp(-variables[0] - v) / len(variables) for v in (0, *variables[1:])]
        found = partition.information(np.broadcast_arrays(*variables), worth)
        return [found.get(pair, 0.0) for pair in self.pairs]

    exact = fast = __call__


def main_unit(response: Response, layout: DesignMatrix, point: Floats) -> float:
    """Return a change in the main predictor that matters to a typical row, at a point (γ, v)."""
    others = layout.variables(point)[1:] if response.further else point[layout.size :]
    return float(np.mean(entries(response).unit(others, layout.constants())))


@lru_cache(maxsize=256)
def entries(response: Response) -> Entries:
    """Return the response's information, derived once."""
    is_partitioned = isinstance(response, PartitionedResponse)
    return (_PartitionedEntries if is_partitioned else Entries)(response)
