"""The options that state a hierarchy's second level, and its groups in the answer."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import Any

import lossprior as lp
from lossprior.cli import tables
from lossprior.cli.notation import as_float, read_belief, read_family
from lossprior.errors import InputError
from lossprior.report.display import describe_distribution

OPTIONS = ("group_belief", "group_c", "group_family")
_MOST_LINES = 60


def add_options(parser: ArgumentParser) -> None:
    """Add the belief about one group."""
    add = parser.add_argument_group(
        "hierarchy, with (1 | site) in --formula",
        'With several groupings, start each value with the name of one, as in "site: mean=5,sd=2", '
        "and repeat the options.",
    ).add_argument
    add(
        "--group-belief",
        action="append",
        metavar="BELIEF",
        help="what one group's own intercept will be, on the link's scale; written as --belief",
    )
    add("--group-c", action="append", metavar="N", help="the number of groups that it is worth")
    add(
        "--group-family",
        action="append",
        metavar="FAMILY",
        help="normal (default) or student_t; or gamma or beta, for a belief about a group's own "
        "rate or chance",
    )


def _by_grouping(values: list[str], option: str, names: list[str]) -> dict[str, str]:
    found = {}
    for text in values:
        name, _, value = text.rpartition(":")
        name = name.strip() or (names[0] if len(names) == 1 else "")
        if not name:
            raise InputError(
                f"The formula has the groupings {', '.join(names)}. Say which {option} is for, as "
                f'in {option} "{names[0]}: {text}".'
            )
        if name in found:
            raise InputError(f"{option} is given twice for {name}. Keep one.")
        found[name] = value
    return found


def second_levels(args: Namespace, model: Any) -> dict[str, lp.Prior] | None:
    """Return the prior of each grouping for which the options state one."""
    given = {"--" + name.replace("_", "-"): getattr(args, name, None) or [] for name in OPTIONS}
    if not any(given.values()):
        return None
    names = list(dict.fromkeys(term.grouping for term in getattr(model, "group_terms", ())))
    if not names:
        option = next(option for option, values in given.items() if values)
        raise InputError(f'{option} needs a --formula with groups, such as "y ~ x + (1 | site)".')
    beliefs, worths, families = (_by_grouping(v, option, names) for option, v in given.items())
    priors = {}
    for name in beliefs | worths | families:
        if name not in beliefs or name not in worths:
            raise InputError(
                f"A prior for {name} needs both --group-belief and --group-c, as in --group-belief "
                '"mean=5,sd=2" --group-c 2. Leave them all out for the default.'
            )
        c = as_float(worths[name])
        if c is None or not 0 <= c < float("inf"):
            raise InputError(f"--group-c is a number of groups, such as 2, not {worths[name]!r}.")
        try:
            family = read_family(families.get(name, "normal"))
            priors[name] = lp.loss_matching(family, read_belief(beliefs[name]), c)
        except InputError as error:
            message = str(error).replace("--belief", "--group-belief")
            raise InputError(
                f"For {name}: {message.replace('--family', '--group-family')}"
            ) from None
    return priors


def findings(posterior: lp.Prior, level: float) -> dict[str, Any]:
    """Return each group's effects and each grouping's new group, if the model has groups."""
    if not posterior.internals.construction.has_groups:
        return {}
    table, new = posterior.effects(level), {}
    for name in table.loc[table["term"] == "Intercept", "grouping"].unique():
        group = posterior.new_group(name)
        new[name] = describe_distribution(group, level) | {"c": group.c}
    return {"effects": table.reset_index().to_dict("records"), "new_group": new}


def blocks(found: dict[str, Any]) -> list[str]:
    """Return the text for `findings`."""
    if "effects" not in found:
        return []
    lines = []
    for row in found["effects"][:_MOST_LINES]:
        slope = f" {row['term']}" * (row["term"] != "Intercept")
        numbers = {k: v for k, v in row.items() if k not in ("group", "grouping", "term")}
        lines.append((f"{row['grouping']}[{row['group']}]{slope}", numbers))
    left = len(found["effects"]) - len(lines)
    return [
        tables.labelled("group effect", lines) + f"\nand {left:,} more, in --json" * bool(left),
        tables.labelled("new group's level", list(found["new_group"].items())),
    ]
