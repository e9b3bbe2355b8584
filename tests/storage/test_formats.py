"""Files that a release wrote must open, whole, in every later one. Never regenerate them.

Each `NAME.json` lies beside `NAME.expected.json`, the results that its writer gave for some rows.
"""

import json
from pathlib import Path

import pytest
from numpy.testing import assert_allclose

from pressglm import load

EXPECTED = sorted(Path(__file__).parent.glob("format*/*.expected.json"))


def held(res, rows):
    """What a file holds. Intervals are derived from it, by methods that may improve."""
    predicted, states = res.get_prediction(rows).summary_frame(), res.state_table()
    states = states[~states.index.get_level_values(1).str.match("assigned|observed")]
    found = {
        "predictions": predicted[["mean", "mean_se"]],
        "states": states[["estimate", "std_error"]],
        "importance": res.importance()[["importance", "risk_importance"]],
    }
    if hasattr(res, "params"):
        found |= {"params": res.params, "errors": res.bse}
    if hasattr(res, "drop1"):
        found["drop1"] = res.drop1()
    return {name: table.to_numpy().tolist() for name, table in found.items()}


def test_there_are_fixtures():
    assert len(EXPECTED) >= 9


@pytest.mark.parametrize("path", EXPECTED, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_opens_and_saves_again_with_the_same_results(path, tmp_path):
    expected = json.loads(path.read_text())
    res = load(str(path).replace(".expected", ""))
    res.save(tmp_path / "again")
    for model in (res, load(tmp_path / "again")):
        for name, values in held(model, expected["rows"]).items():
            assert_allclose(values, expected[name], rtol=1e-8, atol=1e-10, err_msg=name)
        assert res.formula[:20] in str(model.summary())


def test_a_small_levels_outcome_in_an_old_file_is_shown_but_not_saved_again(tmp_path):
    res = load(Path(__file__).parent / "format1/counts.json")
    res.save(tmp_path / "again")
    assert "rare = 1 (n = " in str(res.summary())
    assert "rare = 1" not in (tmp_path / "again").read_text()
