"""A small model of each architecture, in Hugging Face's format, with seeded weights.

architectures.py has transformers name their tensors and compute their outputs, and keeps both in GOLDEN. From
that file the tests make the same folders with no PyTorch. Configs are spelled as published models spell them.
"""

import json
import string
import subprocess
import sys
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import save_file
from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors

GOLDEN = Path(__file__).resolve().parents[1] / "tests/e2e/architectures.jsonl"
LENGTH = 128  # of the text whose logits are compared: several pages, and longer than every window
TEXT = "The wheel turns while the race runs full, and the stones grind 40 sacks of rye a day. " * 4
INPUTS = [TEXT[:1], TEXT[:31], TEXT[5:105]]

Config = dict[str, Any]
Floats = NDArray[np.float32]

SIZES = {"vocab_size": 259, "bos_token_id": 257, "eos_token_id": 258, "pad_token_id": None}
ENCODER = SIZES | {
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_attention_heads": 4,
    "num_hidden_layers": 2,
}
DECODER = ENCODER | {"num_key_value_heads": 2, "max_position_embeddings": 512}
LLAMA = DECODER | {"model_type": "llama"}
MISTRAL = DECODER | {"model_type": "mistral", "sliding_window": 40}
QWEN3 = DECODER | {"model_type": "qwen3", "head_dim": 32, "rope_theta": 1e6}
PHI3 = DECODER | {"model_type": "phi3", "original_max_position_embeddings": 512}
GEMMA3 = DECODER | {
    "model_type": "gemma3_text",
    "head_dim": 32,
    "query_pre_attn_scalar": 32,
    "sliding_window": 24,
}
BERT = ENCODER | {
    "model_type": "bert",
    "type_vocab_size": 2,
    "bos_token_id": None,
    "eos_token_id": None,
    "max_position_embeddings": LENGTH,
}
LLAMA3_ROPE = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 128}
LONGROPE = {
    "type": "longrope",
    "short_factor": [1, 1.1, 1.2, 1.5, 2, 2.5],
    "long_factor": [1, 2, 4, 8, 16, 32],
}
PHI4 = PHI3 | {"partial_rotary_factor": 0.75, "rope_scaling": LONGROPE, "tie_word_embeddings": True}
VISION = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}

CONFIGS: dict[str, Config] = {
    "llama2": LLAMA | {"num_key_value_heads": 4, "rope_scaling": {"type": "linear", "factor": 2.0}},
    "llama3": LLAMA
    | {"rope_theta": 5e5, "rope_scaling": LLAMA3_ROPE | {"original_max_position_embeddings": 64}},
    "mistral": MISTRAL | {"sliding_window": None, "head_dim": 24},
    "mistral-window": MISTRAL,
    "qwen2": DECODER | {"model_type": "qwen2", "sliding_window": 16, "tie_word_embeddings": True},
    "qwen3": QWEN3,
    "qwen3-yarn": QWEN3 | {"rope_scaling": YARN},
    "gemma3": GEMMA3 | {"num_hidden_layers": 7, "rope_local_base_freq": 500.0},
    "gemma3-with-vision": {
        "model_type": "gemma3",
        "text_config": GEMMA3
        | {"sliding_window_pattern": 2, "rope_scaling": {"rope_type": "linear", "factor": 8.0}},
        "vision_config": VISION | {"model_type": "siglip_vision_model", "image_size": 32, "patch_size": 2},
    },
    "phi3": PHI3,
    "phi3-window": PHI3 | {"sliding_window": 33},
    "phi3-short-rope": PHI4 | {"original_max_position_embeddings": 256},
    "phi3-long-rope": PHI4 | {"original_max_position_embeddings": 32},
    "gpt2": SIZES | {"model_type": "gpt2", "n_embd": 64, "n_head": 4, "n_layer": 2, "n_positions": LENGTH},
    "bert-mean": BERT,
    "bert-cls": BERT,
    "qwen3-last": QWEN3,
    "mistral-mean": MISTRAL,
}
POOLING_KEYS = {"mean": "mean_tokens", "cls": "cls_token", "last": "lasttoken"}


def pooling_of(name: str) -> str | None:
    return next((way for way in POOLING_KEYS if name.endswith(f"-{way}")), None)


def make_wordpiece() -> Tokenizer:
    marks, letters = ["[UNK]", "[CLS]", "[SEP]"], string.ascii_lowercase + string.digits + ".,"
    tokens = [*marks, *letters, *(f"##{letter}" for letter in letters)]
    tokenizer = Tokenizer(models.WordPiece({text: i for i, text in enumerate(tokens)}))
    tokenizer.normalizer = normalizers.BertNormalizer()
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 2), ("[CLS]", 1))
    tokenizer.add_special_tokens(marks)
    return tokenizer


def make_tokenizer(name: str) -> Tokenizer:
    if name.startswith("bert"):
        return make_wordpiece()
    tokens = [*sorted(pre_tokenizers.ByteLevel.alphabet()), "he"]
    tokenizer = Tokenizer(models.BPE({text: i for i, text in enumerate(tokens)}, [("h", "e")]))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.add_special_tokens(["<s>", "</s>"])
    return tokenizer


def make_tensor(name: str, shape: list[int], plain_norm: int) -> Floats:
    """Large enough that each tensor moves the outputs. Whole numbers at first, so that every host agrees."""
    noise = np.random.RandomState(zlib.crc32(name.encode())).randint(-1024, 1024, shape) / 1024
    if len(shape) > 1:
        return np.array(noise * 2 / shape[-1] ** 0.5, np.float32)
    return np.array(noise / 2 + plain_norm * name.endswith("weight"), np.float32)


def write(folder: Path, name: str, shapes: dict[str, list[int]]) -> Path:
    """In `shapes`, {} stands for each layer's number."""
    config, pooling = CONFIGS[name], pooling_of(name)
    files: dict[str, object] = {"config.json": config}
    if pooling:
        files["modules.json"] = [{"path": "1_Pooling", "type": "sentence_transformers.models.Pooling"}]
        files["1_Pooling/config.json"] = {f"pooling_mode_{POOLING_KEYS[pooling]}": True}
    for file, content in files.items():
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        (folder / file).write_text(json.dumps(content))
    make_tokenizer(name).save(str(folder / "tokenizer.json"))
    layers = range(config.get("text_config", config).get("num_hidden_layers", 2))
    each = {pattern.format(layer): shape for pattern, shape in shapes.items() for layer in layers}
    plain_norm = 0 if "gemma" in name else 1  # the weight that leaves a value as it is
    save_file(
        {key: make_tensor(key, shape, plain_norm) for key, shape in each.items()},
        folder / "model.safetensors",
    )
    return folder


def output_of(*command: object, stdin: str = "") -> str:
    done = subprocess.run(
        [str(word) for word in command], input=stdin, capture_output=True, text=True, errors="replace"
    )
    if done.returncode:
        sys.exit(f"{command[0]} failed:\n{done.stdout[:1000]}{done.stderr}")
    return done.stdout


def our_logits(millrace: Path, model: Path, text: Path, scratch: Path) -> Floats:
    """For the text's first LENGTH - 1 tokens."""
    flags = ["-c", LENGTH, "--chunks", 1, "--skip", 0, "-b", 50, "--save-logits", scratch / "logits.npy"]
    output_of(millrace, "perplexity", "-m", model, "-f", text, *flags)
    logits: Floats = np.load(scratch / "logits.npy")
    return logits


def our_embeddings(millrace: Path, model: Path, texts: list[str]) -> Floats:
    jobs = "".join(json.dumps({"input": text}) + "\n" for text in texts)
    results = output_of(millrace, "batch", "-", "-m", model, stdin=jobs)
    return np.array([json.loads(line)["embedding"] for line in results.splitlines()], np.float32)


def our_outputs(millrace: Path, name: str, model: Path, scratch: Path) -> Floats:
    if pooling_of(name):
        return our_embeddings(millrace, model, INPUTS)
    (scratch / "text").write_text(TEXT)
    return our_logits(millrace, model, scratch / "text", scratch)


def sample(outputs: Floats) -> Floats:
    """What GOLDEN keeps: 48 values, spread over the rows and the columns."""
    kept: Floats = outputs.ravel()[np.linspace(0, outputs.size - 1, 48).astype(int)]
    return kept


def error(ours: Floats, expected: Floats) -> float:
    """The root mean square of the difference, as a share of that of the values."""
    return float(np.linalg.norm(ours - expected) / np.linalg.norm(expected))
