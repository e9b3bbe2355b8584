"""Choosing J: the fewest whose evidence is near the best, and more if they predict better."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from pressglm.fitting.problem import Fit

MOST_EXTRA_STATES = 8

_PATIENCE = 2
_RULED_OUT = 3.0
_CLEAR_AIC = 4.0


def simplest(fits: Sequence[Fit], margin: float) -> Fit:
    """The first of some fits whose log evidence is within `margin` of the best."""
    best = max(fit.search.evidence or 0.0 for fit in fits)
    return next(fit for fit in fits if (fit.search.evidence or 0.0) > best - margin)


def preferred(fits: Sequence[Fit], margin: float) -> Fit:
    """The `simplest` of fits with ever more states, or a later one with a clearly lower AIC.

    Data that need more than the fewest states seldom come from a few states at all, and the
    evidence then asks for fewer than predict best. It still has to leave the later fit open.
    """
    fit, best = simplest(fits, margin), max(each.search.evidence or 0.0 for each in fits)
    if margin > 1 or fit is fits[0]:
        return fit
    for later in fits[fits.index(fit) + 1 :]:
        is_open = (later.search.evidence or 0.0) > best - _RULED_OUT
        if not (is_open and later.search.aic < fit.search.aic - _CLEAR_AIC):
            break
        fit = later
    return fit


def choose_states(
    fit_with: Callable[[int], Fit],
    candidates: range,
    margin: float = 1.0,
    allows: Callable[[Fit], bool] = bool,
) -> Fit:
    """Add states until they no longer raise the log evidence by `margin`.

    The choice is among the first fit and those that it `allows`. The result's path holds every
    curve that was tried.
    """
    fits: list[Fit] = []
    for n_states in candidates:
        fits.append(fit_with(n_states))
        chosen = fits.index(simplest(fits, margin))
        if len(fits) - 1 - chosen >= (_PATIENCE if margin == 1 else 1):
            break
    chosen = fits.index(preferred([fits[0], *filter(allows, fits[1:])], margin))
    path: dict[str, list[float]] = {}
    for i, fit in enumerate(fits):
        for name, column in fit.search.path.items():
            own = [v and i == chosen for v in column] if name == "chosen" else column
            path[name] = path.get(name, []) + own
    search = replace(fits[chosen].search, path=path, most_states=candidates[len(fits) - 1])
    fit = replace(fits[chosen], search=search)
    return with_rival(fit, fits[chosen + 1]) if chosen + 1 < len(fits) else fit


def with_rival(fit: Fit, richer: Fit) -> Fit:
    """`fit`, with a note of a `richer` one unless the evidence rules that out."""
    if (richer.search.evidence or 0.0) < (fit.search.evidence or 0.0) - _RULED_OUT:
        return fit
    return replace(fit, search=replace(fit.search, richer=richer))


def retuned(fit: Fit, new: Fit) -> Fit:
    """`new`, tuned on more rows, with the record of how `fit` was found.

    Its curve takes the old one's place in the path, at the height that the other curves compare to.
    """
    old, own = fit.search.path, dict(new.search.path)
    shift = (fit.search.evidence or 0.0) - (new.search.evidence or 0.0)
    own["log_evidence"] = [value + shift for value in own["log_evidence"]]
    start, length = old["J"].index(own["J"][0]), old["J"].count(own["J"][0])
    path = {name: [*v[:start], *own[name], *v[start + length :]] for name, v in old.items()}
    return replace(new, search=replace(fit.search, path=path, edf=new.search.edf))
