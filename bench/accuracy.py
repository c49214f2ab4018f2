"""Measure accuracy on real weights: against transformers in float32, and beside llama.cpp on the same files.

Chunks and scored positions are llama-perplexity's: 512 tokens, of which the second half counts.
"""

import argparse
import json
import re
import tempfile
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

import llama
from compare import CACHE, ROOT, positive, say
from small_models import output_of

CHUNK = 512
Logits = NDArray[np.float32]


def transformers_logits(name: str, ids: list[int], chunks: int) -> Logits:
    import torch  # type: ignore[import-not-found,unused-ignore]
    import transformers  # type: ignore[import-not-found,unused-ignore]

    model = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=torch.float32)
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    chat = [{"role": "user", "content": "What is a river?"}]
    prompt = tokenizer.apply_chat_template(
        chat, add_generation_prompt=True, return_tensors="pt", return_dict=True
    )
    answer = model.generate(**prompt, max_new_tokens=32, do_sample=False)[0, prompt["input_ids"].shape[1] :]
    say(f"transformers' greedy answer to {chat}: {tokenizer.decode(answer)!r}")

    start = tokenizer("")["input_ids"]  # BOS, where the model wants one
    rows = [start + ids[i * CHUNK + len(start) : (i + 1) * CHUNK - 1] for i in range(chunks)]
    with torch.no_grad():
        return np.stack([model(torch.tensor([row])).logits[0].numpy() for row in rows])


def log_softmax(logits: Logits) -> NDArray[np.float64]:
    shifted = logits.astype(np.float64) - logits.max(-1, keepdims=True)
    result: NDArray[np.float64] = shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))
    return result


def divergence(reference: Logits, ours: Logits) -> float:
    means = []
    for expected, actual in zip(reference[:, CHUNK // 2 :], ours[:, CHUNK // 2 :], strict=True):
        base = log_softmax(expected)
        means.append((np.exp(base) * (base - log_softmax(actual))).sum(-1).mean())
    return float(np.mean(means))


def measure(args: argparse.Namespace, scratch: Path) -> None:
    def convert(quant: str) -> Path:
        return Path(output_of(args.millrace, "pull", "-m", args.model, "--quant", quant).strip())

    text = ["-f", args.text, "-c", CHUNK, "--chunks", args.chunks]
    full, saved = convert("f32"), scratch / "logits.npy"
    ids = json.loads(output_of(args.millrace, "tokenize", "-m", full, "-f", args.text))
    reference = transformers_logits(args.model, ids, args.chunks)
    peer = [args.llama_bin / "llama-perplexity", *text, "--kl-divergence-base", scratch / "base"]
    output_of(*peer, "-m", full)

    print(
        "| File | Top token as transformers' | KL, millrace | KL, llama.cpp | Ratio |\n|---|---|---|---|---|"
    )
    for kind in args.types:
        model = convert(kind) if kind in ("f32", "f16", "bf16") else scratch / "quantized.gguf"
        if model.parent == scratch:
            output_of(args.llama_bin / "llama-quantize", full, model, kind)
        output_of(args.millrace, "perplexity", "-m", model, *text, "--skip", 0, "--save-logits", saved)
        ours = np.load(saved).reshape(reference.shape)
        agreement, loss = (ours.argmax(-1) == reference.argmax(-1)).mean(), divergence(reference, ours)
        if model.parent != scratch:
            print(f"| {kind.upper()} | {agreement:.2%} | {loss:.6f} | | |", flush=True)
            continue
        theirs = float(re.findall(r"Mean +KLD: +(\S+)", output_of(*peer, "-m", model, "--kl-divergence"))[0])
        print(
            f"| {kind.upper()} | {agreement:.2%} | {loss:.6f} | {theirs:.6f} | {loss / theirs:.3f} |",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="bench/accuracy", description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a repository (default: %(default)s)")
    add("--text", type=Path, default=Path("/usr/share/common-licenses/GPL-3"), help="(default: %(default)s)")
    add("--chunks", type=positive, default=8, help="of 512 tokens (default: %(default)s)")
    types = ["f32", "f16", "bf16", "q8_0", "q5_k_m", "q4_k_m", "iq4_nl", "q4_1", "q4_0"]
    add("--types", nargs="+", default=types, help="llama.cpp makes the quantized ones (default: %(default)s)")
    add("--millrace", type=Path, default=ROOT / "build/millrace", help="the binary")
    add("--llama-bin", type=Path, help="the folder of llama.cpp's programs, in place of building them")
    arguments = parser.parse_args()
    CACHE.mkdir(parents=True, exist_ok=True)
    arguments.llama_bin = arguments.llama_bin or llama.build(CACHE, ["llama-perplexity", "llama-quantize"])
    with tempfile.TemporaryDirectory(dir=CACHE) as folder:
        measure(arguments, Path(folder))
