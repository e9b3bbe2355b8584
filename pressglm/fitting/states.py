"""Choosing J: the fewest states whose marginal likelihood is near the best."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from pressglm.fitting.problem import Fit

MOST_EXTRA_STATES = 8

_MARGIN = 1.0  # A Bayes factor under 3 is no evidence for another state.
_PATIENCE = 2
_RULED_OUT = 3.0


def choose_states(fit_with: Callable[[int], Fit], candidates: range) -> Fit:
    """Add states until two in a row bring nothing. The result's path holds every curve tried."""
    fits: list[Fit] = []
    for n_states in candidates:
        fits.append(fit_with(n_states))
        evidence = [fit.search.evidence or 0.0 for fit in fits]
        chosen = next(i for i, value in enumerate(evidence) if value > max(evidence) - _MARGIN)
        if len(fits) - 1 - chosen >= _PATIENCE:
            break
    path: dict[str, list[float]] = {"J": [], "prior_scale": [], "log_evidence": [], "chosen": []}
    for i, fit in enumerate(fits):
        own = fit.search.path or {
            "J": [candidates[i]],
            "prior_scale": [fit.scale or 0.0],
            "log_evidence": [evidence[i]],
            "chosen": [True],
        }
        for name, column in path.items():
            column += [v and i == chosen for v in own[name]] if name == "chosen" else own[name]
    search = replace(fits[chosen].search, path=path, most_states=candidates[len(fits) - 1])
    if chosen + 1 < len(fits) and evidence[chosen + 1] > evidence[chosen] - _RULED_OUT:
        search = replace(search, richer=fits[chosen + 1])
    return replace(fits[chosen], search=search)
