"""Independent posteriors, taken together."""

from lossprior.api.prior import Prior, checked_prior
from lossprior.planning.joint import Joint


def joint(*priors: Prior) -> Joint:
    """Return independent posteriors, whose `derive` takes a function of them all.

    One that is given twice stands for two units of one kind, which share their parameters.

    Examples
    --------
    >>> import lossprior as lp
    >>> pump = lp.loss_matching("exponential").update([900, 2100, 1500, 3500])
    >>> valve = lp.loss_matching("exponential").update([2500, 5500])
    >>> b10 = joint(pump, valve).derive(lambda a, b: lp.series(a, b).ppf(0.1))
    >>> round(b10.median(), -1)
    150.0
    """
    return Joint([checked_prior(each, "joint").internals for each in priors])
