"""What the package tells its user: the log, and progress bars."""

import logging
import sys
from collections.abc import Iterable, Iterator
from typing import Any

from ._records import Result

log = logging.getLogger("millrace")


def bar(is_shown: bool, **options: Any) -> Any:
    """A task that ends within a second shows nothing, and one that writes to a file shows little."""
    from tqdm.auto import tqdm  # slow to import

    is_live = (sys.stderr and sys.stderr.isatty()) or "ipykernel" in sys.modules
    interval = 0.1 if is_live else 10
    return tqdm(disable=not is_shown, unit="row", delay=1, mininterval=interval, miniters=0, **options)


def warn_of_failures(results: Iterable[Result]) -> Iterator[Result]:
    """Passes them on. A caller that reads only `text` would not otherwise learn that rows have failed."""
    failed, first = 0, ""
    for result in results:
        if error := result["error"]:
            failed += 1
            first = first or f"{result['id']!r}: {error['message']}"
        yield result
    if failed:
        log.warning("%d of the rows failed, and have `error` set. The first is %s", failed, first)
