"""Speed beside the peers, and the time and peak memory of each public feature.

    python benchmarks/speed.py [GROUP ...]

Prints the Markdown tables of docs/speed.md. Run it on an idle machine.
"""

import subprocess
import sys
import tempfile
import time
import warnings
from dataclasses import replace
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
import patsy
import statsmodels.formula.api as smf
from markdown_table import markdown
from sklearn.linear_model import LogisticRegression, LogisticRegressionCV
from sklearn.metrics import log_loss
from timing import peak_bytes, seconds
from truths import bent_study, boosting_study, large_study, sparse_study

from pressglm import datasets, load, press
from pressglm.fitting.newton import newton
from pressglm.formula.sample import Request, read_sample
from pressglm.sklearn import PressClassifier

SMALL = "died ~ tumor_size + smoking"
LARGE = "y ~ " + " + ".join([*(f"x{i}" for i in range(10)), "a", "b", "c"])


def race(work, ours, peer, theirs):
    """A row of the table. `theirs` is a call, or seconds measured already."""
    mine, other = seconds(ours), seconds(theirs) if callable(theirs) else theirs
    return {
        "work": work,
        "seconds": f"{mine:.3g}",
        "peer": peer,
        "peer's seconds": f"{other:.3g}",
        "ratio": f"{mine / other:.2f}",
    }


def small():
    frame = datasets.load_surgery()
    yield race(
        "surgery call, J = 3, with tuning and summary",
        lambda: press(SMALL, frame, J=3).summary(),
        "`smf.logit` and `summary`",
        lambda: smf.logit(SMALL, frame).fit(disp=0).summary(),
    )
    ours, theirs = (
        partial(subprocess.run, [sys.executable, "-c", f"import {name}"], check=True)
        for name in ("pressglm", "statsmodels.formula.api")
    )
    yield race("start Python and import", ours, "`statsmodels.formula.api`", theirs)


def tall():
    from glum import GeneralizedLinearRegressor

    frame = large_study(1_000_000)

    def glum():
        x = frame.drop(columns="y").astype(dict.fromkeys("abc", "category"))
        model = GeneralizedLinearRegressor(family="binomial", alpha=0, drop_first=True)
        model.fit(x, frame["y"]).coef_table(X=x, y=frame["y"])

    theirs, fit = seconds(glum), partial(press, LARGE, J=3)
    yield race(
        "1M rows, fit and standard errors", lambda: fit(frame).bse, "glum and `coef_table`", theirs
    )
    yield race(
        "1M rows, fit and summary", lambda: fit(frame).summary(), "glum and `coef_table`", theirs
    )
    tenth = frame[:100_000]
    yield race("1M rows, fit", lambda: fit(frame), "the same on 100,000", lambda: fit(tenth))
    res, logit = fit(tenth), smf.logit(LARGE, tenth).fit(disp=0)
    for name, rows in (("one row", frame[:1]), ("1M rows", frame)):
        yield race(
            f"predict, {name}",
            partial(res.predict, rows),
            "statsmodels",
            partial(logit.predict, rows),
        )
    yield race(
        "design, 1M rows",
        lambda: read_sample(Request(LARGE, {}), frame),
        "patsy",
        lambda: patsy.dmatrices(LARGE, frame),
    )


def default():
    """The call with J left out. The losses are on 200,000 new rows."""
    from lightgbm import LGBMClassifier

    for n, bent in product((20_000, 200_000, 1_000_000), (False, True)):
        frame, new = boosting_study(n, bent), boosting_study(200_000, bent, seed=1)
        ours, theirs = [], LGBMClassifier(verbose=-1)
        row = race(
            f"{n:,} rows, {'interactions' if bent else 'logistic truth'}",
            partial(_summarized, frame, ours),
            "LightGBM",
            partial(theirs.fit, frame.drop(columns="y"), frame["y"]),
        )
        risks = ours[-1].predict(new), theirs.predict_proba(new.drop(columns="y"))
        mine, other = (f"{log_loss(new['y'], risk):.4f}" for risk in risks)
        yield row | {"J": ours[-1].J, "log-loss": mine, "peer's": other}


def _summarized(frame, fits):
    fits.append(press("y ~ .", frame))
    fits[-1].summary()


def smooth():
    """`s(.)` and its average, as a formula and on arrays, under the truth with interactions."""
    from interpret.glassbox import ExplainableBoostingClassifier

    for n in (2000, 20_000):
        frame = boosting_study(n, True)
        x, y = frame.drop(columns="y"), frame["y"]
        peer = seconds(partial(ExplainableBoostingClassifier(n_jobs=-1).fit, x, y), 0)
        arrays = pd.get_dummies(x, drop_first=True).to_numpy(float)
        for name, work in {
            "`s(.)` and its summary": lambda frame=frame: press("y ~ s(.)", frame).summary(),
            "`smooth=True` on arrays": partial(PressClassifier(smooth=True).fit, arrays, y),
            "`s(.)`, `average=8`": partial(press, "y ~ s(.)", frame, average=8),
        }.items():
            yield race(f"{n:,} rows, {name}", work, "EBM", peer)


def bend():
    """A bend in u, beside noise. A fit that misses it has J = 2, and no evidence for u."""
    for levels, columns in ((0, 0), (10, 0), (310, 0), (3000, 0), (0, 300)):
        frame, fits = bent_study(levels, columns), []
        took = seconds(partial(_summarized, frame, fits), 0)
        yield {
            "noise": f"{levels:,} levels, {columns} columns",
            "seconds": f"{took:.2g}",
            "J": fits[-1].J,
            "log-likelihood": f"{fits[-1].llf:,.0f}",
            "p-value of u": f"{fits[-1].drop1('u').pvalue.iloc[0]:.0e}",
        }


def scaling():
    """The default call and its summary, on ten times the rows or columns."""
    pairs = {
        "rows, from 20,000": [boosting_study(n, False) for n in (20_000, 200_000)],
        "rows, from 200,000": [boosting_study(n, False) for n in (200_000, 2_000_000)],
        "columns, from 30": [bent_study(0, p) for p in (28, 298)],
        "columns, from 300": [bent_study(0, p) for p in (298, 2998)],
        "levels, from 300": [bent_study(k) for k in (300, 3000)],
    }
    for name, frames in pairs.items():
        calls = [partial(_summarized, frame, []) for frame in frames]
        times, sizes = [seconds(call, 0) for call in calls], list(map(peak_bytes, calls))
        yield {
            "ten times the": name,
            "seconds": "{:.2g} to {:.2g}".format(*times),
            "time ratio": f"{times[1] / times[0]:.1f}",
            "memory ratio": f"{sizes[1] / sizes[0]:.1f}",
        }


def reporting():
    """What a paper needs after the fit, beside the default fit itself."""
    for name, frame in (("logistic", boosting_study(3000, False)), ("bent", large_study(3000))):
        fit = partial(press, "y ~ .", frame)
        yield race(f"validate, 3,000 rows, {name} truth", fit().validate, "the fit", fit)
    frame = bent_study(columns=18)[:1000]
    fit = partial(press, "y ~ .", frame)
    yield race(
        "explain 100 of 1,000 rows, 20 variables",
        partial(fit().explain, frame[:100]),
        "the fit",
        fit,
    )


def numeric():
    """The default call and its summary for numbers and counts, on 200,000 rows."""
    from lightgbm import LGBMRegressor

    x, rng = boosting_study(200_000, False).drop(columns="y"), np.random.default_rng(0)
    line = 0.3 * x.x0 - 0.2 * x.x1 + 0.2 * (x.a == 1)
    for (truth, bend), family in product({"GLM": 0, "bent": 0.5}.items(), ("gaussian", "poisson")):
        link = line + bend * abs(x.x2)
        y = rng.normal(link) if family == "gaussian" else rng.poisson(np.exp(link))
        fit, peer = partial(press, "y ~ .", x.assign(y=y), family=family), LGBMRegressor(verbose=-1)
        peer.set_params(objective="l2" if family == "gaussian" else family)
        yield race(
            f"{family}, {truth} truth",
            lambda fit=fit: fit().summary(),
            "LightGBM",
            partial(peer.fit, x, y),
        )


def solvers():
    """Our Newton steps beside SciPy's solvers, for the starts of a small fit."""
    from scipy.optimize import minimize

    fit = press("y ~ .", large_study(500), J=3)._model
    objective, penalty = fit.inference.findings.objective, fit.fit.penalty
    starts = fit.fit.theta + np.random.default_rng(0).normal(0, 0.1, (4, len(penalty)))
    last = {}

    def parts(theta, order):
        if last.get("at") != (theta.tobytes(), order):
            sums = objective.penalized(theta[None], penalty[None], order)
            last.update(at=(theta.tobytes(), order), sums=[part[0] for part in sums])
        return last["sums"]

    for method, order in (("L-BFGS-B", 1), ("trust-exact", 2)):
        extra = {"hess": lambda theta: parts(theta, 2)[2]} if order == 2 else {}
        solve = partial(
            minimize, lambda t, k=order: parts(t, k)[:2], jac=True, method=method, tol=1e-7, **extra
        )
        yield race(
            "4 starts, 500 rows, 49 parameters",
            partial(newton, objective, starts, penalty, 1e-11),
            f"SciPy's {method}",
            lambda solve=solve: [solve(start) for start in starts],
        )


def wide():
    frame = sparse_study(0, p=5000)
    terms = [patsy.Term([patsy.EvalFactor(name)]) for name in frame]
    description = patsy.ModelDesc(terms[-1:], [patsy.INTERCEPT, *terms[:-1]])
    yield race(
        "design, `y ~ .` on 5,000 columns",
        partial(read_sample, Request("y ~ .", {}), frame),
        "patsy on a `ModelDesc`",
        partial(patsy.dmatrices, description, frame),
    )
    frame = sparse_study(0)
    res = press("y ~ .", frame, l1="cv")
    folds = [
        (np.flatnonzero(w == 0), np.flatnonzero(w))
        for w in res._model.inference.findings.problem.sampling.folds(5, 0)
    ]
    x, y = frame.drop(columns="y").to_numpy(), frame["y"].to_numpy()
    strengths = 2 / (len(y) * res.path["l1"].to_numpy())
    peer = LogisticRegressionCV(
        Cs=strengths, cv=folds, l1_ratios=[1], solver="liblinear", scoring="neg_log_loss"
    )
    theirs, name = seconds(lambda: peer.fit(x, y)), "liblinear, same folds and path"
    yield race(
        "lasso CV, 300 x 2,000, formula", lambda: press("y ~ .", frame, l1="cv"), name, theirs
    )
    yield race(
        "lasso CV, 300 x 2,000, arrays", lambda: PressClassifier(l1="cv").fit(x, y), name, theirs
    )


def mnist():
    x, y, new, truth = datasets.load_mnist()
    peers = [LogisticRegression(C=0.1, solver=solver) for solver in ("newton-cg", "lbfgs")]
    times = [seconds(partial(peer.fit, x, y), 1.0) for peer in peers]
    best = peers[np.argmin(times)]
    peer = f"scikit-learn {best.solver} ({best.score(new, truth):.1%})"
    for name, options in {
        "J = 10, fixed penalty": {"J": 10, "prior_scale": 0.3, "standardize": False},
        "J = 10, automatic penalty": {"J": 10, "standardize": False},
        "J = 10, automatic penalty, standardized": {"J": 10},
        "J = 100, automatic penalty": {"J": 100, "standardize": False},
    }.items():
        model = PressClassifier(**options)
        row = race(name, partial(model.fit, x, y), peer, min(times))
        yield row | {"work": f"MNIST, {name} ({model.score(new, truth):.1%})"}
    frame = pd.DataFrame(x).add_prefix("p").assign(y=y)
    fit = partial(press, "y ~ .", frame, J=10, prior_scale=0.3, standardize=False)
    yield race("MNIST, J = 10, fixed penalty, formula", fit, peer, min(times))


def neural():
    from sklearn.neural_network import MLPClassifier

    x, y, new, truth = datasets.load_mnist()
    ours, theirs = (
        PressClassifier(hidden=(256,), standardize=False),
        MLPClassifier((256,), early_stopping=True, random_state=0),
    )
    row = race("", partial(ours.fit, x, y), "", partial(theirs.fit, x, y))
    work, peer = (
        f"MNIST, 256 hidden units ({ours.score(new, truth):.1%})",
        f"`MLPClassifier` ({theirs.score(new, truth):.1%})",
    )
    yield row | {"work": work, "peer": peer}


def features():
    """Small is 2,000 rows. Large is 1M, or 20,000 for what refits many times."""
    frames, path = (
        {"small": large_study(2000), "large": large_study(1_000_000)},
        Path(tempfile.mkdtemp(), "m"),
    )
    rows = {}
    for size, frame in frames.items():
        for name, call in _features(frame, path).items():
            cell = f"{seconds(call, 0.3):.3g} s, {peak_bytes(call) / 1e6:,.0f} MB"
            rows.setdefault(name, {"feature": name})[size] = cell
    yield from rows.values()


def _features(frame, path):
    res, some = press(LARGE, frame, J=3), frame[:20_000]
    x = pd.get_dummies(frame.drop(columns="y"), drop_first=True).to_numpy(float)
    model, refitted = PressClassifier(3).fit(x, frame["y"]), press(LARGE, some, J=3)

    def fresh():
        own = res._model.inference
        anew = replace(own.findings, problem=replace(own.findings.problem))
        return type(res)(replace(res._model, inference=replace(own, findings=anew)))

    return {
        "design": lambda: read_sample(Request(LARGE, {}), frame),
        "fit, J = 3": lambda: press(LARGE, frame, J=3),
        "fit, J = 3, arrays": lambda: PressClassifier(3).fit(x, frame["y"]),
        "summary": lambda: fresh().summary(),
        "Wald tests": lambda: fresh().wald_test_terms(),
        "drop1": lambda: fresh().drop1(),
        "effects of two variables": lambda: res.effects(["x0", "a"]),
        "predict": lambda: res.predict(frame),
        "predict, arrays": lambda: model.predict_proba(x),
        "predict one row, arrays": lambda: model.predict_proba(x[:1]),
        "prediction intervals": lambda: res.get_prediction(frame).summary_frame(),
        "save": lambda: res.save(path),
        "load": lambda: load(path),
        "fit, J chosen (large: 20,000 rows)": lambda: press(LARGE, some),
        "lasso CV (large: 20,000 rows)": lambda: press(LARGE, some, J=3, l1="cv"),
        "bootstrap, 10 draws (large: 20,000 rows)": lambda: refitted.bootstrap(10, n_jobs=1),
        "validate, 5 folds (large: 20,000 rows)": lambda: refitted.validate(folds=5, n_jobs=1),
    }


def dask():
    import dask.dataframe as dd
    from distributed import Client, LocalCluster

    with tempfile.TemporaryDirectory() as folder:
        for part in range(40):
            large_study(500_000, part).to_parquet(Path(folder, f"{part:02}.parquet"))
        settings = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
        frame = large_study(1_000_000)
        in_memory = seconds(partial(press, LARGE, frame, J=3)) / len(frame)
        for memory in ("1 GB", "10 GB"):
            cluster = LocalCluster(n_workers=2, memory_limit=memory, **settings)
            with cluster, Client(cluster):
                started = time.perf_counter()
                res = press(LARGE, dd.read_parquet(folder), J=3)
                fitted = time.perf_counter()
                res.summary()
                yield {
                    "work": f"{res.nobs:,} rows of Parquet, two workers of {memory}",
                    "fit": f"{fitted - started:.0f} s",
                    "a row, over 1M in memory": f"{(fitted - started) / res.nobs / in_memory:.1f}",
                    "summary": f"{time.perf_counter() - fitted:.0f} s",
                    "risks (truth 0.05, 0.4, 0.9)": res.state_probs[1].round(3).tolist(),
                }


GROUPS = {
    group.__name__: group
    for group in (
        default,
        smooth,
        bend,
        scaling,
        small,
        tall,
        wide,
        mnist,
        neural,
        features,
        reporting,
        numeric,
        solvers,
        dask,
    )
}

if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for name in sys.argv[1:] or GROUPS:
        print(f"\n{markdown(pd.DataFrame(GROUPS[name]()))}", flush=True)
