"""What every composite takes over from the families that it holds."""

from collections.abc import Mapping
from typing import Any

from lossprior.catalogue.composite.part import Part
from lossprior.catalogue.declaration import Declaration, Range, Recipe
from lossprior.catalogue.family import Family, declared
from lossprior.errors import InputError


def held(kind: str, family: Family, label: str = "") -> Part:
    """Return a family as a part, unless it has an atom, which no composite could keep apart."""
    if family.declaration.atom is not None:
        raise InputError(
            f"{kind} cannot hold {family.name}, which has a mass at exactly "
            f"{family.declaration.atom:g}. Put {kind} inside it instead."
        )
    if getattr(family.declaration.partition, "is_chosen", False):
        raise InputError(f"Inside {kind}, {family.name} needs its cuts. Give them.")
    return Part(family.declaration, label)


def assembled(
    recipe: Recipe, families: list[Family], added: Mapping[str, Range], **formulas: Any
) -> Family:
    """Return the composite, with its parts' fixed values and ranges, and the `added` parameters."""
    pairs, first = list(zip(recipe.parts, families, strict=True)), recipe.parts[0]
    named = [(p.names[k], ends) for p, f in pairs for k, ends in f.declaration.parameters.items()]
    names = [*(name for name, _ in named), *added, *first.declaration.constants]
    for name in (each for each in names if names.count(each) > 1):
        raise InputError(f"{recipe.kind} would have two parameters called {name}. Rename one.")

    def gathered(settings: Any) -> dict[str, Any]:
        return {p.names.get(k, k): value for p, f in pairs for k, value in settings(f).items()}

    inner = ", ".join(f"{p.label}=" * bool(p.label) + f.name for p, f in pairs)
    ends = (first.text(e) if isinstance(e, str) else e for e in first.declaration.support)
    inside = first.declaration.inside
    declaration = Declaration(
        **{
            "name": f"{recipe.kind}({inner})",
            "parameters": dict(named) | dict(added),
            "support": first.declaration.support if len(pairs) == 1 else tuple(ends),
            "discrete": first.declaration.discrete,
            "constants": first.declaration.constants,
            "inside": inside and first.text(inside),
            "tends_to": first.declaration.tends_to if len(pairs) == 1 else None,
            "by_mean": first.declaration.by_mean if len(pairs) == 1 else {},
            **formulas,
            "ranges": gathered(lambda f: f.declaration.ranges) | formulas.get("ranges", {}),
            "recipe": recipe,
        }
    )
    fixed = gathered(lambda f: f.fixed)
    ranges = gathered(lambda f: dict(f.ranges.items() - f.declaration.ranges.items()))
    return declared(declaration, tuple(fixed.items()), tuple(ranges.items()))
