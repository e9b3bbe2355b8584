# %% [markdown]
# # MNIST: 55,000 rows and 784 columns
#
# The handwritten digits of LeCun, Cortes and Burges. The page draws figures 7 and 8 of Goerg
# (2018). Pixels share one unit, so they are not standardized.

# %%
import os

import matplotlib.pyplot as plt
import pandas as pd

from pressglm import datasets, press

rows = 12_000 if os.environ.get("VIGNETTE_QUICK") else 55_000
digits = datasets.load_mnist()
train = pd.DataFrame(digits.x_train[:rows]).add_prefix("pixel")
test = pd.DataFrame(digits.x_test).add_prefix("pixel")

res = press("digit ~ .", train.assign(digit=digits.y_train[:rows]), J=10, standardize=False)
print(f"test accuracy: {(res.predict(test, 'class') == digits.y_test).mean():.1%}")
res.plot_images((28, 28))
res.plot_profiles((28, 28))

# %% [markdown]
# The first picture shows what draws an image into each state, and the second each state's mean
# image. Every state has settled on one digit.

# %%
res.plot_states()

# %% [markdown]
# The entropy of an image's state weights tells easy ones from hard ones.

# %%
entropy = res.predict(test, "entropy")
extremes = test.loc[[entropy.idxmin(), entropy.idxmax()]].set_axis(["easiest", "hardest"])
_, axes = plt.subplots(1, 3, figsize=(10, 2.8), width_ratios=[1, 1, 3], layout="constrained")
for ax, (name, image) in zip(axes, extremes.iterrows(), strict=False):
    ax.imshow(image.to_numpy().reshape(28, 28), cmap="gray_r")
    ax.set(title=name, xticks=[], yticks=[])
res.plot_weights(extremes, ax=axes[2])

# %% [markdown]
# More states than classes let a digit be written in several ways, which no linear classifier can
# follow. On arrays, use the scikit-learn estimator.

# %%
from pressglm.sklearn import PressClassifier

wide = PressClassifier(J=100, standardize=False).fit(digits.x_train[:rows], digits.y_train[:rows])
print(f"test accuracy: {wide.score(digits.x_test, digits.y_test):.1%}")
