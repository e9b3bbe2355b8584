import pytest
from helpers import assert_same_fit, words
from truths import Cell

from pressglm import press


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        (Cell("null", 1000), 2),
        (Cell("logistic", 1000), 2),
        (Cell("press", 2000), 3),
        (Cell("logistic", 1000, K=3), 3),
    ],
)
def test_chooses_the_states_that_the_truth_has(cell, expected):
    chosen = [press(cell.formula, cell.draw(seed)).J for seed in range(6)]
    assert chosen.count(expected) >= 5 and min(chosen) >= cell.K


def test_the_choice_is_reported_and_can_be_repeated():
    res = press("y ~ x1 + x2", Cell("press", 2000).draw(0))
    assert f"J = {res.J} was chosen" in words(res.summary())
    row = res.path.query("chosen")
    assert row[["J", "prior_scale"]].to_numpy().tolist() == [[res.J, res.prior_scale]]
    assert set(res.path.J) == set(range(2, res.J + 3))
    assert row.log_evidence.iloc[0] > res.path.log_evidence.max() - 1.1
    assert_same_fit(res, res.update(J=res.J), tol=1e-12)
