"""How the data happen to be laid out never changes a fit."""

import numpy as np
import pandas as pd
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from pressglm import press

seeds = st.integers(0, 10_000)
TERMS = "x * g + z + b"


def study(seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"x": rng.normal(size=150), "z": rng.integers(0, 99, 150)})
    frame["g"], frame["b"] = rng.choice(list("pqrs"), 150), rng.integers(0, 2, 150)
    signal = frame.x**2 + (frame.g == "q") + rng.logistic(size=150)
    return frame.assign(y=np.digitize(signal, [1.5] if seed % 2 else [0.5, 2])), rng


def assert_alike(frame, changed, terms=TERMS, order=slice(None)):
    a, b = press(f"y ~ {TERMS}", frame, J=3), press(f"y ~ {terms}", changed, J=3)
    assert_allclose(b.predict(), a.predict().to_numpy()[order], atol=1e-5)
    assert_allclose(b.importance(), a.importance(), atol=1e-4)
    assert_allclose(np.sort(b.drop1().pvalue), np.sort(a.drop1().pvalue), atol=1e-4)
    return a, b


@given(seeds)
def test_row_order_and_index(seed):
    frame, rng = study(seed)
    order = rng.permutation(150)
    assert_alike(frame, frame.iloc[order].set_axis(rng.integers(9, size=150)), order=order)


@given(seeds, st.permutations("pqrs"), st.sampled_from(["Treatment", "Sum", "Poly"]))
def test_level_order_and_contrasts(seed, levels, contrast):
    frame, _ = study(seed)
    changed = frame.assign(g=pd.Categorical(frame.g, levels), b=1 - frame.b)
    assert_alike(frame, changed, f"b + z + C(g, {contrast}) * x")


@given(seeds, st.sampled_from([1e-8, -3, 1e8]), st.sampled_from([0, 1e8]))
def test_units(seed, factor, offset):
    frame, _ = study(seed)
    a, b = assert_alike(frame, frame.assign(x=frame.x * factor, z=frame.z + offset))
    assert_allclose(b.wald_test_terms(), a.wald_test_terms(), rtol=1e-3)


@given(seeds, st.sampled_from(["int8", "Int64", "float32", object]), st.sampled_from([bool, str]))
def test_dtypes(seed, number, flag):
    frame, _ = study(seed)
    assert_alike(frame, frame.astype({"z": number, "b": flag, "g": "string"}))


@given(seeds, st.text(st.characters(exclude_characters="`", codec="utf-8"), max_size=8))
def test_column_names(seed, text):
    frame, _ = study(seed)
    name = f"v{text}v"
    assert_alike(frame, frame.rename(columns={"x": name}), f"`{name}` * g + z + b")
