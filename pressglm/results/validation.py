"""`validate()`, and what it returns."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import special

from pressglm.docstrings import documented
from pressglm.errors import PressError, check_choice, listing
from pressglm.fitting.estimate import estimate
from pressglm.fitting.glm import with_dispersion
from pressglm.fitting.options import Options, check_alpha, check_whole
from pressglm.fitting.problem import Problem
from pressglm.fitting.sampling import Sampling
from pressglm.formula.columns import Table
from pressglm.formula.selection import read_weights
from pressglm.formula.weighting import Weights
from pressglm.inference import metrics
from pressglm.inference.uncertainty import critical, on_link
from pressglm.inference.validation import Contest, Outcome, predictions
from pressglm.report import document, numbers
from pressglm.report.plots import performance
from pressglm.report.summary import Summary
from pressglm.results.fitted import Model
from pressglm.results.refitting import glm_spec
from pressglm.results.subgroups import cohort_of, rows_of
from pressglm.specification import pose, study_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_PEERS = {
    "gaussian": "least squares",
    "poisson": "the Poisson GLM",
    "negbin": "the negative binomial GLM",
}
_NEGLIGIBLE = 0.005
_MANY_ROWS = 1000


def validate(
    model: Model,
    method: str = "cv",
    *,
    data: object = None,
    folds: int | None = None,
    repeats: int = 1,
    draws: int = 100,
    seed: int = 0,
    n_jobs: int | None = None,
    progress: bool | str | None = None,
) -> Validation:
    """How well the model predicts new rows, beside the GLM on the same terms.

    Without `data`, J and the penalty are chosen afresh each time, and clusters stay together.

    Parameters
    ----------
    method
        "cv" for cross-validation, or "bootstrap" to correct the fit's own figures for optimism.
    data
        An outside cohort with its response, to validate the fit as it is. A loaded model needs it.
    folds, repeats
        For "cv": the number of folds, and how often to draw them anew. By default there are 10
        folds, or 5 for over 1,000 rows.
    draws
        For "bootstrap": the number of resamples.
    """
    if data is None and not isinstance(method, str):
        raise PressError("To validate on other rows, name them: validate(data=new).")
    check_choice("method", method, ("cv", "bootstrap"))
    if data is not None:
        if method != "cv" or folds is not None:
            raise PressError("With data=, nothing is resampled. Drop method and folds.")
        return _external(model, data)
    folds = (5 if model.spec.census.n_used > _MANY_ROWS else 10) if folds is None else folds
    for name, value, least in (("folds", folds, 2), ("repeats", repeats, 1), ("draws", draws, 1)):
        check_whole(name, value, least)
    own, peer = replace(model.spec.options, progress=False), _glm(model)
    run = model.spec.options.running(seed, n_jobs, progress)
    contest = Contest([(pose(model.spec, model.sample.rows), own), peer], run)
    if method == "cv":
        how = f"Cross-validation on {f'{repeats} x ' if repeats > 1 else ''}{folds} folds"
        outcome = contest.cross_validated(folds, repeats)
    else:
        how = f"Optimism correction (.632) on {draws} resamples"
        outcome = contest.optimism_corrected(draws)
    return Validation(f"{how}, with all tuning repeated in each", outcome, peer[0].family.name)


def _glm(model: Model) -> tuple[Problem, Options]:
    spec = glm_spec(model, prior_scale="auto", l1=None, l2=None)
    return with_dispersion(pose(spec, model.sample.rows)), spec.options


def _external(model: Model, data: object) -> Validation:
    spec, table = model.spec, Table(data)
    if (
        spec.weights
        and spec.weights in table
        and not spec.census.sampled
        and spec.census.nobs % 1 < 1e-6
    ):
        # As in press(), fractional weights are no frequencies.
        weights = read_weights(spec.weights, table, np.arange(len(table)), np.True_)
        strata = () if Weights.of(weights).whole else (len(table),)
        model = replace(model, spec=replace(spec, census=replace(spec.census, strata=strata)))
    data = table.frame
    if (cohort := cohort_of(model, data).with_outcomes()) is None:
        raise PressError(
            f"data must hold the response {model.spec.response.name}, with the values that it had "
            "in the fit. Add it, or recode it."
        )
    (spec, rows), fits = rows_of(model.spec, cohort), [model.fit]
    if model.held is not None:
        fits.append(estimate(*_glm(model)))
    predicted = np.array([predictions(fit, spec.census.nobs, rows) for fit in fits])
    outcome = Outcome(predicted, Sampling(rows, model.family, study_of(spec)))
    used, given = len(np.unique(cohort.source)), len(cohort.table)
    how = f"External validation on {used:,} rows"
    if used < given:
        how += f", without {given - used:,} that are incomplete"
    return Validation(how, outcome, fits[-1].mixture.family.name)


@dataclass(frozen=True, eq=False, repr=False)
class Validation:
    """How a model, and the GLM beside it, predict rows that they have not seen."""

    method: str
    _outcome: Outcome
    _law: str

    @property
    def table(self) -> pd.DataFrame:
        """A row for each model, ours first, and a column for each measure."""
        each = [{name: m.value for name, m in own.items()} for own in self._outcome.measures]
        return pd.DataFrame(each, self._models)

    @documented
    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """A row for each model and measure, with its error and interval."""
        check_alpha(alpha)
        outcome, rows = self._outcome, {}
        for i, (model, own) in enumerate(zip(self._models, outcome.measures, strict=True)):
            for (name, each), se in zip(own.items(), outcome.measure_errors(i), strict=True):
                ends = on_link(each.scale, np.array(each.value), critical(alpha, outcome.df) * se)
                rows[model, name] = each.value, se, *map(float, ends)
        index = pd.MultiIndex.from_tuples(list(rows), names=["model", "measure"])
        return pd.DataFrame(
            list(rows.values()), index, ["estimate", "std_error", "conf_low", "conf_high"]
        )

    @property
    def verdict(self) -> str:
        """Whether PRESS predicts better, by over two standard errors and half a percent."""
        if len(self._models) == 1:
            return (
                "A loaded or Dask model holds no rows to fit a GLM to, so there is no comparison."
            )
        ours, theirs = (own["log_loss"] for own in self._outcome.measures)
        gain, (se,) = (
            theirs.value - ours.value,
            self._outcome.errors((theirs.influence - ours.influence)[None]),
        )
        finding = f"PRESS adds nothing to {self._peer} that these data can show"
        # Two all but equal models differ by a tiny amount with a tinier error, which means nothing.
        if abs(gain) > np.maximum(2 * se, _NEGLIGIBLE * (theirs.value if self._classes else 1)):
            finding = f"PRESS predicts {'better' if gain > 0 else 'worse'} than {self._peer}"
        if np.isnan(se):
            return f"{finding}."
        change = f"{numbers.number(abs(gain))} {'lower' if gain > 0 else 'higher'}"
        return (
            f"{finding}: its held-out log-loss is {change} (standard error {numbers.number(se)})."
        )

    @documented
    def summary(self, alpha: float = 0.05) -> Summary:
        """Each measure with its interval, and the verdict, as a report."""
        found, rows = self.conf_int(alpha), list[tuple[str, ...]]()
        for name in self.table:
            each = found.xs(name, level="measure").to_numpy()
            cells = ((numbers.number(v), numbers.interval(low, high)) for v, _, low, high in each)
            rows.append((str(name), *(cell for pair in cells for cell in pair)))
        header = (
            cell for model in self._models for cell in (model, f"{100 * (1 - alpha):g}% interval")
        )
        note = "Logistic regression has the same terms, and a ridge penalty tuned in the same way."
        if not self._classes:
            note = f"The GLM is {self._peer}. Log-loss is minus the mean log density."
        table = document.Table(
            self.method, ("", *header), tuple(rows), note=note * (len(self._models) > 1)
        )
        notes = [self.verdict]
        if absent := [c for k, c in enumerate(self._classes) if k not in self._outcome.rows.y]:
            notes.append(f"No row has the class {listing(absent)}.")
        if found.isna().any(axis=None):
            notes.append("A blank is a figure that these rows are too few or too alike to give.")
        return Summary("Validation", (table,), tuple(notes))

    @documented
    def calibration_curve(self, alpha: float = 0.05) -> pd.DataFrame:
        """The `observed` risk at each `predicted` one, by a spline, for each model or class."""
        check_alpha(alpha)
        tables, z = [], critical(alpha, self._outcome.df)
        for name, curve in self._curves().items():
            grid, logit, influence = metrics.smooth_calibration(*curve)
            reach = z * self._outcome.errors(influence)
            observed, low, high = special.expit([logit, logit - reach, logit + reach])
            ends = {"observed": observed, "conf_low": low, "conf_high": high}
            tables.append(pd.DataFrame({"curve": name, "predicted": grid} | ends))
        return pd.concat(tables, ignore_index=True)

    def net_benefit(self, thresholds: ArrayLike | None = None) -> pd.DataFrame:
        """The decision curve: the net benefit of treating by each model, treating all, and none.

        Parameters
        ----------
        thresholds
            The risks from which to treat. By default, 0.01 to 0.99.
        """
        at = np.arange(1, 100) / 100 if thresholds is None else np.ravel(thresholds)
        if at.dtype.kind != "f" or not len(at) or not ((at >= 0) & (at < 1)).all():
            raise PressError(f"thresholds must be risks from 0 to below 1, not {thresholds!r}.")
        if len(self._classes) > 2:
            raise PressError("A decision curve is for two classes. Model one against the rest.")
        curves = dict(self._curves())
        risk, event, weight = curves["PRESS"]
        curves |= {
            "treat all": (0 * risk + 1, event, weight),
            "treat none": (0 * risk - 1, event, weight),
        }
        found = {name: metrics.net_benefit(*curve, at) for name, curve in curves.items()}
        return pd.DataFrame(found, pd.Index(at, name="threshold"))

    @documented
    def plot_roc(self, ax: Axes | None = None) -> Axes:
        """ROC curves of the held-out predictions."""
        return performance.roc(ax, self._curves(), "held out")

    @documented
    def plot_calibration(self, bins: int = 10, ax: Axes | None = None) -> Axes:
        """Observed shares against the held-out predictions, in groups and as a smooth curve."""
        check_whole("bins", bins, 1)
        return performance.calibration(
            ax, self._curves(), "held out", bins, self.calibration_curve()
        )

    @documented
    def plot_decision(self, thresholds: ArrayLike | None = None, ax: Axes | None = None) -> Axes:
        """Net benefit against the threshold.

        Parameters
        ----------
        thresholds
            As in `net_benefit`. By default they end where hardly any row is treated.
        """
        table = self.net_benefit(thresholds)
        if thresholds is None:
            table = self.net_benefit(
                np.linspace(0.01, 1, 100) * min(np.quantile(self._curves()["PRESS"][0], 0.99), 0.99)
            )
        return performance.decision(ax, table)

    @property
    def _classes(self) -> tuple[object, ...]:
        return self._outcome.sampling.family.classes

    @property
    def _models(self) -> list[str]:
        return ["PRESS", "logistic" if self._classes else "glm"][: len(self._outcome.predicted)]

    @property
    def _peer(self) -> str:
        return "logistic regression" if self._classes else _PEERS.get(self._law, "the GLM")

    def _curves(self) -> performance.Curves:
        probs, rows, event = (
            self._outcome.predicted,
            self._outcome.rows,
            self._outcome.sampling.family.event,
        )
        if not self._classes:
            raise PressError("This curve is for classes, and the response is numeric. See table.")
        which = {name: (m, event) for m, name in enumerate(self._models)}
        if event is None:
            which = {str(label): (0, k) for k, label in enumerate(self._classes)}
        return {name: (probs[m, k], rows.y == k, rows.weight) for name, (m, k) in which.items()}

    def __repr__(self) -> str:
        return repr(self.summary())

    def _repr_html_(self) -> str:
        return self.summary().as_html()
