"""Tokens generated a second by the bare engines, for each number of jobs computed together, and a chart."""

import json
import statistics
from collections.abc import Sequence
from pathlib import Path

from contender import Process

TOKENS = 16  # for each job, from an empty context

Curves = dict[str, dict[int, float]]  # by engine, then batch size


def output_of(command: Sequence[str | Path], cpus: Sequence[int]) -> str:
    with Process(command, cpus) as process:
        process.finish()
        return process.log()


def read_millrace(output: str) -> dict[int, float]:
    rows, _ = json.JSONDecoder().raw_decode(output[output.index("\n[") + 1 :])
    return {row["n_jobs"]: row["avg_ts"] for row in rows}


def read_llama(output: str) -> dict[int, float]:
    rows = [json.loads(line) for line in output.splitlines() if line.startswith("{")]
    return {row["pl"]: row["speed_tg"] for row in rows}


def measure(
    millrace: Path, llama_bin: Path, model: Path, cpus: Sequence[int], sizes: Sequence[int], repeats: int
) -> Curves:
    """The median of alternating runs."""
    shared = ["-m", str(model), "-t", str(len(cpus))]
    listed, context = ",".join(map(str, sizes)), str(max(sizes) * 256)
    ours = ["bench", *shared, "-p", "0", "-n", str(TOKENS), "-np", listed, "-r", "1", "-o", "json"]
    theirs = [
        *shared,
        "-c",
        context,
        "-npp",
        "1",
        "-ntg",
        str(TOKENS),
        "-npl",
        listed,
        "--output-format",
        "jsonl",
    ]
    runs: dict[str, list[dict[int, float]]] = {"millrace": [], "llama.cpp": []}
    for _ in range(repeats):
        runs["millrace"].append(read_millrace(output_of([millrace, *ours], cpus)))
        runs["llama.cpp"].append(read_llama(output_of([llama_bin / "llama-batched-bench", *theirs], cpus)))
    return {
        name: {size: statistics.median(run[size] for run in its_runs) for size in sizes}
        for name, its_runs in runs.items()
    }


def draw(curves: Curves, title: str, path: Path) -> None:
    # Imported last of all, since a child's peak memory starts from its parent's.
    import matplotlib.figure

    figure = matplotlib.figure.Figure(figsize=(6.4, 3.6), layout="constrained")
    axes = figure.subplots()
    for name, curve in curves.items():
        axes.plot(list(curve), list(curve.values()), marker="o", label=name)
        for size, rate in curve.items():
            axes.annotate(
                f"{rate:.0f}", (size, rate), (0, 6), textcoords="offset points", ha="center", size=8
            )
    sizes = list(curves["millrace"])
    axes.set_xscale("log", base=2)
    axes.set_xticks(sizes, map(str, sizes))
    axes.margins(y=0.15)
    axes.set(
        xlabel=f"Jobs computed together, each for {TOKENS} tokens from an empty context",
        ylabel="Tokens generated a second",
        ylim=(0, None),
    )
    axes.set_title(title, size=10)
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="upper left")
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "millrace"}):
        figure.savefig(path, metadata={"Date": None, "Creator": None})
