"""Files that a release wrote must open, whole, in every later one. Never regenerate them.

Each `NAME.json` lies beside `NAME.expected.json`, the results that its writer gave for some rows.
"""

import json
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

from pressglm import load

EXPECTED = sorted(Path(__file__).parent.glob("format*/*.expected.json"))


def results(res, rows):
    found = {
        "predictions": res.get_prediction(rows).summary_frame(),
        "states": res.state_table(),
        "importance": res.importance(),
    }
    if type(res).__name__ != "NeuralResults":
        found |= {"params": res.params, "intervals": res.conf_int()}
    if type(res).__name__ == "PressResults":
        found["drop1"] = res.drop1()
    return {name: table.to_numpy().tolist() for name, table in found.items()}


def test_there_are_fixtures():
    assert len(EXPECTED) >= 7


@pytest.mark.parametrize("path", EXPECTED, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_opens_with_the_same_results(path):
    expected = json.loads(path.read_text())
    res = load(str(path).replace(".expected", ""))
    for name, values in results(res, expected["rows"]).items():
        assert_allclose(values, expected[name], rtol=1e-8, atol=1e-10, err_msg=name)
    assert res.formula[:20] in str(res.summary())
