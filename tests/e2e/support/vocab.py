"""Vocabulary-only model files, and `millrace tokenize --jobs`."""

import json
import os
import subprocess
from pathlib import Path

import gguf
from tokenizers import Regex, Tokenizer, normalizers, pre_tokenizers

from support import hf_folder


def pattern_of(pre):
    if pre == "tekken":
        lead, upper, lower = (
            r"[^\r\n\p{L}\p{N}]?",
            r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]",
            r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]",
        )
        words = rf"{lead}{upper}*{lower}+|{lead}{upper}+{lower}*|\p{{N}}| ?[^\s\p{{L}}\p{{N}}]+[\r\n/]*"
    else:
        number = r"\p{N}" if pre == "qwen2" else r"\p{N}{1,3}"
        words = (
            r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|" + number + r"| ?[^\s\p{L}\p{N}]+[\r\n]*"
        )
    return words + r"|\s*[\r\n]+|\s+(?!\S)|\s+"


def with_pipeline(tokenizer, pre):
    """Sets the steps around BPE as the family's own tokenizer.json has them."""
    steps = [pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=pre in ("gpt-2", "smollm"))]
    if pre == "smollm":
        steps.insert(0, pre_tokenizers.Digits(individual_digits=True))
    elif pre != "gpt-2":
        steps.insert(0, pre_tokenizers.Split(Regex(pattern_of(pre)), "isolated"))
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(steps)
    tokenizer.model.ignore_merges = pre in ("llama-bpe", "tekken")
    if pre == "qwen2":
        tokenizer.normalizer = normalizers.NFC()
    return tokenizer


def write_vocabulary(
    path: Path, tokenizer: Tokenizer, pre: str, template: str = "", add_bos: bool = False, **roles
) -> Path:
    """`roles` names the tokens, as in bos="<s>"."""
    model = json.loads(tokenizer.to_str())["model"]
    ids = tokenizer.get_vocab()
    added = {i: 3 if token.special else 4 for i, token in tokenizer.get_added_tokens_decoder().items()}
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(pre)
    writer.add_token_list(sorted(ids, key=ids.get))
    writer.add_token_types([added.get(i, 1) for i in range(len(ids))])
    writer.add_token_merges([" ".join(pair) for pair in model["merges"]])
    writer.add_add_bos_token(add_bos)
    for role, token in roles.items():
        writer.add_uint32(f"tokenizer.ggml.{role}_token_id", ids[token])
    if template:
        writer.add_chat_template(template)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    return path


def convert_vocabulary(
    millrace, folder: Path, tokenizer: Tokenizer, size: int | None = None, **settings
) -> Path:
    """Through millrace's converter, as part of the smallest of models."""
    model = folder / "model"
    shape = {"hidden_size": 32, "intermediate_size": 32, "num_attention_heads": 2, "num_hidden_layers": 1}
    hf_folder.write(model, vocab_size=size or tokenizer.get_vocab_size(), tie_word_embeddings=True, **shape)
    (model / "tokenizer_config.json").write_text(json.dumps(settings))
    tokenizer.save(str(model / "tokenizer.json"))
    environment = os.environ | {"MILLRACE_CACHE": str(folder / "cache")}
    done = subprocess.run([millrace, "pull", "-m", model], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return Path(done.stdout.strip())


def tokenize_jobs(millrace, model, jobs: list[dict], *flags) -> list[list[int] | None]:
    lines = "".join(json.dumps(job, ensure_ascii=False) + "\n" for job in jobs)
    done = subprocess.run(
        [millrace, "tokenize", "-m", model, "--jobs", *flags], input=lines.encode(), capture_output=True
    )
    results = [json.loads(line) for line in done.stdout.splitlines()]
    assert (done.returncode, len(results)) == (3 if None in results else 0, len(jobs)), done.stderr
    return results
