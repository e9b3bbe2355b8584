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
effects = pd.concat({name: fit.effects().set_index("variable") for name, fit in fits.items()})
print(table(effects[["estimate", "std_error", "conf_low", "conf_high"]], "Risk differences"))

_, axes = plt.subplots(2, 2, figsize=(10, 7), sharey="row", layout="constrained")
for (name, fit), (top, bottom) in zip(fits.items(), axes.T, strict=True):
    fit.plot_states(ax=top).set_title(name)
    fit.plot_effects("tumor_size", ax=bottom)

# %% [markdown]
# ## How many states, and does the model reproduce the data?
#
# A difference in `elpd` matters when it exceeds about twice its error.

# %%
bayes = fits["Bayesian"]
print(table(bayes.loo(bayes.update(J=1), bayes.update(J=2)).drop(columns="formula")))
print(table(bayes.predictive_check(by="tumor_size"), "Deaths, observed and replicated"))
