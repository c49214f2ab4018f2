"""Each architecture, from a Hugging Face folder to its outputs, against what transformers computed for it."""

import json

import gguf
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

import small_models
from small_models import CONFIGS, TEXT
from support.fleet import answers, as_lines, run

GOLDEN = {case["name"]: case for case in map(json.loads, small_models.GOLDEN.read_text().splitlines())}


@pytest.fixture(autouse=True)
def own_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("MILLRACE_CACHE", str(tmp_path / "cache"))


def write(tmp_path, name):
    return small_models.write(tmp_path / name, name, GOLDEN[name]["shapes"])


def convert(millrace, folder, quant="f32"):
    return run(millrace, "pull", "-m", folder, "--quant", quant).stdout.strip()


@pytest.mark.parametrize("name", CONFIGS)
def test_outputs_are_those_of_transformers(millrace, tmp_path, name):
    ours = small_models.our_outputs(millrace, name, convert(millrace, write(tmp_path, name)), tmp_path)
    assert small_models.error(small_models.sample(ours), np.array(GOLDEN[name]["outputs"])) < 0.003


@pytest.mark.parametrize("name", ["qwen3", "gemma3", "phi3-long-rope", "gpt2", "bert-mean"])
def test_tensors_have_the_names_that_the_gguf_package_gives_them(millrace, tmp_path, name):
    folder = write(tmp_path, name)
    reader = gguf.GGUFReader(convert(millrace, folder))
    [arch] = [
        a
        for a, text in gguf.MODEL_ARCH_NAMES.items()
        if text == reader.fields["general.architecture"].contents()
    ]
    names, ours = gguf.get_tensor_name_map(arch, 7), {tensor.name: tensor.data for tensor in reader.tensors}
    for source, values in load_file(folder / "model.safetensors").items():
        if source.startswith("pooler."):
            continue
        stored = ours[names.get_name(source.removeprefix("transformer."), (".weight", ".bias"))]
        shift = name == "gemma3" and values.ndim == 1
        assert np.array_equal(np.sort(stored, None), np.sort(values + shift, None)), source


@pytest.mark.parametrize("name", ["gemma3", "phi3-long-rope", "qwen3-yarn", "gpt2", "bert-mean"])
def test_the_arm_build_gives_the_same_bytes(millrace, millrace_aarch64, tmp_path, name):
    model = convert(millrace, write(tmp_path, name), "q8_0")
    job = (
        {"input": TEXT[:70]}
        if name == "bert-mean"
        else {"prompt": TEXT[:50], "max_tokens": 3, "logprobs": True}
    )
    here, there = (
        run(*command, "batch", "-", "-m", model, "-c", str(small_models.LENGTH), stdin=as_lines([job]))
        for command in ([millrace], millrace_aarch64)
    )
    assert answers(here.stdout) == answers(there.stdout)


def test_an_early_bert_checkpoint_converts_as_a_new_one_does(millrace, tmp_path):
    folder = write(tmp_path, "bert-mean")
    expected = small_models.our_embeddings(millrace, convert(millrace, folder), ["a text"])
    early = {
        "bert." + name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): values
        for name, values in load_file(folder / "model.safetensors").items()
    }
    early |= {"cls.predictions.bias": np.zeros(3, "f4"), "bert.embeddings.position_ids": np.arange(128)}
    save_file(early, folder / "model.safetensors")
    assert np.array_equal(
        small_models.our_embeddings(millrace, convert(millrace, folder), ["a text"]), expected
    )


@pytest.mark.parametrize(
    ("name", "changes", "cause"),
    [
        ("qwen2", {"use_sliding_window": True}, "use_sliding_window"),
        ("qwen2", {"auto_map": {"AutoModel": "own.Model"}}, "auto_map"),
        ("qwen2", {"is_causal": False}, "is_causal"),
        ("qwen3", {"model_type": "qwen3_moe"}, '"qwen3_moe", which is not supported: these are: llama'),
        ("qwen3", {"rope_scaling": small_models.YARN | {"beta_fast": 16}}, "beta_fast"),
        ("qwen3", {"rope_scaling": small_models.LONGROPE}, "longrope"),
        ("gemma3", {"final_logit_softcapping": 30}, "final_logit_softcapping"),
        ("gemma3", {"use_bidirectional_attention": True}, "use_bidirectional_attention"),
        ("gemma3", {"query_pre_attn_scalar": 16}, "query_pre_attn_scalar is 16"),
        ("gemma3", {"layer_types": ["full_attention"] + ["sliding_attention"] * 6}, "layer_types"),
        ("phi3", {"rope_scaling": small_models.LONGROPE}, "long_factor must be a list of 8"),
        ("gpt2", {"scale_attn_by_inverse_layer_idx": True}, "scale_attn_by_inverse_layer_idx"),
        ("gpt2", {"activation_function": "relu"}, "relu"),
        ("bert-mean", {"position_embedding_type": "relative_key"}, "relative_key"),
        ("bert-mean", {"architectures": ["BertForSequenceClassification"]}, "BertForSequenceClassification"),
    ],
)
def test_a_setting_that_is_not_implemented_is_refused_by_name(millrace, tmp_path, name, changes, cause):
    folder = write(tmp_path, name)
    (folder / "config.json").write_text(json.dumps(CONFIGS[name] | changes))
    assert cause in run(millrace, "pull", "-m", folder, status=1).stderr


@pytest.mark.parametrize(
    ("file", "content", "cause"),
    [
        ("modules.json", [{"type": "sentence_transformers.models.Dense"}], "Dense"),
        ("modules.json", {}, "modules.json: not a JSON list"),
        ("1_Pooling/config.json", {"pooling_mode_max_tokens": True}, "pooling_mode_max_tokens"),
        ("1_Pooling/config.json", {"pooling_mode": "weightedmean"}, "weightedmean"),
        ("1_Pooling/config.json", {"pooling_mode": "cls", "pooling_mode_mean_tokens": True}, "2 ways"),
    ],
)
def test_pooling_that_is_not_implemented_is_refused_by_name(millrace, tmp_path, file, content, cause):
    folder = write(tmp_path, "bert-mean")
    (folder / file).write_text(json.dumps(content))
    assert cause in run(millrace, "pull", "-m", folder, status=1).stderr


def test_an_embedding_model_is_refused_where_logits_are_needed(millrace, tmp_path):
    folder = write(tmp_path, "bert-mean")
    refusal = run(millrace, "perplexity", "-m", folder, "-f", folder / "config.json", "-c", "64", status=2)
    assert "gives embeddings" in refusal.stderr
