"""The priors and the sampler's settings."""

from __future__ import annotations

from dataclasses import dataclass

from pressglm.errors import PressError, check_choice
from pressglm.fitting.options import check_whole, is_number


@dataclass(frozen=True)
class Settings:
    """See `press_bayes` for their meanings."""

    draws: int
    chains: int
    warmup: int
    target_accept: float
    ordering: str
    intercept_scale: float
    state_prior: float

    def __post_init__(self) -> None:
        for name, least in (("draws", 10), ("chains", 1), ("warmup", 20)):
            check_whole(name, getattr(self, name), least)
        check_choice("ordering", self.ordering, ("relabel", "stick"))
        for name in ("intercept_scale", "state_prior"):
            if not is_number(value := getattr(self, name)) or value <= 0:
                raise PressError(f"{name} must be a number above 0, not {value!r}.")
        if not is_number(self.target_accept) or not 0.5 <= self.target_accept < 1:
            raise PressError(
                f"target_accept must be from 0.5 to below 1, not {self.target_accept!r}."
            )
