"""Objective priors that are worked out from the model."""

from collections.abc import Mapping, Sequence
from math import isfinite
from numbers import Integral, Real
from typing import Any

from lossprior.api.loss_matching import loss_matching
from lossprior.api.prior import Prior
from lossprior.catalogue.custom import as_text
from lossprior.catalogue.family import Family
from lossprior.catalogue.lookup import vector_family
from lossprior.errors import InputError, unknown
from lossprior.messages import Argument, Call
from lossprior.priors.candidate_weights import divergence_weights, entropy_weights
from lossprior.priors.derived import in_parameters, objective
from lossprior.priors.finite import FinitePrior, read_candidates
from lossprior.priors.hartigan import HartiganFactor
from lossprior.priors.kullback_risk import RiskFactor
from lossprior.priors.matching import MatchingFactor
from lossprior.priors.maximum_entropy import EntropyFactor
from lossprior.priors.non_regular import SAMPLE_SIZE, SAMPLES
from lossprior.priors.one_sample import SamplePrior, match_loss
from lossprior.priors.reference import ReferenceFactor
from lossprior.priors.stated import positive_number, stated_worth

MOST_CONSTRAINTS = 20
MOST_SIMULATED = 50_000_000


def free_family(model: Any, function: str) -> Family:
    """Return the family, once it is known to have free parameters and all its constants."""
    if hasattr(model, "formula"):
        raise InputError(
            f"lp.{function} is for one sample. For a regression use "
            + Call("lp.loss_matching", "model")
            + ", "
            + Call("lp.jeffreys")
            + ", "
            + Call("lp.uniform")
            + " or "
            + Call("lp.prior")
            + "."
        )
    return match_loss(model, None, 0.0, None, 0.0).model


def uniform(model: Any) -> Prior:
    """Return the prior that is flat in the parameters as they are named.

    It is improper unless their ranges are bounded, and it changes with the parameterisation.

    Examples
    --------
    >>> round(uniform("bernoulli").update([1, 1, 0]).mean()["p"], 6)
    0.6
    """
    return loss_matching(model, information=None)


@objective
def kullback_risk(model: Any, risk: Any) -> Prior:
    """Return Barron's prior, Jeffreys's times exp(-risk).

    `risk` is text or a SymPy expression in the parameters: up to a constant, the divergence of
    many observations from their marginal distribution.

    Examples
    --------
    >>> round(kullback_risk("poisson", "rate").mean()["rate"], 6)
    0.5
    """
    family = free_family(model, "kullback_risk")
    return Prior(SamplePrior(family, RiskFactor(family, as_text(risk, "risk"))))


def _groups(names: Sequence[str], order: Any) -> tuple[tuple[str, ...], ...]:
    stated = [] if order is None else [order] if isinstance(order, str) else order
    if not isinstance(stated, Sequence):
        raise InputError(f"order is a list of names, or of lists of them, but got {order!r:.60}.")
    groups = [tuple(each) if isinstance(each, list | tuple | set) else (each,) for each in stated]
    named = [name for group in groups for name in group]
    for name in named:
        if name not in names:
            raise unknown("parameter", name, names)
    if len(set(named)) < len(named) or not all(groups):
        raise InputError(
            f"order names each parameter once, in groups that are not empty: {order!r}."
        )
    return (*groups, *((name,) for name in names if name not in named))


@objective
def reference(
    model: Any,
    order: Any = None,
    *,
    method: str | None = None,
    k: int | None = None,
    m: int | None = None,
) -> Prior:
    """Return Berger and Bernardo's reference prior.

    Parameters
    ----------
    model
        A family's name or a `Family`.
    order
        Names, or lists of names for groups, the most important first. Any that are left out
        follow one by one, as the family declares them.
    method, k, m
        "simulation" runs the numerical algorithm for one parameter, with `m` samples of size `k`
        at each point of a grid. By default it runs only where no exact form is known.

    Examples
    --------
    >>> reference("normal", order=["sd", "mean"]).log_kernel(mean=3, sd=1)
    0.0
    """
    if (vector := vector_family(model)) and (method, k, m) == (None, None, None):
        # Each whole parameter's block of the information factorises, so their order has no effect.
        is_one_group = len(_groups(vector.wholes, order)) == 1
        return loss_matching(vector, information="det" if is_one_group else "independent")
    family = free_family(model, "reference")
    if method not in (None, "simulation"):
        raise unknown("method", method, ["simulation"])
    sizes = SAMPLE_SIZE if k is None else k, SAMPLES if m is None else m
    if not all(isinstance(each, Integral) and each >= 2 for each in sizes) or (
        sizes[0] * sizes[1] > MOST_SIMULATED
    ):
        raise InputError(
            f"k and m are whole numbers from 2 up, with a product of at most {MOST_SIMULATED:,}, "
            f"but got {sizes[0]!r} and {sizes[1]!r}."
        )
    simulation = None if (method, k, m) == (None, None, None) else (int(sizes[0]), int(sizes[1]))
    groups = _groups(family.names, order)
    return Prior(SamplePrior(family, ReferenceFactor(family, groups, simulation)))


@objective
def probability_matching(model: Any, interest: str | None = None) -> Prior:
    """Return a prior whose quantiles of `interest` have their nominal coverage to O(1/n).

    `interest` is the first parameter by default.

    Examples
    --------
    >>> posterior = probability_matching("normal", interest="mean").update([1, 2, 3])
    >>> round(posterior.marginal("mean").ppf(0.975), 4)
    4.4841
    """
    family = free_family(model, "probability_matching")
    name = family.names[0] if interest is None else interest
    if name not in family.names:
        raise unknown("parameter", name, family.names)
    return Prior(SamplePrior(family, MatchingFactor(family, name)))


@objective
def hartigan(model: Any) -> Prior:
    """Return Hartigan's prior, whose Bayes estimate is the maximum likelihood one to order 1/n.

    Examples
    --------
    >>> round(hartigan("poisson").update([2, 5, 5]).mean()["rate"], 6)
    4.0
    """
    family = free_family(model, "hartigan")
    return Prior(SamplePrior(family, HartiganFactor(family)))


def _constraints(constraints: Any) -> tuple[tuple[str, float], ...]:
    pairs = list(constraints.items()) if isinstance(constraints, Mapping) else constraints
    is_usable = isinstance(pairs, list | tuple) and all(
        isinstance(pair, list | tuple)
        and len(pair) == 2
        and isinstance(pair[1], Real)
        and isfinite(pair[1])
        for pair in pairs
    )
    if not is_usable or len(pairs) > MOST_CONSTRAINTS:
        raise InputError(
            f"constraints maps up to {MOST_CONSTRAINTS} expressions to their finite expectations, "
            f"such as {{'rate': 2, 'log(rate)': 0.5}}, but got {constraints!r:.80}."
        )
    return tuple((as_text(key, "A constraint"), float(value)) for key, value in pairs)


@objective
def maximum_entropy(
    model: Any, constraints: Any, *, base: Any = "1", candidates: Any = None
) -> Prior:
    """Return Jaynes's prior: of all that have the given expectations, the one of most entropy.

    Parameters
    ----------
    model
        A family's name or a `Family`.
    constraints
        A mapping from expressions in the parameters to their expectations.
    base
        The density to which the entropy is relative, as an expression.
    candidates
        A finite set of parameter values, as for `min_kl`, to which the prior is confined.

    Examples
    --------
    >>> round(maximum_entropy("poisson", {"rate": 2}).std()["rate"], 6)
    2.0
    """
    family = free_family(model, "maximum_entropy")
    stated, text = _constraints(constraints), as_text(base, "base")
    if candidates is None:
        return Prior(SamplePrior(family, EntropyFactor(family, stated, text)))
    values = read_candidates(family, candidates)
    weights = entropy_weights(family, values, stated, in_parameters(family, text, "base"))
    return Prior(
        FinitePrior(match_loss(family, None, 0.0, None, 0.0), values, weights, "maximum entropy")
    )


def min_kl(
    model: Any,
    candidates: Any,
    *,
    rule: str = "power",
    gamma: float = 0.5,
    belief: Any = None,
    c: Any = None,
) -> Prior:
    """Return the prior on a finite set that weights each value by what would be lost without it.

    That loss, d, is the least Kullback-Leibler divergence from it to another candidate.

    Parameters
    ----------
    model
        A family's name or a `Family`.
    candidates
        A list of dicts of parameter values. The result's `weights` keep their order.
    rule, gamma
        "power" weights by d ** gamma, and "expm1" by exp(d) - 1.
    belief, c
        As in `loss_matching`.

    References
    ----------
    Brown, P. J. and Walker, S. G. (2012). Bayesian priors from loss matching, section 2.1.

    Examples
    --------
    >>> min_kl("poisson", [{"rate": 1}, {"rate": 1.1}, {"rate": 4}]).weights.round(4)
    array([0.0417, 0.0424, 0.916 ])
    """
    family = free_family(model, "min_kl")
    if rule not in ("power", "expm1"):
        raise unknown("rule", rule, ["power", "expm1"])
    power = positive_number(gamma, Argument("gamma"), or_zero=True)
    if rule == "expm1" and power != 0.5:
        raise InputError("gamma is for rule='power'. Leave it out.")
    sample = match_loss(family, belief, stated_worth(belief, c), None, 0.0)
    values = read_candidates(family, candidates)
    label = (
        f"least divergence, to the power {power:g}"
        if rule == "power"
        else "expm1 of the least divergence"
    )
    return Prior(
        FinitePrior(sample, values, divergence_weights(family, values, rule, power), label)
    )
