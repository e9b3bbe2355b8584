"""Size and power under sampling weights, clusters, counts and imputation, beside the GLM.

    python benchmarks/designs.py [RUNS [TEXT]]

Prints a Markdown table of docs/calibration.md. x has an effect, z has none, and w a small one.
"""

import sys
import warnings

import numpy as np
import pandas as pd
import statsmodels.api as sm
from joblib import Parallel, delayed
from markdown_table import markdown
from scipy import stats
from scipy.special import expit

from pressglm import pool, press

NAMES, IMPUTATIONS = ["x", "z", "w"], 10


def people(rng, n, small, luck=0.0, x=None):
    x = rng.normal(size=(n, 3)) if x is None else x
    risk = expit(x[:, 0] - 1 + small * x[:, 2] + luck)
    return pd.DataFrame(x, columns=NAMES).assign(y=rng.binomial(1, risk))


def weighted(draw):
    def study(rng):
        return people(rng, 1000, 0.3).assign(weight=draw(rng, 1000)), {"weights": "weight"}

    return study


def propensity(rng):
    """z is a treatment, confounded by x, which only the weights adjust for."""
    frame = people(rng, 1000, 0.25)
    chance = expit(1.2 * frame.x)
    frame["z"] = rng.binomial(1, chance)
    frame["weight"] = np.where(frame.z, 1 / chance, 1 / (1 - chance))
    return frame.assign(x=rng.normal(size=1000)), {"weights": "weight"}


def counts(rng):
    frame = people(rng, 60, 0).drop(columns="y")
    risk = expit(0.5 * frame.x - 1 + 0.25 * frame.w)
    events = rng.binomial(trials := rng.integers(20, 100, 60), rng.beta(9 * risk, 9 * (1 - risk)))
    return frame.assign(y=events, others=trials - events), {"cov_type": "robust"}


def clustered(sizes, shared, small, survey=False):
    """A share of the variance of z and w lies between the clusters, whose luck has an sd of 0.7."""

    def study(rng):
        site = np.repeat(np.arange(len(sizes)), sizes)
        x, own = rng.normal(size=(len(site), 3)), rng.normal(size=(len(sizes), 3))[site]
        x[:, 1:] = np.sqrt(1 - shared) * x[:, 1:] + np.sqrt(shared) * own[:, 1:]
        frame = people(rng, len(site), small, 0.7 * own[:, 0], x).assign(site=site)
        if not survey:
            return frame, {"cluster": "site"}
        frame = frame.assign(weight=rng.lognormal(9, 0.6, len(site)), layer=site // 2)
        return frame, {"cluster": "site", "strata": "layer", "weights": "weight"}

    return study


def imputed(rng):
    """x confounds z, and a third of it is missing, the more so after an event."""
    x = rng.normal(size=(500, 3))
    x[:, 1] = 0.6 * x[:, 0] + 0.8 * x[:, 1]
    frame = people(rng, 500, 0.28, x=x)
    lost = rng.random(500) < 0.27 + 0.2 * frame.y
    design = sm.add_constant(frame[["z", "w", "y"]]).to_numpy()
    fit, frames = sm.OLS(x[~lost, 0], design[~lost]).fit(), []
    for _ in range(IMPUTATIONS):
        sd = np.sqrt(fit.ssr / rng.chisquare(fit.df_resid))
        slopes = rng.multivariate_normal(fit.params, sd**2 * fit.normalized_cov_params)
        frames.append(frame.assign(x=np.where(lost, rng.normal(design @ slopes, sd), frame.x)))
    return frames, {}


UNEQUAL = [400, 200] + [8] * 38
STUDIES = {
    "lognormal weights of mean 1": weighted(lambda rng, n: rng.lognormal(-0.5, 1, n)),
    "weights from 5,000 to 40,000": weighted(lambda rng, n: rng.uniform(5000, 40000, n)),
    "inverse-propensity weights": propensity,
    "60 rows of beta-binomial counts": counts,
    "40 equal clusters": clustered([23] * 40, 1, 0.4),
    "12 clusters": clustered([60] * 12, 1, 0.8),
    "12 clusters, z varies within": clustered([60] * 12, 0.3, 0.35),
    "clusters of 400, 200 and 38 of 8": clustered(UNEQUAL, 1, 1.2),
    "the same, z varies within": clustered(UNEQUAL, 0.3, 0.5),
    "survey: 15 strata of 2 clusters": clustered([40] * 30, 0.5, 0.35, survey=True),
    "a third of a confounder imputed": imputed,
}


def logistic(frame, options):
    """The GLM's slopes, their sandwich variances, and their degrees of freedom.

    Clusters get CR2 and the degrees of freedom of Bell and McCaffrey, as in clubSandwich.
    """
    x, weight = sm.add_constant(frame[NAMES]).to_numpy(float), np.ones(len(frame))
    y = frame["y"].to_numpy(float)
    if "others" in frame:
        weight = y + frame["others"].to_numpy()
        y = y / weight
    elif "weights" in options:
        weight = frame["weight"].to_numpy() / frame["weight"].mean()
    fit = sm.GLM(y, x, sm.families.Binomial(), var_weights=weight).fit()
    if not options:
        return fit.params, fit.bse**2, np.full(4, np.inf)
    root = np.sqrt(weight * fit.mu * (1 - fit.mu))
    x, residual = x * root[:, None], weight * (y - fit.mu) / root
    bread, site = np.linalg.inv(x.T @ x), frame.get("site", frame.index).to_numpy()
    pulls, taken, own = [], [], []
    for rows in (np.flatnonzero(site == g) for g in np.unique(site)):
        left, sizes, _ = np.linalg.svd(x[rows] @ np.linalg.cholesky(bread), full_matrices=False)
        a = x[rows] @ bread
        a += left * ((1 - sizes**2) ** -0.5 - 1) @ (left.T @ a)
        pulls.append(residual[rows] @ a)
        taken.append(x[rows].T @ a)
        own.append((a**2).sum(axis=0))
    taken, df = np.array(taken), []
    for k, variances in enumerate(np.transpose(own)):
        matrix = np.diag(variances) - taken[..., k] @ bread @ taken[..., k].T
        df.append(matrix.trace() ** 2 / (matrix**2).sum())
    return fit.params, np.square(pulls).sum(axis=0), np.array(df)


def run(name, seed):
    warnings.simplefilter("ignore")
    data, options = STUDIES[name](np.random.default_rng(seed))
    if isinstance(data, list):
        res = pool([press("y ~ x + z + w", frame, n_jobs=1) for frame in data])
        slopes, within, _ = np.swapaxes([logistic(frame, {}) for frame in data], 0, 1)
        between = slopes.var(axis=0, ddof=1) * (1 + 1 / IMPUTATIONS)
        slope, variance = slopes.mean(axis=0), within.mean(axis=0) + between
        df = (IMPUTATIONS - 1) * (variance / between) ** 2
    else:
        response = "cbind(y, others)" if "others" in data else "y"
        res = press(f"{response} ~ x + z + w", data, n_jobs=1, **options)
        slope, variance, df = logistic(data, options)
    effects = res.effects(kind="odds")
    tests = {
        "drop1": res.drop1()["pvalue"].to_numpy(),
        "effects": effects["pvalue"].to_numpy(),
        "GLM": 2 * stats.t.sf(abs(slope) / np.sqrt(variance), df)[1:],
    }
    found = {f"{test} {k}": p[i] for test, p in tests.items() for i, k in ((1, "z"), (2, "w"))}
    return found | {"miss": np.log(effects["estimate"][1]), "their miss": slope[2]}


def study(name, runs, n_jobs=-1):
    """The GLM's calibrated power is at the level that gives it a size of 5%, if that is lower."""
    seeds = ([*name.encode(), i] for i in range(runs))
    each = pd.DataFrame(Parallel(n_jobs)(delayed(run)(name, seed) for seed in seeds))
    rate, level = (each < 0.05).mean(), min(each["GLM z"].quantile(0.05), 0.05)
    return {
        **{f"size, {test}": rate[f"{test} z"] for test in ("drop1", "effects", "GLM")},
        **{f"power, {test}": rate[f"{test} w"] for test in ("drop1", "effects")},
        "power, calibrated GLM": (each["GLM w"] < level).mean(),
        "bias / sd": each["miss"].mean() / each["miss"].std(),
        "RMSE / GLM's": np.sqrt((each["miss"] ** 2).sum() / (each["their miss"] ** 2).sum()),
    }


if __name__ == "__main__":
    runs, text = int(sys.argv[1]) if sys.argv[1:] else 1000, "".join(sys.argv[2:])
    rows = [
        {"study": name} | {key: f"{value:z.3f}" for key, value in study(name, runs).items()}
        for name in STUDIES
        if text in name
    ]
    print(markdown(pd.DataFrame(rows)))
