"""Token ids against Hugging Face's `tokenizers`, and the `tokenize` command."""

import functools
import itertools
import json
import random
import subprocess
import unicodedata
from pathlib import Path

import pytest
from tokenizers import Regex, Tokenizer, models, normalizers, pre_tokenizers

from support.vocab import tokenize_jobs, write_vocabulary

ALL_CHARACTERS = [chr(code) for code in range(0x110000) if not 0xD800 <= code < 0xE000]
FRAGMENTS = [
    ["the", " quick", "Brown", " FOX", "naïve", "Straße", "İstanbul", "unbelievably", "e\u0301", "\u212b"],
    [
        "привет",
        " мир",
        "γειά",
        "שלום",
        "مرحبا",
        "नमस्ते",
        "สวัสดี",
        "你好",
        "カタカナ",
        "한글",
        "\u1112\u1161\u11ab",
    ],
    ["🙂", "👩\u200d👩\u200d👧", "🇯🇵", "👍🏽", "❤\ufe0f", "\U0001fae9", "\U00040000", "\ufffd", "\ufeff"],
    [
        "def f(x):",
        "->",
        "{}",
        "();",
        "#include <a.h>",
        "a_b",
        "//",
        '"',
        "\\",
        "...",
        "?!",
        "$",
        "http://a.b/c",
    ],
    [" ", "  ", "    ", "\t", "\n", "\n\n", "\r\n", "\r", " \n", "\x0b", "\x0c"],
    ["\x00", "\x04", "\x1c", "\x1d", "\x1f", "\x7f", "\x85", "\xa0", "\u180e", "\u200b", "\u2028", "\u3000"],
    ["0", "42", "1234567", " 3.14", "1,000", "²", "½", "٣٤", "Ⅷ", "\U00011de0"],
    ["'s", "'T", "'re", "'VE", "'m", "'ll", "'Ll", "'d", "'ſ", "'", "’s"],
    ["<|endoftext|>", "<|im_start|>", "<|im_end|>", "<|im_", "<|", "|>", "<reponame>", "<think>"],
]


@functools.cache
def generated_strings(count):
    rng = random.Random(1)

    def fragment():
        if rng.random() < 0.1:
            return ALL_CHARACTERS[rng.randrange(rng.choice([0x80, 0x3000, 0x20000]))]
        return rng.choice(rng.choice(FRAGMENTS)) * rng.choice([1, 1, 1, 1, 2, 5])

    return ["".join(fragment() for _ in range(rng.randint(1, 16))) for _ in range(count)]


def assert_same_ids(millrace, model, tokenizer, texts):
    found = tokenize_jobs(millrace, model, [{"prompt": text} for text in texts])
    for text, ids, expected in zip(texts, found, tokenizer.encode_batch_fast(texts), strict=True):
        assert ids == expected.ids, ascii(text)


def with_pipeline(tokenizer, pre):
    """Sets the steps around BPE as the family's own tokenizer.json has them."""
    steps = [pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=pre in ("gpt-2", "smollm"))]
    if pre == "smollm":
        steps.insert(0, pre_tokenizers.Digits(individual_digits=True))
    elif pre != "gpt-2":
        number = r"\p{N}" if pre == "qwen2" else r"\p{N}{1,3}"
        pattern = (
            r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|" + number
            + r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
        )  # fmt: skip
        steps.insert(0, pre_tokenizers.Split(Regex(pattern), "isolated"))
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(steps)
    tokenizer.model.ignore_merges = pre == "llama-bpe"
    if pre == "qwen2":
        tokenizer.normalizer = normalizers.NFC()
    return tokenizer


def pair_tokenizer(pre):
    """Any two bytes merge, so a cut in the wrong place shows, where a real vocabulary mostly hides it."""
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    pairs = list(itertools.product(alphabet, repeat=2))
    random.Random(2).shuffle(pairs)
    tokens = alphabet + [a + b for a, b in pairs] + ["the"]
    tokenizer = Tokenizer(models.BPE({token: i for i, token in enumerate(tokens)}, pairs))
    tokenizer.add_special_tokens(["<|im_start|>", "<|im_end|>"])
    tokenizer.add_tokens(["<think>"])
    return with_pipeline(tokenizer, pre)


def in_chunks(texts, size=2000):
    return ["".join(texts[at : at + size]) for at in range(0, len(texts), size)]


@pytest.fixture(scope="module")
def gpt2():
    import huggingface_hub

    try:
        return Tokenizer.from_file(huggingface_hub.hf_hub_download("openai-community/gpt2", "tokenizer.json"))
    except (huggingface_hub.errors.LocalEntryNotFoundError, huggingface_hub.errors.HfHubHTTPError) as error:
        pytest.skip(f"GPT-2's tokenizer cannot be downloaded: {error}")


def test_smollm_ids_equal_hugging_faces(millrace, smollm, smollm_dir):
    tokenizer = Tokenizer.from_file(str(smollm_dir / "tokenizer.json"))
    assert_same_ids(millrace, smollm, tokenizer, generated_strings(10000))


def test_gpt2_ids_equal_hugging_faces(millrace, gpt2, tmp_path):
    model = write_vocabulary(tmp_path / "gpt2.gguf", gpt2, "gpt-2")
    assert_same_ids(millrace, model, gpt2, generated_strings(10000))


@pytest.mark.parametrize("pre", ["gpt-2", "smollm", "llama-bpe", "qwen2"])
def test_each_pre_tokenizer_cuts_where_hugging_faces_does(millrace, pre, tmp_path):
    tokenizer = pair_tokenizer(pre)
    model = write_vocabulary(tmp_path / "pairs.gguf", tokenizer, pre)
    assert_same_ids(millrace, model, tokenizer, generated_strings(3000))


def test_characters_have_the_class_that_hugging_face_gives_them(millrace, tmp_path):
    """The first merges join a or ! to any byte, unless the class of the next character parts them."""
    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    pairs = list(itertools.product("a!Ġ", alphabet))
    tokens = alphabet + [a + b for a, b in pairs]
    tokenizer = with_pipeline(Tokenizer(models.BPE({t: i for i, t in enumerate(tokens)}, pairs)), "smollm")
    model = write_vocabulary(tmp_path / "classes.gguf", tokenizer, "smollm")
    # Planes 2 and 3 are long runs of ideographs, and the others have next to nothing.
    characters = ALL_CHARACTERS[:0x20000] + ALL_CHARACTERS[0x20000::97]
    assert_same_ids(millrace, model, tokenizer, in_chunks([f"a{c}\n!{c} {c}\n" for c in characters]))


def test_text_is_normalized_as_hugging_face_does(millrace, tmp_path):
    tokenizer = pair_tokenizer("qwen2")
    model = write_vocabulary(tmp_path / "pairs.gguf", tokenizer, "qwen2")
    marks = [c for c in ALL_CHARACTERS[:0x20000] if unicodedata.category(c)[0] == "M"]
    composed = [c for c in ALL_CHARACTERS[:0x30000] if unicodedata.normalize("NFD", c) != c]
    texts = [f"{c} {unicodedata.normalize('NFD', c)}\u0323 " for c in composed]
    texts += [f"a\u0345{c}\u0334\u0301" for c in marks]
    rng = random.Random(3)
    parts = [*"aeuα<ᄀ가ᅡᆧᆨোொ", *"\u0301\u0308\u0323\u0338\u0344\u0345\u0f71\u0f72\u0f73\u1df9"]
    texts += rng.choices(parts, k=50000)
    assert_same_ids(millrace, model, tokenizer, in_chunks(texts))


def tokenize(millrace, model, *flags, text=b""):
    return subprocess.run([millrace, "tokenize", "-m", model, *flags], input=text, capture_output=True)


def ids_of(done):
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


def test_the_shared_gpt2_cases_pass(millrace, shared_dir, tmp_path):
    model = shared_dir / "data/vocab/gpt-2.gguf"
    if not model.is_file():
        pytest.skip(f"there is no {model}")
    texts = Path(f"{model}.inp").read_bytes().split(b"\n__ggml_vocab_test__\n")[:-1]
    lines = Path(f"{model}.out").read_text().splitlines()
    assert texts
    for text, line in zip(texts, lines, strict=True):
        (tmp_path / "case").write_bytes(text)
        found = ids_of(tokenize(millrace, model, "--no-bos", "-f", tmp_path / "case"))
        assert found == [int(word) for word in line.split()], text


@pytest.fixture(scope="module")
def pairs(tmp_path_factory):
    tokenizer = pair_tokenizer("gpt-2")
    return tokenizer, write_vocabulary(tmp_path_factory.mktemp("vocab") / "pairs.gguf", tokenizer, "gpt-2")


def test_text_is_taken_byte_for_byte_from_any_source(millrace, pairs, tmp_path):
    tokenizer, model = pairs
    text = "\ufeffone\r\ntwo<|im_end|>\n"
    (tmp_path / "text").write_bytes(text.encode())
    expected = tokenizer.encode(text).ids
    assert ids_of(tokenize(millrace, model, "-f", tmp_path / "text")) == expected
    assert ids_of(tokenize(millrace, model, "-p", text)) == expected
    assert ids_of(tokenize(millrace, model, text=text.encode())) == expected
    assert ids_of(tokenize(millrace, model)) == []


def test_no_parse_special_reads_control_tokens_as_text(millrace, pairs):
    tokenizer = pair_tokenizer("gpt-2")
    tokenizer.encode_special_tokens = True
    text = "a<|im_end|><think>"
    assert (
        ids_of(tokenize(millrace, pairs[1], "--no-parse-special", "-p", text)) == tokenizer.encode(text).ids
    )


def test_no_bos_leaves_out_the_added_token(millrace, tmp_path):
    tokenizer = pair_tokenizer("gpt-2")
    model = write_vocabulary(tmp_path / "bos.gguf", tokenizer, "gpt-2", add_bos=True, bos="<|im_start|>")
    assert ids_of(tokenize(millrace, model, "-p", "hi")) == tokenizer.encode("<|im_start|>hi").ids
    assert ids_of(tokenize(millrace, model, "-p", "hi", "--no-bos")) == tokenizer.encode("hi").ids


def test_a_byte_with_no_token_is_left_out_with_one_warning(millrace, smollm):
    done = tokenize(millrace, smollm, text=b"he\x04llo \x04")
    assert ids_of(done) == ids_of(tokenize(millrace, smollm, text=b"he\x06llo \x06"))
    assert done.stderr.count(b"no token for the byte 0x04") == 1


def test_a_bad_job_prints_null_and_the_others_go_on(millrace, pairs):
    tokenizer, model = pairs
    lines = '\ufeff{"prompt": "a"}\r\n\r\n{"messages": [{"role": "user", "content": "a"}]}\r\n{"prompt": "b"}'
    done = tokenize(millrace, model, "--jobs", text=lines.encode())
    assert done.returncode == 3
    assert [json.loads(line) for line in done.stdout.splitlines()] == [
        tokenizer.encode("a").ids,
        None,
        tokenizer.encode("b").ids,
    ]
    assert b"job on line 3: the model has no chat template" in done.stderr


@pytest.mark.parametrize(
    ("flags", "text", "status", "cause"),
    [
        ([], b"caf\xe9", 1, b"not valid UTF-8 at byte 3"),
        (["-f", "missing.txt"], b"", 1, b"missing.txt"),
        (["-f", "-", "-p", "a"], b"", 2, b"not both"),
        (["--jobs", "--no-bos"], b"", 2, b"leave out --no-bos"),
    ],
)
def test_bad_input_names_its_cause(millrace, pairs, flags, text, status, cause):
    done = tokenize(millrace, pairs[1], *flags, text=text)
    assert (done.returncode, done.stdout) == (status, b"")
    assert cause in done.stderr
