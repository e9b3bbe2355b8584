"""press_bayes beside the same model in Stan, on all surgery columns with J = 3.

    CMDSTAN=<folder> python benchmarks/stan.py

Needs cmdstan (from conda-forge) and cmdstanpy. Prints a Markdown table of docs/speed.md.
"""

import logging
import os
import shutil
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from markdown_table import markdown

from pressglm import datasets, press, press_bayes
from pressglm.arrays import contrasts


def timed(call):
    """The result, and the wall and CPU seconds, child processes included."""
    wall, cpu = time.perf_counter(), sum(os.times()[:4])
    result = call()
    return result, time.perf_counter() - wall, sum(os.times()[:4]) - cpu


def stan_draws(fit, res):
    """Sorted by risk, and laid out like the first columns of `res.draws`."""
    risk, coef = fit.stan_variable("risk"), fit.stan_variable("coef")
    order = np.argsort(risk, axis=1)
    coef = res._model.spec.design.to_user.toarray() @ np.take_along_axis(
        coef, order[:, None], axis=2
    )
    risk = np.sort(risk, axis=1)
    parts = coef.swapaxes(1, 2), np.stack([1 - risk, risk], axis=2), fit.stan_variable("scale")
    return np.hstack([part.reshape(len(risk), -1) for part in parts])


if __name__ == "__main__":
    patients = datasets.load_surgery()
    _, our_cold, _ = timed(lambda: press_bayes("died ~ .", patients))
    res, _, our_cpu = timed(lambda: press_bayes("died ~ .", patients, seed=1))

    from cmdstanpy import CmdStanModel

    from pressglm.bayes.convergence import diagnose

    logging.getLogger("cmdstanpy").disabled = True
    problem = press("died ~ .", patients, J=3)._model.inference.findings.problem
    rows, term = problem.rows, np.unique(problem.columns.group[1:], return_inverse=True)[1] + 1
    data = {
        "x": rows.x.dense(),
        "y": rows.y,
        "weight": rows.weight,
        "term": term,
        "basis": contrasts(3).T,
    }
    data |= {"n": rows.n_rows, "p": rows.n_columns, "J": 3, "n_terms": term.max()}
    source = shutil.copy(Path(__file__).with_name("press.stan"), tempfile.mkdtemp())
    model, compiling, _ = timed(lambda: CmdStanModel(stan_file=source, stanc_options={"O1": True}))
    settings = {
        "chains": 4,
        "parallel_chains": 2,
        "adapt_delta": 0.97,
        "seed": 1,
        "show_progress": False,
    }
    fit, sampling, cpu = timed(lambda: model.sample(data, **settings))

    ours, theirs = res.draws.to_numpy(), stan_draws(fit, res)
    sizes = [diagnose(draws.reshape(4, 1000, -1))[1] for draws in (ours, theirs)]
    error = np.sqrt(ours.var(axis=0) / sizes[0] + theirs.var(axis=0) / sizes[1])
    table = pd.DataFrame(
        {
            "least bulk ESS per CPU second": [sizes[0].min() / our_cpu, sizes[1].min() / cpu],
            "seconds from cold": [our_cold, compiling + sampling],
        },
        ["pressglm", "Stan"],
    ).T
    table["ratio"] = table["pressglm"] / table["Stan"]
    print(markdown(table.map("{:.3g}".format).reset_index(names="measure")))
    gaps = np.abs(ours.mean(axis=0) - theirs.mean(axis=0)) / error
    print(
        f"\nThe largest of {len(gaps)} gaps in a posterior mean is {gaps.max():.1f} Monte "
        f"Carlo errors."
    )
