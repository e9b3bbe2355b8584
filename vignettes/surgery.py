# %% [markdown]
# # The paper's figures: death within a year of lung surgery
#
# The data are 470 lung resections in Wrocław (Lubicz, Pawelczyk, Rzechonek and Kolodziej, 2014;
# UCI Machine Learning Repository, CC BY 4.0). The page draws figures 1, 2 and 4 of Goerg (2018).

# %%
import matplotlib.pyplot as plt

from pressglm import datasets, press, table

patients = datasets.load_surgery()
res = press("died ~ tumor_size + smoking", patients, J=3)
print(res.summary())

# %% [markdown]
# Every patient is a mixture of a low-, a middle- and a high-risk state. With 70 deaths the states
# themselves are loosely determined, as their intervals show, and hardly a patient is mainly in the
# high-risk one. The effects are much firmer, so those are what to report.

# %% [markdown]
# ## All sixteen predictors
#
# The penalty lets the model take every column, even `asthma`, which two patients have.

# %%
full = press("died ~ .", patients, J=3)
print(table(full.importance().join(full.drop1()["pvalue"]).head(8), "The leading terms"))
_, (left, right) = plt.subplots(1, 2, figsize=(11, 4), layout="constrained")
full.plot_simplex(ax=left)
full.plot_states(ax=right)
full.plot_coefficients(top=12)

# %% [markdown]
# PRESS is also a kernel smoother: a patient's risk is close to an average over the patients who
# share their states.

# %%
_, (left, right) = plt.subplots(1, 2, figsize=(10, 4), layout="constrained")
full.plot_weights(ax=left)
full.plot_smoother(ax=right)

# %% [markdown]
# ## Does it predict, and better than logistic regression?

# %%
print(full.validate(repeats=2))

# %% [markdown]
# On these data PRESS gives a different description, and no better predictions.
