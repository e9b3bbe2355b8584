"""The default call under the truth of a GLM, beside that GLM, from 15 rows to 3,000.

    python benchmarks/glm_truths.py [RUNS [N ...]]

Prints a Markdown table of docs/calibration.md.
"""

import sys
import warnings
from itertools import product

import numpy as np
import pandas as pd
import statsmodels.api as sm
from joblib import Parallel, delayed
from markdown_table import markdown
from regression import negative_binomial
from scipy import stats

from pressglm import press

# name: (family, the mean count or the noise's sd, the steep slope, the dispersion)
TRUTHS = {
    "normal": ("gaussian", 1, 0.5, 0),
    "normal, steep": ("gaussian", 1, 10, 0),
    "counts near 2": ("poisson", 2, 0.3, 0),
    "counts near 5, steep": ("poisson", 5, 1, 0),
    "counts near 500": ("poisson", 500, 0.5, 0),
    "counts near 5, dispersion 0.1": ("poisson", 5, 0.3, 0.1),
    "counts near 5, dispersion 1": ("poisson", 5, 0.5, 1),
    "counts near 500, dispersion 0.2": ("poisson", 500, 1, 0.2),
}
SIZES = 15, 50, 300, 3000


def draw(truth, n, seed):
    """x1 is the steep slope, and x2 one of about 2.5 errors. x3 correlates with x1 and has none."""
    (family, level, steep, dispersion), rng = TRUTHS[truth], np.random.default_rng(seed)
    x = rng.normal(size=(n, 3))
    x[:, 2] = 0.7 * x[:, 0] + np.sqrt(0.51) * x[:, 2]
    frame = pd.DataFrame(x, columns=["x1", "x2", "x3"])
    if family == "gaussian":
        slopes = np.array([steep, 2.5 * level / np.sqrt(n), 0])
        return frame.assign(y=rng.normal(x @ slopes, level)), slopes
    slopes = np.array([steep, 2.5 * np.sqrt((1 / level + dispersion) / n), 0])
    rate = level * np.exp(x @ slopes)
    rate = rng.gamma(1 / dispersion, rate * dispersion) if dispersion else rate
    return frame.assign(y=rng.poisson(rate)), slopes


def run(truth, n, seed):
    """The peer is least squares, the Poisson GLM, or under dispersion the negative binomial's t."""
    warnings.simplefilter("ignore")
    (family, *_, dispersion), (frame, slopes) = TRUTHS[truth], draw(truth, n, seed)
    res, x = press("y ~ .", frame, family=family, n_jobs=1), sm.add_constant(frame.iloc[:, :3])
    effects = res.effects(kind="difference" if family == "gaussian" else "ratio")
    ends = effects[["estimate", "conf_low", "conf_high"]].to_numpy().T
    value, low, high = ends if family == "gaussian" else np.log(ends)
    if family == "gaussian":
        theirs = (glm := sm.OLS(frame["y"], x).fit()).pvalues
    elif dispersion:
        glm = negative_binomial(x, frame["y"], None)[0]
        theirs = 2 * stats.t.sf(abs(glm.tvalues) * np.sqrt(1 - 4 / n), n - 4)
    else:
        theirs = (glm := sm.GLM(frame["y"], x, sm.families.Poisson()).fit()).pvalues
    ours, theirs = res.drop1()["pvalue"].to_numpy() < 0.05, np.asarray(theirs)[1:] < 0.05
    covered = {f"covers {k}": low[k] <= slopes[k] <= high[k] for k in range(3)}
    misses = {"miss": value[0] - slopes[0], "their miss": glm.params.iloc[1] - slopes[0]}
    tests = {"size": ours[2], "GLM's size": theirs[2], "power": ours[1], "GLM's power": theirs[1]}
    return covered | misses | tests | {"J = 1": res.J == 1}


def study(truth, n, runs, n_jobs=-1):
    seeds = ([*truth.encode(), n, i] for i in range(runs))
    each = pd.DataFrame(Parallel(n_jobs)(delayed(run)(truth, n, seed) for seed in seeds))
    mean = each.mean()
    return {
        "coverage": mean.filter(like="covers").mean(),
        "least coverage": mean.filter(like="covers").min(),
        "bias / sd": mean["miss"] / each["miss"].std(),
        "RMSE / GLM's": np.sqrt((each["miss"] ** 2).sum() / (each["their miss"] ** 2).sum()),
        **mean[["size", "GLM's size", "power", "GLM's power", "J = 1"]],
    }


if __name__ == "__main__":
    runs, rows = int(sys.argv[1]) if sys.argv[1:] else 500, []
    for truth, n in product(TRUTHS, [*map(int, sys.argv[2:])] or SIZES):
        found = study(truth, n, runs if n < 1000 else runs // 2)
        rows.append({"truth": truth, "N": n} | {name: f"{v:z.3f}" for name, v in found.items()})
    print(markdown(pd.DataFrame(rows)))
