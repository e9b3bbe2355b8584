"""Size, power and coverage with the tuning repeated in every run, beside logistic regression.

    python benchmarks/calibration.py [--runs 500] [--only TEXT] [--keep FOLDER]

Prints the Markdown tables of docs/calibration.md.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import patsy
import statsmodels.api as sm
from joblib import Parallel, delayed
from markdown_table import markdown
from scipy import stats
from truths import NUMERIC, NUMERIC_STATES, PRESS_COEF, PRESS_PROBS, Cell

from pressglm import press, press_bayes

TRUTHS = ("null", "logistic", "press", "neither")
CELLS = [
    *(Cell(truth, 470, J="auto") for truth in TRUTHS),
    Cell("press", 200, J="auto"),
    Cell("press", 3000, J="auto"),
    Cell("logistic", 470, J="auto", K=3),
    Cell("press", 470, J="auto", K=3),
    *(Cell(truth, n) for truth in TRUTHS for n in (200, 470, 3000)),
    *(Cell(truth, 470, J=5) for truth in TRUTHS),
    Cell("press", 3000, J=5),
    *(Cell(truth, 470, K=3) for truth in TRUTHS),
    Cell("press", 200, K=3),
    Cell("press", 3000, K=3),
    Cell("press", 470, J=5, K=3),
    *(
        Cell(truth, 470, twist=twist)
        for twist in ("factor", "dummy", "clustered")
        for truth in ("logistic", "press")
    ),
    Cell("press", 470, K=3, twist="factor"),
    *(Cell("logistic", 200, twist=twist) for twist in ("factor", "dummy", "clustered", "rare")),
    Cell("null", 470, twist="rare"),
    Cell("logistic", 470, twist="rare"),
    Cell("logistic", 3000, twist="rare"),
    Cell("press", 470, twist="kernel"),
    Cell("logistic", 470, J=2, twist="lasso"),
    Cell("logistic", 470, J=2, twist="wide"),
    Cell("press", 20_000),
    *(Cell(truth, 470, twist=family) for family in NUMERIC_STATES for truth in TRUTHS),
    *(Cell("press", n, twist=family) for family in NUMERIC_STATES for n in (200, 3000)),
    Cell("press", 470, twist="bayes"),
]
RISK_ROWS = 20


def logistic_pvalues(cell, frame, terms):
    """Wald tests of whole terms, jointly over the classes. Overdispersed counts get a sandwich."""
    x = patsy.dmatrix(cell.formula.partition("~")[2], frame)
    columns, x, y = x.design_info.term_name_slices, np.asarray(x), frame["y"].to_numpy()
    options = {}
    if cell.twist == "clustered":
        options = {"cov_type": "cluster", "cov_kwds": {"groups": frame["site"].to_numpy()}}
    try:
        if cell.twist == "gaussian":
            fit = sm.OLS(y, x).fit()
        elif cell.twist == "poisson":
            fit = sm.Poisson(y, x).fit(
                disp=0, cov_type="HC0" if cell.truth == "press" else "nonrobust"
            )
        else:
            fit = (sm.Logit if cell.K == 2 else sm.MNLogit)(y, x).fit(disp=0, **options)
    except np.linalg.LinAlgError:
        return pd.Series(np.nan, terms)
    params, covariance = np.ravel(fit.params, order="F"), np.asarray(fit.cov_params())
    position = np.arange(len(params)).reshape(cell.K - 1, -1)
    found = {}
    for term in terms:
        own = position[:, columns[term]].ravel()
        statistic = params[own] @ np.linalg.solve(covariance[np.ix_(own, own)], params[own])
        found[term] = stats.chi2.sf(statistic, len(own))
    return pd.Series(found)


def covered(low, high, truth):
    return float(np.mean((np.asarray(low) <= truth) & (truth <= np.asarray(high))))


def run(cell, seed):
    """What one simulated study rejects at 5% and covers at 95%."""
    frame, nulls = cell.draw(seed), cell.null_terms
    if cell.twist == "bayes":
        with warnings.catch_warnings(action="ignore"):  # Chains this short seldom reach R-hat 1.01.
            settings = {"chains": 2, "draws": 250, "warmup": 250, "target_accept": 0.9, "n_jobs": 1}
            return coverage(cell, frame, press_bayes(cell.formula, frame, cell.J, **settings))
    res = press(cell.formula, frame, **cell.options, n_jobs=1)
    drop1 = res.drop1()["pvalue"]
    if "l1" in cell.options:
        # Sample splitting tests only the terms that its first half chose.
        looked_at = drop1[nulls].dropna()
        return {
            "drop1": (looked_at < 0.05).mean(),
            "x2 drop1": drop1["x2"] < 0.05,
            "x3 drop1": drop1["x3"] < 0.05,
        }
    z = res.pvalues
    with warnings.catch_warnings(action="ignore"):
        logistic = logistic_pvalues(cell, frame, [*nulls, "x2", "x3"])
    found = {
        "drop1": (drop1[nulls] < 0.05).mean(),
        "Wald": (res.wald_test_terms()["pvalue"][nulls] < 0.05).mean(),
        "z": (z[z.index.str.startswith(tuple(nulls))] < 0.05).to_numpy().mean(),
        "logistic": (logistic[nulls] < 0.05).mean(),
    }
    if cell.truth != "null":
        for name in ("x2", "x3"):
            found |= {
                f"{name} drop1": drop1[name] < 0.05,
                f"{name} logistic": logistic[name] < 0.05,
            }
    if cell.truth != "neither":
        found |= coverage(cell, frame, res)
    return found


def coverage(cell, frame, res):
    effects = res.effects(NUMERIC[:4]).groupby("variable").tail(1)
    slopes = np.array([cell.slope(frame, name) for name in NUMERIC[:4]])
    risks = res.get_prediction(frame[:RISK_ROWS]).summary_frame()
    low, high = risks["mean_ci_lower"].to_numpy(), risks["mean_ci_upper"].to_numpy()
    truth = cell.probabilities(frame[:RISK_ROWS])
    found = {
        "effects": covered(effects["conf_low"], effects["conf_high"], slopes),
        "effects width": (effects["conf_high"] - effects["conf_low"]).mean(),
        "risks": covered(low, high, truth[:, -1] if cell.K == 2 else truth),
        "risks width": np.mean(high - low),
    }
    if cell.truth == "press" and cell.J == 3:
        names = ["Intercept", *NUMERIC[:3]]
        bounds = res.conf_int().loc[[f"state{j}:{name}" for name in names for j in (1, 2, 3)]]
        states = res.state_table().query("quantity not in ['size', 'sd']")
        outcomes = NUMERIC_STATES.get(cell.twist, PRESS_PROBS[cell.K].ravel())
        found |= {
            "coefs": covered(bounds[0], bounds[1], PRESS_COEF.ravel()),
            "coefs width": np.median(bounds[1] - bounds[0]),
            "states": covered(states["conf_low"], states["conf_high"], outcomes),
        }
    return found


def study(cell, runs, first_seed=0, n_jobs=-1):
    """A row for each run. Every cell has seeds of its own."""
    key = list(repr(cell).encode())
    seeds = ([*key, first_seed + i] for i in range(runs))
    return pd.DataFrame(Parallel(n_jobs)(delayed(run)(cell, seed) for seed in seeds)).astype(float)


def kept_study(cell, args):
    if args.keep is None:
        return study(cell, args.runs, args.first_seed)
    path = args.keep / (
        "-".join(map(str, [*vars(cell).values(), args.runs, args.first_seed])) + ".csv"
    )
    if not path.exists():
        args.keep.mkdir(parents=True, exist_ok=True)
        study(cell, args.runs, args.first_seed).to_csv(path, index=False)
    return pd.read_csv(path)


def report(results):
    """Means with their Monte Carlo standard errors, in three tables."""
    tables = {
        "Size": ["drop1", "Wald", "z", "logistic"],
        "Power": ["x2 drop1", "x2 logistic", "x3 drop1", "x3 logistic"],
        "Coverage": [
            *("coefs", "coefs width", "states", "effects", "effects width", "risks", "risks width")
        ],
    }
    for title, names in tables.items():
        rows = [
            {"truth": cell.truth, "N": cell.n, "J": cell.J, "K": cell.K, "twist": cell.twist}
            | {name: entry(runs[name]) if name in runs else "" for name in names}
            for cell, runs in results.items()
            if any(name in runs for name in names)
        ]
        print(f"\n### {title}\n\n{markdown(pd.DataFrame(rows))}")


def entry(values):
    if values.name.endswith("width"):
        return f"{values.median():.3f}"
    return f"{values.mean():.3f} ({values.sem() * 1000:.0f})"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=500)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--only", default="", help="run the cells whose repr holds this text")
    parser.add_argument("--keep", type=Path, help="a folder of finished cells, to resume from")
    args = parser.parse_args()
    chosen = [cell for cell in CELLS if args.only in repr(cell)]
    report({cell: kept_study(cell, args) for cell in chosen})
