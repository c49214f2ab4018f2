"""A model in this process."""

from __future__ import annotations

import os
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from typing import TYPE_CHECKING, Any

from . import _jobs, _json, _progress, _tables
from ._errors import succeeded
from ._jobs import JobOptions, RowOptions
from ._library import JobHandle, open_model
from ._records import Message, Result
from ._tables import Rows

if TYPE_CHECKING:
    from typing_extensions import Self, Unpack

Setting = str | int | float | bool | os.PathLike[str] | Mapping[str, Any] | list[str] | None

# How far `map` reads ahead of its oldest unanswered row: enough that one long job leaves the batch full.
MIN_ROWS_AHEAD = 1024
ROWS_AHEAD_PER_PLACE = 16


def _settings(given: Mapping[str, Setting]) -> Iterator[bytes]:
    for name, values in given.items():
        for value in values if isinstance(values, list) else [values]:
            if value is not None:
                text = _json.dumps(value) if isinstance(value, Mapping) else value
                yield os.fsencode(f"{name.replace('_', '-')}={text}")


class Model:
    """Runs a model through libmillrace. Threads may share one, and their jobs are then computed together."""

    def __init__(self, model: str | os.PathLike[str], *, progress: bool = True, **settings: Setting) -> None:
        """`model` is named as for `millrace -m`, and is downloaded and converted first if need be.

        `settings` are the command line's model and engine flags, such as `threads=4` or `ctx_size=2048`.
        """
        with _progress.bar(progress, bar_format="[{elapsed}] {desc}", leave=False) as bar:

            def show(activity: str) -> None:
                bar.set_description_str(activity or "loading the model", refresh=False)
                bar.update(0)

            self._handle = open_model(os.fsencode(model), list(_settings(settings)), show)
        self._rows_ahead = max(MIN_ROWS_AHEAD, ROWS_AHEAD_PER_PLACE * int(str(settings.get("parallel") or 0)))

    def close(self) -> None:
        """Frees the model's memory and threads. Jobs that are unfinished fail with `cancelled`."""
        self._handle.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def generate(self, prompt: str, **options: Unpack[JobOptions]) -> Result:
        """Continues `prompt` as it stands, with no chat template. Raises JobError if the job fails."""
        return self.stream(prompt, **options).result()

    def chat(
        self, messages: str | Sequence[Message], *, system: str | None = None, **options: Unpack[JobOptions]
    ) -> Result:
        """Answers a conversation, or one message of a user's. Raises JobError if the job fails."""
        return self.stream_chat(messages, system=system, **options).result()

    def stream(self, prompt: str, **options: Unpack[JobOptions]) -> Stream:
        """As `generate`, piece by piece."""
        return self._start({"prompt": prompt} | _jobs.fields(options))

    def stream_chat(
        self, messages: str | Sequence[Message], *, system: str | None = None, **options: Unpack[JobOptions]
    ) -> Stream:
        """As `chat`, piece by piece."""
        return self._start({"messages": _jobs.chat(messages, system)} | _jobs.fields(options))

    def embed(
        self, texts: Iterable[str], *, truncate: bool = False, progress: bool = True
    ) -> list[list[float]]:
        """One vector for each text. Raises JobError at the first that fails."""
        options: RowOptions = {"input_template": "{{ text }}", "truncate": truncate}
        with closing(self.map(texts, progress=progress, **options)) as results:
            return [succeeded(result)["embedding"] for result in results]

    def run(self, rows: Rows, *, progress: bool = True, **options: Unpack[RowOptions]) -> list[Result]:
        """One result for each row, in order. A row that fails has `error` set, and the rest run."""
        return list(self.map(rows, progress=progress, **options))

    def map(
        self, rows: Rows, *, progress: bool = True, **options: Unpack[RowOptions]
    ) -> Generator[Result, None, None]:
        """As `run`, but it reads rows and yields results as it goes, so memory is flat in their number."""
        return self._answer(_jobs.encode_all(rows, options), _tables.count(rows), progress)

    def _start(self, job: Mapping[str, Any]) -> Stream:
        return Stream(self._handle.submit(_json.encode(job), "1"))

    def _answer(
        self, jobs: Iterator[bytes], total: int | None, progress: bool
    ) -> Generator[Result, None, None]:
        with _progress.bar(progress, total=total) as bar, closing(self._in_order(jobs)) as results:
            for result in _progress.warn_of_failures(results):
                bar.update()
                yield result

    def _in_order(self, jobs: Iterator[bytes]) -> Generator[Result, None, None]:
        ahead: deque[JobHandle] = deque()
        try:
            for number, job in enumerate(jobs, 1):
                ahead.append(self._handle.submit(job, str(number)))
                while ahead and (
                    result := ahead[0].result() if len(ahead) >= self._rows_ahead else ahead[0].poll(0)
                ):
                    ahead.popleft().free()
                    yield result
            while ahead:
                yield ahead[0].result()
                ahead.popleft().free()
        finally:
            for handle in reversed(ahead):  # or each would start in place of the one before
                handle.free()


class Stream:
    """The pieces of one job's text. Closing or dropping it stops the job. Its end may raise JobError."""

    def __init__(self, job: JobHandle) -> None:
        self._job = job
        self._result: Result | None = None

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> str:
        if self._result is None:
            try:
                if piece := self._job.text():
                    return piece
            except BaseException:
                self.close()  # a traceback that is kept would keep the job running
                raise
            self.result()
        raise StopIteration

    def result(self) -> Result:
        """Waits for the whole result, and ends the stream."""
        if self._result is None:
            with self:
                self._result = self._job.result()
        return succeeded(self._result)

    def close(self) -> None:
        self._job.free()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
