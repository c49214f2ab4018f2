"""What is timed: millrace through Kafka, or a server with OpenAI's completions route."""

import json
import os
import re
import signal
import subprocess
import tempfile
import time
import urllib.error
import urllib.request
import uuid
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from make_jobs import Job

WARM_UP: Job = {"id": "warm-up", "prompt": " a", "max_tokens": 1, "temperature": 0, "ignore_eos": True}

# A proxy would be timed along with the server.
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class BenchError(Exception):
    """The comparison cannot go on, or would not be fair."""


@dataclass(frozen=True)
class Run:
    seconds: float
    peak_bytes: int | None  # resident; unknown for a server that we did not start


class Contender(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def settings(self) -> str: ...

    def run(self, jobs: Sequence[Job]) -> Run:
        """Answers the jobs, and leaves the time to load the model out."""


def check_counts(name: str, jobs: Sequence[Job], usages: Sequence[dict[str, Any]]) -> None:
    """Both sides must do the same work. Each word of a prompt is one token of a make_model.py model."""
    if len(usages) != len(jobs):
        raise BenchError(f"{name} answered {len(usages)} jobs of {len(jobs)}")
    for job, usage in zip(jobs, usages, strict=True):
        expected = (len(job["prompt"].split()), job["max_tokens"])
        counted = (usage.get("prompt_tokens"), usage.get("completion_tokens"))
        if counted != expected:
            raise BenchError(f"{name} counts {counted} tokens (in, out) for {job['id']}, and not {expected}")


class Process:
    """A child on the given CPUs, which none of the user's settings reach, and which dies if we do."""

    def __init__(self, command: Sequence[str | Path], cpus: Sequence[int]) -> None:
        self.name = Path(command[0]).name
        self.peak_bytes = 0
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (closed by __exit__)
        settings = ("MILLRACE_", "LLAMA_", "GGML_")
        self._child = subprocess.Popen(
            ["setpriv", "--pdeathsig", "KILL", "taskset", "--cpu-list", ",".join(map(str, cpus)), *command],
            env={name: value for name, value in os.environ.items() if not name.startswith(settings)},
            stdin=subprocess.DEVNULL,
            stdout=self._log,
            stderr=self._log,
        )
        self.pid = self._child.pid

    def __enter__(self) -> "Process":
        return self

    def __exit__(self, *_: object) -> None:
        if not self.has_ended():
            os.kill(self.pid, signal.SIGKILL)
            self.has_ended(wait=True)
        self._log.close()

    def has_ended(self, wait: bool = False) -> bool:
        """Popen's own wait would throw the child's peak memory away."""
        if self._child.returncode is None:
            pid, status, usage = os.wait4(self.pid, 0 if wait else os.WNOHANG)
            if pid:
                self._child.returncode = os.waitstatus_to_exitcode(status)
                self.peak_bytes = usage.ru_maxrss * 1024
        return self._child.returncode is not None

    def log(self) -> str:
        self._log.seek(0)
        return self._log.read().decode(errors="replace")

    def failure(self) -> BenchError:
        return BenchError(f"{self.name} ended with status {self._child.returncode}:\n{self.log()[-3000:]}")

    def finish(self, needs: "Process | None" = None) -> None:
        """Waits for it to succeed, unless a process that it depends on ends first."""
        while not self.has_ended(wait=needs is None):
            if needs and needs.has_ended():
                raise needs.failure()
            time.sleep(0.01)
        if self._child.returncode:
            raise self.failure()


def time_batch(
    binary: Path, jobs: Sequence[Job], flags: list[str], cpus: Sequence[int], worker: Process | None = None
) -> tuple[Run, str]:
    """Times `millrace batch` from its start to its exit, and returns its log too."""
    with tempfile.TemporaryDirectory() as folder:
        source, results = Path(folder, "jobs.jsonl"), Path(folder, "results.jsonl")
        source.write_text("".join(json.dumps(job) + "\n" for job in jobs))
        started = time.monotonic()
        with Process([binary, "batch", source, "-o", results, *flags], cpus) as batch:
            batch.finish(needs=worker)
            seconds, log = time.monotonic() - started, batch.log()
        check_counts("millrace", jobs, [json.loads(line) for line in results.read_bytes().splitlines()])
    return Run(seconds, batch.peak_bytes), log


@dataclass(frozen=True)
class Millrace:
    binary: Path
    model: Path
    cpus: Sequence[int]
    flags: Sequence[str]
    brokers: str | None
    name: str = "millrace"

    @property
    def settings(self) -> str:
        return " ".join(["real Kafka" if self.brokers else "in-process broker", *self.flags])

    def run(self, jobs: Sequence[Job]) -> Run:
        # Random weights loop, which would flatter speculation.
        engine = ["-m", str(self.model), "-t", str(len(self.cpus)), "--no-speculation", *self.flags]
        if not self.brokers:
            whole, log = time_batch(self.binary, jobs, engine, self.cpus)
            loaded = re.search(r"loaded .* in ([\d.]+) s", log)
            if not loaded:
                raise BenchError(f"millrace did not log how long the model took to load:\n{log}")
            return Run(whole.seconds - float(loaded[1]), whole.peak_bytes)

        cluster = ["--brokers", self.brokers, "--topic-prefix", f"millrace-bench-{uuid.uuid4().hex[:8]}"]
        with Process([self.binary, "work", *engine, *cluster], self.cpus) as worker:
            time_batch(self.binary, [WARM_UP], cluster, self.cpus, worker)
            whole, _ = time_batch(self.binary, jobs, cluster, self.cpus, worker)
        return Run(whole.seconds, worker.peak_bytes)


@dataclass(frozen=True)
class Server:
    """One that is already running. It must honour `ignore_eos`, or its counts will not match."""

    name: str
    url: str  # up to and including /v1
    model: str
    in_flight: int
    extra: dict[str, object] = field(default_factory=dict)  # more fields for each request

    @property
    def settings(self) -> str:
        return f"{self.in_flight} in flight"

    def run(self, jobs: Sequence[Job]) -> Run:
        self._complete(WARM_UP)
        with ThreadPoolExecutor(self.in_flight) as pool:
            started = time.monotonic()
            usages = list(pool.map(self._complete, jobs))
            seconds = time.monotonic() - started
        check_counts(self.name, jobs, usages)
        return Run(seconds, None)

    def _complete(self, job: Job) -> dict[str, Any]:
        body = {"model": self.model, **job, **self.extra}
        del body["id"]
        url = f"{self.url.rstrip('/')}/completions"
        request = urllib.request.Request(url, json.dumps(body).encode(), {"Content-Type": "application/json"})
        try:
            with DIRECT.open(request) as response:
                return dict(json.load(response).get("usage") or {})
        except urllib.error.HTTPError as error:
            raise BenchError(f"{self.name} refused {job['id']}: {error}: {error.read(500)!r}") from error
        except OSError as error:
            raise BenchError(f"{self.name} does not answer at {url}: {error}") from error
