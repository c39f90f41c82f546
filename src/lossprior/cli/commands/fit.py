"""``lossprior fit``."""

from argparse import ArgumentParser, Namespace

from lossprior.cli import data_options, findings, prior_options, tables
from lossprior.cli.notation import read_family
from lossprior.cli.printing import Answer, sentences

HELP = "Update a prior with the data in a file, and summarise the posterior."
_EXAMPLES = """examples:
  lossprior fit lives.csv --column hours --event failed --family weibull \\
      --belief "5%=20,50%=70,95%=160" --c 5 --quantile 0.1"""


def configure(parser: ArgumentParser) -> None:
    """Add the options."""
    parser.epilog = _EXAMPLES
    parser.usage = "%(prog)s FILE --family FAMILY [--belief BELIEF --c N] [options]"
    data_options.add_options(parser)
    prior_options.add_options(parser)
    findings.add_options(parser)


def run(args: Namespace) -> Answer:
    """Return the posterior beside the prior, and what it predicts beside the belief."""
    questions = findings.read_questions(args)
    family = read_family(args.family)
    prior = prior_options.build_prior(args, family)
    data = data_options.read_sample(args, family)
    posterior = data.posterior(prior)

    found = findings.summary(posterior, questions) | findings.identity(posterior)
    before = findings.summary_or_reason(prior, questions)
    found |= findings.predictions(posterior, questions, prior.belief)
    found |= {"level": questions.level, "prior": before, "diagnostics": posterior.diagnostics}
    found["description"] |= {"column": data.keywords["column"]}
    stages = {"prior": before["parameters"], "posterior": found["parameters"]}
    prefix = "In the prior: " if before["parameters"] else ""
    blocks = [
        tables.description(found["description"]),
        tables.parameters(stages),
        *tables.predictions(found, family.discrete),
        sentences([*found["notes"], *(prefix + note for note in before["notes"])]),
    ]
    return Answer(found, blocks)
