"""Bias, size, power and coverage with the tuning repeated in every run, beside the GLM.

    python benchmarks/calibration.py [--runs 500] [--only TEXT] [--keep FOLDER]

Prints the Markdown tables of docs/calibration.md.
"""

import argparse
import re
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from glm import Peer
from joblib import Parallel, delayed
from markdown_table import markdown
from truths import NUMERIC, NUMERIC_STATES, PRESS_COEF, PRESS_PROBS, Cell, Treatment

from pressglm import press, press_bayes

TRUTHS = ("null", "logistic", "press", "neither")
CELLS = [
    *(Cell(truth, 470, J="auto") for truth in TRUTHS),
    Cell("press", 200, J="auto"),
    Cell("press", 3000, J="auto"),
    Cell("logistic", 5000, J="auto"),
    Cell("press", 5000, J="auto"),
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
    Cell("press", 30_000, J="auto"),
    Cell("neither", 10_000, J="auto"),
    *(Cell(truth, 470, twist=family) for family in NUMERIC_STATES for truth in TRUTHS),
    *(Cell("press", n, twist=family) for family in NUMERIC_STATES for n in (200, 3000)),
    *(Cell(t, 470, "auto", twist=family) for family in NUMERIC_STATES for t in TRUTHS[1:]),
    Cell("press", 470, twist="bayes"),
    Cell("press", 470, twist="bootstrap"),
    Treatment("trial, 15 noise covariates", 600, -1.6, -0.72, (0, 0), covariates=15),
    Treatment("trial, 60 noise covariates", 300, -1.6, -0.72, (0, 0), covariates=60),
    Treatment("confounded", 200, -1.2, 0.8, confounding=1),
    Treatment("confounded, no effect", 600, -1.2, 0, confounding=1),
    Treatment("confounded, 4% events", 1000, -4.2, 0.9, confounding=1),
    Treatment("confounded through a square, no effect", 1000, -1, 0, confounding=1, bend=True),
    Treatment(
        "30 confounders among 90, no effect",
        400,
        0,
        0,
        (1.2, 0),
        1.2,
        covariates=90,
        confounders=30,
    ),
    Treatment("subgroups, no effect in one", 1000, -1.2, 0, other=1),
    Treatment("subgroups, no effect in either", 1000, -1.2, 0, other=0),
    *(Cell(truth, 470, "auto", smooth=True) for truth in TRUTHS),
    *(Cell("logistic", n, "auto", smooth=True) for n in (200, 3000)),
    Cell("neither", 3000, "auto", smooth=True),
    Cell("logistic", 470, smooth=True),
    Cell("logistic", 470, "auto", K=3, smooth=True),
    *(Cell("logistic", 470, "auto", twist=t, smooth=True) for t in ("clustered", "rare")),
    *(Cell("logistic", 470, "auto", 2, t, True, skewed=True) for t in ("", *NUMERIC_STATES)),
    *(
        Cell(truth, 470, "auto", twist=family, smooth=True)
        for family in NUMERIC_STATES
        for truth in ("logistic", "neither")
    ),
    Treatment("s(x), confounded", 200, -1.2, 0.8, confounding=1, smooth=True),
    Treatment("s(x), through a square", 1000, -1, 0, confounding=1, bend=True, smooth=True),
]
RISK_ROWS = 20
MISSES = ("miss", "se", "their miss", "their se")
SLOW = ("bayes", "bootstrap", "wide")  # These get two fifths of the runs.


def covered(low, high, truth):
    return float(np.mean((np.asarray(low) <= truth) & (truth <= np.asarray(high))))


def fitted(cell, text):
    """A formula or a term, as the cell fits it."""
    return re.sub(r"x\d+", r"s(\g<0>)", text) if cell.smooth else text


def run(cell, seed):
    """What one simulated study estimates, rejects at 5% and covers at 95%."""
    with warnings.catch_warnings(action="ignore"):  # Short chains and separated GLMs both warn.
        return (run_treatment if isinstance(cell, Treatment) else run_cell)(cell, cell.draw(seed))


def run_treatment(cell, frame):
    res, peer = press(fitted(cell, cell.formula), frame, n_jobs=1), Peer(cell.formula, frame)
    if cell.other is None:
        return misses(
            "t", cell.difference(frame), res.effects("t").iloc[0], peer.effect("t", False)
        )
    effects = res.effects("t", by="g")
    found = {"p_interaction": effects["p_interaction"][0] < 0.05}
    for g, rows in frame.groupby("g"):
        theirs = peer.effect("t", False, rows.index)
        found |= misses(f"g{g}", cell.difference(rows), effects.iloc[g], theirs)
    return found


def run_cell(cell, frame):
    if cell.twist == "bayes":
        settings = {"chains": 2, "draws": 250, "warmup": 250, "target_accept": 0.9, "n_jobs": 1}
        res = press_bayes(cell.formula, frame, cell.J, **settings)
    else:
        res = press(fitted(cell, cell.formula), frame, **cell.options, n_jobs=1)
    if cell.twist == "bootstrap":
        res = res.bootstrap(50, n_jobs=1)
    peer = None if cell.twist == "wide" else peer_of(cell, frame)
    found = {} if cell.twist in ("bayes", "bootstrap") else tests(cell, res, peer)
    effects = res.effects(NUMERIC[:4]).groupby("variable").tail(1).set_index("variable")
    for name in NUMERIC[:4]:
        theirs = peer.effect(name, True) if peer else (np.nan, np.nan)
        found |= misses(name, cell.slope(frame, name), effects.loc[name], theirs)
    if cell.twist == "dummy":
        found["effects"] = (res.effects(cell.null_terms)["pvalue"] < 0.05).mean()
    has_intervals = cell.truth != "neither" and cell.twist not in ("kernel", "lasso", "wide")
    return found | (coverage(cell, frame, res) if has_intervals else {})


def peer_of(cell, frame):
    """Overdispersed counts get a sandwich."""
    options = {"cov_type": "HC0"} if (cell.twist, cell.truth) == ("poisson", "press") else {}
    if cell.twist == "clustered":
        options = {"cov_type": "cluster", "cov_kwds": {"groups": frame["site"].to_numpy()}}
    kind = cell.twist if cell.twist in NUMERIC_STATES else cell.K
    return Peer(cell.formula, frame, kind, **options)


def misses(name, truth, ours, theirs):
    """How far an effect is from the truth, and its standard error: ours, then the GLM's."""
    values = ours["estimate"] - truth, ours["std_error"], theirs[0] - truth, theirs[1]
    return {f"{what} {name}": v for what, v in zip(MISSES, values, strict=True)}


def tests(cell, res, peer):
    nulls, terms = cell.null_terms, res.wald_test_terms()["pvalue"]
    terms = terms.rename({fitted(cell, name): name for name in NUMERIC})
    # Sample splitting tests only the terms that its first half chose.
    found = {"terms": (terms[nulls].dropna() < 0.05).mean()}
    if "l1" not in cell.options and not cell.smooth:
        z = res.pvalues
        found["z"] = (z[z.index.str.startswith(tuple(nulls))] < 0.05).to_numpy().mean()
    if peer:
        found["GLM"] = np.mean([peer.pvalue(term) < 0.05 for term in nulls])
    if cell.truth == "null":
        return found | {"overall": "no signal" not in res.summary().tables[0].rows[0][1]}
    for name in ("x2", "x3"):
        found[name] = terms[name] < 0.05
        found |= {f"{name} GLM": peer.pvalue(name) < 0.05} if peer else {}
    return found


def coverage(cell, frame, res):
    risks = res.get_prediction(frame[:RISK_ROWS]).summary_frame()
    low, high = risks["mean_ci_lower"].to_numpy(), risks["mean_ci_upper"].to_numpy()
    truth = cell.probabilities(frame[:RISK_ROWS])
    truth = truth[:, -1] if cell.K == 2 else truth
    found = {"risks": covered(low, high, truth), "risks width": np.mean(high - low)}
    if cell.truth == "press" and cell.J == 3 and not cell.smooth:
        names = ["Intercept", *NUMERIC[:3]]
        bounds = res.conf_int().loc[[f"state{j}:{name}" for name in names for j in (1, 2, 3)]]
        states = res.state_table().query("quantity.str.match('P|mean')")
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
    runs = args.runs * 2 // 5 if getattr(cell, "twist", "") in SLOW else args.runs
    if args.keep is None:
        return study(cell, runs, args.first_seed)
    path = args.keep / ("-".join(map(str, [*vars(cell).values(), runs, args.first_seed])) + ".csv")
    if not path.exists():
        args.keep.mkdir(parents=True, exist_ok=True)
        study(cell, runs, args.first_seed).to_csv(path, index=False)
    return pd.read_csv(path)


def accuracy(runs):
    """Over a cell's effects: the largest bias, the range of coverage, and ratios to the GLM."""
    miss, se, their_miss, their_se = (runs.filter(regex=f"^{what} ").to_numpy() for what in MISSES)
    covers, known = (abs(miss) < 1.96 * se).mean(axis=0), np.isfinite(their_se).all(axis=1)
    found = {
        "bias / sd": f"{max(miss.mean(axis=0) / miss.std(axis=0), key=abs):z.2f}",
        "coverage": " to ".join(dict.fromkeys(f"{v:.3f}" for v in (covers.min(), covers.max()))),
    }
    if not known.any():
        return found
    miss, se, their_miss, their_se = (a[known] for a in (miss, se, their_miss, their_se))
    return found | {
        "error / GLM's": f"{np.median(se / their_se, axis=0).max():.2f}",
        "RMSE / GLM's": f"{np.sqrt((miss**2).sum(0) / (their_miss**2).sum(0)).max():.2f}",
        "GLM's bias / sd": f"{max(their_miss.mean(axis=0) / their_miss.std(axis=0), key=abs):z.2f}",
        "GLM's coverage": f"{(abs(their_miss) < 1.96 * their_se).mean(axis=0).min():.3f}",
    }


def report(results):
    treatments = [
        {"study": cell.name, "N": cell.n} | accuracy(runs) | entries(runs, ["p_interaction"])
        for cell, runs in results.items()
        if isinstance(cell, Treatment)
    ]
    tables = {
        "Slopes": accuracy,
        "Size": partial(entries, names=["terms", "GLM", "z", "overall", "effects"]),
        "Power": partial(entries, names=["x2", "x2 GLM", "x3", "x3 GLM"]),
        "Coverage": partial(
            entries, names=["risks", "risks width", "coefs", "coefs width", "states"]
        ),
    }
    print(f"\n### Treatment effects\n\n{markdown(pd.DataFrame(treatments).fillna(''))}")
    for title, figures in tables.items():
        rows = [
            {"truth": cell.truth, "N": cell.n, "J": cell.J, "K": cell.K, "twist": label(cell)} | own
            for cell, runs in results.items()
            if isinstance(cell, Cell) and (own := figures(runs))
        ]
        print(f"\n### {title}\n\n{markdown(pd.DataFrame(rows).fillna(''))}")


def label(cell):
    return ", ".join(filter(None, ["s(x)" * cell.smooth, "skewed" * cell.skewed, cell.twist]))


def entries(runs, names):
    """Median widths, and means with their Monte Carlo errors in thousandths."""
    return {
        name: f"{runs[name].median():.3f}"
        if name.endswith("width")
        else f"{runs[name].mean():.3f} ({runs[name].sem() * 1000:.0f})"
        for name in names
        if name in runs
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=500)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--only", default="", help="run the cells whose repr holds this text")
    parser.add_argument("--keep", type=Path, help="a folder of finished cells, to resume from")
    args = parser.parse_args()
    chosen = [cell for cell in CELLS if args.only in repr(cell)]
    report({cell: kept_study(cell, args) for cell in chosen})
