"""The results of section 4 of Goerg (2018), over repeated 80/20 splits.

    python benchmarks/paper.py

Prints the Markdown table of docs/paper.md.
"""

import numpy as np
import pandas as pd
from markdown_table import markdown
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split

from pressglm import datasets, press

SPLITS = 30
SURGERY_FITS = {
    "default": {},
    "kernel, l1 = 0.005": {"state_probs": "kernel", "l1": 0.005},
    "kernel, l1 = 0.02": {"state_probs": "kernel", "l1": 0.02},
}


def forest(train, test, response):
    x = pd.get_dummies(pd.concat([train, test]).drop(columns=response))
    model = RandomForestClassifier(200, min_samples_leaf=3, random_state=0)
    return model.fit(x[: len(train)], train[response]).predict_proba(x[len(train) :])


def surgery(train, _):
    for name, options in SURGERY_FITS.items():
        res = press("died ~ .", train, J=3, **options)
        importance = res.importance()["importance"]
        rank = importance.where(importance > 0).rank(ascending=False).fillna(len(importance))
        yield f"{name}: lowest state risk", res.state_probs[1].iloc[0]
        yield f"{name}: highest state risk", res.state_probs[1].iloc[-1]
        for term in ("tumor_size", "smoking"):
            yield f"{name}: rank of {term}", rank[term]
            yield f"{name}: {term} raises state 3", res.params.loc[term, "state3"] > 0


def iris(train, test):
    truth = test["Species"]
    yield (
        "accuracy, J = 3",
        (press("Species ~ .", train, J=3).predict(test, "class") == truth).mean(),
    )
    likeliest = np.unique(train["Species"])[forest(train, test, "Species").argmax(axis=1)]
    yield "accuracy, forest", (likeliest == truth).mean()


def titanic(train, test):
    risks = {
        "J = 6": press("survived ~ .", train, J=6).predict(test),
        "GLM": press("survived ~ .", train, state_probs=np.eye(2), l1=0, l2=0).predict(test),
        "forest": forest(train, test, "survived")[:, 1],
    }
    for name, risk in risks.items():
        yield f"AUC, {name}", roc_auc_score(test["survived"], risk)


if __name__ == "__main__":
    frames = {
        surgery: datasets.load_surgery(),
        iris: datasets.load_iris(),
        titanic: datasets.load_titanic().dropna(),
    }
    rows = []
    for study, frame in frames.items():
        splits = (
            train_test_split(frame, test_size=0.2, random_state=seed) for seed in range(SPLITS)
        )
        for name, values in pd.DataFrame([dict(study(*split)) for split in splits]).items():
            shown = f"{values.mean():.0%} of splits"
            if values.dtype != bool:
                shown = "{:.3g} ({:.3g} to {:.3g})".format(*values.quantile([0.5, 0.1, 0.9]))
            rows.append({"data": study.__name__, "result": name, "median (10% to 90%)": shown})
    print(markdown(pd.DataFrame(rows)))
