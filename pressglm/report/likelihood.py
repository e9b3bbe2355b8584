"""The summary of a penalized likelihood fit: its facts, its table of terms, and its notes."""

from __future__ import annotations

import numpy as np
import pandas as pd

from pressglm.fitting.crossval import FOLDS
from pressglm.fitting.options import is_word
from pressglm.fitting.problem import Fit
from pressglm.inference import diagnostics
from pressglm.inference.covariance import Covariance
from pressglm.report import numbers
from pressglm.report.document import Table
from pressglm.report.sections import Facts, importance_cells, reading_note, terms_table
from pressglm.specification import Specification


def facts(
    spec: Specification, fit: Fit, criteria: dict[str, float], covariance: Covariance
) -> Facts:
    """How J and the penalty were chosen, convergence, the likelihood, and the kind of errors."""
    search, found = fit.search, Facts()
    if search.most_states is not None:
        tried = f"{fit.mixture.family.fewest_states} to {search.most_states}"
        why = f"the fewest that the marginal likelihood supports, of {tried}"
        if search.most_states == fit.mixture.family.fewest_states:
            why = "the fewest that the outcome needs; more were not tried"
        found.append(("States", f"J = {fit.mixture.n_states} was chosen, as {why}"))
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
    return found if covariance.failure else [*found, ("Errors", _errors(spec, fit))]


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


def terms(spec: Specification, fit: Fit, table: pd.DataFrame, hidden: int) -> Table:
    """`table` has the importances, and the Wald and drop1 tests where there are any."""
    columns = importance_cells(table)
    note = [f"{hidden:,} more terms are in importance()."] * bool(hidden)
    if "statistic" in table:
        columns |= {
            "Wald chi2": [numbers.fixed(v) for v in table["statistic"].tolist()],
            "df": [numbers.fixed(v, 0) for v in (table["df"] + 0 * table["statistic"]).tolist()],
            "Wald p": [numbers.pvalue(v) for v in table["pvalue"].tolist()],
        }
    if "drop1" in table and table["drop1"].notna().any():
        columns["drop1 p"] = [numbers.pvalue(v) for v in table["drop1"].tolist()]
        note.append("Report drop1, the calibrated test of a term.")
        if any(columns.get("Wald p", ())):
            note.append("The Wald test is conservative.")
            if any(len(product.parts) > 1 for product in spec.design.products):
                note.append(
                    "For a term inside an interaction, drop1 tests its average effect, "
                    "and Wald its "
                    "effect at zero or the reference level."
                )
    return terms_table(list(table.index), columns, " ".join(note))


def notes(spec: Specification, fit: Fit, covariance: Covariance, splits: bool) -> list[str]:
    """How to read the coefficients, and what is wrong with the search or left to the prior."""
    found = [reading_note(spec)]
    if fit.is_lasso:
        test = "drop1 comes from a fit of all terms under the default penalty, so it is valid."
        if splits:
            test = "For drop1, one half of the rows chose terms, and the other half tested those."
        found.append(
            "The lasso chose the coefficients on these data. Their standard errors take that "
            f"choice as given, so they get no p-values or intervals. {test}"
        )
    elif fit.is_penalized and not covariance.failure:
        found.append(
            "Intervals reach further than the standard errors imply, to allow for the shrinkage of "
            "the penalty. For effects on the outcome itself, see effects()."
        )
    if spec.options.kernel:
        found.append(
            "Weighted means blur the states towards each other, and the intervals don't allow for "
            "that bias. For intervals to report, use the default estimator."
        )
    found += diagnostics.about_search(fit)
    if not covariance.failure:
        found += diagnostics.about_prior(spec, fit, covariance.matrix)
    return found


def _penalty(spec: Specification, fit: Fit) -> str:
    options, elastic = spec.options, fit.elastic
    on = f"on {'scaled' if options.standardize else 'unscaled'} coefficients"
    if not fit.mixture.membership.size:
        return "none: one state has no coefficients"
    if elastic is not None:
        how = f"chosen by {FOLDS}-fold cross-validation" if options.cross_validated else "as given"
        return f"elastic net with l1 = {elastic.l1:.3g} and l2 = {elastic.l2:.3g} {on}, {how}"
    if fit.scale is None:
        return "none (plain maximum likelihood)"
    if not is_word(options.prior_scale, "auto"):
        return f"Gaussian prior with sd {fit.scale:.3g} {on}, as given"
    if fit.search.edf is not None:
        return f"prior scale {fit.scale:.3g} {on}, chosen by approximate marginal likelihood"
    return (
        f"prior scale {fit.scale:.3g} {on}, chosen by marginal likelihood and adapted to each term "
        "(Student t)"
    )


def _errors(spec: Specification, fit: Fit) -> str:
    if clusters := spec.census.n_clusters:
        return f"cluster-robust sandwich, {clusters:,} clusters"
    if spec.options.kernel:
        return "sandwich, through the weighted means"
    if spec.options.cov_type == "robust":
        return "robust sandwich"
    return "inverse penalized Hessian" if fit.is_penalized else "inverse Hessian"
