"""The summary of each kind of results, put together from the report's sections."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from pressglm.arrays import Array
from pressglm.bayes.posterior import Posterior
from pressglm.errors import PressError, suggest
from pressglm.formula.cohort import MOST_AVERAGED
from pressglm.inference import diagnostics
from pressglm.inference.analysis import Analysis
from pressglm.inference.optimum import Optimum
from pressglm.inference.resampling import Bootstrap
from pressglm.inference.uncertainty import Estimates
from pressglm.model.average import Average
from pressglm.report import likelihood as report
from pressglm.report import numbers, sections
from pressglm.report import posterior as posterior_report
from pressglm.report.document import Table
from pressglm.report.frames import frame_table
from pressglm.report.summary import Summary
from pressglm.results import (
    coefficients,
    likelihood,
    members,
    posterior,
    refitting,
    states,
    testing,
)
from pressglm.results.effects import as_names
from pressglm.results.fitted import Fitted, Model

Cells = Callable[[Estimates, Array], dict[str, list[str]]]

_MOST_COEFFICIENTS, _TOP_TERMS, _TOP_SHUFFLED_TERMS = 400, 20, 30


def of_optimum(
    model: Fitted[Optimum], alpha: float = 0.05, terms: str | Sequence[str] | None = None
) -> Summary:
    """Whether there is a signal, the effects, states, coefficients and terms, and any trouble.

    Terms that you name get errors and tests even where all of them would take too long.
    """
    spec, fit, findings = model.spec, model.fit, model.inference.findings
    covariance, plan, name = findings.covariance, findings.plan, spec.response.name
    opening, alerts = report.overall(name, findings.overall_test, len(model.states), alpha)
    facts = report.facts(spec, fit, likelihood.criteria(model), covariance)
    tables, notes = _overview(model, facts, alpha, opening)
    if fit.mixture.has_slopes:
        notes = report.notes(spec, fit, covariance, plan.splits) + notes
        listed, printed = _layout(model, terms)
        covariance = covariance if terms is None else findings.on_demand
        tables[1:1] = _effect_tables(model, None if terms is None else listed, alpha)
        parts = _coefficient_tables(model, printed, alpha, quick=terms is None)
        if listed:
            parts.insert(
                len(parts) if printed is None else 0, _terms_table(model, listed, terms is not None)
            )
        tables += parts
    alerts += diagnostics.about_dispersion(model.family, findings.dispersion, spec.census.nobs)
    if failure := covariance.failure:
        tested = any("P>" in cell for table in tables for cell in table.header)
        lacks = "for the states and coefficients" if tested else "or tests"
        hint = " For some terms' errors, name them on the fitted model: summary(terms=[...])."
        alerts.insert(0, f"No standard errors {lacks}: {failure}{hint if plan.solves else ''}")
    return Summary(sections.title(len(model.states)), tuple(tables), tuple(notes), tuple(alerts))


def _effect_tables(model: Fitted[Optimum], terms: list[str] | None, alpha: float) -> list[Table]:
    findings, design, census = model.inference.findings, model.spec.design, model.spec.census
    wanted = design.variables_in(design.tested_terms if terms is None else terms)
    found = findings.effects if terms is None else findings.effects_of(terms)
    if not (lines := [line for line in found if line.variable in wanted]):
        return []
    note = "A numeric variable's is per unit. effects() gives differences and ratios."
    if model.family.link == "identity":
        note = "A numeric variable's is per unit."
    if model.family.linear and model.fit.is_penalized and not model.fit.glm_is_enough:
        note += " These errors allow for unequal variances."
    if more := len(wanted) - len({line.variable for line in lines}):
        note += f" For {more:,} more variable{'s' if more > 1 else ''}, see effects()."
    if census.n_used > MOST_AVERAGED:
        note += (
            f" These are averaged over {MOST_AVERAGED:,} of the rows, which the errors allow for."
        )
    return [sections.effects_table(model.family, model.spec, lines, alpha, note)]


def _terms_table(model: Fitted[Optimum], listed: list[str], named: bool) -> Table:
    findings, tested = model.inference.findings, model.spec.design.tested_terms
    at = {term: i for i, term in enumerate(tested)}
    rows, notes = [at[term] for term in listed], []
    tests = None
    if findings.plan.quick or not (model.fit.is_penalized or findings.plan.large):
        tests = testing.wald_test_terms(model).to_numpy(float)[rows]
    elif isinstance(findings, Analysis) and named and findings.plan.has_tests:
        tests = findings.tests([tested[term] for term in listed])
    elif findings.plan.has_tests:
        notes.append("Testing this many terms takes a while: call drop1() on the fitted model.")
    if hidden := len(tested) - len(listed):
        notes.append(f"{hidden:,} more terms are in importance().")
    return report.terms(listed, findings.importances[:, rows], tests, notes)


def of_network(model: Fitted[Optimum], alpha: float = 0.05) -> Summary:
    """The training, the states, and the leading terms."""
    facts = report.training(model.spec, model.fit, likelihood.llnull(model))
    tables, notes = _overview(model, facts, alpha)
    tables += _shuffled_terms(model)
    notes.append("A neural state map has no coefficients, standard errors or tests.")
    return Summary(sections.title(len(model.states), "Neural PRESS"), tuple(tables), tuple(notes))


def of_average(model: Fitted[Optimum]) -> Summary:
    """The fits that were averaged, and the leading terms."""
    spec, mixture = model.spec, model.fit.mixture
    assert isinstance(mixture, Average)
    facts = report.averaging(model.fit, mixture.counts, likelihood.llnull(model))
    head = Table("", (), (*sections.sample_facts(spec, model.family), *facts), 2)
    note = "An average has no coefficients, standard errors or tests. Judge it by validate()."
    notes = *diagnostics.about_design(spec), note
    return Summary("An average of PRESS fits", (head, *_shuffled_terms(model)), notes)


def _shuffled_terms(model: Model) -> list[Table]:
    if not len(ranked := states.importance(model)[:_TOP_SHUFFLED_TERMS]):
        return []
    note = "Importance is the rise in log-loss on the fitted rows when a term is shuffled."
    return [sections.terms_table([*ranked.index], sections.importance_cells(ranked), note)]


def of_posterior(
    model: Fitted[Posterior], alpha: float = 0.05, terms: str | Sequence[str] | None = None
) -> Summary:
    """States, coefficients and terms, with R-hat and ESS. Any trouble comes first."""
    facts = posterior_report.facts(model.spec, model.fit, model.inference)
    tables, notes = _overview(model, facts, alpha)
    if len(model.states) > 1:
        listed, printed = _layout(model, terms)

        def cells(found: Estimates, at: Array) -> dict[str, list[str]]:
            return posterior_report.cells(found, model.inference.diagnostics[:, at], alpha)

        tables += _coefficient_tables(model, printed, alpha, cells)
        if listed:
            ranked = posterior.importance(model, alpha).loc[listed]
            tables.append(posterior_report.terms(ranked, alpha))
        notes.insert(0, sections.reading_note(model.spec))
    title = sections.title(len(model.states), "Bayesian PRESS")
    return Summary(title, tuple(tables), tuple(notes), posterior.alerts(model))


def of_bootstrap(model: Fitted[Bootstrap], alpha: float = 0.05) -> Summary:
    """States, coefficients and importance ranks, with bootstrap intervals."""
    unit = "clusters" if model.spec.census.n_clusters else "observations"
    how = f"{len(model.inference.refits):,} refits on resampled {unit}, under the fit's penalty"
    tables, (listed, printed) = (
        _overview(model, [("Bootstrap", how)], alpha)[0],
        _layout(model, None),
    )
    kept = "A refit keeps this share of a state's rows. Jaccard's index also counts those it adds."
    tables.append(
        frame_table(
            members.stability(model).drop(columns="assigned"), "Stability of membership", kept
        )
    )
    tables += _coefficient_tables(model, printed, alpha)
    if listed:
        ranked = refitting.importance(model, alpha).loc[listed]
        stability = {
            "importance": [numbers.number(v) for v in ranked["importance"]],
            "rank interval": [*map("{:g} to {:g}".format, ranked["rank_low"], ranked["rank_high"])],
            "share first": [numbers.fixed(v) for v in ranked["share_first"]],
        }
        tables.append(sections.terms_table(listed, stability, ""))
    caution = (
        "Every refit is shrunk like the fit itself, so the refits show how much the estimates "
        "vary, and not their bias. Each interval therefore spans the fit's own, and a fit without "
        "intervals gets none."
    )
    notes = sections.reading_note(model.spec), caution
    return Summary("Bootstrap of a PRESS model", tuple(tables), notes)


def _overview(
    model: Model, facts: sections.Facts, alpha: float, opening: Sequence[tuple[str, str]] = ()
) -> tuple[list[Table], list[str]]:
    """The facts and the states, which every summary has, and the notes on its data and states."""
    spec, sizes, outcomes = model.spec, model.inference.sizes, states.outcomes(model, alpha)
    head = Table("", (), (*opening, *sections.sample_facts(spec, model.family), *facts), 2)
    notes = diagnostics.about_design(spec)
    notes += diagnostics.about_states(model.fit, sizes, spec.census.nobs)
    name, assigned = spec.response.name, model.inference.assigned
    return [
        head,
        sections.states_table(model.family, name, sizes, outcomes, assigned, alpha),
    ], notes


def _layout(model: Model, terms: str | Sequence[str] | None) -> tuple[list[str], list[str] | None]:
    """The terms to list, and those whose coefficients to print (None: all)."""
    design, ranked, n_states = model.spec.design, states.ranked_terms(model), len(model.states)
    if terms is not None:
        for name in (named := as_names(terms)):
            if name not in design.terms:
                raise PressError(f"{name!r} is not a term. {suggest(name, design.terms)}")
        return [term for term in ranked if term in named], named
    sizes = {term: len(own) for term, own in design.listed_columns.items()}
    if max(sum(sizes.values()), len(sizes)) * n_states <= _MOST_COEFFICIENTS:
        return ranked, None
    top = ranked[:_TOP_TERMS]
    widths = np.cumsum([sizes[term] for term in top])
    return top, top[: np.searchsorted(widths * n_states, _MOST_COEFFICIENTS // 3, "right")]


def _coefficient_tables(
    model: Model,
    terms: list[str] | None,
    alpha: float,
    cells: Cells | None = None,
    quick: bool = True,
) -> list[Table]:
    """`cells` gets the estimates of some coefficients, and their places among all."""
    if terms == []:
        return []
    design, width = model.spec.design, len(model.spec.design.column_names)
    columns = np.concatenate([design.listed_columns[term] for term in terms or design.terms])
    if not len(columns):
        return []
    shown = None if len(columns) == width and not terms else columns
    found = model.inference.estimates(coefficients.quantity(model, shown), alpha, quick)
    places = (width * np.arange(len(model.states))[:, None] + columns).ravel()
    own, shared = (found.part(cut) for cut in (slice(len(places)), slice(len(places), None)))
    filled = cells(own, places) if cells else sections.estimate_cells(own, alpha)
    note = f"These are {len(columns):,} of the {width:,} columns in params." if terms else ""
    if design.smooth_terms:
        note = f"{note} Smooth terms are not listed; plot_effects() draws them.".strip()
    names, tables = [design.column_names[k] for k in columns], []
    if model.family.linear:
        tables.append(sections.linear_table(names, shared, len(model.states), alpha, note))
    if len(model.states) > 1:
        tables.append(sections.coefficient_table(names, filled, note))
    return tables
