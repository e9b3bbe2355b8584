# %% [markdown]
# # How far to trust the tests
#
# A test can be trusted if it rejects a true null about as often as it says. This page checks that
# on a design of your own, here a simulated cohort in which `age` has no effect.
# [Calibration](../docs/calibration.md) has the full study.

# %%
import os

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from pressglm import datasets, press, table

runs = 30 if os.environ.get("VIGNETTE_QUICK") else 500
formula = "died ~ tumor_size + smoking + age"
fits = [press(formula, datasets.simulate_surgery(470, seed), J=3) for seed in range(runs)]
pvalues = {
    "term": pd.DataFrame([fit.wald_test_terms()["pvalue"] for fit in fits]),
    "effect": pd.DataFrame([fit.effects().set_index("variable")["pvalue"] for fit in fits]),
}
rates = pd.DataFrame({name: (p < 0.05).mean() for name, p in pvalues.items()})
print(table(rates, "Share of runs that reject at 5%"))

# %% [markdown]
# Under the null a p-value should be uniform, which is the diagonal below. The test of the term asks
# whether `age` matters in any way, and that of the effect whether its average slope is zero.

# %%
_, ax = plt.subplots(figsize=(4.5, 4.2), layout="constrained")
for (name, p), dashes in zip(pvalues.items(), ("-", "--"), strict=True):
    ax.ecdf(p["age"], label=name, linestyle=dashes)
ax.axline((0, 0), slope=1, color="grey", linewidth=0.8)
ax.set(xlabel="p-value of age", ylabel="share of runs at or below", xlim=(0, 1))
ax.legend(frameon=False)

# %% [markdown]
# ## Intervals
#
# The true effect of smoking is known here, so coverage can be counted too.

# %%
cohort = datasets.simulate_surgery(200_000)
truth, risks = np.array(list(cohort.attrs["params"].values())), cohort.attrs["state_risks"]


def true_risk(smoking):
    odds = np.exp(truth[0] + np.outer(cohort["tumor_size"], truth[1]) + smoking * truth[2])
    return (odds @ risks / odds.sum(axis=1)).mean()


effects = pd.concat([fit.effects("smoking") for fit in fits])
difference = true_risk(1) - true_risk(0)
covered = (effects["conf_low"] < difference) & (difference < effects["conf_high"])
print(f"true {difference:.3f}; mean estimate {effects['estimate'].mean():.3f}")
print(f"95% intervals cover in {covered.mean():.1%} of runs")

# %% [markdown]
# ## What the tests don't cover
#
# Importance ranks and the states themselves can be far less stable than the risks. The bootstrap
# shows by how much.

# %%
print(table(fits[0].bootstrap(runs).importance().drop(columns="risk_importance")))
