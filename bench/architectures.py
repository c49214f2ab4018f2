"""Check each architecture's outputs against transformers', and against llama.cpp's on our converted file.

A name is a small model of small_models.py, or a repository. The exit status is 1 if any differs.
"""

import argparse
import json
import os
import re
import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch  # type: ignore[import-not-found,unused-ignore]
import transformers  # type: ignore[import-not-found,unused-ignore]
from safetensors.numpy import load_file

import embeddings
import llama
import small_models
from compare import CACHE, ROOT
from small_models import CONFIGS, GOLDEN, INPUTS, LENGTH, TEXT, Floats, error, output_of

REAL = ["HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2"]
TOLERANCE = 0.003  # F16 keys and values cost up to a third of this
LLAMA_TOLERANCE = 0.01
WINDOWS_THAT_LLAMA_IGNORES = ("mistral-window", "mistral-mean", "phi3-window")


def model_class(name: str) -> Any:
    return transformers.AutoModel if small_models.pooling_of(name) else transformers.AutoModelForCausalLM


def save_as_transformers_does(name: str, folder: Path) -> dict[str, list[int]]:
    """Returns the tensors' shapes, with each layer's under one name."""
    small_models.write(folder, name, {})
    model_class(name).from_config(transformers.AutoConfig.from_pretrained(folder)).save_pretrained(folder)
    tensors = load_file(folder / "model.safetensors")
    return {
        key if "vision" in key else re.sub(r"\.\d+\.", ".{}.", key): list(t.shape)
        for key, t in tensors.items()
    }


def their_logits(source: Path | str, ids: list[int]) -> Floats:
    model = transformers.AutoModelForCausalLM.from_pretrained(source, dtype=torch.float32)
    logits: Floats = model(torch.tensor([ids[: LENGTH - 1]])).logits[0].numpy()
    return logits


def their_embeddings(name: str, folder: Path) -> Floats:
    model, tokenizer = transformers.AutoModel.from_pretrained(folder), small_models.make_tokenizer(name)
    pooled = []
    for text in INPUTS:
        rows = model(torch.tensor([tokenizer.encode(text).ids])).last_hidden_state[0].numpy()
        pooled.append(
            {"mean": rows.mean(0), "cls": rows[0], "last": rows[-1]}[str(small_models.pooling_of(name))]
        )
    return embeddings.unit(np.stack(pooled))


def centred(logits: Floats) -> Floats:
    """What all of a row's logits share changes no probability. In GPT-2 it is larger than the rest."""
    result: Floats = logits - logits.mean(1, keepdims=True)
    return result


def llama_logits_error(args: argparse.Namespace, model: Path, text: Path, ours: Floats) -> float:
    """llama-perplexity saves the second half's logits, shifted, and cut off 16 below a row's largest."""
    saved, n_tokens = text.with_suffix(".logits"), ours.shape[1]
    flags = ["-c", LENGTH, "-b", LENGTH, "--chunks", 1, "-fa", "off", "--kl-divergence-base", saved]
    output_of(args.llama_bin / "llama-perplexity", "-m", model, "-f", text, *flags)
    row = np.dtype([("scale", "f4"), ("least", "f4"), ("codes", "u2", n_tokens + n_tokens % 2)])
    rows = np.fromfile(saved, row, offset=20 + 4 * LENGTH)
    theirs = rows["codes"][:, :n_tokens] * rows["scale"][:, None]
    ours = ours[LENGTH // 2 :]
    ours = np.maximum(ours, ours.max(1, keepdims=True) - 16)
    return error(centred(ours), centred(theirs))


def convert(args: argparse.Namespace, source: Path | str) -> Path:
    return Path(output_of(args.millrace, "pull", "-m", source, "--quant", "f32").strip())


def check_small(args: argparse.Namespace, name: str, scratch: Path) -> tuple[float, float]:
    shapes = save_as_transformers_does(name, scratch / "saved")
    folder = small_models.write(scratch / "seeded", name, shapes)
    model = convert(args, folder)
    ours = small_models.our_outputs(args.millrace, name, model, scratch)
    if small_models.pooling_of(name):
        expected = their_embeddings(name, folder)
        with embeddings.llama_server(args.llama_bin, model, embeddings.Settings(flash=0)) as embed:
            peer = error(ours, embed(INPUTS)[0])
    else:
        expected = their_logits(folder, small_models.make_tokenizer(name).encode(TEXT).ids)
        peer = llama_logits_error(args, model, scratch / "text", ours)
    args.golden[name] = {
        "name": name,
        "shapes": shapes,
        "outputs": [float(f"{x:.5g}") for x in small_models.sample(expected)],
    }

    (scratch / "saved/config.json").replace(folder / "config.json")  # the same settings, in today's spelling
    again = small_models.our_outputs(args.millrace, name, convert(args, folder), scratch)
    return max(error(ours, expected), error(again, expected)), peer


def check_real(args: argparse.Namespace, name: str, scratch: Path) -> tuple[float, float]:
    model, text = convert(args, name), scratch / "text"
    text.write_text(args.text.read_text()[:4000])
    ours = small_models.our_logits(args.millrace, model, text, scratch)
    ids = transformers.AutoTokenizer.from_pretrained(name)(text.read_text())["input_ids"]
    return error(centred(ours), centred(their_logits(name, ids))), llama_logits_error(args, model, text, ours)


def main(args: argparse.Namespace) -> bool:
    agree = True
    print("| Model | From transformers | From llama.cpp |\n|---|---|---|")
    for name in args.names:
        with tempfile.TemporaryDirectory(dir=CACHE) as folder, torch.no_grad():
            os.environ["MILLRACE_CACHE"] = folder
            reference, peer = (check_small if name in CONFIGS else check_real)(args, name, Path(folder))
        is_comparable = name not in WINDOWS_THAT_LLAMA_IGNORES
        agree &= reference < TOLERANCE and (peer < LLAMA_TOLERANCE or not is_comparable)
        print(
            f"| {name} | {reference:.5f} | {peer:.5f}{'' if is_comparable else ' (no window there)'} |",
            flush=True,
        )
    if args.write_golden:
        GOLDEN.write_text(
            "".join(json.dumps(args.golden[name], separators=(",", ":")) + "\n" for name in CONFIGS)
        )
    return agree


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="bench/architectures", description=__doc__, allow_abbrev=False)
    add = parser.add_argument
    add("names", nargs="*", default=[*CONFIGS, *REAL], help="(default: %(default)s)")
    add("--write-golden", action="store_true", help="keep transformers' outputs for the tests")
    add("--text", type=Path, default=Path("/usr/share/common-licenses/GPL-3"), help="for real models")
    add("--millrace", type=Path, default=ROOT / "build/millrace", help="the binary")
    add("--llama-bin", type=Path, help="the folder of llama.cpp's programs, in place of building them")
    arguments = parser.parse_args()
    CACHE.mkdir(parents=True, exist_ok=True)
    arguments.llama_bin = arguments.llama_bin or llama.build(CACHE, ["llama-perplexity", "llama-server"])
    arguments.golden = {case["name"]: case for case in map(json.loads, GOLDEN.read_text().splitlines())}
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    sys.exit(0 if main(arguments) else 1)
