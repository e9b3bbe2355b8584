import numpy as np
import pytest

from pressglm import PressError, press


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"J": 0}, "J must be a whole number from 1"),
        ({"J": 2.5}, "J must be"),
        ({"J": True}, "J must be"),
        ({"J": 5000}, "the limit is 1,000"),
        ({"j": 3}, "no option 'j'. Did you mean 'J'"),
        ({"prior_scal": 1}, "Did you mean 'prior_scale'"),
        ({"prior_scale": 0}, "prior_scale must be"),
        ({"prior_scale": np.nan}, "prior_scale must be"),
        ({"prior_scale": 1, "l2": 0}, "one or the other"),
        ({"l1": -1}, "l1 must be"),
        ({"state_probs": "fre"}, "Did you mean 'free'"),
        ({"state_probs": np.eye(3)}, "a column for each of the classes"),
        ({"state_probs": np.eye(2), "J": 3}, "J = 3 states"),
        ({"state_probs": [[0.5, 0.6], [0.5, 0.5]]}, "sum to 1"),
        ({"state_probs": [[1, 0], [1, 0]]}, "probability 0 in every state"),
        ({"standardize": "no"}, "True or False"),
        ({"cov_type": "HC1"}, "'hessian', 'robust'"),
        ({"seed": -1}, "seed must be"),
        ({"n_jobs": 0}, "n_jobs must be"),
        ({"progress": "yes"}, "progress must be"),
        ({"event": "yes"}, "not a class of y. It has 0, 1"),
    ],
)
def test_bad_options(d, options, message):
    with pytest.raises(PressError, match=message):
        press("y ~ x", d, **options)


def test_bad_data(d):
    with pytest.raises(PressError, match="no rows"):
        press("y ~ x", d[:0])
    with pytest.raises(PressError, match="No row is complete.*x in 200"):
        press("y ~ x", d.assign(x=np.nan))
    with pytest.raises(PressError, match="not ndarray"):
        press("y ~ x", d.to_numpy())
    with pytest.raises(PressError, match=r"The order is press\(formula, data\)"):
        press(d, d)
    with pytest.raises(PressError, match="2 columns are named 'x'"):
        press("y ~ x", d.rename(columns={"age": "x"}))
    assert issubclass(PressError, ValueError)
