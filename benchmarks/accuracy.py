"""Held-out log-loss on the tabular suite, as a ratio to tuned logistic regression's.

    python benchmarks/accuracy.py [--suite NAME] [--models NAME ...]

Prints the Markdown table of docs/accuracy.md. Each fit has one core; two folds run at a time.
"""

import argparse
import time
import warnings

import numpy as np
import pandas as pd
import suite
from interpret.glassbox import ExplainableBoostingClassifier
from joblib import Parallel, delayed
from markdown_table import markdown
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegressionCV
from sklearn.metrics import log_loss
from sklearn.model_selection import StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from pressglm import press

PEERS = {
    "logistic": lambda: make_pipeline(
        StandardScaler(), LogisticRegressionCV(scoring="neg_log_loss", max_iter=1000)
    ),
    "forest": lambda: RandomForestClassifier(300, min_samples_leaf=3, random_state=0),
    "boosting": lambda: HistGradientBoostingClassifier(
        early_stopping=True, learning_rate=0.05, max_iter=500, random_state=0
    ),
    "EBM": lambda: ExplainableBoostingClassifier(n_jobs=1, random_state=0),
}
OURS = {"PRESS": {}, "PRESS, J = 4": {"J": 4}}


def fold(model, frame, response, train, test):
    """One fold's log-loss, and the seconds that its fit took."""
    x, y = frame.drop(columns=response), frame[response].to_numpy()
    if model in OURS:
        # A level that the training rows lack is an error in predict(); give it the commonest one.
        new = x.iloc[test].copy()
        for name, column in x.iloc[train].select_dtypes("category").items():
            new[name] = new[name].where(new[name].isin(column), column.mode()[0])
        started = time.perf_counter()
        res = press(f"{response} ~ .", frame.iloc[train], n_jobs=1, **OURS[model])
        seconds = time.perf_counter() - started
        probs = res.predict(new, "states") @ res.state_probs[sorted(res.classes)]
    else:
        x = x if model == "EBM" else pd.get_dummies(x, drop_first=True).astype(float)
        with warnings.catch_warnings(action="ignore"):
            started = time.perf_counter()
            fit = PEERS[model]().fit(x.iloc[train], y[train])
            seconds = time.perf_counter() - started
        probs = fit.predict_proba(x.iloc[test])
    return log_loss(y[test], probs, labels=np.unique(y)), seconds


def measure(name, models):
    frame, response = suite.load(name)
    folds = list(StratifiedKFold(5, shuffle=True, random_state=0).split(frame, frame[response]))
    found = Parallel(2)(delayed(fold)(m, frame, response, *rows) for m in models for rows in folds)
    return np.reshape(found, (len(models), 5, 2)).mean(axis=1)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suite", choices=suite.SUITES, default="held-back")
    parser.add_argument("--models", nargs="+", default=[*OURS, "forest", "boosting", "EBM"])
    args = parser.parse_args()
    names, models = (list(suite.SUITES[args.suite]), ["logistic", *args.models])
    results = np.array([measure(name, models) for name in names])
    ratios = pd.DataFrame(results[:, :, 0] / results[:, :1, 0], names, models)
    ratios.loc["geometric mean"] = np.exp(np.log(ratios).mean())
    ratios.loc["median seconds a fit"] = np.median(results[:, :, 1], axis=0)
    print(markdown(ratios.map("{:.3f}".format).reset_index(names="set")))
