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


def table(name: str, members: set[str]) -> str:
    codes = {ord(c) for c in members if not c.isascii()}
    firsts = sorted(code for code in codes if code - 1 not in codes)
    lasts = sorted(code for code in codes if code + 1 not in codes)
    ranges = " ".join(f"{{0x{first:X},0x{last:X}}}," for first, last in zip(firsts, lasts, strict=True))
    rows = textwrap.fill(ranges, 110, initial_indent="    ", subsequent_indent="    ")
    return f"\nstatic const code_range {name}[] = {{\n{rows}\n}};"


def main() -> None:
    print(f"/* Written by make_unicode_tables.py from tokenizers {tokenizers.__version__}. Do not edit. */")
    print("// clang-format off")
    numbers = matching(r"\p{N}")
    print(table("letters", matching(r"\p{L}")))
    print(table("numbers", numbers))
    print(table("other_digits", digits() - numbers))
    print(table("spaces", matching(r"\s")))
    print(table("normalized", normalized()))
    print("// clang-format on")


if __name__ == "__main__":
    main()
