"""Goodness of fit for any posterior: each kind of model, as independent rows from a family."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from lossprior.analysis.goodness.bootstrap import Test, run_tests
from lossprior.analysis.goodness.refits import RowModel
from lossprior.beliefs.records import Records
from lossprior.catalogue.family import Family
from lossprior.catalogue.information import information
from lossprior.errors import InputError
from lossprior.inference.internals import Internals
from lossprior.models.summarised import NEEDS_ROWS
from lossprior.numerics.arrays import Floats, Seed
from lossprior.symbolic.domains import Domain

_LEVEL = 0.05  # Shared among the tests, for the line under the table.
_MOST_PREDICTORS = 100  # The residuals are held against the first so many.
_NOTHING = "There is nothing to test: the model has enough parameters to fit any such data."


class Check(NamedTuple):
    """A row for each test, and what they say together."""

    rows: dict[str, dict[str, Any]]
    notes: list[str]

    def table(self) -> Any:
        """Return them as a pandas table."""
        import pandas as pd

        from lossprior.numerics.noted_frame import NotedFrame

        index = pd.Index(list(self.rows), name="test")
        table = NotedFrame(list(self.rows.values()), index=index, columns=list(Test._fields))
        table.attrs["notes"] = self.notes
        return table


def _n_draws(size: int) -> int:
    return 64 + 2 * size


def _one_sample(family: Family, values: list[Floats]) -> RowModel:
    """Return the model, given draws of the parameters."""
    pairs = list(zip(family.names, family.domains, strict=True))
    ranges = [Domain(*family.ranges[name]) if name in family.ranges else d for name, d in pairs]

    def coordinates(*w: Any) -> list[Any]:
        triples = zip(w, ranges, family.domains, strict=True)
        return [e if own == whole else whole.coordinate(own.value(e)) for e, own, whole in triples]

    draws = np.transpose(list(map(Domain.coordinate, ranges, values)))
    # Where the density jumps, a parameter is learnt at the rate 1/n: it is as good as known.
    held = information(family).jumps
    return RowModel.around(family, coordinates, draws, lambda at: list(at.T[..., None]), held=held)


def _regression_tests(
    prior: Any, layout: Any, draws: Floats, shifts: Any, rng: np.random.Generator
) -> dict[str, Test]:
    """`draws` are points (γ, v), and `shifts` are added to the rows' linear predictor."""
    from lossprior.models.regression.rows import Predictors

    stated = Predictors.joined([each.predictors for each in prior.encoded])
    records = Records.joined([each.records for each in prior.encoded])
    rows, response = layout.in_basis(stated), prior.response
    if shifts is not None:
        offset = 0.0 if rows.offset is None else rows.offset
        rows = replace(rows, offset=offset + shifts[: len(records)])
    count, constants = len(response.variables), [] if rows.constant is None else [rows.constant]
    model = RowModel.around(
        response.family,
        response.coordinates,
        draws,
        lambda at: rows.arguments(at)[:count],
        constants,
    )
    columns = zip(prior.names[:_MOST_PREDICTORS], stated.matrix.T, strict=False)
    varying = {name: each for name, each in columns if np.ptp(each)}
    return run_tests(model, records, varying, rng, prior.model.labels)


def _hierarchy_tests(internals: Internals, rng: np.random.Generator) -> Iterator[tuple[str, Test]]:
    """Yield the tests of the rows given one posterior draw of the effects, then of that draw.

    If the model is right, the data and such a draw are together a draw from it (Waagepetersen,
    2006, Scandinavian Journal of Statistics 33(4)).
    """
    prior: Any = internals.construction.settled
    is_own = prior is internals.construction
    solution: Any = (internals if is_own else Internals.of(prior, internals.settings)).solution
    space, count = prior.kernel.space, _n_draws(len(prior.names))
    drawn = solution.target.effect_draws(solution.joint_draws, count)
    points, chosen, members = drawn.points[:count], rng.integers(count), prior.kernel.rows.members
    effects = [np.empty((len(each.z), len(each))) for each in members]
    for j, groups, draw in drawn.batches():
        effects[j][:, groups] = draw()[..., chosen]
    shifts = sum(each.at_rows(effect) for each, effect in zip(members, effects, strict=True))
    own = space.own.outward(list(points.T[space.own_places]))
    draws = np.column_stack([points[:, : space.size], *own])
    yield from _regression_tests(prior.core, space.layout, draws, shifts, rng).items()
    for level, effect in zip(space.levels, effects, strict=True):
        for slot, values in zip(level.slots, effect, strict=True):
            margin, (centre, w) = slot.margin, space.arguments(slot, points)
            if not margin.family.names:
                continue
            u = np.broadcast_arrays(*margin.coordinates(centre, w))
            model = _one_sample(margin.family, margin.family.values(u))
            values = margin.scale.value(values + np.broadcast_to(centre, count)[chosen])
            if test := run_tests(model, Records.exactly(values), {}, rng).get("distribution"):
                yield f"{margin.label} effects", test


def _tests(internals: Internals, rng: np.random.Generator) -> dict[str, Test]:
    prior, core = internals.construction, internals.construction.core
    if core.is_summarised:
        raise InputError(NEEDS_ROWS.format("A check of fit"))
    if not prior.n:
        raise InputError("A check of fit needs data. Update the prior first.")
    if prior.has_groups:
        return dict(_hierarchy_tests(internals, rng))
    if not (core.is_regression or isinstance(prior.model, Family)):
        raise InputError(
            f"A check of fit is for outcomes that are single numbers, and {prior.model.name}'s are "
            "not. Check each column under a family of its own."
        )
    values = list(internals.solution.sample(_n_draws(len(prior.names)), rng).values())
    if not core.is_regression:
        return run_tests(_one_sample(prior.model, values), core.records, {}, rng)
    draws = core.kernel.points(np.array(values))
    return _regression_tests(core, core.kernel.layout, draws, None, rng)


@np.errstate(all="ignore")
def check(internals: Internals, rng: Seed = 0) -> Check:
    """Return the tests of a posterior's model against its rows."""
    tests = _tests(internals, np.random.default_rng(rng))
    if not tests:
        return Check({}, [_NOTHING])
    limit = _LEVEL / len(tests)
    failed = [name for name, each in tests.items() if each.tail_probability < limit]
    note = f"No sign of misfit: no tail probability is below {_LEVEL:g} / {len(tests)} tests."
    if failed:
        note = f"The model does not fit: see {', '.join(failed)}."
    return Check({name: each._asdict() for name, each in tests.items()}, [note])
