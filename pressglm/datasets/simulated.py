"""A made-up surgical cohort, drawn from a PRESS model whose parameters are known."""

from __future__ import annotations

import numpy as np
import pandas as pd
from scipy.special import softmax

_STATE_RISKS = [0.03, 0.25, 0.80]
_PARAMS = {
    "Intercept": [5.0, 2.0, -7.0],
    "tumor_size": [-1.0, -0.7, 1.7],
    "smoking": [-3.0, 3.0, 0.0],
}


def simulate_surgery(n: int = 2000, seed: int = 0) -> pd.DataFrame:
    """Simulate `n` patients. None of them is real.

    `died` follows a three-state PRESS model in `tumor_size` (in cm) and `smoking` (0/1). `age`
    has no effect. The frame's `attrs` hold `simulated=True` and the truth: `params` (a list over
    the states for each design column) and `state_risks`.

    Parameters
    ----------
    n, seed
        The number of patients, and the seed of the random draws.
    """
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "tumor_size": (0.5 + 6.5 * rng.beta(1.4, 2.0, n)).round(1),
            "smoking": rng.binomial(1, 0.6, n),
            "age": rng.normal(63, 9, n).round().astype(np.int64),
        }
    )
    design = np.column_stack([np.ones(n), frame["tumor_size"], frame["smoking"]])
    risk = softmax(design @ np.array(list(_PARAMS.values())), axis=1) @ _STATE_RISKS
    frame["died"] = rng.binomial(1, risk)
    frame.attrs = {
        "simulated": True,
        "params": {name: list(row) for name, row in _PARAMS.items()},
        "state_risks": list(_STATE_RISKS),
    }
    return frame
