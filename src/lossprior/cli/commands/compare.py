"""``lossprior compare``."""

from argparse import ArgumentParser, Namespace
from math import isnan
from typing import Any

import lossprior as lp
from lossprior.cli import data_options, regression_options, regression_rows
from lossprior.cli.notation import BELIEF_FORMS, read_belief, read_family, read_shares, split_items
from lossprior.cli.printing import Answer, aligned, sentences
from lossprior.cli.wording import in_file, in_options, naming_rows
from lossprior.errors import InputError
from lossprior.messages import relocated
from lossprior.models.observed import DataOptions
from lossprior.report.digits import figure

HELP = "Rank families or regressions by how well they fit the data in a file."
_EXAMPLES = """examples:
  lossprior compare lives.csv --column hours --event failed
  lossprior compare lives.csv --family weibull,gamma --belief "5%=20,50%=70,95%=160" --c 5
  lossprior compare trial.csv --family bernoulli --formula "cured ~ dose" --formula "cured ~ 1\""""


def configure(parser: ArgumentParser) -> None:
    """Add the options."""
    parser.epilog = _EXAMPLES
    parser.usage = "%(prog)s FILE [--column COLUMN] [--family FAMILY,...] [options]"
    data_options.add_options(parser)
    group = parser.add_argument_group("models and ranking")
    add = group.add_argument
    add(
        "--family",
        "--families",
        action="append",
        metavar="FAMILY,...",
        help="the families to rank (default: every one whose support suits the data)",
    )
    kind = group.add_mutually_exclusive_group().add_argument
    kind("--counts", dest="discrete", action="store_const", const=True, help="rank count families")
    kind("--measurements", dest="discrete", action="store_const", const=False, help="or densities")
    add("--belief", help=f"what one observation will look like: {BELIEF_FORMS}".replace("%", "%%"))
    add("--c", type=float, metavar="N", help="the number of observations that the belief is worth")
    add("--penalty", default="aic", help="on parameters: aic (the default), bic or none")
    add("--jobs", type=int, metavar="N", help="the number of processes (default: 1)")
    regression_options.add_options(parser, several=True)


def _regressions(args: Namespace, families: list[Any]) -> tuple[list[Any], data_options.Data]:
    """Return each formula with each family, and the columns that any of them reads."""
    if not families:
        raise InputError("--formula needs --family, with one family or several.")
    models = [
        regression_options.build_model(Namespace(**vars(args) | {"formula": formula}), family)
        for formula in args.formula
        for family in families
    ]
    return models, regression_rows.read_rows(args, *models)


def run(args: Namespace) -> Answer:
    """Return the models, best first."""
    from lossprior.api.comparison import ranked  # Help is printed without it.

    regression_options.check_options(args)
    listed = [text for each in args.family or () for text in split_items(each)]
    models = [lp.family(read_family(text.strip())) for text in listed]
    if args.family and args.discrete is not None:
        raise InputError("--counts and --measurements choose the families, so leave --family out.")
    if args.formula:
        models, data = _regressions(args, models)
    else:
        is_binary = bool(models) and all(map(data_options.is_binary, models))
        data = data_options.read_sample(args, models[0] if is_binary else lp.family("normal"))
    has_levels = args.formula and models[0].labels is not None
    belief = (
        None if args.belief is None else (read_shares if has_levels else read_belief)(args.belief)
    )
    with naming_rows(data.table.unit, data.table.lines):
        found = ranked(
            models if args.family else None,
            data.columns,
            DataOptions(**data.keywords),
            belief,
            args.c,
            args.penalty,
            discrete=args.discrete,
            n_jobs=args.jobs,
        )

    def worded(text: str) -> str:
        return in_options(relocated(text, in_file(data.table.unit, data.table.lines)))

    notes = list(map(worded, found.notes))
    rows = [
        {"model": name, **row, "reason": worded(row["reason"]) or None, "fit": found.fits.get(name)}
        for name, row in found.rows.items()
    ]
    content = {"models": rows, "best": rows[0]["model"], "n": found.n, "notes": notes}
    return Answer(content, [_table(found.rows), sentences(notes)])


def _table(rows: dict[str, dict[str, Any]]) -> str:
    shown = {name: row for name, row in rows.items() if not isnan(row["score"])}
    keys = [key for key in next(iter(shown.values())) if key != "reason"]
    formats = {
        "parameters": "{:.0f}".format,
        "aic": "{:.2f}".format,
        "bayes_factor": figure,
        "log_evidence": "{:.2f}".format,
    }
    lines = [
        [name, *(formats.get(key, "{:.4f}".format)(row[key]) for key in keys)]
        for name, row in shown.items()
    ]
    return aligned([["model", *(key.replace("_", " ") for key in keys)], *lines])
