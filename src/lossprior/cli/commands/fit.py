"""``lossprior fit``."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import Any

import lossprior as lp
from lossprior.cli import (
    data_options,
    findings,
    groups,
    hierarchy,
    output_options,
    prior_options,
    regression_options,
    regression_rows,
    tables,
)
from lossprior.cli.notation import read_family
from lossprior.cli.printing import Answer, aligned, sentences
from lossprior.cli.wording import naming_rows
from lossprior.errors import InputError

HELP = "Update a prior with the data in a file, and summarise the posterior."
_EXAMPLES = """examples:
  lossprior fit lives.csv --column hours --event failed --family weibull \\
      --belief "5%=20,50%=70,95%=160" --c 5 --quantile 0.1
  lossprior fit trial.xlsx --formula "cured ~ dose + age" --family bernoulli --exp
  lossprior fit studies.csv --formula "y ~ (1 | study)" --family normal --se stderr"""


def configure(parser: ArgumentParser) -> None:
    """Add the options."""
    parser.epilog = _EXAMPLES
    parser.usage = (
        "%(prog)s FILE (--family FAMILY [--belief BELIEF --c N] | --prior FILE) [options]"
    )
    data_options.add_options(parser, needs_file=False)
    prior_options.add_options(parser)
    parser.add_argument(
        "--earlier",
        metavar="FILE",
        help="earlier rows as the belief, worth --c; the data's options apply to them too",
    )
    regression_options.add_options(parser)
    hierarchy.add_options(parser)
    findings.add_options(parser)
    parser.add_argument("--check", action="store_true", help="test whether the model fits the rows")
    output_options.add_options(parser)
    groups.add_options(parser)


def prior_and_data(args: Namespace) -> tuple[lp.Prior, data_options.Data]:
    """Return the prior that the options state, and the data that are to update it."""
    if saved := prior_options.saved_prior(args):
        regression_options.adopt_model(args, saved.model)
    regression_options.check_options(args)
    model = saved.model if saved else read_family(args.family)
    if args.formula is not None and not saved:
        model = regression_options.build_model(args, model)
    read: Any = data_options.read_sample if args.formula is None else regression_rows.read_rows
    if args.file is None or args.summarised is not None:
        read = data_options.read_summarised
    needs_file = args.where is not None or args.earlier is not None
    needs_file |= args.objective is not None and args.formula is not None
    # A prior that needs no file is built first, so that a mistake in it is found at once.
    data = read(args, model) if needs_file else None
    prior = prior_options.made_robust(args, saved or _stated(args, model, data, read))
    return prior, data or read(args, model)


def run(args: Namespace) -> Answer:
    """Return the posterior beside the prior, and what it predicts beside the belief."""
    groups.check_options(args)
    output_options.check_options(args)
    prior, data = prior_and_data(args)
    model = prior.model
    questions = findings.read_questions(args, model, has_rows=args.formula is not None)
    rows = regression_rows.rows_at(args, data, model)
    group_at = regression_rows.typed_rows(args.group_at and [args.group_at], "--group-at", data)
    if args.by is not None:
        return groups.answer(args, prior, data, questions)
    posterior = data.posterior(prior)

    found = findings.summary(posterior, questions) | findings.identity(posterior, questions)
    found |= findings.predictions(posterior, questions, prior)
    found |= findings.at_rows(posterior, questions, rows)
    found |= hierarchy.findings(posterior, args, questions.level, group_at)
    found["prior_share"] = posterior.prior_share
    found |= {"prior": findings.before_data(prior, posterior, questions)}
    found["diagnostics"] = posterior.diagnostics
    if args.check:
        from lossprior.analysis.goodness.check import check  # A plain fit starts without it.

        tests, notes = check(posterior.internals)
        found["check"] = {"tests": [{"test": k, **row} for k, row in tests.items()], "notes": notes}
    if args.formula is None and args.file is not None:
        column = args.column or data.keywords["column"]
        found["description"] |= {"column": column if isinstance(column, str) else column[0]}
        if args.upper is not None:
            found["description"]["column"] += f" to {args.upper}"
    output_options.write(args, posterior, questions, rows)
    return Answer(found, _blocks(found, posterior))


def _stated(args: Namespace, model: Any, data: data_options.Data | None, read: Any) -> lp.Prior:
    """Return the prior that the options state, with any earlier rows read as the data are."""
    where = regression_rows.typed_rows(args.where, "--where", data)
    if args.earlier is None:
        return prior_options.build_prior(args, model, where, rows=data)
    if args.belief is not None:
        raise InputError("--earlier is the belief. Give it or --belief, not both.")
    try:
        rows = read(Namespace(**vars(args) | {"file": args.earlier, "by": None}), model)
        with naming_rows(rows.table.unit, rows.table.lines):
            keywords = {"belief": rows.columns, **rows.keywords}
            return prior_options.build_prior(args, model, where, keywords)
    except InputError as error:
        raise InputError("For --earlier: " + str(error)) from None


def _check_blocks(tests: list[dict[str, Any]], notes: list[str]) -> list[str]:
    rows = [[each["test"], each["detail"], f"{each['tail_probability']:.2g}"] for each in tests]
    table = aligned([["test of fit", "detail", "tail probability"], *rows], 2) if rows else ""
    return [table, sentences(notes)]


def _blocks(found: dict[str, Any], posterior: lp.Prior) -> list[str]:
    before = found["prior"]
    prefix = "In the prior: " if before["parameters"] else ""
    own_notes = [prefix + note for note in before["notes"] if note not in found["notes"]]
    stages = {"prior": before["parameters"], "posterior": found["parameters"]}
    return [
        tables.description(found["description"]),
        tables.parameters(stages, found["exp"]),
        *tables.predictions(found, posterior.model),
        *hierarchy.blocks(found),
        *(_check_blocks(**found["check"]) if "check" in found else ()),
        sentences([*found["notes"], *own_notes, *findings.worth_lines(before)]),
    ]
