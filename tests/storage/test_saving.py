import copy
import json
import os
import pickle
import random
import re
import subprocess
import sys
from pathlib import Path

import joblib
import numpy as np
import pytest
from helpers import words

from pressglm import PressError, load, press
from pressglm.storage.file import checksum

FORMULA = (
    "y ~ bs(x, df=4) + np.log(age) * C(arm, Sum) + cr(site, df=3, constraints='center') "
    "+ I(age > age.mean()) + k.isin(['lo'])"
)
REPORT = (
    "str(r.summary(0.1)) + r.get_prediction(d).summary_frame().to_csv() + r.conf_int().to_csv()"
)
FIXTURES = [Path(__file__).parent / "format1" / f"{name}.json" for name in ("bayes", "lasso")]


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
        (text.replace('"format": 2', '"format": 99'), "Upgrade"),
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
    resigned(saved, lambda model: model["design"]["factors"][0]["expression"].update(code=code))
    with pytest.raises(PressError, match="Nothing in the file was run"):
        load(saved)
    assert len(list(saved.parent.iterdir())) == 1


@pytest.mark.parametrize("source", ["saved", *FIXTURES])
def test_a_fuzzed_file_is_refused_by_name_or_works(saved, source):
    original = (saved if source == "saved" else source).read_text()
    rng, refused = random.Random(0), 0

    def mutate(node):
        key = rng.choice(list(node) if isinstance(node, dict) else range(len(node)))
        if isinstance(node[key], dict | list) and node[key] and rng.random() < 0.8:
            return mutate(node[key])
        node[key] = rng.choice([None, -1, 10**12, 0.5, "", "x", [], {}, [[]], True])

    for i in range(400):
        at = rng.randrange(len(original))
        saved.write_text(original if i % 5 else original[:at] + "7" + original[at + 1 :])
        if i % 5:
            resigned(saved, mutate)
        try:
            res = load(saved)
        except PressError as error:
            assert str(saved) in str(error)
            refused += 1
        else:
            assert str(res.summary()) and len(res.state_table())
    assert refused > 250


def test_the_outcome_of_a_small_state_is_not_saved(d, tmp_path):
    res = press("y ~ I(x > 2)", d.assign(y=d.x > 2), J=2)
    res.save(tmp_path / "model")
    assert res.state_table().estimate["state2"][["assigned", "observed"]].tolist() == [
        (d.x > 2).sum(),
        1,
    ]
    assert np.isnan(load(tmp_path / "model").state_table().estimate["state2", "observed"])


def test_the_file_is_strict_json_with_the_documented_fields(saved):
    def refuse(constant):
        raise AssertionError(constant)

    model = json.loads(saved.read_text(), parse_constant=refuse)["model"]
    page = (Path(__file__).parents[2] / "docs/saving.md").read_text("utf-8")
    parts = [model, *(model[name] for name in ("census", "design", "fit", "findings"))]
    assert not [name for part in parts for name in part if f"`{name}`" not in page]


@pytest.mark.parametrize("weight", [1, 500])
def test_the_outcome_of_a_small_level_is_not_saved(d, tmp_path, weight):
    d["ward"] = np.select([d.index < 9, d.index < 19], ["small", "large"], "rest")
    res = press(
        "y ~ x + ward",
        d.assign(y=d.y.mask(d.index < 19, 1)),
        J=2,
        weights=[weight] * 200,
        weight_type="frequency",
    )
    res.save(tmp_path / "model")
    text = words(load(tmp_path / "model").summary())
    assert "ward = small" in words(res.summary())
    assert "ward = small" not in (tmp_path / "model").read_text()
    assert "ward = large" in text and "1 small level" in text


@pytest.mark.skipif(os.name != "posix", reason="these are POSIX permissions")
def test_permissions_are_the_old_files_or_the_usual_ones(saved):
    res, usual = load(saved), saved.with_name("usual")
    usual.touch()
    assert saved.stat().st_mode == usual.stat().st_mode
    for mode in (0o600, 0o664):
        saved.chmod(mode)
        res.save(saved)
        assert saved.stat().st_mode & 0o777 == mode


def test_a_failed_write_names_the_users_path_and_keeps_the_old_file(saved, monkeypatch):
    res, before = load(saved), saved.read_bytes()
    for path in (saved.parent, saved.parent / "none" / "model", saved / "model"):
        with pytest.raises(PressError, match=re.escape(f"Cannot save to {path}: ")):
            res.save(path)

    def full(*_, **__):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(Path, "write_text", full)
    with pytest.raises(PressError, match=re.escape(f"{saved}: No space left")):
        res.save(saved)
    assert saved.read_bytes() == before and list(saved.parent.iterdir()) == [saved]
