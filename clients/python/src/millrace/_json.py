"""JSON for the values that tables hold."""

import json
from collections.abc import Mapping
from datetime import date, time
from decimal import Decimal
from numbers import Real
from typing import Any
from uuid import UUID


def _plain(value: Any) -> object:
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, Decimal | UUID):
        return str(value)
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "tolist"):  # NumPy's arrays and numbers
        return value.tolist()
    raise TypeError(f"a {type(value).__name__} cannot be part of a job: convert it to text")


dumps = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=_plain).encode


def encode(value: object) -> bytes:
    """A lone surrogate becomes a JSON escape, and so fails its own job and no other."""
    return dumps(value).encode(errors="backslashreplace")


def is_missing(value: object) -> bool:
    """None, NaN, or pandas' NA or NaT."""
    if isinstance(value, Real):
        return bool(value != value)
    return value is None or type(value).__name__ in ("NAType", "NaTType")


def cell_text(value: object) -> str:
    """As Jinja would print it, but that a missing value is empty and a time is in ISO 8601."""
    if isinstance(value, str):
        return value
    if is_missing(value):
        return ""
    return str(value) if isinstance(value, int | float | list | tuple | dict) else cell_text(_plain(value))
