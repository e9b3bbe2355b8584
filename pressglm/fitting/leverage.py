"""Cluster-robust errors with few or unequal clusters (Bell and McCaffrey, 2002).

A fit absorbs part of a large cluster's residual, which is put back. And a variance that a few
clusters decide has few degrees of freedom, which Satterthwaite's approximation counts.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np

from pressglm.arrays import Array, diagonal
from pressglm.model.rows import Rows, Source, Sums

_CORRELATION = 0.05
_MOST_LEVERAGE = 0.999


def restoring(informations: Array, hessian: Array) -> Array:
    """For each cluster's information (G, m, m), the matrix that restores its score."""
    total = hessian.copy()
    diagonal(total)[:] += 1e-10 * (1 + total.diagonal())
    root = np.linalg.cholesky(total)
    back = np.linalg.inv(root)
    leverages, axes = np.linalg.eigh(back @ informations @ back.T)
    factors = (1 - np.clip(leverages, 0, _MOST_LEVERAGE)) ** -0.5
    found: Array = (root @ axes * factors[:, None]) @ (axes.swapaxes(1, 2) @ back)
    return found


def exact_df(clusters: Sequence[Rows], sampled: bool) -> Array:
    """Of each column's coefficient, in least squares with a slight correlation in the clusters."""
    grams, spreads, totals = map(
        np.array, zip(*(each.total(partial(_moments, sampled)) for each in clusters), strict=True)
    )
    spreads += _CORRELATION * totals[:, :, None] * totals[:, None]
    hessian = _steadied(grams.sum(axis=0))
    bread, found = np.linalg.inv(hessian), []
    whole = bread @ spreads.sum(axis=0) @ bread
    for own in (bread @ restoring(grams, hessian)).swapaxes(0, 1):
        taken, varied = (np.einsum("gab,gb->ga", each, own) for each in (grams, spreads))
        cross = varied @ bread @ taken.T
        covariance = np.diag((own * varied).sum(axis=1)) - cross - cross.T + taken @ whole @ taken.T
        found.append(covariance.trace() ** 2 / ((covariance**2).sum() + 1e-300))
    return np.maximum(found, 1)


def rough_df(rows: Source, sampled: bool) -> Array:
    """The same for many clusters, or for rows, where what the fit absorbs can be left out."""
    bread = np.linalg.inv(_steadied(rows.total(lambda b: (b.x.gram(b.weight),))[0]))

    def parts(block: Rows) -> tuple[Array, Array]:
        each = block.x.project(bread)
        return each**2 * block.weight ** (1 + sampled), each * block.weight

    if rows.cluster is None:
        first, second = rows.total(lambda b: tuple((parts(b)[0] ** k).sum(axis=1) for k in (1, 2)))
    else:
        sums = np.zeros((rows.cluster.max() + 1, len(bread), 2))
        for block in rows.in_memory("cluster=").blocks:
            np.add.at(sums, np.asarray(block.cluster), np.array(parts(block)).T)
        shares = sums[..., 0] + _CORRELATION * sums[..., 1] ** 2
        first, second = shares.sum(axis=0), (shares**2).sum(axis=0)
    return np.maximum(first**2 / (second + 1e-300) - 1, 1)


def is_unseen(rows: Rows) -> Array:
    """The columns that compare clusters whose means the fit matches exactly, as with a cluster's
    own dummy. Such a cluster leaves no residual to tell how far its mean might stray.
    """
    gram = _steadied(rows.total(lambda block: (block.x.gram(block.weight),))[0])
    bread, sizes = np.linalg.inv(gram), np.bincount(np.asarray(rows.cluster), rows.weight) + 1e-300
    pulls = np.zeros((len(sizes), len(gram)))
    for block in rows.blocks:
        np.add.at(pulls, np.asarray(block.cluster), (block.x.project(bread) * block.weight).T)
    matched = ((pulls @ gram) * pulls).sum(axis=1) > 0.99 * sizes
    seen = ((bread @ (gram - _steadied(0 * gram))) * bread).sum(axis=1)
    found: Array = (matched / sizes) @ pulls**2 > seen / 2
    return found


def _moments(sampled: bool, block: Rows) -> Sums:
    weights = np.array([block.weight, block.weight ** (1 + sampled)])
    return *block.x.gram(weights), block.x.gather(block.weight)


def _steadied(gram: Array) -> Array:
    """A slight ridge settles columns that repeat others."""
    return gram + 1e-4 * np.eye(len(gram)) + 1e-9 * np.diag(gram.diagonal())
