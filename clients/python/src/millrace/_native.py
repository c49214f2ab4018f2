"""Where the library and the program are: where a variable says, else in this package, else on the system."""

import os
import sys
from pathlib import Path

LIBRARY = ("MILLRACE_LIB", "libmillrace.so.1")
PROGRAM = ("MILLRACE_BIN", "millrace")


def locate(variable: str, name: str) -> str:
    if chosen := os.environ.get(variable):
        return os.path.abspath(chosen)
    own = (Path(folder, "native", name) for folder in sys.modules["millrace"].__path__)
    return next((str(path) for path in own if path.is_file()), name)
