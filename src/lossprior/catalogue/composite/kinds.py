"""Each composite by its name, for files and the command line."""

from collections.abc import Mapping
from typing import Any

from lossprior.catalogue import lookup
from lossprior.catalogue.composite import several, single
from lossprior.catalogue.family import Family
from lossprior.errors import InputError, unknown

_OF_ONE = {
    f.__name__: f for f in (single.zero_inflated, single.hurdle, single.cure, single.shifted)
}
_OF_SEVERAL = {f.__name__: f for f in (several.mixture, several.competing)}
KINDS = (*_OF_ONE, *_OF_SEVERAL)


def composed(kind: str, parts: Mapping[str, Any]) -> Family:
    """Return a composite of families by their labels; a lone one's label is empty."""
    if kind not in KINDS:
        raise unknown("composite", kind, KINDS)
    families = {label: lookup.family(each) for label, each in parts.items()}
    if kind in _OF_ONE and list(families) == [""]:
        return _OF_ONE[kind](families[""])
    if kind in _OF_SEVERAL and "" not in families:
        return _OF_SEVERAL[kind](families)
    example = "weibull" if kind in _OF_ONE else "early=weibull, wear=weibull"
    raise InputError(f"{kind} is written as in {kind}({example}).")
