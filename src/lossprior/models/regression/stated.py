"""A regression before its data: the belief as a user states it, and the rows that it needs."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from lossprior.errors import InputError
from lossprior.models.columns import column_names
from lossprior.models.earlier import Earlier
from lossprior.models.observed import DataOptions
from lossprior.models.regression import rows as reading
from lossprior.models.regression.belief import JointBelief
from lossprior.models.regression.design import Design, read_design
from lossprior.models.regression.model import Regression
from lossprior.models.regression.partitioned_belief import read_stated
from lossprior.models.regression.syntax import right_side, used_columns


def _is_rows(model: Regression, belief: Any) -> bool:
    if model.formula is None:
        return isinstance(belief, tuple) and len(belief) == 2 and np.ndim(belief[0]) > 0
    is_shares = isinstance(belief, Mapping) and not any(map(np.ndim, belief.values()))
    if is_shares and model.labels is not None:
        return False
    return any(isinstance(name, str) for name in column_names(belief) or ())


def read_belief(
    model: Regression, belief: Any, c: float, where: Any, options: DataOptions
) -> JointBelief | None:
    """Return a user's belief about a regression's outcome, scaled to its worth."""
    is_rows = isinstance(belief, JointBelief) or _is_rows(model, belief)
    if where is not None and (belief is None or is_rows):
        raise InputError(
            "where says at which rows a belief about y holds, so it needs such a belief. Earlier "
            "rows have their own predictors."
        )
    if not is_rows and any(each is not None for each in vars(options).values()):
        raise InputError("A regression's earlier rows are a table, with the formula's columns.")
    if not c:
        return None
    if not is_rows:
        place = read_design(where, model.formula is None, "where")
        return JointBelief(read_stated(model, belief, place), c, ())
    if not isinstance(belief, JointBelief):
        table = reading.read_table(model, belief, options)
        belief = JointBelief(None, 0.0, (table,), Earlier.of(belief, options))
    elif belief.stated is not None:
        stated = read_stated(model, belief.stated.belief, belief.stated.where)
        belief = replace(belief, stated=stated)
    if not belief.total:
        raise InputError("The belief has no rows. Give at least one, or leave the belief out.")
    for table in belief.tables:
        reading.check_outcomes(model, table)
    return belief.prior_sample_size(c)


def needs_rows(model: Regression, belief: JointBelief | None) -> bool:
    """Say whether the model or the belief reads any column but the outcome."""
    if belief and belief.stated and callable(belief.stated.belief):
        return True
    settings = (model.offset, model.trials, model.se)
    formulas = [model.formula or "", *dict(model.further).values()]
    terms = [term for each in formulas for term in right_side(each, ("",))]
    return bool(used_columns(terms)) or any(isinstance(each, str) for each in settings)


def stand_in(model: Regression) -> Design:
    """Return rows for a prior that does not depend on its rows: one, if it reads no column."""
    import pandas as pd

    names = list(dict.fromkeys(reading.predictor_columns(model, (), {})))
    size = 1 + 4 * len(names) * needs_rows(model, None)
    values = np.random.default_rng(0).integers(1, 10, (size, len(names)))
    frame = pd.DataFrame(values, columns=names)
    return Design(frame, np.full(size, 1 / size), frame)
