"""The tables of a summary."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from pressglm.inference.uncertainty import Estimates
from pressglm.model.family import Family
from pressglm.report import numbers
from pressglm.report.document import Table
from pressglm.specification import Specification, state_names

Facts = list[tuple[str, str]]

_MOST_CLASS_COLUMNS = 7


def sample_facts(spec: Specification) -> Facts:
    """The formula, the outcome and the rows."""
    census, response = spec.census, spec.response
    formula = " ".join(spec.formula.split())
    facts = [("Formula", formula if len(formula) <= 400 else formula[:400] + " ...")]
    if census.simulated:
        facts.append(("Data", "simulated; no row is a real case"))
    if response.family is not None:
        about = f"mean {numbers.number(census.mean or 0)}, sd {numbers.number(census.sd or 0)}"
        facts.append(
            ("Response", f"{response.name}, {response.family.name.title()} in each state; {about}")
        )
    elif response.event is not None:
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


def states_table(
    family: Family, name: str, sizes: Estimates, means: Estimates, alpha: float
) -> Table:
    """Each state's size and outcome."""
    n_states = len(sizes.value)
    level = f"{100 * (1 - alpha):g}% interval"
    value, low, high = (a.reshape(n_states, -1) for a in (means.value, means.low, means.high))
    if not family.classes:
        header = [family.state_labels[0], level, *family.state_labels[1:]]
        cells = [
            [numbers.number(v[0]), numbers.interval(a, b), *map(numbers.number, v[1:])]
            for v, a, b in zip(value, low[:, 0], high[:, 0], strict=True)
        ]
    elif family.event is not None:
        header, k = [family.output_labels(name)[0][:30], level], family.event
        cells = [
            [numbers.number(v), numbers.interval(a, b)]
            for v, a, b in zip(value[:, k], low[:, k], high[:, k], strict=True)
        ]
    elif len(family.classes) <= _MOST_CLASS_COLUMNS:
        header = [label[:30] for label in family.state_labels]
        cells = [[numbers.fixed(p, 3) for p in row] for row in value]
    else:
        header = ["likeliest class", "P(class)", level]
        cells = [
            [
                str(family.classes[k])[:30],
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
    columns = [c for c in zip(("", "size", level, *header), *rows, strict=True) if any(c[1:])]
    head, *body = zip(*columns, strict=True)
    return Table("States", head, tuple(body))


def coefficient_table(
    names: Sequence[str], columns: Mapping[str, Sequence[str]], note: str = ""
) -> Table:
    """A block for each state, from cells that run through `names` state by state."""
    cells = list(zip(*columns.values(), strict=True))
    rows: list[tuple[str, ...]] = []
    for j, state in enumerate(state_names(len(cells) // len(names))):
        block = cells[j * len(names) : (j + 1) * len(names)]
        rows += [(state,), *((f"  {name}", *row) for name, row in zip(names, block, strict=True))]
    return Table("Coefficients of state membership", ("", *columns), tuple(rows), note=note)


def estimate_cells(estimates: Estimates, alpha: float) -> dict[str, list[str]]:
    """The columns of a GLM's coefficient table; only the estimates if there is no error."""
    value, se = estimates.value, estimates.se
    cells = {"coef": list(map(numbers.number, value.tolist()))}
    if np.isnan(se).all():
        return cells
    cells["std err"] = list(map(numbers.number, se.tolist()))
    if not np.isnan(estimates.pvalue).all():
        cells["z"] = list(map(numbers.fixed, (value / se).tolist()))
        cells["P>|z|"] = list(map(numbers.pvalue, estimates.pvalue.tolist()))
    if np.isnan(estimates.low).all():
        return cells
    return cells | {
        f"[{alpha / 2:g}": list(map(numbers.number, estimates.low.tolist())),
        f"{1 - alpha / 2:g}]": list(map(numbers.number, estimates.high.tolist())),
    }


def importance_cells(table: pd.DataFrame) -> dict[str, list[str]]:
    names = {"importance": "importance", "risk_importance": "on outcome"}
    return {names[c]: [numbers.fixed(v, 3) for v in table[c].tolist()] for c in names if c in table}


def terms_table(names: Sequence[str], columns: Mapping[str, Sequence[str]], note: str) -> Table:
    """A row for each term. A column with nothing in it is left out."""
    filled = {name: cells for name, cells in columns.items() if any(cells)}
    rows = tuple(zip(names, *filled.values(), strict=True))
    return Table("Terms, by importance", ("", *filled), rows, note=note)


def title(n_states: int, kind: str = "Predictive state smoothing (PRESS)") -> str:
    return f"{kind} with {n_states} state{'s' * (n_states > 1)}"


def reading_note(spec: Specification) -> str:
    outcome = f"log odds of {'the event' if spec.response.event is not None else 'a class'}"
    if spec.response.family is not None:
        outcome = "effects on the mean"
    return (
        f"Coefficients concern state membership. They are not {outcome}: a positive "
        "one moves rows towards that state, and each column's sum over the states is zero."
    )
