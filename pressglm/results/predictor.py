"""The part of a fitted model that turns rows into predictions. It holds no row itself."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import entr

from pressglm import limits
from pressglm.arrays import CHUNK_CELLS, Array, cuts
from pressglm.formula.columns import Table
from pressglm.formula.sample import Sample
from pressglm.inference.uncertainty import averaged
from pressglm.matrix import Matrix
from pressglm.model.mixture import Mixture
from pressglm.model.rows import Rows
from pressglm.specification import Specification, state_names


@dataclass(frozen=True, eq=False)
class Predictor:
    """Predictions are the mean over `thetas` (M, n_params): one optimum, or a posterior's draws.

    `data` is a user's table, or the `Sample` of the fit.
    """

    spec: Specification
    mixture: Mixture
    thetas: Array

    def weights(self, block: Rows) -> Array:
        """The state weights, (J, n)."""
        return averaged(self.mixture.weights, self.thetas, block)

    def mean(self, block: Rows) -> Array:
        """The class probabilities or the mean, (K, n)."""
        return averaged(self.mixture.predict, self.thetas, block)

    def predict(self, data: object, kind: str) -> Any:
        family, n_states = self.mixture.family, self.mixture.n_states
        if kind == "states":
            values, index = self.by_row(data, self.weights, n_states)
            return pd.DataFrame(values.T, index, state_names(n_states), copy=False)
        if kind == "entropy":
            values, index = self.by_row(data, lambda b: entr(self.weights(b)).sum(axis=0), 1)
            return pd.Series(values[0], index, name="entropy")
        if kind == "class":
            values, index = self.by_row(data, lambda b: self.mean(b).argmax(axis=0), 1)
            codes = np.nan_to_num(values[0], nan=-1).astype(np.intp)
            labels = pd.Series(list(family.classes)).array.take(codes, allow_fill=True)
            return pd.Series(labels, index, name=self.spec.response.name)
        outputs = family.outputs
        return self.labelled(*self.by_row(data, lambda b: self.mean(b)[outputs], len(outputs)))

    def means(self, data: object) -> tuple[Array, pd.Index[Any]]:
        """`mean` of each row, and the index."""
        return self.by_row(data, self.mean, len(self.mixture.family.classes) or 1)

    def labelled(self, values: Array, index: pd.Index[Any]) -> Any:
        """A row of `values` for each output, as a Series or a frame."""
        if len(values) == 1:
            return pd.Series(values[0], index, copy=False)
        return pd.DataFrame(values.T, index, list(self.mixture.family.classes), copy=False)

    def by_row(
        self,
        data: object,
        function: Callable[[Rows], Array],
        width: int,
        cost: int = 0,
        y: Array | None = None,
    ) -> tuple[Array, pd.Index[Any]]:
        """`function` of each row of `data`, (width, n), and the index. A row takes `cost` cells."""
        design = self.spec.design
        if isinstance(data, Sample):
            first, x = np.flatnonzero(np.diff(data.source, prepend=-1)), data.rows.x
            offset = data.rows.offset
            index, places = data.table.frame.index[data.source[first]], np.arange(len(first))

            def chunk(cut: slice) -> Matrix:
                return x.rows(cut if len(first) == len(x) else first[cut])
        else:
            table = Table(data)
            columns, complete = design.complete_rows(table)
            index, places = table.frame.index, np.flatnonzero(complete)
            values, offset = [], None
            if len(places):
                values, offset = design.values(columns), design.offset(columns)

            def chunk(cut: slice) -> Matrix:
                return design.matrix([v[cut] for v in values], len(places[cut]))

        remedy = "Predict fewer rows at a time."
        limits.check(len(index) * width, limits.DENSE_CELLS, "The size of the result", remedy)
        out = np.full((width, len(index)), np.nan)
        step = max(1, CHUNK_CELLS // (len(design.kept) + self.mixture.n_states + cost))
        for cut in cuts(len(places), step):
            where = cut if len(places) == len(index) else places[cut]
            block = Rows.of(chunk(cut), None if offset is None else offset[cut])
            out[:, where] = function(block if y is None else replace(block, y=y[where]))
        return out, index
