# %% [markdown]
# # Coming from R's `glm`
#
# The formula is R's, including `.`, backticks, `I(x^2)`, `poly`, `ns` and `factor`. Functions of
# the fit are methods. [Formulas and data](../docs/formulas.md) has the table of names.

# %%
import numpy as np
import statsmodels.formula.api as smf

from pressglm import datasets, press, summary_col, table

patients = datasets.simulate_surgery()

# %% [markdown]
# ## `glm` is a special case
#
# Fix one state to "never" and one to "always", and drop the penalty. The difference between the
# two states' coefficients is then the log odds ratio of
# `glm(died ~ tumor_size + smoking, binomial, patients)`.

# %%
formula = "died ~ tumor_size + smoking"
special = press(formula, patients, state_probs=np.eye(2), l1=0, l2=0)
logit = smf.logit(formula, patients).fit(disp=0)
print(summary_col([special, logit], ["PRESS", "logit"]))

# %% [markdown]
# ## In general, a coefficient is no log odds ratio
#
# With free states, it moves rows between states. Don't exponentiate it: `effects()` gives odds
# ratios, risk differences and risk ratios.

# %%
res = press(formula, patients, J=3)
print(table(res.effects(kind="odds")))
print(table(res.effects("smoking", kind="ratio", at={"tumor_size": [1, 3, 5]})))

# %% [markdown]
# ## `update`, `anova` and `drop1`

# %%
larger = res.update(". ~ . + poly(age, 2)")
print(table(larger.anova(res)[["edf", "llf", "statistic", "df", "pvalue", "test"]]))
print(table(larger.drop1()))

# %% [markdown]
# ## broom

# %%
print(res.tidy().head(3).round(3).to_string())
print(res.glance().round(2).to_string())
print(res.augment().head(3).round(3).to_string())
