"""``lossprior families``."""

from argparse import ArgumentParser, Namespace
from typing import Any

import lossprior as lp
from lossprior.cli.printing import Answer, aligned

HELP = "List the built-in families and their parameters."


def configure(parser: ArgumentParser) -> None:
    """Add no options."""


def run(args: Namespace) -> Answer:
    """Return each family's parameters and the values that an observation can take."""
    families = list(map(lp.family, lp.families()))
    content = {family.name: _facts(family) for family in families}
    rows = [
        [family.name, _parameters(content[family.name]), _values(family)] for family in families
    ]
    table = aligned([["family", "parameters", "observations"], *rows], n_labels=3)
    return Answer({"families": content}, [table])


def _facts(family: Any) -> dict[str, Any]:
    declared = family.declaration if isinstance(family, lp.Family) else None
    return {
        "parameters": family.names,
        "required": declared.constants if declared else (),
        "support": declared.support if declared else None,
        "discrete": family.discrete,
    }


def _parameters(facts: dict[str, Any]) -> str:
    return ", ".join([*facts["parameters"], *(f"{name} (give it)" for name in facts["required"])])


def _values(family: Any) -> str:
    if not isinstance(family, lp.Family):
        return "labels" if family.discrete else "several columns of numbers"
    declared = family.declaration
    low, high = (end if isinstance(end, str) else f"{end:g}" for end in declared.support)
    where = f", where {declared.inside} > 0" if declared.inside else ""
    return f"{'whole numbers, ' * family.discrete}{low} to {high}{where}"
