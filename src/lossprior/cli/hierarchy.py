"""The options that state a hierarchy's second level, and its groups in the answer."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import Any

import lossprior as lp
from lossprior.cli import tables
from lossprior.cli.notation import as_float, read_belief, read_family
from lossprior.cli.printing import printable
from lossprior.cli.wording import in_options
from lossprior.errors import InputError
from lossprior.report.display import describe_distribution

_SECOND_LEVEL = ("group_belief", "group_c", "group_family")
OPTIONS = (*_SECOND_LEVEL, "spread")
_WORDS = ("unit", "where")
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
    add(
        "--spread",
        choices=["information"],
        help="the default prior of a spread from its information, under any link",
    )
    add(
        "--group-at",
        metavar="NAME=VALUE,...",
        help="the covariates of the new group that is reported (default: the rows' average)",
    )
    add("--group-scale", choices=["response", "link"], help="the new group's scale")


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
    given = {
        "--" + name.replace("_", "-"): getattr(args, name, None) or [] for name in _SECOND_LEVEL
    }
    if not any(given.values()):
        return None
    names = list(dict.fromkeys(term.grouping for term in getattr(model, "group_terms", ())))
    if not names:
        option = next(option for option, values in given.items() if values)
        raise InputError(f'{option} needs a --formula with groups, such as "y ~ x + (1 | site)".')
    beliefs, sizes, families = (_by_grouping(v, option, names) for option, v in given.items())
    priors = {}
    for name in beliefs | sizes | families:
        if name not in beliefs or name not in sizes:
            raise InputError(
                f"A prior for {name} needs both --group-belief and --group-c, as in --group-belief "
                '"mean=5,sd=2" --group-c 2. Leave them all out for the default.'
            )
        c = as_float(sizes[name])
        if c is None or not 0 <= c < float("inf"):
            raise InputError(f"--group-c is a number of groups, such as 2, not {sizes[name]!r}.")
        try:
            family = read_family(families.get(name, "normal"))
            priors[name] = lp.loss_matching(
                family, read_belief(beliefs[name], complete=not args.no_complete), c
            )
        except InputError as error:
            message = in_options(error).replace("--belief", "--group-belief")
            raise InputError(
                f"For {name}: {message.replace('--family', '--group-family')}"
            ) from None
    return priors


def findings(posterior: lp.Prior, args: Namespace, level: float, at: Any) -> dict[str, Any]:
    """Return each group's effects and each grouping's new group, if the model has groups."""
    construction: Any = posterior.internals.construction
    if not construction.has_groups:
        if args.group_at or args.group_scale:
            raise InputError('--group-at and --group-scale need a --formula with "(1 | site)".')
        return {}
    if construction.informative is not construction:  # A mixture of hierarchies has neither.
        return {}
    from lossprior.catalogue.partitions.base import partition_of

    found: dict[str, Any] = {"new_group": {}}
    if posterior.n:
        found["effects"] = posterior.effects(level).reset_index().to_dict("records")
    for grouping in construction.groupings:
        can_place = at is not None or posterior.n or not construction.first.encoding.variables
        if partition_of(posterior.model) and not (args.group_at or args.group_scale):
            break  # An ordinal or piecewise model has no intercept, and so no one level.
        if can_place and (at is not None or "Intercept" in grouping.effects):
            group = posterior.new_group(grouping.name, at, args.group_scale or "response")
            about = {"c": group.c, "unit": group.c.unit, "where": group.where.strip(", ")}
            found["new_group"][grouping.name] = describe_distribution(group, level) | about
    return found


def blocks(found: dict[str, Any]) -> list[str]:
    """Return the text for `findings`."""
    effects, new, lines = found.get("effects", []), found.get("new_group", {}), []
    for row in effects[:_MOST_LINES]:
        slope = f" {row['term']}" * (row["term"] != "Intercept")
        numbers = {k: v for k, v in row.items() if k not in ("group", "grouping", "term")}
        lines.append((f"{row['grouping']}[{row['group']}]{slope}", numbers))
    left = len(effects) - len(lines)
    levels = [(k, {h: v for h, v in row.items() if h not in _WORDS}) for k, row in new.items()]
    said = dict.fromkeys(
        f"The level is {row['where']}. " * bool(row["where"]) + f"c counts {row['unit']}."
        for row in new.values()
    )
    return [
        tables.labelled("group effect", lines) + f"\nand {left:,} more, in --json" * bool(left),
        "\n".join([tables.labelled("new group's level", levels), *map(printable, said)]),
    ]
