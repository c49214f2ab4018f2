"""Check `millrace convert` and `millrace quantize` against llama.cpp, on real weights.

Both programs quantize the same file to each type, and both then run both results. It fails unless every
tensor has llama.cpp's type, the engines agree on each file, our file's perplexity is within 1% of its
file's or better, and a file that llama-gguf-split has split gives the same result as the whole.
"""

import argparse
import json
import os
import re
import sys
import tempfile
from pathlib import Path

import gguf
import numpy as np

import llama
from compare import CACHE, ROOT, positive
from small_models import output_of

MARGIN = 0.01
PROGRAMS = ["llama-perplexity", "llama-quantize", "llama-gguf-split"]
HEADER = """| Type | Tensors with the same bytes | Squared error of the others, ours / its (worst) \
| Perplexity, ours / its | KL, ours / its | Our engine / its engine, on ours and on its |
|---|---|---|---|---|---|"""


def error_ratios(full: Path, ours: Path, theirs: Path, faults: list[str]) -> tuple[int, list[float]]:
    """The count of tensors that are the same in both files, and for each other one, our error over theirs."""
    exact, left, right = ({t.name: t for t in gguf.GGUFReader(path).tensors} for path in (full, ours, theirs))
    ratios = []
    for name, tensor in exact.items():
        a, b = left[name], right[name]
        if a.tensor_type != b.tensor_type:
            faults.append(
                f"{name} is {a.tensor_type.name} in our file and {b.tensor_type.name} in llama.cpp's"
            )
        elif not np.array_equal(a.data, b.data):
            values = gguf.dequantize(tensor.data, tensor.tensor_type)
            errors = [
                np.square(gguf.dequantize(t.data, t.tensor_type) - values).sum(dtype=float) for t in (a, b)
            ]
            ratios.append(float(errors[0] / errors[1]))
    return len(exact) - len(ratios), ratios


class Trial:
    def __init__(self, args: argparse.Namespace, model: str, scratch: Path) -> None:
        self.args, self.scratch, self.full = args, scratch, scratch / "full.gguf"
        self.text = ["-f", args.text, "-c", 512, "--chunks", args.chunks, "-t", args.threads]
        self.peer = [
            args.llama_bin / "llama-perplexity",
            *self.text,
            "--kl-divergence-base",
            scratch / "base",
        ]
        self.faults: list[str] = []
        output_of(args.millrace, "convert", model, self.full)
        is_gpt2 = gguf.GGUFReader(self.full).fields["general.architecture"].contents() == "gpt2"
        self.mix = ["--token-embedding-type", "q8_0"] if is_gpt2 else []  # as ours has it
        output_of(*self.peer, "-m", self.full)

    def our_perplexity(self, path: Path) -> float:
        return float(
            json.loads(output_of(self.args.millrace, "perplexity", "-m", path, *self.text))["perplexity"]
        )

    def measure(self, path: Path) -> tuple[float, float, float]:
        """llama.cpp's perplexity and KL divergence from the full file, and our perplexity over its."""
        report = output_of(*self.peer, "-m", path, "--kl-divergence")
        perplexity, kl = (
            float(re.findall(rf"Mean +{key} *: +(\S+)", report)[0]) for key in (r"PPL\(Q\)", "KLD")
        )
        return perplexity, kl, self.our_perplexity(path) / perplexity

    def compare(self, kind: str) -> str:
        ours, theirs = self.scratch / "ours.gguf", self.scratch / "theirs.gguf"
        output_of(self.args.millrace, "quantize", self.full, ours, kind)
        output_of(self.args.llama_bin / "llama-quantize", *self.mix, self.full, theirs, kind)
        n_same, ratios = error_ratios(self.full, ours, theirs, self.faults)
        a = self.measure(ours)
        b = self.measure(theirs) if ratios else a
        if a[0] > b[0] * (1 + MARGIN):
            self.faults.append(f"our {kind} has a perplexity of {a[0]:.3f}, and llama.cpp's {b[0]:.3f}")
        if max(abs(a[2] - 1), abs(b[2] - 1)) > MARGIN:
            self.faults.append(f"the engines disagree on the perplexity of a {kind} file")
        errors = f"{np.mean(ratios):.3f} ({max(ratios):.3f})" if ratios else ""
        return (
            f"| {kind.upper()} | {n_same} of {n_same + len(ratios)} | {errors} | {a[0]:.3f} / {b[0]:.3f} "
            f"| {a[1]:.5f} / {b[1]:.5f} | {a[2]:.4f}, {b[2]:.4f} |"
        )

    def check_split(self) -> None:
        whole = self.scratch / "theirs.gguf"
        output_of(
            self.args.llama_bin / "llama-gguf-split", "--split-max-size", "40M", whole, self.scratch / "s"
        )
        [first] = self.scratch.glob("s-00001-of-*.gguf")
        if self.our_perplexity(first) != self.our_perplexity(whole):
            self.faults.append("a split file gives another perplexity than the whole")


def main(args: argparse.Namespace) -> None:
    faults = []
    for model in args.models:
        with tempfile.TemporaryDirectory(dir=CACHE) as folder:
            trial = Trial(args, model, Path(folder))
            print(f"\n{model}\n\n{HEADER}")
            for kind in args.types:
                print(trial.compare(kind), flush=True)
            trial.check_split()
        faults += [f"{model}: {fault}" for fault in trial.faults]
    sys.exit("\n".join(faults) or None)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="bench/quantizers", description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    models = ["HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2"]
    add("--models", nargs="+", default=models, help="repositories or folders (default: %(default)s)")
    types = ["q8_0", "q6_k", "q5_k_m", "q4_k_m", "q4_0"]
    add("--types", nargs="+", default=types, help="(default: %(default)s)")
    add("--text", type=Path, default=Path("/usr/share/common-licenses/GPL-3"), help="(default: %(default)s)")
    add("--chunks", type=positive, default=8, help="of 512 tokens (default: %(default)s)")
    add(
        "--threads", type=positive, default=len(os.sched_getaffinity(0)), help="for perplexity (default: all)"
    )
    add("--millrace", type=Path, default=ROOT / "build/millrace", help="the binary")
    add("--llama-bin", type=Path, help="the folder of llama.cpp's programs, in place of building them")
    arguments = parser.parse_args()
    CACHE.mkdir(parents=True, exist_ok=True)
    arguments.llama_bin = arguments.llama_bin or llama.build(CACHE, PROGRAMS)
    main(arguments)
