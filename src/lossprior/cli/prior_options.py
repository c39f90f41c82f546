"""The options that state a model and its prior, and the prior that they give."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from collections.abc import Mapping
from typing import Any

import lossprior as lp
from lossprior.cli import hierarchy
from lossprior.cli.notation import BELIEF_FORMS, read_belief, read_family, read_shares
from lossprior.cli.objectives import OBJECTIVES, objective_prior
from lossprior.cli.parameters import FORMS, read_distribution, read_parameters
from lossprior.errors import InputError, warn

_STATING = ("no_complete", "where", "parameter", "earlier")


def add_options(parser: ArgumentParser) -> None:
    """Add the family, the belief and the choice of the prior's information factor."""
    add = parser.add_argument_group("model and prior").add_argument
    add(
        "--family",
        help="a name from 'lossprior families'; fix a parameter or set its range as in "
        '"normal(sd=2)" or "gev(shape=(-0.3,0.5))"',
    )
    add("--belief", help=f"what one observation will look like: {BELIEF_FORMS}".replace("%", "%%"))
    add("--c", type=float, metavar="N", help="the number of observations that the belief is worth")
    add(
        "--no-complete",
        action="store_true",
        default=None,
        help="give quantiles, moments or a histogram a fixed shape, not the family's",
    )
    add(
        "--where",
        action="append",
        metavar="NAME=VALUE,...",
        help='a row at which a regression\'s belief holds, as in "arm=control"; may repeat',
    )
    add(
        "--parameter",
        action="append",
        metavar="NAME=DISTRIBUTION",
        help=f"a prior for one parameter, as in {FORMS}; may repeat".replace("%", "%%"),
    )
    add("--robust", type=float, metavar="WEIGHT", help="the chance that the prior is wrong")
    add(
        "--vague",
        metavar="DISTRIBUTION",
        help='what then holds, such as "beta(1,1)", or a saved prior',
    )
    add(
        "--information",
        choices=["independent", "det", "sum", "none"],
        help="the factor J: det is Jeffreys's, sum is Brown and Walker's (default: independent)",
    )
    add("--gamma", type=float, metavar="POWER", help="the power of J (default: 0.5)")
    add(
        "--objective",
        metavar="NAME",
        help=f"a prior that needs no belief: {', '.join(OBJECTIVES)}; some take settings, as in "
        '"matching(scale)", "reference(sd,mean)" or "score(scale=100)"',
    )
    add("--prior", metavar="FILE", help="a model and prior that --save wrote, in place of these")


def _refuse_parts(args: Namespace, whole: str, *others: str) -> None:
    for name in ("belief", "c", "information", "gamma", *_STATING, *others, *hierarchy.OPTIONS):
        if getattr(args, name, None) is not None:
            option = name.replace("_", "-")
            raise InputError(f"{whole} is a whole prior. Give it or --{option}, not both.")


def saved_prior(args: Namespace) -> lp.Prior | None:
    """Return the prior of --prior, if any. Options that state its model must agree with it."""
    if args.prior is None:
        if args.family is None:
            raise InputError(
                "Give a --family, from those that 'lossprior families' lists, or a saved --prior."
            )
        return None
    _refuse_parts(args, "--prior", "objective")
    prior = lp.load(args.prior)
    family = getattr(prior.model, "family", prior.model)
    if args.family not in (None, family.name) and read_family(args.family) != family:
        raise InputError(f"--prior is for the family {family}. Leave --family out.")
    return prior


def build_prior(
    args: Namespace,
    model: Any,
    where: Any = None,
    earlier: Mapping[str, Any] | None = None,
    rows: Any = None,
) -> lp.Prior:
    """Return the prior that the options state for a model; `earlier` has rows as its keywords."""
    effects = hierarchy.second_levels(args, model)
    if args.objective is not None:
        _refuse_parts(args, "--objective")
        return objective_prior(model, args.objective, rows)
    if args.no_complete and args.belief is None and not effects:
        raise InputError("--no-complete is for a --belief.")
    belief: Any = None
    if args.belief is not None:
        if hasattr(model, "categories") or getattr(model, "labels", None) is not None:
            belief = read_shares(args.belief)
        else:
            belief = read_belief(args.belief, complete=not args.no_complete)
    settings = {"information": args.information, "gamma": args.gamma, "spread": args.spread}
    given = {name: value for name, value in settings.items() if value is not None}
    if args.information == "none":
        given["information"] = None
    if (belief is not None or earlier) and args.c == 0:
        warn("With --c 0 the belief counts for nothing.")
    given |= {"belief": belief, "where": where, "priors": read_parameters(args.parameter)}
    return lp.loss_matching(model, c=args.c, effects=effects, **given | dict(earlier or {}))


def made_robust(args: Namespace, prior: lp.Prior) -> lp.Prior:
    """Return the prior with any vague part that the options ask for."""
    if args.robust is None:
        if args.vague is not None:
            raise InputError("--vague needs --robust, the weight that it gets, such as 0.2.")
        return prior
    vague = args.vague
    if vague is not None:
        is_file = not vague.rstrip().endswith(")") and "=" not in vague
        vague = lp.load(vague) if is_file else read_distribution(vague, "--vague")
    return prior.robust(args.robust, vague)
