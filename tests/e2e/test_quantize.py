"""`millrace convert` and `millrace quantize`. The figures of llama.cpp's quantizer here were taken from the
same seeded models; bench/quantizers compares the two on real weights."""

import os
import resource
import signal
import subprocess
import time
from pathlib import Path

import gguf
import numpy as np
import pytest
from gguf import GGMLQuantizationType as Type

from support import gguf_files, hf_folder
from support.peak import peak_bytes

QUANTS = ["q8_0", "q6_k", "q5_k_m", "q4_k_m", "q4_0"]


@pytest.fixture
def run(millrace, tmp_path):
    def run(*words, status=0, **options):
        command = [millrace, *map(str, words)]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120, **options)
        assert (done.returncode, done.stdout) == (status, ""), done.stderr
        return done.stderr

    return run


@pytest.fixture
def full(run, tmp_path):
    """Rows of 256 values, but of 96 in ffn_down and 128 in attn_output."""
    hf_folder.write(tmp_path / "hf")
    run("convert", "hf", "full.gguf")
    return tmp_path / "full.gguf"


def tensors_of(path):
    return {tensor.name: tensor for tensor in gguf.GGUFReader(path).tensors}


def keys_of(path):
    return {name: field.contents() for name, field in gguf.GGUFReader(path).fields.items()}


@pytest.mark.parametrize(("dtype", "expected"), [(np.float32, Type.F32), (np.float16, Type.F16)])
def test_convert_keeps_the_weights_own_type_unless_told(run, tmp_path, dtype, expected):
    weights = {name: values.astype(dtype) for name, values in hf_folder.write(tmp_path / "hf").items()}
    hf_folder.save_weights(tmp_path / "hf", weights, n_shards=3)
    run("convert", "-m", "hf", "-o", "out.gguf")
    output = tensors_of(tmp_path / "out.gguf")["output.weight"]
    assert output.tensor_type == expected
    assert np.array_equal(output.data, weights["lm_head.weight"])


@pytest.mark.parametrize("quant", QUANTS)
def test_quantizing_gives_the_bytes_of_converting_on_any_threads(run, full, tmp_path, quant):
    run("convert", "hf", "direct.gguf", quant, "-t", 1)
    run("quantize", full, "later.gguf", quant.upper(), "-t", 3)
    assert (tmp_path / "later.gguf").read_bytes() == (tmp_path / "direct.gguf").read_bytes()
    assert (
        keys_of(tmp_path / "later.gguf")["general.file_type"] == gguf.LlamaFileType[f"MOSTLY_{quant.upper()}"]
    )


@pytest.mark.parametrize(
    ("quant", "kind", "llama_cpps_error"),
    [("q4_k_m", Type.Q4_K, 5.035), ("q5_k_m", Type.Q5_K, 1.285), ("q6_k", Type.Q6_K, 0.3974)],
)
def test_k_types_lose_no_more_than_llama_cpps_and_the_others_equal_them(
    run, full, tmp_path, quant, kind, llama_cpps_error
):
    run("quantize", full, "out.gguf", quant)
    exact, errors = tensors_of(full), []
    for name, tensor in tensors_of(tmp_path / "out.gguf").items():
        if tensor.tensor_type == kind:
            errors.append(np.square(gguf.dequantize(tensor.data, kind) - exact[name].data).sum())
        elif tensor.tensor_type != Type.Q6_K:
            assert np.array_equal(tensor.data, gguf.quantize(exact[name].data, tensor.tensor_type)), name
    assert 0.8 * llama_cpps_error < sum(errors) < llama_cpps_error


def test_the_mix_of_types_is_llama_cpps(run, tmp_path):
    def layers_of(role, kind):
        return [layer for layer in range(16) if types[f"blk.{layer}.{role}.weight"] == kind]

    hf_folder.write(tmp_path / "hf", num_hidden_layers=16)
    run("convert", "hf", "out.gguf", "q4_k_m")
    types = {name: tensor.tensor_type for name, tensor in tensors_of(tmp_path / "out.gguf").items()}
    assert layers_of("attn_v", Type.Q6_K) == layers_of("ffn_down", Type.Q8_0) == [0, 1, 4, 7, 10, 13, 14, 15]
    assert layers_of("attn_v", Type.Q4_K) == layers_of("ffn_down", Type.Q5_0) == [2, 3, 5, 6, 8, 9, 11, 12]
    assert layers_of("attn_q", Type.Q4_K) == layers_of("attn_output", Type.Q5_0) == list(range(16))
    assert (types["token_embd.weight"], types["output.weight"]) == (Type.Q4_K, Type.Q6_K)


def test_keys_are_kept_but_not_those_of_the_sources_layout(run, full, tmp_path):
    keys = {"general.alignment": 128, "acme.notes": ["a", "b"]}
    gguf_files.rewrite(full, tmp_path / "aligned.gguf", keys)
    gguf_files.rewrite(full, tmp_path / "plain.gguf", {"acme.notes": ["a", "b"]})
    parts = gguf_files.split(tmp_path / "plain.gguf", tmp_path / "t.gguf", 8)
    for number, source in enumerate(["aligned.gguf", "plain.gguf", parts[0]]):
        run("quantize", source, f"{number}.gguf", "q8_0")
    assert len({(tmp_path / f"{number}.gguf").read_bytes() for number in range(3)}) == 1
    assert keys_of(tmp_path / "0.gguf")["acme.notes"] == ["a", "b"]


def test_a_tensor_of_integers_is_refused_by_name(run, tmp_path):
    weights = hf_folder.write(tmp_path / "hf")
    hf_folder.save_weights(
        tmp_path / "hf", weights | {"lm_head.weight": weights["lm_head.weight"].astype("i1")}
    )
    assert "lm_head.weight has the dtype I8" in run("convert", "hf", "out.gguf", status=1)


def test_mistakes_are_named_and_overwrite_nothing(run, full, tmp_path):
    run("quantize", full, "q8.gguf", "q8_0")
    parts = gguf_files.split(full, tmp_path / "t.gguf", 8)
    before = {path: path.read_bytes() for path in tmp_path.rglob("*.*")}
    assert "is Q8_0 already" in run("quantize", "q8.gguf", "out.gguf", "q4_0", status=1)
    assert "name a type" in run("quantize", full, "out.gguf", status=2)
    assert "q4_k_m" in run("quantize", full, "out.gguf", "q3_k", status=2)
    assert "name the file to write" in run("convert", "hf", status=2)
    assert "is a type" in run("quantize", full, "Q4_K_M", status=2)
    assert "is a file" in run("convert", full, "out.gguf", status=2)
    assert "both name" in run("convert", "-m", "hf", "out.gguf", status=2)
    assert "the model itself" in run("quantize", full, "./full.gguf", "q8_0", status=2)
    assert "remove it first" in run("quantize", parts[0], parts[1], "q8_0", status=2)
    assert "remove it first" in run("convert", "hf", "hf/model.safetensors", status=2)
    assert "cannot write absent/out.gguf" in run("convert", "hf", "absent/out.gguf", status=1)
    assert {path: path.read_bytes() for path in tmp_path.rglob("*.*")} == before


def test_a_full_disk_leaves_the_old_file(run, full, tmp_path):
    def fill_the_disk_early():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    old = full.read_bytes()
    assert "cannot write" in run("convert", "hf", full, "f16", status=1, preexec_fn=fill_the_disk_early)
    assert (sorted(os.listdir(tmp_path)), full.read_bytes()) == (["full.gguf", "hf"], old)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_no_file(millrace, smollm_dir, tmp_path, number):
    command = [millrace, "convert", smollm_dir, tmp_path / "out.gguf", "q6_k", "-t", "1"]
    process = subprocess.Popen(["env", "--default-signal", *command])  # a background job ignores SIGINT
    while int(Path(f"/proc/{process.pid}/io").read_text().split()[3]) < 10**6:  # bytes written
        assert process.poll() is None
        time.sleep(0.01)
    process.send_signal(number)
    assert (process.wait(timeout=60), os.listdir(tmp_path)) == (-number, [])


def test_memory_stays_below_the_size_of_the_largest_tensor(millrace, tmp_path):
    config = {"hidden_size": 1024, "num_hidden_layers": 1, "tie_word_embeddings": True}
    weights = hf_folder.write(tmp_path / "hf", **config)
    text = (tmp_path / "hf/config.json").read_text()
    (tmp_path / "hf/config.json").write_text(text.replace('"vocab_size": 264', '"vocab_size": 32768'))
    largest = weights["model.embed_tokens.weight"] = np.ones((32768, 1024), np.float32)
    hf_folder.save_weights(tmp_path / "hf", weights)
    full = tmp_path / "full.gguf"
    assert peak_bytes(millrace, "convert", tmp_path / "hf", full, "bf16") < largest.nbytes / 2
    assert peak_bytes(millrace, "quantize", full, tmp_path / "out.gguf", "q8_0") < largest.nbytes / 2
