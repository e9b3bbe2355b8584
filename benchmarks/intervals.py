"""How often the 95% intervals of validate() cover a fitted model's true performance.

    python benchmarks/intervals.py [RUNS]

Prints a Markdown table of docs/calibration.md. The truth is taken on 50,000 new rows.
"""

import sys

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from markdown_table import markdown
from truths import Cell

from pressglm import press
from pressglm.inference.metrics import of_classes

STUDIES = [("logistic", 200, "outside"), ("neither", 500, "outside"), ("neither", 2000, "outside")]
STUDIES += [("logistic", 500, "cv"), ("neither", 500, "cv"), ("neither", 500, "bootstrap")]


def true_values(res, truth):
    """Each new row counts as both classes, by their true chances."""
    cell = Cell(truth, 50_000)
    new = cell.draw(0)
    risk, chances = np.tile(res.predict(new), 2), cell.probabilities(new).T.ravel()
    found = of_classes(np.array([1 - risk, risk]), np.repeat([0, 1], len(new)), chances, 1)
    return pd.Series({name: measure.value for name, measure in found.items()})


def developed(truth):
    cell = Cell(truth, 500)
    res = press(cell.formula, cell.draw(1), n_jobs=1)
    return res, true_values(res, truth)


def run(truth, n, method, seed, model):
    frame = (cell := Cell(truth, n)).draw([n, seed])
    if method == "outside":
        res, true = model
        found = res.validate(data=frame)
    else:
        res = press(cell.formula, frame, n_jobs=1)
        found, true = res.validate(method, draws=20, n_jobs=1), true_values(res, truth)
    ends = found.conf_int().loc["PRESS"]
    return (ends["conf_low"] <= true) & (true <= ends["conf_high"])


def study(truth, n, method, runs, n_jobs=-1):
    model = developed(truth) if method == "outside" else None
    jobs = (delayed(run)(truth, n, method, seed, model) for seed in range(runs))
    return pd.DataFrame(Parallel(n_jobs)(jobs)).mean()


if __name__ == "__main__":
    runs, rows = int(sys.argv[1]) if sys.argv[1:] else 1000, []
    for truth, n, method in STUDIES:
        count = runs if method == "outside" else runs // 10
        found = study(truth, n, method, count).map("{:.3f}".format)
        rows.append({"method": method, "truth": truth, "N": n, "runs": count, **found})
    print(markdown(pd.DataFrame(rows)))
