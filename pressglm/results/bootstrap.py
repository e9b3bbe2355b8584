"""The results of `bootstrap()`: the fit's estimates, with errors and intervals from refits."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from pressglm.errors import PressError
from pressglm.fitting.problem import Fit
from pressglm.formula.sample import Sample
from pressglm.inference import quantities
from pressglm.inference.importance import importances
from pressglm.inference.uncertainty import Draws, Quantity
from pressglm.report import numbers, sections
from pressglm.report.summary import Summary
from pressglm.results.linear import LinearResults
from pressglm.specification import Specification


class BootstrapResults(LinearResults):
    """`bse`, `conf_int`, `state_table`, `effects` and `get_prediction` use percentiles."""

    def __init__(
        self, spec: Specification, fit: Fit, sample: Sample, refits: Sequence[Fit]
    ) -> None:
        super().__init__(spec, fit, sample)
        self._refits = refits

    @property
    def draws(self) -> pd.DataFrame:
        """The coefficients of each refit."""
        return pd.DataFrame(self._uncertainty.values(self._coefficients), columns=self._labels)

    def importance(self, alpha: float = 0.05) -> pd.DataFrame:
        """Importance, each term's `rank`, an interval for it, and the share of refits it leads."""
        terms = self._spec.design.tested_terms
        each = [importances(refit, self._rows, list(terms.values()))[0] for refit in self._refits]
        ranks = pd.DataFrame(each, columns=list(terms)).rank(axis=1, ascending=False, method="min")
        return (
            super()
            .importance()
            .assign(
                rank=np.arange(1, len(terms) + 1),
                rank_low=ranks.quantile(alpha / 2, interpolation="lower"),
                rank_high=ranks.quantile(1 - alpha / 2, interpolation="higher"),
                share_first=(ranks == 1).mean(),
            )
        )

    def summary(self, alpha: float = 0.05) -> Summary:
        """States, coefficients and importance ranks, with bootstrap intervals."""
        spec, ranked = self._spec, self.importance(alpha)
        unit = "clusters" if spec.census.n_clusters else "observations"
        how = f"{len(self._refits):,} refits on resampled {unit}, under the fit's penalty"
        listed, printed = self._layout(None)
        ranked = ranked.loc[listed]
        stability = {
            "importance": [numbers.fixed(v, 3) for v in ranked["importance"]],
            "rank interval": [
                f"{a:g} to {b:g}" for a, b in ranked[["rank_low", "rank_high"]].to_numpy()
            ],
            "share first": [numbers.fixed(v) for v in ranked["share_first"]],
        }
        tables = (
            *self._overview([("Bootstrap", how)], alpha)[0],
            *self._coefficient_tables(
                printed,
                lambda q, _: sections.estimate_cells(self._uncertainty.estimates(q, alpha), alpha),
            ),
            *[sections.terms_table(listed, stability, "")] * bool(listed),
        )
        caution = (
            "Every refit is shrunk like the fit itself, so these intervals show how much the "
            "estimates vary, and not their bias towards zero."
        )
        return Summary("Bootstrap of a PRESS model", tables, (sections.reading_note(spec), caution))

    def _some_coefficients(self, to_user: Any) -> Quantity:
        """Each refit has zeros of its own."""
        return quantities.coefficients(self._fit.mixture, to_user, None)

    def _kept(self) -> dict[str, Any]:
        raise PressError("A bootstrap is not saved. Save the fit, or pickle the bootstrap.")

    @property
    def _uncertainty(self) -> Draws:
        thetas = np.array([refit.theta for refit in self._refits])
        return Draws(thetas, self._fit.theta, self.J * min(len(self._sample.y), 50_000))
