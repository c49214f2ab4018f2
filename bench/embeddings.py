"""Measure embeddings: their cosine with sentence-transformers', and their speed beside llama.cpp's server.

Both engines get the same Q8_0 file, texts and cores. Their runs alternate, and the time to load is left out.
"""

import argparse
import base64
import contextlib
import itertools
import json
import os
import random
import re
import socket
import statistics
import sys
import tempfile
import time
import urllib.request
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import llama
from compare import CACHE, ROOT, positive, say
from contender import DIRECT, BenchError, Process
from report import cpu_name
from small_models import Floats, our_embeddings, output_of

MODELS = ["sentence-transformers/all-MiniLM-L6-v2", "intfloat/e5-small-v2"]
WORKLOADS = {"sentences": (8, 24), "passages": (60, 160)}  # words in a text
OTHER_TEXTS = [
    "",
    "a",
    "Zürich, 東京 and owls 🦉",
    "query: how much flour does a mill grind?",
    "x = f(y) ** 2;",
]
CPUS = sorted(os.sched_getaffinity(0))
TEXTS_IN_A_REQUEST = 64


class Settings(NamedTuple):
    """llama-server's."""

    slots: int = 4
    batch: int = 512  # tokens in one step; no text may be longer
    flash: int = 1


def unit(rows: Floats) -> Floats:
    result: Floats = rows / np.linalg.norm(rows, axis=1, keepdims=True)
    return result


def make_texts(source: Path, workload: str, n_words: int) -> list[str]:
    words, rng, texts = source.read_text().split(), random.Random(1), []
    while n_words > 0:
        length = rng.randint(*WORKLOADS[workload])
        start = rng.randrange(len(words) - length)
        texts.append(" ".join(words[start : start + length]))
        n_words -= length
    return texts


@contextlib.contextmanager
def llama_server(
    folder: Path, model: Path, chosen: Settings
) -> Iterator[Callable[[list[str]], tuple[Floats, int]]]:
    """Yields a function from texts to their embeddings and their count of tokens."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]

    def post(texts: list[str]) -> Any:
        body = json.dumps({"input": texts, "encoding_format": "base64"}).encode()
        with DIRECT.open(urllib.request.Request(f"http://127.0.0.1:{port}/v1/embeddings", body)) as response:
            return json.load(response)

    def embed(texts: list[str]) -> tuple[Floats, int]:
        groups = [texts[i : i + TEXTS_IN_A_REQUEST] for i in range(0, len(texts), TEXTS_IN_A_REQUEST)]
        with ThreadPoolExecutor(2) as pool:  # so that the server never waits for the client
            replies = list(pool.map(post, groups))
        rows = [
            np.frombuffer(base64.b64decode(item["embedding"]), "f4")
            for reply in replies
            for item in reply["data"]
        ]
        return np.stack(rows), sum(reply["usage"]["prompt_tokens"] for reply in replies)

    flags = f"--host 127.0.0.1 --port {port} --threads {len(CPUS)} --parallel {chosen.slots} "
    flags += f"-c {512 * chosen.slots} -b {chosen.batch} -ub {chosen.batch} --cache-ram 0 -lv 1 "
    flags += f"-fa {'on' if chosen.flash else 'off'} --embeddings --kv-unified --offline --no-ui"
    with Process([folder / "llama-server", "-m", model, *flags.split()], CPUS) as process:
        while not llama.is_healthy(port):
            if process.has_ended():
                raise process.failure()
            time.sleep(0.02)
        yield embed


def time_llama(
    args: argparse.Namespace, model: Path, texts: list[str], chosen: Settings
) -> tuple[float, int]:
    with llama_server(args.llama_bin, model, chosen) as embed:
        embed(texts[:2])
        started = time.monotonic()
        n_tokens = embed(texts)[1]
        return time.monotonic() - started, n_tokens


def time_millrace(args: argparse.Namespace, model: Path, texts: list[str]) -> tuple[float, int]:
    """`millrace batch` from its start to its exit, through its in-process broker."""
    with tempfile.TemporaryDirectory() as folder:
        jobs, results = Path(folder, "jobs.jsonl"), Path(folder, "results.jsonl")
        jobs.write_text("".join(json.dumps({"input": text}) + "\n" for text in texts))
        started = time.monotonic()
        with Process(
            [args.millrace, "batch", jobs, "-o", results, "-m", model, "-t", str(len(CPUS))], CPUS
        ) as batch:
            batch.finish()
            seconds = (
                time.monotonic() - started - float(re.findall(r"loaded .* in ([\d.]+) s", batch.log())[0])
            )
        return seconds, sum(json.loads(line)["prompt_tokens"] for line in results.read_bytes().splitlines())


def best_settings(args: argparse.Namespace, model: Path, texts: list[str]) -> Settings:
    tried = {}
    for slots, flash in itertools.product((1, 4, 16), (0, 1)):
        chosen = Settings(slots, flash=flash)
        tried[chosen] = time_llama(args, model, texts, chosen)[0]
        say(f"{chosen}: {len(texts) / tried[chosen]:.1f} texts a second")
    return min(tried, key=lambda chosen: tried[chosen])


def convert(args: argparse.Namespace, name: str, quant: str) -> Path:
    return Path(output_of(args.millrace, "pull", "-m", name, "--quant", quant).strip())


def measure_speed(args: argparse.Namespace) -> None:
    print(f"{cpu_name()}, {len(CPUS)} threads, Q8_0, texts a second, median of {args.repeats}\n")
    print(
        "| Model | Texts | Tokens in each | millrace | llama.cpp | Ratio | llama.cpp's settings |\n"
        + "|---" * 7
        + "|"
    )
    for name, workload in itertools.product(args.models, WORKLOADS):
        model, texts = convert(args, name, "q8_0"), make_texts(args.text, workload, args.words)
        chosen = best_settings(args, model, texts[: len(texts) // 8 + 1])
        runs = [
            (time_millrace(args, model, texts), time_llama(args, model, texts, chosen))
            for _ in range(args.repeats)
        ]
        counts = {n_tokens for pair in runs for _, n_tokens in pair}
        if len(counts) > 1:
            raise BenchError(f"the engines count different tokens in the same texts: {counts}")
        ours, theirs = (len(texts) / statistics.median(pair[side][0] for pair in runs) for side in (0, 1))
        cells = f"{counts.pop() / len(texts):.0f} | {ours:.1f} | {theirs:.1f} | {ours / theirs:.2f}"
        print(f"| {name} | {len(texts)} {workload} | {cells} | {chosen} |", flush=True)


def measure_accuracy(args: argparse.Namespace) -> None:
    from sentence_transformers import SentenceTransformer  # type: ignore[import-not-found,unused-ignore]

    texts = OTHER_TEXTS + make_texts(args.text, "sentences", 1500) + make_texts(args.text, "passages", 2500)
    print(f"The least cosine with sentence-transformers, of {len(texts) - 1} texts (and of the empty one)\n")
    print("| Model | F32 | Q8_0 | llama.cpp, on our Q8_0 file |\n|---|---|---|---|")
    for name in args.models:
        expected = unit(SentenceTransformer(name, device="cpu").encode(texts))
        found = [
            our_embeddings(args.millrace, convert(args, name, quant), texts) for quant in ("f32", "q8_0")
        ]
        with llama_server(args.llama_bin, convert(args, name, "q8_0"), Settings()) as embed:
            found.append(embed(texts)[0])
        cosines = [(rows * expected).sum(1) for rows in found]
        print(f"| {name} |", *(f"{each[1:].min():.6f} ({each[0]:.6f}) |" for each in cosines), flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="bench/embeddings", description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("what", choices=["accuracy", "speed"])
    add("--models", nargs="+", default=MODELS, help="repositories (default: %(default)s)")
    add(
        "--text",
        type=Path,
        default=Path("/usr/share/common-licenses/GPL-3"),
        help="where the texts are cut from",
    )
    add("--words", type=positive, default=40000, help="in each timed run (default: %(default)s)")
    add("--repeats", type=positive, default=3, help="runs of each engine (default: %(default)s)")
    add("--millrace", type=Path, default=ROOT / "build/millrace", help="the binary")
    add("--llama-bin", type=Path, help="the folder of a native llama-server, in place of building one")
    arguments = parser.parse_args()
    CACHE.mkdir(parents=True, exist_ok=True)
    arguments.llama_bin = arguments.llama_bin or llama.build(CACHE)
    try:
        (measure_speed if arguments.what == "speed" else measure_accuracy)(arguments)
    except BenchError as problem:
        sys.exit(f"bench/embeddings: {problem}")
