"""The tables of a summary."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from pressglm.arrays import Array
from pressglm.fitting.options import is_word
from pressglm.fitting.problem import Fit
from pressglm.inference.uncertainty import Estimates
from pressglm.report import numbers
from pressglm.report.document import Table
from pressglm.specification import Specification, state_names

Facts = list[tuple[str, str]]

INTERVAL_NOTE = (
    "Intervals reach further than the standard errors imply, to allow for the shrinkage of the "
    "penalty. For effects on the outcome itself, see effects()."
)

_MOST_CLASS_COLUMNS = 7


def sample_facts(spec: Specification) -> Facts:
    """The formula, the outcome and the rows."""
    census, response = spec.census, spec.response
    formula = " ".join(spec.formula.split())
    facts = [("Formula", formula if len(formula) <= 400 else formula[:400] + " ...")]
    if census.simulated:
        facts.append(("Data", "simulated; no row is a real case"))
    if response.event is not None:
        events = census.class_counts[response.event]
        event, other = response.classes[response.event], response.classes[1 - response.event]
        tally = f"{numbers.count(events)} events ({events / census.nobs:.1%})"
        facts.append(("Event", f"{response.name} = {event} (against {other}); {tally}"))
    else:
        counted = zip(response.classes[:20], census.class_counts, strict=False)
        listed = ", ".join(f"{label} ({numbers.count(n)})" for label, n in counted)
        facts.append(("Classes", listed + (", ..." if len(response.classes) > 20 else "")))
    rows = f"{census.n_used:,} used, {census.n_rows - census.n_used:,} dropped"
    if census.missing:
        worst = ", ".join(f"{name} {n:,}" for name, n in list(census.missing.items())[:5])
        rows += f" (missing: {worst}{', ...' if len(census.missing) > 5 else ''})"
    if census.nobs != census.n_used:
        rows += f"; {numbers.count(census.nobs)} observations by weight"
    return [*facts, ("Rows", rows)]


def fit_facts(spec: Specification, fit: Fit) -> Facts:
    """The penalty, how it was chosen, and convergence."""
    options, search = spec.options, fit.search
    units = "scaled" if options.standardize else "unscaled"
    if not fit.mixture.n_coef:
        penalty = "none: one state has no coefficients"
    elif fit.scale is None:
        penalty = "none (plain maximum likelihood)"
    elif is_word(options.prior_scale, "auto"):
        penalty = (
            f"prior scale {fit.scale:.3g} on {units} coefficients, chosen by marginal likelihood "
            "and adapted to each term (Student t)"
        )
    else:
        penalty = f"Gaussian prior with sd {fit.scale:.3g} on {units} coefficients, as given"
    agreement = f"{search.agreeing} of {search.starts} starts reached this optimum"
    return [("Penalty", penalty), ("Converged", f"yes; {agreement}" if fit.converged else "NO")]


def states_table(
    spec: Specification, sizes: Estimates, means: Estimates, alpha: float, title: str = "States"
) -> Table:
    """Each state's size and outcome."""
    response, n_states = spec.response, len(sizes.value)
    level = f"{100 * (1 - alpha):g}% interval"
    value, low, high = (a.reshape(n_states, -1) for a in (means.value, means.low, means.high))
    if response.event is not None:
        header = [f"P({response.name} = {response.classes[response.event]})"[:30], level]
        k = response.event
        cells = [
            [numbers.number(v), numbers.interval(a, b)]
            for v, a, b in zip(value[:, k], low[:, k], high[:, k], strict=True)
        ]
    elif len(response.classes) <= _MOST_CLASS_COLUMNS:
        header = [f"P({label})"[:30] for label in response.classes]
        cells = [[numbers.fixed(p, 3) for p in row] for row in value]
    else:
        header = ["likeliest class", "P(class)", level]
        cells = [
            [
                str(response.classes[k])[:30],
                numbers.number(value[j, k]),
                numbers.interval(low[j, k], high[j, k]),
            ]
            for j, k in enumerate(value.argmax(axis=1))
        ]
    rows = (
        (
            name,
            numbers.number(sizes.value[j]),
            numbers.interval(sizes.low[j], sizes.high[j]),
            *cells[j],
        )
        for j, name in enumerate(state_names(n_states))
    )
    return Table(title, ("", "size", level, *header), tuple(rows))


def coefficient_table(
    names: Sequence[str], columns: Mapping[str, Sequence[str]], shown: Array
) -> Table:
    """A block for each state. `columns` hold cells state by state; `shown` picks design columns."""
    cells = list(zip(*columns.values(), strict=True))
    rows: list[tuple[str, ...]] = []
    for j, state in enumerate(state_names(len(cells) // len(shown))):
        rows.append((state,))
        block = cells[j * len(shown) : (j + 1) * len(shown)]
        rows += [(f"  {names[k]}", *row) for k, row in zip(shown, block, strict=True)]
    return Table("Coefficients of state membership", ("", *columns), tuple(rows))


def estimate_cells(estimates: Estimates, picked: Array, alpha: float) -> dict[str, list[str]]:
    """The columns of a GLM's coefficient table; only the estimates if there is no error."""
    value, se = estimates.value[picked], estimates.se[picked]
    cells = {"coef": list(map(numbers.number, value.tolist()))}
    if np.isnan(se).all():
        return cells
    cells["std err"] = list(map(numbers.number, se.tolist()))
    if not np.isnan(estimates.pvalue).all():
        cells["z"] = list(map(numbers.fixed, (value / se).tolist()))
        cells["P>|z|"] = list(map(numbers.pvalue, estimates.pvalue[picked].tolist()))
    return cells | {
        f"[{alpha / 2:g}": list(map(numbers.number, estimates.low[picked].tolist())),
        f"{1 - alpha / 2:g}]": list(map(numbers.number, estimates.high[picked].tolist())),
    }


def terms_table(names: Sequence[str], columns: Mapping[str, Sequence[str]], note: str) -> Table:
    """A row for each term. A column with nothing in it is left out."""
    filled = {name: cells for name, cells in columns.items() if any(cells)}
    rows = tuple(zip(names, *filled.values(), strict=True))
    return Table("Terms, by importance", ("", *filled), rows, note=note)


def reading_note(spec: Specification) -> str:
    outcome = "the event" if spec.response.event is not None else "a class"
    return (
        f"Coefficients concern state membership. They are not log odds of {outcome}: a positive "
        "one moves rows towards that state, and each column's sum over the states is zero."
    )
