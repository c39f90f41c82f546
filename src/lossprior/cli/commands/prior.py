"""``lossprior prior``."""

from argparse import ArgumentParser, Namespace

from lossprior.cli import (
    exports,
    findings,
    hierarchy,
    output_options,
    regression_rows,
    tables,
)
from lossprior.cli.printing import Answer, aligned, sentences
from lossprior.errors import InputError

HELP = "Show the prior that a belief gives, before any data."
_EXAMPLE = """example:
  lossprior prior --family weibull --belief "5%=20,50%=70,95%=160" --c 5"""


def configure(parser: ArgumentParser) -> None:
    """Add the options."""
    parser.epilog = _EXAMPLE
    exports.add_stating_options(parser)
    findings.add_options(parser)
    output_options.add_options(parser)
    exports.add_option(parser)
    parser.add_argument(
        "--as-mixture",
        nargs="?",
        const=0,
        type=int,
        metavar="K",
        help="also as K beta, gamma or normal components, or as few as come close",
    )


def run(args: Namespace) -> Answer:
    """Return the prior's formula and, if it is proper, its summary and what it predicts."""
    output_options.check_options(args)
    prior = exports.prior_from_options(**vars(args))
    questions = findings.read_questions(args, prior.model)
    if args.export and args.as_mixture is not None:
        raise InputError("--export prints a program alone. Leave --as-mixture out.")
    if args.export:
        program = exports.answer(args, prior)
        output_options.write(args, prior, questions)
        return program
    found = findings.summary_or_reason(prior, questions) | findings.identity(prior, questions)
    blocks = [
        tables.description(found["description"] | {"density": f"∝ {found['formula']}"}),
        tables.parameters({"posterior" if prior.n else "prior": found["parameters"]}),
    ]
    if found["parameters"] or questions.asked:
        found |= findings.predictions(prior, questions, prior)
        found["diagnostics"] = prior.diagnostics
        at = regression_rows.typed_rows(args.group_at and [args.group_at], "--group-at", None)
        found |= hierarchy.findings(prior, args, questions.level, at)
        blocks += [*tables.predictions(found, prior.model), *hierarchy.blocks(found)]
    if args.as_mixture is not None:
        table = prior.as_mixture(args.as_mixture or None)
        found["mixture"] = {name: table.attrs[name] for name in ("family", "distance")}
        found["mixture"]["components"] = table.to_dict("records")
        cells = [[f"{value:.12g}" for value in row] for row in table.to_numpy()]
        blocks.append("\n".join([aligned([list(table), *cells], 0), *table.attrs["notes"]]))
    output_options.write(args, prior, questions)
    return Answer(found, [*blocks, sentences([*found["notes"], *findings.worth_lines(found)])])
