"""The Python package, from its source, on the binary under test and the library beside it."""

import os
from pathlib import Path

import pytest

SOURCE = Path(__file__).resolve().parents[3] / "clients/python/src"


@pytest.fixture(scope="module", autouse=True)
def native_parts(millrace):
    """For the test's own process, and for those that it starts."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MILLRACE_BIN", str(millrace))
        patch.setenv("MILLRACE_LIB", str(millrace.with_name("libmillrace.so.1")))
        patch.setenv("PYTHONPATH", str(SOURCE), prepend=os.pathsep)
        yield


def comparable(results):
    """As support.fleet.answers leaves them."""
    return [result | {"timings": None, "cached_tokens": None} for result in results]
