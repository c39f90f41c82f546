"""What a `Prior` holds, for the modules that check, export, draw or save one."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from lossprior.errors import ConvergenceError, InputError
from lossprior.inference.solution import Posterior
from lossprior.inference.solve import solve
from lossprior.priors.construction import Construction, Settings


@dataclass(frozen=True, eq=False)
class Internals:
    """A construction, and its `engine`: a solution that may be improper."""

    construction: Construction
    settings: Settings
    engine: Posterior

    @property
    def solution(self) -> Posterior:
        """The engine, once it is known to give a distribution."""
        return self.engine.checked()

    @cached_property
    def prior_share(self) -> dict[str, float]:
        """The share of each parameter's information that a belief or a stated prior gave."""
        construction, solution = self.construction, self.solution
        if not (construction.holds_belief and construction.n):
            return dict.fromkeys(construction.names, float(construction.holds_belief))
        shares = solution.prior_share(np.eye(len(construction.names)))
        return dict(zip(construction.names, shares.clip(0, 1).tolist(), strict=True))

    @cached_property
    def before_data(self) -> "Internals":
        """The prior that the rows so far have updated."""
        if not self.construction.n:
            return self
        return Internals.of(self.construction.before_data(), self.settings)

    @property
    def aside(self) -> "Internals":
        """The same distribution for a use beside the main one: drawn, if a grid would take seconds.

        That is so for a built-in family of three parameters. Others choose draws by themselves.
        """
        prior = self.construction
        is_built_in = prior.core is prior and getattr(prior.model, "is_built_in", False)
        is_slow = is_built_in and len(prior.names) > 2 and self.settings.method is None
        if not (is_slow and self.engine.propriety.is_proper):
            return self
        other = Internals.of(self.construction, replace(self.settings, method="importance"))
        try:
            _ = other.solution.diagnostics
        except (ConvergenceError, InputError):
            return self
        return other

    @classmethod
    def of(cls, construction: Construction, settings: Settings) -> "Internals":
        """Pick the engine. Nothing is computed until it is asked for."""
        return cls(construction, settings, solve(construction, settings))
