import copy
import json
import pickle
import random
import subprocess
import sys

import joblib
import numpy as np
import pytest

from pressglm import PressError, load, press
from pressglm.storage.file import checksum

FORMULA = (
    "y ~ bs(x, df=4) + np.log(age) * C(arm, Sum) + cr(site, df=3, constraints='center') "
    "+ I(age > age.mean()) + k.isin(['lo'])"
)
REPORT = (
    "str(r.summary(0.1)) + r.get_prediction(d).summary_frame().to_csv() + r.conf_int().to_csv()"
)


def report(r, d):
    return eval(REPORT)


def resigned(path, change):
    content = json.loads(path.read_text())
    change(content["model"])
    path.write_text(json.dumps(content | {"sha256": checksum(content["model"])}))


@pytest.fixture
def saved(d, tmp_path):
    press("y ~ log(age) + arm", d, J=2).save(tmp_path / "model.json")
    return tmp_path / "model.json"


def test_a_new_process_gives_the_same_results(d, tmp_path):
    res = press(FORMULA, d, J=3, cluster="site")
    res.save(tmp_path / "model.json")
    (tmp_path / "both").write_bytes(pickle.dumps((res, d)))
    script = (
        "import pickle, pressglm; p, d = pickle.load(open('both', 'rb'))\n"
        f"for r in (p, pressglm.load('model.json')): print({REPORT})"
    )
    out = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    assert out == 2 * (report(res, d) + "\n")


@pytest.mark.parametrize("options", [{}, {"J": 1}, {"state_probs": np.eye(3), "l1": 0, "l2": 0}])
def test_every_way_to_copy(d, tmp_path, options):
    res = press("k ~ poly(x, 2) + arm", d, **options)
    expected = report(res, d)
    res.save(tmp_path / "a")
    load(tmp_path / "a").save(tmp_path / "b")
    joblib.dump(res, tmp_path / "c")
    for twin in (
        copy.deepcopy(res),
        copy.deepcopy(load(tmp_path / "b")),
        joblib.load(tmp_path / "c"),
    ):
        assert report(twin, d) == expected


def test_no_row_is_saved(d, tmp_path):
    d = d.assign(name=[f"Patient {i}" for i in d.index])
    sizes = []
    for frame in (d, d.loc[d.index.repeat(20)]):
        res = press("y ~ x + arm", frame.set_index(frame.name.str.upper()), J=2)
        res.save(tmp_path / "model.json")
        text = (tmp_path / "model.json").read_text()
        assert "patient" not in text.lower() and b"Patient" not in pickle.dumps(res)
        sizes.append(len(text))
    assert abs(sizes[0] - sizes[1]) < 500


def test_a_loaded_model_says_what_needs_the_rows(saved, d):
    res = load(saved)
    for method in (res.predict, res.effects, res.bootstrap, res.update, lambda: res.resid_pearson):
        with pytest.raises(PressError, match="needs the rows"):
            method()
    assert res.effects(data=d).equals(press(res.formula, d, J=2).effects())


def test_a_function_of_the_callers_is_refused_and_the_old_file_kept(saved, d):
    def log(v):
        return v**2

    before = saved.read_bytes()
    with pytest.raises(PressError, match="Compute that column in the data frame"):
        press("y ~ log(x)", d, J=2).save(saved)
    assert saved.read_bytes() == before and len(list(saved.parent.iterdir())) == 1


def test_damaged_and_newer_files(saved):
    text = saved.read_text()
    for content, message in (
        (text[:-20], "damaged"),
        ("[]", "not written by save"),
        (text.replace('"format": 1', '"format": 99'), "Upgrade"),
        (text.replace('"arm"', '"leg"'), "changed after it was saved"),
    ):
        saved.write_text(content)
        with pytest.raises(PressError, match=message):
            load(saved)


@pytest.mark.parametrize(
    "code",
    [
        "open('ran', 'w')",
        "_1_.to_csv('ran')",
        "np.save('ran', _1_)",
        "np.log.__class__",
        "I(np).save('ran', _1_)",
        "(lambda: _1_)()",
        "_1_ + 9**9**9",
    ],
)
def test_unlisted_code_is_refused(saved, code, monkeypatch):
    monkeypatch.chdir(saved.parent)
    resigned(saved, lambda model: model["design"]["factors"][0].update(code=code))
    with pytest.raises(PressError, match="Nothing in the file was run"):
        load(saved)
    assert len(list(saved.parent.iterdir())) == 1


def test_fuzzed_files_load_or_raise_press_error(saved):
    original, rng, refused = saved.read_text(), random.Random(0), 0

    def mutate(node):
        key = rng.choice(list(node) if isinstance(node, dict) else range(len(node)))
        if isinstance(node[key], dict | list) and node[key] and rng.random() < 0.8:
            return mutate(node[key])
        node[key] = rng.choice([None, -1, 10**12, 0.5, "", "x", [], {}, [[]], True])

    for i in range(600):
        at = rng.randrange(len(original))
        saved.write_text(original if i % 3 else original[:at] + "7" + original[at + 1 :])
        if i % 3:
            resigned(saved, mutate)
        try:
            load(saved)
        except PressError:
            refused += 1
    assert refused > 300
