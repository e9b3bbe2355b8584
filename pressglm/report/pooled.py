"""The summary of fits to several imputations."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

import numpy as np
import pandas as pd

from pressglm.fitting.problem import Fit
from pressglm.inference.effects import Line, class_label
from pressglm.report import likelihood, sections
from pressglm.report.document import Table
from pressglm.report.summary import Summary
from pressglm.specification import Specification

MOST_TERMS = 30


def summary(
    spec: Specification,
    fits: Sequence[Fit],
    effects: pd.DataFrame | None,
    terms: pd.DataFrame,
    failures: Sequence[str | None],
    alpha: float,
) -> Summary:
    """`effects` are of the link's kind, and `terms` has importances and perhaps tests."""
    family, counts = fits[0].mixture.family, Counter(fit.mixture.n_states for fit in fits)
    states = ", ".join(f"J = {j} in {count}" for j, count in sorted(counts.items()))
    facts = [*sections.sample_facts(spec, family), ("Fits", f"{len(fits)}, with {states}")]
    facts.append(("Errors", f"{likelihood.kind_of_errors(spec, fits[0])}, and Rubin's rules"))
    tables = [Table("", (), tuple(facts), 2)]
    if effects is not None and len(effects):
        note = "A numeric variable's is per unit."
        if (most := effects["fmi"].max()) >= 0:
            note += f" Missing values cost up to {most:.0%} of the information about an effect."
        tables.append(sections.effects_table(family, spec, _lines(fits[0], effects), alpha, note))
    if len(top := terms[:MOST_TERMS]):
        values, notes = top.to_numpy(), ["These combine the fits' own tests, not their effects."]
        if hidden := len(terms) - len(top):
            notes.append(f"{hidden:,} more terms are in importance().")
        tests = values[:, 2:] if "pvalue" in top else None
        tables.append(likelihood.terms(list(top.index), values[:, :2].T, tests, notes))
    alerts = tuple(f"A fit has no standard errors: {why}" for why in dict.fromkeys(failures) if why)
    note = "The states differ between the fits, so neither they nor their coefficients are pooled."
    return Summary(f"PRESS, pooled over {len(fits)} imputations", tuple(tables), (note,), alerts)


def _lines(fit: Fit, effects: pd.DataFrame) -> list[Line]:
    family, found = fit.mixture.family, []
    labels = [class_label(family, k) for k in range(len(family.classes))]
    for row in effects.to_dict("records"):
        value, se = row["estimate"], row["std_error"]
        if family.link != "identity":
            value, se = np.log(value), se / value
        output = labels.index(row["class"]) if "class" in row else int(family.outputs[0])
        contrast = row["contrast"].replace("per unit", "slope").replace(" / ", " - ")
        found.append(Line(row["variable"], contrast, output, value, se, row["df"]))
    return found
