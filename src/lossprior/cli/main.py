"""The entry point: choose a command, run it, and print its answer or its refusal."""

import argparse
import atexit
import gc
import io
import os
import re
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from typing import Any, NoReturn

from lossprior import __version__
from lossprior.cli.printing import printable
from lossprior.cli.wording import in_options
from lossprior.errors import ConvergenceError, ImproperError, InputError, LosspriorWarning

COMMANDS = ("fit", "prior", "compare", "design", "forecast", "system", "families")
FAULT, REFUSED, INTERRUPTED, PIPE_CLOSED = 1, 2, 130, 141
_OBJECTS_BETWEEN_COLLECTIONS = 50_000


class _Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        super().__init__(
            allow_abbrev=False, formatter_class=argparse.RawDescriptionHelpFormatter, **settings
        )
        # Otherwise values such as -1e3 and -inf,10 are taken for options.
        self._negative_number_matcher = re.compile(r"-([\d.]|inf)")

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message[0].upper()}{message[1:]}. See '{self.prog} --help'.")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="lossprior",
        description="Bayesian priors for any model, from a belief about one observation.",
        epilog="Each command has its own help, as in 'lossprior fit --help'.",
    )
    parser.add_argument("--version", action="version", version=f"lossprior {__version__}")
    commands = parser.add_subparsers(title="commands", dest="command", metavar="COMMAND")
    for name in COMMANDS:
        module = import_module(f"lossprior.cli.commands.{name}")  # Here, Ctrl-C is already caught.
        command = commands.add_parser(name, help=module.HELP, description=module.HELP)
        module.configure(command)
        command.set_defaults(run=module.run)
        command.add_argument("--json", action="store_true", help="print one JSON object")
    return parser


def _say(kind: str, message: str) -> None:
    print(f"lossprior: {kind}: {printable(message)}", file=sys.stderr)


def _cautions(caught: Sequence[warnings.WarningMessage]) -> list[str]:
    return list(dict.fromkeys(in_options(each.message) for each in caught))


def _run(argv: Sequence[str] | None) -> None:
    parser = _parser()
    args = parser.parse_args(argv)
    args.typed = sys.argv[1:] if argv is None else argv
    if args.command is None:
        parser.print_help()
        return
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", LosspriorWarning)
        try:
            answer = args.run(args)
        except (ImproperError, ConvergenceError) as error:
            # A warning about the data, such as that no row is an event, is often the real cause.
            raise type(error)(" Note: ".join([in_options(error), *_cautions(caught)])) from None
    cautions = _cautions(caught)
    for caution in cautions:
        _say("warning", caution)
    print(answer.as_json(cautions) if args.json else answer.as_text(), flush=True)


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command line, by default the process's own, and return its exit status."""
    if argv is None:
        # Imports make many lasting objects, and collecting among them takes a fifth of a fit.
        gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
        atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        _run(argv)
    except (InputError, ImproperError, ConvergenceError) as error:
        _say("error", in_options(error))
        return REFUSED
    except KeyboardInterrupt:
        return INTERRUPTED
    except BrokenPipeError:
        # Python flushes once more as it exits, and would complain then.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return PIPE_CLOSED
    except OSError as error:
        _say("error", f"{error.filename or 'Input or output failed'}: {error.strerror or error}.")
        return REFUSED
    except Exception as error:
        if os.environ.get("LOSSPRIOR_TRACEBACK"):
            raise
        _say("internal error", f"{error!r}. Set LOSSPRIOR_TRACEBACK=1 to see where.")
        return FAULT
    return 0
