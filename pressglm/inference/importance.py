"""How much each term matters: to the states (eq. 24), and to the prediction."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pressglm.arrays import Array, softmax
from pressglm.fitting.problem import Fit
from pressglm.model.rows import Block, Rows, Sums


def importances(fit: Fit, rows: Rows, terms: Sequence[Array]) -> tuple[Array, Array]:
    """Both measures for terms given by their fitted columns.

    Eq. 24 is the sum over states of P(s_j) times the sd of the term's part of logit j. For one
    column that is |B| on the standardized column, and for a factor it is the same under any coding.
    The second is the mean change in the prediction when that part is replaced by its mean.
    """
    coef, means = fit.coef, fit.means
    # Half the absolute changes over the classes is the change in risk when there are two.
    half = 0.5 if means.shape[1] > 1 else 1.0
    centre = rows.total(lambda block: (block.gather(block.weight),))[0] / rows.nobs

    def sums(block: Block) -> Sums:
        logits = block.project(coef)
        w = softmax(logits.copy(), axis=0)
        squares, changes = np.zeros((len(terms), len(coef))), np.zeros(len(terms))
        for i, columns in enumerate(terms):
            own = coef[:, columns]
            if own.any():
                part = own @ block.x.T[columns] - (own @ centre[columns])[:, None]
                squares[i] = part**2 @ block.weight
                change = means.T @ (softmax(logits - part, axis=0) - w)
                changes[i] = half * (np.abs(change) @ block.weight).sum()
        return w @ block.weight, squares, changes

    sizes, squares, changes = (total / rows.nobs for total in rows.total(sums))
    return np.sqrt(squares) @ sizes, changes
