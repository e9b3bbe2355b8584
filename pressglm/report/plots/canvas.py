"""What all figures share: their Axes, colours, and labels that stay text."""

from __future__ import annotations

import textwrap
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from pressglm.arrays import Array
from pressglm.errors import require

if TYPE_CHECKING:
    from matplotlib.axes import Axes

GREY = "#666666"
MARKERS = "osD^vP<>X*"

# Okabe and Ito's palette, which stays distinct under the common kinds of colour blindness.
_PALETTE = ("#0072B2", "#E69F00", "#009E73", "#D55E00", "#56B4E9", "#CC79A7", "#000000", "#F0E442")
_DASHES = ("-", "--", "-.", ":")


def canvas(ax: Axes | None, width: float = 6.4, height: float = 4.2) -> Axes:
    if ax is None:
        pyplot = require("matplotlib.pyplot", "plot")
        ax = pyplot.subplots(figsize=(width, height), layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def colors(count: int) -> list[Any]:
    if count <= len(_PALETTE):
        return list(_PALETTE[:count])
    return list(require("matplotlib", "plot").colormaps["viridis"](np.linspace(0, 0.95, count)))


def line_styles(count: int) -> list[dict[str, Any]]:
    return [
        {"color": c, "linestyle": _DASHES[i % len(_DASHES)]} for i, c in enumerate(colors(count))
    ]


def label(text: object, width: int = 32, lines: int = 2) -> str:
    """Wrapped, cut in the middle if need be, and with no $ to start a formula."""
    shown = " ".join(str(text).split())
    if len(shown) > width * lines:
        half = width * lines // 2 - 2
        shown = f"{shown[:half]}…{shown[-half:]}"
    return "\n".join(textwrap.wrap(shown, width)).replace("$", r"\$")


def legend(ax: Axes, handles: Sequence[Any], names: Iterable[object], title: object = "") -> None:
    """Beside the Axes, where it hides nothing."""
    # matplotlib would drop a name that starts with an underscore.
    shown = [" " + label(name, 24) for name in names]
    where: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1.0, 1.0), "frameon": False}
    ax.legend(
        handles,
        shown,
        title=label(title, 24),
        ncols=-(-len(shown) // 16),
        fontsize="small",
        **where,
    )


def ticks(axis: Any, names: Sequence[object], width: int = 32, most: int = 40) -> None:
    """Label the positions 0, 1, ..., thinned to `most`, and slanted if they would collide."""
    step = -(-len(names) // most)
    shown = [label(name, width) for name in names[::step]]
    crowded = axis.axis_name == "x" and len(shown) * max(map(len, shown)) > 55
    style = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
    axis.set_ticks(np.arange(0, len(names), step), shown, **style)


def heat(ax: Axes, values: Array, title: str, **style: Any) -> None:
    options: dict[str, Any] = {
        "cmap": "viridis",
        "aspect": "auto",
        "interpolation": "nearest",
    } | style
    image = ax.imshow(values, **options)
    ax.figure.colorbar(image, ax=ax, label=title, shrink=0.85)


def spaced(n: int, most: int) -> Array:
    """At most `most` evenly spaced positions among n."""
    return np.linspace(0, n - 1, min(n, most)).astype(int)
