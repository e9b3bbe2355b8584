"""The largest inputs that are accepted. Each is checked before the memory is taken."""

from __future__ import annotations

from pressglm.errors import PressError

STATES = 1_000
AVERAGED_FITS = 64
CLASSES = 500
LEVELS = 5_000
FORMULA_CHARACTERS = 1_000_000
FORMULA_DEPTH = 50
TERMS = 50_000
COLUMNS = 100_000
DENSE_CELLS = 2_000_000_000
PARAMETERS = 10_000_000
OBSERVATIONS = 10**12  # The sum of the weights. Past it, rounding hides differences in likelihood.
RESPONSE = 1e100
DENSE_SEARCH_PARAMETERS = 300  # Not a refusal: past it, the search approximates its curvature.
NEWTON_PARAMETERS = 600  # Nor this: past it, the elastic net does without its Hessian.
HESSIAN_PARAMETERS = 2_000
SAVED_BYTES = 1_000_000_000


def check(size: int, limit: int, what: str, remedy: str) -> None:
    """Refuse a `size` above `limit`."""
    if size > limit:
        raise PressError(f"{what} is {size:,}; the limit is {limit:,}. {remedy}")
