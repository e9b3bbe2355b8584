# %% [markdown]
# # Titanic: against a GLM and a forest
#
# Who survived depended on class, sex and age together. A logistic regression needs to be told so;
# PRESS finds it. The page draws figure 6 of Goerg (2018), on one 80/20 split.

# %%
import pandas as pd
import statsmodels.formula.api as smf
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import train_test_split

from pressglm import datasets, press

titanic = datasets.load_titanic().dropna()
titanic["survived"] = (titanic["survived"] == "survived").astype(int)
train, test = train_test_split(titanic, test_size=0.2, random_state=0)

formula = "survived ~ pclass + sex + age + sibsp + parch"
res = press(formula, train)
glm = smf.logit(formula, train).fit(disp=0)
x = pd.get_dummies(titanic.drop(columns="survived"))
forest = RandomForestClassifier(500, min_samples_leaf=5, random_state=0)
forest.fit(x.loc[train.index], train["survived"])

others = {"GLM": glm.predict(test), "forest": forest.predict_proba(x.loc[test.index])[:, 1]}
res.plot_roc(test, others=others)
res.plot_coefficients()

# %% [markdown]
# One split of 209 passengers can't separate the three. Cross-validation on all rows can.

# %%
res = res.update(data=titanic)
print(res.validate())

# %% [markdown]
# ## What the GLM misses
#
# The formula has no interaction, yet age matters very differently by class and sex.

# %%
res.plot_effects("age", by="pclass", at={"sex": "male"})
res.plot_effects("pclass", by="sex")
