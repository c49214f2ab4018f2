"""Texts that are hard to tokenize, and checks of their ids."""

import functools
import json
import random
import subprocess
from pathlib import Path

from support.vocab import tokenize_jobs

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
    ["HTTPServer", "camelCase", "ǅ", "ʰ", "É", "ΟΔΟΣ", "/", "a/\n/", "\u0301", "\u0903", "##", "▁", "x" * 50],
    [
        "<s>",
        "</s>",
        "<unk>",
        "<0x41>",
        "[CLS]",
        "[SEP]",
        "[MASK]",
        "[INST]",
        "<|end|>",
        "<|user|>",
        "<start_of_turn>",
        "<|eot_id|>",
    ],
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
    for text, ids, encoding in zip(texts, found, tokenizer.encode_batch_fast(texts), strict=True):
        expected = encoding.ids
        if (
            len(expected) > 1 and expected[0] == expected[1] and ids == expected[1:]
        ):  # Hugging Face adds a second BOS
            assert text.startswith(tokenizer.id_to_token(expected[0]))
        else:
            assert ids == expected, f"{text[:300]!a}: {ids[:300]}, and not {expected[:300]}"


def in_chunks(texts, size=2000):
    return ["".join(texts[at : at + size]) for at in range(0, len(texts), size)]


def assert_llama_cpp_cases_pass(millrace, model: Path):
    """The files beside `model` hold texts and their ids, with no tokens added and no control tokens read."""
    texts = Path(f"{model}.inp").read_bytes().split(b"\n__ggml_vocab_test__\n")[:-1]
    lines = Path(f"{model}.out").read_text().splitlines()
    assert texts
    for text, line in zip(texts, lines, strict=True):
        command = [millrace, "tokenize", "-m", model, "--no-bos", "--no-parse-special"]
        found = json.loads(subprocess.run(command, input=text, capture_output=True, check=True).stdout)
        assert found == [int(word) for word in line.split()], text
