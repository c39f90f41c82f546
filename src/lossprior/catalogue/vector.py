"""The families whose parameters are vectors: the categorical and the multivariate normal."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import entr

from lossprior.errors import InputError, unknown
from lossprior.numerics.arrays import Floats, floats, plain

MOST_CATEGORIES = 10_000
MOST_DIMENSIONS = 50


def as_label(value: Any) -> Hashable:
    """Return a category as a plain Python value, so that 2, 2.0 and NumPy's 2 are one."""
    label = value.item() if isinstance(value, np.generic) else value
    if not isinstance(label, str | int | float):
        raise InputError(f"A category is a number or text, but got {value!r:.60}.")
    return int(label) if isinstance(label, float) and label.is_integer() else label


@dataclass(frozen=True)
class Categorical:
    """One of several labels. With `categories` None, a belief or the data say which there are."""

    categories: tuple[Hashable, ...] | None = None
    name: ClassVar[str] = "categorical"
    wholes: ClassVar[tuple[str, ...]] = ("p",)
    discrete: ClassVar[bool] = True

    def __repr__(self) -> str:
        return f"categorical(p{f', {len(self.categories)} categories' if self.categories else ''})"

    @property
    def names(self) -> tuple[str, ...]:
        """The entries of p, or just p until the categories are known."""
        return tuple(f"p[{label}]" for label in self.categories) if self.categories else ("p",)

    def given(self, **settings: Any) -> "Categorical":
        """Return the family with its `categories`: a list of labels, or how many there are."""
        stated = _only_setting(self.name, "categories", settings)
        if isinstance(stated, Integral):
            stated = range(min(int(stated), MOST_CATEGORIES + 1))
        is_list = np.iterable(stated) and not isinstance(stated, str | set)
        labels = tuple(map(as_label, stated)) if is_list else ()
        if (
            not 2
            <= len(labels)
            == len(set(map(str, labels)))
            == len(set(labels))
            <= MOST_CATEGORIES
        ):
            raise InputError(
                f"A categorical family has 2 to {MOST_CATEGORIES:,} distinct categories, but got "
                f"{stated!r:.80}."
            )
        return Categorical(labels)

    def entries(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Return parameter values with a whole `p`, on its last axis, split into its entries."""
        whole = _popped(values, "p", (len(self.names),))
        rest = {name: value for name, value in values.items() if name != "p"}
        return (
            rest
            if whole is None
            else rest | dict(zip(self.names, np.moveaxis(whole, -1, 0), strict=True))
        )


@dataclass(frozen=True)
class MultivariateNormal:
    """A normal vector. With `dimension` None, a belief or the data say how long it is."""

    dimension: int | None = None
    name: ClassVar[str] = "multivariate_normal"
    wholes: ClassVar[tuple[str, ...]] = ("mean", "cov")
    discrete: ClassVar[bool] = False

    def __repr__(self) -> str:
        return f"{self.name}(mean, cov{f', dimension={self.dimension}' if self.dimension else ''})"

    @property
    def pairs(self) -> list[tuple[int, int]]:
        """The positions in the upper triangle of cov, row by row."""
        size = self.dimension or 0
        return [(i, j) for i in range(size) for j in range(i, size)]

    @property
    def names(self) -> tuple[str, ...]:
        """The entries of mean and cov, or just those two until the dimension is known."""
        means = [f"mean[{j}]" for j in range(self.dimension or 0)]
        return (*means, *(f"cov[{i},{j}]" for i, j in self.pairs)) or ("mean", "cov")

    def given(self, **settings: Any) -> "MultivariateNormal":
        """Return the family with its `dimension`."""
        size = _only_setting(self.name, "dimension", settings)
        if not isinstance(size, Integral) or not 1 <= int(size) <= MOST_DIMENSIONS:
            raise InputError(
                f"A multivariate normal has 1 to {MOST_DIMENSIONS} dimensions, not {size!r:.60}."
            )
        return MultivariateNormal(int(size))

    def entries(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Return parameter values with a whole `mean` or `cov` split into its entries."""
        size = self.dimension or 0
        mean, cov = _popped(values, "mean", (size,)), _popped(values, "cov", (size, size))
        found = {name: value for name, value in values.items() if name not in ("mean", "cov")}
        if mean is not None:
            found |= {f"mean[{j}]": mean[..., j] for j in range(size)}
        if cov is not None:
            if not np.allclose(cov, cov.swapaxes(-1, -2), rtol=1e-8, atol=0, equal_nan=True):
                raise InputError("cov must be symmetric.")
            found |= {f"cov[{i},{j}]": cov[..., i, j] for i, j in self.pairs}
        return found


VectorFamily = Categorical | MultivariateNormal
VECTOR_FAMILIES: dict[str, VectorFamily] = {
    each.name: each for each in (Categorical(), MultivariateNormal())
}


def _only_setting(family: str, setting: str, settings: Mapping[str, Any]) -> Any:
    if list(settings) != [setting]:
        raise InputError(
            f"The {family} family takes only {setting}=, and its parameters cannot be fixed, but "
            f"got {', '.join(settings)}."
        )
    return settings[setting]


def _popped(values: Mapping[str, Any], name: str, shape: tuple[int, ...]) -> Floats | None:
    if name not in values:
        return None
    whole = floats(values[name])
    if whole.shape[-len(shape) :] != shape:
        raise InputError(f"{name} has the shape {shape} on its last axes, but got {whole.shape}.")
    return whole


@dataclass(frozen=True, eq=False)
class CategoricalMember:
    """The categorical distribution at probabilities `p`, a row for each parameter value."""

    family: Categorical
    p: Floats

    @property
    def parameters(self) -> dict[str, Floats]:
        """`p`, and each of its entries."""
        return {"p": self.p} | self.family.entries({"p": self.p})

    def _position(self, label: Any) -> int:
        categories = self.family.categories or ()
        if label not in categories:
            raise unknown("category", label, categories)
        return categories.index(label)

    def pmf(self, label: Any) -> Any:
        """Return the chance of a category."""
        return plain(self.p[..., self._position(label)])

    def logpmf(self, label: Any) -> Any:
        """Return the log of `pmf`."""
        return np.log(self.pmf(label))

    def cdf(self, label: Any) -> Any:
        """Return the chance of this category or an earlier one."""
        return plain(self.p[..., : self._position(label) + 1].sum(-1))

    def sf(self, label: Any) -> Any:
        """Return the chance of a later category."""
        return plain(self.p[..., self._position(label) + 1 :].sum(-1))

    def _numbers(self) -> Floats:
        if any(isinstance(label, str) for label in self.family.categories or ()):
            raise InputError("These categories are labels, not numbers, so they have no moments.")
        return np.array(self.family.categories, dtype=np.float64)

    def mean(self) -> Any:
        """Return the mean, for categories that are numbers."""
        return plain(self.p @ self._numbers())

    def var(self) -> Any:
        """Return the variance, for categories that are numbers."""
        return plain((self.p * (self._numbers() - floats(self.mean())[..., None]) ** 2).sum(-1))

    def std(self) -> Any:
        """Return the standard deviation, for categories that are numbers."""
        return np.sqrt(self.var())

    def entropy(self) -> Any:
        """Return the entropy, in nats."""
        return plain(entr(self.p).sum(-1))

    def rvs(self, size: Any = None, random_state: Any = None, *, rng: Any = None) -> Any:
        """Return random labels, for one row of probabilities."""
        generator = np.random.default_rng(random_state if rng is None else rng)
        labels = self.family.categories or ()
        is_mixed = len(set(map(type, labels))) > 1
        return generator.choice(
            np.array(labels, dtype=object if is_mixed else None), size, p=self.p
        )


@dataclass(frozen=True, eq=False)
class NormalMember:
    """The multivariate normal at each of several means and covariance matrices."""

    family: MultivariateNormal
    centre: Floats
    spread: Floats

    @property
    def parameters(self) -> dict[str, Floats]:
        """`mean` and `cov`, and each of their entries."""
        size = self.centre.shape[-1]
        means = {f"mean[{j}]": self.centre[..., j] for j in range(size)}
        covs = {f"cov[{i},{j}]": self.spread[..., i, j] for i, j in self.family.pairs}
        return {"mean": self.centre, "cov": self.spread} | means | covs

    def mean(self) -> Floats:
        """Return the means, on the last axis."""
        return self.centre

    def cov(self) -> Floats:
        """Return the covariance matrices, on the last two axes."""
        return self.spread

    def var(self) -> Floats:
        """Return the variances, on the last axis."""
        return np.einsum("...jj->...j", self.spread)

    def std(self) -> Floats:
        """Return the standard deviations, on the last axis."""
        return np.sqrt(self.var())

    def corr(self) -> Floats:
        """Return the correlation matrices, on the last two axes."""
        return self.spread / self.std()[..., :, None] / self.std()[..., None, :]

    def logpdf(self, x: ArrayLike) -> Any:
        """Return the log-density at one point."""
        z, correlation = (floats(x) - self.centre) / self.std(), self.corr()
        distance = (z * np.linalg.solve(correlation, z[..., None])[..., 0]).sum(-1)
        log_volume = np.linalg.slogdet(correlation)[1] + np.log(2 * np.pi * self.var()).sum(-1)
        return plain(-(distance + log_volume) / 2)

    def pdf(self, x: ArrayLike) -> Any:
        """Return the density at one point."""
        return np.exp(self.logpdf(x))

    def rvs(self, size: Any = None, random_state: Any = None, *, rng: Any = None) -> Floats:
        """Return random rows, for one mean and covariance."""
        generator = np.random.default_rng(random_state if rng is None else rng)
        return generator.multivariate_normal(self.centre, self.spread, size, method="cholesky")
