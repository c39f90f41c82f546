"""A one-parameter exponential family in its natural form."""

from typing import Any

from lossprior.catalogue.custom import as_text
from lossprior.catalogue.declaration import Range
from lossprior.catalogue.family import Family


class ExponentialFamily(Family):
    """The family h(x) exp(theta T(x) - b(theta)), after Brown & Walker (2012), section 3.5.

    Parameters
    ----------
    log_partition : str or SymPy expression
        b, in `theta` (or θ), which is the name of the parameter.
    domain, support : pair
        The ends of theta's domain and of x's support.
    log_base, statistic : str or SymPy expression
        log h and T, in `x`.
    discrete : bool

    Examples
    --------
    >>> inf = float("inf")
    >>> counts = ExponentialFamily(
    ...     "exp(theta)", (-inf, inf), (0, inf), log_base="-loggamma(x + 1)", discrete=True
    ... )
    >>> round(counts.at(theta=0).mean(), 8)
    1.0
    """

    def __init__(
        self,
        log_partition: Any,
        domain: Range,
        support: tuple[Any, Any],
        log_base: Any = "0",
        statistic: Any = "x",
        discrete: bool = False,
    ) -> None:
        def text(expression: Any, role: str, variable: str) -> str:
            symbols = {str(each) for each in getattr(expression, "free_symbols", ())}
            renamed = dict.fromkeys(symbols, variable) if len(symbols) == 1 else {"θ": "theta"}
            return f"({as_text(expression, role, renamed)})"

        log_density = (
            f"{text(log_base, 'log_base', 'x')} + theta*{text(statistic, 'statistic', 'x')}"
            f" - {text(log_partition, 'log_partition', 'theta')}"
        )
        super().__init__(
            "exponential_family", log_density, {"theta": domain}, support, discrete=discrete
        )
