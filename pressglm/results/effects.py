"""The table of average effects, and the curves of `plot_effects`: their rows, models and labels."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from pressglm import limits
from pressglm.errors import PressError, check_choice, suggest
from pressglm.fitting.options import check_alpha, is_number
from pressglm.formula.cohort import Cohort
from pressglm.inference import effects as measure
from pressglm.inference.pooling import Joint, rubin
from pressglm.inference.population import Comparison, Population, comparisons, grid
from pressglm.inference.uncertainty import critical, on_link, two_sided
from pressglm.inference.unshrunk import Unshrunk
from pressglm.results.fitted import Model
from pressglm.results.subgroups import Subgroups, cohort_of, unshrunk_for

Step = Mapping[str, float | str] | str | None

_COLUMNS = ("estimate", "std_error", "pvalue", "conf_low", "conf_high")
_MOST_DRAWN = 5000


def effects(
    model: Model,
    variables: str | Sequence[str] | None = None,
    *,
    kind: str = "difference",
    step: Step = None,
    at: Mapping[str, Any] | None = None,
    by: str | Sequence[str] | None = None,
    alpha: float = 0.05,
    data: object = None,
) -> pd.DataFrame:
    """The average effect of each original variable on the outcome, free of the fit's shrinkage.

    A numeric variable gets its mean slope, and any other each level against the reference. For
    ordered classes, effects are on the probability of each class or higher. With
    an offset, effects are on the rate, and each row counts by its exposure.

    Parameters
    ----------
    variables
        Which variables. By default, all.
    kind
        "difference" in risk or mean, their "ratio", or for classes the "odds" ratio. A ratio's
        interval and p-value are on the log scale, where its error is `std_error / estimate`.
    step
        The increase in a numeric variable that the effect is for, in place of its slope: "sd",
        "iqr", or a dict such as `{"age": 10}`.
    at
        Values to set in all rows first, as in `{"age": [50, 70]}`.
    by
        Columns that make subgroups. Each gets the effect that its own rows show, and
        `p_interaction` tests whether those are equal.
    data
        The rows to average over, with their weights or counts. By default, those of the fit.
    """
    return pooled_effects([model], variables, kind, step, at, by, alpha, data)


def pooled_effects(
    models: Sequence[Model],
    variables: str | Sequence[str] | None,
    kind: str,
    step: Step,
    at: Mapping[str, Any] | None,
    by: str | Sequence[str] | None,
    alpha: float,
    data: object,
) -> pd.DataFrame:
    """`effects` of one fit, or of fits to several imputations. The first sets the steps."""
    check_choice("kind", kind, measure.KINDS)
    check_alpha(alpha)
    if kind == "odds":
        models[0].need_classes("kind='odds'", "Use kind='ratio'.")
    family, by, is_log = models[0].family, as_names(by), kind != "difference"
    studies = [_Study.of(model, data, by) for model in models]
    rows, groups = studies[0].rows, studies[0].groups
    if any(repr(study.groups.labels) != repr(groups.labels) for study in studies):
        raise PressError("The imputations have different subgroups. Merge the rare ones.")
    names, steps = _checked(as_names(variables) or list(rows.data), rows), _steps(step, rows)
    settings, shown = _settings(at, rows, groups), measure.outputs(family, kind)
    records = []
    for name in names:
        readers = []
        for study in studies:
            reader, numbers = unshrunk_for(study.model, name, study.cohort, study.groups)
            readers.append((reader.freeing(study.model.spec.design.columns_of(name)), numbers))
        for comparison, (s, setting) in product(
            comparisons(rows, name, steps.get(name)), enumerate(settings)
        ):
            each = zip(studies, readers, strict=True)
            found = rubin(
                [study.read(*reader, comparison, setting, kind) for study, reader in each]
            )
            errors = measure.errors(found.joint, found.df)
            equal = measure.equality_pvalues(found.value, found.joint, found.df)
            for (g, labels), (k, output) in product(enumerate(groups.labels), enumerate(shown)):
                record = {"variable": name, "contrast": comparison.label(is_log)}
                record |= {_unused(key): value for key, value in (labels | setting).items()}
                if len(family.outputs) > 1:
                    record["class"] = measure.class_label(family, output)
                record |= _interval(found.value[g, k], errors[g, k], found.df[g, k], alpha, is_log)
                if found.missing is not None:
                    record |= {"df": found.df[g, k], "fmi": found.missing[g, k]}
                records.append(((g, s), record | ({"p_interaction": equal[k]} if by else {})))
    records.sort(key=lambda pair: pair[0])
    columns = None if records else ["variable", "contrast", *_COLUMNS]
    return pd.DataFrame([record for _, record in records], columns=columns)


@dataclass(frozen=True, eq=False)
class _Study:
    """A model, and the rows that its effects are averaged over."""

    model: Model
    cohort: Cohort
    rows: Population
    groups: Subgroups

    @classmethod
    def of(cls, model: Model, data: object, by: list[str]) -> _Study:
        cohort = cohort_of(model, data)
        rows = Population.of(model.spec.design, cohort, model.family.link)
        return cls(model, cohort, rows, Subgroups.of(cohort, by))

    def read(
        self,
        reader: Unshrunk,
        numbers: list[int],
        comparison: Comparison,
        setting: Mapping[str, Any],
        kind: str,
    ) -> Joint:
        parts = (_set(part, setting) for part in self.groups.split(self.rows, numbers))
        found = [measure.effect(reader, comparison, part, kind) for part in parts]
        # A GLM on these columns would have this many degrees of freedom left.
        left = self.model.spec.census.nobs - reader.fit.mixture.n_columns
        value, df = np.array([each.value for each in found]), measure.degrees_of(reader, found)
        return Joint(value, measure.covariance(reader, found), df, left)


@dataclass(frozen=True, eq=False)
class Curves:
    """`table` has `x`, `curve`, `estimate`, `low` and `high`. Levels are not `joined`."""

    table: pd.DataFrame
    joined: bool


def curves(
    model: Model,
    variable: str,
    by: str | None,
    at: Mapping[str, Any] | None,
    alpha: float,
    data: object,
) -> Curves:
    """The unshrunk mean outcome when all rows get each value of a variable."""
    check_alpha(alpha)
    cohort, family = cohort_of(model, data), model.family
    some = cohort.thinned(_MOST_DRAWN)
    rows, groups = (
        Population.of(model.spec.design, some, family.link),
        Subgroups.of(some, as_names(by)),
    )
    values, joined = grid(rows, _checked([variable], rows)[0])
    settings, (reader, numbers) = (
        _settings(at, rows, groups),
        unshrunk_for(model, variable, cohort, groups),
    )
    parts = groups.split(rows, numbers)
    if by and by in rows.data and by != variable:
        # The groups differ in other ways too. Giving all rows each level adjusts for that.
        parts = (
            own if pd.isna(labels[by]) else replace(rows, group=own.group).at(by, labels[by])
            for own, labels in zip(parts, groups.labels, strict=True)
        )
    tables, names = [], model.output_labels
    if family.ordered:
        names = [f"P({model.spec.response.name} >= {each})" for each in family.classes[1:]]
    for (part, labels), setting in product(zip(parts, groups.labels, strict=True), settings):
        if part.group < 0:
            continue
        fixed = _set(part, setting)
        found = [measure.level(reader, fixed.at(variable, value)) for value in values]
        mean = np.array([each.value for each in found]) + family.origin
        df = measure.degrees_of(reader, found)
        reach = critical(alpha, df) * measure.errors(measure.covariance(reader, found), df)
        low, high = on_link(family.link, mean, reach)
        about = [f"{name} = {value}" for name, value in (labels | setting).items()]
        for k, output in enumerate(names):
            curve = ", ".join([output, *about] if len(family.outputs) > 1 else about)
            ends = {"estimate": mean[:, k], "low": low[:, k], "high": high[:, k]}
            tables.append(pd.DataFrame({"x": list(values), "curve": curve, **ends}))
    if not tables:
        raise PressError(f"{variable} is constant or repeats other terms, so it has no curve.")
    return Curves(pd.concat(tables), joined)


def as_names(given: str | Sequence[str] | None) -> list[str]:
    if given is None:
        return []
    return [str(name) for name in given] if pd.api.types.is_list_like(given) else [str(given)]


def _checked(names: list[str], rows: Population) -> list[str]:
    for name in names:
        if name not in rows.data:
            raise PressError(f"{name!r} is not a variable of the model. {suggest(name, rows.data)}")
    return names


def _steps(step: Step, rows: Population) -> Mapping[str, float | str]:
    if step is None:
        return {}
    if isinstance(step, str):
        step = dict.fromkeys(rows.data, step)
    if not isinstance(step, Mapping):
        raise PressError(f"step must be 'sd', 'iqr' or a dict such as {{'age': 10}}, not {step!r}.")
    for name in _checked(list(step), rows):
        if isinstance(step[name], str):
            check_choice("step", step[name], ("sd", "iqr"))
        elif not is_number(step[name]):
            raise PressError(f"The step of {name} must be a number, not {step[name]!r}.")
    return step


def _settings(
    at: Mapping[str, Any] | None, rows: Population, groups: Subgroups
) -> list[dict[str, Any]]:
    """Each combination of the values in `at`."""
    if at is not None and not isinstance(at, Mapping):
        raise PressError(f"at must be a dict such as {{'age': [50, 70]}}, not {at!r}.")
    values = {k: list(v) if pd.api.types.is_list_like(v) else [v] for k, v in (at or {}).items()}
    if both := set(_checked(list(values), rows)) & set(groups.names):
        raise PressError(f"{both.pop()!r} is in both at and by. Choose one.")
    count = len(groups.labels) * int(np.prod([len(each) for each in values.values()]))
    limits.check(count, limits.LEVELS, "The number of at and by combinations", "Use fewer values.")
    return [dict(zip(values, each, strict=True)) for each in product(*values.values())]


def _set(rows: Population, setting: Mapping[str, Any]) -> Population:
    for name, value in setting.items():
        rows = rows.at(name, value)
    return rows


def _unused(name: str) -> str:
    return (
        f"{name}_"
        if name in ("variable", "contrast", "class", "p_interaction", "df", "fmi", *_COLUMNS)
        else name
    )


def _interval(value: float, se: float, df: float, alpha: float, is_log: bool) -> dict[str, float]:
    pvalue, reach = two_sided(value / se, df), critical(alpha, df) * se
    ends = np.array([value, value - reach, value + reach])
    with np.errstate(over="ignore", invalid="ignore"):
        estimate, low, high = np.exp(ends) if is_log else ends
        row = estimate, se * estimate if is_log else se, pvalue, low, high
    return dict(zip(_COLUMNS, row, strict=True))
