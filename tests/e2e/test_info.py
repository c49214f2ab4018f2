"""`millrace info`, and split files, against the gguf package's reader and writer."""

import json
import subprocess
from collections import Counter

import gguf
import pytest

from support import gguf_files, hf_folder
from support.peak import peak_bytes


@pytest.fixture(scope="module")
def model(millrace, tmp_path_factory):
    folder = tmp_path_factory.mktemp("info")
    hf_folder.write(folder / "hf")
    subprocess.run([millrace, "convert", folder / "hf", folder / "tiny.gguf", "q4_k_m"], check=True)
    return folder / "tiny.gguf"


@pytest.fixture
def run(millrace):
    def run(*words, status=0):
        done = subprocess.run([millrace, *map(str, words)], capture_output=True, text=True, timeout=60)
        assert done.returncode == status, done.stderr
        return done

    return run


def test_the_shape_types_and_template_are_the_files(run, model):
    facts = json.loads(run("info", model, "--json", "--tensors").stdout)
    tensors = gguf.GGUFReader(model).tensors
    counts = Counter(tensor.tensor_type.name for tensor in tensors)
    assert {name: entry["tensors"] for name, entry in facts["types"].items()} == counts
    assert facts["parameters"] == sum(tensor.n_elements for tensor in tensors)
    assert facts["size_bytes"] == model.stat().st_size
    assert facts["tensors"]["blk.1.attn_k.weight"] == {"type": "Q4_K", "rows": 64, "columns": 256}
    assert facts["shape"].items() >= {"layers": 2, "width": 256, "heads": 4, "kv_heads": 2}.items()
    assert facts["memory"]["kv_per_token_bytes"] == 2 * 2 * 32 * 2 * 2
    assert facts["chat_template"] == hf_folder.TEMPLATE
    assert "--kv-tokens" in run("info", model, "--kv-tokens", 32, status=2).stderr
    assert hf_folder.TEMPLATE in run("info", "-m", model).stdout


def test_the_memory_is_near_a_measured_peak(millrace, run, smollm, tmp_path):
    """Scoring one chunk fills every row of a step, every row of logits and all of the KV."""
    (tmp_path / "text").write_text("one two " * 100)
    flags = ["-m", smollm, "-c", 128, "-b", 128, "-t", 2]
    memory = json.loads(run("info", *flags, "-np", 128, "--json").stdout)["memory"]
    peak = peak_bytes(millrace, "perplexity", *flags, "-f", tmp_path / "text", "--skip", 0)
    assert 0.9 < memory["at_least"]["total_bytes"] / peak < 1.15


def test_a_model_that_cannot_run_is_still_described_and_its_text_is_only_text(run, model, tmp_path):
    keys = {"general.architecture": "mamba", "general.name": "a\x1b[2J\nb\x9b"}
    gguf_files.rewrite(model, tmp_path / "odd.gguf", keys)
    done = run("info", tmp_path / "odd.gguf", status=1)
    assert r"a\x1b[2J\x0ab\x9b" in done.stdout
    assert "mamba" in done.stdout
    assert "mamba" in done.stderr


@pytest.mark.parametrize("command", ["info", "pull"])
@pytest.mark.parametrize("key", ["general.architecture", "tokenizer.ggml.pre"])
def test_a_model_that_a_worker_would_refuse_fails_ahead_of_time(run, model, tmp_path, command, key):
    gguf_files.rewrite(model, tmp_path / "odd.gguf", {key: "falcon"})
    assert "falcon" in run(command, tmp_path / "odd.gguf", status=1).stderr


@pytest.mark.parametrize("small_first_shard", [False, True])
def test_a_split_model_is_the_same_model_from_any_of_its_parts(run, model, tmp_path, small_first_shard):
    def answer(path):
        done = run("generate", "-m", path, "-p", "ab ab", "-n", 8)
        return done.stdout, done.stderr.partition("fingerprint")[2].split()[0]

    parts = gguf_files.split(model, tmp_path / "t.gguf", 8, small_first_shard=small_first_shard)
    assert answer(parts[0]) == answer(parts[-1]) == answer(model)
    assert json.loads(run("info", parts[0], "--json").stdout)["parts"] == 3 + small_first_shard


def test_each_fault_of_a_split_model_is_named(run, model, tmp_path):
    def refusal():
        return run("info", parts[0], status=1).stderr

    parts = gguf_files.split(model, tmp_path / "t.gguf", 8)
    good = [part.read_bytes() for part in parts]
    parts[1].unlink()
    assert f"{parts[1]} is missing" in refusal()
    parts[1].write_bytes(good[1][:-100])
    assert f"{parts[1]}: the file is cut off" in refusal()
    parts[1].write_bytes(good[2])
    assert "is not part 2" in refusal()
    parts[1].write_bytes(gguf_files.split(model, tmp_path / "other.gguf", 9)[1].read_bytes())
    assert "different splits" in refusal()
    parts[0] = parts[0].rename(tmp_path / "renamed.gguf")
    assert "NAME-00001-of-00003.gguf" in refusal()
