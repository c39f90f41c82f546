"""The models that are to be compared, and the one belief and the rows that they all share."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from lossprior.beliefs.base import Belief
from lossprior.beliefs.convert import as_belief, as_stated, read_belief
from lossprior.beliefs.records import Records
from lossprior.catalogue import lookup
from lossprior.catalogue.family import Family
from lossprior.catalogue.information import information
from lossprior.errors import InputError, collected, warn
from lossprior.messages import Argument, InPython
from lossprior.models.belief_loss import outcome_of
from lossprior.models.columns import column_names
from lossprior.models.observed import DataOptions, Outcome, observe
from lossprior.models.regression import frames
from lossprior.models.regression.as_sample import outcome_column
from lossprior.models.regression.model import Regression
from lossprior.models.regression.rows import dot_columns, needed_columns
from lossprior.numerics.distributions.support import BINARY, Support

MOST_MODELS = 10_000
_SPARSE = 0.25  # Whole numbers that fill less of their range than this look like measurements.
_RESTATED = ("normal_precision",)  # The same distributions as another family's.

Model = Family | Regression


def _model(given: Any) -> Model:
    return given if isinstance(given, Regression) else lookup.family(given)


def family_of(model: Model) -> Family:
    """Return the model's family."""
    return model.family if isinstance(model, Regression) else model


def named_models(models: Any) -> dict[str, Model]:
    """Return a user's models under their own names, or the shortest that tell them apart."""
    if isinstance(models, Mapping):
        named = {str(name): _model(each) for name, each in models.items()}
    else:
        is_one = isinstance(models, str) or not isinstance(models, Iterable)
        listed = list(dict.fromkeys(map(_model, [models] if is_one else models)))
        short = [each.formulas if isinstance(each, Regression) else each.name for each in listed]
        repeats = Counter(short)
        named = {}
        for name, model in zip(short, listed, strict=True):
            if repeats[name] > 1:
                name = model.name if isinstance(model, Regression) else repr(model)
            named[f"{name} #{len(named) + 1}" if name in named else name] = model
    if not 0 < len(named) <= MOST_MODELS:
        raise InputError(
            f"Give from 1 to {MOST_MODELS:,} models, or None for every family that suits."
        )
    return named


def _records(data: Any, options: DataOptions) -> Records:
    with collected():  # Each model's own reading warns of dropped rows.
        try:
            return observe(data, Outcome(Support()), options).records
        except InputError as error:
            try:
                return observe(data, Outcome(BINARY), options).records
            except InputError:
                raise error from None


def _holds(family: Family, records: Records) -> bool:
    support, (open_low, open_high) = family.support, outcome_of(family).open_ends
    values = np.concatenate(
        [records.low[records.low > -np.inf], records.high[records.high < np.inf]]
    )
    exact = records.low[records.is_exact]
    return bool(
        ((values >= support.low) & (values <= support.high)).all()
        and not (open_low and (exact == support.low).any())
        and not (open_high and (exact == support.high).any())
    )


def _ends_unseen(family: Family, records: Records) -> bool:
    """Whether the density stops dead at a learnt end, toward which the last row is censored."""
    if not family.conditions or records.is_exact.all():
        return False
    jumps = [family.symbols[j] for j in information(family).jumps]
    low, high, start = records.low, records.high, family.support.low
    is_open = low[high == high.min()].min() <= start, high[low == low.max()].max() == np.inf
    return any(end.has(*jumps) for end, each in zip(family.ends, is_open, strict=True) if each)


def suitable_families(
    data: Any, options: DataOptions, belief: Any, discrete: bool | None
) -> tuple[dict[str, Model], list[str]]:
    """Return every built-in family of one kind whose support holds the data, and any note."""
    records = _records(data, options)
    notes: list[str] = []
    values = np.unique(records.low[records.is_exact])
    if discrete is None:
        discrete = bool(len(values) and values[0] >= 0 and (values == np.floor(values)).all())
        if discrete:
            is_dense = values[0] == 0 or len(values) >= _SPARSE * (np.ptp(values) + 1)
            discrete = bool(is_dense and records.is_exact.all())
            if hasattr(belief, "ppf") or hasattr(belief, "icdf"):
                discrete = read_belief(belief).discrete
            kinds = ("measurements", "counts")
            notes.append(
                f"These whole numbers were taken as {kinds[discrete]}. If they are "
                f"{kinds[not discrete]}, name the families, or "
                + InPython(f"pass discrete={not discrete}", "use " + Argument(kinds[not discrete]))
                + "."
            )
    every = (lookup.family(name) for name in lookup.families() if name not in _RESTATED)
    alike = [each for each in every if each.discrete == discrete and not each.unset]
    held: dict[str, Model] = {each.name: each for each in alike if _holds(each, records)}
    for name in [name for name, each in held.items() if _ends_unseen(family_of(each), records)]:
        del held[name]
        notes.append(f"{name} is left out: it has an end, which the censored rows do not show.")
    return held, notes


def shared_belief(models: Iterable[Model], belief: Any, data: Any, options: DataOptions) -> Any:
    """Return the belief with each shape of its own on one support: the narrowest that suits.

    Such a shape would otherwise take each family's support, and so differ between them.
    """
    if not isinstance(belief, Belief):
        return belief
    belief = as_stated(belief)
    families = [family_of(each) for each in models]
    if all(isinstance(each, Family) for each in models):
        records = _records(data, options)
        families = [each for each in families if _holds(each, records)]
    supports = {each.support for each in families if not each.unset}
    for support in sorted(supports, key=lambda s: (s.high - s.low, -s.low, s.discrete)):
        try:
            return belief.mapped(partial(_own_shape_on, support))
        except InputError:
            continue
    return belief


def _own_shape_on(support: Support, part: Belief) -> Belief:
    return part if part.complete else as_belief(part, support)


def check_same_belief(model: Model, belief: Any, models: Iterable[Model]) -> None:
    """Refuse a family that would read the belief's tails in another way than the rest do."""
    family = family_of(model)
    if not (family.conditions and isinstance(belief, Belief)):
        return
    shapes = (part for part, _ in belief.leaves() if not part.complete)
    is_opened = any(e.on(family.support, True) is not e.on(family.support) for e in shapes)
    if is_opened and not all(family_of(each).conditions for each in models):
        raise InputError(
            f"The {family.name} family's support moves with its parameters, so it must take the "
            "belief's outer quantiles as bounds, and its loss is not comparable with the others'. "
            "Compare it without the belief, or with a bounded one."
        )


def shared_rows(
    models: Mapping[str, Model], data: Any, options: DataOptions
) -> tuple[Any, DataOptions, dict[str, tuple[Model, Any]]]:
    """Return the rows that every regression can use, and each model with the column it reads."""
    formulas = [each for each in models.values() if isinstance(each, Regression) and each.formula]
    column = options.column
    if formulas and column_names(data) is not None:
        needed = {
            name
            for each in formulas
            for name in needed_columns(each, dot_columns(each, data, options), data)
        }
        frame = frames.as_frame(data)
        missing = frames.missing_rows(frame, needed & set(frame.columns))
        if missing.all() and len(missing):
            raise InputError("No row has a value in every column that the models use.")
        if missing.any():
            warn(
                f"Dropped {missing.sum()} of {len(missing)} rows from every model, because a "
                "column that one of them uses has a missing value there."
            )
            data, options = frame[~missing], _kept(options, ~missing)
        if column is None and not all(isinstance(each, Regression) for each in models.values()):
            column = outcome_column(formulas[0])
    jobs = {
        name: (each, None if isinstance(each, Regression) else column)
        for name, each in models.items()
    }
    return data, options, jobs


def _kept(options: DataOptions, kept: Any) -> DataOptions:
    def rows(values: Any) -> Any:
        if isinstance(values, str) or np.shape(values) != kept.shape:
            return values
        return values[kept] if hasattr(values, "iloc") else np.asarray(values)[kept]

    bounds = options.truncated
    return replace(
        options,
        censored=rows(options.censored),
        event=rows(options.event),
        weights=rows(options.weights),
        cause=rows(options.cause),
        truncated=tuple(map(rows, bounds)) if isinstance(bounds, tuple | list) else bounds,
    )
