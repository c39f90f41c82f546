"""The library's messages, reworded for someone who typed options and gave a file."""

import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from lossprior.errors import InputError, warn

_KEYWORDS = "column|censored|event|truncated|weights|trials|offset|link|success|se"


def _family_option(call: re.Match[str]) -> str:
    name = call[1].strip("'") if call[1].startswith("'") else "FAMILY"
    return f'--family "{name}({call[2].replace("=...", "=(low, high)")})"'


def _quantiles_option(mapping: re.Match[str]) -> str:
    pairs = re.findall(r"([\d.]+): ([\d.]+)", mapping[0])
    return '--belief "' + ",".join(f"{100 * float(p):g}%={value}" for p, value in pairs) + '"'


_REWORDINGS: list[tuple[str, str | Callable[[re.Match[str]], str]]] = [
    (r"priors=\{'([^']*)': distribution\}", r'--parameter "\1=halfnormal(SCALE)"'),
    (r"\bpriors=", "--parameter"),
    (r"\b(where|vague)=(?=[\s.,;]|$)", r"--\1"),
    (r"\bGive at=", "Give --group-at"),
    (r"effects=\{[^{}]*\}", "--group-belief and --group-c"),
    (r"give effects= a prior for each", "give --group-belief and --group-c for each"),
    (r" To allow for a later level, make the column a pandas.*", ""),
    (r"leave effects out", "leave --group-belief out"),
    (r"See lp\.conflict and lp\.sensitivity, .*", "Try a smaller --c, or rethink the belief."),
    (
        r"Use bootstrap, or update with (\S+), or choose",
        r"In Python, use bootstrap or \1; or choose",
    ),
    (r"lp\.family\(([^,()]+), ((?:[^()]|\([^()]*\))*)\)", _family_option),
    (r"\{0\.\d+: [\d.]+(?:, 0\.\d+: [\d.]+)+\}", _quantiles_option),
    (r"lp\.from_moments(\(mean, sd\))?", '--belief "mean=M,sd=S"'),
    (r"lp\.(jeffreys|reference|uniform|hartigan)\b", r"--objective \1"),
    (r"lp\.probability_matching\b", "--objective matching"),
    (r"lp\.(?:kullback_(risk)|maximum_(entropy))\b", r"--objective \1\2"),
    (r"lp\.loss_matching with its default, ", ""),
    (r"lp\.loss_matching\b(\(model\))?", "the default prior"),
    (r"\binformation='(\w+)'", r"--information \1"),
    (r"pass discrete=True", "use --counts"),
    (r"pass discrete=False", "use --measurements"),
    (r"^n_jobs\b", "--jobs"),
    (r"\bsuch as c=", "such as --c "),
    (r"\b(needs|larger|with) c\b", r"\1 --c"),
    (r"^c = (\S+) needs a belief\. Give one, or leave c", r"--c \1 needs --belief. Or leave --c"),
    (r"^(c(?=,)|gamma(?= must)|exp(?= is)|truncated(?= (must|includes)))", r"--\1"),
    (r"Regression\(\.\.\., (\w+)=('[^']*')\)", r"--\1 \2"),
    (rf"(?<=\s)({_KEYWORDS})=(?=[\s.,;]|$)", r"--\1"),
    (rf"(?<=\s)({_KEYWORDS})=(?=['\"])", r"--\1 "),
    (r"scipy\.stats\.nbinom\b", '"negative_binomial(mean=3,size=2)"'),
    (r"\b(lp|scipy\.stats)\.\w+", r"\g<0> (in Python)"),
]


def in_options(message: str) -> str:
    """Return a message with options in place of Python's calls and keywords.

    Examples
    --------
    >>> in_options("It needs its trials, as in lp.family('binomial', trials=10).")
    'It needs its trials, as in --family "binomial(trials=10)".'
    """
    for pattern, replacement in _REWORDINGS:
        message = re.sub(pattern, replacement, message)
    return message


def located(message: object, unit: str, number_of: Callable[[int], int]) -> str:
    """Return a message about data with the file's own lines or rows in place of positions."""

    def place(found: re.Match[str]) -> str:
        numbers = [str(number_of(int(each))) for each in found[1].split(", ")]
        word = unit.title() if found[0][0].isupper() else unit
        return f"{word}{'s' * (len(numbers) > 1)} {', '.join(numbers)}"

    return re.sub(r"\b(?:position|[Rr]ows?) (\d+(?:, \d+)*)\b", place, str(message))


@contextmanager
def naming_rows(unit: str, number_of: Callable[[int], int]) -> Iterator[None]:
    """Apply `located` to the errors and warnings that arise inside the block."""
    try:
        with warnings.catch_warnings(record=True) as caught:
            yield
    except InputError as error:
        raise InputError(located(error, unit, number_of)) from None
    for each in caught:
        warn(located(each.message, unit, number_of))
