"""The test of a term with too many coefficients for their covariance, such as a factor's.

The statistic is the sum of the squared scores of its columns, each over its variance plus its prior
precision. Flipping the signs of the rows' scores shows how it varies when the term does nothing.
"""

from __future__ import annotations

import numpy as np
from scipy import special

from pressglm.arrays import Array, contrasts
from pressglm.model.mixture import Mixture
from pressglm.model.rows import Rows, Source, Sums

_FLIPS, _AT_ONCE = 400, 20


def flip_test(
    mixture: Mixture, theta: Array, rows: Source, term: Array, precision: Array
) -> tuple[float, float, float]:
    """(statistic, df, p-value) at the null `theta`, by the chi-square with the same two moments."""

    def sums(block: Rows) -> Sums:
        slopes, x = mixture.score_slopes(theta, block), block.x.columns(term)
        scores = contrasts(mixture.n_states).T @ slopes.logits[0]
        if mixture.family.linear:
            scores = np.vstack([scores, slopes.shift])
        rng, flipped = np.random.default_rng(block.start), []
        # A row of weight k stands for k flips, whose sum is nearer to normal.
        plain = np.maximum(block.weight, 1) ** -0.5
        for _ in range(_FLIPS // _AT_ONCE):
            noise = rng.normal(size=(2, _AT_ONCE, 1, block.n_rows))
            flips = np.sign(noise[0]) * np.sqrt(plain) + noise[1] * np.sqrt(1 - plain)
            flipped.append(x.gather(flips * np.sqrt(block.weight) * scores))
        variance = x.column_squares((scores**2).sum(axis=0) * block.weight)
        return x.gather(scores * block.weight), variance, np.concatenate(flipped)

    score, variance, flipped = rows.total(sums)
    metric = 1 / (variance + precision)
    mean, spread = variance @ metric, ((flipped**2).sum(axis=1) @ metric).var() + 1e-300
    statistic, df = 2 * mean / spread * (score**2).sum(axis=0) @ metric, 2 * mean**2 / spread
    return statistic, df, special.chdtrc(df, statistic)
