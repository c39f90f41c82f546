"""SciPy's and PreliZ's distributions, by name and arguments.

A name only ever selects from a list of distributions; it is never imported or evaluated.
"""

from collections.abc import Callable
from copy import deepcopy
from functools import cache
from typing import Any

import numpy as np

from lossprior.beliefs import scipy_private
from lossprior.errors import InputError
from lossprior.export.saving.entry import Entry, Json, written
from lossprior.priors.known_densities import shape_names

_VECTOR = {"multivariate_normal": ("mean", "cov"), "multivariate_t": ("loc", "shape", "df")}
_NEW_STYLE = ("Binomial", "Logistic", "Normal", "Uniform")
_PRELIZ_WRAPPERS = {
    "Censored": ("lower", "upper"),
    "Hurdle": ("psi",),
    "Truncated": ("lower", "upper"),
}


def _written(arguments: dict[str, Any]) -> Json:
    return {name: written(value) for name, value in arguments.items()}


def _arguments(entry: Entry) -> dict[str, Any]:
    return entry["arguments"].members(Entry.array)


@cache
def _classic() -> dict[str, Any]:
    """Return SciPy's named distributions of one number."""
    from scipy import stats

    kinds = stats.rv_continuous | stats.rv_discrete
    return {name: each for name, each in vars(stats).items() if isinstance(each, kinds)}


def _write_classic(source: Any) -> Json | None:
    family: Any = getattr(source, "dist", source)
    name = getattr(family, "name", "")
    if type(family) is not type(_classic().get(name)):
        return None
    positions = [*shape_names(family), "loc", "scale"]
    given = dict(zip(positions, getattr(source, "args", ()), strict=False))
    arguments = _written(given | getattr(source, "kwds", {}))
    return {"kind": "scipy", "name": name, "arguments": arguments}


def read_classic(entry: Entry) -> Any:
    """Return one of SciPy's frozen distributions."""
    from scipy import stats

    family = entry["name"].choice(_classic() | {name: getattr(stats, name) for name in _VECTOR})
    arguments = _arguments(entry)
    if family not in _classic().values():
        return family(**arguments)
    return family(*[arguments.pop(name) for name in shape_names(family)], **arguments)


def _write_new_style(source: Any) -> Json | None:
    kind = type(source).__name__
    if kind == "Mixture":
        parts = list(map(_write_new_style, source.components))
        arguments = {"weights": written(source.weights)}
        return _made("Mixture", arguments, parts)
    given = _written(scipy_private.stated_parameters(source))
    if kind in (*_NEW_STYLE, "StandardNormal"):
        return _made(kind.removeprefix("Standard"), given, [])
    if kind == "CustomDistribution":
        family = scipy_private.classic_source(source)
        is_named = family is not None and _classic().get(family.name) is family
        return _made(family.name, given, []) if is_named else None
    inner, pattern = scipy_private.transformed_from(source)
    name, keys = {
        ("TruncatedDistribution", None): ("truncate", ("lb", "ub")),
        ("ShiftedScaledDistribution", None): ("affine", ("loc", "scale")),
        ("FoldedDistribution", None): ("abs", ()),
        ("MonotonicTransformedDistribution", "exp(***)"): ("exp", ()),
        ("MonotonicTransformedDistribution", "log(***)"): ("log", ()),
    }.get((kind, pattern), ("", ()))
    if not name:
        return None
    own = {key: written(getattr(source, key)) for key in keys}
    return _made(name, own, [_write_new_style(inner)])


def _made(name: str, arguments: Json, parts: list[Any], kind: str = "scipy_variable") -> Any:
    saved = {"kind": kind, "name": name, "arguments": arguments}
    return None if None in parts else saved | ({"of": parts} if parts else {})


def _parts(entry: Entry, read: Callable[[Entry], Any], kind: str) -> list[Any]:
    parts = entry.get("of", Entry.items, [])
    return [each["kind"].choice({kind: read})(each) for each in parts]


def read_new_style(entry: Entry) -> Any:
    """Return one of SciPy's random variables."""
    from scipy import stats

    def made(family: Any) -> Callable[..., Any]:
        return lambda **arguments: stats.make_distribution(family)(**arguments)

    makers = {name: made(family) for name, family in _classic().items()}
    makers |= {name: getattr(stats, name) for name in _NEW_STYLE if hasattr(stats, name)}
    makers |= {"truncate": stats.truncate, "abs": stats.abs, "exp": stats.exp, "log": stats.log}
    makers["affine"] = lambda part, loc, scale: part * scale + loc
    makers["Mixture"] = lambda *parts, weights: stats.Mixture(parts, weights=weights)
    make = entry["name"].choice(makers)
    return make(*_parts(entry, read_new_style, "scipy_variable"), **_arguments(entry))


def _write_preliz(source: Any) -> Json | None:
    name = type(source).__name__
    if not type(source).__module__.startswith("preliz."):
        return None
    if name == "Mixture":
        parts, arguments = source.dist, {"weights": source.weights}
    elif name in _PRELIZ_WRAPPERS:
        parts, arguments = [source.dist], {k: getattr(source, k) for k in _PRELIZ_WRAPPERS[name]}
    else:
        parts, arguments = [], dict(zip(source.param_names, source.params, strict=True))
    return _made(name, _written(arguments), list(map(_write_preliz, parts)), "preliz")


def read_preliz(entry: Entry) -> Any:
    """Return one of PreliZ's distributions."""
    try:
        from preliz import distributions
    except ImportError:
        raise InputError("This distribution is PreliZ's. Run: pip install preliz") from None
    make = entry["name"].choice({n: getattr(distributions, n) for n in distributions.__all__})
    parts = _parts(entry, read_preliz, "preliz")
    return make(*([parts] if make is distributions.Mixture else parts), **_arguments(entry))


READERS = {"scipy": read_classic, "scipy_variable": read_new_style, "preliz": read_preliz}


def write_foreign(source: Any) -> Json | None:
    """Return another library's distribution, or None if no name and arguments give it back."""
    name, package = type(source).__name__.removesuffix("_frozen"), type(source).__module__
    if package.startswith("scipy.") and name in _VECTOR:
        arguments = _written({key: getattr(source, key) for key in _VECTOR[name]})
        return {"kind": "scipy", "name": name, "arguments": arguments}
    if package.startswith("scipy."):
        saved = _write_new_style(source) if hasattr(source, "icdf") else _write_classic(source)
    else:
        saved = _write_preliz(source)
    return saved if saved is not None and _is_same(source, saved) else None


def _is_same(source: Any, saved: Json) -> bool:
    """A distribution may have settings beyond its arguments, such as a changed support."""
    if saved["name"] == "MvNormal":
        return True
    entry = Entry(deepcopy(saved), {})
    with entry.checking(), np.errstate(all="ignore"):
        again = entry["kind"].choice(READERS)(entry)
        quantile = source.icdf if hasattr(source, "icdf") else source.ppf
        points = [quantile(level) for level in (0.1, 0.6)]
        return all(np.allclose(source.cdf(x), again.cdf(x), 1e-9, 0) for x in points)
