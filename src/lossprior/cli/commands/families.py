"""``lossprior families``."""

from argparse import ArgumentParser, Namespace

import lossprior as lp
from lossprior.cli.printing import Answer, aligned

HELP = "List the built-in families and their parameters."


def configure(parser: ArgumentParser) -> None:
    """Add no options."""


def run(args: Namespace) -> Answer:
    """Return each family's parameters and the values that an observation can take."""
    content = {}
    rows = [["family", "parameters", "observations"]]
    for family in map(lp.family, lp.families()):
        declared = family.declaration
        low, high = (end if isinstance(end, str) else f"{end:g}" for end in declared.support)
        content[family.name] = {
            "parameters": family.names,
            "required": declared.constants,
            "support": declared.support,
            "discrete": family.discrete,
        }
        names = [*family.names, *(f"{name} (give it)" for name in declared.constants)]
        values = f"{'whole numbers, ' * family.discrete}{low} to {high}"
        where = f", where {declared.inside} > 0" if declared.inside else ""
        rows.append([family.name, ", ".join(names), values + where])
    return Answer({"families": content}, [aligned(rows, n_labels=3)])
