"""What the predictors do: coefficients, importance, and the outcome along one variable."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from pressglm.report.plots.canvas import (
    GREY,
    MARKERS,
    canvas,
    colors,
    heat,
    label,
    legend,
    line_styles,
    ticks,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_STATES = 8


def coefficients(
    ax: Axes | None, value: pd.DataFrame, low: pd.DataFrame, high: pd.DataFrame, title: str
) -> Axes:
    """Three tables of columns by states, with the most important column first."""
    n, n_states = value.shape
    if n_states > _MOST_STATES:
        ax, reach = canvas(ax, 7.5, 1.5 + 0.3 * n), value.abs().to_numpy().max()
        heat(ax, value.to_numpy(), title, cmap="RdBu_r", vmin=-reach, vmax=reach)
        ticks(ax.xaxis, list(value.columns), most=20)
    else:
        ax, handles = canvas(ax, 7.5, 1.3 + n * max(0.35, 0.11 * n_states)), []
        for j, (state, color) in enumerate(zip(value.columns, colors(n_states), strict=True)):
            at = np.arange(n) + 0.7 * ((j + 0.5) / n_states - 0.5)
            ax.hlines(at, low[state], high[state], color=color, linewidth=1.2)
            handles += ax.plot(value[state], at, MARKERS[j], color=color, markersize=4.5)
        for row in range(0, n, 2):
            ax.axhspan(row - 0.5, row + 0.5, color="0.95", zorder=0)
        ax.axvline(0, color=GREY, linewidth=0.8)
        ax.set(ylim=(n - 0.5, -0.5), xlabel=title)
        legend(ax, handles, value.columns)
    ticks(ax.yaxis, list(value.index), most=n)
    return ax


def importance(ax: Axes | None, values: pd.Series, title: str) -> Axes:
    ax = canvas(ax, 6.4, 1.2 + 0.33 * len(values))
    ax.barh(np.arange(len(values)), values, color=colors(1)[0])
    ticks(ax.yaxis, list(values.index), most=len(values))
    ax.set(ylim=(len(values) - 0.4, -0.6), xlabel=title)
    return ax


def waterfall(ax: Axes | None, baseline: float, parts: pd.Series, outcome: str) -> Axes:
    """Steps from the `baseline` to a prediction."""
    ax, ends, (down, up) = (
        canvas(ax, 7, 1.8 + 0.35 * len(parts)),
        baseline + parts.cumsum(),
        colors(2),
    )
    at, total = np.arange(1, len(parts) + 1), baseline + parts.sum()
    bars = ax.barh(at, parts, left=ends - parts, color=[up if part > 0 else down for part in parts])
    ax.bar_label(bars, [f"{part:+.3g}" for part in parts], padding=3, fontsize="small")
    ax.plot([baseline, total], [0, len(parts) + 1], "o", color="black")
    ax.axvline(baseline, color=GREY, linewidth=0.8)
    names = [f"baseline {baseline:.3g}", *parts.index, f"prediction {total:.3g}"]
    ticks(ax.yaxis, names, most=len(names))
    ax.use_sticky_edges = False
    ax.margins(x=0.2)
    ax.set(ylim=(len(parts) + 1.6, -0.6), xlabel=label(outcome, 60))
    return ax


def curves(ax: Axes | None, table: pd.DataFrame, variable: str, outcome: str, joined: bool) -> Axes:
    """`table` has `x`, `curve`, `estimate`, `low` and `high`. Levels are not `joined`."""
    ax, handles = canvas(ax), []
    groups = list(table.groupby("curve", sort=False))
    for k, ((_, rows), style) in enumerate(zip(groups, line_styles(len(groups)), strict=True)):
        if joined:
            ax.fill_between(
                rows["x"], rows["low"], rows["high"], color=style["color"], alpha=0.18, linewidth=0
            )
            handles += ax.plot(rows["x"], rows["estimate"], **style)
        else:
            at = np.arange(len(rows)) + 0.5 * ((k + 0.5) / len(groups) - 0.5)
            ax.vlines(at, rows["low"], rows["high"], color=style["color"])
            handles += ax.plot(
                at, rows["estimate"], MARKERS[k % len(MARKERS)], color=style["color"]
            )
            ticks(ax.xaxis, list(rows["x"]), 16)
            ax.set_xlim(-0.5, len(rows) - 0.5)
    ax.set(xlabel=label(variable, 60), ylabel=label(outcome, 40))
    if len(groups) > 1:
        legend(ax, handles, [name for name, _ in groups])
    return ax
