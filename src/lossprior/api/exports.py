"""The methods that take a `Prior` to other tools. Each tool is imported when it is first used."""

from typing import TYPE_CHECKING, Any

import numpy as np

from lossprior.errors import InputError
from lossprior.export.extras import require
from lossprior.inference.internals import Internals
from lossprior.numerics.arrays import Seed

if TYPE_CHECKING:
    import xarray as xr

    from lossprior.export.stan import StanProgram


class Exports:
    """A part of `Prior`. Its `internals` are for the package's own modules, and may change."""

    internals: Internals

    def to_pymc(self, prefix: str = "") -> dict[str, Any]:
        """Add this distribution to the open PyMC model, and return its variables by name.

        Parameters
        ----------
        prefix
            Goes before each name in the model, so that one model can hold several priors.

        Examples
        --------
        >>> with pm.Model():  # doctest: +SKIP
        ...     v = prior.to_pymc()
        ...     pm.Weibull("hours", v["shape"], v["scale"], observed=hours)
        """
        require("pymc", "pymc")
        from lossprior.export import pymc
        from lossprior.export.program.build import program_of

        return pymc.variables(program_of(self.internals), _checked_prefix(prefix))

    def to_numpyro(self, prefix: str = "") -> dict[str, Any]:
        """Sample this distribution in the running NumPyro model, and return its values by name.

        Parameters
        ----------
        prefix
            Goes before each site's name, so that one model can hold several priors.

        Examples
        --------
        >>> def model():
        ...     v = prior.to_numpyro()
        ...     numpyro.sample("hours", dist.Weibull(v["scale"], v["shape"]), obs=hours)
        """
        require("numpyro", "numpyro")
        from lossprior.export import numpyro
        from lossprior.export.program.build import program_of

        return numpyro.variables(program_of(self.internals), _checked_prefix(prefix))

    def to_stan(self, inline: bool | None = None) -> "StanProgram":
        """Return a complete Stan program for this distribution, as text that also has `.data`.

        Parameters
        ----------
        inline
            Whether the numbers go in the text, which leaves `.data` empty. By default they do if
            there are at most 20,000.

        Examples
        --------
        >>> import lossprior as lp
        >>> "real rate;" in lp.loss_matching("exponential", 200, c=2).to_stan()
        True
        """
        from lossprior.export import stan
        from lossprior.export.program.build import program_of

        return stan.text(program_of(self.internals), inline)

    def to_brms(self) -> str:
        """Return R code with the nearest standard priors, and their distance from this one.

        Examples
        --------
        >>> import lossprior as lp
        >>> 'class = "Intercept"' in lp.loss_matching("poisson", 4, c=10).to_brms()
        True
        """
        from lossprior.export import brms

        return brms.text(self.internals.construction, self.internals.solution)

    def to_arviz(
        self, draws: int = 1000, chains: int = 4, rng: Seed = None, log_likelihood: bool = True
    ) -> "xr.DataTree":
        """Return a DataTree of posterior, prior, log_likelihood, log_prior and observed_data.

        Before any data there are no rows, and an improper prior has no draws of its own.

        Parameters
        ----------
        draws, chains
            The draws are independent; chains only give them the shape that ArviZ expects.
        rng
            A seed or a generator. Without one, every call gives the same draws.
        log_likelihood
            Whether to keep each row's log-likelihood at each draw, which `az.loo` needs.

        Examples
        --------
        >>> import lossprior as lp
        >>> tree = lp.loss_matching("poisson", 4, c=2).update([3, 5, 8]).to_arviz()
        >>> tree["log_likelihood"]["y"].shape
        (4, 1000, 3)
        """
        require("xarray", "arviz")
        from lossprior.export import arviz

        after = self.internals.construction, self.internals.solution
        before = self.internals.before_data.construction, self.internals.before_data.engine
        generator = np.random.default_rng(0 if rng is None else rng)
        return arviz.data_tree(after, before, (chains, draws), generator, log_likelihood)


def _checked_prefix(prefix: Any) -> str:
    if not isinstance(prefix, str):
        raise InputError(f"prefix is text, such as 'treated_', but got {prefix!r:.60}.")
    return prefix
