"""The results of `press_bayes`: the names of `press`, from posterior draws."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, reduce
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from pressglm.arrays import Array
from pressglm.bayes import checking
from pressglm.bayes.posterior import Posterior, sample_posterior
from pressglm.bayes.settings import Settings
from pressglm.errors import PressError, check_keywords, warn
from pressglm.fitting.options import Options, check_alpha, check_whole
from pressglm.formula.columns import as_levels, clean
from pressglm.formula.sample import Request
from pressglm.inference import quantities
from pressglm.inference.anova import check_same_rows
from pressglm.inference.importance import importances
from pressglm.inference.uncertainty import Draws, Estimates
from pressglm.model.rows import Block
from pressglm.report import posterior as report
from pressglm.report import sections
from pressglm.report.summary import Summary
from pressglm.results.linear import LinearResults
from pressglm.specification import pose, specify
from pressglm.storage.schema import plain

_IMPORTANCE_DRAWS = 400
_BATCH_CELLS = 2_000_000


class BayesResults(LinearResults):
    """Estimates are posterior means, errors posterior sds, and intervals central credible ones."""

    _posterior: Posterior

    @classmethod
    def _of(
        cls, request: Request, data: object, options: Options, settings: Settings
    ) -> BayesResults:
        spec, sample = specify(request, data, options)
        fit, posterior = sample_posterior(pose(spec, sample), options, settings)
        results = cls(spec, fit, sample)
        results._posterior = posterior
        for alert in results._alerts:
            warn(alert)
        return results

    @property
    def converged(self) -> bool:
        """Whether every R-hat is at most 1.01 and no transition diverged."""
        return not self._alerts

    @property
    def draws(self) -> pd.DataFrame:
        """The coefficients, state probabilities and prior scale of each chain's draws."""
        index = pd.MultiIndex.from_product(
            [range(n) for n in self._posterior.scales.shape], names=["chain", "draw"]
        )
        return pd.DataFrame(self._monitored, index, self._monitored_names)

    @property
    def divergences(self) -> int:
        return int(self._posterior.diverging.sum())

    @property
    def state_sizes(self) -> pd.Series[float]:
        return pd.Series(self._size_draws.mean(axis=0), self._states, name="size")

    def diagnostics(self) -> pd.DataFrame:
        """`r_hat` and the bulk effective sample size `ess` of each column of `draws`."""
        return pd.DataFrame(self._diagnostics.T.copy(), self._monitored_names, ["r_hat", "ess"])

    def importance(self, alpha: float = 0.05) -> pd.DataFrame:
        """Both measures' posterior means, with a credible interval for `importance`."""
        check_alpha(alpha)
        bounds = np.quantile(self._importance_draws[:, 0], [alpha / 2, 1 - alpha / 2], axis=0)
        terms = list(self._spec.design.tested_terms)
        return super().importance().join(pd.DataFrame(bounds.T, terms, ["conf_low", "conf_high"]))

    def summary(self, alpha: float = 0.05, terms: str | Sequence[str] | None = None) -> Summary:
        """States, coefficients and terms, with R-hat and ESS. Any trouble comes first."""
        facts = report.facts(self._spec, self._fit, self._posterior, self._diagnostics)
        tables, notes = self._overview(facts, alpha)
        if self.J > 1:
            listed, printed = self._layout(terms)
            tables += self._coefficient_tables(
                printed,
                lambda q, at: report.cells(
                    self._uncertainty.estimates(q, alpha), self._diagnostics[:, at], alpha
                ),
            )
            tables += [report.terms(self.importance(alpha).loc[listed], alpha)] if listed else []
            notes.insert(0, sections.reading_note(self._spec))
        return Summary(
            sections.title(self.J, "Bayesian PRESS"), tuple(tables), tuple(notes), self._alerts
        )

    def glance(self) -> pd.DataFrame:
        """One row that describes the fit."""
        row = {
            name: getattr(self, name)
            for name in ("nobs", "J", "prior_scale", "divergences", "converged")
        }
        return pd.DataFrame(
            [
                row
                | {"r_hat": np.nanmax(self._diagnostics[0]), "ess": np.nanmin(self._diagnostics[1])}
            ]
        )

    def to_arviz(self) -> Any:
        """The draws for ArviZ; unless the model was loaded, with log-likelihoods and responses."""
        chains, k = self._posterior.scales.shape, len(self.classes)
        coef, probs, scale = np.split(
            self._monitored, np.cumsum([len(self._labels), self.J * k]), axis=1
        )
        posterior = {
            "params": coef.reshape(*chains, self.J, -1),
            "state_probs": probs.reshape(*chains, self.J, k),
        }
        posterior |= {"prior_scale": scale.reshape(chains)} if scale.size else {}
        coords = {
            "state": self._states,
            "column": list(self._spec.design.column_names),
            "class": self.classes,
        }
        rows = None if self._held is None else self._problem.in_memory("to_arviz()")
        return checking.to_arviz(self._fit.mixture, self._posterior, posterior, coords, rows)

    def loo(self, *others: BayesResults) -> pd.DataFrame:
        """Leave-one-out expected log density by PSIS, for this and other fits of the same rows."""
        for other in others:
            if not isinstance(other, BayesResults):
                raise PressError(
                    f"loo() compares results of press_bayes, not {type(other).__name__}."
                )
            check_same_rows(self._sample, other._sample)
        models = [self, *others]
        table = checking.loo([m.to_arviz() for m in models if m._sample])
        return table.assign(formula=[m.formula for m in models], J=[m.J for m in models])[
            ["formula", "J", *table]
        ]

    def predictive_check(
        self, by: str | None = None, alpha: float = 0.05, seed: int = 0
    ) -> pd.DataFrame:
        """Observed class counts against those of replicated data, in groups.

        The groups are the levels of `by`, or its fifths if it is numeric; without it, fifths of the
        fitted probability. `pvalue` is two-sided.
        """
        check_alpha(alpha)
        check_whole("seed", seed, 0)
        sample = self._sample
        if by is None:
            column = self._by_row(None, self._mean, len(self.classes))[0][
                self._outputs[-1], sample.row_numbers
            ]
        else:
            column = sample.column(by)
        if isinstance(column, np.ndarray) and len(np.unique(column)) > 10:
            column = clean(pd.Series(pd.qcut(column, 5, duplicates="drop")), "by")
        groups = as_levels(column).observed()
        rows = self._problem.in_memory("predictive_check()")
        table = checking.predictive_counts(
            self._fit.mixture, self._posterior, rows, groups, alpha, seed
        )
        table.index = pd.MultiIndex.from_product(
            [list(groups.levels), self.classes], names=[by or "fitted", "class"]
        )
        return table[
            np.tile(np.isin(np.arange(len(self.classes)), self._outputs), len(groups.levels))
        ]

    def update(
        self, formula: str | None = None, data: object = None, **changes: Any
    ) -> BayesResults:
        """Sample again with changes, as in `update(J=4)`."""
        old = self._posterior.settings
        settings = replace(
            old, **{name: changes.pop(name) for name in vars(old) if name in changes}
        )
        check_keywords(
            "update",
            changes,
            [
                *vars(old),
                "J",
                "prior_scale",
                "standardize",
                "event",
                "weights",
                "seed",
                "n_jobs",
                "progress",
            ],
        )
        return self._of(*self._updated(formula, data, changes), settings)

    def validate(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise PressError("A Bayesian fit is not refitted to validate it. Use loo().")

    @property
    def _uncertainty(self) -> Draws:
        rows = 5000 if self._held is None else min(len(self._held.y), 50_000)
        return Draws(self._posterior.flat, None, self.J * rows)

    def _weights(self, block: Block) -> Array:
        return self._averaged(block, lambda _, w: w)

    def _mean(self, block: Block) -> Array:
        mixture = self._fit.mixture
        return self._averaged(
            block, lambda t, w: mixture.family.means(mixture.phi(t))[0].swapaxes(1, 2) @ w
        )

    def _averaged(self, block: Block, function: Callable[[Array, Array], Array]) -> Array:
        flat, step = self._posterior.flat, max(1, _BATCH_CELLS // (self.J * len(block.x)))
        batches = (flat[i : i + step] for i in range(0, len(flat), step))
        parts = (function(t, self._fit.mixture.weights(t, block)).sum(axis=0) for t in batches)
        return reduce(np.add, parts) / len(flat)

    @property
    def _cells_per_output(self) -> int:
        return len(self._posterior.flat)

    def _state_estimates(self, alpha: float) -> tuple[Estimates, Estimates]:
        means = quantities.state_means(self._fit.mixture, "share")
        return Draws.summarize(self._size_draws, alpha), self._uncertainty.estimates(means, alpha)

    @cached_property
    def _size_draws(self) -> Array:
        return self._uncertainty.values(self._sizes)

    @cached_property
    def _importance_draws(self) -> Array:
        """(draws, 2, terms), for some of the draws."""
        flat, terms = self._posterior.flat, list(self._spec.design.tested_terms.values())
        some = flat[:: max(1, len(flat) // _IMPORTANCE_DRAWS)]
        return np.array([importances(replace(self._fit, theta=t), self._rows, terms) for t in some])

    @cached_property
    def _importances(self) -> tuple[Array, Array]:
        states, risk = self._importance_draws.mean(axis=0)
        return states, risk

    @property
    def _monitored(self) -> Array:
        values, scales = self._uncertainty.values, self._posterior.scales.reshape(-1, 1)
        parts = [
            values(self._coefficients),
            values(quantities.state_means(self._fit.mixture, "share")),
        ]
        return np.hstack(parts + [scales] * (not np.isnan(scales[0, 0])))

    @property
    def _monitored_names(self) -> list[str]:
        probs = [f"{state}:P({label})" for state in self._states for label in self.classes]
        return [
            *self._labels,
            *probs,
            *["prior_scale"] * (not np.isnan(self._posterior.scales[0, 0])),
        ]

    @cached_property
    def _diagnostics(self) -> Array:
        from pressglm.bayes.convergence import diagnose

        return diagnose(self._monitored.reshape(*self._posterior.scales.shape, -1))

    @property
    def _alerts(self) -> tuple[str, ...]:
        return report.alerts(self._monitored_names, self._diagnostics, self.divergences)

    def _kept(self) -> dict[str, Any]:
        posterior = self._posterior
        packed = {
            "diverging": posterior.diverging.astype(int),
            "settings": plain(posterior.settings),
        }
        cached = {"sizes": self._size_draws, "importances": self._importance_draws}
        return {"posterior": plain(posterior) | packed, "diagnostics": self._diagnostics, **cached}

    def _restore(self, kept: dict[str, Any]) -> None:
        saved = kept["posterior"]
        settings, diverging = Settings(**saved["settings"]), saved["diverging"].astype(bool)
        self._posterior = Posterior(saved["thetas"], saved["scales"], diverging, settings)
        self._size_draws, self._importance_draws = kept["sizes"], kept["importances"]
        self._diagnostics = kept["diagnostics"]
