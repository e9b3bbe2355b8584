"""The summary of a penalized likelihood fit: its facts, its table of terms, and its notes."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from pressglm.arrays import Array
from pressglm.fitting.crossval import FOLDS
from pressglm.fitting.options import is_word
from pressglm.fitting.problem import Fit
from pressglm.inference import diagnostics
from pressglm.inference.covariance import Covariance
from pressglm.inference.drop import SETTLED
from pressglm.report import numbers
from pressglm.report.document import Table
from pressglm.report.sections import Facts, importance_cells, reading_note, terms_table
from pressglm.specification import Specification

_UNSEEN = (
    "Some terms single out whole clusters. A sandwich can't tell how far those clusters' means "
    "might stray, so what depends on them has no error or test."
)


def facts(
    spec: Specification, fit: Fit, criteria: dict[str, float], covariance: Covariance
) -> Facts:
    """How J and the penalty were chosen, convergence, the likelihood, and the kind of errors."""
    search, found, family = fit.search, Facts(), fit.mixture.family
    if search.most_states is not None:
        tried = f"{fit.mixture.family.fewest_states} to {search.most_states}"
        why = f"the fewest that the data call for, of {tried}"
        if search.most_states == fit.mixture.family.fewest_states:
            why = "the fewest that the outcome needs; more were not tried"
        found.append(("States", f"J = {fit.mixture.n_states} was chosen, as {why}"))
    if family.linear and search.most_states not in (None, 1):
        found.append(("GLM", _verdict(fit)))
    elif not (family.classes or family.linear):
        found.append(
            ("GLM", "the model has no linear part, so it can't follow a straight line far")
        )
    if spec.options.kernel:
        found.append(("Estimator", "kernel: each state's outcome is the weighted mean of its rows"))
    converged = "yes" if fit.converged else "NO"
    if fit.converged and fit.elastic is not None:
        converged += (
            f"; the conditions for an optimum hold to {max(fit.elastic.violation, 1e-16):.0e}"
        )
    elif fit.converged and search.starts > 1:
        converged += f"; {search.agreeing} of {search.starts} starts reached this optimum"
    likelihood = "log-likelihood {llf:,.2f} (null {llnull:,.2f})"
    if not np.isnan(covariance.edf):
        likelihood += "; effective df {edf:,.2f}; AIC {aic:,.1f}; BIC {bic:,.1f}"
    found += [("Penalty", _penalty(spec, fit)), ("Converged", converged)]
    found.append(("Fit", likelihood.format(**criteria)))
    return found if covariance.failure else [*found, ("Errors", kind_of_errors(spec, fit))]


def _verdict(fit: Fit) -> str:
    if fit.mixture.n_states > 1:
        return "the GLM is not enough: the states describe what it misses"
    if fit.glm_is_enough:
        return "the GLM is enough: further states do not raise the marginal likelihood"
    return (
        "further states fit the response's distribution better, but its mean worse, so this is the "
        "GLM. Give J to fit them, or transform a skewed response"
    )


def training(spec: Specification, fit: Fit, llnull: float) -> Facts:
    """A network's layers, penalties and training."""
    path, options = fit.search.path, spec.options
    names = ("l1", "l2", "prior_scale", "entropy_penalty", "df_penalty")
    given = [f"{n} = {v:g}" for n in names if (v := getattr(options, n)) not in (None, 0, "auto")]
    end = "stopped when held-out rows gained no more" if fit.converged else "STOPPED AT THE LIMIT"
    loss = f"held-out log-loss {min(path['log_loss']):.4f}"
    return [
        ("Network", f"hidden layers of {', '.join(map(str, options.hidden))} ReLU units"),
        ("Penalty", ", ".join(["weight decay", *given])),
        ("Training", f"{path['step'][-1]:,} steps; {end}; {loss}"),
        ("Fit", f"log-likelihood {-fit.loss:,.2f} (null {llnull:,.2f})"),
    ]


def averaging(fit: Fit, counts: Sequence[int], llnull: float) -> Facts:
    """The fits of an average, which have these `counts` of states."""
    each = " to ".join(map(str, sorted({min(counts), max(counts)})))
    return [
        ("Average", f"{len(counts)} fits to reweighted rows, with J = {each}"),
        ("Converged", "yes" if fit.converged else "NOT ALL"),
        ("Fit", f"log-likelihood {-fit.loss:,.2f} (null {llnull:,.2f})"),
    ]


def overall(name: str, test: Array | None, n_states: int, alpha: float) -> tuple[Facts, list[str]]:
    """Whether the predictors say anything at all: a fact, and an alert if they don't."""
    if test is None or np.isnan(test[2]):
        return [], []
    pvalue = "< 0.001" if test[2] < 0.001 else f"= {test[2]:.3f}"
    figures = f"chi2 = {test[0]:.2f} on {test[1]:.3g} df, p {pvalue}"
    if test[2] < SETTLED:  # There was perhaps no refit, and then the statistic is too low.
        figures = f"p < {SETTLED:g}"
    if test[2] < alpha:
        return [("Overall", f"the predictors are related to {name} ({figures})")], []
    alert = f"No evidence that the predictors, taken together, say anything about {name}."
    if n_states > 1:
        alert += (
            " The states may reflect the prior alone, so do not read them as groups in the data."
        )
    return [("Overall", f"no signal was found ({figures})")], [alert]


def terms(names: list[str], importances: Array, tests: Array | None, notes: list[str]) -> Table:
    """Each term's two `importances` (2, terms) and, if there are any, `tests` (terms, 3)."""
    columns = importance_cells({"importance": importances[0], "risk_importance": importances[1]})
    if tests is not None:
        statistics, dfs, pvalues = np.where(np.isnan(tests[:, 2]), np.nan, tests.T).tolist()
        columns["chi2"] = list(map(numbers.fixed, statistics))
        columns["df"] = [numbers.fixed(df).removesuffix(".00") for df in dfs]
        columns["P>chi2"] = list(map(numbers.pvalue, pvalues))
    return terms_table(names, columns, " ".join(notes))


def notes(spec: Specification, fit: Fit, covariance: Covariance, splits: bool) -> list[str]:
    """How to read the coefficients, and what is wrong with the search or left to the prior."""
    unseen = [_UNSEEN] if covariance.param_df is not None and not covariance.param_df.all() else []
    if fit.mixture.n_states == 1:
        return unseen
    found = [*unseen, reading_note(spec)]
    source = "Effects and tests of terms come from a fit of all terms by the default estimator."
    if splits:
        source = "For the tests, one half of the rows chose terms, and the other half tested those."
    if fit.is_lasso:
        found.append(
            "The lasso chose the coefficients on these data. Their standard errors take that "
            f"choice as given, so they and the states get no z or interval. {source}"
        )
    elif spec.options.kernel:
        found.append(
            "Weighted means blur the states towards each other. No interval would allow for that "
            f"bias, so states, coefficients and predictions get none. {source}"
        )
    elif fit.is_penalized and not covariance.failure:
        found.append(
            "The penalty shrinks the coefficients and the predictions, but not the effects. A "
            "coefficient's z is therefore cautious: judge a term by its own test."
        )
    found += diagnostics.about_search(fit)
    if not covariance.failure:
        found += diagnostics.about_prior(spec, fit, covariance.matrix)
    return found


def _penalty(spec: Specification, fit: Fit) -> str:
    options, elastic = spec.options, fit.elastic
    on = f"on {'scaled' if options.standardize else 'unscaled'} coefficients"
    if (part := fit.mixture.family.linear) and part.is_ridge:
        on += ", and a ridge on the linear part, as the rows are too few for a GLM"
    if part and not fit.mixture.membership.size:
        bends = "on the bends of each smooth, by marginal likelihood" if part.bends else ""
        ridge = "a ridge, as the rows are too few for a GLM" if part.is_ridge else ""
        return "; ".join(filter(None, (ridge, bends))) or "none to speak of"
    if not fit.mixture.membership.size:
        return "none: one state has no coefficients"
    if elastic is not None:
        how = f"chosen by {FOLDS}-fold cross-validation" if options.cross_validated else "as given"
        return f"elastic net with l1 = {elastic.l1:.3g} and l2 = {elastic.l2:.3g} {on}, {how}"
    if fit.scale is None:
        return "none (plain maximum likelihood)"
    if not is_word(options.prior_scale, "auto"):
        return f"Gaussian prior with sd {fit.scale:.3g} {on}, as given"
    how = "marginal likelihood" if fit.search.edf is None else "approximate marginal likelihood"
    return f"prior scale {fit.scale:.3g} {on}, chosen by {how} and adapted to each term (Student t)"


def kind_of_errors(spec: Specification, fit: Fit) -> str:
    if clusters := spec.census.n_clusters:
        kind = "design-based" if spec.census.sampled else "cluster-robust"
        return f"{kind} sandwich, {clusters:,} clusters"
    if spec.census.sampled:
        return "design-based sandwich"
    if spec.options.kernel:
        return "sandwich, through the weighted means"
    if spec.options.cov_type == "robust":
        return "robust sandwich"
    return "inverse penalized Hessian" if fit.is_penalized else "inverse Hessian"
