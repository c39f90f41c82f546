"""What a hierarchy's posterior says of the groups that were seen, and of rows in any group."""

from collections.abc import Callable, Iterator
from math import inf
from typing import Any, NamedTuple

import numpy as np

from lossprior.errors import InputError
from lossprior.inference.existence.hierarchy import HierarchyTails
from lossprior.inference.existence.level_moments import level_tilt, rate_moments
from lossprior.inference.existence.regression import Probes
from lossprior.inference.prediction.derived import MAX_DERIVED_VALUES, AtRows, Members
from lossprior.messages import Place
from lossprior.models.hierarchy.integral import Batch
from lossprior.models.hierarchy.space import Slot
from lossprior.models.regression.frames import missing_rows
from lossprior.models.regression.rows import Predictors
from lossprior.numerics.arrays import Floats
from lossprior.numerics.distributions.drawn import moments_below
from lossprior.numerics.progress import progress

_NEAR, _FAR = 12.0, 16.0  # How far the probes go, in the log of a spread.


class EffectDraws(NamedTuple):
    """Equally likely points, and a function that yields the effects drawn at them.

    Each grouping's new groups have random effects, unless they are given as standard `normals`.
    """

    points: Floats
    batches: Callable[[], Iterator[Batch]]
    normals: list[Floats] | None = None


class Placement(NamedTuple):
    """Rows in one grouping: their groups (-1 if new), their z, and the new groups' own codes."""

    codes: Any
    z: Floats
    new_codes: Any
    n_new: int


def effect_table(
    tails: HierarchyTails, draws: EffectDraws, probabilities: Floats
) -> dict[str, Any]:
    """Return columns with a row for each group and effect: its names, quantiles, mean and sd."""
    space, members = tails.space, tails.rows.members
    pieces: dict[str, list[Floats]] = {}
    with progress("Group effects", sum(map(len, members))) as advance:
        for j, groups, draw in draws.batches():
            for slot, values in zip(space.levels[j].slots, draw(), strict=True):
                if slot.margin.replaces:
                    values = slot.margin.scale.value(
                        values + space.arguments(slot, draws.points)[0]
                    )
                values = np.sort(values)
                quantiles = values[
                    :, np.minimum(probabilities * values.shape[1], values.shape[1] - 1).astype(int)
                ]
                pieces.setdefault(slot.margin.label, []).append(
                    np.column_stack([quantiles, values.mean(1), values.std(1)])
                )
            advance(groups.stop - groups.start)
    columns: dict[str, list[Any]] = {"group": [], "grouping": [], "term": [], "numbers": []}
    for level, its_members in zip(space.levels, members, strict=True):
        for slot, effect in zip(level.slots, level.grouping.effects, strict=True):
            numbers, counts = np.vstack(pieces[slot.margin.label]), _n_moments(tails, slot)
            numbers[counts < 1, -2], numbers[counts < 2, -1] = np.nan, np.nan
            names = its_members.groups.tolist()
            columns["group"] += [
                ":".join(map(str, n)) if isinstance(n, tuple) else n for n in names
            ]
            columns["grouping"] += [level.grouping.name] * len(names)
            columns["term"] += [effect] * len(names)
            columns["numbers"].append(numbers)
    return {**columns, "numbers": np.vstack(columns["numbers"])}


def _n_moments(tails: HierarchyTails, slot: Slot) -> Any:
    """Return how many of two moments each group's effect has."""
    reach, margin = tails.tail_orders[slot.margin.label], slot.margin
    down, up = reach.sides
    if margin.replaces:
        is_open = up & (margin.scale.high == inf)
        return np.where(is_open, rate_moments(tails, slot) if is_open.any() else 2, 2)
    # An effect must cancel whatever a coefficient, or another grouping's effect, does.
    others = [
        each.order
        for each in tails.tail_orders.values()
        if each is not reach and set(each.absorbed) & set(reach.absorbed)
    ]
    order = min([tails.widest, *tails.coefficient_orders[reach.absorbed], *others])
    return np.where(
        down | up, moments_below(min(order, reach.order, margin.tail_index)), moments_below(order)
    )


def placements(tails: HierarchyTails, frame: Any) -> list[Placement]:
    """Return where a frame's rows lie in each grouping."""
    found = []
    for j, level in enumerate(tails.space.levels):
        grouping, members = level.grouping, tails.rows.members[j] if len(tails.rows) else None
        if (missing := missing_rows(frame, grouping.columns)).any():
            raise InputError(
                "new: "
                + Place("row", [frame.index[missing.argmax()]])
                + f" has no {grouping.name}. For a new group, give any label that the data do "
                "not have."
            )
        keys = grouping.keys([frame])
        z = (grouping if grouping.encodings else grouping.learnt(frame)).predictors(frame)
        codes = np.full(len(frame), -1) if members is None else members.find(keys, grouping.name)
        new_codes, labels = keys[codes < 0].factorize()
        found.append(Placement(codes, z, new_codes, len(labels)))
    return found


def at_rows(
    tails: HierarchyTails, draws: EffectDraws, frame: Any
) -> tuple[Members, Floats, Probes]:
    """Return the family at a frame's rows, as the regression's predictions take it.

    A point here holds each linear predictor at each row, then v, then the stated parameters.
    """
    prior, space, points = tails.prior, tails.space, draws.points
    if len(frame) * len(points) > MAX_DERIVED_VALUES:
        raise InputError(
            f"A hierarchy predicts up to {MAX_DERIVED_VALUES // len(points):,} rows at a time, "
            f"not {len(frame):,}. Split the new rows."
        )
    rows, parts = prior.first.new_rows(frame), space.split(points)
    rows = space.layout.in_basis(rows)
    eta, *further = rows.arguments(points[:, : space.size])[: len(rows.spans)]
    eta, own = eta.T, parts.v[len(further) :]
    batches, paths = list(draws.batches()), []
    for j, (codes, z, fresh, n_new) in enumerate(placements(tails, frame)):
        for groups, draw in ((each.groups, each.draw) for each in batches if each.j == j):
            if (chosen := (codes >= groups.start) & (codes < groups.stop)).any():
                eta[chosen] += np.einsum(
                    "qn,qnd->nd", z[:, chosen], draw()[:, codes[chosen] - groups.start]
                )
        if (is_new := codes < 0).any():
            if draws.normals:
                normals = draws.normals[j]
            else:
                shape = len(z), n_new, 1, len(points) // 2
                normals = np.random.default_rng(j + 1).standard_normal(shape)
                normals = np.concatenate([normals, -normals, normals[..., : len(points) % 2]], -1)
            effects = parts.effects[j].from_normals(normals)[:, :, 0]
            eta[is_new] += np.einsum("qn,qnd->nd", z[:, is_new], effects[:, fresh])
        for k, slot in enumerate(space.levels[j].slots):
            paths += _paths(tails, slot, codes, z[k])
    wide = np.column_stack([eta.T, *further, *own, *space.stated(points)])
    n_etas, n_own = len(frame) * len(rows.spans), len(own)

    def members_at(at: Floats, chosen: Any, rows_first: bool) -> AtRows:
        constants = [] if rows.constant is None else [rows.constant[None, chosen]]
        own, stated = at[:, n_etas : n_etas + n_own].T, at[:, n_etas + n_own :].T
        arguments = [
            *(e[:, chosen] for e in np.hsplit(at[:, :n_etas], len(rows.spans))),
            *own[:, :, None],
            *constants,
        ]
        named = dict(zip(prior.names, stated if rows_first else stated[:, :, None], strict=True))
        return AtRows(
            tails.kernel.response,
            [a.T for a in arguments] if rows_first else arguments,
            lambda: named,
        )

    return members_at, wide, _probes(tails, wide, rows, paths)


def _paths(tails: HierarchyTails, slot: Slot, codes: Any, z: Floats) -> list[tuple[Floats, float]]:
    """Return the ways in which the rows' predictors can follow one spread, each with its order."""
    reach, margin = tails.tail_orders[slot.margin.label], slot.margin
    order, found = min(reach.order, margin.tail_index), []
    is_rate, tilt = margin.replaces and margin.scale.high == inf, level_tilt(tails, slot)
    if is_rate:  # A rate itself has the power tail.
        order = rate_moments(tails, slot) + 0.5
    elif tilt:  # The prior holds the spread.
        order = tilt / np.abs(z).max(initial=1e-300)
    for side, is_open in zip((-1, 1), reach.sides, strict=True):
        moving = np.append(is_open, True)[codes] * z * side
        if moving.any() and order < inf:
            found.append(
                (
                    moving / np.abs(moving).max() * np.linspace(1, 2, len(z)),
                    -order if is_rate or tilt else order,
                )
            )
    return found


def _probes(
    tails: HierarchyTails, wide: Floats, rows: Predictors, paths: list[tuple[Floats, float]]
) -> Probes:
    """Return pairs of far points. Along a path of negative order, exp(eta) is the spread."""
    low, centre, high = np.quantile(wide[:512], [0.1, 0.5, 0.9], axis=0)
    widths, n_own = 30 * (high - low), len(tails.space.own.supports)
    found, n_rows, n_etas = [], len(rows), len(rows) * len(rows.spans)

    def add(order: float, growing: Floats, steady: Floats, rate: float = 1.0) -> None:
        near, far = (
            centre + widths * np.exp(t * rate) * growing + t * steady for t in (_NEAR, _FAR)
        )
        found.append((near, far, (_FAR - _NEAR) * order))

    def padded(values: Floats, start: int = 0) -> Floats:
        return np.pad(values, (start, len(centre) - start - len(values)))

    still, scatter = 0 * centre, np.random.default_rng(0).uniform(0.5, 1.5, n_rows)
    for moves, order in paths:
        add(abs(order), *((padded(moves), still) if order > 0 else (still, padded(np.sign(moves)))))
    for end in tails.ends:
        for side in [end.side] if end.side else [-1, 1]:
            add(
                end.order,
                padded(side * scatter * bool(end.widening)),
                padded(np.ones(1) * end.sign, n_etas + end.place),
                end.widening,
            )
    for place, order in enumerate(tails.orders):
        if order < inf:
            add(order, padded(np.ones(1), n_etas + n_own + place), still)

    def moved(move: Floats) -> Floats:
        gamma, space = move[: tails.space.size], tails.space
        etas = np.concatenate([rows.matrix[:, span] @ gamma[span] for span in rows.spans])
        stated = padded(space.layout.to_stated[space.shown] @ gamma, n_etas + n_own)
        return centre + padded(etas) + stated

    if loose := tails.further:
        further = loose.paths(rows.matrix, widths[:n_rows].max())
        found += [(moved(near), moved(far), fall) for near, far, fall in further]
    near, far = (np.reshape([each[k] for each in found], (-1, len(centre))) for k in (0, 1))
    falls = np.array([each[2] for each in found])
    is_free = [True] * n_etas + [False] * n_own + [each.is_line for each in tails.space.supports]
    density = _within_limits(tails, wide[:, n_etas + n_own :])
    return Probes(near, far, falls, density, np.array(is_free))


def _within_limits(tails: HierarchyTails, stated: Floats) -> Callable[[Floats], Floats]:
    """Return a log-density that is flat within the limits of the parameters, which end a point.

    At a limit that the draws keep well clear of, the density is taken to vanish.
    """
    names, given = tails.prior.names, getattr(tails.prior.first.factor, "limits", {})
    limits = [
        given.get(name, (domain.low, domain.high))
        for name, domain in zip(names, tails.space.supports, strict=True)
    ]
    ends, nearest = np.transpose(limits), np.array([stated.min(0), stated.max(0)])
    is_clear = np.abs(nearest - ends) > np.abs(stated[:512].mean(0) - ends) / 10
    low, high = np.where(is_clear, (ends + nearest) / 2, ends)

    def log_density(points: Floats) -> Floats:
        values = points[:, -len(limits) :]
        return np.where(((values > low) & (values < high)).all(1), 0.0, -inf)

    return log_density
