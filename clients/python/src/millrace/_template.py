"""Text with {{ column }} in it: the part of the command line's templates that needs no Jinja."""

import re
import unicodedata
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

from ._json import cell_text

Row = Mapping[str, Any]
Template = str | Callable[[Row], str]

PLACE = re.compile(r"""\{\{\s*(row\["[^"\\]*"\]|row\['[^'\\]*'\]|[\w\x80-\U0010ffff]+)\s*\}\}""")
JINJA = re.compile(r"\{[{%#].{0,30}")


@lru_cache(maxsize=256)
def find_column(columns: tuple[str, ...], name: str) -> str | None:
    """The column of that name, or else the one that differs only in letter case, spaces and punctuation."""
    if name in columns:
        return name
    found = [column for column in columns if _folded(name) and _folded(str(column)) == _folded(name)]
    if len(found) > 1:
        raise ValueError(f"{name!r} could be any of the columns {found}: spell it as one of them")
    return found[0] if found else None


def cell(row: Row, name: str) -> Any:
    column = name if name in row else find_column(tuple(row), name)
    if column is None:
        raise ValueError(f"there is no column {name!r}, only {list(row)}")
    return row[column]


def compile_template(template: Template) -> Callable[[Row], str]:
    if callable(template):
        return template
    parts = PLACE.split(template)  # text, a name, text, ...
    for text in parts[::2]:
        if other := JINJA.search(text):
            raise ValueError(
                f"the template has {other[0]!r}, but takes only "
                '{{ column }} and {{ row["any column"] }}: for more, give a function '
                "from a row to its text"
            )
    if len(parts) == 1:
        raise ValueError("the template is the same for every row: put a column in it, as {{ column }}")
    parts[1::2] = [name[5:-2] if name.startswith("row[") else name for name in parts[1::2]]
    return lambda row: "".join(cell_text(cell(row, part)) if i % 2 else part for i, part in enumerate(parts))


def _folded(name: str) -> str:
    return "".join(
        c for c in unicodedata.normalize("NFKC", name).casefold() if c.isalnum() or not c.isascii()
    )
