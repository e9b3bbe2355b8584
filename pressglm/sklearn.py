"""PRESS as scikit-learn estimators: the same fit as `press`, on arrays."""

from __future__ import annotations

from typing import Any, Self

import numpy as np

from pressglm import limits
from pressglm.arrays import Array
from pressglm.docstrings import documented
from pressglm.errors import PressError, require
from pressglm.fitting.estimate import categorical_family, numeric_family, prepared
from pressglm.fitting.options import Options
from pressglm.fitting.problem import Columns, Problem
from pressglm.formula.plain import Bends, scaled_array
from pressglm.formula.selection import checked_weights, nothing_usable
from pressglm.formula.spread import spread_of
from pressglm.matrix import Matrix
from pressglm.model.family import Family
from pressglm.model.rows import Rows
from pressglm.specification import fit_or_warn, state_names

require("sklearn", "sklearn")

from sklearn.base import (
    BaseEstimator,
    ClassifierMixin,
    OneToOneFeatureMixin,
    RegressorMixin,
    TransformerMixin,
)
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

_ARRAYS: dict[str, Any] = {"accept_sparse": "csr", "dtype": [np.float64, np.float32]}


class _Press(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """The options are those of `press`, and `smooth=True` stands for `y ~ s(.)`. After `fit`:

    - `J_` and `prior_scale_` are what was chosen, and `path_` the tuning curve;
    - `coef_` (J, features) and `intercept_` (J,) give the logits of the state weights, or with
      `smooth` their straight-line part. An `average`, or a model with `hidden` layers, has none.
    """

    def __init__(
        self,
        J: int | str = "auto",
        *,
        prior_scale: float | str = "auto",
        l1: float | str | None = None,
        l2: float | str | None = None,
        state_probs: Any = "free",
        standardize: bool = True,
        smooth: bool = False,
        average: int = 1,
        hidden: Any = None,
        seed: int = 0,
        n_jobs: int | None = None,
        progress: bool | str = "auto",
    ) -> None:
        self.J, self.prior_scale, self.l1, self.l2 = J, prior_scale, l1, l2
        self.state_probs, self.standardize, self.seed = state_probs, standardize, seed
        self.hidden, self.n_jobs, self.progress = hidden, n_jobs, progress
        self.smooth, self.average = smooth, average

    @documented
    def transform(self, X: Any) -> Array:
        """The state weights, (rows, J)."""
        return self._by_row(X, "weights")

    def _by_row(self, X: Any, what: str) -> Array:
        check_is_fitted(self)
        X = validate_data(self, X, reset=False, **_ARRAYS)
        rows = Rows(x=Matrix(X), weight=np.ones(X.shape[0]), n_jobs=self.n_jobs)

        function, theta = getattr(self._model.mixture, what), self._model.theta

        def each(block: Rows) -> Array:
            values = block.x.values
            return function(
                theta, Rows.of(self._bends.beside(self._scaling.apply(values), values))
            ).T

        return np.vstack(list(rows.each(each)))

    def _options(self) -> Options:
        given = self.get_params()
        if not isinstance(given.pop("smooth"), bool | np.bool_):
            raise PressError(f"smooth must be True or False, not {self.smooth!r}.")
        return Options(**given)

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The states' names.

        Parameters
        ----------
        input_features
            The names of the features of the fit, which are only checked.
        """
        OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        return np.array(state_names(self.J_), dtype=object)

    def _fit(self, X: Any, y: Array, weight: Array, family: Family, options: Options) -> None:
        if not weight.all():
            X, y, weight = X[weight > 0], y[weight > 0], weight[weight > 0]
        x, self._scaling = scaled_array(X, weight, options.n_jobs)
        unit = np.ones(x.width) if options.standardize else self._scaling.units
        kept = self._scaling.kept
        self._bends = Bends.of(X, weight, kept if self.smooth else kept[:0])
        term = np.r_[-1 : x.width - 1, np.searchsorted(kept, self._bends.features)]
        is_bend = np.arange(len(term)) >= x.width
        columns = Columns.of(term, np.r_[unit, np.ones(is_bend.sum())], is_bend)
        rows = Rows(x=self._bends.beside(x, X), y=y, weight=weight, n_jobs=options.n_jobs)
        problem = prepared(Problem(rows, family, columns, options.seed, options.kernel), options)
        fit = fit_or_warn(problem, options)
        for stale in ("intercept_", "coef_", "linear_coef_"):
            self.__dict__.pop(stale, None)
        if options.has_coefficients:
            self.intercept_, self.coef_ = self._scaling.to_user(fit.coef)
        self.J_, self.prior_scale_, self.path_ = fit.mixture.n_states, fit.scale, fit.search.path
        self._model = fit

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


class PressClassifier(ClassifierMixin, _Press):  # type: ignore[misc]
    """A PRESS classifier. `state_probs_` (J, classes) holds each state's class probabilities."""

    @documented
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model."""
        options = self._options()
        X, y = validate_data(self, X, y, **_ARRAYS)
        check_classification_targets(y)
        weight = _weights(sample_weight, len(y))
        self.classes_, y = np.unique(y, return_inverse=True)
        counts = np.bincount(y, weight)
        present = np.flatnonzero(counts)
        if len(present) < 2:
            raise PressError("y has only one class, and at least two are needed.")
        limits.check(len(present), limits.CLASSES, "The number of classes", "Merge some.")
        event = 1 if len(present) == 2 else None
        family = categorical_family(
            counts[present], self.classes_[present].tolist(), event, options
        )
        self._fit(X, np.searchsorted(present, y), weight, family, options)
        self.state_probs_ = np.zeros((self.J_, len(counts)))
        self.state_probs_[:, present] = self._model.means
        return self

    @documented
    def predict_proba(self, X: Any) -> Array:
        """The probability of each of `classes_`."""
        return self._by_row(X, "weights") @ self.state_probs_

    @documented
    def predict(self, X: Any) -> Array:
        """The likeliest class."""
        likeliest = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likeliest]


class PressRegressor(RegressorMixin, _Press):  # type: ignore[misc]
    """PRESS for numbers or, with `family="poisson"`, counts.

    `state_means_` has each state's mean at the mean of the features, and `linear_coef_` the slopes
    of the linear part that the states share.
    """

    def __init__(
        self,
        J: int | str = "auto",
        *,
        family: Any = "gaussian",
        linear: bool | None = None,
        prior_scale: float | str = "auto",
        l1: float | str | None = None,
        l2: float | str | None = None,
        standardize: bool = True,
        smooth: bool = False,
        average: int = 1,
        hidden: Any = None,
        seed: int = 0,
        n_jobs: int | None = None,
        progress: bool | str = "auto",
    ) -> None:
        self.J, self.family, self.prior_scale, self.l1, self.l2 = J, family, prior_scale, l1, l2
        self.standardize, self.hidden, self.seed = standardize, hidden, seed
        self.linear, self.n_jobs, self.progress = linear, n_jobs, progress
        self.smooth, self.average = smooth, average

    @documented
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit the model."""
        options = self._options()
        if options.numeric is None:
            raise PressError("family must name a distribution. For classes, use PressClassifier.")
        X, y = validate_data(self, X, y, y_numeric=True, ensure_min_samples=2, **_ARRAYS)
        y, weight = y.astype(float), _weights(sample_weight, len(y))
        options.numeric.check(y, "y")
        spread = spread_of(y[weight > 0, None], weight[weight > 0])
        self._fit(X, y, weight, numeric_family(spread.mean[0], spread.sd[0], options), options)
        fit = self._model
        self.state_means_ = fit.means[:, 0]
        if options.average == 1:
            slopes = fit.mixture.family.unit * fit.slopes[None]
            self.linear_coef_ = self._scaling.to_user(slopes)[1][0]
        return self

    @documented
    def predict(self, X: Any) -> Array:
        """The mean."""
        return self._by_row(X, "predict")[:, 0]


def _weights(given: Any, n: int) -> Array:
    weight = checked_weights(given, n)
    if not weight.any():
        raise nothing_usable(n, {})
    return weight
