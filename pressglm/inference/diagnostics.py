"""What is wrong with a fit, in sentences for the summary."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from pressglm.arrays import Array
from pressglm.fitting.problem import Fit
from pressglm.model.family import Family
from pressglm.model.numeric import NumericFamily
from pressglm.specification import Specification

_EMPTY_ROWS, _EMPTY_SHARE = 5.0, 0.02
_ALIKE = 0.04  # Hellinger distance: risks of 0.40 and 0.45, or of 0.010 and 0.024.
_ENOUGH_CLUSTERS = 20
_CLOSE_RIVAL = 2.0
_PRIOR_SHARE = 0.95


def about_design(spec: Specification) -> list[str]:
    """Columns that could not be estimated, and levels that decide the outcome."""
    notes = []
    if left_out := spec.design.left_out:
        notes.append(
            f"Left out, as constant or a copy or combination of earlier terms: {_some(left_out)}."
        )
    if collinear := spec.design.collinear:
        notes.append(
            f"Partly collinear with earlier terms, or with empty cells: {_some(collinear)}. Only "
            "the prior divides the shared effect."
        )
    if spec.options.unpenalized and 0 < (spec.census.n_clusters or 0) < _ENOUGH_CLUSTERS:
        notes.append("With under 20 clusters, plain cluster-robust errors tend to be too small.")
    levels = [
        f"{each.level} (n = {each.nobs:g}, all {each.outcome})" for each in spec.census.one_sided
    ]
    if withheld := spec.census.withheld:
        levels.append(f"{withheld:,} small level{'s' * (withheld > 1)} that the file does not name")
    if levels:
        notes.append(
            f"Every row has the same outcome at {_some(levels)}. The data give no finite size "
            "for such an effect."
        )
    return notes


def about_states(fit: Fit, sizes: Array, nobs: float) -> list[str]:
    """Empty states, twins, and sizes that would not settle."""
    notes = []
    empty = np.flatnonzero((sizes * nobs < _EMPTY_ROWS) & (sizes < _EMPTY_SHARE))
    if len(empty):
        names = _some([f"state{j + 1}" for j in empty])
        notes.append(f"Nearly empty, with the weight of under 5 rows: {names}. Try a smaller J.")
    if fit.elastic is not None and np.abs(fit.elastic.sizes - sizes).max() > 1e-4:
        notes.append(
            "The elastic net weights the states equally here: weighted by their own sizes, two of "
            "them kept trading places. A smaller J or l1 may avoid that."
        )
    overlap = fit.mixture.family.overlap(fit.phi, fit.phi)
    alike = [
        f"state{a + 1} and state{b + 1}"
        for a, b in combinations(range(len(sizes)), 2)
        if overlap[a, b] > 1 - _ALIKE**2
    ]
    if alike:
        notes.append(
            f"States alike in outcome: {_some(alike, 3)}. A term that only tells these apart does "
            "not change the prediction, and a smaller J may fit as well."
        )
    return notes


def about_dispersion(family: Family, dispersion: float | None, nobs: float) -> list[str]:
    """A response that varies far more than the states allow."""
    if not isinstance(family, NumericFamily) or (dispersion or 0) < 1.5 + 10 / np.sqrt(nobs):
        return []
    return [
        f"The {'counts' if family.discrete else 'values'} vary {dispersion:.3g} times as much as "
        f"these states allow, so errors and intervals are too narrow. {family.advice}"
    ]


def about_search(fit: Fit) -> list[str]:
    """Another optimum that fits about as well."""
    search = fit.search
    if search.rival is None or search.rival > _CLOSE_RIVAL:
        return []
    return [
        f"The starts disagree: {search.agreeing} of {search.starts} reached this optimum, and the "
        f"next is {search.rival:.2f} log-likelihood units behind. The states and coefficients "
        "describe this one alone, so rely on the effects and the tests of terms."
    ]


def about_prior(spec: Specification, fit: Fit, covariance: Array) -> list[str]:
    """Columns whose coefficients keep nearly all their prior variance, in every direction."""
    design, c, p = spec.design, fit.mixture.n_states - 1, fit.mixture.n_columns
    if not c or not fit.precision.all():
        return []
    to_user = design.to_user
    prior = to_user.power(2) @ (1 / fit.precision)
    blocks = covariance[: c * p, : c * p].reshape(c, p, c, p).swapaxes(0, 1).reshape(p, -1)
    half = (to_user @ blocks).reshape(-1, c, c, p)
    posterior = np.einsum("uabp,up->uab", half, to_user.toarray())
    pinned = (np.linalg.eigvalsh(posterior)[:, 0] > _PRIOR_SHARE * prior) & (prior > 0)
    listed = np.concatenate(list(design.listed_columns.values()))
    if not (names := _some([design.column_names[k] for k in listed[pinned[listed]]])):
        return []
    return [f"Only the prior pins down {names}: the data add under 5% to what it says."]


def _some(names: Sequence[str], most: int = 10) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + more
