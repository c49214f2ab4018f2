"""Measure what a second stage adds: two of one thread each, in separate network namespaces, beside one alone.

millrace's stages talk through TLS. llama.cpp runs the same way, with half of the layers on its RPC server.
Runs alternate, and starting and loading are left out. With --memory, it measures each stage's peak resident
memory instead.
"""

import argparse
import os
import re
import secrets
import shlex
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import llama
import make_jobs
import namespaces
from compare import CACHE, ROOT, make_model, positive, say
from contender import WARM_UP, BenchError, Process, time_batch
from make_jobs import Job
from make_model import SHAPES
from namespaces import Host

PORT, DELAYED_PORT = 50052, 50053
STEPS_IN_FLIGHT = 3  # of millrace with one peer; alone it has one, as llama.cpp always does
RPC_SERVER = "ggml-rpc-server"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/sharding", description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("--shape", choices=SHAPES, default="qwen2.5-0.5b", help="(default: %(default)s)")
    add("--quant", default="q4_0", help="one of make_model.py's (default: %(default)s)")
    add("--model", type=Path, help="a file of that shape that make_model.py wrote")
    add("--workloads", nargs="+", choices=make_jobs.WORKLOADS, default=["generate", "chat"])
    add("--engines", nargs="+", choices=["millrace", "llama.cpp"], default=["millrace", "llama.cpp"])
    add("--jobs", type=positive, default=64, help="for each step in flight (default: %(default)s)")
    add("--repeats", type=positive, default=3, help="runs of each set-up (default: %(default)s)")
    add("--delays", nargs="+", type=float, default=[0, 2], metavar="MS", help="each way (default: 0 2)")
    add("--memory", type=positive, metavar="PEERS", help="answer a short job over this many peers")
    add("--millrace", type=Path, default=ROOT / "build/millrace", help="the binary")
    add("--millrace-flags", type=shlex.split, default=[], help='with peers, as in --millrace-flags="-ts 2,1"')
    add("--llama-bin", type=Path, help="a native llama.cpp's programs, with RPC, in place of building them")
    args = parser.parse_args()
    args.cpus = sorted(os.sched_getaffinity(0))
    if os.geteuid() != 0 or len(args.cpus) < 2:
        parser.error("this needs two CPUs, and root to make network namespaces")
    return args


@contextmanager
def listening(host: Host, port: int, command: Sequence[str | Path], cpus: Sequence[int]) -> Iterator[Process]:
    with Process(host.command(*command), cpus) as process:
        while not subprocess.check_output(host.command("ss", "-Hltn", f"sport = {port}")):
            if process.has_ended():
                raise process.failure()
            time.sleep(0.05)
        yield process


@contextmanager
def route(host: Host, delay_ms: float, cpus: Sequence[int]) -> Iterator[str]:
    """Gives the address of whatever listens on the host, through a delay if there is one."""
    if not delay_ms:
        yield f"{host.address}:{PORT}"
        return
    relay = [sys.executable, ROOT / "bench/delay.py", host.address, DELAYED_PORT, PORT, delay_ms]
    with listening(host, DELAYED_PORT, list(map(str, relay)), cpus):
        yield f"{host.address}:{DELAYED_PORT}"


@dataclass(frozen=True)
class LlamaOverRpc(llama.Llama):
    flags: Sequence[str] = ()

    def _command(self, jobs: Sequence[Job], port: int, in_flight: int) -> list[str]:
        return [*super()._command(jobs, port, in_flight), *self.flags]


@dataclass(frozen=True)
class Bench:
    args: argparse.Namespace
    hosts: list[Host]
    folder: Path

    @property
    def key(self) -> list[str]:
        return ["--rpc-key-file", str(self.folder / "key")]

    def peer(self, host: Host, *flags: str) -> list[str]:
        program = ["env", f"MILLRACE_CACHE={self.folder / host.namespace}", str(self.args.millrace)]
        return [*program, "peer", "--host", host.address, *self.key, *flags]

    def batch(self, jobs: Sequence[Job], flags: list[str]) -> float:
        """Each stage has a CPU of its own, for all that it does."""
        model = ["-m", str(self.args.model), "-t", "1", "--no-speculation"]
        whole, log = time_batch(self.args.millrace, jobs, [*model, *flags], self.args.cpus[:1])
        for line in re.findall(r"stage \d.*?(?=;)|the stages were busy.*", log):
            say(f"    {line}")
        return whole.seconds - float(re.findall(r"loaded .* in ([\d.]+) s", log)[0])

    @cached_property
    def start_up_seconds(self) -> float:
        """Of batch's in-process broker, which is no part of the throughput."""
        return min(self.batch([WARM_UP], []) for _ in range(2))

    def time_millrace(self, jobs: Sequence[Job], delay_ms: float | None) -> float:
        if delay_ms is None:
            return self.batch(jobs, []) - self.start_up_seconds
        host, cpus = self.hosts[0], self.args.cpus
        with (
            listening(host, PORT, self.peer(host, "-t", "1"), cpus[1:2]),
            route(host, delay_ms, cpus) as peer,
        ):
            return (
                self.batch(jobs, ["--rpc", peer, *self.key, *self.args.millrace_flags])
                - self.start_up_seconds
            )

    def time_llama(self, jobs: Sequence[Job], delay_ms: float | None) -> float:
        args, host = self.args, self.hosts[0]
        settings = llama.Settings(slots=min(len(jobs), 64))
        if delay_ms is None:
            return llama.Llama(args.llama_bin, args.model, args.cpus[:1], settings).run(jobs).seconds
        server = [args.llama_bin / RPC_SERVER, "--host", host.address, "--threads", "1"]
        with listening(host, PORT, server, args.cpus[1:2]), route(host, delay_ms, args.cpus) as peer:
            flags = ["--rpc", peer, "-ngl", str(SHAPES[args.shape].layers // 2)]
            return (
                LlamaOverRpc(args.llama_bin, args.model, args.cpus[:1], settings, flags=flags)
                .run(jobs)
                .seconds
            )

    def speed_row(self, workload: str, engine: str) -> str:
        timer = self.time_millrace if engine == "millrace" else self.time_llama
        runs: dict[float | None, list[float]] = {delay: [] for delay in [None, *self.args.delays]}
        for seed in range(1, self.args.repeats + 1):
            for delay, rates in runs.items():
                count = self.args.jobs * (
                    STEPS_IN_FLIGHT if engine == "millrace" and delay is not None else 1
                )
                seconds = timer(make_jobs.jobs(workload, count, seed), delay)
                rates.append(count / seconds)
                setting = "alone" if delay is None else f"{delay:g} ms"
                say(f"{workload}: {engine}, {setting}: {count} jobs in {seconds:.2f} s")
        alone, *rest = map(statistics.median, runs.values())
        cells = [f"{alone:.3g}", *(f"{rate:.3g} ({rate / alone:.2f} x)" for rate in rest)]
        return f"| `{workload}` | {engine} | {self.args.jobs} | {' | '.join(cells)} |"

    def print_speeds(self) -> None:
        delays = "".join(f" Two, {delay:g} ms |" for delay in self.args.delays)
        print(f"Jobs a second.\n\n| Workload | Engine | Jobs a step | One stage |{delays}")
        print("|---|---|--:|--:|" + "--:|" * len(self.args.delays), flush=True)
        for workload in self.args.workloads:
            for engine in self.args.engines:
                print(self.speed_row(workload, engine), flush=True)

    def print_memory(self) -> None:
        job: Job = {"id": "a", "prompt": " abc" * 32, "max_tokens": 4, "temperature": 0, "ignore_eos": True}
        flags = [
            "-m",
            str(self.args.model),
            "--rpc",
            ",".join(host.address for host in self.hosts),
            *self.key,
        ]
        with ExitStack() as stack:
            peers = [
                stack.enter_context(listening(h, PORT, self.peer(h), self.args.cpus)) for h in self.hosts
            ]
            run, log = time_batch(self.args.millrace, [job], flags + self.args.millrace_flags, self.args.cpus)
        say(log)
        size = self.args.model.stat().st_size
        print(f"| Stage | Peak resident | Of the file's {size / 1e6:,.0f} MB |\n|---|--:|--:|")
        peaks = {f"peer {number}": peer.peak_bytes for number, peer in enumerate(peers, 1)}
        for name, peak in (peaks | {"worker": run.peak_bytes or 0}).items():
            print(f"| {name} | {peak / 1e6:,.0f} MB | {peak / size:.0%} |")


def main() -> None:
    args = parse_arguments()
    args.model = args.model or make_model(args.shape, args.quant)
    if "llama.cpp" in args.engines and not args.memory:
        args.llama_bin = args.llama_bin or llama.build(CACHE, ["llama-server", RPC_SERVER])
    CACHE.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=CACHE) as folder, namespaces.hosts(args.memory or 1) as hosts:
        Path(folder, "key").write_text(secrets.token_hex(32))
        bench = Bench(args, hosts, Path(folder))
        bench.print_memory() if args.memory else bench.print_speeds()


if __name__ == "__main__":
    try:
        main()
    except BenchError as error:
        sys.exit(f"bench/sharding: {error}")
