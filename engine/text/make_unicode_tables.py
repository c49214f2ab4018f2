"""Writes unicode_tables.inc, by asking Hugging Face's `tokenizers` about every character.

python engine/text/make_unicode_tables.py > engine/text/unicode_tables.inc
"""

import textwrap

import tokenizers
from tokenizers import Regex, normalizers, pre_tokenizers

CHARACTERS = [chr(code) for code in range(0x80, 0x110000) if not 0xD800 <= code < 0xE000]


def matching(pattern: str) -> set[str]:
    split = pre_tokenizers.Split(Regex(pattern), "removed", invert=True)
    chunks = ("".join(CHARACTERS[at : at + 1000]) for at in range(0, len(CHARACTERS), 1000))
    return {c for chunk in chunks for piece, _ in split.pre_tokenize_str(chunk) for c in piece}


def digits() -> set[str]:
    split = pre_tokenizers.Digits(individual_digits=True)
    return {c for c in CHARACTERS if len(split.pre_tokenize_str("a" + c)) == 2}


def normalized() -> set[str]:
    """The characters that decompose, that others decompose to, or that are reordered."""
    decompose = normalizers.NFD().normalize_str
    found: set[str] = set()
    for c in CHARACTERS:
        # These two marks have the highest and the lowest combining class: only a starter keeps them apart.
        probe = "\u0345" + c + "\u0334"
        if decompose(probe) != probe:
            found.update(c + decompose(c))
    return found


def bert_steps(**steps: bool) -> dict[str, str]:
    """What BERT's normalizer makes of each character that it changes, with only these steps on."""
    off = {"clean_text": False, "handle_chinese_chars": False, "strip_accents": False, "lowercase": False}
    normalize = normalizers.BertNormalizer(**off | steps).normalize_str
    return {c: result for c in CHARACTERS if (result := normalize(c)) != c}


def removed(changes: dict[str, str]) -> set[str]:
    return {c for c, result in changes.items() if not result}


def bert_punctuation() -> set[str]:
    split = pre_tokenizers.BertPreTokenizer()
    return {c for c in CHARACTERS if len(split.pre_tokenize_str("a" + c)) == 2}


def array(kind: str, name: str, items: list[str]) -> str:
    rows = textwrap.fill(", ".join(items) + ",", 110, initial_indent="    ", subsequent_indent="    ")
    return f"\nstatic const {kind} {name}[] = {{\n{rows}\n}};"


def runs(values: dict[int, int]) -> list[tuple[int, int]]:
    """The first and last of each row of characters that have the same value."""
    firsts = sorted(code for code in values if values.get(code - 1) != values[code])
    lasts = sorted(code for code in values if values.get(code + 1) != values[code])
    return list(zip(firsts, lasts, strict=True))


def ranges(name: str, values: dict[int, int]) -> str:
    return array("code_range", name, [f"{{0x{first:X},0x{last:X}}}" for first, last in runs(values)])


def table(name: str, members: set[str]) -> str:
    return ranges(name, {ord(c): 1 for c in members if not c.isascii()})


def lowercase_tables() -> str:
    lower = bert_steps(lowercase=True)
    assert [c for c in lower if len(lower[c]) != 1] == ["\u0130"], "unicode.c knows of only this one"
    shifts = {ord(c): ord(result[0]) - ord(c) for c, result in lower.items()}
    items = [str(shifts[first]) for first, _ in runs(shifts)]
    return ranges("lowered", shifts) + "\n" + array("int32_t", "lowered_by", items)


def main() -> None:
    print(f"/* Written by make_unicode_tables.py from tokenizers {tokenizers.__version__}. Do not edit. */")
    print("// clang-format off")
    numbers = matching(r"\p{N}")
    print(table("letters", matching(r"\p{L}")))
    print(table("numbers", numbers))
    print(table("other_digits", digits() - numbers))
    print(table("spaces", matching(r"\s")))
    print(table("normalized", normalized()))
    print(table("upper_letters", matching(r"[\p{Lu}\p{Lt}]")))
    print(table("lower_letters", matching(r"\p{Ll}")))
    print(table("all_marks", matching(r"\p{M}")))
    print(table("bert_dropped", removed(bert_steps(clean_text=True))))
    print(table("bert_ideographs", set(bert_steps(handle_chinese_chars=True))))
    print(table("bert_accents", removed(bert_steps(strip_accents=True))))
    print(table("bert_punctuation", bert_punctuation()))
    print(lowercase_tables())
    print("// clang-format on")


if __name__ == "__main__":
    main()
