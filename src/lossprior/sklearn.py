"""A scikit-learn classifier and regressor with loss-matching priors. Needs the sklearn extra."""

from typing import Any, Self

import numpy as np
from scipy.linalg import qr
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_is_fitted, validate_data

from lossprior.api.loss_matching import loss_matching
from lossprior.catalogue import lookup
from lossprior.catalogue.traits import has_density_of
from lossprior.errors import InputError, warn
from lossprior.models.regression.model import Regression
from lossprior.numerics.arrays import Floats

__all__ = ["LossMatchingClassifier", "LossMatchingRegressor"]


class _Estimator(BaseEstimator):
    link: str | None
    belief: Any
    c: float | None
    information: str | None
    fit_intercept: bool

    def _matrix(self, X: Floats) -> Floats:
        return np.column_stack([np.ones(len(X)), X]) if self.fit_intercept else X

    def _choose_columns(self, X: Floats, sample_weight: Any) -> Floats:
        """Return the weights. A pipeline cannot drop redundant columns by name, so do it here."""
        given = 1.0 if sample_weight is None else sample_weight
        weights = check_array(
            np.full(len(X), given) if np.isscalar(given) else given,
            ensure_2d=False,
            dtype=np.float64,
            ensure_non_negative=True,
            input_name="sample_weight",
        )
        if weights.shape != (len(X),):
            raise InputError(
                f"X has {len(X)} rows, but sample_weight has the shape {weights.shape}."
            )
        if not weights.any():
            raise InputError("Every sample weight is zero. At least one must be above zero.")
        rows = X[weights > 0]
        rows = rows - rows[0] if self.fit_intercept else rows
        triangle = qr(rows, mode="r")[0][: X.shape[1]]
        kept, basis = [], np.empty((0, len(triangle)))
        for index, column in enumerate(triangle.T):
            rest = column - basis @ column @ basis
            if (length := np.linalg.norm(rest)) > 1e-7 * np.linalg.norm(column):
                kept.append(index)
                basis = np.vstack([basis, rest / length])
        self.columns_ = np.array(kept, dtype=int)
        if len(kept) < X.shape[1]:
            dropped = np.setdiff1d(np.arange(X.shape[1]), kept)
            names = getattr(self, "feature_names_in_", np.arange(X.shape[1]))[dropped]
            warn(
                f"The features {', '.join(map(str, names[:20]))} are combinations of earlier ones, "
                "so they are left out and their coefficients are 0."
            )
        return weights

    def _posterior(self, family: Any, X: Floats, y: Floats, weights: Floats) -> Any:
        model = Regression(None, family, link=self.link)
        prior = loss_matching(model, self.belief, self.c, information=self.information)
        # Merged and sorted rows make the draws the same however the rows were ordered or repeated.
        table = np.column_stack([X[:, self.columns_], y])[weights > 0]
        rows, place = np.unique(table, axis=0, return_inverse=True)
        totals = np.bincount(place.ravel(), weights[weights > 0])
        return prior.update((self._matrix(rows[:, :-1]), rows[:, -1]), weights=totals)

    def _coefficients(self, estimates: dict[str, float]) -> tuple[float, Floats]:
        values, coefficients = list(estimates.values()), np.zeros(self.n_features_in_)
        intercept = values.pop(0) if self.fit_intercept else 0.0
        coefficients[self.columns_] = values[: len(self.columns_)]
        return intercept, coefficients

    def _new(self, X: Any) -> Floats:
        check_is_fitted(self)
        return self._matrix(validate_data(self, X, reset=False, dtype=np.float64)[:, self.columns_])


class LossMatchingClassifier(ClassifierMixin, _Estimator):
    """Bayesian logistic regression; with no belief, the posterior around Firth's estimate.

    More than two classes are fitted one against the rest.

    Parameters
    ----------
    belief, c
        The chance of the positive class, and the number of rows that this is worth.
    link : {"logit", "probit", "cloglog"}
    information
        As in `lossprior.loss_matching`.
    fit_intercept : bool

    Attributes
    ----------
    coef_, intercept_
        The posterior mode. Probabilities are averaged over the whole posterior.
    posteriors_
        A `Prior` for the positive class, or for each class. Its x0 is the intercept, if any.
    columns_
        The features that are used: those that are not combinations of earlier ones.

    Examples
    --------
    >>> model = LossMatchingClassifier().fit([[0]] * 5 + [[1]] * 4, [0] * 5 + [1] * 4)
    >>> model.predict_proba([[1]]).round(3)
    array([[0.1, 0.9]])
    """

    def __init__(
        self,
        belief: Any = None,
        c: float | None = None,
        *,
        link: str = "logit",
        information: str | None = "independent",
        fit_intercept: bool = True,
    ) -> None:
        self.belief, self.c, self.link = belief, c, link
        self.information, self.fit_intercept = information, fit_intercept

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Update the prior with these rows; `sample_weight` counts how often each occurred."""
        X, y = validate_data(self, X, y, dtype=np.float64)
        check_classification_targets(y)
        weights = self._choose_columns(X, sample_weight)
        self.classes_ = np.unique(y)
        if len(self.classes_) < 2:
            raise InputError(f"y has only one class, {self.classes_[0]!r}, and needs at least two.")
        positives = self.classes_[1:] if len(self.classes_) == 2 else self.classes_
        self.posteriors_ = [
            self._posterior("bernoulli", X, y == each, weights) for each in positives
        ]
        fitted = [self._coefficients(each.mode()) for each in self.posteriors_]
        self.intercept_, self.coef_ = map(np.array, zip(*fitted, strict=True))
        return self

    def predict_proba(self, X: Any) -> Floats:
        """Return each class's posterior predictive probability."""
        new = self._new(X)
        chances = np.column_stack([each.predictive(new).sf(0) for each in self.posteriors_])
        if len(self.classes_) == 2:
            return np.hstack([1 - chances, chances])
        return chances / chances.sum(1, keepdims=True)

    def predict(self, X: Any) -> Any:
        """Return the most probable class."""
        best = self.predict_proba(X).argmax(1)
        return self.classes_[best]


class LossMatchingRegressor(RegressorMixin, _Estimator):
    """Bayesian regression in any family; with no belief, the normal one gives least squares.

    Parameters
    ----------
    family, link
        As in `lossprior.Regression`.
    belief, c, information
        As in `lossprior.loss_matching`.
    fit_intercept : bool

    Attributes
    ----------
    coef_, intercept_
        The posterior mode, or the median where there is no mode.
    posterior_
        A `Prior`. Its x0 is the intercept, if any.
    columns_
        The features that are used: those that are not combinations of earlier ones.

    Examples
    --------
    >>> LossMatchingRegressor().fit([[0], [1], [2], [3]], [1, 3.5, 4.5, 7]).coef_.round(6)
    array([1.9])
    """

    def __init__(
        self,
        family: Any = "normal",
        belief: Any = None,
        c: float | None = None,
        *,
        link: str | None = None,
        information: str | None = "independent",
        fit_intercept: bool = True,
    ) -> None:
        self.family, self.belief, self.c, self.link = family, belief, c, link
        self.information, self.fit_intercept = information, fit_intercept

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Update the prior with these rows; `sample_weight` counts how often each occurred."""
        X, y = validate_data(self, X, y, dtype=np.float64, y_numeric=True, ensure_min_samples=2)
        weights = self._choose_columns(X, sample_weight)
        self.posterior_ = self._point = self._posterior(self.family, X, y, weights)
        if not self.posterior_.is_proper and self._is_normal:
            # An exact fit leaves the sd unknown, but the best line is the same for every sd.
            self._point = self._posterior(lookup.family("normal", sd=1), X, y, weights)
        estimates = self._point.mode()
        if np.isnan(list(estimates.values())).any():
            estimates = self._point.quantile(0.5)
        self.intercept_, self.coef_ = self._coefficients(estimates)
        return self

    @property
    def _is_normal(self) -> bool:
        return has_density_of(self.posterior_.model.family, "normal")

    def predict(self, X: Any) -> Floats:
        """Return the posterior median of each row's expected outcome, which always exists.

        `predictive` gives the whole distribution of the outcome.
        """
        new = self._new(X)
        if self._point.diagnostics["method"] == "closed form" and self._is_normal:
            return self._point.predictive(new).median()
        blocks = np.array_split(new, -(-len(new) // 200))
        medians = (self._point.derive(lambda f: f.mean(), each).median() for each in blocks)
        return np.hstack(list(medians))

    def predictive(self, X: Any) -> Any:
        """Return the distribution of the outcome at each row, with SciPy's method names."""
        new = self._new(X)
        return self.posterior_.predictive(new)
