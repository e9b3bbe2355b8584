"""What a report needs from the rows, as plain data that a model keeps when its rows are gone."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from pressglm.arrays import Array
from pressglm.fitting.problem import Fit
from pressglm.inference.covariance import Covariance
from pressglm.inference.effects import Line
from pressglm.inference.unshrunk import Unshrunk


@dataclass(frozen=True)
class Plan:
    """What the size of a fit allows.

    A `large` one has no dense Hessian, but perhaps `solves` for the errors that are asked of it.
    A crowded lasso `splits` its rows to test terms. A summary shows tests if they are `quick`.
    """

    large: bool
    solves: bool
    splits: bool
    quick: bool

    @property
    def has_tests(self) -> bool:
        return self.solves or not self.large


@dataclass(frozen=True, eq=False)
class Richer:
    """The fit with one more state than was chosen, and its covariance."""

    fit: Fit
    covariance: Covariance


@dataclass(frozen=True, eq=False)
class Findings:
    """`Analysis` has the same names, describes them, and computes each on first use."""

    plan: Plan
    llnull: float
    sizes: Array
    size_jacobian: Array | None
    importances: Array
    dispersion: float | None
    covariance: Covariance
    richer: Richer | None
    term_tests: Array | None
    overall_test: Array | None
    assigned: Array | None
    unshrunk: Unshrunk | None
    effects: tuple[Line, ...]

    @property
    def on_demand(self) -> Covariance:
        return self.covariance

    def effects_of(self, terms: Sequence[str]) -> tuple[Line, ...]:
        return self.effects

    def kept(self) -> Findings:
        return self
