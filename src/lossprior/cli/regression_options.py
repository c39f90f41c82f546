"""The options of a regression, and the model that they state."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import Any

import lossprior as lp
from lossprior.cli.notation import as_float, read_label, split_items
from lossprior.errors import InputError

SETTINGS = ("offset", "trials", "se")


def add_options(parser: ArgumentParser, several: bool = False, has_data: bool = True) -> None:
    """Add the formula, or `several` to be ranked, and what goes with it."""
    add = parser.add_argument_group("regression").add_argument
    usage = (
        "give it once for each model"
        if several
        else "it replaces --column"
        if has_data
        else "with --parameter for each coefficient"
    )
    example = f'such as "y ~ dose * arm + log(age)"; {usage}'
    add("--formula", action="append" if several else "store", help=example)
    add(
        "--predictor",
        action="append",
        metavar="FORMULA",
        help='a formula for a further parameter, such as "sd ~ dose"; may repeat',
    )
    add("--link", help="identity, log, logit, probit or cloglog (default: the family's usual one)")
    add("--trials", metavar="COLUMN", help="a binomial's number of trials; a column or a number")
    add("--offset", metavar="TERM", help='added to the linear predictor, such as "log(exposure)"')
    add("--se", metavar="COLUMN", help="each row's known standard error, for the normal family")
    add("--success", metavar="LABEL", help="the outcome's label that counts as 1")
    add("--levels", metavar="LOW,...,HIGH", help="an ordinal or categorical outcome's, in order")
    if has_data and not several:
        add("--exp", action="store_true", help="report coefficients as odds, rate or time ratios")
        add(
            "--at",
            action="append",
            metavar="NAME=VALUE,...",
            help='predict at these predictors, as in "dose=2,arm=B"; may repeat',
        )


def adopt_model(args: Namespace, model: Any) -> None:
    """Fill in the options from a saved prior's model, after refusing any that differ from it."""
    if isinstance(model, lp.Regression) and model.formula is None:
        raise InputError("--prior holds a regression on arrays, with no formula. Use lp.load.")
    for name in ("formula", "link", *SETTINGS, "success"):
        typed, saved = getattr(args, name), getattr(model, name, None)
        if typed is not None and _squeezed(typed) != _squeezed(saved):
            has = f"no {name}" if saved is None else f"the {name} {saved!r}"
            raise InputError(f"--prior has {has}, but --{name} is {typed!r}. Leave it out.")
        setattr(args, name, saved)
    if args.levels is not None and tuple(_levels(args) or ()) != getattr(model, "labels", None):
        raise InputError("--prior does not have the levels that --levels gives. Leave it out.")
    held = [" ".join(each) for each in getattr(model, "further", ())]
    if args.predictor and set(map(_squeezed, args.predictor)) != set(map(_squeezed, held)):
        has = f"the predictors {held}" if held else "no further predictor"
        raise InputError(f"--prior has {has}, but --predictor is {args.predictor}. Leave it out.")
    args.predictor = held


def _squeezed(setting: Any) -> Any:
    return None if setting is None else _number_or_term("".join(str(setting).split()))


def check_options(args: Namespace) -> None:
    """Refuse options that belong to the other kind of model, which would be silently unused."""
    has_formula = args.formula is not None
    own = ("predictor", "levels", "link", *SETTINGS, "success", "exp", "at", "where", "spread")
    for name in ("column", "left_censored", "upper") if has_formula else own:
        if getattr(args, name, None) not in (None, False, []):
            option = "--" + name.replace("_", "-")
            if has_formula and name != "column":
                raise InputError(
                    f'{option} is for one sample. Here write "interval(low, high) ~ x".'
                )
            if has_formula:
                raise InputError(f"{option} is for one sample. Leave it out, or drop --formula.")
            raise InputError(f'{option} needs --formula; with no predictors, that is "y ~ 1".')


def build_model(args: Namespace, family: Any) -> lp.Regression:
    """Return the regression that the options state."""
    settings = {name: _number_or_term(getattr(args, name)) for name in SETTINGS}
    settings["predictors"] = _predictors(args.predictor or [])
    settings["levels"] = _levels(args)
    return lp.Regression(args.formula, family, link=args.link, success=args.success, **settings)


def _levels(args: Namespace) -> list[Any] | None:
    if args.levels is None:
        return None
    return list(map(read_label, split_items(args.levels)))


def _predictors(texts: list[str]) -> dict[str, str]:
    found: dict[str, str] = {}
    for text in texts:
        name, tilde, _ = map(str.strip, text.partition("~"))
        if not (name and tilde):
            raise InputError(f'--predictor names its parameter, as in "sd ~ x", but got {text!r}.')
        if name in found:
            raise InputError(f"--predictor gives {name} twice. Join the terms with +.")
        found[name] = text
    return found


def _number_or_term(text: str | None) -> Any:
    number = None if text is None else as_float(text)
    return text if number is None else number
