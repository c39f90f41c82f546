"""Which prior a distribution was asked of, so that it is saved and pickled as that question."""

from typing import Any, NamedTuple, TypeVar

from lossprior.inference.solve import solve
from lossprior.priors.construction import Construction, Settings

Distribution = TypeVar("Distribution")


class Origin(NamedTuple):
    """The distribution is ``Prior(construction, settings).method(name)``, or without `name`.

    `at` and `scale` are the further arguments of `new_group`.
    """

    construction: Construction
    settings: Settings
    method: str
    name: str | None = None
    at: Any = None
    scale: str = "response"

    def marking(self, distribution: Distribution) -> Distribution:
        """Return the distribution, marked with this origin."""
        vars(distribution)["_asked_of"] = self
        return distribution

    def __call__(self) -> Any:
        """Return the distribution afresh, as unpickling does."""
        ask = getattr(solve(self.construction, self.settings), self.method)
        answer = ask(self.name, *(self.at, self.scale) * (self.method == "new_group"))
        is_view = self.method != "predictive"
        return self.marking(answer.drawn_from(self.construction) if is_view else answer)


def origin_of(distribution: object) -> Origin | None:
    """Return a distribution's origin, if it has been marked with one."""
    return getattr(distribution, "_asked_of", None)
