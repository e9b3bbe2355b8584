# %% [markdown]
# # Quickstart
#
# The cohort is simulated, so nothing is downloaded. Death depends on tumor size and smoking
# through three states, with risks of 3%, 25% and 80%. Age has no effect.

# %%
from importlib.util import find_spec

from pressglm import datasets, press

patients = datasets.simulate_surgery()
res = press("died ~ tumor_size + smoking + age", patients, J=3)
print(res.summary())

# %% [markdown]
# The first table reads like logistic regression's. The coefficients further down say who belongs
# to which state. For the change in the risk of death, ask for the effects.

# %%
print(res.effects().round(3).to_string())

# %% [markdown]
# Predict new patients, with intervals.

# %%
new = {"tumor_size": [1.5, 5.0], "smoking": [0, 1], "age": [55, 70]}
print(res.get_prediction(new).summary_frame().round(3))

# %% [markdown]
# With the `plot` extra, each figure takes a line.

# %%
if find_spec("matplotlib"):
    res.plot_effects("tumor_size", by="smoking")
