"""How much each term matters: to the states (eq. 24), and to the prediction."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from pressglm.arrays import Array, mixed, softmax
from pressglm.fitting.problem import Fit
from pressglm.matrix import Matrix
from pressglm.model.rows import Rows, Source, Sums

_MOST_WORK, _MOST_SHUFFLED = 20_000_000_000, 20_000
_MOST_CELLS, _FEWEST_ROWS = 4_000_000, 1000


def by_coefficients(fit: Fit, rows: Source, terms: Sequence[Array]) -> Array:
    """Both measures, (2, terms), for terms given by their fitted columns.

    Eq. 24 is the sum over states of P(s_j) times the sd of the term's part of logit j. For one
    column that is |B| on the standardized column, and for a factor it is the same under any coding.
    The second is the mean change in the prediction when that part is replaced by its mean. It costs
    a prediction for each term, so large data get a subsample.
    """
    coef, means = fit.coef, fit.means
    used = [i for i, columns in enumerate(terms) if coef[:, columns].any()]
    several = [i for i in used if len(terms[i]) > 1]

    def moments(block: Rows) -> Sums:
        squares = np.zeros((len(terms), len(coef)))
        for i in several:
            squares[i] = block.x.columns(terms[i]).project(coef[:, terms[i]]) ** 2 @ block.weight
        sizes = fit.mixture.weights(fit.theta, block) @ block.weight
        return sizes, block.x.gather(block.weight), block.x.column_squares(block.weight), squares

    sizes, centre, column_squares, squares = (total / rows.nobs for total in rows.total(moments))
    offsets = np.array([coef[:, c] @ centre[c] for c in terms]).reshape(squares.shape)
    for i in set(used) - set(several):
        squares[i] = coef[:, terms[i][0]] ** 2 * column_squares[terms[i][0]]

    def changes(block: Rows) -> Sums:
        logits = block.x.project(coef)
        before, total = means.T @ softmax(logits.copy(), axis=0), np.zeros(len(terms))
        for i in used:
            own = block.x.columns(terms[i]).project(coef[:, terms[i]])
            held = logits - own + offsets[i, :, None]
            total[i] = (np.abs(means.T @ softmax(held, axis=0) - before) @ block.weight).sum()
        return (total,)

    size = max(_FEWEST_ROWS, _MOST_CELLS // max(1, len(used) * len(coef)))
    some = rows if rows.n_rows <= size else rows.subsample(size)
    # Half the absolute changes over the classes is the change in risk when there are two.
    half = 0.5 if means.shape[1] > 1 else 1.0
    spread = np.sqrt(np.maximum(squares - offsets**2, 0))
    return np.array([spread @ sizes, half * some.total(changes)[0] / some.nobs])


def by_both_parts(fit: Fit, rows: Source, terms: Sequence[Array]) -> Array:
    """With a linear part: what changes when a term is held at its mean in both parts.

    The first measure is the root of twice the loss in mean log-likelihood. For least squares, that
    is the sd of the term's part over the residual sd. The second is that of `by_coefficients`.
    """
    mixture, family, phi = fit.mixture, fit.mixture.family, fit.phi[None]
    size = max(_FEWEST_ROWS, _MOST_CELLS // max(1, 4 * len(terms) * mixture.n_states))
    some = rows if rows.n_rows <= size else rows.subsample(size)
    coef = np.vstack([fit.coef, family.unit * fit.slopes])
    centre = rows.total(lambda block: (block.x.gather(block.weight),))[0] / rows.nobs

    def changes(block: Rows) -> Sums:
        def outcome(parts: Array) -> tuple[Array, Array]:
            offset = parts[-1] if block.offset is None else parts[-1] + block.offset
            w, moved = softmax(parts[:-1].copy(), axis=0), replace(block, offset=offset)
            each, peak = family.density(phi, moved)
            log_p = np.log((each[0] * w).sum(axis=0) + 1e-300) + np.ravel(np.asarray(peak))
            return log_p, mixed(family.means(fit.phi, offset)[0], w)[0]

        whole, total = block.x.project(coef), np.zeros((2, len(terms)))
        log_p, mean = outcome(whole)
        for i, term in enumerate(terms):
            own = block.x.columns(term).project(coef[:, term])
            new_log_p, new = outcome(whole - own + (coef[:, term] @ centre[term])[:, None])
            total[:, i] = np.array([log_p - new_log_p, abs(new - mean)]) @ block.weight
        return (total,)

    lost, moved = some.total(changes)[0] / some.nobs
    return np.array([np.sqrt(2 * np.maximum(lost, 0)), moved])


def by_permutation(fit: Fit, rows: Source, terms: Sequence[Array]) -> Array:
    """For any state map: the rise in mean log-loss, and the mean change in the prediction, when a
    term's columns are shuffled across rows. Costly maps get a subsample.
    """
    size = max(_FEWEST_ROWS // 2, _MOST_WORK // (max(1, len(terms)) * fit.mixture.n_params))
    some, rng = rows.subsample(min(size, _MOST_SHUFFLED)), np.random.default_rng(0)
    x, share = some.x.dense().copy(), some.weight / some.nobs
    half = 0.5 if fit.mixture.family.classes else 1.0
    repeats = int(np.clip(min(size, _MOST_SHUFFLED) // len(x), 1, 5))

    def evaluate() -> tuple[Array, Array]:
        mixture, block = fit.mixture, replace(some, x=Matrix(x))
        w, _, log_p = mixture.posterior(fit.theta[None], block)
        means = mixture.family.means(fit.phi, mixture.shifted(fit.theta, block).offset)[0]
        return log_p[0], mixed(means, w[0])

    found, (log_p, predicted) = np.zeros((2, len(terms))), evaluate()
    for i, columns in enumerate(terms):
        own = x[:, columns]
        for _ in range(repeats):
            x[:, columns] = own[rng.choice(len(x), len(x), p=share)]
            new_log_p, new = evaluate()
            found[:, i] += (
                (log_p - new_log_p) @ share,
                half * (np.abs(new - predicted) @ share).sum(),
            )
        x[:, columns] = own
    return found / repeats
