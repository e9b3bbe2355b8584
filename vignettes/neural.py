# %% [markdown]
# # A neural state map
#
# Two states that are linear in the predictors can only cut the plane in half, so they can't tell
# one ring from another. Hidden layers can.

# %%
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.datasets import make_circles

from pressglm import press

x, y = make_circles(2000, noise=0.1, factor=0.5, random_state=0)
rings = pd.DataFrame(x, columns=["a", "b"]).assign(inner=y)
train, test = rings[:1000], rings[1000:]
fits = {
    "linear, J = 2": press("inner ~ a + b", train, J=2),
    "linear, J chosen": press("inner ~ a + b", train),
    "neural, J = 2": press("inner ~ a + b", train, hidden=(32, 16)),
}

a, b = np.meshgrid(*[np.linspace(-1.4, 1.4, 80)] * 2)
_, axes = plt.subplots(1, 3, figsize=(11, 3.9), layout="constrained")
for ax, (name, fit) in zip(axes, fits.items(), strict=True):
    risk = fit.predict({"a": a.ravel(), "b": b.ravel()}).to_numpy().reshape(a.shape)
    ax.pcolormesh(a, b, risk, vmin=0, vmax=1, cmap="cividis")
    ax.scatter(test["a"], test["b"], c=test["inner"], s=3, cmap="gray_r")
    accuracy = (fit.predict(test, "class") == test["inner"]).mean()
    ax.set(title=f"{name}: {accuracy:.0%} right", aspect="equal")

# %% [markdown]
# Enough linear states fence the inner ring in too, and keep their coefficients and tests. The
# network gives those up, and earns its place where the predictors are many and raw, such as pixels.

# %%
print(fits["neural, J = 2"].summary())
fits["neural, J = 2"].plot_path()
