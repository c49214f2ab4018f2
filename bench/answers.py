"""Measure labels beside llama.cpp's server with a grammar, and speculation beside none.

Runs alternate, the time to load is left out, and each figure is a median.
"""

import argparse
import itertools
import json
import os
import statistics
import string
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, cast

import llama
import make_jobs
from compare import CACHE, ROOT, make_model, positive, say
from contender import BenchError, Millrace, Process
from make_jobs import Job
from report import cpu_name

# Each letter, after a space, is one of make_model.py's tokens, and they follow its 256 bytes.
LETTER_TOKENS = {letter: 256 + index for index, letter in enumerate(string.ascii_lowercase)}
LABEL_SETS = {
    "short": ["a", "b", "c", "d"],
    "long": [first + second + "z" for first, second in itertools.product("abcd", "efg")],
}

TOWNS = ["Ashford", "Brill", "Corwen", "Dunmore", "Elgin", "Fowey", "Girvan", "Hexham"]
TRADES = ["miller", "baker", "carter", "brewer", "mason", "weaver", "cooper", "tanner"]
NOTE = (
    "On day {day} of the survey we reached {town}, where the {trade} showed us the old mill. Its wheel "
    "had stood still for {years} years, because the channel was choked with reeds and the sluice gate had "
    "rotted away. The stones were sound, and so was most of the roof. We agreed that the parish would clear "
    "the channel before the autumn rains, that the {trade} would find oak for a new gate, and that we would "
    "come back in spring to measure the flow. If all goes well, {town} will grind its own flour again by "
    "the next harvest."
)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/answers", description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("--labels", nargs="*", choices=LABEL_SETS, default=list(LABEL_SETS), help="none leaves them out")
    add("--rows", type=positive, default=32, help="to label in each run (default: %(default)s)")
    add("--model", type=Path, help="for labels: a file of make_model.py's (default: qwen2.5-0.5b in q4_0)")
    add(
        "--in-flight",
        nargs="*",
        type=positive,
        default=[1, 4, 16],
        help="for speculation; none leaves it out",
    )
    add("--real-model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="for speculation")
    add("--repeats", type=positive, default=3, help="runs of each side (default: %(default)s)")
    add("--millrace", type=Path, default=ROOT / "build/millrace", help="the binary")
    add("--llama-bin", type=Path, help="a native llama.cpp's programs, in place of building them")
    add(
        "--llama-settings",
        type=llama.settings,
        default=llama.Settings(slots=1),
        help="default: one slot, since each computes the shared instruction again",
    )
    return parser.parse_args()


def print_row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def label_jobs(labels: Sequence[str], count: int, seed: int) -> tuple[list[Job], list[Job]]:
    """Ours, and llama.cpp's. Its grammar names tokens, so that random weights cannot spell a label the long
    way, and it stops at a label's last token, with no step for an end token."""
    choices = ["".join(f" {letter}" for letter in label) for label in labels]
    grammar = " | ".join(" ".join(f"<[{LETTER_TOKENS[letter]}]>" for letter in label) for label in labels)
    jobs = [
        {"id": job["id"], "prompt": job["prompt"], "max_tokens": len(labels[0]), "temperature": 0}
        for job in make_jobs.jobs("classify", count, seed)
    ]
    return (
        [cast(Job, job | {"choices": choices}) for job in jobs],
        [cast(Job, job | {"grammar": f"root ::= {grammar}"}) for job in jobs],
    )


def bare_prompt_pass(args: argparse.Namespace) -> dict[str, float]:
    command = [args.millrace, "bench", "-m", args.model, "-p", "512", "-n", "0", "-r", "1", "-o", "json"]
    [row] = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
    return dict(row)


def measure_labels(args: argparse.Namespace, cpus: Sequence[int]) -> None:
    args.model = args.model or make_model("qwen2.5-0.5b", "q4_0")
    ours = Millrace(args.millrace, args.model, cpus, [], None)
    theirs = llama.Llama(args.llama_bin or llama.build(CACHE), args.model, cpus, args.llama_settings)
    workload = make_jobs.WORKLOADS["classify"]
    prompt_tokens = workload.shared + args.rows * workload.own[0]
    print(f"\n{args.rows} rows on {args.model.name}, and llama.cpp with {args.llama_settings}.\n")
    print_row("Labels", "Tokens each", "millrace, rows/s", "llama.cpp", "Ratio", "Of the int8 peak")
    print_row(*["--:"] * 6)
    for name in args.labels:
        labels, runs = LABEL_SETS[name], []
        for seed in range(1, args.repeats + 1):
            our_jobs, their_jobs = label_jobs(labels, args.rows, seed)
            bare, seconds = bare_prompt_pass(args), ours.run(our_jobs).seconds
            peak_percent = bare["int8_pct"] * prompt_tokens / seconds / bare["avg_ts"]
            runs.append((args.rows / seconds, args.rows / theirs.run(their_jobs).seconds, peak_percent))
            say(f"{name} labels: run {seed}: {runs[-1][0]:.3g} and {runs[-1][1]:.3g} rows a second")
        rate, their_rate, share = map(statistics.median, zip(*runs, strict=True))
        figures = f"{rate:#.3g}", f"{their_rate:#.3g}", f"{rate / their_rate:.2f}", f"{share:.0f}%"
        print_row(len(labels), len(labels[0]), *figures)


def speculation_jobs(task: str, count: int) -> list[dict[str, Any]]:
    jobs = []
    for number in range(count):
        town, trade = TOWNS[number % len(TOWNS)], TRADES[(number + number // len(TOWNS)) % len(TRADES)]
        note = NOTE.format(day=number + 2, town=town, trade=trade, years=number + 11)
        text = {
            "copy": f"Correct the spelling in this text, and change nothing else.\n\n{note}",
            "write": f"Write a story about a {trade} from {town}.",
        }[task]
        jobs.append({"messages": [{"role": "user", "content": text}], "max_tokens": 120})
    return jobs


def time_answers(
    args: argparse.Namespace, jobs: Sequence[dict[str, Any]], flags: Sequence[str], cpus: Sequence[int]
) -> tuple[float, list[dict[str, Any]]]:
    """The engine takes all the jobs at once, so its time is the slowest one's. Returns the results too,
    without the fields that may differ between runs."""
    with tempfile.TemporaryDirectory() as folder:
        source, results = Path(folder, "jobs.jsonl"), Path(folder, "results.jsonl")
        source.write_text("".join(json.dumps(job) + "\n" for job in jobs))
        command = [args.millrace, "batch", source, "-o", results, "-m", args.real_model, *flags]
        with Process(command, cpus) as batch:
            batch.finish()
        answers = [json.loads(line) for line in results.read_bytes().splitlines()]
    seconds = max(answer["timings"]["total_ms"] for answer in answers) / 1000
    return seconds, [answer | {"timings": None, "cached_tokens": None} for answer in answers]


def measure_speculation(args: argparse.Namespace, cpus: Sequence[int]) -> None:
    subprocess.run([args.millrace, "pull", "-m", args.real_model], check=True, stdout=subprocess.DEVNULL)
    print(f"\nTokens generated a second on {args.real_model}, with the prompts' time included.\n")
    print_row("Task", "Jobs in flight", "Without speculation", "With", "Ratio")
    print_row("---", *["--:"] * 4)
    for task, in_flight in itertools.product(("copy", "write"), args.in_flight):
        jobs, runs = speculation_jobs(task, max(in_flight, 2)), []
        for _ in range(args.repeats):
            plain_seconds, plain = time_answers(args, jobs, ["-np", str(in_flight), "--no-speculation"], cpus)
            seconds, answers = time_answers(args, jobs, ["-np", str(in_flight)], cpus)
            if answers != plain:
                raise BenchError(f"speculation changed an answer to {task}")
            tokens = sum(answer["completion_tokens"] for answer in answers)
            runs.append((tokens / plain_seconds, tokens / seconds))
        without, with_it = map(statistics.median, zip(*runs, strict=True))
        print_row(task, in_flight, f"{without:.0f}", f"{with_it:.0f}", f"{with_it / without:.2f}")


if __name__ == "__main__":
    arguments, all_cpus = parse_arguments(), sorted(os.sched_getaffinity(0))
    arguments.millrace = arguments.millrace.resolve()
    print(f"{len(all_cpus)} threads of {cpu_name()}.")
    try:
        if arguments.labels:
            measure_labels(arguments, all_cpus)
        if arguments.in_flight:
            measure_speculation(arguments, all_cpus)
    except (BenchError, OSError, subprocess.CalledProcessError) as error:
        sys.exit(f"bench: {error}")
