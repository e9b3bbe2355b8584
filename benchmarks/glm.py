"""The peer of the calibration study: statsmodels' GLM, with its tests of terms and its effects."""

import numpy as np
import patsy
import statsmodels.api as sm
from scipy import stats
from scipy.special import softmax


class Peer:
    """`kind` is "gaussian", "poisson" or a number of classes. A singular fit gives NaN."""

    def __init__(self, formula, frame, kind=2, **options):
        self.x, self.kind = patsy.dmatrix(formula.partition("~")[2], frame), kind
        models = {"gaussian": sm.OLS, "poisson": sm.Poisson, 2: sm.Logit}
        model = models.get(kind, sm.MNLogit)(frame["y"].to_numpy(), np.asarray(self.x))
        self.equations = 1 if isinstance(kind, str) else kind - 1
        try:
            fit = model.fit(**options) if kind == "gaussian" else model.fit(disp=0, **options)
            self.params, self.covariance = np.ravel(fit.params, "F"), np.asarray(fit.cov_params())
        except (np.linalg.LinAlgError, ValueError):
            self.params = np.full(self.equations * self.x.shape[1], np.nan)
            self.covariance = np.diag(self.params)

    def pvalue(self, term):
        """Wald's test of a whole term, jointly over the classes."""
        places = np.arange(len(self.params)).reshape(self.equations, -1)
        own = places[:, self.x.design_info.term_name_slices[term]].ravel()
        solved = np.linalg.solve(self.covariance[np.ix_(own, own)], self.params[own])
        return stats.chi2.sf(self.params[own] @ solved, len(own))

    def effect(self, name, is_slope, rows=slice(None)):
        """The mean slope, or 1 against 0, for the last class; and its error by the delta method."""
        above, below = np.array(self.x)[rows], np.array(self.x)[rows]
        k = self.x.design_info.column_names.index(name)
        above[:, k], below[:, k] = (above[:, k] + 1e-4, below[:, k] - 1e-4) if is_slope else (1, 0)
        (high, up), (low, down) = self._mean(above), self._mean(below)
        distance = 2e-4 if is_slope else 1
        gradient = (up - down) / distance
        return (high - low) / distance, np.sqrt(gradient @ self.covariance @ gradient)

    def _mean(self, x):
        eta = x @ self.params.reshape(self.equations, -1).T
        if self.kind == "gaussian":
            mean, slopes = eta[:, 0], np.ones_like(eta)
        elif self.kind == "poisson":
            mean, slopes = np.exp(eta[:, 0]), np.exp(eta)
        else:
            probs = softmax(np.column_stack([np.zeros(len(x)), eta]), axis=1)[:, 1:]
            mean, slopes = probs[:, -1], probs[:, -1:] * (np.eye(self.equations)[-1] - probs)
        return mean.mean(), (slopes.T @ x).ravel() / len(x)
