"""One worker answers one-token jobs from a backlog, with a model that costs almost nothing.

For each backlog, it prints the jobs a second, from the worker's first partition to its last commit, and the
worker's CPU time and peak resident memory over the whole run.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
import uuid
from pathlib import Path
from typing import NamedTuple

import make_model

ROOT = Path(__file__).resolve().parents[1]
SHAPE = make_model.Shape("llama", layers=1, width=64, ffn=64, heads=1, kv_heads=1, vocab=1024, tied=True)


class Figures(NamedTuple):
    jobs: int
    seconds: float
    cpu_seconds: float
    peak_mib: float


def write_jobs(path: Path, count: int) -> None:
    with path.open("w") as file:
        for row in range(count):
            job = {
                "id": f"row-{row}",
                "prompt": " a b",
                "max_tokens": 1,
                "metadata": {"key": uuid.uuid4().hex},
            }
            print(json.dumps(job), file=file)


def read_usage(pid: int) -> tuple[float, float]:
    """CPU seconds so far, and peak MiB."""
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    [peak_kib] = re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK"), int(peak_kib) / 1024


def answer(command: list[str], count: int) -> Figures:
    with subprocess.Popen(
        [*command, "--metrics-interval", "100"], stderr=subprocess.PIPE, text=True
    ) as worker:
        assert worker.stderr
        started, finished, usage = 0.0, 0, None
        try:
            for line in worker.stderr:
                if progress := re.search(r"(\d+) jobs in [\d.]+ s", line):
                    finished += int(progress[1])
                    if finished >= count and not usage:
                        usage = read_usage(worker.pid)
                        worker.terminate()
                elif "was given" in line:
                    started = started or time.monotonic()
                elif usage and f"answered {finished} jobs, of which 0 failed" in line:
                    return Figures(finished, time.monotonic() - started, *usage)
                elif re.search("warning|error|answered", line):
                    print(line, end="", file=sys.stderr)
        finally:
            worker.kill()
    sys.exit("the worker did not answer every job")


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/queue", description=__doc__)
    parser.add_argument("--jobs", type=int, nargs="+", default=[100_000, 1_000_000], help="the backlogs")
    parser.add_argument("--answer", type=int, default=100_000, help="stop after this many of each")
    parser.add_argument("--millrace", default=str(ROOT / "build/millrace"), help="default: build it")
    parser.add_argument("--brokers", default=os.environ.get("BROKERS"), help="default: start one")
    args = parser.parse_args()
    print("| Backlog | Jobs/s | CPU a job | Peak memory |\n|---|---|---|---|", flush=True)
    with tempfile.TemporaryDirectory(prefix="millrace-queue-") as folder:
        model, jobs = Path(folder, "model.gguf"), Path(folder, "jobs.jsonl")
        make_model.SHAPES["free"] = SHAPE
        with model.open("wb") as file:
            make_model.write(file, "free", "q4_0", seed=1)
        for count in args.jobs:
            write_jobs(jobs, count)
            queue = ["--brokers", args.brokers, "--topic-prefix", f"bench-{uuid.uuid4().hex[:8]}"]
            submit = [args.millrace, "submit", str(jobs), *queue, "--log-level", "warning"]
            subprocess.run(submit, stdout=subprocess.DEVNULL, check=True)
            run = answer(
                [args.millrace, "work", "-m", str(model), "-t", "1", *queue], min(count, args.answer)
            )
            cpu_us = 1e6 * run.cpu_seconds / run.jobs
            print(
                f"| {count:,} | {run.jobs / run.seconds:,.0f} | {cpu_us:.0f} µs | {run.peak_mib:.1f} MiB |",
                flush=True,
            )


if __name__ == "__main__":
    main()
