"""Whose rows an effect comes from: the cohort in `data=`, its subgroups, and their model."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from pressglm.arrays import Array
from pressglm.errors import PressError, listing, warn
from pressglm.fitting.estimate import estimate
from pressglm.formula.cohort import Cohort, read_cohort
from pressglm.formula.columns import Table, as_levels, as_series
from pressglm.formula.selection import aligned
from pressglm.formula.weighting import read_units
from pressglm.inference.analysis import Analysis
from pressglm.inference.optimum import Optimum, PointEstimates
from pressglm.inference.population import Population
from pressglm.inference.unshrunk import Unshrunk, one_step
from pressglm.model.rows import Rows
from pressglm.results.fitted import Model, without_rows
from pressglm.specification import Specification, pose


def cohort_of(model: Model, data: object) -> Cohort:
    """The rows of `data`, weighted as the fit's were; without `data`, the fit's own."""
    if data is None:
        if model.cohort is None:
            raise without_rows()
        return model.cohort
    spec, table, held = model.spec, Table(data), model.held
    weights: Any = spec.weights if spec.weights and spec.weights in table else None
    if spec.weighted and weights is None:
        if held and (places := _places(table, held.table, list(spec.design.variables))) is not None:
            weights = aligned("weights", held.request.weights, held.table).to_numpy()[places]
        else:
            lacks = f"has no column {spec.weights!r}" if spec.weights else "does not carry them"
            warn(f"The fit has weights, but data {lacks}, so each of its rows counts once.")
    return read_cohort(spec.design, spec.response, table, weights, spec.census.sampled)


def rows_of(spec: Specification, study: Cohort) -> tuple[Specification, Rows]:
    """A cohort with its response as the rows of a fit, with such clusters and strata as it has."""
    census, design, table = spec.census, spec.design, study.table
    cluster, strata = (
        name if name and name in table else None for name in (spec.cluster, spec.strata)
    )
    counted = len(spec.response.expressions) > 1 or (np.diff(study.source) == 0).any()
    by_row = bool(counted and (spec.options.cov_type == "robust" or census.sampled))
    units = read_units(cluster, strata, table, study.source, by_row)
    rows = Rows(
        x=design.matrix(Population.of(design, study, "identity").values, len(study.source)),
        y=np.asarray(study.y),
        weight=study.weight,
        offset=study.offset(design),
        cluster=units.cluster,
        stratum=units.stratum,
    )
    return replace(spec, census=replace(census, strata=units.sizes * census.sampled)), rows


@dataclass(frozen=True, eq=False)
class Subgroups:
    """The groups that the columns `names` make: each one's values, and each row's group."""

    names: Sequence[str]
    labels: list[dict[str, Any]]
    member: Array

    @classmethod
    def of(cls, cohort: Cohort, names: Sequence[str]) -> Subgroups:
        if not names:
            return cls(names, [{}], np.empty(0, dtype=int))
        coded = [as_levels(cohort.column(name)) for name in names]
        keys, member = np.unique([each.codes for each in coded], axis=1, return_inverse=True)
        values = [(*each.levels, np.nan) for each in coded]
        labels = [{n: v[k] for n, v, k in zip(names, values, key, strict=True)} for key in keys.T]
        return cls(names, labels, member.ravel())

    def split(self, rows: Population, numbers: Sequence[int]) -> Iterator[Population]:
        """Each group's rows, marked with the number that a model has for the group."""
        for i, number in enumerate(numbers):
            own = rows.where(np.flatnonzero(self.member == i)) if self.names else rows
            yield replace(own, group=number)


def unshrunk_for(
    model: Model, variable: str, cohort: Cohort, groups: Subgroups
) -> tuple[Unshrunk, list[int]]:
    """The model to read a variable's effects from, and its number for each of the `groups`.

    The number is -1 where the data say nothing of the effect, because the variable does not vary.
    """
    design, none = model.spec.design, [0] * len(groups.labels)
    by, own = [name for name in groups.names if name != variable], design.columns_of(variable)
    is_opaque = not model.spec.options.has_coefficients
    if is_opaque and not all(name in design.variables for name in by):
        raise PressError("This model tells subgroups apart only if by= names its predictors.")
    if is_opaque or not len(own):
        return Unshrunk(model.fit), none if len(own) else [-1] * len(none)
    if not by:
        return _common(model, own, cohort), none
    study = model.held if _knows(model, cohort, by) else cohort.with_outcomes()
    analysis = None if study is None else _analysis(model, study)
    if study is None or analysis is None or not analysis.correction.is_affordable:
        if any({variable, *by} <= names for names in design.variables_of):
            return _common(model, own, cohort), none
        need = (
            "this model is too large for that"
            if analysis
            else "data= lacks their response, cluster or strata"
        )
        raise PressError(
            f"A subgroup's effect must come from its own rows, and {need}. Pass rows that have "
            f"those columns, or put {':'.join([variable, *by])} in the formula."
        )
    seen = Subgroups.of(study, by)
    number = {repr(labels): i for i, labels in enumerate(seen.labels)}
    wanted = [repr({name: labels[name] for name in by}) for labels in groups.labels]
    if unseen := [key for key in wanted if key not in number]:
        raise PressError(f"No row with a known response is in the subgroup {unseen[0]}.")
    values = as_series(study.column(variable))
    varies = values.groupby(seen.member).nunique().to_numpy() > 1
    if varies.mean() < 0.5:
        raise PressError(
            f"{variable} takes one value in {(~varies).sum():,} of the {len(varies):,} subgroups "
            f"of {listing(by)}. Make fewer and larger groups, as pd.qcut does."
        )
    varying = alone if len(alone := design.columns_of(variable, alone=True)) else own
    found = analysis.correction.grouped(own, varying, seen.member, len(seen.labels))
    return found, [number[key] if varies[number[key]] else -1 for key in wanted]


def _knows(model: Model, cohort: Cohort, by: Sequence[str]) -> bool:
    """Whether the fit's own rows have these columns, and the cohort has not recoded them."""
    if (held := model.held) is None or not all(name in held.table for name in by):
        return False
    if cohort.table is held.table:
        return True
    predictors = list(model.spec.design.variables)
    own = _places(cohort.table, held.table, predictors) is not None
    return not own or _places(cohort.table, held.table, by) is not None


def _common(model: Model, own: Array, cohort: Cohort) -> Unshrunk:
    """A file of format 1 holds no correction, nor does one that would need one a variable."""
    if (kept := model.inference.unshrunk) is not None:
        return kept
    if model.cohort is not None and (analysis := _analysis(model, model.cohort, everything=True)):
        return analysis.serving(own)
    study, fit = cohort.with_outcomes(), model.fit
    whole = study and np.isclose(study.weight.sum(), model.spec.census.nobs)
    if study and whole and (analysis := _analysis(model, study)):
        (loss,) = analysis.problem.rows.total(partial(fit.mixture.loss, fit.theta[None], order=0))
        if not abs(loss[0] - fit.loss) > 1e-5 * abs(fit.loss):  # A posterior's is NaN.
            return analysis.serving(own)
    warn(
        "This file holds no correction for shrinkage, so these effects may be too near zero. Pass "
        "the rows of the fit, with their response, as data=. If you did, fit the model again."
    )
    if isinstance(model.inference, Optimum):
        return one_step(fit, model.inference.findings.covariance)
    return Unshrunk(fit, 0 * fit.theta, np.cov(model.inference.thetas.T))


def _analysis(model: Model, study: Cohort, everything: bool = False) -> Analysis | None:
    """The fit with the rows of a `study`, or with `everything` that it was fitted to."""
    spec, own = model.spec, model.inference
    live = getattr(own, "findings", None)
    if isinstance(live, Analysis) and (everything or study is model.held):
        return live
    if study is model.held:
        rows = model.sample.rows
    else:
        needed = [spec.cluster] * bool(spec.census.n_clusters) + [spec.strata] * (
            len(spec.census.strata) > 1
        )
        if not all(name and name in study.table for name in needed):
            return None
        spec, rows = rows_of(spec, study)
    problem = pose(spec, rows, model.family if model.family.linear or spec.design.offsets else None)
    fit = model.fit if isinstance(own, PointEstimates) else estimate(problem, spec.options)
    return Analysis(problem, fit, spec.options)


def _places(table: Table, whole: Table, names: Sequence[str]) -> Array | None:
    """Where a table's rows stand in another, if their labels and some columns show them there."""
    own, index = table.frame.index, whole.frame.index
    if own.equals(index):
        places = np.arange(len(own))
    elif not index.is_unique or (places := index.get_indexer(own)).min(initial=0) < 0:
        return None
    same = all(table.series(n).equals(whole.series(n).iloc[places]) for n in names)
    return places if same else None
