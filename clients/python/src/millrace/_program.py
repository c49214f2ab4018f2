"""Runs the `millrace` program, which is the one implementation of the batch protocol."""

import logging
import re
import subprocess
import threading
from collections.abc import Generator, Iterable, Mapping, Sequence
from typing import IO

from . import _native
from ._errors import MillraceError
from ._progress import log

SUCCESSES = (0, 3)  # 3 says that some jobs failed, which their results say too
LOG_LINE = re.compile(r"\S+Z (debug|info|warning|error): (.*)")


def _pass_log_on(lines: Iterable[bytes], errors: list[str]) -> None:
    """What is not a line of the log, such as the loader's complaint, counts as an error."""
    for line in lines:
        text = line.decode(errors="replace").rstrip("\n")
        level, message = parts.groups() if (parts := LOG_LINE.match(text)) else ("error", text)
        if level == "error":
            errors.append(message)
        else:
            log.log(getattr(logging, level.upper()), "%s", message)


def output(
    arguments: Sequence[str], environment: Mapping[str, str], stdin: IO[bytes] | None = None
) -> Generator[bytes, None, None]:
    """Yields its lines, and then raises if it failed. It is killed if they are abandoned, which is safe."""
    program = _native.locate(*_native.PROGRAM)
    try:
        process = subprocess.Popen(
            [program, *arguments],
            stdin=stdin or subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            env=environment,
        )
    except OSError as error:
        raise MillraceError(
            f"{error}: install the package again, or name the program in MILLRACE_BIN"
        ) from None
    errors: list[str] = []
    reader = threading.Thread(target=_pass_log_on, args=(process.stderr, errors), daemon=True)
    with process:
        try:
            reader.start()
            yield from (line for line in process.stdout or () if line.endswith(b"\n"))
            process.wait()
        finally:
            process.kill()
            if reader.is_alive():
                reader.join()
    if process.returncode not in SUCCESSES:
        raise MillraceError("\n".join(errors) or f"{program} ended with status {process.returncode}")
