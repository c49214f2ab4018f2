"""Measure what Kafka and its transactions cost beside the bare engine, and what an idle worker uses.

The same work alternates between `millrace bench` and a worker on real Kafka. A few percent drown in the
noise of most machines, so the worker's CPU time is also split by thread, which noise leaves alone.
"""

import argparse
import contextlib
import os
import statistics
import threading
import time
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import make_jobs
import sweep
from compare import ROOT, make_model, positive, say
from contender import WARM_UP, Process, time_batch

ENGINE_THREADS = ("mr-step", "mr-compute", "mr-text")
SAMPLE_SECONDS = 0.05
IDLE_SECONDS = 10


class Sample(NamedTuple):
    at: float
    engine: float  # CPU seconds so far
    other: float


def sample(pid: int) -> Sample:
    seconds = {True: 0.0, False: 0.0}
    for task in Path(f"/proc/{pid}/task").iterdir():
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):  # the thread has just ended
            is_engine = (task / "comm").read_text().strip() in ENGINE_THREADS
            seconds[is_engine] += int((task / "schedstat").read_text().split()[0]) / 1e9
    return Sample(time.monotonic(), seconds[True], seconds[False])


@contextlib.contextmanager
def watching(pid: int) -> Iterator[list[float]]:
    """Yields the times at which the engine was seen to compute. It reads one thread's counter, since reading
    all of them this often would itself cost what is being measured."""
    [task] = [t for t in Path(f"/proc/{pid}/task").iterdir() if (t / "comm").read_text() == "mr-step\n"]
    times, done = [], threading.Event()

    def watch() -> None:
        with (task / "schedstat").open("rb") as counter:
            last = os.pread(counter.fileno(), 100, 0)
            while not done.wait(SAMPLE_SECONDS):
                before, last = last, os.pread(counter.fileno(), 100, 0)
                if last != before:
                    times.append(time.monotonic())

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield times
    finally:
        done.set()
        watcher.join()


def through_kafka(
    args: argparse.Namespace, worker: Process, cluster: list[str], seed: int
) -> tuple[float, float]:
    """The seconds from the engine's first step to its last, and the other CPU time over the engine's."""
    jobs: list[make_jobs.Job] = [
        {**job, "max_tokens": args.tokens + 1} for job in make_jobs.jobs("generate", args.jobs, seed)
    ]
    first = sample(worker.pid)
    with watching(worker.pid) as times:
        time_batch(args.millrace, jobs, cluster, args.cpus, worker)
    last = sample(worker.pid)
    return times[-1] - times[0], (last.other - first.other) / (last.engine - first.engine)


def bare_seconds(args: argparse.Namespace) -> float:
    """With no tokenizing or sampling. A job's last token is not computed, hence the worker's + 1."""
    n_prompt = make_jobs.WORKLOADS["generate"].own[0]
    test = ["-p", "0", "-n", "0", "-pg", f"{n_prompt},{args.tokens}", "-np", str(args.jobs), "-r", "1"]
    output = sweep.output_of([args.millrace, "bench", "-m", args.model, *test, "-o", "json"], args.cpus)
    return float(args.jobs * (n_prompt + args.tokens) / sweep.read_millrace(output)[args.jobs])


def measure(args: argparse.Namespace) -> None:
    cluster = ["--brokers", args.brokers, "--topic-prefix", f"millrace-bench-{uuid.uuid4().hex[:8]}"]
    bare, queued, shares = [], [], []
    with Process(
        [args.millrace, "work", "-m", args.model, "-np", str(args.jobs), "--no-speculation", *cluster],
        args.cpus,
    ) as worker:
        time_batch(args.millrace, [WARM_UP], cluster, args.cpus, worker)
        for seed in range(1, args.repeats + 1):
            bare.append(bare_seconds(args))
            seconds, share = through_kafka(args, worker, cluster, seed)
            queued.append(seconds)
            shares.append(share)
            say(f"run {seed}: bare {bare[-1]:.2f} s, through Kafka {queued[-1]:.2f} s")
        before = sample(worker.pid)
        time.sleep(IDLE_SECONDS)
        after = sample(worker.pid)
    ratios = [ours / theirs for ours, theirs in zip(queued, bare, strict=True)]
    idle = (after.engine + after.other - before.engine - before.other) / (after.at - before.at)
    print(
        f"time through Kafka ÷ bare: {statistics.median(ratios):.3f} ({min(ratios):.3f} to {max(ratios):.3f})"
    )
    print(f"the worker's CPU outside the engine, beside the engine's: {statistics.median(shares):.2%}")
    print(f"an idle worker: {idle:.2%} of a core")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="bench/overhead", description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("--model", type=Path, help="a file that make_model.py wrote (default: qwen2.5-0.5b in Q4_0)")
    add("--jobs", type=positive, default=64, help="of 64 tokens, all in flight (default: %(default)s)")
    add("--tokens", type=positive, default=16, help="that each generates (default: %(default)s)")
    add("--repeats", type=positive, default=5, help="pairs of runs (default: %(default)s)")
    add("--millrace", type=Path, default=ROOT / "build/millrace", help="the binary")
    add(
        "--brokers",
        default=os.environ.get("BROKERS"),
        help="(default: a broker of its own, on the same CPUs)",
    )
    arguments = parser.parse_args()
    arguments.model = arguments.model or make_model("qwen2.5-0.5b", "q4_0")
    arguments.cpus = sorted(os.sched_getaffinity(0))
    measure(arguments)
