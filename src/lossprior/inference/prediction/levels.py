"""The chances of an outcome's levels, under the labels that its user gave them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np

from lossprior.catalogue.vector import Categorical, CategoricalMember
from lossprior.errors import unknown
from lossprior.models.regression.levels import as_number, key_of
from lossprior.numerics.arrays import Floats, draws_shape, floats, plain
from lossprior.numerics.distributions.univariate import probabilities


@dataclass(frozen=True, eq=False, repr=False)
class LevelChances(CategoricalMember):
    """`p` has the levels on its last axis. Labels broadcast against its other axes, as in SciPy."""

    named: Mapping[str, Any] = field(default_factory=dict)
    discrete = True

    @classmethod
    def of(cls, positions: Any, levels: tuple[Any, ...]) -> Self:
        """Return a distribution of positions from 0, such as a regression's family is."""
        p = np.stack([positions.pmf(k) for k in range(len(levels))], axis=-1)
        own = getattr(getattr(positions, "family", None), "names", ())
        named = getattr(positions, "parameters", {})
        return cls(Categorical(levels), p, {k: v for k, v in named.items() if k not in own})

    def __repr__(self) -> str:
        return f"<chances of {', '.join(map(str, self.levels))}:\n{self.p.round(4)}>"

    @property
    def levels(self) -> tuple[Any, ...]:
        """The labels, in order."""
        return self.family.categories or ()

    @property
    def parameters(self) -> dict[str, Floats]:
        """`p`, each of its entries, and the regression's parameters."""
        return super().parameters | dict(self.named)

    def _total(self, label: Any, relation: Any) -> Any:
        """Return the chance of the levels that stand in a relation to a label, or to a number."""
        keys, labels = list(map(key_of, self.levels)), np.asarray(label, dtype=object)
        asked = list(map(key_of, labels.flat))
        if not (all(isinstance(e, float) for e in (*keys, *asked)) and keys == sorted(keys)):
            for each in (each for each in labels.flat if key_of(each) not in keys):
                raise unknown("level", each, self.levels)
            keys, asked = list(range(len(keys))), list(map(keys.index, asked))
        return plain((self.p * relation(keys, np.reshape(asked, (*labels.shape, 1)))).sum(-1))

    def pmf(self, label: Any) -> Any:
        return self._total(label, np.equal)

    def cdf(self, label: Any) -> Any:
        return self._total(label, np.less_equal)

    def sf(self, label: Any) -> Any:
        return self._total(label, np.greater)

    def _numbers(self) -> Floats:
        numbers: Any = list(map(as_number, self.levels))
        return super()._numbers() if None in numbers else floats(numbers)

    def ppf(self, q: Any) -> Any:
        """Return the first level with at least the chance `q` at or below it."""
        places = (self.p.cumsum(-1)[..., :-1] < probabilities(q)[..., None]).sum(-1)
        is_mixed = len({isinstance(each, str) for each in self.levels}) > 1
        found = np.array(self.levels, dtype=object if is_mixed else None)[places]
        return found if np.ndim(places) else self.levels[places]

    def isf(self, q: Any) -> Any:
        """Return the first level with at most the chance `q` above it."""
        return self.ppf(1 - probabilities(q))

    def median(self) -> Any:
        """Return the middle level."""
        return self.ppf(0.5)

    def interval(self, confidence: float = 0.95) -> tuple[Any, Any]:
        """Return the lowest and the highest level of a central set that has this chance."""
        tail = (1 - probabilities(confidence)) / 2
        return self.ppf(tail), self.isf(tail)

    def rvs(self, size: Any = None, random_state: Any = None, *, rng: Any = None) -> Any:
        """Return random labels."""
        generator = np.random.default_rng(random_state if rng is None else rng)
        shape = None if size is None else tuple(np.atleast_1d(size))
        return self.ppf(generator.random(draws_shape(shape, self.p.shape[:-1])))
