"""`Prior`: the one type that users hold, before and after data."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import partial
from numbers import Integral
from os import PathLike
from typing import TYPE_CHECKING, Any, cast

import numpy as np
from numpy.typing import ArrayLike

import lossprior
from lossprior.api.exports import Exports
from lossprior.catalogue.family import Family
from lossprior.errors import ImproperError, InputError, unknown
from lossprior.export.saving.origin import Origin
from lossprior.inference.internals import Internals
from lossprior.inference.solution import Grouped, Weighted
from lossprior.models.causes import NEEDS_COMPETING
from lossprior.models.columns import column_names
from lossprior.models.observed import DataOptions
from lossprior.numerics.arrays import Floats, Seed, named_values, plain
from lossprior.numerics.distributions.univariate import MAX_DRAWN_VALUES, Univariate
from lossprior.planning.vectors import derive
from lossprior.priors.construction import Construction, Settings
from lossprior.priors.stated import read_rate
from lossprior.report import display
from lossprior.symbolic.domains import Domain

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

    from lossprior.inference.mixture.solution import MixturePosterior


class Prior(Exports):
    """A distribution over a model's parameters. It is immutable, and a posterior is one too.

    Build one with `loss_matching` or another construction. It may be improper, so that data can
    arrive a point at a time; what needs a distribution then raises `ImproperError`.

    Examples
    --------
    >>> import lossprior as lp
    >>> posterior = lp.loss_matching("exponential", 200, c=2).update([150, 90, 310])
    >>> round(posterior.mean()["rate"], 6)
    0.005263
    """

    def __init__(self, construction: Construction, settings: Settings | None = None) -> None:
        vars(self)["internals"] = Internals.of(construction, settings or Settings())

    @classmethod
    def holding(cls, internals: Internals) -> "Prior":
        """Return the prior that shares all that `internals` has computed; for the package's use."""
        prior = cls.__new__(cls)
        vars(prior)["internals"] = internals
        return prior

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError("A Prior is immutable: update returns a new one.")

    def __reduce__(self) -> tuple[Any, ...]:
        return Prior, (self.internals.construction, self.internals.settings)

    @property
    def model(self) -> Any:
        """The family or the regression."""
        return self.internals.construction.model

    @property
    def names(self) -> tuple[str, ...]:
        """The parameters, in order."""
        return self.internals.construction.names

    @property
    def c(self) -> float:
        """The number of observations that this is worth: the belief's c, plus `n`.

        A mixture's c is the average over its parts, with the weights that the data give them.
        """
        return self.internals.construction.prior_sample_size + self.n

    @property
    def n(self) -> float:
        """The total weight of the rows observed so far."""
        return self.internals.construction.n

    @property
    def belief(self) -> Any:
        """The belief and the data as one distribution, Mn, which can be a belief again."""
        return self.internals.construction.belief

    @property
    def is_proper(self) -> bool | None:
        """Whether the density has a finite integral, or None if that cannot be decided."""
        return self.internals.engine.propriety.is_proper

    @property
    def diagnostics(self) -> dict[str, Any]:
        """The method used, and its estimate of its own error."""
        return dict(self.internals.solution.diagnostics)

    @property
    def prior_share(self) -> dict[str, float]:
        """The share of what is known of each parameter that the belief or a stated prior gave.

        It is 1 - V / V0, where V is the variance from the curvature at the posterior's peak, and V0
        the same without the belief and the stated distributions.

        Examples
        --------
        >>> import lossprior as lp
        >>> posterior = lp.loss_matching("exponential", 200, c=2).update([150, 90, 310, 400, 50])
        >>> round(posterior.prior_share["rate"], 2)
        0.29
        """
        return dict(self.internals.prior_share)

    def ess(self) -> float:
        """Return the number of observations that a prior of one parameter is worth, in `.unit`.

        Examples
        --------
        >>> import lossprior as lp
        >>> from scipy import stats
        >>> lp.prior("bernoulli", p=stats.beta(11, 32)).ess()
        43 patients (single trials)
        """
        from lossprior.inference.effective_size import effective_size

        return effective_size(self.internals.construction, self.internals.solution)

    def as_mixture(self, k: int | None = None) -> "pd.DataFrame":
        """Return beta, gamma or normal components that stand for a prior of one parameter.

        The table has their `weight` and parameters, rounded for a protocol. Its `distance` is the
        largest gap between their cdf and the prior's. By default there are as few as come close.

        Examples
        --------
        >>> import lossprior as lp
        >>> lp.loss_matching("bernoulli", 0.25, c=20).as_mixture().to_dict("records")
        [{'weight': 1.0, 'a': 5.5, 'b': 15.5}]
        """
        from lossprior.numerics.distributions.standard_mixture import as_mixture

        if len(self.names) != 1:
            raise InputError(
                f"A standard mixture is for one parameter, not {', '.join(self.names):.200}. Fix "
                "the others, or take a hierarchy's new group."
            )
        (domain,) = getattr(self.model, "domains", [Domain()])
        return as_mixture(self.marginal(self.names[0]), domain.low, domain.high, k)

    @property
    def weights(self) -> Floats:
        """The probability of each of `min_kl`'s candidates, or of a mixture's parts.

        A robust prior's vague part comes last.
        """
        if not isinstance(self.internals.engine, Weighted):
            raise AttributeError("Only a mixture, or a prior on a finite set, has weights.")
        return cast(Weighted, self.internals.solution).weights

    @property
    def learning_rate(self) -> float:
        """The number that multiplies the whole loss."""
        return float(self.internals.construction.core.learning_rate)

    @property
    def learnt_c(self) -> Univariate:
        """The distribution of c given the data so far, if c was given as a distribution."""
        if self.internals.construction.c_distribution is None:
            raise AttributeError("c is learnt only if it was given as a distribution.")
        return cast("MixturePosterior", self.internals.solution).prior_sample_size

    def update(
        self,
        data: Any,
        *,
        column: Any = None,
        censored: Any = None,
        event: Any = None,
        truncated: Any = None,
        weights: Any = None,
        cause: Any = None,
        method: str | None = None,
        learning_rate: float | str | None = None,
        device: str | None = None,
    ) -> "Prior":
        """Return the posterior after more data. Two updates equal one on both parts.

        Parameters
        ----------
        data
            A list, array, series, table or `scipy.stats.CensoredData`. Rows with a missing value
            are dropped whole, with a warning. With a table, the keywords may name its columns.
        column
            The column that holds the values; or a pair of columns, between which each value lies.
            Equal ends are an exact value, and one missing end is open.
        censored, event
            `censored` is true where the value is known only to exceed the one given; `event` is
            its opposite. With a table, either may be a comparison, such as "status == 'Failed'".
        truncated
            A pair (low, high), of numbers or one bound a row, outside which a row would never
            have been seen. Both ends are included.
        weights
            How many times each row counts; for proportions under a binary family, their totals.
        cause
            Under `competing`, the name of each failure's cause. A missing one is masked.
        method, device
            How to compute the result; by default the library chooses. With `device="gpu"`, JAX
            makes a regression's passes over its rows.
        learning_rate
            Multiplies the whole loss, the belief's and all the data's. "sandwich" chooses the rate
            at which the posterior has the sandwich variance, on average over directions, and
            chooses it again at each later update.
        """
        rate, sandwich = read_rate(learning_rate)
        options = DataOptions(column, censored, event, truncated, weights, cause)
        if cause is not None and not isinstance(getattr(self.model, "family", self.model), Family):
            raise InputError(NEEDS_COMPETING)
        chosen: dict[str, Any] = {"method": method, "device": device, "sandwich": sandwich}
        chosen["outcome"] = display.outcome_name(data, options)
        settings = replace(
            self.internals.settings, **{k: v for k, v in chosen.items() if v is not None}
        )
        updated = self.internals.construction.updated(data, options, rate)
        if any(each.is_stated for each in (updated.core, *getattr(updated, "second", {}).values())):
            from lossprior.inference.existence.beyond_support import check_within_support

            check_within_support(updated)
        if settings.sandwich:
            from lossprior.analysis.sandwich import calibrated

            updated = calibrated(updated)
        return Prior(updated, settings)

    def update_by(
        self,
        frame: Any,
        by: Any,
        column: Any = None,
        *,
        censored: Any = None,
        event: Any = None,
        truncated: Any = None,
        weights: Any = None,
        method: str | None = None,
        learning_rate: float | str | None = None,
        device: str | None = None,
        level: float = 0.95,
        exp: bool = False,
        derived: Mapping[str, Callable[[Any], Any]] | None = None,
        n_jobs: int | None = None,
    ) -> "pd.DataFrame":
        """Update this prior with each group's rows alone, and return all the summaries.

        The table has a row for each group and parameter: the group's label, `parameter`,
        `summary`'s columns, `n` and a `note` that says why anything is NaN. A group that has no
        posterior keeps its rows. The other keywords are those of `update` and `summary`.

        Parameters
        ----------
        by
            The column that holds the groups' labels, or a list of such columns.
        derived
            Further rows for each group: a name, and a function for `derive`.
        n_jobs
            A number of processes. It does not change the result.

        Examples
        --------
        >>> import lossprior as lp
        >>> lives = {"part": ["pump", "pump", "fan"], "hours": [150, 90, 310]}
        >>> table = lp.loss_matching("exponential", 200, c=2).update_by(lives, "part", "hours")
        >>> table.set_index("part")["mean"].round(5).to_dict()
        {'fan': 0.00423, 'pump': 0.00625}
        """
        from lossprior.api.groups import Request, update_by

        options = DataOptions(column, censored, event, truncated, weights)
        settings = {"method": method, "learning_rate": learning_rate, "device": device}
        request = Request(level, exp, derived or {}, settings)
        construction = self.internals.construction.with_earlier_read(frame, options)
        return update_by(
            Prior(construction, self.internals.settings), frame, by, options, request, n_jobs
        )

    def robust(self, weight: float, vague: Any = None) -> "Prior":
        """Return the mixture that gives `weight` to a vague part, and so yields to a conflict.

        `vague` is a `Prior`, or a distribution for the one parameter. By default it has the same
        belief, and the least whole c that makes it proper. Updating multiplies each part's weight
        by its evidence; see `weights`. Rows that this prior has seen count as its belief, so an
        earlier study can be borrowed from.

        Examples
        --------
        >>> import lossprior as lp
        >>> wary = lp.loss_matching("bernoulli", 0.2, c=50).robust(0.2)
        >>> wary.update([1] * 14 + [0] * 6).weights.round(3)
        array([0.008, 0.992])
        """
        from lossprior.inference.mixture.building import robust

        if vague is not None and not isinstance(vague, Prior):
            if len(self.names) != 1:
                raise InputError(
                    f"vague is a Prior, such as lp.prior(model, ...), since there is more than one "
                    f"parameter: {', '.join(self.names):.200}."
                )
            vague = lossprior.prior(self.model, {self.names[0]: vague})
        given = vague and vague.internals.construction
        return Prior(robust(self.internals.construction, weight, given), self.internals.settings)

    def log_kernel(self, values: Mapping[str, Any] | None = None, /, **named: Any) -> Any:
        """Return the unnormalised log-density at parameter values, which may be arrays."""
        if values is not None and not hasattr(values, "keys"):
            raise InputError(f"Give the parameters by name, such as {self.names[0]}=1.")
        given = self.internals.construction.entries({**({} if values is None else values), **named})
        return plain(self.internals.construction.log_kernel(named_values(self.names, given)))

    def logpdf(self, values: Mapping[str, Any] | None = None, /, **named: Any) -> Any:
        """Return the normalised log-density at parameter values, which may be arrays."""
        return self.log_kernel(values, **named) - self.internals.solution.log_normaliser

    @property
    def log_evidence(self) -> float:
        """The log of the prior's probability of all the data so far; the prior must be proper."""
        before = self.internals.before_data
        is_proper, reason = before.engine.propriety
        if not is_proper:
            raise ImproperError(f"The evidence needs a proper prior. {reason}")
        return self.internals.solution.log_normaliser - before.solution.log_normaliser

    def mode(self) -> dict[str, float]:
        """Return the density's interior maximum, or NaN if it has none."""
        return dict(self.internals.engine.mode())

    def mean(self) -> dict[str, float]:
        """Return each parameter's mean, or NaN if it has none."""
        return {name: self.marginal(name).mean() for name in self.names}

    def std(self) -> dict[str, float]:
        """Return each parameter's standard deviation, or NaN if it has none."""
        return {name: self.marginal(name).std() for name in self.names}

    def quantile(self, q: ArrayLike) -> dict[str, Any]:
        """Return each parameter's quantile, or an array of them if `q` is a list."""
        return {name: self.marginal(name).ppf(q) for name in self.names}

    def marginal(self, name: str) -> Univariate:
        """Return one parameter's distribution, with SciPy's method names."""
        if name not in self.names:
            raise unknown("parameter", name, self.names)
        marginal = self.internals.solution.marginal(name).drawn_from(self.internals.construction)
        return self._origin("marginal", name).marking(marginal)

    def _origin(self, method: str, argument: str | None = None) -> Origin:
        return Origin(self.internals.construction, self.internals.settings, method, argument)

    def sample(self, n: int, rng: Seed = None) -> dict[str, Floats]:
        """Return `n` draws of each parameter; `rng` is a seed or a generator."""
        return self.internals.solution.sample(self._n_draws(n), np.random.default_rng(rng))

    def bootstrap(
        self, draws: int = 2000, rng: Seed = None, *, n_jobs: int | None = None
    ) -> dict[str, Floats]:
        """Return draws of the parameter with the least expected loss, under the Dirichlet process.

        They hold even if the model is wrong. Neither the factor J nor the learning rate plays a
        part. A draw whose loss keeps falling toward the end of a parameter's range has that end,
        which may be infinite. `n_jobs` is a number of processes, and does not change the result.

        Examples
        --------
        >>> import lossprior as lp
        >>> posterior = lp.jeffreys("poisson").update([0, 0, 1, 0, 9, 14, 2, 0, 6, 8])
        >>> draws = posterior.bootstrap(rng=0)["rate"]
        >>> round(posterior.std()["rate"], 1), round(float(draws.std()), 1)
        (0.6, 1.4)
        """
        from lossprior.analysis.bootstrap import bootstrap

        return bootstrap(self.internals.construction, self._n_draws(draws), rng, n_jobs)

    def check(self, rng: Seed = 0) -> "pd.DataFrame":
        """Return tests of whether the model fits the rows, censored ones included.

        Each has a `statistic`, and a `tail_probability` that is about uniform if the model is right
        and small if not. It comes from data sets that are simulated from the fit, observed as the
        rows were, and refitted; `rng` seeds them. `detail` says where the misfit is greatest.

        Examples
        --------
        >>> import lossprior as lp
        >>> table = lp.jeffreys("poisson").update([0, 0, 1, 0, 9, 14, 2, 0, 6, 8]).check()
        >>> bool(table.loc["dispersion", "tail_probability"] < 0.001)
        True
        """
        from lossprior.analysis.goodness.check import check

        return check(self.internals, rng).table()

    def _n_draws(self, n: Any) -> int:
        most = MAX_DRAWN_VALUES // max(len(self.names), 1)
        if not isinstance(n, Integral) or not 0 <= int(n) <= most:
            raise InputError(f"The number of draws is a whole number up to {most:,}, not {n!r}.")
        return int(n)

    def predictive(self, new: Any = None) -> Univariate:
        """Return the distribution of the next observation, or of one at each row of `new`.

        If the outcome is one of several levels, its methods take labels, and `p` has the chances.
        """
        self._check_groups(new)
        predictive = self.internals.solution.predictive(new)
        if getattr(self.model, "labels", None):
            return _on_levels(self.model.labels, lambda f: f, predictive)
        return self._origin("predictive").marking(predictive) if new is None else predictive

    def derive(self, fn: Callable[[Any], Any], new: Any = None) -> Univariate:
        """Return the distribution of ``fn(f)``, such as ``lambda f: f.ppf(0.1)``.

        `f` is the family at an array of parameter values, with SciPy's method names and
        `f.parameters`. A moment is NaN where the tail is too heavy for it. A function that gives
        several numbers, such as ``lambda f: f.sf([50, 100])``, has an entry for each.
        """
        if not callable(fn):
            raise InputError(f"derive takes a function, such as lambda f: f.ppf(0.1), not {fn!r}.")
        self._check_groups(new)
        labels = getattr(self.model, "labels", None)
        own = partial(_on_levels, labels, fn) if labels else fn
        found = derive(self.model, self.internals.solution, own, new)
        display.DERIVED[found] = self.internals.construction, fn, copy(new)
        return found.drawn_from(self.internals.construction)

    def _check_groups(self, new: Any) -> None:
        for term in getattr(self.model, "group_terms", ()):
            for name in term.columns:
                if name not in (column_names(new) or [name]):
                    raise InputError(
                        f"new needs the column {name!r}: a group that the data have, or for an "
                        "unseen group any other label, such as 'new'."
                    )

    def forecast(
        self, horizon: ArrayLike, ages: Any = None, counts: Any = None, new: Any = None
    ) -> Univariate:
        """Return the distribution of the number of running units that fail within `horizon`.

        An array of horizons gives an entry for each.

        Parameters
        ----------
        ages, counts
            How long the units have run, and how many there are of each age. By default they are
            the right-censored rows.
        new
            The units' predictors in a regression; `ages` and `counts` may then name its columns.

        Examples
        --------
        >>> import lossprior as lp
        >>> fans = lp.loss_matching("exponential").update(
        ...     [400, 900, 1000], event=[1, 1, 0], weights=[1, 1, 50]
        ... )
        >>> fans.forecast(2000).interval(0.9)
        (0.0, 10.0)
        """
        from lossprior.planning.forecast import forecast

        prior = self.internals.construction
        return forecast(prior, self.internals.solution, horizon, ages, counts, new).drawn_from(
            prior
        )

    def summary(self, level: float = 0.95, exp: bool = False) -> "pd.DataFrame":
        """Return the median, the central interval, the mean, the sd and the mode, as a table.

        Lines under the table, also in its `attrs["notes"]`, say why anything is missing. With
        `exp`, a regression's coefficients become odds or rate ratios.
        """
        from lossprior.report.table import summary_table

        return summary_table(display.summarise(self.internals, level, exp))

    def effects(self, level: float = 0.95) -> "pd.DataFrame":
        """Return each group's posterior in a hierarchy, as a table indexed by the groups' labels.

        A normal or Student effect is the group's departure from the coefficient in `term`. A gamma
        or beta effect is the group's own rate or chance.

        Examples
        --------
        >>> import lossprior as lp
        >>> rows = {"y": [9, 11, 13, 15, 4, 6, 9, 10], "site": list("AABBCCDD")}
        >>> posterior = lp.loss_matching(lp.Regression("y ~ (1 | site)", "normal")).update(rows)
        >>> posterior.effects()["q50"].idxmax()
        'B'
        """
        from lossprior.report.table import effects_table

        return effects_table(self._grouped("effects").effects, level)

    def new_group(
        self, grouping: str | None = None, at: Any = None, scale: str = "response"
    ) -> Any:
        """Return the distribution of a new group's own rate, chance or mean.

        Its `c` is the number of observations that it is worth, in `c.unit`, and `lossprior.prior`
        accepts it as the prior of the next study.

        Parameters
        ----------
        at
            The group's covariates, such as ``{"age": 40}``. By default they are the average of
            the rows'; 0 puts every predictor at 0.
        scale
            "link" gives the linear predictor instead.

        Examples
        --------
        >>> import lossprior as lp
        >>> arms = {"cured": [23, 12, 19, 9, 39], "n": [107, 44, 51, 39, 139], "study": range(5)}
        >>> model = lp.Regression("cured ~ (1 | study)", "binomial", trials="n")
        >>> control = lp.loss_matching(model).update(arms).new_group("study")
        >>> round(control.median(), 2)
        0.27
        """
        level = self._grouped("new_group").new_group(grouping, at, scale)
        origin = self._origin("new_group", grouping)._replace(at=copy(at), scale=scale)
        return origin.marking(level.drawn_from(self.internals.construction))

    def _grouped(self, method: str) -> Grouped:
        if isinstance(self.internals.engine, Grouped):
            return cast(Grouped, self.internals.solution)
        if self.internals.construction.has_groups:
            raise InputError(
                f"{method} is not offered for a mixture of hierarchies. Give c as a number, and "
                "apply robust to the prior in effects= instead."
            )
        raise InputError(f"{method} is for a hierarchy, such as 'y ~ x + (1 | site)'.")

    def plot(
        self,
        names: str | Sequence[str] | None = None,
        *,
        kind: str | None = None,
        x: str | None = None,
        at: Any = None,
        title: str | None = None,
        unit: str | None = None,
        level: float = 0.95,
    ) -> "Figure":
        """Return a Matplotlib figure: one kind of plot, or each parameter and then the fit.

        Parameters
        ----------
        names
            The parameters to show, by default the first few and the last few.
        kind : {"probability", "return_level", "survival", "effect", "forest"}, optional
            Each has the data, and a credible band that holds `level` at each point.
        x, at
            For a regression: the predictor to plot against or to split the rows by, and further
            rows at which to draw a curve, such as ``{"celsius": 10}``.
        unit
            The outcome's, for its axis.

        Examples
        --------
        >>> import lossprior as lp
        >>> posterior = lp.loss_matching("weibull").update([42, 68, 95, 120], event=[1, 1, 1, 0])
        >>> posterior.plot(kind="probability", unit="hours").axes[0].get_xlabel()
        'hours (log scale)'
        """
        from lossprior.report import figures, subject

        subject.checked_text(title=title, kind=kind)
        if kind is None and isinstance(names, str) and names in {*display.KINDS} - {*self.names}:
            names, kind = None, names
        shown = subject.Subject.of(self, names, x=x, at=at, unit=unit, level=level)
        return figures.plot(shown, kind, title)

    def report(
        self,
        path: str | PathLike[str],
        title: str | None = None,
        unit: str | None = None,
        derived: Mapping[str, Any] | None = None,
        *,
        kind: str | None = None,
        x: str | None = None,
        at: Any = None,
        level: float = 0.95,
        command: str | None = None,
    ) -> None:
        """Write one self-contained HTML page: the answer, then the fit, the belief and the checks.

        Parameters
        ----------
        derived
            The quantities that are the answer: by name, a function for `derive` or what `derive`
            returned. By default they are the parameters. A regression's functions are asked `at`.
        title, unit, kind, x, at, level
            As for `plot`; `kind` chooses the first picture.
        command
            Shown as the way to reproduce the page, in place of a program that lists the rows.
        """
        from lossprior.api.reporting import write_report  # Its checks take this class.

        view = {"x": x, "at": at, "unit": unit, "level": level}
        write_report(self, path, derived, view, title=title, kind=kind, command=command)

    def save(self, path: str | PathLike[str]) -> None:
        """Write what was stated, and the rows so far, as JSON that `lossprior.load` reads.

        The file holds the rows themselves, in the columns that the model uses. It is written whole
        or not at all. See `lossprior.load` for an example.
        """
        from lossprior.export.saving import document

        document.save(self.internals.construction, self.internals.settings, path, lossprior)

    def __repr__(self) -> str:
        return display.as_text(self.internals.construction, self.internals.engine)

    def _repr_html_(self) -> str:
        return display.as_html(self.internals.construction, self.internals.engine)


def _on_levels(labels: tuple[Any, ...], fn: Callable[[Any], Any], positions: Any) -> Any:
    from lossprior.inference.prediction.levels import LevelChances

    return fn(LevelChances.of(positions, labels))


def checked_prior(value: Any, caller: str) -> Prior:
    """Return a function's argument, after refusing anything but a `Prior`."""
    if not isinstance(value, Prior):
        raise InputError(
            f"{caller} takes a Prior, such as lp.loss_matching(...), but got {value!r:.60}."
        )
    return value
