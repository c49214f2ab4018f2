"""The forward pass, against one in NumPy over weights that the `gguf` package dequantizes."""

import json

import gguf
import numpy as np
import pytest

import make_jobs
import make_model
from support.fleet import run

TYPE = gguf.GGMLQuantizationType
LAYERS, WIDTH, FFN, HEADS, KV_HEADS, HEAD_SIZE, VOCAB, LENGTH = 2, 256, 512, 8, 2, 32, 500, 80
ROPE_BASE, EPSILON = 5000.0, 1e-5
BLOCKS = {  # the places of a block's F16 fields, and the spread of a weight when each is 1
    TYPE.Q4_0: ([0], 4.6),
    TYPE.Q4_1: ([0, 2], 4.6),
    TYPE.Q5_0: ([0], 9.2),
    TYPE.Q5_1: ([0, 2], 9.2),
    TYPE.Q8_0: ([0], 74),
    TYPE.IQ4_NL: ([0], 70),
    TYPE.Q4_K: ([0, 2], 260),
    TYPE.Q5_K: ([0, 2], 520),
    TYPE.Q6_K: ([208], 1370),
}
CENTRES = {TYPE.Q4_1: -7.5, TYPE.Q5_1: -15.5, TYPE.Q4_K: 7.5, TYPE.Q5_K: 15.5}


def random_matrix(kind, rows, columns, rng):
    """Random bytes, so that every bit of a block is used."""
    if kind not in BLOCKS:
        return gguf.quantize(rng.normal(0, columns**-0.5, (rows, columns)).astype("f4"), kind)
    values, size = gguf.GGML_QUANT_SIZES[kind]
    places, spread = BLOCKS[kind]
    blocks = rng.integers(0, 256, (rows * columns // values, size), dtype=np.uint8)
    scales = rng.uniform(0.2, 1.5, (len(blocks), 1)) * rng.choice([-1, 1], (len(blocks), 1))
    for place, factor in zip(places, [1, CENTRES.get(kind)], strict=False):
        blocks[:, place : place + 2] = (scales * factor / spread / columns**0.5).astype("f2").view(np.uint8)
    return blocks.reshape(rows, -1)


def write_model(path, arch, kind, extras):
    rng, weights = np.random.default_rng(1), {}
    writer = gguf.GGUFWriter(path, arch)

    def matrix(name, rows, columns):
        data = random_matrix(kind, rows, columns, rng)
        writer.add_tensor(f"{name}.weight", data, raw_dtype=kind)
        weights[f"{name}.weight"] = gguf.dequantize(data, kind).astype("f8")

    def vector(name, size, low, high):
        weights[name] = rng.uniform(low, high, size).astype("f4")
        writer.add_tensor(name, weights[name])

    matrix("token_embd", VOCAB, WIDTH)
    vector("output_norm.weight", WIDTH, 0.5, 1.5)
    if "untied" in extras:
        matrix("output", VOCAB, WIDTH)
    if "divisors" in extras:
        vector("rope_freqs.weight", HEAD_SIZE // 2, 1, 8)
    if "linear" in extras:
        writer.add_rope_scaling_type(gguf.RopeScalingType.LINEAR)
        writer.add_rope_scaling_factor(4.0)
    kv_width = KV_HEADS * HEAD_SIZE
    shapes = {"attn_q": (WIDTH, WIDTH), "attn_k": (kv_width, WIDTH), "attn_v": (kv_width, WIDTH)}
    shapes |= {"attn_output": (WIDTH, WIDTH), "ffn_gate": (FFN, WIDTH), "ffn_up": (FFN, WIDTH)}
    for layer in range(LAYERS):
        vector(f"blk.{layer}.attn_norm.weight", WIDTH, 0.5, 1.5)
        vector(f"blk.{layer}.ffn_norm.weight", WIDTH, 0.5, 1.5)
        for name, shape in (shapes | {"ffn_down": (WIDTH, FFN)}).items():
            matrix(f"blk.{layer}.{name}", *shape)
            if "biases" in extras:
                vector(f"blk.{layer}.{name}.bias", shape[0], -0.5, 0.5)

    writer.add_block_count(LAYERS)
    writer.add_context_length(LENGTH)
    writer.add_embedding_length(WIDTH)
    writer.add_feed_forward_length(FFN)
    writer.add_head_count(HEADS)
    writer.add_head_count_kv(KV_HEADS)
    writer.add_layer_norm_rms_eps(EPSILON)
    writer.add_rope_freq_base(ROPE_BASE)
    tokens, merges = make_model.vocabulary(VOCAB)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list(tokens)
    writer.add_token_merges(merges)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return weights


def reference_logits(weights, ids, arch, extras):
    angles = np.outer(np.arange(len(ids)), ROPE_BASE ** -np.linspace(0, 1, HEAD_SIZE // 2, endpoint=False))
    turns = np.exp(1j * angles / weights.get("rope_freqs.weight", 1) / (4 if "linear" in extras else 1))

    def norm(x, name):
        return x / np.sqrt((x * x).mean(-1, keepdims=True) + EPSILON) * weights[f"{name}.weight"]

    def linear(x, name):
        return x @ weights[f"{name}.weight"].T + weights.get(f"{name}.bias", 0)

    def heads(x):
        split = x.reshape(len(ids), -1, HEAD_SIZE).swapaxes(0, 1)
        return np.repeat(split, HEADS // len(split), axis=0)

    def rotated(x):
        real, imaginary = np.split(x, 2, -1) if arch == "qwen2" else (x[..., ::2], x[..., 1::2])
        return (real + 1j * imaginary) * turns

    hidden = weights["token_embd.weight"][ids]
    for block in (f"blk.{layer}" for layer in range(LAYERS)):
        q, k, v = (
            heads(linear(norm(hidden, f"{block}.attn_norm"), f"{block}.attn_{name}")) for name in "qkv"
        )
        shares = np.tril(np.exp((rotated(q) @ rotated(k).conj().swapaxes(1, 2)).real / HEAD_SIZE**0.5))
        attended = (shares / shares.sum(-1, keepdims=True) @ v).swapaxes(0, 1).reshape(len(ids), -1)
        hidden = hidden + linear(attended, f"{block}.attn_output")
        gate, up = (
            linear(norm(hidden, f"{block}.ffn_norm"), f"{block}.ffn_{name}") for name in ("gate", "up")
        )
        hidden = hidden + linear(gate / (1 + np.exp(-gate)) * up, f"{block}.ffn_down")
    return linear(norm(hidden, "output_norm"), "output" if "untied" in extras else "token_embd")


CASES = [("llama", kind, ()) for kind in (TYPE.F32, TYPE.F16, TYPE.BF16, *BLOCKS)]
CASES += [("llama", TYPE.F32, ("untied", "divisors")), ("llama", TYPE.F32, ("biases", "linear"))]
CASES += [("qwen2", TYPE.F32, ("biases",))]


@pytest.mark.parametrize(
    ("arch", "kind", "extras"), CASES, ids=lambda value: getattr(value, "name", str(value))
)
def test_logits_and_perplexity_match_the_reference(millrace, tmp_path, arch, kind, extras):
    model, text, saved = tmp_path / "model.gguf", tmp_path / "text", tmp_path / "logits.npy"
    weights = write_model(model, arch, kind, extras)
    text.write_text(make_jobs.jobs("chat", 1)[0]["prompt"])
    ids = json.loads(run(millrace, "tokenize", "-m", model, "-f", text).stdout)[:LENGTH]
    flags = ["-c", str(LENGTH), "--chunks", "1", "--skip", "0", "-b", "50", "--save-logits", saved]
    printed = json.loads(run(millrace, "perplexity", "-m", model, "-f", text, *flags).stdout)

    ours, expected = np.load(saved), reference_logits(weights, ids[:-1], arch, extras)
    # F16 KV costs the first; 8-bit activations cost the second. A misread bit costs far more.
    assert np.std(ours - expected) / np.std(expected) < (0.04 if kind in BLOCKS else 0.001)
    surprisals = np.log(np.exp(ours.astype("f8")).sum(-1)) - ours[np.arange(LENGTH - 1), ids[1:]]
    assert printed["perplexity"] == pytest.approx(np.exp(surprisals.mean()), rel=1e-5)
