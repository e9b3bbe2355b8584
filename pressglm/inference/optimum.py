"""The uncertainty of a fit that is one optimum, and what every kind of inference must offer."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from pressglm.arrays import Array
from pressglm.fitting.problem import Fit
from pressglm.inference.analysis import Analysis
from pressglm.inference.findings import Findings
from pressglm.inference.uncertainty import Delta, Estimates, Quantity
from pressglm.inference.unshrunk import Unshrunk
from pressglm.model.mixture import Mixture


class Inference(Protocol):
    """An optimum with its Hessian, a posterior, or bootstrap refits."""

    @property
    def thetas(self) -> Array:
        """The models that a prediction averages over, (M, n_params)."""

    @property
    def sizes(self) -> Array:
        """P(s_j), (J,)."""

    @property
    def importances(self) -> Array:
        """Each term's importance to the states and to the prediction, (2, terms)."""

    @property
    def assigned(self) -> Array | None:
        """See `quantities.assignment`. A file of format 1 has none."""

    @property
    def unshrunk(self) -> Unshrunk | None:
        """The model that serves every variable's effects, if there is one."""

    def estimates(self, quantity: Quantity, alpha: float, quick: bool = False) -> Estimates:
        """With `quick`, only the errors that need no further pass over the rows."""

    def risks(self, of: Callable[[Mixture], Quantity], alpha: float) -> Estimates:
        """Estimates of predictions, which mean the same whatever the states are."""

    def size_estimates(self, alpha: float) -> Estimates: ...


@dataclass(frozen=True, eq=False)
class PointEstimates:
    """One fit, and what the rows show of it (`Analysis`) or showed (`Findings`)."""

    fit: Fit
    findings: Analysis | Findings

    @property
    def thetas(self) -> Array:
        return self.fit.theta[None]

    @property
    def sizes(self) -> Array:
        return self.findings.sizes

    @property
    def importances(self) -> Array:
        return self.findings.importances

    @property
    def assigned(self) -> Array | None:
        return self.findings.assigned

    @property
    def unshrunk(self) -> Unshrunk | None:
        return self.findings.unshrunk


@dataclass(frozen=True, eq=False)
class Optimum(PointEstimates):
    """Errors by the delta method."""

    def estimates(self, quantity: Quantity, alpha: float, quick: bool = False) -> Estimates:
        covariance = self.findings.covariance if quick else self.findings.on_demand
        return Delta(self.fit.theta, covariance).estimates(quantity, alpha)

    def risks(self, of: Callable[[Mixture], Quantity], alpha: float) -> Estimates:
        """Too few states bias a risk. Where J was chosen, intervals span the next J's too."""
        own = self.estimates(of(self.fit.mixture), alpha)
        if (richer := self.findings.richer) is None:
            return own
        other = Delta(richer.fit.theta, richer.covariance).estimates(of(richer.fit.mixture), alpha)
        return replace(own, low=np.fmin(own.low, other.low), high=np.fmax(own.high, other.high))

    def size_estimates(self, alpha: float) -> Estimates:
        sizes = Quantity(lambda _: self.sizes[None], lambda _: self.findings.size_jacobian, "share")
        return self.estimates(sizes, alpha, quick=True)
