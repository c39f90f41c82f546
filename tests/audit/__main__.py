"""Draw problems that invite a wrong number, and compare each answer with a brute-force one.

python tests/audit 60              60 problems of every kind
python tests/audit 200 turns       200 of one kind
python tests/audit 1 turns --first 17     the problem with seed 17
"""

import argparse
import signal
import sys
import time
import warnings
from collections import Counter
from importlib import import_module

import numpy as np

import lossprior as lp

KINDS = ("peaks", "turns", "existence", "own_families", "tails", "accuracy", "constructions")
OUTCOMES = ("right", "wrong", "refused", "crashed", "too slow")


class TooSlow(BaseException):
    """Not an Exception, so that the library cannot catch it."""


def _interrupt(*_):
    raise TooSlow


def attempt(problem, seed, seconds):
    """Return the outcome of one problem, and what went wrong."""
    signal.setitimer(signal.ITIMER_PROF, seconds)
    try:
        for check in problem(np.random.default_rng(seed)):
            if not check.error <= check.within:
                return "wrong", f"{check.what}: off by {check.error:.2g}, past {check.within:.2g}"
    except TooSlow:
        return "too slow", ""
    except (lp.InputError, lp.ImproperError, lp.ConvergenceError) as error:
        return "refused", str(error)[:120]
    except Exception as error:
        return "crashed", repr(error)[:120]
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
    return "right", ""


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("count", type=int, help="problems of each kind")
    parser.add_argument("kind", nargs="?", choices=KINDS)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--seconds", type=float, default=20, help="CPU time for one problem")
    options = parser.parse_args()
    signal.signal(signal.SIGPROF, _interrupt)
    warnings.simplefilter("ignore")  # A warning excuses no wrong number.

    print(f"| kind | {' | '.join(OUTCOMES)} | median time |\n|{'---|' * (len(OUTCOMES) + 2)}")
    faults = 0
    for kind in [options.kind] if options.kind else KINDS:
        problems, counts, times = import_module(kind).PROBLEMS, Counter(), []
        for seed in range(options.first, options.first + options.count):
            problem, start = problems[seed % len(problems)], time.process_time()
            outcome, why = attempt(problem, seed, options.seconds)
            counts[outcome] += 1
            times.append(time.process_time() - start)
            if outcome != "right":
                print(f"{kind} {seed}, {problem.__name__}: {outcome}. {why}", file=sys.stderr)
        cells = " | ".join(str(counts[each]) for each in OUTCOMES)
        print(f"| `{kind}` | {cells} | {np.median(times):.2f} s |", flush=True)
        faults += options.count - counts["right"]
    return int(faults > 0)


if __name__ == "__main__":
    sys.exit(main())
