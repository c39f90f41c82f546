"""A regression's rows as pictures need them: a typical one, and sets that share a curve."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from lossprior.beliefs.records import Records
from lossprior.errors import InputError, unknown
from lossprior.models.regression.design import read_design
from lossprior.models.regression.encoding import key_of
from lossprior.models.regression.frames import as_frame
from lossprior.models.regression.rows import Predictors, predictor_columns
from lossprior.numerics.arrays import Floats

MOST_CURVES = 6  # In one plot, each with its own colour.
_N_PARTS = 3  # Into which a predictor with many values is cut.


class Stratum(NamedTuple):
    """Some rows, with their outcomes if they were observed, and whether the belief is theirs."""

    label: str
    frame: Any
    records: Records | None = None
    is_believed: bool = False


def _shown(value: Any) -> str:
    if isinstance(value, Real) and not isinstance(value, bool):
        return f"{value:.4g}" if value % 1 and abs(float(value)) < 1000 else f"{value:.0f}"
    return str(value)


def as_written(value: Any) -> str:
    """Return a label; a file's numbers are floats, but group 308 is not 308.0."""
    return f"{value:.15g}" if isinstance(value, float) else str(value)


def in_words(row: Any, names: Sequence[str]) -> str:
    """Return the first row's values of some columns."""
    return ", ".join(f"{name} = {_shown(row[name].iloc[0])}" for name in names)


def predictors_of(core: Any, given: Iterable[Any]) -> pd.DataFrame | None:
    """Return the predictors in the rows at which a user asked for numbers, if they are few."""
    frames = [as_frame(each) for each in given] if core.model.formula else []
    if not (frames and core.encoding.variables):
        return None
    rows = pd.concat([each[list(core.encoding.variables)] for each in frames]).drop_duplicates()
    return rows if len(rows) <= MOST_CURVES else None


@dataclass(frozen=True, eq=False)
class Covariates:
    """The observed rows, or else the design's. `asked` holds the user's own, perhaps in part."""

    model: Any
    core: Any
    asked: Any = None

    def _table(self, frame: Any) -> pd.DataFrame:
        if self.model.formula is None:
            return pd.DataFrame(np.asarray(frame), columns=self.core.encoding.names)
        return frame.reset_index(drop=True)

    @cached_property
    def frame(self) -> pd.DataFrame:
        """The columns that the model reads, beside the outcome."""
        core, model = self.core, self.model
        if core.encoding is None or core.has_no_rows:
            raise InputError("There are no rows yet at which to show the outcomes.")
        tables = core.data or (core.prior_belief.tables if core.prior_belief else ())
        frames = [table.frame for table in tables]
        if not core.data and model.design is not None:
            frames = [model.design.typical]
        whole = pd.concat(map(self._table, frames or [pd.DataFrame(index=[0])]), ignore_index=True)
        if model.formula is None:
            return whole
        read = predictor_columns(model, core.encoding.dot, whole)
        return whole[[name for name in dict.fromkeys(read) if name in whole.columns]]

    @cached_property
    def records(self) -> Records | None:
        """The rows' outcomes, if they are data."""
        return Records.joined([each.records for each in self.core.data]) if self.core.n else None

    @cached_property
    def predictors(self) -> list[str]:
        """The columns of the fixed terms."""
        if self.model.formula is None:
            return [name for name in self.frame.columns if np.ptp(self.frame[name].to_numpy())]
        return [name for name in self.frame.columns if name in self.core.encoding.variables]

    @cached_property
    def factors(self) -> set[str]:
        """The columns whose values are labels."""
        encoding = self.core.encoding
        coded = (each.variables for each in encoding.factors if key_of(each) in encoding.levels)
        grouping = (term.columns for term in self.model.group_terms)
        others = (name for name in self.frame if self.frame[name].dtype.kind not in "iuf")
        return set(others).union(*coded, *grouping)

    @cached_property
    def typical(self) -> pd.DataFrame:
        """One row: the commonest labels, and the median of each number."""
        frame, names = self.frame, [name for name in self.predictors if name in self.factors]
        codes = self.codes(names)
        row = frame.iloc[[(codes == np.bincount(codes).argmax()).argmax()]]
        numbers = (name for name in frame.columns if name not in self.factors)
        return row.assign(**{k: np.quantile(frame[k], 0.5, method="lower") for k in numbers})

    def codes(self, names: Sequence[str], frame: Any = None) -> Any:
        """Return the place of each row's values among the distinct ones."""
        frame = self.frame if frame is None else frame
        if not names:
            return np.zeros(len(frame), dtype=int)
        return frame.groupby(list(names), observed=True).ngroup().to_numpy()

    def completed(self, given: Any, base: Any = None) -> pd.DataFrame:
        """Return rows with any column that they lack taken from one row, or the typical one."""
        base = self.typical if base is None else base
        own = {name: given[name].array for name in given.columns if name in base.columns}
        return base.iloc[[0] * len(given)].reset_index(drop=True).assign(**own)

    def checked(self, name: Any) -> str:
        """Return the name of a predictor or of a grouping's column."""
        names = [*self.predictors, *(n for term in self.model.group_terms for n in term.columns)]
        if not isinstance(name, str) or name not in names:
            raise unknown("predictor", name, dict.fromkeys(names))
        return name

    @cached_property
    def at(self) -> pd.DataFrame | None:
        """The user's rows, with the columns that were given."""
        if self.asked is None:
            return None
        design = read_design(self.asked, False, "at")
        assert design is not None
        for name in set(design.frame.columns).difference(self.frame.columns):
            raise unknown("predictor", name, list(self.frame.columns))
        if len(design.frame) > MOST_CURVES:
            raise InputError(f"at has up to {MOST_CURVES} rows, not {len(design.frame):,}.")
        return design.frame

    @cached_property
    def where(self) -> pd.DataFrame | None:
        """The only rows at which the belief holds, if it does not hold at all of them."""
        stated = self.core.prior_belief and self.core.prior_belief.stated
        return self.completed(self._table(stated.where.frame)) if stated and stated.where else None

    def given(self, frame: Any) -> Any:
        """Return rows as the model takes them."""
        return frame.to_numpy(float) if self.model.formula is None else frame

    def encoded(self, frame: Any) -> Predictors:
        """Return rows as numbers."""
        return self.core.new_rows(self.given(frame))

    def sizes(self, frame: Any) -> Floats:
        """Return each row's trials or exposure, by which outcomes are divided to compare them."""
        if self.model.trials is not None:
            return np.asarray(self.encoded(frame).constant)
        if self.model.offset is not None and self.model.link == "log":
            return np.exp(np.asarray(self.encoded(frame).offset))
        return np.ones(len(frame))

    def _stratum(self, label: str, chosen: Any) -> Stratum:
        return Stratum(label, self.frame[chosen], self.records and self.records[chosen])

    def by(self, names: Sequence[str], kept: Any = None) -> list[Stratum]:
        """Return the rows that share their values of some columns, for all values or some."""
        codes = self.codes(names)
        parts = (codes == code for code in (np.unique(codes) if kept is None else kept))
        return [self._stratum(in_words(self.frame[each], names), each) for each in parts]

    def has_few(self, names: Sequence[str]) -> bool:
        """Say whether each distinct row of these columns could have a curve."""
        return bool(self.codes(names).max() < MOST_CURVES)

    def observed(self, x: str | None) -> list[Stratum]:
        """Return the rows in a few sets: each distinct row, or else by one predictor."""
        if x is None and self.has_few(self.predictors):
            return self.by(self.predictors)
        few = (name for name in self.predictors if self.has_few([name]))
        name = next(few, self.predictors[0]) if x is None else self.checked(x)
        if self.has_few([name]):
            return self.by([name])
        if name in self.factors:
            if x is None:
                return [self._stratum("", np.ones(len(self.frame), dtype=bool))]
            raise InputError(f"{name} has over {MOST_CURVES} levels. Use the forest plot for it.")
        values = self.frame[name].to_numpy(float)
        cuts = np.quantile(values, np.arange(1, _N_PARTS) / _N_PARTS, method="lower")
        places = cuts.searchsorted(values)
        return [
            self._stratum(f"{name} {_shown(values[e].min())} to {_shown(values[e].max())}", e)
            for e in (places == place for place in np.unique(places))
        ]

    def with_stated(self, strata: Sequence[Stratum]) -> list[Stratum]:
        """Return these, then one for each other row that was asked for, or that the belief has."""
        found, where = {each.label: each for each in strata}, self.where
        is_few = where is not None and len(where) <= MOST_CURVES // 2
        for rows in (self.at, where if is_few else None):
            for k in range(0 if rows is None else len(rows)):
                row = self.completed(rows.iloc[[k]])  # type: ignore[union-attr]
                label = in_words(row, self.predictors)
                old = found.get(label, Stratum(label, row))
                found[label] = old._replace(is_believed=rows is where)
        return list(found.values())
