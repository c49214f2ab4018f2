"""Vocabulary-only model files, and `millrace tokenize --jobs`."""

import json
import subprocess
from pathlib import Path

import gguf
from tokenizers import Tokenizer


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


def tokenize_jobs(millrace, model, jobs: list[dict]) -> list[list[int] | None]:
    lines = "".join(json.dumps(job, ensure_ascii=False) + "\n" for job in jobs)
    done = subprocess.run(
        [millrace, "tokenize", "-m", model, "--jobs"], input=lines.encode(), capture_output=True
    )
    results = [json.loads(line) for line in done.stdout.splitlines()]
    assert (done.returncode, len(results)) == (3 if None in results else 0, len(jobs)), done.stderr
    return results
