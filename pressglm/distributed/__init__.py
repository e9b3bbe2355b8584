"""Fitting a Dask frame partition by partition. Dask itself is imported only when one arrives."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any


def is_partitioned(data: object) -> bool:
    return hasattr(data, "__dask_graph__") and hasattr(data, "columns")


def predict_partitions(data: Any, predict: Callable[[Any], Any]) -> Any:
    """A lazy result with the partitions of `data`."""
    return data.map_partitions(predict, meta=predict(data._meta))
