"""Labels, samples, logprobs, cuts and speculation on real weights, and bound answers after a thought."""

import json
import math
import os
import re
from pathlib import Path

import numpy as np
import pytest
from tokenizers import Tokenizer

from support import hf_folder
from support.fleet import answers, as_lines, run

DOCS = Path(__file__).resolve().parents[2] / "docs"
MANUAL = "".join((DOCS / page).read_text(encoding="utf-8") for page in ("answers.md", "json.md"))
PROMPT = "The Statue of Liberty stands in the harbour of"
CITIES = [" New", " New York", " New Orleans", " Paris", " Saint Petersburg", " São Paulo"]
TEXT = (
    "The wheel stood still for 11 years, because the channel was choked with reeds and the gate had rotted."
)


def chat(text, **fields):
    return {"messages": [{"role": "user", "content": text}], **fields}


def batch(millrace, model, jobs, *flags, **options):
    return answers(run(millrace, "batch", "-", "-m", model, *flags, stdin=as_lines(jobs), **options).stdout)


@pytest.fixture(scope="module")
def tokenizer(smollm_dir):
    return Tokenizer.from_file(str(smollm_dir / "tokenizer.json"))


def test_scores_are_those_of_brute_force_from_logprobs(millrace, smollm, tokenizer):
    jobs = [{"prompt": PROMPT + city, "max_tokens": 0, "prompt_logprobs": True} for city in CITIES]
    labelled, *scored = batch(millrace, smollm, [{"prompt": PROMPT, "choices": CITIES}, *jobs])
    weights = {}
    for city, result in zip(CITIES, scored, strict=True):
        entries = result["prompt_logprobs"][-len(tokenizer.encode(city).ids) :]
        assert bytes(byte for entry in entries for byte in entry["bytes"]).decode() == city
        weights[city] = math.exp(sum(entry["logprob"] for entry in entries))
    assert max(weights, key=weights.get) == " New"
    weights[" New"] -= weights[" New York"] + weights[" New Orleans"]
    expected = {city: weight / sum(weights.values()) for city, weight in weights.items()}
    assert labelled["scores"] == pytest.approx(expected, rel=1e-5)
    assert list(labelled["scores"]) == CITIES
    assert (labelled["text"], labelled["completion_tokens"]) == (" New York", 2)


def test_the_manuals_jobs_run_and_agree_in_any_batch_with_or_without_speculation(millrace, smollm):
    examples = [json.loads(text) for text in re.findall(r"```json\n(.*?)```", MANUAL, re.DOTALL)]
    jobs = [each for each in examples if "prompt" in each or "messages" in each]
    jobs.append(chat(f"Correct the spelling in this text.\n\n{TEXT}", max_tokens=24, logprobs=True))
    together = batch(millrace, smollm, jobs)
    assert (
        batch(millrace, smollm, jobs, "-np", "2", "-b", "7", "--no-speculation", "--format", "json")
        == together
    )
    labelled, sampled, *_, extracted, _ = together
    assert labelled["scores"] == pytest.approx(examples[1]["scores"], abs=0.001)
    assert list(json.loads(extracted["text"])) == ["name", "age"]
    assert len({sample["text"] for sample in sampled["samples"]}) == 3


def test_a_bias_steers_the_answer_and_leaves_its_logprobs_the_models_own(millrace, smollm, tokenizer):
    job = {"prompt": PROMPT, "max_tokens": 1, "logprobs": True, "top_logprobs": 2}
    [new] = tokenizer.encode(" New").ids
    plain, steered = (
        result["logprobs"][0] for result in batch(millrace, smollm, [job, job | {"logit_bias": {new: -100}}])
    )
    assert plain["token"] == " New"
    assert steered == plain["top_logprobs"][1] | {"top_logprobs": plain["top_logprobs"]}


def test_a_long_chat_is_an_error_or_loses_the_middle_of_its_message(millrace, smollm):
    job = chat(f"Start. {'The mill. ' * 100}End.", max_tokens=0, prompt_logprobs=True)
    refused, cut = batch(millrace, smollm, [job, job | {"truncate": True}], "-c", "64", status=3)
    assert refused["error"]["code"] == "too_long" and "set truncate" in refused["error"]["message"]
    assert (cut["prompt_tokens"], cut["truncated_tokens"]) == (64, refused["prompt_tokens"] - 64)
    seen = "".join(entry["token"] for entry in cut["prompt_logprobs"])
    assert re.search(
        r"<\|im_start\|>user\nStart\. The .* End\.<\|im_end\|>\n<\|im_start\|>assistant\n$", seen
    )


def test_a_text_to_embed_loses_its_end(millrace, tiny_model):
    jobs = [{"input": " abc" * 8 + " de" * 5, "truncate": True}, {"input": " abc" * 8}]
    cut, short = batch(millrace, tiny_model, jobs, "--pooling", "mean", "-c", "8")
    assert (cut["embedding"], cut["truncated_tokens"]) == (short["embedding"], 5)


@pytest.fixture(scope="module")
def thinker(tmp_path_factory):
    """A model whose next token follows from its last. After ">" it thinks "hm", leaves a line and says "ok";
    after "?" it says "ok" at once."""
    follows = {">": "<think>", "<think>": "h", "h": "m", "m": "</think>", "</think>": "Ċ", "Ċ": "o"}
    follows |= {"o": "k", "k": "</s>", "?": "o"}
    folder = tmp_path_factory.mktemp("thinker") / "model"
    weights = {
        name: value * 0 + name.endswith("norm.weight") for name, value in hf_folder.write(folder).items()
    }
    tokenizer = hf_folder.make_tokenizer()
    tokenizer.add_tokens(["</think>"])
    places = np.arange(len(follows))
    weights["model.embed_tokens.weight"][[tokenizer.token_to_id(token) for token in follows], places] = 1
    weights["lm_head.weight"][[tokenizer.token_to_id(token) for token in follows.values()], places] = 1
    hf_folder.save_weights(folder, weights)
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "chat_template.jinja").write_text("{{ messages[0].content }}")
    return folder


def test_labels_and_schemas_bind_the_answer_and_not_the_thought(millrace, thinker):
    labels = {"choices": ["no", "o", "ok"]}
    schema = {"response_format": {"type": "json_schema", "json_schema": {"schema": {"const": True}}}}
    ends_early = {"logit_bias": {hf_folder.EOS: 2, hf_folder.make_tokenizer().token_to_id("m"): -100}}
    cases = [
        (chat("a>", **labels), ("ok", "hm", "stop")),
        (chat("a?", **labels), ("ok", None, "stop")),
        (chat("a>", **labels, max_tokens=3), ("ok", "hm", "stop")),
        (chat("a>", **labels, max_tokens=2), ("ok", "h", "length")),
        (chat("a>", **schema, max_tokens=2), ("", "h", "length")),
        ({"prompt": "a<think>", **labels}, ("ok", "hm", "stop")),
        (chat("a>", **schema), ("true", "hm", "stop")),
        (chat("a?", **schema), ("true", None, "stop")),
        (chat("a>", **schema, **ends_early), ("true", "h", "stop")),
        ({"prompt": "a>", **schema}, ("true", None, "stop")),
    ]
    for before in range(28, 33):  # one of these is cut so that it seems to have opened a thought
        prompt = "a" * before + "<think>" + "b" * 99 + "\n" * 40
        cases.append(({"prompt": prompt, "truncate": True, **labels}, ("ok", None, "stop")))
    environment = os.environ | {"MILLRACE_CACHE": str(thinker.parent / "cache")}
    results = batch(
        millrace, thinker, [{"max_tokens": 20} | job for job, _ in cases], "-c", "64", env=environment
    )
    found = [(result["text"].strip(), result.get("reasoning"), result["finish_reason"]) for result in results]
    assert found == [expected for _, expected in cases]
    assert all(result["scores"] == results[0]["scores"] for result in results[:4])
