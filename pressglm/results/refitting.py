"""The results that every kind of fit shares, with the methods that fit the model again."""

from __future__ import annotations

from collections import ChainMap
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pressglm.errors import PressError, check_choice, check_keywords
from pressglm.fitting.options import Options, check_whole
from pressglm.formula.sample import Request, caller_names
from pressglm.formula.update import updated
from pressglm.inference.validation import Contest
from pressglm.results.figures import Figures
from pressglm.results.validation import Validation
from pressglm.specification import Specification, pose


class Results(Figures):
    def _updated(
        self, formula: str | None, data: object, changes: dict[str, Any]
    ) -> tuple[Request, object, Options]:
        """The call that made this fit, with changes."""
        old, spec = self._sample.request, self._spec
        about_rows = ("event", "weights", "cluster")
        check_keywords("update", changes, [*vars(spec.options), *about_rows])
        for name in ("weights", "cluster"):
            by_position = not isinstance(getattr(old, name), str | pd.Series | None)
            if by_position and data is not None and name not in changes:
                raise PressError(f"{name} was given by position for the old rows. Pass it again.")
        request = replace(
            old,
            formula=spec.formula if formula is None else updated(spec.formula, formula),
            caller=ChainMap(dict(old.caller), dict(caller_names())),
            **{name: changes.pop(name) for name in about_rows if name in changes},
        )
        return (
            request,
            self._sample.table.frame if data is None else data,
            replace(spec.options, **changes),
        )

    def validate(
        self,
        method: str = "cv",
        *,
        folds: int = 10,
        repeats: int = 1,
        draws: int = 100,
        seed: int = 0,
        n_jobs: int | None = None,
        progress: bool | str | None = None,
    ) -> Validation:
        """Log-loss, Brier score, AUC and calibration slope on new rows, beside logistic regression.

        "cv" uses `repeats` of `folds`-fold cross-validation, and "bootstrap" corrects for optimism
        with `draws`. J and the penalty are chosen afresh each time, and clusters stay together.
        """
        check_choice("method", method, ("cv", "bootstrap"))
        for name, value, least in (
            ("folds", folds, 2),
            ("repeats", repeats, 1),
            ("draws", draws, 1),
        ):
            check_whole(name, value, least)
        options, logistic = self._spec.options, self._logistic_spec(default_penalty=True)
        entries = [
            (self._problem, replace(options, progress=False)),
            (pose(logistic, self._sample), logistic.options),
        ]
        contest = Contest(entries, options.running(seed, n_jobs, progress))
        if method == "cv":
            how = f"Cross-validation on {f'{repeats} x ' * (repeats > 1)}{folds} folds"
            outcome = contest.cross_validated(folds, repeats)
        else:
            how, outcome = (
                f"Optimism correction on {draws} resamples",
                contest.optimism_corrected(draws),
            )
        return Validation(how, outcome, self._problem.in_memory("validate()"), self._spec.response)

    def _logistic_spec(self, default_penalty: bool) -> Specification:
        """Logistic regression on the same terms: one state for each class."""
        self._need_classes(
            "A comparison with logistic regression", "Use log_density() on held-out rows."
        )
        k = len(self.classes)
        options = replace(
            self._spec.options,
            J=k,
            state_probs=np.eye(k),
            progress=False,
            hidden=None,
            entropy_penalty=0.0,
            df_penalty=0.0,
        )
        if default_penalty:
            options = replace(options, prior_scale="auto", l1=None, l2=None)
        return replace(self._spec, formula=f"logistic: {self.formula}", options=options)
