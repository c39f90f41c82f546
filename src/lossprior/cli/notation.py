"""Families and beliefs as they are typed. Nothing here is evaluated as code."""

import re
from collections.abc import Callable
from decimal import Decimal
from math import isnan
from typing import Any

import lossprior as lp
from lossprior.errors import InputError

MAX_LENGTH = 10_000
BELIEF_FORMS = (
    '"5%=20,50%=70,95%=160", "mean=90", "mean=90,sd=30", "lognormal(meanlog=4.2,sdlog=0.6)" or '
    '"histogram(edges=[0,50,100,200],counts=[3,5,2])"'
)
_CALL = re.compile(r"([A-Za-z][\w -]*)(?:\((.*)\))?", re.DOTALL)
_LABELLED = re.compile(r"(?:(\w+)\s*=\s*)?(.*)", re.DOTALL)
_COMPOSITES = ("zero_inflated", "hurdle", "cure", "shifted", "mixture", "competing")
_DEEPEST = 8  # Of brackets.


def as_float(text: str) -> float | None:
    """Return the number that the text spells, which may be infinite, or None."""
    try:
        value = float(text.replace("−", "-"))
    except ValueError:
        return None
    return None if isnan(value) else value


def read_number(text: str, option: str) -> float:
    """Return the number that stands in an option's text, or refuse it."""
    value = as_float(text)
    if value is None:
        raise InputError(f"{option} has {text.strip()!r} where a number belongs, such as 2.5.")
    return value


def _trimmed(text: str, option: str) -> str:
    if len(text) > MAX_LENGTH:
        raise InputError(f"{option} may have {MAX_LENGTH:,} characters, but has {len(text):,}.")
    return text.strip()


def split_items(text: str) -> list[str]:
    """Return what stands between the commas that are outside any brackets."""
    items, depth = [""], 0
    for letter in text:
        depth += (letter in "([") - (letter in ")]")
        if depth > _DEEPEST:
            raise InputError(f"Brackets may nest {_DEEPEST} deep, but got {text!r:.80}.")
        if letter in ",;" and depth <= 0:
            items.append("")
        else:
            items[-1] += letter
    return list(filter(str.strip, items))


def read_settings(text: str, option: str, fold: Callable[[str], str] = str.lower) -> dict[str, str]:
    """Return the entries of ``a=1,b=(2,3)``, by default with the names in lower case."""
    settings: dict[str, str] = {}
    for item in split_items(text):
        name, equals, value = map(str.strip, item.partition("="))
        if not (name and equals):
            raise InputError(
                f"{option} has {item.strip()!r} where NAME=VALUE belongs. Commas separate the "
                "entries, so write numbers as in 1234.5."
            )
        if fold(name) in settings:
            raise InputError(f"{option} gives {name} twice. Keep one.")
        settings[fold(name)] = value
    return settings


def read_call(text: str, option: str, examples: str) -> tuple[str, str]:
    """Return a name, and what stands in any brackets after it."""
    call = _CALL.fullmatch(_trimmed(text, option))
    if call is None:
        raise InputError(f"{option} is a name, as in {examples}, but got {text!r:.80}.")
    return call[1].strip(), (call[2] or "").strip()


def read_family(text: str) -> Any:
    """Return the family for a name, with any fixed values and ranges in brackets.

    Examples
    --------
    >>> read_family("gev(scale=2, shape=(-0.3, 0.5))")
    gev(loc, scale=2, shape in (-0.3, 0.5))
    """
    name, settings = read_call(text, "--family", 'weibull, "normal(sd=2)" or "gev(shape=(0,1))"')
    family: Any = name
    if (key := name.lower().replace("-", "_")) in _COMPOSITES:
        family, settings = _composite(key, settings)
    elif key == "piecewise_exponential":
        cuts = split_items(re.sub(r"^cuts\s*=\s*", "", settings).strip("[]()"))
        return lp.piecewise_exponential([read_number(each, "--family") for each in cuts] or None)
    elif key == "ordinal" and not settings:
        from lossprior.catalogue.partitions.levels import Ordered

        return Ordered().family
    given = read_settings(settings, "--family", str if family is not name else str.lower)
    return lp.family(family, **{key: _value_or_range(value) for key, value in given.items()})


def _composite(kind: str, text: str) -> tuple[Any, str]:
    """Return the composite of the families in its brackets, and the settings beside them."""
    from lossprior.catalogue.composite.kinds import composed  # Help is printed without it.

    parts, settings = {}, []
    for item in split_items(text):
        label, value = _LABELLED.fullmatch(item.strip()).groups("")  # type: ignore[union-attr]
        if label and not (_CALL.fullmatch(value) and as_float(value) is None):
            settings.append(item)
        elif label in parts:
            raise InputError(f"--family needs a different name for each family in {kind}(...).")
        else:
            parts[label] = read_family(value)
    return composed(kind, parts), ",".join(settings)


def read_label(text: str) -> float | str:
    """Return a number, or else the text without any quotation marks."""
    number = as_float(text)
    return text.strip().strip("'\"") if number is None else number


def _value_or_range(text: str) -> Any:
    if text.startswith("[") and text.endswith("]"):
        return list(map(read_label, text[1:-1].split(",")))
    if text.startswith("(") and text.endswith(")"):
        return tuple(read_number(end, "--family") for end in text[1:-1].split(","))
    number = read_number(text, "--family")
    return int(number) if number.is_integer() and abs(number) < 2**53 else number


def read_belief(text: str, option: str = "--belief", complete: bool = True) -> Any:
    """Return quantiles, a mean, moments or a distribution, in a form that the library takes.

    Examples
    --------
    >>> read_belief("0.5%=8, median=70, 0.95=160")
    {0.005: 8.0, 0.5: 70.0, 0.95: 160.0}
    """
    text = _trimmed(text, option)
    if (mean := as_float(text)) is not None:
        return mean
    if (call := _CALL.fullmatch(text)) and call[2] is not None:
        if call[1].strip().lower() == "histogram":
            return _histogram(call[2], option, complete)
        return _distribution(lp.family(call[1]), call[2], option)
    if "=" not in text:
        raise InputError(f"{option} is written as {BELIEF_FORMS}, but got {text!r:.80}.")
    given = {key: read_number(value, option) for key, value in read_settings(text, option).items()}
    if given.keys() == {"mean"}:
        return given["mean"]
    if given.keys() == {"mean", "sd"}:
        return lp.from_moments(given["mean"], given["sd"], complete=complete)
    if given.keys() & {"mean", "sd"}:
        raise InputError(
            f"{option} takes quantiles, or a mean, or a mean and an sd, but got {', '.join(given)}."
        )
    quantiles = {read_probability(key, option): value for key, value in given.items()}
    if len(quantiles) < len(given):
        raise InputError(f"{option} gives one probability twice among {', '.join(given)}.")
    return quantiles if complete else lp.from_quantiles(quantiles, complete=False)


def read_shares(text: str) -> dict[float | str, float]:
    """Return a categorical belief, such as ``red=20%,blue=0.8``."""
    given = read_settings(_trimmed(text, "--belief"), "--belief", fold=str)
    return {
        read_label(label): read_probability(share, "--belief") for label, share in given.items()
    }


def _histogram(arguments: str, option: str, complete: bool) -> Any:
    given = read_settings(arguments, option)
    if given.keys() != {"edges", "counts"}:
        raise InputError(f'{option} has a histogram as in "histogram(edges=[0,5,9],counts=[3,1])".')
    edges, counts = (
        [read_number(each, option) for each in given[key].strip("[]()").split(",")]
        for key in ("edges", "counts")
    )
    return lp.from_histogram(edges, counts, complete=complete)


def _distribution(family: Any, arguments: str, option: str) -> Any:
    if not isinstance(family, lp.Family):
        raise InputError(f"{option} is about one number, so it cannot be {family.name}.")
    constants = family.declaration.constants
    names, items = (*family.names, *constants), split_items(arguments)
    is_in_order = "=" not in arguments and len(items) == len(names)
    texts = dict(zip(names, items, strict=True)) if is_in_order else {}
    texts = texts or (read_settings(arguments, option) if "=" in arguments else {})
    given = {name: read_number(text, option) for name, text in texts.items()}
    if given.keys() != set(names):
        wanted = ",".join(f"{name}=…" for name in names)
        raise InputError(
            f'A {family.name} distribution is written "{family.name}({wanted})", but {option} has '
            f"{', '.join(given or items) or 'no values'}."
        )
    return lp.family(family, **{name: given.pop(name) for name in constants}).at(**given)


def read_probability(text: str, option: str) -> float:
    """Return a fraction, or a percentage with its sign, as a number strictly between 0 and 1."""
    text = "50%" if text == "median" else text.strip()
    value = as_float(text.removesuffix("%"))
    if value is not None and text.endswith("%"):
        value = float(Decimal(repr(value)) / 100)  # So that 2.9% is the same float as 0.029.
    if value is not None and 0 < value < 1:
        return value
    is_percent = value is not None and 1 <= value < 100 and not text.endswith("%")
    raise InputError(
        f"{option} needs a probability between 0 and 1, such as 0.1 or 10%, but got {text!r:.60}."
        + (f" For a percentage, write {text}%." if is_percent else "")
    )
