"""From whatever a user gives as a belief to a `Belief`."""

from collections.abc import Iterable, Mapping
from numbers import Number
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike

from lossprior.beliefs.base import Belief
from lossprior.beliefs.mixture import Pool, updated
from lossprior.beliefs.moments import from_moments
from lossprior.beliefs.quantiles import stated_quantiles
from lossprior.beliefs.records import ANY_AGE, Records
from lossprior.beliefs.stated import MOST_STATED, numbers, shares
from lossprior.beliefs.wrapped import Wrapped, is_distribution
from lossprior.catalogue.family import Family
from lossprior.catalogue.member import Distribution
from lossprior.errors import InputError, warn
from lossprior.messages import Call, StatedQuantiles
from lossprior.numerics.distributions.support import Support


def as_belief(value: Any, support: Support, *, open_tails: bool = False) -> Belief:
    """Return the value as a belief for a family with this support, or refuse it.

    `open_tails` is for a support that moves with the parameters: the mass beyond the outermost
    stated quantiles then counts as censored there. An atom at an end of the support passes.

    Examples
    --------
    >>> as_belief({0.1: 1, 0.9: 100}, Support(0, np.inf))
    <belief: 10%=1, 90%=100>
    """
    stated = stated_quantiles(value, support) if isinstance(value, Mapping) else read_belief(value)
    belief = stated.on(support, open_tails)
    belief.check_within(support)
    return belief


def read_belief(value: Any) -> Belief:
    """Return the value as a belief that is not yet tied to a family."""
    if isinstance(value, Belief):
        return value
    if isinstance(value, Mapping):
        return stated_quantiles(value, None)
    if isinstance(value, Number | np.generic) or getattr(value, "shape", None) == ():
        return from_moments(value)
    if isinstance(value, Distribution) and value.family.declaration.atom is not None:
        return _beside_an_atom(value)
    if is_distribution(value):
        return Wrapped(value)
    if hasattr(value, "num_censored"):
        return updated(None, 0, Records.from_censored_data(value))
    if hasattr(value, "__len__") and not isinstance(value, str | bytes | set | frozenset):
        return updated(None, 0, Records.exactly(_observations(value)))
    raise InputError(
        "A belief is the distribution of one observation: a SciPy or PreliZ distribution, "
        "quantiles such as "
        + StatedQuantiles()
        + f", a mean, or a list of earlier observations. Got {value!r:.100}."
    )


def _beside_an_atom(member: Distribution) -> Belief:
    """Return a hurdle's zeros, or the share that outlasts any age, with the rest of its mass."""
    family = cast(Family, member.family)
    ((part, places),) = family.parts
    share = member.parameters[[*family.declaration.parameters][-1]]
    rest = Wrapped(Distribution(part, [member.u[j] for j in places]))
    ends = (0.0, 0.0) if family.declaration.atom == 0 else (ANY_AGE, np.inf)
    return updated(rest, 1 - share, Records(*np.reshape([*ends, share], (3, 1))))


def as_stated(value: Any) -> Any:
    """Return a belief without any family's completion; anything else stays as it is."""
    return value.mapped(lambda leaf: leaf.statement) if isinstance(value, Belief) else value


def _observations(value: Any) -> np.ndarray:
    role = "A belief's earlier observations"
    if np.asarray(value if hasattr(value, "dtype") else 0).dtype.kind in "mMc":
        raise InputError(f"{role} must be real numbers, but are {value.dtype}. Convert them.")
    if (
        hasattr(value, "iloc")
        and len(value)
        and value.index.dtype.kind == "f"
        and 0 < value.index.min() <= value.index.max() < 1
    ):
        raise InputError(
            "This Series is indexed by probabilities. If it holds quantiles, pass its to_dict(); "
            "if it holds earlier observations, pass its to_numpy()."
        )
    try:
        if hasattr(value, "isna"):  # pandas' NA is not a float.
            value = value.to_numpy(dtype=np.float64, na_value=np.nan)
        array = np.ma.filled(np.ma.asarray(value, dtype=np.float64), np.nan)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{role} must be a list of numbers ({error}). To combine beliefs, use "
            + Call("lp.pool")
            + "."
        ) from None
    missing = np.isnan(array)
    values = numbers(np.where(missing, 0, array), role)[~missing]
    if not len(values):
        raise InputError(f"{role} are empty. Give at least one, or leave the belief out.")
    if missing.any():
        positions = ", ".join(map(str, np.flatnonzero(missing)[:10]))
        warn(f"Dropped {missing.sum()} missing of the belief's observations (at {positions}).")
    return values


def pool(beliefs: Iterable[Any], weights: ArrayLike | None = None) -> Belief:
    """Return the weighted average of several beliefs, such as those of several experts.

    Parameters
    ----------
    beliefs : list
        Each is anything that is accepted as a belief.
    weights : list of numbers, optional
        Only their proportions matter. They are equal by default.

    Examples
    --------
    >>> panel = pool([{0.1: 20, 0.9: 60}, {0.1: 50, 0.9: 110}], weights=[3, 1])
    >>> round(panel.mean(), 6)
    50.0
    """
    is_list = isinstance(beliefs, Iterable) and not isinstance(beliefs, Mapping | str)
    given = list(beliefs) if is_list else []
    if not 1 <= len(given) <= MOST_STATED:
        raise InputError(
            f"pool takes a list of 1 to {MOST_STATED:,} beliefs, but got {beliefs!r:.100}."
        )
    sizes = np.ones(len(given)) if weights is None else shares(weights, "A pool's weights")
    if len(sizes) != len(given):
        raise InputError(f"Give a weight for each of the {len(given)} beliefs, not {len(sizes)}.")
    pairs: list[tuple[Belief, float]] = []
    for belief, share in zip(map(read_belief, given), (sizes / sizes.sum()).tolist(), strict=True):
        inner = belief if isinstance(belief, Pool) else Pool((belief,), (1.0,))
        flat = zip(inner.parts, inner.weights, strict=True)
        pairs += [(part, share * weight) for part, weight in flat if share * weight > 0]
    return Pool(*zip(*pairs, strict=True))
