"""The state space: where rows lie in it, what its states predict, and the smoother it implies."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from pressglm.arrays import Array
from pressglm.errors import PressError
from pressglm.formula.census import reportable
from pressglm.report.plots.canvas import (
    GREY,
    MARKERS,
    canvas,
    colors,
    heat,
    label,
    legend,
    spaced,
    ticks,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_POINTS, _MOST_BARS = 5000, 5


def simplex(
    ax: Axes | None, weights: pd.DataFrame, shade: pd.Series, corners: Sequence[str]
) -> Axes:
    """Rows as mixtures of the corners, shaded by a number or, if categorical, by a class."""
    n_states = weights.shape[1]
    if n_states < 3:
        ax = canvas(ax)
        ax.hist(weights.iloc[:, -1], bins=40, range=(0, 1), color=colors(1)[0])
        ax.set(xlabel=f"weight of {weights.columns[-1]}", ylabel="rows")
        ax.set_xticks(
            [0, 0.5, 1], [f"0\n{corners[0]}" if n_states > 1 else "0", "0.5", f"1\n{corners[-1]}"]
        )
        return ax
    ax, some = canvas(ax, 6.4, 4.8), spaced(len(weights), _MOST_POINTS)
    angle = 7 * np.pi / 6 - 2 * np.pi * np.arange(n_states) / n_states
    vertices = np.column_stack([np.cos(angle), np.sin(angle)])
    ax.fill(*vertices.T, facecolor="none", edgecolor=GREY)
    for j in spaced(n_states, 12):
        x, y = vertices[j]
        ax.text(
            1.04 * x,
            y + 0.06 * np.sign(y),
            corners[j],
            ha="center",
            va="bottom" if y > 0 else "top",
            size="small",
        )
    points, shade = weights.to_numpy()[some] @ vertices, shade.iloc[some]
    if isinstance(shade.dtype, pd.CategoricalDtype):
        classes = shade.cat.categories
        handles = [
            ax.scatter(
                points[shade == name, 0],
                points[shade == name, 1],
                s=16,
                color=color,
                marker=MARKERS[k % len(MARKERS)],
                alpha=0.7,
            )
            for k, (name, color) in enumerate(zip(classes, colors(len(classes)), strict=True))
        ]
        legend(ax, handles, classes, shade.name)
    else:
        dots = ax.scatter(points[:, 0], points[:, 1], c=shade, s=18, cmap="viridis")
        ax.figure.colorbar(dots, ax=ax, label=label(shade.name), shrink=0.7)
    ax.set(aspect="equal", xlim=(-1.3, 1.3), ylim=(vertices[:, 1].min() - 0.3, 1.3))
    ax.set_axis_off()
    return ax


def outcomes(
    ax: Axes | None, latent: Sequence[pd.DataFrame], rows: pd.DataFrame, overall: Array
) -> Axes:
    """Each state's `latent` outcomes and their two bounds, beside the `overall` ones.

    `rows` has each state's size, its number of assigned rows, and what those show.
    """
    value, low, high = latent
    ax, (n_states, k) = canvas(ax, 7.4), value.shape
    observed = reportable(rows.to_numpy()[:, 1:])
    counts = ("" if np.isnan(n) else f"\n{n:,.0f} rows" for n in rows["assigned"])
    names = [
        f"{s}\n{size:.0%}{n}" for (s, size), n in zip(rows["size"].items(), counts, strict=True)
    ]
    if k > _MOST_BARS or (n_states > 12 and k > 1):
        heat(ax, value.to_numpy(), "probability", vmin=0)
        ticks(ax.xaxis, list(value.columns), 14)
        ticks(ax.yaxis, names, most=20)
        return ax
    bars = []
    for i, (name, color) in enumerate(zip(value.columns, colors(k), strict=True)):
        at = np.arange(n_states + 1) + 0.8 * ((i + 0.5) / k - 0.5)
        bars.append(ax.bar(at, [*value[name], overall[i]], 0.8 / k, color=color))
        bars[-1][-1].set_alpha(0.45)
        ax.vlines(at[:-1], low[name], high[name], color="black", linewidth=1)
        dots = ax.plot(
            at[:-1] + 0.2 / k, observed[:, i], "D", color="black", markerfacecolor="white"
        )
    ax.set_xticks(np.arange(n_states + 1), [*names, "all rows"], size=min(10, 60 / (n_states + 1)))
    outcome = label(value.columns[0]) if k == 1 else "probability"
    ax.set(xlabel="state (latent size, rows assigned to it)", ylabel=outcome)
    kinds = ["in the pure state"] if k == 1 else value.columns
    legend(ax, [*bars, *dots], [*kinds, "observed in its rows"])
    return ax


def weight_matrix(ax: Axes | None, weights: pd.DataFrame) -> Axes:
    ax = canvas(ax)
    heat(ax, weights.to_numpy(), "state weight", vmin=0, vmax=1)
    ticks(ax.xaxis, list(weights.columns), most=20)
    if len(weights) <= 20:
        ticks(ax.yaxis, list(weights.index))
    else:
        ax.set(ylabel="rows, sorted by state", yticks=[])
    return ax


def smoother_matrix(ax: Axes | None, matrix: Array) -> Axes:
    ax = canvas(ax, 5.4, 4.4)
    heat(ax, matrix, "weight in the smoother", aspect="equal", vmax=np.quantile(matrix, 0.995))
    ax.set(xlabel="rows, sorted by state", ylabel="rows, sorted by state", xticks=[], yticks=[])
    return ax


def images(
    ax: Axes | None, table: pd.DataFrame, shape: Sequence[int], title: str, signed: bool
) -> Axes:
    """Each state's column of `table` as a picture, in one mosaic."""
    if np.shape(shape) != (2,) or shape[0] * shape[1] != len(table):
        raise PressError(
            f"shape={shape!r} must be a height and a width for {len(table):,} columns."
        )
    (height, width), n_states = shape, table.shape[1]
    across = min(n_states, 5 if n_states <= 25 else 10)
    down, gap = -(-n_states // across), max(1, height // 5)
    mosaic = np.full((down * (height + gap), across * (width + 1) - 1), np.nan)
    ax = canvas(ax, 8, min(9, 0.4 + 7 * mosaic.shape[0] / mosaic.shape[1]))
    for j, state in enumerate(table.columns):
        top, left = j // across * (height + gap) + gap, j % across * (width + 1)
        mosaic[top : top + height, left : left + width] = table[state].to_numpy().reshape(shape)
        ax.text(
            left - 0.5,
            top - 0.7,
            str(state),
            va="bottom",
            size="small" if across <= 5 else "xx-small",
        )
    reach = np.nanquantile(np.abs(mosaic), 0.995)
    style = {"cmap": "RdBu_r", "vmin": -reach, "vmax": reach} if signed else {"cmap": "gray_r"}
    heat(ax, mosaic, title, aspect="equal", **style)
    ax.set_axis_off()
    return ax
