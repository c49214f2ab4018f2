"""Hugging Face folders to GGUF, checked with the gguf package's reader, names and quantizers."""

import hashlib
import json
import os
import resource
import signal
import subprocess
from pathlib import Path

import gguf
import numpy as np
import pytest
from gguf import GGMLQuantizationType as Type
from tokenizers import Regex, normalizers, processors
from tokenizers import pre_tokenizers as pre

from support import hf_folder
from support.hf_folder import BOS, EOS, ROLE, THINK

LLAMA3_ROPE = {
    "rope_type": "llama3",
    "factor": 32.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 256,
}


@pytest.fixture
def folder(tmp_path):
    hf_folder.write(tmp_path / "model")
    return tmp_path / "model"


@pytest.fixture
def pull(millrace, tmp_path):
    def run(model, *flags, status=0, program=(millrace,), **options):
        environment = os.environ | {"MILLRACE_CACHE": str(tmp_path / "cache"), "HF_HUB_OFFLINE": "1"}
        command = [*program, "pull", "-m", model, *flags]
        done = subprocess.run(
            command, env=environment, cwd=tmp_path, capture_output=True, text=True, **options
        )
        assert done.returncode == status, done.stderr
        return done.stderr if status else Path(done.stdout.strip())

    return run


def keys_of(path):
    return {name: field.contents() for name, field in gguf.GGUFReader(path).fields.items()}


def tensors_of(path):
    return {tensor.name: tensor for tensor in gguf.GGUFReader(path).tensors}


def edit(path, **changes):
    path.write_text(json.dumps((json.loads(path.read_text()) if path.exists() else {}) | changes))


def in_gguf_order(name, values, head_size=32):
    if "q_proj" not in name and "k_proj" not in name:
        return values
    return values[np.arange(len(values)).reshape(-1, 2, head_size // 2).transpose(0, 2, 1).ravel()]


@pytest.mark.parametrize("quant", ["f32", "f16", "bf16", "q8_0", "q4_0"])
def test_tensors_equal_the_gguf_packages_own_quantizing(pull, folder, quant):
    weights = hf_folder.write(folder, attention_bias=True, mlp_bias=True)
    tensors = tensors_of(pull(folder, "--quant", quant))
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, 2)
    assert len(tensors) == len(weights)
    for name, values in weights.items():
        tensor = tensors[names.get_name(name, try_suffixes=(".weight", ".bias"))]
        assert list(tensor.shape) == list(values.shape[::-1])
        if (quant, name) == ("q4_0", "lm_head.weight"):  # the package only reads Q6_K
            assert tensor.tensor_type == Type.Q6_K
            assert np.std(gguf.dequantize(tensor.data, Type.Q6_K) - values) < 0.018 * np.std(values)
            continue
        assert tensor.tensor_type == (Type[quant.upper()] if values.ndim == 2 else Type.F32)
        assert (
            tensor.data.tobytes() == gguf.quantize(in_gguf_order(name, values), tensor.tensor_type).tobytes()
        )


def test_rows_that_are_not_whole_blocks_get_a_wider_type(millrace, folder, tmp_path):
    hf_folder.write(folder, hidden_size=96, intermediate_size=40, tie_word_embeddings=True)
    subprocess.run([millrace, "convert", folder, tmp_path / "t.gguf", "q4_0"], check=True)
    types = {name: tensor.tensor_type for name, tensor in tensors_of(tmp_path / "t.gguf").items()}
    assert "output.weight" not in types
    assert types["token_embd.weight"] == Type.Q8_0
    assert types["blk.1.ffn_up.weight"] == Type.Q4_0
    assert types["blk.1.ffn_down.weight"] == Type.F16


def test_heads_are_interleaved_across_the_chunks_of_a_large_tensor(pull, folder):
    sizes = {"hidden_size": 2208, "num_attention_heads": 62, "num_hidden_layers": 1}
    name = "model.layers.0.self_attn.q_proj.weight"
    values = hf_folder.write(folder, **sizes)[name]
    tensor = tensors_of(pull(folder, "--quant", "f32"))["blk.0.attn_q.weight"]
    assert np.array_equal(tensor.data, in_gguf_order(name, values))


def test_keys_describe_the_model_and_its_tokenizer(pull, folder):
    edit(folder / "generation_config.json", eos_token_id=[ROLE, EOS, THINK])
    keys = keys_of(pull(folder))
    expected = {
        "general.architecture": "llama",
        "general.file_type": gguf.LlamaFileType.MOSTLY_Q8_0,
        "llama.block_count": 2,
        "llama.context_length": 512,
        "llama.embedding_length": 256,
        "llama.feed_forward_length": 96,
        "llama.attention.head_count": 4,
        "llama.attention.head_count_kv": 2,
        "llama.attention.key_length": 32,
        "llama.attention.layer_norm_rms_epsilon": np.float32(1e-5),
        "llama.rope.freq_base": 50000,
        "tokenizer.ggml.pre": "gpt-2",
        "tokenizer.ggml.merges": ["a b", "Ġ ab"],
        "tokenizer.ggml.add_bos_token": False,
        "tokenizer.ggml.bos_token_id": BOS,
        "tokenizer.ggml.eos_token_id": EOS,
        "tokenizer.ggml.eot_token_id": ROLE,
        "tokenizer.ggml.eom_token_id": THINK,
        "tokenizer.chat_template": hf_folder.TEMPLATE,
    }
    assert {name: keys[name] for name in expected} == expected
    assert keys["tokenizer.ggml.tokens"][257:] == [
        "Ġab",
        "<s>",
        "</s>",
        "<|role|>",
        "<think>",
        "[PAD262]",
        "[PAD263]",
    ]
    assert keys["tokenizer.ggml.token_type"][257:] == [1, 3, 3, 3, 4, 5, 5]


@pytest.mark.parametrize("section", ["rope_scaling", "rope_parameters"])
def test_rope_scaling_is_recorded(pull, folder, section):
    edit(folder / "config.json", **{section: LLAMA3_ROPE | {"rope_theta": 500000}})
    turns = 256 / (2 * np.pi * 500000 ** (np.arange(16) / 16))
    kept = np.clip((turns - 1) / 3, 0, 1)
    assert len(set(kept)) > 2
    divisors = tensors_of(pull(folder))["rope_freqs.weight"].data
    assert np.allclose(divisors, 1 / ((1 - kept) / 32 + kept), rtol=1e-6)

    edit(folder / "config.json", **{section: {"type": "linear", "factor": 4}})
    keys = keys_of(pull(folder))
    assert (keys["llama.rope.scaling.type"], keys["llama.rope.scaling.factor"]) == ("linear", 4)


def test_the_tokenizers_settings_decide_on_bos(pull, folder):
    edit(folder / "config.json", bos_token_id=BOS)
    edit(folder / "tokenizer_config.json", tokenizer_class="LlamaTokenizerFast", add_bos_token=True)
    assert keys_of(pull(folder))["tokenizer.ggml.add_bos_token"]
    edit(folder / "tokenizer_config.json", bos_token=None)
    assert "tokenizer.ggml.bos_token_id" not in keys_of(pull(folder))


def word_split(digits):
    pattern = rf"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{{L}}\p{{N}}]?\p{{L}}+|{digits}"
    pattern += r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
    return pre.Sequence([pre.Split(Regex(pattern), "isolated"), pre.ByteLevel(False, use_regex=False)])


def save_tokenizer(folder, ignore_merges=False, **stages):
    tokenizer = hf_folder.make_tokenizer()
    tokenizer.model.ignore_merges = ignore_merges
    for stage, value in stages.items():
        setattr(tokenizer, stage, value)
    tokenizer.save(str(folder / "tokenizer.json"))


def template(single):
    added = processors.TemplateProcessing(single, special_tokens=[("<s>", BOS), ("</s>", EOS)])
    return processors.Sequence([processors.ByteLevel(), added])


@pytest.mark.parametrize(
    ("name", "stages"),
    [
        ("smollm", {"pre_tokenizer": pre.Sequence([pre.Digits(True), pre.ByteLevel(False)])}),
        ("qwen2", {"pre_tokenizer": word_split(r"\p{N}"), "normalizer": normalizers.NFC()}),
        (
            "llama-bpe",
            {
                "pre_tokenizer": word_split(r"\p{N}{1,3}"),
                "ignore_merges": True,
                "post_processor": template("<s> $A"),
            },
        ),
    ],
)
def test_the_pre_tokenizer_is_named_from_its_structure(pull, folder, name, stages):
    save_tokenizer(folder, **stages)
    keys = keys_of(pull(folder))
    assert keys["tokenizer.ggml.pre"] == name
    assert keys["tokenizer.ggml.add_bos_token"] == ("post_processor" in stages)


@pytest.mark.parametrize(
    ("cause", "stages"),
    [
        ("Metaspace", {"pre_tokenizer": pre.Metaspace()}),
        ("add_prefix_space", {"pre_tokenizer": pre.ByteLevel(True)}),
        ("Digits()", {"pre_tokenizer": pre.Sequence([pre.Digits(False), pre.ByteLevel(False)])}),
        (r"\p{N}{1,2}", {"pre_tokenizer": word_split(r"\p{N}{1,2}"), "ignore_merges": True}),
        ("ignore_merges", {"ignore_merges": True}),
        ("Lowercase", {"normalizer": normalizers.Lowercase()}),
        ("post_processor", {"post_processor": template("$A </s> </s>")}),
        ("not bos_token", {"post_processor": template("</s> $A")}),
    ],
)
def test_a_tokenizer_that_differs_at_all_is_refused_by_name(pull, folder, cause, stages):
    save_tokenizer(folder, **stages)
    assert cause in pull(folder, status=1)


@pytest.mark.parametrize(
    ("file", "changes", "cause"),
    [
        ("config", {"model_type": "mixtral"}, "mixtral"),
        ("config", {"architectures": ["LlamaForSequenceClassification"]}, "LlamaForSequenceClassification"),
        ("config", {"hidden_act": "gelu"}, "hidden_act"),
        ("config", {"quantization_config": {"bits": 4}}, "quantization_config"),
        ("config", {"rope_scaling": {"rope_type": "dynamic", "factor": 4}}, "dynamic"),
        ("config", {"rope_scaling": {"rope_type": "linear"}}, "factor must be"),
        ("config", {"partial_rotary_factor": 0.5}, "partial_rotary_factor"),
        ("config", {"sliding_window": 64}, "sliding_window"),
        ("config", {"num_key_value_heads": 3}, "multiple of"),
        ("config", {"hidden_size": "256"}, "hidden_size must be"),
        ("config", {"vocab_size": 10**12}, "vocab_size must be"),
        ("config", {"vocab_size": 257}, "no id below"),
        ("config", {"intermediate_size": 128}, "calls for 128 by 256"),
        ("config", {"num_hidden_layers": 1}, "model.layers.1.input_layernorm.weight has no place"),
        ("config", {"attention_bias": True}, "lack model.layers.0.self_attn.q_proj.bias"),
        ("tokenizer_config", {"eos_token": "<end>"}, "eos_token is not a token"),
        ("tokenizer_config", {"added_tokens_decoder": {"258": {"content": "<x>"}}}, "given to both"),
        (
            "tokenizer_config",
            {"added_tokens_decoder": {"262": {"content": "<x>", "single_word": True}}},
            "single_word",
        ),
        ("generation_config", {"eos_token_id": [1, 2, 3]}, "over 3 tokens"),
    ],
)
def test_settings_that_would_change_the_answers_are_refused_by_name(pull, folder, file, changes, cause):
    edit(folder / f"{file}.json", **changes)
    assert cause in pull(folder, status=1)


def test_a_failed_conversion_leaves_no_file(pull, folder, tmp_path):
    def fill_the_disk_early():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))

    assert "cannot write" in pull(folder, status=1, preexec_fn=fill_the_disk_early)
    weights = hf_folder.write(folder)
    weights["lm_head.weight"][-1, -1] = np.nan
    hf_folder.save_weights(folder, weights)
    assert "lm_head.weight holds a NaN" in pull(folder, status=1)
    assert not list((tmp_path / "cache/folders").iterdir())


def test_bytes_do_not_depend_on_shards_threads_or_line_ends(pull, folder):
    weights = {name: values.astype(np.float16) for name, values in hf_folder.write(folder).items()}
    hf_folder.save_weights(folder, {name: values.astype(np.float32) for name, values in weights.items()})
    first = pull(folder, "--quant", "q4_0")

    hf_folder.save_weights(folder, weights, n_shards=3)
    edit(folder / "tokenizer_config.json", chat_template="overridden by the file")
    for name, text in [
        ("chat_template.jinja", hf_folder.TEMPLATE),
        ("config.json", json.dumps(hf_folder.CONFIG)),
    ]:
        (folder / name).write_text(text, encoding="utf-8-sig", newline="\r\n")
    one_cpu = {min(os.sched_getaffinity(0))}
    second = pull(folder, "--quant", "q4_0", preexec_fn=lambda: os.sched_setaffinity(0, one_cpu))
    assert second != first
    assert second.read_bytes() == first.read_bytes()


@pytest.mark.parametrize("host", ["millrace", "millrace_aarch64"])
def test_bytes_are_those_of_this_converter_version(pull, folder, request, host):
    """Fingerprints hash these bytes, and caches hold them: a change needs a new MR_CONVERT_VERSION."""
    program = request.getfixturevalue(host)
    hf_folder.write(folder, rope_scaling=LLAMA3_ROPE)
    path = pull(folder, "--quant", "q4_0", program=program if isinstance(program, list) else [program])
    assert (path.name[-8:], hashlib.sha256(path.read_bytes()).hexdigest()[:16]) == (
        "-v1.gguf",
        "46ccf17b98d32701",
    )


def test_a_folder_is_converted_again_only_when_it_changes(pull, folder):
    first = pull(folder)
    written = first.stat().st_mtime_ns
    assert (pull(folder), first.stat().st_mtime_ns) == (first, written)

    old = (folder / "model.safetensors").stat()
    hf_folder.save_weights(folder, hf_folder.make_weights(hf_folder.CONFIG, seed=2))
    os.utime(folder / "model.safetensors", ns=(old.st_atime_ns, old.st_mtime_ns))
    assert pull(folder).read_bytes() != first.read_bytes()


def test_an_index_cannot_name_a_file_outside_its_folder(pull, folder, tmp_path):
    (folder / "model.safetensors").rename(tmp_path / "outside.safetensors")
    assert "no model.safetensors" in pull(folder, status=1)
    edit(folder / "model.safetensors.index.json", weight_map={"lm_head.weight": "../outside.safetensors"})
    assert "same folder" in pull(folder, status=1)


def test_a_mistyped_path_is_not_taken_for_a_repository(pull, folder):
    for name in ["models/x.gguf", "models/X.GGUF", "model/typo", "./a/b", "typo"]:
        assert "no such file or folder" in pull(name, status=1)
    assert "no config.json" in pull(folder.parent, status=1)


def test_flags_that_would_have_no_effect_are_errors(pull, folder, tiny_model):
    assert pull(tiny_model) == tiny_model
    assert "--quant" in pull(tiny_model, "--quant", "q8_0", status=2)
    assert "--quant" in pull("a/b", "--hf-file", "x.gguf", "--quant", "q4_0", status=2)
    assert "--revision" in pull(folder, "--revision", "main", status=2)
    assert "--hf-repo" in pull(folder, "--hf-repo", "a/b", status=2)


def test_a_real_model_has_its_own_weights_and_vocabulary(pull, smollm_dir):
    reader = gguf.GGUFReader(pull(smollm_dir))
    vocabulary = json.loads((smollm_dir / "tokenizer.json").read_text())["model"]["vocab"]
    assert reader.fields["tokenizer.ggml.pre"].contents() == "smollm"
    assert reader.fields["tokenizer.ggml.tokens"].contents() == sorted(vocabulary, key=vocabulary.get)

    raw = np.memmap(smollm_dir / "model.safetensors", mode="r")  # NumPy has no BF16 for the library to load
    start = 8 + int(raw[:8].view("<u8")[0])
    name = "model.layers.29.self_attn.k_proj.weight"
    entry = json.loads(raw[8:start].tobytes())[name]
    values = gguf.dequantize(np.array(raw[start:][slice(*entry["data_offsets"])]), Type.BF16).reshape(
        entry["shape"]
    )
    [tensor] = [tensor for tensor in reader.tensors if tensor.name == "blk.29.attn_k.weight"]
    assert np.array_equal(tensor.data, gguf.quantize(in_gguf_order(name, values, head_size=64), Type.Q8_0))
