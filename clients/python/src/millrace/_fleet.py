"""Batches on a fleet of workers. docs/batches.md says what each step promises."""

from __future__ import annotations

import json
import math
import os
import tempfile
import time
from collections.abc import Generator, Iterable, Mapping, Sequence
from contextlib import closing
from typing import IO, TYPE_CHECKING, Any, Literal, TypedDict

from . import _jobs, _program, _progress
from ._errors import MillraceError, check_keywords
from ._jobs import RowOptions
from ._progress import log
from ._records import Result, Status
from ._tables import Rows

if TYPE_CHECKING:
    from typing_extensions import Unpack

FINAL_STATES = ("complete", "cancelled", "miscounted")
LONGEST_LOOK_S = 30  # each look reads the batches topic afresh, so a long wait looks less often
HINT_AFTER_S = 30


class FleetOptions(TypedDict, total=False):
    """The Kafka flags of docs/commands.md. One that is left out is read from its MILLRACE_* variable."""

    kafka_config: str | os.PathLike[str]
    schema_registry: str
    msk_iam: bool
    connect_timeout: int
    topic_prefix: str
    jobs_topic: str
    results_topic: str
    dead_letters_topic: str
    metrics_topic: str
    batches_topic: str
    format: Literal["avro", "json"]
    partitions: int
    group: str


def _environment(flags: Mapping[str, object], settings: Mapping[str, object]) -> dict[str, str]:
    """Flags go as variables, since other users can see a command line. Only the cluster's are inherited."""
    inherited = {
        f"MILLRACE_{name.upper()}" for name in ("brokers", "kafka_setting", *FleetOptions.__annotations__)
    }
    variables = {k: v for k, v in os.environ.items() if k in inherited or not k.startswith("MILLRACE_")}
    for name, value in flags.items():
        if value is not None:
            variables[f"MILLRACE_{name.upper()}"] = str(value)
    lines = [variables.get("MILLRACE_KAFKA_SETTING", "")]
    for name, value in settings.items():
        lines.append(f"{name}={str(value).lower() if isinstance(value, bool) else value}")
        if "\n" in lines[-1] or "\r" in lines[-1]:
            raise ValueError(f"the setting {name!r} has a line break: give a key or certificate by its path")
    return variables | {"MILLRACE_KAFKA_SETTING": "\n".join(filter(None, lines))}


class Fleet:
    """The workers on a Kafka cluster. It holds no connection, so there is nothing to close."""

    def __init__(
        self,
        brokers: str | Sequence[str] | None = None,
        *,
        settings: Mapping[str, str | int | bool] | None = None,
        **options: Unpack[FleetOptions],
    ) -> None:
        """`brokers` defaults to MILLRACE_BROKERS. `settings` are librdkafka's, as for `-X`."""
        check_keywords(options, FleetOptions.__annotations__)
        listed = brokers if brokers is None or isinstance(brokers, str) else ",".join(brokers)
        self._flags = {"brokers": listed, **options}
        self._settings = dict(settings or {})

    def run(
        self,
        rows: Rows,
        *,
        name: str | None = None,
        timeout: float | None = None,
        progress: bool = True,
        **options: Unpack[RowOptions],
    ) -> list[Result]:
        """One result for each row, in order. A row that fails has `error` set, and the rest run."""
        batch = self.submit(rows, name=name, **options)
        return list(batch.results(timeout=timeout, progress=progress))

    def submit(self, rows: Rows, *, name: str | None = None, **options: Unpack[RowOptions]) -> Batch:
        """Sends the rows as one batch. Called again with the same `name` and rows, it adds any missing."""
        jobs = _jobs.encode_all(rows, options)
        *faults, _summary = self._submit(["--dry-run", "--log-level=warning"], [_jobs.trial(options)])
        if faults:
            raise ValueError(f"the options would fail each row: {faults[0].removeprefix('line 1: ')}")
        [given] = self._submit([] if name is None else [f"--batch={name}"], jobs)
        return Batch(self, given)

    def batch(self, name: str) -> Batch:
        """A batch that was submitted before, by any program on any machine."""
        return Batch(self, name)

    def _submit(self, flags: Sequence[str], jobs: Iterable[bytes]) -> list[str]:
        """Through a file. A pipe's end seals the batch, even if `jobs` raised or this process died."""
        with tempfile.TemporaryFile(prefix="millrace-") as file:
            file.writelines(job + b"\n" for job in jobs)
            file.seek(0)
            return [line.decode().strip() for line in self._output(["submit", *flags, "-"], file)]

    def _output(
        self, arguments: Sequence[str], stdin: IO[bytes] | None = None
    ) -> Generator[bytes, None, None]:
        return _program.output(arguments, _environment(self._flags, self._settings), stdin)


class Batch:
    """All that is known about it is in Kafka, so it goes on whatever becomes of this process."""

    def __init__(self, fleet: Fleet, name: str) -> None:
        self._fleet = fleet
        self.name = name

    def __repr__(self) -> str:
        return f"<millrace.Batch {self.name}>"

    def status(self) -> Status:
        [line] = self._output("status", "--json")
        status: Status = json.loads(line)
        return status

    def is_done(self) -> bool:
        """Whether each row has a result."""
        return self.status()["state"] in FINAL_STATES

    def wait(self, *, timeout: float | None = None, progress: bool = True) -> Status:
        """Until each row has a result. Raises TimeoutError after `timeout` seconds."""
        start = time.monotonic()
        status = self.status()
        with _progress.bar(progress, desc=self.name, total=status["submitted"], initial=_done(status)) as bar:
            needs_hint = True
            while status["state"] not in FINAL_STATES:
                waited = time.monotonic() - start
                left = math.inf if timeout is None else timeout - waited
                if left <= 0:
                    raise TimeoutError(
                        f"the batch {self.name} has {status['pending']} of {status['submitted']} rows "
                        f"pending after {timeout:g} s, and goes on"
                    )
                if needs_hint and waited >= HINT_AFTER_S and _done(status) == 0:
                    log.warning("the batch %s has no results yet: is `millrace work` running?", self.name)
                    needs_hint = False
                status = self._look(max(1, math.ceil(min(waited / 20, LONGEST_LOOK_S, left))))
                _show(bar, status)
        return status

    def results(
        self, *, timeout: float | None = None, progress: bool = True
    ) -> Generator[Result, None, None]:
        """Waits, and then yields one result for each row, in order. Memory is flat in their number."""
        self.wait(timeout=timeout, progress=progress)
        return self._read()

    def cancel(self) -> None:
        """Rows that have no result yet get the error `cancelled`."""
        list(self._output("cancel"))

    def redrive(self) -> None:
        """Sends the rows that failed back to the workers, so that the batch is running again."""
        list(self._output("redrive"))

    def _output(self, *arguments: str) -> Generator[bytes, None, None]:
        return self._fleet._output([*arguments, "--", self.name])

    def _read(self) -> Generator[Result, None, None]:
        with closing(self._output("results", "--wait")) as lines:
            yield from map(json.loads, lines)

    def _look(self, seconds: int) -> Status:
        """Returns as soon as the batch is done. A wait that times out fails, but prints the status first."""
        lines: list[bytes] = []
        try:
            lines.extend(self._output("status", "--json", "--wait", f"--wait-timeout={seconds}"))
        except MillraceError:
            if not lines:
                raise
        status: Status = json.loads(lines[0])
        return status


def _done(status: Status) -> int:
    return status["submitted"] - status["pending"]


def _show(bar: Any, status: Status) -> None:
    bar.total = status["submitted"]
    if status["failed"]:
        bar.set_postfix_str(f"{status['failed']} failed", refresh=False)
    bar.update(_done(status) - bar.n)
