"""The options of a fit, checked once for every entry point."""

from __future__ import annotations

from dataclasses import dataclass, replace
from numbers import Integral, Real
from typing import Any

import numpy as np

from pressglm import limits
from pressglm.errors import PressError, check_choice
from pressglm.model.distributions import BY_NAME
from pressglm.model.numeric import NumericFamily


@dataclass(frozen=True, eq=False)
class Options:
    """See `press` for their meanings."""

    J: Any = "auto"
    prior_scale: Any = "auto"
    l1: Any = None
    l2: Any = None
    state_probs: Any = "free"
    standardize: bool = True
    cov_type: str = "hessian"
    seed: int = 0
    n_jobs: int | None = None
    progress: bool | str = "auto"
    family: Any = None
    hidden: Any = None
    entropy_penalty: float = 0.0
    df_penalty: float = 0.0
    linear: bool | None = None
    average: int = 1

    def __post_init__(self) -> None:
        if not is_word(self.J, "auto"):
            check_whole("J", self.J, 1, "or 'auto'")
            limits.check(self.J, limits.STATES, "J", "Use fewer states.")
        if not is_word(self.prior_scale, "auto") and not (
            is_number(self.prior_scale) and 1e-8 <= self.prior_scale <= 1e8
        ):
            raise PressError(
                f"prior_scale must be 'auto' or a number from 1e-8 to 1e8, not "
                f"{self.prior_scale!r}. For no prior at all, pass l1=0, l2=0."
            )
        for name, value in (("l1", self.l1), ("l2", self.l2)):
            if value is not None and not (
                is_word(value, "cv") or (is_number(value) and value >= 0)
            ):
                raise PressError(f"{name} must be 'cv' or a number from 0 up, not {value!r}.")
        if self.elastic and not is_word(self.prior_scale, "auto"):
            raise PressError("l1 and l2 take the place of prior_scale. Give one or the other.")
        if isinstance(self.state_probs, str):
            check_choice("state_probs", self.state_probs, ("free", "kernel"))
        if not isinstance(self.standardize, bool | np.bool_):
            raise PressError(f"standardize must be True or False, not {self.standardize!r}.")
        check_choice("cov_type", self.cov_type, ("hessian", "robust"))
        check_whole("seed", self.seed, 0)
        if self.n_jobs is not None and self.n_jobs != -1:
            check_whole("n_jobs", self.n_jobs, 1, "or None for all cores")
        if not isinstance(self.progress, bool) and not is_word(self.progress, "auto"):
            raise PressError(f"progress must be True, False or 'auto', not {self.progress!r}.")
        if self.family is not None and not is_word(self.family, "binomial"):
            if not (isinstance(self.family, type) and issubclass(self.family, NumericFamily)):
                check_choice("family", self.family, [*BY_NAME, "binomial"])
            if not is_word(self.state_probs, "free"):
                raise PressError(f"state_probs is for classes, not for family={self.family!r}.")
        self._check_network()
        self._check_average()
        if not isinstance(self.linear, bool | np.bool_ | None):
            raise PressError(f"linear must be True or False, not {self.linear!r}.")
        if self.linear and not self.has_linear_part:
            raise PressError(
                "linear=True needs a numeric family, and takes no l1, l2 or hidden. Drop one of "
                "those options."
            )

    def _check_network(self) -> None:
        for name in ("entropy_penalty", "df_penalty"):
            if not is_number(value := getattr(self, name)) or value < 0:
                raise PressError(f"{name} must be a number from 0 up, not {value!r}.")
            if value and self.hidden is None:
                raise PressError(f"{name} is for a neural state map. Pass hidden= too.")
        if self.hidden is None:
            return
        if not isinstance(self.hidden, tuple | list) or not self.hidden:
            raise PressError(
                f"hidden must list the layers' widths, as in (64, 32), not {self.hidden!r}."
            )
        for width in self.hidden:
            check_whole("Each width in hidden", width, 1)
        if self.cross_validated or self.kernel or self.cov_type != "hessian":
            raise PressError(
                "A neural state map takes no 'cv', 'kernel' or cov_type. Drop that option."
            )

    def _check_average(self) -> None:
        check_whole("average", self.average, 1)
        limits.check(self.average, limits.AVERAGED_FITS, "average", "Eight fits gain the most.")
        if self.average == 1:
            return
        if self.elastic or self.hidden or not is_word(self.state_probs, "free"):
            raise PressError("average takes no l1, l2, state_probs or hidden. Drop that option.")
        if self.cov_type != "hessian":
            raise PressError("An average of fits has no standard errors. Drop cov_type.")

    def running(self, seed: int, n_jobs: int | None, progress: bool | str | None) -> Options:
        """The options of a resampling method, which default to the fit's."""
        n_jobs = self.n_jobs if n_jobs is None else n_jobs
        progress = self.progress if progress is None else progress
        return replace(self, seed=seed, n_jobs=n_jobs, progress=progress)

    @property
    def numeric(self) -> type[NumericFamily] | None:
        """The class that `family` stands for; None for classes."""
        return None if self.family == "binomial" else BY_NAME.get(self.family, self.family)

    @property
    def has_linear_part(self) -> bool:
        plain = self.hidden is None and (self.unpenalized or not self.elastic)
        return self.numeric is not None and plain and (self.linear is None or bool(self.linear))

    @property
    def has_coefficients(self) -> bool:
        """Whether there is a B. A network has none, and nor has an average of fits."""
        return self.hidden is None and self.average == 1

    @property
    def elastic(self) -> bool:
        """Whether eq. 23 replaces the prior."""
        return self.l1 is not None or self.l2 is not None

    @property
    def cross_validated(self) -> bool:
        return "cv" in (self.l1, self.l2)

    @property
    def kernel(self) -> bool:
        return is_word(self.state_probs, "kernel")

    @property
    def unpenalized(self) -> bool:
        return self.elastic and not self.l1 and not self.l2


def is_word(value: object, word: str) -> bool:
    return isinstance(value, str) and value == word


def is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and abs(float(value)) < np.inf


def check_whole(name: str, value: Any, least: int, otherwise: str = "") -> None:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < least:
        wanted = f"a whole number from {least} up {otherwise}".rstrip()
        raise PressError(f"{name} must be {wanted}, not {value!r}.")


def check_alpha(alpha: Any) -> None:
    if not is_number(alpha) or not 0 < alpha < 1:
        raise PressError(f"alpha must lie between 0 and 1 (0.05 gives 95%), not {alpha!r}.")
