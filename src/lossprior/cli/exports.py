"""``lossprior prior --export``: the prior as the text of a program."""

from __future__ import annotations

from argparse import ArgumentParser, Namespace
from typing import Any

import lossprior as lp
from lossprior.api.exports import Exports
from lossprior.cli import hierarchy, prior_options, regression_options, regression_rows
from lossprior.cli.findings import asking_option
from lossprior.cli.notation import read_family
from lossprior.cli.printing import Answer
from lossprior.errors import InputError

_START = """from lossprior.cli.exports import prior_from_options

prior = prior_from_options({options})
"""
_SCRIPTS = {
    "pymc": """import pymc as pm
{start}
with pm.Model() as model:
    parameters = prior.to_pymc()  # By name: {names}.
    # Add your likelihood here.
""",
    "numpyro": """import numpyro
{start}

def model():
    parameters = prior.to_numpyro()  # By name: {names}.
    # Add your likelihood here, with numpyro.sample.
    return parameters
""",
}


def add_option(parser: ArgumentParser) -> None:
    """Add the choice of a tool."""
    parser.add_argument(
        "--export",
        choices=[
            name[3:] for name in vars(Exports) if name.startswith("to_") and name != "to_arviz"
        ],
        help="print a program for this tool, in place of the summary",
    )


def add_stating_options(parser: ArgumentParser) -> None:
    """Add the options that state a prior before any data."""
    prior_options.add_options(parser)
    regression_options.add_options(parser, has_data=False)
    hierarchy.add_options(parser)


def stating_defaults() -> dict[str, Any]:
    """Return the value that each of those options has when it is left out."""
    parser = ArgumentParser()
    add_stating_options(parser)
    return vars(parser.parse_args([]))


def prior_from_options(**options: Any) -> lp.Prior:
    """Return the prior that the options of ``lossprior prior`` state. Exported scripts call this.

    Examples
    --------
    >>> prior_from_options(family="poisson", belief="mean=4", c=2).names
    ('rate',)
    """
    args = Namespace(**stating_defaults() | options)
    saved = prior_options.saved_prior(args)
    if saved and args.formula is not None:
        regression_options.adopt_model(args, saved.model)
    regression_options.check_options(args)
    if saved:
        return prior_options.made_robust(args, saved)
    model = read_family(args.family)
    if args.formula is not None:
        model = regression_options.build_model(args, model)
    where = regression_rows.typed_rows(args.where, "--where", None)
    return prior_options.made_robust(args, prior_options.build_prior(args, model, where))


def answer(args: Namespace, prior: lp.Prior) -> Answer:
    """Return the program for the chosen tool."""
    if option := asking_option(args):
        raise InputError(f"--export prints a program alone. Leave {option} out.")
    text: str
    if args.export == "stan":
        text = prior.to_stan(inline=True)
    elif args.export not in _SCRIPTS:
        text = getattr(prior, f"to_{args.export}")()
    else:
        from lossprior.export.program.build import Program, program_of

        program = program_of(prior.internals)
        names = ascii(list(program.outputs if isinstance(program, Program) else prior.names))[1:-1]
        given = {
            n: vars(args)[n]
            for n, default in stating_defaults().items()
            if vars(args)[n] != default
        }
        options = ", ".join(f"{name}={value!a}" for name, value in given.items())
        text = _SCRIPTS[args.export].format(start=_START.format(options=options), names=names)
    return Answer({"tool": args.export, "program": text}, [text.rstrip()])
