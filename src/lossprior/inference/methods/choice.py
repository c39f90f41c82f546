"""The methods, in the order in which they are tried."""

from collections.abc import Callable, Iterator
from functools import cache
from itertools import takewhile
from pkgutil import resolve_name
from typing import NamedTuple

import numpy as np

from lossprior.errors import ConvergenceError, Declined, unknown
from lossprior.inference.methods.approximation import Approximation
from lossprior.inference.target import Target

_EVERY = ("sample", "regression", "confined", "hierarchy")
_SEVERAL_MODES = (
    "The posterior has peaks far apart, which could not be weighed against each other. Look into "
    "any outlying rows, and into priors that conflict with the data."
)


class Method(NamedTuple):
    """`function(target, asked)` returns an `Approximation`, or raises `Declined`.

    It is named, not imported, so that a fit loads only what it runs. `option` asks for it alone.
    """

    name: str
    option: str | None
    function: str
    kinds: tuple[str, ...]
    weighs_modes: bool = False


METHODS = (
    Method("pieces", None, "pieces:by_pieces", ("confined",), True),
    Method("closed form", "exact", "closed_form:in_closed_form", ("regression", "rates"), True),
    Method("quadrature", "quadrature", "sample_grid:on_a_grid", ("sample",), True),
    Method("ridge", "ridge", "ridge:along_a_ridge", ("sample",), True),
    Method("large grid", "quadrature", "sample_grid:on_a_large_grid", ("sample",), True),
    Method("quadrature", "quadrature", "quadrature:by_quadrature", ("regression",)),
    Method("nested Laplace", "nested", "nested:by_nesting", ("hierarchy",), True),
    Method("polynomial", "polynomial", "sampling:by_surrogate", ("hierarchy",)),
    Method("Laplace", "laplace", "laplace:by_laplace", ("regression", "hierarchy")),
    Method("importance", "importance", "sampling:by_importance", _EVERY, True),
    Method("joint importance", "importance", "joint_importance:with_effects", ("hierarchy",), True),
    Method("HMC", "hmc", "sampling:by_hmc", _EVERY),
    Method("pivots", "pivots", "pivots:by_pivots", ("regression",)),
    Method("Gibbs", "gibbs", "gibbs:by_gibbs", ("hierarchy",)),
    Method("NUTS", "nuts", "sampling:by_nuts", _EVERY),
)


@cache
def _in_order(kind: str, asked: str | None) -> tuple[list[Method], list[Method]]:
    """Return the methods that may answer for this kind of target, and the others."""
    own = [each for each in METHODS if kind in each.kinds]
    options = ["auto", *dict.fromkeys(each.option for each in own if each.option)]
    if asked not in (None, *options):
        raise unknown("method for this model", asked, options)
    chosen = [each for each in own if not asked or each.option in (None, asked)]
    return chosen, [each for each in own if each not in chosen]


class Attempts:
    """The methods for one target, each run at most once. `asked` is a user's `method`."""

    def __init__(self, target: Target, asked: str | None) -> None:
        self.target, self.asked = target, None if asked == "auto" else asked
        named = self.asked if self.asked is None else str(self.asked)
        self._methods, self._fallbacks = _in_order(target.kind, named)
        self._found: dict[str, Approximation] = {}
        self.declined: dict[str, str] = {}

    def _run(self, method: Method) -> None:
        asked = self.asked if method in self._methods else None
        try:
            if reason := self.target.objection(method.name, bool(asked)):
                raise Declined(reason)
            if not method.weighs_modes and self.target.other_modes:
                raise Declined(_SEVERAL_MODES)
            function = resolve_name(f"{__package__}.{method.function}")
            self._found[method.name] = function(self.target, asked)
        except Declined as declined:
            self.declined[method.name] = declined.args[0]

    def _accepted(self) -> Iterator[Approximation]:
        for method in (*self._methods, *self._fallbacks):
            if method in self._fallbacks and not self._found:
                return  # The rest may only supply the draws that the asked method lacks.
            if method.name not in self._found and method.name not in self.declined:
                self._run(method)
            if method.name in self._found:
                yield self._found[method.name]

    def declined_before(self, found: Approximation) -> dict[str, str]:
        """Return the reason of each method that was tried ahead of the one that answered."""
        ahead = takewhile(lambda each: self._found.get(each.name) is not found, self._methods)
        return {each.name: self.declined[each.name] for each in ahead}

    @np.errstate(all="ignore")
    def first(self, suits: Callable[[Approximation], bool] = bool) -> Approximation:
        """Return the first answer that suits, or raise the last method's reason."""
        with self.target.threads():
            for found in filter(suits, self._accepted()):
                return found
        *_, reason = self.declined.values()
        raise ConvergenceError(reason + " Leave method out." * bool(self.asked))
