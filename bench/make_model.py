#!/usr/bin/env python3
"""Write a GGUF file with a real model's shape and tensor types, and seeded random weights.

Speed depends on shape and types, not on what the weights say, so these files give honest
timings with no download. Their text is noise: never judge quality or speculation on them.
Every lower-case word of up to three letters, after a space, is exactly one token.

    make_model.py llama-3.2-1b q4_0 out.gguf        (needs numpy)
"""

import argparse
import itertools
import string
import struct
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

import numpy as np


class Shape(NamedTuple):
    arch: str
    layers: int
    width: int
    ffn: int
    heads: int
    kv_heads: int
    vocab: int
    tied: bool


SHAPES = {
    "tiny": Shape("llama", 4, 256, 512, 4, 2, 20000, False),
    "smollm2-135m": Shape("llama", 30, 576, 1536, 9, 3, 49152, True),
    "qwen2.5-0.5b": Shape("qwen2", 24, 896, 4864, 14, 2, 151936, True),
    "llama-3.2-1b": Shape("llama", 16, 2048, 8192, 32, 8, 128256, True),
    "llama-3.2-3b": Shape("llama", 28, 3072, 8192, 24, 8, 128256, True),
    "llama-3.1-8b": Shape("llama", 32, 4096, 14336, 32, 8, 128256, False),
}


class Block(NamedTuple):
    type_id: int
    values: int
    size: int
    scale_at: int
    spread: float  # standard deviation of a weight whose block scale is 1


BLOCKS = {
    "q4_0": Block(2, 32, 18, 0, 4.6),
    "q5_0": Block(6, 32, 22, 0, 9.2),
    "q8_0": Block(8, 32, 34, 0, 74.0),
    "q4_k": Block(12, 256, 144, 0, 260.0),
    "q6_k": Block(14, 256, 210, 208, 1370.0),
}
NARROW_ROW_FALLBACK = {"q4_k": "q5_0", "q6_k": "q8_0"}
FILE_TYPES = {"q4_0": 2, "q8_0": 7, "q4_k_m": 15}
ALIGNMENT = 32
SPECIALS = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
CHAT_TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


class Tensor(NamedTuple):
    name: str
    cols: int
    rows: int  # 0 for a vector
    kind: str

    def size(self) -> int:
        if not self.rows:
            return 4 * self.cols
        block = BLOCKS[self.kind]
        return self.rows * self.cols // block.values * block.size


def tensors(shape: Shape, quant: str) -> Iterator[Tensor]:
    body = "q4_k" if quant == "q4_k_m" else quant
    fine = "q8_0" if quant == "q8_0" else "q6_k"

    def matrix(name: str, cols: int, rows: int, kind: str) -> Tensor:
        fits = cols % BLOCKS[kind].values == 0
        return Tensor(f"{name}.weight", cols, rows, kind if fits else NARROW_ROW_FALLBACK[kind])

    width, eighth = shape.width, shape.layers // 8
    kv_width = width // shape.heads * shape.kv_heads
    yield matrix("token_embd", width, shape.vocab, fine if shape.tied else body)
    for i in range(shape.layers):
        sensitive = i < eighth or i >= 7 * shape.layers // 8 or (i - eighth) % 3 == 2
        upgraded = fine if quant == "q4_k_m" and sensitive else body
        yield Tensor(f"blk.{i}.attn_norm.weight", width, 0, "f32")
        for name, rows, kind in (("q", width, body), ("k", kv_width, body), ("v", kv_width, upgraded)):
            yield matrix(f"blk.{i}.attn_{name}", width, rows, kind)
            if shape.arch == "qwen2":
                yield Tensor(f"blk.{i}.attn_{name}.bias", rows, 0, "f32")
        yield matrix(f"blk.{i}.attn_output", width, width, body)
        yield Tensor(f"blk.{i}.ffn_norm.weight", width, 0, "f32")
        yield matrix(f"blk.{i}.ffn_gate", width, shape.ffn, body)
        yield matrix(f"blk.{i}.ffn_up", width, shape.ffn, body)
        yield matrix(f"blk.{i}.ffn_down", shape.ffn, width, upgraded)
    yield Tensor("output_norm.weight", width, 0, "f32")
    if not shape.tied:
        yield matrix("output", width, shape.vocab, fine)


def tensor_bytes(tensor: Tensor, rng: np.random.Generator) -> bytes:
    if not tensor.rows:
        centre = 0.0 if tensor.name.endswith("bias") else 1.0
        return rng.normal(centre, 0.1, tensor.cols).astype("<f4").tobytes()
    block = BLOCKS[tensor.kind]
    raw = rng.integers(0, 256, (tensor.size() // block.size, block.size), dtype=np.uint8)
    scale = rng.uniform(0.5, 1.5, len(raw)) / (block.spread * tensor.cols**0.5)
    if tensor.kind == "q4_k":
        scales = np.stack([scale, scale * 7.5], axis=1)  # the minimum centres the weights
    else:
        scales = (scale * rng.choice([-1, 1], len(raw)))[:, None]
    packed = scales.astype("<f2").view(np.uint8)
    raw[:, block.scale_at : block.scale_at + packed.shape[1]] = packed
    return raw.tobytes()


def vocabulary(size: int) -> tuple[list[str], list[str]]:
    """Byte-level BPE: 256 bytes, then ' a', ' ab', ' abc' and so on, then the special tokens."""
    visible = {*range(33, 127), *range(161, 173), *range(174, 256)}
    spare = itertools.count(256)
    tokens = [chr(b if b in visible else next(spare)) for b in range(256)]
    spellings = (itertools.product(string.ascii_lowercase, repeat=n) for n in itertools.count(1))
    words = (tokens[32] + "".join(letters) for letters in itertools.chain.from_iterable(spellings))
    chosen = list(itertools.islice(words, size - 256 - len(SPECIALS)))
    return tokens + chosen + SPECIALS, [f"{word[:-1]} {word[-1]}" for word in chosen]


def metadata(name: str, quant: str) -> dict[str, object]:
    shape = SHAPES[name]
    tokens, merges = vocabulary(shape.vocab)
    model = {
        "block_count": shape.layers,
        "context_length": 32768,
        "embedding_length": shape.width,
        "feed_forward_length": shape.ffn,
        "attention.head_count": shape.heads,
        "attention.head_count_kv": shape.kv_heads,
        "attention.layer_norm_rms_epsilon": 1e-5,
        "rope.dimension_count": shape.width // shape.heads,
        "rope.freq_base": 500000.0,
    }
    return {
        "general.architecture": shape.arch,
        "general.name": f"{name} (random weights)",
        "general.file_type": FILE_TYPES[quant],
        **{f"{shape.arch}.{key}": value for key, value in model.items()},
        "tokenizer.ggml.model": "gpt2",
        "tokenizer.ggml.pre": "qwen2" if shape.arch == "qwen2" else "llama-bpe",
        "tokenizer.ggml.tokens": tokens,
        "tokenizer.ggml.token_type": [3 if token in SPECIALS else 1 for token in tokens],
        "tokenizer.ggml.merges": merges,
        "tokenizer.ggml.bos_token_id": shape.vocab - 3,
        "tokenizer.ggml.eos_token_id": shape.vocab - 1,
        "tokenizer.ggml.add_bos_token": False,
        "tokenizer.chat_template": CHAT_TEMPLATE,
    }


def text(value: str) -> bytes:
    data = value.encode()
    return struct.pack("<Q", len(data)) + data


def typed(value: object) -> bytes:
    if isinstance(value, str):
        return struct.pack("<I", 8) + text(value)
    if isinstance(value, list):
        if isinstance(value[0], str):
            return struct.pack("<IIQ", 9, 8, len(value)) + b"".join(map(text, value))
        return struct.pack(f"<IIQ{len(value)}i", 9, 5, len(value), *value)
    type_id, code = {bool: (7, "?"), int: (4, "I"), float: (6, "f")}[type(value)]
    return struct.pack(f"<I{code}", type_id, value)


def write(out: BinaryIO, name: str, quant: str, seed: int) -> None:
    table, keys = list(tensors(SHAPES[name], quant)), metadata(name, quant)
    out.write(b"GGUF" + struct.pack("<IQQ", 3, len(table), len(keys)))
    for key, value in keys.items():
        out.write(text(key) + typed(value))
    offset = 0
    for tensor in table:
        dims = [tensor.cols, tensor.rows] if tensor.rows else [tensor.cols]
        type_id = BLOCKS[tensor.kind].type_id if tensor.rows else 0
        out.write(text(tensor.name) + struct.pack(f"<I{len(dims)}QIQ", len(dims), *dims, type_id, offset))
        offset += tensor.size() + -tensor.size() % ALIGNMENT
    rng = np.random.default_rng(seed)
    for tensor in table:
        out.write(bytes(-out.tell() % ALIGNMENT) + tensor_bytes(tensor, rng))
    out.write(bytes(-out.tell() % ALIGNMENT))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("shape", choices=SHAPES)
    parser.add_argument("quant", choices=FILE_TYPES)
    parser.add_argument("output")
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    with open(args.output, "wb") as file:
        write(file, args.shape, args.quant, args.seed)
