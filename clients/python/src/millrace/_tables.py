"""Rows from whatever holds them. No data frame library is imported: each is known by its methods."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from operator import length_hint
from typing import Any, Protocol

CHUNK_ROWS = 1024  # become Python objects at a time


class Table(Protocol):
    """A pandas or Polars DataFrame, or a pyarrow Table or RecordBatch."""

    @property
    def columns(self) -> Any: ...

    def __len__(self) -> int: ...


Rows = Iterable[Mapping[str, Any] | str] | Table


def count(rows: Rows) -> int | None:
    return length_hint(rows) or None


def each_row(rows: Any) -> Any:
    """An iterator, in which a table's rows are dicts. Other items come as they are."""
    if isinstance(rows, str | bytes | os.PathLike | Mapping):
        raise TypeError(f"rows must be a table or an iterable of rows, not one {type(rows).__name__}")
    if _has(rows, "itertuples"):
        _check_names(rows.columns)
        return _pandas_rows(rows)
    if _has(rows, "iter_rows"):
        return iter(rows.iter_rows(named=True))
    if _has(rows, "to_pylist"):
        _check_names(getattr(rows, "column_names", []))
        starts = range(0, len(rows), CHUNK_ROWS)
        return (row for start in starts for row in rows.slice(start, CHUNK_ROWS).to_pylist())
    if _has(rows, "columns"):
        raise TypeError(f"a {type(rows).__name__} cannot be read here: give a pandas, Polars or Arrow table")
    return iter(rows)


def _has(rows: object, attribute: str) -> bool:
    """Of the class, since a frame makes its columns attributes too."""
    return hasattr(type(rows), attribute)


def _check_names(columns: Iterable[object]) -> None:
    for name, times in Counter(columns).items():
        if times > 1:
            raise ValueError(f"{times} columns are named {name!r}: rename or drop all but one")


def _were_integers(column: Any) -> bool:
    """One blank makes pandas read a column of integers as floats, and the id 17 would become "17.0"."""
    if column.dtype != "float64" or not column.hasnans:
        return False
    values = column.dropna()
    return bool(((values % 1 == 0) & (values.abs() <= 2**53)).all())


def _pandas_rows(frame: Any) -> Iterator[dict[str, Any]]:
    integers = {name: "Int64" for name, column in frame.items() if _were_integers(column)}
    for start in range(0, len(frame), CHUNK_ROWS):
        yield from frame.iloc[start : start + CHUNK_ROWS].astype(integers).to_dict("records")
