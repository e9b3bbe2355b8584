"""Simulated studies whose truth is known, for the calibration benchmark and its test."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

# Rows: intercept, x1, x2, x3. The effect of x2 is not monotone.
PRESS_COEF = np.array([(0, 0.5, -0.5), (-1.5, 0, 1.5), (0.8, -1.6, 0.8), (-0.4, 0, 0.4)])
PRESS_PROBS = {
    2: np.array([[0.95, 0.05], [0.6, 0.4], [0.1, 0.9]]),
    3: np.array([[0.85, 0.1, 0.05], [0.15, 0.7, 0.15], [0.05, 0.1, 0.85]]),
}
NUMERIC_STATES = {"gaussian": np.array([-1.5, 0, 2.0]), "poisson": np.array([0.5, 3.0, 9.0])}
LOGISTIC_COEF = np.array([[0, 0, 0, 0], [-1.5, 0.8, -0.5, 0.25], [-0.8, -0.4, 0.6, 0]]).T
NUMERIC = [f"x{i}" for i in range(1, 9)]
EXTRA = {"factor": ["factor1", "factor2"], "dummy": ["dummy1", "dummy2", "dummy3", "dummy4"]}
EXTRA["wide"] = [f"noise{i}" for i in range(200)]
OPTIONS = {
    "clustered": {"cluster": "site"},
    "gaussian": {"family": "gaussian"},
    "poisson": {"family": "poisson"},
    "kernel": {"state_probs": "kernel"},
    "lasso": {"l1": "cv"},
    "wide": {"l1": "cv"},
}
CLUSTER_SIZE = 10
SKEW = 0.7  # The sd of a skewed column's log.


@dataclass(frozen=True)
class Cell:
    """One kind of study.

    `twist` is "", "factor" (15 levels), "dummy" (5 rows), "rare" (5% events), "clustered",
    "gaussian", "poisson" (for which "logistic" means the GLM), "bayes", "bootstrap", "kernel",
    "lasso", or "wide" (the lasso, with 200 more columns). With `smooth`, every term is fitted as
    `s(x)`. If `skewed`, the columns are log-normal, and the truth holds for their logs.
    """

    truth: str
    n: int
    J: int | str = 3
    K: int = 2
    twist: str = ""
    smooth: bool = False
    skewed: bool = False

    @property
    def formula(self):
        return "y ~ " + " + ".join(NUMERIC + EXTRA.get(self.twist, []))

    @property
    def options(self):
        return {"J": self.J} | OPTIONS.get(self.twist, {})

    @property
    def null_terms(self):
        """The terms without an effect whose tests this cell is about."""
        return EXTRA.get(self.twist, NUMERIC[3:])

    def probabilities(self, frame):
        """The true class probabilities, (n, K), or a numeric response's mean, (n, 1)."""
        x = np.log(frame[NUMERIC[:3]]) / SKEW if self.skewed else frame[NUMERIC[:3]]
        x = np.column_stack([np.ones(len(frame)), x])
        if self.twist in NUMERIC_STATES:
            linear = x[:, 1:] @ [0.3, -0.2, 0.1] * (self.truth != "null")
            if self.truth == "neither":
                linear = 0.4 * np.sin(2 * x[:, 1]) + 0.2 * x[:, 2] * np.tanh(x[:, 3])
            mean = linear if self.twist == "gaussian" else np.exp(0.3 + 0.8 * linear)
            if self.truth == "press":
                mean = softmax(x @ PRESS_COEF, axis=1) @ NUMERIC_STATES[self.twist]
            return mean[:, None]
        if self.truth == "press":
            return softmax(x @ PRESS_COEF, axis=1) @ PRESS_PROBS[self.K]
        logits = x @ LOGISTIC_COEF[:, : self.K]
        if self.truth == "null":
            logits = np.tile(LOGISTIC_COEF[0, : self.K], (len(x), 1))
        elif self.truth == "neither":
            logits[:, 1] = -1.6 + np.sin(2 * x[:, 1]) + 0.7 * x[:, 2] * x[:, 3] + (x[:, 2] > 0)
        if self.twist == "rare":
            logits[:, 1] -= 1.45 if self.truth == "null" else 1.85
        return softmax(logits, axis=1)

    def draw(self, seed):
        """One study. x4 has no effect and correlates 0.7 with x1; x5 to x8 have none either."""
        rng = np.random.default_rng(seed)
        x = rng.normal(size=(self.n, len(NUMERIC)))
        site = np.arange(self.n) // CLUSTER_SIZE
        chance = rng.random(self.n)
        if self.twist == "clustered":
            # Sites share most of x4 to x8, and half their luck. Each row's own risk is unchanged.
            x[:, 3:] = 0.5 * x[:, 3:] + np.sqrt(0.75) * rng.normal(size=(self.n, 5))[site, :]
            chance = np.where(rng.random(self.n) < 0.5, rng.random(self.n)[site], chance)
        x[:, 3] = 0.7 * x[:, 0] + np.sqrt(0.51) * x[:, 3]
        frame = pd.DataFrame(np.exp(SKEW * x) if self.skewed else x, columns=NUMERIC)
        frame["site"] = site
        sizes = 1 / np.arange(3, 18)
        if self.twist == "wide":
            noise = pd.DataFrame(rng.normal(size=(self.n, 200)), columns=EXTRA["wide"])
            frame = pd.concat([frame, noise], axis=1)
        for i, name in enumerate(EXTRA.get(self.twist, [])):
            if self.twist == "factor":
                frame[name] = rng.choice(list("abcdefghijklmno"), self.n, p=sizes / sizes.sum())
            elif self.twist == "dummy":
                frame[name] = (np.arange(self.n) // 5 == i).astype(int)
        if self.twist in NUMERIC_STATES:
            mean = self.probabilities(frame)[:, 0]
            if self.truth == "press":
                weights = softmax(PRESS_COEF[0] + x[:, :3] @ PRESS_COEF[1:], axis=1)
                mean = NUMERIC_STATES[self.twist][
                    (chance[:, None] > weights.cumsum(axis=1)[:, :2]).sum(axis=1)
                ]
            return frame.assign(
                y=rng.normal(mean) if self.twist == "gaussian" else rng.poisson(mean)
            )
        frame["y"] = (chance[:, None] > self.probabilities(frame).cumsum(axis=1)[:, :-1]).sum(
            axis=1
        )
        return frame

    def slope(self, frame, name):
        """The true mean slope of the last class's probability."""
        above, below = (frame.assign(**{name: frame[name] + h}) for h in (1e-5, -1e-5))
        slope = (self.probabilities(above) - self.probabilities(below))[:, -1].mean() / 2e-5
        if (self.truth, name) == ("neither", "x2"):
            # A step adds its height times the density of the rows that stand at it.
            above, below = (self.probabilities(frame.assign(x2=h)) for h in (1e-9, -1e-9))
            slope += (above - below)[:, -1].mean() / np.sqrt(2 * np.pi)
        return slope


@dataclass(frozen=True)
class Treatment:
    """A study of the risk difference of a treatment `t`, fitted with all defaults.

    `effect` is its log odds ratio, and `other` that in the half of the rows with `g` = 1, if there
    are subgroups. The log odds of treatment are `confounding` times the scaled sum of the first
    `confounders` covariates, or with `bend` its square. With `smooth`, each covariate is an `s(x)`.
    """

    name: str
    n: int
    intercept: float
    effect: float
    slopes: tuple[float, float] = (0.8, -0.5)
    confounding: float = 0.0
    bend: bool = False
    other: float | None = None
    covariates: int = 10
    confounders: int = 1
    smooth: bool = False

    @property
    def formula(self):
        names = [f"x{i + 1}" for i in range(self.covariates)]
        return "y ~ " + " + ".join(["t", *([] if self.other is None else ["g"]), *names])

    def risks(self, frame):
        effect = self.effect if self.other is None else np.where(frame.g, self.other, self.effect)
        covariates = self.slopes[0] * self._driver(frame) + self.slopes[1] * frame.x2
        return expit(self.intercept + effect * frame.t + covariates)

    def draw(self, seed):
        rng = np.random.default_rng(seed)
        frame = pd.DataFrame(rng.normal(size=(self.n, self.covariates)))
        frame = frame.rename(columns=lambda i: f"x{i + 1}").assign(g=rng.integers(2, size=self.n))
        frame["t"] = rng.binomial(1, expit(self.confounding * self._driver(frame)))
        return frame.assign(y=rng.binomial(1, self.risks(frame)))

    def difference(self, frame):
        return (self.risks(frame.assign(t=1)) - self.risks(frame.assign(t=0))).mean()

    def _driver(self, frame):
        total = frame.iloc[:, : self.confounders].sum(axis=1) / np.sqrt(self.confounders)
        return total**2 - 1 if self.bend else total


def large_study(n, seed=0):
    """Ten numeric and three text columns under a three-state truth."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(n, 10))).add_prefix("x")
    for name, count in (("a", 3), ("b", 5), ("c", 8)):
        levels = pd.Series([f"{name}{i}" for i in range(count)])
        frame[name] = levels.array.take(rng.integers(count, size=n))
    drivers = (
        frame.x0 + 0.5 * (frame.a == "a1"),
        frame.x1 + 0.3 * frame.x4,
        frame.x2 + (frame.b == "b2"),
    )
    weights = softmax(np.column_stack([np.ones(n), *drivers]) @ PRESS_COEF, axis=1)
    return frame.assign(y=rng.binomial(1, weights @ PRESS_PROBS[2][:, 1]))


def boosting_study(n, bent, seed=0):
    """Nine numbers and three factors. The truth is logistic, or `bent` and with interactions."""
    rng = np.random.default_rng([n, seed])
    f = pd.DataFrame(rng.normal(size=(n, 9))).add_prefix("x")
    for name, levels in {"a": 3, "b": 5, "c": 8}.items():
        f[name] = pd.Categorical(rng.integers(levels, size=n))
    logit = -1 + 0.8 * f.x0 - 0.5 * f.x1 + 0.3 * f.x2 + 0.5 * (f.a == 1) - 0.4 * (f.b == 2)
    if bent:
        logit += 0.7 * f.x0 * f.x3 + 0.8 * (abs(f.x4) - 0.8) + 0.6 * f.x2 * (f.a == 2)
    return f.assign(y=rng.binomial(1, expit(logit)))


def bent_study(levels=0, columns=0):
    """A bend in u, beside a factor of `levels` and some `columns` that are noise."""
    rng = np.random.default_rng(0)
    f = pd.DataFrame(rng.normal(size=(4000, 2)), columns=["x", "u"])
    f["y"] = rng.binomial(1, expit(f.x - 1 + 1.6 * (abs(f.u) - 0.8)))
    if levels:
        f["f"] = pd.Categorical(np.arange(4000) % levels)
    return pd.concat([f, pd.DataFrame(rng.normal(size=(4000, columns))).add_prefix("v")], axis=1)


def sparse_study(seed, n=300, p=2000):
    """Five strong logistic effects, v0 to v4, among p independent columns."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.normal(size=(n, p))).add_prefix("v")
    signal = frame.iloc[:, :5] @ np.array([1.5, -1.5, 1.5, -1.5, 1.5])
    return pd.concat([frame, (signal + rng.logistic(size=n) > 0).astype(int).rename("y")], axis=1)
