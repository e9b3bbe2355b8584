"""Made-up studies whose values come from formulas, so that R and Python can both build them."""

import numpy as np
import pandas as pd


def noise(k, n=360):
    """Numbers between 0 and 1 that look random."""
    return (np.arange(1, n + 1) ** 2 * np.sqrt(k)) % 1


def survey():
    i = np.arange(360)
    frame = pd.DataFrame(
        {"x": 4 * noise(2) - 2, "t": (noise(3) < 0.4) * 1, "w": 50 + 900 * noise(5)}
    )
    risk = 1 / (1 + np.exp(1 - frame.x - 0.5 * frame.t))
    frame = frame.assign(
        y=(noise(7) < risk) * 1, layer=i // 60, site=i % 60 // (10 + 5 * (i // 120))
    )
    return frame.assign(
        psu=10 * frame.layer + frame.site, gappy=frame.x.mask((i < 10) | (i % 7 == 0))
    )


def imputations():
    frame = survey()
    return [
        frame.assign(x=frame.gappy.fillna(pd.Series(4 * noise(k) - 2))) for k in (11, 13, 17, 19)
    ]
