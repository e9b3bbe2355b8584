"""Held-out log-loss on public data sets, as a ratio to tuned logistic regression's.

    python benchmarks/accuracy.py [--suite NAME] [--models NAME ...] [--keep DIRECTORY]

Prints the Markdown tables of docs/accuracy.md. Each fit has one core, and is timed by that core.
With `--keep`, each model's results on each set are stored, and a later run takes them up.
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import suite
from catboost import CatBoostClassifier
from interpret.glassbox import ExplainableBoostingClassifier
from joblib import Parallel, delayed
from markdown_table import markdown
from sklearn.linear_model import LogisticRegressionCV
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from pressglm import press

PEERS = {
    "logistic": lambda factors: make_pipeline(
        StandardScaler(), LogisticRegressionCV(scoring="neg_log_loss", max_iter=1000)
    ),
    "EBM": lambda factors: ExplainableBoostingClassifier(n_jobs=1, random_state=0),
    "CatBoost": lambda factors: CatBoostClassifier(
        cat_features=factors, thread_count=1, verbose=False, allow_writing_files=False
    ),
}
# name: (right side of the formula, options)
OURS = {"plain": (".", {}), "smooth": ("s(.)", {}), "average": ("s(.)", {"average": 8})}


def fold(model, frame, response, train, test):
    """One fold's log-loss, and the seconds that its fit took."""
    x, y = frame.drop(columns=response), frame[response].to_numpy()
    factors = list(x.select_dtypes("category"))
    if model in OURS:
        # A level that the training rows lack is an error in predict(); give it the commonest one.
        new, (right, options) = x.iloc[test].copy(), OURS[model]
        for name, column in x.iloc[train][factors].items():
            new[name] = new[name].where(new[name].isin(column), column.mode()[0])
        started = time.process_time()
        res = press(f"`{response}` ~ {right}", frame.iloc[train], n_jobs=1, **options)
        seconds = time.process_time() - started
        probs = res.predict(new)
        if len(res.classes) == 2:
            probs = pd.DataFrame(dict(zip(res.classes, [1 - probs, probs], strict=True)))
        probs = probs[sorted(res.classes)]
    else:
        x = pd.get_dummies(x, drop_first=True).astype(float) if model == "logistic" else x
        with warnings.catch_warnings(action="ignore"), threadpool_limits(1):
            started = time.process_time()
            fit = PEERS[model](factors).fit(x.iloc[train], y[train])
            seconds = time.process_time() - started
        probs = fit.predict_proba(x.iloc[test])
    return log_loss(y[test], probs, labels=np.unique(y)), seconds


def measure(name, model, keep):
    """The mean of `fold` over five folds."""
    file = keep and keep / f"{name}-{model}.npy"
    if file and file.exists():
        return np.load(file)
    frame, response = suite.load(name)
    folds = StratifiedKFold(5, shuffle=True, random_state=0).split(frame, frame[response])
    found = np.mean([fold(model, frame, response, *rows) for rows in folds], axis=0)
    if file:
        np.save(file, found)
    return found


def table(values, peer):
    ratios = values.div(values[peer], axis=0)
    extra = {"geometric mean": np.exp(np.log(ratios).mean()), "worst": ratios.max()}
    ratios = pd.concat([ratios, pd.DataFrame(extra).T]).drop(columns=peer)
    return markdown(ratios.map("{:.3f}".format).reset_index(names="set"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suite", choices=suite.SUITES, default="held-back")
    parser.add_argument("--models", nargs="+", default=[*OURS, "EBM", "CatBoost"])
    parser.add_argument("--keep", type=Path)
    args = parser.parse_args()
    names, models = list(suite.SUITES[args.suite]), ["logistic", *args.models]
    found = Parallel(2)(delayed(measure)(name, m, args.keep) for name in names for m in models)
    losses, seconds = np.reshape(found, (len(names), len(models), 2)).transpose(2, 0, 1)
    print(table(pd.DataFrame(losses, names, models), "logistic"))
    if "EBM" in models:
        print("\nTime, over EBM's\n")
        print(table(pd.DataFrame(seconds, names, models), "EBM"))
