"""Whatever table the user brings, as columns of three plain kinds.

Fitting and prediction both read their data here, so dtype, storage and stray blanks can never
make the two disagree. A column is floats, `Coded` levels, or a Series of anything else
(dates, or whole numbers too long for a float).
"""

from __future__ import annotations

import unicodedata
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from numbers import Real
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from pandas.api import types
from pandas.io.stata import StataMissingValue  # type: ignore[attr-defined]

from pressglm.arrays import Array
from pressglm.errors import PressError, suggest

Level: TypeAlias = str | int | float | bool

_COPIES_ON_WRITE = int(pd.__version__.split(".")[0]) >= 3
_LONG = 10_000
_EXACT_INTEGERS = 2**53
_UNDIVIDED = str.maketrans(
    {"æ": "ae", "œ": "oe"} | {c: b + "\u0338" for c, b in zip("øłđ", "old", strict=True)}
)


@dataclass(frozen=True, eq=False)
class Coded:
    """`codes` into `levels`, -1 where missing. `declared`: the user said it is categorical."""

    codes: Array
    levels: tuple[Level, ...]
    declared: bool = False
    ordered: bool = False

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, rows: Any) -> Coded:
        return replace(self, codes=self.codes[rows])

    def observed(self) -> Coded:
        """The same column without the levels that no row has."""
        used = np.bincount(self.codes + 1, minlength=len(self.levels) + 1)[1:] > 0
        if used.all():
            return self
        return self.recoded(
            tuple(level for level, has in zip(self.levels, used, strict=True) if has)
        )

    def recoded(self, levels: tuple[Level, ...]) -> Coded:
        """The same values matched to other levels; a value that is not among them gets -1."""
        if levels == self.levels:
            return replace(self, levels=levels)
        return replace(self, codes=_look_up(self.codes, self.levels, levels), levels=levels)


Column: TypeAlias = "Array | Coded | pd.Series[Any]"


class Table:
    """A data frame whose columns are found by their names as text."""

    def __init__(self, data: object) -> None:
        self.frame = _as_frame(data)
        labels = self.frame.columns.tolist()
        self.names = [str(label).strip() for label in labels]
        self._labels = dict(zip(self.names, labels, strict=True))
        self._counts = Counter(self.names)

    def __len__(self) -> int:
        return len(self.frame.index)

    def __contains__(self, name: str) -> bool:
        return name in self._labels

    def snapshot(self, names: Iterable[str] | None = None) -> Table:
        """A copy, perhaps of some columns only, that later edits to the frame don't reach."""
        frame = self.frame if names is None else self.frame[[self._labels[n] for n in names]]
        return Table(frame.copy(deep=not _COPIES_ON_WRITE))

    def series(self, name: str) -> pd.Series[Any]:
        if name not in self:
            raise unknown_column(name, self.names)
        if self._counts[name] > 1:
            raise PressError(
                f"{self._counts[name]} columns are named {name!r}. Rename or drop one."
            )
        series: pd.Series[Any] = self.frame[self._labels[name]]
        return series

    def column(self, name: str) -> Column:
        return clean(self.series(name), name)


def unknown_column(name: str, names: list[str]) -> PressError:
    """The error for a name that the data lack."""
    hint = suggest(name, names)
    if len(names) == 1 and any(mark in names[0] for mark in ";\t|"):
        hint = f"The only column is {names[0]!r}: read the file with its own separator (sep=)."
    elif any(other.startswith("Unnamed: ") for other in names) and "Choose" in hint:
        hint += " If the file has a title above its header, read it with skiprows=."
    return PressError(f"{name!r} is not a column of the data. {hint}")


def clean(series: pd.Series[Any], name: str) -> Column:
    """One column in its plain kind."""
    dtype = series.dtype
    if isinstance(dtype, pd.ArrowDtype) and hasattr(dtype.pyarrow_dtype, "index_type"):
        # Arrow's own conversion makes a dictionary a categorical, with its order.
        return clean(series.array.__arrow_array__().to_pandas(), name)
    if isinstance(dtype, pd.CategoricalDtype):
        values = series.array
        assert isinstance(values, pd.Categorical)
        labels = [_plain(value) for value in _listed(dtype.categories)]
        levels = tuple(dict.fromkeys(label for label in labels if label is not None))
        codes = _look_up(values.codes, labels, levels)
        return Coded(codes, levels, declared=True, ordered=bool(dtype.ordered))
    if types.is_complex_dtype(dtype):
        raise PressError(f"{name!r} holds complex numbers. Use their real part or modulus.")
    if types.is_numeric_dtype(dtype) and not types.is_bool_dtype(dtype):
        return _floats(series)
    if dtype.kind in "mM" or isinstance(dtype, pd.PeriodDtype):
        return series.reset_index(drop=True)
    return _from_objects(series, name)


def as_levels(column: Column) -> Coded:
    """Any column as levels, which is what `C()` asks for."""
    if not isinstance(column, Coded):
        codes, uniques = pd.factorize(column, sort=True)
        column = Coded(codes, tuple(_plain(value) for value in _listed(uniques)))
    return replace(column, declared=True)


def is_missing(column: Column) -> Array:
    if isinstance(column, Coded):
        return column.codes < 0
    return np.isnan(column) if isinstance(column, np.ndarray) else column.isna().to_numpy()


def take(column: Column, rows: Array | slice) -> Column:
    """Some rows of a column."""
    if isinstance(column, pd.Series):
        return column.iloc[rows].reset_index(drop=True)
    return column[rows]


def as_series(column: Column) -> pd.Series[Any]:
    """A column as an expression in a formula sees it."""
    if isinstance(column, pd.Series):
        return column
    if not isinstance(column, Coded):
        return pd.Series(_as_typed(column), dtype=float, copy=False)
    if column.ordered:
        dtype = pd.CategoricalDtype(list(column.levels), ordered=True)
        return pd.Series(pd.Categorical.from_codes(column.codes, dtype=dtype))
    values: list[Any] = [*column.levels, None] if (column.codes < 0).any() else list(column.levels)
    return pd.Series(pd.Series(values).array.take(column.codes))


def sort_levels(levels: Iterable[Level]) -> tuple[Level, ...]:
    """Numbers by size, then text as R sorts it: by its letters, then their accents, then case."""

    def key(level: Level) -> tuple[Any, ...]:
        if not isinstance(level, str):
            return 0, level
        apart = unicodedata.normalize("NFKD", level.casefold()).translate(_UNDIVIDED)
        return 1, "".join(c for c in apart if not unicodedata.combining(c)), apart, level.swapcase()

    return tuple(sorted(levels, key=key))


def _as_frame(data: object) -> pd.DataFrame:
    if isinstance(data, pd.DataFrame):
        return data
    if isinstance(data, Mapping):
        try:
            scalars = all(types.is_scalar(value) for value in data.values())
            return pd.DataFrame([dict(data)] if scalars and data else dict(data))
        except (ValueError, TypeError) as error:
            raise PressError(f"The dict's values must be columns of one length: {error}") from error
    if hasattr(data, "__dask_graph__"):
        raise PressError(
            "Only press() and predict() take a Dask frame. Pass a pandas sample of it."
        )
    import narwhals

    frame = narwhals.from_native(data, pass_through=True)
    if isinstance(frame, narwhals.LazyFrame):
        frame = frame.collect()
    if not isinstance(frame, narwhals.DataFrame):
        raise PressError(
            "data must be a pandas or polars DataFrame, an Arrow table or a dict of columns, not "
            f"{type(data).__name__}. For one row of a frame, write df.iloc[[0]]."
        )
    return pd.DataFrame({name: _from_narwhals(frame[name]) for name in frame.columns})


def _from_narwhals(series: Any) -> Any:
    """Column by column, since polars would need pyarrow to convert a frame."""
    import narwhals

    dtype = series.dtype
    if dtype in (narwhals.Categorical, narwhals.Enum):
        values, ordered = series.to_list(), narwhals.is_ordered_categorical(series)
        # An unordered one lists its levels as they first appear, which row order would change.
        levels = (
            series.cat.get_categories().to_list() if ordered else sort_levels({*values} - {None})
        )
        return pd.Categorical(values, levels, ordered=ordered)
    plain = dtype.is_float() or (dtype.is_integer() and not series.null_count())
    return (
        series.to_numpy()
        if plain
        else pd.Series(series.to_list(), dtype=None if dtype.is_temporal() else object)
    )


def _floats(series: pd.Series[Any]) -> Array | pd.Series[Any]:
    kind = series.dtype.kind
    if kind == "f" and getattr(series.dtype, "itemsize", 8) < 8:
        single = np.ascontiguousarray(series.to_numpy(np.float32, na_value=np.nan))
        # Long float32 columns stay so, which halves the time and memory of a large fit.
        return single if len(series) >= _LONG else _as_typed(single)
    if isinstance(series.dtype, np.dtype):
        values = np.ascontiguousarray(series.to_numpy(), np.float64)
    else:
        values = series.to_numpy(dtype=np.float64, na_value=np.nan)
    huge = kind in "iu" and np.fmax.reduce(abs(values), initial=0) >= _EXACT_INTEGERS
    if huge and any(int(float(value)) != value for value in series.dropna().unique().tolist()):
        return series.reset_index(drop=True)
    return values


def _as_typed(values: Array) -> Array:
    """float32 as the shortest decimals that round to it. Merely widened, 5.7 falls below 5.7."""
    if values.dtype != np.float32:
        return values
    wide = found = values.astype(float)
    with np.errstate(all="ignore"):
        place = np.floor(np.log10(abs(wide)))
        for digits in (8, 7, 6):
            shift = digits - 1 - place
            up, down = 10 ** np.maximum(shift, 0), 10 ** np.maximum(-shift, 0)
            short = np.round(wide * up / down) * down / up
            found = np.where(short.astype(np.float32) == values, short, found)
    return found


def _listed(values: Any) -> list[Any]:
    plain: list[Any] = (
        _as_typed(np.asarray(values)) if values.dtype == np.float32 else values
    ).tolist()
    return plain


def _from_objects(series: pd.Series[Any], name: str) -> Column:
    """Text, booleans and object columns. Only the distinct values are looked at."""
    try:
        codes, uniques = pd.factorize(series)
    except (TypeError, NotImplementedError) as error:
        if (absent := series.map(lambda value: isinstance(value, StataMissingValue))).any():
            return _from_objects(series.mask(absent), name)
        raise PressError(
            f"{name!r} holds lists or other containers, such as {series.iloc[0]!r}. "
            "Give each value a column of its own."
        ) from error
    values = uniques.tolist()
    if values and all(hasattr(value, "isoformat") for value in values):
        return series.reset_index(drop=True)
    labels = [_plain(value) for value in values]
    present = {label for label in labels if label is not None}
    kinds = {type(label) for label in present}
    if kinds <= {int, float} or (str not in kinds and len(kinds) > 1):
        if kinds == {int} and _EXACT_INTEGERS < max(map(abs, present)) < 2**63:
            return _floats(pd.Series(pd.array([*labels, None], "Int64")[codes]))
        return np.array([*labels, None], dtype=np.float64)[codes]
    if len(kinds) > 1:
        labels = [None if label is None else str(label) for label in labels]
        present = {str(label) for label in present}
    levels = sort_levels(present)
    return Coded(_look_up(codes, labels, levels), levels)


def _plain(value: Any) -> Any:
    """A value as a level: text without its padding, a whole number as an int, None if blank."""
    if isinstance(value, bytes):
        value = value.decode(errors="backslashreplace")
    if isinstance(value, np.float32 | np.float16):
        value = float(str(value))
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, int | np.integer):
        return int(value)
    if isinstance(value, Real | Decimal):
        number = float(value)
        if number != number:
            return None
        return int(number) if number.is_integer() and abs(number) < _EXACT_INTEGERS else number
    return unicodedata.normalize("NFC", str(value)).strip() or None


def _look_up(codes: Array, labels: Iterable[Hashable], levels: tuple[Level, ...]) -> Array:
    position: dict[Hashable, int] = {level: i for i, level in enumerate(levels)}
    table = [*(position.get(label, -1) for label in labels), -1]
    return np.array(table, dtype=np.int16 if len(levels) < 2**15 - 1 else np.intp)[codes]
