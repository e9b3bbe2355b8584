# %% [markdown]
# # Iris: three classes, and choosing variables
#
# Anderson's 150 irises, with ten columns of pure noise added. The page draws figure 5 of Goerg
# (2018).

# %%
import matplotlib.pyplot as plt
import numpy as np

from pressglm import datasets, press, table

iris = datasets.load_iris()
res = press("Species ~ .", iris)
_, (left, right) = plt.subplots(1, 2, figsize=(11, 4), layout="constrained")
res.plot_states(ax=left)
res.plot_simplex(ax=right)
res.plot_coefficients()
print(res.J, "states")

# %% [markdown]
# One state for each species is enough. The two petal measurements do the work, and one of
# them alone goes a long way.

# %%
press("Species ~ Petal.Length", iris).plot_effects("Petal.Length")

# %% [markdown]
# ## The lasso
#
# `l1="cv"` chooses the strength of the state-weighted lasso by cross-validation.

# %%
rng = np.random.default_rng(0)
noisy = iris.assign(**{f"noise{i}": rng.normal(size=150) for i in range(10)})
lasso = press("Species ~ .", noisy, J=res.J, l1="cv")
_, (left, right) = plt.subplots(1, 2, figsize=(11, 4), layout="constrained")
lasso.plot_path(ax=left)
lasso.plot_importance(top=8, ax=right)

# %% [markdown]
# The species are so well apart that noise costs little, and cross-validation keeps it. A stronger
# penalty, which predicts less sharply, leaves a short list.

# %%
simple = lasso.update(l1=0.15)
print(table(simple.params[simple.params.any(axis=1)], "Coefficients that are not zero"))

# %% [markdown]
# The lasso's own coefficients get no p-values, because it chose them on the same data. `drop1()`
# stays valid. It asks what a term adds to all the others, so two measurements that stand in for
# each other can both look dispensable.

# %%
print(table(simple.drop1().head(6)))
