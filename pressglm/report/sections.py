"""The tables of a summary."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from itertools import groupby

import numpy as np
import pandas as pd

from pressglm.arrays import Array
from pressglm.formula.census import FEWEST_SHARING, reportable
from pressglm.inference.effects import Line
from pressglm.inference.uncertainty import Estimates, critical, two_sided
from pressglm.model.family import Family
from pressglm.report import numbers
from pressglm.report.document import Table
from pressglm.specification import Specification, state_names

Facts = list[tuple[str, str]]

_MOST_CLASS_COLUMNS = 7


def sample_facts(spec: Specification, family: Family) -> Facts:
    """The formula, the outcome and the rows."""
    census, response = spec.census, spec.response
    formula = " ".join(spec.formula.split())
    facts = [("Formula", formula if len(formula) <= 400 else formula[:400] + " ...")]
    if census.simulated:
        facts.append(("Data", "simulated; no row is a real case"))
    if response.family is not None:
        about = f"mean {numbers.number(census.mean or 0)}, sd {numbers.number(census.sd or 0)}"
        law = "negative binomial" if family.name == "negbin" else family.name.title()
        why = ", as it varies more than Poisson counts do" * (family.name != response.family.name)
        facts.append(("Response", f"{response.name}, {law} in each state{why}; {about}"))
    elif response.event is not None:
        events = census.class_counts[response.event]
        event, other = response.classes[response.event], response.classes[1 - response.event]
        tally = f"{numbers.count(events)} events ({events / census.nobs:.1%})"
        tally = f"{events / census.nobs:.1%} by weight" if census.sampled else tally
        facts.append(("Event", f"{response.name} = {event} (against {other}); {tally}"))
    else:
        counted = zip(response.classes[:20], census.class_counts, strict=False)
        shown = (lambda n: f"{n / census.nobs:.1%}") if census.sampled else numbers.count
        listed = ", ".join(f"{label} ({shown(n)})" for label, n in counted)
        facts.append(("Classes", listed + (", ..." if len(response.classes) > 20 else "")))
    rows = f"{census.n_used:,} used, {census.n_rows - census.n_used:,} dropped"
    if census.missing:
        worst = ", ".join(f"{name} {n:,}" for name, n in list(census.missing.items())[:5])
        rows += f" (missing: {worst}{', ...' if len(census.missing) > 5 else ''})"
    if census.sampled:
        strata = f", in {len(census.strata):,} strata" * (len(census.strata) > 1)
        kind = f"sampling weights{strata}; effective sample size {census.nobs:,.0f}"
        return [*facts, ("Rows", rows), ("Weights", kind)]
    if census.nobs != census.n_used:
        rows += (
            f"; {numbers.count(census.nobs)} observations by {'frequency ' * spec.weighted}weight"
        )
    return [*facts, ("Rows", rows)]


def states_table(
    family: Family, name: str, sizes: Array, means: Estimates, assigned: Array | None, alpha: float
) -> Table:
    """Each state's latent size and outcome, then its `assigned` rows and their outcome."""
    states, width, k = np.arange(len(sizes)), len(family.state_labels), len(family.outputs)
    if assigned is None:
        assigned = np.full((len(states), 1 + k), np.nan)
    observed = reportable(assigned)
    value, counts = means.value.reshape(-1, width), map(numbers.count, assigned[:, 0])
    columns: dict[str, Iterable[str]] = {"size": map(numbers.number, sizes)}
    if 1 < k <= _MOST_CLASS_COLUMNS:
        header = ("", "size", "assigned", *(label[:30] for label in family.state_labels))
        rows = []
        for state, size, count, *both in zip(
            state_names(len(sizes)), columns["size"], counts, value, observed, strict=True
        ):
            latent, seen = ([numbers.fixed(p, 3) for p in probs] for probs in both)
            rows.append((state, size, count, *latent))
            rows += [("  observed", "", "", *seen)] if any(seen) else []
    else:
        # Of many classes, a state's likeliest gets the interval and the observed share.
        main = value.argmax(axis=1) if k > 1 else np.full(len(states), family.outputs[0])
        own, se, low, high = (
            a[states * width + main] for a in (means.value, means.se, means.low, means.high)
        )
        heading = family.output_labels(name)[0][:30] if family.classes else "mean"
        if k > 1:
            heading, columns["class"] = "P(class)", (str(family.classes[c])[:20] for c in main)
        columns[heading] = map(numbers.precise, own, se)
        columns[f"{100 * (1 - alpha):g}% interval"] = map(numbers.interval, low, high)
        for i, label in enumerate([] if family.classes else family.state_labels[1:], 1):
            columns[label] = map(numbers.number, value[:, i])
        columns["assigned"] = counts
        columns["observed"] = map(numbers.precise, observed[states, main if k > 1 else 0], se)
        filled = [(head, *cells) for head, each in columns.items() if any(cells := list(each))]
        header, *rows = zip(("", *state_names(len(states))), *filled, strict=True)
    note = (
        "A state is a pure type, and each row is a mixture of the states. A row is assigned to its "
        "likeliest state. The observed outcome is that of the assigned rows, if there are "
        f"{FEWEST_SHARING} or more."
    )
    if family.linear:
        note += " A state's mean is that at the mean of the columns, and an offset of zero."
    return Table(
        "States",
        header,
        tuple(rows),
        note=note if len(states) > 1 and assigned[:, 0].sum() > 0 else "",
    )


def coefficient_table(
    names: Sequence[str], columns: Mapping[str, Sequence[str]], note: str = ""
) -> Table:
    """A block for each state, from cells that run through `names` state by state."""
    cells = list(zip(*columns.values(), strict=True))
    blocks = list(enumerate(state_names(len(cells) // len(names))))
    if len(blocks) == 2:
        blocks, note = (
            blocks[1:],
            f"Those of state1 are the same with the other sign. {note}".strip(),
        )
    rows: list[tuple[str, ...]] = []
    for j, state in blocks:
        block = cells[j * len(names) : (j + 1) * len(names)]
        rows += [(state,), *((f"  {name}", *row) for name, row in zip(names, block, strict=True))]
    return Table("Coefficients of state membership", ("", *columns), tuple(rows), note=note)


def estimate_cells(estimates: Estimates, alpha: float) -> dict[str, list[str]]:
    """Coefficients with their errors, and z if they are tested, or else an interval."""
    value, se = estimates.value, estimates.se
    cells = {"coef": list(map(numbers.number, value.tolist()))}
    if not np.isnan(se).all():
        cells["std err"] = list(map(numbers.number, se.tolist()))
    if not np.isnan(estimates.pvalue).all():
        cells["z"] = list(map(numbers.fixed, (value / se).tolist()))
    elif not np.isnan(estimates.low).all():
        cells[f"[{alpha / 2:g}"] = list(map(numbers.number, estimates.low.tolist()))
        cells[f"{1 - alpha / 2:g}]"] = list(map(numbers.number, estimates.high.tolist()))
    return cells


def effects_table(
    family: Family, spec: Specification, lines: Sequence[Line], alpha: float, note: str
) -> Table:
    """A GLM's table of effects on the link's scale, with a block for each of several classes."""
    name, rows, df = spec.response.name, list[tuple[str, ...]](), lines[0].df
    several, has_errors = len(family.outputs) > 1, not all(np.isnan(line.se) for line in lines)
    for output, own in groupby(
        sorted(lines, key=lambda line: line.output), lambda line: line.output
    ):
        if several:
            other = "or higher" if family.ordered else f"against {family.classes[0]}"
            rows.append((f"{family.classes[output]} {other}",))
        for line in own:
            label = (
                line.variable if line.contrast == "slope" else f"{line.variable}: {line.contrast}"
            )
            cells = _tested_cells(line.value, line.se, line.df, alpha)
            rows.append((f"  {label}" if several else label, *(cells if has_errors else cells[:1])))
    header = "", "estimate", *_test_header(df, alpha)
    counts = "log rate" if spec.design.offsets else "log mean"
    scale = {"logit": "log odds", "log": counts, "identity": "mean"}[family.link]
    outcome = name if family.event is None else f"{name} = {family.classes[family.event]}"
    title = f"Average effects on the {scale} of {outcome}"
    return Table(title, header if has_errors else header[:2], tuple(rows), note=note)


def linear_table(
    names: Sequence[str], found: Estimates, n_states: int, alpha: float, note: str
) -> Table:
    """The linear part's coefficients, as a GLM prints them."""
    header = "", "coef", *_test_header(found.df[0], alpha)
    width = 2 if np.isnan(found.se).all() else len(header)
    each = zip(names, found.value.tolist(), found.se.tolist(), found.df, strict=True)
    rows = tuple((name, *_tested_cells(b, se, df, alpha))[:width] for name, b, se, df in each)
    if n_states == 1:
        return Table("Coefficients of the GLM", header[:width], rows, note=note)
    note = f"These hold within a state. A term also moves rows between states. {note}".strip()
    return Table("Coefficients of the linear part", header[:width], rows, note=note)


def _test_header(df: float, alpha: float) -> tuple[str, ...]:
    law = "t" if df < np.inf else "z"
    return "std err", law, f"P>|{law}|", f"[{alpha / 2:g}", f"{1 - alpha / 2:g}]"


def _tested_cells(value: float, se: float, df: float, alpha: float) -> tuple[str, ...]:
    test = numbers.fixed(value / se), numbers.pvalue(two_sided(value / se, df))
    ends = (numbers.precise(value + side * critical(alpha, df) * se, se) for side in (-1, 1))
    return numbers.precise(value, se), numbers.number(se), *test, *ends


def importance_cells(table: pd.DataFrame | Mapping[str, Array]) -> dict[str, list[str]]:
    names = {"importance": "importance", "risk_importance": "on outcome"}
    return {names[c]: [numbers.number(v) for v in table[c].tolist()] for c in names if c in table}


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
