"""What every kind of fit holds, how it reaches its rows, and how it is saved."""

from __future__ import annotations

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from pressglm import limits
from pressglm.arrays import CHUNK_CELLS, Array
from pressglm.errors import PressError
from pressglm.fitting.problem import Fit, Problem
from pressglm.formula.columns import Level, Table
from pressglm.formula.sample import Sample
from pressglm.inference import quantities
from pressglm.inference.importance import importances
from pressglm.inference.uncertainty import Estimates, Quantity, Scale, Uncertainty
from pressglm.matrix import Matrix
from pressglm.model.mixture import Mixture
from pressglm.model.rows import Block, Source
from pressglm.specification import Specification, pose, state_names
from pressglm.storage import file, schema


class Core(ABC):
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
    def family(self) -> str | None:
        """The distribution of a numeric response; None for classes."""
        return self._spec.response.family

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
        self._need_classes("state_probs", "See state_table().")
        return pd.DataFrame(self._fit.means.copy(), self._states, self.classes)

    @property
    def state_sizes(self) -> pd.Series[float]:
        """P(state): the mean state weight of the rows."""
        return pd.Series(self._sizes.values(self._fit.theta[None])[0], self._states, name="size")

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to a JSON file that `pressglm.load` opens.

        It holds no row of the data.
        """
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
            Core.__init__(self, state["spec"], state["fit"], None)
            self._restore(state["kept"])
        else:
            vars(self).update(state)

    @property
    @abstractmethod
    def _uncertainty(self) -> Uncertainty: ...

    def _risk_estimates(self, risks: Callable[[Mixture], Quantity], alpha: float) -> Estimates:
        """Estimates of predictions, which mean the same whatever the states are."""
        return self._uncertainty.estimates(risks(self._fit.mixture), alpha)

    def _weights(self, block: Block) -> Array:
        """The state weights, (J, n)."""
        return self._fit.mixture.weights(self._fit.theta, block)

    def _mean(self, block: Block) -> Array:
        """The class probabilities or the mean, (K, n)."""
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
        return np.arange(self._width) if event is None else np.array([event])

    @property
    def _width(self) -> int:
        """How many numbers a state predicts: a probability for each class, or one mean."""
        return len(self._spec.response.classes) or 1

    @property
    def _scale(self) -> Scale:
        """Where intervals for a prediction are symmetric."""
        scales: dict[str | None, Scale] = {None: "logit", "gaussian": "identity", "poisson": "log"}
        return scales[self.family]

    def _need_classes(self, what: str, instead: str) -> None:
        if self.family is not None:
            raise PressError(f"{what} is for classes, and this response is numeric. {instead}")

    @property
    def _sample(self) -> Sample:
        if self._held is None:
            raise PressError(
                "This needs the rows of the fit in memory, and a saved or Dask model holds none. "
                "For predictions and effects, pass data=; otherwise call press() on a pandas frame."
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
    def _quick_uncertainty(self) -> Uncertainty:
        """What a summary can afford."""
        return self._uncertainty

    def _by_row(
        self, data: object, function: Callable[[Block], Array], width: int, cost: int = 0
    ) -> tuple[Array, pd.Index[Any]]:
        """`function` of each row of `data`, (width, n), and the index. A row takes `cost` cells."""
        design = self._spec.design
        step = max(1, CHUNK_CELLS // (len(design.kept) + self.J + cost))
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
        for cut in cuts(len(places), step):
            where = cut if len(places) == len(index) else places[cut]
            out[:, where] = function(Block.of(chunk(cut)))
        return out, index

    @property
    def _outcome_names(self) -> list[str]:
        """A name for each of `_outputs`."""
        response = self._spec.response
        if response.family is not None:
            return [f"mean {response.name}"]
        if response.event is None:
            return [f"P({label})" for label in response.classes]
        return [f"P({response.name} = {self.event})"]


def cuts(n: int, step: int) -> Iterator[slice]:
    return (slice(start, start + step) for start in range(0, n, step))
