"""`Design`: a study that is planned, and its chances before the data."""

from collections.abc import Sequence
from os import PathLike
from typing import TYPE_CHECKING, Any

import lossprior
from lossprior.api.prior import Prior, checked_prior
from lossprior.beliefs.wrapped import is_distribution
from lossprior.errors import InputError, warn
from lossprior.numerics.arrays import Seed, floats
from lossprior.planning import sample_size
from lossprior.planning.criteria import Criterion
from lossprior.planning.plan import Plan, planned

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


class Design:
    """A study of one or two arms, and the criteria by which it succeeds; see `design`.

    A chance is a float or an array with an `error`: 0 if the design `is_exact`, and otherwise the
    Monte Carlo standard error. A simulation takes `replications`, a seed `rng`, without which the
    result is the same on every run, and `n_jobs`, a number of processes that does not change it.
    """

    def __init__(self, plan: Plan) -> None:
        self.plan = plan

    @property
    def priors(self) -> tuple[Prior, ...]:
        """Each arm's prior, updated with any interim data."""
        return tuple(map(Prior, self.plan.priors, self.plan.settings))

    @property
    def n(self) -> Any:
        """The observations that are still to come: a number, two of them, or a table of rows."""
        return self.plan.sizes if len(self.plan.sizes) > 1 else self.plan.sizes[0]

    @property
    def success(self) -> tuple[Criterion, ...]:
        """The criteria, which must all hold."""
        return self.plan.criteria

    @property
    def is_exact(self) -> bool:
        """Whether its chances are enumerated or integrated, and not simulated."""
        return self.plan.is_exact

    def boundary(self, at: Any = None) -> "pd.DataFrame":
        """Return the first arm's outcomes at which the study succeeds: `above` < y <= `at_most`.

        An outcome is the total of counts, and otherwise the mean. With two arms there is a row for
        each outcome of the `second`, or for those given in `at`. Where the two ends are equal, no
        outcome succeeds.

        Examples
        --------
        >>> import lossprior as lp
        >>> rule = lp.criterion("p", above=0.2)
        >>> design(lp.jeffreys("bernoulli"), 40, rule).boundary().to_dict("records")
        [{'above': 12, 'at_most': 40}]
        """
        from lossprior.numerics.noted_frame import NotedFrame

        if not self.is_exact:
            raise InputError(
                "This design has no boundary: its decision rests on more than one total an arm. "
                "Use power, or for a life test sample_size(failures=0)."
            )
        if at is not None and len(self.plan.priors) == 1:
            raise InputError("at lists the second arm's outcomes, and there is one arm.")
        try:
            at = None if at is None else floats(at).ravel()
        except (TypeError, ValueError):
            raise InputError(f"at lists the second arm's outcomes, but got {at!r:.60}.") from None
        columns = self.plan.study.boundary(at)
        kind = "total" if self.plan.priors[0].model.discrete else "mean"
        whose = "the first arm's" if "second" in columns else "the"
        rest = " in the rest of the study" * any(self.plan.seen)
        notes = [f"Success needs above < y <= at_most, where y is {whose} {kind}{rest}."]
        if (columns["above"] == columns["at_most"]).all():
            notes.append("No outcome meets the criteria at this size.")
            warn(notes[-1])
        table = NotedFrame(columns)
        table.attrs["notes"] = notes
        return table

    def power(
        self,
        *truths: Any,
        replications: int | None = None,
        rng: Seed = None,
        n_jobs: int | None = None,
    ) -> Any:
        """Return the chance of success at each arm's truth; at a null truth, the type I error.

        A truth is a number if the family has one free parameter, and otherwise a mapping. Arrays
        broadcast together.
        """
        read = self.plan.truths(self._given(truths))
        return self.plan.chance(*read, replications=replications, rng=rng, n_jobs=n_jobs)

    def assurance(
        self,
        *priors: Any,
        replications: int | None = None,
        rng: Seed = None,
        n_jobs: int | None = None,
    ) -> Any:
        """Return the chance of success, with each arm's truth drawn from its prior or one given.

        In place of a `Prior` may stand a distribution for the one parameter, or a fixed truth.
        """
        given = priors or self.plan.priors
        return self.power(*given, replications=replications, rng=rng, n_jobs=n_jobs)

    def sample_size(
        self,
        target: float | None = None,
        truth: Any = None,
        *,
        failures: int | None = None,
        replications: int | None = None,
        rng: Seed = None,
        n_jobs: int | None = None,
    ) -> Any:
        """Return the least final size, in this design's proportions, that reaches a target.

        It is an int, or a tuple for two arms, with its `chance`. Power is not monotone in n for
        counts: `is_stable` says whether larger sizes reach the target too, and `from_which` is the
        size from which they all do.

        Parameters
        ----------
        truth
            As for `power` or `assurance`, and a pair for two arms. By default the arms' priors.
        failures
            In place of a target, the failures with which a demonstration test must still pass.

        Examples
        --------
        >>> import lossprior as lp
        >>> plan = design(lp.jeffreys("bernoulli"), 40, lp.criterion("p", above=0.2))
        >>> size = plan.sample_size(0.8, truth=0.4)
        >>> int(size), size.from_which
        (27, 33)
        """
        effort = {"replications": replications, "rng": rng, "n_jobs": n_jobs}
        if failures is not None:
            if any(each is not None for each in (target, truth, *effort.values())):
                raise InputError("failures fixes the outcome, so give it alone.")
            return sample_size.for_failures(self.plan, failures)
        given = self.plan.priors if truth is None else self._by_arm(truth)
        return sample_size.for_chance(self.plan, target, self._given(given), **effort)

    def interim(self, *data: Any, **keywords: Any) -> "Design":
        """Return the design for the rest of the study, given each arm's data so far, or None.

        Its `power` is the conditional power, and its `assurance` the predictive probability of
        success. The keywords are those of `Prior.update`. Each of a regression's rows takes the
        place of a planned one with the same predictors.
        """
        if len(data) != len(self.plan.priors):
            raise InputError(
                f"Give the data so far for each of the {len(self.plan.priors)} arms, such as "
                "lp.summarised(12, total=5), or None."
            )
        posteriors = [
            prior if rows is None else prior.update(rows, **keywords)
            for prior, rows in zip(self.priors, data, strict=True)
        ]
        return Design(self.plan.after([each.internals.construction for each in posteriors]))

    def plot(
        self,
        *truths: Any,
        title: str | None = None,
        unit: str | None = None,
        replications: int | None = None,
        rng: Seed = None,
        n_jobs: int | None = None,
    ) -> "Figure":
        """Return a Matplotlib figure of the power against the truth, and of any boundary.

        The `truths` are as for `power`. By default they are the ones that the priors suggest.
        """
        from lossprior.report.figures import shown

        effort = {"replications": replications, "rng": rng, "n_jobs": n_jobs}
        return shown(self._operating(truths, effort, title, unit).panels(), title, True)

    def report(
        self,
        path: str | PathLike[str],
        title: str | None = None,
        unit: str | None = None,
        *,
        truth: Any = None,
        notes: Sequence[str] = (),
        command: str | None = None,
        replications: int | None = None,
        rng: Seed = None,
        n_jobs: int | None = None,
    ) -> None:
        """Write one HTML page for an analysis plan: the rule, its chances and the priors.

        `truth` is as for `sample_size`, and may hold arrays. `notes` are lines of your own, to go
        under the chances. `command` is as for `Prior.report`.
        """
        from lossprior.export.saving.files import as_path, writable, write_whole
        from lossprior.report.design_page import design_page

        writable(path)
        effort = {"replications": replications, "rng": rng, "n_jobs": n_jobs}
        found = self._operating(() if truth is None else self._by_arm(truth), effort, title, unit)
        said = [notes] if isinstance(notes, str) else list(map(str, notes))
        write_whole(path, design_page(found, as_path(path).name, title, said, command))

    def _operating(self, truths: Any, effort: Any, title: Any, unit: Any) -> Any:
        from lossprior.report.design_plots import Operating
        from lossprior.report.subject import checked_text

        checked_text(title=title, unit=unit)
        if self.is_exact and (named := [key for key, each in effort.items() if each is not None]):
            raise InputError(f"This design is exact, not simulated. Leave {named[0]} out.")
        found = Operating(self, truths, effort, unit)
        _ = found.cases
        return found

    def _by_arm(self, truth: Any) -> Sequence[Any]:
        return truth if len(self.plan.priors) > 1 and isinstance(truth, list | tuple) else [truth]

    def _given(self, truths: Sequence[Any]) -> list[Any]:
        given = list(truths)
        for place, (each, prior) in enumerate(zip(truths, self.plan.priors, strict=False)):
            if is_distribution(each) and len(prior.names) == 1:
                each = lossprior.prior(prior.model, {prior.names[0]: each})
            given[place] = each.internals.construction if isinstance(each, Prior) else each
        return given

    def __repr__(self) -> str:
        plan = self.plan
        size = f"{len(self.n)} rows" if plan.has_rows else f"n = {self.n}"
        size += " to come" * any(plan.seen)
        size += "" if plan.duration is None else f", stopped at {plan.duration:g}"
        rules = " and ".join(map(repr, plan.criteria))
        return f"<{'exact' if self.is_exact else 'simulated'} design, {size}: success if {rules}>"


def design(priors: Any, n: Any, success: Any, duration: float | None = None) -> Design:
    """Return a study's design, which gives its boundary, power, assurance and sample size.

    Parameters
    ----------
    priors
        A `Prior`, or two: the treated arm's, then the control's.
    n
        Each arm's size; for Poisson counts, its exposure. For a regression, a table of rows.
    success
        A `criterion`, or a list of them that must all hold.
    duration
        The time at which a life test stops, and the units still running are censored.

    Examples
    --------
    >>> import lossprior as lp
    >>> from scipy import stats
    >>> treated = lp.prior("bernoulli", p=stats.beta(0.5, 1))
    >>> control = lp.prior("bernoulli", p=stats.beta(11, 32))
    >>> plan = design([treated, control], [24, 6], lp.criterion("difference", above=0))
    >>> plan.power([0.25, 0.6], 0.25).round(4).tolist()
    [0.0205, 0.9201]
    """
    given = priors if isinstance(priors, list | tuple) else [priors]
    held = [checked_prior(each, "design").internals for each in given]
    constructions, settings = [e.construction for e in held], [e.settings for e in held]
    return Design(planned(constructions, settings, n, success, duration))
