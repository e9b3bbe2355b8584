# %% [markdown]
# # Two kinds of inference on the surgery data
#
# The penalized fit describes one optimum, and the posterior everything that the data allow. With
# 70 deaths, the two differ about the states and agree about the risks.

# %%
import os

import matplotlib.pyplot as plt
import pandas as pd

from pressglm import datasets, press, press_bayes, table

draws = 200 if os.environ.get("VIGNETTE_QUICK") else 1000
patients = datasets.load_surgery()
formula = "died ~ tumor_size + smoking"
fits = {
    "penalized": press(formula, patients, J=3),
    "Bayesian": press_bayes(formula, patients, J=3, draws=draws),
}
print(fits["Bayesian"].summary())

# %%
new = {"tumor_size": [1, 4], "smoking": [0, 1]}
risks = pd.concat({name: fit.get_prediction(new).summary_frame() for name, fit in fits.items()})
print(table(risks, "Risks of two patients"))

_, axes = plt.subplots(2, figsize=(7.5, 7), layout="constrained")
for (name, fit), ax in zip(fits.items(), axes, strict=True):
    fit.plot_states(ax=ax).set_title(name)

# %% [markdown]
# ## How many states, and does the model reproduce the data?
#
# A difference in `elpd` matters when it exceeds about twice its error.

# %%
bayes = fits["Bayesian"]
print(table(bayes.loo(bayes.update(J=1), bayes.update(J=2)).drop(columns="formula")))
print(table(bayes.predictive_check(by="tumor_size"), "Deaths, observed and replicated"))
