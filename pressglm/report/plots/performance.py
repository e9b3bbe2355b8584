"""How well a model predicts, and how it was tuned."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
import pandas as pd

from pressglm.arrays import Array
from pressglm.inference.metrics import calibration_bins, roc_curve
from pressglm.report.plots.canvas import GREY, MARKERS, canvas, colors, legend, line_styles

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# For each curve: predicted probabilities, whether the event happened, and weights.
Curves: TypeAlias = Mapping[str, tuple[Array, Array, Array]]


def roc(ax: Axes | None, curves: Curves, title: str) -> Axes:
    ax, handles, names = canvas(ax, 7, 4.2), [], []
    for (name, curve), style in zip(curves.items(), line_styles(len(curves)), strict=True):
        false, true, area = roc_curve(*curve)
        handles += ax.plot(false, true, **style)
        names.append(f"{name} (AUC {area:.3f})")
    ax.plot([0, 1], [0, 1], color=GREY, linewidth=0.8)
    ax.set(xlabel="false positive rate", ylabel="true positive rate", aspect="equal")
    legend(ax, handles, names, title)
    return ax


def calibration(
    ax: Axes | None, curves: Curves, title: str, bins: int, smooth: pd.DataFrame | None = None
) -> Axes:
    """Groups of rows, joined by lines unless there is a `smooth` curve to draw."""
    ax, handles, top = canvas(ax, 6.6, 4.2), [], 0.0
    for k, ((name, curve), color) in enumerate(
        zip(curves.items(), colors(len(curves)), strict=True)
    ):
        predicted, observed, low, high = calibration_bins(*curve, bins)
        ax.vlines(predicted, low, high, color=color, linewidth=1, alpha=0.6)
        handles += ax.plot(
            predicted,
            observed,
            MARKERS[k % len(MARKERS)] + "-" * (smooth is None),
            color=color,
            markersize=4,
        )
        if smooth is not None:
            at, fitted, *band = smooth[smooth["curve"] == name].iloc[:, 1:].to_numpy().T
            ax.plot(at, fitted, color=color)
            ax.fill_between(at, band[0], band[1], color=color, alpha=0.12, linewidth=0)
        top = max(top, high.max(), predicted.max())
    ax.plot([0, top], [0, top], color=GREY, linewidth=0.8)
    ax.set(xlabel="predicted probability", ylabel="observed share", aspect="equal")
    legend(ax, handles, curves, title)
    return ax


def decision(ax: Axes | None, table: pd.DataFrame) -> Axes:
    """Net benefit by threshold. The last two columns are for treating all and none."""
    ax, top = canvas(ax, 7, 4.2), max(table.max().max(), 0.01)
    styles = [*line_styles(table.shape[1] - 2), {"color": GREY}, {"color": GREY, "linestyle": ":"}]
    each = zip(table, styles, strict=True)
    handles = [ax.plot(table.index, table[name], **style)[0] for name, style in each]
    ax.set(xlabel="threshold risk", ylabel="net benefit", ylim=(-0.2 * top, 1.05 * top))
    legend(ax, handles, table.columns)
    return ax


def tuning(ax: Axes | None, path: pd.DataFrame) -> Axes:
    """The evidence against the prior scale, or the held-out loss against the elastic net."""
    ax = canvas(ax)
    if "log_evidence" in path:
        x, y, marks = "prior_scale", "log_evidence", {"chosen": "chosen"}
        names = "J = " + path["J"].astype(str)
        ax.set(xlabel="prior scale", ylabel="log marginal likelihood")
    else:
        x, y = "l1" if path["l1"].nunique() > 1 else "l2", "log_loss"
        marks = {"best": "best", "one_se": "within one standard error"}
        mixed = path["l1"].nunique() > 1 and path["l2"].nunique() > 1
        names = (
            (path["l2"] / path["l1"]).map("l2 = {:.2g} l1".format)
            if mixed
            else path[x].map(lambda _: "mean")
        )
        ax.set(xlabel=x, ylabel="held-out log-loss")
    groups, handles = list(path.groupby(names, sort=False)), []
    for (_, rows), style in zip(groups, line_styles(len(groups)), strict=True):
        handles += ax.plot(rows[x], rows[y], marker=".", **style)
        if "std_error" in rows:
            band = rows[y] - rows["std_error"], rows[y] + rows["std_error"]
            ax.fill_between(rows[x], *band, color=style["color"], alpha=0.15, linewidth=0)
    for flag, marker in zip(marks, "os", strict=False):
        at = path[path[flag]]
        handles += ax.plot(
            at[x], at[y], marker, color="black", markerfacecolor="none", markersize=11
        )
    if "log_evidence" in path and np.ptp(path[y]) > 40:
        ax.set_ylim(path[y].groupby(names).max().min() - 15, path[y].max() + 2)
    ax.set_xscale("log")
    ax.tick_params(axis="x", which="minor", labelbottom=False)
    legend(ax, handles, [*(name for name, _ in groups), *marks.values()])
    return ax


def training(ax: Axes | None, path: pd.DataFrame) -> Axes:
    ax, best = canvas(ax), path.loc[[path["log_loss"].idxmin()]]
    ax.plot(path["step"], path["log_loss"], marker=".", color=colors(1)[0])
    ax.plot(
        best["step"], best["log_loss"], "o", color="black", markerfacecolor="none", markersize=11
    )
    ax.set(xlabel="training step", ylabel="held-out log-loss")
    return ax
