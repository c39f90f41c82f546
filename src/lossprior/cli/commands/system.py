"""``lossprior system``."""

from argparse import ArgumentParser, Namespace
from functools import cache
from os.path import realpath
from typing import Any

import lossprior as lp
from lossprior.cli import findings, tables
from lossprior.cli.printing import Answer
from lossprior.errors import InputError
from lossprior.report.display import describe_distribution

HELP = "Combine the saved posteriors of components into a system's reliability and life."
_EXAMPLE = """example:
  lossprior system pump.json pump.json valve.json --needs 2 --survival-at 1000 --quantile 0.1"""


def configure(parser: ArgumentParser) -> None:
    """Add the options."""
    parser.epilog = _EXAMPLE
    add = parser.add_argument
    add("files", nargs="+", metavar="FILE", help="what fit --save wrote, once for each component")
    add("--needs", type=int, metavar="K", help="how many must work; 1 is parallel (default: all)")
    findings.add_options(parser, has_periods=False)
    parser.set_defaults(belief=None)


def run(args: Namespace) -> Answer:
    """Return the distribution of each quantile and chance of survival that was asked for."""
    asked, load = findings.read_questions(args, None, has_rows=True), cache(lp.load)
    if not asked.asked:
        raise InputError("Say what to report, as in --survival-at 1000 or --quantile 0.1.")
    components = [load(realpath(name)) for name in args.files]
    if not all(
        isinstance(each.model, lp.Family) and not each.model.discrete for each in components
    ):
        raise InputError("Each component is one sample of continuous lives, with no --formula.")
    together, k = lp.joint(*components), len(components) if args.needs is None else args.needs

    def described(method: str, at: float) -> dict[str, Any]:
        found = together.derive(lambda *lives: getattr(lp.k_of_n(k, *lives), method)(at))
        return describe_distribution(found, asked.level)

    lives = [({"quantile": p}, described("ppf", p)) for p in asked.quantiles]
    chances = [({"survival_at": t}, described("sf", t)) for t in asked.survival_at]
    labels = [
        *map(tables.quantile_label, asked.quantiles),
        *map(tables.survival_label, asked.survival_at),
    ]
    rows = [*lives, *chances]
    return Answer(
        {
            "components": args.files,
            "needs": k,
            "level": asked.level,
            "derived": [a | b for a, b in rows],
        },
        [
            tables.labelled(
                f"{k} of {len(components)}",
                [(label, row) for label, (_, row) in zip(labels, rows, strict=True)],
            )
        ],
    )
