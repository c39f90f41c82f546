"""``lossprior forecast``."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace

from lossprior.cli import data_options, exports, planning, regression_rows, tables
from lossprior.cli.commands.fit import prior_and_data
from lossprior.cli.notation import read_probability
from lossprior.cli.printing import Answer, aligned
from lossprior.errors import InputError
from lossprior.report.digits import figure
from lossprior.report.display import describe_distribution

HELP = "Forecast how many of the units that are still running will fail."
_EXAMPLES = """examples:
  lossprior forecast fans.csv --column hours --event failed --family weibull --horizon 500,1000
  lossprior forecast --prior fans.json --horizon 1000 --ages 0,2000 --counts 300,50"""


def configure(parser: ArgumentParser) -> None:
    """Add the options."""
    parser.epilog = _EXAMPLES
    parser.usage = "%(prog)s [FILE] (--family FAMILY | --prior FILE) --horizon TIME,... [options]"
    add = parser.add_argument_group("the forecast").add_argument
    add("--horizon", required=True, metavar="TIME,...", help="how much longer each unit runs")
    add("--ages", metavar="AGE,...", help="of the running units (default: the censored rows)")
    add("--counts", metavar="N,...", help="the units of each age (default: 1)")
    add("--row", action="append", metavar="NAME=VALUE,...", help="their predictors; one, or each")
    add("--level", default="0.95", metavar="P", help="of the central intervals (default: 0.95)")
    data_options.add_options(parser, needs_file=False)
    exports.add_stating_options(parser)
    parser.set_defaults(earlier=None)


def run(args: Namespace) -> Answer:
    """Return the distribution of the number of failures within each horizon."""
    level = read_probability(args.level, "--level")
    horizons = planning.read_numbers(args.horizon, "--horizon")
    ages = args.ages and planning.read_numbers(args.ages, "--ages")
    counts = args.counts and planning.read_numbers(args.counts, "--counts")
    if args.file is None and args.summarised is None:
        data_options.refuse_without_file(args)
        posterior, data = exports.prior_from_options(**vars(args)), None
    else:
        prior, data = prior_and_data(args)
        posterior = data.posterior(prior)
    if args.row and not hasattr(posterior.model, "formula"):
        raise InputError("--row needs --formula.")
    rows = regression_rows.typed_rows(args.row, "--row", data)
    entries = posterior.forecast(horizons, ages, counts, rows)
    found = [describe_distribution(each, level) for each in entries]  # type: ignore[attr-defined]
    _, low, high, *_ = found[0]
    lines = [
        [
            f"{horizon:g}",
            *(f"{e:.0f}" for e in list(row.values())[:3]),
            *map(figure, (row["mean"], row["sd"])),
        ]
        for horizon, row in zip(horizons, found, strict=True)
    ]
    facts = posterior.internals.construction.facts()
    return Answer(
        {
            "description": facts,
            "level": level,
            "forecast": [{"horizon": h} | row for h, row in zip(horizons, found, strict=True)],
        },
        [
            tables.description(facts),
            aligned(
                [["failures within", "median", f"{low[1:]}%", f"{high[1:]}%", "mean", "sd"], *lines]
            ),
        ],
    )
