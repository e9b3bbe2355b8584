"""The results of `press(..., hidden=...)`: everything that needs no coefficients."""

from __future__ import annotations

from functools import cached_property
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from pressglm.arrays import Array
from pressglm.errors import PressError
from pressglm.inference import quantities
from pressglm.inference.covariance import Covariance
from pressglm.inference.importance import permutation_importances
from pressglm.inference.uncertainty import Delta
from pressglm.report import sections
from pressglm.report.summary import Summary
from pressglm.results.tuned import TunedResults

_TOP_TERMS = 30


def _refuse(*_: Any, **__: Any) -> NoReturn:
    raise PressError(
        "A neural state map has no coefficients to report or test. Use importance(), effects() and "
        "validate(), or fit without hidden=."
    )


class NeuralResults(TunedResults):
    """Estimates come without standard errors, and importance is by permutation."""

    params = bse = tvalues = pvalues = edf = aic = bic = property(_refuse)
    conf_int = cov_params = t_test = wald_test = wald_test_terms = drop1 = anova = _refuse
    bootstrap = tidy = plot_coefficients = plot_images = _refuse

    def summary(self, alpha: float = 0.05) -> Summary:
        """The training, the states, and the leading terms."""
        path, options = self._fit.search.path, self._spec.options
        names = ("l1", "l2", "prior_scale", "entropy_penalty", "df_penalty")
        given = [
            f"{n} = {getattr(options, n):g}"
            for n in names
            if getattr(options, n) not in (None, 0, "auto")
        ]
        stopped = (
            "stopped when held-out rows gained no more"
            if self.converged
            else "STOPPED AT THE LIMIT"
        )
        facts = [
            ("Network", f"hidden layers of {', '.join(map(str, options.hidden))} ReLU units"),
            ("Penalty", ", ".join(["weight decay", *given])),
            (
                "Training",
                f"{path['step'][-1]:,} steps; {stopped}; held-out log-loss "
                f"{min(path['log_loss']):.4f}",
            ),
            ("Fit", f"log-likelihood {self.llf:,.2f} (null {self.llnull:,.2f})"),
        ]
        tables, notes = self._overview(facts, alpha)
        if len(ranked := self.importance()[:_TOP_TERMS]):
            note = "Importance is the rise in log-loss on the fitted rows when a term is shuffled."
            tables.append(
                sections.terms_table(list(ranked.index), sections.importance_cells(ranked), note)
            )
        notes.append("A neural state map has no coefficients, standard errors or tests.")
        return Summary(sections.title(self.J, "Neural PRESS"), tuple(tables), tuple(notes))

    def glance(self) -> pd.DataFrame:
        """One row that describes the fit."""
        return pd.DataFrame(
            [{n: getattr(self, n) for n in ("nobs", "J", "llf", "llnull", "converged")}]
        )

    @property
    def _uncertainty(self) -> Delta:
        return Delta(self._fit.theta, Covariance(np.nan, failure="the state map is a network."))

    @cached_property
    def _importances(self) -> tuple[Array, Array]:
        return permutation_importances(
            self._fit, self._rows, list(self._spec.design.tested_terms.values())
        )

    def _kept(self) -> dict[str, Any]:
        return {"sizes": self.state_sizes.to_numpy(), "importances": self._importances}

    def _restore(self, kept: dict[str, Any]) -> None:
        self._sizes = quantities.remembered(kept["sizes"], np.empty(0), "share")
        self._importances = tuple(kept["importances"])
