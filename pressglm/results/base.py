"""What every kind of fit offers: predictions, states and importance."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections import ChainMap
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from scipy.special import entr, xlogy

from pressglm import limits
from pressglm.arrays import Array
from pressglm.distributed import is_partitioned, predict_partitions
from pressglm.errors import PressError, check_choice, check_keywords
from pressglm.fitting.options import Options
from pressglm.fitting.problem import Fit, Problem
from pressglm.formula.columns import Column, Level, Table, take
from pressglm.formula.design import build
from pressglm.formula.sample import Request, Sample, caller_names
from pressglm.formula.update import updated
from pressglm.inference import diagnostics, quantities
from pressglm.inference.effects import Population, mean_prediction
from pressglm.inference.importance import importances
from pressglm.inference.uncertainty import Estimates, Quantity, Uncertainty
from pressglm.matrix import Matrix
from pressglm.model.rows import Block, Source
from pressglm.report import document, sections
from pressglm.results.effects import as_names, effects_table, scenarios
from pressglm.results.prediction import Prediction
from pressglm.specification import Specification, pose, state_names
from pressglm.storage import file, schema

if TYPE_CHECKING:
    from pressglm.inference.smoother import Smoother

_CHUNK_CELLS = 400_000


class Results(ABC):
    """A fitted PRESS model. Anything costly is computed on first use."""

    def __init__(self, spec: Specification, fit: Fit, sample: Sample | None) -> None:
        self._spec, self._fit, self._held = spec, fit, sample

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: {self.formula[:60]!r}, J={self.J}; see .summary()>"

    @property
    def formula(self) -> str:
        return self._spec.formula

    @property
    def J(self) -> int:
        """The number of states."""
        return self._fit.mixture.n_states

    @property
    def classes(self) -> list[Level]:
        return list(self._spec.response.classes)

    @property
    def event(self) -> Level | None:
        """The class whose probability `predict` gives; None unless there are two."""
        event = self._spec.response.event
        return None if event is None else self.classes[event]

    @property
    def nobs(self) -> float:
        """The number of rows used, or the sum of their weights."""
        nobs = self._spec.census.nobs
        return int(nobs) if nobs.is_integer() else nobs

    @property
    def converged(self) -> bool:
        return self._fit.converged

    @property
    def state_probs(self) -> pd.DataFrame:
        """P(class | state), states by classes."""
        return pd.DataFrame(self._fit.means.copy(), self._states, self.classes)

    @property
    def state_sizes(self) -> pd.Series[float]:
        """P(state): the mean state weight of the rows."""
        return pd.Series(self._sizes.values(self._fit.theta[None])[0], self._states, name="size")

    def state_table(self, alpha: float = 0.05) -> pd.DataFrame:
        """Each state's size and class probabilities, with standard errors and intervals."""
        both = self._state_estimates(alpha)
        labels = ["size", *(f"P({label})" for label in self.classes)]
        columns = {
            name: np.column_stack([getattr(e, field).reshape(self.J, -1) for e in both]).ravel()
            for name, field in ESTIMATE_COLUMNS.items()
        }
        index = pd.MultiIndex.from_product([self._states, labels], names=["state", "quantity"])
        return pd.DataFrame(columns, index)

    def predict(self, data: object = None, kind: str = "prob") -> Any:
        """Predict each row of `data`, or each row that was fitted.

        `kind` is "prob" (a Series of the event's probability, or a column for each of three or
        more classes), "class" (the likeliest), "states" (the weights of eq. 9) or "entropy" (of
        those weights, in nats). A row with a missing predictor gets NaN.
        """
        check_choice("kind", kind, ("prob", "class", "states", "entropy"))
        if is_partitioned(data):
            return predict_partitions(data, partial(self.predict, kind=kind))
        if kind == "states":
            values, index = self._by_row(data, self._weights, self.J)
            return pd.DataFrame(values.T, index, self._states, copy=False)
        if kind == "entropy":
            values, index = self._by_row(data, lambda b: entr(self._weights(b)).sum(axis=0), 1)
            return pd.Series(values[0], index, name="entropy")
        if kind == "class":
            values, index = self._by_row(data, lambda b: self._mean(b).argmax(axis=0), 1)
            codes = np.nan_to_num(values[0], nan=-1).astype(np.intp)
            labels = pd.Series(self.classes).array.take(codes, allow_fill=True)
            return pd.Series(labels, index, name=self._spec.response.name)
        outputs = self._outputs
        return self._labelled(*self._by_row(data, lambda b: self._mean(b)[outputs], len(outputs)))

    def get_prediction(self, data: object = None) -> Prediction:
        """Predicted probabilities with standard errors and intervals; see `summary_frame()`."""
        outputs, mixture = self._outputs, self._fit.mixture
        if data is not None:
            data = Table(data).snapshot().frame

        def frame(alpha: float) -> pd.DataFrame:
            def estimates(block: Block) -> Array:
                quantity = quantities.predictions(mixture, block, outputs, "logit")
                found = self._uncertainty.estimates(quantity, alpha)
                return np.reshape(
                    [found.value, found.se, found.low, found.high], (-1, len(block.x))
                )

            cost = len(outputs) * mixture.n_params
            values, index = self._by_row(data, estimates, 4 * len(outputs), cost)
            names = pd.Index(["mean", "mean_se", "mean_ci_lower", "mean_ci_upper"])
            by_class = pd.MultiIndex.from_product([names, self.classes])
            return pd.DataFrame(values.T, index, names if len(outputs) == 1 else by_class)

        return Prediction(frame)

    def effects(
        self,
        variables: str | Sequence[str] | None = None,
        *,
        kind: str = "difference",
        at: Mapping[str, Any] | None = None,
        by: str | Sequence[str] | None = None,
        alpha: float = 0.05,
        data: object = None,
    ) -> pd.DataFrame:
        """The average effect of each original variable on the predicted probability.

        A numeric variable gets its mean slope. A factor or 0/1 variable gets each level against the
        first, as a risk difference or, with `kind="ratio"`, a risk ratio. `at={"age": [50, 70]}`
        first sets variables for all rows, and `by="sex"` averages within groups. The rows are those
        of the fit, or the complete ones of `data`.
        """
        check_choice("kind", kind, ("difference", "ratio"))
        rows, groups = self._population(data, as_names(by))
        return effects_table(
            rows,
            as_names(variables) or list(rows.data),
            scenarios(rows, at, groups),
            kind == "ratio",
            self.classes if len(self._outputs) > 1 else (),
            self._mean_prediction,
            lambda quantity: self._uncertainty.estimates(quantity, alpha),
        )

    @property
    def fittedvalues(self) -> Any:
        """`predict()` for the rows that were fitted."""
        return self.predict()

    @property
    def resid_response(self) -> Any:
        """The observed share less the fitted probability, shaped like `fittedvalues`."""
        observed, fitted, _, index = self._observed()
        return self._labelled((observed - fitted)[self._outputs], index)

    @property
    def resid_pearson(self) -> Any:
        """Response residuals over their binomial standard deviation."""
        observed, fitted, trials, index = self._observed()
        with np.errstate(invalid="ignore"):
            pearson = (observed - fitted) * np.sqrt(trials / (fitted * (1 - fitted)))
        return self._labelled(pearson[self._outputs], index)

    @property
    def resid_deviance(self) -> pd.Series[float]:
        """The root of each row's deviance, with the response residual's sign for two classes."""
        observed, fitted, trials, index = self._observed()
        deviance = 2 * trials * (xlogy(observed, observed) - xlogy(observed, fitted)).sum(axis=0)
        event = self._spec.response.event
        sign = 1.0 if event is None else np.sign(observed - fitted)[event]
        return pd.Series(sign * np.sqrt(np.maximum(deviance, 0)), index)

    resid_dev = resid_deviance

    def importance(self) -> pd.DataFrame:
        """The terms, ranked by eq. 24 on standardized columns.

        Eq. 24 also rewards telling apart two states of equal risk. `risk_importance` does not: it
        is the mean absolute change in the predicted risk when the term is held at its mean.
        """
        states, risk = self._importances
        index = pd.Index(list(self._spec.design.tested_terms), name="term")
        table = pd.DataFrame({"importance": states, "risk_importance": risk}, index)
        return table.sort_values("importance", ascending=False, kind="stable")

    def smoother(self) -> Smoother:
        """Eq. 18 for the rows of the fit, as a SciPy `LinearOperator`.

        With `state_probs="kernel"`, `smoother() @ y` gives the fitted values.
        """
        from pressglm.inference.smoother import Smoother

        weights, index = self._by_row(None, self._weights, self.J)
        frequency = np.bincount(self._sample.source, self._sample.weight)
        return Smoother(weights.T, frequency[frequency > 0], index)

    def state_profiles(self) -> pd.DataFrame:
        """E(X | state): each design column's mean over the rows, weighted by their state weights."""
        sample, design = self._sample, self._spec.design
        values = design.values({name: sample.column(name) for name in design.variables})
        step = max(1, _CHUNK_CELLS // len(design.column_names))
        totals, sizes = np.zeros((self.J, len(design.column_names))), np.zeros((self.J, 1))
        for cut in _cuts(len(sample.y), step):
            mass = self._weights(Block.of(sample.x.rows(cut))) * sample.weight[cut]
            totals += mass @ build(sample.user.products, [v[cut] for v in values], mass.shape[1])
            sizes += mass.sum(axis=1, keepdims=True)
        return pd.DataFrame((totals / sizes).T, list(design.column_names), self._states)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to a JSON file that `pressglm.load` opens. It holds no row of the data."""
        model = schema.encode(self._spec, self._fit)
        file.write(path, model | {"results": type(self).__name__, "kept": self._kept()})

    def _kept(self) -> dict[str, Any]:
        """What a summary needs from the rows."""
        theta, sizes = self._fit.theta, self._sizes
        return {
            "sizes": [sizes.values(theta[None])[0], sizes.jacobian(theta)],
            "importances": self._importances,
        }

    def _restore(self, kept: dict[str, Any]) -> None:
        self._sizes = quantities.remembered(kept["sizes"][0], kept["sizes"][1], "share")
        self._importances = tuple(kept["importances"])

    def __getstate__(self) -> dict[str, Any]:
        """Results that can be computed again stay out of a pickle."""
        if self._held is None:
            return {"spec": self._spec, "fit": self._fit, "kept": self._kept()}
        return {name: value for name, value in vars(self).items() if not hasattr(type(self), name)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "kept" in state:
            Results.__init__(self, state["spec"], state["fit"], None)
            self._restore(state["kept"])
        else:
            vars(self).update(state)

    @property
    @abstractmethod
    def _uncertainty(self) -> Uncertainty: ...

    def _weights(self, block: Block) -> Array:
        """The state weights, (J, n)."""
        return self._fit.mixture.weights(self._fit.theta, block)

    def _mean(self, block: Block) -> Array:
        """The class probabilities, (K, n)."""
        mean: Array = self._means.T @ self._weights(block)
        return mean

    @cached_property
    def _means(self) -> Array:
        return self._fit.means

    @property
    def _states(self) -> list[str]:
        return state_names(self.J)

    @property
    def _outputs(self) -> Array:
        """The classes that predictions report."""
        event = self._spec.response.event
        return np.arange(len(self.classes)) if event is None else np.array([event])

    @property
    def _sample(self) -> Sample:
        if self._held is None:
            raise PressError(
                "This needs the rows of the fit in memory, and a saved or Dask model holds none. "
                "Pass data where the method takes it, or fit a pandas frame."
            )
        return self._held

    @cached_property
    def _problem(self) -> Problem:
        return replace(pose(self._spec, self._sample), family=self._fit.mixture.family)

    @cached_property
    def _rows(self) -> Source:
        return self._problem.rows.merged()

    @cached_property
    def _sizes(self) -> Quantity:
        return quantities.state_sizes(self._fit.mixture, self._rows)

    @cached_property
    def _importances(self) -> tuple[Array, Array]:
        return importances(self._fit, self._rows, list(self._spec.design.tested_terms.values()))

    @property
    def _ranked_terms(self) -> list[str]:
        names = list(self._spec.design.tested_terms)
        return [names[i] for i in np.argsort(-self._importances[0], kind="stable")]

    @property
    def _quick_uncertainty(self) -> Uncertainty:
        """What a summary can afford."""
        return self._uncertainty

    def _overview(
        self, facts: sections.Facts, alpha: float
    ) -> tuple[list[document.Table], list[str]]:
        """The tables that open every summary, and the notes on its data and states."""
        spec, (sizes, means) = self._spec, self._state_estimates(alpha)
        head = document.Table("", (), (*sections.sample_facts(spec), *facts), 2)
        notes = diagnostics.about_design(spec) + diagnostics.about_states(
            self._fit, sizes.value, self.nobs
        )
        return [head, sections.states_table(spec, sizes, means, alpha)], notes

    def _state_estimates(self, alpha: float) -> tuple[Estimates, Estimates]:
        means = quantities.state_means(self._fit.mixture, "share")
        estimates = self._quick_uncertainty.estimates
        return estimates(self._sizes, alpha), estimates(means, alpha)

    def _updated(
        self, formula: str | None, data: object, changes: dict[str, Any]
    ) -> tuple[Request, object, Options]:
        """The call that made this fit, with changes."""
        old, spec = self._sample.request, self._spec
        about_rows = ("event", "weights", "cluster")
        check_keywords("update", changes, [*vars(spec.options), *about_rows])
        request = replace(
            old,
            formula=spec.formula if formula is None else updated(spec.formula, formula),
            caller=ChainMap(dict(old.caller), dict(caller_names())),
            **{name: changes.pop(name) for name in about_rows if name in changes},
        )
        return (
            request,
            self._sample.table.frame if data is None else data,
            replace(spec.options, **changes),
        )

    def _mean_prediction(self, rows: Population) -> Quantity:
        return mean_prediction(self._fit.mixture, rows, self._outputs)

    def _population(
        self, data: object, also: Sequence[str] = ()
    ) -> tuple[Population, dict[str, Column]]:
        """The rows to average over, and more of their columns."""
        design = self._spec.design
        if data is None:
            sample = self._sample
            columns = {name: sample.column(name) for name in design.variables}
            return Population(design, columns, sample.weight), {n: sample.column(n) for n in also}
        table = Table(data)
        columns, complete = design.complete_rows(table)
        if not complete.any():
            raise PressError("data has no complete row to average over.")
        rows = Population(design, columns, np.ones(complete.sum()))
        return rows, {name: take(table.column(name), complete) for name in also}

    def _by_row(
        self, data: object, function: Callable[[Block], Array], width: int, cost: int = 0
    ) -> tuple[Array, pd.Index[Any]]:
        """`function` of each row of `data`, (width, n), and the index. A row takes `cost` cells."""
        design = self._spec.design
        step = max(1, _CHUNK_CELLS // (len(design.kept) + self.J + cost))
        if data is None:
            sample = self._sample
            first = np.flatnonzero(np.diff(sample.source, prepend=-1))
            index, places = sample.table.frame.index[sample.source[first]], np.arange(len(first))

            def chunk(cut: slice) -> Matrix:
                return sample.x.rows(cut if len(first) == len(sample.x) else first[cut])
        else:
            table = Table(data)
            columns, complete = design.complete_rows(table)
            index, places = table.frame.index, np.flatnonzero(complete)
            values = design.values(columns) if len(places) else []

            def chunk(cut: slice) -> Matrix:
                return design.matrix([v[cut] for v in values], len(places[cut]))

        limits.check(
            len(index) * width,
            limits.DENSE_CELLS,
            "The size of the result",
            "Predict fewer rows at a time.",
        )
        out = np.full((width, len(index)), np.nan)
        for cut in _cuts(len(places), step):
            where = cut if len(places) == len(index) else places[cut]
            out[:, where] = function(Block.of(chunk(cut)))
        return out, index

    def _labelled(self, values: Array, index: pd.Index[Any]) -> Any:
        if len(values) == 1:
            return pd.Series(values[0], index, copy=False)
        return pd.DataFrame(values.T, index, self.classes, copy=False)

    def _observed(self) -> tuple[Array, Array, Array, pd.Index[Any]]:
        """For the fitted rows: observed and fitted class shares (K, n), trials (n,) and index."""
        sample, k = self._sample, len(self.classes)
        fitted, index = self._by_row(None, self._mean, k)
        row = np.cumsum(np.diff(sample.source, prepend=-1) > 0) - 1
        counts = np.zeros_like(fitted)
        counts[sample.y, row] = sample.weight
        trials = counts.sum(axis=0)
        return counts / trials, fitted, trials, index


ESTIMATE_COLUMNS = {"estimate": "value", "std_error": "se", "conf_low": "low", "conf_high": "high"}


def _cuts(n: int, step: int) -> Iterator[slice]:
    return (slice(start, start + step) for start in range(0, n, step))
