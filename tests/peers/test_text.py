"""Real vocabularies and chat templates, which are too large for CI. `tests/peers/text` runs this.

LLAMA_CPP_SOURCE names llama.cpp's source, in place of the copy that is downloaded.
"""

import json
import os
import re
from datetime import datetime
from pathlib import Path
from types import SimpleNamespace

import jinja2
import mistral_common
import pytest
import sentencepiece
from tokenizers import AddedToken, Tokenizer, models, normalizers, processors
from transformers import LlamaTokenizer
from transformers.integrations.gguf.gguf_tokenizer_mapping import convert_gguf_tokenizer, get_gguf_tokenizer
from transformers.integrations.mistral.tokenizer import MistralConverter
from transformers.tokenization_utils_base import generate_merges
from transformers.utils.chat_template_utils import render_jinja_template

import llama
from support.chats import Renderer, conversations
from support.texts import assert_llama_cpp_cases_pass, assert_same_ids, generated_strings
from support.vocab import convert_vocabulary, with_pipeline

ROOT = Path(__file__).resolve().parents[2]
MILLRACE = Path(os.environ.get("MILLRACE_BIN") or ROOT / "build/millrace").resolve()
SOURCE = Path(os.environ.get("LLAMA_CPP_SOURCE") or ROOT / f".cache/bench/llama.cpp-{llama.VERSION}")
MISTRAL = Path(mistral_common.__file__).parent / "data"
TEXTS = generated_strings(10000)

if not SOURCE.is_dir():
    SOURCE.parent.mkdir(parents=True, exist_ok=True)
    llama.download(SOURCE)

# ---- Tokenizers ----


def vocabulary(name):
    return SOURCE / f"models/ggml-vocab-{name}.gguf"


def read_by_transformers(name):
    architecture, described, _ = get_gguf_tokenizer(str(vocabulary(name)))
    return convert_gguf_tokenizer(architecture, described)[0]


def with_bos(tokenizer, bos):
    special = [(bos, tokenizer.token_to_id(bos))]
    tokenizer.post_processor = processors.TemplateProcessing(f"{bos} $A", special_tokens=special)
    return tokenizer


def byte_level(name):
    """transformers' reader leaves out these families' NFC and ignore_merges, and adds a token of GPT-2's."""
    read = json.loads(read_by_transformers(name).to_str())
    ids, merges = read["model"]["vocab"], list(map(tuple, read["model"]["merges"]))
    tokenizer = with_pipeline(Tokenizer(models.BPE(ids, merges)), name)
    tokenizer.add_special_tokens(
        [token["content"] for token in read["added_tokens"] if token["content"] in ids]
    )
    return tokenizer


def with_llama_2_spaces(tokenizer):
    tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    tokenizer.pre_tokenizer = None
    return with_bos(tokenizer, "<s>")


def phi_3():
    tokenizer = with_llama_2_spaces(read_by_transformers("phi-3"))
    names = {token.content for token in tokenizer.get_added_tokens_decoder().values()}
    stripping = sorted(names - {"<unk>", "<s>", "<|endoftext|>"})
    tokenizer.add_special_tokens([AddedToken(name, rstrip=True, normalized=False) for name in stripping])
    return tokenizer


def mistral():
    pieces = sentencepiece.SentencePieceProcessor(str(MISTRAL / "mistral_instruct_tokenizer_240323.model.v3"))
    ids = {pieces.id_to_piece(i): i for i in range(pieces.vocab_size())}
    tokenizer = LlamaTokenizer(vocab=ids, merges=generate_merges(ids)).backend_tokenizer
    tokenizer.add_special_tokens([piece for piece, i in ids.items() if pieces.is_control(i)])
    return with_bos(tokenizer, "<s>")


IN_GGUF = {
    "llama-bpe": lambda: with_bos(byte_level("llama-bpe"), "<|begin_of_text|>"),
    "qwen2": lambda: byte_level("qwen2"),
    "llama-spm": lambda: with_llama_2_spaces(read_by_transformers("llama-spm")),
    "phi-3": phi_3,
}
OTHERS = {
    "gemma": lambda: read_by_transformers("gemma-4"),
    "mistral": mistral,
    "tekken": lambda: with_bos(MistralConverter(str(MISTRAL / "tekken_240718.json")).converted(), "<s>"),
}


@pytest.mark.parametrize("name", [*IN_GGUF, "gpt-2", "bert-bge"])
def test_llama_cpps_own_cases_pass(name):
    assert_llama_cpp_cases_pass(MILLRACE, vocabulary(name))


@pytest.mark.parametrize("name", IN_GGUF)
def test_llama_cpps_files_give_hugging_faces_ids(name):
    assert_same_ids(MILLRACE, vocabulary(name), IN_GGUF[name](), TEXTS)


@pytest.mark.parametrize("name", IN_GGUF | OTHERS)
def test_converted_tokenizers_give_hugging_faces_ids(name, tmp_path):
    tokenizer = (IN_GGUF | OTHERS)[name]()
    assert_same_ids(MILLRACE, convert_vocabulary(MILLRACE, tmp_path, tokenizer), tokenizer, TEXTS)


# ---- Chat templates ----

TOOL = {
    "type": "function",
    "function": {
        "name": "weather",
        "description": 'Says "rain" or <sun>, in °C.',
        "parameters": {
            "type": "object",
            "properties": {
                "city": {"type": "string", "description": "Where"},
                "days": {"type": "integer", "description": "How many"},
            },
            "required": ["city"],
        },
    },
}
KWARGS = [
    {},
    {"enable_thinking": False},
    {"enable_thinking": True, "date_string": "1 May 2025"},
    {"tools": [TOOL]},
]


def real_templates():
    """The older ones are strings in a test."""
    found = {path.stem: path.read_text() for path in sorted(SOURCE.glob("models/templates/*.jinja"))}
    test = (SOURCE / "tests/test-chat-template.cpp").read_text()
    for name, literal in re.findall(r'\.name= \*/ "(.*)",\n.*\.template_str= \*/ (?:U8C\()?(".*")', test):
        found[name] = json.loads(literal.replace("\\'", "'"))
    return found


TEMPLATES = real_templates()


def render_in_transformers(source, chat, kwargs):
    """None where it fails."""
    variables = {"bos_token": "<s>", "eos_token": "</s>"}
    try:
        return render_jinja_template(
            [chat], chat_template=source, add_generation_prompt=True, **variables, **kwargs
        )[0][0]
    except (jinja2.TemplateError, ArithmeticError, AttributeError, LookupError, TypeError, ValueError):
        return None


@pytest.mark.parametrize("name", TEMPLATES)
def test_real_templates_render_as_in_transformers(name, tmp_path, monkeypatch):
    monkeypatch.setattr(
        "transformers.utils.chat_template_utils.datetime", SimpleNamespace(now=lambda: datetime(2024, 7, 26))
    )
    chats = [
        *conversations(60),
        [{"role": role, "content": "<think>\na\n</think>\n\nb"} for role in ("user", "assistant") * 2],
    ]
    jobs = [{"messages": chat, "chat_template_kwargs": kwargs} for chat in chats for kwargs in KWARGS]
    found = Renderer(MILLRACE, tmp_path).jobs(TEMPLATES[name], jobs)
    for job, text in zip(jobs, found, strict=True):
        assert text == render_in_transformers(TEMPLATES[name], *job.values()), job
    if not any(found):
        pytest.skip("transformers renders none of these chats either")
