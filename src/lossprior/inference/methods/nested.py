"""The nested Laplace approximation, as a method."""

from lossprior.errors import Declined
from lossprior.inference.hierarchy.nested import Nested
from lossprior.inference.hierarchy.target import HierarchyTarget
from lossprior.inference.methods.approximation import Sampled


class NestedDraws(Sampled):
    """Draws whose normaliser has constants of its own."""

    target: HierarchyTarget

    @property
    def log_constant(self) -> float:
        assert isinstance(self.target.nested, Nested)
        return self.target.nested.log_constant


def by_nesting(target: HierarchyTarget, asked: str | None) -> NestedDraws:
    """Return the draws, if the model suits and every check has passed."""
    if asked:
        target.insist_on_nesting()
    if isinstance(target.nested, str):
        raise Declined(target.nested)
    return NestedDraws(target, target.nested.draws)
